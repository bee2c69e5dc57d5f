"""The kernels of `ShadowPricePolicy`: a request's placement, expected profit and opportunity cost."""

import math

import numpy as np

from sliceward.engine.accounting import compute_min_cost_profit, compute_profit
from sliceward.engine.admission import get_current_request, precheck_request, try_placement
from sliceward.engine.batch import ADMITTED, get_group_rows, get_link_rows
from sliceward.engine.placement import place_request
from sliceward.engine.placement.priced.prices import (
    get_dynamic_time,
    price_booked_amount,
    price_resource,
    price_unit,
)
from sliceward.engine.resources.allocator import NO_ALLOCATION, get_residual_capacity, rollback_allocations
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import call_function_pointer, inline_kernel, jit_entry_point, jit_kernel
from sliceward.policies.horizons import ShadowPrices, compute_added_share, set_request_horizon
from sliceward.scenario.scenario import NO_QUOTA


@inline_kernel
def price_request(state: EngineState, prices: ShadowPrices, request: int) -> tuple[float, float]:
    """Return the expected profit and the opportunity cost of `request`, which has just passed its precheck.

    The cost includes the loss from the slices that it would preempt, and is NaN if it cannot be placed. Neither the
    placement nor the cost depends on what the request pays.
    """
    set_request_horizon(state, prices, request)
    if state.substrate.node_count == 1:
        profit = compute_min_cost_profit(state.batch, request, state.pricing.horizon.duration)
        if not state.has_schedule:
            return profit, _price_by_tier(state, prices, request)
        return profit, _price_on_scheduled_pool(state, prices, request) + state.schedule.preemption.loss
    profit, cost = _price_on_network(state, prices, request)
    return profit, cost + state.schedule.preemption.loss


@inline_kernel
def is_window_start(state: EngineState) -> bool:
    return state.epoch.cursor == state.epoch.start < state.epoch.end - 1


@jit_entry_point
def sort_window_by_ratio(state: EngineState, prices: ShadowPrices) -> None:
    """Order the window's requests by descending ratio of expected profit to opportunity cost."""
    batch, config, first = state.batch, state.config, state.epoch.cursor
    ratios = np.zeros(state.epoch.end - first)
    state.feasibility.state_version += 1  # prices may have changed since the last window
    for request in range(first, state.epoch.end):
        slice_class = batch.slice_class[request]
        if config.always_admit[slice_class]:
            ratios[request - first] = math.inf
        elif precheck_request(state, request) == ADMITTED:
            set_request_horizon(state, prices, request)
            profit, cost = _estimate_request(state, prices, request)
            profit += config.rejection_penalty[slice_class]
            cost += state.schedule.preemption.loss
            if not math.isnan(cost):
                ratios[request - first] = (
                    profit / max(cost, 1e-100) * (1 + 1e-12 * config.priority_rank[slice_class])
                )
    for position, index in enumerate(np.argsort(-ratios, kind="mergesort")):
        batch.order[first + position] = first + index
    state.feasibility.state_version += 1  # discards the estimates
    state.epoch.precheck_result = precheck_request(state, get_current_request(state))


@inline_kernel
def _estimate_request(state: EngineState, prices: ShadowPrices, request: int) -> tuple[float, float]:
    """Price a request without its placer, since a user's must see it only once."""
    if prices.is_pooled:
        profit = compute_min_cost_profit(state.batch, request, state.pricing.horizon.duration)
        if state.has_schedule and state.substrate.node_count == 1:
            return profit, _price_on_scheduled_pool(state, prices, request)
        return profit, _price_by_tier(state, prices, request)
    if not _is_cached(state, request):
        _place_and_price(state, prices, request, True)
        rollback_allocations(state.allocator, NO_ALLOCATION)
    return _read_cache(state, request)


@jit_kernel
def _price_by_tier(state: EngineState, prices: ShadowPrices, request: int) -> float:
    """Return the pooled opportunity cost on the cheapest tiers, with one hop per link. On a pool, that is exact."""
    substrate, graphs, graph = state.substrate, state.batch.graphs, state.batch.graph[request]
    cost, type_count = price_quota(state, prices, request), substrate.resource_type_count
    for group in get_group_rows(graphs, graph):
        min_cost, required = math.inf, graphs.tier[group]
        for tier in range(max(required, 0), required + 1 if required >= 0 else len(substrate.tier_cost)):
            tier_cost = 0.0
            for resource in range(type_count):
                amount, aggregate = graphs.demand[group, resource], tier * type_count + resource
                tier_cost += _price_aggregate(state, prices, aggregate, amount) * substrate.unit[resource]
            min_cost = min(min_cost, tier_cost)
        cost += min_cost
    for link in get_link_rows(graphs, graph):
        aggregate, unit = len(substrate.aggregate_capacity) - 1, substrate.unit[substrate.first_link_resource]
        cost += _price_aggregate(state, prices, aggregate, graphs.bandwidth[link]) * unit
    return cost


@jit_kernel
def _price_on_scheduled_pool(state: EngineState, prices: ShadowPrices, request: int) -> float:
    """Return the opportunity cost with that of bookings, and net of what preempted slices would have held."""
    substrate, graphs, cost = state.substrate, state.batch.graphs, price_quota(state, prices, request)
    for index, amount in enumerate(graphs.demand[graphs.first_group[state.batch.graph[request]]]):
        capacity, unit = substrate.capacity[index], substrate.unit[index]
        resource_cost = _price_aggregate(state, prices, index, amount) * unit
        if amount and prices.table.has_bookings:
            resource_cost += price_booked_amount(
                state.pricing, prices.table, index, index, capacity, amount, unit
            )
        cost += resource_cost * compute_added_share(state, index, amount)
    return cost


@inline_kernel
def _price_aggregate(state: EngineState, prices: ShadowPrices, aggregate: int, amount: int) -> float:
    """Return the opportunity cost of `amount`, as if its scaled units were the scenario's."""
    horizon, capacity = state.pricing.horizon, state.substrate.aggregate_capacity[aggregate]
    if amount > capacity:
        return math.inf
    if amount == 0 or not prices.table.is_priced[aggregate]:
        return 0.0
    charged, residual = float(amount), capacity - state.allocator.aggregate_usage[aggregate]
    if len(prices.fragmentation_weight):
        dynamic_share = get_dynamic_time(horizon, prices.table, aggregate) / max(horizon.holding_time, 1e-100)
        charged += _compute_fragmentation(state, prices, aggregate, residual, amount) * dynamic_share
    unit_cost = price_unit(horizon, prices.table, aggregate, residual / capacity, amount / capacity)
    return max(charged, 0.0) * unit_cost


@inline_kernel
def _compute_fragmentation(
    state: EngineState, prices: ShadowPrices, resource: int, residual: int, amount: int
) -> float:
    """Return the weighted increase in a pool's residual capacity that is too small for a slice."""
    increase = 0.0
    for slice_class, weight in enumerate(prices.fragmentation_weight):
        size = max(state.config.nominal_demand[slice_class, resource], 1)
        increase += weight * (max(residual - amount, 0) % size - residual % size)
    return increase


@inline_kernel
def price_quota(state: EngineState, prices: ShadowPrices, request: int) -> float:
    slice_class = state.batch.slice_class[request]
    quota, row = state.config.quota[slice_class], len(state.substrate.aggregate_capacity) + slice_class
    if quota == NO_QUOTA:
        return 0.0
    schedule = state.schedule
    usage = schedule.quota_usage if state.has_schedule else state.slices.active_counts[slice_class]
    residual_share, index = 1 - usage / quota, len(state.substrate.capacity) + slice_class
    cost = price_unit(state.pricing.horizon, prices.table, row, residual_share, 1 / quota)
    if prices.table.has_bookings:
        cost += price_booked_amount(state.pricing, prices.table, row, index, quota, 1, 1.0)
    return cost


@jit_kernel
def _price_on_network(state: EngineState, prices: ShadowPrices, request: int) -> tuple[float, float]:
    """Leave the placement tentative, except where an equal request of this window shows that it is not needed."""
    slice_class = state.batch.slice_class[request]
    if state.epoch.cursor > state.epoch.start and _is_cached(state, request):
        profit, cost = _read_cache(state, request)
        is_declined = profit + state.config.rejection_penalty[slice_class] < cost
        if math.isnan(cost) or (is_declined and not state.config.always_admit[slice_class]):
            return profit, cost
    state.feasibility.placement_result[slice_class] = _place_and_price(
        state, prices, request, prices.steers_placement
    )
    return _read_cache(state, request)


@jit_kernel
def _place_and_price(state: EngineState, prices: ShadowPrices, request: int, steers: bool) -> int:
    """Place the request, write its costs into the cache, and return the outcome."""
    pricing, batch = state.pricing, state.batch
    if steers and not state.schedule.is_placement_fixed:
        outcome = call_function_pointer(pricing.placer_address, (pricing, prices.table))
        if outcome != ADMITTED and prices.steers_placement:  # `compact` tries more start nodes and hosts
            outcome = place_request(state.workspace)
    else:
        outcome = try_placement(state, request)
    cost, opportunity_cost = price_placement(state, prices) if outcome == ADMITTED else (0.0, math.nan)
    entry = pricing.last_placements[batch.slice_class[request]]
    entry.state_version, entry.duration = state.feasibility.state_version, pricing.horizon.duration
    entry.graph, entry.site = batch.graph[request], batch.site[request]
    entry.cost, entry.opportunity_cost = cost, opportunity_cost + price_quota(state, prices, request)
    return int(outcome)


@inline_kernel
def _is_cached(state: EngineState, request: int) -> bool:
    batch, entry = state.batch, state.pricing.last_placements[state.batch.slice_class[request]]
    key = (
        state.feasibility.state_version,
        batch.graph[request],
        batch.site[request],
        state.pricing.horizon.duration,
    )
    return bool(key == (entry.state_version, entry.graph, entry.site, entry.duration))


@inline_kernel
def _read_cache(state: EngineState, request: int) -> tuple[float, float]:
    batch, entry = state.batch, state.pricing.last_placements[state.batch.slice_class[request]]
    profit = compute_profit(batch.fee[request], batch.price[request] - entry.cost, entry.duration)
    return float(profit), float(entry.opportunity_cost)


@jit_kernel
def price_placement(state: EngineState, prices: ShadowPrices) -> tuple[float, float]:
    """Return the tentative placement's cost per time unit, and its opportunity cost without that of a quota."""
    allocator, pricing, record = state.allocator, state.pricing, state.allocator.tentative_head
    while record != NO_ALLOCATION:  # several links may share one resource
        pricing.amounts[allocator.resource_index[record]] += allocator.amount[record]
        record = allocator.next[record]
    cost, opportunity_cost, record = 0.0, 0.0, allocator.tentative_head
    while record != NO_ALLOCATION:
        index = allocator.resource_index[record]
        amount, pricing.amounts[index] = pricing.amounts[index], 0
        residual = get_residual_capacity(allocator, index) + amount
        share = compute_added_share(state, index, amount) if state.schedule.preemption.victim_count else 1.0
        opportunity_cost += share * price_resource(pricing, prices.table, index, residual, amount)
        cost += amount * state.substrate.cost[index]
        record = allocator.next[record]
    return cost, opportunity_cost
