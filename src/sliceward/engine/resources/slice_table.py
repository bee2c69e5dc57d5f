"""The active slices and their terms.

A handle identifies a slice for its whole life. It combines the slice's row with a serial number, so the handle of
a slice that has ended stays invalid when the row is reused.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import IntVector
from sliceward.engine.resources.allocator import Allocation
from sliceward.jit.decorators import inline_kernel, shared_kernel
from sliceward.jit.struct import Struct, extend_arrays

NO_HANDLE = -1
_ROW_BITS, _SERIAL_BITS = 32, 28  # the remaining bits hold an event's type
_INTEGER_TERMS = ("handle", "slice_class", "allocation_head")
# Times are in ticks. `margin` is the price less the placement's cost, per time unit. `recorded_until` is the time
# up to which the statistics include the slice's resource usage.
_FLOAT_TERMS = ("start", "duration", "fee", "margin", "recorded_until")
# One cache line per slice. With an array per term, a vector of 256 environments is measurably slower.
_RECORD = np.dtype(
    [(name, np.int64) for name in _INTEGER_TERMS] + [(name, np.float64) for name in _FLOAT_TERMS]
)

type SliceRecords = Annotated[NDArray[Any], 1, _RECORD]


class SliceTable(Struct):
    count: int
    serial: int
    rows: SliceRecords
    free_rows: IntVector  # a stack, of the entries from `count` on
    active_counts: IntVector  # by class


class ActiveSlice(NamedTuple):
    """A row of the table, for Python."""

    slice_class: int
    start: float
    end: float
    fee: float
    margin: float
    allocations: tuple[Allocation, ...]


def create_slice_table(class_count: int) -> SliceTable:
    return SliceTable(rows=np.zeros(0, _RECORD), free_rows=[], active_counts=np.zeros(class_count))


def grow_slice_table(slices: SliceTable, count: int) -> None:
    slices.free_rows = np.concatenate([slices.free_rows, len(slices.free_rows) + np.arange(count)])
    extend_arrays(slices, count, "rows", fill=NO_HANDLE)


@shared_kernel
def get_row[Handle: (int, IntVector)](handle: Handle) -> Handle:
    return handle & ((1 << _ROW_BITS) - 1)


@inline_kernel
def insert_slice(slices: SliceTable, slice_class: int) -> int:
    """Return the handle of a new slice, whose other terms the caller sets."""
    row = slices.free_rows[slices.count]
    slices.serial = (slices.serial + 1) & ((1 << _SERIAL_BITS) - 1)
    handle = int(slices.serial << _ROW_BITS | row)
    slices.rows[row].handle, slices.rows[row].slice_class = handle, slice_class
    slices.count += 1
    slices.active_counts[slice_class] += 1
    return handle


@inline_kernel
def remove_slice(slices: SliceTable, row: int) -> None:
    slices.count -= 1
    slices.active_counts[slices.rows[row].slice_class] -= 1
    slices.rows[row].handle, slices.free_rows[slices.count] = NO_HANDLE, row
