"""Kernels cannot allocate. They stop when the next decision might not fit, and Python grows the arrays."""

from sliceward.engine.events import is_queue_full, rebuild_queue, unpack_event
from sliceward.engine.resources.allocator import grow_allocator
from sliceward.engine.resources.slice_table import get_row, grow_slice_table
from sliceward.engine.resources.step_trees import count_missing_rows, grow_timeline
from sliceward.engine.schedule.changes import grow_change_log, is_log_full
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, shared_kernel
from sliceward.jit.struct import extend_arrays


@inline_kernel
def is_buffer_full(state: EngineState, allocation_count: int) -> bool:
    """Whether a slice of `allocation_count` allocations might not fit."""
    log, schedule = state.placement_log, state.schedule
    if state.has_schedule and (
        count_missing_rows(schedule.timeline, _count_columns(state, allocation_count)) > 0
        or is_log_full(schedule.changes, state.slices.count + 1, allocation_count)
    ):
        return True
    return (
        state.allocator.free_record_count < allocation_count
        or is_queue_full(state.events)  # the slice table has at least as many rows
        or (log.is_enabled and log.count + allocation_count > len(log.request))
    )


def grow_buffers(state: EngineState, allocation_count: int) -> None:
    """Make `is_buffer_full` false."""
    allocator, log, schedule = state.allocator, state.placement_log, state.schedule
    if allocator.free_record_count < allocation_count:
        grow_allocator(allocator, max(len(allocator.next), 256) + allocation_count)
    if is_queue_full(state.events):
        _grow_event_queue(state)
    if log.is_enabled and log.count + allocation_count > len(log.request):
        extend_arrays(log, len(log.request) + allocation_count, "request", "element_index", "resource_index")
    if state.has_schedule:
        grow_timeline(schedule.timeline, _count_columns(state, allocation_count))
        grow_change_log(schedule.changes, state.slices.count + 1, allocation_count)
        if row_count := len(state.slices.rows) - len(schedule.bookings):
            extend_arrays(schedule, row_count, "bookings")
            extend_arrays(schedule.preemption, row_count, "victims", "candidates", "losses")
            extend_arrays(schedule.holders, row_count, "last_search")
        if record_count := (len(allocator.next) - len(schedule.holders.links)) * (
            state.substrate.node_count > 1
        ):
            extend_arrays(schedule.holders, record_count, "links")


@shared_kernel
def _count_columns(state: EngineState, allocation_count: int) -> int:
    """Return the most columns in the trees that a slice is booked in: of resources, aggregates and a quota."""
    resource_count = min(
        allocation_count * state.substrate.resource_type_count, len(state.substrate.capacity)
    )
    return resource_count + len(state.schedule.aggregate_sums) + 1


def _grow_event_queue(state: EngineState) -> None:
    """Drop the events of ended slices, and give the slice table a row for each entry of the queue."""
    events, slices = state.events, state.slices
    handles = unpack_event(events.event[: events.count])[1]
    rebuild_queue(events, slices.rows["handle"][get_row(handles)] == handles)
    grow_slice_table(slices, max(len(events.time) - len(slices.rows), 0))
