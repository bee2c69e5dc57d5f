"""Parse a log's columns into arrays, in the file's order and units."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.errors import InputError, suggest_name
from sliceward.scenario.network import Network
from sliceward.scenario.schema import ScenarioSpec
from sliceward.scenario.trace import NO_SITE, PackedIds, RequestStatus
from sliceward.scenario.traces.arrivals import has_datetime_arrivals
from sliceward.scenario.traces.cells import CellReader
from sliceward.scenario.traces.column_parser import ColumnParser
from sliceward.scenario.traces.columns import (
    GRAPH_COLUMNS,
    MAX_QUOTED_LENGTH,
    STANDARD_COLUMNS,
    TEXT_COLUMNS,
    TIMESTAMP_COLUMNS,
    fold_name,
)
from sliceward.scenario.traces.ticks import get_unit_seconds
from sliceward.scenario.traces.value_formats import DATETIME_FORMAT, NUMBER_FORMAT

NO_STATUS = -1
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "1"), 1) | dict.fromkeys(("false", "f", "no", "0"), 0)
_DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\.")  # locales with such dates write numbers as 1.200,50


@dataclass(frozen=True, eq=False)
class ParsedRows:
    cells: CellReader  # locates invalid rows while the file is open
    spec: ScenarioSpec
    has_datetimes: bool  # whether TIMESTAMP_COLUMNS are microseconds since the epoch
    numbers: dict[str, FloatVector]  # by column; NaN where a cell is empty
    labels: dict[str, IntVector]  # the class, and the status, site and duration_known if the log has them
    ids: PackedIds | None

    @cached_property
    def start(self) -> FloatVector:
        """The time from which each row's duration counts: its `start`, unless that is empty or before its arrival."""
        arrival = self.numbers["arrival"]
        return np.fmax(arrival, self.numbers["start"]) if "start" in self.numbers else arrival

    @property
    def demand(self) -> dict[str, FloatVector]:
        return {name: values for name, values in self.numbers.items() if name not in STANDARD_COLUMNS}


def parse_rows(cells: CellReader, spec: ScenarioSpec, network: Network, notes: list[str]) -> ParsedRows:
    """Parse all but the graph columns, in one pass unless the number or date format needs a second one."""
    settings = cells.settings
    statuses = {status.name.lower(): status for status in RequestStatus} | {"reserved": RequestStatus.ACTIVE}
    statuses |= {alias: statuses[name] for alias, name in settings.statuses.items()}
    encoders = {
        "class": _create_label_parser("class", {name: index for index, name in enumerate(spec.slices)}, None),
        "status": _create_label_parser("status", statuses, NO_STATUS, settings.null_values),
        "site": _create_label_parser("site", network.node_index, NO_SITE, settings.null_values),
        "duration_known": _create_label_parser("duration_known", _BOOLEANS, None),
    }
    text_names = [name for name in cells.columns if name in TEXT_COLUMNS]
    value_names = [name for name in cells.columns if name not in (*text_names, *GRAPH_COLUMNS)]
    has_datetimes = has_datetime_arrivals(cells, notes)
    datetime_names = [name for name in value_names if has_datetimes and name in TIMESTAMP_COLUMNS]
    number_names = [name for name in value_names if name not in datetime_names]
    unit_seconds = float(get_unit_seconds(settings.time_unit or spec.time_unit))
    comma_hint = cells.table.suggests_decimal_commas or _DOTTED_DATE.match(cells.get_first_text("arrival"))
    parsers = [
        ColumnParser(cells, datetime_names, DATETIME_FORMAT, settings.date_order, unit_seconds),
        ColumnParser(cells, number_names, NUMBER_FORMAT, settings.decimal, unit_seconds, bool(comma_hint)),
    ]
    expressions = {name: cells.columns[name].text for name in text_names}
    if "id" in expressions:
        expressions["id"] = cells.replace_null_values("id", expressions["id"])
    expressions |= {name: sql for parser in parsers for name, sql in parser.build_first_pass().items()}
    row_count = cells.load_columns(expressions)

    labels = {name: cells.encode_column(name, encoders[name]) for name in encoders if name in text_names}
    if "class" not in labels:  # the scenario has only one
        labels["class"] = np.zeros(row_count, np.int64)
    numbers = {name: cells.fetch_column(name) for name in value_names}
    ids = cells.unload_columns()
    for parser in parsers:
        numbers |= parser.finish_parsing([numbers.pop(name) for name in parser.names], notes)
    return ParsedRows(cells, spec, has_datetimes, numbers, labels, ids)


def _create_label_parser(
    column: str, codes: Mapping[str, int], empty_code: int | None, null_values: Sequence[str] = ()
) -> Callable[[str], int]:
    """Return a function from a cell's text to its code. If `empty_code` is None, an empty cell is an error."""
    folded_codes: dict[str, set[int]] = {}
    for label, code in codes.items():
        folded_codes.setdefault(fold_name(label), set()).add(code)

    def parse_label(text: str) -> int:
        if text in codes:
            return codes[text]
        if len(matches := folded_codes.get(fold_name(text), ())) == 1:
            return min(matches)
        if empty_code is not None and (not text or fold_name(text) in map(fold_name, null_values)):
            return empty_code
        message = f"unknown {column} {text[:MAX_QUOTED_LENGTH]!r}" if text else "is empty"
        if column == "status":  # no suggestion: the most similar name may mean the opposite
            raise InputError(
                f"{message}; under [trace.statuses], say whether it means "
                '"ended", "active" or "rejected", or list it in trace.null_values'
            )
        if column == "duration_known":
            raise InputError(f'{message}; write true or false, or set trace.columns.{column} = ""')
        options = f'list it in trace.null_values, or ignore the column with trace.columns.{column} = ""'
        hint = "" if empty_code is None else f" (if it means no value, {options})"
        raise InputError(f"{message}; {suggest_name(text, codes)}{hint}")

    return parse_label
