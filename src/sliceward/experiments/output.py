"""Output directories, whose files are published only when all of them are written."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from itertools import count
from os import PathLike
from pathlib import Path

from sliceward.errors import STORAGE_ERRNOS, InputError

type OutputTarget = str | PathLike[str] | bool  # a directory, True for one in `runs`, or False for none

_COMPLETION_MARKER = "results.json"  # published last, so its presence marks a complete result
_SUBDIRECTORY_PATTERNS = ("policies/*.policy", "decisions/*.jsonl", "figures/*.pdf", "figures/*.svg")
_OUTPUT_PATTERNS = (_COMPLETION_MARKER, "results.csv", "report.html", *_SUBDIRECTORY_PATTERNS)


def choose_resumable_directory(out: OutputTarget, name: str, identity: str, overwrite: bool) -> Path | None:
    """Return the output directory of the sweep with the fingerprint `identity`, which may replace its own results."""
    if out is False:
        return None
    directory = Path("runs", f"{_slugify_name(name)}-{identity[:10]}") if out is True else Path(out)
    with suppress(OSError), (directory / _COMPLETION_MARKER).open("rb") as file:
        overwrite |= identity.encode() in file.read(100)  # "id" is the first key, and the file may be large
    with translate_write_errors(directory):
        _check_overwrite(directory, overwrite)
    return directory


@contextmanager
def stage_output_directory(out: OutputTarget, name: str, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield the output directory and a hidden staging directory, whose files move to the first on success."""
    directory = _create_run_directory(name) if isinstance(out, bool) else Path(out)
    is_new = isinstance(out, bool) or not directory.exists()
    with translate_write_errors(directory):
        _check_overwrite(directory, overwrite)
        directory.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(prefix=".unfinished-", dir=directory))
    try:
        yield directory, staging_directory
    except OSError as error:
        # Any other error may come from a user's policy, and keeps its traceback.
        if error.errno in STORAGE_ERRNOS or staging_directory.name in str(error.filename):
            raise _build_write_error(directory, error) from None
        raise
    else:
        with translate_write_errors(directory):
            _check_overwrite(directory, overwrite)
            _publish_files(staging_directory, directory)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
        if is_new:
            with suppress(OSError):
                directory.rmdir()


@contextmanager
def translate_write_errors(directory: Path) -> Iterator[None]:
    """Turn an OSError into an InputError that names `directory`."""
    try:
        yield
    except OSError as error:
        raise _build_write_error(directory, error) from None


def _create_run_directory(name: str) -> Path:
    """Create a directory with a unique name in `runs`."""
    stem = f"{_slugify_name(name)}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        directory = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        with translate_write_errors(directory), suppress(FileExistsError):
            directory.parent.mkdir(exist_ok=True)
            directory.mkdir()
            break
        if not directory.parent.is_dir():
            raise InputError("runs is not a directory; choose another with --out")
    return directory


def _slugify_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60] or "run"


def _list_output_files(directory: Path) -> list[Path]:
    return [path for pattern in _OUTPUT_PATTERNS for path in directory.glob(pattern)]


def _check_overwrite(directory: Path, overwrite: bool) -> None:
    if (paths := _list_output_files(directory)) and not overwrite:
        raise InputError(
            f"{paths[0]} exists already; choose another --out, or pass --overwrite to replace it"
        )


def _publish_files(staging_directory: Path, directory: Path) -> None:
    """New directory entries may need disk space, so they are created before any old file is removed."""
    old_paths = _list_output_files(directory)
    paths = sorted(staging_directory.rglob("*"), key=lambda path: path.name == _COMPLETION_MARKER)
    sources = {directory / path.relative_to(staging_directory): path for path in paths if path.is_file()}
    with ExitStack() as rollback:
        for target in [path for path in sources if path.name != _COMPLETION_MARKER and not path.exists()]:
            target.parent.mkdir(parents=True, exist_ok=True)
            sources.pop(target).replace(target)
            rollback.callback(target.unlink)
        rollback.pop_all()
    for path in old_paths:
        path.unlink()
    for target, source in sources.items():
        source.replace(target)


def _build_write_error(directory: Path, error: OSError) -> InputError:
    return InputError(f"cannot write to {directory} ({error.strerror}); choose another directory with --out")
