"""Time to read and replay a large trace, against DuckDB's time to load it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

import sliceward
from benchmarks.harness import Row, measure_command, measure_seconds

SCENARIO = """
pool = { cpu = 40, radio = 2000 }
trace.file = "log.csv"
slices.utilities = { fee = 1, demand = { cpu = 2, radio = 100 } }
slices.automotive = { fee = 2, demand = { cpu = 2, radio = 100 } }
slices.manufacturing = { fee = 4, demand = { cpu = 2, radio = 100 } }
"""


def write_log(directory: Path, row_count: int) -> Path:
    """Write a trace of 120 requests per hour with ids and demands, and return the path of its scenario.

    The pool has capacity for about a third of them.
    """
    uniform = "(hash(i, {}) % 1000000 + 1) / 1e6".format
    duckdb.connect().execute("SET enable_progress_bar = false").execute(
        f"""COPY (
            SELECT 'r' || i AS id, round((i + {uniform(0)}) / 120, 6) AS arrival,
                round(-0.5 * ln({uniform(1)}), 6) AS duration,
                ['utilities', 'automotive', 'manufacturing'][(1 + hash(i, 2) % 3)::INT] AS "class",
                1 + hash(i, 3) % 3 AS cpu
            FROM range({row_count}) AS numbers(i)) TO ?""",
        [str(directory / "log.csv")],
    )
    (directory / "log.toml").write_text(SCENARIO)
    return directory / "log.toml"


def load_with_duckdb(directory: Path) -> None:
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute("CREATE TABLE log AS FROM read_csv(?)", [str(directory / "log.csv")])


def measure_replay(directory: Path, row_count: int) -> tuple[float, float]:
    scenario = write_log(directory, row_count)
    return min(measure_command("run", str(scenario), "-p", "greedy") for _ in range(2))


def run_suite() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (small_seconds, _), (large_seconds, memory) = (
            measure_replay(directory, count) for count in (10**6, 10**7)
        )
        duckdb_seconds = measure_seconds(lambda: load_with_duckdb(directory))
        api_seconds = measure_seconds(lambda: sliceward.run(directory / "log.toml", ["greedy"]), repeats=2)
    comparison = f"{api_seconds / duckdb_seconds:.1f}x DuckDB's load ({duckdb_seconds:.1f} s)"
    yield Row(
        "CSV of 10^7 rows, read and replayed from Python",
        f"{api_seconds:.1f} s",
        comparison,
        "3x",
        api_seconds <= 3 * duckdb_seconds,
    )
    growth = large_seconds / small_seconds
    comparison = f"{large_seconds / duckdb_seconds:.1f}x DuckDB's; {growth:.1f}x that of 10^6 rows"
    is_met = memory <= 2000 and large_seconds <= 12 * small_seconds
    yield Row(
        "the same by `run`, with start-up and report",
        f"{large_seconds:.1f} s, {memory:.0f} MB",
        comparison,
        "2 GB; 12x 10^6 rows",
        is_met,
    )
