"""The creation and the end of slices: the only code that inserts and removes them."""

import math

from sliceward.engine.events import pop_event, unpack_event
from sliceward.engine.resources.allocator import (
    NO_ALLOCATION,
    commit_allocations,
    free_allocation,
    rollback_allocations,
)
from sliceward.engine.resources.slice_table import NO_HANDLE, get_row, insert_slice, remove_slice
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import call_function_pointer, inline_kernel, jit_entry_point, jit_kernel


@inline_kernel
def create_slice(state: EngineState, slice_class: int, start: float, duration: float) -> int:
    """Commit the tentative allocations to a slice that runs for `duration` ticks from `start`. Return its handle.

    The caller queues its first event.
    """
    handle = insert_slice(state.slices, slice_class)
    terms = state.slices.rows[get_row(handle)]
    terms.allocation_head = commit_allocations(state.allocator, state.substrate)
    terms.start, terms.recorded_until, terms.duration = start, max(start, state.now), duration
    state.feasibility.state_version += 1
    return handle


@jit_kernel
def end_slice(state: EngineState, handle: int, time: float) -> bool:
    """Free a slice's allocations as of `time`. Return False if it has already ended."""
    if state.slices.rows[get_row(handle)].handle != handle:
        return False
    free_allocations(state, get_row(handle), time)
    remove_slice(state.slices, get_row(handle))
    return True


@inline_kernel
def free_allocations(state: EngineState, row: int, time: float) -> None:
    _record_usage(state, row, time, True)
    state.slices.rows[row].allocation_head = NO_ALLOCATION
    state.feasibility.state_version += 1


@inline_kernel
def _record_usage(state: EngineState, row: int, time: float, frees: bool) -> None:
    """Add a slice's usage up to `time` to the statistics. If `frees`, free its allocations in the same pass."""
    allocator, statistics, terms = state.allocator, state.statistics, state.slices.rows[row]
    elapsed, record = max(time - terms.recorded_until, 0.0), terms.allocation_head
    while record != NO_ALLOCATION:
        statistics.resource_time[allocator.resource_index[record]] += allocator.amount[record] * elapsed
        record = free_allocation(allocator, state.substrate, record) if frees else allocator.next[record]
    statistics.running_time[terms.slice_class] += elapsed
    terms.recorded_until = max(time, terms.recorded_until)


@inline_kernel
def process_due_events(state: EngineState) -> bool:
    """Return False if an outage is due, which Python must start before the events after it."""
    if state.has_schedule:
        return not call_function_pointer(state.schedule.events_address, (state,))
    while state.events.time[0] <= state.now:
        _process_next_event(state)
    return True


@jit_kernel
def _process_next_event(state: EngineState) -> None:
    time = state.events.time[0]
    end_slice(state, pop_event(state.events)[1], time)


@jit_entry_point
def run_due_events(state: EngineState) -> bool:
    return process_due_events(state)


@jit_entry_point
def advance_clock(state: EngineState, until: float) -> bool:
    """Advance the clock to `until` with no arrival, and record the slices' usage up to that time.

    Return False if it has stopped for an outage.
    """
    state.now = max(state.now, until)
    if not process_due_events(state):
        return False
    for row in range(len(state.slices.rows)):
        if state.slices.rows[row].handle != NO_HANDLE:
            _record_usage(state, row, state.now, False)
    return True


@jit_entry_point
def release_slice(state: EngineState, handle: int) -> bool:
    return end_slice(state, handle, state.now)


@jit_entry_point
def release_all_slices(state: EngineState) -> None:
    rollback_allocations(state.allocator, NO_ALLOCATION)
    events = state.events
    while events.count:
        events.count -= 1
        events.time[events.count] = math.inf
        end_slice(state, unpack_event(events.event[events.count])[1], state.now)
