"""The admission problem of one resource alone: a Markov decision process whose state is its number of used levels.

Time is measured in mean holding times, so an offered load is also an arrival rate, and a difference of relative
values is a price per time unit.
"""

from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntVector
from sliceward.jit.decorators import jit_entry_point, jit_kernel

_DISCOUNT_RATE = (
    1e-4  # makes the equations of the average reward nonsingular, and changes prices by about as much
)
_MAX_ITERATIONS, _TOLERANCE = (
    12,
    2e-4,
)  # of policy iteration; the tolerance is relative, on the average reward


class ResourceDemand(NamedTuple):
    """By size in levels, and by bin of descending maximum price. Bin 0 is admitted at any price."""

    load: FloatMatrix  # the mean number of slices that would be active if all were admitted
    value: FloatMatrix  # the same, times their maximum price


@jit_entry_point
def solve_resource(demand: ResourceDemand, level_count: int, offset: float, prices: FloatVector) -> float:
    """Write the price of each residual level into `prices`, and return the mean price that admitted slices pay.

    The resource has `offset` more levels, which count as always used.
    """
    sizes = np.flatnonzero(demand.load.sum(axis=1))
    offered, bandwidth, state_count = demand.load.sum(axis=1)[sizes], sizes[-1], level_count + 1
    carried, admitted = offered.copy(), np.zeros((len(sizes), state_count))
    matrix, values = np.zeros((state_count, state_count)), np.zeros(state_count)
    probabilities, average_reward = np.zeros(state_count), 0.0
    for _ in range(_MAX_ITERATIONS):
        rewards = np.zeros(state_count)
        _write_departures(matrix, sizes, carried, offset)
        for index, size in enumerate(sizes):
            improve_policy(demand.load[size], demand.value[size], int(size), values, admitted[index], rewards)
            for state in range(state_count - size):
                _add_transition(matrix, state, state + int(size), admitted[index, state])
        _factorize_matrix(matrix, bandwidth)
        _solve_values(matrix, bandwidth, rewards, values)
        _solve_probabilities(matrix, bandwidth, probabilities)
        for index in range(len(sizes)):
            carried[index] = max((admitted[index] * probabilities).sum(), 1e-6 * offered[index])
        previous, average_reward = average_reward, values[0] * _DISCOUNT_RATE
        if abs(average_reward - previous) <= _TOLERANCE * average_reward:
            break
    for residual in range(len(prices)):
        state = max(level_count - residual, 1)
        prices[residual] = values[state - 1] - values[state]
    payments, used = 0.0, 0.0
    for index, size in enumerate(sizes):
        used += carried[index] * size
        for state in range(state_count - size):
            payments += probabilities[state] * admitted[index, state] * (values[state] - values[state + size])
    return max(payments / used, 0.0)


@jit_kernel
def _write_departures(matrix: FloatMatrix, sizes: IntVector, carried: FloatVector, offset: float) -> None:
    """Reset `matrix` to the discount rate less the generator of departures.

    A state does not say which sizes are active, so those that fit in it are in proportion to their carried loads.
    """
    for state in range(len(matrix)):
        for other in range(max(state - sizes[-1], 0), min(state + sizes[-1] + 1, len(matrix))):
            matrix[state, other] = _DISCOUNT_RATE if other == state else 0.0
        used, total = state + offset, 0.0
        for index, size in enumerate(sizes):
            total += size * carried[index] * (size <= used)
        for index, size in enumerate(sizes):
            if size <= used:
                _add_transition(matrix, state, max(state - size, 0), used * carried[index] / total)
        if total == 0:
            _add_transition(matrix, state, 0, 1.0)


@jit_kernel
def _add_transition(matrix: FloatMatrix, state: int, successor: int, rate: float) -> None:
    matrix[state, state] += rate
    matrix[state, successor] -= rate


@jit_kernel
def improve_policy(
    load: FloatVector,
    value: FloatVector,
    size: int,
    values: FloatVector,
    admitted: FloatVector,
    rewards: FloatVector,
) -> None:
    """In each state, admit the bins whose mean price covers the loss in `values`. Add their value to `rewards`."""
    count, load_sum, value_sum = 1, load[0], value[0]
    for state in range(len(values) - size):
        price = (values[state] - values[state + size]) / size
        # The price changes little from one state to the next, so the search continues from the last count.
        while count > 1 and value[count - 1] <= price * load[count - 1]:
            count -= 1
            load_sum, value_sum = load_sum - load[count], value_sum - value[count]
        while count < len(load) and value[count] >= price * load[count]:
            load_sum, value_sum = load_sum + load[count], value_sum + value[count]
            count += 1
        admitted[state] = max(load_sum, 0.0)
        rewards[state] += max(value_sum, 0.0) * size


@jit_kernel
def _factorize_matrix(matrix: FloatMatrix, bandwidth: int) -> None:
    """Replace a band matrix by its LU factors. It is diagonally dominant, so it needs no pivoting."""
    for pivot in range(len(matrix)):
        end = min(pivot + bandwidth + 1, len(matrix))
        for row in range(pivot + 1, end):
            factor = matrix[row, pivot] = matrix[row, pivot] / matrix[pivot, pivot]
            for column in range(pivot + 1, end if factor else 0):
                matrix[row, column] -= factor * matrix[pivot, column]


@jit_kernel
def _solve_values(factors: FloatMatrix, bandwidth: int, rewards: FloatVector, values: FloatVector) -> None:
    for row in range(len(factors)):
        values[row] = rewards[row]
        for column in range(max(row - bandwidth, 0), row):
            values[row] -= factors[row, column] * values[column]
    for row in range(len(factors) - 1, -1, -1):
        for column in range(row + 1, min(row + bandwidth + 1, len(factors))):
            values[row] -= factors[row, column] * values[column]
        values[row] /= factors[row, row]


@jit_kernel
def _solve_probabilities(factors: FloatMatrix, bandwidth: int, probabilities: FloatVector) -> None:
    """Solve the transposed system for the discounted share of time in each state, starting from state 0."""
    for row in range(len(factors)):
        probabilities[row] = 0.0 if row else _DISCOUNT_RATE
    for row in range(len(factors)):
        probabilities[row] /= factors[row, row]
        for column in range(row + 1, min(row + bandwidth + 1, len(factors))):
            probabilities[column] -= factors[row, column] * probabilities[row]
    for row in range(len(factors) - 1, -1, -1):
        for column in range(max(row - bandwidth, 0), row):
            probabilities[column] -= factors[row, column] * probabilities[row]
