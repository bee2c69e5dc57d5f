"""Experience replay of the transitions of `algorithms/decomposition.py`."""

import numpy as np

from sliceward.algorithms import decomposition
from sliceward.algorithms.decomposition import NO_DECISION, PendingTransitions
from sliceward.algorithms.dqn.replay import ReplayBuffer, Transitions, select_behavior_action
from sliceward.arrays import Float32Vector, FloatVector, IntVector
from sliceward.engine import stepping
from sliceward.engine.actions import ACCEPT
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point
from sliceward.policies.location import find_bottleneck
from sliceward.policies.mlp import Mlp
from sliceward.policies.observation import write_observation

_NO_ROW = -1


class DecomposedReplayBuffer(ReplayBuffer):
    """A row per decision that allows both actions. A row and its `successor` form a transition."""

    pending: PendingTransitions  # a decision's identifier is `count` when its row was written
    successor: IntVector  # _NO_ROW while the transition is pending
    reward: FloatVector
    transition_discount: Float32Vector

    def allocate_rows(self, row_count: int, mlp: Mlp) -> None:
        super().allocate_rows(row_count, mlp)
        self.successor, self.reward = np.full(row_count, _NO_ROW), np.zeros(row_count)
        self.transition_discount = np.zeros(row_count, np.float32)

    def collect_transitions(self, state: EngineState, rng: np.random.Generator) -> int:
        return _collect_transitions(state, self, rng)

    def mark_episode_end(self) -> None:
        decomposition.discard_transitions(self.pending)

    def sample_transitions(self, rng: np.random.Generator, size: int) -> Transitions | None:
        if not len(start_rows := np.flatnonzero(self.successor != _NO_ROW)):
            return None
        rows = start_rows.take(rng.integers(len(start_rows), size=size))
        reward, discount = self.reward.take(rows), self.transition_discount.take(rows)
        return self.gather_transitions(rows, self.successor.take(rows), reward, discount)


@jit_entry_point
def _collect_transitions(state: EngineState, replay: DecomposedReplayBuffer, rng: np.random.Generator) -> int:
    mask = state.actions.mask
    while True:
        status = stepping.advance_to_decision(state)
        if status != stepping.ACTION_REQUIRED:
            return status
        if replay.step_count == replay.step_limit:
            return stepping.PAUSED
        allowed_count = stepping.write_action_mask(state, mask)
        action, bottleneck = ACCEPT, find_bottleneck(state)
        if allowed_count > 1 and bottleneck != NO_ALLOCATION:
            action = select_behavior_action(state, replay, mask, allowed_count, rng)
            _record_decision(state, replay, state.allocator.resource_index[bottleneck], action)
        replay.step_count += 1
        decomposition.apply_and_credit_action(state, replay.pending, action)


@inline_kernel
def _record_decision(state: EngineState, replay: DecomposedReplayBuffer, resource: int, action: int) -> None:
    """Write the next row, and make it the successor of the resource's last one, unless that is overwritten."""
    row_count = len(replay.action)
    row = replay.count % row_count
    write_observation(state, replay.mlp.layout, replay.observation[row])
    replay.action[row], replay.successor[row] = action, _NO_ROW
    decision, reward, discount = decomposition.finish_transition(replay.pending, resource)
    if decision != NO_DECISION and replay.count - decision < row_count:
        start_row = decision % row_count
        replay.successor[start_row], replay.reward[start_row] = row, reward
        replay.transition_discount[start_row] = discount
    decomposition.start_transition(replay.pending, resource, replay.count)
    replay.count += 1
