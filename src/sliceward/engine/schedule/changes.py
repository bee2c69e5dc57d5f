"""The log of what the operator does to admitted slices, for the decision log and the service."""

from enum import IntEnum
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import IntMatrix
from sliceward.engine.resources.allocator import NO_ALLOCATION, Allocation, ResourceAllocator
from sliceward.jit.decorators import inline_kernel, shared_kernel
from sliceward.jit.struct import Struct, extend_arrays

NO_CAUSE = -1


class ChangeType(IntEnum):
    MOVED = 0
    PREEMPTED = 1
    DROPPED = 2  # by an outage
    PLACED = 3  # only in a dry run: the request's own placement


class SliceChange(NamedTuple):
    time: float
    change_type: ChangeType
    handle: int
    request_number: int  # the number of requests that the engine was given before the slice's
    slice_class: int
    profit_change: float
    margin: float  # from now on
    cause: int  # the number of the preempting request, or NO_CAUSE
    allocations: tuple[Allocation, ...]  # of the new placement


_CHANGE = np.dtype(
    [(name, np.float64 if hint is float else np.int64) for name, hint in SliceChange.__annotations__.items()]
)

type ChangeRecords = Annotated[NDArray[Any], 1, _CHANGE]


class ChangeLog(Struct):
    is_enabled: bool
    count: int
    records: ChangeRecords  # their `allocations` is where their rows of the next array end
    allocation_count: int
    allocations: IntMatrix  # a row per `Allocation`


def create_change_log() -> ChangeLog:
    return ChangeLog(records=np.zeros(0, _CHANGE), allocations=np.zeros((0, len(Allocation._fields))))


@shared_kernel
def is_log_full(log: ChangeLog, change_count: int, allocation_count: int) -> bool:
    return log.is_enabled and (
        log.count + change_count > len(log.records)
        or log.allocation_count + allocation_count > len(log.allocations)
    )


def grow_change_log(log: ChangeLog, change_count: int, allocation_count: int) -> None:
    """Make sure that the log can take so many more changes and allocations."""
    if is_log_full(log, change_count, 0):
        extend_arrays(log, len(log.records) + change_count, "records")
    if is_log_full(log, 0, allocation_count):
        extend_arrays(log, len(log.allocations) + allocation_count, "allocations")


@inline_kernel
def append_change(log: ChangeLog, allocator: ResourceAllocator, record: int) -> int:
    """Append a change with the list of allocations at `record`. Return its position, for the caller to fill in."""
    while record != NO_ALLOCATION:
        row = log.allocations[log.allocation_count]
        row[0], row[1] = allocator.element_index[record], allocator.resource_index[record]
        row[2], record = allocator.amount[record], allocator.next[record]
        log.allocation_count += 1
    log.records[log.count].allocations = log.allocation_count
    log.count += 1
    return log.count - 1


def pop_changes(log: ChangeLog, first: int = 0) -> list[SliceChange]:
    """Remove and return the changes from position `first` on."""
    if first == log.count:
        return []
    changes, start = [], int(log.records["allocations"][first - 1]) if first else 0
    records, log.count, log.allocation_count = log.records[first : log.count].tolist(), first, start
    for time, change_type, *fields, end in records:
        allocations = tuple(map(Allocation._make, log.allocations[start:end].tolist()))
        changes.append(SliceChange._make((time, ChangeType(change_type), *fields, allocations)))
        start = end
    return changes
