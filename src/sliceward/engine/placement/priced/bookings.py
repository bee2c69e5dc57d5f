"""The opportunity cost of an amount of one resource, from what is booked at each instant of a request's interval.

V(x, l) is the profit per time unit that a residual capacity x at one instant is expected to earn from the requests
that arrive in the remaining lead time l. An amount a costs the integral of V(x, l) - V(x - a, l) over the interval.
The integral is estimated from a few instants, so its run time does not grow with the number of bookings.
"""

import math

from sliceward.engine.placement.priced.state import (
    MAX_INSTANT_COUNT,
    BookingQuery,
    BookingTable,
    Horizon,
    PricingState,
)
from sliceward.engine.resources.timeline import find_step
from sliceward.jit.decorators import inline_kernel, jit_kernel

_GOLDEN_RATIO = 0.6180339887  # shifts each instant within its stratum, so that no cycle is in step with them
_END_OF_TIME = 1e300  # at which only the slices of hidden duration are booked


def price_bookings(pricing: PricingState, table: BookingTable) -> int:
    """Write the opportunity cost of `query.amount` of `query.index` into `query.cost`."""
    query, index = pricing.bookings, pricing.bookings.index
    if query.horizon_version != pricing.horizon.version:
        _sample_instants(query, pricing.horizon, table)
    entry = query.last_costs[index]
    if (entry.horizon_version, entry.amount) != (query.horizon_version, query.amount):
        entry.horizon_version, entry.amount = query.horizon_version, query.amount
        entry.cost = _integrate_cost(query, table) * table.booking_markup[pricing.horizon.slice_class]
        pricing.workspace.search_count += 1
    query.cost = entry.cost
    return 0


@jit_kernel
def _sample_instants(query: BookingQuery, horizon: Horizon, table: BookingTable) -> None:
    """Take one instant from each of equal parts of the interval. A hidden duration counts as exponential."""
    count, duration = MAX_INSTANT_COUNT, horizon.duration
    if horizon.is_known and table.duration_step > 0:
        count = int(min(max(duration / table.duration_step + 0.999, 1), count))
    query.horizon_version, query.instant_count = horizon.version, count
    for position in range(count):
        instant, share = query.instants[position], (position + 0.5) / count
        if horizon.is_known:
            time = horizon.start + duration * (position + (0.5 + position * _GOLDEN_RATIO) % 1) / count
        else:
            time = horizon.start - duration * math.log(1 - share)
        instant.ticks, instant.delay = time * query.ticks_per_unit, time - horizon.now
        instant.phase = table.cycle_phase[_find_cell(time, table.cycle, len(table.cycle_phase))]
        week = _find_cell(time, table.year, len(table.load_factor))
        instant.load_factor = table.load_factor[week]
        instant.weight = duration / count * table.load_factor[week] * table.price_factor[week]
        slot_start = time - time % table.start_step if table.start_step > 0 else time
        instant.lead_position = _locate_lead_time(table, slot_start - horizon.now)


@inline_kernel
def _find_cell(time: float, period: float, cell_count: int) -> int:
    return int(time / period % 1 * cell_count) % cell_count if cell_count > 1 else 0


@inline_kernel
def _locate_lead_time(table: BookingTable, lead_time: float) -> float:
    """Return the fractional index of `lead_time` in `table.lead_times`, below that of the last."""
    knots, index = table.lead_times, 0
    for knot in range(1, len(knots) - 1):
        index += knots[knot] <= lead_time
    return float(index + min(max((lead_time - knots[index]) / (knots[index + 1] - knots[index]), 0), 0.999))


@jit_kernel
def _integrate_cost(query: BookingQuery, table: BookingTable) -> float:
    """Demand that is f times as high has the value f * V(x / f, l), as it would in the fluid limit."""
    row, amount, cost = query.table_row, query.amount, 0.0
    hidden_usage = find_step(query.timeline, query.index, _END_OF_TIME)[0]
    for position in range(query.instant_count):
        instant = query.instants[position]
        residual = float(query.capacity - find_step(query.timeline, query.index, instant.ticks)[0])
        if hidden_usage:
            residual += hidden_usage * (1 - math.exp(-instant.delay / table.hidden_duration[row]))
        residual = max(residual, amount)  # it is less where the request would preempt
        scale = query.unit / (table.level_size[row] * instant.load_factor)
        curve, lead = row * table.phase_count + instant.phase, instant.lead_position
        cost += instant.weight * (
            _interpolate_value(table, curve, lead, residual * scale)
            - _interpolate_value(table, curve, lead, (residual - amount) * scale)
        )
    return max(cost, 0.0)


@inline_kernel
def _interpolate_value(table: BookingTable, curve: int, lead_position: float, level_position: float) -> float:
    """Interpolate bilinearly. The last level's price continues beyond the table."""
    values, knot = table.capacity_value, int(lead_position)
    level = int(min(level_position, values.shape[2] - 2))
    share = level_position - level
    near = values[curve, knot, level] * (1 - share) + values[curve, knot, level + 1] * share
    far = values[curve, knot + 1, level] * (1 - share) + values[curve, knot + 1, level + 1] * share
    return float(near + (lead_position - knot) * (far - near))
