"""Ibrahim, Fahim and Elshennawy (2023): three tabular learners on a 16-node core network."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import getitem
from typing import Any

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.experiments.statistics import estimate_mean
from sliceward.papers.claims import Claim, build_gain_claim, build_value_claim, get_seed_values
from sliceward.papers.paper import Paper, Study, StudyResults, find_results
from sliceward.report.formatting import JsonMapping, format_estimate, format_percent, get_half_width
from sliceward.report.page import Chart, DrawFunction, ReportTable, Section
from sliceward.report.palette import assign_styles
from sliceward.report.plots import BoundLine, Series, plot_lines, plot_ranking
from sliceward.report.sweep import plot_sweep_metric
from sliceward.scenario import load
from sliceward.solvers.fluid import compute_fluid_bound

RATE_KEY = "demand.total_rate"
PROPOSAL = "rms-double-q"
INITIAL_VALUES = {PROPOSAL: 0.5, "double-q": 0.0, "q-learning": 0.0}
INITIAL_VALUES |= {"double-q-half": 0.5, "q-learning-half": 0.5}
PUBLISHED_POLICIES = [PROPOSAL, "double-q", "q-learning", "nr", "aar", "fixed"]
ABLATION_POLICIES = [PROPOSAL, "double-q-half", "q-learning-half", "fixed"]  # learners with one initial value
STYLES = assign_styles([*PUBLISHED_POLICIES, *ABLATION_POLICIES])
EPISODE_COUNT, WINDOWS_PER_EPISODE = 300, 30
# An action's digits are the class weights of eMBB, URLLC and MIoT, in quarters.
_ACTIONS = "444 344 434 443 334 433 343 342 243 432 234 244 442 242 341 143 431 134 241 142"
_METRIC_LABELS = {"profit_rate": "profit", "acceptance": "acceptance", "utilization": "utilization"}
_STATED_GAINS = {"double-q": (0.08, 0.13, 0.09), "q-learning": (0.26, 0.28, 0.20)}  # in those three metrics


def build_studies(is_quick: bool) -> dict[str, Study]:
    """Return one sweep of the arrival rate. Rewards are scaled by the fluid bound's profit per episode."""
    common: dict[str, Any] = {"learning_rate": 0.9, "discount": 0.9, "epsilon": 0.1, "epsilon_end": 0.1}
    common |= {"steps": EPISODE_COUNT * WINDOWS_PER_EPISODE, "episode": WINDOWS_PER_EPISODE}
    common |= {"state": "shares", "levels": 10, "placement": "node-rank", "half_life": 0, "centring": 0}
    common |= {"keep_best": False, "checkpoints": []}
    policies = {"fixed": {"placement": "node-rank"}} | {
        name: common | {"kind": name.removesuffix("-half"), "initial_value": value}
        for name, value in INITIAL_VALUES.items()
    }
    weights = [[int(quarters) / 4 for quarters in action] for action in _ACTIONS.split()]
    scenario, grid = load("core16", {"policies": policies, "admission.weights": weights}), []
    for rate in (1, 20, 100) if is_quick else (1, 3, 5, 10, 20, 40, 60, 80, 100):
        bound = compute_fluid_bound(load("core16", {RATE_KEY: rate})).profit_rate
        scale = round(bound * WINDOWS_PER_EPISODE * scenario.admission.window)
        grid.append({RATE_KEY: rate} | {f"policies.{name}.reward_unit": scale for name in INITIAL_VALUES})
    return {"rates": Study(scenario, grid, list(STYLES), 100_000)}


def build_sections(results: StudyResults) -> list[Section]:
    points = results["rates"]
    run = find_results(points, RATE_KEY, 20)
    classes = list(run["arrival_rates"])

    def plot_metric(metric: str, label: str, policies: Sequence[str] = PUBLISHED_POLICIES) -> DrawFunction:
        styles = {name: STYLES[name] for name in policies}
        return plot_sweep_metric(points, RATE_KEY, metric, label, styles, "requests/minute")

    paths: dict[str, Sequence[str]] = {name: ("classes", name, "acceptance") for name in classes}
    draw_acceptance = _plot_proposal_shares(points, paths, "accepted")
    paths = {tier: ("tier_utilization", tier) for tier in ("edge", "core")}
    draw_utilization = _plot_proposal_shares(points, paths | {"links": ("link_utilization",)}, "in use")
    profits = {name: _get_estimate(run, PROPOSAL, "classes", name, "profit_rate") for name in classes}
    profits["all"] = _get_estimate(run, PROPOSAL, "profit_rate")
    series = [Series(name, STYLES[PROPOSAL], [profit]) for name, profit in profits.items()]
    draw_profit = plot_ranking(series, "profit/minute", BoundLine("fluid bound", run["bound"]["profit_rate"]))
    draw_ablation = plot_metric("profit_rate", "profit/minute", ABLATION_POLICIES)
    blocks: dict[str, list[str | Chart | ReportTable]] = {
        "Acceptance": [
            f"The paper's proposal is {PROPOSAL}, and fixed is the best of its 20 actions held throughout. "
            "Learners are frozen after 300 episodes, and scored in the steady state. Bands are 95% intervals.",
            Chart("fig2a", "Fig. 2(a): acceptance.", plot_metric("acceptance", "accepted")),
            Chart("fig2b", "Fig. 2(b): the proposal's acceptance by class.", draw_acceptance),
        ],
        "Profit": [
            Chart("fig3a", "Fig. 3(a): profit.", plot_metric("profit_rate", "profit/minute")),
            Chart("fig3b", "Fig. 3(b): the proposal's profit by class at rate 20.", draw_profit),
        ],
        "Utilization": [
            Chart("fig4a", "Fig. 4(a): utilization.", plot_metric("utilization", "in use")),
            Chart("fig4b", "Fig. 4(b): the proposal's use of nodes and links.", draw_utilization),
        ],
        "From the same start": [
            "The proposal cannot move from a table of zeros, so it starts at half a typical value, while the "
            "other two start at zero. Their variants named -half start where it does.",
            Chart("same-start", "Profit from the same start.", draw_ablation),
        ],
        "Means over the rates": [ReportTable([_build_mean_row(points, name) for name in STYLES])],
        "Table 3": [_build_table_3(find_results(points, RATE_KEY, 100))],
    }
    return [Section(title, section_blocks) for title, section_blocks in blocks.items()]


def _build_mean_row(points: Sequence[JsonMapping], policy: str) -> dict[str, str]:
    row = {"policy": policy}
    for key, label in (_METRIC_LABELS | {"share_of_bound": "of bound"}).items():
        estimate = estimate_mean(_average_over_rates(points, policy, key))
        row[label] = format_estimate(estimate) if key == "profit_rate" else _format_share(estimate)
    return row


def _build_table_3(run: JsonMapping) -> ReportTable:
    rows = [
        {
            "policy": name,
            "profit/minute": format_estimate(metrics["profit_rate"]),
            "of bound": format_percent(metrics["share_of_bound"]["mean"]),
            "acceptance": _format_share(metrics["acceptance"]),
        }
        for name, metrics in run["policies"].items()
    ]
    return ReportTable(rows, "At rate 100. The paper gives no prices, so only ratios compare with its.")


def build_claims(results: StudyResults) -> list[Claim]:
    points, claims = results["rates"], []
    get_mean = partial(_average_over_rates, points)

    def get_values(rate: int, policy: str, *path: str) -> FloatVector:
        return get_seed_values(_get_estimate(find_results(points, RATE_KEY, rate), policy, *path))

    def add_gain_claim(text: str, values: FloatVector, baseline: FloatVector, gain: float = 0) -> None:
        claims.append(build_gain_claim(text, values, baseline, gain))

    for baseline, gains in _STATED_GAINS.items():
        for (key, label), gain in zip(_METRIC_LABELS.items(), gains, strict=True):
            text = f"Over the rates, the proposal's {label} is {gain:.0%} above {baseline}'s"
            add_gain_claim(text, get_mean(PROPOSAL, key), get_mean(baseline, key), gain)
    profits = {name: get_values(100, name, "profit_rate") for name in STYLES}
    for baseline, gain in (("double-q", 0.05), ("q-learning", 0.10), ("nr", 0.06), ("aar", 0.15)):
        text = f"Table 3: the proposal earns {gain:.0%} more than {baseline}"
        add_gain_claim(text, profits[PROPOSAL], profits[baseline], gain)
    add_gain_claim("Table 3: nr earns more than q-learning", profits["nr"], profits["q-learning"])
    for name, acceptance in ((PROPOSAL, 0.046), ("nr", 0.002), ("aar", 0.002)):
        text = f"Table 3: {name} accepts {acceptance} of the requests"
        claims.append(build_value_claim(text, get_values(100, name, "acceptance"), acceptance))

    classes = ("urllc", "embb", "miot")
    urllc, *others = (get_mean(PROPOSAL, "classes", name, "acceptance") for name in classes)
    add_gain_claim("The proposal accepts more of URLLC than of any other class", urllc, np.max(others, 0))
    urllc, *others = (get_values(20, PROPOSAL, "classes", name, "profit_rate") for name in classes)
    add_gain_claim("At rate 20, it earns more from URLLC than from any other class", urllc, np.max(others, 0))
    core, edge = (get_mean(PROPOSAL, "tier_utilization", tier) for tier in ("core", "edge"))
    add_gain_claim("It uses core nodes more than edge nodes", core, edge)
    for baseline in ABLATION_POLICIES[1:]:
        text = f"Not in the paper: over the rates, the proposal earns more than {baseline}"
        add_gain_claim(text, get_mean(PROPOSAL, "profit_rate"), get_mean(baseline, "profit_rate"))
    return claims


def _format_share(share: JsonMapping) -> str:
    return f"{share['mean']:.2%} ± {100 * get_half_width(share):.2f}"


def _get_estimate(run: JsonMapping, policy: str, *path: str) -> JsonMapping:
    """Return the estimate at the nested keys `path` of the metrics of `policy`."""
    estimate: JsonMapping = reduce(getitem, path, run["policies"][policy])
    return estimate


def _average_over_rates(points: Sequence[JsonMapping], policy: str, *path: str) -> FloatVector:
    """Return, per seed, the mean over the grid points of the metric at `path`."""
    values = [get_seed_values(_get_estimate(point["results"], policy, *path)) for point in points]
    return np.asarray(np.mean(values, axis=0))


def _plot_proposal_shares(
    points: Sequence[JsonMapping], paths: Mapping[str, Sequence[str]], label: str
) -> DrawFunction:
    """Plot the proposal's metrics at `paths` against the arrival rate, as percentages."""
    rates = [point["settings"][RATE_KEY] for point in points]
    series = [
        Series(name, style, [_get_estimate(p["results"], PROPOSAL, *paths[name]) for p in points], rates)
        for name, style in assign_styles(paths).items()
    ]
    return plot_lines(series, "requests/minute", label, as_percent=True)


PAPER = Paper("Ibrahim et al. (2023), reproduced", build_studies, build_sections, build_claims)
