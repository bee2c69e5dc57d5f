"""Random scenarios on real topologies, with hot spots, thin links and latency limits."""

from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np
import topohub

Document = dict[str, Any]

_TOPOLOGIES = (
    "sndlib/abilene",
    "sndlib/atlanta",
    "sndlib/france",
    "sndlib/geant",
    "sndlib/india35",
    "sndlib/janos-us",
    "sndlib/janos-us-ca",
    "sndlib/nobel-germany",
    "sndlib/nobel-us",
    "sndlib/norway",
    "sndlib/pioro40",
    "sndlib/polska",
    "sndlib/ta2",
    "sndlib/zib54",
)
_MS_PER_KM = 0.005


def generate_network_scenario(seed: int) -> Document:
    """Return 2 to 5 classes on a random topology, at an offered load of 0.7 to 2.5 times its tightest resource."""
    rng = np.random.default_rng(seed)
    topology = str(rng.choice(_TOPOLOGIES))
    graph = nx.node_link_graph(topohub.get(topology), edges="edges")
    nodes = [str(node) for node in rng.permutation(list(graph))]
    core_count = int(rng.integers(2, 2 + len(nodes) // 8 + 1))
    cores, edges = nodes[:core_count], nodes[core_count:]
    median_latency = _MS_PER_KM * float(np.median([length for *_, length in graph.edges.data("dist")]))
    radio, edge_cpu, core_cpu, bandwidth = (
        int(rng.choice(values)) for values in ((60, 120, 400), (16, 40, 120), (200, 800), (60, 150, 500))
    )
    core_degree = sum(degree for node, degree in graph.degree if str(node) in cores)
    # In slices of typical size.
    capacity = min(radio * len(edges) / 10, core_cpu * core_count / 3, bandwidth * core_degree / 8)
    loads = rng.dirichlet(np.full(rng.integers(2, 6), 2)) * capacity * rng.uniform(0.7, 2.5)
    slices = {
        f"c{index}": _generate_class(rng, load, edges, median_latency) for index, load in enumerate(loads)
    }
    has_costs = rng.random() < 0.4
    return {
        "name": f"network-{seed}",
        "network": {
            "topology": f"topohub:{topology}",
            "link": {"bandwidth": bandwidth, "cost": 0.02 * has_costs},
            "tiers": {
                "core": {
                    "nodes": cores,
                    "capacity": {"cpu": core_cpu, "radio": 0},
                    "cost": {"cpu": 0.1 * has_costs},
                },
                "edge": {"capacity": {"cpu": edge_cpu, "radio": radio}, "cost": {"cpu": 0.3 * has_costs}},
            },
        },
        "admission": {
            "duration_known": bool(rng.random() < 0.3),
            "window": float(rng.choice([0, 0, 0, 0.5])),
        },
        "slices": slices,
    }


def _generate_class(
    rng: np.random.Generator, load: float, sites: list[str], median_latency: float
) -> Document:
    """Return a chain from a site, through an edge function, to a core function. Either of the two may be absent."""
    duration, size = float(rng.choice([2, 4, 8, 16])), float(rng.choice([0.5, 1, 1, 2]))
    functions = [{"name": "ran", "at_site": True, "tier": "edge", "demand": {"radio": round(10 * size)}}]
    tiers = [("core",), ("core",), ("edge", "core"), ("edge",)][rng.integers(4)]
    functions += [{"name": tier, "tier": tier, "demand": {"cpu": int(rng.integers(2, 6))}} for tier in tiers]
    links = [
        {"between": [one["name"], other["name"]], "bandwidth": round(size * rng.integers(3, 13))}
        for one, other in pairwise(functions)
    ]
    if tiers[0] == "edge":
        links[0]["max_latency"] = round(median_latency * rng.uniform(1.5, 4), 3)
    weights = rng.dirichlet(np.full(len(sites), rng.choice([0.1, 0.5, 5]))) + 1e-3 / len(sites)
    lifetime = [{}, {}, {"distribution": "fixed"}, {"distribution": "lognormal", "cv": 1.5}][rng.integers(4)]
    rate, price = load / size / duration, size * float(rng.lognormal(2.5, 0.8))
    profile = (1 + 0.7 * np.sin(np.arange(6) * np.pi / 3 + rng.uniform(0, 2 * np.pi))) * rate
    return {
        "arrival_rate": {"period": 24, "rates": profile.tolist()} if rng.random() < 0.1 else rate,
        "duration": {"mean": duration, **lifetime},
        "price": price,
        "fee": price * float(rng.choice([0, 0, 2])),
        "sites": dict(zip(sites, weights.tolist(), strict=True)),
        "functions": functions,
        "links": links,
    }
