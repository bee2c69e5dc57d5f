"""Past requests as demand for instants: which instants each would hold, and how long before them it arrived."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatTensor, FloatVector, IntVector
from sliceward.engine.accounting import compute_request_profits
from sliceward.scenario import Scenario
from sliceward.scenario.clock import compute_decision_time
from sliceward.scenario.requests import Requests

_MAX_INSTANTS_PER_REQUEST = 6
_LEAD_BIN_COUNT, _LEADS_PER_BIN = 40, 4
_ROUNDING = 1e-6  # in ticks, from the conversion of the service's times
_GRID_SIZE = 1024  # arrival times, over which exposure is integrated


class Instants(NamedTuple):
    """A stratified sample of each request's interval, in order of the requests. Times are in time units."""

    request: IntVector
    time: FloatVector
    lead_time: FloatVector
    length: FloatVector  # of the part of the interval that it stands for


class ExposureGrid(NamedTuple):
    """The instants for which requests could have been observed, as lead bin x lead time x arrival time."""

    arrival: FloatVector
    time: FloatTensor
    length: (
        FloatTensor  # the arrival time that an entry stands for, or 0 if the log was cut off before `time`
    )


@dataclass(frozen=True, eq=False)
class DemandHistory:
    """`requests` in time units. Vectors are by request."""

    scenario: Scenario
    requests: Requests
    rng: np.random.Generator

    @cached_property
    def _decision_ticks(self) -> FloatVector:
        return _compute_decision_ticks(self.scenario, self.requests)

    @cached_property
    def _start_ticks(self) -> FloatVector:
        return np.maximum(self.requests.get_starts(), self._decision_ticks)

    @property
    def _tick(self) -> float:
        return 1 / float(self.scenario.ticks_per_unit)

    @cached_property
    def decision_time(self) -> FloatVector:
        return self._decision_ticks * self._tick

    @cached_property
    def start_step(self) -> float:
        """The greatest common divisor of the starts, or 0."""
        return _find_divisor(self._start_ticks) * self._tick

    @cached_property
    def duration_step(self) -> float:
        """The greatest common divisor of the starts and the ends, or 0. Usage is constant within such a step."""
        return _find_divisor(np.append(self._start_ticks, self.requests.duration)) * self._tick

    @cached_property
    def is_duration_known(self) -> BoolVector:
        return find_known_durations(self.scenario, self.requests)

    @cached_property
    def expected_duration(self) -> FloatVector:
        means = self.scenario.mean_durations[self.requests.slice_class]
        return np.maximum(
            np.where(self.is_duration_known, self.requests.duration * self._tick, means), 1e-100
        )

    @cached_property
    def gain_rate(self) -> FloatVector:
        """The expected profit at minimum cost, plus the rejection penalty that admission avoids, per time unit."""
        profits = compute_request_profits(self.scenario, self.requests, self.expected_duration)
        profits += self.scenario.rejection_penalties[self.requests.slice_class]
        return np.asarray(profits * self._is_demand / self.expected_duration)

    @cached_property
    def _is_demand(self) -> BoolVector:
        """False for a request that takes no time, or that `max_duration` rejects."""
        duration = self.requests.duration * self._tick
        return (duration > 0) & (duration <= self.scenario.max_durations[self.requests.slice_class])

    @cached_property
    def instants(self) -> Instants:
        """Requests that are decided at one time have no order, so their lead times are spread over that step."""
        rng, duration = self.rng, self.requests.duration * self._tick
        step_counts = duration / self.duration_step if self.duration_step else np.full(len(duration), np.inf)
        counts = np.rint(step_counts).clip(1, _MAX_INSTANTS_PER_REQUEST).astype(np.int64)
        request = np.repeat(np.arange(len(counts)), counts)
        stratum = np.arange(len(request)) - (np.cumsum(counts) - counts)[request]
        length = duration[request] / counts[request]
        time = self._start_ticks[request] * self._tick + (stratum + rng.random(len(request))) * length
        length = np.maximum(
            length * self._is_demand[request], 1e-30
        )  # a weight of 0 would leave means undefined
        slot_start = time - time % self.start_step if self.start_step else time
        spread = _find_divisor(np.diff(self._decision_ticks)) * self._tick * (rng.random(len(request)) - 0.5)
        return Instants(request, time, slot_start - self.decision_time[request] + spread, length)

    @cached_property
    def load(self) -> FloatVector:
        """By instant: its length, times its request's greatest share of the total capacity of any resource type."""
        network = self.scenario.network
        totals = np.append(network.capacity.sum(axis=0), network.bandwidth.sum())
        shares = (self.requests.graphs.total_demand / np.where(totals > 0, totals, np.inf)).max(axis=1)
        return np.maximum(shares, 1e-30)[self.requests.graph[self.instants.request]] * self.instants.length

    @cached_property
    def gain(self) -> FloatVector:
        """By instant, like `load`."""
        return np.maximum(self.gain_rate, 1e-30)[self.instants.request] * self.instants.length

    @cached_property
    def _lead_quantiles(self) -> FloatVector:
        weights = self.load / self.load.sum() + self.gain / self.gain.sum()
        levels = np.linspace(0, 1, 2 * _LEADS_PER_BIN * _LEAD_BIN_COUNT + 1)
        return np.quantile(self.instants.lead_time, levels, weights=weights, method="inverted_cdf")

    @cached_property
    def lead_times(self) -> FloatVector:
        """The edges of lead bins that have about equal demand."""
        edges = np.unique(self._lead_quantiles[:: 2 * _LEADS_PER_BIN])
        return edges if len(edges) > 1 else np.append(edges, 2 * abs(edges) + 1)

    @cached_property
    def lead_bin(self) -> IntVector:
        """By instant."""
        return np.searchsorted(self.lead_times[1:-1], self.instants.lead_time, side="right")

    @cached_property
    def exposure_grid(self) -> ExposureGrid:
        """An export often has only the slices that start between two dates, whenever they were ordered."""
        first, span = self.decision_time[0], np.ptp(self.decision_time) * (1 + 1 / len(self.requests))
        arrival = first + (np.arange(_GRID_SIZE) + 0.5) / _GRID_SIZE * span
        edges, shares = self.lead_times, (np.arange(_LEADS_PER_BIN) + 0.5) / _LEADS_PER_BIN
        leads: FloatMatrix = edges[:-1, None] + np.diff(edges)[:, None] * shares
        if len(leads) == _LEAD_BIN_COUNT:
            leads = self._lead_quantiles[1::2].reshape(leads.shape)
        time, intervals = leads[:, :, None] + arrival, list_start_intervals(self.scenario)
        first_start = self.instants.time.min() - max([self.start_step, *intervals])
        is_observable = (time >= first_start) & (time <= self.instants.time.max() + max(intervals, default=0))
        return ExposureGrid(arrival, time, is_observable * (span / (_GRID_SIZE * _LEADS_PER_BIN)))


def _compute_decision_ticks(scenario: Scenario, requests: Requests) -> FloatVector:
    return compute_decision_time(requests.arrival, scenario.convert_to_ticks(scenario.admission.window))


def find_known_durations(scenario: Scenario, requests: Requests) -> BoolVector:
    """Return whether each request states its duration, as a reservation does."""
    is_stated = requests.is_duration_known
    is_reservation = requests.get_starts() > _compute_decision_ticks(scenario, requests)
    return is_reservation | (scenario.admission.duration_known if is_stated is None else is_stated)


def list_start_intervals(scenario: Scenario) -> list[float]:
    return sorted({c.start_interval for c in scenario.classes.values() if c.start_interval})


def _find_divisor(ticks: FloatVector) -> float:
    """Return the greatest common divisor of `ticks`, or 0 unless all are integers."""
    integers = np.rint(ticks)
    is_integral = np.abs(ticks - integers).max(initial=0) < _ROUNDING and np.abs(ticks).max(initial=0) < 2**62
    return float(np.gcd.reduce(integers.astype(np.int64))) if is_integral else 0.0
