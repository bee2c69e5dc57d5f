"""Evaluation of the operator's own decisions, which a log's `status` column records."""

import time
from dataclasses import dataclass, replace

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.accounting import compute_request_profits
from sliceward.engine.batch import ADMITTED, POLICY
from sliceward.engine.engine import Engine
from sliceward.engine.training import seed_failures
from sliceward.engine.workload.streams import RandomStreamId, TraceStream, create_rng
from sliceward.evaluation.simulation import score_stream
from sliceward.experiments.evaluation_plan import EvaluationPlan
from sliceward.experiments.replication import ReplicationResult
from sliceward.policies.constant import create_greedy_policy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests
from sliceward.scenario.trace import RequestStatus
from sliceward.solvers.bounds import Bound
lazy from sliceward.scenario.traces import DecidedTrace

AS_LOGGED = "as-logged"
_BOUND_TOLERANCE = 1e-6  # relative


@dataclass(frozen=True)
class LoggedResult:
    result: ReplicationResult
    infeasible_count: int  # scored requests that the operator admitted, but the engine rejects

    def explain_inapplicable_bound(self, bound: Bound | None) -> str | None:
        """Return a note on why `bound` does not apply to the logged decisions, or None if it does."""
        if self.infeasible_count:
            return (
                f"The scenario has no capacity for {self.infeasible_count:,} of the requests that the log shows as "
                f"admitted; check its capacities. {AS_LOGGED} counts their profit, at the minimum cost, but not their "
                "resource usage. No policy may do that, so it is listed last and has no share of the bound."
            )
        if bound and self.result.metrics["profit"] - (bound.profit or 0) > _BOUND_TOLERANCE * abs(
            bound.profit or 0
        ):
            return (
                f"{AS_LOGGED} exceeds the bound, since it starts with the operator's active slices, "
                "whereas the bound and the policies start with greedy's."
            )
        return None


def has_logged_decisions(scenario: Scenario) -> bool:
    return bool(scenario.trace) and isinstance(scenario.trace, DecidedTrace)


def replay_decisions(scenario: Scenario, seed: int, replication: int) -> LoggedResult:
    """Evaluate the logged decisions, with the scenario's placer, since a log has no placements."""
    start_time, trace, replayer = time.perf_counter(), scenario.trace, _Replayer(scenario)
    assert trace
    engine, split, stream = replayer.engine, trace.training_count, TraceStream(scenario, trace, 0, len(trace))
    for batch in stream.iterate_batches(split):
        replayer.replay_batch(batch)
        report_progress()
    engine.advance_clock(trace.arrival[split])
    seed_failures(engine, create_rng(seed, RandomStreamId.SCORING, replication))
    replayer.infeasible_count, plan = 0, EvaluationPlan("simulation", len(trace) - split)
    metrics = score_stream(
        engine,
        stream,
        trace.arrival[split],
        plan.request_count,
        lambda batch, _: replayer.replay_batch(batch),
    )
    result = ReplicationResult(metrics, replayer.policy, plan, plan.method, time.perf_counter() - start_time)
    return LoggedResult(result, replayer.infeasible_count)


class _Replayer:
    """Gives the engine the requests that the log shows as admitted, and records every row as it was logged."""

    def __init__(self, scenario: Scenario) -> None:
        self.policy = create_greedy_policy(scenario)
        self.engine, self._next_row, self.infeasible_count = Engine(scenario, self.policy.action_spec), 0, 0

    def replay_batch(self, batch: Requests) -> FloatVector:
        """Record the trace's next rows, and return the profit of each."""
        scenario, statistics, start = self.engine.scenario, self.engine.state.statistics, self._next_row
        assert scenario.trace
        assert scenario.trace.status is not None
        self._next_row += len(batch)
        is_rejected = scenario.trace.status[start : self._next_row] == RequestStatus.REJECTED
        profits = 0.0 - scenario.rejection_penalties[batch.slice_class]
        np.add.at(statistics.outcomes[:, POLICY], batch.slice_class[is_rejected], 1)
        np.add.at(statistics.profit, batch.slice_class[is_rejected], profits[is_rejected])
        if not is_rejected.all():
            profits[~is_rejected] = self._admit_requests(batch[np.flatnonzero(~is_rejected)])
        return profits

    def _admit_requests(self, requests: Requests) -> FloatVector:
        """Return their profits. One that the engine rejects counts as admitted, at its minimum cost."""
        # In hindsight every end is known. An unknown one would conflict with reservations that did fit.
        self.engine.run_batch(replace(requests, is_duration_known=np.ones(len(requests), bool)), self.policy)
        statistics, results = self.engine.state.statistics, self.engine.state.batch
        outcome, booked = results.outcome[: len(requests)], results.profit[: len(requests)]
        is_infeasible = outcome != ADMITTED
        profits = np.where(is_infeasible, compute_request_profits(self.engine.scenario, requests), booked)
        classes = requests.slice_class[is_infeasible]
        np.add.at(statistics.outcomes, (classes, outcome[is_infeasible]), -1)
        np.add.at(statistics.outcomes[:, ADMITTED], classes, 1)
        np.add.at(statistics.profit, classes, (profits - booked)[is_infeasible])
        self.infeasible_count += len(classes)
        return profits
