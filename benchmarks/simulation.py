"""Requests and training steps per second, through `sliceward.run`."""

from collections.abc import Iterator

import sliceward
from benchmarks.harness import Row, compare_with_baseline, measure_baseline_rate, measure_seconds


def measure_simulation_rate(
    scenario: sliceward.Scenario, policy: str, requests: int, train_steps: int = 0
) -> float:
    """Return requests or training steps per second, including generation, warm-up, the bound and the metrics."""
    options = {"requests": requests, "train_steps": train_steps, "replications": 1, "workers": 1}
    return (train_steps or requests) / measure_seconds(lambda: sliceward.run(scenario, [policy], **options))


def run_suite() -> Iterator[Row]:
    yield Row("Y: SimPy, `pool-large`, greedy", f"{measure_baseline_rate():,.0f}/s")
    pool, core = sliceward.load("pool-large"), sliceward.load("core16")
    for policy in ("greedy", "optimal"):
        yield compare_with_baseline(
            f"`pool-large`, `{policy}`", measure_simulation_rate(pool, policy, 10_000_000), 25
        )
    yield compare_with_baseline(
        "`pool-large`, training `q-learning`", measure_simulation_rate(pool, "q-learning", 1, 5_000_000), 10
    )
    yield compare_with_baseline("`core16`, `nr`", measure_simulation_rate(core, "nr", 3_000_000), 5)
    yield compare_with_baseline("`core16`, `greedy`", measure_simulation_rate(core, "greedy", 2_000_000))
