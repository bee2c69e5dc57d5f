"""Metrics over time, from snapshots of an engine's statistics at the edges of time bins."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.batch import ADMITTED
from sliceward.engine.engine import Engine
from sliceward.evaluation.metrics import compute_utilization_weights, list_change_metrics, read_change_metric
from sliceward.evaluation.time_bins import choose_bin_edges, choose_times_ahead
from sliceward.scenario.requests import Requests

type TimeSeries = dict[str, list[float]]  # columns of equal length; times are in time units


class TimeSeriesRecorder:
    """Create it just after `engine.reset_statistics()`, for the `request_count` requests from the tick `start`."""

    def __init__(self, engine: Engine, start: float, request_count: int) -> None:
        scenario, self._engine = engine.scenario, engine
        self._weights = compute_utilization_weights(scenario.network)
        self._change_metrics = list_change_metrics(scenario)
        self._edges = [*choose_bin_edges(scenario, start, request_count).tolist(), math.inf]
        self._times, self._totals = [engine.state.now], list[dict[str, Any]]()
        self._times_ahead = choose_times_ahead(scenario) if scenario.has_reservations else None
        self._reserved_counts, self._booked_shares = list[float](), list[FloatVector]()

    def split_batches(self, batches: Iterable[Requests]) -> Iterator[Requests]:
        """Yield `batches`, split at the edges. The caller must decide each part before it takes the next."""
        engine = self._engine
        for batch in batches:
            while batch.arrival[-1] >= (edge := self._edges[len(self._totals)]):
                if count := int(batch.arrival.searchsorted(edge)):
                    yield batch[:count]
                    batch = batch[count:]
                engine.advance_clock(
                    math.nextafter(edge, -math.inf)
                )  # an outage at `edge` is in the next bin
                self._take_snapshot(edge)
            yield batch
        engine.advance_clock(batch.arrival[-1])
        while len(self._totals) < len(self._edges):  # a bin that no request reached has a length of 0
            self._take_snapshot(engine.state.now)

    def finish_series(self) -> dict[str, TimeSeries]:
        """Return `time_series`, and with reservations `booked_ahead`. The last bin gets all later settlements."""
        self._totals[-1] |= self._read_totals()
        ticks_per_unit = self._engine.state.config.ticks_per_unit
        times = (np.array(self._times) / ticks_per_unit).tolist()
        series = {"start": times[:-1], "end": times[1:]} | {
            key: np.diff([totals[key] for totals in self._totals], prepend=0).tolist()
            for key in self._totals[0]
        }
        if self._times_ahead is None:
            return {"time_series": series}
        booked = {
            "time": (self._times_ahead / ticks_per_unit).tolist(),
            "utilization": np.mean(self._booked_shares, axis=0).tolist(),
        }
        return {"time_series": series | {"reserved": self._reserved_counts}, "booked_ahead": booked}

    def _take_snapshot(self, time: float) -> None:
        engine, state = self._engine, self._engine.state
        used_time = self._weights @ state.statistics.resource_time / state.config.ticks_per_unit
        self._times.append(time)
        self._totals.append(self._read_totals() | {"used_time": used_time})
        if self._times_ahead is not None:
            self._reserved_counts.append(float(state.schedule.reserved_counts.sum()))
            self._booked_shares.append(engine.list_booked_usage(time + self._times_ahead) @ self._weights)

    def _read_totals(self) -> dict[str, Any]:
        scenario, statistics = self._engine.scenario, self._engine.state.statistics
        return {
            "requests": statistics.outcomes.sum(),
            "admitted": statistics.outcomes[:, ADMITTED].sum(),
            "profit": statistics.profit.sum(),
        } | {name: read_change_metric(scenario, statistics, name).sum() for name in self._change_metrics}
