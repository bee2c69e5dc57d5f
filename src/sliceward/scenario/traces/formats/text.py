"""Read plain or gzipped text files, and normalize them for DuckDB."""

import csv
import gzip
from collections.abc import Iterator
from itertools import islice, tee
from pathlib import Path
from typing import TextIO

import numpy as np

from sliceward.errors import InputError
from sliceward.scenario.traces.database import Database
from sliceward.scenario.traces.formats.table import HEAD_ROW_COUNT, check_row_count

CHUNK_SIZE = 1 << 20


def open_text(path: Path) -> TextIO:
    if _is_gzip(path):
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def read_head(path: Path) -> list[str]:
    """Return the first HEAD_ROW_COUNT lines. Raise InputError if they are blank, HTML or XML."""
    with open_text(path) as file:
        head = list(islice(file, HEAD_ROW_COUNT))
    start = "".join(head).lstrip().lower()
    if not start:
        raise InputError("is empty")
    if start.startswith(("<!doctype", "<html", "<head", "<body", "<table", "<?xml", "<!--")):
        raise InputError("is an HTML or XML page, not a request log; download the raw file")
    return head


def iterate_records(
    path: Path, skipped_lines: int, delimiter: str
) -> Iterator[tuple[int, list[str], list[str]]]:
    """Yield the first line number, the lines and the fields of each CSV record after `skipped_lines`."""
    with open_text(path) as file:
        parsed_lines, raw_lines = tee(islice(file, skipped_lines, None))
        line_number = skipped_lines + 1
        reader = csv.reader(parsed_lines, delimiter=delimiter, skipinitialspace=True)
        try:
            for fields in reader:
                next_line_number = skipped_lines + reader.line_num + 1
                yield line_number, list(islice(raw_lines, next_line_number - line_number)), fields
                line_number = next_line_number
        except csv.Error as error:
            raise InputError(f"line {line_number}: {error}; check for an unclosed quote") from None


def normalize_text_file(database: Database, path: Path, skipped_lines: int = 0) -> str:
    """Return the SQL path of an uncompressed file with LF line endings and without the first `skipped_lines`.

    That is a temporary copy unless `path` qualifies. DuckDB silently drops rows if line endings are mixed.
    """
    if not skipped_lines and not _is_gzip(path) and _has_lf_line_endings(path):
        return database.quote_path(path)
    copy_path, line_count = database.temporary_directory / "normalized", 0
    with open_text(path) as source, copy_path.open("w", encoding="utf-8", newline="\n") as target:
        for _ in range(skipped_lines):
            source.readline()
        while chunk := source.read(CHUNK_SIZE):
            line_count += chunk.count("\n")
            check_row_count(line_count - HEAD_ROW_COUNT)
            target.write(chunk)
    return database.quote_path(copy_path)


def _has_lf_line_endings(path: Path) -> bool:
    line_count = 0
    with path.open("rb") as file:
        while chunk := file.read(CHUNK_SIZE):
            if b"\r" in chunk:
                return False
            line_count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
            check_row_count(line_count - HEAD_ROW_COUNT)
    return True


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"
