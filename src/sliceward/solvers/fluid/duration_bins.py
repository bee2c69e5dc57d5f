"""A class's requests, split into the duration bins between which a policy can distinguish."""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.scenario.distributions import DurationDistribution
from sliceward.scenario.limits import MAX_CLASSES
from sliceward.solvers.fluid.durations import AdmissibleDuration

_BIN_COUNT = 200
_SUMMED_WINDOW_COUNT = 100_000  # beyond these, the holding time is not rounded up to a window


@lru_cache(maxsize=MAX_CLASSES)
def compute_duration_bins(duration: AdmissibleDuration, window: float, is_revealed: bool) -> FloatMatrix:
    """Return a row of (share of requests, active time, holding time) for each bin, per request of the class.

    The holding time is the active time rounded up to a multiple of `window`, if that is not 0.
    """
    if not is_revealed:
        return np.array([[1.0, duration.mean, _compute_mean_holding_time(duration, window)]])

    # Each interval's probability mass moves to its two edges, preserving its mean. This can only help a policy
    # that selects by duration, so the bound stays valid, and its error is of second order.
    quantiles = np.minimum(_compute_quantiles(duration.distribution), duration.maximum)
    edges = np.concatenate([quantiles, window * np.arange(1, _BIN_COUNT + 1)], dtype=float)
    edges = np.unique(edges[edges <= quantiles.max()])
    low, high, (survival, excess) = edges[:-1], edges[1:], duration.compute_tail(edges)
    mass = -np.diff(survival)
    mass_at_high = np.clip(-np.diff(excess) / (high - low) - survival[1:], 0, mass)
    shares = np.concatenate([mass - mass_at_high, mass_at_high])
    active_times = holding_times = np.concatenate([low, high])
    if window:
        rounded = np.ceil((low + high) / 2 / window) * window
        holding_times = np.where(np.tile(high <= _BIN_COUNT * window, 2), np.tile(rounded, 2), active_times)
    # The tail is two bins: requests that end at the last edge, and their time beyond it.
    tail = [[survival[-1], *[survival[-1] * edges[-1]] * 2], [0.0, excess[-1], excess[-1]]]
    return np.vstack([np.column_stack([shares, shares * active_times, shares * holding_times]), tail])


def _compute_mean_holding_time(duration: AdmissibleDuration, window: float) -> float:
    """Return E[ceil(duration / window)] * window: resources can be reallocated only at the end of a window."""
    if not window:
        return duration.mean
    if duration.is_fixed:
        return float(np.ceil(duration.mean / window * (1 - 1e-12)) * window)
    window_ends = np.linspace(0, window * _SUMMED_WINDOW_COUNT, _SUMMED_WINDOW_COUNT + 1)
    survival, excess = duration.compute_tail(window_ends)
    return float(window * survival[:-1].sum() + excess[-1])


def _compute_quantiles(duration: DurationDistribution) -> FloatVector:
    """Return quantiles at evenly spaced probabilities, and at geometrically spaced ones in both tails."""
    upper_tail = np.geomspace(0.01, 1e-7, _BIN_COUNT // 4)[1:]
    lower_tail = 1 - np.geomspace(1e-6, 0.004, _BIN_COUNT // 4)
    survival = np.concatenate([np.linspace(1, 0.01, _BIN_COUNT), upper_tail, lower_tail])
    if duration.distribution == "exponential":
        return np.asarray(duration.mean * np.abs(np.log(survival)))
    return np.asarray(duration.mean * np.exp(duration.sigma * (-ndtri(survival) - duration.sigma / 2)))
