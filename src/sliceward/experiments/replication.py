"""One replication: train a policy from scratch, and evaluate it once."""

import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from numpy.random import Generator

from sliceward.algorithms.base import Algorithm, Checkpoint, TrainingContext
from sliceward.engine.engine import Actor
from sliceward.engine.training import hide_scored_outages
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.evaluation.metrics import Metrics, create_undefined_metrics
from sliceward.evaluation.sampling import score_sampled
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.experiments.evaluation_plan import EvaluationMethod, EvaluationPlan
from sliceward.experiments.options import RunOptions
from sliceward.policies.base import Policy
from sliceward.progress import use_progress_range
from sliceward.scenario import Scenario
from sliceward.solvers.stationary import compute_exact_metrics

_TRAINING_PROGRESS_FRACTION = 0.7  # of the progress range of a replication that learns


@dataclass(frozen=True)
class ReplicationResult:
    metrics: Metrics
    policy: Policy | None  # only for replication 0
    plan: EvaluationPlan
    method: EvaluationMethod  # `plan.method`, or "exact" if the plan prefers that and the solver converged
    simulate_seconds: float
    train_seconds: float = 0.0
    train_steps: int = 0
    curve: tuple[Checkpoint, ...] = ()
    note: str | None = None


def run_replication(
    scenario: Scenario,
    algorithm: Algorithm,
    options: RunOptions,
    plan: EvaluationPlan,
    replication: int,
    log_path: Path | None,
) -> ReplicationResult:
    context = TrainingContext(options.seed, replication, options.train_steps)
    start_time, split = time.perf_counter(), _TRAINING_PROGRESS_FRACTION * algorithm.is_learning
    with use_progress_range(0, split):
        trained = algorithm.train(hide_scored_outages(scenario), context)
    trained_time, rng = time.perf_counter(), context.create_rng(RandomStreamId.SCORING)
    is_online = algorithm.is_evaluated_online(options.online)
    actor = trained.agent if trained.agent and is_online else trained.policy
    log_file = log_path.open("w", encoding="utf-8") if log_path else nullcontext()
    with log_file as log, use_progress_range(split, 1):
        method, metrics = _evaluate_actor(scenario, actor, rng, plan, log)
    # `replace` drops the cached compiled form, which a worker could not pickle.
    policy = replace(trained.policy) if replication == 0 else None
    seconds = time.perf_counter() - trained_time, trained_time - start_time
    return ReplicationResult(
        metrics, policy, plan, method, *seconds, trained.steps, trained.curve, trained.note
    )


def _evaluate_actor(
    scenario: Scenario, actor: Actor, rng: Generator, plan: EvaluationPlan, log: TextIO | None
) -> tuple[EvaluationMethod, Metrics]:
    def run_simulation() -> Metrics:
        if plan.method is None:
            return create_undefined_metrics(scenario)
        if plan.sampling:
            assert isinstance(actor, Policy)
            return score_sampled(scenario, actor, rng, plan.request_count, plan.sampling, log)
        return evaluate_policy(scenario, actor, rng, plan.request_count, log)

    if plan.prefers_exact:
        assert isinstance(actor, Policy)
        with suppress(ArithmeticError):
            metrics = compute_exact_metrics(scenario, actor, plan.request_count)
            if log:
                run_simulation()
            return "exact", metrics
    return plan.method, run_simulation()
