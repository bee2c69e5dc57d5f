"""The hindsight bound against programs over every placement, and against simulated profits."""

import json

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario
from networks import CASES
from placement_models import solve_hindsight_by_enumeration
from random_cases import generate_case

import sliceward
from sliceward.solvers import hindsight
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.hindsight import problem, program


def generate_loaded_case(seed, directory, **options):
    """Return a random case whose slices last three times as long, and mostly have a profit."""
    case = generate_case(seed, directory, pinned=0 if options.get("pool") else 0.2, **options)
    for row in case.rows:
        row["duration"] = round(3 * row["duration"], 6)
    for slices in case.document["slices"].values():
        slices["price"] = 4 + slices.get("price", 0)
    (directory / "trace.jsonl").write_text("\n".join(map(json.dumps, case.rows)))
    return case


@pytest.mark.parametrize("seed", range(18))
def test_bound_without_cuts_equals_the_linear_program_unless_it_names_a_relaxation(
    seed, tmp_path, monkeypatch
):
    monkeypatch.setattr(problem, "_KNAPSACK_SLOTS", ())
    case = generate_loaded_case(seed, tmp_path, pool=seed % 3 == 0, rows=40 if seed % 3 == 0 else 14)
    bound, expected = compute_tightest_bound(case.scenario), solve_hindsight_by_enumeration(case, False)
    assert bound.profit >= expected * (1 - 1e-9)
    if not bound.relaxation:
        assert bound.profit == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_best_integer_solution_lies_between_every_policy_and_the_bound(seed, tmp_path, monkeypatch):
    case = generate_loaded_case(seed, tmp_path, rows=12)
    results = sliceward.run(case.scenario, ["greedy", "nr"])
    optimum = solve_hindsight_by_enumeration(case, True)
    assert all(score["profit"]["mean"] <= optimum + 1e-6 for score in results["policies"].values())
    assert results["bound"]["profit"] >= optimum - 1e-6
    monkeypatch.setattr(hindsight, "count_placeable_requests", lambda *_: 0)  # adds the surrogate limit
    assert compute_tightest_bound(case.scenario).profit >= optimum - 1e-6


@pytest.mark.parametrize("seed", range(6))
def test_primal_dual_method_is_at_most_half_a_percent_above_the_simplex_method(seed, tmp_path, monkeypatch):
    scenario = generate_loaded_case(seed, tmp_path, pool=seed % 2, rows=100).scenario
    exact = compute_tightest_bound(scenario).profit
    monkeypatch.setattr(program, "solve_exactly", lambda *_: None)
    assert exact * (1 - 1e-9) <= compute_tightest_bound(scenario).profit <= exact * 1.005


def load_dumbbell_trace(directory, lines, **overrides):
    overrides |= {"trace": {"file": str(directory / "trace.csv"), "train": 0}}
    (directory / "trace.csv").write_text("\n".join(lines))
    return sliceward.load(CASES / "networks/bottleneck.toml", overrides)


def test_log_too_long_to_place_each_request_is_still_limited_by_its_thin_link(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    rows = [f"{row / 200},1,basic,{rng.choice(['a0', 'a1', 'b0'])}" for row in range(1500)]
    scenario = load_dumbbell_trace(tmp_path, ["arrival,duration,class,site", *rows])
    placed = compute_tightest_bound(scenario)
    monkeypatch.setattr(hindsight, "_SAMPLE_REQUESTS", 500)
    monkeypatch.setattr(program, "estimate_pricing_work", lambda _: 1.8e5)
    weighted = compute_tightest_bound(scenario)
    assert (placed.relaxation, "pooled per tier" in weighted.relaxation) == (None, True)
    assert weighted.profit == pytest.approx(placed.profit, rel=1e-3)
    assert [entry.resource_index for entry in weighted.bottlenecks] == [placed.bottlenecks[0].resource_index]


def test_knapsack_cut_admits_one_of_the_requests_that_exceed_half_a_site(tmp_path):
    rows = ["0,1,premium,b0,600", "0.5,1,premium,b0,600", "0.6,1,premium,b1,500", "0.7,1,premium,b1,500"]
    scenario = load_dumbbell_trace(
        tmp_path, ["arrival,duration,class,site,scale", *rows], **{"slices.premium.links": []}
    )
    assert compute_tightest_bound(scenario).profit == pytest.approx(10 * (600 + 500 + 500))


def test_trace_too_long_for_a_bound_is_still_evaluated(tmp_path, monkeypatch):
    monkeypatch.setattr(hindsight, "MAX_MATRIX_ENTRIES", 4)
    lines = ["arrival,duration,class", "0,5,a", "1,5,a", "2,5,a"]
    results = sliceward.run(load_trace_scenario(tmp_path, build_pool(1, a={}), lines), ["greedy"])
    assert (results["bound"], results["policies"]["greedy"]["profit"]["mean"]) == (None, 1)
    assert any("at most 2 scored requests" in note for note in results["notes"])


def test_oversized_request_adds_nothing_to_bound(tmp_path):
    lines = ["arrival,duration,class,cpu", "0,1,a,2", "10,100,a,9", "200,1,a,2"]
    scenario = load_trace_scenario(tmp_path, build_pool(8, a={"fee": 0, "unit_price": {"cpu": 1}}), lines)
    assert compute_tightest_bound(scenario).profit == pytest.approx(4)


def test_bound_covers_only_the_scored_requests(tmp_path):
    lines = ["arrival,duration,class,fee", "0,5,a,1", "1,5,a,3", "2,5,a,100"]
    results = sliceward.run(load_trace_scenario(tmp_path, build_pool(1, a={}), lines), ["greedy"], requests=2)
    assert (results["bound"]["profit"], results["bound"]["profit_rate"]) == pytest.approx((3, 3))
    assert results["policies"]["greedy"]["share_of_bound"]["mean"] == pytest.approx(1 / 3)


def test_simultaneous_arrivals_have_a_profit_but_no_profit_rate(tmp_path):
    lines = ["arrival,duration,class,fee", "7,5,a,1", "7,5,a,4"]
    results = sliceward.run(load_trace_scenario(tmp_path, build_pool(1, a={}), lines), ["greedy"])
    assert results["policies"]["greedy"]["profit_rate"]["mean"] is None
    assert results["policies"]["greedy"]["share_of_bound"]["mean"] == pytest.approx(1 / 4)
