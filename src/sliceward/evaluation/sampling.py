"""Simulation of demand whose classes differ too much in time scale for every request to be generated.

The rare classes are simulated over the whole horizon. The frequent classes reach their stationary state within
their own warm-up, so they are generated only for that long before each rare request, and before and during evenly
spaced measurement intervals. Every decision is thus made in the state that a complete simulation would be in.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from sliceward.arrays import BoolVector, FloatVector
from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import SyntheticStream
from sliceward.engine.workload.timescales import estimate_timescales
from sliceward.evaluation.decision_log import write_decisions
from sliceward.evaluation.metrics import Metrics, MetricTotals, compute_metrics
from sliceward.policies.base import Policy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests

INTERVAL_COUNT = 101  # a prime, so that the intervals fall evenly on the phases of a period


@dataclass(frozen=True, eq=False)
class Sampling:
    is_rare: BoolVector  # by class
    horizon: float  # the time over which the rare classes are measured

    def count_unscored_requests(self, scenario: Scenario, overhead: float) -> float:
        """The expected number outside the measurement intervals, plus `overhead` for each skip in time."""
        rates, warm_up = scenario.mean_rates, estimate_timescales(scenario).warm_up
        rare_count = rates[self.is_rare].sum() * (warm_up.max() + self.horizon)
        lead_time = warm_up[~self.is_rare].max() + 2 * scenario.admission.window
        return float((rare_count + INTERVAL_COUNT) * (lead_time * rates[~self.is_rare].sum() + overhead))


def score_sampled(
    scenario: Scenario,
    policy: Policy,
    rng: np.random.Generator,
    requests: int,
    sampling: Sampling,
    log: TextIO | None = None,
) -> Metrics:
    """Score `policy` on measurement intervals that hold about `requests` requests in all."""
    starts, length, spacing = _choose_intervals(scenario, rng, requests, sampling.horizon)
    engine, stream = Engine(scenario, policy.action_spec), _SampledStream(scenario, rng, sampling.is_rare)
    engine.state.placement_log.is_enabled = log is not None
    in_intervals, in_gaps, scored_count = list[MetricTotals](), list[MetricTotals](), 0
    for index, start in enumerate(starts.tolist()):
        for batch in stream.skip_to(start):
            engine.run_batch(batch, policy)
            report_progress()
        in_gaps.append(_take_totals(engine, start))
        engine.state.statistics.is_profiling = True
        for batch in stream.generate_until(start + length):
            engine.run_batch(batch, policy)
            if log:
                write_decisions(log, engine, scored_count)
            scored_count += len(batch)
        in_intervals.append(_take_totals(engine, start + length))
        report_progress((index + 1) / INTERVAL_COUNT)

    # The first gap is the warm-up. Each later one forms a whole `spacing` with the interval after it.
    totals, measured = MetricTotals.sum_parts(in_intervals), INTERVAL_COUNT * length
    overall = MetricTotals.sum_parts(in_gaps[1:] + in_intervals[1:])
    weight = measured / ((INTERVAL_COUNT - 1) * spacing)
    for name in ("outcomes", "profit", "running_time"):
        getattr(totals, name)[sampling.is_rare] = weight * getattr(overall, name)[sampling.is_rare]
    return compute_metrics(scenario, totals, measured, measured)


def _choose_intervals(
    scenario: Scenario, rng: np.random.Generator, requests: int, horizon: float
) -> tuple[FloatVector, float, float]:
    """Return the start times, length and spacing of the measurement intervals, in ticks."""
    length = scenario.convert_to_ticks(requests / INTERVAL_COUNT / float(scenario.mean_rates.sum()))
    length = scenario.round_up_to_window(length)
    horizon = max(scenario.convert_to_ticks(horizon), 2 * INTERVAL_COUNT * length)
    if period := scenario.convert_to_ticks(scenario.period):
        period_count = math.ceil(horizon / period)
        horizon = period * (period_count + (period_count % INTERVAL_COUNT == 0))
    spacing, warm_up = horizon / INTERVAL_COUNT, float(estimate_timescales(scenario).warm_up.max())
    starts = scenario.convert_to_ticks(warm_up) + (rng.random() + np.arange(INTERVAL_COUNT)) * spacing
    return np.array([scenario.round_up_to_window(start) for start in starts.tolist()]), length, spacing


def _take_totals(engine: Engine, until: float) -> MetricTotals:
    engine.advance_clock(until)
    totals = MetricTotals.from_statistics(engine.state.statistics)
    engine.reset_statistics()
    return totals


class _SampledStream:
    """Two streams, of the rare and of the frequent classes, merged in order of arrival. Times are in ticks."""

    def __init__(self, scenario: Scenario, rng: np.random.Generator, is_rare: BoolVector) -> None:
        rare_rng, frequent_rng = rng.spawn(2)
        self._rare = SyntheticStream(scenario, rare_rng, classes=is_rare)
        self._frequent = SyntheticStream(scenario, frequent_rng, classes=~is_rare)
        lead_time = float(estimate_timescales(scenario).warm_up[~is_rare].max())
        # What is drawn beyond a skip is discarded, so a batch is about one lead time.
        expected_count = (lead_time + scenario.admission.window) * scenario.mean_rates[~is_rare].sum()
        self._frequent.batch_size = int(min(self._frequent.batch_size, 64 + 1.2 * expected_count))
        self._rare.batch_size = 64
        self._lead_time = scenario.convert_to_ticks(lead_time)
        self._window = scenario.convert_to_ticks(scenario.admission.window)
        self._time = 0.0  # all earlier requests have been yielded or skipped

    def skip_to(self, time: float) -> Iterator[Requests]:
        """Yield the rare requests before `time`, and the frequent ones within a lead time of those or of `time`."""
        while self._time < time:
            arrival = min(self._rare.peek_arrival(), time)
            start, stop = arrival - self._lead_time, math.nextafter(arrival, math.inf)
            if window := self._window:
                start, stop = start // window * window, (arrival // window + 1) * window
            if start > self._time:
                self._frequent.skip_to(start)
            yield from self.generate_until(min(stop, time))

    def generate_until(self, time: float) -> Iterator[Requests]:
        """Yield every request before `time`, as one batch."""
        parts = [*self._frequent.iterate_batches(until=time), *self._rare.iterate_batches(until=time)]
        self._time = time
        if parts:
            requests = Requests.concatenate_parts(parts)
            yield requests[np.argsort(requests.arrival, kind="stable")]
