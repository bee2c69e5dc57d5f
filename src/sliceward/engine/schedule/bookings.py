"""The slices' usage on the timeline."""

from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.resources.timeline import add_usage, get_peak_usage
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.scenario.scenario import NO_QUOTA


@inline_kernel
def get_quota_usage(state: EngineState, slice_class: int, start: float, end: float) -> int:
    """Return the peak number of the class's slices in [start, end), or 0 if it has no quota."""
    return get_peak_usage(state.schedule.timeline, len(state.substrate.capacity) + slice_class, start, end)


@jit_kernel
def book_slice(state: EngineState, row: int, sign: int) -> None:
    """Add a slice to the timeline if `sign` is 1, or remove it if that is -1."""
    schedule, allocator, substrate = state.schedule, state.allocator, state.substrate
    terms, booking = state.slices.rows[row], schedule.bookings[row]
    start, end, record, sums = terms.start, booking.known_end, terms.allocation_head, schedule.aggregate_sums
    while record != NO_ALLOCATION:
        index, amount = allocator.resource_index[record], sign * allocator.amount[record]
        add_usage(schedule.timeline, index, start, end, amount)
        schedule.current_usage[index] += amount * booking.is_running
        schedule.last_increase[index] = max(schedule.last_increase[index], start)
        if len(sums):
            sums[substrate.aggregate_index[index]] += amount
        record = allocator.next[record]
    for aggregate in range(len(sums)):
        add_usage(schedule.timeline, schedule.first_aggregate + aggregate, start, end, sums[aggregate])
        sums[aggregate] = 0
    if state.config.quota[terms.slice_class] != NO_QUOTA:
        add_usage(schedule.timeline, len(substrate.capacity) + terms.slice_class, start, end, sign)
    state.feasibility.state_version += 1
