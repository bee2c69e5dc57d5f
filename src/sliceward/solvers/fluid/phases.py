"""Periodic demand on a grid: slices start at its points, the phases, and capacity constrains longer intervals.

A slice that starts between two phases is split between them, in proportion to its distance from each. That can only
help a policy, as it is charged no more than its true expected occupancy of each interval.
"""

import math
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.scenario import Scenario
from sliceward.solvers.fluid.class_models import build_class_models
from sliceward.solvers.fluid.durations import AdmissibleDuration
from sliceward.solvers.fluid.starts import distribute_rounded_starts, distribute_starts

_MAX_INTERVALS = 48
_MIN_PHASES_PER_INTERVAL, _MAX_PHASES_PER_INTERVAL = 4, 16
_MAX_ROUNDED_STARTS = 2_000  # in one period. A finer `start_interval` gets no phases
_SUMMED_PERIOD_COUNT = 200  # the time that a slice lasts beyond these is charged to no interval


class Phases(NamedTuple):
    rates: FloatMatrix  # class x phase: requests per time unit of the whole period
    # (class, phase) x interval: mean active slices in the interval, per mean active slice over the whole period
    occupancy: FloatMatrix


def create_constant_phases(scenario: Scenario) -> Phases:
    return Phases(scenario.mean_rates[:, None], np.ones((len(scenario.classes), 1)))


def list_periods(scenario: Scenario) -> list[float]:
    """Return the periods of the arrival rates that vary, and each `start_interval`."""
    periods = [rate.period for rate in scenario.arrival_rates if not rate.is_constant]
    return periods + [c.start_interval for c in scenario.classes.values() if c.start_interval]


def build_periodic_phases(
    scenario: Scenario, max_phase_count: int, is_approximate: bool = False
) -> Phases | None:
    """Return None if the starts have no common period, or if the grid would be too coarse.

    A window would change the occupancy, and a fee makes a policy prefer the shorter of revealed durations. So those
    give None too, unless `is_approximate`.
    """
    periods, models, classes = list_periods(scenario), build_class_models(scenario), scenario.classes.values()
    changes_occupancy = scenario.admission.window or models.fees[models.is_revealed].any()
    if not periods or (changes_occupancy and not is_approximate):
        return None
    period = max(periods)
    repeats = period / np.array(periods)
    start_counts = [round(period / c.start_interval) if c.start_interval else 0 for c in classes]
    if (
        not np.allclose(repeats, repeats.round(), rtol=1e-12, atol=0)
        or max(start_counts) > _MAX_ROUNDED_STARTS
    ):
        return None
    interval_count = min(max_phase_count // _MIN_PHASES_PER_INTERVAL, _MAX_INTERVALS)
    varying = [rate for rate in scenario.arrival_rates if not rate.is_constant]
    step_counts = (len(rate.rates) * round(period / rate.period) for rate in varying)
    step_count = math.lcm(*step_counts, *filter(None, start_counts))
    # Align the intervals with the steps of the rates.
    interval_count -= interval_count % step_count if step_count <= interval_count else 0
    if interval_count < 2:
        return None
    phase_count = interval_count * min(max_phase_count // interval_count, _MAX_PHASES_PER_INTERVAL)
    grid = _Grid(period, phase_count, interval_count)
    is_divisible = (models.can_end_early | models.is_revealed) & (not is_approximate)
    rates, occupancy = (
        np.zeros((len(classes), phase_count)),
        np.zeros((len(classes), phase_count, interval_count)),
    )
    for index, (spec, rate) in enumerate(zip(classes, scenario.arrival_rates, strict=True)):
        if start_counts[index]:
            starts = distribute_rounded_starts(rate, spec.lead_time, period, start_counts[index])
            phases = _assign_rounded_starts(starts, models.durations[index], grid)
        else:
            starts = distribute_starts(rate, spec.lead_time, period, phase_count)
            phases = starts, _compute_occupancy(models.durations[index], *grid)
        class_rates, class_occupancy = _divide_by_interval(*phases) if is_divisible[index] else phases
        rates[index, : len(class_rates)], occupancy[index, : len(class_rates)] = class_rates, class_occupancy
    return Phases(rates, occupancy.reshape(-1, interval_count))


class _Grid(NamedTuple):
    period: float
    phase_count: int
    interval_count: int


def _assign_rounded_starts(
    rates: FloatVector, duration: AdmissibleDuration, grid: _Grid
) -> tuple[FloatVector, FloatMatrix]:
    """Return one class's phases for evenly spaced starts. If they are few, each has its exact occupancy."""
    (period, phase_count, interval_count), starts = grid, np.arange(len(rates)) / len(rates)
    if len(rates) > phase_count:
        offset, phase = np.modf(starts * phase_count)
        phases = np.append(phase, (phase + 1) % phase_count).astype(int)
        split_rates = np.bincount(phases, np.append(rates * (1 - offset), rates * offset)).astype(float)
        return split_rates, _compute_occupancy(duration, *grid)
    edges = np.arange(_SUMMED_PERIOD_COUNT * interval_count + 1) / interval_count
    _, excess = duration.compute_tail(np.maximum(edges - starts[:, None], 0) * period)
    active_times = np.maximum(-np.diff(excess), 0).reshape(len(rates), -1, interval_count).sum(axis=1)
    return rates, active_times * interval_count / duration.mean


def _divide_by_interval(rates: FloatVector, occupancy: FloatMatrix) -> tuple[FloatVector, FloatMatrix]:
    """Return one class's phases if its load in each interval is admitted separately. The last is the uncharged load.

    That covers any early end and any selection by duration, provided that the class earns at most in proportion to
    the time that it is served. It does with no fee, and with a fixed or a hidden exponential duration.
    """
    interval_count = occupancy.shape[1]
    by_interval = rates @ occupancy / interval_count
    uncharged = max(rates.sum() - by_interval.sum(), 0)
    return np.append(by_interval, uncharged), interval_count * np.eye(interval_count + 1, interval_count)


def _compute_occupancy(
    duration: AdmissibleDuration, period: float, phase_count: int, interval_count: int
) -> FloatMatrix:
    """Return phase x interval: values whose linear interpolation is at most the occupancy at any start time.

    A slice that starts u before an interval of length w is active in it for E(u) - E(u + w) on average, where E(u)
    is the mean time that it lasts beyond max(u, 0). Between two phases E is convex, so a tangent bounds the first
    term from below, and the chord bounds the second from above.
    """
    step, width = period / phase_count, phase_count // interval_count
    # u is from this many steps to one more.
    lags = np.arange(-width, phase_count * _SUMMED_PERIOD_COUNT - width)
    survival, excess = duration.compute_tail(np.maximum(lags + 0.5, 0) * step)
    slope = np.where(lags < 0, 0, survival * step / 2)
    _, excess_at_end = duration.compute_tail(np.arange(len(lags) + 1.0) * step)
    near, far = excess + slope - excess_at_end[:-1], excess - slope - excess_at_end[1:]
    is_negative = np.minimum(near, far) < 0  # then 0 is the better bound, and keeps prices nonnegative
    near, far = (np.where(is_negative, 0, end).reshape(-1, phase_count).sum(axis=0) for end in (near, far))
    by_lag = np.minimum(near, np.roll(far, 1))
    lag_index = (np.arange(interval_count) + 1) * width - np.arange(phase_count)[:, None]
    return np.asarray(by_lag[lag_index % phase_count] * interval_count / duration.mean)
