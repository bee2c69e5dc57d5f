"""Stable-Baselines3 trains on the environment without wrappers."""

import re
from pathlib import Path

import gymnasium
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import sliceward

ENVIRONMENT_ID = "sliceward/Admission-v0"
torch.set_num_threads(1)

# Capacity for two slices. One class has 1% of the other's fee and ten times its duration, so greedy is suboptimal.
ASYMMETRIC_POOL = {
    "pool": {"cpu": 2},
    "slices": {
        "low_fee": {"arrival_rate": 1, "duration": 5, "fee": 0.01, "demand": {"cpu": 1}},
        "high_fee": {"arrival_rate": 1, "duration": 0.5, "fee": 1, "demand": {"cpu": 1}},
    },
}


class Dqn:
    def __init__(self, steps):
        self.steps = steps

    def train(self, env, seed):
        settings = {"gamma": 0.9, "learning_rate": 1e-3, "target_update_interval": 100}
        model = DQN("MlpPolicy", env, seed=seed, **settings).learn(self.steps)
        return lambda observation, mask: model.predict(observation, deterministic=True)[0]


class MaskedPpo:
    def train(self, env, seed):
        # The prefix has each subprocess import sliceward.
        envs = make_vec_env(
            lambda: gymnasium.make(f"sliceward:{ENVIRONMENT_ID}", scenario=env.scenario),
            2,
            seed,
            vec_env_cls=SubprocVecEnv,
        )
        try:
            settings = {"gamma": 0.9, "learning_rate": 3e-3, "n_steps": 256, "n_epochs": 4}
            model = MaskablePPO("MlpPolicy", envs, seed=seed, **settings).learn(5000)
        finally:
            envs.close()
        return lambda observation, mask: model.predict(observation, action_masks=mask, deterministic=True)[0]


@pytest.mark.parametrize("trainer", [Dqn(5000), MaskedPpo()], ids=["DQN", "MaskablePPO in two subprocesses"])
def test_trainer_reaches_90_percent_of_the_optimum(trainer):
    scores = sliceward.run(
        ASYMMETRIC_POOL,
        {"peer": trainer, "greedy": "greedy", "optimal": "optimal"},
        requests=3000,
        replications=1,
    )
    peer, greedy, optimal = (
        scores["policies"][name]["profit"]["mean"] for name in ("peer", "greedy", "optimal")
    )
    assert peer > 0.9 * optimal > 1.5 * greedy


def test_results_with_the_global_torch_seed_are_independent_of_worker_count():
    serial, parallel = (
        sliceward.run("pool-small", [Dqn(400)], requests=500, replications=3, workers=workers)
        for workers in (1, 3)
    )
    assert serial["policies"]["Dqn"]["profit"] == parallel["policies"]["Dqn"]["profit"]


@pytest.mark.parametrize("decisions", ["request", "window"])
def test_check_env_passes_on_a_network(decisions):
    check_env(gymnasium.make(ENVIRONMENT_ID, scenario="core16", decisions=decisions))


def test_dqn_trains_on_graph_observations():
    DQN(
        "MultiInputPolicy",
        gymnasium.make(ENVIRONMENT_ID, scenario="core16", observation="graph"),
        buffer_size=500,
    ).learn(300)


def test_python_reference_example_runs():
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    (example,) = (
        code for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "baselines3" in code
    )
    exec(example, {"sliceward": sliceward})
