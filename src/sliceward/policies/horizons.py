"""The time over which a request is priced: its start, its expected duration, and what it takes over from others."""

import math

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.engine.accounting import get_expected_duration, get_start, is_duration_known
from sliceward.engine.placement.priced.prices import PriceTable, add_lifetime, start_horizon
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct


class ShadowPrices(Struct):
    table: PriceTable
    durations: FloatVector
    lifetimes: FloatMatrix
    markup: FloatVector
    fragmentation_weight: FloatVector
    steers_placement: bool
    is_pooled: bool  # whether only aggregates and quotas have prices


@inline_kernel
def set_request_horizon(state: EngineState, prices: ShadowPrices, request: int) -> None:
    batch, config = state.batch, state.config
    duration = get_expected_duration(config, batch, request, state.now, prices.durations)
    start = get_start(batch, request, state.now) / config.ticks_per_unit
    is_known = is_duration_known(config, batch, request, state.now)
    set_horizon(state, prices, batch.slice_class[request], duration, start, is_known)
    if state.has_schedule:
        _weight_dynamic_prices(state, prices.durations[batch.slice_class[request]])


@jit_kernel
def _weight_dynamic_prices(state: EngineState, mean_duration: float) -> None:
    """A dynamic price is for a slice like its class's that starts now. For any other, it is weighted down."""
    config, horizon = state.config, state.pricing.horizon
    horizon.now = state.now / config.ticks_per_unit
    if horizon.is_known and not config.duration_known and horizon.duration > mean_duration:
        horizon.surcharge_weight = 2 * mean_duration / (horizon.duration + mean_duration)
    horizon.discount_weight = horizon.surcharge_weight
    if horizon.start > horizon.now:  # capacity that is not booked yet may be by the start
        horizon.discount_weight *= mean_duration / (horizon.start - horizon.now + mean_duration)


@inline_kernel
def set_horizon(
    state: EngineState, prices: ShadowPrices, slice_class: int, duration: float, start: float, is_known: bool
) -> None:
    """Set the horizon of a request with the expected `duration` that begins at `start`, both in time units."""
    horizon, table = state.pricing.horizon, prices.table
    held, window = duration, horizon.window
    if window > 0:  # released resources are of no use until the window ends
        held = np.ceil(duration / window - 1e-9) * window if is_known else duration + window / 2
    start_horizon(horizon, table, start, held)
    horizon.version += 1
    horizon.start, horizon.duration, horizon.is_known = start, duration, is_known
    horizon.slice_class, horizon.markup = slice_class, prices.markup[slice_class]
    horizon.surcharge_weight = horizon.discount_weight = 1.0
    if table.static_price.shape[1] > 1:
        _look_ahead(state, prices, slice_class, start)


@jit_kernel
def _look_ahead(state: EngineState, prices: ShadowPrices, slice_class: int, time: float) -> None:
    horizon, count = state.pricing.horizon, prices.lifetimes.shape[1]
    if horizon.is_known and count:
        add_lifetime(horizon, prices.table, time, horizon.holding_time, 1.0)
    else:
        for multiple in prices.lifetimes[slice_class]:
            add_lifetime(horizon, prices.table, time, horizon.holding_time * multiple, 1 / count)


@jit_kernel
def compute_added_share(state: EngineState, index: int, amount: int) -> float:
    """Return the share of `amount` of resource `index`, over the horizon, that preempted slices would not have held."""
    schedule, allocator, horizon, released = state.schedule, state.allocator, state.pricing.horizon, 0.0
    for position in range(schedule.preemption.victim_count):
        row, ticks_per_unit = schedule.preemption.victims[position], state.config.ticks_per_unit
        terms, end = state.slices.rows[row], schedule.bookings[row].known_end / ticks_per_unit
        if end == math.inf:
            end = horizon.now + state.config.mean_duration[terms.slice_class]
        overlap = min(end, horizon.start + horizon.duration) - max(
            terms.start / ticks_per_unit, horizon.start
        )
        record = terms.allocation_head
        while record != NO_ALLOCATION:
            if allocator.resource_index[record] == index:
                released += min(allocator.amount[record], amount) * max(overlap, 0.0)
            record = allocator.next[record]
    return max(1 - released / max(amount * horizon.duration, 1e-100), 0.0)
