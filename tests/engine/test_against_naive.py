"""The engine agrees with the naive model on every request and every metric."""

import math
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import naive
import numpy as np
import pytest
from harness import flatten_dict, generate_random_table, run_with_log
from naive_metrics import compute_metrics
from random_cases import generate_case

import sliceward
from sliceward.engine.actions import ActionSpec
from sliceward.engine.workload.streams import SyntheticStream
from sliceward.engine.workload.timescales import compute_warm_up
from sliceward.policies.constant import create_greedy_policy

PLACERS = ("first-fit", "node-rank", "compact")


def build_model_placer(model, placer, log):
    """`compact` is a search, so its placements are verified and adopted. The others are predicted."""
    if placer != "compact":
        return lambda request: model.network.place_request(request, placer)
    logged = {line["id"]: line for line in log}

    def replay_placement(request):
        line = logged[request.id]
        if line["accepted"]:
            return line["nodes"], line["paths"]
        assert line["reason"] in ("capacity", "route")
        assert len(request.functions) > 1, "a single function that passed the precheck was not placed"
        return line["reason"]

    return replay_placement


def iterate_policies(case, placer, rng):
    """Each policy, with its equivalent options for the naive model."""
    action_spec = replace(ActionSpec.from_scenario(case.scenario), placement=placer)
    classes = len(case.document["slices"])
    yield replace(create_greedy_policy(case.scenario), action_spec=action_spec), {}
    policy, accepts = generate_random_table(rng, action_spec, classes)
    yield policy, {"accepts": lambda counts, index: accepts.get((*counts, index), 1)}
    if case.document["admission"]["window"]:
        weights = np.vstack([np.ones(classes), rng.choice([0, 0.25, 0.5, 0.7, 1], (4, classes))])
        policy, actions = generate_random_table(rng, replace(action_spec, weights=weights), classes)
        yield policy, {"weights": lambda counts: weights[actions.get(counts, 0)]}


def assert_matches_model(log, metrics, decisions, expected):
    for line, decision in zip(log, decisions, strict=True):
        request, accepted = decision.request, decision.reason is None
        exact_fields = {
            "id": request.id,
            "class": request.name,
            "accepted": accepted,
            "reason": decision.reason,
        }
        exact_fields |= {"nodes": decision.nodes or {}, "paths": decision.paths or []}
        assert {key: line[key] for key in exact_fields} == exact_fields
        approximate_fields = {
            "arrival": request.arrival,
            "duration": request.duration,
            "profit": decision.profit,
        }
        for key, value in (approximate_fields | ({"start": decision.start} if accepted else {})).items():
            assert math.isclose(line[key], value, rel_tol=1e-9, abs_tol=1e-9), (key, line)
    measured, expected = flatten_dict(metrics), flatten_dict(expected)
    assert {key: measured[key] for key in expected} == pytest.approx(expected, 1e-9, 1e-9, nan_ok=True)


def check_trace(case, placer, rng):
    """Return the count of each rejection reason."""
    scenario_placer, split, reasons = case.document["admission"]["placement"], case.training, Counter()
    training_log = []
    if scenario_placer == "compact" and split:
        whole = sliceward.load(case.document, {"trace.train": 0})
        vars(whole)["training_trace"] = case.scenario.training_trace  # from which `compact` chooses to pack
        training_log, _ = run_with_log(whole, create_greedy_policy(whole))
    for policy, model_options in iterate_policies(case, placer, rng):
        log, metrics = run_with_log(case.scenario, policy)
        model, start_time = case.build_model(), case.requests[split].arrival
        model.run_requests(case.requests[:split], build_model_placer(model, scenario_placer, training_log))
        measured_from = max(start_time, model.now)
        decisions = model.run_requests(
            case.requests[split:], build_model_placer(model, placer, log), **model_options
        )
        assert_matches_model(
            log, metrics, decisions, compute_metrics(model, decisions, start_time, measured_from)
        )
        reasons.update(decision.reason for decision in decisions)
    return reasons


@pytest.mark.parametrize("seed", range(12))
def test_pool_matches_the_model_on_a_trace(seed, tmp_path):
    check_trace(generate_case(seed, tmp_path, pool=True), "first-fit", np.random.default_rng(seed))


@pytest.mark.parametrize(("pinned", "case_count"), [(0, 12), (0.5, 6)])
@pytest.mark.parametrize("scenario_placer", PLACERS)
def test_networks_match_the_model_on_a_trace(scenario_placer, pinned, case_count, tmp_path):
    reasons = Counter()
    for number in range(case_count):
        case = generate_case(f"{scenario_placer} {number}", tmp_path, placer=scenario_placer, pinned=pinned)
        for placer in dict.fromkeys([scenario_placer, PLACERS[number % 3]]):
            reasons += check_trace(case, placer, np.random.default_rng(number))
    assert reasons.keys() == {None, "policy", "quota", "capacity", "route"}


def iterate_generated_rows(scenario, seed, **limits):
    per_unit, classes = scenario.ticks_per_unit, list(scenario.classes)
    for batch in SyntheticStream(scenario, np.random.default_rng(seed)).iterate_batches(**limits):
        for row in range(len(batch)):
            yield {
                "arrival": Fraction(batch.arrival[row]) / per_unit,
                "duration": Fraction(batch.duration[row]) / per_unit,
                "class": classes[batch.slice_class[row]],
                "site": scenario.network.nodes[batch.site[row]],
            }


@pytest.mark.parametrize("seed", range(12))
def test_generated_demand_matches_the_model_after_the_warm_up(seed, tmp_path):
    case, scored = generate_case(seed, tmp_path, pool=seed % 3 == 0, trace=False), 60
    scenario, placer = case.scenario, case.document["admission"]["placement"]
    start_time = scenario.convert_to_ticks(compute_warm_up(scenario))
    start_time = math.ceil(start_time) if scenario.admission.window else start_time
    discarded = len(list(iterate_generated_rows(scenario, seed, until=start_time)))
    rows = enumerate(iterate_generated_rows(scenario, seed, count=discarded + scored), -discarded)
    requests = naive.parse_requests(case.document, [row | {"id": str(number)} for number, row in rows])
    start_time = Fraction(start_time) / scenario.ticks_per_unit
    for policy, model_options in iterate_policies(case, placer, np.random.default_rng(seed)):
        log, metrics = run_with_log(scenario, policy, scored, seed)
        model = case.build_model()
        decisions = model.run_requests(requests, build_model_placer(model, placer, log), **model_options)[
            discarded:
        ]
        assert_matches_model(
            log, metrics, decisions, compute_metrics(model, decisions, start_time, start_time)
        )
