"""Detect stray quotes in delimited text, such as ditto marks, which merge the rows between them into one field."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sliceward.errors import InputError
from sliceward.scenario.traces.formats.text import CHUNK_SIZE, iterate_records, open_text


def check_quotes(path: Path, skipped_lines: int, delimiter: str, header: Sequence[str]) -> None:
    """Raise InputError if a quoted field includes a line that has the layout of a row."""
    if not _can_have_multiline_fields(path, skipped_lines, delimiter):
        return
    for line_number, lines, fields in iterate_records(path, skipped_lines, delimiter):
        if len(lines) == 1 or len(fields) != len(header):  # DelimitedTable reports a wrong field count
            continue
        first, *others = (_split_line(line, delimiter) for line in lines)
        if any(_is_similar_row(first, other, len(header)) for other in others):
            column = next(name for name, field in zip(header, fields, strict=True) if "\n" in field)
            raise InputError(
                f"line {line_number}, column {column.partition('\n')[0].strip()!r}: a quote opens a field "
                f"that includes the rows up to line {line_number + len(others)}; "
                'remove the quote, or write a literal one as """"'
            )


def _can_have_multiline_fields(path: Path, skipped_lines: int, delimiter: str) -> bool:
    """Return False if all quotes pair up within their lines, each pair starting a field or following a pair."""
    with open_text(path) as file:
        for _ in range(skipped_lines):
            file.readline()
        while chunk := file.read(CHUNK_SIZE) + file.readline():
            if '"' in chunk:
                text = np.frombuffer(f"\n{chunk}\n".encode(), np.uint8)
                quotes, line_breaks = np.flatnonzero(text == ord('"')), np.flatnonzero(text == ord("\n"))
                if (np.searchsorted(quotes, line_breaks) % 2).any():
                    return True
                if not np.isin(text[quotes[::2] - 1], list(f'\n"{delimiter}'.encode())).all():
                    return True
    return False


def _split_line(line: str, delimiter: str) -> list[str]:
    """Split at every delimiter, since the quotes may be stray."""
    return [field.strip(' "\n') for field in line.split(delimiter)]


def _is_similar_row(first: Sequence[str], other: Sequence[str], width: int) -> bool:
    """Both have `width` fields or more, and share a numeric column if `first` has any. Prose rarely does."""
    if min(len(first), len(other)) < width:
        return False
    first_numeric, other_numeric = (
        {index for index, field in enumerate(row) if field.lstrip("+-")[:1].isdigit()}
        for row in (first, other)
    )
    return not first_numeric or not first_numeric.isdisjoint(other_numeric)
