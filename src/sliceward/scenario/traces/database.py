"""A private DuckDB connection and its temporary directory."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from numpy.typing import NDArray


@dataclass(frozen=True)
class Database:
    connection: duckdb.DuckDBPyConnection
    temporary_directory: Path

    def fetch_rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def fetch_arrays(self, sql: str) -> list[NDArray[Any]]:
        """Return the columns of the query `sql`. DuckDB preserves the file's row order."""
        return list(self.connection.sql(sql).fetchnumpy().values())

    def quote_path(self, path: Path) -> str:
        """Return `path` as an SQL literal, or the path of a copy if DuckDB would read it as a glob pattern."""
        name = str(path.absolute())
        if re.search(r"[*?\[]", name) or not name.isprintable():
            name = str(shutil.copyfile(path, self.temporary_directory / "copy"))
        return quote_literal(name)


@contextmanager
def open_database() -> Iterator[Database]:
    with TemporaryDirectory(prefix="sliceward-") as directory:
        config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config=config | {"temp_directory": directory}) as connection:
            connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield Database(connection, Path(directory))


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
