"""Large held-out scenarios, parameterized by size to measure scaling."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

Document = dict[str, Any]


def _build_pool(class_count: int, resource_count: int, slice_count: int, window: float = 0) -> Document:
    """Return a pool with capacity for about `slice_count` slices, and an offered load of 150%."""
    rng, names = np.random.default_rng(0), [f"r{index}" for index in range(resource_count)]
    slices = {
        f"c{index}": {
            "arrival_rate": 1.5 * slice_count / class_count / duration,
            "duration": duration,
            "price": rng.uniform(1, 10),
            "demand": dict(zip(names, rng.integers(1, 8, resource_count).tolist(), strict=True)),
        }
        for index, duration in enumerate(rng.uniform(0.5, 2, class_count).tolist())
    }
    return {"pool": dict.fromkeys(names, 4 * slice_count), "admission": {"window": window}, "slices": slices}


def build_network(directory: Path, node_count: int, function_count: int) -> Document:
    """Return a Watts-Strogatz network with latencies and tree-shaped requests. Class c0 is pinned to a site."""
    rng, graph = np.random.default_rng(0), nx.connected_watts_strogatz_graph(node_count, 6, 0.1, seed=0)
    for attributes in graph.edges.values():
        attributes["latency"] = round(rng.uniform(0.5, 4), 1)
    path = directory / f"world-{node_count}.json"
    path.write_text(json.dumps(nx.node_link_data(graph, edges="edges")))
    slices = {
        f"c{index}": {
            "arrival_rate": 4 * node_count / function_count,
            "duration": 1,
            "price": function_count * rng.uniform(10, 40),
            "functions": [
                {
                    "name": f"f{function}",
                    "demand": {"cpu": int(rng.integers(5, 15))},
                    "at_site": function == 0 and index == 0,
                }
                for function in range(function_count)
            ],
            "links": [
                {
                    "between": [f"f{rng.integers(function)}", f"f{function}"],
                    "bandwidth": int(rng.integers(1, 9)),
                    "max_latency": 8,
                }
                for function in range(1, function_count)
            ],
        }
        for index in range(3)
    }
    tiers = {"all": {"capacity": {"cpu": 100}, "cost": {"cpu": 0.5}}}
    return {
        "network": {"topology": str(path), "link": {"bandwidth": 100, "cost": 0.1}, "tiers": tiers},
        "slices": slices,
    }


def generate_trace_scenario(directory: Path, seed: int) -> Document:
    """Write a trace of 300 to 20,000 rows with random load, duration tail and rate drift, and return its scenario."""
    rng = np.random.default_rng(seed)
    row_count, class_count = int(rng.choice([300, 1500, 6000, 20_000])), int(rng.integers(1, 5))
    sigma, drift, capacity = (
        rng.choice([0.3, 1, 2]),
        rng.choice([0, 0.3, 0.8]),
        int(rng.choice([20, 100, 400])),
    )
    interarrival_scale = np.exp(
        drift * np.interp(np.arange(row_count), np.linspace(0, row_count, 12), rng.normal(size=12))
    )
    arrival = np.cumsum(rng.exponential(1, row_count) * interarrival_scale)
    class_index = rng.choice(class_count, row_count, p=rng.dirichlet(np.full(class_count, 3)))
    size = rng.integers(1, 6, class_count)[class_index] * rng.choice([0.5, 1, 2], row_count)
    duration = rng.uniform(0.3, 3, class_count)[class_index] * rng.lognormal(
        -(sigma**2) / 2, sigma, row_count
    )
    load = rng.choice([0.7, 1.1, 1.6, 3])
    duration *= arrival[-1] * min(load * capacity / (size @ duration), 1 / 15 / duration.mean())
    price = np.exp(rng.normal(0, 0.6, class_count))[class_index] * size * rng.lognormal(0, 0.3, row_count)
    table, header = (
        np.column_stack([arrival, duration, class_index, size, price]),
        "arrival,duration,class,cpu,price",
    )
    np.savetxt(directory / "log.csv", table, "%.4f,%.4f,c%d,%g,%.4f", header=header, comments="")
    return {
        "pool": {"cpu": capacity},
        "admission": {"duration_known": bool(rng.random() < 0.4), "window": float(rng.choice([0, 0, 5]))},
        "trace": {"file": str(directory / "log.csv")},
        "slices": {f"c{index}": {} for index in range(class_count)},
    }


# A label template, a small and a large size, and a function that builds the scenario at a given size.
CASES: list[tuple[str, tuple[int, int], Callable[[Path, int], Document]]] = [
    ("{} classes, 6 resources", (10, 100), lambda _, size: _build_pool(size, 6, 100)),
    ("{:,} slices running", (1_000, 10_000), lambda _, size: _build_pool(3, 2, size)),
    ("{:,} requests a window", (100, 1_000), lambda _, size: _build_pool(3, 2, 2 * size, window=1 / 3)),
    ("{:,} nodes, latency limits", (50, 500), lambda directory, size: build_network(directory, size, 4)),
    ("{} functions a request", (3, 30), lambda directory, size: build_network(directory, 100, size)),
]
