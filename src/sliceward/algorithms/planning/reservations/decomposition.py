"""Booking prices by decomposition: one dynamic program for each resource and quota, in each phase.

A request pays each of its resources the expected price, plus a part of its surplus over all those prices. The
programs then give new expected prices: those of an empty resource at the longest lead time. That is iterated.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.algorithms.planning import price_rows
from sliceward.algorithms.planning.reservations.capacity_values import RowDemand, solve_row
from sliceward.algorithms.planning.reservations.forecast import DemandModel, Forecast
from sliceward.algorithms.planning.reservations.history import DemandHistory
from sliceward.algorithms.planning.reservations.usage import Usage, list_quota_usage
from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.actions import ActionSpec
from sliceward.engine.batch import build_graph_arrays
from sliceward.engine.placement.priced.state import NO_TABLE
from sliceward.engine.resources.substrate import build_substrate
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.policies.shadow_prices import list_row_capacities
from sliceward.progress import report_progress

_TARGET_TABLE_SIZE, _MIN_LEVELS, _MAX_LEVELS = 2_000_000, 24, 384  # the first in values
_MAX_LEVELS_PER_SLICE = 8  # of mean size
_COVERED_DEVIATIONS = 4  # above the mean demand; capacity beyond that is free
_HEADROOM = 1.25  # the levels cover at most so many times the capacity, so that tuning can assume less demand
# A resource gets the surplus times its share of the request's prices to this power. With 1, the fee is prorated,
# which suits resources that fill up together. With 0, each sees the whole surplus, which suits independent ones.
_SURPLUS_EXPONENT = 0.25
_MIN_PRICE_SHARE = 0.01  # of a resource's mean offer, so that a price of 0 is no fixed point
_NO_END = 1e100


class _Row(NamedTuple):
    """The requests that use one row of the policy. Amounts are in scaled units."""

    row: int
    requests: IntVector
    amounts: FloatVector
    weights: FloatVector  # by request; the weighted sum of the amounts is 1
    mean_amount: float  # weighted by load
    level_size: float
    level_count: int
    hidden_duration: float


def get_max_phase_count(history: DemandHistory) -> int:
    row_count = max(int(np.count_nonzero(list_row_capacities(history.scenario))), 1)
    return max(_TARGET_TABLE_SIZE // (row_count * len(history.lead_times) * _MIN_LEVELS), 2)


class BookingDecomposition:
    def __init__(self, history: DemandHistory, model: DemandModel, forecast: Forecast) -> None:
        self._history, self._model, self._forecast = history, model, forecast
        self._capacity = price_rows.list_scaled_capacities(history.scenario)
        instants, shape = history.instants, (len(history.requests), int(model.cycle.phases.max()) + 1)
        keys = instants.request * shape[1] + forecast.phase
        # Request x phase: its part of the expected number of requests, and the share of its interval.
        self._counts, lengths = (
            np.bincount(keys, weights, shape[0] * shape[1]).reshape(shape)
            for weights in (forecast.expected_count, instants.length)
        )
        self._shares = lengths / np.maximum(lengths.sum(axis=1, keepdims=True), 1e-300)
        self._prices = np.zeros(
            (len(self._capacity), shape[1])
        )  # by row and phase, per scaled unit and time unit

    def compute_policy(
        self, usage: Usage, action_spec: ActionSpec, iteration_count: int
    ) -> BookingPricePolicy:
        """Continue the iteration from the last call's prices, for the placements `usage`."""
        gains, rows = self._compute_gain_rates(usage), self._list_rows(usage)
        phase_count, knot_count = self._counts.shape[1], len(self._history.lead_times)
        level_count = max((row.level_count for row in rows), default=1)
        values = np.zeros((len(rows), phase_count, knot_count, level_count + 1))
        is_coupled = phase_count > 1 or len(rows) > 1
        for _ in range(iteration_count if is_coupled else 1):
            self._iterate_prices(rows, gains, values)
        return self._build_policy(rows, values, action_spec)

    def _compute_gain_rates(self, usage: Usage) -> FloatVector:
        history, network = self._history, self._history.scenario.network
        min_cost = build_graph_arrays(history.requests.graphs, network).min_cost[history.requests.graph]
        return np.asarray(history.gain_rate + min_cost - usage @ build_substrate(network).cost)

    def _list_rows(self, usage: Usage) -> list[_Row]:
        history, network = self._history, self._history.scenario.network
        aggregates = sparse.csr_array((usage.shape[0], network.tier_capacity.size + 1))
        quotas = list_quota_usage(history)
        parts = [usage, aggregates[:, :1], quotas] if network.is_pool else [aggregates, quotas, usage]
        columns = sparse.diags_array(1.0 * self._counts.any(axis=1)) @ sparse.hstack(parts)
        columns = sparse.csc_array(columns)
        columns.eliminate_zeros()
        peaks = columns.T @ self._counts + _COVERED_DEVIATIONS * np.sqrt(columns.power(2).T @ self._counts)
        peaks = peaks.max(axis=1) + columns.max(axis=0).toarray().ravel()
        is_scarce = peaks * _HEADROOM * self._model.season.load_factor.max() > self._capacity
        used = np.flatnonzero(is_scarce & (self._capacity > 0))
        curve_count = max(len(used), 1) * self._counts.shape[1] * len(history.lead_times)
        max_levels = int(np.clip(_TARGET_TABLE_SIZE // curve_count, _MIN_LEVELS, _MAX_LEVELS))
        entries = (slice(*columns.indptr[row : row + 2]) for row in used)
        return [
            self._describe_row(
                row, columns.indices[part].astype(np.int64), columns.data[part], peaks[row], max_levels
            )
            for row, part in zip(used.tolist(), entries, strict=True)
        ]

    def _describe_row(
        self, row: int, requests: IntVector, amounts: FloatVector, peak: float, max_levels: int
    ) -> _Row:
        """A level is a multiple of the greatest common divisor of the capacity and the amounts."""
        history, capacity = self._history, int(self._capacity[row])
        counts = self._counts[requests].sum(axis=1)
        loads = counts * amounts
        mean_amount = min(float(np.average(amounts, weights=loads)), capacity)
        covered = min(peak + amounts.max(), capacity * _HEADROOM / self._model.season.load_factor.min())
        unit = float(np.gcd.reduce(amounts.astype(np.int64), initial=capacity))
        min_size = max(covered / max_levels, mean_amount / _MAX_LEVELS_PER_SLICE)
        level_size = unit * max(np.ceil(min_size / unit - 1e-9), 1)
        hidden, durations = loads * ~history.is_duration_known[requests], history.expected_duration[requests]
        duration = float(np.average(durations, weights=hidden)) if hidden.any() else _NO_END
        return _Row(
            row,
            requests,
            amounts,
            counts / loads.sum(),
            mean_amount,
            level_size,
            math.ceil(covered / level_size),
            duration,
        )

    def _iterate_prices(self, rows: list[_Row], gains: FloatVector, values: np.ndarray) -> None:
        """The first iteration prorates each fee by the shares of capacity, and later ones are damped."""
        is_first, is_forced = not self._prices.any(), self._history.scenario.always_admit
        prices = self._prices
        expected, payments, totals = [], [], np.zeros(len(gains))
        for row in rows:
            mean_offer = np.maximum(gains[row.requests], 0) @ row.weights + 1e-100
            floor = 1 / self._capacity[row.row] if is_first else _MIN_PRICE_SHARE * mean_offer
            expected.append(prices[row.row] + floor)
            payments.append(row.amounts * (self._shares[row.requests] @ expected[-1]))
            totals[row.requests] += payments[-1]
        self._prices = prices / 2
        for row, row_prices, payment, table in zip(rows, expected, payments, values, strict=True):
            total, exponent = totals[row.requests], 1 if is_first else _SURPLUS_EXPONENT
            offers = np.maximum(payment + (gains[row.requests] - total) * (payment / total) ** exponent, 0)
            forced = is_forced[self._history.requests.slice_class[row.requests]]
            demand = RowDemand(row.requests, row.amounts / row.level_size, offers / payment, forced)
            mean_price = float(offers @ row.weights) * row.level_size + 1e-300
            solved = np.zeros((*table.shape[:2], row.level_count + 1))
            solve_row(self._forecast, demand, row_prices * row.level_size, mean_price, solved)
            extension = np.arange(1, table.shape[2] - row.level_count) * np.diff(solved[:, :, -2:])
            table[...] = np.concatenate([solved, solved[:, :, -1:] + extension], axis=2)
            self._prices[row.row] += self._compute_expected_prices(row, solved) / (1 if is_first else 2)
            report_progress()

    def _compute_expected_prices(self, row: _Row, values: np.ndarray) -> FloatVector:
        """A price is nearly a martingale over the lead time, so its first value stands for its mean."""
        positions = (self._capacity[row.row] - np.array([row.mean_amount, 0])) / row.level_size
        ends = [np.interp(positions, np.arange(row.level_count + 1), curve) for curve in values[:, -1]]
        return np.maximum(np.diff(ends)[:, 0], 0) / row.mean_amount

    def _build_policy(
        self, rows: list[_Row], values: np.ndarray, action_spec: ActionSpec
    ) -> BookingPricePolicy:
        history, scenario, (cycle, season, _) = self._history, self._history.scenario, self._model
        units, indices = (
            list_row_capacities(scenario) / np.maximum(self._capacity, 1),
            [row.row for row in rows],
        )
        table_index = np.full(len(units), NO_TABLE)
        table_index[indices] = np.arange(len(rows))
        unit_prices = self._prices / np.maximum(units, 1e-100)[:, None]
        policy = BookingPricePolicy(
            **vars(price_rows.create_minimal_prices(scenario, action_spec)),
            table_index=table_index,
            capacity_value=values.reshape(len(rows) * values.shape[1], *values.shape[2:]),
            level_size=np.array([row.level_size for row in rows]) * units[indices],
            hidden_duration=np.array([row.hidden_duration for row in rows], float),
            lead_times=history.lead_times,
            booking_markup=np.ones(len(scenario.classes)),
            start_step=history.start_step,
            duration_step=history.duration_step,
            cycle=cycle.length,
            cycle_phase=cycle.phases,
            **season._asdict(),
        )
        link_price = price_rows.compute_mean_link_price(scenario, unit_prices)
        return replace(
            policy, mean_link_price=round(link_price, 15)
        )  # a file rejects a number that is nearly 0
