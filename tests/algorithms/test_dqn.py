"""The deep learners: their update against NumPy, the export to the engine, and their profit."""

import subprocess
import sys
from itertools import pairwise

import numba
import numpy as np
import pytest
from harness import build_pool

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.dqn import updates
from sliceward.algorithms.dqn.replay import ReplayBuffer, Transitions
from sliceward.algorithms.dqn.settings import DoubleDqn, Dqn, Dueling
from sliceward.algorithms.window_actions import build_window_weights
from sliceward.engine.actions import ActionSpec
from sliceward.engine.training import TrainingEnvironment
from sliceward.policies.dispatch import select_action
from sliceward.policies.mlp import MlpPolicy
from sliceward.policies.observation import build_observation_layout, write_observation_and_mask
from sliceward.solvers import exact


@numba.njit
def call_select_action(state, policy):
    return select_action(state, policy)


def generate_layers(widths, rng):
    shapes = pairwise(widths)
    return [
        (rng.normal(0, 0.5, shape).astype("f"), rng.normal(0, 0.1, shape[1]).astype("f")) for shape in shapes
    ]


def apply_layers(layers, inputs):
    for weights, biases in layers[:-1]:
        inputs = np.maximum(inputs @ weights + biases, 0)
    return inputs @ layers[-1][0] + layers[-1][1]


def compute_reference_q_values(streams, head, inputs):
    outputs = np.concatenate([apply_layers(layers, inputs) for layers in streams])
    if head == "plain":
        return outputs
    return outputs[-1] + outputs[:-1] - (outputs[:-1].mean() if head == "mean" else outputs[:-1].max())


@pytest.mark.parametrize(
    ("double", "head", "output_widths"),
    [
        (False, "plain", [3]),
        (True, "plain", [3]),
        (False, "mean", [3, 1]),
        (False, "max", [3, 1]),
        (True, "mean", [4]),
    ],
)
def test_sgd_update_matches_the_finite_difference_gradient_of_the_td_loss(double, head, output_widths):
    rng, batch_size, action_count, rate = np.random.default_rng(1), 8, 3, 0.01
    online, target = ([generate_layers([4, 6, width], rng) for width in output_widths] for _ in range(2))
    masks = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 1, 1], [1, 0, 1]], bool)
    transitions = Transitions(
        observation=rng.random((batch_size, 4), "f"),
        action=rng.integers(action_count, size=batch_size),
        reward=rng.random(batch_size),
        discount=rng.random(batch_size, "f"),
        next_observation=rng.random((batch_size, 4), "f"),
        next_mask=masks[np.arange(batch_size) % len(masks)],
    )
    td_targets = []
    for _, _, reward, discount, next_observation, mask in zip(*transitions, strict=True):
        selector = compute_reference_q_values(online if double else target, head, next_observation)
        best = max(np.flatnonzero(mask), key=selector.__getitem__)
        td_targets.append(
            reward + discount * compute_reference_q_values(target, head, next_observation)[best]
        )

    def compute_loss(stream_index, perturbation):
        streams = [list(layers) for layers in online]
        weights, biases = online[stream_index][0]
        streams[stream_index][0] = (weights + perturbation, biases)
        values = [
            compute_reference_q_values(streams, head, observation)[action]
            for observation, action in zip(*transitions[:2], strict=True)
        ]
        return np.mean(np.square(np.subtract(values, td_targets))) / 2

    perturbations = 1e-6 * np.eye(24).reshape(24, 4, 6)
    config = updates.StaticConfig(double, head, "sgd", is_centered=False, batch_size=batch_size)
    identity = updates.Normalization(np.zeros(4, "f"), np.ones(4, "f"), 1.0)
    hyper = updates.Hyperparameters(1.5 * rate, 0.5 * rate, weight_decay=0.0)  # `rate` at half way
    state = updates.create_optimizer("sgd", rate, 0.0).init(online)
    updated, _ = updates.update_parameters(
        config, online, target, state, transitions, identity, hyper, progress=0.5
    )
    for index in range(len(online)):
        gradient = np.array(
            [(compute_loss(index, n) - compute_loss(index, -n)) / 2e-6 for n in perturbations]
        ).reshape(4, 6)
        assert (online[index][0][0] - updated[index][0][0]) / rate == pytest.approx(gradient, abs=1e-4)


def record_updates(monkeypatch, settings, steps):
    """Train with an update that only counts. Return the arguments of each call of `update_parameters`."""
    calls = []

    def count_updates(config, online, target, optimizer_state, transitions, *_):
        calls.append((config, online, target, len(transitions.action) // config.batch_size))
        (weights, biases), *other_layers = online[0]
        return [[(weights, biases + calls[-1][3]), *other_layers], *online[1:]], optimizer_state

    monkeypatch.setattr(updates, "update_parameters", count_updates)
    settings.train(sliceward.load("pool-small"), TrainingContext(steps=steps))
    return calls


@pytest.mark.parametrize("target_every", [1, 7, 20, 100, 150])
def test_target_network_is_copied_at_the_target_update_interval(monkeypatch, target_every):
    settings = Dqn(target_every=target_every, keep_best=False, checkpoints=())
    # A first-layer bias starts at 0, so it holds the number of updates applied to its network.
    target_versions = [
        target[0][0][1][0]
        for _, _, target, update_count in record_updates(monkeypatch, settings, 400)
        for _ in range(update_count)
    ]
    assert target_versions == [index - index % target_every for index in range(400)]


@pytest.mark.parametrize(
    ("settings", "double", "output_widths"),
    [({}, False, [2, 1]), ({"streams": "shared", "double": True}, True, [3])],
)
def test_dueling_defaults_to_separate_streams_without_double_dqn(
    monkeypatch, settings, double, output_widths
):
    [(config, streams, _, _)] = record_updates(
        monkeypatch, Dueling(keep_best=False, checkpoints=(), **settings), 100
    )
    assert config.is_double == double
    assert [[len(biases) for _, biases in layers] for layers in streams] == [
        [64, 64, width] for width in output_widths
    ]


@pytest.mark.parametrize(
    ("name", "settings"),
    [("pool-mixed", Dueling()), ("pool-shifting", Dqn()), ("core16", Dueling(head="max", streams="shared"))],
)
def test_exported_mlp_selects_the_same_actions_as_jax(name, settings):
    head = settings.head_type
    rng, scenario = np.random.default_rng(0), sliceward.load(name)
    spec = ActionSpec("node-rank", 1, build_window_weights(scenario))
    _, layout = build_observation_layout(scenario, spec.decision_type)
    scales = layout.scales
    env = TrainingEnvironment(scenario, spec, rng)
    observation, mask = np.zeros(len(scales), "f"), np.zeros(spec.action_count, bool)
    state, compared = env.engine.state, []
    env.step()
    for _ in range(20):
        widths = [len(scales), 32, 16, spec.action_count]
        streams = [
            generate_layers([*widths[:-1], width], rng)
            for width in settings.get_output_widths(spec.action_count)
        ]
        normalization = updates.Normalization(
            rng.random(len(scales), "f"), rng.random(len(scales), "f") + 1, 1.0
        )
        parameters = updates.export_parameters(streams, normalization, spec.action_count)
        policy = MlpPolicy(spec, scales, np.array(widths), parameters)
        for _ in range(15):
            write_observation_and_mask(state, layout, observation, mask)
            inputs = (observation - normalization.mean) * normalization.gain
            expected = int(updates.compute_q_values(streams, head, inputs[None]).argmax())
            if mask.all():
                assert call_select_action(state, policy.compiled) == expected
                compared.append(expected)
            env.step(int(rng.integers(spec.action_count)))
    assert len(compared) > 100
    assert len(set(compared)) > 1


def test_no_sampled_transition_spans_an_episode_end():
    steps = np.arange(6.0)
    replay = ReplayBuffer(
        observation=steps[:, None], profit=steps**2, action=[0, 1, 0, 1, 0, -1], mask=np.ones((6, 2)), count=3
    )
    replay.mark_episode_end()
    replay.count = 5
    transitions = replay.sample_transitions(np.random.default_rng(0), 200)
    assert set(transitions.observation[:, 0]) == {0, 1, 3, 4}
    assert (transitions.reward == 2 * transitions.observation[:, 0] + 1).all()


@pytest.mark.parametrize(
    ("name", "min_share"), [("pool-small", 0.99), ("pool-large", 0.99), ("pool-mixed", 0.97)]
)
@pytest.mark.slow
def test_dueling_is_near_optimal_after_20_000_steps(name, min_share):
    scenario = sliceward.load(name)
    profit_rates = [
        exact.evaluate_policy_exactly(scenario, Dueling().train(scenario, TrainingContext(seed)).policy).value
        for seed in range(3)
    ]
    assert np.median(profit_rates) >= min_share * exact.solve_mdp(scenario).optimum.value


def test_learned_parameters_are_invariant_to_the_reward_scale():
    policies = []
    for unit in (1, 1024):
        scenario = sliceward.load(
            build_pool(5, low={"arrival_rate": 6, "fee": unit}, high={"arrival_rate": 5, "fee": 4 * unit})
        )
        policies.append(Dqn(keep_best=False).train(scenario, TrainingContext(steps=1000)).policy)
    assert policies[0].parameters == pytest.approx(policies[1].parameters)


@pytest.mark.parametrize(("name", "window"), [("core16", 2), ("core16", 0), ("pool-large", 0.05)])
def test_dueling_learns_with_both_decision_types(name, window):
    scenario = sliceward.load(name, {"admission.window": window})
    steps = 3000 if window else 10_000
    scores = sliceward.run(
        scenario, ["greedy", "dueling"], replications=1, requests=30_000, train_steps=steps
    )
    greedy, dueling = (scores["policies"][policy] for policy in ("greedy", "dueling"))
    assert dueling["profit"]["mean"] > 1.15 * greedy["profit"]["mean"]
    assert [point["steps"] for point in dueling["curve"]][::8] == [0, steps]


def test_saved_mlp_is_evaluated_without_importing_jax(tmp_path):
    scenario = sliceward.load("pool-small", {"policies.dqn.keep_best": False})
    sliceward.run(scenario, ["dqn"], replications=1, requests=10, train_steps=200, out=tmp_path)
    script = "import sys, sliceward; sliceward.run('pool-small', [sys.argv[1]]); print('jax' in sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "policies/dqn.policy"], capture_output=True, text=True
    )
    assert process.stdout.strip() == "False", process.stderr


def test_double_dqn_differs_from_dqn_by_default():
    scenario, training = sliceward.load("pool-mixed"), TrainingContext(steps=500)
    single, double = (
        algorithm(keep_best=False).train(scenario, training).policy for algorithm in (Dqn, DoubleDqn)
    )
    assert not np.array_equal(single.parameters, double.parameters)
