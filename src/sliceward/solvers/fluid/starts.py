"""The rate at which a class's slices start, over one period: its arrival rate, delayed by its lead time.

Times here are in periods. Each result sums to the mean rate.
"""

from functools import lru_cache

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario.distributions import ArrivalRate, DurationDistribution
from sliceward.solvers.fluid.durations import compute_tail

_LEAD_TIME_COUNT = 1_024  # per period: the values to which a random lead time is rounded
_SUMMED_PERIOD_COUNT = 100  # a longer lead time ends anywhere in the period


def distribute_starts(
    rate: ArrivalRate, lead_time: DurationDistribution | None, period: float, phase_count: int
) -> FloatVector:
    """Return the mean over the period of the rate of starts times each phase's triangular weight."""
    _, integral = _integrate_rate(rate, lead_time, period, np.arange(-1, phase_count + 1) / phase_count)
    return _remove_rounding_errors(rate, rate.mean + np.diff(integral, 2) * phase_count**2)


def distribute_rounded_starts(
    rate: ArrivalRate, lead_time: DurationDistribution | None, period: float, start_count: int
) -> FloatVector:
    """Return the rate of the starts that are rounded up to each multiple of `period` / `start_count`, from 0."""
    integral, _ = _integrate_rate(rate, lead_time, period, np.arange(-1, start_count) / start_count)
    return _remove_rounding_errors(rate, rate.mean + np.diff(integral) * start_count)


def _remove_rounding_errors(rate: ArrivalRate, rates: FloatVector) -> FloatVector:
    return np.asarray(np.where(rates > 1e-9 * rate.mean, rates, 0) / len(rates))


def _integrate_rate(
    rate: ArrivalRate, lead_time: DurationDistribution | None, period: float, times: FloatVector
) -> tuple[FloatVector, FloatVector]:
    """Return the first and the second integral, both periodic, of the rate of starts less its mean."""
    if rate.is_constant:
        return np.zeros(len(times)), np.zeros(len(times))
    step_length, slopes = rate.period / period / len(rate.rates), np.array(rate.rates) - rate.mean
    first = np.append(0, np.cumsum(slopes)) * step_length
    first -= first[:-1].mean()
    second = np.append(0, np.cumsum(first[:-1] + first[1:])) * step_length / 2
    lead_times, weights = _wrap_lead_time(lead_time, period)
    index, offset = np.divmod(times[:, None] - lead_times, step_length)
    index = (index % len(slopes)).astype(int)
    return (
        (first[index] + slopes[index] * offset) @ weights,
        (second[index] + first[index] * offset + slopes[index] * offset**2 / 2) @ weights,
    )


@lru_cache(maxsize=16)
def _wrap_lead_time(lead_time: DurationDistribution | None, period: float) -> tuple[FloatVector, FloatVector]:
    """Return the values of the lead time modulo the period, and their probabilities. Rounding preserves its mean."""
    if not lead_time or lead_time.distribution == "fixed":
        return np.array([lead_time.mean / period % 1 if lead_time else 0.0]), np.ones(1)
    step = period / _LEAD_TIME_COUNT
    _, excess = compute_tail(lead_time, np.arange(_LEAD_TIME_COUNT * _SUMMED_PERIOD_COUNT + 1.0) * step)
    weights = np.diff(np.diff(excess) / step, prepend=-1).reshape(-1, _LEAD_TIME_COUNT).sum(axis=0)
    return np.arange(_LEAD_TIME_COUNT) / _LEAD_TIME_COUNT, weights + (1 - weights.sum()) / _LEAD_TIME_COUNT
