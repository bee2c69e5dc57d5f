"""The hindsight bound: the maximum profit of a trace's scored part, with every request known in advance."""

from dataclasses import replace

import numpy as np

from sliceward.scenario import Scenario
from sliceward.scenario.trace import Trace
from sliceward.solvers.hindsight.pricing import add_surrogate_limit
from sliceward.solvers.hindsight.problem import HindsightProblem, build_problem
from sliceward.solvers.hindsight.program import HindsightProgram, count_placeable_requests
from sliceward.solvers.pooled_constraints import compute_constraint_usage, get_constraint_capacities

MAX_MATRIX_ENTRIES = 4_000_000  # scored requests x the pooled constraints and quotas that one may use
_MIN_SAMPLE_REQUESTS, _SAMPLE_REQUESTS, _MAX_SAMPLE_REQUESTS = 500, 2_500, 50_000
_SAMPLE_DURATIONS, _SAMPLE_EFFORT = 2, 0.4
_MAX_SURROGATE_WORK = 1e9  # estimated nanoseconds


def solve_hindsight_program(scenario: Scenario, trace: Trace) -> HindsightProgram:
    """Requests may be admitted in part. Raises ArithmeticError beyond MAX_MATRIX_ENTRIES.

    Where placing each request at its own prices allows few rounds or none, a sample's prices weight the links.
    They also do with early ends, whose columns have no placement.
    """
    network = scenario.network
    if len(trace) - trace.training_count > (
        maximum := MAX_MATRIX_ENTRIES // _count_used_limits(scenario, trace)
    ):
        raise ArithmeticError(f"here the hindsight bound is computed for at most {maximum:,} scored requests")
    problem = build_problem(scenario, trace, is_sample=False)
    is_long = len(problem.requests) > count_placeable_requests(problem, _SAMPLE_EFFORT)
    if len(network.links) and (is_long or problem.early_ends):
        weights = solve_sample_program(scenario, trace)[0].compute_prices()
        weights[: network.capacity.size] = 0
        problem = add_surrogate_limit(problem, weights, _MAX_SURROGATE_WORK)
    return HindsightProgram(problem)


def _count_used_limits(scenario: Scenario, trace: Trace) -> int:
    """Return the most pooled constraints and quotas that one request has entries for; at least 2."""
    count = len(get_constraint_capacities(scenario.network))
    if trace.scale is None and not trace.demand and not trace.custom_graphs:  # or each has a dense row
        count = np.count_nonzero(
            compute_constraint_usage(scenario.graph_table, scenario.network), axis=1
        ).max()
    return max(count + bool(len(scenario.quota_class_indices)), 2)


def solve_sample_program(scenario: Scenario, trace: Trace) -> tuple[HindsightProgram, Trace]:
    """Solve for the last scored requests on an empty network, with less work. Also return `trace` with those scored.

    The sample spans _SAMPLE_DURATIONS mean times from arrival to end, so that the network fills. Within that, it
    is shortened if each request can then be placed.
    """

    def select_sample(count: float) -> tuple[HindsightProblem, Trace]:
        sample = replace(trace, training_count=max(trace.training_count, len(trace) - int(count)))
        return build_problem(scenario, sample, is_sample=True), sample

    arrival, duration = trace.arrival[-_MAX_SAMPLE_REQUESTS:], trace.duration[-_MAX_SAMPLE_REQUESTS:]
    if trace.start is not None:
        duration = duration + trace.start[-_MAX_SAMPLE_REQUESTS:] - arrival
    span = _SAMPLE_DURATIONS * np.minimum(duration, np.ptp(arrival)).mean()
    min_count = max(int((arrival >= arrival[-1] - span).sum()), _MIN_SAMPLE_REQUESTS)
    problem, sample = select_sample(max(min_count, _SAMPLE_REQUESTS))
    # The margin allows for larger graphs in the shorter sample.
    placeable_count = 0.95 * count_placeable_requests(problem, _SAMPLE_EFFORT)
    if min_count <= placeable_count < len(problem.requests) and not scenario.network.is_pool:
        problem, sample = select_sample(placeable_count)
    return HindsightProgram(problem, _SAMPLE_EFFORT), sample
