"""Parallel speedup of a sweep on two workers."""

from collections.abc import Iterator

import sliceward
from benchmarks.harness import Row, measure_seconds


def run_sweep(workers: int) -> None:
    vary = {"demand.total_rate": [5, 10, 20, 40], "network.tiers.edge.capacity.cpu": [100, 150]}
    sliceward.sweep(
        "core16", vary, ["greedy", "nr", "q-learning"], replications=2, train_steps=2000, workers=workers
    )


def run_suite() -> Iterator[Row]:
    serial_seconds, parallel_seconds = (
        measure_seconds(lambda: run_sweep(1), repeats=2),
        measure_seconds(lambda: run_sweep(2), repeats=2),
    )
    comparison = f"{serial_seconds / parallel_seconds:.2f}x one worker ({serial_seconds:.1f} s)"
    yield Row(
        "A sweep of 8 grid points on `core16`, 2 workers",
        f"{parallel_seconds:.1f} s",
        comparison,
        "1.7x",
        serial_seconds / parallel_seconds >= 1.7,
    )
