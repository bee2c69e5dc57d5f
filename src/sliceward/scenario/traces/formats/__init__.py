"""Open a file as a FileTable, in the format that its extension selects."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from gzip import BadGzipFile
from pathlib import Path

import duckdb

from sliceward.errors import InputError
from sliceward.scenario.schema import TraceSpec
from sliceward.scenario.traces.columns import ColumnMapping
from sliceward.scenario.traces.database import open_database
from sliceward.scenario.traces.formats.delimited import DelimitedTable
from sliceward.scenario.traces.formats.jsonlines import JsonLinesTable
from sliceward.scenario.traces.formats.parquet import ParquetTable
from sliceward.scenario.traces.formats.table import FileTable
from sliceward.scenario.traces.formats.workbook import WorkbookTable


def is_json_lines(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))


@contextmanager
def open_table(path: Path, spec: TraceSpec, mapping: ColumnMapping | None = None) -> Iterator[FileTable]:
    """Yield the table at `path`. `mapping`, by default `spec.columns`, identifies its header row and sheet.

    Any read error or InputError while the table is open is raised as an InputError that names the file.
    """
    try:
        if not path.is_file():
            raise InputError("no such file; trace.file is relative to the scenario's directory")
        if path.stat().st_size == 0:
            raise InputError("is empty")
        with open_database() as database:
            if is_json_lines(path):
                yield JsonLinesTable(database, path)
            elif path.suffix.lower() in (".parquet", ".pq"):
                yield ParquetTable(database, path)
            elif path.suffix.lower() == ".xlsx":
                yield WorkbookTable(database, path, mapping or ColumnMapping(spec.columns), spec.sheet)
            else:
                yield DelimitedTable(database, path, mapping or ColumnMapping(spec.columns))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8") from None
    except (BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is not a complete gzip file ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror})") from None
    except duckdb.Error as error:
        raise InputError(f"{path}: cannot be read ({str(error).partition('\n')[0]})") from None
