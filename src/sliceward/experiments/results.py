"""A run's results, and their files."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import pandas

from sliceward.policies.base import Policy
from sliceward.policies.serialization import save_policy
from sliceward.scenario import Scenario
from sliceward.text import escape_csv_formula

RESULTS_FORMAT_VERSION = 1
_JSON_ONLY_KEYS = (
    "settings",
    "difference_from",
    "curve",
    "portrait",
    "location_utilization",
    "time_series",
    "booked_ahead",
)
_COLUMN_SUFFIXES = {"mean": "", "low": "_low", "high": "_high"}


@dataclass(frozen=True, eq=False)
class Results(Mapping[str, Any]):
    """A mapping with the structure of `results.json`: `results["policies"]["greedy"]["profit_rate"]["mean"]`."""

    data: dict[str, Any] = field(repr=False)
    scenario: Scenario = field(repr=False)
    trained_policies: Mapping[str, Policy] = field(repr=False)  # by name, from replication 0
    folder: Path | None = None  # the output directory, if files were written

    def __getitem__(self, key: str) -> Any:
        return self.data[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __len__(self) -> int:
        return len(self.data)

    def __repr__(self) -> str:
        return f"<Results of {self['scenario']}, best first: {', '.join(self['policies'])}>"

    def to_json(self) -> str:
        """Return the text of `results.json`."""
        return _format_json(self.data)

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of `results.csv`: one flat dictionary per policy, in ranking order."""
        return build_result_rows(self)

    def to_frame(self) -> pandas.DataFrame:
        """Return `rows()` as a pandas data frame, indexed by policy."""
        return build_data_frame(self.rows()).set_index("policy")

    def write_files(self, directory: Path) -> None:
        (directory / "results.json").write_text(self.to_json() + "\n", encoding="utf-8")
        write_csv(directory / "results.csv", self.rows())
        (directory / "policies").mkdir()
        for name, policy in self.trained_policies.items():
            if policy.can_be_saved:
                save_policy(directory / "policies" / f"{name}.policy", policy, self.scenario)


def _format_json(value: Any, indent: str = "\n") -> str:
    """Indent objects, but keep an array of scalars on one line, as it may have an entry per node or link."""
    inner = indent + " "
    if isinstance(value, dict) and value:
        members = (
            f"{inner}{json.dumps(str(key))}: {_format_json(entry, inner)}" for key, entry in value.items()
        )
        return "{" + ",".join(members) + indent + "}"
    if isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
        return "[" + ",".join(inner + _format_json(entry, inner) for entry in value) + indent + "]"
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


def build_result_rows(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"scenario": results["scenario"], "policy": name}
        | dict(_flatten_metrics({key: value for key, value in score.items() if key not in _JSON_ONLY_KEYS}))
        for name, score in results["policies"].items()
    ]


def build_data_frame(rows: Iterable[Mapping[str, Any]]) -> pandas.DataFrame:
    try:
        return pandas.DataFrame(rows)
    except ImportError:
        raise ImportError("to_frame needs pandas; install it, or use rows() for plain dictionaries") from None


def _flatten_metrics(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif isinstance(value.get("values"), list):
            yield from ((f"{prefix}{key}{suffix}", value[name]) for name, suffix in _COLUMN_SUFFIXES.items())
        else:
            yield from _flatten_metrics(value, f"{prefix}{key}.")


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: list[str] | None = None) -> None:
    """Write `rows`, escaping formulas. If `columns` is given, only one row at a time is in memory."""
    if columns is None:
        rows = list(rows)
        columns = list(dict.fromkeys(column for row in rows for column in row))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_csv_formula, columns))
        writer.writerows([escape_csv_formula(row.get(column)) for column in columns] for row in rows)
