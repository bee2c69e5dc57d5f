"""The exact optimum's policy on requests that state their duration, and on reservations."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from scipy.integrate import quad

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.baselines import Optimal
from sliceward.algorithms.saved import load_policy
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.policies.stated_durations import integrate_price

CLASSES = {"cheap": {"arrival_rate": 12}, "dear": {"arrival_rate": 6, "fee": 5}}


def train_optimal_policy(source):
    return Optimal().train(sliceward.load(source), TrainingContext()).policy


def list_costs(directory, policy, lines):
    """Every request has a fee at which it is admitted, and the last column says whether it states its duration."""
    document = build_pool(10, cheap={"fee": 1e9}, dear={"fee": 1e9})
    scenario = load_trace_scenario(
        directory, document, ["arrival,start,duration,class,duration_known", *lines]
    )
    return [decision["displaces"] for decision in run_with_log(scenario, policy)[0]]


@pytest.mark.parametrize("cost", [0.01, 1, 3, 20])
@pytest.mark.parametrize("relaxation_time", [0.1, 5])
def test_mean_cost_over_exponential_durations_is_the_cost_of_the_state(cost, relaxation_time):
    def compute_cost(time):
        return integrate_price(cost, 3, 2, relaxation_time, time)

    assert quad(lambda time: compute_cost(time) * np.exp(-time / 2) / 2, 0, 80)[0] == pytest.approx(
        cost, 1e-5
    )
    assert (np.diff([compute_cost(time) for time in np.linspace(0, 30, 99)]) >= 0).all()
    assert compute_cost(1001) - compute_cost(1000) == pytest.approx(3 / 2)


def test_very_long_slice_costs_what_a_smaller_pool_loses(tmp_path):
    larger, smaller = (sliceward.solve(build_pool(size, **CLASSES))["optimum"] for size in (10, 9))
    (cost,) = list_costs(tmp_path, train_optimal_policy(build_pool(10, **CLASSES)), ["0,0,1e4,cheap,true"])
    assert cost / 1e4 == pytest.approx(larger - smaller, rel=0.03)


def test_hidden_duration_keeps_the_exact_cost_beside_stated_ones(tmp_path):
    policy = train_optimal_policy(build_pool(10, **CLASSES))
    costs = list_costs(tmp_path, policy, ["0,0,50,dear,true", "0,0,50,cheap,false", "0,0,50,cheap,false"])
    rows = [policy.active_counts.tolist().index(counts) for counts in ([0, 1], [1, 1])]
    assert costs[1:] == pytest.approx(policy.costs[rows, 0])


def test_reservation_is_priced_by_what_is_booked_in_its_own_interval(tmp_path):
    policy = train_optimal_policy(build_pool(10, **CLASSES))
    running, booked = ["0,0,2,dear,true"] * 9, ["0,50,2,dear,true"] * 9
    alone, after_running, after_booked, beside_booked = (
        list_costs(tmp_path, policy, [*others, f"0,{start},1,cheap,true"])[-1]
        for others, start in (([], 50), (running, 50), (booked, 60), (booked, 50))
    )
    assert [alone, after_running, after_booked] == pytest.approx([policy.mean_costs[0]] * 3)
    assert beside_booked > 1.2 * alone


@pytest.mark.parametrize(
    ("overrides", "min_ratio"),
    [
        ({"admission.duration_known": True}, 1.05),
        ({"admission.duration_known": True, "slices.dear.lead_time": 2}, 1.05),
        ({"slices.dear.lead_time": 2}, 0.99),  # beside hidden durations, there may be no gain
        ({"slices.cheap.lead_time": 2}, 0.99),
    ],
)
def test_profit_from_pricing_the_duration_relative_to_ignoring_it(overrides, min_ratio):
    policy, scenario = (
        train_optimal_policy(build_pool(10, **CLASSES)),
        sliceward.load(build_pool(10, **CLASSES), overrides),
    )
    # With no mean price and an instant relaxation, every duration has the state's cost.
    ignoring = replace(policy, mean_costs=np.zeros(2), relaxation_times=np.full(2, 1e-9))
    priced, ignored = (
        evaluate_policy(scenario, each, np.random.default_rng(0), 50_000)["profit_rate"]
        for each in (policy, ignoring)
    )
    assert priced > min_ratio * ignored


def test_policy_of_format_1_gets_the_prices_of_a_new_one():
    saved = load_policy(Path(__file__).parents[1] / "stored/policy-1/displacements.policy")
    old, new = (
        saved.train(sliceward.load("pool-small"), TrainingContext()).policy,
        train_optimal_policy("pool-small"),
    )
    assert old.mean_costs == pytest.approx(new.mean_costs, rel=0.02)
    assert old.relaxation_times == pytest.approx(new.relaxation_times, rel=0.1)
