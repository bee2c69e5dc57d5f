"""A schedule's event queue. It holds every reservation, so it is a heap of VECTOR_LENGTH children per entry.

That has a quarter of the levels of a binary heap, which is faster only for the few events of a small pool.
"""

import math

from sliceward.engine.events import EventQueue, pack_event, unpack_event
from sliceward.engine.resources.slice_table import get_row
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel
from sliceward.jit.simd import VECTOR_LENGTH, find_minimum_position, prefetch_item


@inline_kernel
def push_scheduled_event(queue: EventQueue, time: float, event_type: int, handle: int) -> None:
    _sift_up(queue, queue.count, time, pack_event(event_type, handle))
    queue.count += 1


@inline_kernel
def pop_scheduled_event(state: EngineState) -> tuple[int, int]:
    """Remove the earliest event, and return its type and slice handle."""
    queue, position = state.events, 0
    queue.count -= 1
    earliest, last_time, last_event = queue.event[0], queue.time[queue.count], queue.event[queue.count]
    queue.time[queue.count] = math.inf
    while VECTOR_LENGTH * position + 1 < queue.count:
        child = VECTOR_LENGTH * position + 1
        prefetch_item(queue.event, child)
        prefetch_item(queue.event, child + VECTOR_LENGTH - 1)
        child += find_minimum_position(queue.time, child)
        queue.time[position], queue.event[position] = queue.time[child], queue.event[child]
        if position <= VECTOR_LENGTH:
            _prefetch_slice(state, position)
        position = child
    if queue.count:
        _sift_up(queue, position, last_time, last_event)
    return unpack_event(earliest)


@inline_kernel
def _sift_up(queue: EventQueue, position: int, time: float, event: int) -> None:
    while position > 0 and queue.time[(position - 1) // VECTOR_LENGTH] > time:
        parent = (position - 1) // VECTOR_LENGTH
        queue.time[position], queue.event[position] = queue.time[parent], queue.event[parent]
        position = parent
    queue.time[position], queue.event[position] = time, event


@inline_kernel
def _prefetch_slice(state: EngineState, position: int) -> None:
    """A reservation has left the cache by its start. Load its terms near the heap's top, and then its allocations."""
    row, allocator = get_row(unpack_event(state.events.event[position])[1]), state.allocator
    if position:
        prefetch_item(state.slices.rows, row)
        prefetch_item(state.schedule.bookings, row)
    else:
        record = state.slices.rows[row].allocation_head
        prefetch_item(allocator.resource_index, record)
        prefetch_item(allocator.amount, record)
        prefetch_item(allocator.next, record)
        prefetch_item(allocator.element_index, record)
