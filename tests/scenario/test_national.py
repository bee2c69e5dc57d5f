"""The built-in scenario `national` is what its comments say."""

import gymnasium
import networkx as nx
import numpy as np

import sliceward


def test_radio_is_sized_by_population():
    scenario = sliceward.load("national")
    network, thousands = scenario.network, scenario.classes["broadband"].sites
    assert set(thousands) == set(network.labels)
    required = 2 * np.array([thousands[label] for label in network.labels])
    expected = 1000 * 2 ** np.ceil(np.log2(required / 1000)).clip(min=0)
    np.testing.assert_array_equal(network.capacity[:, network.resources.index("radio")], expected)


def test_every_city_is_within_2_ms_of_another_citys_data_centre():
    network, graph = sliceward.load("national").network, nx.Graph()
    graph.add_weighted_edges_from(zip(*network.links.T.tolist(), network.latency, strict=True))
    cores = set(np.flatnonzero(network.tier_of == network.tiers.index("core")).tolist())
    for node in graph:
        assert cores & nx.single_source_dijkstra_path_length(graph, node, cutoff=2).keys() - {node}


def test_environment_admits_its_requests():
    environment = gymnasium.make("sliceward/Admission-v0", scenario="national")
    environment.reset(seed=0)
    assert sum(environment.step(1)[1] for _ in range(50)) > 0
