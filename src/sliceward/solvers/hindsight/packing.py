"""The linear relaxation of packing requests into capacity over time.

    maximize    profit @ x  over the columns' weights x >= 0
    subject to  each request's weights sum to at most 1
                cumsum(changes @ x) <= capacity

A row is a constraint at one time. A column adds its usage at the first row that it covers and subtracts it after the
last, so it has two entries for each constraint, whatever its duration. For any prices p >= 0, by row,

    optimum <= p @ capacity + sum over requests of max(profit - cost at p, over its columns and 0)
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
lazy from scipy.optimize import linprog

from sliceward.arrays import FloatVector, IntVector
from sliceward.progress import report_progress
from sliceward.solvers.constraints import build_indicator

_STEP_RATIO = 7  # scales the dual steps up and the primal steps down
_MIN_COLUMN_WEIGHT = 1e-3  # relative to the mean; it limits the step of a column that covers no row
_CHECK_INTERVAL = 10  # iterations between evaluations of the bound
_TOLERANCE = 1e-5  # of the estimated duality gap, relative to the bound
# Work is a deterministic estimate of time, in nanoseconds.
_ITERATION_WORK, _ELEMENT_WORK, _CHOICE_WORK = 40_000, 4, 40
_SIMPLEX_ROW_WORK, _SETUP_WORK = 18, 3_000


class PackingProblem(NamedTuple):
    profit: FloatVector  # this and the next: by column
    request: IntVector  # sorted
    changes: sparse.csc_array  # row x column
    capacity: FloatVector

    @property
    def first_columns(self) -> IntVector:
        """The first column of each request that has one."""
        return np.flatnonzero(np.diff(self.request, prepend=-1))

    def compute_load(self, weights: FloatVector) -> FloatVector:
        return np.cumsum(self.changes @ weights)

    def compute_costs(self, prices: FloatVector) -> FloatVector:
        return np.asarray(self.changes.T @ np.cumsum(prices[::-1])[::-1])

    def compute_bound(self, prices: FloatVector) -> float:
        surplus = np.maximum.reduceat(self.profit - self.compute_costs(prices), self.first_columns)
        return float(prices @ self.capacity + surplus[surplus > 0].sum())


class PackingSolution(NamedTuple):
    bound: float
    prices: FloatVector  # by row: those that give `bound`
    weights: FloatVector  # by column
    profit: (
        float  # of `weights`, less a penalty for exceeding capacity: an estimate of the optimum from below
    )
    work: float


def solve_exactly(problem: PackingProblem, max_work: float) -> PackingSolution | None:
    """Return the optimum by the simplex method, or None if that fails or exceeds `max_work`."""
    profit, request, changes, capacity = problem
    if not len(capacity):
        bound = problem.compute_bound(capacity)
        return PackingSolution(bound, capacity, _project_weights(np.ones(len(profit)), request), bound, 0)
    # The load of each row is a variable, so that the matrix stays sparse.
    row_count, scale = len(capacity), np.abs(profit).max() or 1.0
    differences = sparse.eye_array(row_count) - sparse.eye_array(row_count, k=-1)
    choices = build_indicator(request, request[-1] + 1, len(profit) + row_count)
    choices = choices[np.flatnonzero(np.diff(choices.indptr) > 1)]
    iteration_work = _SIMPLEX_ROW_WORK * (row_count + choices.shape[0]) + _ITERATION_WORK / 4
    result = linprog(
        np.append(-profit / scale, np.zeros(row_count)),
        A_ub=choices,
        b_ub=np.ones(choices.shape[0]),
        A_eq=sparse.hstack([changes, -differences]),
        b_eq=np.zeros(row_count),
        bounds=np.column_stack(
            [np.zeros(len(profit) + row_count), np.append(np.ones(len(profit)), capacity)]
        ),
        method="highs-ds",
        options={"maxiter": int(max_work / iteration_work) + 1},
    )
    if not result.success:
        return None
    prices = np.maximum(-result.upper.marginals[len(profit) :] * scale, 0)
    work = result.nit * iteration_work + _SETUP_WORK * (changes.nnz + len(profit))
    weights = result.x[: len(profit)]
    return PackingSolution(problem.compute_bound(prices), prices, weights, float(profit @ weights), work)


def solve_approximately(
    problem: PackingProblem, prices: FloatVector, weights: FloatVector, max_work: float
) -> PackingSolution:
    """Improve on `prices` and `weights` by the diagonally preconditioned primal-dual method of Pock and Chambolle."""
    profit, request, changes, capacity = problem
    first_columns, transpose = problem.first_columns, changes.T
    column_counts = np.diff(first_columns, append=len(profit))
    has_choices = len(first_columns) < len(profit)
    column_sums = np.maximum.reduceat(problem.compute_costs(np.ones(len(capacity))), first_columns)
    scale = _STEP_RATIO * np.maximum.reduceat(profit, first_columns).sum() / max(column_sums.sum(), 1e-100)
    primal_step = 1 / (scale * np.maximum(column_sums, _MIN_COLUMN_WEIGHT * column_sums.mean() + 1e-100))
    primal_step = primal_step.repeat(column_counts)
    dual_step = scale / np.maximum(problem.compute_load(np.ones(len(profit))), 1e-3)
    iteration_work = _ITERATION_WORK + _ELEMENT_WORK * (changes.nnz + 3 * len(capacity) + 2 * len(profit))
    iteration_work += has_choices * (3 * _ITERATION_WORK + _CHOICE_WORK * len(profit))

    best, work = PackingSolution(problem.compute_bound(prices), prices, weights, -np.inf, 0), 0.0
    while work < max_work and best.bound - best.profit > _TOLERANCE * best.bound:
        report_progress()
        for _ in range(_CHECK_INTERVAL):
            previous, weights = weights, transpose @ np.cumsum(prices[::-1])[::-1]
            weights -= profit
            weights *= -primal_step
            weights += previous
            weights = _project_weights(weights, request) if has_choices else weights.clip(0, 1, out=weights)
            excess = problem.compute_load(2 * weights - previous)
            excess -= capacity
            excess *= dual_step
            excess += prices
            prices = np.maximum(excess, 0, out=excess)
        work += (_CHECK_INTERVAL + 1) * iteration_work
        penalty = 2 * prices @ np.maximum(problem.compute_load(weights) - capacity, 0)
        if (bound := problem.compute_bound(prices)) < best.bound:
            best = best._replace(bound=bound, prices=prices)
        best = best._replace(weights=weights, profit=float(profit @ weights - penalty), work=work)
    return best


def _project_weights(weights: FloatVector, request: IntVector) -> FloatVector:
    """Return the nearest nonnegative weights whose sum by request is at most 1 (Michelot's algorithm)."""
    is_positive, previous_count = weights > 0, -1
    while (count := int(is_positive.sum())) != previous_count:
        excess = np.bincount(request, weights * is_positive) - 1
        threshold = np.maximum(excess / np.maximum(np.bincount(request, is_positive), 1), 0)[request]
        is_positive, previous_count = is_positive & (weights > threshold), count
    return np.asarray((weights - threshold) * is_positive)
