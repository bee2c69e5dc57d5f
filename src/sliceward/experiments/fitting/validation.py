"""Validate a fit by comparing the metrics of `greedy` on the fitted scenario and on the trace."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from sliceward.engine.engine import Engine
from sliceward.engine.workload.streams import RandomStreamId, SyntheticStream, TraceStream, create_rng
from sliceward.evaluation.metrics import Metrics, measure_engine
from sliceward.experiments.statistics import estimate_mean
from sliceward.policies.constant import create_greedy_policy
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests
from sliceward.scenario.trace import RequestStatus, Trace

_METRICS = ("acceptance", "profit_rate")
_RELATIVE_TOLERANCE = 0.05
_REPLICATION_COUNT = 5
_MAX_POOL_REQUESTS, _MAX_NETWORK_REQUESTS = 1_000_000, 20_000  # per replication


def compare_greedy_metrics(scenario: Scenario, trace: Trace, fitted: Scenario) -> dict[str, Any]:
    """Return, for each of _METRICS, its value on `trace`, its estimate on `fitted` and the relative error.

    Like the trace, each replication starts empty, has `len(trace)` requests, and ends the active slices early.
    """
    start, stop = trace.arrival[0], np.inf
    if (is_active := (trace.status == RequestStatus.ACTIVE) & ~trace.find_known_durations(False)).any():
        stop = (trace.arrival + trace.duration)[is_active].min()
    batches = TraceStream(scenario, trace, 0, len(trace)).iterate_batches()
    logged = _simulate_greedy(scenario, batches, start, stop)
    fitted_stop = (stop - start) * float(fitted.ticks_per_unit / scenario.ticks_per_unit)
    count = min(len(trace), _MAX_POOL_REQUESTS if scenario.network.is_pool else _MAX_NETWORK_REQUESTS)
    rngs = (create_rng(0, RandomStreamId.TUNING, index) for index in range(_REPLICATION_COUNT))
    streams = (SyntheticStream(fitted, rng) for rng in rngs)
    samples = [_simulate_greedy(fitted, stream.iterate_batches(count), 0, fitted_stop) for stream in streams]
    return {key: _compare_metric(logged[key], [sample[key] for sample in samples]) for key in _METRICS}


def _simulate_greedy(scenario: Scenario, batches: Iterable[Requests], start: float, stop: float) -> Metrics:
    """Measure from the tick `start`. A slice of unstated duration that starts before the tick `stop` ends by then."""
    policy = create_greedy_policy(scenario)
    engine = Engine(scenario, policy.action_spec)
    for batch in batches:
        is_cut = (batch.arrival < stop) & (batch.get_starts() == batch.arrival)
        if batch.is_duration_known is not None:
            is_cut &= ~batch.is_duration_known
        max_duration = np.where(is_cut, stop - batch.arrival, np.inf)
        engine.run_batch(replace(batch, duration=np.minimum(batch.duration, max_duration)), policy)
    return measure_engine(engine, span=batch.arrival[-1] - start)


def _compare_metric(logged: float, samples: list[float]) -> dict[str, Any]:
    fitted = estimate_mean(samples)
    error = fitted["mean"] - logged
    is_close = bool(abs(error) <= _RELATIVE_TOLERANCE * abs(logged))
    return {"log": logged, "fit": fitted, "error": error / abs(logged) if logged else None, "close": is_close}
