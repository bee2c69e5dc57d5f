"""Throughput of the service relative to /healthz, and its start-up on a large ledger."""

import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

import uvloop

from benchmarks.harness import Row
from benchmarks.traffic import (
    build_health_request,
    create_request_factory,
    generate_load,
    measure_resident_megabytes,
    run_service,
)

ROUND_COUNT, ROUND_SECONDS = 9, 1.0


def measure_throughput(
    label: str, ledger_path: Path, build_request: Callable[[], bytes], *arguments: str
) -> Row:
    """Alternate /healthz and `build_request` loads, so that background noise affects both equally."""
    with run_service(ledger_path, *arguments) as service:
        rounds = [
            [
                uvloop.run(generate_load(service.port, factory, ROUND_SECONDS))
                for factory in (build_health_request, build_request)
            ]
            for _ in range(ROUND_COUNT)
        ]
    statuses = sum((load.statuses for _, load in rounds), Counter())
    assert statuses.keys() <= {201, 409}, statuses
    health_rate, decision_rate = (median(load.rate for load in loads) for loads in zip(*rounds, strict=True))
    share = median(load.rate / baseline.rate for baseline, load in rounds)
    p99_latency = quantiles([latency for _, load in rounds for latency in load.latencies], n=100)[-1]
    return Row(
        f"durable decisions, {label} ({statuses[201] / statuses.total():.0%} admitted)",
        f"{decision_rate:,.0f}/s, p99 {1000 * p99_latency:.1f} ms",
        f"{share:.0%} of /healthz ({health_rate:,.0f}/s)",
        "40%",
        share >= 0.4,
    )


def measure_startup(ledger_path: Path) -> tuple[float, float]:
    """Return the seconds until the first response, and the resident megabytes at that time."""
    start_time = time.perf_counter()
    with run_service(ledger_path, "pool-large") as service:
        seconds = time.perf_counter() - start_time
        return seconds, measure_resident_megabytes(service)


def insert_ended_slices(ledger_path: Path, count: int) -> None:
    """Insert `count` copies of an ended slice."""
    with closing(sqlite3.connect(ledger_path)) as db, db:
        [(columns,)] = db.execute(
            "SELECT group_concat(name) FROM pragma_table_info('slices') WHERE NOT pk AND name != 'id'"
        )
        cursor = db.execute(
            f"""INSERT INTO slices (id, {columns})
            WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
            SELECT printf('copy-%09d', n), {columns}
            FROM (SELECT * FROM slices WHERE status = 'ended' LIMIT 1), copies""",
            (count,),
        )
        assert cursor.rowcount == count


def run_suite() -> Iterator[Row]:
    # Use the working directory: the default temporary directory is often a tmpfs, where fsync is free.
    with tempfile.TemporaryDirectory(dir=".") as name:
        directory = Path(name)
        classes = [{"class": name} for name in ("utilities", "automotive", "manufacturing")]
        yield measure_throughput(
            "`pool-large`", directory / "a.db", create_request_factory(classes, duration=1e-6), "pool-large"
        )
        overrides = [f"--set=pool.{resource}=1e9" for resource in ("radio", "cpu", "storage")]
        unlimited_pool_arguments = ("pool-large", "-p", "greedy", *overrides)
        yield measure_throughput(
            "a pool with room for all",
            directory / "b.db",
            create_request_factory(classes, duration=1e-5),
            *unlimited_pool_arguments,
        )

        insert_ended_slices(directory / "a.db", 1_000_000)
        (empty_time, empty_memory), (long_time, long_memory) = (
            min(measure_startup(directory / name) for _ in range(2)) for name in ("empty.db", "a.db")
        )
        time_ratio, memory_ratio = long_time / empty_time, long_memory / empty_memory
        yield Row(
            "`serve` starts, with a million ended slices",
            f"{long_time:.1f} s, {long_memory:.0f} MB",
            f"{time_ratio:.2f}x and {memory_ratio:.2f}x an empty ledger",
            "2x",
            max(time_ratio, memory_ratio) <= 2,
        )
