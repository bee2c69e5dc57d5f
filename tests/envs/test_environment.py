import copy
import io
import json
import pickle
import subprocess
import sys
import warnings
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from harness import build_pool

import sliceward
from sliceward import InputError
from sliceward.engine.workload.streams import RandomStreamId, create_rng
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.policies.constant import create_greedy_policy

ENVIRONMENT_ID = "sliceward/Admission-v0"
WINDOW, GRAPH = {"decisions": "window"}, {"observation": "graph"}
CASES = [
    ("pool", {}),
    ("pool", GRAPH),
    ("periodic", {}),
    ("network", {}),
    ("network", WINDOW),
    ("network", GRAPH),
    ("network", WINDOW | GRAPH),
    ("line", GRAPH | {"placer": "first-fit"}),
    ("trace", {}),
    ("trace", GRAPH | {"stream": "scoring"}),
    ("windowed trace", WINDOW),
    ("pool", {"stream": "scoring", "requests": 70}),
]


def run_episode(env, action, seed=0):
    """Repeat `action` until the episode is truncated, and return the result of each step."""
    env.reset(seed=seed)
    steps = [env.step(action)]
    while not steps[-1][3]:
        steps.append(env.step(action))
    return steps


def run_python(code, stdin=b""):
    return subprocess.run(
        [sys.executable, "-c", code], input=stdin, stdout=subprocess.PIPE, check=True
    ).stdout


@pytest.mark.parametrize(("name", "options"), CASES)
def test_check_env_passes_without_warnings(scenarios, name, options):
    env = gymnasium.make(ENVIRONMENT_ID, scenario=scenarios[name], horizon=200, **options)
    with warnings.catch_warnings(action="error"):
        check_env(env)
    assert all(step[0] in env.observation_space for step in run_episode(env, 1))


@pytest.mark.parametrize("name", ["pool", "periodic", "network", "line", "trace", "windowed trace"])
def test_always_accepting_equals_greedy_request_by_request(scenarios, name):
    scenario, log = scenarios[name], io.StringIO()
    evaluate_policy(
        scenario, create_greedy_policy(scenario), create_rng(7, RandomStreamId.SCORING, 2), 5000, log
    )
    decisions = [json.loads(line) for line in log.getvalue().splitlines()]

    env = gymnasium.make(ENVIRONMENT_ID, scenario=scenario, stream="scoring", replication=2, requests=5000)
    observation, info = env.reset(seed=7)
    classes = [env.observation_names.index(f"class.{name}") for name in scenario.classes]
    for decision in decisions:
        assert list(scenario.classes)[observation[classes].argmax()] == decision["class"]
        assert info["action_mask"][1] == decision["accepted"]
        observation, reward, terminated, truncated, info = env.step(1)
        assert (info["admitted"], info["rejected"]) == (decision["accepted"], not decision["accepted"])
        assert (terminated, truncated) == (False, decision is decisions[-1])
        if name in ("pool", "trace"):  # where profit does not depend on a hidden duration
            assert reward == decision["profit"]
    assert 0 < sum(decision["accepted"] for decision in decisions) < len(decisions)
    with pytest.raises(ResetNeeded):
        env.step(1)


def test_reward_rate_matches_the_erlang_loss_formula():
    # Two servers at a load of 2 block (2^2 / 2) / (1 + 2 + 2^2 / 2) = 0.4 of the requests.
    env = gymnasium.make(
        ENVIRONMENT_ID, scenario=build_pool(2, a={"arrival_rate": 2, "fee": 5}), horizon=40_000
    )
    _, rewards, _, _, infos = zip(*run_episode(env, 1), strict=True)
    assert sum(rewards) / sum(info["elapsed"] for info in infos) == pytest.approx(2 * 0.6 * 5, rel=0.02)


@pytest.mark.parametrize("is_duration_known", [False, True])
def test_hidden_duration_affects_neither_observation_nor_reward(is_duration_known):
    scenario = build_pool(10_000, {"duration_known": is_duration_known}, a={"duration": 3, "price": 2})
    env = gymnasium.make(ENVIRONMENT_ID, scenario=scenario, horizon=50)
    rewards = {step[1] for step in run_episode(env, 1)}
    assert ("duration" in env.observation_names) == is_duration_known
    assert len(rewards) == 50 if is_duration_known else rewards == {1 + 2 * 3}


def test_engine_overrides_a_masked_action():
    permanent_class = {"duration": {"distribution": "fixed", "mean": 1e6}, "always_admit": True}
    env = gymnasium.make(ENVIRONMENT_ID, scenario=build_pool(1, a=permanent_class))
    env.reset(seed=0)
    assert env.action_masks().tolist() == [False, True]
    assert env.step(0)[1] == 1
    assert env.action_masks().tolist() == [True, False]
    _, reward, _, _, info = env.step(1)
    assert (reward, info["admitted"], info["rejected"]) == (0, 0, 1)


def test_window_action_admits_each_class_by_its_weight():
    admission = {"window": 5, "weights": [[1, 0], [0, 1], [1, 1]]}
    env = gymnasium.make(
        ENVIRONMENT_ID, scenario=build_pool(10_000, admission, a={}, b={"fee": 1000}), horizon=30, **WINDOW
    )
    assert env.weights.tolist() == admission["weights"]
    only_a, only_b, both = (run_episode(env, action) for action in range(3))
    for a, b, a_and_b in zip(only_a, only_b, both, strict=True):
        assert (a[1], b[1]) == (a[4]["admitted"], 1000 * b[4]["admitted"])
        assert (a[4]["rejected"], a_and_b[1]) == (b[4]["admitted"], a[1] + b[1])
        assert a_and_b[4]["elapsed"] % 5 == 0


def test_training_and_scoring_streams_are_disjoint(scenarios):
    def list_interarrival_times(scenario, **options):
        return [
            step[4]["elapsed"]
            for step in run_episode(gymnasium.make(ENVIRONMENT_ID, scenario=scenario, **options), 0)
        ]

    scored = list_interarrival_times("pool-small", stream="scoring")
    assert not np.isin(
        np.round(scored, 11), np.round(list_interarrival_times("pool-small", horizon=3000), 11)
    ).any()
    trace = scenarios["trace"].trace
    assert list_interarrival_times(scenarios["trace"]) == [
        *np.diff(trace.arrival[: trace.training_count]) / trace.ticks_per_unit,
        0,
    ]


def test_unseeded_reset_releases_all_slices_and_continues_the_stream(scenarios):
    full_env, truncated_env = (
        gymnasium.make(ENVIRONMENT_ID, scenario=scenarios["trace"], horizon=steps) for steps in (None, 40)
    )
    expected = run_episode(full_env, 0)
    assert run_episode(truncated_env, 1)[-1][0][0] > 0
    np.testing.assert_array_equal(truncated_env.reset()[0], expected[39][0])
    assert data_equivalence(run_episode(full_env, 0, seed=None), expected, exact=True)


def test_graph_observation_has_residual_capacities_and_demands(scenarios):
    env = gymnasium.make(
        ENVIRONMENT_ID, scenario=scenarios["line"], placer=lambda state, request: ["w", "y"], **GRAPH
    )
    env.reset(seed=0)
    observation = env.step(1)[0]
    assert observation["vector"][env.observation_names.index("running.pair")] > 0
    assert observation["nodes"].T.tolist() == [[0.75, 1, 0.5, 1], [1] * 4, [1] * 4, [1, 0, 0, 0]]
    assert observation["links"].T.tolist() == [[0.5, 0.5, 1], [1] * 3, [1] * 3]
    assert observation["link_ends"].tolist() == [[0, 1], [1, 2], [2, 3]]
    assert observation["groups"].tolist() == [[1, 0.25, 0, 1], [1, 0.5, 0, 0]]
    assert (observation["group_links"].tolist(), observation["group_link_ends"].tolist()) == (
        [[1, 0.5, 1, 2]],
        [[0, 1]],
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, options | {"horizon": 37}) for name, options in CASES),
        ("pool", {"horizon": 4200}),
        ("trace", {}),
        ("trace", {"max_episode_steps": 20}),
    ],
)
def test_vector_environment_matches_sync_vector_env(scenarios, name, options):
    compiled, reference = (
        gymnasium.make_vec(ENVIRONMENT_ID, 3, mode, scenario=scenarios[name], **options)
        for mode in (None, "sync")
    )
    assert compiled.metadata["autoreset_mode"] == reference.metadata["autoreset_mode"]
    assert (compiled.observation_space, compiled.action_space) == (
        reference.observation_space,
        reference.action_space,
    )
    compiled.action_space.seed(0)
    actual, expected = [compiled.reset(seed=5)], [reference.reset(seed=5)]
    for _ in range(options.get("horizon", 0) + 170):
        actions = compiled.action_space.sample()
        actual.append(compiled.step(actions))
        expected.append(reference.step(actions))
    assert any(step[3].any() for step in actual[1:])
    actual += [compiled.reset(), compiled.reset(seed=[9, None, 1])]
    expected += [reference.reset(), reference.reset(seed=[9, None, 1])]
    assert data_equivalence(actual, expected, exact=True)


def make_vector_pair(scenario, autoreset_mode=AutoresetMode.NEXT_STEP, **options):
    """Return the compiled vector environment and Gymnasium's `SyncVectorEnv`."""
    mode = {"autoreset_mode": autoreset_mode}
    return (
        gymnasium.make_vec(ENVIRONMENT_ID, 3, scenario=scenario, **mode, **options),
        gymnasium.make_vec(ENVIRONMENT_ID, 3, "sync", mode, scenario=scenario, **options),
    )


@pytest.mark.parametrize("autoreset_mode", AutoresetMode)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pool", {"horizon": 11}),
        ("pool", {"stream": "scoring", "requests": 13}),
        ("line", GRAPH | {"horizon": 11}),
        ("windowed trace", WINDOW),
    ],
)
def test_autoreset_and_reset_mask_match_sync_vector_env(scenarios, name, options, autoreset_mode):
    def run_episodes(envs):
        rng, outputs = np.random.default_rng(0), [envs.reset(seed=5)]
        for step_index in range(100):
            outputs.append(envs.step(rng.integers(2, size=3)))
            truncated = outputs[-1][3]
            if autoreset_mode is AutoresetMode.DISABLED and truncated.any():
                outputs.append(envs.reset(options={"reset_mask": truncated}))
            if step_index in (3, 10, 30):
                seed = 8 if step_index == 3 else None
                outputs.append(envs.reset(seed=seed, options={"reset_mask": np.arange(3) == step_index % 3}))
        return outputs, envs.get_attr("steps_taken"), envs.metadata["autoreset_mode"]

    actual, expected = map(run_episodes, make_vector_pair(scenarios[name], autoreset_mode, **options))
    assert any(output[3].any() for output in actual[0] if len(output) == 5)
    assert data_equivalence(actual, expected, exact=True)


def test_attribute_access_matches_sync_vector_env(scenarios):
    def access_attributes(envs):
        envs.reset(seed=5)
        envs.set_attr("label", ["a", "b", "c"])
        envs.set_attr("level", 2)
        with pytest.raises(ValueError, match="3"):
            envs.set_attr("label", ["a"])
        with pytest.raises(AttributeError):
            envs.get_attr("missing")
        names = ("label", "level", "horizon", "observation_names", "np_random_seed", "action_masks")
        return [envs.call("step", 1), *map(envs.get_attr, names), envs.call("reset", seed=1)]

    assert data_equivalence(*map(access_attributes, make_vector_pair(scenarios["pool"])), exact=True)


def test_vector_environment_rejects_invalid_resets():
    envs = gymnasium.make_vec(ENVIRONMENT_ID, 2, horizon=1, autoreset_mode="Disabled")
    for mask in ([True, False], np.ones(2), np.ones(3, bool), np.zeros(2, bool)):
        with pytest.raises(InputError, match="reset_mask"):
            envs.reset(options={"reset_mask": mask})
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="truncated"):
        envs.step([0, 0])
    with pytest.raises(InputError, match="SameStep"):
        gymnasium.make_vec(ENVIRONMENT_ID, 2, autoreset_mode="same")


@pytest.mark.parametrize("make_env", [gymnasium.make, partial(gymnasium.make_vec, num_envs=3)])
def test_sampling_with_the_info_mask_draws_only_allowed_actions(make_env):
    env = make_env(ENVIRONMENT_ID, scenario=build_pool(1, a={"arrival_rate": 5, "always_admit": True}))
    _, info = env.reset(seed=0)
    for _ in range(50):
        action, mask = env.action_space.sample(info["action_mask"]), env.action_masks()
        assert mask.dtype == bool
        np.testing.assert_array_equal(action, mask[..., 1])  # `always_admit` leaves one action
        info = env.step(action)[4]


def test_pickled_environment_continues_identically_in_any_process(scenarios):
    envs = gymnasium.make_vec(ENVIRONMENT_ID, 2, scenario=scenarios["network"])
    envs.reset(seed=0)
    for _ in range(2000):
        envs.step([1, 1])
    pickled = pickle.dumps(envs)
    clone = copy.deepcopy(pickle.loads(pickled))  # a copy of a copy
    for streamed in clone._batch.engines.values():
        assert streamed.engine.state.workspace.allocator is streamed.engine.state.allocator
    rewards = [envs.step([1, 1])[1].tolist() for _ in range(3000)]
    assert [clone.step([1, 1])[1].tolist() for _ in range(3000)] == rewards
    code = "import pickle, sys; e = pickle.load(sys.stdin.buffer)\n"
    code += "print([e.step([1, 1])[1].tolist() for _ in range(3000)])"
    assert json.loads(run_python(code, pickled)) == rewards


@pytest.mark.parametrize(
    "imports",
    [
        "import gymnasium, sliceward",
        "import sliceward, gymnasium",
        "import sliceward.cli, gymnasium.spaces",
    ],
)
def test_import_registers_the_environment_without_loading_numba_or_jax(imports):
    run_python(
        f"import sys; {imports}; gymnasium.spec({ENVIRONMENT_ID!r}); assert not {{'numba', 'jax'}} & set(sys.modules)"
    )


@pytest.mark.parametrize("arguments", [["-m", "sliceward"], ["bin/sliceward"]])
def test_cli_start_up_imports_neither_gymnasium_nor_numpy(arguments, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/sliceward").write_text("from sliceward.cli import main\nmain()\n")
    command = [sys.executable, "-X", "importtime", *arguments, "--help"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=300)
    imported = {line.split("|")[-1].strip().split(".")[0] for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"gymnasium", "numpy"}


def test_another_package_run_with_dash_m_gets_the_registration(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/__init__.py").write_text("import sliceward\n")
    (tmp_path / "study/__main__.py").write_text(f"import gymnasium\ngymnasium.spec({ENVIRONMENT_ID!r})\n")
    subprocess.run([sys.executable, "-m", "study", "sliceward"], cwd=tmp_path, check=True, timeout=300)


@pytest.mark.parametrize("action", [2, -1, 1.0, None, "1", [1], np.array([0, 1]), 2**70])
def test_invalid_action_raises_and_leaves_the_state_unchanged(action):
    env, clone = gymnasium.make(ENVIRONMENT_ID), gymnasium.make(ENVIRONMENT_ID)
    env.reset(seed=0), clone.reset(seed=0)
    with pytest.raises(InputError, match="an action is an integer from 0 to 1"):
        env.step(action)
    assert data_equivalence(env.step(np.True_), clone.step(np.array(1)), exact=True)


@pytest.mark.parametrize(
    "actions", [[0, 2], [-1, 0], [0.0, 1.0], [0], 1, np.array([0, 2**64 - 1], np.uint64)]
)
def test_vector_environment_rejects_invalid_actions(actions):
    envs = gymnasium.make_vec(ENVIRONMENT_ID, 2)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    with pytest.raises(InputError, match="integer"):
        envs.step(actions)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scenario": "pool-lage"}, "did you mean 'pool-large'"),
        ({"horizn": 5}, "did you mean 'horizon'"),
        ({"horizon": 0}, "horizon"),
        ({"observation": "image"}, "'vector' or 'graph'"),
        ({"placer": "best"}, "'first-fit'"),
        ({"placer": print}, "a pool is a single node"),
        ({"requests": 5}, 'applies to stream="scoring"'),
        (WINDOW, "admission.window"),
    ],
)
def test_invalid_option_raises_a_descriptive_error(options, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make(ENVIRONMENT_ID, **options)


def test_trace_without_training_rows_requires_the_scoring_stream(scenarios):
    document = scenarios["trace"].spec.model_dump(mode="json", exclude_unset=True)
    with pytest.raises(InputError, match='stream="scoring"'):
        gymnasium.make(ENVIRONMENT_ID, scenario=sliceward.load(document, {"trace.train": 0}))
