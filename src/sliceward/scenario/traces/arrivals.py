"""Detect whether a log's arrivals are date-times, Unix timestamps or numbers in the scenario's time unit."""

import re
from collections.abc import Sequence

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario.schema import TimeUnit, TraceUnit
from sliceward.scenario.traces.cells import CellReader
from sliceward.scenario.traces.ticks import get_unit_seconds

_DATE = r"(?i)\d[-/. ] ?\d\d?[-/. ]+\d|\d{8}[T _-]\d\d|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_YEAR, _MONTH, _DAY = r"(19[7-9]\d|20\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_TIME = r"([01]\d|2[0-3])([0-5]\d([0-5]\d(\.\d+|\d{3})?)?)?Z?"
_COMPACT_DATE = rf"^({_YEAR}{_MONTH}{_DAY}({_TIME})?|({_DAY}{_MONTH}|{_MONTH}{_DAY}){_YEAR})(\.0)?$"
_DATE_AS_NUMBER = rf"^{_YEAR}{_MONTH}({_DAY}|\d{{6}}|\d{{8}})$"  # written as 20,260,131 or 2.02601E+13
_UNIX_UNITS: tuple[TraceUnit, ...] = ("second", "millisecond", "microsecond")
_MIN_UNIX_TIME, _MAX_UNIX_TIME = 631_152_000, 4_102_444_800  # the years 1990 and 2100, in seconds
_MIN_SERIAL_DATE, _MAX_SERIAL_DATE = 36_526, 54_789  # the years 2000 and 2050
_SAMPLE_SIZE = 1000


def has_datetime_arrivals(cells: CellReader, notes: list[str]) -> bool:
    """Return whether most of the first arrivals are date-times, so that a malformed one is reported as a date."""
    texts = cells.get_head_texts("arrival")
    if _is_majority_match(_DATE, texts):
        return True
    if not _is_majority_match(_COMPACT_DATE, texts):
        return False
    if cells.settings.date_order:
        return True
    if cells.settings.time_unit:
        notes.append(
            f"The trace's arrivals were read as {cells.settings.time_unit}s, as trace.time_unit specifies. "
            f"If {texts[0]} is a date, set trace.date_order too."
        )
        return False
    if _is_majority_match(r"^\d{10}$", texts):
        options = '"ymd" for a date and an hour, or trace.time_unit to "second" for a Unix timestamp'
        cells.raise_cell_error(0, "arrival", f"{texts[0]!r} is ambiguous; set trace.date_order to {options}")
    return True


def infer_time_unit(
    cells: CellReader, arrival: FloatVector, default: TimeUnit, notes: list[str]
) -> TraceUnit:
    """Return the unit of numeric arrivals when `trace.time_unit` is unset: a Unix timestamp's, or `default`.

    Raise InputError if the values may be dates that a spreadsheet converted to numbers.
    """
    sample = np.sort(arrival[:: len(arrival) // _SAMPLE_SIZE + 1])
    median = sample[len(sample) // 2]  # robust to an outlier such as 0
    for unit in _UNIX_UNITS:
        if unit != default and is_unix_time(median, unit):
            if "duration" in cells.columns:
                message = (
                    f"is a Unix timestamp, so durations may be in {unit}s or {default}s; set trace.time_unit "
                    f'to "{unit}" for the first, or write the arrivals as date-times for the second'
                )
                cells.reject_values(arrival == median, "arrival", message)
            notes.append(f"The trace's times were read as Unix timestamps, in {unit}s.")
            return unit
    if _is_majority_match(_DATE_AS_NUMBER, [f"{value:.16g}" for value in sample]):
        hint = f'write only its digits, or set trace.time_unit to "{default}" if it is a number'
        cells.reject_values(arrival == median, "arrival", f"may be a date formatted as a number; {hint}")
    if default != "day" and arrival.min() >= _MIN_SERIAL_DATE and arrival.max() <= _MAX_SERIAL_DATE:
        message = (
            "may be a spreadsheet's serial date; if so, format the column as dates or set trace.time_unit "
            f'to "day" (for durations too), and if not, set it to "{default}"'
        )
        cells.raise_cell_error(0, "arrival", f"{cells.get_text(0, 'arrival')!r} {message}")
    return default


def is_unix_time(time: float, unit: TraceUnit) -> bool:
    return unit in _UNIX_UNITS and _MIN_UNIX_TIME <= time * float(get_unit_seconds(unit)) <= _MAX_UNIX_TIME


def _is_majority_match(pattern: str, texts: Sequence[str]) -> bool:
    return 2 * sum(bool(re.search(pattern, text)) for text in texts) > len(texts)
