"""The fluid linear program, solved by column generation.

    maximize    profit @ x  over the columns' weights x >= 0
    subject to  each request type's weights sum to at most 1
                mean usage <= capacity, for each constraint and interval of the period
                the cuts

For any duals y >= 0 of the last two, limits @ y plus the best surplus of each type at those prices is at least the
optimum. So the bound is valid after any round, whatever the solver's accuracy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.progress import report_progress
from sliceward.solvers.constraints import build_constraints, build_indicator
from sliceward.solvers.fluid.admission_cuts import AdmissionCuts
from sliceward.solvers.fluid.cuts import Cuts
from sliceward.solvers.fluid.demand import Demand
from sliceward.solvers.fluid.pricing import Columns, Pricing, scale_rows
from sliceward.solvers.master_program import MasterProgram
from sliceward.solvers.placements.oracles import PlacementOracle

_TOLERANCE = 1e-8  # of the duality gap, relative to the bound
_GAIN_TOLERANCE = 5e-3  # of the duality gap, relative to the gain from an upgrade
_MAX_NEW_COLUMNS = 5_000  # in one round
_ROUND_WORK, _ENTRY_WORK = 2_500_000, 40  # nanoseconds


class FluidSolution(NamedTuple):
    bound: float
    profit: float  # of the columns generated so far
    duals: FloatVector  # those that gave `bound`
    is_converged: bool
    work: float


class FluidProgram:
    """Its rows are the request types, then the constraints of each interval, then `cuts`."""

    def __init__(
        self,
        demand: Demand,
        oracle: PlacementOracle,
        cuts: Sequence[Cuts],
        admission_cuts: AdmissionCuts | None = None,
    ) -> None:
        self.demand, self.oracle, self._pricing = demand, oracle, Pricing(demand, oracle)
        self._constraints, self._admission_cuts = build_constraints(demand.scenario.network), admission_cuts
        self._cuts = [*cuts, admission_cuts] if admission_cuts else cuts
        self._cut_usage = sparse.vstack([cuts.usage for cuts in self._cuts]).T.tocsr()
        self._first_cut = len(demand) + demand.occupancy.shape[1] * len(self._constraints)
        self._capacity = self._constraints.capacity
        self._limits = self._compute_limits(self._capacity)
        magnitudes = self._limits.copy()
        magnitudes[self._first_cut :] = np.where(
            magnitudes[self._first_cut :] > 0, magnitudes[self._first_cut :], demand.load @ self._cut_usage
        )
        self._master = MasterProgram(self._limits, magnitudes)
        # Each batch with its indices in the master program.
        self._columns: list[tuple[IntVector, Columns]] = []
        self._policy_columns: list[IntVector] = []
        self.solution = FluidSolution(np.inf, 0.0, np.zeros(len(self._limits)), False, 0)

    @property
    def max_profit_rate(self) -> float:
        """The bound on profit. `solution` has only the gain over serving no request."""
        return self.solution.bound + self.demand.classes.base_profit_rate

    def solve(self, max_work: float, start: FluidProgram | None = None) -> None:
        """Set `solution`. The program `start` has the same demand, and supplies the first columns."""
        if start and len((columns := start.get_admitted_columns()[0]).profit):
            self._add_columns(columns, self._build_rows(columns))
        self.solution = self._generate_columns(max_work)
        self._values = self._master.get_values()

    def get_admitted_columns(self) -> tuple[Columns, FloatVector]:
        """Return the columns of positive weight in `solution`, and their weights."""
        empty = Columns(
            np.zeros(0, np.int64), np.zeros(0), np.zeros(0), sparse.csr_array((0, len(self._constraints)))
        )
        weights, parts = [np.zeros(0)], [empty]
        for indices, columns in self._columns:
            if indices[0] < len(self._values):
                (selected,) = np.nonzero(self._values[indices] > 0)
                weights.append(self._values[indices[selected]])
                parts.append(columns.select_columns(selected))
        *vectors, usages = zip(*parts, strict=True)
        types, profit, holding = map(np.concatenate, vectors)
        return Columns(types, profit, holding, sparse.vstack(usages, "csr")), np.concatenate(weights)

    def compute_utilization(self) -> FloatVector:
        """Return, by resource index, the share of its capacity that `solution` uses over the period."""
        (columns, weights), capacity = self.get_admitted_columns(), self._constraints.capacity
        usage = self._constraints.attribute_to_resources(weights @ columns.usage)
        return usage / np.where(capacity > 0, capacity, 1)

    def compute_prices(self, duals: FloatVector) -> FloatVector:
        """Return, by resource index, the value of one unit at `duals`. It overstates that of a degenerate optimum."""
        by_constraint = (
            duals[len(self.demand) : self._first_cut].reshape(-1, len(self._constraints)).sum(axis=0)
        )
        sensitivity = sparse.vstack([cuts.sensitivity for cuts in self._cuts], "csr")
        return np.asarray(
            by_constraint @ self._constraints.membership + duals[self._first_cut :] @ sensitivity
        )

    def solve_upgrade(self, increase: FloatVector, max_work: float) -> tuple[float, FluidSolution]:
        """Return the gain from adding `increase` to the capacity of each resource index, and the solution then."""
        base, policy_count = self.solution, len(self._policy_columns)
        self._capacity = self._constraints.capacity + increase
        self._limits = self._compute_limits(self._capacity)
        self._master.set_limits(self._limits)
        upgraded = self._generate_columns(max_work, base.profit)
        for indices in self._policy_columns[policy_count:]:  # they are feasible only with this upgrade
            self._master.disable_columns(indices)
        del self._policy_columns[policy_count:]
        gain = upgraded.profit - base.profit
        if not base.is_converged:  # part of the gain would have come without the upgrade
            gain = min(gain, float(self.compute_prices(base.duals) @ increase))
        return (gain if gain > 2 * _TOLERANCE * base.bound else 0.0), upgraded

    def _compute_limits(self, capacity: FloatVector) -> FloatVector:
        capacities = np.tile(self._constraints.membership @ capacity, self.demand.occupancy.shape[1])
        cut_limits = [cuts.compute_limits(capacity) for cuts in self._cuts]
        return np.concatenate([np.ones(len(self.demand)), capacities, *cut_limits])

    def _generate_columns(self, max_work: float, base_profit: float = np.inf) -> FluidSolution:
        bound, best_duals, work = np.inf, self.solution.duals, 0.0
        while True:
            report_progress()
            master = self._master.solve(max_work - work)
            # The last round's columns may improve by less than the solver's tolerance.
            is_stalled = work > 0 and not master.iteration_count
            round_bound, column_count, round_work = self._price_columns(master.duals)
            work += master.work + round_work
            if round_bound < bound:
                bound, best_duals = round_bound, master.duals
            tolerance = max(_TOLERANCE * bound, _GAIN_TOLERANCE * (master.profit - base_profit))
            is_converged = master.is_optimal and (
                is_stalled or not column_count or bound - master.profit <= tolerance
            )
            if is_converged or work >= max_work or not master.is_optimal:
                return FluidSolution(bound, master.profit, best_duals, is_converged, work)

    def _price_columns(self, duals: FloatVector) -> tuple[float, int, float]:
        """Add the columns that improve on `duals`. Return the bound at `duals`, the number added, and the work."""
        type_count, first_cut = len(self.demand), self._first_cut
        prices = duals[type_count:first_cut].reshape(-1, len(self._constraints))
        columns, surplus, work = self._pricing.find_columns(prices, self._cut_usage @ duals[first_cut:])
        bound = float(duals[type_count:] @ self._limits[type_count:]) + surplus
        rows = self._build_rows(columns)
        reduced_profit = columns.profit - rows @ duals
        best = np.argsort(-reduced_profit, kind="stable")[:_MAX_NEW_COLUMNS]
        best = best[reduced_profit[best] > 1e-10 * np.abs(columns.profit[best])]
        if column_count := len(best):
            self._add_columns(columns.select_columns(best), rows[best])
        if (cuts := self._admission_cuts) and cuts.specs:
            first_row = len(duals) - cuts.first_row[-1]
            policies = cuts.find_columns(duals[first_row:], self._capacity)
            (better,) = np.nonzero(policies.columns @ duals[first_row:] < -1e-3 * _TOLERANCE * bound)
            if len(better):
                padded = sparse.hstack(
                    [sparse.csr_array((len(better), first_row)), policies.columns[better]], "csr"
                )
                self._policy_columns.append(self._master.add_columns(np.zeros(len(better)), padded))
            bound += policies.surplus
            column_count += len(better)
            work += policies.work
        return bound, column_count, work + _ROUND_WORK + _ENTRY_WORK * (rows.nnz + len(duals))

    def _build_rows(self, columns: Columns) -> sparse.csr_array:
        """Return column x row."""
        demand, types = self.demand, columns.request_type
        entries, interval_count = columns.usage.tocoo(), demand.occupancy.shape[1]
        amounts = entries.data[:, None] * demand.occupancy[demand.phase[types[entries.row]]]
        indices = entries.col[:, None] + len(self._constraints) * np.arange(interval_count)
        shape = len(types), len(self._constraints) * interval_count
        usage = sparse.csr_array(
            (amounts.ravel(), indices.ravel(), columns.usage.indptr * interval_count), shape
        )
        cut_usage = scale_rows(self._cut_usage[types], columns.holding)
        rows = sparse.hstack([build_indicator(types, len(demand)).T.tocsr(), usage, cut_usage], "csr")
        rows.eliminate_zeros()
        return rows

    def _add_columns(self, columns: Columns, rows: sparse.csr_array) -> None:
        self._columns.append((self._master.add_columns(columns.profit, rows), columns))
