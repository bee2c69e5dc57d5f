"""Fit a duration distribution by maximum likelihood, with the durations of active slices right-censored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import stats

from sliceward.arrays import FloatVector, IntVector
from sliceward.scenario.distributions import DurationDistribution
from sliceward.scenario.trace import RequestStatus, Trace

FIXED_TOLERANCE = 0.01  # durations whose range is within this fraction of the mean count as fixed
_MAX_SIGMA = 6.0  # a small sample can give an arbitrarily large sigma, and so an infinite mean
_MAX_SAMPLE_SIZE = 200_000  # a larger class is subsampled, to bound the run time
_OUTLIER_END_COUNT = 10  # this many of the latest ends may be scheduled or mistyped, and lie after the export


def sample_durations(trace: Trace, rows: IntVector, status: np.ndarray) -> DurationSample | None:
    """Return the durations of `rows` in time units, or None if none ended with a positive duration.

    `status` has an entry for each of `rows`. Rejected rows are excluded, since their durations may be imputed.
    """
    step = len(rows) // _MAX_SAMPLE_SIZE + 1
    rows, status = rows[::step], status[::step]
    durations, is_hidden = trace.duration[rows], ~trace.find_known_durations(False)[rows]
    is_censored = (status == RequestStatus.ACTIVE) & is_hidden
    if is_censored.any():
        # Ended and active rows must be censored at the same time, or the estimate is biased.
        age = _estimate_export_time(trace) - trace.arrival[rows]
        durations = np.where(is_censored, np.maximum(durations, age), durations)
        is_late = (status == RequestStatus.ENDED) & is_hidden & (durations > age)
        durations, is_censored = np.where(is_late, age, durations), is_censored | is_late
    durations = durations / float(trace.ticks_per_unit)
    uncensored = durations[(status != RequestStatus.REJECTED) & ~is_censored]
    return DurationSample(uncensored, durations[is_censored]) if uncensored.any() else None


def _estimate_export_time(trace: Trace) -> float:
    """Return a time, in ticks, at which the active rows still ran: the latest end that is not an outlier."""
    ends = (trace.arrival + trace.duration)[
        (trace.status == RequestStatus.ENDED) & ~trace.find_known_durations(False)
    ]
    late_ends = np.sort(ends[ends > trace.arrival[-1]])[:-_OUTLIER_END_COUNT]
    return float(late_ends[-1] if len(late_ends) else trace.arrival[-1] + 1)


@dataclass(frozen=True, eq=False)
class DurationSample:
    uncensored: FloatVector  # at least one is positive
    censored: FloatVector  # lower bounds

    def fit_distribution(self) -> DurationDistribution:
        """Return a fixed distribution, or else the exponential or lognormal one with the lower BIC."""
        mean = float(self.uncensored.mean())
        if max(np.ptp(self.uncensored), self.censored.max(initial=0) - mean) <= FIXED_TOLERANCE * mean:
            return DurationDistribution(distribution="fixed", mean=mean)
        exponential = DurationDistribution(mean=mean + float(self.censored.sum()) / len(self.uncensored))
        if np.ptp(self.uncensored) == 0:
            return exponential
        lognormal = self._fit_lognormal()
        # BIC penalizes the lognormal's second parameter by ln(n) / 2.
        gain = self._compute_log_likelihood(lognormal) - self._compute_log_likelihood(exponential)
        return lognormal if gain > np.log(len(self.uncensored)) / 2 else exponential

    def compute_ks_distance(self, fitted: DurationDistribution) -> float:
        """Return max |S(t) - S_fitted(t)|, where S is the Kaplan-Meier survival function."""
        if fitted.distribution == "fixed":
            return 0.0
        times, after = self._survival_curve
        before, predicted = np.append(1, after[:-1]), _to_scipy_distribution(fitted).sf(times)
        return float(max(abs(predicted - after).max(), abs(predicted - before).max()))

    @property
    def restricted_mean(self) -> float:
        """The integral of the Kaplan-Meier survival function up to the longest observed duration."""
        times, after = self._survival_curve
        return float(np.diff(times, prepend=0) @ np.append(1, after[:-1]))

    @property
    def tail_share(self) -> float:
        """The share of the total duration in the longest 1%. It is 5.6% for an exponential distribution."""
        ordered = np.sort(np.append(self.uncensored, self.censored))
        return float(ordered[len(ordered) - len(ordered) // 100 :].sum() / ordered.sum())

    @cached_property
    def _survival_curve(self) -> tuple[FloatVector, FloatVector]:
        """The Kaplan-Meier estimate: the times, and the survival probability just after each."""
        curve = stats.ecdf(stats.CensoredData(self.uncensored, right=self.censored)).sf
        return curve.quantiles, curve.probabilities

    @cached_property
    def _positive_durations(self) -> tuple[FloatVector, FloatVector]:
        """Both samples, raised to half the smallest positive duration: 0 means below the log's resolution."""
        minimum = self.uncensored[self.uncensored > 0].min() / 2
        return np.maximum(self.uncensored, minimum), np.maximum(self.censored, minimum)

    def _fit_lognormal(self) -> DurationDistribution:
        uncensored, censored = map(np.log, self._positive_durations)
        mu, sigma = stats.norm.fit(stats.CensoredData(uncensored, right=censored))
        variance = min(sigma, _MAX_SIGMA) ** 2
        mean, cv = np.exp(mu + variance / 2), np.sqrt(np.expm1(variance))
        return DurationDistribution(distribution="lognormal", mean=float(mean), cv=float(cv))

    def _compute_log_likelihood(self, fitted: DurationDistribution) -> float:
        distribution, (uncensored, censored) = _to_scipy_distribution(fitted), self._positive_durations
        return float(distribution.logpdf(uncensored).sum() + distribution.logsf(censored).sum())


def _to_scipy_distribution(fitted: DurationDistribution) -> Any:
    if fitted.distribution == "exponential":
        return stats.expon(scale=fitted.mean)
    return stats.lognorm(fitted.sigma, scale=fitted.mean * np.exp(-(fitted.sigma**2) / 2))
