"""Convert times to integer ticks, so that times that are equal in the file compare equal as floats."""

import math
from fractions import Fraction

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario.schema import SECONDS_PER_UNIT, ScenarioSpec, TraceUnit

_MAX_TICK = 2 * 10**15  # up to this value, float64 rounding errors stay under half a tick
_MAX_DECIMAL_PLACES = 100  # keeps the longest duration finite in ticks, however small the arrivals are
_UNIT_SECONDS: dict[str, Fraction] = {unit: Fraction(seconds) for unit, seconds in SECONDS_PER_UNIT.items()}
_UNIT_SECONDS |= {"microsecond": Fraction(1, 10**6), "millisecond": Fraction(1, 10**3)}


class TickConverter:
    """For date-times a tick is a microsecond. Otherwise it is the smallest that keeps `max_time` within _MAX_TICK."""

    def __init__(self, max_time: float, is_datetime: bool, unit: TraceUnit, spec: ScenarioSpec) -> None:
        unit_ratio = get_unit_seconds(spec.time_unit) / get_unit_seconds(unit)
        window = Fraction(str(spec.admission.window)) * unit_ratio
        if is_datetime:
            scale = get_unit_seconds(unit) * 10**6
        else:
            # The window must be an integer number of ticks too, and an hour is not a finite decimal in days.
            factor = _get_nondecimal_factor(window)
            scale = factor * _choose_decimal_scale(factor * max_time)
        self._is_datetime, self._ticks_per_trace_unit = is_datetime, scale
        self.ticks_per_scenario_unit = scale * unit_ratio
        self.window_ticks = float(scale * window)

    def convert_time(self, time: FloatVector) -> FloatVector:
        return time if self._is_datetime else self._scale_in_place(time.copy())

    def compute_end(self, start: FloatVector, duration: FloatVector) -> FloatVector:
        """Return `start + duration` in ticks, rounded once. Both are as parsed from the file."""
        if self._is_datetime:
            return start + self._scale_in_place(duration.copy())
        return self._scale_in_place(start + duration)

    def _scale_in_place(self, time: FloatVector) -> FloatVector:
        time *= float(self._ticks_per_trace_unit.numerator)
        time /= float(self._ticks_per_trace_unit.denominator)  # 1000 is exact as a float, unlike 0.001
        return np.rint(time, out=time)


def get_unit_seconds(unit: TraceUnit) -> Fraction:
    return _UNIT_SECONDS[unit]


def _get_nondecimal_factor(number: Fraction) -> int:
    """Return the smallest integer whose product with `number` is a finite decimal."""
    return Fraction(number * 10 ** number.denominator.bit_length()).denominator


def _choose_decimal_scale(max_time: float) -> Fraction:
    """Return the largest power of ten whose product with `max_time` is at most _MAX_TICK."""
    max_scale = _MAX_TICK / Fraction(repr(max_time or 1.0))
    exponent = len(str(math.floor(max_scale * 1000))) - 4  # floor(log10), down to -3 for limits.MAX_NUMBER
    return Fraction(10) ** min(exponent, _MAX_DECIMAL_PLACES)
