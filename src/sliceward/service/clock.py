"""The service's tick: one microsecond since the Unix epoch, as in a trace of date-times, so that ties are the same."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from sliceward.scenario import Scenario
from sliceward.scenario.schema import SECONDS_PER_UNIT

Clock = Callable[[], float]
SECOND = 10**6
_EPOCH = datetime.fromtimestamp(0, UTC)


def read_wall_clock() -> float:
    return float(time.time_ns() // 1000)


def get_ticks_per_unit(scenario: Scenario) -> int:
    return SECONDS_PER_UNIT[scenario.spec.time_unit] * SECOND


def convert_to_ticks(timestamp: datetime) -> float:
    return float((timestamp - _EPOCH) // timedelta(microseconds=1))


def convert_duration(duration: float, ticks_per_unit: int) -> float:
    """Return a `duration` in time units as a whole, positive number of ticks."""
    return float(max(round(duration * ticks_per_unit), 1))


@lru_cache(maxsize=16)  # the requests of one batch share their timestamps
def format_timestamp(ticks: float) -> str:
    timestamp = _EPOCH + timedelta(microseconds=ticks)
    return timestamp.isoformat(timespec="microseconds").replace("+00:00", "Z")


def format_optional_timestamp(ticks: float | None) -> str | None:
    return None if ticks is None else format_timestamp(ticks)
