"""The hindsight linear program, solved in stages of growing detail. Each starts from the prices of the one before."""

from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.hindsight.packing import (
    PackingProblem,
    PackingSolution,
    solve_approximately,
    solve_exactly,
)
from sliceward.solvers.hindsight.pricing import (
    Columns,
    build_unplaced_columns,
    estimate_pricing_work,
    find_columns,
    merge_columns,
)
from sliceward.solvers.hindsight.problem import HindsightProblem
from sliceward.solvers.hindsight.timeline import RowPrices
from sliceward.solvers.placements.oracles import NetworkOracle, PooledOracle

_MAX_POOLED_SIMPLEX_COLUMNS, _MAX_SIMPLEX_COLUMNS = 12_000, 500  # its time is about quadratic in their number
_TOLERANCE, _APPROXIMATE_TOLERANCE = 1e-9, 2e-4  # of the duality gap, relative to the bound
# Work is a deterministic estimate of time, in nanoseconds.
_MAX_SIMPLEX_WORK, _MAX_STAGE_WORK, _MAX_PLACEMENT_WORK, _MAX_UPGRADE_WORK = 3e9, 1.5e9, 2e9, 1e8
_MIN_ROUNDS, _MAX_ROUNDS = 8, 40  # of column generation, within its work limit
_ROUND_WORK, _ENTRY_WORK = 5e6, 150


class _Stage(NamedTuple):
    keys: IntVector
    packing: PackingProblem
    solution: PackingSolution
    is_exact: bool

    @property
    def prices(self) -> RowPrices:
        is_priced = self.solution.prices > 0
        return RowPrices(self.keys[is_priced], self.solution.prices[is_priced])


def count_placeable_requests(problem: HindsightProblem, effort: float) -> float:
    """Return for about how many requests like those of `problem` the work limit allows column generation."""
    return _MAX_PLACEMENT_WORK * effort / _MIN_ROUNDS / estimate_pricing_work(problem)


class HindsightProgram:
    """It maximizes the gain over the problem's `base_profit`. `effort` scales the work limits."""

    def __init__(self, problem: HindsightProblem, effort: float = 1) -> None:
        self._problem, self._effort = problem, effort
        self._constraints = build_constraints(problem.scenario.network)
        self._max_gain, self.relaxations = float(problem.max_profit.sum()), list[str]()
        self._prices = RowPrices(np.zeros(0, np.int64), np.zeros(0))  # those that give `bound`
        self._stage: _Stage | None = None  # the last
        if len(problem.requests) and not self._solve_stages():
            self.relaxations.append("the solver stopped at its work limit")

    @property
    def bound(self) -> float:
        """The lowest bound on profit that any stage has reached."""
        return self._max_gain + self._problem.base_profit

    def compute_prices(self) -> FloatVector:
        """Return, by resource index, the dual value of one more unit over the whole scored part."""
        sensitivity, limit = self._problem.sensitivity, self._problem.timeline.get_limits(self._prices.keys)
        return np.asarray(np.bincount(limit, self._prices.values, sensitivity.shape[0]) @ sensitivity)

    def compute_gains(self, increases: list[FloatVector]) -> list[float]:
        """Return the profit that each of `increases`, by resource index, adds with the placements found so far."""
        if not (stage := self._stage) or not len(stage.keys):
            return [0.0] * len(increases)
        limit, bounds = self._problem.timeline.get_limits(stage.keys), []
        for increase in (np.zeros(self._constraints.resource_count), *increases):
            added = (self._problem.sensitivity @ increase)[limit]
            packing = stage.packing._replace(capacity=stage.packing.capacity + added)
            is_small = len(packing.profit) <= _MAX_SIMPLEX_COLUMNS
            solution = solve_exactly(packing, _MAX_SIMPLEX_WORK) if is_small else None
            start = stage.solution.prices, stage.solution.weights
            bounds.append((solution or solve_approximately(packing, *start, _MAX_UPGRADE_WORK)).bound)
        return [max(bound - bounds[0], 0.0) for bound in bounds[1:]]

    def _solve_stages(self) -> bool:
        """Solve with pooled capacity, then with all minimum usage, and then with placements. Return if it converged."""
        problem, network, count = self._problem, self._problem.scenario.network, len(self._problem.requests)
        columns = pooled = build_unplaced_columns(problem)._replace(usage=problem.select_pooled_usage())
        max_work = _MAX_STAGE_WORK * self._effort
        stage = self._solve_columns(pooled, _MAX_POOLED_SIMPLEX_COLUMNS * self._effort, max_work)
        self._record_unplaced_bound(stage)
        can_place = not network.is_pool and count <= count_placeable_requests(problem, self._effort)
        if pooled.usage.nnz < problem.min_usage.nnz:
            columns = pooled._replace(usage=problem.min_usage, weights=stage.solution.weights)
            stage = self._solve_columns(columns, _MAX_SIMPLEX_COLUMNS, max_work / (8 if can_place else 1))
            self._record_unplaced_bound(stage)
        if not can_place:
            self.relaxations += PooledOracle(problem.requests.graphs, network).describe_relaxation()
            return (
                self._generate_columns(None, stage, columns)
                if problem.early_ends
                else self._is_converged(stage)
            )
        oracle = NetworkOracle(problem.requests.graphs, network)
        is_converged = self._generate_columns(oracle, stage, None)
        self.relaxations += oracle.describe_relaxation()
        return is_converged

    def _generate_columns(self, oracle: NetworkOracle | None, stage: _Stage, columns: Columns | None) -> bool:
        """Alternate between finding columns and solving for prices. Return whether the bound converged.

        `columns` are those of `stage`, if they are to be kept.
        """
        max_work, work = _MAX_PLACEMENT_WORK * self._effort, 0.0
        while True:
            found, surplus, round_work = find_columns(self._problem, oracle, stage.prices)
            capacity_value = stage.solution.prices @ stage.packing.capacity
            self._record_bound(float(capacity_value + surplus.clip(0).sum()), stage.prices)
            if not len(found.request) or (columns is not None and self._is_converged(stage)):
                return True
            if (work := work + round_work) >= max_work:
                return False
            if columns is not None:
                old_surplus = columns.profit - stage.packing.compute_costs(stage.solution.prices)
                columns = columns._replace(weights=stage.solution.weights)
                found = merge_columns(columns, old_surplus, found, surplus, drops_idle=not stage.is_exact)
            columns, solver_work = found, max(round_work, max_work / _MAX_ROUNDS) / 2
            stage = self._solve_columns(columns, _MAX_SIMPLEX_COLUMNS, solver_work)
            work += stage.solution.work + _ROUND_WORK + _ENTRY_WORK * columns.usage.nnz

    def _solve_columns(self, columns: Columns, max_simplex_columns: float, max_work: float) -> _Stage:
        """Solve the program that has only `columns`, from the last stage's prices."""
        start = self._stage.prices if self._stage else self._prices
        keys, changes, capacity = self._problem.timeline.build_rows(
            columns.request, columns.end, columns.usage, start.keys
        )
        packing = PackingProblem(columns.profit, columns.request, changes, capacity)
        prices = np.zeros(len(keys))
        prices[np.searchsorted(keys, start.keys)] = start.values
        exact = None
        if len(columns.profit) <= max_simplex_columns or not len(keys):
            exact = solve_exactly(packing, _MAX_SIMPLEX_WORK * self._effort)
        solution = exact or solve_approximately(packing, prices, columns.weights, max_work)
        self._stage = _Stage(keys, packing, solution, exact is not None)
        return self._stage

    def _record_unplaced_bound(self, stage: _Stage) -> None:
        if not self._problem.early_ends:  # whose columns `stage` lacks
            self._record_bound(stage.solution.bound, stage.prices)

    def _record_bound(self, gain: float, prices: RowPrices) -> None:
        if gain <= self._max_gain * (1 + _TOLERANCE):
            self._max_gain, self._prices = min(gain, self._max_gain), prices

    def _is_converged(self, stage: _Stage) -> bool:
        if stage.is_exact:
            return self._max_gain <= stage.solution.bound * (1 + _TOLERANCE)
        return self._max_gain <= stage.solution.profit * (1 + _APPROXIMATE_TOLERANCE)
