"""Van Huynh, Hoang, Nguyen and Dutkiewicz (2019): dueling DQN against Q-learning on two resource pools."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.experiments.statistics import estimate_mean
from sliceward.papers.claims import (
    GAIN_FORMAT,
    RATIO_FORMAT,
    SHARE_FORMAT,
    Claim,
    build_gain_claim,
    build_value_claim,
    estimate_geometric_mean,
    get_seed_values,
)
from sliceward.papers.paper import Paper, Study, StudyResults, find_results
from sliceward.report.formatting import JsonMapping, format_estimate, format_percent
from sliceward.report.page import Chart, DrawFunction, ReportTable, Section
from sliceward.report.palette import assign_styles
from sliceward.report.plots import BoundLine, Series, build_learning_series, plot_lines
from sliceward.scenario import load
from sliceward.solvers.discounted import solve_discounted
from sliceward.solvers.exact import compute_mean_active_counts, compute_profit_rate
from sliceward.solvers.mdp import PoolMdp

FEE_KEY, DEFAULT_FEE = "slices.manufacturing.fee", 4
SYSTEMS = ("small", "large")
DISCOUNT = 0.9
DEEP_LEARNERS, DEEP_STEP_COUNT = ("dqn", "double-dqn", "dueling"), 20_000
TABULAR_STEP_COUNTS = {"q-learning-20k": DEEP_STEP_COUNT, "q-learning-1M": 10**6, "q-learning-10M": 10**7}
TABULAR_20K, TABULAR_1M, TABULAR_10M = TABULAR_STEP_COUNTS
LEARNERS = (*DEEP_LEARNERS, *TABULAR_STEP_COUNTS)
# The paper gives none. Each is that learner's best of 0.003, 0.01, 0.03, 0.1 and 0.3, on the large system, seed 1000.
LEARNING_RATES = {"dqn": 0.1, "double-dqn": 0.03, "dueling": 0.003}
LEARNING_RATES |= {TABULAR_20K: 0.3, TABULAR_1M: 0.1, TABULAR_10M: 0.1}
STYLES = assign_styles(["greedy", "optimal", *LEARNERS])
_CHECKPOINT_STEPS = [0, *(digit * 10**power for power in range(2, 7) for digit in (1, 2, 3, 5, 7)), 15_000]
_CONVERGED_SHARE = 0.98  # a learner "reaches" a reward at this share of it
_EQUALITY_TOLERANCE = 0.05  # two rewards are "equal" within this relative difference


class DiscountedOptimum(NamedTuple):
    """Long-run averages of the policy that is optimal under `DISCOUNT`. The report calls its reward the ceiling."""

    profit_rate: float
    class_3_active_count: float


@cache
def evaluate_discounted_optimum(system: str, fee: float = DEFAULT_FEE) -> DiscountedOptimum:
    mdp = PoolMdp.from_scenario(load(f"pool-{system}", {FEE_KEY: fee}))
    accepts = solve_discounted(mdp, DISCOUNT)
    active_counts = compute_mean_active_counts(mdp, accepts)
    return DiscountedOptimum(compute_profit_rate(mdp, accepts).value, active_counts[-1])


def _build_policy_settings(checkpoints: list[int]) -> dict[str, dict[str, Any]]:
    """Return the paper's hyperparameters by learner, with this package's extensions disabled."""
    common: dict[str, Any] = {"discount": DISCOUNT, "epsilon": 1.0, "epsilon_end": 0.1}
    common |= {"judge": "exact", "keep_best": False, "checkpoints": checkpoints}
    deep = {"steps": DEEP_STEP_COUNT, "hidden": [64, 64], "batch": 64, "replay": 10_000, "target_every": 1000}
    deep |= {"optimizer": "sgd", "final_rate": 1.0, "exploring": 0.5, "sees_running": False}
    deep |= {"centred": False, "weight_decay": 0, "averaging": 0}
    tabular = {"kind": "q-learning", "state": "counts", "half_life": 0, "centring": 0, "initial_value": 0}
    settings = dict.fromkeys(DEEP_LEARNERS, deep)
    settings |= {name: tabular | {"steps": steps} for name, steps in TABULAR_STEP_COUNTS.items()}
    settings["dueling"] = deep | {"streams": "separate", "head": "mean", "double": False}
    return {name: common | settings[name] | {"learning_rate": rate} for name, rate in LEARNING_RATES.items()}


def build_studies(is_quick: bool) -> dict[str, Study]:
    """Return, per system, a study of learning curves (Fig. 3) and a sweep of class 3's fee (Fig. 4 and 5)."""
    studies, fee_grid = {}, [{FEE_KEY: fee} for fee in ((1, 6) if is_quick else range(1, 7))]
    for system in SYSTEMS:
        scenario = load(f"pool-{system}", {"policies": _build_policy_settings(_CHECKPOINT_STEPS)})
        studies[f"learning-{system}"] = Study(scenario, [{FEE_KEY: DEFAULT_FEE}], [*LEARNERS], 10_000)
        scenario = load(f"pool-{system}", {"policies": _build_policy_settings([0])})
        policies = ["greedy", "optimal", "dueling", TABULAR_1M, *([TABULAR_10M] if system == "large" else [])]
        studies[f"fees-{system}"] = Study(scenario, fee_grid, policies, 200_000)
    return studies


def build_sections(results: StudyResults) -> list[Section]:
    learning_charts, fee_charts, active_charts, rows = [], [], [], []
    for letter, system in zip("ab", SYSTEMS, strict=True):
        run, ceiling = _get_learning_results(results, system), evaluate_discounted_optimum(system).profit_rate
        caption = f"Fig. 3({letter}): learning on the {system} system."
        learning_charts.append(Chart(f"fig3{letter}", caption, _plot_learning_curves(run)))
        caption = f"Fig. 4({letter}): reward on the {system} system."
        fee_charts.append(Chart(f"fig4{letter}", caption, _plot_reward_by_fee(results[f"fees-{system}"])))
        rows += [
            {
                "system": system,
                "learner": name,
                "reward/hour": format_estimate(metrics["curve"][-1]["profit_rate"]),
                "of optimum": format_percent(_get_reward(run, name).mean() / run["bound"]["profit_rate"]),
                "of ceiling": format_percent(_get_reward(run, name).mean() / ceiling),
                "seconds": f"{metrics['curve'][-1]['seconds']:.3f}",
            }
            for name, metrics in sorted(run["policies"].items())
        ]
    for letter, name in zip("abcde", (TABULAR_1M, TABULAR_10M, "dueling", "greedy", "optimal"), strict=True):
        draw = _plot_active_slices(results["fees-large"], name)
        active_charts.append(Chart(f"fig5{letter}", f"Fig. 5({letter}): {name} on the large system.", draw))
    learning_text = (
        "Each checkpoint's rule is scored exactly, and the last is kept. At step 0 a learner is greedy. "
        "The nets train for 20,000 steps; a table's name says for how many. Bands are 95% intervals."
    )
    active_text = "The paper has (a) to (c), with greedy drawn into each."
    table = ReportTable(rows, "At the end of training.", text_column_count=2)
    return [
        Section("Learning", [learning_text, *learning_charts, table]),
        Section("Reward against the third class's fee", fee_charts),
        Section("Slices running per class", [active_text, *active_charts]),
    ]


def build_claims(results: StudyResults) -> list[Claim]:
    runs = [point["results"] for system in SYSTEMS for point in results[f"fees-{system}"]]
    best = max(runs, key=lambda run: (_get_reward(run, "dueling") / _get_greedy_reward(run)).mean())
    text = "Dueling earns up to 40% more than greedy (best system and fee)"
    claims = [build_gain_claim(text, _get_reward(best, "dueling"), _get_greedy_reward(best), 0.4)]
    # The paper does not say which Q-learning run it shows.
    for name, count in (("dueling", 16), (TABULAR_1M, 11), (TABULAR_10M, 11)):
        active = _get_active_slices(find_results(results["fees-large"], FEE_KEY, 6), name, "manufacturing")
        text = f"At fee 6, {name} runs about {count} slices of class 3"
        claims.append(build_value_claim(text, get_seed_values(active), count))
    for name in DEEP_LEARNERS:
        claims += _build_convergence_claims(results, "small", name, 10_000)
    claims += _build_convergence_claims(results, "large", "dueling", DEEP_STEP_COUNT)
    large = _get_learning_results(results, "large")
    dueling = _get_reward(large, "dueling")
    for name, ratio in (("dqn", 1.5), ("double-dqn", 1.5), (TABULAR_20K, 6.5)):
        text = f"Large: dueling earns {ratio} times as much as {name}"
        claims.append(build_gain_claim(text, dueling, _get_reward(large, name), ratio - 1))
    gain = estimate_mean(_get_reward(large, TABULAR_1M) / _get_greedy_reward(large) - 1)
    text = "Large: after 1M steps, Q-learning only equals greedy"
    claims.append(Claim(text, gain, GAIN_FORMAT, -_EQUALITY_TOLERANCE, _EQUALITY_TOLERANCE))
    text = "Large: after 10M steps, Q-learning is still behind dueling"
    claims.append(build_gain_claim(text, dueling, _get_reward(large, TABULAR_10M)))
    return claims + [_build_speedup_claim(large, unit) for unit in ("steps", "seconds")]


def build_notes(results: StudyResults) -> list[str]:
    optima = {system: _get_learning_results(results, system)["bound"]["profit_rate"] for system in SYSTEMS}
    small, large = (evaluate_discounted_optimum(system).profit_rate / optima[system] for system in SYSTEMS)
    active_count = evaluate_discounted_optimum("large", 6).class_3_active_count
    return [
        f"The paper's discount of {DISCOUNT} per request caps even perfect learning at {large:.1%} of the optimum "
        f"on the large system, and at {small:.1%} on the small. This ceiling is the exact long-run reward of the "
        "policy that is optimal under that discount; a learner exceeds it only through errors in its values. "
        f"At fee 6 that policy runs {active_count:.1f} slices of class 3."
    ]


def _build_convergence_claims(results: StudyResults, system: str, learner: str, steps: int) -> list[Claim]:
    """Claim that `learner` reaches, in `steps`, the average-reward optimum and the discounted one."""
    run, ceiling = _get_learning_results(results, system), evaluate_discounted_optimum(system).profit_rate
    reward, claims = _get_reward(run, learner, steps), []
    for name, profit_rate in (("optimum", run["bound"]["profit_rate"]), ("discount's ceiling", ceiling)):
        text = f"{system.capitalize()}: {learner} reaches the {name} in {steps:,} steps"
        claims.append(Claim(text, estimate_mean(reward / profit_rate), SHARE_FORMAT, _CONVERGED_SHARE))
    return claims


def _build_speedup_claim(run: JsonMapping, unit: str) -> Claim:
    """Claim that Q-learning needs over 1,000 times dueling's steps or seconds to reach dueling's final reward.

    A seed in which Q-learning never reaches it is right-censored at the longest training run.
    """
    target = _CONVERGED_SHARE * _get_reward(run, "dueling")
    dueling_cost = _find_cost_to_reach(run, ["dueling"], target, unit)
    tabular_cost = _find_cost_to_reach(run, list(TABULAR_STEP_COUNTS), target, unit)
    is_censored, max_cost = np.isinf(tabular_cost), run["policies"][TABULAR_10M]["curve"][-1][unit]
    text = f"Large: dueling gets within 2% of its final reward thousands of times sooner than Q-learning, in {unit}"
    if is_censored.any():
        text += f" (Q-learning never does in {is_censored.sum()} of {len(is_censored)} seeds)"
    speedup = estimate_geometric_mean(np.where(is_censored, max_cost, tabular_cost) / dueling_cost)
    return Claim(text, speedup, RATIO_FORMAT, 1000, is_censored=bool(is_censored.any()))


def _get_learning_results(results: StudyResults, system: str) -> JsonMapping:
    return find_results(results[f"learning-{system}"], FEE_KEY, DEFAULT_FEE)


def _get_reward(run: JsonMapping, learner: str, steps: int | None = None) -> FloatVector:
    """Return each seed's exact profit rate at the checkpoint after `steps`, by default the last."""
    checkpoints = reversed(run["policies"][learner]["curve"])
    return get_seed_values(next(c for c in checkpoints if steps in (None, c["steps"]))["profit_rate"])


def _get_greedy_reward(run: JsonMapping) -> FloatVector:
    """Return greedy's exact profit rate, which is that of a learner at step 0."""
    return _get_reward(run, "dueling", 0)


def _get_active_slices(run: JsonMapping, policy: str, slice_class: str) -> JsonMapping:
    estimate: JsonMapping = run["policies"][policy]["classes"][slice_class]["running"]
    return estimate


def _find_cost_to_reach(
    run: JsonMapping, names: Sequence[str], target: FloatVector, unit: str
) -> FloatVector:
    """Return each seed's minimum steps or seconds until a learner in `names` earns `target`, or else infinity."""
    checkpoints = [checkpoint for name in names for checkpoint in run["policies"][name]["curve"][1:]]
    costs = np.array([[checkpoint[unit]] for checkpoint in checkpoints])
    rewards = np.array([get_seed_values(checkpoint["profit_rate"]) for checkpoint in checkpoints])
    return np.asarray(np.where(rewards >= target, costs, np.inf).min(axis=0))


def _plot_learning_curves(run: JsonMapping) -> DrawFunction:
    curves = {name: run["policies"][name]["curve"] for name in LEARNERS}
    series = [build_learning_series(name, STYLES[name], curve) for name, curve in curves.items()]
    optimum = BoundLine("exact optimum", run["bound"]["profit_rate"])
    return plot_lines(series, "training steps", "reward/hour", optimum, log_x=True)


def _plot_reward_by_fee(points: Sequence[JsonMapping]) -> DrawFunction:
    fees, runs = [point["settings"][FEE_KEY] for point in points], [point["results"] for point in points]
    rewards = {"greedy": [_get_greedy_reward(run) for run in runs]}
    for name in ("dueling", *TABULAR_STEP_COUNTS):
        if name in runs[0]["policies"]:
            rewards[name] = [_get_reward(run, name) for run in runs]
    series = [Series(name, STYLES[name], list(map(estimate_mean, rewards[name])), fees) for name in rewards]
    optimum = BoundLine("exact optimum", [run["bound"]["profit_rate"] for run in runs], fees)
    return plot_lines(series, "fee of class 3", "reward/hour", optimum)


def _plot_active_slices(points: Sequence[JsonMapping], policy: str) -> DrawFunction:
    fees, runs = [point["settings"][FEE_KEY] for point in points], [point["results"] for point in points]
    series = [
        Series(name, style, [_get_active_slices(run, policy, name) for run in runs], fees)
        for name, style in assign_styles(runs[0]["arrival_rates"]).items()
    ]
    optimal_counts = [_get_active_slices(run, "optimal", "manufacturing")["mean"] for run in runs]
    optimum = BoundLine("optimum, class 3", optimal_counts, fees)
    return plot_lines(series, "fee of class 3 (manufacturing)", "slices running", optimum)


PAPER = Paper("Van Huynh et al. (2019), reproduced", build_studies, build_sections, build_claims, build_notes)
