"""Steps per second of the Gymnasium environments, with random actions and including episode resets."""

from collections.abc import Iterator

import gymnasium
import numpy as np

from benchmarks.harness import Row, compare_with_baseline, measure_seconds
from sliceward.envs.registration import ENVIRONMENT_ID


def measure_step_rate(scenario: str, step_count: int, **options: str) -> float:
    env = gymnasium.make(ENVIRONMENT_ID, scenario=scenario, **options)
    actions = np.random.default_rng(0).integers(env.action_space.n, size=step_count)
    env.reset(seed=0)

    def run_steps() -> None:
        for action in actions:
            if env.step(action)[3]:
                env.reset()

    return step_count / measure_seconds(run_steps)


def measure_vector_step_rate(scenario: str, env_count: int, step_count: int) -> float:
    envs = gymnasium.make_vec(ENVIRONMENT_ID, env_count, scenario=scenario)
    actions = np.random.default_rng(0).integers(2, size=(step_count, env_count))
    envs.reset(seed=0)

    def run_steps() -> None:
        for row in actions:
            envs.step(row)

    return actions.size / measure_seconds(run_steps)


def run_suite() -> Iterator[Row]:
    yield compare_with_baseline(
        "`pool-large`, one environment", measure_step_rate("pool-large", 200_000), 0.4
    )
    yield compare_with_baseline(
        "`pool-large`, a vector of 256", measure_vector_step_rate("pool-large", 256, 20_000), 10
    )
    yield compare_with_baseline("`core16`, one environment", measure_step_rate("core16", 100_000))
    yield compare_with_baseline(
        "`core16`, one with graph observations", measure_step_rate("core16", 20_000, observation="graph")
    )
    yield compare_with_baseline("`core16`, a vector of 256", measure_vector_step_rate("core16", 256, 3_000))
