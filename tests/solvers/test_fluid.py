"""The fluid bound against closed-form cases, and against simulated profits."""

import math

import numpy as np
import pytest
from harness import build_pool, compute_half_width
from random_cases import generate_case
from scipy import stats

import sliceward
from sliceward.solvers.fluid import compute_fluid_bound

DISTRIBUTIONS = {
    "exponential": ({}, stats.expon(0, 2)),
    "lognormal": ({"cv": 1.5}, stats.lognorm(math.sqrt(math.log(3.25)), scale=2 / math.sqrt(3.25))),
    "fixed": ({}, stats.uniform(2 - 1e-9, 1e-10)),
}


def compute_bound(source, overrides=None):
    return compute_fluid_bound(sliceward.load(source, overrides)).profit_rate


@pytest.mark.parametrize("duration_known", [False, True])
@pytest.mark.parametrize("window", [0, 0.01, 0.8, 2, 30])
@pytest.mark.parametrize("distribution_name", DISTRIBUTIONS)
@pytest.mark.parametrize(("fee", "price"), [(1, 0), (0, 1), (1, 2)])
def test_single_class_bound_equals_the_fractional_knapsack_optimum(
    distribution_name, window, duration_known, fee, price
):
    """The items are 100,000 equally likely durations, which a policy can distinguish only with duration_known."""
    settings, distribution = DISTRIBUTIONS[distribution_name]
    duration = distribution.ppf((np.arange(100_000) + 0.5) / 100_000)
    profit, holding_time = fee + price * duration, np.ceil(duration / window) * window if window else duration
    if not duration_known:
        profit, holding_time = profit.mean(keepdims=True), holding_time.mean(keepdims=True)
    order, rate = np.argsort(-profit / holding_time), 20 / len(profit)
    expected = np.interp(
        10, *(rate * np.cumsum(np.append(0, column[order])) for column in (holding_time, profit))
    )

    slices = {"arrival_rate": 20, "fee": fee, "price": price}
    slices["duration"] = {"distribution": distribution_name, "mean": 2} | settings
    actual = compute_bound(build_pool(10, {"window": window, "duration_known": duration_known}, a=slices))
    assert expected * (1 - 5e-4) <= actual <= expected * (1.01 if duration_known else 1 + 5e-4)


# Of core16's nodes, the core has 1,200 cpu at a cost of 1, and the edge has 1,200 at a cost of 3.
@pytest.mark.parametrize(
    ("load", "price", "expected"),
    [(1000, 5, 1000 * 4), (2000, 5, 1200 * 4 + 800 * 2), (9000, 5, 1200 * 4 + 1200 * 2), (9000, 2, 1200)],
)
def test_function_without_a_tier_fills_the_cheapest_tier_first(load, price, expected):
    slices = {"a": {"arrival_rate": load / 2, "duration": 2, "price": price, "demand": {"cpu": 1}}}
    assert compute_bound("core16", {"slices": slices, "demand": {}, "admission.window": 0}) == pytest.approx(
        expected
    )


def test_link_between_groups_uses_and_costs_one_hop():
    links = [{"between": ["x", "y"], "bandwidth": 10}]
    functions = [{"name": "x"}, {"name": "y"}]
    slices = {"a": {"arrival_rate": 999, "duration": 1, "price": 8, "functions": functions, "links": links}}
    actual = compute_bound("core16", {"slices": slices, "demand": {}, "admission.window": 0})
    assert actual == pytest.approx(28 * 100 / 10 * (8 - 10 * 0.5))


def test_bound_accounts_for_quotas_oversized_classes_and_mean_rates():
    classes = {
        "capped": {"arrival_rate": 50, "fee": 10, "max_active": 2},
        "too_large": {"fee": 1000, "demand": {"cpu": 11}},
        "periodic": {"arrival_rate": {"period": 9, "rates": [0, 6, 3]}},
    }
    assert compute_bound(build_pool(10, **classes)) == pytest.approx(2 * 10 + 3)


def test_zero_bound_is_not_negative_zero():
    assert str(compute_bound(build_pool(0, a={}))) == "0.0"


@pytest.mark.parametrize("seed", range(15))
def test_greedy_profit_rate_does_not_exceed_the_bound(seed, tmp_path):
    scenario = generate_case(seed, tmp_path, trace=False, pool=seed % 3 == 0).scenario
    results = sliceward.run(scenario, ["greedy"], replications=10, requests=4000)
    profit_rate = results["policies"]["greedy"]["profit_rate"]
    assert profit_rate["mean"] - compute_half_width(profit_rate) <= compute_fluid_bound(scenario).profit_rate
