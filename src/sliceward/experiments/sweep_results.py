"""A sweep's results, and the disk cache of its completed grid points."""

import json
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

lazy import pandas

from sliceward.experiments.grid import GridPoint, format_grid_value
from sliceward.experiments.output import translate_write_errors
from sliceward.experiments.results import build_data_frame, build_result_rows, write_csv

SWEEP_FORMAT_VERSION = 1
type JsonObject = dict[str, Any]


class ResultCache:
    """One file per grid point, named by its fingerprint. Without a `directory`, they are deleted with this object."""

    def __init__(self, directory: Path | None) -> None:
        if directory is None:
            self._temporary_directory = tempfile.TemporaryDirectory(prefix="sliceward-")
            directory = Path(self._temporary_directory.name)
        self._directory = directory / "cells"
        with translate_write_errors(directory):
            self._directory.mkdir(parents=True, exist_ok=True)

    def save_results(self, key: str, results: JsonObject) -> None:
        """Write the file atomically, so that a killed process leaves no partial entry."""
        temporary_path = self._directory / f".{uuid4().hex}"
        text = json.dumps({"format": SWEEP_FORMAT_VERSION, "key": key, "results": results})
        with translate_write_errors(self._directory):
            temporary_path.write_text(text, encoding="utf-8")
            temporary_path.replace(self._directory / f"{key}.json")

    def load_results(self, key: str) -> JsonObject | None:
        """Return None if the entry is missing, corrupt or of another format version."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            saved = json.loads((self._directory / f"{key}.json").read_bytes())
            if (saved["format"], saved["key"]) == (SWEEP_FORMAT_VERSION, key):
                return dict(saved["results"])
        return None


@dataclass(frozen=True, eq=False)
class SweepResults:
    """A sequence with a dictionary per grid point: its `settings`, and either `results` or an `error`.

    `results` has the structure of a run's `results.json`.
    """

    scenario: str
    grid: Sequence[GridPoint] = field(repr=False)
    keys: Sequence[str] = field(repr=False)
    cache: ResultCache = field(repr=False)
    errors: Mapping[int, str]  # the messages, by index in `grid`
    reused_count: int  # the number of grid points that were already in the cache
    folder: Path | None = None  # the output directory, if files were written

    def __len__(self) -> int:
        return len(self.grid)

    def __getitem__(self, index: int) -> JsonObject:
        """Read the results from disk, so that memory use does not grow with the grid."""
        index = range(len(self))[index]
        results = self.cache.load_results(self.keys[index])
        error = None if results else self.errors.get(index, "its file was removed")
        return {"settings": self.grid[index], "error": error, "results": results}

    def __iter__(self) -> Iterator[JsonObject]:
        return map(self.__getitem__, range(len(self)))

    def rows(self) -> Iterator[JsonObject]:
        """Yield the rows of `results.csv`: one per grid point and policy, or one with a grid point's `error`."""
        for point in self:
            settings = {
                key: format_grid_value(value) if isinstance(value, list | dict) else value
                for key, value in point["settings"].items()
            }
            if not (results := point["results"]):
                yield settings | {"scenario": self.scenario, "error": point["error"]}
                continue
            bound = {f"bound.{key}": value for key, value in (results["bound"] or {}).items()}
            yield from (settings | row | bound for row in build_result_rows(results))

    def to_frame(self) -> pandas.DataFrame:
        """Return `rows()` as a pandas data frame."""
        return build_data_frame(self.rows())

    def write_files(self, directory: Path, identity: str) -> None:
        """Write `results.json`, with a line per grid point, and `results.csv`, without loading all results."""
        header = {"id": identity, "format": SWEEP_FORMAT_VERSION, "scenario": self.scenario}
        with (directory / "results.json").open("w", encoding="utf-8") as file:
            file.write(json.dumps(header | {"failed": len(self.errors)}).removesuffix("}") + ', "cells": [')
            for index, point in enumerate(self):
                file.write(("," if index else "") + "\n" + json.dumps(point, allow_nan=False))
            file.write("\n]}\n")
        columns = list(dict.fromkeys(column for row in self.rows() for column in row))
        write_csv(directory / "results.csv", self.rows(), columns)
