"""Fit a class's `lead_time` and `start_interval` by maximum likelihood, with rounded starts interval-censored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, special

from sliceward.arrays import FloatVector, IntVector
from sliceward.experiments.fitting.durations import FIXED_TOLERANCE
from sliceward.experiments.fitting.sizes import round_significant
from sliceward.scenario import Scenario
from sliceward.scenario.clock import compute_decision_time
from sliceward.scenario.distributions import DurationDistribution
from sliceward.scenario.trace import Trace

_MAX_SAMPLE_SIZE = 20_000  # a larger class is subsampled, to bound the run time
_MIN_DISTINCT_STARTS = 10  # fewer may share a divisor by chance
_MIN_RELATIVE_INTERVAL = 0.01  # of the mean lead time or duration; a finer grid is only the log's resolution
_MAX_IMMEDIATE_SHARE = 0.1  # a larger one is a shortfall
_LOG_SIGMA_RANGE = np.log([0.001, 4])


@dataclass(frozen=True, eq=False)
class LeadTimeFit:
    """Times are in the scenario's unit. Each lead time before rounding lies in (`lower`, `upper`]."""

    lower: FloatVector
    upper: FloatVector
    start_interval: float  # 0 if the starts lie on no grid
    immediate_share: float  # of the class's rows; they are not in the sample

    @cached_property
    def distribution(self) -> DurationDistribution | None:
        """A constant if one fits every row, or None if that is 0; else exponential or lognormal, by BIC."""
        lower, upper = self.lower.max(initial=0), self.upper.min(initial=np.inf)
        if lower == 0:
            return None
        if lower < upper:
            values = (round_significant((lower + upper) / 2, digits) for digits in range(1, 18))
            mean = next((value for value in values if lower < value <= upper), upper)
            return DurationDistribution(distribution="fixed", mean=float(mean))
        exponential = self._maximize_likelihood(_compute_exponential_survival)
        lognormal = self._maximize_likelihood(_compute_lognormal_survival, 0.0)
        if exponential.fun - lognormal.fun <= np.log(len(self.upper)) / 2:
            return DurationDistribution(mean=float(np.exp(exponential.x[0])))
        log_mean, sigma = lognormal.x[0], np.exp(lognormal.x[1])
        return DurationDistribution(
            distribution="lognormal", mean=float(np.exp(log_mean)), cv=float(np.sqrt(np.expm1(sigma**2)))
        )

    def _maximize_likelihood(
        self, compute_survival: Callable[..., FloatVector], *initial_shape: float
    ) -> Any:
        """Return SciPy's result: `fun` is the negative log-likelihood, and `x` the log of the mean and the shape.

        The mean is constrained to what the sample allows, since a lognormal's tail would inflate it.
        """
        with np.errstate(divide="ignore"):
            log_times = np.log([self.lower, self.upper])

        def compute_loss(parameters: FloatVector) -> float:
            above_lower, above_upper = compute_survival(log_times, *parameters)
            return -float(np.log(np.maximum(above_lower - above_upper, 1e-300)).sum())

        bounds = [np.log([self.lower.mean(), self.upper.mean()]), *(_LOG_SIGMA_RANGE for _ in initial_shape)]
        initial = np.array([bounds[0].mean(), *initial_shape])
        options = {
            "initial_simplex": initial + np.eye(len(initial) + 1, len(initial)) * np.ptp(bounds, axis=1) / 4
        }
        return optimize.minimize(compute_loss, initial, method="Nelder-Mead", bounds=bounds, options=options)

    def iterate_shortfalls(self) -> Iterator[str]:
        if not len(self.upper):
            if self.immediate_share < 1:
                yield f"{1 - self.immediate_share:.1%} of the requests are reservations, but the fit has none"
        elif self.immediate_share > _MAX_IMMEDIATE_SHARE:
            yield f"{self.immediate_share:.0%} of the requests start at once, but the fit has only reservations"


def fit_lead_times(scenario: Scenario, trace: Trace, rows: IntVector) -> LeadTimeFit:
    """Fit `rows` of `trace`. A class has one distribution, so it has none if most rows start on arrival."""
    arrival, start = trace.arrival[rows], trace.get_starts()[rows]
    is_reservation, ticks_per_unit = start > arrival, float(trace.ticks_per_unit)
    decision = compute_decision_time(arrival, scenario.convert_to_ticks(scenario.admission.window))
    is_sampled = np.maximum(start, decision) > arrival
    if not is_reservation.any() or is_sampled.mean() < 0.5:
        return LeadTimeFit(np.zeros(0), np.zeros(0), 0.0, 1 - float(is_reservation.sum()) / max(len(rows), 1))
    timescale = min((start - arrival)[is_reservation].mean(), trace.duration[rows].mean())
    interval = _find_interval(start[is_reservation], float(timescale))
    upper = np.maximum(start, decision) - arrival
    if interval:
        lower = np.where(start - interval >= decision, upper - interval, 0)
    else:
        lower = np.where(is_reservation, upper * (1 - FIXED_TOLERANCE / 2), 0)
        upper *= 1 + FIXED_TOLERANCE / 2
    sample = np.flatnonzero(is_sampled)[:: len(rows) // _MAX_SAMPLE_SIZE + 1]
    start_interval = float(interval / trace.ticks_per_unit)
    return LeadTimeFit(
        lower[sample] / ticks_per_unit,
        upper[sample] / ticks_per_unit,
        start_interval,
        1 - float(is_sampled.mean()),
    )


def _find_interval(starts: FloatVector, timescale: float) -> int:
    """Return the greatest common divisor of `starts` in ticks, or 0 if it is no evidence of a grid."""
    distinct_starts = np.unique(starts).astype(np.int64)
    interval = int(np.gcd.reduce(distinct_starts))
    is_evident = len(distinct_starts) >= _MIN_DISTINCT_STARTS
    return interval if is_evident and interval >= _MIN_RELATIVE_INTERVAL * timescale else 0


def _compute_exponential_survival(log_times: FloatVector, log_mean: float) -> FloatVector:
    return np.exp(-np.exp(log_times - log_mean))


def _compute_lognormal_survival(log_times: FloatVector, log_mean: float, log_sigma: float) -> FloatVector:
    sigma = np.exp(log_sigma)
    return np.asarray(special.ndtr((log_mean - log_times) / sigma - sigma / 2))
