"""The precheck and the admission of a request for an interval of the timeline."""

import math

from sliceward.engine.accounting import get_start, is_duration_known, sum_tentative_allocations
from sliceward.engine.admission import admit_request, get_current_request, is_too_long, precheck_capacity
from sliceward.engine.batch import ADMITTED, CAPACITY, POLICY, QUOTA
from sliceward.engine.placement.workspace import select_graph
from sliceward.engine.resources.allocator import (
    NO_ALLOCATION,
    allocate_resource,
    get_residual_capacity,
    rollback_allocations,
)
from sliceward.engine.resources.slice_table import NO_HANDLE, get_row
from sliceward.engine.resources.timeline import get_peak_usage
from sliceward.engine.schedule.bookings import book_slice, get_quota_usage
from sliceward.engine.schedule.changes import NO_CAUSE, ChangeType, append_change
from sliceward.engine.schedule.lifecycle import add_booking, log_change, terminate_slice
from sliceward.engine.schedule.selection import select_interval
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import call_function_pointer, inline_kernel, jit_kernel


def precheck_scheduled_request(state: EngineState) -> int:
    """Select the interval of `schedule.request`, less the slices that it would preempt, and precheck it."""
    schedule, config, batch, request = state.schedule, state.config, state.batch, state.schedule.request
    slice_class, start = batch.slice_class[request], get_start(batch, request, state.now)
    is_known = is_duration_known(config, batch, request, state.now)
    select_interval(state, start, start + batch.duration[request] if is_known else math.inf)
    schedule.quota_usage = get_quota_usage(state, slice_class, schedule.start, schedule.end)
    plan, state.epoch.decline_outcome = schedule.preemption, POLICY
    plan.victim_count, plan.loss = 0, 0.0
    if schedule.is_placement_fixed:
        return _allocate_fixed_placement(state, request)
    # A request that could have stated its duration, and did not, asks for an unlimited one.
    is_unlimited = len(batch.is_duration_known) > 0 and not is_known
    duration = math.inf if is_unlimited else batch.duration[request]
    if schedule.quota_usage >= config.quota[slice_class] or is_too_long(config, slice_class, duration):
        return QUOTA
    if may_preempt(state, slice_class) and schedule.start < schedule.end:
        call_function_pointer(plan.planner_address, (state,))
    return precheck_capacity(state, request)


@inline_kernel
def may_preempt(state: EngineState, slice_class: int) -> bool:
    """Whether a request of the class may preempt under the current policy."""
    is_allowed = state.config.always_admit[slice_class] or state.config.preempts_by_choice
    return bool(is_allowed and state.schedule.preemption.can_preempt[slice_class])


@jit_kernel
def _allocate_fixed_placement(state: EngineState, request: int) -> int:
    """The request adds to a slice, whose quota and duration the caller checks."""
    schedule, allocator, slice_class = state.schedule, state.allocator, state.batch.slice_class[request]
    select_graph(state.workspace, state.batch.graph[request], state.batch.site[request])
    schedule.quota_usage = min(schedule.quota_usage, state.config.quota[slice_class] - 1)
    state.feasibility.placement_result[slice_class] = ADMITTED
    for position, index in enumerate(schedule.fixed_resources):
        if get_residual_capacity(allocator, index) < schedule.fixed_amounts[position]:
            rollback_allocations(allocator, NO_ALLOCATION)
            return CAPACITY
        allocate_resource(allocator, index, schedule.fixed_amounts[position], 0)
    return ADMITTED


def admit_scheduled_request(state: EngineState) -> int:
    """Book the current request on its tentative allocations, and end the slices that it preempts."""
    schedule, batch, request = state.schedule, state.batch, get_current_request(state)
    if schedule.is_dry_run:
        _log_dry_run(state, request)
        return ADMITTED
    reward = admit_request(state, request, schedule.start)
    row = get_row(batch.handle[request])
    booking = schedule.bookings[row]
    booking.request_number, booking.reward = batch.offset + request, reward
    booking.price = batch.price[request]
    booking.graph, booking.site = batch.graph[request], batch.site[request]
    add_booking(state, row, schedule.end)
    if schedule.preemption.victim_count:
        _preempt_victims(state, booking.request_number)
    return ADMITTED


@jit_kernel
def _preempt_victims(state: EngineState, cause: int) -> None:
    """Spare any victim that fits beside the new slice, which another placer than the plan's may have placed."""
    schedule, plan = state.schedule, state.schedule.preemption
    for position in range(plan.victim_count):
        book_slice(state, plan.victims[position], -1)
    for position in range(plan.victim_count):
        book_slice(state, plan.victims[position], 1)
        if _exceeds_capacity(state, plan.victims[position]):
            terminate_slice(state, plan.victims[position], ChangeType.PREEMPTED.value, cause)
    select_interval(state, schedule.start, schedule.end)


@jit_kernel
def _exceeds_capacity(state: EngineState, row: int) -> bool:
    """Whether a resource of the slice is overbooked where the slice overlaps the selected interval."""
    schedule, terms = state.schedule, state.slices.rows[row]
    start, end = max(schedule.start, terms.start), min(schedule.end, schedule.bookings[row].known_end)
    record = terms.allocation_head
    while record != NO_ALLOCATION:
        index = state.allocator.resource_index[record]
        is_overbooked = get_peak_usage(schedule.timeline, index, start, end) > state.substrate.capacity[index]
        if is_overbooked and state.allocator.amount[record]:
            return True
        record = state.allocator.next[record]
    return False


@jit_kernel
def _log_dry_run(state: EngineState, request: int) -> None:
    log, plan, allocator = state.schedule.changes, state.schedule.preemption, state.allocator
    change = log.records[append_change(log, allocator, allocator.tentative_head)]
    change.change_type, state.batch.handle[request] = ChangeType.PLACED.value, NO_HANDLE
    change.margin = state.batch.price[request] - sum_tentative_allocations(allocator, state.substrate)[0]
    for position in range(plan.victim_count):
        log_change(state, plan.victims[position], ChangeType.PREEMPTED.value, math.nan, NO_CAUSE)
