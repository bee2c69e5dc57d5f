"""Parquet."""

from fractions import Fraction
from pathlib import Path

from sliceward.scenario.schema import SECONDS_PER_UNIT
from sliceward.scenario.traces.database import Database
from sliceward.scenario.traces.formats.parquet_durations import read_duration_units
from sliceward.scenario.traces.formats.table import FileTable, SqlColumn, check_row_count


class ParquetTable(FileTable):
    def __init__(self, database: Database, path: Path) -> None:
        self.database = database
        file_name = database.quote_path(path)
        file = f"read_parquet({file_name}, hive_partitioning = false)"
        check_row_count(database.fetch_rows(f"SELECT count(*) FROM {file}")[0][0])
        schema = database.fetch_rows(f"DESCRIBE FROM {file}")
        aliases = [f"c{index}" for index in range(len(schema))]
        metadata = database.fetch_rows(f"SELECT key, value FROM parquet_kv_metadata({file_name})")
        units = read_duration_units(dict(metadata))
        self.columns = [
            _create_column(name, sql_type, alias, units.get(name))
            for (name, sql_type, *_), alias in zip(schema, aliases, strict=True)
        ]
        self._all_rows = f"{file} AS file({', '.join(aliases)})"
        self._nonempty_condition = " OR ".join(f"{alias} IS NOT NULL" for alias in aliases)
        self.relation = f"(FROM {self._all_rows} WHERE {self._nonempty_condition})"

    def locate_row(self, row: int) -> str:
        [has_value] = self.database.fetch_arrays(f"SELECT {self._nonempty_condition} FROM {self._all_rows}")
        return f"row {has_value.nonzero()[0][row] + 1}"


def _create_column(name: str, sql_type: str, alias: str, duration_unit: Fraction | None) -> SqlColumn:
    text = f"{alias}::VARCHAR"
    if sql_type.endswith(("]", ")")) and not sql_type.startswith("DECIMAL"):
        return SqlColumn(name, text)
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return SqlColumn(name, text, timestamp=f"CASE WHEN isfinite({alias}) THEN epoch_us({alias}) END")
    if sql_type == "INTERVAL":
        # DuckDB's months have 30 days, unlike a scenario's.
        months = f"(12 * year({alias}) + month({alias}))"
        seconds = f"epoch({alias} - to_months({months}::INT)) + {months} * {SECONDS_PER_UNIT['month']}"
        return SqlColumn(name, text, seconds=seconds)
    if duration_unit and sql_type in ("INTEGER", "BIGINT"):
        seconds = f"({alias}::DOUBLE * {duration_unit.numerator} / {duration_unit.denominator})"
        return SqlColumn(name, f"({seconds} || ' s')", seconds=seconds)
    if sql_type in ("FLOAT", "DOUBLE"):
        # Data frames store whole ids as floats once one is missing. A cast through text
        # converts the FLOAT 0.1 to the DOUBLE 0.1.
        number = alias if sql_type == "DOUBLE" else f"{text}::DOUBLE"
        return SqlColumn(name, rf"regexp_replace({text}, '\.0$', '')", number)
    if sql_type.endswith(("INT", "INTEGER")) or sql_type.startswith("DECIMAL"):
        return SqlColumn(name, text, f"{alias}::DOUBLE")
    return SqlColumn(name, text)
