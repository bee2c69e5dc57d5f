"""The future events of slices, in a min-heap by time: a binary one, or with a schedule that of `schedule/events.py`.

An event is a type and a slice handle, packed into one integer. Cancellation is lazy: an event whose handle is no
longer valid is skipped when it is due.
"""

import numpy as np

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.engine.heap import pop_heap, push_heap
from sliceward.jit.decorators import inline_kernel, shared_kernel
from sliceward.jit.simd import VECTOR_LENGTH
from sliceward.jit.struct import Struct, extend_arrays

SLICE_END, SLICE_START = range(2)  # the event types; a slice has one event at a time
_TYPE_BITS = 3


class EventQueue(Struct):
    count: int
    time: FloatVector  # by heap position, in ticks; infinite from `count` on
    event: IntVector


def rebuild_queue(queue: EventQueue, is_kept: BoolVector) -> None:
    """Keep the events where `is_kept` is true, with free space for at least as many more."""
    kept = np.flatnonzero(is_kept)
    if len(kept) < queue.count:
        kept = kept[np.argsort(queue.time[kept])]  # a sorted array is a heap
    queue.time, queue.event, queue.count = queue.time[kept], queue.event[kept], len(kept)
    extend_arrays(queue, len(kept) + 64, "time", fill=np.inf)
    extend_arrays(queue, len(kept) + 64, "event")


@shared_kernel
def is_queue_full(queue: EventQueue) -> bool:
    """The last entries stay unused, so that a wide heap can read all the children of any event."""
    return queue.count + VECTOR_LENGTH >= len(queue.time)


@inline_kernel
def pack_event(event_type: int, handle: int) -> int:
    return handle << _TYPE_BITS | event_type


@shared_kernel
def unpack_event[Event: (int, IntVector)](event: Event) -> tuple[Event, Event]:
    """Return the event's type and its slice handle."""
    return event & ((1 << _TYPE_BITS) - 1), event >> _TYPE_BITS


@inline_kernel
def push_event(queue: EventQueue, time: float, event_type: int, handle: int) -> None:
    push_heap(queue.time, queue.event, queue.count, time, pack_event(event_type, handle))
    queue.count += 1


@inline_kernel
def pop_event(queue: EventQueue) -> tuple[int, int]:
    """Remove the earliest event, and return its type and slice handle."""
    earliest = pop_heap(queue.time, queue.event, queue.count)
    queue.count -= 1
    return unpack_event(earliest)
