"""The cuts that tighten the fluid bound, against exact optima, Erlang's formula and simulated policies."""

import math

import numpy as np
import pytest
from harness import build_pool, compute_half_width, generate_overloaded_pool
from networks import CASES, create_slice_class, load_scenario, reload_scenario
from placement_models import generate_tiny_case, solve_network_mdp
from random_cases import generate_case

import sliceward
from sliceward.solvers import bounds
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.exact import solve_mdp
from sliceward.solvers.fluid import compute_fluid_bound
from sliceward.solvers.fluid.loss_system import compute_erlang_carried_load

LOGNORMAL, FIXED = {"distribution": "lognormal", "cv": 2}, {"distribution": "fixed"}


def compute_bound(source):
    scenario = source if isinstance(source, sliceward.Scenario) else sliceward.load(source)
    return compute_tightest_bound(scenario, max_mdp_size=0).profit_rate


def compute_carried_load(load, slot_count):
    blocking = 1.0
    for slots in range(1, slot_count + 1):
        blocking = load * blocking / (slots + load * blocking)
    return load * (1 - blocking)


def test_bound_is_above_the_optimum_of_tiny_networks_and_closes_most_of_the_gap(tmp_path):
    gaps = []
    for seed in range(15):
        case = generate_tiny_case(seed, tmp_path)
        optimum, bound = solve_network_mdp(case), compute_bound(case.scenario)
        assert bound >= optimum * (1 - 1e-9), seed
        gaps.append([bound - optimum, compute_fluid_bound(case.scenario).profit_rate - optimum])
    gap, gap_without_cuts = np.sum(gaps, axis=0)
    assert gap < 0.25 * gap_without_cuts


@pytest.mark.parametrize("seed", range(4))
def test_bound_is_above_the_optimum_of_a_pool(seed):
    scenario = generate_overloaded_pool(seed)
    assert (
        solve_mdp(scenario).optimum.lower
        <= compute_bound(scenario)
        <= compute_fluid_bound(scenario).profit_rate
    )


@pytest.mark.parametrize(("name", "optimum"), [("hotspot", 595.31), ("bottleneck", 450.34)])
def test_bound_equals_the_optimum_if_each_request_has_one_scarce_resource(name, optimum):
    assert compute_bound(CASES / f"networks/{name}.toml") == pytest.approx(optimum, abs=0.005)


def test_bound_of_interchangeable_servers_equals_the_optimum_of_their_pool():
    classes = {"large": {"arrival_rate": 4, "fee": 64, "demand": {"cpu": 16}}, "small": {"arrival_rate": 80}}
    optimum = sliceward.solve(build_pool(8 * 16, **classes))["optimum"]
    assert compute_bound(CASES / "networks/packing.toml") == pytest.approx(optimum)


@pytest.mark.parametrize(
    ("load", "slot_count"), [(0.1, 1), (8, 6), (950, 1000), (3000, 1000), (1e7, 5), (4, 0)]
)
def test_erlang_carried_load_matches_the_recursion(load, slot_count):
    actual = compute_erlang_carried_load(np.array([load], float), np.array([slot_count], float)).item()
    expected = compute_carried_load(load, slot_count)
    assert expected * (1 - 1e-8) <= actual <= expected * (1 + 2e-4)


@pytest.mark.parametrize(
    ("duration", "admission", "rate", "expected"),
    [
        ({}, {}, 20, compute_carried_load(20, 12)),
        (LOGNORMAL, {}, 20, compute_carried_load(20, 12)),
        (FIXED, {"duration_known": True}, 20, compute_carried_load(20, 12)),
        (LOGNORMAL, {"duration_known": True}, 20, 12 * 20 / 21),
        (FIXED, {"window": 1}, 20, 12),
        (FIXED, {}, {"period": 0.001, "rates": [19, 21]}, 12),
    ],
)
@pytest.mark.parametrize("limit", [{"demand": {"cpu": 8}}, {"max_active": 12}])
def test_one_class_gets_the_strongest_cut_that_is_valid(duration, admission, rate, expected, limit):
    slices = {"arrival_rate": rate, "duration": {"mean": 1} | duration, "fee": 0, "price": 1} | limit
    assert compute_bound(build_pool(100, admission, a=slices)) == pytest.approx(expected)


@pytest.mark.parametrize(("duration", "duration_known"), [(FIXED, False), (LOGNORMAL, False), ({}, True)])
def test_admission_cut_is_not_used_if_a_policy_can_predict_ends(duration, duration_known):
    common = {"arrival_rate": 3, "duration": {"mean": 1} | duration, "fee": 0}
    classes = {"high": common | {"price": 5}, "low": common | {"price": 1}}
    optimum = sliceward.solve(build_pool(4, **{name: c | {"duration": 1} for name, c in classes.items()}))[
        "optimum"
    ]
    assert compute_bound(build_pool(4, {"duration_known": duration_known}, **classes)) > 1.05 * optimum


def test_knapsack_cut_counts_the_slices_of_all_classes_on_each_node(tmp_path):
    """No node of 10 fits two slices of 6 or 7, though their pool of 30 fits four."""
    topology = {"nodes": [{"id": node} for node in "abc"], "edges": [{"source": "a", "target": "b"}]}
    base = load_scenario(tmp_path, {"net.json": topology}, create_slice_class(1))
    common = {"arrival_rate": 50, "duration": FIXED | {"mean": 1}}
    classes = {name: create_slice_class(1, {"cpu": size}) | common for name, size in (("x", 6), ("y", 7))}
    assert compute_bound(reload_scenario(base, {"slices": classes, "admission.window": 1})) == pytest.approx(
        3
    )


@pytest.mark.parametrize("seed", range(9))
def test_simulated_policies_do_not_exceed_the_bound(seed, tmp_path):
    case = generate_case(seed, tmp_path, trace=False, pinned=0.2 * (seed % 4 > 0), pool=seed % 4 == 0)
    for slices in case.document["slices"].values():
        rate = 3 * slices["arrival_rate"]
        periodic = {"period": 4 * slices["duration"]["mean"], "rates": [rate, 0, rate / 2]}
        slices |= {"arrival_rate": periodic if seed % 3 == 0 else rate, "price": 3 + slices.get("price", 0)}
    results = sliceward.run(case.scenario, ["greedy", "nr"], replications=8, requests=3000)
    bound = compute_bound(case.scenario)
    for score in results["policies"].values():
        assert score["profit_rate"]["mean"] - compute_half_width(score["profit_rate"]) <= bound


def test_pool_beyond_the_exact_solvers_work_limit_gets_the_fluid_bound(monkeypatch):
    """The result is the same whether or not another caller has solved the pool."""
    monkeypatch.setattr(bounds, "MAX_FAST_EXACT_WORK", 1)
    scenario = sliceward.load("pool-mixed")
    before = compute_tightest_bound(scenario)
    optimum = solve_mdp(scenario)
    after = compute_tightest_bound(scenario)
    assert (before.kind, before.relaxation) == ("fluid", "the exact solver reached its work limit")
    assert math.isclose(before.profit_rate, after.profit_rate)
    assert before.profit_rate > optimum.optimum.upper
