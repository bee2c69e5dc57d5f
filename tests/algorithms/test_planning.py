"""`planner` and `adaptive`, against exact optima and bounds, and their estimators."""

import numpy as np
import pytest
from harness import build_pool, generate_overloaded_pool, load_trace_scenario, run_with_log
from prices import build_flat_prices

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.planning.adaptive import Adaptive
from sliceward.algorithms.planning.estimators import ArrivalRateEstimator, DurationEstimator
from sliceward.algorithms.planning.planner import Planner
from sliceward.solvers import exact


def compute_share_of_optimum(scenario, algorithm, training):
    policy = algorithm.train(scenario, training).policy
    return exact.evaluate_policy_exactly(scenario, policy).value / exact.solve_mdp(scenario).optimum.value


def test_planner_is_optimal_on_a_small_mdp():
    assert compute_share_of_optimum(
        sliceward.load("pool-mixed"), Planner(), TrainingContext()
    ) == pytest.approx(1, abs=1e-7)


@pytest.mark.slow
def test_shadow_prices_are_near_optimal_on_random_pools():
    shares = [
        compute_share_of_optimum(generate_overloaded_pool(k), Planner(method="prices"), TrainingContext(k))
        for k in range(5)
    ]
    assert min(shares) >= 0.97
    assert np.mean(shares) >= 0.99


def test_opportunity_cost_includes_fragmentation():
    """Of 10 units, a slice of 3 leaves 7, which fit one slice of 5 instead of two. So it costs that class 5 units."""
    scenario = sliceward.load(
        build_pool(10, small={"demand": {"cpu": 3}}, large={"arrival_rate": 0, "demand": {"cpu": 5}})
    )
    for weights, expected_cost in (([], 3), ([0, 1], 5)):
        policy = build_flat_prices(scenario, 1.0, fragmentation_weight=np.array(weights, float))
        log, _ = run_with_log(scenario, policy, 1)
        assert log[0]["displaces"] == pytest.approx(expected_cost)


@pytest.mark.parametrize(
    ("overrides", "min_share"),
    [({}, 0.97), ({"admission.duration_known": True}, 0.95)],
    ids=["hidden", "known"],
)
def test_planner_approaches_the_bound_on_core16(overrides, min_share):
    results = sliceward.run(
        sliceward.load("core16", overrides), ["planner"], replications=2, requests=200_000
    )
    assert min_share <= results["policies"]["planner"]["share_of_bound"]["mean"] <= 1


def test_a_quota_is_priced_like_a_capacity_of_the_same_size():
    def measure_profit_rate(capacity, **quota):
        classes = {"idle": {"arrival_rate": 0}, "busy": {"arrival_rate": 100, **quota}}
        document = build_pool(capacity, {"duration_known": True}, **classes, zero_quota={"max_active": 0})
        results = sliceward.run(document, {"planner": Planner(budget=0.1)}, replications=1, requests=50_000)
        return results["policies"]["planner"]["profit_rate"]["mean"]

    # By Erlang's formula, admitting all earns 9.9, and admitting those shorter than 0.5 earns 32.7.
    assert measure_profit_rate(1000, max_active=10) == pytest.approx(measure_profit_rate(10), rel=0.03)
    assert measure_profit_rate(1000, max_active=10) > 0.97 * 32.7


def test_planner_and_adaptive_track_periodic_rates():
    low_load = {"slices.automotive.arrival_rate": 6, "slices.manufacturing.arrival_rate": 4}
    phases = [
        sliceward.solve(sliceward.load("pool-large", overrides))["optimum"] for overrides in ({}, low_load)
    ]
    for name in ("planner", "adaptive"):
        results = sliceward.run("pool-shifting", [name], replications=1, requests=178_000)
        assert results["policies"][name]["profit_rate"]["mean"] >= 0.98 * np.mean(phases)


def test_adaptive_tracks_a_daily_peak_unless_frozen():
    event = {"arrival_rate": {"period": 24, "rates": [600, 0, 0, 0]}, "duration": 0.2, "fee": 2}
    document = build_pool(40, bulk={"arrival_rate": 300, "duration": 0.2}, event=event)
    document["policies"] = {"frozen": {"kind": "adaptive", "frozen": True}}
    scores = sliceward.run(document, ["greedy", "adaptive", "frozen"], replications=1, requests=21_600)[
        "policies"
    ]
    profits = {name: score["profit"]["mean"] for name, score in scores.items()}
    assert profits["adaptive"] > 1.03 * max(profits["greedy"], profits["frozen"])


def test_request_is_accepted_iff_logged_profit_covers_logged_opportunity_cost():
    # Without a window to reorder, a policy can beat greedy only by rejecting.
    for scenario in (sliceward.load("pool-mixed"), sliceward.load("core16", {"admission.window": 0})):
        log, _ = run_with_log(scenario, Planner(budget=0.1).train(scenario, TrainingContext()).policy, 2000)
        assert {"policy", None} <= {decision["reason"] for decision in log}
        for decision in log:
            if decision["reason"] in ("policy", None):
                assert decision["accepted"] == (decision["earns"] >= decision["displaces"])


def test_opportunity_cost_of_a_single_unit_matches_the_erlang_loss_formula():
    """With one class and one unit, an admission blocks every arrival until that slice ends."""
    scenario = sliceward.load(build_pool(1, only={"arrival_rate": 3, "fee": 2}))
    log, _ = run_with_log(scenario, Planner().train(scenario, TrainingContext()).policy, 50)
    assert {round(decision["displaces"], 6) for decision in log if decision["accepted"]} == {2 * 3 / (1 + 3)}


def test_planner_falls_back_to_greedy_if_no_constraint_binds():
    scenario = sliceward.load(build_pool(500, {"duration_known": True}, low={}, high={"fee": 5}))
    trained = Planner(budget=0.05).train(scenario, TrainingContext())
    assert (trained.policy.kind, trained.note) == (
        "always",
        "fell back to greedy, as no gain was significant",
    )


def test_cross_validation_rejects_a_gain_confined_to_one_fold(tmp_path):
    """Rejecting `low` gains only during the burst of `high`, and loses all profit in the other folds."""
    rng = np.random.default_rng(0)
    names = ["high" if row < 400 and row % 2 else "low" for row in range(4000)]
    rows = (f"{row / 20},{rng.exponential():.3f},{name}" for row, name in enumerate(names))
    document = build_pool(6, low={}, high={"fee": 50})
    scenario = load_trace_scenario(
        tmp_path, document, ["arrival,duration,class", *rows], {"trace.train": 0.5}
    )
    scores = sliceward.run(scenario, ["greedy", "planner"], replications=2)["policies"]
    assert min(scores["planner"]["profit"]["values"]) >= scores["greedy"]["profit"]["mean"]


def test_cross_validation_accepts_a_stationary_gain(tmp_path):
    rng = np.random.default_rng(0)
    arrivals, names = np.cumsum(rng.exponential(1 / 20, 8000)), rng.choice(["low", "high"], 8000)
    rows = (f"{time:.4f},{rng.exponential():.3f},{name}" for time, name in zip(arrivals, names, strict=True))
    document = build_pool(8, low={"arrival_rate": 10}, high={"arrival_rate": 10, "fee": 6})
    scenario = load_trace_scenario(
        tmp_path, document, ["arrival,duration,class", *rows], {"trace.train": 0.5}
    )
    scores = sliceward.run(scenario, ["planner"], replications=1)["policies"]
    assert scores["planner"]["profit_rate"]["mean"] > 0.93 * sliceward.solve(document)["optimum"]


def test_planner_is_no_worse_than_greedy_on_a_heavy_tailed_trace(shared):
    scores = sliceward.run(shared / "data/cloud-trace/scenario.toml", ["greedy", "planner"], replications=3)[
        "policies"
    ]
    assert scores["planner"]["profit"]["mean"] >= scores["greedy"]["profit"]["mean"]


@pytest.mark.parametrize("name", ["pool-small", "pool-large"])
def test_adaptive_is_near_optimal_after_500_steps(name):
    scenario = sliceward.load(name)
    assert (
        np.mean(
            [
                compute_share_of_optimum(scenario, Adaptive(), TrainingContext(seed, steps=500))
                for seed in range(20)
            ]
        )
        >= 0.99
    )


def test_untrained_adaptive_learns_online_on_a_network():
    scenario = sliceward.load("core16", {"policies.adaptive.budget": 0.1})
    scores = sliceward.run(
        scenario, ["adaptive"], online=True, train_steps=0, replications=1, requests=30_000
    )
    assert scores["policies"]["adaptive"]["share_of_bound"]["mean"] > 0.93


def test_adaptive_plans_from_a_restored_state():
    scenario = sliceward.load("pool-large")
    trained, restored = (
        Adaptive().train(scenario, TrainingContext(steps=steps)).agent for steps in (3000, 0)
    )
    assert restored.get_policy().kind == "always"
    restored.set_state(trained.get_state())
    assert (
        exact.evaluate_policy_exactly(scenario, restored.get_policy()).value
        > 0.99 * exact.solve_mdp(scenario).optimum.value
    )


def test_rate_estimator_drops_blocks_only_at_a_change_point():
    rng, rates = np.random.default_rng(0), ArrivalRateEstimator(2)
    for _ in range(1000):
        rates.add_block(rng.poisson([20, 5]), 1.0)
    assert rates.elapsed > 300
    for _ in range(40):
        rates.add_block(rng.poisson([20, 15]), 1.0)
    assert 35 <= rates.elapsed <= 45
    assert rates.counts / rates.elapsed == pytest.approx([20, 15], rel=0.15)


def test_duration_estimator_corrects_for_right_censoring():
    samples, durations = np.random.default_rng(0).exponential(10, 20_000), DurationEstimator(1)
    durations.add_block(np.minimum(samples, 2).sum(keepdims=True), (samples < 2).sum(keepdims=True))
    assert durations.means == pytest.approx([10], rel=0.06)


@pytest.mark.parametrize("policy", ["planner", "adaptive", "dueling"])
def test_reloaded_policy_has_the_same_profit(policy, tmp_path):
    settings = {
        "policies.planner.budget": 0.05,
        "policies.adaptive.budget": 0.05,
        "policies.dueling.keep_best": False,
    }
    scenario, options = sliceward.load("core16", settings), {"replications": 1, "requests": 3000}
    original = sliceward.run(scenario, [policy], train_steps=1000, out=tmp_path, **options)["policies"][
        policy
    ]
    reloaded = sliceward.run(scenario, [tmp_path / f"policies/{policy}.policy"], **options)["policies"][
        policy
    ]
    assert original["share_of_bound"]["mean"] > 0.8, "the policy is still greedy"
    assert reloaded["profit"] == original["profit"]
