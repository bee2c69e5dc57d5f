"""Experience replay: the ring buffer, the kernel that fills it, and uniform sampling from it."""

from typing import NamedTuple

import numpy as np

from sliceward.arrays import BoolMatrix, BoolVector, Float32Matrix, Float32Vector, FloatVector, IntVector
from sliceward.engine import stepping
from sliceward.engine.actions import NO_ACTION, find_allowed_action
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.policies.mlp import Mlp, select_best_action
from sliceward.policies.observation import write_observation


class Transitions(NamedTuple):
    observation: Float32Matrix
    action: IntVector
    reward: FloatVector
    discount: Float32Vector
    next_observation: Float32Matrix
    next_mask: BoolMatrix


class ReplayBuffer(Struct):
    """A ring buffer with a row per decision. A row and its successor form a transition."""

    observation: Float32Matrix
    profit: FloatVector  # the account's expected profit before the action
    mask: BoolMatrix
    action: IntVector  # NO_ACTION if the next row is not this one's successor
    discount: float  # per step

    count: int  # of the rows completed so far, including overwritten ones
    has_pending_row: bool  # whether the next row is written except for its action

    mlp: Mlp  # this and `epsilon` are the behaviour policy
    epsilon: float
    step_count: int
    step_limit: int

    def allocate_rows(self, row_count: int, mlp: Mlp) -> None:
        self.mlp, self.observation = mlp, np.zeros((row_count, mlp.widths[0]), np.float32)
        self.mask = np.ones((row_count, mlp.widths[-1]), bool)
        self.profit, self.action = np.zeros(row_count), np.zeros(row_count, np.int64)

    def collect_transitions(self, state: EngineState, rng: np.random.Generator) -> int:
        """Act epsilon-greedily and record each step. Return the engine's status, or PAUSED at the step limit."""
        return _collect_transitions(state, self, rng)

    def mark_episode_end(self) -> None:
        """Make the last written row the start of no transition."""
        self.count += self.has_pending_row
        self.action[(self.count - 1) % len(self.action)], self.has_pending_row = NO_ACTION, False

    def sample_transitions(self, rng: np.random.Generator, size: int) -> Transitions | None:
        """Return `size` transitions drawn with replacement, or None if there are none. Collection must be PAUSED."""
        if not len(start_rows := np.flatnonzero(self.action[: self.count] != NO_ACTION)):
            return None
        rows = start_rows.take(rng.integers(len(start_rows), size=size))
        next_rows = np.where(rows + 1 < len(self.action), rows + 1, 0)
        reward = self.profit.take(next_rows) - self.profit.take(rows)
        return self.gather_transitions(rows, next_rows, reward, np.full(size, self.discount, np.float32))

    def gather_transitions(
        self, rows: IntVector, next_rows: IntVector, reward: FloatVector, discount: Float32Vector
    ) -> Transitions:
        observation, next_observation = (self.observation.take(r, axis=0) for r in (rows, next_rows))
        action, next_mask = self.action.take(rows), self.mask.take(next_rows, axis=0)
        return Transitions(observation, action, reward, discount, next_observation, next_mask)


@jit_entry_point
def _collect_transitions(state: EngineState, replay: ReplayBuffer, rng: np.random.Generator) -> int:
    while True:
        status = stepping.advance_to_decision(state)
        if status != stepping.ACTION_REQUIRED:
            return status
        row = replay.count % len(replay.action)
        allowed_count = stepping.write_action_mask(state, replay.mask[row])
        write_observation(state, replay.mlp.layout, replay.observation[row])
        replay.profit[row] = state.account.expected_profit
        if replay.step_count == replay.step_limit:
            replay.action[row], replay.has_pending_row = NO_ACTION, True
            return stepping.PAUSED
        action = select_behavior_action(state, replay, replay.mask[row], allowed_count, rng)
        replay.action[row], replay.has_pending_row = action, False
        replay.count, replay.step_count = replay.count + 1, replay.step_count + 1
        stepping.apply_action(state, action)


@inline_kernel
def select_behavior_action(
    state: EngineState, replay: ReplayBuffer, mask: BoolVector, allowed_count: int, rng: np.random.Generator
) -> int:
    if allowed_count == 1 or rng.random() < replay.epsilon:
        return find_allowed_action(mask, int(rng.random() * allowed_count))
    return select_best_action(state, replay.mlp, mask)
