"""The allocator's view of one interval of the timeline.

A placement reads few of a network's resources, so their residual capacities are resolved on first use.
"""

from sliceward.engine.batch import CAPACITY
from sliceward.engine.placement import place_request
from sliceward.engine.placement.workspace import has_capacity_for_each_group
from sliceward.engine.resources.allocator import (
    UNRESOLVED,
    ResourceAllocator,
    get_unresolved_amount,
    set_residual_capacity,
)
from sliceward.engine.resources.timeline import get_peak_usage
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel

OUT_OF_SERVICE = -1  # the residual capacity in an outage, which does not cover even a demand of 0


@jit_kernel
def select_interval(state: EngineState, start: float, end: float) -> None:
    """Make each resource's residual capacity its minimum in [start, end). No allocation may be tentative."""
    schedule, feasibility = state.schedule, state.feasibility
    if (schedule.selected_version, schedule.start, schedule.end) == (feasibility.state_version, start, end):
        return
    feasibility.state_version += 1
    schedule.selected_version, schedule.start, schedule.end = feasibility.state_version, start, end
    if state.substrate.node_count == 1:
        _select_on_pool(state, start, end)
    else:
        _select_on_network(state, start, end)


@inline_kernel
def _select_on_pool(state: EngineState, start: float, end: float) -> None:
    schedule, allocator, substrate = state.schedule, state.allocator, state.substrate
    for index in range(len(substrate.capacity)):
        if schedule.last_increase[index] <= start == schedule.timeline.time:
            usage = schedule.current_usage[index]
        else:
            usage = get_peak_usage(schedule.timeline, index, start, end)
        set_residual_capacity(allocator, index, max(substrate.capacity[index] - usage, OUT_OF_SERVICE))
        allocator.aggregate_usage[substrate.aggregate_index[index]] = min(usage, substrate.capacity[index])


@inline_kernel
def _select_on_network(state: EngineState, start: float, end: float) -> None:
    schedule, allocator, capacity = state.schedule, state.allocator, state.substrate.capacity
    allocator.interval.start, allocator.interval.end = start, end
    is_immediate = start == schedule.timeline.time
    for index in range(len(capacity)):
        residual = capacity[index] - schedule.current_usage[index]
        is_current = is_immediate & (schedule.last_increase[index] <= start)
        set_residual_capacity(allocator, index, residual if is_current else UNRESOLVED)
    for aggregate in range(len(allocator.aggregate_usage)):
        index = schedule.first_aggregate + aggregate
        allocator.aggregate_usage[aggregate] = get_peak_usage(schedule.timeline, index, start, end)


def resolve_residual_capacity(allocator: ResourceAllocator, index: int, sufficient_amount: int) -> int:
    """Return an unresolved residual capacity, or a lower bound on it that is at least `sufficient_amount`."""
    interval = allocator.interval
    unbooked = interval.capacity[index] - get_unresolved_amount(allocator, index)
    if unbooked - interval.timeline.base[index] >= sufficient_amount:
        return int(unbooked - interval.timeline.base[index])
    usage = get_peak_usage(interval.timeline, index, interval.start, interval.end)
    residual = max(unbooked - usage, OUT_OF_SERVICE)
    set_residual_capacity(allocator, index, residual)
    return int(residual)


@jit_kernel
def try_builtin_placement(state: EngineState) -> int:
    """Place the selected graph in the selected interval, without a user's placer, which sees a request once."""
    workspace = state.workspace
    if not has_capacity_for_each_group(workspace):
        return CAPACITY
    own_address, workspace.placer_address = workspace.placer_address, state.schedule.placer_address
    outcome = place_request(workspace)
    workspace.placer_address = own_address
    return outcome
