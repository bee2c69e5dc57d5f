"""The pricing problem of the fluid program: each request type's best placement and durations at given prices."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntVector
from sliceward.engine.accounting import compute_profit
from sliceward.scenario.trace import NO_SITE
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.fluid.demand import Demand
from sliceward.solvers.placements.oracles import NetworkOracle, PlacementOracle, Queries

_MAX_ROOT_QUERIES = 20_000
_BIN_WORK = 5  # nanoseconds


class Columns(NamedTuple):
    """A column admits the requests of one type whose durations are in a set, and gives them one placement."""

    request_type: IntVector
    profit: FloatVector  # per time unit
    holding: FloatVector  # the mean number of slices that hold resources
    usage: sparse.csr_array  # column x constraint: the mean over the period

    def select_columns(self, selected: IntVector | BoolVector) -> Columns:
        return Columns._make(field[selected] for field in self)


class PricingResult(NamedTuple):
    columns: Columns
    surplus: float  # the most that all types together can earn beyond the prices
    work: float


class Pricing:
    """With a window, a slice pays prices for its holding time, but operating costs only for its active time.

    If the ratio of the two depends on a stated duration, the rest of the window gets a placement of its own. That
    underestimates the price of the best single placement, which is concave in the ratio.
    """

    def __init__(self, demand: Demand, oracle: PlacementOracle) -> None:
        self._demand, self._oracle = demand, oracle
        self._types, roots = _list_roots(demand, isinstance(oracle, NetworkOracle))
        self._is_best = np.append(True, np.diff(self._types) > 0)[: len(self._types)]
        slice_class, cost_weights = demand.slice_class[self._types], _list_cost_weights(demand)
        # Types with equal weights of the intervals' prices and of the operating cost share a row of prices.
        weights = [np.column_stack([demand.occupancy[demand.phase], weight]) for weight in cost_weights]
        self._weights, price_rows = np.unique(np.vstack(weights), axis=0, return_inverse=True)
        price_rows = price_rows.reshape(len(weights), len(demand))[:, self._types]
        self._queries = [Queries(slice_class, roots, rows) for rows in price_rows]
        self._class_starts = np.searchsorted(slice_class, np.arange(len(demand.bins) + 1))

    def find_columns(self, prices: FloatMatrix, type_prices: FloatVector) -> PricingResult:
        """`prices` is interval x constraint, and `type_prices` is by type. Both are per mean number of slices."""
        demand, scenario, class_fees = self._demand, self._demand.scenario, self._demand.classes.fees
        row_prices, cost_weight = self._weights[:, :-1] @ prices, self._weights[:, -1]
        placements = [
            self._oracle.find_placements(queries, row_prices, cost_weight) for queries in self._queries
        ]
        active, idle, work = placements[0], placements[-1], sum(part.work for part in placements)
        is_feasible = np.isfinite(active.price)
        unit_prices = np.column_stack([active.price, idle.price]) + type_prices[self._types, None]
        unit_prices[~is_feasible] = 0

        admitted = np.zeros((len(self._types), 4))  # arrivals, active, holding and surplus, per request
        for index, bins in enumerate(demand.bins):
            rows = slice(*self._class_starts[index : index + 2])
            times = np.array([bins[:, 1], bins[:, 2] - bins[:, 1]])
            revenue = compute_profit(class_fees[index] * bins[:, 0], scenario.prices[index], bins[:, 1])
            surplus = np.maximum(revenue - unit_prices[rows] @ times, 0)
            admitted[rows, :3], admitted[rows, 3] = (surplus > 0) @ bins, surplus.sum(axis=1)
            work += _BIN_WORK * surplus.size
        arrivals, running, holding, surplus = admitted.T * demand.rate[self._types] * is_feasible
        slice_class = demand.slice_class[self._types]
        fees, margin = class_fees[slice_class] * arrivals, scenario.prices[slice_class] - active.cost
        usage = scale_rows(active.usage, holding if idle is active else running)
        if idle is not active:
            usage += scale_rows(idle.usage, np.maximum(holding - running, 0))
        columns = Columns(self._types, compute_profit(fees, margin, running), holding, usage)
        return PricingResult(columns, float(surplus[self._is_best].sum()), work)


def scale_rows(matrix: sparse.csr_array, factors: FloatVector) -> sparse.csr_array:
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _list_roots(demand: Demand, tries_each_node: bool) -> tuple[IntVector, IntVector]:
    """Return the type and the host of group 0 for each query. A type's first query finds its best placement.

    A type without a site also tries each node, or it would gain only one placement in each round.
    """
    node_count, has_no_site = len(demand.scenario.network.nodes), demand.site == NO_SITE
    tries_each_node &= bool(has_no_site.sum() * node_count <= _MAX_ROOT_QUERIES)
    counts = np.where(has_no_site & tries_each_node, node_count + 1, 1)
    types = np.repeat(np.arange(len(demand)), counts)
    position = np.arange(len(types)) - (np.cumsum(counts) - counts)[types]
    return types, np.where(position == 0, demand.site[types], position - 1)


def _list_cost_weights(demand: Demand) -> list[FloatVector]:
    """Return, by type, the share of the holding time that has an operating cost: of one placement, or of two."""
    if not demand.classes.window or not build_constraints(demand.scenario.network).cost.any():
        return [np.ones(len(demand))]
    is_revealed, active_share = demand.classes.is_revealed, np.divide(*demand.class_times.T)
    weights = [np.where(is_revealed, weight, active_share)[demand.slice_class] for weight in (1, 0)]
    return weights if is_revealed.any() else weights[:1]
