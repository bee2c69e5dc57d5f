"""The compiled part of the environments. One call steps any number of engines."""

from sliceward.arrays import (
    BoolMatrix,
    BoolVector,
    Float32Matrix,
    Float32Vector,
    FloatVector,
    IntMatrix,
    IntVector,
)
from sliceward.engine.actions import NO_ACTION, DecisionType
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import ACTION_REQUIRED, advance_to_decision, apply_action, write_action_mask
from sliceward.jit.decorators import create_dereference, inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.policies.observation import ObservationLayout, write_observation

CHANGE_KEYS = ("moved", "preempted", "dropped")


class StepBuffers(Struct):
    """The inputs and outputs of `step_engines`. The arrays are indexed by environment."""

    layout: ObservationLayout
    horizon: int
    is_reversed: bool  # the direction of the last iteration over the environments

    state_addresses: IntVector
    actions: IntVector  # NO_ACTION once applied
    step_counts: IntVector  # in the current episode
    status: IntVector
    observations: Float32Matrix
    masks: BoolMatrix
    rewards: FloatVector
    truncated: BoolVector
    elapsed: FloatVector  # this and the rest are the entries of `info`
    admitted: IntVector
    rejected: IntVector
    changes: IntMatrix  # a row for each of CHANGE_KEYS; without rows if the scenario has no early ends


_dereference_state = create_dereference(EngineState)


@jit_entry_point
def has_valid_actions(buffers: StepBuffers) -> bool:
    is_valid = True
    for action in buffers.actions:
        is_valid &= 0 <= action < buffers.masks.shape[1]
    return is_valid


@jit_entry_point
def step_engines(buffers: StepBuffers, start: int, stop: int) -> int:
    """Apply the action of each engine in `range(start, stop)`, and advance it to its next decision.

    Return the number of engines that stopped earlier, with a `status` that Python must handle. Another call
    then resumes that step, and adds to its outputs.
    """
    # Hundreds of engines exceed the CPU cache. Alternating the direction starts with those still cached.
    buffers.is_reversed ^= stop - start > 1
    blocked_count = 0
    for index in range(stop - 1, start - 1, -1) if buffers.is_reversed else range(start, stop, 1):
        state = _dereference_state(buffers.state_addresses[index])
        start_time, start_cursor, start_admitted = state.now, state.epoch.cursor, state.account.admitted_count
        if buffers.actions[index] != NO_ACTION or not buffers.step_counts[index]:
            buffers.rewards[index] = buffers.elapsed[index] = 0
            buffers.admitted[index] = buffers.rejected[index] = 0
            for row in range(len(buffers.changes)):
                buffers.changes[row, index] = 0
        if buffers.actions[index] != NO_ACTION:
            apply_action(state, buffers.actions[index])
            buffers.actions[index] = NO_ACTION
            buffers.step_counts[index] += 1
        buffers.status[index] = advance_to_decision(state)
        admitted_count = state.account.admitted_count - start_admitted
        buffers.admitted[index] += admitted_count
        buffers.rejected[index] += state.epoch.cursor - start_cursor - admitted_count
        buffers.truncated[index] = buffers.step_counts[index] >= buffers.horizon
        if buffers.step_counts[index]:  # what is settled before an episode's first decision goes to its step
            _collect_results(state, buffers, index)
            buffers.elapsed[index] += (state.now - start_time) / state.config.ticks_per_unit
        if buffers.status[index] == ACTION_REQUIRED:
            write_action_mask(state, buffers.masks[index])
            write_observation(state, buffers.layout, buffers.observations[index])
        else:
            blocked_count += 1
    return blocked_count


@inline_kernel
def _collect_results(state: EngineState, buffers: StepBuffers, index: int) -> None:
    """Move the engine's totals to the step's outputs. A difference of running totals would have rounding errors."""
    buffers.rewards[index] += state.account.expected_profit
    state.account.expected_profit = 0.0
    if len(buffers.changes):
        for row, counts in enumerate(
            (state.statistics.moved, state.statistics.preempted, state.statistics.dropped)
        ):
            for slice_class in range(len(counts)):
                buffers.changes[row, index] += counts[slice_class]
                counts[slice_class] = 0


@jit_entry_point
def write_final_observation(
    state: EngineState, layout: ObservationLayout, observation: Float32Vector
) -> None:
    """Write the observation of an exhausted stream: its last request again, without a placement, or an empty window."""
    state.epoch.cursor -= state.actions.decision_type == DecisionType.REQUEST
    write_observation(state, layout, observation)
    state.epoch.cursor += state.actions.decision_type == DecisionType.REQUEST
