"""The sparse solver against dense linear algebra, on random small pools."""

import random
from unittest.mock import Mock

import numpy as np
import pytest
from dense import DenseSolver
from harness import assert_estimates, build_pool, generate_random_table

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.baselines import Optimal
from sliceward.engine.actions import REJECT, ActionSpec
from sliceward.policies.constant import ConstantPolicy
from sliceward.solvers import exact, policy_evaluation
from sliceward.solvers.mdp import tabulate_policy
from sliceward.solvers.stationary import compute_exact_metrics


def generate_pool(seed, load):
    rng = random.Random(f"{seed} {load}")
    slices = {
        name: {
            "arrival_rate": load * rng.uniform(0.2, 3) * (name == "a" or rng.random() > 0.15),
            "duration": 10 ** rng.uniform(-1, 1),
            "fee": rng.choice([0, 1, 5 * rng.random()]),
            "price": rng.choice([0, 1, 5 * rng.random()]),
            "demand": {"cpu": rng.choice([1, 1, 2, 3, 8]), "ram": rng.randint(0, 2)},
            "always_admit": rng.random() < 0.2,
        }
        | ({"max_active": rng.randint(0, 3)} if rng.random() < 0.3 else {})
        for name in "abc"[: rng.choice([1, 2, 3, 3])]
    }
    return {"pool": {"cpu": rng.randint(3, 7), "ram": rng.randint(2, 8)}, "slices": slices}


def assert_bounds_contain(certified, expected):
    tolerance = 1e-10 * expected + 1e-12
    assert certified.lower - tolerance <= expected <= certified.upper + tolerance
    assert certified.upper - certified.lower <= 1e-6 * expected + 1e-9


POOLS = [(seed, load) for seed in range(12) for load in (0.001, 1, 10, 10_000)]
# Overloaded pools with a few nearly absorbing states, where iterative methods stall.
STIFF_OPTIMUM, STIFF_TABLE = (218, 10_000), (134, 10_000)


@pytest.mark.parametrize(("seed", "load"), [*POOLS, STIFF_OPTIMUM])
def test_certified_bounds_contain_the_optimum_and_the_optimal_policy_gain(seed, load):
    document = generate_pool(seed, load)
    scenario, dense = sliceward.load(document), DenseSolver(document)
    solution, policy = exact.solve_mdp(scenario), Optimal().train(scenario, TrainingContext()).policy
    assert list(map(tuple, solution.mdp.active_counts.tolist())) == dense.states
    assert_bounds_contain(solution.optimum, dense.compute_optimum())

    accepts = tabulate_policy(scenario, solution.mdp, policy)
    gain, active_counts = dense.evaluate_policy(lambda state, index: accepts[dense.row[state], index])
    assert_bounds_contain(solution.optimum, gain)
    assert exact.compute_mean_active_counts(solution.mdp, solution.accepts) == pytest.approx(
        active_counts, abs=1e-4
    )


@pytest.mark.parametrize(("seed", "load"), [*POOLS, STIFF_TABLE])
def test_tabular_policy_evaluation_matches_the_dense_solver(seed, load):
    document = generate_pool(seed, load)
    scenario, dense = sliceward.load(document), DenseSolver(document)
    policy, actions = generate_random_table(
        np.random.default_rng(seed), ActionSpec.from_scenario(scenario), len(dense.classes)
    )
    gain, _ = dense.evaluate_policy(lambda state, index: actions.get((*state, index), True))
    assert_bounds_contain(exact.evaluate_policy_exactly(scenario, policy), gain)
    reject_all_gain = exact.evaluate_policy_exactly(scenario, ConstantPolicy(policy.action_spec, REJECT))
    assert_bounds_contain(reject_all_gain, dense.evaluate_policy(lambda state, index: False)[0])


@pytest.mark.parametrize("durations", [(1, 720), (720, 1), (24, 1, 720), (1, 1, 1e4), (5, 1, 720, 24)])
def test_widely_different_durations_need_few_preconditioner_calls(durations, monkeypatch):
    capacity = {2: 150, 3: 40, 4: 20}[len(durations)]
    load = 1.5 * capacity / len(durations)
    classes = {
        f"c{index}": {"arrival_rate": load / duration, "duration": duration, "fee": duration / (1 + index)}
        for index, duration in enumerate(durations)
    }
    apply_ilu = Mock(wraps=policy_evaluation.apply_ilu)
    monkeypatch.setattr(policy_evaluation, "apply_ilu", apply_ilu)
    solution = exact.solve_mdp(sliceward.load(build_pool(capacity, **classes)))
    assert apply_ilu.call_count < 400
    greedy = exact.compute_profit_rate(solution.mdp, np.ones_like(solution.accepts))
    assert_bounds_contain(greedy, exact.compute_greedy_profit_rate(solution.mdp))
    assert greedy.upper < solution.optimum.lower


def test_rejection_penalty_is_a_fee_and_a_constant_loss():
    def build_document(**terms):
        return build_pool(5, cheap={"arrival_rate": 6} | terms, dear={"arrival_rate": 3, "fee": 9})

    scenario = sliceward.load(build_document(fee=1, rejection_penalty=2))
    solution, with_fee = sliceward.solve(scenario), sliceward.solve(build_document(fee=3))
    for key in ("optimum", "greedy", "fluid_bound"):
        assert solution[key] == pytest.approx(with_fee[key] - 6 * 2)
    policy = Optimal().train(scenario, TrainingContext()).policy
    assert exact.evaluate_policy_exactly(scenario, policy).value == pytest.approx(solution["optimum"])
    assert compute_exact_metrics(scenario, policy, 1000)["profit_rate"] == pytest.approx(
        solution["optimum"], 1e-4
    )
    results = sliceward.run(scenario, ["optimal"], replications=10, requests=20_000)
    assert_estimates(results["policies"]["optimal"]["profit_rate"], solution["optimum"])


def test_simulated_optimum_matches_the_bound_with_quotas_and_always_admit():
    document = build_pool(
        6,
        forced={"arrival_rate": 2, "fee": 0.1, "always_admit": True},
        capped={"arrival_rate": 5, "fee": 4, "max_active": 2, "extras": {"backup": 1}},
        large={"arrival_rate": 4, "fee": 0, "unit_price": {"cpu": 0.4}, "demand": {"cpu": 2}, "duration": 2},
    )
    results = sliceward.run(document, ["optimal", "greedy"], replications=20, requests=20_000)
    assert_estimates(results["policies"]["optimal"]["profit_rate"], results["bound"]["profit_rate"])
    assert results["policies"]["optimal"]["difference_from"]["greedy"]["profit_rate"]["low"] > 0


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"admission.window": 1}, "window"),
        ({"admission.duration_known": True}, "duration_known"),
        ({"slices.utilities.arrival_rate": {"period": 2, "rates": [1, 2]}}, "rates vary"),
        ({"slices.utilities.duration": {"distribution": "fixed", "mean": 1}}, "exponential"),
        ({"slices.utilities.lead_time": 1}, "reservations"),
        ({"slices.utilities.start_interval": 1}, "reservations"),
        ({"slices.utilities.preemptible": True, "slices.utilities.priority": -1}, "preempted"),
        ({"slices.utilities.max_duration": 1}, "max_duration"),
        ({"pool": {"radio": 1e9, "cpu": 1e9, "storage": 1e9}}, "states"),
    ],
)
def test_scenario_without_an_exact_solution_gets_the_fluid_bound(overrides, reason):
    scenario = sliceward.load("pool-small", overrides)
    with pytest.raises(sliceward.InputError, match=reason):
        sliceward.solve(scenario)
    assert sliceward.run(scenario, ["greedy"], requests=10, replications=1)["bound"]["kind"] == "fluid"
