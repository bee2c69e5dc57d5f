"""The start and the end of scheduled slices, and the settlement of those that the operator ends."""

import math

from sliceward.engine.accounting import compute_profit, compute_settlement
from sliceward.engine.events import SLICE_END, SLICE_START
from sliceward.engine.lifecycle import end_slice
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.engine.resources.slice_table import get_row
from sliceward.engine.schedule.bookings import book_slice
from sliceward.engine.schedule.changes import ChangeType, append_change
from sliceward.engine.schedule.events import pop_scheduled_event, push_scheduled_event
from sliceward.engine.schedule.holders import link_holder, unlink_holder
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point, jit_kernel


def process_scheduled_events(state: EngineState) -> int:
    """Process the events until now or the next outage. Return whether that outage is due."""
    schedule, events = state.schedule, state.events
    if schedule.is_dry_run:  # which may look ahead to the end of a window
        return 0
    schedule.timeline.time = min(state.now, schedule.next_outage_time)
    while events.time[0] <= schedule.timeline.time:
        time = events.time[0]
        event_type, handle = pop_scheduled_event(state)
        row = get_row(handle)
        terms, booking = state.slices.rows[row], schedule.bookings[row]
        if terms.handle != handle:
            continue
        if event_type == SLICE_START:
            _activate_slice(state, row)
            push_scheduled_event(events, terms.start + terms.duration, SLICE_END, handle)
        else:
            if schedule.corrects_rewards and booking.known_end == math.inf:
                state.account.expected_profit += get_booked_profit(state, row) - booking.reward
            _remove_slice(state, row, time)
    return int(schedule.next_outage_time <= state.now)


@inline_kernel
def add_booking(state: EngineState, row: int, known_end: float) -> None:
    """Put a new slice on the timeline, and queue its first event."""
    schedule, terms = state.schedule, state.slices.rows[row]
    booking = schedule.bookings[row]
    booking.known_end, booking.is_running, booking.adjustment = known_end, terms.start <= state.now, 0.0
    state.slices.active_counts[terms.slice_class] -= 1 - booking.is_running
    schedule.reserved_counts[terms.slice_class] += 1 - booking.is_running
    book_slice(state, row, 1)
    link_holder(state, row)
    if booking.is_running:
        push_scheduled_event(state.events, terms.start + terms.duration, SLICE_END, terms.handle)
    else:
        push_scheduled_event(state.events, terms.start, SLICE_START, terms.handle)


@inline_kernel
def _activate_slice(state: EngineState, row: int) -> None:
    schedule, allocator, record = state.schedule, state.allocator, state.slices.rows[row].allocation_head
    _count_as_active(state, row)
    while record != NO_ALLOCATION:
        schedule.current_usage[allocator.resource_index[record]] += allocator.amount[record]
        record = allocator.next[record]


@inline_kernel
def _count_as_active(state: EngineState, row: int) -> None:
    state.schedule.bookings[row].is_running = 1
    state.schedule.reserved_counts[state.slices.rows[row].slice_class] -= 1
    state.slices.active_counts[state.slices.rows[row].slice_class] += 1


@jit_kernel
def _remove_slice(state: EngineState, row: int, time: float) -> None:
    book_slice(state, row, -1)
    unlink_holder(state, row)
    if not state.schedule.bookings[row].is_running:
        _count_as_active(state, row)
    end_slice(state, state.slices.rows[row].handle, time)


@jit_entry_point
def cancel_slice(state: EngineState, handle: int) -> bool:
    """End a slice or a reservation now, without a settlement. Return False if it has already ended."""
    if state.slices.rows[get_row(handle)].handle != handle:
        return False
    rollback_allocations(state.allocator, NO_ALLOCATION)
    _remove_slice(state, get_row(handle), state.schedule.timeline.time)
    return True


@inline_kernel
def get_running_time(state: EngineState, row: int) -> float:
    """Return how long a slice has run, in time units."""
    ticks = max(state.schedule.timeline.time - state.slices.rows[row].start, 0.0)
    return float(ticks / state.config.ticks_per_unit)


@inline_kernel
def get_booked_profit(state: EngineState, row: int) -> float:
    """Return a slice's profit if it runs to its end on its present placement."""
    terms = state.slices.rows[row]
    profit = compute_profit(terms.fee, terms.margin, terms.duration / state.config.ticks_per_unit)
    return float(profit + state.schedule.bookings[row].adjustment)


@jit_kernel
def terminate_slice(state: EngineState, row: int, change_type: int, cause: int) -> None:
    """End a slice now as the operator, and settle it."""
    terms, booking, statistics = state.slices.rows[row], state.schedule.bookings[row], state.statistics
    earned = compute_profit(booking.adjustment, terms.margin, get_running_time(state, row))
    penalty = state.config.penalty[terms.slice_class]
    profit = compute_settlement(terms.fee, earned, penalty, True)
    state.account.expected_profit += profit - booking.reward
    statistics.penalties[terms.slice_class] += penalty
    counts = statistics.preempted if change_type == ChangeType.PREEMPTED else statistics.dropped
    counts[terms.slice_class] += 1
    profit_change = profit - get_booked_profit(state, row)
    statistics.profit[terms.slice_class] += profit_change
    log_change(state, row, change_type, profit_change, cause)
    _remove_slice(state, row, state.schedule.timeline.time)


@jit_kernel
def log_change(state: EngineState, row: int, change_type: int, profit_change: float, cause: int) -> None:
    log, terms = state.schedule.changes, state.slices.rows[row]
    if log.is_enabled:
        head = terms.allocation_head if change_type == ChangeType.MOVED else NO_ALLOCATION
        change = log.records[append_change(log, state.allocator, head)]
        change.time, change.change_type, change.cause = state.schedule.timeline.time, change_type, cause
        change.handle, change.request_number = terms.handle, state.schedule.bookings[row].request_number
        change.slice_class, change.margin = terms.slice_class, terms.margin
        change.profit_change = profit_change
