"""What takes capacity besides the scored requests: the slices of the training part, and the outages."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.resources.slice_table import get_row
from sliceward.evaluation.simulation import replay_training_part
from sliceward.scenario import Scenario
from sliceward.scenario.trace import Trace
from sliceward.solvers.constraints import build_constraints


class InitialSlices(NamedTuple):
    """The slices and reservations that `greedy` leaves when the scored part starts. Each field is by slice."""

    slice_class: IntVector
    start: FloatVector  # not before the scored part's
    end: FloatVector
    margin: FloatVector
    usage: sparse.csr_array  # slice x resource index
    row: IntVector  # in the trace; empty unless the scenario has early ends


def collect_initial_slices(scenario: Scenario, trace: Trace, starts_empty: bool) -> InitialSlices:
    now, slices, entries = trace.arrival[trace.training_count], [], []
    rows = np.zeros(0, np.int64)
    if trace.training_count and not starts_empty:
        engine = replay_training_part(scenario, trace)
        engine.advance_clock(now)
        handles, unit = engine.list_handles(), engine.state.substrate.unit
        slices = list(map(engine.get_slice, handles.tolist()))
        if scenario.has_early_ends:
            rows = engine.state.schedule.bookings["request_number"][get_row(handles)]
        for position, active in enumerate(slices):
            entries += [(amount * unit[index], position, index) for _, index, amount in active.allocations]
    amounts, *indices = np.reshape(entries, (-1, 3)).T
    shape = len(slices), build_constraints(scenario.network).resource_count
    usage = sparse.csr_array((amounts, np.array(indices, np.int64)), shape)
    slice_class, start, end, margin = np.reshape(
        [(s.slice_class, s.start, s.end, s.margin) for s in slices], (-1, 4)
    ).T
    return InitialSlices(slice_class.astype(np.int64), np.maximum(start, now), end, margin, usage, rows)


def build_outage_usage(scenario: Scenario) -> tuple[FloatVector, FloatVector, sparse.csr_array]:
    """Return the start, the end and the usage by resource index of intervals that each fill one resource.

    Those of one resource are disjoint, or a pooled constraint would lose its capacity twice.
    """
    intervals, covered_until = [], defaultdict[int, float](lambda: -np.inf)
    for outage in sorted(scenario.outages, key=lambda outage: outage.start):
        for index in outage.resource_indices.tolist():
            if covered_until[index] < outage.end:
                intervals.append((max(outage.start, covered_until[index]), outage.end, index))
                covered_until[index] = outage.end
    start, end, indices = np.reshape(intervals, (-1, 3)).T
    capacity = build_constraints(scenario.network).capacity
    return start, end, sparse.diags_array(capacity).tocsr()[indices.astype(np.int64)]
