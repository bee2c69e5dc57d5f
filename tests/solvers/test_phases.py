"""The time-dependent fluid program, against numerical integration and a fine discrete-time program."""

import math

import numpy as np
import pytest
from harness import build_pool
from networks import CASES
from scipy import stats
from scipy.optimize import linprog

import sliceward
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.fluid.phases import build_periodic_phases


def create_distribution(name, mean):
    """Return the scenario's table and SciPy's distribution."""
    distribution = {
        "exponential": stats.expon(0, mean),
        "lognormal": stats.lognorm(math.sqrt(math.log(2)), scale=mean / math.sqrt(2)),
        "fixed": stats.uniform(mean, 1e-12),
    }[name]
    return {"distribution": name, "mean": mean} | ({"cv": 1} if name == "lognormal" else {}), distribution


def compute_survival_by_lag(distribution, step_count):
    """Return the mean probability of being active in each step of a period of 24 after an arrival, over all periods."""
    times = (np.arange(40 * step_count * 10) + 0.5) * 24 / step_count / 10
    return distribution.sf(times).reshape(40, step_count, 10).mean(axis=2).sum(axis=0)


@pytest.mark.parametrize("mean", [0.3, 5.1, 31])
@pytest.mark.parametrize("name", ["exponential", "lognormal", "fixed"])
def test_interpolated_occupancy_is_at_most_the_true_occupancy(name, mean):
    duration, distribution = create_distribution(name, mean)
    slices = {"arrival_rate": {"period": 24, "rates": [1, 2]}, "duration": duration}
    occupancy = build_periodic_phases(sliceward.load(build_pool(1, a=slices)), 24).occupancy
    survival = compute_survival_by_lag(distribution, 240)
    for arrival in range(240):
        phase, weight = arrival // 10, arrival % 10 / 10
        interpolated = (1 - weight) * occupancy[phase] + weight * occupancy[(phase + 1) % 24]
        expected = np.roll(survival, arrival).reshape(6, -1).mean(axis=1) * 24 / mean
        assert (interpolated <= expected + 1e-3).all()
        assert interpolated.sum() >= expected.sum() * (1 - 1 / mean)


def test_phases_share_the_arrivals_by_distance():
    rates = {"a": {"period": 24, "rates": [5, 0, 1, 7, 0]}, "b": {"period": 8, "rates": [0, 3, 1]}}
    scenario = sliceward.load(build_pool(1, **{name: {"arrival_rate": rate} for name, rate in rates.items()}))
    actual, times = build_periodic_phases(scenario, 16).rates, (np.arange(72_000) + 0.5) / 3000
    distance = np.abs((times - 1.5 * np.arange(16)[:, None] + 12) % 24 - 12)
    for row, rate in zip(actual, rates.values(), strict=True):
        steps = (times / rate["period"] * len(rate["rates"])).astype(int) % len(rate["rates"])
        weighted = np.maximum(1 - distance / 1.5, 0) * np.array(rate["rates"])[steps]
        assert row == pytest.approx(weighted.mean(axis=1), abs=1e-6)


@pytest.mark.parametrize("name", ["exponential", "lognormal", "fixed"])
def test_bound_is_slightly_above_the_discrete_time_program(name):
    """The program admits at 120 instants of the period, and has a constraint for each step between them."""
    duration, distribution = create_distribution(name, 6)
    scenario = sliceward.load(CASES / "networks/periodic.toml", {"slices.lease.duration": duration})
    survivals = [compute_survival_by_lag(each, 120) for each in (stats.expon(), distribution)]
    usage = np.column_stack([np.roll(survival, step) for survival in survivals for step in range(120)])
    arrivals = np.append(np.repeat([0, 60], [100, 20]), np.full(120, 30)) * 0.2
    result = linprog(
        -np.repeat([10, 6], 120) / 24, usage, np.full(120, 60), bounds=[(0, a) for a in arrivals]
    )
    assert -result.fun * 0.998 <= compute_tightest_bound(scenario).profit_rate <= -result.fun * 1.015


@pytest.mark.parametrize(
    "overrides",
    [
        {"admission.window": 0.5},
        {"admission.duration_known": True, "slices.premium.fee": 1},
        {"slices.lease.arrival_rate": {"period": 7, "rates": [20, 40]}},
    ],
)
def test_rates_count_as_their_means_where_phases_do_not_apply(overrides):
    bound = compute_tightest_bound(sliceward.load(CASES / "networks/periodic.toml", overrides))
    assert bound.relaxation == "periodic rates count as their means"
