"""Reservations, preemption and outages against theory, and what they must leave unchanged."""

import json
import math

import numpy as np
import pytest
from harness import assert_estimates, build_pool, load_trace_scenario, run_with_log
from random_cases import generate_case
from random_schedules import generate_scheduled_case
from schedule_runs import run_engine

import sliceward
from sliceward.engine.actions import ACCEPT, NO_ACTION, REJECT, ActionSpec
from sliceward.engine.batch import ADMITTED
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import SyntheticStream, create_training_stream
from sliceward.experiments.description import describe_scenario
from sliceward.policies.constant import create_greedy_policy


def list_batches(scenario, seed, count):
    return list(create_training_stream(scenario, np.random.default_rng(seed)).iterate_batches(count))


@pytest.mark.parametrize("seed", range(12))
def test_an_unused_schedule_decides_as_the_plain_engine(seed, tmp_path):
    placer = ("first-fit", "node-rank", "compact")[seed % 3]
    case = generate_case(seed, tmp_path, pool=seed % 4 == 0, trace=False, placer=placer)
    outage = {"node": case.scenario.network.nodes[0], "start": 1e6, "duration": 1}
    plain, scheduled = (
        run_engine(scenario, create_greedy_policy(scenario), list_batches(scenario, seed, 300))
        for scenario in (case.scenario, sliceward.load(case.document | {"outages": [outage]}))
    )
    assert [run.engine.state.has_schedule for run in (plain, scheduled)] == [False, True]
    assert scheduled.decisions == plain.decisions


def describe_bookings(engine):
    state = engine.state
    slices = {handle: engine.get_slice(handle) for handle in engine.list_handles().tolist()}
    usage = engine.list_booked_usage(np.array([held.start for held in slices.values()]))
    counts = (state.slices.active_counts, state.schedule.reserved_counts, state.statistics.preempted)
    return slices, usage.tolist(), state.schedule.current_usage.tolist(), np.array(counts).tolist()


def test_a_refused_preemption_leaves_every_booking_as_it_was(tmp_path):
    declined_count = 0
    for seed in range(12):
        case = generate_scheduled_case(seed, tmp_path, pool=seed % 2 == 0, trace=False)
        engine = Engine(case.scenario, ActionSpec.from_scenario(case.scenario))
        state, requests = engine.state, list_batches(case.scenario, seed, 100)[0]
        state.config.preempts_by_choice = True
        for request in range(len(requests)):
            # Pass the events before this request, so that only its decision can change a booking.
            arrival, window = requests.arrival[request], state.config.window
            engine.advance_clock((arrival // window + 1) * window if window else arrival)
            expected = describe_bookings(engine)
            engine.load_batch(requests[request : request + 1])
            assert engine.step(NO_ACTION)
            has_victims = state.schedule.preemption.victim_count > 0
            assert describe_bookings(engine) == expected
            engine.step(REJECT if has_victims else ACCEPT)
            if state.batch.outcome[0] != ADMITTED:
                assert describe_bookings(engine) == expected
                declined_count += has_victims
    assert declined_count > 10


def test_a_fixed_lead_time_loses_requests_by_erlang_b():
    """Reservations then start in order of arrival, so each one meets the load that an immediate request would."""
    capacity, load, lead_time = 10, 12, {"distribution": "fixed", "mean": 30}
    terms = [load**count / math.factorial(count) for count in range(capacity + 1)]
    document = build_pool(capacity, a={"arrival_rate": load, "lead_time": lead_time})
    results = sliceward.run(document, ["greedy"], replications=8, requests=40_000)
    assert_estimates(results["policies"]["greedy"]["acceptance"], 1 - terms[-1] / sum(terms))


def test_random_failures_match_the_availability_of_a_series_system(tmp_path):
    """A slice between two pinned nodes needs both and their link, and is dropped at the first of their failures."""
    topology = {"nodes": [{"id": "a"}, {"id": "b"}], "edges": [{"source": "a", "target": "b"}]}
    (tmp_path / "network.json").write_text(json.dumps(topology))
    network = {
        "topology": str(tmp_path / "network.json"),
        "link": {"bandwidth": 100},
        "tiers": {"all": {"capacity": {"cpu": 100}}},
        "failures": {
            "nodes": {"mean_time_between": 8, "mean_time_to_repair": 2},
            "links": {"mean_time_between": 4, "mean_time_to_repair": 0.5},
        },
    }
    slices = {
        "arrival_rate": 2,
        "duration": 1.5,
        "functions": [{"name": node, "node": node, "demand": {"cpu": 1}} for node in "ab"],
        "links": [{"between": ["a", "b"], "bandwidth": 1}],
    }
    scenario, acceptance, dropped_shares = (
        sliceward.load({"network": network, "slices": {"s": slices}}),
        [],
        [],
    )
    for rng in np.random.default_rng(0).spawn(16):
        policy = create_greedy_policy(scenario)
        engine = Engine(scenario, policy.action_spec)
        engine.start_failures(rng.spawn(1)[0])
        for batch in SyntheticStream(scenario, rng).iterate_batches(2000):
            engine.run_batch(batch, policy)
        statistics = engine.state.statistics
        acceptance.append(statistics.outcomes[0, ADMITTED] / 2000)
        dropped_shares.append(statistics.dropped[0] / statistics.outcomes[0, ADMITTED])
    failure_rate = 2 / 8 + 1 / 4
    for values, expected in (
        (acceptance, (8 / 10) ** 2 * 4 / 4.5),
        (dropped_shares, failure_rate / (failure_rate + 1 / 1.5)),
    ):
        assert_estimates({"mean": np.mean(values), "values": values}, expected)


def test_an_outage_does_not_drop_a_cancelled_reservation(tmp_path):
    document = build_pool(1, a={"fee": 5, "penalty": 50})
    document["outages"] = [{"node": "pool", "start": 9, "duration": 4}]
    lines = ["arrival,start,end,class,status", "0,10,1,a,ended"]
    scenario = load_trace_scenario(tmp_path, document, lines)
    assert run_with_log(scenario, create_greedy_policy(scenario))[1]["profit"] == 5


def test_a_traces_offered_load_counts_from_the_starts(tmp_path):
    lines = ["arrival,start,duration,class", *(f"0,{100 + hour},1,a" for hour in range(11))]
    scenario = load_trace_scenario(tmp_path, build_pool(2, a={"fee": 1}), lines)
    assert list(describe_scenario(scenario)["offered_load"].values()) == [pytest.approx(1 / 2)]
