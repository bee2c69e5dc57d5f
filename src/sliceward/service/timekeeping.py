"""Service time: a monotonic clock plus an offset, so that no step of the wall clock changes a duration."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median_low
from typing import Self
from uuid import uuid4

from sliceward.service.clock import SECOND, Clock, read_wall_clock

SKEW_TOLERANCE = 2 * SECOND
REPORT_DELAY = 5 * SECOND  # a skew that lasts this long is reported
STEP_DELAY = 15 * 60 * SECOND  # after this long, service time is stepped to the wall clock
_log = logging.getLogger("sliceward")


def read_uptime() -> float:
    """Return monotonic microseconds, including suspends, which Linux counts only in CLOCK_BOOTTIME."""
    clock_id = getattr(time, "CLOCK_BOOTTIME", getattr(time, "CLOCK_MONOTONIC", None))
    return float((time.monotonic_ns() if clock_id is None else time.clock_gettime_ns(clock_id)) // 1000)


def read_boot_id() -> str:
    """Identify the origin of `read_uptime`. Without a boot id, every start counts as a reboot."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return uuid4().hex


@dataclass(frozen=True)
class TimeSource:
    wall_clock: Clock = read_wall_clock
    uptime: Clock = read_uptime
    boot_id: str = field(default_factory=read_boot_id)
    sleep: Callable[[float], None] = time.sleep

    @classmethod
    def from_simulated_clock(cls, clock: Clock) -> Self:
        """Treat every change of `clock` as elapsed time."""
        return cls(clock, clock, "simulated", lambda seconds: None)


@dataclass(frozen=True)
class ClockState:
    """Stored in the ledger, so that a restart continues the same service time."""

    boot_id: str
    offset: float  # service time minus uptime
    skew: float = 0.0  # wall clock minus service time, while that is reported; otherwise 0


class ServiceClock:
    def __init__(self, source: TimeSource) -> None:
        self.source, self.state = source, ClockState(source.boot_id, 0.0)
        self._skew_start: float | None = None  # the uptime when the current skew was first measured
        self._is_first_check = True

    def read_time(self) -> float:
        return self.source.uptime() + self.state.offset

    def restore_state(self, stored: ClockState | None, stored_time: float, has_open_slices: bool) -> None:
        """Continue from the ledger's clock state, and never from before `stored_time`."""
        source = self.source
        if stored and stored.boot_id == source.boot_id and source.uptime() + stored.offset >= stored_time:
            self.state = stored
            return
        # Only the wall clock can measure downtime across a reboot. An overestimate would end slices early.
        offset = self._measure_stable_offset() if has_open_slices else self._measure_wall_offset()
        offset -= max(stored.skew, 0) if stored else 0
        self.state = ClockState(source.boot_id, max(offset, stored_time - source.uptime()))

    def check_skew(self) -> float:
        """Compare service time with the wall clock. Return the step applied to service time, usually 0."""
        uptime, skew = self.source.uptime(), self._measure_wall_offset() - self.state.offset
        is_first_check, self._is_first_check = self._is_first_check, False
        if abs(skew) <= SKEW_TOLERANCE:
            if self.state.skew:
                _log.warning("The wall clock agrees with the ledger's time again.")
                self.state = replace(self.state, skew=0.0)
            self._skew_start = None
            return 0.0
        if self._skew_start is None:
            self._skew_start = uptime
        if uptime - self._skew_start >= STEP_DELAY:
            _log.warning("%s The ledger's time is stepped to it; durations are kept.", describe_skew(skew))
            self.state = ClockState(self.source.boot_id, self.state.offset + skew)
            return skew
        has_changed = not math.isclose(skew, self.state.skew, abs_tol=SKEW_TOLERANCE)
        # A skew that is present at the start is of unknown age, so it is reported without delay.
        if is_first_check or (has_changed and uptime - self._skew_start >= REPORT_DELAY):
            _log.warning("%s Slices keep their durations. Check the machine's clock.", describe_skew(skew))
            self.state = replace(self.state, skew=skew)
        return 0.0

    def _measure_stable_offset(self) -> float:
        """Take the majority of up to three readings. A step shorter than REPORT_DELAY affects at most one."""
        offsets = [self._measure_wall_offset()]
        for _ in range(2):
            self.source.sleep(REPORT_DELAY / SECOND)
            offsets.append(self._measure_wall_offset())
            if abs(offsets[-1] - offsets[-2]) <= SKEW_TOLERANCE:
                break
        return median_low(offsets)

    def _measure_wall_offset(self) -> float:
        return self.source.wall_clock() - self.source.uptime()


def describe_skew(skew: float) -> str:
    direction = "ahead of" if skew > 0 else "behind"
    return f"The wall clock is {abs(skew) / SECOND:,.0f} s {direction} the ledger's time."
