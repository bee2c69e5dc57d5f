"""Profit of the algorithms with default settings. Nothing here is timed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sliceward
from benchmarks.cases import generate_trace_scenario
from benchmarks.harness import Row, get_data_directory
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.registry import ALGORITHMS
from sliceward.solvers import exact
from tests.harness import generate_overloaded_pool

FEES = {"utilities": 1, "automotive": 2, "manufacturing": 4}
RATES = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100)


def compare_with_minimum(label: str, value: float, target: float, comparison: str = "") -> Row:
    return Row(label, f"{value:.4f}", comparison, f"{target:g}", value >= target)


def measure_shares_of_optimum(
    scenario: sliceward.Scenario, name: str, seed_count: int, steps: int | None = None, **settings: str
) -> list[float]:
    policies = (
        ALGORITHMS[name](**settings).train(scenario, TrainingContext(seed, steps=steps)).policy
        for seed in range(seed_count)
    )
    return [
        exact.evaluate_policy_exactly(scenario, policy).value / exact.solve_mdp(scenario).optimum.value
        for policy in policies
    ]


def evaluate_on_core16(
    overrides: dict[str, object], names: list[str]
) -> tuple[sliceward.Results, dict[str, float]]:
    """Return the results on `core16`, and each policy's share of the bound."""
    results = sliceward.run(sliceward.load("core16", overrides), names, requests=500_000, replications=20)
    return results, {name: results["policies"][name]["share_of_bound"]["mean"] for name in names}


def find_better_policies(policy: str, results: sliceward.Results) -> dict[str, float]:
    """Return the policies that earn significantly more than `policy`, with the difference as a share of the bound."""
    differences = {
        name: difference["profit_rate"]
        for name, difference in results["policies"][policy]["difference_from"].items()
    }
    bound = results["bound"]["profit_rate"]
    return {
        name: -difference["mean"] / bound
        for name, difference in differences.items()
        if difference["high"] < 0
    }


def list_policies_above_planner(rate: int) -> list[str]:
    scenario = sliceward.load("core16", {"demand.total_rate": rate})
    results = sliceward.run(
        scenario, [name for name in ALGORITHMS if name not in ("optimal", "dqn", "double-dqn")]
    )
    return [
        f"`{name}` at {rate} by {advantage:.3%}"
        for name, advantage in find_better_policies("planner", results).items()
    ]


def measure_gain_on_random_trace(seed: int) -> float:
    with tempfile.TemporaryDirectory() as directory:
        metrics = sliceward.run(
            generate_trace_scenario(Path(directory), seed), ["greedy", "planner"], replications=1
        )["policies"]
    return metrics["planner"]["profit"]["mean"] / metrics["greedy"]["profit"]["mean"] - 1


def run_suite() -> Iterator[Row]:
    for name in ("q-learning", "double-q"):
        shares = measure_shares_of_optimum(sliceward.load("pool-small"), name, 10)
        yield compare_with_minimum(f"`pool-small`, `{name}`, worst of 10 seeds", min(shares), 0.98)
    for pool, target in (("pool-small", 0.99), ("pool-large", 0.99), ("pool-mixed", 0.97)):
        shares = measure_shares_of_optimum(sliceward.load(pool), "dueling", 10)
        yield compare_with_minimum(
            f"`{pool}`, `dueling`, median of 10 seeds", np.median(shares), target, f"worst {min(shares):.3f}"
        )
    high_fee_pool = sliceward.load(
        "pool-large", {f"slices.{name}.fee": 1000 * fee for name, fee in FEES.items()}
    )
    yield compare_with_minimum(
        "`pool-large`, fees x 1,000, `dueling`, median of 5",
        np.median(measure_shares_of_optimum(high_fee_pool, "dueling", 5)),
        0.99,
    )
    large_pool = sliceward.load(
        "pool-large", {"pool": {"radio": 20_000, "cpu": 400, "storage": 200}, "demand.total_rate": 1200}
    )
    metrics = sliceward.run(large_pool, ["dueling", "planner", "greedy"])["policies"]
    dueling, *others = (metrics[name]["share_of_bound"]["mean"] for name in ("dueling", "planner", "greedy"))
    yield Row(
        "`pool-large` x 10, `dueling`, of the fluid bound",
        f"{dueling:.3f}",
        "`planner` {:.3f}, `greedy` {:.3f}".format(*others),
    )
    shares = [
        measure_shares_of_optimum(generate_overloaded_pool(seed), "planner", 1, method="prices")[0]
        for seed in range(20)
    ]
    yield compare_with_minimum("20 random pools, shadow prices forced, mean", np.mean(shares), 0.99)
    yield compare_with_minimum("the same, worst", min(shares), 0.97)
    for pool in ("pool-small", "pool-large"):
        shares = measure_shares_of_optimum(sliceward.load(pool), "adaptive", 20, steps=500)
        yield compare_with_minimum(
            f"`{pool}`, `adaptive`, 500 steps, mean of 20 seeds", np.mean(shares), 0.99
        )
    shifting = sliceward.run("pool-shifting", ["adaptive"])["policies"]["adaptive"]
    yield compare_with_minimum(
        "`pool-shifting`, `adaptive`, profit an hour", shifting["profit_rate"]["mean"], 91.9
    )

    tabular = ["q-learning", "double-q", "rms-double-q"]
    results, learners = evaluate_on_core16({}, ["dueling", *tabular])
    comparison = ", ".join(f"`{name}` {learners[name]:.4f}" for name in tabular)
    yield compare_with_minimum("`core16`, `dueling`", learners["dueling"], 0.93, comparison)
    better_policies = list(find_better_policies("dueling", results))
    yield Row(
        "the same, significantly ahead of it",
        ", ".join(better_policies) or "none",
        "",
        "none",
        not better_policies,
    )
    cases = [
        ({"demand.total_rate": rate}, f"rate {rate}", target)
        for rate, target in ((5, 0.97), (10, 0.945), (20, 0.97), (40, 0.97), (100, 0.97))
    ]
    for overrides, label, target in [*cases, ({"admission.duration_known": True}, "known durations", 0.95)]:
        _, shares = evaluate_on_core16(overrides, ["planner", "greedy"])
        yield compare_with_minimum(
            f"`core16`, {label}, `planner`", shares["planner"], target, f"`greedy` {shares['greedy']:.3f}"
        )

    better_policies = [entry for rate in RATES for entry in list_policies_above_planner(rate)]
    yield Row(
        f"`core16`, {len(RATES)} rates, significantly ahead of `planner`",
        ", ".join(better_policies) or "none",
        "",
        "none",
        not better_policies,
    )
    gains = np.array([measure_gain_on_random_trace(seed) for seed in range(80)])
    better_count, worse_count = (gains > 0.005).sum(), (gains < -0.005).sum()
    details = f"over 0.5% ahead on {better_count}, behind on {worse_count}; worst {gains.min():+.1%}"
    yield Row("80 random logs, `planner` against `greedy`, mean", f"{gains.mean():+.1%}", details)
    if data_directory := get_data_directory():
        metrics = sliceward.run(
            data_directory / "cloud-trace/scenario.toml", ["greedy", "planner"], replications=20
        )["policies"]
        ratios = np.array(metrics["planner"]["profit"]["values"]) / metrics["greedy"]["profit"]["mean"]
        yield compare_with_minimum(
            "`cloud-trace`, `planner` / `greedy`, mean of 20 seeds",
            ratios.mean(),
            1,
            f"worst {ratios.min():.3f}",
        )
