"""`planner` on reservations: a hotel's bookings, and Topaloglu's network revenue management instances."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sliceward
from benchmarks.harness import Row, get_data_directory
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.planning.planner import Planner
from sliceward.evaluation.simulation import evaluate_policy


def measure_bookings(data: Path) -> Iterator[Row]:
    results = sliceward.run(data / "bookings/scenario.toml", ["greedy", "planner", "adaptive"], upgrades=0)
    rates = {name: score["profit_rate"]["mean"] for name, score in results["policies"].items()}
    comparison = f"hindsight {results['bound']['profit_rate'] / rates['greedy'] - 1:+.1%}"
    for name in ("planner", "adaptive"):
        gain = rates[name] / rates["greedy"] - 1
        yield Row(f"`bookings`, `{name}` against `greedy`", f"{gain:+.1%}", comparison, "+13%", gain >= 0.13)


def measure_instance(instance: Path, converter: Path) -> Iterator[tuple[float, float]]:
    """Yield the revenue per sale and the seconds of planning: from the model, and then from the log."""
    with tempfile.TemporaryDirectory() as directory:
        output = subprocess.check_output([sys.executable, converter, instance, directory])
        model, log = (sliceward.load(Path(directory, f"{name}.toml")) for name in ("model", "trace"))
    for scenario in (model, log):
        start_time = time.process_time()
        policy = Planner().train(scenario, TrainingContext()).policy
        seconds = time.process_time() - start_time
        profit = evaluate_policy(log, policy, np.random.default_rng(0), 0)["profit"]
        yield profit / json.loads(output)["scored_sales"], seconds


def measure_revenue_management(data: Path) -> Iterator[Row]:
    with (data / "nrm/published.csv").open() as file:
        published = {row["instance"]: float(row["lagrangian_revenue"]) for row in csv.DictReader(file)}
    instances = sorted(data.glob("nrm/rm_*.txt"))
    revenues, seconds = np.array(
        [list(measure_instance(path, data.parent / "tools/convert_nrm.py")) for path in instances]
    ).T
    shares = revenues / [published[path.stem] for path in instances]
    for source, share, times, (min_mean, min_share) in zip(
        ("model", "log"), shares, seconds, ((0.998, 0.99), (0.99, 0)), strict=True
    ):
        label = f"{len(instances)} `nrm` instances, `planner` from the {source} / Lagrangian revenue"
        measured = f"mean {share.mean():.2%}, {share.min():.2%} to {share.max():.2%}"
        is_met = bool(share.mean() >= min_mean and share.min() >= min_share)
        yield Row(label, measured, f"planned in up to {times.max():.0f} s", f"{min_mean:.1%}", is_met)


def run_suite() -> Iterator[Row]:
    if data := get_data_directory():
        yield from measure_bookings(data)
        yield from measure_revenue_management(data)
