"""The value of one resource's residual capacity at one instant, by dynamic programming over the lead time."""

from typing import NamedTuple

import numpy as np

from sliceward.algorithms.planning.demand_curves import PRICE_BIN_COUNT, add_demand, find_price_bin
from sliceward.algorithms.planning.reservations.forecast import Forecast
from sliceward.algorithms.planning.single_resource import ResourceDemand, improve_policy
from sliceward.arrays import BoolVector, FloatMatrix, FloatTensor, FloatVector, IntVector
from sliceward.jit.decorators import jit_entry_point

_MAX_STEP_PROBABILITY = 0.25  # of an admission in one step of Euler's method


class RowDemand(NamedTuple):
    """By request that uses the resource."""

    request: IntVector
    size: FloatVector  # in levels
    price_ratio: FloatVector  # what it pays for the resource, relative to the expected prices
    is_forced: BoolVector  # whether it is admitted at any price


@jit_entry_point
def solve_row(
    forecast: Forecast, demand: RowDemand, prices: FloatVector, mean_price: float, values: FloatTensor
) -> None:
    """Fill `values`, which is phase x lead time x residual level. `prices` are the expected ones, by phase.

    `mean_price` is about the mean of what requests pay. All are per level and time unit.
    """
    phase_count, knot_count, state_count = values.shape
    size_count = min(int(demand.size.max()), state_count) + 2
    counts, gains = np.zeros((2, phase_count, knot_count - 1, size_count, PRICE_BIN_COUNT))
    for index, request in enumerate(demand.request):
        for instant in range(forecast.first[request], forecast.first[request + 1]):
            phase, lead_bin = forecast.phase[instant], forecast.lead_bin[instant]
            price = demand.price_ratio[index] * prices[phase] / forecast.price_factor[instant]
            column = 0 if demand.is_forced[index] else find_price_bin(price / mean_price)
            size, count = min(demand.size[index], state_count - 1), forecast.expected_count[instant]
            add_demand(counts[phase, lead_bin], gains[phase, lead_bin], size, column, count, price)
    scratch = np.zeros((4, state_count))
    for phase in range(phase_count):
        by_usage = np.zeros(state_count)
        for lead_bin in range(knot_count - 1):
            _advance_values(
                ResourceDemand(counts[phase, lead_bin], gains[phase, lead_bin]), by_usage, scratch
            )
            for level in range(state_count):
                values[phase, lead_bin + 1, level] = by_usage[state_count - 1 - level]


@jit_entry_point
def _advance_values(demand: ResourceDemand, values: FloatVector, scratch: FloatMatrix) -> None:
    """Add what the requests of one lead bin earn to `values`, which is by the number of used levels."""
    admitted, changes, rates, is_offered = scratch[0], scratch[1], scratch[2], demand.load.sum(axis=1) > 0
    remaining = 1.0
    while remaining > 0:
        changes.fill(0)
        rates.fill(0)
        for size in range(1, len(is_offered)):
            if is_offered[size]:
                improve_policy(demand.load[size], demand.value[size], size, values, admitted, changes)
                for state in range(len(values) - size):
                    changes[state] -= admitted[state] * (values[state] - values[state + size])
                    rates[state] += admitted[state]
        step = min(_MAX_STEP_PROBABILITY / (rates.max() + 1e-300), remaining)
        for state in range(len(values)):
            values[state] += step * changes[state]
        remaining -= step
