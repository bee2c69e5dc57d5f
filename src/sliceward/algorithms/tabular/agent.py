"""The tabular learners' agent. It owns the Q-tables, and grows them as new states are visited."""

from dataclasses import replace
from functools import partial

import numpy as np

from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.decomposition import (
    ACCEPTANCE_BONUSES,
    create_pending_transitions,
    discard_transitions,
)
from sliceward.algorithms.learner import NO_STEP_LIMIT, ONLINE_EPSILON
from sliceward.algorithms.rollout_statistics import measure_rollout
from sliceward.algorithms.tabular import updates
from sliceward.engine.actions import ACCEPT, DecisionType
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import PAUSED
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.policies.location import has_location
from sliceward.policies.state_table import ABSENT, BOTTLENECK_KEY_LENGTH, build_hash_table, get_key_length
from sliceward.policies.tabular import TabularPolicy
from sliceward.scenario import Scenario
from sliceward.solvers.mdp import count_states
lazy from sliceward.algorithms.tabular.settings import QLearning  # which imports this module

_MAX_COUNT_STATES = 20_000  # for `state` to default to "counts"
_MIN_BASE_VALUE = 0.01  # of the return that `initial_value` multiplies
_MIN_ADDED_ROWS = 1024


class TabularAgent:
    def __init__(self, settings: QLearning, scenario: Scenario, training: TrainingContext, steps: int):
        self.action_spec = spec = settings.build_action_spec(scenario)
        self._rng = training.create_rng(RandomStreamId.EXPLORING)
        rollout = measure_rollout(scenario, spec, training.create_rng(RandomStreamId.TUNING))
        if (discount := settings.discount) is None:
            discount = rollout.compute_discount(settings.discount_horizon)
        # Rewards in [0, 1 - discount] keep values in [0, 1], which the RMS variant requires.
        reward_scale = settings.reward_unit or rollout.reward_range / (1 - discount)
        base_value = (rollout.mean_reward - rollout.min_reward) / reward_scale / (1 - discount)
        initial_value = settings.initial_value * max(base_value, _MIN_BASE_VALUE)

        encoding = settings.state or _choose_encoding(scenario, spec.decision_type)
        bin_count = 0 if encoding == "counts" else settings.levels
        key_length = get_key_length(scenario, bin_count, spec.decision_type)
        self._network, self._pending = scenario.network, None
        if encoding == "bottleneck":
            key_length, self._pending = BOTTLENECK_KEY_LENGTH, create_pending_transitions(scenario, discount)
            optimism = (settings.initial_value - 1) * rollout.reward_range / reward_scale
            initial_value = max(updates.DECOMPOSED_BASE_VALUE + optimism, _MIN_BASE_VALUE)
        self._initial_value, keys = min(initial_value, 1.0), np.zeros((0, key_length), np.int64)
        self._bonus_unit = rollout.mean_admission_reward / reward_scale
        self.tabular_state = updates.TabularState(
            update_rule=settings.update_rule,
            index=build_hash_table(keys, bin_count),
            **dict.fromkeys(("q_table_a", "q_table_b", "visit_counts"), np.zeros((0, spec.action_count))),
            discount=discount,
            learning_rate=settings.learning_rate,
            half_life=settings.half_life or np.inf,
            centering_rate=settings.centring,
            epsilon=settings.epsilon,
            epsilon_end=min(settings.epsilon, settings.epsilon_end),
            epsilon_decrement=max(settings.epsilon - settings.epsilon_end, 0) / max(steps / 2, 1),
            reward_scale=reward_scale,
            reward_baseline=rollout.min_reward / reward_scale,
            row=ABSENT,
        )

    @property
    def step_count(self) -> int:
        return self.tabular_state.step_count

    def set_step_limit(self, step_limit: int) -> None:
        tabular = self.tabular_state
        tabular.step_limit = step_limit
        if step_limit == NO_STEP_LIMIT:
            tabular.epsilon = tabular.epsilon_end = min(tabular.epsilon_end, ONLINE_EPSILON)

    def end_episode(self) -> None:
        self.tabular_state.row = ABSENT
        if self._pending:
            discard_transitions(self._pending)

    def run_steps(self, state: EngineState) -> int:
        tabular = self.tabular_state
        while True:
            if tabular.index.count == len(tabular.index.keys):
                self._grow_tables()
            if self._pending:
                status = updates.run_decomposed_steps(state, tabular, self._pending, self._rng)
            else:
                status = updates.run_learning_steps(state, tabular, self._rng)
            if status != PAUSED or tabular.index.count < len(tabular.index.keys):
                return status

    def list_policy_variants(self) -> list[TabularPolicy]:
        return [self.get_policy(bonus * self._bonus_unit) for bonus in ACCEPTANCE_BONUSES if self._pending]

    def get_policy(self, acceptance_bonus: float = 0.0) -> TabularPolicy:
        """Return a table of the states in which a tried action has a higher score than the default action."""
        index, default = self.tabular_state.index, self.action_spec.default_action
        is_tried = self.tabular_state.visit_counts[: index.count] > 0
        all_scores = updates.compute_action_scores(self.tabular_state)
        if acceptance_bonus:  # a score sums two values, or their squares, whose slope near 0.5 is 1
            all_scores[:, ACCEPT] += 2 * acceptance_bonus
        scores = np.where(is_tried, all_scores, -np.inf)
        is_listed = scores.max(axis=1, initial=-np.inf) > all_scores[:, default]
        if self.action_spec.decision_type == DecisionType.REQUEST:
            is_listed &= is_tried[:, default]
        keys = index.keys[: index.count][is_listed]
        policy = TabularPolicy(self.action_spec, index.bin_count, keys, scores[is_listed].argmax(axis=1))
        if self._pending:
            return replace(policy, nodes=np.array(self._network.nodes), links=self._network.links)
        return policy

    def _grow_tables(self) -> None:
        tabular, row_count = self.tabular_state, max(self.tabular_state.index.count, _MIN_ADDED_ROWS)
        tabular.index = build_hash_table(tabular.index.keys, tabular.index.bin_count, row_count)
        pad_rows = partial(np.pad, pad_width=((0, row_count), (0, 0)), constant_values=self._initial_value)
        tabular.visit_counts = pad_rows(tabular.visit_counts, constant_values=0)
        tabular.q_table_a = q_a = pad_rows(tabular.q_table_a)
        tabular.q_table_b = q_a if tabular.update_rule == updates.Q_LEARNING else pad_rows(tabular.q_table_b)


def _choose_encoding(scenario: Scenario, decision_type: DecisionType) -> str:
    if has_location(scenario, decision_type):
        return "bottleneck"
    is_enumerable = scenario.network.is_pool and not scenario.trace and not scenario.has_reservations
    is_small = is_enumerable and count_states(scenario, _MAX_COUNT_STATES) <= _MAX_COUNT_STATES
    return "counts" if is_small else "shares"
