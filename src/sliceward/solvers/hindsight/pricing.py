"""The pricing problem of the hindsight program: each request's cheapest placement at the prices of its own times."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.accounting import compute_profit
from sliceward.progress import report_progress
from sliceward.scenario.requests import Requests
from sliceward.scenario.trace import NO_SITE
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.hindsight.problem import HindsightProblem
from sliceward.solvers.hindsight.timeline import RowPrices
from sliceward.solvers.placements.oracles import NetworkOracle, Queries, estimate_search_work

_MAX_CHUNK_ENTRIES = 1_000_000  # requests x limits
_MIN_IMPROVEMENT, _MAX_IDLE_DEFICIT = 1e-9, 0.2  # of a column's surplus, relative to its profit
_PRICE_WORK = 8  # nanoseconds


class Columns(NamedTuple):
    """A column is one way to admit a request."""

    request: IntVector  # sorted
    end: IntVector  # a time index
    profit: FloatVector
    usage: sparse.csr_array  # column x limit
    weights: FloatVector

    def select_columns(self, indices: IntVector) -> Columns:
        return Columns._make(field[indices] for field in self)


def estimate_pricing_work(problem: HindsightProblem) -> float:
    """Return the mean work of `find_columns` for one request."""
    search_work = estimate_search_work(problem.requests.graphs, problem.scenario.network)[
        problem.requests.graph
    ]
    return float(search_work.sum() / max(len(search_work), 1) + _PRICE_WORK * problem.min_usage.shape[1])


def build_unplaced_columns(problem: HindsightProblem) -> Columns:
    """Return a column for each request that serves it in full, at its minimum cost and usage."""
    count = len(problem.requests)
    return Columns(
        np.arange(count), problem.timeline.end, problem.max_profit, problem.min_usage, np.zeros(count)
    )


def find_columns(
    problem: HindsightProblem, oracle: NetworkOracle | None, prices: RowPrices
) -> tuple[Columns, FloatVector, float]:
    """Return each request's best column if it has a profit, their surpluses at `prices`, and the work.

    A slice that ends early or moves is charged only its minimum cost and usage, which hold for any placements.
    """
    options, work = [], 0.0
    if oracle:
        placed, surplus, work = _place_requests(problem, oracle, prices)
        options.append((placed, surplus))
    if early_ends := problem.early_ends:
        timeline, unplaced = problem.timeline, build_unplaced_columns(problem)
        surplus = unplaced.profit - timeline.compute_costs(prices, unplaced.usage)
        options.append((unplaced, np.where(early_ends.can_move | (not oracle), surplus, -np.inf)))
        partial = early_ends.find_best_ends(timeline, unplaced.usage, prices)
        surplus = np.where(unplaced.profit > 0, partial.surplus, -np.inf)  # or it has no placement
        options.append((unplaced._replace(end=partial.end, profit=partial.profit), surplus))
        work += partial.work
    candidates, surpluses = zip(*options, strict=True)
    count = len(problem.requests)
    best = np.argmax(surpluses, axis=0) * count + np.arange(count)
    columns, surplus = _concatenate_columns(*candidates), np.concatenate(surpluses)
    useful = best[np.isfinite(surplus[best]) & (columns.profit[best] > 0)]
    return columns.select_columns(useful), surplus[useful], work


def _concatenate_columns(*parts: Columns) -> Columns:
    request, end, profit, usage, weights = zip(*parts, strict=True)
    join = np.concatenate
    return Columns(join(request), join(end), join(profit), sparse.vstack(usage, "csr"), join(weights))


def _place_requests(
    problem: HindsightProblem, oracle: NetworkOracle, prices: RowPrices
) -> tuple[Columns, FloatVector, float]:
    """Return each request's cheapest placement, their surpluses at `prices`, and the work."""
    requests = problem.requests
    (count, limit_count) = problem.min_usage.shape
    constraint_count = len(problem.scale)
    durations, sites = requests.duration / float(problem.scenario.ticks_per_unit), _get_used_sites(requests)
    parts, work = [], 0.0
    for chunk in np.array_split(np.arange(count), min(count * limit_count // _MAX_CHUNK_ENTRIES + 1, count)):
        report_progress()
        sums = problem.timeline.sum_prices(prices, chunk, limit_count)
        queries = Queries(requests.graph[chunk], sites[chunk], np.arange(len(chunk)))
        found = oracle.find_placements(queries, sums[:, :constraint_count] * problem.scale, durations[chunk])
        fixed_usage = problem.min_usage[chunk][:, constraint_count:]
        usage = sparse.hstack([found.usage @ sparse.diags_array(problem.scale), fixed_usage], "csr")
        fee, price = requests.fee[chunk], requests.price[chunk]
        surplus = compute_profit(fee, price, durations[chunk]) - found.price
        surplus -= fixed_usage.multiply(sums[:, constraint_count:]).sum(axis=1)
        parts.append((compute_profit(fee, price - found.cost, durations[chunk]), surplus, usage))
        work += found.work + _PRICE_WORK * sums.size
    profits, surpluses, usages = zip(*parts, strict=True)
    columns = build_unplaced_columns(problem)._replace(
        profit=np.concatenate(profits), usage=sparse.vstack(usages, "csr")
    )
    return columns, np.concatenate(surpluses), work


def merge_columns(
    old: Columns, old_surplus: FloatVector, new: Columns, new_surplus: FloatVector, drops_idle: bool
) -> Columns:
    """Add each of `new` that beats its request's `old` columns. An idle column has no weight and is far from best."""
    best_surplus = np.full(max(old.request[-1], new.request[-1]) + 1, -np.inf)
    np.maximum.at(best_surplus, old.request, old_surplus)
    is_better = new_surplus > np.maximum(best_surplus[new.request], 0) + _MIN_IMPROVEMENT * new.profit
    is_idle = (old.weights == 0) & (old_surplus < best_surplus[old.request] - _MAX_IDLE_DEFICIT * old.profit)
    merged = _concatenate_columns(old, new)
    (selected,) = np.nonzero(np.append(~(is_idle & drops_idle), is_better))
    return merged.select_columns(selected[np.argsort(merged.request[selected], kind="stable")])


def add_surrogate_limit(problem: HindsightProblem, weights: FloatVector, max_work: float) -> HindsightProblem:
    """Add the limit weights @ usage <= weights @ capacity, by resource index, if that is within `max_work`.

    A request's minimum usage of it is the price of its cheapest placement at `weights`. Those do not vary with time,
    so one search serves all requests with the same graph, however long the trace is.
    """
    requests, network = problem.requests, problem.scenario.network
    constraints, stride = build_constraints(network), len(network.nodes) + 1
    keys, inverse = np.unique(
        requests.graph * stride + _get_used_sites(requests) - NO_SITE, return_inverse=True
    )
    graph, site = keys // stride, keys % stride + NO_SITE
    total = weights @ constraints.capacity
    if not total or estimate_search_work(requests.graphs, network)[np.unique(graph)].sum() > max_work:
        return problem
    prices = np.zeros((1, len(constraints)))
    prices[0, : len(weights)] = weights / total
    queries = Queries(graph, site, np.zeros(len(keys), np.int64))
    share = (
        NetworkOracle(requests.graphs, network).find_placements(queries, prices, np.zeros(1)).price[inverse]
    )
    is_feasible = np.isfinite(share)
    background = problem.timeline.background_usage
    background_share = background[:, : len(weights)] @ (weights * constraints.capacity / total)

    def append_column(matrix: sparse.csr_array, column: FloatVector) -> sparse.csr_array:
        return sparse.hstack([matrix, sparse.csr_array(column[:, None])], "csr")

    return replace(
        problem,
        max_profit=problem.max_profit * is_feasible,
        min_usage=append_column(problem.min_usage, np.where(is_feasible, share, 0)),
        sensitivity=append_column(problem.sensitivity.T, weights / total).T.tocsr(),
        timeline=replace(problem.timeline, background_usage=append_column(background, background_share)),
    )


def _get_used_sites(requests: Requests) -> IntVector:
    """Return each request's site, or NO_SITE if no group of its graph runs there."""
    return np.where(
        requests.graphs.at_site[requests.graphs.first_group[requests.graph]], requests.site, NO_SITE
    )
