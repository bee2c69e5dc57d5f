"""The slices that a request may preempt, by priority, then by expected loss, then newest first."""

import math

from sliceward.engine.placement.workspace import get_candidate_range
from sliceward.engine.resources.allocator import has_residual_capacity
from sliceward.engine.schedule.holders import collect_holders
from sliceward.engine.schedule.lifecycle import get_running_time
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel


@jit_kernel
def collect_candidates(state: EngineState, priority_rank: int) -> bool:
    """List the preemptible slices below `priority_rank` that hold a scarce resource. Return whether any does."""
    schedule, plan, candidates = (
        state.schedule,
        state.schedule.preemption,
        state.schedule.preemption.candidates,
    )
    _mark_scarce_resources(state)
    count, first = 0, 0
    for position in range(collect_holders(state, plan.is_scarce, schedule.start, schedule.end, candidates)):
        row = candidates[position]
        slice_class = state.slices.rows[row].slice_class
        if plan.is_preemptible[slice_class] and state.config.priority_rank[slice_class] < priority_rank:
            candidates[count], plan.losses[row] = row, _estimate_loss(state, row)
            if has_precedence(state, row, candidates[first]):
                first = count
            count += 1
    if count:
        candidates[first], candidates[count - 1] = candidates[count - 1], candidates[first]
    plan.candidate_count, plan.sorted_count, plan.removed_count = count, 1, 0
    return count > 0


@inline_kernel
def _mark_scarce_resources(state: EngineState) -> None:
    """Mark a node's resource that lacks the demand of a group that may go there, and a link that lacks all links'."""
    workspace, substrate, is_scarce = state.workspace, state.substrate, state.schedule.preemption.is_scarce
    graphs, bandwidth = workspace.graphs, 0
    for link in range(workspace.first_link, workspace.first_link + workspace.link_count):
        bandwidth += graphs.bandwidth[link]
    for index in range(len(is_scarce)):
        is_link = index >= substrate.first_link_resource
        is_scarce[index] = is_link and not has_residual_capacity(state.allocator, index, bandwidth)
    for group in range(workspace.group_count):
        for member in get_candidate_range(workspace, group):
            for resource in range(substrate.resource_type_count):
                index = substrate.members[member] * substrate.resource_type_count + resource
                demand = graphs.demand[workspace.first_group + group, resource]
                is_scarce[index] |= not has_residual_capacity(state.allocator, index, demand)


@inline_kernel
def _estimate_loss(state: EngineState, row: int) -> float:
    """Return the refund, the penalty, and the margin for the remaining time: its class's mean, if hidden."""
    terms, config = state.slices.rows[row], state.config
    remaining_time = config.mean_duration[terms.slice_class]
    if state.schedule.bookings[row].known_end < math.inf:
        remaining_time = terms.duration / config.ticks_per_unit - get_running_time(state, row)
    return float(terms.fee + config.penalty[terms.slice_class] + terms.margin * remaining_time)


@jit_kernel
def get_candidate(state: EngineState, position: int) -> int:
    """Return the candidate at `position` of the order. This is a heapsort that goes only as far as is needed."""
    plan, candidates = state.schedule.preemption, state.schedule.preemption.candidates
    if plan.sorted_count == 1 and position > 0:  # the first, which often suffices, is found without a heap
        for parent in range((plan.candidate_count - 1) // 2 - 1, -1, -1):
            _sift_down(state, parent)
    while plan.sorted_count <= position:
        plan.sorted_count += 1
        last = plan.candidate_count - plan.sorted_count
        candidates[0], candidates[last] = candidates[last], candidates[0]
        _sift_down(state, 0)
    return int(candidates[plan.candidate_count - 1 - position])


@jit_kernel
def _sift_down(state: EngineState, position: int) -> None:
    plan, heap = state.schedule.preemption, state.schedule.preemption.candidates
    count = plan.candidate_count - plan.sorted_count
    while 2 * position + 1 < count:
        child = 2 * position + 1
        child += child + 1 < count and has_precedence(state, heap[child + 1], heap[child])
        if has_precedence(state, heap[position], heap[child]):
            break
        heap[position], heap[child] = heap[child], heap[position]
        position = child


@inline_kernel
def has_precedence(state: EngineState, row: int, other_row: int) -> bool:
    return get_sort_key(state, row) < get_sort_key(state, other_row)


@inline_kernel
def get_sort_key(state: EngineState, row: int) -> tuple[int, float, int]:
    rank, schedule = state.config.priority_rank[state.slices.rows[row].slice_class], state.schedule
    return int(rank), float(schedule.preemption.losses[row]), -int(schedule.bookings[row].request_number)
