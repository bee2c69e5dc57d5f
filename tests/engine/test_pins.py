"""Functions that are pinned to a node. `test_against_naive.py` compares their placements with the naive model."""

import json
import random
from dataclasses import replace
from itertools import pairwise

import gymnasium
import networkx as nx
import pytest
from harness import build_pool, run_with_log
from networks import CASES, load_scenario

import sliceward
from sliceward.engine.placement.custom import CustomPlacer
from sliceward.policies.constant import create_greedy_policy
from sliceward.scenario.feasibility import find_oversized_graphs, find_unplaceable_requests
from sliceward.scenario.requests import build_trace_requests

# A star around the junction 0. City1 (1) is the core, City2 and City3 are the edge, and 4 only forwards.
JUNCTIONS = CASES / "junction-nodes/scenario.toml"


def build_chain(*functions, **link):
    names = "abcdef"[: len(functions)]
    return {
        "functions": [{"name": name} | function for name, function in zip(names, functions, strict=True)],
        "links": [{"between": list(pair), "bandwidth": 1, **link} for pair in pairwise(names)],
    }


def load_chain(*functions, **settings):
    return sliceward.load(JUNCTIONS, {"slices.s": build_chain(*functions) | settings})


def list_decisions(scenario, placer="compact", count=5):
    policy = create_greedy_policy(scenario)
    return run_with_log(
        scenario, replace(policy, action_spec=replace(policy.action_spec, placement=placer)), count
    )[0]


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ([{"node": "Cty1"}], "'a' is pinned to node 'Cty1', but no node has that id or unique label"),
        ([{"node": "City1", "tier": "edge"}], "in tier 'core', but needs tier 'edge'"),
        ([{"node": 1, "group": "g"}, {"tier": "edge", "group": "g"}], "but needs tier 'edge'"),
        ([{"node": 1, "group": "g"}, {"node": 2, "group": "g"}], "its group 'g' is pinned to '1'"),
        ([{"node": 1}, {"node": "City1"}], "'b' is pinned to node 'City1', and so is 'a'"),
        ([{"node": 1, "at_site": True}], "cannot run both at the request's site and on node '1'"),
    ],
)
def test_contradictory_pins_are_reported_with_their_cause(functions, message):
    with pytest.raises(sliceward.InputError, match=message):
        load_chain(*functions)


def test_a_pool_has_no_node_to_pin_to():
    with pytest.raises(sliceward.InputError, match="a pool has no nodes"):
        sliceward.load(build_pool(1, a={"demand": None} | build_chain({"node": "Berlin"})))


@pytest.mark.parametrize("placer", ["first-fit", "node-rank", "compact"])
def test_an_earlier_group_leaves_the_pinned_nodes_free(placer):
    scenario = load_chain({}, {"node": "City1", "group": "g"}, {"node": 1, "group": "g"}, {"node": 2})
    for decision in list_decisions(scenario, placer):
        assert decision["nodes"] == {"a": "3", "b": "1", "c": "1", "d": "2"}


def test_a_custom_placer_sees_pins_and_cannot_break_them():
    scenario, seen = load_chain({}, {"node": 2}), set()

    def place_on_wrong_node(state, request):
        seen.add(tuple(tuple(row.nonzero()[0].tolist()) for row in request.candidates))
        return [1, 3]

    assert {line["reason"] for line in list_decisions(scenario, CustomPlacer(place_on_wrong_node))} == {
        "capacity"
    }
    assert seen == {((1, 3), (2,))}


def test_the_graph_observation_has_pins_only_if_the_scenario_does():
    def create_env(function):
        return gymnasium.make(
            "sliceward/Admission-v0", scenario=load_chain({}, function), observation="graph"
        )

    env = create_env({"node": 2})
    observation, _ = env.reset(seed=0)
    assert observation["group_pins"].tolist() == [[0, 0, 0, 0, 0], [0, 0, 1, 0, 0]]
    assert observation in env.observation_space
    assert "group_pins" not in create_env({}).observation_space.spaces


def test_a_class_pin_makes_a_forwarding_only_node_a_host():
    (decision,) = list_decisions(load_chain({"node": "OtherCarrier", "demand": {"cpu": 1}}), count=1)
    assert decision["nodes"] == {"a": "4"}


def test_a_pinned_node_is_a_generated_site_only_if_it_is_listed():
    assert load_chain({"at_site": True}, {"node": 2}).sites[0].tolist() == [1, 3]
    scenario = load_chain({"at_site": True}, {"node": 2}, sites=[2])
    assert any("at site '2' are always rejected" in note for note in scenario.notes)
    assert {line["reason"] for line in list_decisions(scenario)} == {"capacity"}


def test_unplaceable_rows_are_predicted_and_rejected(tmp_path):
    rows = [
        (build_chain({"node": 4}, {"node": 0}), True),  # forwarding-only nodes, without demand
        (build_chain({"node": 4, "demand": {"cpu": 1}}), False),
        (build_chain({"node": 2, "demand": {"cpu": 101}}), False),  # fits in the core
        (build_chain({"at_site": True}, {"node": 2}) | {"site": 3}, True),
        (build_chain({"at_site": True}, {"node": 2}) | {"site": 2}, False),
        (build_chain({}, {"node": 2}) | {"site": 2}, True),
    ]
    (log := tmp_path / "log.jsonl").write_text(
        "\n".join(json.dumps({"arrival": 0, "duration": 1} | row) for row, _ in rows)
    )
    scenario, expected = (
        sliceward.load(JUNCTIONS, {"trace": {"file": log, "train": 0}}),
        [row[1] for row in rows],
    )
    assert [line["accepted"] for line in list_decisions(scenario)] == expected
    requests = build_trace_requests(scenario, scenario.trace, slice(None))
    assert (~find_unplaceable_requests(requests, scenario.network)).tolist() == expected
    assert find_oversized_graphs(requests.graphs, scenario.network).nonzero()[0].tolist() == [1, 2]
    assert any("1 request whose site" in note for note in scenario.notes)


@pytest.mark.parametrize("seed", range(10))
def test_compact_places_a_chain_on_the_shortest_path_between_its_pins(tmp_path, seed):
    """Three links of at most two hops each must span six hops, so only nodes of a shortest path are feasible."""
    graph = nx.grid_2d_graph(7, 7)
    nodes = random.Random(seed).sample(list(graph), len(graph))
    source, target = random.Random(seed).choice([((3, 0), (3, 6)), ((2, 2), (5, 5)), ((6, 3), (1, 2))])
    graph = nx.relabel_nodes(graph, {node: index for index, node in enumerate(nodes)})
    topology = nx.node_link_data(graph) | {"nodes": [{"id": index} for index in range(len(nodes))]}
    movable = {"demand": {"cpu": 1}}
    chain = build_chain(
        {"node": nodes.index(source)}, movable, movable, {"node": nodes.index(target)}, max_latency=2
    )
    slice_class = {"arrival_rate": 1, "duration": 0.01} | chain
    scenario = load_scenario(
        tmp_path, {"net.json": topology}, slice_class, link={"bandwidth": 9, "latency": 1}
    )
    for decision in list_decisions(scenario):
        assert [len(path) - 1 for path in decision["paths"]] == [2, 2, 2]
