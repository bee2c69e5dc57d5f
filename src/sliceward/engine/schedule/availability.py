"""A service's queries of the future: slice counts, peak usage, and the next start to try for a request."""

import math

import numpy as np

from sliceward.arrays import IntVector
from sliceward.engine.events import SLICE_START, unpack_event
from sliceward.engine.placement.workspace import get_candidate_range, select_graph
from sliceward.engine.resources.slice_table import get_row
from sliceward.engine.resources.timeline import Timeline, find_step, get_peak_usage
from sliceward.engine.schedule.admission import may_preempt
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_entry_point, jit_kernel

# These bound the work of one search. Beyond them it returns an earlier time, which the caller then rules out.
_MAX_STEPS, _MAX_ROUNDS = 1_000, 32


def predict_active_counts(state: EngineState, time: float) -> IntVector:
    """Return each class's number of running slices at `time`, if no request is admitted before."""
    events, counts = state.events, state.slices.active_counts.copy()
    event_types, handles = unpack_event(events.event[events.time <= time])
    terms = state.slices.rows[get_row(handles)]
    changes = (event_types == SLICE_START) * 1 - (terms["start"] + terms["duration"] <= time)
    np.add.at(counts, terms["slice_class"], changes * (terms["handle"] == handles))
    return counts


@jit_entry_point
def find_peaks(timeline: Timeline, indices: IntVector, start: float, end: float, peaks: IntVector) -> None:
    for position, index in enumerate(indices):
        peaks[position] = get_peak_usage(timeline, index, start, end)


@jit_entry_point
def find_next_start(state: EngineState, refused_start: float) -> float:
    """Return the next start to try for the batch's first request, or infinity.

    That is when some usage next falls, or later if the quota or some group's nodes are then still full.
    """
    schedule, batch, config, start = state.schedule, state.batch, state.config, math.inf
    if not len(batch.arrival):
        return start
    for index in range(len(schedule.timeline.root)):
        start = _find_next_decrease(schedule.timeline, index, refused_start, start)
    slice_class, duration = batch.slice_class[0], batch.duration[0]
    is_preempting = may_preempt(state, slice_class)  # a full node may then suffice
    quota_index, max_count = len(state.substrate.capacity) + slice_class, config.quota[slice_class] - 1
    select_graph(state.workspace, batch.graph[0], batch.site[0])
    for _ in range(_MAX_ROUNDS):
        later_start = _find_free_interval(schedule.timeline, quota_index, max_count, start, duration)
        for group in range(0 if is_preempting else state.workspace.group_count):
            later_start = _find_group_start(state, group, later_start, duration)
        if later_start == start:
            break
        start = later_start
    return start


@inline_kernel
def _find_next_decrease(timeline: Timeline, index: int, after: float, before: float) -> float:
    """Return the first time between `after` and `before` at which the usage of `index` falls, or else `before`."""
    usage, time = find_step(timeline, index, after)
    for _ in range(_MAX_STEPS):
        if time >= before:
            break
        next_usage, next_time = find_step(timeline, index, time)
        if next_usage < usage:
            break
        usage, time = next_usage, next_time
    return min(time, before)


@inline_kernel
def _find_group_start(state: EngineState, group: int, start: float, duration: float) -> float:
    """Return a lower bound on the first start, from `start` on, at which some node has capacity for `group`."""
    workspace, substrate, earliest = state.workspace, state.substrate, math.inf
    demand = workspace.graphs.demand[workspace.first_group + group]
    for member in get_candidate_range(workspace, group):
        node_start = start
        for resource in range(substrate.resource_type_count):
            index = substrate.members[member] * substrate.resource_type_count + resource
            max_usage = substrate.capacity[index] - demand[resource]
            node_start = _find_free_interval(state.schedule.timeline, index, max_usage, node_start, duration)
        earliest = min(earliest, node_start)
        if earliest == start:
            break
    return earliest


@jit_kernel
def _find_free_interval(
    timeline: Timeline, index: int, max_usage: int, start: float, duration: float
) -> float:
    """Return the first start, from `start` on, of an interval of `duration` with a usage of at most `max_usage`."""
    if max_usage < 0 or start == math.inf:
        return math.inf
    if get_peak_usage(timeline, index, start, start + duration) <= max_usage:
        return start
    time = start
    for _ in range(_MAX_STEPS):
        if time >= start + duration:
            break
        usage, time = find_step(timeline, index, time)
        start = time if usage > max_usage else start
    return start
