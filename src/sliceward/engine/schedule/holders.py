"""The slices that hold each resource of a network, so that an outage or a preemption need not visit all slices.

The allocations of a resource form a doubly linked list. A pool keeps none, since every slice holds all of it.
"""

from sliceward.arrays import BoolVector, IntVector
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.resources.slice_table import NO_HANDLE
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel


@inline_kernel
def link_holder(state: EngineState, row: int) -> None:
    """Add the allocations of the slice in `row` to their resources' lists."""
    holders, record = state.schedule.holders, _get_first_allocation(state, row)
    while record != NO_ALLOCATION:
        if _is_listed(state, record):
            index, link = state.allocator.resource_index[record], holders.links[record]
            link.row, link.previous, link.next = row, NO_ALLOCATION, holders.first[index]
            if link.next != NO_ALLOCATION:
                holders.links[link.next].previous = record
            holders.first[index] = record
        record = state.allocator.next[record]


@inline_kernel
def unlink_holder(state: EngineState, row: int) -> None:
    holders, record = state.schedule.holders, _get_first_allocation(state, row)
    while record != NO_ALLOCATION:
        if _is_listed(state, record):
            link = holders.links[record]
            if link.next != NO_ALLOCATION:
                holders.links[link.next].previous = link.previous
            if link.previous != NO_ALLOCATION:
                holders.links[link.previous].next = link.next
            else:
                holders.first[state.allocator.resource_index[record]] = link.next
        record = state.allocator.next[record]


@inline_kernel
def _get_first_allocation(state: EngineState, row: int) -> int:
    return NO_ALLOCATION if state.substrate.node_count == 1 else int(state.slices.rows[row].allocation_head)


@inline_kernel
def _is_listed(state: EngineState, record: int) -> bool:
    """An amount of 0 matters only to an outage, for which a node's first resource stands for all of them."""
    index, substrate = state.allocator.resource_index[record], state.substrate
    if state.allocator.amount[record] > 0 or index >= substrate.first_link_resource:
        return True
    return bool(index % substrate.resource_type_count == 0)


@jit_kernel
def collect_holders(
    state: EngineState, is_selected: BoolVector, start: float, end: float, rows: IntVector
) -> int:
    """Write the slices that hold a selected resource in [start, end) into `rows`, and return their count."""
    holders, count = state.schedule.holders, 0
    if state.substrate.node_count == 1:
        for row in range(len(state.slices.rows)):
            if state.slices.rows[row].handle != NO_HANDLE and _overlaps_interval(state, row, start, end):
                rows[count], count = row, count + 1
        return count
    holders.search_count += 1
    for index in range(len(is_selected)):
        record = holders.first[index] if is_selected[index] else NO_ALLOCATION
        while record != NO_ALLOCATION:
            row, record = holders.links[record].row, holders.links[record].next
            if holders.last_search[row] != holders.search_count and _overlaps_interval(
                state, row, start, end
            ):
                holders.last_search[row], rows[count], count = holders.search_count, row, count + 1
    return count


@inline_kernel
def _overlaps_interval(state: EngineState, row: int, start: float, end: float) -> bool:
    """Whether a slice is booked at some time in [start, end), or at `start` if that is empty."""
    slice_start, slice_end = state.slices.rows[row].start, state.schedule.bookings[row].known_end
    return bool(max(start, slice_start) < slice_end and (slice_start < end or slice_start <= start))
