"""The tabular learners' kernels: three update rules, and the epsilon-greedy loops that they share.

Each rule updates Q(s, a) in place for a transition (s, a, r, s') with step size `alpha`, and returns the change.
Maxima are over the actions allowed in s'. Equation numbers refer to Ibrahim et al. (2023).
"""

import math
from typing import NamedTuple

import numpy as np

from sliceward.algorithms import decomposition
from sliceward.algorithms.decomposition import NO_DECISION, PendingTransitions
from sliceward.arrays import BoolVector, FloatMatrix, IntMatrix
from sliceward.engine import stepping
from sliceward.engine.actions import ACCEPT, DecisionType, find_allowed_action
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.policies.location import find_bottleneck
from sliceward.policies.state_table import (
    ABSENT,
    StateHashTable,
    encode_bottleneck,
    encode_state,
    find_or_add_row,
)

Q_LEARNING, DOUBLE_Q, RMS_DOUBLE_Q = range(3)
_MIN_RMS_VALUE = 1e-12  # the RMS variant takes logarithms of action values
DECOMPOSED_BASE_VALUE = 0.5  # of earning a resource's mean profit: the middle of the RMS variant's range


class TabularState(Struct):
    update_rule: int
    index: StateHashTable  # from an encoded state to its row
    q_table_a: FloatMatrix  # row x action, like the next two
    q_table_b: FloatMatrix  # the same array as `q_table_a` for Q_LEARNING
    visit_counts: IntMatrix

    discount: float
    learning_rate: float
    half_life: float
    centering_rate: float
    epsilon: float
    epsilon_end: float
    epsilon_decrement: float  # per step
    reward_scale: float  # a reward is profit / reward_scale - reward_baseline
    reward_baseline: float

    step_count: int
    step_limit: int
    row: int  # this and the rest: of the pending transition; ABSENT if there is none
    action: int
    start_profit: float  # the account's expected profit before the action


class Transition(NamedTuple):
    row: int
    action: int
    reward: float
    discount: float
    next_row: int
    next_mask: BoolVector


@inline_kernel
def apply_q_learning(q: FloatMatrix, step: Transition, alpha: float) -> float:
    """Q(s, a) += alpha * (r + discount * max Q(s', .) - Q(s, a)). Eq. 1; eq. 14 of Van Huynh et al. (2019)."""
    return apply_double_q(q, q, step, alpha)


@inline_kernel
def apply_double_q(q: FloatMatrix, q_other: FloatMatrix, step: Transition, alpha: float) -> float:
    """Q(s, a) += alpha * (r + discount * Q_other(s', argmax Q(s', .)) - Q(s, a)). Eq. 4 and 5."""
    mask, best = step.next_mask, find_allowed_action(step.next_mask, 0)
    for action in range(len(mask)):
        best = action if mask[action] and q[step.next_row, action] > q[step.next_row, best] else best
    td_error = step.reward + step.discount * q_other[step.next_row, best] - q[step.row, step.action]
    q[step.row, step.action] += alpha * td_error
    return float(alpha * td_error)


@inline_kernel
def apply_rms_double_q(q_a: FloatMatrix, q_b: FloatMatrix, step: Transition, alpha: float) -> float:
    """Double Q-learning on the table Q with the higher geometric mean in s. Eq. 6 to 11.

    The step size is min(alpha * rms(Q(s, .)), 1), and the new value is clipped to (0, 1].
    """
    action_count, log_ratio, square_sum = q_a.shape[1], 0.0, 0.0
    for action in range(action_count):
        log_ratio += math.log(q_a[step.row, action] / q_b[step.row, action])
    q, q_other = (q_a, q_b) if log_ratio > 0 else (q_b, q_a)
    for action in range(action_count):
        square_sum += q[step.row, action] ** 2
    change = apply_double_q(q, q_other, step, min(alpha * math.sqrt(square_sum / action_count), 1.0))
    q[step.row, step.action] = min(max(q[step.row, step.action], _MIN_RMS_VALUE), 1.0)
    return change


@inline_kernel
def _update_tables(tabular: TabularState, step: Transition, rng: np.random.Generator) -> None:
    q_a, q_b = tabular.q_table_a, tabular.q_table_b
    alpha = tabular.learning_rate / (1 + tabular.visit_counts[step.row, step.action] / tabular.half_life)
    tabular.visit_counts[step.row, step.action] += 1
    if tabular.update_rule == Q_LEARNING:
        change = apply_q_learning(q_a, step, alpha)
    elif tabular.update_rule == DOUBLE_Q:
        q, q_other = (q_a, q_b) if rng.random() < 0.5 else (q_b, q_a)
        change = apply_double_q(q, q_other, step, alpha)
    else:
        change = apply_rms_double_q(q_a, q_b, step, alpha)
    tabular.reward_baseline += tabular.centering_rate * change


@inline_kernel
def _score_action(tabular: TabularState, row: int, action: int) -> float:
    """Return Q_a + Q_b, or for the RMS variant Q_a^2 + Q_b^2 (eq. 12). The greedy action maximizes it."""
    value_a, value_b = tabular.q_table_a[row, action], tabular.q_table_b[row, action]
    return float(value_a**2 + value_b**2 if tabular.update_rule == RMS_DOUBLE_Q else value_a + value_b)


@inline_kernel
def _select_greedy_action(tabular: TabularState, row: int, mask: BoolVector, rng: np.random.Generator) -> int:
    """Return the allowed action with the highest score. Ties are broken uniformly at random."""
    best, max_score, tie_count = 0, -math.inf, 0
    for action in range(len(mask)):
        score = _score_action(tabular, row, action)
        if mask[action] and score > max_score:
            best, max_score, tie_count = action, score, 1
        elif mask[action] and score == max_score:
            tie_count += 1
            best = action if rng.random() * tie_count < 1 else best
    return best


@inline_kernel
def _select_behavior_action(
    tabular: TabularState, row: int, mask: BoolVector, allowed_count: int, rng: np.random.Generator
) -> int:
    if allowed_count == 1:
        return find_allowed_action(mask, 0)
    if rng.random() < tabular.epsilon:
        return find_allowed_action(mask, int(rng.random() * allowed_count))
    return _select_greedy_action(tabular, row, mask, rng)


@inline_kernel
def _count_step(tabular: TabularState) -> None:
    tabular.step_count += 1
    tabular.epsilon = max(tabular.epsilon - tabular.epsilon_decrement, tabular.epsilon_end)


@jit_entry_point
def run_learning_steps(state: EngineState, tabular: TabularState, rng: np.random.Generator) -> int:
    """Act and learn. Return the engine's status, or PAUSED at the step limit or when the tables are full."""
    index, mask = tabular.index, state.actions.mask
    while True:
        status = stepping.advance_to_decision(state)
        if status != stepping.ACTION_REQUIRED:
            return status
        if index.count == len(index.keys):
            return stepping.PAUSED
        allowed_count = stepping.write_action_mask(state, mask)
        encode_state(state, index.bin_count)
        if allowed_count == 1 and state.actions.decision_type == DecisionType.REQUEST:
            # A binned state does not determine the mask. Forced actions get their own row, or they would bias it.
            state.scratch.key[index.keys.shape[1] - 1] += len(state.slices.active_counts)
        row, profit = find_or_add_row(index, state.scratch.key), state.account.expected_profit
        if tabular.row != ABSENT:
            reward = (profit - tabular.start_profit) / tabular.reward_scale - tabular.reward_baseline
            step = Transition(tabular.row, tabular.action, reward, tabular.discount, row, mask)
            _update_tables(tabular, step, rng)
            tabular.row = ABSENT
        if tabular.step_count == tabular.step_limit:
            return stepping.PAUSED
        action = _select_behavior_action(tabular, row, mask, allowed_count, rng)
        tabular.row, tabular.action, tabular.start_profit = row, action, profit
        _count_step(tabular)
        stepping.apply_action(state, action)


@jit_entry_point
def run_decomposed_steps(
    state: EngineState, tabular: TabularState, pending: PendingTransitions, rng: np.random.Generator
) -> int:
    """Like `run_learning_steps`, on the transitions of `decomposition.py`. A decision is a flat index into a table."""
    index, mask = tabular.index, state.actions.mask
    while True:
        status = stepping.advance_to_decision(state)
        if status != stepping.ACTION_REQUIRED:
            return status
        if index.count == len(index.keys) or tabular.step_count == tabular.step_limit:
            return stepping.PAUSED
        allowed_count = stepping.write_action_mask(state, mask)
        action, bottleneck = ACCEPT, find_bottleneck(state)
        if allowed_count > 1 and bottleneck != NO_ALLOCATION:
            encode_bottleneck(state, bottleneck, index.bin_count)
            row, resource = (
                find_or_add_row(index, state.scratch.key),
                state.allocator.resource_index[bottleneck],
            )
            decision, profit, discount = decomposition.finish_transition(pending, resource)
            if decision != NO_DECISION:
                reward = profit / tabular.reward_scale + (1 - discount) * DECOMPOSED_BASE_VALUE
                start_row, start_action = divmod(decision, len(mask))
                _update_tables(tabular, Transition(start_row, start_action, reward, discount, row, mask), rng)
            action = _select_behavior_action(tabular, row, mask, allowed_count, rng)
            decomposition.start_transition(pending, resource, row * len(mask) + action)
        _count_step(tabular)
        decomposition.apply_and_credit_action(state, pending, action)


@jit_entry_point
def compute_action_scores(tabular: TabularState) -> FloatMatrix:
    """Return the score of each action in each visited state, as row x action."""
    scores = np.empty((tabular.index.count, tabular.q_table_a.shape[1]))
    for row, action in np.ndindex(scores.shape):
        scores[row, action] = _score_action(tabular, row, action)
    return scores
