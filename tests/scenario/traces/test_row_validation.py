"""Custom graphs, sites and resource columns, which are validated against the network."""

import json

import pytest
from trace_logs import HEADER, SLICES, TWO_FUNCTIONS, format_json_lines

from sliceward.errors import InputError
from sliceward.scenario.feasibility import can_have_oversized_rows
from sliceward.scenario.trace import NO_SITE


@pytest.fixture
def build_network_document(tmp_path):
    def build_network_document(function, edge=None, core=None, **slices):
        nodes = [
            {"id": "mast", "tier": "edge", "cpu": 4, "latitude": 50, **(edge or {})},
            {"id": "hub", "tier": "core", "cpu": 9, "latitude": 51, **(core or {})},
        ]
        edges = [{"source": "mast", "target": "hub"}]
        (tmp_path / "net.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
        return {
            "network": {"topology": str(tmp_path / "net.json"), "tiers": {"edge": {}, "core": {}}},
            "slices": {"a": {"functions": [{"name": "f", "demand": {"cpu": 1}, **function}], **slices}},
        }

    return build_network_document


def test_equal_custom_graphs_are_deduplicated(read_trace):
    reordered = [{"demand": {"cpu": 1.0}, "name": "a"}, TWO_FUNCTIONS[1]]
    graphs = [
        {"functions": TWO_FUNCTIONS},
        {},
        {"functions": TWO_FUNCTIONS[:1]},
        {"functions": reordered, "links": []},
    ]
    rows = [{"arrival": -n % 4, "duration": 1, "class": "embb", **graph} for n, graph in enumerate(graphs)]
    trace = read_trace(format_json_lines(rows), "log.jsonl")
    assert [len(graph.functions) for graph in trace.custom_graphs] == [2, 1]
    assert trace.custom_graph_index.tolist() == [0, 0, 1, -1]


def test_site_column_is_parsed_and_required_for_at_site_functions(read_trace, get_load_error):
    options = {
        "slices": {**SLICES, "edge": {"functions": [{**TWO_FUNCTIONS[0], "at_site": True}]}},
        "network": True,
    }
    text = "arrival,duration,class,site\n1,1,embb,\n2,1,edge, South\n"
    assert read_trace(text, **options).site.tolist() == [NO_SITE, 1]
    assert "line 4, column 'site': is missing" in get_load_error(text + "3,1,edge,\n", **options)
    assert "line 2, column 'site': is missing" in get_load_error(HEADER + "3,1,edge\n", **options)
    assert "unknown site 'nort'; did you mean 'north'?" in get_load_error(text + "3,1,edge,nort\n", **options)


def test_site_in_wrong_tier_is_rejected(load_with_overrides, build_network_document):
    lines = ["arrival,duration,class,site", "0,1,a,mast", "1,1,a,hub"]
    with pytest.raises(InputError, match=r"line 3, column 'site': 'hub' is in tier 'core', .* needs 'edge'"):
        load_with_overrides(lines, build_network_document({"at_site": True, "tier": "edge"}))
    assert load_with_overrides(lines, build_network_document({"at_site": True})).trace.site.tolist() == [0, 1]


def test_sites_without_at_site_function_add_note(load_with_overrides, build_network_document):
    notes = load_with_overrides(
        ["arrival,duration,class", "0,1,a"], build_network_document({}, sites=["mast"])
    ).notes
    assert any("sites of class 'a' have no effect" in note for note in notes)


def test_resource_column_adds_resource_to_network(load_with_overrides, build_network_document):
    lines = ["arrival,duration,class,GPU,latitude", "0,1,a,2,48"]
    scenario = load_with_overrides(lines, build_network_document({"tier": "core"}, core={"gpu": 8}))
    assert scenario.network.resources == ("cpu", "gpu")
    assert scenario.trace.demand["gpu"].tolist() == [2]
    any_tier = build_network_document({}, core={"gpu": 8})
    expected = r"line 2, column 'GPU': .* has no 'gpu'; set network.tiers.edge.capacity.gpu"
    with pytest.raises(InputError, match=expected):
        load_with_overrides(lines, any_tier)
    assert len(load_with_overrides([lines[0], "0,1,a,0,48", "0,1,a,,48"], any_tier).trace) == 2


@pytest.mark.parametrize(
    ("cells", "expected"), [(",", False), ("1,0.5", False), ("1.5,", True), (",1.5", True)]
)
def test_only_large_scale_or_demand_triggers_oversized_row_check(load_with_overrides, cells, expected):
    scenario = load_with_overrides(["arrival,duration,class,scale,cpu", "0,1,a,,", f"1,1,a,{cells}"])
    assert can_have_oversized_rows(scenario, scenario.trace) == expected
