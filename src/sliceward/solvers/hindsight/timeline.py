"""The rows of a packing problem: each constraint at the start times at which it can bind.

A row's key is constraint * (number of times + 1) + time index, so sorted keys put each constraint's times in order.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatMatrix, FloatVector, IntVector


class RowPrices(NamedTuple):
    """The positive prices, each for the whole of a constraint's limit."""

    keys: IntVector  # sorted
    values: FloatVector


class Rows(NamedTuple):
    keys: IntVector  # sorted
    changes: sparse.csc_array  # see `PackingProblem`
    capacity: FloatVector


@dataclass(frozen=True, eq=False)
class Timeline:
    """A request is active from time index `start` until before `end`. Usage is a share of a constraint's limit."""

    start: IntVector
    end: IntVector
    time_count: int
    background_start: IntVector  # this and the next two: by slice or outage that no policy can change
    background_end: IntVector
    background_usage: sparse.csr_array

    def get_limits(self, keys: IntVector) -> IntVector:
        return keys // (self.time_count + 1)

    def build_rows(
        self, request: IntVector, end: IntVector, usage: sparse.csr_array, kept_keys: IntVector
    ) -> Rows:
        """Return the rows `kept_keys`, and those that the columns `request`, `end` and `usage` can overload.

        A row is redundant unless a slice ends before the next start on its constraint.
        """
        entries, fixed = usage.tocsc().tocoo(), self.background_usage.tocoo()
        start_keys, end_keys = (
            self._encode_keys(entries.col, times[entries.row]) for times in (self.start[request], end)
        )
        fixed_keys = [
            self._encode_keys(fixed.col, times[fixed.row])
            for times in (self.background_start, self.background_end)
        ]
        keys = np.sort(np.concatenate([start_keys, fixed_keys[0], kept_keys]), kind="stable")
        keys = keys[np.diff(keys, prepend=-1) > 0]
        first, stop = np.searchsorted(keys, start_keys), np.searchsorted(keys, end_keys)
        fixed_first, fixed_stop = np.searchsorted(keys, fixed_keys)
        capacity = np.maximum(1 - _sum_intervals(fixed_first, fixed_stop, fixed.data, len(keys)), 0)
        is_peak = np.bincount(np.append(stop, fixed_stop), minlength=len(keys) + 1)[1:] > 0
        is_kept = is_peak & (_sum_intervals(first, stop, entries.data, len(keys)) > capacity + 1e-9)
        is_kept[np.searchsorted(keys, kept_keys)] = True

        position = np.append(0, np.cumsum(is_kept))
        first, stop = position[first], position[stop]
        covers = first < stop
        rows, amounts = np.append(first[covers], stop[covers]), entries.data[covers]
        indices = rows.astype(np.int32), np.tile(entries.row[covers], 2).astype(np.int32)
        changes = sparse.csc_array((np.append(amounts, -amounts), indices), (position[-1] + 1, len(request)))
        return Rows(keys[is_kept], changes[:-1], capacity[is_kept])

    def sum_prices(self, prices: RowPrices, requests: IntVector, constraint_count: int) -> FloatMatrix:
        """Return request x constraint: the sum of `prices` over the request's active times."""
        priced = np.unique(self.get_limits(prices.keys))
        sums = np.zeros((len(requests), constraint_count))
        before_start, before_end = (
            self.sum_earlier_prices(prices, priced[:, None], times[requests])
            for times in (self.start, self.end)
        )
        sums[:, priced] = (before_end - before_start).T
        return sums

    def compute_costs(self, prices: RowPrices, usage: sparse.csr_array) -> FloatVector:
        """Return the cost at `prices` of each request's row of `usage`, over its active times."""
        entries = usage.tocoo()
        before_start, before_end = (
            self.sum_earlier_prices(prices, entries.col, times[entries.row])
            for times in (self.start, self.end)
        )
        return np.bincount(entries.row, entries.data * (before_end - before_start), len(self.start)).astype(
            float
        )

    def sum_earlier_prices(self, prices: RowPrices, constraint: IntVector, time: IntVector) -> FloatMatrix:
        """Return the sum of the `prices` before each `time` on its `constraint`, plus a constant of the constraint."""
        cumulative = np.append(0, np.cumsum(prices.values))
        return cumulative[np.searchsorted(prices.keys, self._encode_keys(constraint, time))]

    def _encode_keys(self, constraint: IntVector, time: IntVector) -> IntVector:
        return np.asarray(constraint.astype(np.int64) * (self.time_count + 1) + time)


def _sum_intervals(first: IntVector, stop: IntVector, amounts: FloatVector, count: int) -> FloatVector:
    """Return, for each of `count` indices, the sum of the `amounts` with first <= index < stop."""
    changes = np.bincount(first, amounts, count + 1) - np.bincount(stop, amounts, count + 1)
    return np.cumsum(changes[:-1], dtype=float)
