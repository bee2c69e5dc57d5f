"""The grid of a sweep: the Cartesian product of the varied keys' values."""

import json
import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from datetime import date
from itertools import islice, product
from typing import Any

import numpy as np

from sliceward.errors import InputError
from sliceward.scenario import parse_override

MAX_GRID_POINTS = 10_000
type GridPoint = Mapping[str, Any]  # values by dotted key


def parse_vary(assignments: Iterable[str]) -> dict[str, list[Any]]:
    """Parse each `dotted.key=v1,v2`. A value that is not valid TOML is a string."""
    vary: dict[str, list[Any]] = {}
    for assignment in assignments:
        key, _, text = map(str.strip, assignment.partition("="))
        if not key or not text:
            raise InputError(f"--vary {assignment!r}: write it as dotted.key=v1,v2")
        if key in vary:
            raise InputError(f"--vary {key}: is given twice; list all its values at once")
        try:
            vary[key] = tomllib.loads(f"values = [{text}]")["values"]
        except tomllib.TOMLDecodeError, RecursionError:
            vary[key] = [parse_override(f"{key}={token}")[1] for token in text.split(",") if token.strip()]
    return vary


def build_grid(vary: Mapping[str, Iterable[Any]]) -> list[GridPoint]:
    """Return every combination of the values in `vary`. The last key varies fastest."""
    if not isinstance(vary, Mapping) or not vary:
        raise InputError("nothing is varied; name a key and its values, as in demand.total_rate=10,20,40")
    axes = {key: _validate_axis(key, values) for key, values in vary.items()}
    if math.prod(map(len, axes.values())) > MAX_GRID_POINTS:
        raise InputError(
            f"the grid exceeds the limit of {MAX_GRID_POINTS:,} points; split it into several sweeps"
        )
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _validate_axis(key: str, values: Iterable[Any]) -> list[Any]:
    """Return `values` as a list of distinct JSON values."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{key}: give a list of values to vary it over, not {values!r:.60}")
    try:
        values = islice(values, MAX_GRID_POINTS + 1)  # it may be infinite
        texts = [json.dumps(value, default=_convert_to_json, allow_nan=False) for value in values]
    except TypeError, ValueError:
        raise InputError(f"{key}: its values must be finite numbers, strings, lists or tables") from None
    if not texts or len(set(texts)) < len(texts):
        raise InputError(f"{key}: {'has a duplicate value' if texts else 'has no values'}")
    return [json.loads(text) for text in texts]


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, date):
        return value.isoformat()
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else os.fspath(value)


def format_grid_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def format_grid_point(point: GridPoint) -> str:
    return ", ".join(f"{key} = {format_grid_value(value)}" for key, value in point.items())


def list_varied_policies(point: GridPoint) -> list[str]:
    """Return the policies that keys of the form `policies.P.setting` refer to."""
    keys = (key for key in point if key.startswith("policies.") and '"' not in key)
    return list(dict.fromkeys(key.split(".")[1] for key in keys))
