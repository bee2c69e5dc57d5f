"""With reservations, preemption and outages together, the engine agrees with the naive model on every request."""

import os
from collections import Counter
from dataclasses import replace
from fractions import Fraction
from itertools import product

import naive
import numpy as np
import pytest
from harness import generate_random_table
from naive_schedule import sum_usage
from random_schedules import generate_scheduled_case
from schedule_runs import AdoptingModel, VictimAdoptingModel, run_engine

from sliceward.engine.actions import ACCEPT, ActionSpec
from sliceward.engine.workload.streams import SyntheticStream, TraceStream
from sliceward.policies.constant import ConstantPolicy
from sliceward.policies.tabular import TabularPolicy

CASE_COUNT = 4 * int(os.environ.get("SLICEWARD_CASES", "4"))
EVENTS = {None, "policy", "quota", "capacity", "preempted", "dropped", "several victims", "cancelled"}


def iterate_policies(case, rng):
    """Each policy, with its equivalent options for the naive model."""
    action_spec, class_count = ActionSpec.from_scenario(case.scenario), len(case.document["slices"])
    yield ConstantPolicy(action_spec, ACCEPT), {"preempts": bool(rng.integers(2))}
    if action_spec.placement == "compact":
        return
    policy, accepts = generate_random_table(rng, action_spec, class_count, max_count=6)
    yield policy, {"accepts": lambda counts, index: accepts.get((*counts, index), 1), "preempts": True}
    if case.document["admission"]["window"]:
        weights = np.vstack([np.ones(class_count), rng.choice([0, 0.25, 0.5, 0.7, 1], (4, class_count))])
        policy, actions = generate_random_table(rng, replace(action_spec, weights=weights), class_count)
        yield policy, {"weights": lambda counts: weights[actions.get(counts, 0)]}


def draw_requests(case, rng):
    """Return the engine's batches, of a random size, and the same requests for the model."""
    scenario, trace = case.scenario, case.scenario.trace
    stream = TraceStream(scenario, trace, 0, len(trace)) if trace else SyntheticStream(scenario, rng)
    stream.batch_size = rng.choice([1, 7, 100])
    batches = list(stream.iterate_batches(70))
    if trace:
        return batches, case.requests
    rows = [
        {
            "id": None,
            "arrival": Fraction(batch.arrival[row]) / scenario.ticks_per_unit,
            "start": Fraction(batch.get_starts()[row]) / scenario.ticks_per_unit,
            "duration": Fraction(batch.duration[row]) / scenario.ticks_per_unit,
            "class": list(scenario.classes)[batch.slice_class[row]],
            "site": scenario.network.nodes[batch.site[row]],
        }
        for batch in batches
        for row in range(len(batch))
    ]
    return batches, naive.parse_requests(case.document, rows)


def build_approximation(value):
    return pytest.approx(np.array(value, float), rel=1e-9, abs=1e-9)


def assert_same_decisions(run, decisions):
    for number, (actual, decision) in enumerate(zip(run.decisions, decisions, strict=True)):
        expected = {
            "reason": decision.reason,
            "profit": build_approximation(decision.profit),
            "placement": None,
        }
        if decision.reason is None:
            expected |= {
                "start": build_approximation(decision.start),
                "placement": (decision.nodes, decision.paths),
            }
        assert actual == expected, f"request {number}"


def assert_same_changes(run, model):
    expected = [
        {
            "number": model.numbers[change.slice.request],
            "type": change.change_type,
            "cause": model.numbers.get(change.cause),
            "placement": change.nodes and (change.nodes, change.paths),
            "time": build_approximation(change.time),
            "profit_change": build_approximation(change.profit_change),
        }
        for change in model.changes
    ]
    actual, expected = (sorted(changes, key=lambda c: c["number"]) for changes in (run.changes, expected))
    assert actual == expected


def assert_same_totals(engine, model, decisions):
    """Compare the statistics once every slice has ended, with profits settled from each slice's history."""
    scenario, state, network = engine.scenario, engine.state, model.network
    engine.advance_clock(state.now + scenario.convert_to_ticks(10_000))
    statistics, ticks_per_unit = state.statistics, float(scenario.ticks_per_unit)
    for index, name in enumerate(model.classes):
        slices = [held for held in model.admitted if held.request.name == name]
        profit = sum(held.compute_profit() for held in slices)
        profit += sum(d.profit for d in decisions if d.reason and d.request.name == name)
        assert statistics.profit[index] == build_approximation(profit)
        assert statistics.penalties[index] == build_approximation(
            sum(s.request.penalty * s.is_cancelled for s in slices)
        )
        assert statistics.running_time[index] / ticks_per_unit == build_approximation(
            sum(s.end - s.start for s in slices)
        )
        counts = Counter(change.change_type for change in model.changes if change.slice in slices)
        for change_type in ("moved", "preempted", "dropped"):
            assert getattr(statistics, change_type)[index] == counts[change_type]
    if scenario.has_early_ends:
        assert state.account.expected_profit == build_approximation(statistics.profit.sum()), "rewards"

    nodes, run_times = scenario.network.nodes, [pair for s in model.admitted for pair in s.list_run_times()]
    parts = [
        *product(nodes, network.resources),
        *(frozenset((nodes[a], nodes[b])) for a, b in scenario.network.links),
    ]
    expected = [
        sum(placement.taken[part] * time for placement, time in run_times if part in placement.taken)
        for part in parts
    ]
    assert statistics.resource_time * state.substrate.unit / ticks_per_unit == build_approximation(expected)

    assert not engine.list_booked_usage(np.array([state.now])).any()
    assert not state.slices.active_counts.any()
    assert not state.schedule.reserved_counts.any()
    assert not state.schedule.current_usage.any()
    assert state.allocator.free_record_count == len(state.allocator.next)


def assert_within_limits(model):
    """From the slices' final histories alone: at no instant is a capacity, a quota or an outage violated."""
    spans = [
        (placement, placement.since + time)
        for held in model.admitted
        for placement, time in held.list_run_times()
        if time
    ]
    for instant in {placement.since for placement, _ in spans}:
        in_use = [placement for placement, until in spans if placement.since <= instant < until]
        assert all(amount <= model.network.capacity[part] for part, amount in sum_usage(in_use).items())
        for name, count in Counter(placement.request.name for placement in in_use).items():
            assert count <= model.classes[name].get("max_active", count)
    for outage, (placement, until) in product(model.known_outages, spans):
        if any(map(outage.covers_element, placement.elements)):
            assert until <= outage.start or outage.end <= placement.since


def check_case(case, seed, monkeypatch):
    """Return the kinds of outcome and change that occurred."""
    rng, placer, events = np.random.default_rng(seed), case.document["admission"]["placement"], set()
    batches, requests = draw_requests(case, rng)
    for policy, options in iterate_policies(case, rng):
        for policy_class in (ConstantPolicy, TabularPolicy):
            monkeypatch.setattr(policy_class, "preempts", options.get("preempts", False))
        run = run_engine(case.scenario, policy, batches)
        model = (AdoptingModel if placer == "compact" else VictimAdoptingModel)(case, run)

        def place_request(request, network=model.network):
            return network.place_request(request, placer)

        decisions = model.run_requests(requests, place_request, **options)
        model.advance_clock(10_000, place_request)
        assert_same_decisions(run, decisions)
        assert_same_changes(run, model)
        assert_same_totals(run.engine, model, decisions)
        assert_within_limits(model)

        victim_counts = Counter(change.cause for change in model.changes if change.cause)
        events |= {decision.reason for decision in decisions} | {c.change_type for c in model.changes}
        events |= {"several victims" for count in victim_counts.values() if count > 1}
        events |= {"cancelled" for change in model.changes if change.time < change.slice.start}
    return events


@pytest.mark.parametrize("placer", [None, "first-fit", "node-rank", "compact"])
def test_every_decision_change_and_total_matches_the_model(placer, tmp_path, monkeypatch):
    """The model rejects a request on a pool only if it does not fit, and a refusal changes nothing in it."""
    events = set()
    for seed in range(CASE_COUNT):
        options = {"placer": placer, "pinned": 0.3 * (seed % 3 == 0)} if placer else {"pool": True}
        case = generate_scheduled_case(f"{placer} {seed}", tmp_path, trace=seed % 4 > 0, **options)
        events |= check_case(case, seed, monkeypatch)
    expected = EVENTS | {"route", "moved"} if placer else EVENTS
    assert events == expected - ({"policy"} if placer == "compact" else set())
