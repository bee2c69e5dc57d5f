"""The step loop. Kernels alternate `advance_to_decision` and `apply_action`; Python calls `step_engine`."""

from sliceward.arrays import BoolVector
from sliceward.engine.actions import ACCEPT, NO_ACTION, REJECT, DecisionType
from sliceward.engine.admission import apply_decision, can_admit, get_current_request, precheck_request
from sliceward.engine.buffers import is_buffer_full
from sliceward.engine.lifecycle import process_due_events
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point, jit_kernel

# The statuses with which a kernel returns. INTERRUPTED means that a buffer must grow or an outage is due,
# and PAUSED that an actor has reached its step limit.
ACTION_REQUIRED, BATCH_EXHAUSTED, INTERRUPTED, PAUSED = range(4)


@inline_kernel
def advance_to_decision(state: EngineState) -> int:
    """Run until an action is required, and return the status. It is idempotent until `apply_action`."""
    epoch = state.epoch
    rollback_allocations(state.allocator, NO_ALLOCATION)
    while True:
        if epoch.cursor == epoch.end:
            if epoch.cursor == len(state.batch.arrival):
                return BATCH_EXHAUSTED
            _start_epoch(state)
        if not process_due_events(state) or is_buffer_full(state, state.batch.graphs.max_allocation_count):
            return INTERRUPTED
        epoch.precheck_result = precheck_request(state, get_current_request(state))
        if not epoch.is_window_sorted:
            return ACTION_REQUIRED
        apply_decision(state, not state.batch.is_declined[get_current_request(state)])


@inline_kernel
def apply_action(state: EngineState, action: int) -> None:
    if state.actions.decision_type == DecisionType.WINDOW:
        _sort_window(state, action)
    else:
        apply_decision(state, action == ACCEPT)


@inline_kernel
def write_action_mask(state: EngineState, mask: BoolVector) -> int:
    """Mark the allowed actions in `mask`, and return their count.

    A request that cannot be admitted is never accepted, and one of an `always_admit` class is never rejected.
    """
    if state.actions.decision_type == DecisionType.WINDOW:
        for action in range(len(mask)):
            mask[action] = True
        return len(mask)
    can_accept = can_admit(state)
    can_reject = not (
        can_accept and state.config.always_admit[state.batch.slice_class[get_current_request(state)]]
    )
    mask[REJECT], mask[ACCEPT] = can_reject, can_accept
    return can_reject + can_accept


@inline_kernel
def count_waiting_requests(state: EngineState) -> None:
    """Write the window's number of undecided requests per class into `actions.waiting_counts`."""
    counts = state.actions.waiting_counts
    for slice_class in range(len(counts)):
        counts[slice_class] = 0
    for request in range(state.epoch.cursor, state.epoch.end):
        counts[state.batch.slice_class[request]] += 1


@inline_kernel
def _start_epoch(state: EngineState) -> None:
    epoch, arrival, window = state.epoch, state.batch.arrival, state.config.window
    start, end = epoch.cursor, epoch.cursor + 1
    state.now = max(state.now, arrival[start])
    state.batch.order[start] = start
    if window > 0:
        state.now = (arrival[start] // window + 1) * window
        while end < len(arrival) and arrival[end] < state.now:
            state.batch.order[end] = end
            end += 1
    epoch.start, epoch.end, epoch.is_window_sorted = start, end, False


@jit_kernel
def _sort_window(state: EngineState, action: int) -> None:
    """Counting-sort the window by class rank. Of a class's n requests, all after the first weight * n are declined."""
    batch, actions, epoch = state.batch, state.actions, state.epoch
    counts, next_position, ranks = actions.waiting_counts, actions.next_position, actions.ranks[action]
    count_waiting_requests(state)
    for rank in range(len(next_position)):
        next_position[rank] = 0
    for slice_class in range(len(counts)):
        next_position[ranks[slice_class]] += counts[slice_class]
        counts[slice_class] = int(actions.weights[action, slice_class] * counts[slice_class] + 0.5 + 1e-9)
    position = epoch.cursor
    for rank in range(len(next_position)):
        next_position[rank], position = position, position + next_position[rank]
    for request in range(epoch.cursor, epoch.end):
        slice_class = batch.slice_class[request]
        batch.order[next_position[ranks[slice_class]]] = request
        next_position[ranks[slice_class]] += 1
        batch.is_declined[request] = counts[slice_class] <= 0
        counts[slice_class] -= 1
    epoch.is_window_sorted = True


@jit_entry_point
def step_engine(state: EngineState, action: int) -> int:
    """Apply `action` unless it is NO_ACTION, advance to the next decision, and return the status."""
    if action != NO_ACTION:
        apply_action(state, action)
    return advance_to_decision(state)


@jit_entry_point
def check_admissible(state: EngineState) -> bool:
    is_admissible = can_admit(state)
    rollback_allocations(state.allocator, NO_ALLOCATION)
    return is_admissible
