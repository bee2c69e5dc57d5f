import doctest
import json
import re
import subprocess
import sys
import traceback
from importlib import import_module
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from harness import extract_values

import sliceward
from sliceward import Agent, InputError
from sliceward.algorithms.tabular.settings import QLearning

SHORT_RUN = {"requests": 1500, "replications": 2}


def accept_all(observation, mask):
    return 1


def place_first_fit(state, request):
    hosts = []
    for is_candidate in request.candidates:
        hosts.append(next((node for node in np.flatnonzero(is_candidate) if node not in hosts), None))
    return None if None in hosts else hosts


def assert_equal_scores(results):
    first, *others = map(extract_values, results["policies"].values())
    assert others
    assert all(other == first for other in others)


@pytest.mark.parametrize("name", ["pool", "line", "trace", "windowed trace"])
def test_always_accepting_function_has_the_same_metrics_as_greedy(scenarios, name):
    graph = Agent(lambda observation, mask: observation["nodes"].size > 0, observation="graph")
    results = sliceward.run(scenarios[name], ["greedy", accept_all, graph], **SHORT_RUN)
    assert set(results["policies"]) == {"greedy", "accept_all", "lambda"}
    assert_equal_scores(results)


@pytest.mark.parametrize("decisions", ["request", "window"])
def test_run_and_environment_give_the_same_observations_and_masks(scenarios, decisions):
    scenario, calls = scenarios["windowed trace"], []

    def alternate_actions(observation, mask):
        calls.append((observation, mask))
        return len(calls) % 2

    results = sliceward.run(scenario, Agent(alternate_actions, decisions=decisions))
    env = gymnasium.make("sliceward/Admission-v0", scenario=scenario, stream="scoring", decisions=decisions)
    (observation, info), admitted = env.reset(), 0
    for step_count, inputs in enumerate(calls, 1):
        np.testing.assert_equal(inputs, (observation, info["action_mask"]))
        observation, _, _, truncated, info = env.step(step_count % 2)
        admitted += info["admitted"]
    assert truncated
    assert results["policies"]["alternate_actions"]["acceptance"]["mean"] == admitted / results["requests"]


class StatefulTrainer:
    """Has mutable state, and a generator that all its policies share, like PyTorch's global one."""

    def __init__(self):
        self.seeds = []

    def train(self, env, seed):
        self.seeds.append(seed)
        self.rng = np.random.default_rng(seed)
        threshold = np.mean([env.step(env.action_space.sample())[1] > 0 for _ in range(200)])
        return lambda observation, mask: self.rng.random() > threshold


def test_trainer_gets_one_seed_per_replication_regardless_of_worker_count():
    trainers = StatefulTrainer(), StatefulTrainer()
    serial, parallel = (
        sliceward.run("pool-small", [trainer], requests=3000, replications=4, workers=workers)["policies"]
        for trainer, workers in zip(trainers, (1, 4), strict=True)
    )
    assert extract_values(serial["StatefulTrainer"]) == extract_values(parallel["StatefulTrainer"])
    assert serial["StatefulTrainer"]["train_steps"] == 200
    assert trainers[0].seeds == trainers[1].seeds
    assert len(set(trainers[0].seeds)) == 4


def test_callable_with_a_pytorch_style_train_method_is_used_as_a_function():
    class Module:
        __hash__ = None

        def train(self, mode=True):
            raise AssertionError

        def __call__(self, observation, mask):
            return 1

    assert_equal_scores(sliceward.run("pool-small", {"custom": Module(), "built-in": "greedy"}, **SHORT_RUN))


@pytest.mark.parametrize("name", ["line", "network"])
def test_python_first_fit_has_the_same_metrics_as_the_built_in_placer(scenarios, name):
    policies = [
        "aar",
        Agent(placer=place_first_fit),
        Agent(accept_all, placer=place_first_fit),
        Agent("nr", placer="first-fit"),
    ]
    results = sliceward.run(scenarios[name], policies, requests=1000, replications=1)
    assert_equal_scores(results)
    assert results["policies"]["greedy+place_first_fit"]["placement"] == "place_first_fit"


@pytest.mark.slow
def test_policies_with_a_custom_placer_run_but_are_not_saved(scenarios, tmp_path):
    scenario, options = scenarios["line"], {"requests": 500, "replications": 1, "train_steps": 300}
    algorithm = QLearning(checkpoints=())
    sliceward.run(scenario, [Agent(algorithm, placer="first-fit")], out=tmp_path / "first", **options)
    (saved,) = (tmp_path / "first").glob("policies/*")
    policies = [saved, Agent(saved, placer=place_first_fit), Agent(algorithm, placer=place_first_fit)]
    assert_equal_scores(sliceward.run(scenario, policies, out=tmp_path / "next", decisions=True, **options))
    assert [path.name for path in tmp_path.glob("next/policies/*")] == [saved.name]
    assert len({log.read_text() for log in tmp_path.glob("next/decisions/*")}) == 1


def test_function_policy_writes_results_but_no_policy_file(tmp_path):
    results = sliceward.run("pool-small", [accept_all, "greedy"], out=tmp_path, **SHORT_RUN)
    assert [path.stem for path in tmp_path.glob("policies/*")] == ["greedy"]
    assert json.loads((tmp_path / "results.json").read_text()) == results.data


@pytest.mark.parametrize(
    ("hosts", "reason"),
    [(None, "capacity"), (["x", "y"], "capacity"), (["w", "w"], "capacity"), ([0, 3], "route")],
    ids=["none", "off the site", "one node twice", "beyond the latency limit"],
)
def test_engine_rejects_a_placement_that_violates_a_constraint(scenarios, hosts, reason):
    times = []

    def place_fixed(state, request):
        assert (state.free == state.network.capacity).all()
        assert (state.free_bandwidth == state.network.bandwidth).all()
        times.append(state.time)
        return hosts

    results = sliceward.run(
        scenarios["line"], {"custom": Agent(accept_all, placer=place_fixed)}, requests=100, replications=1
    )
    assert results["policies"]["custom"]["rejections"][reason]["mean"] == 1
    # The placer is called exactly once per request, although the requests and the state are identical.
    assert len(set(times)) == len(times) >= 100


@pytest.mark.parametrize("is_duration_known", [False, True])
def test_placer_receives_the_request_and_cannot_mutate_the_engine(scenarios, is_duration_known):
    document, requests = scenarios["line"].spec.model_dump(mode="json", exclude_unset=True), []
    scenario = sliceward.load(document, {"admission.duration_known": is_duration_known})

    def mutating_placer(state, request):
        requests.append(request)
        assert (request.slice_class, request.site, request.demand.tolist()) == ("pair", 0, [[1], [2]])
        assert [*request.links[0], *request.bandwidth, *request.max_latency] == [0, 1, 1, 4]
        assert request.profit == (request.duration if is_duration_known else 1)
        hosts = place_first_fit(state, request)
        for owner in (state, state.network, request):
            for array in vars(owner).values():
                if isinstance(array, np.ndarray) and array.flags.writeable:
                    array[...] = 0
        return hosts

    assert_equal_scores(sliceward.run(scenario, ["aar", Agent(placer=mutating_placer)], **SHORT_RUN))
    assert all((request.duration is not None) == is_duration_known for request in requests)


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_placer_exception_propagates_with_its_traceback(scenarios, error):
    def raise_error(*arguments):
        raise error

    env = gymnasium.make("sliceward/Admission-v0", scenario=scenarios["line"], placer=raise_error)
    for call in (
        lambda: sliceward.run(scenarios["line"], Agent(placer=raise_error), **SHORT_RUN),
        env.reset,
        env.reset,
    ):
        with pytest.raises(error) as raised:
            call()
        assert traceback.extract_tb(raised.tb)[-1].name == "raise_error"


class NoneReturningTrainer:
    def train(self, env, seed):
        pass


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (42, "42 is not a policy"),
        (NoneReturningTrainer(), "NoneReturningTrainer.train returned None"),
        (lambda observation, mask: 2, "the policy lambda: an action is an integer from 0 to 1, not 2"),
        (Agent(accept_all, decisions="window"), "admission.window"),
        (Agent("greedy", observation="graph"), "your own policy"),
        (Agent("gredy", placer=place_first_fit), "did you mean 'greedy'"),
        (Agent(placer="best"), "placer: should be 'first-fit'"),
        *(
            (Agent(placer=lambda state, request, hosts=hosts: hosts), "one node for each of the request's 2")
            for hosts in ([0], [0, 4], [0, -1], [0, 1.0], 3, {0: 0, 1: 1})
        ),
        (Agent(placer=lambda state, request: ["w", "q"]), "no node has the id"),
    ],
)
def test_invalid_policy_or_placer_raises_a_descriptive_error(scenarios, policy, message):
    with pytest.raises(InputError, match=message):
        sliceward.run(scenarios["line"], [policy], **SHORT_RUN)


def test_results_convert_to_a_data_frame():
    results = sliceward.run("pool-small", ["greedy", "optimal"], **SHORT_RUN)
    frame = results.to_frame()
    assert list(frame.index) == list(results["policies"])
    assert frame.loc["greedy", "profit_rate_low"] == results["policies"]["greedy"]["profit_rate"]["low"]


def test_to_frame_without_pandas_names_the_missing_package():
    # A lazy import is resolved once per process, so this needs a new one.
    code = "import sys, sliceward; sys.modules['pandas'] = None\n"
    code += "sliceward.Results({'policies': {}}, None, {}).to_frame()"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert process.stderr.splitlines()[-1].startswith("ImportError: to_frame needs pandas")


@pytest.mark.parametrize("module", ["api", "envs.agents", "envs.single", "envs.vector"])
def test_docstring_examples_run(module, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    results = doctest.testmod(import_module(f"sliceward.{module}"))
    assert results.attempted
    assert not results.failed


def test_python_reference_examples_run():
    page, namespace = Path(__file__).parents[2] / "docs/python.md", {}
    for example in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        if "stable_baselines3" not in example:  # tests/peers runs that one
            exec(example, namespace)
