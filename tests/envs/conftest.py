import json

import numpy as np
import pytest

import sliceward


@pytest.fixture(scope="session")
def scenarios(tmp_path_factory):
    """Small scenarios, one for each code path of the environment."""
    directory, rng = tmp_path_factory.mktemp("scenarios"), np.random.default_rng(0)
    rows = zip(
        np.cumsum(rng.integers(3, size=300)), rng.integers(1, 20, 300), rng.integers(1, 4, 300), strict=True
    )
    lines = [f"{arrival},{duration},{'ab'[scale % 2]},{scale}" for arrival, duration, scale in rows]
    (directory / "log.csv").write_text("\n".join(["arrival,duration,class,scale", *lines]))
    trace = {
        "pool": {"cpu": 12},
        "trace": {"file": str(directory / "log.csv")},
        "slices": {"a": {"price": 1, "demand": {"cpu": 1}}, "b": {"fee": 3, "demand": {"cpu": 2}}},
    }
    nodes, links = [{"id": n} for n in "wxyz"], [{"source": a, "target": b} for a, b in ("wx", "xy", "yz")]
    (directory / "line.json").write_text(json.dumps({"nodes": nodes, "links": links}))
    pair = {
        "functions": [
            {"name": "far", "demand": {"cpu": 2}},
            {"name": "near", "demand": {"cpu": 1}, "at_site": True},
        ],
        "links": [{"between": ["near", "far"], "bandwidth": 1, "max_latency": 4}],
    }
    line = {
        "network": {
            "topology": str(directory / "line.json"),
            "link": {"bandwidth": 2, "latency": 2},
            "tiers": {"all": {"capacity": {"cpu": 4}}},
        },
        "slices": {"pair": {"arrival_rate": 4, "duration": 1, "price": 1, "sites": ["w"], **pair}},
    }
    return {
        "pool": sliceward.load("pool-small"),
        "periodic": sliceward.load("pool-shifting"),
        "network": sliceward.load("core16"),
        "line": sliceward.load(line),
        "trace": sliceward.load(trace, {"admission.duration_known": True}),
        "windowed trace": sliceward.load(trace, {"admission.window": 4}),
    }
