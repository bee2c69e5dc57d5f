"""The decision on one request: precheck, placement, and admission."""

from sliceward.engine.accounting import compute_profit, get_expected_duration, sum_tentative_allocations
from sliceward.engine.batch import ADMITTED, CAPACITY, QUOTA
from sliceward.engine.config import AdmissionConfig
from sliceward.engine.events import SLICE_END, push_event
from sliceward.engine.lifecycle import create_slice
from sliceward.engine.placement import place_request
from sliceward.engine.placement.workspace import has_capacity, has_capacity_for_each_group, select_graph
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.engine.resources.slice_table import get_row
from sliceward.engine.state import EngineState
from sliceward.engine.statistics import UTILIZATION_BIN_COUNT
from sliceward.jit.decorators import call_function_pointer, inline_kernel, jit_kernel


@inline_kernel
def get_current_request(state: EngineState) -> int:
    return int(state.batch.order[state.epoch.cursor])


@inline_kernel
def precheck_request(state: EngineState, request: int) -> int:
    """Return QUOTA or CAPACITY if `request` fails a check that needs no placement, else ADMITTED."""
    if state.has_schedule:
        state.schedule.request = request
        return int(call_function_pointer(state.schedule.precheck_address, (state,)))
    config, slice_class = state.config, state.batch.slice_class[request]
    is_at_quota = state.slices.active_counts[slice_class] >= config.quota[slice_class]
    if is_at_quota or is_too_long(config, slice_class, state.batch.duration[request]):
        return QUOTA
    return precheck_capacity(state, request)


@inline_kernel
def is_too_long(config: AdmissionConfig, slice_class: int, duration: float) -> bool:
    return config.has_max_duration and bool(duration > config.max_duration[slice_class])


@inline_kernel
def precheck_capacity(state: EngineState, request: int) -> int:
    batch, cache, workspace = state.batch, state.feasibility, state.workspace
    slice_class, graph, site = batch.slice_class[request], batch.graph[request], batch.site[request]
    select_graph(workspace, graph, site)
    if state.substrate.node_count == 1:
        return ADMITTED if workspace.group_count == 1 and has_capacity(workspace, 0, 0) else CAPACITY
    cached_key = (cache.version[slice_class], cache.graph[slice_class], cache.site[slice_class])
    if cached_key != (cache.state_version, graph, site):
        cache.version[slice_class], cache.graph[slice_class] = cache.state_version, graph
        cache.site[slice_class], cache.placement_result[slice_class] = site, ADMITTED
        cache.precheck_result[slice_class] = ADMITTED if has_capacity_for_each_group(workspace) else CAPACITY
    return int(cache.precheck_result[slice_class])


@inline_kernel
def try_placement(state: EngineState, request: int) -> int:
    """Place a request that has just passed its precheck. ADMITTED leaves its allocations tentative."""
    results, slice_class = state.feasibility.placement_result, state.batch.slice_class[request]
    if results[slice_class] == ADMITTED and state.allocator.tentative_head == NO_ALLOCATION:
        results[slice_class] = place_request(state.workspace)
    return int(results[slice_class])


@inline_kernel
def can_admit(state: EngineState) -> bool:
    """Whether accepting the current request would admit it. `apply_decision` reuses the tentative placement."""
    if state.epoch.precheck_result != ADMITTED or state.substrate.node_count == 1:
        return state.epoch.precheck_result == ADMITTED
    return try_placement(state, get_current_request(state)) == ADMITTED


@inline_kernel
def apply_decision(state: EngineState, is_accepted: bool) -> None:
    """Admit or reject the current request, record the outcome, and advance the cursor."""
    request, outcome, statistics = get_current_request(state), state.epoch.precheck_result, state.statistics
    slice_class = state.batch.slice_class[request]
    utilization_bin = _get_utilization_bin(state) if statistics.is_profiling else 0
    if outcome == ADMITTED:
        is_tried = is_accepted or state.config.always_admit[slice_class]
        outcome = _try_to_admit(state, request) if is_tried else state.epoch.decline_outcome
        rollback_allocations(state.allocator, NO_ALLOCATION)  # a policy may reject after a placement
    if outcome != ADMITTED:
        state.batch.profit[request] = 0.0
        if state.config.has_rejection_penalty:
            penalty = state.config.rejection_penalty[slice_class]
            state.batch.profit[request] -= penalty
            statistics.profit[slice_class] -= penalty
            state.account.expected_profit -= penalty
    state.batch.outcome[request] = outcome
    statistics.outcomes[slice_class, outcome] += 1
    if statistics.is_profiling:
        statistics.offered_by_utilization[slice_class, utilization_bin] += 1
        statistics.admitted_by_utilization[slice_class, utilization_bin] += outcome == ADMITTED
    state.epoch.cursor += 1


@jit_kernel
def _get_utilization_bin(state: EngineState) -> int:
    """Return the bin of the aggregate with the highest utilization."""
    usage, capacity, utilization = state.allocator.aggregate_usage, state.substrate.aggregate_capacity, 0.0
    for aggregate in range(len(usage)):
        utilization = max(utilization, usage[aggregate] / max(capacity[aggregate], 1))
    return int(utilization * (UTILIZATION_BIN_COUNT - 1) + 1e-9)


@jit_kernel
def _try_to_admit(state: EngineState, request: int) -> int:
    outcome = try_placement(state, request)
    if outcome == ADMITTED and state.has_schedule:
        call_function_pointer(state.schedule.admission_address, (state,))
    elif outcome == ADMITTED:
        admit_request(state, request, state.now)
        end = state.now + state.batch.duration[request]
        push_event(state.events, end, SLICE_END, state.batch.handle[request])
    return outcome


@inline_kernel
def admit_request(state: EngineState, request: int, start: float) -> float:
    """Create a slice on the tentative allocations, and book its whole profit. Return the expected profit."""
    if state.placement_log.is_enabled:
        _log_placement(state, request)
    batch, config, statistics = state.batch, state.config, state.statistics
    slice_class, duration, fee = batch.slice_class[request], batch.duration[request], batch.fee[request]
    cost, consumed = sum_tentative_allocations(state.allocator, state.substrate)
    handle, margin = create_slice(state, slice_class, start, duration), batch.price[request] - cost
    terms = state.slices.rows[get_row(handle)]
    terms.fee, terms.margin = fee, margin
    batch.handle[request], batch.start[request] = handle, start
    batch.profit[request] = compute_profit(fee, margin, duration / config.ticks_per_unit)

    expected_duration = get_expected_duration(config, batch, request, state.now, config.mean_duration)
    expected_profit = compute_profit(fee, margin, expected_duration)
    state.account.expected_profit += expected_profit
    state.account.admitted_count += 1
    statistics.profit[slice_class] += batch.profit[request]
    statistics.requested += batch.graphs.size[batch.graph[request]] * duration
    statistics.consumed += consumed * duration
    return float(expected_profit)


@jit_kernel
def _log_placement(state: EngineState, request: int) -> None:
    log, allocator, record = state.placement_log, state.allocator, state.allocator.tentative_head
    while record != NO_ALLOCATION:
        log.request[log.count], log.element_index[log.count] = request, allocator.element_index[record]
        log.resource_index[log.count] = allocator.resource_index[record]
        log.count, record = log.count + 1, allocator.next[record]
