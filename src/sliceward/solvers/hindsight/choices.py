"""The requests whose outcome a policy can change, with their profits relative to not being served.

A request that is not served pays its `rejection_penalty`, or its `penalty` if that is less and it could be ended at
once. That is a constant loss, plus an equal gain for serving it. A slice of the training part that can end early or
move is a request for its remaining time. It cannot be rejected, and what was booked for that time is a constant loss.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.accounting import compute_profit
from sliceward.engine.config import convert_max_durations
from sliceward.scenario import Scenario
from sliceward.scenario.feasibility import find_unplaceable_requests
from sliceward.scenario.requests import Requests, build_trace_requests
from sliceward.scenario.trace import Trace
from sliceward.solvers.hindsight.background import InitialSlices
from sliceward.solvers.hindsight.early_ends import EndTimes


class Choices(NamedTuple):
    requests: Requests  # with their actual starts, and with fees that include the loss that serving avoids
    early_end_fee: FloatVector  # by request: what replaces that fee if it ends early
    base_profit: float  # of serving none of them
    fixed_slices: IntVector  # indices of the initial slices that are not among them
    end_times: EndTimes | None  # None if none of them can end early


def build_choices(scenario: Scenario, trace: Trace, initial: InitialSlices) -> Choices:
    split, window = trace.training_count, scenario.convert_to_ticks(scenario.admission.window)
    arrival = trace.arrival[split:]
    decision_time = (arrival // window + 1) * window if window else arrival
    end_times = EndTimes.from_decisions(scenario, trace.slice_class[split:], decision_time)
    initial_since = np.full(len(initial.start), arrival[0])
    is_open = end_times.can_end(initial.slice_class, initial_since, initial.end)
    rows = np.append(initial.row[np.flatnonzero(is_open)], np.arange(split, len(trace)))
    requests = build_trace_requests(scenario, trace, slice(first_row := rows.min(), None))[rows - first_row]
    slice_class, open_count = requests.slice_class, int(is_open.sum())

    start = np.append(initial.start[is_open], np.maximum(requests.get_starts()[open_count:], decision_time))
    duration = np.append((initial.end - initial.start)[is_open], requests.duration[open_count:])
    remaining_time = duration[:open_count] / float(scenario.ticks_per_unit)
    booked = compute_profit(requests.fee[:open_count], initial.margin[is_open], remaining_time)
    max_durations = convert_max_durations(scenario, scenario.ticks_per_unit)
    is_admissible = (duration <= max_durations[slice_class]) & (scenario.quotas[slice_class] > 0)
    is_admissible &= ~find_unplaceable_requests(requests, scenario.network)

    can_end = end_times.can_end(
        slice_class, np.append(initial_since[is_open], decision_time), start + duration
    )
    penalty, loss = scenario.penalties[slice_class], scenario.rejection_penalties[slice_class]
    loss[:open_count] = np.inf
    loss = np.where(can_end & is_admissible, np.minimum(loss, penalty), loss)
    (admissible,) = np.nonzero(is_admissible)
    return Choices(
        requests=replace(requests, start=start, duration=duration, fee=requests.fee + loss)[admissible],
        early_end_fee=(loss - penalty)[admissible],
        base_profit=0.0 - float(loss.sum() + booked.sum()),
        fixed_slices=np.flatnonzero(~is_open),
        end_times=end_times if can_end[admissible].any() else None,
    )
