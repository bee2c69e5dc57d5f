"""Read link and node tables, in any file format that a trace may have."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sliceward.errors import InputError, suggest_name
from sliceward.scenario import limits
from sliceward.scenario.schema import NetworkSpec, TraceSpec
from sliceward.scenario.topologies.names import normalize_name
from sliceward.scenario.topologies.topology import AttributeCell
from sliceward.scenario.traces.columns import REQUIRED_COLUMNS, ColumnMapping
from sliceward.scenario.traces.formats import open_table
from sliceward.scenario.traces.formats.table import FileTable, SqlColumn
from sliceward.scenario.traces.value_formats import NUMBER_FORMAT

# Normalized, in order of precedence.
_KEY_COLUMN_NAMES = {
    "source": ("source", "src", "from", "aend", "nodea", "sitea", "node1", "fromnode", "sourcenode"),
    "target": (
        *("target", "dst", "dest", "destination", "to", "bend", "zend"),
        *("nodeb", "nodez", "siteb", "sitez", "node2", "tonode", "targetnode"),
    ),
    "id": ("id", "nodeid", "siteid", "node", "site", "name", "label"),
}
_LINK_KEYS, _NODE_KEYS = ("source", "target"), ("id",)
_NULL_TEXTS = {"", "NULL", "null", r"\N"}  # as databases export nulls


class KeyedRow(NamedTuple):
    keys: tuple[str, ...]  # a link's source and target, or a node's id
    attributes: dict[str, AttributeCell]


@dataclass(frozen=True)
class _KeyColumns(ColumnMapping):
    """Identifies the header row, and the sheet, by the columns `keys`."""

    keys: tuple[str, ...]

    def locate_keys(self, header: Iterable[str], keys: Iterable[str]) -> dict[str, int]:
        """Return the column index of each of `keys` that `header` contains."""
        cells, indices = [normalize_name(cell) for cell in header], {}
        for key in keys:
            file_name = self.file_names.get(key)
            names = [normalize_name(file_name)] if file_name else _KEY_COLUMN_NAMES[key]
            if matches := [cells.index(name) for name in names if name in cells]:
                indices[key] = matches[0]
        return indices

    def score_header(self, row: Iterable[str]) -> int:
        header = list(row)
        if self.keys == _NODE_KEYS and len(self.locate_keys(header, _LINK_KEYS)) == len(_LINK_KEYS):
            return 1  # probably the header of the links, which have ids too
        return len(REQUIRED_COLUMNS) * len(self.locate_keys(header, self.keys)) // len(self.keys)


def read_table(path: Path, spec: NetworkSpec, kind: Literal["link", "node"]) -> list[KeyedRow]:
    """Read a link or node table with the trace reader, and reword that reader's errors for [network]."""
    keys, sheet, max_rows = {
        "link": (_LINK_KEYS, spec.link_sheet, limits.MAX_LINKS),
        "node": (_NODE_KEYS, spec.node_sheet, limits.MAX_NODES),
    }[kind]
    key_columns = _KeyColumns(spec.attributes, keys)
    try:
        with open_table(path, TraceSpec(file=str(path), sheet=sheet), key_columns) as table:
            return _read_rows(table, key_columns, spec.decimal, max_rows)
    except InputError as error:
        message = str(error).removeprefix(f"{path}: ")
        message = message.replace("trace.sheet", f"network.{kind}_sheet").replace("requests", f"{kind}s")
        raise InputError(message.replace("request log", f"table of {kind}s")) from None


def _read_rows(
    table: FileTable, key_columns: _KeyColumns, decimal: str | None, max_rows: int
) -> list[KeyedRow]:
    key_indices = key_columns.locate_keys(table.header, key_columns.keys)
    names = [" ".join(name.split()) for name in table.header]
    _check_header(names, key_columns, key_indices)
    for name, column in zip(names, table.columns, strict=True):
        if name and column.error:  # any named column may be an attribute that is read
            raise InputError(column.error)
    select_list = ", ".join(map(_build_select_list, table.columns))
    records = table.database.fetch_rows(f"SELECT {select_list} FROM {table.relation} LIMIT {max_rows + 1}")
    if len(records) > max_rows:
        raise InputError(f"has more than the limit of {max_rows:,} rows; use a part of the network")
    table.check_skipped_rows()
    if not records:
        raise InputError("has a header but no rows")

    cells = np.array(records, object).reshape(len(records), len(names), 3)
    texts = [[(text or "").strip() for text in row] for row in cells[:, :, 0]]
    value_indices = [index for index, name in enumerate(names) if name and index not in key_indices.values()]
    numbers = cells[:, :, 1:].astype(float)
    decimal = decimal or _infer_decimal_mark(texts, numbers, value_indices)
    rows = []
    for row_index, row in enumerate(texts):
        for index in key_indices.values():
            if row[index] in _NULL_TEXTS:
                location = table.locate_row(row_index)
                raise InputError(f"{location}, column {names[index]!r}: is empty; name a node")
        attributes = {
            names[index]: _create_cell(
                row[index], numbers[row_index, index].tolist(), decimal, table.suggests_decimal_commas
            )
            for index in value_indices
            if row[index] not in _NULL_TEXTS
        }
        rows.append(KeyedRow(tuple(row[index] for index in key_indices.values()), attributes))
    return rows


def _check_header(names: Sequence[str], key_columns: _KeyColumns, key_indices: Mapping[str, int]) -> None:
    for key in key_columns.keys:
        if key not in key_indices:
            expected = key_columns.file_names.get(key) or key
            raise InputError(
                f"has no column {expected!r}; add a header row, or set network.attributes.{key} to the "
                f"file's name for it: {suggest_name(expected, (name[:60] for name in names if name))}"
            )
    for name in names:
        if name and names.count(name) > 1:
            raise InputError(f"has two columns named {name!r}; rename one")


def _build_select_list(column: SqlColumn) -> str:
    """Return SQL for a cell's text, and its value with a decimal point and with a decimal comma."""
    return ", ".join([column.text, *(NUMBER_FORMAT.parse_variant(column, mark, True) for mark in ".,")])


def _infer_decimal_mark(
    texts: Sequence[Sequence[str]], numbers: NDArray[np.float64], indices: Iterable[int]
) -> str | None:
    """Return the decimal mark that some cell requires, or None if none or both are required.

    `numbers` is row x column x (point, comma). Columns in which at most half the cells are numeric are ignored.
    """
    required_marks = set()
    for index in indices:
        is_numeric = ~np.isnan(numbers[:, index])
        if 2 * is_numeric.any(axis=1).sum() > sum(row[index] not in _NULL_TEXTS for row in texts):
            required_marks |= {".,"[row.argmax()] for row in is_numeric if row.sum() == 1}
    return required_marks.pop() if len(required_marks) == 1 else None


def _create_cell(
    text: str, numbers: Sequence[float], decimal: str | None, suggests_commas: bool
) -> AttributeCell:
    with_point, with_comma = numbers
    if decimal:
        return AttributeCell(text, with_point if decimal == "." else with_comma)
    if math.isnan(with_point) or math.isnan(with_comma):
        return AttributeCell(text, with_comma if math.isnan(with_point) else with_point)
    if with_point != with_comma and (suggests_commas or "," in text):
        return AttributeCell(text, math.nan, is_ambiguous=True)
    return AttributeCell(text, with_point)
