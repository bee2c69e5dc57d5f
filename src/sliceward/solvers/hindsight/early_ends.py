"""When the operator can end or move a slice, and the best early end at given prices.

A slice that ends early has used capacity only before then. It earns its margin for that time, less its `penalty`.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntVector
from sliceward.engine.accounting import compute_profit
from sliceward.jit.decorators import jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests
from sliceward.solvers.hindsight.timeline import RowPrices, Timeline

_MAX_COMPARISONS, _MAX_PRICE_SUMS = 3e7, 2e6  # in one round; beyond these, end times are grouped
_COMPARISON_WORK, _LOOKUP_WORK = 2, 30  # nanoseconds


class EndTimes(NamedTuple):
    """The sorted times at which a slice can end early, in ticks. A random failure can also end it at any other."""

    of_outages: FloatVector
    of_preemptible: FloatVector  # those of outages, and the decisions on requests that can preempt
    scenario: Scenario

    @classmethod
    def from_decisions(cls, scenario: Scenario, slice_class: IntVector, decision_time: FloatVector) -> Self:
        priorities = np.array([c.priority for c in scenario.classes.values()])
        can_preempt = priorities > priorities[scenario.can_be_preempted].min(initial=priorities.max())
        of_outages = np.unique([outage.start for outage in scenario.outages if not outage.is_planned])
        return cls(of_outages, np.union1d(of_outages, decision_time[can_preempt[slice_class]]), scenario)

    def can_end(self, slice_class: IntVector, since: FloatVector, end: FloatVector) -> BoolVector:
        """Return whether each slice can be ended during [since, end)."""
        is_preemptible = self.scenario.can_be_preempted[slice_class]
        return is_preemptible & _has_time_between(self.of_preemptible, since, end) | self.can_move(since, end)

    def can_move(self, since: FloatVector, end: FloatVector) -> BoolVector:
        """Return whether an unplanned outage can start during each [since, end)."""
        return _has_time_between(self.of_outages, since, end) | bool(self.scenario.failure_processes)


def _has_time_between(times: FloatVector, start: FloatVector, end: FloatVector) -> BoolVector:
    return np.asarray(np.searchsorted(times, start) < np.searchsorted(times, end))


class _Search(Struct):
    """Consecutive end times form a group. Ending in one, a slice earns until the last but runs until the first."""

    last_time: FloatVector  # by group
    first_group: IntVector  # this and the rest: by request
    stop_group: IntVector
    start: FloatVector
    duration: FloatVector
    margin: FloatVector  # per tick
    fee: FloatVector  # in place of the request's, which is refunded


class PartialService(NamedTuple):
    """By request: its best early end. `surplus` is -inf if there is none."""

    end: IntVector  # a time index
    profit: FloatVector
    surplus: FloatVector
    work: float


@dataclass(frozen=True, eq=False)
class EarlyEnds:
    search: _Search
    end_index: IntVector  # by group: the time index of its first time
    can_move: BoolVector  # by request: whether it can run on several placements in turn

    def find_best_ends(
        self, timeline: Timeline, usage: sparse.csr_array, prices: RowPrices
    ) -> PartialService:
        """`usage` is request x limit."""
        limits = np.unique(timeline.get_limits(prices.keys))
        priced = usage[:, limits]
        entries, search = priced.tocoo(), self.search
        before_end = timeline.sum_earlier_prices(prices, limits[:, None], self.end_index)
        before_start = timeline.sum_earlier_prices(prices, limits[entries.col], timeline.start[entries.row])
        first_entry, row = priced.indptr.astype(np.int64), priced.indices.astype(np.int64)
        group, profit, surplus = _find_best_ends(
            search, first_entry, row, priced.data, before_start, before_end
        )
        comparison_count = (search.stop_group - search.first_group) @ (np.diff(first_entry) + 1)
        work = _COMPARISON_WORK * comparison_count + _LOOKUP_WORK * (before_end.size + usage.nnz)
        end = np.maximum(np.append(self.end_index, 0)[group], timeline.start)
        return PartialService(end, profit, surplus, float(work))


def build_early_ends(
    end_times: EndTimes, requests: Requests, fee: FloatVector, times: FloatVector, usage: sparse.csr_array
) -> EarlyEnds:
    """`requests` have their actual starts, `times` are those of the constraints, and `usage` is request x limit."""
    scenario, start = end_times.scenario, requests.get_starts()
    end, is_preemptible = start + requests.duration, scenario.can_be_preempted[requests.slice_class]
    # A failure can come at any time, but running on until the next constraint's time earns more at no cost.
    time_sets = [(times, np.ones(len(start), bool))]
    if not scenario.failure_processes:
        time_sets = [(end_times.of_outages, ~is_preemptible), (end_times.of_preemptible, is_preemptible)]
    first_times, last_times = list[FloatVector](), list[FloatVector]()
    groups = np.zeros((2, len(start)), np.int64)
    for candidates, rows in time_sets:
        first = np.searchsorted(candidates, start[rows], "right")
        stop = np.searchsorted(candidates, end[rows])
        comparison_count = np.maximum(stop - first, 0) @ (np.diff(usage.indptr)[rows] + 1)
        price_sum_count = len(candidates) * len(np.unique(usage.indices))
        size = int(max(comparison_count / _MAX_COMPARISONS, price_sum_count / _MAX_PRICE_SUMS)) + 1
        groups[:, rows] = np.where(first < stop, [first // size, (stop - 1) // size + 1], 0)
        groups[:, rows] += sum(map(len, first_times))
        first_times.append(candidates[::size])
        last_times.append(np.append(candidates[size - 1 :: size], candidates[-1:])[: len(first_times[-1])])
    margin = requests.price - requests.graphs.compute_min_cost(scenario.network)[requests.graph]
    search = _Search(
        last_time=np.concatenate(last_times),
        first_group=groups[0],
        stop_group=np.where(margin > 0, groups[1], groups[0]),
        start=start,
        duration=requests.duration,
        margin=margin / float(scenario.ticks_per_unit),
        fee=fee,
    )
    return EarlyEnds(
        search, np.searchsorted(times, np.concatenate(first_times)), end_times.can_move(start, end)
    )


@jit_entry_point
def _find_best_ends(
    search: _Search,
    first_entry: IntVector,
    row: IntVector,
    usage: FloatVector,
    before_start: FloatVector,
    before_end: FloatMatrix,
) -> tuple[IntVector, FloatVector, FloatVector]:
    """Return each request's best group, its profit and its surplus. An entry is a request's use of a priced limit."""
    count = len(search.start)
    best_group, best_profit = np.zeros(count, np.int64), np.zeros(count)
    best_surplus = np.full(count, -np.inf)
    for request in range(count):
        for group in range(search.first_group[request], search.stop_group[request]):
            time = min(search.last_time[group] - search.start[request], search.duration[request])
            profit = surplus = compute_profit(search.fee[request], search.margin[request], time)
            for entry in range(first_entry[request], first_entry[request + 1]):
                surplus -= usage[entry] * max(before_end[row[entry], group] - before_start[entry], 0.0)
            if surplus > best_surplus[request]:
                best_group[request], best_profit[request], best_surplus[request] = group, profit, surplus
    return best_group, best_profit, best_surplus
