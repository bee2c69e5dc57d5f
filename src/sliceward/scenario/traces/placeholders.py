"""Placeholder ends: dates far in the future, which databases write for "no end yet"."""

import numpy as np

from sliceward.scenario.schema import TraceUnit
from sliceward.scenario.trace import RequestStatus
from sliceward.scenario.traces.rows import ParsedRows
from sliceward.scenario.traces.ticks import get_unit_seconds

_PLACEHOLDER_YEARS = 20  # after the latest arrival, or after the row's start if that is later
_SHARED_PLACEHOLDER_YEARS = 10  # for an end that several rows share, such as 2038-01-19 in 32-bit Unix time
_YEAR_SECONDS = 12 * get_unit_seconds("month")


def clear_placeholder_ends(rows: ParsedRows, unit: TraceUnit, notes: list[str]) -> None:
    """Set placeholder ends, and durations computed from them, to NaN. Numeric times are in `unit`."""
    if (end := rows.numbers.get("end")) is None:
        return
    year = float(_YEAR_SECONDS / get_unit_seconds("microsecond" if rows.has_datetimes else unit))
    latest, span = np.maximum(rows.start, rows.numbers["arrival"].max()), np.ptp(rows.numbers["arrival"])
    # A slice may last as long as the log, even if that spans centuries.
    is_placeholder = end > latest + max(_SHARED_PLACEHOLDER_YEARS * year, span)
    late_ends, latest = end[is_placeholder], latest[is_placeholder]
    _, inverse, counts = np.unique(late_ends, return_inverse=True, return_counts=True)
    is_shared = counts[inverse] > 1
    is_placeholder[is_placeholder.nonzero()] = is_shared | (late_ends > latest + _PLACEHOLDER_YEARS * year)
    if not is_placeholder.any():
        return
    if "status" in rows.labels and "duration" not in rows.numbers:
        message = "is a placeholder for no end, but the status is 'ended'; correct one of them"
        is_ended = rows.labels["status"] == RequestStatus.ENDED
        rows.cells.reject_values(is_placeholder & is_ended, "end", message)
    end[is_placeholder] = np.nan
    if (duration := rows.numbers.get("duration")) is not None:
        max_duration = float(_SHARED_PLACEHOLDER_YEARS * _YEAR_SECONDS / get_unit_seconds(unit))
        duration[is_placeholder & (duration > max_duration)] = np.nan
    notes.append(
        f"Ends far after the trace's latest arrival were read as no end: {is_placeholder.sum():,}, such as "
        f"{rows.cells.get_text(int(is_placeholder.argmax()), 'end')}. If they are real, log only durations."
    )
