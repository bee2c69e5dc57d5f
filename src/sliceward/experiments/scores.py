"""Aggregation of a comparison's task results into ranked scores and notes."""

import platform
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

import numpy as np

from sliceward.experiments import statistics
from sliceward.experiments.as_logged import AS_LOGGED
from sliceward.experiments.comparison import BOUND_TASK, GREEDY_TASK, USER_CODE_TASK, Comparison
from sliceward.experiments.description import describe_bottlenecks, describe_rates, describe_resource_values
from sliceward.experiments.evaluation_plan import EvaluationPlan, bound_unobserved_profit_rate
from sliceward.experiments.locations import describe_locations, tabulate_by_location
from sliceward.experiments.replication import ReplicationResult
from sliceward.experiments.results import RESULTS_FORMAT_VERSION, Results
from sliceward.experiments.time_series import describe_outages, summarize_bookings, summarize_time_series
from sliceward.scenario import Scenario
from sliceward.solvers.bounds import Bound

type Score = dict[str, Any]  # an entry of "policies" in results.json

_EVALUATION_NOTES = {
    "exact": "The figures of {names} are exact long-run values, as a simulation would miss slow or rare classes.",
    "sampled": "The figures of {names} come from intervals spread over a long run, to cover slow or rare classes.",
    None: "There is no figure for {names}: covering the slowest and rarest classes requires --requests {count}.",
}
_NO_REJECTIONS_NOTE = (
    "greedy rejects nothing here, so this log cannot show a gain from admission control. If it holds only "
    "admitted requests, add the rejected ones; otherwise check the capacities."
)


def build_results(comparison: Comparison, task_results: Mapping[Any, Any]) -> Results:
    """Aggregate the results of `comparison.build_tasks()`, given by task key."""
    task_results = {**task_results, **task_results.get(USER_CODE_TASK, {})}
    scenario, (bound, bound_notes) = comparison.scenario, task_results[BOUND_TASK]
    scores, runs, notes = dict[str, Score](), {}, [*scenario.notes, *bound_notes]
    for name, algorithm in comparison.algorithms.items():
        runs[name] = [task_results[name, index] for index in comparison.list_replications(name)]
        settings = algorithm.model_dump(mode="json")
        scores[name] = build_score(scenario, runs[name], bound) | {"settings": settings}
    if (AS_LOGGED, 0) in task_results:
        replays = [task_results[AS_LOGGED, index] for index in comparison.list_replications(AS_LOGGED)]
        logged = max(replays, key=lambda replay: replay.infeasible_count)
        if note := logged.explain_inapplicable_bound(bound):
            notes.append(note)
        score = build_score(scenario, [replay.result for replay in replays], None if note else bound)
        scores[AS_LOGGED] = score | {"settings": {}, "overfull": logged.infeasible_count}
    if scenario.trace and task_results[GREEDY_TASK].metrics["acceptance"] == 1:
        notes.append(_NO_REJECTIONS_NOTE)
    data = {
        "format": RESULTS_FORMAT_VERSION,
        "scenario": scenario.name,
        "time_unit": scenario.spec.time_unit,
        **comparison.options.model_dump(),
        "arrival_rates": describe_rates(scenario),
        "bound": bound
        and {key: getattr(bound, key) for key in ("kind", "profit_rate", "profit", "relaxation")},
        "resource_values": bound and describe_resource_values(scenario.network, bound.shadow_prices),
        "bottlenecks": describe_bottlenecks(scenario.network, bound.bottlenecks if bound else ()),
        "upgrades": None,
        "policies": _rank_scores(scores, "profit" if scenario.trace else "profit_rate"),
        "notes": [*notes, *_describe_evaluations(scores, comparison.plans), *_describe_training(runs)],
        "outages": describe_outages(scenario),
        "locations": describe_locations(scenario.network),
        "resolved_scenario": scenario.spec.model_dump(mode="json", exclude_none=True),
        "versions": {"python": platform.python_version()}
        | {name: version(name) for name in ("sliceward", "numpy", "numba", "scipy")},
    }
    return Results(data, scenario, {name: results[0].policy for name, results in runs.items()})


def build_score(scenario: Scenario, runs: list[ReplicationResult], bound: Bound | None) -> Score:
    """Estimate each metric from the replications `runs` of one policy."""
    first, profit_key = runs[0], "profit" if scenario.trace else "profit_rate"
    max_profit = max(getattr(bound, profit_key, None) or 0, 0) or np.nan  # a share of a loss means nothing
    metrics = [run.metrics | {"share_of_bound": run.metrics[profit_key] / max_profit} for run in runs]
    utilization_profile, *_ = [table.pop("portrait") for table in metrics]
    location_utilization = np.mean([table.pop("location_utilization") for table in metrics], axis=0)
    blocks = [table.pop("blocks", None) for table in metrics]
    series, booked = ([table.pop(key, None) for table in metrics] for key in ("time_series", "booked_ahead"))
    estimates = statistics.summarize_replications(metrics, is_trace=bool(scenario.trace))
    if scenario.trace:
        for key in blocks[0]:
            mean_blocks = np.mean([by_metric[key] for by_metric in blocks], axis=0)
            estimates[key] = statistics.estimate_trace_mean([table[key] for table in metrics], mean_blocks)
    elif first.method in ("simulation", "sampled"):
        acceptance = [[entry["acceptance"] for entry in table["classes"].values()] for table in metrics]
        rate = bound_unobserved_profit_rate(scenario, first.plan, np.array(acceptance))
        profit = rate * first.plan.request_count / scenario.mean_rates.sum()
        margins = {"profit": profit, "profit_rate": rate, "share_of_bound": np.nan_to_num(rate / max_profit)}
        for key, margin in margins.items():
            estimates[key] = statistics.estimate_mean([table[key] for table in metrics], float(margin))
    assert first.policy
    return {
        "placement": str(first.policy.action_spec.placement),
        **estimates,
        "evaluation": first.method,
        "requests": first.plan.request_count,
        "train_steps": first.train_steps,
        "train_seconds": float(np.mean([run.train_seconds for run in runs])),
        "simulate_seconds": float(np.mean([run.simulate_seconds for run in runs])),
        "curve": [
            {
                "steps": checkpoints[0].steps,
                "seconds": float(np.mean([point.seconds for point in checkpoints])),
                "profit_rate": statistics.estimate_mean([point.profit_rate for point in checkpoints]),
            }
            for checkpoints in zip(*(run.curve for run in runs), strict=True)
        ],
        "portrait": utilization_profile,
        "location_utilization": tabulate_by_location(scenario.network, location_utilization),
        "time_series": summarize_time_series(scenario, series) if all(series) else None,
        "booked_ahead": summarize_bookings(booked) if all(booked) else None,
    }


def _rank_scores(scores: Mapping[str, Score], profit_key: str) -> dict[str, Score]:
    """Sort by descending mean, with undefined and then infeasible scores last, and add the paired differences."""

    def get_sort_key(name: str) -> tuple[bool, bool, float]:
        mean = scores[name][profit_key]["mean"]
        return bool(scores[name].get("overfull")), mean is None, -(mean or 0)

    def subtract_scores(score: Score, baseline: Score) -> Score:
        keys = ("profit", "profit_rate")
        result = {key: statistics.estimate_paired_difference(score[key], baseline[key]) for key in keys}
        if score["requests"] != baseline["requests"]:  # totals over different lengths are not comparable
            result["profit"] = statistics.estimate_mean(np.full(len(score["profit"]["values"]), np.nan))
        return result

    ranked = {name: scores[name] for name in sorted(scores, key=get_sort_key)}
    for name, score in ranked.items():
        score["difference_from"] = {
            other: subtract_scores(score, ranked[other]) for other in ranked if other != name
        }
    return ranked


def _describe_evaluations(scores: Mapping[str, Score], plans: Mapping[str, EvaluationPlan]) -> Iterator[str]:
    groups = defaultdict(list)
    for name, plan in plans.items():
        groups[scores[name]["evaluation"], plan.required_request_count].append(name)
    for (method, count), names in groups.items():
        if method in _EVALUATION_NOTES:
            yield _EVALUATION_NOTES[method].format(names=", ".join(names), count=count)


def _describe_training(runs: Mapping[str, list[ReplicationResult]]) -> Iterator[str]:
    for name, results in runs.items():
        for note, count in Counter(result.note for result in results if result.note).items():
            prefix = "" if count == len(results) else f"In {count} of {len(results)} replications, "
            yield f"{prefix}{name} {note}."
