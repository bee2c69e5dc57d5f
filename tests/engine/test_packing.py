"""`compact` keeps whole nodes free for large groups, and spreads where no group is large."""

import json
import random
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from harness import run_with_log
from networks import create_slice_class, load_scenario

import sliceward
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.policies.constant import create_greedy_policy


def generate_document(rng, directory, function_count):
    """Unequal servers on a ring, at full load: half from small requests, and half from those of a whole server."""
    resources = ["cpu", "ram"][: rng.randint(1, 2)]
    capacities = [32, 32, *rng.choices([16, 32, 32], k=rng.randint(8, 12))]
    topology = nx.node_link_data(nx.cycle_graph(len(capacities)))
    for node, capacity in zip(topology["nodes"], rng.sample(capacities, len(capacities)), strict=True):
        node |= dict.fromkeys(resources, capacity)
    (directory / "net.json").write_text(json.dumps(topology))

    def build_class(size, count):
        demand = {resource: rng.randint(size * 3 // 4 + 1, size) for resource in resources}
        rate = sum(capacities) / 2 / size / count
        return create_slice_class(count, demand) | {"arrival_rate": rate, "fee": size**1.3 * count}

    network = {"topology": str(directory / "net.json"), "link": {"bandwidth": 5000}}
    return {
        "network": network,
        "slices": {"small": build_class(2, function_count), "large": build_class(32, 1)},
    }


def convert_to_trace(rng, directory, document, train):
    """Return a scenario whose only class states nothing, and whose rows have the graphs of `document`."""
    classes, arrival = list(document["slices"].values()), 0
    rates = [slice_class["arrival_rate"] for slice_class in classes]
    with (directory / "log.jsonl").open("w") as log:
        for slice_class in rng.choices(classes, rates, k=2000):
            arrival += rng.expovariate(sum(rates))
            row = {key: slice_class[key] for key in ("functions", "links", "fee")}
            print(json.dumps(row | {"arrival": arrival, "duration": rng.expovariate(1)}), file=log)
    return document | {"slices": {"any": {}}, "trace": {"file": str(directory / "log.jsonl"), "train": train}}


def compute_profit(scenario, placer):
    policy = create_greedy_policy(scenario)
    policy = replace(policy, action_spec=replace(policy.action_spec, placement=placer))
    return evaluate_policy(scenario, policy, np.random.default_rng(0), 10_000, None)["profit"]


@pytest.mark.parametrize("function_count", [1, 2])
@pytest.mark.parametrize("train", [None, 0, 0.25], ids=["classes", "scored rows", "training rows"])
def test_compact_earns_as_much_as_first_fit_on_mixed_sizes(tmp_path, function_count, train):
    ratios = []
    for rng in map(random.Random, range(3)):
        document = generate_document(rng, tmp_path, function_count)
        scenario = sliceward.load(
            document if train is None else convert_to_trace(rng, tmp_path, document, train)
        )
        ratios.append(compute_profit(scenario, "compact") / compute_profit(scenario, "first-fit"))
    assert np.mean(ratios) > 0.95  # allows for the sampling error of a short trace


def list_first_decisions(directory, graph, classes, **link):
    """Decide six requests of the class `small` that all overlap, on nodes of 10 cpu."""
    base = load_scenario(directory, {"net.json": nx.node_link_data(graph)}, link={"bandwidth": 1000} | link)
    (log := directory / "log.csv").write_text("arrival,duration,class\n" + "0,1,small\n" * 6)
    document = base.spec.model_dump(exclude_unset=True) | {
        "slices": classes,
        "trace": {"file": log, "train": 0},
    }
    scenario = sliceward.load(document)
    return run_with_log(scenario, create_greedy_policy(scenario))[0]


@pytest.mark.parametrize(
    ("other_function", "expected_node_count"),
    [
        ({"demand": {"cpu": 10}}, 2),
        ({"demand": {"cpu": 2}}, 4),
        ({"demand": {"cpu": 10}, "at_site": True}, 4),
    ],
)
def test_small_chains_are_packed_only_for_a_large_movable_group(
    tmp_path, other_function, expected_node_count
):
    classes = {"small": create_slice_class(), "other": {"functions": [{"name": "f"} | other_function]}}
    decisions = list_first_decisions(tmp_path, nx.complete_graph(4), classes)
    assert len({node for line in decisions for node in line["nodes"].values()}) == expected_node_count


@pytest.mark.parametrize(
    ("link", "expected_hops"),
    [({}, 3), ({"cost": 10}, 1), ({"bandwidth": 2}, 1)],
    ids=["slack", "costly", "scarce"],
)
def test_packing_takes_a_detour_only_over_cheap_links_with_slack(tmp_path, link, expected_hops):
    """On a line, the two ends are the smallest nodes, and three hops apart."""
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {0: 3, 3: 3}, "cpu")
    classes = {
        "small": create_slice_class() | {"fee": 20},
        "large": create_slice_class(1, {"cpu": 10}) | {"fee": 99},
    }
    decisions = list_first_decisions(tmp_path, graph, classes, **link)
    assert len(decisions[1]["paths"][0]) - 1 == expected_hops
