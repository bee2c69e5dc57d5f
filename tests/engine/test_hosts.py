"""Placers use no forwarding-only node, and keep a request's linked functions in one component."""

import random

import networkx as nx
import pytest
from harness import run_with_log
from networks import CASES, create_slice_class, load_scenario

import sliceward
from sliceward.policies.constant import create_greedy_policy

PLACERS = ("first-fit", "node-rank", "compact")
JUNCTIONS = CASES / "junction-nodes/scenario.toml"
YED_GRAPHML = """<graphml><graph edgedefault="undirected">
  <node id="closed" yfiles.foldertype="directory"/>
  <node id="box" yfiles.foldertype="group"><graph><node id="a"/><node id="b"/></graph></node>
  <edge source="a" target="b"/></graph></graphml>"""
YED_GML = """graph [ node [ id "box" isGroup 1 ] node [ id "a" gid "box" ] node [ id "b" gid "box" ]
  edge [ source "a" target "b" ] ]"""


def list_decisions(scenario, placer):
    scenario = sliceward.load(scenario.spec.model_dump(exclude_unset=True), {"admission.placement": placer})
    return run_with_log(scenario, create_greedy_policy(scenario), 30, 0)[0]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, [0, 300, 100, 100, 0]),
        ({"network.tiers.core.nodes": [0]}, [300, 100, 100, 100, 0]),
        ({"network.nodes.OtherCarrier.cpu": 7}, [0, 300, 100, 100, 7]),
        ({"slices.s.sites": ["OtherCarrier"]}, [0, 300, 100, 100, 100]),
        ({"network.forwarding_only": []}, [300, 100, 100, 100, 100]),
        ({"network.forwarding_only": ["City2"]}, [300, 100, 0, 100, 100]),
    ],
)
def test_junctions_and_other_carriers_have_capacity_only_if_named(overrides, expected):
    network = sliceward.load(JUNCTIONS, overrides).network
    assert network.capacity.ravel().tolist() == expected
    assert network.tiers == ("core", "edge")  # which a saved policy must match


def test_generated_sites_are_hosts():
    scenario = sliceward.load(
        JUNCTIONS, {"slices.s.functions": [{"name": n, "at_site": n == "a"} for n in "ab"]}
    )
    assert scenario.sites[0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(("name", "content"), [("net.graphml", YED_GRAPHML), ("net.gml", YED_GML)])
def test_group_boxes_have_no_capacity(tmp_path, name, content):
    network = load_scenario(tmp_path, {name: content}, link={"bandwidth": 1}).network
    assert {node for node, (cpu,) in zip(network.nodes, network.capacity, strict=True) if cpu} == {"a", "b"}


@pytest.mark.parametrize("placer", PLACERS)
def test_junction_forwards_but_hosts_no_function_without_demand(tmp_path, placer):
    files = {"net.gml": JUNCTIONS.with_name("net.gml").read_text()}
    scenario = load_scenario(tmp_path, files, create_slice_class(demand={}), link={"bandwidth": 100})
    for decision in list_decisions(scenario, placer):
        assert set(decision["nodes"].values()) <= {"1", "2", "3"}
        assert decision["paths"][0][1] == "0"


@pytest.mark.parametrize("placer", PLACERS)
def test_isolated_first_node_does_not_block_admission(placer):
    overrides = {"admission.placement": placer}
    scenario = sliceward.load(CASES / "disconnected/scenario.toml", overrides)
    assert all(
        decision["accepted"] for decision in run_with_log(scenario, create_greedy_policy(scenario), 30, 0)[0]
    )


@pytest.mark.parametrize("seed", range(8))
def test_request_is_admitted_if_any_component_is_large_enough(tmp_path, seed):
    rng = random.Random(seed)
    sizes, function_count = [rng.randint(1, 4) for _ in range(4)], rng.randint(2, 4)
    graph = nx.disjoint_union_all(nx.random_labeled_tree(size, seed=seed) for size in sizes)
    topology = nx.node_link_data(graph)
    rng.shuffle(topology["nodes"])
    for node in topology["nodes"]:
        node["cpu"] = rng.randint(100, 900)
    slice_class = create_slice_class(function_count)
    scenario = load_scenario(tmp_path, {"net.json": topology}, slice_class, link={"bandwidth": 900})
    for placer in PLACERS:
        assert {line["accepted"] for line in list_decisions(scenario, placer)} == {
            max(sizes) >= function_count
        }
