"""Load a Scenario from a built-in name, a TOML file or a mapping, and apply overrides."""

import csv
import os
import re
import tomllib
from collections import Counter
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from sliceward.errors import InputError, prefix_errors, suggest_name
from sliceward.scenario.assembly import build_scenario
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.schema import ScenarioSpec
from sliceward.text import format_count

type ScenarioSource = Scenario | str | PathLike[str] | Mapping[str, Any]
BUILTIN_DIRECTORY = Path(__file__).with_name("builtin")
_PATH_KEYS = (["network", "topology"], ["network", "node_table"], ["trace", "file"])


def list_builtin_scenarios() -> dict[str, Path]:
    """Return the path of each built-in scenario, by name."""
    return {path.stem: path for path in sorted(BUILTIN_DIRECTORY.glob("*.toml"))}


def load(
    source: str | PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any] | None = None
) -> Scenario:
    """Load and validate a scenario.

    Args:
        source: A built-in name, the path of a TOML file, or a dictionary with the structure of such a file.
        overrides: Replacement values by dotted key, such as `{"slices.embb.price": 2}`. A table of settings,
            such as `admission`, is merged: only the keys that it contains change.

    Raises:
        InputError: The scenario, or a file that it references, is missing or invalid.
    """
    label = "scenario" if isinstance(source, Mapping) else str(source)
    with prefix_errors(label):
        if isinstance(source, Mapping):
            document, base_directory = {"name": label, **_convert_to_toml(source)}, Path()
        else:
            path = _resolve_source(source) if isinstance(source, str) else Path(source)
            document, base_directory = {"name": path.stem, **_read_toml(path)}, path.parent
        apply_overrides(document, overrides or {})
        return build_scenario(label, ScenarioSpec.parse_table(document), base_directory)


def _resolve_source(source: str) -> Path:
    return list_builtin_scenarios().get(source, Path(source))


def ensure_scenario(source: ScenarioSource) -> Scenario:
    return source if isinstance(source, Scenario) else load(source)


def get_base_directory(scenario: Scenario) -> Path:
    """Return the directory against which the relative paths in `scenario` resolve."""
    return _resolve_source(scenario.source).parent


def parse_override(assignment: str) -> tuple[str, Any]:
    """Parse `dotted.key=value` into its key and value. A value that is not valid TOML is a string."""
    key, equals, text = assignment.partition("=")
    if quoted := re.fullmatch(
        r'((?:[^="]|"[^"]*")+)=(.*)', assignment, re.DOTALL
    ):  # a quoted part may contain =
        key, text = quoted.groups()
    if not equals or not key.strip():
        raise InputError(f"--set {assignment!r}: write it as dotted.key=value")
    try:
        return key.strip(), tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return key.strip(), text.strip()


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        hint = suggest_name(path.stem, list_builtin_scenarios())
        raise InputError(f"no such file or built-in scenario; {hint}") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror}); name a TOML file") from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not valid TOML: {error}") from None


def apply_overrides(document: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """Set each dotted key of `overrides` in `document`, a parsed scenario file, in place."""
    adds_trace = "trace" not in document and not {"trace", "trace.file"}.isdisjoint(overrides)
    if adds_trace and isinstance(demand := document.get("demand"), dict):
        demand.pop("total_rate", None)  # applies to generated demand, which the trace replaces
    for dotted_key, value in overrides.items():
        _set_value(*_locate_key(document, dotted_key), _convert_to_toml(value))


def _convert_to_toml(value: Any) -> Any:
    """Return a deep copy of `value` with mappings, tuples, NumPy values and paths converted to TOML's types."""
    match value:
        case Mapping():
            return {_convert_to_toml(key): _convert_to_toml(entry) for key, entry in value.items()}
        case list() | tuple():
            return [_convert_to_toml(entry) for entry in value]
        case np.generic() | np.ndarray():
            return value.tolist()
        case PathLike():
            return os.fspath(value)
    return value


def _locate_key(document: dict[str, Any], dotted_key: str) -> tuple[dict[str, Any], list[str]]:
    """Return the parent table of `dotted_key`, creating it if necessary, and the key's components."""
    if not dotted_key or {"\n", "\r"} & set(dotted_key):
        raise InputError(f"{dotted_key!r} is not a key; write one such as admission.window")
    path = next(csv.reader([dotted_key], delimiter="."))  # a quoted component may contain a dot
    table = document
    if path[0] == "outages" and len(path) > 1:
        return _locate_outage(document, path), path
    for depth, name in enumerate(path[:-1], 1):
        if path[:depth] == ["slices", name] and name not in table:
            raise InputError(f"{dotted_key}: no class is named {name!r}; {suggest_name(name, table)}")
        if (
            depth == 3
            and (path[0], name) == ("slices", "sites")
            and isinstance(table.get(name), list | tuple)
        ):
            table[name] = dict(Counter(map(str, table[name])))  # each entry of a list has weight 1
        table = table.setdefault(name, {})
        if not isinstance(table, dict):
            raise InputError(f"{dotted_key}: {'.'.join(path[:depth])} is not a table; set it as a whole")
    return table, path


def _locate_outage(document: dict[str, Any], path: list[str]) -> dict[str, Any]:
    """Return the table that the key `outages.INDEX.NAME` belongs to."""
    outages = document.get("outages")
    tables = (
        {str(index): table for index, table in enumerate(outages)}
        if isinstance(outages, list | tuple)
        else {}
    )
    if len(path) != 3 or not isinstance(table := tables.get(path[1]), dict):
        raise InputError(
            f"{'.'.join(path)}: the scenario has {format_count(len(tables), 'outage')}; name a key of one by "
            "its index from 0, as in outages.0.duration, or set outages as a whole"
        )
    return table


def _set_value(table: dict[str, Any], path: list[str], value: Any) -> None:
    key = path[-1]
    if _is_merged_table(path) and isinstance(value, dict) and value:  # an empty table resets all keys
        if not isinstance(table.get(key), dict):
            table[key] = {}
        for name, entry in value.items():
            _set_value(table[key], [*path, str(name)], entry)
    elif path in _PATH_KEYS and os.path.isfile(str(value)):  # noqa: PTH113 - Path.is_file raises on invalid names
        table[key] = str(Path(value).resolve())  # an override's path is relative to the working directory
    else:
        table[key] = value


def _is_merged_table(path: Sequence[str]) -> bool:
    """Return whether overriding the table at `path` merges keys.

    Any other table is replaced: a distribution, amounts by resource, or the set of classes or tiers.
    """
    match path:
        case ["admission" | "demand" | "trace" | "network" | "policies"] | ["slices" | "policies", _]:
            return True
        case ["network", "link"] | ["network", "tiers", _] | ["network", "nodes" | "links", *_]:
            return True
    return False
