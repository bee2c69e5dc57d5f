"""The service validates requests as a trace does, and its export loads with the served scenario."""

import json

import pytest
from harness import build_pool

import sliceward
from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.trace import RequestStatus

TWO_FUNCTIONS = [{"name": "f", "demand": {"cpu": 1}}, {"name": "g", "demand": {"cpu": 2}}]
LINK = {"between": ["f", "g"], "bandwidth": 1}


@pytest.fixture
def sparse_scenario(tmp_path):
    """A network that states no latency, and a gpu only in its core."""
    nodes = [{"id": "mast", "tier": "edge"}, {"id": "hub", "tier": "core"}]
    edges = [{"source": "mast", "target": "hub", "bandwidth": 5}]
    (tmp_path / "net.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
    tiers = {"edge": {"capacity": {"cpu": 9}}, "core": {"capacity": {"cpu": 9, "gpu": 9}}}
    functions = {"a": {}, "near": {"tier": "edge", "at_site": True}, "far": {"tier": "core"}}
    slices = {
        name: {"arrival_rate": 1, "duration": 1, "functions": [TWO_FUNCTIONS[0] | function]}
        for name, function in functions.items()
    }
    return {"network": {"topology": str(tmp_path / "net.json"), "tiers": tiers}, "slices": slices}


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"class": "near", "site": "hub"}, "'hub' is in tier 'core', but the function there needs 'edge'"),
        ({"functions": TWO_FUNCTIONS, "links": [LINK | {"max_latency": 1}]}, "set network.link.latency"),
        ({"functions": [{"name": "f", "demand": {"gpu": 1}}]}, "set network.tiers.edge.capacity.gpu"),
        ({"gpu": 1}, "set network.tiers.edge.capacity.gpu"),
        ({"functions": [{"name": "f", "node": "hut"}]}, "no node has that id or unique label"),
        ({"functions": [{"name": "f", "node": "mast", "demand": {"gpu": 1}}]}, "tiers.edge.capacity.gpu"),
    ],
)
def test_a_request_that_is_invalid_in_a_trace_gets_422(
    start_service, sparse_scenario, tmp_path, terms, message
):
    api, body = start_service(sparse_scenario), {"id": "x", "class": "a"} | terms
    for path in ("/v1/slices", "/v1/quotes"):
        response = api.post(path, json=body)
        assert response.status_code == 422
        assert message in response.json()["detail"]
    assert api.request_slice("x").status_code == 201

    (log := tmp_path / "log.jsonl").write_text(json.dumps(body | {"arrival": 0, "duration": 1}))
    with pytest.raises(sliceward.InputError, match=message):
        sliceward.load(sparse_scenario, {"trace.file": log})


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_pins_survive_a_restart_and_the_export(start_service, sparse_scenario, tmp_path, format):
    functions = [{"name": "f", "demand": {"cpu": 1}}, {"name": "g", "node": "mast", "demand": {"cpu": 5}}]
    terms = {"functions": functions, "links": [LINK]}
    assert start_service(sparse_scenario).request_slice("x", **terms).json()["nodes"] == {
        "f": "hub",
        "g": "mast",
    }
    api = start_service(sparse_scenario)
    assert api.request_slice("y", **terms).json()["reason"] == "capacity"
    exported = load_exported_trace(api, sparse_scenario, tmp_path, format)
    assert exported.trace.custom_graphs == (RequestGraph.parse_table(terms),)


def load_exported_trace(api, scenario, directory, format):
    (file := directory / f"export.{format}").write_bytes(api.get(f"/v1/trace?format={format}").content)
    return sliceward.load(scenario, {"trace.file": file})


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_the_export_ignores_the_scenarios_trace_format_settings(start_service, clock, tmp_path, format):
    (tmp_path / "log.csv").write_text("from;to;kind;cores;status\n0;1,5;a;1;Running\n")
    trace = {
        "file": str(tmp_path / "log.csv"),
        "columns": {"arrival": "from", "end": "to", "class": "kind", "cpu": "cores", "status": ""},
        "statuses": {"active": "ended"},
        "time_unit": "second",
        "decimal": ",",
        "date_order": "mdy",
        "sheet": "orders",
        "rejected_durations": "drawn",
    }
    scenario = build_pool(1, a={}) | {"trace": trace}
    api = start_service(scenario)
    api.request_slice("ran", duration=1.125, cpu=0.75)
    api.request_slice("rejected", duration=0.001)
    clock.advance_hours(2)
    api.request_slice("running", duration=3)
    exported_trace = load_exported_trace(api, scenario, tmp_path, format).trace
    assert (exported_trace.duration / float(exported_trace.ticks_per_unit)).tolist() == [1.125, 0.001, 3]
    assert exported_trace.status.tolist() == [
        RequestStatus.ENDED,
        RequestStatus.REJECTED,
        RequestStatus.ACTIVE,
    ]
    assert exported_trace.demand["cpu"][0] == 0.75


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_the_export_keeps_custom_graphs_and_loads_with_the_served_network(
    start_service, sparse_scenario, tmp_path, format
):
    api = start_service(sparse_scenario)
    for id, terms in enumerate(
        [{"links": []}, {"class": "far", "gpu": 2}, {"functions": TWO_FUNCTIONS, "links": [LINK]}]
    ):
        assert api.request_slice(id, duration=1, **terms).status_code == 201
    exported_trace = load_exported_trace(api, sparse_scenario, tmp_path, format).trace
    assert exported_trace.custom_graphs == (
        RequestGraph.parse_table({"functions": TWO_FUNCTIONS, "links": [LINK]}),
    )
    assert (exported_trace.custom_graph_index.tolist(), exported_trace.demand["gpu"][1]) == ([-1, -1, 0], 2)
