"""Availability, width and coverage of the confidence intervals of default runs."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sliceward
from benchmarks.harness import Row
from tests.multiscale import KINDS, generate_multiscale_scenario

SCENARIO_COUNT = 60
LOG_COUNT = 100


def measure_generated_demand(kind: str, directory: Path) -> Row:
    counts = Counter[str]()
    for seed in range(SCENARIO_COUNT):
        document, expected = generate_multiscale_scenario(seed, kind, directory)
        metrics = sliceward.run(document, ["greedy"], seed=seed)["policies"]["greedy"]
        counts[metrics["evaluation"] or "no figure"] += 1
        if metrics["evaluation"]:
            profit = metrics["profit_rate"]
            half_width = profit["high"] - profit["mean"]
            counts["covered"] += abs(profit["mean"] - expected) <= half_width + 1e-5 * expected
            counts["wider than 10%"] += half_width > 0.1 * profit["mean"]
    covered = f"{counts.pop('covered')} of {SCENARIO_COUNT - counts['no figure']} intervals cover"
    details = ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
    return Row(f"{SCENARIO_COUNT} scenarios over six orders of magnitude, {kind}", covered, details)


def measure_logs(directory: Path) -> Row:
    """Measure the coverage of `planner`'s gain on traces. The mean over all traces stands for the true gain."""
    gains, path = [], directory / "log.csv"
    for seed in range(LOG_COUNT):
        rng, row_count = np.random.default_rng(seed), 6000
        classes = rng.choice(3, row_count, p=[0.5, 0.3, 0.2])
        durations = np.array([0.5, 1, 2])[classes] * rng.lognormal(-0.5, 1, row_count)
        table = np.column_stack([rng.exponential(1 / 40, row_count).cumsum(), durations, classes])
        np.savetxt(path, table, "%.4f,%.4f,c%d", header="arrival,duration,class", comments="")
        slices = {f"c{index}": {"price": 3**index, "demand": {"cpu": index + 1}} for index in range(3)}
        document = {"pool": {"cpu": 40}, "trace": {"file": str(path)}, "slices": slices}
        document["policies"] = {"planner": {"budget": 0.1}}
        policies = sliceward.run(document, ["greedy", "planner"], replications=2)["policies"]
        gains.append(policies["planner"]["difference_from"]["greedy"]["profit"])
    expected = np.mean([gain["mean"] for gain in gains])
    covered = sum(gain["low"] is not None and gain["low"] <= expected <= gain["high"] for gain in gains)
    return Row("logs of one process, `planner`'s gain", f"{covered} of {LOG_COUNT} intervals cover")


def run_suite() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        for kind in KINDS:
            yield measure_generated_demand(kind, Path(directory))
        yield measure_logs(Path(directory))
