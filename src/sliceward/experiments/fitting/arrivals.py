"""Estimate a class's arrival rate, and test its arrivals against a Poisson process of that rate."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from sliceward.arrays import FloatVector

HOURS_PER_DAY = 24
SIGNIFICANCE_LEVEL = 1e-3
_MIN_DAY_COUNT = 3  # to distinguish a daily pattern from a transient
_MIN_BIN_COUNT = 20
_MIN_EXPECTED_COUNT = 5  # arrivals per bin, for the chi-squared approximation to hold


@dataclass(frozen=True, eq=False)
class ArrivalSample:
    """Times are in hours from the trace's time 0, which for date-times is a midnight UTC."""

    times: FloatVector
    start: float  # the first and the last arrival of any class
    end: float

    def estimate_rates(self) -> FloatVector:
        """Return arrivals per hour: 24 hourly rates if there is a daily pattern, and otherwise one rate."""
        if not self._has_daily_pattern():
            return np.array([len(self.times) / (self.end - self.start)])
        counts = np.bincount((self.times % HOURS_PER_DAY).astype(np.int64), minlength=HOURS_PER_DAY)
        return counts / _compute_exposure(self.start, self.end)

    def estimate_dispersion(self, rates: FloatVector, duration: float) -> float | None:
        """Return the variance-to-mean ratio of the arrival counts in bins of about `duration` hours.

        It is 1 for a Poisson process with `rates`. Return None if a chi-squared test does not reject that.
        """
        expected_count = max(_MIN_EXPECTED_COUNT, rates.mean() * duration)
        bin_count = max(int(len(self.times) / expected_count), _MIN_BIN_COUNT)
        if len(self.times) < _MIN_EXPECTED_COUNT * bin_count:
            return None
        # Rescaling time by the cumulative rate makes any Poisson process homogeneous.
        start, end = _integrate_rates(rates, np.array([self.start, self.end]))
        counts = np.histogram(_integrate_rates(rates, self.times), bin_count, (start, end))[0]
        is_significant = stats.chisquare(counts).pvalue < SIGNIFICANCE_LEVEL
        return float(counts.var(ddof=1) / counts.mean()) if is_significant else None

    def _has_daily_pattern(self) -> bool:
        """F-test the variance between hours of the day against that between days, which a burst inflates."""
        start, end = np.ceil(self.start), np.floor(self.end)
        times = self.times[(self.times >= start) & (self.times < end)]
        if end - start < _MIN_DAY_COUNT * HOURS_PER_DAY or len(times) < _MIN_EXPECTED_COUNT * HOURS_PER_DAY:
            return False
        hours, counts = np.unique(np.floor(times), return_counts=True)
        hour_of_day, exposure = (hours % HOURS_PER_DAY).astype(np.int64), _compute_exposure(start, end)
        totals = np.bincount(hour_of_day, counts, HOURS_PER_DAY)
        between_dof, within_dof = HOURS_PER_DAY - 1, (exposure - 1)[totals > 0].sum()
        between = stats.chisquare(totals, exposure * len(times) / exposure.sum()).statistic / between_dof
        within = ((counts**2 / (totals / exposure)[hour_of_day]).sum() - len(times)) / within_dof
        return bool(stats.f.sf(between / max(within, 1), between_dof, within_dof) < SIGNIFICANCE_LEVEL)


def _compute_exposure(start: float, end: float) -> FloatVector:
    """Return the time between `start` and `end` that falls in each hour of the day."""
    interval = np.array([start, end])
    return np.array([np.ptp(_integrate_rates(one_hot, interval)) for one_hot in np.eye(HOURS_PER_DAY)])


def _integrate_rates(rates: FloatVector, times: FloatVector) -> FloatVector:
    """Return the expected number of arrivals between 0 and each of `times`, for periodic hourly `rates`."""
    periods, phase = np.divmod(times, len(rates))
    within_period = np.interp(phase, np.arange(len(rates) + 1), np.cumsum([0, *rates]))
    return np.asarray(periods * rates.sum() + within_period)
