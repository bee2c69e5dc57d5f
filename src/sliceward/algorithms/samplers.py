"""Samples of requests for comparing policies during training. They are independent of the run's evaluation."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import SyntheticStream
from sliceward.engine.workload.timescales import compute_warm_up
from sliceward.policies.base import Policy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests, build_trace_requests

_DEFAULT_SIZE, _MAX_SIZE, _MAX_HISTORY_SIZE = 20_000, 400_000, 100_000  # in requests
_WORK_PER_PATH_SEARCH, _WORK_PER_ENGINE = 3, 3000  # relative to the decision on one request
_WARM_UP_DIVISOR = 3  # a run's warm-up / a generated sample's
_MIN_WARM_UP_MULTIPLE, _MIN_WINDOWS = 1.5, 50  # lower bounds on a generated sample's measured time
_BLOCKS_PER_HISTORY, _MIN_BLOCKS, _MAX_BLOCKS = 8, 4, 32
_LOG_LOAD_STD = 0.3  # the standard deviation of the logarithm of a bootstrap sample's load

type RequestSampler = ParametricSampler | BlockBootstrapSampler


class SimulationResult(NamedTuple):
    profit_rate: float
    work: int  # requests plus weighted path searches: a machine-independent measure of run time


@dataclass(frozen=True, eq=False)
class RequestSample:
    scenario: Scenario
    warm_up: list[Requests]
    measured: list[Requests]
    measured_ticks: float
    failure_seed: int = 0  # of `network.failures`, so that all policies meet the same ones

    def __len__(self) -> int:
        return sum(map(len, self.warm_up + self.measured))

    @property
    def measured_time(self) -> float:
        return self.measured_ticks / float(self.scenario.ticks_per_unit)

    def create_engine(self, policy: Policy) -> Engine:
        """Return an empty engine at the first arrival. It has none of the `[[outages]]`, which are the run's."""
        engine = Engine(remove_outages(self.scenario), policy.action_spec)
        if engine.state.has_schedule:
            engine.reset_network(
                min((batch.arrival[0] for batch in self.warm_up + self.measured if batch), default=0)
            )
            engine.start_failures(np.random.default_rng(self.failure_seed))
        return engine

    def simulate_policy(self, policy: Policy) -> SimulationResult:
        """Measure accrued profit, whose variance in a saturated network is far below that of booked profit."""
        engine, accrued = self.create_engine(policy), []
        for batches in (self.warm_up, self.measured):
            for batch in batches:
                engine.run_batch(batch, policy)
                report_progress()
            accrued.append(engine.compute_accrued_profit())
        work = _WORK_PER_ENGINE + len(self) + _WORK_PER_PATH_SEARCH * engine.state.workspace.search_count
        return SimulationResult((accrued[1] - accrued[0]) / self.measured_time, work)


class ParametricSampler(NamedTuple):
    """Generates requests from the scenario's arrival rates and duration distributions."""

    scenario: Scenario

    def draw_sample(self, rng: np.random.Generator, size: int = _DEFAULT_SIZE) -> RequestSample:
        """Return about `size` measured requests, or more to reach the minimum time and a whole number of periods."""
        scenario, rate, window = self.scenario, self.scenario.mean_rates.sum(), self.scenario.admission.window
        warm_up = min(compute_warm_up(scenario) / _WARM_UP_DIVISOR, _MAX_SIZE / rate)
        span = max(size / rate, _MIN_WARM_UP_MULTIPLE * warm_up, _MIN_WINDOWS * window)
        span = np.ceil(span / scenario.period) * scenario.period if scenario.period else span
        ends = map(scenario.convert_to_ticks, (warm_up, warm_up + min(span, _MAX_SIZE / rate)))
        start, stop = map(scenario.round_up_to_window, ends)
        stream = SyntheticStream(scenario, rng)
        warm_up_batches, batches = (list(stream.iterate_batches(until=end)) for end in (start, stop))
        return RequestSample(scenario, warm_up_batches, batches, stop - start, _draw_seed(scenario, rng))


class BlockBootstrapSampler(NamedTuple):
    """The circular block bootstrap of `history`, which preserves bursts within a block."""

    scenario: Scenario
    history: Requests

    def draw_sample(self, rng: np.random.Generator, size: int = _DEFAULT_SIZE) -> RequestSample:
        """Return about `size` measured requests, after half as many blocks of warm-up.

        A random factor scales the arrival times, so that a policy is not tuned to the history's exact load.
        """
        offsets, cycle = self.history.arrival - self.history.arrival[0], self._cycle_ticks
        two_cycles, block_ticks = np.concatenate([offsets, offsets + cycle]), cycle / _BLOCKS_PER_HISTORY
        block_count = int(np.clip(_BLOCKS_PER_HISTORY * size / len(offsets), _MIN_BLOCKS, _MAX_BLOCKS))
        rows, arrivals, time_scale = [], [], rng.lognormal(0, _LOG_LOAD_STD)
        for block, start in enumerate(rng.uniform(0, cycle, block_count + block_count // 2)):
            indices = np.arange(*np.searchsorted(two_cycles, [start, start + block_ticks]))
            rows.append(indices % len(offsets))
            arrivals.append(np.floor((two_cycles[indices] - start + block * block_ticks) * time_scale))
        warm_up, measured = (
            _move_requests(self.history[np.concatenate(rows[blocks])], np.concatenate(arrivals[blocks]))
            for blocks in (slice(block_count // 2), slice(block_count // 2, None))
        )
        ticks = block_count * block_ticks * time_scale
        return RequestSample(self.scenario, [warm_up], [measured], ticks, _draw_seed(self.scenario, rng))

    @property
    def _cycle_ticks(self) -> float:
        """The history's time span plus about one interarrival time."""
        history = self.history
        return float(np.ptp(history.arrival) * (1 + 1 / len(history)) or history.duration.max() or 1.0)

    def split_history(self, fold_count: int) -> list[BlockBootstrapSampler]:
        """Return a sampler for each of `fold_count` consecutive parts with equally many requests."""
        bounds = np.linspace(0, len(self.history), fold_count + 1).astype(int)
        return [self._replace(history=self.history[start:stop]) for start, stop in pairwise(bounds)]

    @property
    def effective_sample_size(self) -> float:
        """Kish's (sum w)^2 / sum w^2, where w is a request's revenue."""
        history = self.history
        revenue = history.fee + history.price * history.duration / float(self.scenario.ticks_per_unit)
        return float(revenue.sum() ** 2 / (revenue @ revenue or 1.0))


class ReplaySampler(NamedTuple):
    """Always draws the same sample."""

    sample: RequestSample

    def draw_sample(self, rng: np.random.Generator, size: int = _DEFAULT_SIZE) -> RequestSample:
        return self.sample


def create_replay(
    scenario: Scenario, warm_up: Requests, measured: Requests, rng: np.random.Generator
) -> RequestSample:
    ticks = float(np.ptp(measured.arrival)) or 1.0
    return RequestSample(scenario, [warm_up] if warm_up else [], [measured], ticks, _draw_seed(scenario, rng))


@lru_cache(maxsize=4)
def remove_outages(scenario: Scenario) -> Scenario:
    """Return `scenario` without its `[[outages]]`, which no policy may foresee or expect to recur."""
    return scenario.replace_outages(())


def _draw_seed(scenario: Scenario, rng: np.random.Generator) -> int:
    return int(rng.integers(2**62)) if scenario.failure_processes else 0


def _move_requests(requests: Requests, arrival: FloatVector) -> Requests:
    """Return `requests` with other arrival times, and the same lead times."""
    start = None if requests.start is None else arrival + (requests.start - requests.arrival)
    return replace(requests, arrival=arrival, start=start)


def concatenate_histories(histories: Iterable[Requests]) -> Requests:
    """Join `histories` from time 0, shifting each to start at the last arrival of the one before."""
    parts, end = [], 0.0
    for history in histories:
        parts.append(_move_requests(history, history.arrival - history.arrival[0] + end))
        end = parts[-1].arrival[-1]
    return Requests.concatenate_parts(parts)


def create_sampler(scenario: Scenario) -> RequestSampler:
    """Return a bootstrap of the latest training requests if `scenario` has any, else a parametric sampler."""
    if not scenario.training_trace:
        return ParametricSampler(scenario)
    size = _MAX_SIZE if scenario.has_reservations else _MAX_HISTORY_SIZE  # a season needs over a year
    history = build_trace_requests(scenario, scenario.training_trace, slice(-size, None))
    return BlockBootstrapSampler(scenario, history)
