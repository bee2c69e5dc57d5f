"""Statistics of a short rollout that accepts every request. Learners derive their scaling and discount from them."""

from typing import NamedTuple

import numpy as np

from sliceward.arrays import BoolMatrix, Float32Matrix
from sliceward.engine.actions import ActionSpec, DecisionType
from sliceward.engine.training import TrainingEnvironment
from sliceward.policies.observation import build_observation_layout, write_observation_and_mask
from sliceward.scenario import Scenario

_STEP_COUNTS = {DecisionType.REQUEST: 2000, DecisionType.WINDOW: 60}


class RolloutStatistics(NamedTuple):
    """A reward is one step's expected profit. `mean_reward` and the matrices omit the first half as a warm-up."""

    mean_reward: float
    mean_admission_reward: float  # over the steps with a positive reward
    min_reward: float  # at most 0
    reward_range: float  # above 0
    mean_holding_steps: float  # the mean time from a request to the end of its slice, in steps
    observations: Float32Matrix
    masks: BoolMatrix

    def compute_discount(self, horizon: float) -> float:
        """Return the discount per step for which 1 / (1 - discount) is about `horizon` mean durations."""
        return 1 - 1 / (2 + horizon * self.mean_holding_steps)


def measure_rollout(scenario: Scenario, spec: ActionSpec, rng: np.random.Generator) -> RolloutStatistics:
    """Take `spec.default_action` at every step, from an empty network, on training requests drawn with `rng`."""
    environment, profits = TrainingEnvironment(scenario, spec, rng), [0.0]
    names, layout = build_observation_layout(scenario, spec.decision_type)
    observations = np.zeros((_STEP_COUNTS[spec.decision_type], len(names)), np.float32)
    masks = np.zeros((len(observations), spec.action_count), bool)
    environment.step()
    for observation, mask in zip(observations, masks, strict=True):
        write_observation_and_mask(environment.engine.state, layout, observation, mask)
        environment.step(spec.default_action)
        profits.append(environment.engine.state.account.expected_profit)
    step_rate, window = scenario.mean_rates.sum(), scenario.admission.window
    if spec.decision_type == DecisionType.WINDOW:
        step_rate = -np.expm1(-step_rate * window) / window  # the rate of nonempty windows
    holding_steps = step_rate * np.average(
        scenario.mean_lead_times + scenario.mean_durations, weights=scenario.mean_rates
    )
    rewards, tail = np.diff(profits), slice(len(observations) // 2, None)
    low, high = rewards.min(initial=0), rewards.max(initial=0)
    return RolloutStatistics(
        mean_reward=rewards[tail].mean(),
        mean_admission_reward=rewards[rewards > 0].mean() if high else 0.0,
        min_reward=low,
        reward_range=high - low or 1.0,
        mean_holding_steps=holding_steps,
        observations=observations[tail],
        masks=masks[tail],
    )
