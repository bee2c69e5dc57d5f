"""Validate the keys for reservations, preemption and outages against a whole scenario."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from sliceward.arrays import BoolVector
from sliceward.errors import InputError
from sliceward.scenario import limits
from sliceward.scenario.scenario import Scenario

_MAX_LISTED_NAMES = 5
_MIN_REQUEST_COUNT = 10_000  # a shorter trace may have as many failures as one of this length

_NO_PREEMPTION_NOTE = "Nothing preempts the slices of {}, as no class has a higher priority."
_NO_PENALTY_NOTE = "The penalty of {} is never paid in a simulation: no preemption or outage ends its slices."
_TOO_LONG_NOTE = "Every generated request of {} is rejected, as its fixed duration exceeds its max_duration."
_NO_START_NOTE = (
    "The lead_time or start_interval of {} has no effect: only a trace's start column makes reservations."
)
_HIDDEN_END_NOTE = (
    "Immediate requests of {} have no known end, so they count as never ending: such a slice competes with every "
    "later reservation or planned outage, however distant. If requests state their durations, set "
    "admission.duration_known = true."
)


def check_schedule(scenario: Scenario) -> Scenario:
    """Return `scenario` with notes on keys that have no effect or an unexpected one, or raise InputError."""
    _check_failure_rate(scenario)
    notes = (*_iterate_outage_notes(scenario), *_iterate_class_notes(scenario))
    return replace(scenario, schedule_notes=notes)


def _check_failure_rate(scenario: Scenario) -> None:
    if not scenario.spec.network or not scenario.failure_processes:
        return
    failures, network = scenario.spec.network.failures, scenario.network
    failure_rate = sum(
        len(elements) / (process.mean_time_between + process.mean_time_to_repair)
        for process, elements in ((failures.nodes, network.nodes), (failures.links, network.links))
        if process
    )
    if trace := scenario.trace:
        time_span = float(np.ptp(trace.arrival) / trace.ticks_per_unit)
        time_per_request = time_span / max(len(trace), _MIN_REQUEST_COUNT)
    else:
        time_per_request = 1 / float(scenario.mean_rates.sum())
    if failure_rate * time_per_request > limits.MAX_FAILURES_PER_REQUEST:
        raise InputError(
            f"network.failures: {failure_rate:.3g} failures per {scenario.spec.time_unit} exceed the limit of "
            f"{limits.MAX_FAILURES_PER_REQUEST} per request; raise mean_time_between, which is in "
            f"{scenario.spec.time_unit}s and applies to each node or link"
        )


def _iterate_outage_notes(scenario: Scenario) -> Iterator[str]:
    outages, trace = scenario.outages, scenario.trace  # resolving the outages validates them
    if not outages or not trace:
        return
    first_time, last_time = trace.arrival[0], (trace.get_starts() + trace.duration).max()
    last_time += scenario.convert_to_ticks(scenario.admission.window)
    if keys := [
        f"outages[{i}]"
        for i, outage in enumerate(outages)
        if outage.end <= first_time or outage.start > last_time
    ]:
        yield f"These lie outside the time that the trace covers, so they have no effect: {_format_list(keys)}."


def _iterate_class_notes(scenario: Scenario) -> Iterator[str]:
    def format_note(template: str, mask: Iterable[object]) -> Iterator[str]:
        if names := [repr(name) for name in compress(scenario.classes, mask)]:
            yield template.format(f"{'class' if len(names) == 1 else 'classes'} {_format_list(names)}")

    classes, is_never_preempted = scenario.classes.values(), ~scenario.can_be_preempted
    yield from format_note(_NO_PREEMPTION_NOTE, is_never_preempted & [c.preemptible for c in classes])
    if not scenario.has_outages:
        yield from format_note(_NO_PENALTY_NOTE, is_never_preempted & (scenario.penalties > 0))
    if not scenario.trace:
        is_fixed = [duration.distribution == "fixed" for duration in scenario.duration_distributions]
        yield from format_note(_TOO_LONG_NOTE, (scenario.mean_durations > scenario.max_durations) & is_fixed)
    elif not scenario.has_reservations:
        yield from format_note(_NO_START_NOTE, (c.lead_time or c.start_interval for c in classes))
    if scenario.has_reservations or any(outage.is_planned for outage in scenario.outages):
        yield from format_note(_HIDDEN_END_NOTE, _find_classes_with_hidden_ends(scenario))


def _find_classes_with_hidden_ends(scenario: Scenario) -> BoolVector:
    """A trace with the column `duration_known` has none that a setting would change."""
    trace, classes = scenario.trace, scenario.classes.values()
    if scenario.admission.duration_known or (trace and trace.is_duration_known is not None):
        return np.zeros(len(classes), bool)
    if trace:
        return np.isin(np.arange(len(classes)), trace.slice_class[~trace.find_known_durations(False)])
    return np.where([bool(c.lead_time or c.start_interval) for c in classes], False, scenario.mean_rates > 0)


def _format_list(names: list[str]) -> str:
    text, omitted_count = ", ".join(names[:_MAX_LISTED_NAMES]), len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
