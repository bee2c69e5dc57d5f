"""The fluid program on networks, against programs that enumerate placements or route flows on arcs."""

import networkx as nx
import numpy as np
import pytest
from networks import CASES, create_slice_class, load_scenario, reload_scenario
from placement_models import maximize_profit, solve_fluid_by_enumeration
from random_cases import generate_case
from scipy.optimize import linprog

import sliceward
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.fluid import compute_fluid_bound, solving
from sliceward.solvers.placements import path_labels


def generate_loaded_case(seed, directory):
    case = generate_case(seed, directory, trace=False, pinned=0.2)
    case.document["admission"] |= {"window": 0, "duration_known": False}
    for slices in case.document["slices"].values():
        slices |= {"arrival_rate": 4 * slices["arrival_rate"], "price": 3 + slices.get("price", 0)}
    return case


@pytest.mark.parametrize("seed", range(30))
def test_bound_equals_the_program_over_all_placements_unless_it_names_a_relaxation(seed, tmp_path):
    case = generate_loaded_case(seed, tmp_path)
    program, expected = solving.solve_fluid_program(case.scenario), solve_fluid_by_enumeration(case)
    assert program.solution.bound >= expected * (1 - 1e-9)
    if not solving.describe_relaxation(program):
        assert program.solution.bound == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("limit", "value"), [("_MAX_WORK", 1), ("_MAX_WORK", 6e6), ("_MAX_SEARCH_WORK", -1), ("_MAX_TYPES", 0)]
)
def test_bound_stays_valid_at_each_work_limit(limit, value, tmp_path, monkeypatch):
    monkeypatch.setattr(solving, limit, value)
    looser_count = 0
    for seed in range(6):
        case = generate_loaded_case(seed, tmp_path)
        program, expected = solving.solve_fluid_program(case.scenario), solve_fluid_by_enumeration(case)
        assert program.solution.bound >= expected * (1 - 1e-9)
        if program.solution.bound > expected * (1 + 1e-6) + 1e-9:
            looser_count += 1
            assert solving.describe_relaxation(program)
    assert looser_count


def solve_arc_flow_program(graph, cores, loads, prices, bandwidths):
    """Each class sends flow from each node, within that node's load, to the cores. All classes share the links."""
    nodes, arcs = list(graph), list(graph.to_directed().edges)
    # Inflow - outflow.
    incidence = nx.incidence_matrix(graph.to_directed(), nodes, arcs, oriented=True).toarray()
    sources = np.eye(len(nodes))[:, [node not in cores for node in nodes]]
    conservation = np.hstack([incidence, sources])[[node not in cores for node in nodes]]
    link_usage = [[set(arc) == set(link) for arc in arcs] + [0] * sources.shape[1] for link in graph.edges]
    bounds = [bound for load in loads for bound in [(0, None)] * len(arcs) + [(0, load)] * sources.shape[1]]
    return -linprog(
        -np.kron(prices, [0] * len(arcs) + [1] * sources.shape[1]),
        np.kron(bandwidths, link_usage),
        [graph.edges[link]["bandwidth"] for link in graph.edges],
        np.kron(np.eye(len(loads)), conservation),
        np.zeros(len(loads) * len(conservation)),
        bounds,
    ).fun


@pytest.mark.parametrize("seed", range(6))
def test_bound_equals_the_arc_flow_program(seed, tmp_path):
    """Sparse seeds give a disconnected network."""
    rng, graph = np.random.default_rng(seed), nx.gnm_random_graph(25, 22 + 6 * seed, seed)
    nx.set_edge_attributes(graph, {link: int(rng.integers(3, 30)) for link in graph.edges}, "bandwidth")
    nx.set_node_attributes(graph, {node: "core" if node < 3 else "edge" for node in graph}, "tier")
    loads, prices, bandwidths = rng.uniform(1, 6, 3), rng.uniform(1, 9, 3), np.array([1, 2, 3])
    functions = [{"name": "f0", "tier": "edge", "at_site": True}, {"name": "f1", "tier": "core"}]
    tiers = {tier: {"capacity": {"cpu": 1}} for tier in ("core", "edge")}
    classes = {
        f"c{index}": create_slice_class(bandwidth=index + 1)
        | {"functions": functions, "arrival_rate": 22 * float(loads[index]), "fee": float(prices[index])}
        for index in range(3)
    }
    base = load_scenario(tmp_path, {"net.json": nx.node_link_data(graph)}, classes["c0"], tiers=tiers)
    scenario = reload_scenario(base, {"slices": classes})
    expected = solve_arc_flow_program(graph, range(3), loads, prices, bandwidths)
    assert compute_fluid_bound(scenario).profit_rate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hotspot", 653.33),
        ("bottleneck", 470),
        ("germany50", 5275),
        ("cost266", 7991.88),
        ("nobel-eu", 1783.04),
    ],
)
def test_bound_equals_the_independently_solved_program(name, expected):
    scenario = sliceward.load(CASES / f"networks/{name}.toml")
    assert compute_fluid_bound(scenario).profit_rate == pytest.approx(expected, abs=0.005)


def load_two_path_scenario(directory, link, **network):
    """From s to t, one hop has a bandwidth of 2 and takes 5 ms, and two hops have 3 and take 2 ms."""
    edges = [("s", "t", 2, 5), ("s", "m", 3, 1), ("m", "t", 3, 1)]
    topology = {
        "nodes": [{"id": node} for node in "smt"],
        "edges": [
            dict(zip(("source", "target", "bandwidth", "latency"), edge, strict=True)) for edge in edges
        ],
    }
    functions = [{"name": "f0", "node": "s"}, {"name": "f1", "node": "t"}]
    slices = create_slice_class(**link) | {"functions": functions, "arrival_rate": 99}
    return load_scenario(directory, {"net.json": topology}, slices, **network)


@pytest.mark.parametrize(
    ("link", "network", "expected"),
    [
        ({}, {}, 5),
        ({"max_latency": 2}, {}, 3),
        ({}, {"max_hops": 1}, 2),
        ({"max_latency": 2}, {"max_hops": 1}, 0),
        ({"bandwidth": 3}, {}, 1),
    ],
)
def test_paths_respect_latency_hops_and_bandwidth(link, network, expected, tmp_path):
    scenario = load_two_path_scenario(tmp_path, link, **network)
    assert compute_fluid_bound(scenario).profit_rate == pytest.approx(expected)


def test_search_with_too_many_labels_drops_its_limits_and_says_so(tmp_path, monkeypatch):
    """Each of 30 stages has a fast path of two hops and a slow one of one, so many paths to a node are efficient."""
    monkeypatch.setattr(path_labels, "_MIN_LABEL_LIMIT", 0)
    monkeypatch.setattr(path_labels, "_LABELS_PER_ELEMENT", 2)
    graph = nx.Graph()
    for stage in range(0, 60, 2):
        graph.add_edge(stage, stage + 2, latency=10, bandwidth=1)
        nx.add_path(graph, range(stage, stage + 3), latency=1, bandwidth=1)
    functions = [{"name": "f0", "node": "0"}, {"name": "f1", "node": "60"}]
    slices = create_slice_class(max_latency=290) | {"functions": functions, "fee": 100}
    scenario = load_scenario(tmp_path, {"net.json": nx.node_link_data(graph)}, slices, link={"cost": 1})
    program = solving.solve_fluid_program(scenario)
    assert program.solution.bound == pytest.approx(100 - 30)  # a path within the limit has 32 hops
    assert "ignore the limits on latency" in compute_tightest_bound(scenario).relaxation


@pytest.mark.parametrize("duration_known", [False, True])
def test_window_holds_capacity_for_longer_than_it_costs(duration_known, tmp_path):
    """A slice runs for 1 and holds its link for 4. The paths cost 1 and 2 for each time unit that it runs."""
    overrides = {"slices.s.duration": {"distribution": "fixed", "mean": 1}, "slices.s.fee": 5}
    overrides |= {"admission": {"window": 4, "duration_known": duration_known}, "network.link.cost": 1}
    scenario = reload_scenario(load_two_path_scenario(tmp_path, {}), overrides)
    expected = maximize_profit([(5 - 1, {"short": 4}), (5 - 2, {"long": 4})], {"short": 2, "long": 3})
    assert compute_fluid_bound(scenario).profit_rate == pytest.approx(expected)
