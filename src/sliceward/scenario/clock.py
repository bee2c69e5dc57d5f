"""Exact time arithmetic: times that are equal as written must compare equal as ticks."""

import math
from collections.abc import Iterable
from fractions import Fraction

from sliceward.arrays import FloatVector

_MAX_DENOMINATOR = 100_000  # covers a second as a fraction of a day
_MAX_SUBDIVISION = 10**6  # so that 10^9 of the first interval still count exactly as floats


def convert_to_fraction(time: float) -> Fraction:
    """Return the number that `time` stands for: 1/10 for 0.1, and 1/3 for 0.3333333333333333."""
    fraction = Fraction(time).limit_denominator(_MAX_DENOMINATOR)
    return fraction if float(fraction) == time and not fraction.is_integer() else Fraction(str(time))


def choose_tick(intervals: Iterable[float]) -> Fraction:
    """Return the greatest common divisor of the nonzero `intervals`, or 1 if there are none.

    An interval that would divide the first into over _MAX_SUBDIVISION ticks is skipped.
    """
    first, *others = [convert_to_fraction(interval) for interval in intervals if interval] or [Fraction(1)]
    subdivision = 1
    for interval in others:
        if (candidate := math.lcm(subdivision, (interval / first).denominator)) <= _MAX_SUBDIVISION:
            subdivision = candidate
    return first / subdivision


def compute_decision_time[Time: (float, FloatVector)](arrival: Time, window: float) -> Time:
    """Return the end of each arrival's window, or `arrival` if `window` is 0. All are in ticks."""
    return (arrival // window + 1) * window if window else arrival
