"""The kernels of an outage: block its resources, find the slices that it touches, and place them anew."""

import math

from sliceward.arrays import BoolVector, IntVector
from sliceward.engine.accounting import sum_tentative_allocations
from sliceward.engine.batch import ADMITTED
from sliceward.engine.buffers import is_buffer_full
from sliceward.engine.lifecycle import free_allocations
from sliceward.engine.placement.workspace import select_graph
from sliceward.engine.resources.allocator import commit_allocations
from sliceward.engine.resources.timeline import add_usage
from sliceward.engine.schedule.bookings import book_slice
from sliceward.engine.schedule.changes import NO_CAUSE, ChangeType
from sliceward.engine.schedule.holders import collect_holders, link_holder, unlink_holder
from sliceward.engine.schedule.lifecycle import get_running_time, log_change, terminate_slice
from sliceward.engine.schedule.selection import select_interval, try_builtin_placement
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point


@jit_entry_point
def add_outage(state: EngineState, indices: IntVector, start: float, end: float, sign: int) -> None:
    """Book more than the capacity of each resource if `sign` is 1, or undo that if it is -1."""
    schedule = state.schedule
    for index in indices:
        add_usage(schedule.timeline, index, start, end, sign * (state.substrate.capacity[index] + 1))
        schedule.last_increase[index] = max(schedule.last_increase[index], end)
    state.feasibility.state_version += 1


@jit_entry_point
def find_touched_rows(
    state: EngineState, is_down: BoolVector, start: float, end: float, rows: IntVector
) -> int:
    """Write the slices that hold a resource of `is_down` in [start, end) into `rows`, and return their count."""
    return collect_holders(state, is_down, start, end, rows)


@jit_entry_point
def move_rows(state: EngineState, rows: IntVector, graphs: IntVector, first: int) -> int:
    """Free the slices of `rows`, then place each anew as its graph in the workspace, or else end it.

    Return the position at which a buffer was full, from which a later call continues as `first`; -1 starts.
    """
    schedule = state.schedule
    for row in rows[: len(rows) if first < 0 else 0]:
        book_slice(state, row, -1)
        unlink_holder(state, row)
        free_allocations(state, row, schedule.timeline.time)
        book_slice(state, row, 1)  # its quota
    for position in range(max(first, 0), len(rows)):
        if is_buffer_full(state, state.workspace.graphs.max_allocation_count):
            return position
        row = rows[position]
        start = max(state.slices.rows[row].start, schedule.timeline.time)
        select_interval(state, start, schedule.bookings[row].known_end)
        select_graph(state.workspace, graphs[position], schedule.bookings[row].site)
        if try_builtin_placement(state) == ADMITTED:
            _commit_move(state, row)
        else:
            terminate_slice(state, row, ChangeType.DROPPED.value, NO_CAUSE)
    return len(rows)


@inline_kernel
def _commit_move(state: EngineState, row: int) -> None:
    terms, booking = state.slices.rows[row], state.schedule.bookings[row]
    margin = booking.price - sum_tentative_allocations(state.allocator, state.substrate)[0]
    book_slice(state, row, -1)
    terms.allocation_head = commit_allocations(state.allocator, state.substrate)
    book_slice(state, row, 1)
    link_holder(state, row)

    running_time, increase = get_running_time(state, row), margin - terms.margin
    profit_change = increase * (terms.duration / state.config.ticks_per_unit - running_time)
    terms.margin, booking.adjustment = margin, booking.adjustment - increase * running_time
    if booking.known_end < math.inf:  # a hidden duration's reward is corrected at its end
        booking.reward += profit_change
        state.account.expected_profit += profit_change
    state.statistics.profit[terms.slice_class] += profit_change
    state.statistics.moved[terms.slice_class] += 1
    log_change(state, row, ChangeType.MOVED.value, profit_change, NO_CAUSE)
