"""A seed fixes the result, whatever the batch size, worker count or driver."""

from dataclasses import replace

import numpy as np
import pytest
from harness import extract_values, flatten_dict, generate_random_table, run_with_log
from random_cases import generate_case

import sliceward
from sliceward.engine.actions import NO_ACTION, REJECT, ActionSpec
from sliceward.engine.engine import Engine
from sliceward.engine.workload import streams
from sliceward.engine.workload.streams import RandomStreamId, SyntheticStream, create_rng
from sliceward.policies.constant import ConstantPolicy, create_greedy_policy

SHORT = {"replications": 3, "requests": 1500, "train_steps": 150}


def run_and_extract(scenario, policies, **options):
    results = sliceward.run(scenario, policies, **SHORT | options)
    return {name: extract_values(score) for name, score in results["policies"].items()}


@pytest.mark.parametrize("name", ["pool-small", "core16"])
def test_results_depend_on_the_seed_but_not_on_workers_or_other_policies(name):
    policies = ["greedy", "nr", "double-q"]
    expected = run_and_extract(name, policies, workers=1)
    assert run_and_extract(name, policies[::-1], workers=4) == expected
    assert run_and_extract(name, ["double-q"])["double-q"] == expected["double-q"]
    seeds = [expected["greedy"], run_and_extract(name, ["greedy"], seed=1)["greedy"]]
    assert len({score[f"/profit_rate/values/{number}"] for score in seeds for number in range(3)}) == 6


@pytest.mark.parametrize("seed", range(8))
def test_results_are_independent_of_batch_size(seed, tmp_path, monkeypatch):
    scenario = generate_case(seed, tmp_path, trace=seed % 2, pool=seed < 2, placer="compact").scenario
    log, metrics = run_with_log(scenario, create_greedy_policy(scenario), 100)
    for size in (1, 7):
        monkeypatch.setattr(streams, "choose_batch_size", lambda _, size=size: size)
        cut_log, cut_metrics = run_with_log(scenario, create_greedy_policy(scenario), 100)
        assert cut_log == log
        assert flatten_dict(cut_metrics) == pytest.approx(flatten_dict(metrics), nan_ok=True)


@pytest.mark.parametrize("name", ["pool-small", "core16"])
def test_online_learning_is_independent_of_batch_size(name, monkeypatch):
    expected = run_and_extract(name, ["double-q"], replications=1, online=True)
    monkeypatch.setattr(streams, "choose_batch_size", lambda _: 50)
    assert run_and_extract(name, ["double-q"], replications=1, online=True) == expected


def test_every_policy_receives_the_same_requests():
    scenario = sliceward.load("core16")
    logs = [
        run_with_log(scenario, policy, 500)[0]
        for policy in (create_greedy_policy(scenario), ConstantPolicy(ActionSpec("node-rank", 1), REJECT))
    ]
    one, other = ([(line["class"], line["arrival"], line["duration"]) for line in log] for log in logs)
    assert one == other
    assert logs[0] != logs[1]


def test_random_streams_differ_by_id_seed_and_replication():
    draws = [
        create_rng(s, stream_id, r).random()
        for s in range(4)
        for stream_id in RandomStreamId
        for r in range(4)
    ]
    assert len(set(draws)) == len(draws)


@pytest.mark.parametrize("seed", range(12))
def test_stepping_from_python_equals_the_compiled_policy_loop(seed, tmp_path):
    scenario = generate_case(seed, tmp_path, trace=False, pool=seed < 3).scenario
    rng = np.random.default_rng(seed)
    action_spec, classes = ActionSpec.from_scenario(scenario), len(scenario.classes)
    if is_window := scenario.admission.window and seed % 3:
        action_spec = replace(action_spec, weights=np.vstack([np.ones(classes), rng.random((3, classes))]))
    policy, actions = generate_random_table(rng, action_spec, classes)
    compiled = Engine(scenario, action_spec)
    stepped = Engine(scenario, action_spec)
    stream = SyntheticStream(scenario, rng)
    for batch in stream.iterate_batches(200):
        compiled.run_batch(batch, policy)
        stepped.load_batch(batch)
        state, action = stepped.state, NO_ACTION
        while stepped.step(action):
            key = (
                *state.slices.active_counts,
                *([] if is_window else [batch.slice_class[state.epoch.cursor]]),
            )
            action = actions.get(key, 0 if is_window else 1)
        assert state.batch.outcome.tolist() == compiled.state.batch.outcome.tolist()
        assert (
            state.allocator.residual_capacity.tolist() == compiled.state.allocator.residual_capacity.tolist()
        )
        assert state.statistics.profit.tolist() == compiled.state.statistics.profit.tolist()
