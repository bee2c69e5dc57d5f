"""The deep learners' agent. It alternates steps in the engine, on fixed parameters, with as many updates in JAX."""

import math
from dataclasses import replace

import numpy as np
import optax

from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.decomposition import ACCEPTANCE_BONUSES, create_pending_transitions
from sliceward.algorithms.dqn import updates
from sliceward.algorithms.dqn.decomposed_replay import DecomposedReplayBuffer
from sliceward.algorithms.dqn.replay import ReplayBuffer
from sliceward.algorithms.dqn.settings import Dqn
from sliceward.algorithms.learner import NO_STEP_LIMIT, ONLINE_EPSILON
from sliceward.algorithms.rollout_statistics import RolloutStatistics, measure_rollout
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import PAUSED
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.policies.location import has_location
from sliceward.policies.mlp import Mlp, MlpPolicy
from sliceward.policies.observation import build_observation_layout
from sliceward.progress import report_progress
from sliceward.scenario import Scenario

_TRAIN_INTERVAL = 100  # in steps
# Decisions matter near saturation, where observations vary little, so inputs are standardized to _INPUT_STD.
_INPUT_STD, _MIN_OBSERVATION_STD = 0.4, 0.05
# They say little about one resource, and change so slowly that a network overfits its rewards' noise to them.
_NETWORK_TOTALS = ("used.", "running.")


class DqnAgent:
    def __init__(self, settings: Dqn, scenario: Scenario, training: TrainingContext, steps: int) -> None:
        self.action_spec = spec = settings.build_action_spec(scenario)
        self._settings, self._total_steps, self._step_limit = settings, max(steps, 1), 0
        self._rng = training.create_rng(RandomStreamId.EXPLORING)
        rollout = measure_rollout(scenario, spec, training.create_rng(RandomStreamId.TUNING))
        if (discount := settings.discount) is None:
            discount = rollout.compute_discount(settings.discount_horizon)
        rate, decay = settings.learning_rate, settings.weight_decay
        self._hyper = updates.Hyperparameters(rate, rate * settings.final_rate, decay)
        is_decomposed = settings.decomposed and has_location(scenario, spec.decision_type)
        is_centered = settings.centred and not is_decomposed  # which centers rewards per resource
        self._config = updates.StaticConfig(
            settings.double, settings.head_type, settings.optimizer, is_centered, settings.batch
        )

        names, layout = build_observation_layout(scenario, spec.decision_type)
        self._nodes = np.array(scenario.network.nodes if len(layout.site_rates) else (), str)
        self._normalization = _build_normalization(settings, names, rollout, is_decomposed)

        bonus_unit = rollout.mean_admission_reward / rollout.reward_range
        self._acceptance_bonuses = [bonus * bonus_unit for bonus in ACCEPTANCE_BONUSES if is_decomposed]

        widths, outputs = [len(names), *settings.hidden], settings.get_output_widths(spec.action_count)
        self._online = self._target = [updates.initialize_layers([*widths, n], self._rng) for n in outputs]
        self._optimizer_state = updates.create_optimizer(settings.optimizer, rate, decay).init(self._online)
        self._average = updates.export_parameters(self._online, self._normalization, spec.action_count)
        widths.append(spec.action_count)
        mlp = Mlp(layout=layout, widths=widths, parameters=self._average.copy())
        self._buffer = (
            DecomposedReplayBuffer(pending=create_pending_transitions(scenario, discount))
            if is_decomposed
            else ReplayBuffer(discount=discount)
        )
        self._buffer.allocate_rows(settings.replay + 1, mlp)
        self._buffer.epsilon, self._next_update = settings.epsilon, _TRAIN_INTERVAL

    @property
    def step_count(self) -> int:
        return self._buffer.step_count

    def set_step_limit(self, step_limit: int) -> None:
        self._step_limit = step_limit

    def end_episode(self) -> None:
        self._buffer.mark_episode_end()

    def run_steps(self, state: EngineState) -> int:
        while True:
            limit = self._next_update if self._step_limit == NO_STEP_LIMIT else self._step_limit
            self._buffer.step_limit = min(self._next_update, limit)
            status = self._buffer.collect_transitions(state, self._rng)
            if status == PAUSED and self.step_count == self._next_update:
                self._update_policy()
            if status != PAUSED or self.step_count == self._step_limit:
                return status

    def get_policy(self) -> MlpPolicy:
        layout, widths = self._buffer.mlp.layout, self._buffer.mlp.widths
        return MlpPolicy(
            self.action_spec,
            layout.scales,
            widths,
            self._average,
            layout.site_rates,
            self._nodes,
            int(layout.sees_lead_time),
        )

    def list_policy_variants(self) -> list[MlpPolicy]:
        """Add each bonus to the last parameter, which is the output bias of accepting."""
        policy, is_accept_bias = self.get_policy(), np.zeros_like(self._average)
        is_accept_bias[-1] = 1
        return [
            replace(policy, parameters=policy.parameters + np.float32(bonus) * is_accept_bias)
            for bonus in self._acceptance_bonuses
        ]

    def _update_policy(self) -> None:
        """Train the online network, then update the behaviour policy and the moving average from it."""
        settings, progress = self._settings, min(self.step_count / self._total_steps, 1.0)
        self._run_gradient_steps(progress)
        self._next_update += _TRAIN_INTERVAL
        latest = updates.export_parameters(self._online, self._normalization, self.action_spec.action_count)
        self._buffer.mlp.parameters[:] = latest
        step_size = min(1, _TRAIN_INTERVAL / (settings.averaging * self.step_count + 1))
        self._average = optax.incremental_update(latest, self._average, step_size)
        exploration_progress, is_online = progress / settings.exploring, self._step_limit == NO_STEP_LIMIT
        epsilon = updates.evaluate_schedule(settings.epsilon, settings.epsilon_end, exploration_progress)
        self._buffer.epsilon = min(float(epsilon), ONLINE_EPSILON if is_online else 1.0)
        report_progress(None if is_online else progress)

    def _run_gradient_steps(self, progress: float) -> None:
        """Run one update per step of the last interval, and copy to the target network after every `target_every`."""
        # Chunks of this size end at every copy and have one shape, so JAX compiles once.
        chunk_size = math.gcd(_TRAIN_INTERVAL, self._settings.target_every)
        for update_count in range(self.step_count - _TRAIN_INTERVAL, self.step_count, chunk_size):
            if batch := self._buffer.sample_transitions(self._rng, chunk_size * self._settings.batch):
                arguments = (self._optimizer_state, batch, self._normalization, self._hyper, progress)
                result = updates.update_parameters(self._config, self._online, self._target, *arguments)
                self._online, self._optimizer_state = result
            if (update_count + chunk_size) % self._settings.target_every == 0:
                self._target = self._online


def _build_normalization(
    settings: Dqn, names: tuple[str, ...], rollout: RolloutStatistics, is_decomposed: bool
) -> updates.Normalization:
    """Standardize the inputs on the observations that the network will see. An ignored entry has a gain of 0."""
    observations = rollout.observations
    ignored: tuple[str, ...] = () if settings.sees_running else ("running.",)
    if is_decomposed:
        ignored = _NETWORK_TOTALS
        if (has_choice := rollout.masks.all(axis=1)).any():
            observations = observations[has_choice]
    is_input = np.array([not name.startswith(ignored) for name in names])
    gain = _INPUT_STD * is_input / np.maximum(observations.std(axis=0), _MIN_OBSERVATION_STD)
    return updates.Normalization(observations.mean(axis=0), gain.astype(np.float32), rollout.reward_range)
