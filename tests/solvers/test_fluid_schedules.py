"""The fluid bound with reservations, early ends and penalties, against closed forms, programs and simulation."""

import csv
import subprocess
import sys

import numpy as np
import pytest
from harness import build_pool, compute_half_width
from random_schedules import generate_scheduled_case
from scipy import stats
from scipy.optimize import linprog

import sliceward
from sliceward.scenario.distributions import ArrivalRate, DurationDistribution
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.fluid import compute_fluid_bound
from sliceward.solvers.fluid.starts import distribute_rounded_starts, distribute_starts


def fix_time(mean):
    return {"distribution": "fixed", "mean": mean}


def compute_bound(document):
    return compute_fluid_bound(sliceward.load(document)).profit_rate


@pytest.mark.parametrize(
    "lead_time", [fix_time(31), {"mean": 5}, {"distribution": "lognormal", "mean": 40, "cv": 0.1}]
)
def test_rate_of_starts_matches_sampled_starts(lead_time):
    rate, lead_time = ArrivalRate(period=12, rates=(0, 6, 0, 2)), DurationDistribution(**lead_time)
    rng, count = np.random.default_rng(0), 400_000
    steps = rng.choice(8, count, p=np.array(rate.rates * 2) / 16)
    starts = (3 * (steps + rng.random(count)) + lead_time.draw_samples(rng, count)) % 24
    rounded = np.bincount(np.ceil(starts / 4).astype(int) % 6) / count
    assert distribute_rounded_starts(rate, lead_time, 24, 6) / rate.mean == pytest.approx(rounded, abs=3e-3)
    split = np.bincount((starts / 2 + rng.random(count)).astype(int) % 12, minlength=12) / count
    assert distribute_starts(rate, lead_time, 24, 12) / rate.mean == pytest.approx(split, abs=3e-3)


@pytest.mark.parametrize(("lead_time", "expected"), [(12, 2), (24, 1)])
def test_classes_that_arrive_together_compete_only_if_they_start_together(lead_time, expected):
    """Each class fills the pool for the first quarter of the day, and for one more hour."""
    terms = {"arrival_rate": {"period": 24, "rates": [500, 0, 0, 0]}, "duration": fix_time(1)}
    alone = compute_bound(build_pool(10, a=terms))
    both = compute_bound(build_pool(10, a=terms, b=terms | {"lead_time": fix_time(lead_time)}))
    assert both == pytest.approx(expected * alone, rel=0.01)


@pytest.mark.parametrize("start_interval", [24, 1])
def test_rounded_starts_admit_one_pool_of_slices_at_each(start_interval):
    terms = {"arrival_rate": 1000, "duration": fix_time(start_interval / 4), "start_interval": start_interval}
    assert compute_bound(build_pool(10, a=terms)) == pytest.approx(10 / start_interval)


def test_preemptible_slice_is_served_up_to_the_peak_that_it_would_block():
    """A lease of a whole day cannot be admitted beside the daily peak, unless it is preempted there."""
    peak = {"arrival_rate": 10, "start_interval": 24, "duration": fix_time(6), "fee": 600, "priority": 1}
    lease = {"arrival_rate": 5, "duration": fix_time(24), "fee": 0, "price": 1}
    assert compute_bound(build_pool(10, peak=peak, lease=lease)) == pytest.approx(10 * 600 / 24, rel=1e-3)
    preempted = compute_bound(build_pool(10, peak=peak, lease=lease | {"preemptible": True}))
    assert preempted == pytest.approx(10 * (600 + 18) / 24)


@pytest.mark.parametrize("duration_known", [False, True])
def test_requests_above_max_duration_pay_the_rejection_penalty(duration_known):
    terms = {"arrival_rate": 30, "duration": 2, "max_duration": 1.5, "price": 2, "rejection_penalty": 3}
    durations = stats.expon(0, 2).ppf((np.arange(2000) + 0.5) / 2000)
    durations = durations[durations <= 1.5]
    durations = durations if duration_known else np.full(len(durations), durations.mean())
    gain = -linprog(-(1 + 3 + 2 * durations), [durations], [5], bounds=(0, 30 / 2000)).fun
    actual = compute_bound(build_pool(5, {"duration_known": duration_known}, a=terms))
    assert actual + 30 * 3 == pytest.approx(gain, rel=2e-3)


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({}, 4 / 5),  # Erlang's formula
        ({"lead_time": fix_time(5)}, 4 / 5),
        ({"lead_time": 5}, 1),
        ({"start_interval": 1}, 1),
    ],
)
def test_loss_formula_applies_only_where_requests_are_decided_in_order_of_start(terms, expected):
    scenario = sliceward.load(build_pool(1, a={"arrival_rate": 4, "duration": fix_time(1)} | terms))
    assert compute_tightest_bound(scenario).profit_rate == pytest.approx(expected)


def test_preemption_exceeds_the_optimum_without_it_but_not_the_bound():
    classes = {
        "low": {"arrival_rate": 6, "fee": 0, "price": 1},
        "high": {"fee": 9, "priority": 1, "always_admit": True},
    }
    optimum = sliceward.solve(build_pool(2, **classes))["optimum"]
    classes["low"]["preemptible"] = True
    results = sliceward.run(build_pool(2, **classes), ["greedy"], replications=5, requests=20_000)
    profit_rate = results["policies"]["greedy"]["profit_rate"]
    assert optimum < profit_rate["low"] < results["bound"]["profit_rate"] < 1.1 * profit_rate["mean"]


@pytest.mark.parametrize("seed", range(4))
def test_greedy_does_not_exceed_the_bound(seed, tmp_path):
    case = generate_scheduled_case(seed, tmp_path, trace=False, pool=seed % 2)
    case.document["outages"] = []
    if seed % 4 == 0:
        case.document["network"]["failures"] = {"nodes": {"mean_time_between": 50, "mean_time_to_repair": 1}}
    results = sliceward.run(case.scenario, ["greedy"], replications=6, requests=2000)
    profit_rate = results["policies"]["greedy"]["profit_rate"]
    assert profit_rate["mean"] - compute_half_width(profit_rate) <= results["bound"]["profit_rate"] + 1e-9


def test_bound_of_a_sale_is_the_published_linear_program(shared, tmp_path):
    name, directory = "rm_200_4_1.6_8.0", shared / "data/nrm"
    converter = [sys.executable, shared / "tools/convert_nrm.py"]
    subprocess.run(
        [*converter, directory / f"{name}.txt", tmp_path, "--sales", "2"], check=True, capture_output=True
    )
    published = next(
        row
        for row in csv.DictReader((directory / "published.csv").read_text().splitlines())
        if row["instance"] == name
    )
    assert 200 * compute_bound(tmp_path / "model.toml") == pytest.approx(
        float(published["lp_bound"]), abs=0.5
    )
