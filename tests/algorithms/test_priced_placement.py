"""Placement and opportunity costs at given shadow prices, against enumeration and integration."""

import json
from collections import Counter
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from prices import build_flat_prices

import sliceward

CAPACITY, BANDWIDTH = 6, 5


def generate_network(directory, rng):
    graph = nx.connected_watts_strogatz_graph(int(rng.integers(5, 9)), 4, 0.5, seed=int(rng.integers(1000)))
    for node, attributes in graph.nodes.items():
        attributes["tier"] = "core" if node < 2 else "edge"
    for attributes in graph.edges.values():
        attributes["latency"] = int(rng.integers(1, 5))
    (directory / "network.json").write_text(json.dumps(nx.node_link_data(graph, edges="edges")))
    tiers = {tier: {"capacity": {"cpu": CAPACITY}} for tier in ("core", "edge")}
    network = {"topology": str(directory / "network.json"), "link": {"bandwidth": BANDWIDTH}, "tiers": tiers}
    return nx.relabel_nodes(graph, str), network


def draw_prices(scenario, rng):
    """Return a policy with random prices, and those by node id and by set of ids."""
    nodes = scenario.network.nodes
    keys = [*nodes, *(frozenset((nodes[a], nodes[b])) for a, b in scenario.network.links)]
    prices = rng.exponential(1, len(keys))
    return build_flat_prices(scenario, prices), dict(zip(keys, prices, strict=True))


def measure_latency(graph, path):
    return sum(graph.edges[ends]["latency"] for ends in pairwise(path))


def count_usage(decision, bandwidth):
    usage = Counter(decision["nodes"].values())
    for path in decision["paths"]:
        for ends in pairwise(path):
            usage[frozenset(ends)] += bandwidth
    return usage


@pytest.mark.parametrize("limit", ["none", "latency", "hops"])
@pytest.mark.parametrize("seed", range(4))
def test_one_link_from_a_site_gets_the_cheapest_feasible_host_and_path(tmp_path, seed, limit):
    rng = np.random.default_rng(seed)
    graph, network = generate_network(tmp_path, rng)
    max_latency, max_hops = 5 if limit == "latency" else 1000, 2 if limit == "hops" else len(graph)
    ends = ["ran", "upf"] if seed % 2 else ["upf", "ran"]
    slice_class = {
        "duration": 1,
        "fee": 1000,
        "functions": [
            {"name": "ran", "at_site": True, "demand": {"cpu": 1}},
            {"name": "upf", "tier": "core", "demand": {"cpu": 1}},
        ],
        "links": [{"between": ends, "bandwidth": 2} | ({"max_latency": 5} if limit == "latency" else {})],
    }
    sites = rng.integers(2, len(graph), 14).astype(str).tolist()
    lines = ["arrival,duration,site", *(f"{time},1000,{site}" for time, site in enumerate(sites))]
    document = {"network": network | {"max_hops": max_hops}, "slices": {"only": slice_class}}
    scenario = load_trace_scenario(tmp_path, document, lines)
    (policy, prices), usage = draw_prices(scenario, rng), Counter()
    for site, decision in zip(sites, run_with_log(scenario, policy)[0], strict=True):
        costs = [
            prices[site] + prices[path[-1]] + sum(2 * prices[frozenset(ends)] for ends in pairwise(path))
            for core in "01"
            for path in nx.all_simple_paths(graph, site, core, max_hops)
            if measure_latency(graph, path) <= max_latency
            and max(usage[site], usage[core]) < CAPACITY
            and all(usage[frozenset(ends)] + 2 <= BANDWIDTH for ends in pairwise(path))
        ]
        assert decision["accepted"] == bool(costs)
        if costs:
            assert decision["displaces"] == pytest.approx(min(costs))
            assert [decision["paths"][0][end] for end in (0, -1)] == [
                decision["nodes"][name] for name in ends
            ]
            usage += count_usage(decision, 2)


@pytest.mark.parametrize("window", [0, 2])
@pytest.mark.parametrize("seed", range(6))
def test_any_graph_is_placed_within_all_limits_and_charged_for_what_it_holds(tmp_path, seed, window):
    rng = np.random.default_rng(seed)
    graph, network = generate_network(tmp_path, rng)
    names = list("abcd")
    functions = [{"name": name, "demand": {"cpu": 1}} for name in names]
    functions[3] |= {"node": "0"} if seed % 2 else {"tier": "edge"}
    pairs = [(one, other) for one in names for other in names if one < other and rng.random() < 0.6]
    links = [{"between": rng.permutation(pair).tolist(), "bandwidth": 1, "max_latency": 6} for pair in pairs]
    slices = {"only": {"arrival_rate": 3, "duration": 3, "fee": 1000, "functions": functions, "links": links}}
    admission = {"window": window, "duration_known": True}
    scenario = sliceward.load({"network": network, "admission": admission, "slices": slices})
    policy, prices = draw_prices(scenario, rng)
    log = run_with_log(scenario, policy, 200)[0]
    admitted = [decision for decision in log if decision["accepted"]]
    assert 20 < len(admitted) < len(log)
    for decision in admitted:
        assert len(set(decision["nodes"].values())) == len(names)
        assert decision["nodes"]["d"] in (["0"] if seed % 2 else list(graph)[2:])
        for link, path in zip(links, decision["paths"], strict=True):
            assert [path[0], path[-1]] == [decision["nodes"][name] for name in link["between"]]
            assert measure_latency(graph, path) <= 6
        held = np.ceil(decision["duration"] / window) * window if window else decision["duration"]
        expected_cost = held * sum(prices[key] * amount for key, amount in count_usage(decision, 1).items())
        assert decision["displaces"] == pytest.approx(expected_cost)
        active = (other for other in admitted if 0 <= decision["start"] - other["start"] < other["duration"])
        usage = sum((count_usage(other, 1) for other in active), Counter())
        assert all(amount <= (CAPACITY if key in graph else BANDWIDTH) for key, amount in usage.items())


def test_opportunity_cost_does_not_depend_on_the_fee(tmp_path):
    rng = np.random.default_rng(0)
    functions = [{"name": "ran", "at_site": True, "demand": {"cpu": 1}}, {"name": "upf", "tier": "core"}]
    slice_class = {
        "duration": 1,
        "functions": functions,
        "links": [{"between": ["ran", "upf"], "bandwidth": 2}],
    }
    document = {"network": generate_network(tmp_path, rng)[1], "slices": {"only": slice_class}}
    fees = np.geomspace(0.01, 100, 20)
    lines = ["arrival,duration,site,fee", *(f"{2 * time},1,4,{fee}" for time, fee in enumerate(fees))]
    scenario = load_trace_scenario(tmp_path, document, lines)
    log = run_with_log(scenario, draw_prices(scenario, rng)[0])[0]
    [cost] = {decision["displaces"] for decision in log}
    assert fees[0] < cost < fees[-1]
    assert [decision["accepted"] for decision in log] == (fees >= cost).tolist()


@pytest.mark.parametrize("duration_known", [False, True])
def test_periodic_prices_are_integrated_over_the_lifetime(duration_known):
    duration = {"distribution": "exponential" if duration_known else "fixed", "mean": 17}
    slice_class = {"arrival_rate": {"period": 24, "rates": [1, 2, 3]}, "duration": duration, "fee": 0}
    scenario = sliceward.load(build_pool(1000, {"duration_known": duration_known}, only=slice_class))
    prices = np.random.default_rng(0).exponential(1, 48)
    for decision in run_with_log(scenario, build_flat_prices(scenario, prices), 100)[0]:
        times = decision["arrival"] + (np.arange(20_000) + 0.5) / 20_000 * decision["duration"]
        integral = prices[(times * 2).astype(int) % 48].mean() * decision["duration"]
        assert decision["displaces"] == pytest.approx(integral, rel=2e-3)
