"""JSON Lines. Its columns are the keys of all its rows."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NoReturn

from sliceward.errors import InputError
from sliceward.scenario.traces.columns import fold_name
from sliceward.scenario.traces.database import Database, quote_literal
from sliceward.scenario.traces.formats.table import FileTable, SqlColumn
from sliceward.scenario.traces.formats.text import normalize_text_file, open_text, read_head


class JsonLinesTable(FileTable):
    def __init__(self, database: Database, path: Path) -> None:
        self.database, self._path = database, path
        read_head(path)  # rejects a blank or HTML file
        objects = read_json(normalize_text_file(database, path))
        name_counts: Counter[str] = Counter()  # by folded key; above 1 if a row has that key twice
        raw_keys: dict[str, set[str]] = {}
        query = f"SELECT DISTINCT json_type(json), json_keys(json) FROM {objects} ORDER BY ALL"
        for json_type, keys in database.fetch_rows(query):
            if json_type != "OBJECT":
                self._raise_syntax_error()
            name_counts |= Counter(map(fold_name, keys))
            for key in keys:
                raw_keys.setdefault(fold_name(key), set()).add(key)
        key_sets = [raw_keys[name] for name in name_counts.elements()]
        self.columns = [create_json_column(min(keys), index) for index, keys in enumerate(key_sets)]
        values = [f"{_extract_value(keys)} AS c{index}" for index, keys in enumerate(key_sets)]
        self.relation = f"(SELECT {', '.join(values)} FROM {objects})"

    def locate_row(self, row: int) -> str:
        return f"line {next(islice(self._iterate_lines(), row, None))[0]}"

    def _iterate_lines(self) -> Iterator[tuple[int, str]]:
        with open_text(self._path) as file:
            yield from ((number, line) for number, line in enumerate(file, 1) if line.strip(" \t\n\v\f"))

    def _raise_syntax_error(self) -> NoReturn:
        hint = "write one JSON object on each line"
        for number, line in self._iterate_lines():
            try:
                is_object = isinstance(json.loads(line.rstrip("\n")), dict)
            except json.JSONDecodeError as error:
                raise InputError(f"line {number}, column {error.colno}: {error.msg}; {hint}") from None
            except ValueError, RecursionError:
                is_object = False
            if not is_object:
                raise InputError(f"line {number}: {hint}")
        raise InputError(f"is not valid JSON Lines; {hint}")


def read_json(file: str) -> str:
    """Return an SQL relation of the lines of `file`, as a column `json` that is NULL for a malformed line."""
    return f"read_ndjson_objects({file}, ignore_errors = true, hive_partitioning = false)"


def create_json_column(name: str, index: int) -> SqlColumn:
    return SqlColumn(name, f"(c{index} ->> '$')", number=f"TRY_CAST(c{index}::VARCHAR AS DOUBLE)")


def _extract_value(keys: set[str]) -> str:
    """Return SQL for the value of the first of `keys` that a row has."""
    pointers = ("/" + key.replace("~", "~0").replace("/", "~1") for key in sorted(keys))
    return f"coalesce({', '.join(f'json_extract(json, {quote_literal(pointer)})' for pointer in pointers)})"
