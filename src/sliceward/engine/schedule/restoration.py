"""Booking a slice on given allocations, as a service does after a restart or a change."""

from collections.abc import Sequence

import numpy as np

from sliceward.arrays import IntMatrix
from sliceward.engine.buffers import grow_buffers
from sliceward.engine.lifecycle import create_slice
from sliceward.engine.resources.allocator import Allocation, allocate_resource
from sliceward.engine.resources.slice_table import ActiveSlice, get_row
from sliceward.engine.schedule.lifecycle import add_booking
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import jit_entry_point


def restore_slice(state: EngineState, terms: ActiveSlice, request_number: int) -> int:
    slice_class, start, end, fee, margin, allocations = terms
    grow_buffers(state, len(allocations))
    numbers = float(start), float(end), float(fee), float(margin)
    return _insert_booking(state, request_number, slice_class, *numbers, split_allocations(allocations[::-1]))


def split_allocations(allocations: Sequence[Allocation]) -> IntMatrix:
    """Return a row for each field of `Allocation`."""
    return np.array(allocations, np.int64).reshape(-1, len(Allocation._fields)).T.copy()


@jit_entry_point
def _insert_booking(
    state: EngineState,
    request_number: int,
    slice_class: int,
    start: float,
    end: float,
    fee: float,
    margin: float,
    allocations: IntMatrix,
) -> int:
    elements, indices, amounts = allocations[0], allocations[1], allocations[2]
    for position in range(len(amounts)):
        allocate_resource(state.allocator, indices[position], amounts[position], elements[position])
    handle = create_slice(state, slice_class, start, end - start)
    terms, booking = state.slices.rows[get_row(handle)], state.schedule.bookings[get_row(handle)]
    terms.fee, terms.margin, booking.request_number = fee, margin, request_number
    add_booking(state, get_row(handle), end)
    return handle
