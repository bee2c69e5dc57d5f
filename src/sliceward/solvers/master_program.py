"""A linear program that grows by columns, and is solved again from its last basis."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
lazy import highspy

from sliceward.arrays import FloatVector, IntVector

_TOLERANCE = 1e-9
_PRIMAL_SIMPLEX, _DUAL_SIMPLEX = 4, 1  # values of the HiGHS option simplex_strategy
# Work is a deterministic estimate of time, in nanoseconds.
_CALL_WORK, _ENTRY_WORK, _ITERATION_WORK, _ITERATION_ROW_WORK = 300_000, 60, 15_000, 6


class MasterSolution(NamedTuple):
    profit: float
    duals: FloatVector  # by row; at least 0
    is_optimal: bool  # false if the solver reached its work limit or failed
    iteration_count: int
    work: float


class MasterProgram:
    """Maximize profit @ x over x >= 0, subject to columns.T @ x <= limits.

    The solver gets a row only once a column uses it. Rows are divided by `magnitudes`, and columns by their largest
    coefficient, so that its absolute tolerances suit any units.
    """

    def __init__(self, limits: FloatVector, magnitudes: FloatVector) -> None:
        self._limits, self._row_scale = limits, 1 / np.where(magnitudes > 0, magnitudes, 1)
        self._rows, self._row_position = np.zeros(0, np.int64), np.full(len(limits), -1)
        self._column_scale, self._profit_scale = np.zeros(0), 0.0
        self._solver = highspy.Highs()
        options = {"output_flag": False, "presolve": "off", "solver": "simplex", "simplex_scale_strategy": 0}
        options |= dict.fromkeys(("primal_feasibility_tolerance", "dual_feasibility_tolerance"), _TOLERANCE)
        for name, value in options.items():
            self._solver.setOptionValue(name, value)

    def add_columns(self, profit: FloatVector, columns: sparse.csr_array) -> IntVector:
        """Append `columns`, a matrix of column x row, and return their indices."""
        new_rows = np.unique(columns.indices[self._row_position[columns.indices] < 0])
        self._row_position[new_rows] = len(self._rows) + np.arange(len(new_rows))
        self._rows = np.append(self._rows, new_rows)
        no_entries = 0, np.zeros(len(new_rows), np.int32), np.zeros(0, np.int32), np.zeros(0)
        self._solver.addRows(len(new_rows), *self._scale_limits(new_rows), *no_entries)

        values, starts = columns.data * self._row_scale[columns.indices], columns.indptr[:-1]
        scale = 1 / np.maximum.reduceat(np.abs(values), starts)
        values *= np.repeat(scale, np.diff(columns.indptr))
        if not self._profit_scale and (largest := (profit * scale).max()) > 0:
            self._profit_scale = 1 / largest
        bounds = np.zeros(len(profit)), np.full(len(profit), np.inf)
        entries = len(values), starts, self._row_position[columns.indices], values
        self._solver.addCols(len(profit), -profit * scale * self._profit_scale, *bounds, *entries)
        self._solver.setOptionValue("simplex_strategy", _PRIMAL_SIMPLEX)  # the basis is still feasible
        self._column_scale = np.append(self._column_scale, scale)
        return np.arange(len(self._column_scale) - len(profit), len(self._column_scale))

    def disable_columns(self, indices: IntVector) -> None:
        self._solver.changeColsBounds(len(indices), indices, np.zeros(len(indices)), np.zeros(len(indices)))

    def set_limits(self, limits: FloatVector) -> None:
        changed = np.flatnonzero((limits != self._limits)[self._rows])
        self._limits = limits
        self._solver.changeRowsBounds(len(changed), changed, *self._scale_limits(self._rows[changed]))
        self._solver.setOptionValue("simplex_strategy", _DUAL_SIMPLEX)  # the basis is still dual feasible

    def solve(self, max_work: float) -> MasterSolution:
        duals, solver = np.zeros(len(self._limits)), self._solver
        if not self._profit_scale:
            return MasterSolution(0.0, duals, True, 0, 0)
        iteration_work = _ITERATION_WORK + _ITERATION_ROW_WORK * (len(self._rows) + solver.getNumNz() / 3)
        solver.setOptionValue("simplex_iteration_limit", int(np.clip(max_work / iteration_work, 1, 1e9)))
        solver.run()
        info, solution = solver.getInfo(), solver.getSolution()
        if solution.dual_valid:
            scaled_duals = np.maximum(-np.array(solution.row_dual), 0)
            duals[self._rows] = scaled_duals * self._row_scale[self._rows] / self._profit_scale
        iteration_count = info.simplex_iteration_count
        work = _CALL_WORK + _ENTRY_WORK * solver.getNumNz() + iteration_work * iteration_count
        is_optimal = solver.getModelStatus() == highspy.HighsModelStatus.kOptimal
        return MasterSolution(
            -info.objective_function_value / self._profit_scale, duals, is_optimal, iteration_count, work
        )

    def get_values(self) -> FloatVector:
        """Return x in the last solution, with 0 for the columns added since."""
        solved, values = self._solver.getSolution().col_value, np.zeros(len(self._column_scale))
        values[: len(solved)] = solved
        return values * self._column_scale

    def _scale_limits(self, rows: IntVector) -> tuple[FloatVector, FloatVector]:
        return np.full(len(rows), -np.inf), self._limits[rows] * self._row_scale[rows]
