"""Building a Network from graph files: formats, links, tiers, capacities and overrides."""

import json
import math
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import topohub
from hypothesis import given, settings
from hypothesis import strategies as st

from sliceward.errors import InputError
from sliceward.scenario import limits, load
from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.schema import NetworkSpec
from sliceward.scenario.topologies import build_network

MS_PER_DEGREE = 2 * math.pi * 6371 / 360 / 200
CPU = {"capacity": {"cpu": 10}}

# One network in every format: three nodes along a meridian, with the first link doubled.
GML = """# graph [ in a comment
Creator "a graph [ editor" graph [
  node [ id 7 label "Zürich" Longitude 8 Latitude 47 ]
  node [ id 3 label "K&#246;ln" Longitude 8 Latitude 50 ]
  node [ id 5 Longitude 8 Latitude 51 ]
  edge [ source 7 target 3 LinkSpeedRaw 1e+07 ]
  edge [ source 7 target 3 bandwidth "2.5" ]
  edge [ source 5 target 3 bandwidth 4 ]
  edge [ source 5 target 5 ]
]"""
GRAPHML = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
  <key id="n" for="node" attr.name="label"><default/></key>
  <key id="x" for="node" attr.name="lon" attr.type="double"><default>8</default></key>
  <key id="y" for="node" attr.name="lat" attr.type="double"/>
  <key id="b" for="edge" attr.name="bandwidth" attr.type="double"><default>4</default></key>
  <graph edgedefault="undirected">
    <node id="7"><data key="n">Zürich</data><data key="y">47</data></node>
    <node id="3"><data key="n">Köln</data><data key="y">50</data></node>
    <node id="5"><data key="y">51</data></node>
    <edge source="7" target="3"><data key="b">10</data></edge>
    <edge id="0" source="3" target="7"><data key="b">2.5</data></edge>
    <edge source="5" target="3"/>
  </graph>
</graphml>"""
JSON = """{"multigraph": false, "nodes": [
  {"id": 7, "name": "Zürich", "pos": [8, 47]}, {"id": 3, "label": "Köln", "pos": [8, 50]},
  {"id": "5", "pos": [8, 51]}], "edges": [
  {"source": 7, "target": 3, "bandwidth": 10}, {"source": "3", "target": 7.0, "bandwidth": "2.5"},
  {"source": 5, "target": 3, "bandwidth": 4, "latency": null}]}"""
SNDLIB = """<network xmlns="http://sndlib.zib.de/network" version="1.0"><networkStructure>
<nodes coordinatesType="geographical">
  <node id="7"><coordinates><x>8</x><y>47</y></coordinates></node>
  <node id="3"><coordinates><x>8</x><y>50</y></coordinates></node>
  <node id="5"><coordinates><x>8</x><y>51</y></coordinates></node>
</nodes><links>
  <link id="a"><source>7</source><target>3</target>
    <preInstalledModule><capacity>12.5</capacity><cost>0</cost></preInstalledModule></link>
  <link id="b"><source>3</source><target>7</target>
    <preInstalledModule><capacity>12.5</capacity><cost>0</cost></preInstalledModule></link>
  <link id="c"><source>5</source><target>3</target>
    <preInstalledModule><capacity>4</capacity></preInstalledModule>
    <additionalModules><addModule><capacity>622</capacity></addModule></additionalModules></link>
</links></networkStructure>
<demands><demand id="d"><source>7</source><target>5</target></demand></demands></network>"""
SAMPLES = {
    "net.gml": GML,
    "mac.gml": GML.replace("\n", "\r"),
    "net.graphml": GRAPHML,
    "plain.xml": GRAPHML.replace(' xmlns="http://graphml.graphdrawing.org/xmlns"', ""),
    "net.json": JSON,
    "links.json": JSON.replace('"edges"', '"links"'),
    "sndlib.xml": SNDLIB,
}


def format_node_link(nodes, edges=(), **graph_keys):
    """Return node-link JSON. `nodes` maps ids to attributes; an edge is two ids and, optionally, attributes."""
    return json.dumps(
        {
            "nodes": [{"id": name, **attributes} for name, attributes in nodes.items()],
            "edges": [{"source": a, "target": b, **dict(*attributes)} for a, b, *attributes in edges],
            **graph_keys,
        }
    )


def format_two_nodes(*edges, **graph_keys):
    return format_node_link(
        {"a": {}, "b": {}}, [(*ends, attributes) for ends, attributes in edges], **graph_keys
    )


def format_four_nodes(**attributes):
    """Return a graph with degrees a 1, b 2, c 2, d 3. Parallel links and self-loops do not count."""
    return format_node_link(
        {n: attributes.get(n, {}) for n in "abcd"}, ["ad", "ad", "ad", "aa", "bc", "bd", "cd"]
    )


def build_single_function(tier=None, **demand):
    return RequestGraph.parse_table({"functions": [{"name": "f", "tier": tier, "demand": demand}]})


def build_chain(group=None, **link):
    functions = [{"name": name, "group": group} for name in "fg"]
    links = [{"between": ["f", "g"], "bandwidth": 1, **link}]
    return RequestGraph.parse_table({"functions": functions, "links": links})


def list_node_tiers(network):
    return [network.tiers[tier] for tier in network.tier_of]


@pytest.fixture
def notes():
    return []


@pytest.fixture
def load_network(tmp_path, notes):
    def load_network(content, *graphs, name="net.json", priced=(), **spec):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        spec = NetworkSpec.parse_table({"topology": name, "tiers": {"all": CPU}, **spec})
        return build_network(spec, tmp_path, graphs, priced, notes)

    return load_network


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("is_windows", [False, True])
def test_every_format_gives_the_same_network(load_network, name, is_windows):
    content = "\ufeff" + SAMPLES[name].replace("\n", "\r\n") if is_windows else SAMPLES[name]
    network = load_network(content, build_chain(max_latency=5), name=name.upper() if is_windows else name)
    assert network.nodes == ("7", "3", "5")
    assert network.links.tolist() == [[0, 1], [1, 2]]
    assert network.bandwidth.tolist() == [12.5, 4]
    assert network.latency == pytest.approx([3 * MS_PER_DEGREE, MS_PER_DEGREE])
    assert network.positions.tolist() == [[8, 47], [8, 50], [8, 51]]
    if name != "sndlib.xml":
        assert (network.get_node_index("Zürich"), network.get_node_index("Köln")) == (0, 1)


@pytest.mark.parametrize(("name", "write"), [("net.gml", nx.write_gml), ("net.graphml", nx.write_graphml)])
def test_networkx_digraph_files_load_as_undirected_links(load_network, tmp_path, name, write):
    graph = nx.DiGraph()
    graph.add_edges_from(["ab", "ba", "cb"], bandwidth=1e-7)
    write(graph, tmp_path / name)
    network = load_network(None, name=name)
    assert [network.get_node_index(node) for node in "abc"] == [0, 1, 2]
    assert network.bandwidth.tolist() == [1e-7, 1e-7]


def test_ids_shadow_labels_and_duplicate_labels_are_not_indexed(load_network):
    content = format_node_link(
        {"a": {"label": "b"}, "b": {"label": "x"}, "c": {"label": "x"}, "d": {"label": 9}}
    )
    assert load_network(content).node_index == {"a": 0, "b": 1, "c": 2, "d": 3, "9": 3}
    with pytest.raises(InputError, match="2 nodes are labelled 'x'; use an id"):
        load_network(content, nodes={"x": {"cpu": 1}})


def test_parallel_links_sum_bandwidth_and_take_max_latency(load_network, notes):
    content = format_two_nodes(
        ("ab", {"bandwidth": 5, "latency": 9}), ("ba", {}), ("ab", {"latency": 1}), ("aa", {})
    )
    network = load_network(content, link={"bandwidth": 100, "latency": 2})
    assert (network.bandwidth.tolist(), network.latency.tolist()) == ([205], [9])
    assert notes == [
        "Dropped 1 self-loop.",
        "Gave 2 links the default bandwidth of 100.",
        "Gave 1 link the default latency of 2.",
        "Merged 2 parallel links into others, adding up bandwidth.",
    ]


@pytest.mark.parametrize(
    ("forward", "backward", "expected"),
    [([5], [3], 3), ([500], [None], 500), ([None], [None], 100), ([10, 1], [1, 10], 11), ([4], [2, 4], 6)],
)
def test_opposite_arcs_merge_into_one_link(load_network, forward, backward, expected):
    arcs = [(ends, {"bandwidth": b}) for ends, values in (("ab", forward), ("ba", backward)) for b in values]
    assert load_network(
        format_two_nodes(*arcs, directed=True), link={"bandwidth": 100}
    ).bandwidth.tolist() == [expected]


def test_latency_precedence_is_attribute_length_coordinates_default(load_network):
    nodes = {"hub": {"lon": 0, "lat": 60}} | {n: {"lon": 180, "lat": 60} for n in "abcd"} | {"e": {"lat": 1}}
    edges = {"a": {"latency": 0, "dist": 900}, "b": {"dist": 400}, "c": {"length": 100}, "d": {}, "e": {}}
    network = load_network(
        format_node_link(nodes, [("hub", *link) for link in edges.items()]), link={"latency": 7}
    )
    assert network.latency == pytest.approx([0, 2, 0.5, 60 * MS_PER_DEGREE, 7])  # over the pole
    assert np.isnan(network.positions[-1]).all()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("net.json", format_node_link({"a": {"pos": [5, 5]}, "b": {"pos": [20, 400]}}, ["ab"])),
        ("net.json", format_node_link({"a": {"pos": [0.5, -1]}, "b": {"pos": [0, 0.3]}}, ["ab"])),
        ("net.xml", SNDLIB.replace("geographical", "pixel")),
    ],
    ids=["pixels", "layout", "sndlib"],
)
def test_layout_positions_are_not_read_as_coordinates(load_network, name, content):
    network = load_network(content, name=name, link={"latency": 7})
    assert np.isnan(network.positions).all()
    assert set(network.latency) == {7}


def test_link_values_are_required_only_when_used(load_network):
    network = load_network(format_two_nodes(("ab", {})), build_chain(group="together", max_latency=1))
    assert (network.bandwidth.tolist(), network.latency.tolist()) == ([0], [0])
    with pytest.raises(InputError, match=r"'a' and node 'b' has no bandwidth.*network\.link\.bandwidth"):
        load_network(format_two_nodes(("ab", {"bandwidth": 1}), ("ab", {})), build_chain())
    with pytest.raises(InputError, match=r"has no latency.*network\.link\.latency"):
        load_network(
            format_two_nodes(("ab", {"latency": 1}), ("ab", {})),
            build_chain(max_latency=1),
            link={"bandwidth": 1},
        )


@pytest.mark.parametrize(
    ("tier_attributes", "tiers", "expected"),
    [
        ({}, {}, "default default default default"),
        ({"a": "x", "c": 2}, {}, "x default 2 default"),
        ({}, {"edge": {}, "core": {"count": 2}}, "edge core edge core"),
        ({}, {"core": {"count": 1}, "edge": {"nodes": ["d"]}}, "default core default edge"),
        ({}, {"core": {"count": 1}, "metro": {"count": 2}, "edge": {}}, "edge metro metro core"),
        ({"a": "core"}, {"core": {"count": 3}, "edge": {}}, "core edge edge edge"),
        ({"a": "x", "d": "x"}, {"core": {"count": 1}}, "x default default core"),
        ({}, {"default": {"nodes": ["a"]}}, "default default_ default_ default_"),
    ],
)
def test_tier_assignment_follows_precedence(load_network, tier_attributes, tiers, expected):
    content = format_four_nodes(**{node: {"cpu": 1, "tier": tier_attributes.get(node)} for node in "abcd"})
    assert (
        list_node_tiers(load_network(content, build_single_function(cpu=1), tiers=tiers)) == expected.split()
    )


@pytest.mark.parametrize(
    ("tiers", "message"),
    [
        ({"x": {"nodes": ["b"]}, "y": {"nodes": ["Paris"]}}, r"'b' \(Paris\) is already in tier 'x'"),
        ({"edge": {}, "x": {"nodes": ["a"]}}, "'a' is already in tier 'edge'"),
        ({"x": {}, "y": {}}, r"only one tier may take the rest; set network\.tiers\.x\.count"),
        ({"x": {"count": 3}, "y": {"count": 2}}, r"y\.count: is 2, but the topology has only 1 node left"),
        ({"x": {"nodes": ["Pariss"]}}, "did you mean 'Paris'"),
        ({"x": {}, "y": {"count": 4}}, r"tiers\.x: has no nodes .* a function needs it"),
        ({"x": {**CPU, "cost": {"cpus": 1}}}, r"x\.cost: .* did you mean 'cpu'"),
        ({"x": {}}, r"no resource; set one, such as network\.tiers\.x\.capacity"),
        (
            {"x": {"capacity": {f"r{n}": 1 for n in range(limits.MAX_RESOURCES + 1)}}},
            "resources; the limit is",
        ),
    ],
)
def test_invalid_tiers_are_rejected(load_network, tiers, message):
    with pytest.raises(InputError, match=message):
        load_network(
            format_four_nodes(a={"tier": "edge"}, b={"label": "Paris"}),
            build_single_function("x"),
            tiers=tiers,
        )


def test_unused_empty_tier_is_dropped(load_network, notes):
    network = load_network(format_four_nodes(), tiers={"x": {"count": 0}, "y": {**CPU, "cost": {"cpu": 3}}})
    assert (network.tiers, network.tier_cost.tolist()) == (("y",), [[3]])
    assert "Dropped 1 tier with no nodes: x." in notes


def test_capacity_comes_from_node_attribute_then_tier(load_network):
    content = format_four_nodes(a={"cpu": "7", "ram": 2, "floor": -1}, d={"gpu": 4})
    tiers = {"core": {"count": 1, **CPU}, "edge": {"capacity": {"cpu": 1}}}
    network = load_network(
        content,
        build_single_function(cpu=1),
        build_single_function("core", gpu=1),
        priced=["ram", "typo"],
        tiers=tiers,
    )
    assert network.resources == ("cpu", "gpu", "ram")
    assert network.capacity.tolist() == [[7, 0, 2], [1, 0, 0], [1, 0, 0], [10, 4, 0]]
    with pytest.raises(InputError, match=r"node 'a' has no 'gpu'.*network\.tiers\.edge\.capacity\.gpu"):
        load_network(content, build_single_function(gpu=1), tiers=tiers)
    with pytest.raises(InputError, match=r"network\.tiers\.core\.capacity\.rom.*did you mean 'ram'"):
        load_network(content, build_single_function(rom=1), tiers=tiers)


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "nan", "10 Gbit/s", "1,5", True, [1], 10**400])
def test_invalid_value_error_names_node_or_link(load_network, value):
    with pytest.raises(InputError, match=r"net\.json: node 'b' has cpu = "):
        load_network(format_four_nodes(b={"cpu": value}))
    for key in "bandwidth", "LinkSpeedRaw", "latency", "dist":
        with pytest.raises(InputError, match=f"link between 'a' and 'b' has {key} = "):
            load_network(format_two_nodes(("ab", {key: value})))


def test_overrides_change_one_node_or_link(tmp_path):
    (tmp_path / "net.gml").write_text(GML, encoding="utf-8")
    overrides = {
        "network.topology": str(tmp_path / "net.gml"),
        "network.tiers.core.count": 1,
        "network.nodes.Zürich.cpu": 500,
        "network.links.Köln.Zürich.bandwidth": 200,
        "network.links.3.5.latency": 9,
    }
    network = load("core16", overrides).network
    assert network.capacity.tolist() == [[500], [300], [100]]
    assert network.bandwidth.tolist() == [200, 4]
    assert network.latency == pytest.approx([3 * MS_PER_DEGREE, 9])


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"nodes": {"Zurich": {"cpu": 1}}}, r"network\.nodes\.Zurich: .* did you mean 'Zürich'"),
        ({"nodes": {"7": {"cpus": 1}}}, "did you mean 'cpu'"),
        ({"nodes": {"7": {"cpu": 1}, "Zürich": {"cpu": 2}}}, "by both id and label"),
        ({"links": {"7": {"5": {"latency": 1}}}}, "no link joins .* choose from 'Köln', '3'"),
        ({"links": {"7": {"3": {"latency": 1}}, "3": {"7": {"latency": 2}}}}, "also sets this link's"),
    ],
)
def test_invalid_overrides_are_rejected(load_network, spec, message):
    with pytest.raises(InputError, match=message):
        load_network(JSON, **spec)


INVALID_FILES = [
    *((name, " \n", "is empty") for name in SAMPLES),
    *((name, "\n<!DOCTYPE html><html><body>Sign in</body></html>", "is an HTML page") for name in SAMPLES),
    *((name, content[:-30], "is not valid .* truncated") for name, content in SAMPLES.items()),
    ("absent.gml", None, "no such file"),
    ("", None, "is a directory"),
    ("net.dot", "graph {}", r"unknown extension.*\.graphml"),
    ("net.gml", GML.encode("latin-1"), "save it as UTF-8"),
    ("net.gml", GML.replace("id 5", "id 3"), "3 is duplicated"),
    ("net.gml", GML.replace("source 5", "source 6"), "undefined source 6"),
    ("net.gml", "graph [ ]", "has no nodes"),
    ("net.gml", "graph [" + " node [" * (limits.MAX_NODES + 1), "nodes, and the limit is"),
    ("net.graphml", GRAPHML.replace('id="5"', 'id="3"'), "'3' is duplicated"),
    ("net.graphml", GRAPHML.replace('<node id="5"', "<node"), "node number 3 has no id"),
    ("net.graphml", GRAPHML.replace('source="5"', 'source="6"'), "undeclared node '6'"),
    ("net.graphml", GRAPHML.replace("2.5", "fast"), "between '3' and '7' has bandwidth = 'fast'"),
    ("net.graphml", GRAPHML.replace("47", "147"), r"'7' \(Zürich\) has lat = '147'"),
    ("net.xml", "<gexf/>", "found <gexf>"),
    ("net.json", "[]", 'expected an object with "nodes"'),
    ("net.json", "[" * 100_000, "is not valid"),
    ("net.json", '{"nodes": [1, 2], "edges": []}', "nodes should be a list of objects"),
    ("net.json", '{"nodes": [{}], "edges": [{"from": 0, "to": 0}]}', "lacks a source or a target"),
    ("net.json", format_two_nodes(directed="false"), "should be true or false"),
    ("net.json", format_node_link({1: {}, "1": {}}), "'1' is duplicated"),
    ("net.json", format_two_nodes(("ac", {})), "undeclared node 'c'"),
    ("net.json", format_two_nodes(*[("ab", {})] * (limits.MAX_LINKS + 1)), "links, and the limit is"),
    ("topohub:topozoo/geant2012", None, "did you mean 'topozoo/Geant2012'"),
]


@pytest.mark.parametrize(
    ("name", "content", "message"), INVALID_FILES, ids=[case[2] for case in INVALID_FILES]
)
def test_invalid_file_error_names_the_file(load_network, name, content, message):
    with pytest.raises(InputError, match=message) as error:
        load_network(content, name=name)
    assert name in str(error.value)


TOKENS = st.sampled_from(["", "-", "1e999", "NaN", "null", "[]", "{}", '"', "\n", "<a/>", "id", "#"])
EDITS = st.tuples(st.integers(0, 1000), st.integers(0, 8), TOKENS.map(str.encode) | st.binary(max_size=2))


@pytest.mark.filterwarnings("error")
@settings(max_examples=400)
@given(name=st.sampled_from(list(SAMPLES)), edits=st.lists(EDITS, min_size=1, max_size=2))
def test_fuzzed_file_loads_or_raises_input_error(load_network, name, edits):
    content = bytearray(SAMPLES[name].encode())
    for position, length, replacement in edits:
        start = position % len(content)
        content[start : start + length] = replacement
    with suppress(InputError):
        network = load_network(content, build_single_function(cpu=1), name=name)
        values = np.concatenate([network.capacity.ravel(), network.bandwidth, network.latency])
        assert np.isfinite(values).all()
        assert (values >= 0).all()


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(
    ("key", "is_geographic"),
    [
        ("topozoo/Geant2012", True),
        ("backbone/africa", True),
        ("sndlib/atlanta", False),
        ("gabriel/25/0", False),
    ],
)
def test_topohub_network_matches_its_statistics(load_network, key, is_geographic):
    network, stats = load_network(None, name=f"topohub:{key}"), topohub.get(key)["graph"]["stats"]
    assert (len(network.nodes), len(network.links)) == (stats["nodes"], stats["links"])
    assert network.latency.max() * 200 == pytest.approx(stats["max_link_len"], abs=0.01)
    assert np.isfinite(network.positions).all() == is_geographic


def load_core16_network(path: Path):
    return load("core16", {"network.topology": str(path), "network.tiers.core.count": 4}).network


@pytest.mark.parametrize(
    ("name", "node_count", "link_count", "host_count"),
    [
        ("Geant2012.gml", 40, 61, 40),
        ("Garr201201.gml", 61, 75, 48),
        ("DeutscheTelekom.gml", 39, 62, 39),
        ("Interoute.graphml", 110, 146, 99),
        ("Kdl.gml", 754, 895, 726),
    ],
)
def test_topology_zoo_node_link_and_host_counts_match(shared, name, node_count, link_count, host_count):
    network = load_core16_network(shared / "data/topologies" / name)
    assert (len(network.nodes), len(network.links)) == (node_count, link_count)
    assert network.tier_capacity.tolist() == [[4 * 300], [(host_count - 4) * 100]]


def test_topology_zoo_parallel_link_speeds_are_summed(shared):
    network = load_core16_network(shared / "data/topologies/Garr201201.gml")
    assert network.bandwidth[network.links.tolist().index([4, 7])] == 2000


@pytest.mark.parametrize("name", ["wx100", "geant"])
def test_capacities_load_from_attributes_without_tiers(shared, load_network, name):
    content = (shared / "data" / name / "network.json").read_text()
    network, document = load_network(content, build_chain(), priced=["cpu"], tiers={}), json.loads(content)
    assert network.capacity.tolist() == [[node["cpu"]] for node in document["nodes"]]
    edges = document.get("edges") or document["links"]
    assert network.bandwidth.sum() == sum(edge["bandwidth"] for edge in edges)
