"""Estimates are unbiased for any ratio of the classes' rates and durations, or else they are null."""

import os

import numpy as np
import pytest
from harness import build_pool, compute_half_width, flatten_dict
from multiscale import KINDS, generate_multiscale_scenario
from scipy import stats

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.registry import ALGORITHMS
from sliceward.evaluation.sampling import Sampling, score_sampled
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.solvers.stationary import compute_exact_metrics

RARE_CLASS = build_pool(
    20,
    common={"arrival_rate": 1000, "duration": 0.02},
    rare={"arrival_rate": 1e-4, "duration": 10, "fee": 2e7, "demand": {"cpu": 15}},
)
MIXED_TIME_SCALES = build_pool(
    100,
    burst={"arrival_rate": 3000, "duration": 0.02, "fee": 0.1},
    contract={"arrival_rate": 0.01, "duration": 8760, "fee": 0, "price": 8, "demand": {"cpu": 2}},
)


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (RARE_CLASS, {"planner": 2233.6, "greedy": 841.4}),
        (MIXED_TIME_SCALES, {"planner": 435.0, "greedy": 430.1}),
    ],
)
def test_a_markov_chain_that_is_too_slow_to_simulate_is_evaluated_exactly(document, expected):
    scores = sliceward.run(document, ["greedy", "planner"], seed=2)["policies"]
    assert list(scores) == list(expected)
    assert {name: score["profit_rate"]["mean"] for name, score in scores.items()} == pytest.approx(
        expected, abs=0.05
    )


@pytest.mark.parametrize("seed", range(1, 1 + int(os.environ.get("SLICEWARD_CASES", "3"))))
@pytest.mark.parametrize("kind", KINDS)
def test_greedy_matches_the_product_form_over_six_orders_of_magnitude(kind, seed, tmp_path):
    document, expected = generate_multiscale_scenario(seed, kind, tmp_path)
    profit = sliceward.run(document, ["greedy"], requests=300_000)["policies"]["greedy"]["profit_rate"]
    margin = compute_half_width(profit) + profit.get("unobserved", 0)
    assert abs(profit["mean"] - expected) <= margin + 1e-5 * expected


def assert_same_means(samples, references):
    """Every long-run metric agrees, at a significance of 1 in 10,000."""
    samples, references = ([flatten_dict(metrics) for metrics in runs] for runs in (samples, references))
    for path in samples[0]:
        if not path.startswith(("/portrait", "/location_util", "/time_series")) and not path.endswith(
            "/profit"
        ):
            actual, expected = (np.array([table[path] for table in runs]) for runs in (samples, references))
            if np.isfinite(actual).all() and not np.allclose(actual, expected.mean()):
                assert stats.ttest_ind(actual, expected, equal_var=False).pvalue > 1e-4, path


def create_two_scale_pool(admission=None, rate=200):
    frequent = {"arrival_rate": rate, "duration": 0.05, "max_active": 9}
    slow = {"arrival_rate": 0.1, "duration": 30, "fee": 3000, "demand": {"cpu": 3}}
    return sliceward.load(build_pool(12, admission, frequent=frequent, slow=slow))


def simulate_replications(scenario, policy, sampling=None):
    rngs = map(np.random.default_rng, range(6))
    if sampling:
        return [score_sampled(scenario, policy, rng, 30_000, sampling) for rng in rngs]
    return [evaluate_policy(scenario, policy, rng, 1_500_000) for rng in rngs]


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("name", ["greedy", "optimal"])
def test_exact_metrics_match_complete_and_sampled_simulation(name):
    scenario = create_two_scale_pool()
    policy = ALGORITHMS[name]().train(scenario, TrainingContext()).policy
    exact = [compute_exact_metrics(scenario, policy, 1000)] * 2
    assert_same_means(simulate_replications(scenario, policy), exact)
    assert_same_means(simulate_replications(scenario, policy, Sampling(np.array([False, True]), 6000)), exact)


def test_sampled_simulation_matches_a_complete_one_with_windows_and_periods():
    scenario = create_two_scale_pool({"window": 0.02}, {"period": 24, "rates": [500, 0, 100]})
    policy = ALGORITHMS["greedy"]().train(scenario, TrainingContext()).policy
    sampled = simulate_replications(scenario, policy, Sampling(np.array([False, True]), 6000))
    assert_same_means(sampled, simulate_replications(scenario, policy))


@pytest.mark.parametrize("policies", [["adaptive"], ["adaptive", "greedy"]])
def test_unevaluable_policy_has_a_null_mean_and_a_note_with_the_required_requests(policies, tmp_path):
    results = sliceward.run(
        MIXED_TIME_SCALES, policies, replications=2, train_steps=0, out=tmp_path / "run", upgrades=0
    )
    assert list(results["policies"])[-1] == "adaptive"
    assert results["policies"]["adaptive"]["profit_rate"]["mean"] is None
    assert "--requests 270000000" in str(results)  # ten mean durations of 8,760 hours, at 3,000 an hour


def test_totals_over_different_request_counts_have_no_difference():
    rare = {"arrival_rate": 0.2, "duration": 0.02, "fee": 5000}
    document = build_pool(20, common={"arrival_rate": 1000, "duration": 0.02}, rare=rare)
    results = sliceward.run(document, ["greedy", "q-learning"], replications=2, train_steps=10, online=True)
    greedy, learner = (results["policies"][name] for name in ("greedy", "q-learning"))
    assert greedy["requests"] != learner["requests"]
    assert learner["difference_from"]["greedy"]["profit"]["mean"] is None
    assert learner["difference_from"]["greedy"]["profit_rate"]["mean"] is not None


def test_a_negligible_slow_class_adds_no_scored_requests():
    slow = {"arrival_rate": 1e-9, "duration": 1e5}
    document = build_pool(20, common={"arrival_rate": 20}, slow=slow)
    assert sliceward.run(document, ["greedy"], replications=1)["requests"] == 500_000
