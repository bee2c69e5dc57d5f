"""The interface of every file format: named columns as SQL expressions, and each row's location in the file."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from sliceward.errors import InputError
from sliceward.scenario import limits
from sliceward.scenario.traces.database import Database

HEAD_ROW_COUNT = 100  # rows that are searched for the header, and sampled to detect value formats
SPACE_PATTERN = r"[\s\p{Zs}]"


@dataclass(frozen=True)
class SqlColumn:
    """SQL expressions for a cell as text and, if the format has such types, as a number, timestamp or duration."""

    name: str
    text: str
    number: str = "NULL"
    timestamp: str = "NULL"  # microseconds since the epoch
    example: str = ""  # the first non-empty cell, whose layout most other cells share
    seconds: str = "NULL"  # a duration
    error: str = ""  # why the column cannot be read, if it cannot; raised only if it is used


class FileTable(ABC):
    database: Database
    columns: Sequence[SqlColumn]
    relation: str  # an SQL relation of the non-blank rows, in file order
    suggests_decimal_commas = False

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def head_relation(self) -> str:
        """An SQL relation of the first HEAD_ROW_COUNT rows."""
        self.database.fetch_rows(f"CREATE TABLE head AS FROM {self.relation} LIMIT {HEAD_ROW_COUNT}")
        return "head"

    @abstractmethod
    def locate_row(self, row: int) -> str:
        """Return the location of row index `row` for an error message, such as "line 7". It may be slow."""

    def check_skipped_rows(self) -> None:
        """Raise InputError if scanning `relation` skipped a row."""
        return

    def get_cell_text(self, row: int, column: SqlColumn) -> str:
        rows = self.database.fetch_rows(f"SELECT {column.text} FROM {self.relation} LIMIT 1 OFFSET {row}")
        return (rows[0][0] or "").strip() if rows else ""


def is_blank(text: str) -> str:
    """Return an SQL condition on the expression `text`. For most cells, the range test avoids the regex."""
    return (
        f"CASE WHEN {text} BETWEEN '!' AND '~' THEN false "
        f"ELSE regexp_full_match(coalesce({text}, ''), '{SPACE_PATTERN}*') END"
    )


def check_row_count(row_count: int) -> None:
    if row_count > limits.MAX_TRACE_ROWS:
        raise InputError(f"has more than the limit of {limits.MAX_TRACE_ROWS:,} rows; replay a part of it")
