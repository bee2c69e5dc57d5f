"""From opportunities to prices: each row's demand in each phase of the period, and the solution of its problem."""

import math
from typing import NamedTuple

import numpy as np

from sliceward.algorithms.planning.single_resource import ResourceDemand, solve_resource
from sliceward.arrays import BoolVector, FloatMatrix, FloatTensor, FloatVector, IntVector
from sliceward.jit.decorators import jit_entry_point, jit_kernel

# Prices are binned logarithmically, from 2^_TOP_OCTAVE times their mean downward.
PRICE_BIN_COUNT, _BINS_PER_OCTAVE, _TOP_OCTAVE = 65, 8, 3
LEVEL_ROUNDING = 1e-6  # in levels: a size or a capacity this close to a whole number is that number


class OfferedLoad(NamedTuple):
    """By opportunity, except for `first`."""

    first: IntVector  # by row: the offset of its opportunities
    size: FloatVector  # in levels
    max_price: FloatVector
    load: FloatVector  # its part of the mean number of active slices
    is_forced: BoolVector  # whether it is admitted at any price
    start: FloatVector  # this and the next: in phases
    lifetime: FloatVector


@jit_entry_point
def solve_rows(
    offered: OfferedLoad, rows: IntVector, resolution: FloatVector, static: FloatMatrix, dynamic: FloatTensor
) -> None:
    """Replace the prices of `rows`. `static` is also the starting point for the next step of an iteration.

    Each phase is solved as if stationary, for the opportunities that would be active in it. Each of these would
    pay the phase's static price, plus its surplus over the static prices of its lifetime.
    """
    phase_count, shares = static.shape[1], np.ones(static.shape[1])
    for row in rows:
        level_count = min(int(resolution[row] + LEVEL_ROUNDING), dynamic.shape[2])
        offset = resolution[row] - level_count if resolution[row] - level_count > LEVEL_ROUNDING else 0.0
        members, max_size, total_load, total_value = (
            range(offered.first[row], offered.first[row + 1]),
            0.0,
            0.0,
            0.0,
        )
        for index in members:
            max_size, weight = max(max_size, offered.size[index]), offered.load[index] * offered.size[index]
            total_load, total_value = (
                total_load + weight,
                total_value + weight * max(offered.max_price[index], 0),
            )
        load, value = np.zeros(
            (2, phase_count, min(int(max_size + LEVEL_ROUNDING), level_count) + 2, PRICE_BIN_COUNT)
        )
        for index in members:
            mean_price = _spread_over_phases(
                offered.start[index], offered.lifetime[index], static[row], shares
            )
            size = min(offered.size[index], level_count)
            for phase in range(phase_count):
                if shares[phase] > 0:
                    price = max(offered.max_price[index] - mean_price + static[row, phase], 0.0)
                    column = (
                        0
                        if offered.is_forced[index]
                        else find_price_bin(price * total_load / (total_value + 1e-300))
                    )
                    add_demand(
                        load[phase], value[phase], size, column, offered.load[index] * shares[phase], price
                    )
        for phase in range(phase_count):
            demand, static[row, phase] = ResourceDemand(load[phase], value[phase]), 0.0
            if demand.load.any():
                static[row, phase] = solve_resource(demand, level_count, offset, dynamic[phase, row])


@jit_kernel
def _spread_over_phases(start: float, lifetime: float, prices: FloatVector, shares: FloatVector) -> float:
    """Write the lifetime's share in each phase, scaled to a mean of 1, and return the mean of `prices` over it."""
    phase_count, mean_price = len(shares), 0.0
    if phase_count == 1:
        return float(prices[0])
    lifetime = max(lifetime, 1e-9)
    for phase in range(phase_count):
        shares[phase] = lifetime // phase_count
    position, remaining = start % phase_count, lifetime % phase_count
    while remaining > 0:
        time = min(int(position) + 1 - position, remaining)
        shares[int(position) % phase_count] += time
        position, remaining = int(position) + 1.0, remaining - time
    for phase in range(phase_count):
        mean_price += shares[phase] * prices[phase] / lifetime
        shares[phase] *= phase_count / lifetime
    return mean_price


@jit_kernel
def find_price_bin(relative_price: float) -> int:
    octaves = _TOP_OCTAVE - math.log2(relative_price + 1e-9)
    return min(max(int(octaves * _BINS_PER_OCTAVE), 0) + 1, PRICE_BIN_COUNT - 1)


@jit_kernel
def add_demand(
    loads: FloatMatrix, values: FloatMatrix, size: float, column: int, load: float, price: float
) -> None:
    """Split a fractional `size` between the whole numbers around it, which preserves the mean use."""
    lower = int(size + LEVEL_ROUNDING)
    upper_share = size - lower if size - lower > LEVEL_ROUNDING else 0.0
    if lower:
        loads[lower, column] += load * (1 - upper_share)
        values[lower, column] += load * (1 - upper_share) * price
    loads[lower + 1, column] += load * upper_share
    values[lower + 1, column] += load * upper_share * price
