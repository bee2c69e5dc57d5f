"""The disk cache of machine code. An entry's file name identifies the sources that it was compiled from."""

import hashlib
import logging
import pickle
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_DIGEST_SIZE = hashlib.sha256().digest_size
_CONSTANT_IMPORT = re.compile(r"from sliceward\.([\w.]+) import (?:\([^)]*|.*)\b[A-Z][A-Z_]+\b")


def attach_cache(compiler: Any, function: Callable[..., Any]) -> None:
    try:
        compiler._cache = _KernelCache(function)
    except RuntimeError, OSError:
        _warn_once(
            "Compiling anew, as no cache directory is writable. Set NUMBA_CACHE_DIR to keep the result."
        )


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's serialization, with one checksummed file per signature.

    Numba's own storage notices changes only in a function's file. It also writes its index before the data
    and reuses data file names, so after a failed write the index refers to stale machine code.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Covers a module that is edited and imported after `_FINGERPRINT` was computed.
        source = Path(function.__code__.co_filename).read_text(encoding="utf-8")
        self._module_digest = hashlib.sha256(source.encode()).digest()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # any entry that cannot be loaded is a cache miss
            content = self._get_entry_path(signature, context.codegen()).read_bytes()
            checksum, payload = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
            if checksum == hashlib.sha256(payload).digest():
                return self._impl.rebuild(context, pickle.loads(payload))
        _warn_once("Compiling what this run needs. It is kept, so later runs start at once.")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path, payload = self._get_entry_path(signature, compiled.codegen), dumps(self._impl.reduce(compiled))
        try:
            self._impl.locator.ensure_cache_path()
            _remove_stale_entries(path.parent)
            # The checksum detects partial and concurrent writes.
            path.write_bytes(hashlib.sha256(payload).digest() + payload)
        except OSError as error:
            _warn_once(
                f"Cannot write to the compile cache ({error.strerror}), so the next run compiles again. "
                "Set NUMBA_CACHE_DIR to another directory."
            )

    def _get_entry_path(self, signature: Any, codegen: Any) -> Path:
        type_names = [str(argument) for argument in getattr(signature, "args", signature)]
        variant = (
            type_names,
            self._index_key(signature, codegen)[1:],
            self._module_digest,
            bool(numba.config.BOUNDSCHECK),
        )
        variant_digest = hashlib.sha256(repr(variant).encode()).hexdigest()[:16]
        return Path(self.cache_path, f"{self._impl.filename_base}.{_FINGERPRINT}.{variant_digest}.nbc")


def compute_source_fingerprint(package: Path) -> str:
    """Hash the modules with kernels, and the modules whose array types and constants are compiled into them."""
    # Text mode translates CRLF to LF.
    sources = {path: path.read_text(encoding="utf-8") for path in package.rglob("*.py")}
    kernel_paths = {
        path
        for path, source in sources.items()
        if path.relative_to(package).parts[0] in ("engine", "jit") or "sliceward.jit" in source
    }
    constant_paths = {
        package / f"{module.replace('.', '/')}.py"
        for path in kernel_paths
        for module in _CONSTANT_IMPORT.findall(sources[path])
    }
    paths = sorted(sources.keys() & {package / "arrays.py", *kernel_paths, *constant_paths})
    text = "\0".join([numba.__version__, *(sources[path] for path in paths)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@cache
def _remove_stale_entries(directory: Path) -> None:
    """Remove the entries of other fingerprints. Numba gives each source directory its own cache directory."""
    for path in directory.glob("*.nb[ci]"):
        if _FINGERPRINT not in path.name:
            with suppress(OSError):
                path.unlink()


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("sliceward").warning(message)


_FINGERPRINT = compute_source_fingerprint(Path(__file__).parents[1])
