"""The evaluation of a policy by one contiguous simulation: warm-up, scored requests, metrics."""

from collections.abc import Callable
from typing import TextIO

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.engine import Actor, Engine
from sliceward.engine.training import seed_failures
from sliceward.engine.workload.streams import (
    RequestStream,
    SyntheticStream,
    TraceStream,
    estimate_request_budget,
)
from sliceward.engine.workload.timescales import compute_warm_up
from sliceward.errors import InputError
from sliceward.evaluation.amended_log import open_decision_log
from sliceward.evaluation.blocks import BlockProfits
from sliceward.evaluation.metrics import Metrics, measure_engine
from sliceward.evaluation.time_series import TimeSeriesRecorder
from sliceward.policies.constant import create_greedy_policy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests
from sliceward.scenario.trace import Trace

_MIN_REQUEST_LIMIT = 4_000_000
_PROFILED_REQUEST_COUNT = 100_000


def evaluate_policy(
    scenario: Scenario, actor: Actor, rng: np.random.Generator, requests: int, log: TextIO | None = None
) -> Metrics:
    """Return the metrics of `actor` on `requests` requests generated from `rng`, or on a trace's scored part.

    Each decision is written to `log`, if given.
    """
    engine, stream, start_time = warm_up_engine(scenario, actor, rng, requests)
    engine.configure_actions(actor.action_spec)

    def decide_batch(batch: Requests, first_index: int) -> FloatVector:
        engine.state.statistics.is_profiling = first_index < _PROFILED_REQUEST_COUNT
        engine.run_batch(batch, actor)
        write_batch(first_index)
        return engine.state.batch.profit[: len(batch)]

    with open_decision_log(log, engine) as write_batch:
        return score_stream(engine, stream, start_time, requests, decide_batch)


def score_stream(
    engine: Engine,
    stream: RequestStream,
    start_time: float,
    request_count: int,
    decide_batch: Callable[[Requests, int], FloatVector],
) -> Metrics:
    """Return the metrics of the next `request_count` requests, or of a trace's scored part, with `time_series`.

    `decide_batch` takes a batch and the number of scored requests before it, and returns each request's profit.
    A trace's metrics include `blocks` for the interval, and those with reservations `booked_ahead`.
    """
    scenario, blocks, scored_count = engine.scenario, None, 0
    if trace := scenario.trace:
        request_count, blocks = len(trace) - trace.training_count, BlockProfits(trace)
    engine.reset_statistics()
    recorder, profit = TimeSeriesRecorder(engine, start_time, request_count), engine.state.statistics.profit
    for batch in recorder.split_batches(stream.iterate_batches(request_count)):
        profits = decide_batch(batch, scored_count)
        if blocks:
            blocks.add_profits(profits)
        if blocks and scenario.has_early_ends:
            blocks.add_settlements(profit.sum())
        scored_count += len(batch)
        report_progress(scored_count / request_count)
    metrics = measure_engine(engine, span=batch.arrival[-1] - start_time) | recorder.finish_series()
    if blocks and scenario.outages:
        blocks.add_settlements(profit.sum())
    return metrics | {"blocks": blocks.compute_contributions()} if blocks else metrics


def warm_up_engine(
    scenario: Scenario, actor: Actor, rng: np.random.Generator, requests: int = 0
) -> tuple[Engine, RequestStream, float]:
    """Return an engine after all unscored requests, the stream of scored ones, and their start time in ticks.

    Random failures depend only on `rng`. They run during a warm-up, but not during a trace's training part.
    """
    if trace := scenario.trace:
        split = trace.training_count
        stream: RequestStream = TraceStream(scenario, trace, split, len(trace))
        engine = replay_training_part(scenario, trace)
        engine.advance_clock(trace.arrival[split])
        seed_failures(engine, rng)
        return engine, stream, trace.arrival[split]
    engine, stream = Engine(scenario, actor.action_spec), SyntheticStream(scenario, rng)
    seed_failures(engine, rng)
    warm_up = compute_warm_up(scenario)
    if (count := warm_up * scenario.mean_rates.sum()) > max(get_request_limit(scenario), requests):
        raise InputError(f"the warm-up takes {count:,.0f} requests; set `requests` to at least that many")
    start_time = scenario.convert_to_ticks(warm_up)
    start_time = scenario.round_up_to_window(start_time)
    for batch in stream.iterate_batches(until=start_time):
        engine.run_batch(batch, actor)
        report_progress()
    engine.advance_clock(start_time)
    return engine, stream, start_time


def get_request_limit(scenario: Scenario) -> int:
    """Return the maximum number of requests that a replication generates, unless the user asks for more."""
    return max(estimate_request_budget(scenario, 5), _MIN_REQUEST_LIMIT)


def replay_training_part(scenario: Scenario, trace: Trace) -> Engine:
    """Return the engine after `greedy` has decided a trace's training part."""
    policy = create_greedy_policy(scenario)
    engine = Engine(scenario, policy.action_spec)
    for batch in TraceStream(scenario, trace, 0, trace.training_count).iterate_batches():
        engine.run_batch(batch, policy)
        report_progress()
    return engine
