"""CSV and TSV."""

import csv
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from sliceward.errors import InputError
from sliceward.scenario.traces.columns import REQUIRED_COLUMNS, ColumnMapping
from sliceward.scenario.traces.database import Database, quote_literal
from sliceward.scenario.traces.formats.quotes import check_quotes
from sliceward.scenario.traces.formats.table import FileTable, SqlColumn, is_blank
from sliceward.scenario.traces.formats.text import iterate_records, normalize_text_file, read_head

_QUOTING = """quote = '"', escape = '"', comment = ''"""
_MAX_REJECTED_ROWS = 100_000


class DelimitedTable(FileTable):
    def __init__(self, database: Database, path: Path, mapping: ColumnMapping) -> None:
        self.database, self._path = database, path
        self._title_line_count, self._delimiter, header = _find_header(database, read_head(path), mapping)
        self.columns = [SqlColumn(name, f"c{index}") for index, name in enumerate(header)]
        self.suggests_decimal_commas = self._delimiter == ";"

    @cached_property
    def relation(self) -> str:  # type: ignore[override]
        """Computed lazily: it takes a pass over the file, which reading only the header does not need."""
        file = normalize_text_file(self.database, self._path, self._title_line_count)
        check_quotes(self._path, self._title_line_count, self._delimiter, self.header)
        return _read_csv(file, self._delimiter, self.columns)

    def locate_row(self, row: int) -> str:
        return f"line {next(islice(self._iterate_row_line_numbers(), row, None), '?')}"

    def check_skipped_rows(self) -> None:
        """Raise InputError if DuckDB's table `reject_errors` has a malformed row that is not blank."""
        separator = quote_literal(self._delimiter)
        [(line, reason, rejected_count)] = self.database.fetch_rows(rf"""
            SELECT min(line) FILTER (has_text), arg_min(error_message, line) FILTER (has_text), count(*)
            FROM (SELECT *, regexp_matches(replace(csv_line, {separator}, ''), '[^\s\p{{Zs}}]') AS has_text
                  FROM reject_errors)""")
        if line is not None or rejected_count >= _MAX_REJECTED_ROWS:
            for _ in self._iterate_row_line_numbers():  # raises a more specific error, if it finds one
                pass
        if line is not None:
            raise InputError(f"line {self._title_line_count + line}: {reason}")

    def _iterate_row_line_numbers(self) -> Iterator[int]:
        """Yield each non-blank row's first line number, which DuckDB miscounts after quoted line breaks."""
        records = iterate_records(self._path, self._title_line_count, self._delimiter)
        for line_number, _, fields in islice(records, 1, None):
            if "".join(fields).strip():
                self._check_field_count(line_number, fields)
                yield line_number

    def _check_field_count(self, line_number: int, fields: list[str]) -> None:
        width = len(self.columns)
        if len(fields) < width:
            column, hint = self.header[len(fields)], "check for a truncated row or an unclosed quote"
        elif any(fields[width:]):
            column, hint = self.header[-1], f"quote any value that contains {self._delimiter!r}"
        else:
            return
        message = f"the header has {width} fields, but this row has {len(fields)}; {hint}"
        raise InputError(f"line {line_number}, column {column.strip()!r}: {message}")


def _read_csv(file: str, delimiter: str, columns: Sequence[SqlColumn]) -> str:
    """Return an SQL relation of the non-blank rows below the header, with every column as VARCHAR."""
    types = ", ".join(f"{column.text}: 'VARCHAR'" for column in columns)
    relation = f"""read_csv(
        {file}, auto_detect = false, header = true, delim = {quote_literal(delimiter)}, {_QUOTING},
        columns = {{{types}}}, hive_partitioning = false,
        store_rejects = true, rejects_limit = {_MAX_REJECTED_ROWS})"""
    is_blank_row = is_blank(f"concat({', '.join(column.text for column in columns)})")
    # Testing the first cell is faster, and sufficient for most rows.
    condition = f"CASE WHEN {is_blank(columns[0].text)} THEN NOT {is_blank_row} ELSE true END"
    return f"(FROM {relation} WHERE {condition})"


def _find_header(database: Database, head: list[str], mapping: ColumnMapping) -> tuple[int, str, list[str]]:
    """Return the index, delimiter and fields of the first line in `head` with the most required columns."""
    candidates, best_score = [], 0
    for index, line in enumerate(head):
        # A header may lack `class`. The rows below it are not sniffed, which is slow and may fail.
        if best_score == len(REQUIRED_COLUMNS) - 1 and not _can_score_higher(line, mapping, best_score):
            continue
        if line.strip():
            delimiter = _sniff_delimiter(database, line)
            try:
                fields = next(csv.reader(head[index:], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"line {index + 1}: {error}") from None
            candidates.append((index, delimiter, fields))
            if (best_score := max(best_score, mapping.score_header(fields))) == len(REQUIRED_COLUMNS):
                break
    return max(candidates, key=lambda candidate: mapping.score_header(candidate[2]))


def _can_score_higher(line: str, mapping: ColumnMapping, score: int) -> bool:
    return any(mapping.score_header(line.replace('"', "").split(delimiter)) > score for delimiter in ",;\t|")


def _sniff_delimiter(database: Database, line: str) -> str:
    """Run DuckDB's sniffer on `line` alone: titles, decimal commas and malformed rows make it misdetect."""
    path = database.temporary_directory / "header"
    path.write_text(line.rstrip("\n") + '"' * (line.count('"') % 2), encoding="utf-8")
    arguments = f"{database.quote_path(path)}, {_QUOTING}, all_varchar = true, ignore_errors = true"
    return str(database.fetch_rows(f"SELECT Delimiter FROM sniff_csv({arguments})")[0][0])
