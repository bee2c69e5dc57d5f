"""Timing helpers, and the SimPy baseline rate Y that speeds are expressed in."""

import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import simpy


class Row(NamedTuple):
    label: str
    measured: str
    comparison: str = ""
    target: str = ""
    is_target_met: bool | None = None


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum wall time of `repeats` calls, which excludes JIT compilation in the first."""
    best = float("inf")
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        best = min(best, time.perf_counter() - start_time)
    return best


@contextmanager
def pin_to_one_core() -> Iterator[None]:
    """Pin this thread, and those that libraries start from it, to one core where the system allows."""
    if not hasattr(os, "sched_getaffinity"):
        yield
        return
    affinity = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(affinity)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, affinity)


# A child's peak RSS includes its parent's at the fork, so a small launcher process starts the command.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def measure_command(*arguments: str, **environment: str) -> tuple[float, float]:
    """Return the seconds and peak megabytes of a `sliceward` command, run in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory:
        start_time = time.perf_counter()
        command = [sys.executable, "-c", _LAUNCHER, sys.executable, "-m", "sliceward", *arguments]
        peak_megabytes = subprocess.check_output(command, cwd=directory, env=os.environ | environment)
        return time.perf_counter() - start_time, float(peak_megabytes)


def get_data_directory() -> Path | None:
    return Path(directory, "data").resolve() if (directory := os.environ.get("SLICEWARD_TEST_DATA")) else None


@cache
def measure_baseline_rate() -> float:
    """Return Y, the requests per second of a minimal SimPy model of `pool-large` under greedy."""
    request_count = 300_000

    def run_simulation() -> None:
        env, rng, free_slots, profit = simpy.Environment(), random.Random(0), 20, 0

        def release_slice(_: simpy.Event) -> None:
            nonlocal free_slots
            free_slots += 1

        def generate_arrivals():
            nonlocal free_slots, profit
            for _ in range(request_count):
                yield env.timeout(rng.expovariate(120))
                class_draw = 120 * rng.random()
                if free_slots:
                    free_slots -= 1
                    profit += 1 if class_draw < 48 else 2 if class_draw < 80 else 4
                    env.timeout(rng.expovariate(2)).callbacks.append(release_slice)

        env.process(generate_arrivals())
        env.run()

    return request_count / measure_seconds(run_simulation, repeats=5)


def compare_with_baseline(label: str, rate: float, target: float | None = None) -> Row:
    ratio = rate / measure_baseline_rate()
    target_fields = (f"{target:g} Y", ratio >= target) if target else ()
    return Row(label, f"{rate:,.0f}/s", f"{ratio:.3g} Y", *target_fields)
