"""DQN training speed against Stable-Baselines3, and planning time against DQN training time."""

from collections.abc import Iterator

import gymnasium
import torch
from stable_baselines3 import DQN

import sliceward
from benchmarks.harness import Row, measure_seconds, pin_to_one_core
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.dqn.settings import Dueling
from sliceward.algorithms.planning.planner import Planner


def measure_stable_baselines_rate(settings: Dueling, steps: int) -> float:
    """Return training steps per second. Its DQN is neither dueling nor double, so an update does less work."""
    torch.set_num_threads(1)
    model = DQN(
        "MlpPolicy",
        gymnasium.make("sliceward/Admission-v0", scenario="pool-large"),
        policy_kwargs={"net_arch": list(settings.hidden)},
        batch_size=settings.batch,
        buffer_size=settings.replay,
        target_update_interval=settings.target_every,
        learning_rate=settings.learning_rate,
        learning_starts=0,
        train_freq=1,
        device="cpu",
        seed=0,
    )
    return steps / measure_seconds(lambda: model.learn(steps))


def run_suite() -> Iterator[Row]:
    pool, core, dueling = sliceward.load("pool-large"), sliceward.load("core16"), Dueling(checkpoints=())
    with pin_to_one_core():
        rate = 20_000 / measure_seconds(lambda: dueling.train(pool, TrainingContext(steps=20_000)))
        reference_rate = measure_stable_baselines_rate(dueling, 2000)
        planning, training = (
            measure_seconds(lambda a=algorithm: a.train(core, TrainingContext()))
            for algorithm in (Planner(), Dueling())
        )
    comparison = f"{rate / reference_rate:.1f}x Stable-Baselines3 ({reference_rate:,.0f}/s)"
    yield Row(
        "`pool-large`, training `dueling`", f"{rate:,.0f}/s", comparison, "15x", rate >= 15 * reference_rate
    )
    yield Row(
        "`core16`, planning",
        f"{planning:.1f} s",
        f"training `dueling` {training:.1f} s",
        "no longer",
        planning <= training,
    )
