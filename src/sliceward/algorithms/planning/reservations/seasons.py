"""The yearly season of a log: a factor on the load, and one on the prices, for each week of the year.

A log often has little more than a year. But it also has the reservations for the months after it, which can be
compared with those that had been made, at the same lead times, for the same months a year earlier.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from sliceward.algorithms.planning.reservations.cycles import convert_to_time_units, find_cells
from sliceward.algorithms.planning.reservations.history import DemandHistory
from sliceward.arrays import FloatMatrix, FloatTensor, FloatVector, IntVector

YEAR_DAYS, _WEEK_COUNT = 365.2425, 52
_MAX_YEAR_COUNT = 12  # after the first decision
_MIN_PAIR_COUNT, _MIN_SHARED_EXPOSURE = (
    8,
    0.03,
)  # weeks that are seen in two years, and for how much of their load
_SIGNIFICANCE = 0.1  # a season that is missed costs far more than one that is fitted to noise
_FITTING_ITERATIONS, _MAX_FACTOR = 8, 4.0


class Season(NamedTuple):
    """The factors have one entry if there is no season."""

    year: float  # in time units
    load_factor: FloatVector
    price_factor: FloatVector

    def find_factors(self, time: FloatVector) -> tuple[FloatVector, FloatVector]:
        weeks = find_cells(time, self.year, len(self.load_factor))
        return self.load_factor[weeks], self.price_factor[weeks]


def find_season(history: DemandHistory) -> Season:
    """Fit the factors if the load or the price of a week is correlated with that of a year earlier.

    As in a regression of one year on another, a factor is shrunk by its correlation, averaged with the higher one.
    """
    year = convert_to_time_units(history.scenario, YEAR_DAYS)
    flat = Season(year, np.ones(1), np.ones(1))
    if np.ptp(history.instants.time) < year:
        return flat
    exposure, load, gain = _tabulate_weeks(history, year)
    expected_load = exposure * _fit_factors(load, exposure)[1]
    expected_gain = load * _fit_factors(gain, load)[1]
    # A lead bin counts as far as it is observed in both years.
    shared = np.minimum(exposure[:-_WEEK_COUNT], exposure[_WEEK_COUNT:])
    weights = np.divide([shared, shared], pairs := _pair_years(exposure), where=pairs > 0, out=0 * pairs)
    loads, expected_loads, gains, expected_gains = (
        (_pair_years(table) * weights).sum(axis=2) for table in (load, expected_load, gain, expected_gain)
    )
    is_paired = (expected_loads[0] > _MIN_SHARED_EXPOSURE * expected_load.sum(axis=1).max()) & loads.all(
        axis=0
    )
    if len(weeks := np.flatnonzero(is_paired)) < _MIN_PAIR_COUNT:
        return flat
    tests = [
        _test_correlation(weeks, np.log(actual[:, weeks] / expected[:, weeks]), loads[:, weeks].min(axis=0))
        for actual, expected in ((loads, expected_loads), (gains, expected_gains))
    ]
    if not any(is_significant for _, is_significant in tests):
        return flat
    exposure, load, gain = (
        table.reshape(-1, _WEEK_COUNT, table.shape[1]).sum(0) for table in (exposure, load, gain)
    )
    factors = np.array([_fit_factors(load, exposure)[0], _fit_factors(gain, load)[0]])
    correlations = np.array([correlation for correlation, _ in tests])
    exponents = (correlations + correlations.max()) / 2
    return Season(year, *factors.clip(1 / _MAX_FACTOR, _MAX_FACTOR) ** exponents[:, None])


def _tabulate_weeks(history: DemandHistory, year: float) -> list[FloatMatrix]:
    """Return the exposure, the load and the gain, as week x lead bin, for whole years."""
    grid, first_year = history.exposure_grid, history.decision_time[0] // year
    bin_count, week_count = len(grid.time), _MAX_YEAR_COUNT * _WEEK_COUNT
    first_year = max(first_year, history.decision_time[-1] // year + 3 - _MAX_YEAR_COUNT)

    def sum_by_week(time: FloatVector, lead_bin: IntVector, weights: FloatVector) -> FloatMatrix:
        weeks = np.floor((time / year - first_year) * _WEEK_COUNT).clip(-1, week_count).astype(np.int64)
        keys = (weeks + 1) * bin_count + lead_bin
        totals = np.bincount(keys.ravel(), weights.ravel(), (week_count + 2) * bin_count)
        return totals.reshape(-1, bin_count)[1:-1]

    exposure = sum_by_week(grid.time, np.arange(bin_count)[:, None, None], grid.length)
    observed = (sum_by_week(history.instants.time, history.lead_bin, w) for w in (history.load, history.gain))
    return [exposure, *(table * (exposure > 0) for table in observed)]


def _pair_years(table: FloatMatrix) -> FloatTensor:
    return np.array([table[:-_WEEK_COUNT], table[_WEEK_COUNT:]])


def _fit_factors(totals: FloatMatrix, exposure: FloatMatrix) -> tuple[FloatVector, FloatVector]:
    """Fit totals = exposure x a week's factor x a lead bin's rate, by iterative proportional fitting.

    Each week is smoothed with its neighbours, and the factors have a mean of about 1.
    """
    factors = np.ones(len(totals))
    for _ in range(_FITTING_ITERATIONS):
        rates = totals.sum(axis=0) / np.maximum(factors @ exposure, 1e-300)
        actual, expected = (
            2 * sums + np.roll(sums, 1) + np.roll(sums, -1) for sums in (totals.sum(axis=1), exposure @ rates)
        )
        prior = 0.01 * expected.max() + 1e-300
        factors = (actual + prior) / (expected + prior)
    return factors, rates


def _test_correlation(weeks: IntVector, series: FloatMatrix, weights: FloatVector) -> tuple[float, bool]:
    """Return the weighted correlation of the two rows of `series`, and whether it is significantly positive.

    A steady trend is no season, so the lower correlation counts, with and without the growth between the rows.
    The sample size is reduced for autocorrelation by Bartlett's formula.
    """
    results, weights = [], weights / weights.sum()
    for slope in (0.0, (series[1] - series[0]) @ weights / _WEEK_COUNT):
        deviations = series - slope * weeks
        deviations = (deviations - (deviations @ weights)[:, None]) * np.sqrt(weights)
        deviations /= np.linalg.norm(deviations, axis=1, keepdims=True) + 1e-6
        persistence = (deviations[:, 1:] * deviations[:, :-1]).sum(axis=1).clip(0, 1).prod()
        sample_size = (1 - persistence) / (1 + persistence) / (weights @ weights)
        results.append((float(deviations[0] @ deviations[1]), sample_size))
    correlation, sample_size = min(results)
    degrees = max(sample_size - 2, 2)
    statistic = correlation * math.sqrt(degrees / max(1 - correlation**2, 1e-12))
    return max(correlation, 0.0), bool(statistic > stdtrit(degrees, 1 - _SIGNIFICANCE))
