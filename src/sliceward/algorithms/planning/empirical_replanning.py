"""`adaptive`'s model of a trace or of reservations: the latest requests themselves.

The keys of `get_state` are stored in the service's database, so they must not change.
"""

import math
from dataclasses import fields, replace

import numpy as np

from sliceward.algorithms import samplers
from sliceward.algorithms.planning.replanning import (
    BLOCK_DIVISOR,
    MIN_BLOCK_SIZE,
    EstimatorState,
    ObservationBlock,
    Replanner,
)
from sliceward.algorithms.planning.reservations.cycles import convert_to_time_units
from sliceward.algorithms.planning.reservations.history import find_known_durations, list_start_intervals
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import NOT_PINNED, GraphTable
from sliceward.scenario.requests import REQUEST_COLUMNS, Requests

_MIN_BLOCK_SIZE = 500
_MAX_HISTORY_SIZE, _MAX_RESERVATION_HISTORY_SIZE = 20_000, 100_000  # the second may have to show a season
_OPTIONAL_COLUMNS = ("start", "is_duration_known")
_MAX_GAP = 0.1  # between a history and the next block, relative to the history's time span
_CALENDAR_CYCLES = (1, 7, 364)  # in days


class EmpiricalReplanner(Replanner):
    """Each request of a trace has its own size and price, and each reservation its own lead time."""

    _history: Requests | None = None
    _arrival_count = 0

    def choose_block_size(self, active_count: int) -> int:
        size = max(_MIN_BLOCK_SIZE, self._arrival_count // BLOCK_DIVISOR)
        return MIN_BLOCK_SIZE if self._pending_task else size

    def add_block(self, block: ObservationBlock) -> None:
        self._arrival_count += int(self._record_durations(block).sum())
        scenario, requests = self._scenario, Requests.concatenate_parts(block.parts)
        if scenario.has_reservations:
            history = _append_requests(scenario, self._history, requests)[-_MAX_RESERVATION_HISTORY_SIZE:]
        else:
            histories = filter(None, (self._history, replace(requests, start=None, is_duration_known=None)))
            history = samplers.concatenate_histories(histories)[-_MAX_HISTORY_SIZE:]
        self._history = replace(
            history, duration=np.where(find_known_durations(scenario, history), history.duration, 0.0)
        )

    def finish_training(self) -> None:
        self._check_replanning()
        self._finish_planning()

    def _check_replanning(self) -> None:
        if history := self._history:
            scenario = self._build_estimated_scenario(np.ones(len(self._scenario.classes)))
            if not (is_known := find_known_durations(scenario, history)).all():
                means = self._durations.means[history.slice_class] * float(scenario.ticks_per_unit)
                history = replace(
                    history, duration=np.where(is_known, history.duration, self._rng.exponential(means))
                )
            self._start_planning(samplers.BlockBootstrapSampler(scenario, history))

    def get_state(self) -> EstimatorState:
        if not (history := self._history):
            return {}
        graphs = {f"graphs.{field.name}": getattr(history.graphs, field.name) for field in fields(GraphTable)}
        columns = {name: column for name, column in vars(history).items() if isinstance(column, np.ndarray)}
        return {"durations": self._durations.totals, **graphs, **columns}

    def set_state(self, state: EstimatorState) -> None:
        if "arrival" in state and state["durations"].shape == self._durations.totals.shape:
            state = {"graphs.node": np.full_like(state["graphs.tier"], NOT_PINNED), **state}  # older ledgers
            graphs = GraphTable(*(state[f"graphs.{field.name}"] for field in fields(GraphTable)))
            names = [*REQUEST_COLUMNS, *(_OPTIONAL_COLUMNS if self._scenario.has_reservations else ())]
            self._history = Requests(graphs, **{name: state[name] for name in names if name in state})
            self._durations.totals, self._arrival_count = state["durations"], len(self._history)
            self.finish_training()


def _append_requests(scenario: Scenario, history: Requests | None, requests: Requests) -> Requests:
    """Keep the times of `requests`. If they do not continue `history`, move that by whole cycles to join them."""
    if not history:
        return requests
    span, gap = np.ptp(history.arrival), requests.arrival[0] - history.arrival[-1]
    if not 0 <= gap <= _MAX_GAP * span:
        calendar = [convert_to_time_units(scenario, days) for days in _CALENDAR_CYCLES]
        cycles = [scenario.convert_to_ticks(time) for time in list_start_intervals(scenario) or calendar]
        cycle = max((cycle for cycle in cycles if 2 * cycle <= span), default=min(cycles))
        shift = math.ceil(gap / cycle) * cycle
        history = replace(history, arrival=history.arrival + shift, start=history.get_starts() + shift)
        history = history[: np.searchsorted(history.arrival, requests.arrival[0])]
    parts = [history, requests]
    if any(part.is_duration_known is not None for part in parts):
        parts = [replace(part, is_duration_known=find_known_durations(scenario, part)) for part in parts]
    return Requests.concatenate_parts([part for part in parts if part])
