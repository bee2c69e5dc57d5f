"""The observation's location entries."""

import json
import math

import gymnasium
import numpy as np
import pytest

import sliceward

ENVIRONMENT_ID = "sliceward/Admission-v0"
NODES = "wxyz"
PLACEMENT_NAMES = ("node.used", "node.tightness", "link.used", "link.tightness", "hops")
BANDWIDTHS = (9, 4, 7)


@pytest.fixture
def line(tmp_path):
    """Four nodes in a line. A `pair` has a function at its site and one anywhere; a `single` has no site."""
    links = [
        {"source": source, "target": target, "bandwidth": bandwidth}
        for source, target, bandwidth in zip(NODES, NODES[1:], BANDWIDTHS, strict=False)
    ]
    (tmp_path / "line.json").write_text(json.dumps({"nodes": [{"id": n} for n in NODES], "links": links}))
    near, far = {"name": "near", "demand": {"cpu": 1, "ram": 3}}, {"name": "far", "demand": {"cpu": 2}}
    terms = {"arrival_rate": 4, "duration": 1, "price": 1}
    pair = {
        "sites": {"w": 4, "y": 1},
        "functions": [near | {"at_site": True}, far],
        "links": [{"between": ["near", "far"], "bandwidth": 2}],
    }
    tiers = {"all": {"capacity": {"cpu": 11, "ram": 13}}}
    return {
        "network": {"topology": str(tmp_path / "line.json"), "tiers": tiers},
        "slices": {"pair": terms | pair, "single": terms | {"functions": [far]}},
    }


def describe_tightest(amounts, residuals, capacities):
    """Return the utilization after admission, and the tightness, of the first of the tightest resources."""
    tightness = amounts / np.maximum(residuals, 1)
    utilization = (capacities - residuals + amounts) / capacities
    return (utilization.flat[tightness.argmax()], tightness.max()) if amounts.any() else (0, 0)


def test_location_entries_match_the_placers_view_of_the_network(line):
    rng, calls = np.random.default_rng(0), []

    def place_randomly(state, request):
        hosts = [rng.choice(np.flatnonzero(candidates)) for candidates in request.candidates]
        calls.append((state, request, hosts))
        return hosts

    env = gymnasium.make(ENVIRONMENT_ID, scenario=line, placer=place_randomly)
    (observation, info), hop_counts = env.reset(seed=0), []
    for _ in range(400):
        entries = dict(zip(env.observation_names, observation.tolist(), strict=True))
        if info["action_mask"][1]:
            [(state, request, hosts)] = calls  # the observation, the mask and the admission share one call
            demand, bandwidth = np.zeros_like(state.free), np.zeros(len(BANDWIDTHS))
            demand[hosts], bandwidth[min(hosts) : max(hosts)] = request.demand, 2
            node = describe_tightest(demand, state.free, state.network.capacity)
            link = describe_tightest(bandwidth, state.free_bandwidth, np.array(BANDWIDTHS))
            assert [entries[name] for name in PLACEMENT_NAMES[:4]] == pytest.approx([*node, *link])
            assert entries["site.pair"] == {None: 0, 0: 1, 2: 0.25}[request.site]
            assert entries["hops"] == np.ptp(hosts) / math.sqrt(len(NODES))
            hop_counts.append(np.ptp(hosts))
        else:
            assert [entries[name] for name in PLACEMENT_NAMES] == [1, 1, 1, 1, 0]
        calls.clear()
        observation, _, _, _, info = env.step(int(rng.random() < 0.8))
    assert set(hop_counts) == {0, 1, 2, 3}
    assert len(hop_counts) < 400


def test_location_entries_follow_the_others_where_a_request_is_bound_to_a_node(line):
    def list_names(overrides=None, **options):
        scenario = sliceward.load(line, overrides)
        return gymnasium.make(ENVIRONMENT_ID, scenario=scenario, **options).observation_names

    names, location_names = list_names(), ("site.pair", "site.single", *PLACEMENT_NAMES)
    assert not set(location_names) & set(list_names({"admission.window": 1}, decisions="window"))
    near = line["slices"]["pair"]["functions"][0]
    del near["at_site"], line["slices"]["pair"]["sites"]
    assert (*list_names(), *location_names) == names
    near["node"] = "x"
    assert list_names() == names


def test_site_rates_of_a_trace_come_from_its_training_rows(line, tmp_path):
    rows = [f"{arrival},1,pair,{site}" for arrival, site in enumerate("wwwwyy" + "zzyzzw")]
    (tmp_path / "log.csv").write_text("\n".join(["arrival,duration,class,site", *rows]))
    scenario = sliceward.load(line | {"trace": {"file": str(tmp_path / "log.csv"), "train": 0.5}})
    env = gymnasium.make(ENVIRONMENT_ID, scenario=scenario, stream="scoring")
    observations = [env.reset()[0], *(env.step(1)[0] for _ in range(5))]
    assert np.array(observations)[:, env.observation_names.index("site.pair")].tolist() == [
        0,
        0,
        0.5,
        0,
        0,
        1,
    ]
