"""The environment and the learners with reservations, preemption, outages and penalties."""

import copy
import json
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from harness import build_pool, load_trace_scenario
from random_schedules import generate_scheduled_case

import sliceward
from sliceward.engine.actions import ACCEPT, ActionSpec, DecisionType
from sliceward.engine.workload.streams import RandomStreamId, create_rng
from sliceward.envs.kernels import CHANGE_KEYS
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.policies.constant import create_greedy_policy
from sliceward.policies.mlp import MlpPolicy
from sliceward.policies.observation import build_observation_layout
from sliceward.policies.serialization import save_policy

ENVIRONMENT_ID = "sliceward/Admission-v0"
FAILURES = {"nodes": {"mean_time_between": 10, "mean_time_to_repair": 2}}


def run_episode(env, seed=None, action=1):
    env.reset(seed=seed)
    steps = [env.step(action)]
    while not steps[-1][3]:
        steps.append(env.step(action))
    return steps


def load_failing_network(seed, directory):
    case = generate_scheduled_case(seed, directory, trace=False, placer="first-fit")
    return sliceward.load(case.document, {"network.failures": FAILURES, "admission.duration_known": True})


@pytest.mark.parametrize("seed", range(8))
def test_rewards_and_counts_sum_to_the_metrics(seed, tmp_path):
    if seed % 2:
        scenario = load_failing_network(seed, tmp_path)
    else:
        document = generate_scheduled_case(seed, tmp_path, pool=seed % 4 == 0, placer="first-fit").document
        (tmp_path / "trace.jsonl").write_text(
            (tmp_path / "trace.jsonl").read_text().replace('known": false', 'known": true')
        )
        scenario = sliceward.load(document, {"admission.duration_known": True})
    metrics = evaluate_policy(
        scenario, create_greedy_policy(scenario), create_rng(3, RandomStreamId.SCORING), 150
    )
    env = gymnasium.make(
        ENVIRONMENT_ID, scenario=scenario, stream="scoring", requests=150, observation="graph"
    )
    steps = run_episode(env, seed=3)
    assert sum(step[1] for step in steps) == pytest.approx(metrics["profit"], abs=1e-9)
    for key in CHANGE_KEYS:
        assert sum(step[4].get(key, 0) for step in steps) == metrics.get(key, 0)
    assert all(step[0] in env.observation_space for step in steps)


def test_a_hidden_duration_is_corrected_and_the_mask_allows_preemption(tmp_path):
    basic = {"price": 1, "duration": 4, "preemptible": True, "penalty": 5, "rejection_penalty": 0.5}
    document = build_pool(1, basic=basic, urgent={"priority": 1, "always_admit": True, "fee": 20})
    lines = ["class,arrival,duration", "basic,0,7", "basic,8,9", "basic,9,1", "urgent,10,1", "urgent,10.5,1"]
    env = gymnasium.make(
        ENVIRONMENT_ID, scenario=load_trace_scenario(tmp_path, document, lines), stream="scoring"
    )
    _, rewards, _, _, infos = zip(*run_episode(env), strict=True)
    assert rewards == (1 + 7, 1 + 4, -0.5, 20 + (2 - 5) - (1 + 4), 0)
    assert [info["action_mask"].tolist() for info in infos[:4]] == [[1, 1], [1, 0], [0, 1], [1, 0]]
    assert [info["preempted"] for info in infos] == [0, 0, 0, 1, 0]


def test_the_observation_shows_the_interval_of_the_request(tmp_path):
    lines = ["arrival,start,duration", "0,10,4", "1,12,2", "2,5,1"]
    scenario = load_trace_scenario(
        tmp_path, build_pool(2, only={}), lines + [f"{time},20,2" for time in (3, 4, 5)], {"trace.train": 0.5}
    )
    env = gymnasium.make(ENVIRONMENT_ID, scenario=scenario)
    vectors = np.array([env.reset(seed=0)[0], env.step(1)[0], env.step(1)[0]])
    columns = dict(zip(env.observation_names, vectors.T, strict=True))
    assert columns["used.cpu"].tolist() == [0, 0.5, 0]
    assert columns["lead_time"] == pytest.approx(np.array([10, 11, 3]) / 11)
    assert columns["duration"].tolist() == [1, 0.5, 0.25]
    assert "lead_time" not in gymnasium.make(ENVIRONMENT_ID, scenario="pool-small").observation_names


@pytest.mark.parametrize("options", [{}, {"observation": "graph"}, {"decisions": "window"}])
def test_check_env_passes_and_a_vector_equals_single_environments(options, tmp_path):
    document = generate_scheduled_case(6, tmp_path, trace=False, placer="first-fit").document
    scenario = sliceward.load(document, {"network.failures": FAILURES, "admission.window": 0.5})
    options = options | {"scenario": scenario, "horizon": 40}
    with warnings.catch_warnings(action="error"):
        check_env(gymnasium.make(ENVIRONMENT_ID, **options))
    envs = [gymnasium.make_vec(ENVIRONMENT_ID, 2, mode, **options) for mode in ("vector_entry_point", "sync")]
    assert data_equivalence(*(env.reset(seed=5)[0] for env in envs))
    change_count = 0
    for _ in range(130):
        (*result, info), (*expected, expected_info) = (env.step(np.array([1, 1])) for env in envs)
        assert data_equivalence(result, expected)
        assert all((info[key] == expected_info[key]).all() for key in CHANGE_KEYS)
        change_count += sum(info[key].sum() for key in CHANGE_KEYS)
    assert change_count > 0


def test_episodes_start_empty_and_a_copy_continues_alike(tmp_path):
    env = gymnasium.make(ENVIRONMENT_ID, scenario=load_failing_network(6, tmp_path), horizon=100)
    is_usage = [name.startswith("running.") for name in env.observation_names]
    run_episode(env, seed=0)
    twin = copy.deepcopy(env)
    assert data_equivalence(run_episode(env), run_episode(twin))
    observation, info = env.reset()
    assert not observation[is_usage].any()
    assert not any(info[key] for key in CHANGE_KEYS)


@pytest.mark.parametrize(("stream", "is_seen"), [("training", False), ("scoring", True)])
def test_only_the_scoring_stream_has_the_unplanned_outages(stream, is_seen):
    document = build_pool(50, only={"arrival_rate": 10}) | {
        "outages": [{"node": "pool", "start": 15, "duration": 1}]
    }
    steps = run_episode(gymnasium.make(ENVIRONMENT_ID, scenario=document, stream=stream, horizon=300), seed=0)
    assert any(step[4]["dropped"] for step in steps) == is_seen


def build_site(directory, **classes):
    """A network whose requests all take 1 of the 2 units of cpu at one site, so that learners decompose it."""
    topology = {"nodes": [{"id": "x"}, {"id": "y"}], "links": [{"source": "x", "target": "y"}]}
    (directory / "pair.json").write_text(json.dumps(topology))
    tiers = {"all": {"capacity": {"cpu": 2}}}
    network = {"topology": str(directory / "pair.json"), "link": {"bandwidth": 1}, "tiers": tiers}
    defaults = {"arrival_rate": 2, "duration": 1, "fee": 1, "sites": ["x"]}
    functions = [{"name": "only", "at_site": True, "demand": {"cpu": 1}}]
    return {
        "network": network,
        "slices": {name: defaults | {"functions": functions} | keys for name, keys in classes.items()},
    }


@pytest.mark.parametrize("cause", ["rejection", "preemption", "failure"])
def test_a_decomposed_learner_avoids_penalties(cause, tmp_path):
    """Without its penalty, `avoided` would be as good as `other`."""
    classes = {
        "rejection": {"avoided": {}, "other": {"rejection_penalty": 20}},
        "preemption": {
            "avoided": {"preemptible": True, "penalty": 20},
            "other": {"priority": 1, "always_admit": True},
        },
        "failure": {"avoided": {"penalty": 30}, "other": {}},
    }
    document = build_site(tmp_path, **classes[cause])
    if cause == "failure":
        document["network"]["failures"] = FAILURES
    document["policies"] = {"q-learning": {"keep_best": False, "checkpoints": []}}
    scores = sliceward.run(
        document, ["greedy", "q-learning"], requests=3000, replications=1, train_steps=10_000
    )["policies"]
    greedy, learner = (
        scores[name]["classes"]["avoided"]["acceptance"]["mean"] for name in ("greedy", "q-learning")
    )
    assert learner < greedy / 2
    assert scores["q-learning"]["profit"]["mean"] > scores["greedy"]["profit"]["mean"]


def test_a_saved_network_keeps_its_layout_with_and_without_reservations(tmp_path):
    immediate, reserved = (build_pool(2, only={"arrival_rate": 3} | keys) for keys in ({}, {"lead_time": 2}))
    for index, (trained_for, scored_on) in enumerate([(immediate, reserved), (reserved, immediate)]):
        scenario = sliceward.load(trained_for)
        names, layout = build_observation_layout(scenario, DecisionType.REQUEST)
        parameters = np.zeros(2 * len(names) + 2, np.float32)
        parameters[2 * names.index("class.only") + ACCEPT] = 1
        spec, widths = ActionSpec.from_scenario(scenario), np.array([len(names), 2])
        policy = MlpPolicy(spec, layout.scales, widths, parameters, sees_lead_time=index)
        save_policy(tmp_path / "net.policy", policy, scenario)
        policies = ["greedy", tmp_path / "net.policy"]
        first, second = sliceward.run(scored_on, policies, requests=1000, replications=1)["policies"].values()
        assert first["profit"] == second["profit"]


def test_a_custom_placer_sees_the_start_and_what_is_free_then(tmp_path):
    seen = []

    def place_at_site(state, request):
        seen.append((state.time, request.start, state.free[request.site, 0]))
        return [request.site]

    lines = ["arrival,start,duration,site", "0,10,4,x", "1,12,1,x", "2,5,1,x"]
    scenario = load_trace_scenario(tmp_path, build_site(tmp_path, only={}), lines)
    sliceward.run(scenario, [sliceward.Agent("greedy", placer=place_at_site)])
    assert seen == [(0, 10, 2), (1, 12, 1), (2, 5, 2)]
