"""The choice of how policies are evaluated: by simulation, by sampled simulation, exactly, or not at all."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sliceward.arrays import FloatMatrix
from sliceward.engine.workload.streams import estimate_request_budget
from sliceward.engine.workload.timescales import compute_warm_up, estimate_timescales
from sliceward.evaluation.sampling import Sampling
from sliceward.evaluation.simulation import get_request_limit
from sliceward.scenario import Scenario
from sliceward.solvers.mdp import MAX_FAST_MDP_SIZE, find_inexact_reason

type EvaluationMethod = Literal["simulation", "sampled", "exact"] | None

# The relative standard deviation of one replication's profit. With five, the intervals are about 2%, 5% and 20%.
_PRECISE, _COARSE, _COARSEST = 0.016, 0.04, 0.16
_QUICK_SECONDS, _MAX_QUICK_REQUESTS = 3, 5_000_000  # the preferred limits of one replication
_MAX_STATEFUL_REQUESTS = 7_000_000
_MIN_POOL_REQUESTS, _MIN_NETWORK_REQUESTS = 500_000, 100_000
_MIN_SHORTENED_REQUESTS = 10_000
_MIN_WARM_UP_MULTIPLE, _MIN_WINDOW_COUNT = 10, 1000  # the time that a default run covers
_MAX_SAMPLING_FACTOR = 10  # on the user's `requests`, so that a short run stays short
_MIN_ADMISSIONS = 10  # of a class over all replications, for their variance to represent it
_COUNT_STANDARD_DEVIATIONS = 4  # the margin on the number of requests that arrive in a given time
_SKIP_SECONDS = 1e-4  # Python's part of each skip in a sampled simulation


@dataclass(frozen=True)
class EvaluationPlan:
    method: EvaluationMethod
    request_count: int  # scored in each replication
    sampling: Sampling | None = None
    prefers_exact: bool = False  # then `method` applies only if the exact solver fails
    required_request_count: int = 0  # with no method: the value of `requests` that would allow a simulation


def plan_evaluation(scenario: Scenario, requests: int | None, is_stateful: bool) -> EvaluationPlan:
    """Return the first method that is unbiased, and precise within a limit on the requests generated.

    `requests` is the user's choice, if any. A policy `is_stateful` if it may depend on earlier requests, which
    rules out both the exact solver and sampling. So do reservations and early ends, which depend on the
    requests that sampling skips.
    """
    if trace := scenario.trace:
        scored_count = len(trace) - trace.training_count
        return EvaluationPlan("simulation", min(requests or scored_count, scored_count))
    warm_up_requests = compute_warm_up(scenario) * scenario.mean_rates.sum()
    min_count = max(warm_up_requests, _count_required_requests(scenario, _COARSEST))
    quick_limit = min(estimate_request_budget(scenario, _QUICK_SECONDS), _MAX_QUICK_REQUESTS)
    limit = get_request_limit(scenario)
    limit = min(limit, _MAX_STATEFUL_REQUESTS) if is_stateful else limit
    if requests and requests >= min_count:
        return EvaluationPlan("simulation", requests)

    covering_count = _count_requests_covering_outages(scenario, limit - warm_up_requests)
    default_requests, prefers_exact = max(_choose_default_requests(scenario), covering_count), False
    attempts = (_PRECISE, quick_limit), (_COARSE, quick_limit), (_COARSE, limit), (_COARSEST, limit)
    for deviation, max_requests in attempts:
        precise_count = _count_required_requests(scenario, deviation)
        if warm_up_requests + precise_count <= max_requests:
            count = requests or _round_to_periods(scenario, max(default_requests, precise_count))
            return EvaluationPlan("simulation", count, prefers_exact=prefers_exact and not requests)
        if is_stateful or scenario.has_reservations or scenario.has_early_ends:
            continue
        prefers_exact = not find_inexact_reason(scenario, MAX_FAST_MDP_SIZE)
        if requests and deviation == _PRECISE:
            max_requests = min(max_requests, _MAX_SAMPLING_FACTOR * requests)
        if sampled := _plan_sampling(scenario, deviation, max_requests):
            count = requests or max(sampled.request_count, _choose_min_requests(scenario, quick_limit))
            return replace(sampled, request_count=count, prefers_exact=prefers_exact)
    if requests and warm_up_requests <= limit and not prefers_exact:
        return EvaluationPlan("simulation", requests)  # the interval allows for the classes that it misses
    digits = 1 - math.floor(math.log10(min_count))  # two significant digits
    rounded_up = round(math.ceil(min_count * 10.0**digits) / 10.0**digits)
    return EvaluationPlan(None, requests or round(default_requests), None, prefers_exact, rounded_up)


def shorten_plan(scenario: Scenario, plan: EvaluationPlan, fraction: float) -> EvaluationPlan:
    """Return `plan` without the exact solver, and with `fraction` of its requests if they still give a mean."""
    count = plan.request_count
    if plan.method == "simulation" and not scenario.trace:
        min_count = max(_MIN_SHORTENED_REQUESTS, _count_required_requests(scenario, _COARSEST))
        count = min(count, _round_to_periods(scenario, max(fraction * count, min_count)))
    return replace(plan, request_count=count, prefers_exact=False)


def bound_unobserved_profit_rate(scenario: Scenario, plan: EvaluationPlan, acceptance: FloatMatrix) -> float:
    """Return the profit rate that rarely admitted classes could add. `acceptance` is replication x class.

    By the rule of three, an event that did not occur in a time T has a rate below 3 / T, at 95% confidence.
    """
    rates = scenario.mean_rates
    times = np.full(len(rates), plan.request_count / rates.sum())
    if sampling := plan.sampling:
        times[sampling.is_rare] = times[sampling.is_rare].clip(min=sampling.horizon)
    is_rarely_admitted = rates * times * np.nansum(acceptance, axis=0) < _MIN_ADMISSIONS
    bounds = np.minimum(3 / (len(acceptance) * times), rates) * estimate_timescales(scenario).admission_profit
    return float(np.linalg.norm(bounds[is_rarely_admitted]))


def describe_unscored_outages(scenario: Scenario, request_count: int) -> list[str]:
    """Return a note on the `[[outages]]` that `request_count` generated requests do not reach, if there are any."""
    if scenario.trace or not scenario.outages:
        return []
    start = compute_warm_up(scenario)
    end = start + request_count / float(scenario.mean_rates.sum())
    times = enumerate(_list_outage_times(scenario))
    indices = [str(index) for index, (outage_start, _) in times if not start <= outage_start < end]
    if not indices:
        return []
    return [
        f"The scored time is from {start:,.6g} to about {end:,.6g} {scenario.spec.time_unit}s, after the warm-up. "
        f"It does not cover the start of outages.{', outages.'.join(indices[:5])}{' and others' * (len(indices) > 5)}; "
        "change that start, or raise --requests for a later outage."
    ]


def _list_outage_times(scenario: Scenario) -> list[tuple[float, float]]:
    """Return the start and end of each outage, in time units."""
    ticks_per_unit = float(scenario.ticks_per_unit)
    return [(outage.start / ticks_per_unit, outage.end / ticks_per_unit) for outage in scenario.outages]


def _count_requests_covering_outages(scenario: Scenario, max_count: float) -> float:
    """Return how many scored requests, up to `max_count`, cover the most outages and a warm-up after them."""
    # The scored time starts after one warm-up too, so its length is the time itself.
    times, rate = np.ravel(_list_outage_times(scenario)), float(scenario.mean_rates.sum())
    counts = times * rate + _COUNT_STANDARD_DEVIATIONS * np.sqrt(times.clip(min=0) * rate)
    return float(counts[counts <= max_count].max(initial=0))


def _count_required_requests(scenario: Scenario, deviation: float) -> float:
    """Return the length of a contiguous simulation whose profit has the relative standard deviation `deviation`."""
    time = max(estimate_timescales(scenario).variance.sum() / deviation**2, scenario.period)
    return float(time * scenario.mean_rates.sum())


def _choose_min_requests(scenario: Scenario, max_requests: float = math.inf) -> int:
    return int(min(_MIN_POOL_REQUESTS if scenario.network.is_pool else _MIN_NETWORK_REQUESTS, max_requests))


def _choose_default_requests(scenario: Scenario) -> float:
    """Cover many durations and windows; where placement is slow, `_QUICK_SECONDS` or one warm-up."""
    rate, timescales = float(scenario.mean_rates.sum()), estimate_timescales(scenario)
    warm_up = float(timescales.warm_up[timescales.variance > 0].max(initial=0))  # without negligible classes
    min_time = max(_MIN_WARM_UP_MULTIPLE * warm_up, _MIN_WINDOW_COUNT * scenario.admission.window)
    budget = max(estimate_request_budget(scenario, _QUICK_SECONDS), warm_up * rate)
    return min(max(_choose_min_requests(scenario), min_time * rate), budget, _MAX_QUICK_REQUESTS)


def _round_to_periods(scenario: Scenario, requests: float) -> int:
    per_period = scenario.period * float(scenario.mean_rates.sum())
    return round(math.ceil(requests / per_period - 1e-9) * per_period if per_period else requests)


def _plan_sampling(scenario: Scenario, deviation: float, max_requests: int) -> EvaluationPlan | None:
    """Return the cheapest split into rare and frequent classes, or None if it generates over `max_requests`."""
    scales, rates = estimate_timescales(scenario), scenario.mean_rates
    overhead, plans = estimate_request_budget(scenario, _SKIP_SECONDS), list[tuple[float, EvaluationPlan]]()
    for key in (rates, -scales.warm_up):
        for threshold in np.unique(key[rates > 0])[:-1]:
            is_rare = key <= threshold
            variances = scales.variance[is_rare].sum(), scales.variance[~is_rare].sum()
            rare_time, frequent_time = (2 * variance / deviation**2 for variance in variances)
            sampling = Sampling(is_rare, float(max(rare_time, scales.warm_up.max(), scenario.period)))
            scored_count = frequent_time * rates.sum()
            cost = scored_count + sampling.count_unscored_requests(scenario, overhead)
            if cost <= max_requests:
                plans.append((cost, EvaluationPlan("sampled", math.ceil(scored_count), sampling)))
    return min(plans, key=lambda plan: plan[0])[1] if plans else None
