"""Read [trace] in two steps: first the custom graphs, which the network depends on, then the other columns."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from sliceward.arrays import IntVector
from sliceward.errors import InputError
from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.network import Network
from sliceward.scenario.schema import ScenarioSpec, TraceSpec
from sliceward.scenario.trace import EXPORT_UNIT_COLUMN, Trace
from sliceward.scenario.traces.cells import open_cell_reader
from sliceward.scenario.traces.columns import (
    GRAPH_COLUMNS,
    STANDARD_COLUMNS,
    ColumnMapping,
    check_required_columns,
)
from sliceward.scenario.traces.custom_graphs import read_custom_graphs
from sliceward.scenario.traces.exports import is_exported_csv
from sliceward.scenario.traces.formats import is_json_lines
from sliceward.scenario.traces.row_validation import validate_rows
from sliceward.scenario.traces.rows import ParsedRows, parse_rows
from sliceward.scenario.traces.timing import RequestTiming, compute_timing
from sliceward.scenario.validation import find_graph_error


def read_log(spec: ScenarioSpec, base_directory: Path) -> RequestLog:
    """Read the custom graphs of the log `spec.trace.file`, a path relative to `base_directory`."""
    if spec.trace is None:
        raise InputError("has no [trace] to read")
    if _can_contain_graphs(path := base_directory / spec.trace.file):
        with open_cell_reader(path, spec.trace, GRAPH_COLUMNS) as cells:
            if cells.columns:
                return RequestLog(spec, spec.trace, path, *read_custom_graphs(cells))
    return RequestLog(spec, spec.trace, path)


class DecidedTrace(Trace):
    """The trace of a log with a `status` column, which records the operator's decisions."""


@dataclass(frozen=True, eq=False)
class RequestLog:
    """A log of which only the custom graphs have been read. The network determines its resource columns."""

    spec: ScenarioSpec
    settings: TraceSpec
    path: Path
    custom_graphs: tuple[RequestGraph, ...] = ()
    custom_graph_index: IntVector | None = None  # by row: an index into custom_graphs, or CLASS_GRAPH

    def find_resource_columns(self, resources: Iterable[str]) -> list[str]:
        """Return the names in `resources` that the log has a column for."""
        with open_cell_reader(self.path, self.settings, _exclude_standard_columns(resources)) as cells:
            return list(cells.columns)

    def read_trace(self, network: Network, notes: list[str]) -> Trace:
        """Return the rows, validated against `network` and sorted. Append each assumption made to `notes`."""
        names = [*STANDARD_COLUMNS, *_exclude_standard_columns(network.resources)]
        ColumnMapping(self.settings.columns).validate_names(names)
        with open_cell_reader(self.path, self.settings, names) as cells:
            check_required_columns(cells.columns, cells.table.header, len(self.spec.slices))
            if "functions" in cells.columns and not _can_contain_graphs(self.path):
                notes.append("The trace's functions were ignored: only JSON Lines can contain graphs.")
            for index, graph in enumerate(self.custom_graphs):
                if message := find_graph_error(network, graph):
                    cells.reject_rows(np.asarray(self.custom_graph_index == index), "functions", message)
            rows = parse_rows(cells, self.spec, network, notes)
            validate_rows(rows, network, self.custom_graphs, self.custom_graph_index, notes)
            timing = compute_timing(rows, notes)
        return self._build_sorted_trace(rows, timing, EXPORT_UNIT_COLUMN in cells.table.header)

    def _build_sorted_trace(self, rows: ParsedRows, timing: RequestTiming, is_export: bool) -> Trace:
        is_sorted = (timing.arrival[:-1] <= timing.arrival[1:]).all()
        order = np.arange(len(timing.arrival)) if is_sorted else np.argsort(timing.arrival, kind="stable")

        def sort_column(column: Any) -> Any:
            return column if column is None or is_sorted else column[order]

        is_known = rows.labels.get("duration_known")
        return (DecidedTrace if "status" in rows.labels else Trace)(
            ticks_per_unit=timing.ticks_per_unit,
            arrival=sort_column(timing.arrival),
            duration=sort_column(timing.duration),
            slice_class=sort_column(rows.labels["class"]),
            training_count=math.floor(Fraction(str(self.settings.train)) * len(order)),
            file_row=order,
            ids=rows.ids,
            site=sort_column(rows.labels.get("site")),
            status=sort_column(timing.status) if "status" in rows.labels or timing.status.any() else None,
            **{name: sort_column(rows.numbers.get(name)) for name in ("fee", "price", "scale")},
            demand={name: sort_column(amounts) for name, amounts in rows.demand.items()},
            custom_graphs=self.custom_graphs,
            custom_graph_index=sort_column(self.custom_graph_index),
            start=sort_column(timing.start),
            is_duration_known=None if is_known is None else sort_column(is_known.astype(bool)),
            has_timestamps=timing.has_timestamps,
            is_export=is_export,
        )


def _can_contain_graphs(path: Path) -> bool:
    return is_json_lines(path) or (path.is_file() and is_exported_csv(path))


def _exclude_standard_columns(resources: Iterable[str]) -> list[str]:
    return [name for name in resources if name not in STANDARD_COLUMNS]
