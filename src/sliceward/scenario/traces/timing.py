"""Compute each request's arrival, start, duration and status, and impute the durations that the log lacks."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import FloatVector
from sliceward.scenario.clock import compute_decision_time
from sliceward.scenario.messages import add_note
from sliceward.scenario.trace import RequestStatus
from sliceward.scenario.traces.arrivals import infer_time_unit, is_unix_time
from sliceward.scenario.traces.column_parser import IGNORE_START_HINT, NULL_VALUES_HINT
from sliceward.scenario.traces.placeholders import clear_placeholder_ends
from sliceward.scenario.traces.rows import NO_STATUS, ParsedRows
from sliceward.scenario.traces.ticks import TickConverter

_IMPUTATION_SEED = 0  # fixed, so that a trace has the same requests in every run
_REJECTION_LATENCY_RATIO = 1 / 20  # of the median duration of a class's admitted requests


@dataclass(frozen=True, eq=False)
class RequestTiming:
    """Times are in ticks, and arrays are in the file's order."""

    ticks_per_unit: Fraction
    arrival: FloatVector
    start: FloatVector | None  # as `Trace.start`
    duration: FloatVector
    status: NDArray[np.int8]
    has_timestamps: bool


def compute_timing(rows: ParsedRows, notes: list[str]) -> RequestTiming:
    """Return a finite duration for every row, by the rules for each status in docs/traces.md."""
    cells, spec, arrival = rows.cells, rows.spec, rows.numbers["arrival"]
    cells.reject_rows(np.isnan(arrival), "arrival", "is empty; every request needs an arrival")
    unit = cells.settings.time_unit or spec.time_unit
    if not cells.settings.time_unit and not rows.has_datetimes:
        unit = infer_time_unit(cells, arrival, spec.time_unit, notes)
    converter = TickConverter(float(max(rows.start.max(), -arrival.min())), rows.has_datetimes, unit, spec)
    has_timestamps = rows.has_datetimes or is_unix_time(float(arrival[len(arrival) // 2]), unit)
    clear_placeholder_ends(rows, unit, notes)
    start = arrival = converter.convert_time(arrival)
    end = _compute_ends(rows, converter, notes)
    status, reserved_start = _infer_statuses(rows, end), None
    if "start" in rows.numbers:
        start = converter.convert_time(rows.start)
        _check_starts(rows, start, end, notes)
        if (is_reservation := start > compute_decision_time(arrival, converter.window_ticks)).any():
            reserved_start = np.where(is_reservation, start, arrival)
    if (is_active := status == RequestStatus.ACTIVE).any():
        # Not the latest end, or one row's end would extend the other rows.
        stop = np.maximum(start[is_active], arrival.max())
        if reserved_start is not None:  # a known end before the last reservation would free capacity for it
            may_be_known = np.not_equal(rows.labels.get("duration_known", 1), 0)
            stop[(np.isnan(end) & may_be_known)[is_active]] = start.max()
        end[is_active] = np.fmax(end[is_active], np.maximum(stop + 1, np.nextafter(stop, np.inf)))
        notes.append(f"{_format_subject(is_active.sum(), 'active')} kept running until the trace stops.")
    duration = np.subtract(end, start, out=end)
    timing = RequestTiming(
        converter.ticks_per_scenario_unit, arrival, reserved_start, duration, status, has_timestamps
    )
    if cells.settings.rejected_durations == "drawn":
        duration[status == RequestStatus.REJECTED] = np.nan
    elif cells.settings.rejected_durations is None:
        _clear_rejection_latencies(timing, rows, notes)
    if count := np.isnan(duration).sum():
        _impute_durations(timing, rows)
        notes.append(f"{_format_subject(count, 'rejected')} given a duration drawn from the same class.")
    return timing


def _compute_ends(rows: ParsedRows, converter: TickConverter, notes: list[str]) -> FloatVector:
    """Return the ends in ticks, with NaN where a row has neither an end nor a duration."""
    arrival, end, duration = rows.numbers["arrival"], rows.numbers.get("end"), rows.numbers.get("duration")
    if end is None:
        return converter.compute_end(rows.start, rows.numbers["duration"])
    rows.cells.reject_values(end < arrival, "end", f"is before the arrival{NULL_VALUES_HINT}")
    end = converter.convert_time(end)
    if duration is None:
        return end
    implied_end = converter.compute_end(rows.start, duration)
    if (abs(implied_end - end) > 1).any():
        notes.append("Where the trace's end and duration disagree, the end was used.")
    return np.where(np.isnan(end), implied_end, end)


def _check_starts(rows: ParsedRows, start: FloatVector, end: FloatVector, notes: list[str]) -> None:
    """Correct each `end` before its `start` that the row's status explains, in place, and reject the others."""
    early_count = int((rows.numbers["start"] < rows.numbers["arrival"]).sum())
    add_note(
        notes,
        early_count,
        "request",
        "The trace has {} whose start was ignored, as it is before the arrival.",
    )
    status, is_before_start = rows.labels.get("status", np.array(NO_STATUS)), end < start
    is_cancelled = is_before_start & (status == RequestStatus.ENDED)
    is_rejected = is_before_start & (status == RequestStatus.REJECTED)  # the end is the time of the rejection
    message = (
        f"is before the start; if the reservation was cancelled, set its status to 'ended'{IGNORE_START_HINT}"
    )
    rows.cells.reject_values(is_before_start & ~is_cancelled & ~is_rejected, "end", message)
    end[is_cancelled], end[is_rejected] = start[is_cancelled], np.nan
    template = "The trace has {} that ended before the start. That counts as a cancellation, of duration 0."
    add_note(notes, int(is_cancelled.sum()), "reservation", template)


def _infer_statuses(rows: ParsedRows, end: FloatVector) -> NDArray[np.int8]:
    has_no_end = np.isnan(end)
    status = np.where(has_no_end, np.int8(RequestStatus.ACTIVE), np.int8(RequestStatus.ENDED))
    if (logged := rows.labels.get("status")) is not None:
        message = "is empty, but the status is 'ended'; give it a value, or set the status to 'active'"
        rows.cells.reject_rows(has_no_end & (logged == RequestStatus.ENDED), _get_end_column(rows), message)
        status = np.where(logged == NO_STATUS, status, logged.astype(np.int8))
    return status


def _clear_rejection_latencies(timing: RequestTiming, rows: ParsedRows, notes: list[str]) -> None:
    """Set to NaN the durations of rejected rows that measure the time to reject, not the requested time."""
    duration, is_rejected = timing.duration, timing.status == RequestStatus.REJECTED
    if not is_rejected.any():
        return
    duration[is_rejected & (duration == 0)] = np.nan
    is_candidate, class_names = is_rejected & ~np.isnan(duration), []
    for index, (name, slice_class) in enumerate(rows.spec.slices.items()):
        in_class = rows.labels["class"] == index
        if not len(rejected := duration[in_class & is_candidate]):
            continue
        mean = slice_class.duration.mean * float(timing.ticks_per_unit) if slice_class.duration else 0
        reference = np.median(admitted) if len(admitted := duration[in_class & ~is_rejected]) else mean
        if np.median(rejected) < _REJECTION_LATENCY_RATIO * reference:
            duration[in_class & is_candidate] = np.nan
            class_names.append(repr(name))
    if class_names:
        notes.append(
            f"The rejected requests of {', '.join(class_names)} are so short that their durations were read as "
            'the time to reject. If they are the requested durations, set trace.rejected_durations = "logged".'
        )


def _impute_durations(timing: RequestTiming, rows: ParsedRows) -> None:
    """Draw each NaN duration from its class's `duration`, or else from the class's non-active rows."""
    rng = np.random.default_rng(_IMPUTATION_SEED)
    order = np.argsort(timing.arrival, kind="stable")  # the draws must not depend on the file's row order
    row_classes = rows.labels["class"][order]
    for index, (name, slice_class) in enumerate(rows.spec.slices.items()):
        class_rows = order[row_classes == index]
        is_missing = np.isnan(timing.duration[class_rows])
        if not len(missing_rows := class_rows[is_missing]):
            continue
        donor_rows = class_rows[~is_missing & (timing.status[class_rows] != RequestStatus.ACTIVE)]
        if slice_class.duration:
            samples = slice_class.duration.draw_samples(rng, len(missing_rows))
            timing.duration[missing_rows] = np.rint(samples * float(timing.ticks_per_unit))
        elif len(donor_rows):
            timing.duration[missing_rows] = rng.choice(timing.duration[donor_rows], len(missing_rows))
        else:
            message = f"gives no duration, and class {name!r} logs none to draw; set slices.{name}.duration"
            rows.cells.raise_cell_error(int(missing_rows.min()), _get_end_column(rows), message)


def _get_end_column(rows: ParsedRows) -> str:
    return "end" if "end" in rows.numbers else "duration"


def _format_subject(count: np.integer, status: str) -> str:
    return f"{count:,} {status} {'request was' if count == 1 else 'requests were'}"
