"""Streams of requests, generated or replayed, in batches that never split a window."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

from sliceward.arrays import BoolVector, FloatVector
from sliceward.engine.workload.generator import RequestGenerator
from sliceward.scenario.requests import Requests, build_trace_requests
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.trace import Trace

_REQUEST_NANOSECONDS = 100  # without placement


class RandomStreamId(IntEnum):
    """Each use of randomness has its own stream, so that no policy trains on scored requests."""

    SCORING = 0
    TRAINING = 1
    TUNING = 2
    EXPLORING = 3


def create_rng(seed: int, stream_id: RandomStreamId, replication: int = 0) -> np.random.Generator:
    # SFC64 is the fastest of NumPy's generators, and drawing is a third of a pool's simulation.
    entropy = np.random.SeedSequence(seed, spawn_key=(int(stream_id), replication))
    return np.random.Generator(np.random.SFC64(entropy))


def estimate_request_budget(scenario: Scenario, seconds: float) -> int:
    """Estimate how many requests take `seconds`. It uses no timer, so defaults based on it are reproducible."""
    network, graphs = scenario.network, scenario.graph_table
    element_count = (len(graphs.demand) + len(graphs.ends)) / len(graphs)
    placement_nanoseconds = (
        0 if network.is_pool else element_count**2 * (len(network.nodes) + len(network.links)) / 2
    )
    return int(seconds * 1e9 / (_REQUEST_NANOSECONDS + placement_nanoseconds)) + 1


def choose_batch_size(scenario: Scenario) -> int:
    """About 10 ms of work: Python's overhead is negligible, and progress is still reported often."""
    return int(np.clip(estimate_request_budget(scenario, 0.01), 8, 32_768))


class RequestStream(ABC):
    def __init__(self, scenario: Scenario) -> None:
        self._window = scenario.convert_to_ticks(scenario.admission.window)
        self.batch_size = choose_batch_size(scenario)

    def iterate_batches(self, count: float = np.inf, until: float = np.inf) -> Iterator[Requests]:
        """Yield the next `count` requests, or those that arrive before `until`. A later call continues from there."""
        while count > 0:
            size = int(min(self.batch_size, count))
            while (end := self._find_batch_end(self._peek_arrivals(size + 1), size, count, until)) is None:
                size *= 2
            if end == 0:
                return
            count -= end
            yield self._pop_requests(end)

    def _find_batch_end(self, arrival: FloatVector, size: int, count: float, until: float) -> int | None:
        """Return the length of the next batch, or None if all of `arrival` is in one incomplete window."""
        available_count = int(min(count, int(np.searchsorted(arrival, until))))
        if available_count <= size or not self._window:
            return min(available_count, size)
        return int(np.searchsorted(arrival, arrival[size] // self._window * self._window)) or None

    @abstractmethod
    def _peek_arrivals(self, count: int) -> FloatVector:
        """Return the next `count` arrival times, or fewer at the end of the stream."""

    @abstractmethod
    def _pop_requests(self, count: int) -> Requests: ...


class SyntheticStream(RequestStream):
    def __init__(
        self, scenario: Scenario, rng: np.random.Generator, classes: BoolVector | None = None
    ) -> None:
        super().__init__(scenario)
        self._generator = RequestGenerator(scenario, rng, classes)
        self._buffer = self._generator.extend_requests(None, 0)

    def peek_arrival(self) -> float:
        return float(self._peek_arrivals(1)[0])

    def skip_to(self, time: float) -> None:
        """Generate no request before `time`, in ticks."""
        self._buffer = self._buffer[:0]
        self._generator.set_clock(time)

    def _peek_arrivals(self, count: int) -> FloatVector:
        if count > len(self._buffer):
            self._buffer = self._generator.extend_requests(self._buffer, count)
        return self._buffer.arrival[:count]

    def _pop_requests(self, count: int) -> Requests:
        batch, self._buffer = self._buffer[:count], self._buffer[count:]
        return batch


class TraceStream(RequestStream):
    """The rows `start:stop` of a trace."""

    def __init__(self, scenario: Scenario, trace: Trace, start: int, stop: int) -> None:
        super().__init__(scenario)
        self._scenario, self._trace, self._start, self._stop = scenario, trace, start, stop

    def _peek_arrivals(self, count: int) -> FloatVector:
        return self._trace.arrival[self._start : min(self._start + count, self._stop)]

    def _pop_requests(self, count: int) -> Requests:
        self._start += count
        return build_trace_requests(self._scenario, self._trace, slice(self._start - count, self._start))


def create_training_stream(scenario: Scenario, rng: np.random.Generator) -> RequestStream:
    trace = scenario.training_trace
    return TraceStream(scenario, trace, 0, len(trace)) if trace else SyntheticStream(scenario, rng)
