"""The decision log, audited with nothing but the network's capacities."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from operator import itemgetter

import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from random_cases import generate_case
from random_schedules import generate_scheduled_case

import sliceward
from sliceward.policies.constant import create_greedy_policy


def compute_usage(placement):
    """Return the amounts by (node, resource), and by a link's set of nodes."""
    usage = Counter()
    for node, demand in placement["node_demand"].items():
        usage.update({(node, resource): amount for resource, amount in demand.items()})
    for path, bandwidth in zip(placement["paths"], placement["path_bandwidth"], strict=True):
        for hop in pairwise(path):
            usage[frozenset(hop)] += bandwidth
    return +usage


@pytest.mark.parametrize("seed", range(3))
def test_site_and_demand_match_the_request(seed, tmp_path):
    case = generate_case(seed, tmp_path, placer="first-fit")
    scenario = sliceward.load(case.document, {"trace.train": 0})
    log, _ = run_with_log(scenario, create_greedy_policy(scenario))
    model = case.build_model()
    for line, request in zip(log, case.requests, strict=True):
        assert line["site"] == request.site
        assert sum(line["demand"].values()) == pytest.approx(float(request.demands.total()))
        if line["accepted"]:
            expected = model.network.verify_placement(request, line["nodes"], line["paths"])
            assert compute_usage(line) == pytest.approx({k: float(v) for k, v in (+expected).items()})


def iterate_holdings(line):
    """Yield the start, end and usage of each placement that a slice has held."""
    end, placements = line.get("end", line["start"] + line["duration"]), [line, *line.get("moves", [])]
    times = [line["start"], *(max(move["time"], line["start"]) for move in placements[1:]), end]
    for placement, (start, stop) in zip(placements, pairwise(times), strict=True):
        if round(start, 9) < round(min(stop, end), 9):
            yield round(start, 9), round(min(stop, end), 9), compute_usage(placement)


def assert_within_capacity(case, log):
    capacity, changes = case.build_model().network.capacity, defaultdict(Counter)
    for line in filter(itemgetter("accepted"), log):
        for start, end, usage in iterate_holdings(line):
            changes[start].update(usage)
            changes[end].subtract(usage)
    usage = Counter()
    for time in sorted(changes):
        usage.update(changes[time])
        down = [
            outage.get("node") or frozenset(outage["link"])
            for outage in case.document["outages"]
            if round(outage["start"], 9) <= time < round(outage["start"] + outage["duration"], 9)
        ]
        for element, amount in usage.items():
            is_down = element in down or any(node in down for node in element)
            assert amount <= (0 if is_down else capacity[element]) + 1e-9, (time, element)


def test_moves_and_ends_keep_within_capacity_at_every_instant(tmp_path):
    seen = Counter()
    for seed in range(10):
        case = generate_scheduled_case(seed, tmp_path, placer="first-fit")
        scenario = sliceward.load(case.document, {"trace.train": 0})
        log, _ = run_with_log(scenario, create_greedy_policy(scenario))
        assert len(log) == len(case.rows)
        assert_within_capacity(case, log)
        seen.update(key for line in log for key in line)
    assert min(seen[key] for key in ("moves", "end_reason", "preempted_by", "requested_start")) > 0


@pytest.mark.parametrize("trace", [True, False])
def test_the_log_sums_to_the_metrics(trace, tmp_path):
    unscored_count = 0
    for seed in range(10):
        case = generate_scheduled_case(seed, tmp_path, trace=trace, pool=seed % 3 == 0, placer="first-fit")
        if not trace and case.topology:
            case.document["network"]["failures"] = {
                "nodes": {"mean_time_between": 20, "mean_time_to_repair": 1}
            }
        log, metrics = run_with_log(case.scenario, create_greedy_policy(case.scenario), 100, seed)
        assert len({line["id"] for line in log}) == len(log)
        unscored_count += sum("scored" in line for line in log)
        for name, spec in case.scenario.classes.items():
            lines = [line for line in log if line["class"] == name]
            ends = Counter(line.get("end_reason") for line in lines)
            expected = {
                "profit": math.fsum(line["profit"] for line in lines),
                "moved": sum(len(line.get("moves", [])) for line in lines),
                "preempted": ends["preempted"],
                "dropped": ends["dropped"],
                "penalties": spec.penalty * (ends["preempted"] + ends["dropped"])
                + spec.rejection_penalty * sum(not line["accepted"] for line in lines),
            }
            assert {key: metrics["classes"][name].get(key, 0) for key in expected} == pytest.approx(
                expected, abs=1e-9
            )
        for key in expected:
            assert sum(metrics["time_series"].get(key, [])) == pytest.approx(metrics.get(key, 0), abs=1e-9)
        if trace:
            assert sum(metrics["blocks"]["profit"]) == pytest.approx(metrics["profit"], abs=1e-9)
    assert unscored_count > 0


def test_a_line_shows_its_preemption_and_an_outage_after_the_last_request(tmp_path):
    basic, urgent = {"price": 1, "preemptible": True, "penalty": 5}, {"priority": 1, "always_admit": True}
    document = build_pool(1, basic=basic, urgent=urgent) | {
        "outages": [{"node": "pool", "start": 22, "duration": 1}]
    }
    lines = ["id,class,arrival,start,duration", "a,basic,0,1,10", "b,urgent,4,4,2", "c,basic,7,20,5"]
    scenario = load_trace_scenario(tmp_path, document, lines, {"admission.duration_known": True})
    (first, second, third), metrics = run_with_log(scenario, create_greedy_policy(scenario))
    assert first == first | {
        "start": 1,
        "end": 4,
        "end_reason": "preempted",
        "preempted_by": "b",
        "profit": 3 - 5,
    }
    assert second.keys().isdisjoint(("end", "requested_start"))
    assert third == third | {"requested_start": 20, "end": 22, "end_reason": "dropped", "profit": 2 - 5}
    assert (metrics["profit"], metrics["utilization"]) == (-4, pytest.approx(5 / 7))
