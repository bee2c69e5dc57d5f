"""The hindsight bound with reservations, early ends and penalties, against the naive model and explicit programs."""

import random
from collections import Counter
from fractions import Fraction

import pytest
from harness import build_pool, load_trace_scenario
from naive_network import to_fraction
from naive_schedule import Slice
from placement_models import list_placements, list_quotas, maximize_profit
from random_schedules import generate_scheduled_case

import sliceward
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.hindsight import early_ends


def solve_by_enumeration(case, ends_at_any_time):
    """Return the optimum over each request's placements and ends, with no training part and no moves."""
    model, quotas, columns, base_profit = case.build_model(), list_quotas(case), [], 0
    slices = [Slice(request, model.get_decision_time(request)) for request in case.requests]
    outages = model.known_outages + model.pending_outages
    times = {held.start for held in slices} | {outage.start for outage in outages}
    limits = {
        (key, time): limit for key, limit in (model.network.capacity | quotas).items() for time in times
    }
    for (key, time), outage in ((row, outage) for row in limits for outage in outages):
        if key not in quotas and outage.start <= time < outage.end:
            limits[key, time] *= not outage.covers_element(key if isinstance(key, frozenset) else key[0])
    for held in slices:
        request, terms = held.request, case.document["slices"][held.request.name]
        base_profit -= (loss := to_fraction(terms.get("rejection_penalty", 0)))
        if request.duration > to_fraction(terms.get("max_duration", 1e9)) or quotas.get(request.name) == 0:
            continue
        ends = {outage.start for outage in model.pending_outages}
        for other in case.requests if terms["preemptible"] else ():
            ends |= {model.get_decision_time(other)} if other.priority > request.priority else set()
        decision_time = model.get_decision_time(request)
        ends = {end for end in ends if decision_time <= end < held.end}
        if ends_at_any_time:
            ends |= {held.start} | {
                t for t in times | set(map(model.get_decision_time, case.requests)) if t < held.end
            }
        for cost, usage in list_placements(model.network, request):
            usage = usage + Counter({request.name: request.name in quotas})
            for end, fee in [(held.end, request.fee), *((end, -request.penalty) for end in ends)]:
                loads = {
                    (key, t): amount for key, amount in usage.items() for t in times if held.start <= t < end
                }
                profit = loss + fee + (request.price - cost) * max(end - held.start, 0)
                columns.append((profit, loads | {request: 1}))
    return maximize_profit(columns, limits) + float(base_profit)


def simulate_naive_policy(case, seed):
    """Return the scored profit of a random policy that preempts."""
    model, rng, placer = case.build_model(), random.Random(seed), case.document["admission"]["placement"]
    scored, acceptance = case.requests[case.training :], rng.choice([0.7, 1])

    def place_request(request):
        return model.network.place_request(request, placer)

    model.run_requests(case.requests[: case.training], place_request)
    model.advance_clock(max(scored[0].arrival, model.now), place_request)
    model.changes.clear()
    decisions = model.run_requests(scored, place_request, lambda *_: rng.random() < acceptance, preempts=True)
    model.advance_clock(Fraction(10**9), place_request)
    return float(sum(d.profit for d in decisions) + sum(change.profit_change for change in model.changes))


@pytest.mark.parametrize("seed", range(1, 8))
def test_bound_lies_between_the_programs_with_possible_and_with_arbitrary_ends(seed, tmp_path):
    is_pool = seed % 4 > 0
    case = generate_scheduled_case(seed, tmp_path, pool=is_pool, rows=24 if is_pool else 8)
    case.document["trace"]["train"] = 0
    if seed % 3 == 0:
        for entry in case.document["outages"]:
            entry["planned"] = True
        for terms in case.document["slices"].values():
            terms["preemptible"] = False
    profit, lower = compute_tightest_bound(case.scenario).profit, solve_by_enumeration(case, False)
    if is_pool:
        upper = (
            solve_by_enumeration(case, True) if case.scenario.can_be_preempted.any() or seed % 3 else lower
        )
        assert lower - 1e-7 <= profit <= upper + 1e-7
    else:  # knapsack cuts may go below the linear program
        assert profit >= simulate_naive_policy(case, seed) - 1e-7


@pytest.mark.parametrize("seed", range(8))
def test_no_policy_of_the_naive_model_exceeds_the_bound(seed, tmp_path, monkeypatch):
    if seed % 5 == 0:
        monkeypatch.setattr(early_ends, "_MAX_COMPARISONS", 20)  # groups the end times
    case = generate_scheduled_case(seed, tmp_path, pool=seed % 2, rows=random.Random(seed).choice([6, 20]))
    assert simulate_naive_policy(case, seed) <= compute_tightest_bound(case.scenario).profit + 1e-7


@pytest.mark.parametrize(("train", "expected"), [(0, 4 * 2 - 1 + 100), (0.5, -(5 + 6 * 2) - 1 + 100)])
def test_preempted_slice_earns_its_margin_until_then_less_its_penalty(train, expected, tmp_path):
    """A slice of the training part had booked its fee and all of its 10 time units."""
    low = {"fee": 5, "price": 2, "penalty": 1, "preemptible": True}
    document = build_pool(1, low=low, high={"fee": 100, "priority": 1, "always_admit": True})
    lines = ["arrival,duration,class", "0,10,low", "4,10,high"]
    scenario = load_trace_scenario(tmp_path, document, lines, {"trace.train": train})
    results = sliceward.run(scenario, ["greedy"])
    assert results["bound"]["profit"] == pytest.approx(expected)
    assert results["policies"]["greedy"]["profit"]["mean"] == pytest.approx(expected)


def test_reservation_of_the_training_part_takes_capacity_only_from_its_start(tmp_path):
    lines = ["arrival,start,duration,class,fee", "0,10,5,a,1", "0,30,5,a,1", "1,1,9,a,2", "2,14,2,a,50"]
    document = build_pool(1, {"duration_known": True}, a={})
    assert (
        compute_tightest_bound(load_trace_scenario(tmp_path, document, lines, {"trace.train": 0.5})).profit
        == 2
    )


def test_negative_bound_has_no_share(tmp_path):
    lines = ["arrival,duration,class", "0,5,a", "1,5,a", "2,9,a"]
    document = build_pool(1, a={"rejection_penalty": 3, "max_duration": 5})
    results = sliceward.run(load_trace_scenario(tmp_path, document, lines), ["greedy"])
    assert results["bound"]["profit"] == pytest.approx(1 - 2 * 3)
    assert results["policies"]["greedy"]["share_of_bound"]["mean"] is None


def test_bound_of_the_hotel_bookings_is_that_of_an_independent_program(shared):
    bound = compute_tightest_bound(sliceward.load(shared / "data/bookings/scenario.toml"))
    assert 4_427_633.06 * (1 - 1e-9) <= bound.profit <= 4_427_633.06 * 1.001
