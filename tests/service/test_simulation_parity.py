"""The service and the simulator make the same decisions."""

import csv
import io
import json
from itertools import groupby

import numpy as np
import pytest
from harness import build_pool, run_with_log
from prometheus_client.parser import text_string_to_metric_families

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.registry import resolve_algorithms
from sliceward.policies.serialization import save_policy
from sliceward.service import limits
from sliceward.service.clock import format_timestamp
from sliceward.service.request import SliceRequest

CUSTOM_GRAPH = {
    "functions": [{"name": "u", "demand": {"cpu": 30}, "at_site": True}, {"name": "v", "demand": {"cpu": 9}}],
    "links": [{"between": ["u", "v"], "bandwidth": 20}],
}


def simulate_trace(name, overrides, policy, trace, directory):
    """Return the decision log of `run` on `trace`."""
    scenario = sliceward.load(name, overrides | {"trace.file": str(trace), "trace.train": 0})
    sliceward.run(scenario, {"p": policy}, replications=1, out=directory, decisions=True)
    return [json.loads(line) for line in (directory / "decisions/p.jsonl").read_text().splitlines()]


def generate_requests(scenario, start, count):
    """Yield (arrival, body). Times lie on a coarse grid, so that arrivals, ends and windows often tie."""
    rng, classes = np.random.default_rng(0), list(scenario.classes)
    step, ticks_per_unit = (1 / 40, 3600e6) if scenario.network.is_pool else (1 / 4, 60e6)
    steps = np.sort(rng.integers(count / scenario.mean_rates.sum() / step, size=count))
    for number, position in enumerate(steps.tolist()):
        class_index = rng.integers(len(classes))
        duration = step * np.ceil(rng.exponential(scenario.mean_durations[class_index]) / step)
        custom_demand = (
            {"cpu": 3}
            if scenario.network.is_pool
            else CUSTOM_GRAPH | {"site": rng.choice(scenario.network.nodes)}
        )
        override = [{}, {}, {}, {"fee": 2.5}, {"price": 90}, {"scale": 1.5}, custom_demand][rng.integers(7)]
        body = {"id": f"r{number}", "class": classes[class_index], "duration": duration, **override}
        yield start + round(position * step * ticks_per_unit), body


@pytest.mark.parametrize(
    ("name", "overrides", "policy"),
    [
        ("pool-large", {}, "planner"),
        ("pool-mixed", {"admission.duration_known": True}, "planner"),
        ("pool-large", {"admission.window": 0.1}, "q-learning"),
        ("core16", {}, "planner"),
        ("core16", {"admission.window": 0}, "nr"),
    ],
)
def test_served_decisions_equal_simulated_decisions(start_service, clock, tmp_path, name, overrides, policy):
    scenario = sliceward.load(name, overrides | {"policies.planner.budget": 0.02})
    trained_policy = (
        resolve_algorithms(scenario, policy)[policy].train(scenario, TrainingContext(steps=2000)).policy
    )
    save_policy(policy_path := tmp_path / "trained.policy", trained_policy, scenario)
    requests = list(generate_requests(scenario, clock.now, 400))
    log = tmp_path / "log.jsonl"
    log.write_text(
        "".join(
            json.dumps(body | {"arrival": format_timestamp(time), "duration_known": True}) + "\n"
            for time, body in requests
        )
    )

    for batch_index, (clock.now, batch) in enumerate(groupby(requests, lambda request: request[0])):
        if batch_index % 67 == 0:
            api = start_service(scenario, policy_path)
        bodies = [body for _, body in batch]
        if batch_index % 9 == 0:
            api.post("/v1/quotes", json=bodies[0])
        api.service.execute_batch([SliceRequest.parse_table(body) for body in bodies[:-1]])
        api.post("/v1/slices", json=bodies[-1])
    clock.advance_hours(1000)
    served = api.get("/v1/slices?limit=1000").json()["slices"]
    (tmp_path / "served.jsonl").write_bytes(api.get("/v1/trace?format=jsonl").content)

    simulated = simulate_trace(name, overrides, policy_path, log, tmp_path / "run")
    assert 50 < sum(decision["accepted"] for decision in simulated) < 360
    for served_decision, simulated_decision in zip(served, simulated, strict=True):
        for key in ("id", "reason", "nodes", "paths", "extras"):
            assert served_decision[key] == simulated_decision[key]
        for key in ("profit", "earns", "displaces"):
            assert served_decision[key] == (
                pytest.approx(simulated_decision[key], rel=1e-12) if key in simulated_decision else None
            )
    assert api.get_state()["profit"] == pytest.approx(sum(decision["profit"] for decision in simulated))
    assert {usage["used"] for usage in api.get_state()["resources"].values()} == {0}
    export_overrides = overrides | {"trace.file": str(tmp_path / "served.jsonl"), "trace.train": 0}
    assert run_with_log(sliceward.load(name, export_overrides), trained_policy)[0] == simulated


def test_the_csv_export_round_trips_and_escapes_formulas(start_service, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PAGE_SIZE", 2)
    scenario = build_pool(2, a={"price": 1})
    api = start_service(scenario)
    assert api.get("/v1/trace").text.startswith("id,arrival,class,status,duration")
    api.request_slice('a,"b"', duration=9, fee=0.5)
    api.request_slice("=1+1", tenant=" @SUM(A1)", cpu=0.5)
    api.request_slice("full")
    clock.advance_hours(0.25)
    api.delete('/v1/slices/a,"b"')
    api.request_slice("brief", duration=1e-7, scale=1.5)
    clock.advance_hours(1)
    api.request_slice("last", duration=5)
    trace = api.get("/v1/trace").text
    rows = list(csv.DictReader(io.StringIO(trace)))
    assert [row["status"] for row in rows] == ["ended", "active", "rejected", "ended", "active"]
    assert (rows[1]["id"], rows[1]["tenant"]) == ("'=1+1", "' @SUM(A1)")

    (tmp_path / "trace.csv").write_text(trace, newline="")
    decisions = simulate_trace(scenario, {}, "greedy", tmp_path / "trace.csv", tmp_path / "run")
    assert [decision["reason"] for decision in decisions] == [None, None, "capacity", None, None]
    trace_scenario = sliceward.load(scenario, {"trace.file": str(tmp_path / "trace.csv")})
    assert sliceward.fit(trace_scenario).scenario.mean_rates.sum() == pytest.approx(4 / 1.25, rel=0.3)
    assert (decisions[0]["id"], decisions[0]["profit"]) == ('a,"b"', api.get_slice('a,"b"')["profit"])


def test_metrics_agree_with_the_state(start_service):
    class_name = 'a"} 1\n#\\'
    api = start_service(build_pool(2, **{class_name: {"fee": 3}}))
    for id in "xyz":
        api.request_slice(id, class_name)
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(api.get("/metrics").text)
        for sample in family.samples
    }
    assert (
        samples["sliceward_decisions_total", class_name, "admitted"]
        == samples["sliceward_active", class_name]
        == 2
    )
    assert (
        samples["sliceward_decisions_total", class_name, "capacity"],
        samples["sliceward_profit", class_name],
    ) == (1, 6)
    assert samples["sliceward_resource_used", "cpu"] == 2
