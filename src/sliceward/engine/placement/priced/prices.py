"""The opportunity cost of holding an amount of one resource over a request's horizon.

A row of prices belongs to an aggregate, a class's quota or a resource. A resource costs its own row's price plus
its aggregate's. In each row, one unit, held for a time T, costs

    integral of the static price over T  +  t * (dynamic price - static price now),  t = T * tau / (T + tau).

The static price depends on the phase of the period, and the dynamic one also on the residual capacity. That
matters only for about the relaxation time tau, after which the utilization is independent of today's.
A policy for reservations adds the cost that `bookings.py` computes.
"""

from sliceward.arrays import BoolVector, FloatMatrix, FloatTensor, FloatVector
from sliceward.engine.placement.priced.state import NO_TABLE, BookingTable, Horizon, PricingState
from sliceward.engine.resources.allocator import get_residual_capacity
from sliceward.jit.decorators import call_function_pointer, inline_kernel, jit_kernel
from sliceward.jit.struct import Struct


class PriceTable(Struct):
    """Prices are per unit of the scenario and time unit. `ShadowPricePolicy` defines the fields."""

    period: float
    static_price: FloatMatrix
    cumulative_static_price: FloatMatrix  # row x (phase count + 1): the integral over time
    cumulative_dynamic_price: FloatTensor  # phase x row x (level count + 1): the sum over levels
    resolution: FloatVector
    relaxation_time: FloatVector
    is_priced: BoolVector  # by row: whether any of its prices is not 0
    first_resource_row: int
    local_utilization_weight: float
    mean_link_price: float
    has_bookings: bool  # whether the next is set
    bookings: BookingTable


@inline_kernel
def start_horizon(horizon: Horizon, table: PriceTable, time: float, holding_time: float) -> None:
    """Start a horizon at `time`. Until `add_lifetime` is called, the current static price applies to all of it."""
    horizon.holding_time, horizon.phase, horizon.term_count = holding_time, 0, 0
    phase_count = table.static_price.shape[1]
    if phase_count > 1:
        horizon.phase = int(time / table.period % 1 * phase_count) % phase_count


@inline_kernel
def add_lifetime(
    horizon: Horizon, table: PriceTable, time: float, lifetime: float, probability: float
) -> None:
    """Look ahead over the phases from `time` until `time + lifetime`, with the weight `probability`."""
    phase_count, start = table.static_price.shape[1], time / table.period % 1
    if horizon.term_count == 0:
        horizon.term_count, horizon.term_phase[0], horizon.term_weight[0] = 1, phase_count, 0.0
        _add_terms(horizon, start * phase_count, phase_count, -1.0)
    end = start + lifetime / table.period
    horizon.term_weight[0] += probability * (end // 1)  # whole periods
    _add_terms(horizon, end % 1 * phase_count, phase_count, probability)


@inline_kernel
def _add_terms(horizon: Horizon, position: float, phase_count: int, weight: float) -> None:
    """Add `weight` times the cumulative static price at a fractional phase, interpolated linearly."""
    phase, term = min(int(position), phase_count - 1), horizon.term_count
    horizon.term_phase[term], horizon.term_weight[term] = phase, weight * (phase + 1 - position)
    horizon.term_phase[term + 1], horizon.term_weight[term + 1] = phase + 1, weight * (position - phase)
    horizon.term_count += 2


@inline_kernel
def integrate_static_price(horizon: Horizon, table: PriceTable, row: int) -> float:
    if horizon.term_count == 0:
        return float(horizon.holding_time * table.static_price[row, horizon.phase])
    total = 0.0
    for term in range(horizon.term_count):
        total += horizon.term_weight[term] * table.cumulative_static_price[row, horizon.term_phase[term]]
    return total


@inline_kernel
def get_dynamic_time(horizon: Horizon, table: PriceTable, row: int) -> float:
    relaxation_time = table.relaxation_time[row]
    return float(horizon.holding_time * relaxation_time / (horizon.holding_time + relaxation_time))


@inline_kernel
def price_unit(horizon: Horizon, table: PriceTable, row: int, residual_share: float, share: float) -> float:
    """Return the mean cost of a unit when `share` > 0 of the capacity is taken from `residual_share`."""
    top, width = residual_share * table.resolution[row], share * table.resolution[row]
    total = _interpolate_total(table, horizon.phase, row, top) - _interpolate_total(
        table, horizon.phase, row, top - width
    )
    excess = total / width - table.static_price[row, horizon.phase]
    if horizon.discount_weight < 1:  # which is the lower of the two
        excess *= horizon.surcharge_weight if excess > 0 else horizon.discount_weight
    cost = integrate_static_price(horizon, table, row) + get_dynamic_time(horizon, table, row) * excess
    return float(max(cost, 0.0) * horizon.markup)


@inline_kernel
def _interpolate_total(table: PriceTable, phase: int, row: int, position: float) -> float:
    """Return the cumulative dynamic price at a fractional level. The last level's price continues beyond the table."""
    cumulative = table.cumulative_dynamic_price
    level = min(max(int(position), 0), cumulative.shape[2] - 2)
    low = cumulative[phase, row, level]
    return float(low + (position - level) * (cumulative[phase, row, level + 1] - low))


@inline_kernel
def price_resource(pricing: PricingState, table: PriceTable, index: int, residual: int, amount: int) -> float:
    """Return the opportunity cost of `amount` <= `residual` of a network's resource, both in scaled units."""
    if amount == 0:
        return 0.0
    substrate, unit_cost = pricing.workspace.substrate, 0.0
    scale, row = 1 / substrate.capacity[index], table.first_resource_row + index
    if table.first_resource_row and table.is_priced[row]:
        unit_cost = price_unit(pricing.horizon, table, row, residual * scale, amount * scale)
    if table.is_priced[substrate.aggregate_index[index]]:
        unit_cost += _price_pooled_unit(pricing, table, index, (residual - amount / 2) * scale, amount)
    cost = amount * substrate.unit[index] * unit_cost
    if table.has_bookings:
        capacity, unit = substrate.capacity[index], substrate.unit[index]
        cost += price_booked_amount(pricing, table, row, index, capacity, amount, unit)
    return float(cost)


@jit_kernel
def price_booked_amount(
    pricing: PricingState, table: PriceTable, row: int, index: int, capacity: int, amount: int, unit: float
) -> float:
    """Return the cost by `bookings.py` for `row`, whose index in the timeline is `index`. It needs `has_bookings`."""
    if table.bookings.table_index[row] == NO_TABLE:
        return 0.0
    query = pricing.bookings
    query.table_row, query.index, query.capacity = table.bookings.table_index[row], index, capacity
    query.amount, query.unit = amount, unit
    call_function_pointer(query.pricer_address, (pricing, table.bookings))
    return float(query.cost)


@jit_kernel
def _price_pooled_unit(
    pricing: PricingState, table: PriceTable, index: int, local_share: float, amount: int
) -> float:
    """Return the aggregate's price. Its residual share is moved toward `local_share`, if that is lower."""
    workspace = pricing.workspace
    aggregate = workspace.substrate.aggregate_index[index]
    capacity = workspace.substrate.aggregate_capacity[aggregate]
    residual_share, share = 1 - workspace.allocator.aggregate_usage[aggregate] / capacity, amount / capacity
    residual_share -= table.local_utilization_weight * max(residual_share - share / 2 - local_share, 0.0)
    return price_unit(pricing.horizon, table, aggregate, residual_share, share)


@inline_kernel
def compute_total_cost(pricing: PricingState, table: PriceTable, index: int, amount: int) -> float:
    """Return the cost plus the opportunity cost of `amount` more of a resource that has the capacity for it."""
    workspace = pricing.workspace
    cost = amount * workspace.substrate.cost[index] * pricing.horizon.duration
    residual = get_residual_capacity(workspace.allocator, index)
    return float(cost + price_resource(pricing, table, index, residual, amount))
