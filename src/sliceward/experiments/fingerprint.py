"""Content hashes of a result's inputs, which are the keys of the result cache."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import BaseModel

from sliceward.scenario.trace import Trace

_LAYERS = ("scenario", "jit", "engine", "policies", "evaluation", "solvers", "algorithms", "experiments")
_trace_digests: WeakKeyDictionary[Trace, bytes] = WeakKeyDictionary()  # many grid points share a long trace


def compute_fingerprint(*values: Any) -> str:
    """Hash the contents of `values`, such as a trace's rows or a policy's arrays, not their files' metadata."""
    return _hash_chunks(_serialize_value(values)).hex()[:32]


@cache
def compute_code_version() -> str:
    """Hash the library versions and the sources, since a checkout can change without a new version number."""
    package = Path(__file__).parents[1]
    paths = [path for layer in _LAYERS for path in sorted((package / layer).rglob("*.py"))]
    sources = [path.read_text(encoding="utf-8").encode() for path in paths]  # text mode translates CRLF to LF
    versions = [version(name) for name in ("sliceward", "numpy", "scipy", "numba", "jax", "optax")]
    return compute_fingerprint(versions, sources)


def _hash_chunks(chunks: Iterator[Any]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(f"{len(chunk)}:".encode())
        digest.update(chunk)
    return digest.digest()


def _serialize_value(value: Any) -> Iterator[Any]:
    yield type(value).__name__.encode()
    if isinstance(value, Trace):
        if value not in _trace_digests:
            _trace_digests[value] = _hash_chunks(_serialize_value(_get_field_values(value)))
        yield _trace_digests[value]
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), np.ravel(value).view(np.uint8))
    elif isinstance(value, BaseModel):
        yield from _serialize_value([getattr(value, name) for name in type(value).model_fields])
    elif is_dataclass(value):
        yield from _serialize_value(_get_field_values(value))
    elif isinstance(value, Mapping | list | tuple):
        yield str(len(value)).encode()
        for entry in value.items() if isinstance(value, Mapping) else value:
            yield from _serialize_value(entry)
    else:
        yield value if isinstance(value, bytes) else ascii(value).encode()


def _get_field_values(value: Any) -> list[Any]:
    return [getattr(value, field.name) for field in fields(value)]
