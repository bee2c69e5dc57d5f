"""The time bins of a run's time series. They depend only on the scenario and the run's length. Times are in ticks."""

import math

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario import Scenario
from sliceward.scenario.schema import SECONDS_PER_UNIT, TimeUnit

# A bin costs as much as 700 requests of a pool, and generated demand has less to show than a log.
_MAX_TRACE_BIN_COUNT, _MAX_GENERATED_BIN_COUNT = 80, 36
_RESOLVED_PERIOD_COUNT = 3
_MIN_REQUESTS_PER_BIN = 10
_MAX_WIDENING = 2  # the factor by which a bin may grow to cover a whole cycle
_RESOLUTION_SAMPLE_SIZE = 10_000
_CALENDAR_UNITS: tuple[TimeUnit, ...] = ("second", "minute", "hour", "day", "week")
_MAX_STEPS_AHEAD = 32
_TIME_AHEAD_QUANTILE = 0.99  # of the times from a logged reservation's arrival to its end
_TIME_AHEAD_MULTIPLE = 3  # of the mean of those times, for generated demand


def choose_bin_edges(scenario: Scenario, start: float, request_count: int) -> FloatVector:
    """Return the inner edges of the bins for `request_count` requests that arrive from the time `start` on.

    Edges are multiples of one width, and never split a window. Bins over many periods of the arrival rates
    would hide their variation, so unless there are outages to show, the last bin takes all but the first few.
    """
    if trace := scenario.trace:
        span, max_count = trace.arrival[-1] - start, _MAX_TRACE_BIN_COUNT
    else:
        time = request_count / float(scenario.mean_rates.sum())
        if scenario.period and not scenario.outages:
            time = min(time, _RESOLVED_PERIOD_COUNT * scenario.period)
        span, max_count = scenario.convert_to_ticks(time), _MAX_GENERATED_BIN_COUNT
        request_count = round(time * scenario.mean_rates.sum())
    if (count := min(request_count // _MIN_REQUESTS_PER_BIN, max_count)) < 2 or span <= 0:
        return np.zeros(0)
    width = _round_up(span / count, _choose_width_step(scenario, span / count))
    width = _round_up(width, scenario.convert_to_ticks(scenario.admission.window))
    first, last = math.floor(start / width + 0.5) + 1, math.floor((start + span) / width - 0.5)
    return width * np.arange(first, last + 1, dtype=float)  # no outer bin is under half a width


def _choose_width_step(scenario: Scenario, min_width: float) -> float:
    """Return the cycle of the demand, or the resolution of the log, with which other widths would alias; or 0."""
    cycles, resolution = [scenario.convert_to_ticks(scenario.period)], 0.0
    if trace := scenario.trace:
        ticks_per_second = scenario.ticks_per_unit / SECONDS_PER_UNIT[scenario.spec.time_unit]
        cycles = [float(ticks_per_second * SECONDS_PER_UNIT[unit]) for unit in _CALENDAR_UNITS]
        gaps = np.diff(trace.arrival[trace.training_count :][:_RESOLUTION_SAMPLE_SIZE])
        resolution = float(gaps[gaps > 0].min()) if gaps.any() else 0.0
    return max([resolution, *(cycle for cycle in cycles if cycle <= _MAX_WIDENING * min_width)])


def choose_times_ahead(scenario: Scenario) -> FloatVector:
    """Return evenly spaced offsets from the present, from 0 to where nearly all reservations have ended."""
    if trace := scenario.trace:
        ends = (trace.get_starts() - trace.arrival + trace.duration)[trace.get_starts() > trace.arrival]
        horizon = float(np.quantile(ends, _TIME_AHEAD_QUANTILE)) if len(ends) else 0.0
    else:
        ends = (scenario.mean_lead_times + scenario.mean_durations)[scenario.mean_lead_times > 0]
        horizon = scenario.convert_to_ticks(_TIME_AHEAD_MULTIPLE * float(ends.max(initial=0)))
    step = _round_up(horizon / _MAX_STEPS_AHEAD, _choose_width_step(scenario, horizon / _MAX_STEPS_AHEAD))
    return step * np.arange(math.ceil(horizon / step) + 1, dtype=float) if step else np.zeros(1)


def _round_up(value: float, step: float) -> float:
    return math.ceil(value / step) * step if step else value
