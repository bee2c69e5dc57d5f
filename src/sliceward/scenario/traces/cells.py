"""Load a log's columns as arrays, and raise errors that locate one cell."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.errors import InputError
from sliceward.scenario.schema import TraceSpec
from sliceward.scenario.trace import PackedIds
from sliceward.scenario.traces.columns import MAX_QUOTED_LENGTH, NON_NULLABLE_COLUMNS, ColumnMapping
from sliceward.scenario.traces.database import quote_literal
from sliceward.scenario.traces.exports import resolve_trace_settings
from sliceward.scenario.traces.formats import open_table
from sliceward.scenario.traces.formats.table import FileTable, SqlColumn, check_row_count


@contextmanager
def open_cell_reader(path: Path, settings: TraceSpec, names: Iterable[str]) -> Iterator[CellReader]:
    """Yield a reader of those columns in `names` that the log at `path` has."""
    with open_table(path, settings) as table:
        settings = resolve_trace_settings(table, settings)
        indices = ColumnMapping(settings.columns).find_columns(table.header, names)
        yield CellReader(table, {name: table.columns[index] for name, index in indices.items()}, settings)


@dataclass(frozen=True)
class CellReader:
    """Methods take a column's canonical name, such as "arrival". Error messages show its name in the file."""

    table: FileTable
    columns: Mapping[str, SqlColumn]
    settings: TraceSpec

    def replace_null_values(self, name: str, sql: str, replacement: str = "NULL") -> str:
        """Return SQL that yields `replacement` where column `name` is in `trace.null_values`, and else `sql`."""
        if name in NON_NULLABLE_COLUMNS or not self.settings.null_values:
            return sql
        nulls = ", ".join(f"lower({quote_literal(null.strip())})" for null in self.settings.null_values)
        return f"if(lower(trim({self.columns[name].text})) IN ({nulls}), {replacement}, {sql})"

    def load_columns(self, expressions: Mapping[str, str]) -> int:
        """Evaluate each column's SQL expression in one pass over the file, and return the row count."""
        for column in self.columns.values():
            if column.error:
                raise InputError(column.error)
        select_list = ", ".join(f"{sql} AS {self._get_alias(name)}" for name, sql in expressions.items())
        statement = f"CREATE TABLE cells AS SELECT {select_list} FROM {self.table.relation}"
        [(row_count,)] = self.table.database.fetch_rows(statement)
        self.table.check_skipped_rows()
        check_row_count(row_count)
        if row_count == 0:
            raise InputError("has a header but no requests")
        return int(row_count)

    def fetch_column(self, name: str) -> FloatVector:
        return self.table.database.fetch_arrays(f"SELECT {self._get_alias(name)} FROM cells")[0]

    def encode_column(self, name: str, parse_text: Callable[[str], int]) -> IntVector:
        """Map a loaded column to integers, calling `parse_text` once per distinct text, in file order."""
        database, alias = self.table.database, self._get_alias(name)
        first_rows = f"SELECT {alias} AS cell, min(rowid) AS row FROM cells GROUP BY ALL"
        distinct_texts = f"SELECT coalesce(cell, '') FROM ({first_rows}) GROUP BY ALL ORDER BY min(row)"
        database.fetch_rows(f"CREATE TYPE {alias}_texts AS ENUM ({distinct_texts})")
        [(texts,)] = database.fetch_rows(f"SELECT enum_range(NULL::{alias}_texts)")
        [codes] = database.fetch_arrays(f"SELECT enum_code(coalesce({alias}, '')::{alias}_texts) FROM cells")
        values = []
        for code, text in enumerate(texts):
            try:
                values.append(parse_text(text.strip()))
            except InputError as error:
                self.reject_rows(codes == code, name, str(error))
        return np.array(values, np.int64).take(codes)

    def unload_columns(self) -> PackedIds | None:
        """Drop the loaded columns and return the ids, which pass through a file to be in memory only once."""
        database, path = self.table.database, self.table.database.temporary_directory / "ids"
        if "id" in self.columns:
            target = f"{quote_literal(str(path))} (FORMAT csv, HEADER false, NEW_LINE '\\n')"
            database.fetch_rows(f"COPY (SELECT {self._get_alias('id')} FROM cells) TO {target}")
        database.fetch_rows("DROP TABLE cells")
        return PackedIds(path.read_bytes()) if "id" in self.columns else None

    def get_text(self, row: int, name: str) -> str:
        return self.table.get_cell_text(row, self.columns[name])

    def get_head_texts(self, name: str) -> list[str]:
        """Return the non-empty cells of column `name` in the first HEAD_ROW_COUNT rows."""
        query = f"SELECT {self.columns[name].text} FROM {self.table.head_relation}"
        return [text.strip() for (text,) in self.table.database.fetch_rows(query) if text and text.strip()]

    def get_first_text(self, name: str) -> str:
        return next(iter(self.get_head_texts(name)), "")

    def reject_rows(self, is_invalid: BoolVector, name: str, message: str) -> None:
        """Raise InputError for column `name` of the first row in the mask `is_invalid`, if there is one."""
        if is_invalid.any():
            self.raise_cell_error(int(is_invalid.argmax()), name, message)

    def reject_values(self, is_invalid: BoolVector, name: str, message: str) -> None:
        """Like `reject_rows`, but prefix `message` with the cell's text."""
        if is_invalid.any():
            text = self.get_text(int(is_invalid.argmax()), name) if name in self.columns else ""
            self.reject_rows(is_invalid, name, f"{text[:MAX_QUOTED_LENGTH]!r} {message}" if text else message)

    def raise_cell_error(self, row: int, name: str, message: str) -> NoReturn:
        header_name = self.columns[name].name.strip() if name in self.columns else name
        raise InputError(f"{self.table.locate_row(row)}, column {header_name!r}: {message}")

    def _get_alias(self, name: str) -> str:
        return f"v{list(self.columns).index(name)}"
