"""Scenarios whose rates and durations span six orders of magnitude, and an independent model of greedy on them."""

import json
from itertools import product

import numpy as np
from scipy.special import gammaln, softmax, xlogy

KINDS = ("exponential", "lognormal", "network")


def generate_multiscale_scenario(seed, kind, directory):
    """Return a scenario with one resource, and greedy's exact profit rate on it.

    Only the `exponential` kind is a Markov chain. A `network` has the pool on one of its two nodes.
    """
    rng = np.random.default_rng(seed)
    class_count, capacity = rng.integers(2, 5), int(rng.integers(10, 40))
    demand, duration = rng.integers(1, 8, class_count), 10 ** rng.uniform(-3, 3, class_count)
    # Most classes load the pool. The others are rare, and pay enough to matter all the same.
    is_rare = rng.random(class_count) < 0.3
    load = capacity / demand * np.where(is_rare, 10 ** rng.uniform(-3, -1), rng.uniform(0.2, 1, class_count))
    rate = load / duration
    fee = 10 ** rng.uniform(-1, 0, class_count) / rate
    distribution = {"distribution": "lognormal", "cv": 1.5} if kind == "lognormal" else {}
    slices = {
        f"c{index}": {
            "arrival_rate": float(rate[index]),
            "duration": distribution | {"mean": float(duration[index])},
            "fee": float(fee[index]),
            "demand": {"cpu": int(demand[index])},
        }
        for index in range(class_count)
    }
    document = {"pool": {"cpu": capacity}, "slices": slices}
    if kind == "network":
        nodes = [{"id": "host", "cpu": capacity}, {"id": "router", "cpu": 0}]
        topology = {"nodes": nodes, "edges": [{"source": "host", "target": "router", "bandwidth": 1}]}
        (directory / "topology.json").write_text(json.dumps(topology))
        document = {"network": {"topology": str(directory / "topology.json")}, "slices": slices}
    return document, float(compute_mean_running(capacity, demand, load) @ (fee / duration))


def compute_mean_running(capacity, demand, load):
    """By class, under greedy. The product form holds for any distribution of durations (Kaufman, 1981)."""
    states = np.array(list(product(*(range(capacity // amount + 1) for amount in demand))))
    states = states[states @ demand <= capacity]
    return softmax((xlogy(states, load) - gammaln(states + 1)).sum(axis=1)) @ states
