"""Learning per node resource and link: the transitions against a naive model, the profit, and saved policies."""

import json
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from harness import extract_values

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.dqn.settings import Dqn
from sliceward.engine.batch import ADMITTED
from sliceward.engine.engine import Engine
from sliceward.engine.resources.allocator import copy_residual_capacities
from sliceward.engine.stepping import PAUSED
from sliceward.engine.workload.streams import SyntheticStream

CASES = Path(__file__).parents[1] / "cases/networks"


def compute_reference_transitions(decisions, discount):
    """Yield each decision's index, its successor's, the reward and the discount.

    `decisions` has the step, from 1, the bottleneck, and the profit by resource.
    """
    for resource in {bottleneck for _, bottleneck, _ in decisions}:
        indices = [index for index, decision in enumerate(decisions) if decision[1] == resource]
        for first, last in pairwise(indices):
            start, end = decisions[first][0], decisions[last][0]
            profits = {step: profits.get(resource, 0) for step, _, profits in decisions[:last]}
            baseline = sum(profits.values()) / end
            reward = sum(discount ** (t - start) * (profits.get(t, 0) - baseline) for t in range(start, end))
            yield first, last, reward, discount ** (end - start)


@pytest.mark.parametrize("replay_size", [1000, 20])
def test_replay_buffer_holds_the_transitions_of_each_bottleneck(replay_size):
    overrides = {"network.tiers.edge.capacity.cpu": 7, "network.tiers.core.capacity.cpu": 59}
    scenario, step_count, discount = sliceward.load(CASES / "bottleneck.toml", overrides), 300, 0.95
    agent = Dqn(discount=discount, replay=replay_size).create_agent(scenario, TrainingContext(), step_count)
    replay, engine, decisions = agent._buffer, Engine(scenario, agent.action_spec), []
    engine.load_batch(next(SyntheticStream(scenario, np.random.default_rng(0)).iterate_batches()))
    replay.epsilon, rng, network = 1, np.random.default_rng(1), scenario.network
    for step in range(step_count):
        engine.step()
        # Each site has one path to the data centre, and a slice takes one unit of everything on it.
        site = network.nodes[engine.state.batch.site[step]]
        path = [network.get_node_index(node) for node in (site, *"ab"[site[0] == "b" :], "dc")]
        links = [len(network.nodes) + network.links.tolist().index(sorted(hop)) for hop in pairwise(path)]
        resources = [path[0], path[-1], *links]
        residual = np.round(copy_residual_capacities(engine.state.allocator) * engine.state.substrate.unit)
        replay.step_limit = step + 1
        while replay.collect_transitions(engine.state, rng) != PAUSED:
            engine.handle_interrupt()
        if residual[resources].min() > 0:
            is_admitted = engine.state.batch.outcome[step] == ADMITTED
            profit = is_admitted * engine.state.batch.price[step]
            bottleneck = min(sorted(resources), key=residual.__getitem__)
            decisions.append((step + 1, bottleneck, dict.fromkeys(resources, profit)))

    row_count = replay_size + 1
    expected = sorted(
        (first % row_count, last % row_count, *rest)
        for first, last, *rest in compute_reference_transitions(decisions, discount)
        if first >= len(decisions) - row_count
    )
    rows = np.flatnonzero(replay.successor >= 0)
    actual = np.column_stack(
        [rows, *(c[rows] for c in (replay.successor, replay.reward, replay.transition_discount))]
    )
    assert len(expected) > 5
    assert len(decisions) < step_count
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)


def compute_erlang_loss(servers, load):
    blocking = 1.0
    for count in range(1, servers + 1):
        blocking = load * blocking / (count + load * blocking)
    return blocking


@pytest.mark.parametrize("name", ["dueling", "q-learning"])
def test_learner_reserves_a_thin_link_for_the_premium_class(name):
    # Half of the basic class (price 2) shares a link of 40 slices with the premium class (price 10).
    greedy_rate = 75 * 2 + (30 * 10 + 75 * 2) * (1 - compute_erlang_loss(40, 105))
    premium_only_rate = 75 * 2 + 30 * 10 * (1 - compute_erlang_loss(40, 30))
    results = sliceward.run(CASES / "bottleneck.toml", [name], replications=1, requests=60_000)
    gain = results["policies"][name]["profit_rate"]["mean"] - greedy_rate
    assert gain > 0.8 * (premium_only_rate - greedy_rate)


def test_acceptance_bonus_keeps_the_profit_where_a_full_node_displaces_nothing():
    """`first-fit` fills the first edge node, but the twelve together block nothing."""
    terms = {
        "arrival_rate": 20,
        "duration": 1,
        "functions": [{"name": "f", "tier": "edge", "demand": {"cpu": 1}}],
    }
    overrides = {
        "slices": {"premium": terms | {"price": 10}, "basic": terms | {"price": 2}},
        "admission.placement": "first-fit",
        "policies.calibrated": {"kind": "q-learning", "state": "bottleneck"},
        "policies.last": {"kind": "q-learning", "state": "bottleneck", "keep_best": False},
    }
    scenario, names = sliceward.load(CASES / "hotspot.toml", overrides), ["greedy", "calibrated", "last"]
    scores = sliceward.run(scenario, names, replications=1, requests=20_000)["policies"]
    greedy, calibrated, last = (scores[name]["profit"]["mean"] for name in names)
    assert last < 0.99 * greedy < calibrated


def test_bottleneck_state_is_rejected_with_windows():
    with pytest.raises(sliceward.InputError, match=r"admission\.window = 0"):
        sliceward.run(sliceward.load("core16", {"policies.q-learning.state": "bottleneck"}), ["q-learning"])


RUN_OPTIONS = {"replications": 1, "requests": 3000}


@pytest.fixture(scope="module")
def saved_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    names, options = ["dueling", "q-learning"], RUN_OPTIONS | {"train_steps": 2000, "out": directory}
    return sliceward.run(CASES / "bottleneck.toml", names, **options)


@pytest.mark.parametrize("name", ["dueling", "q-learning"])
def test_saved_policy_repeats_its_metrics(saved_run, name):
    reloaded = sliceward.run(
        CASES / "bottleneck.toml", [saved_run.folder / f"policies/{name}.policy"], **RUN_OPTIONS
    )
    assert saved_run["policies"][name]["rejections"]["policy"]["mean"] > 0
    assert extract_values(reloaded["policies"][name]) == extract_values(saved_run["policies"][name])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("dueling", lambda graph: graph["nodes"].insert(1, graph["nodes"].pop(2)), "another order"),
        ("dueling", lambda graph: graph["nodes"].append({"id": "c0", "tier": "edge"}), "without.*'c0'"),
        ("dueling", lambda graph: (graph["nodes"].pop(9), graph["edges"].pop(8)), "with the node 'b3'"),
        ("q-learning", lambda graph: graph["nodes"].insert(1, graph["nodes"].pop(2)), "another order"),
        ("q-learning", lambda graph: graph["edges"][0].update(source="b"), "other links"),
    ],
)
def test_saved_policy_is_rejected_on_another_network(saved_run, tmp_path, name, change, message):
    graph = json.loads((CASES / "dumbbell.json").read_text())
    change(graph)
    (tmp_path / "dumbbell.json").write_text(json.dumps(graph))
    with pytest.raises(sliceward.InputError, match=message):
        sliceward.run(
            shutil.copy(CASES / "bottleneck.toml", tmp_path), [saved_run.folder / f"policies/{name}.policy"]
        )
