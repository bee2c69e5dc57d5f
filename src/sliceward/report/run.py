"""The HTML report of one run."""

from collections.abc import Mapping, Sequence

import numpy as np

from sliceward.arrays import FloatMatrix
from sliceward.report import formatting, plots
from sliceward.report.capacity import build_bottleneck_blocks, build_map_blocks, build_upgrade_blocks
from sliceward.report.changes import build_change_blocks
from sliceward.report.formatting import JsonMapping, format_estimate, format_number, format_percent
from sliceward.report.page import Blocks, Chart, DrawFunction, ReportPage, ReportTable, Section
from sliceward.report.palette import assign_styles
from sliceward.report.plots import BoundLine, Series
from sliceward.report.summary import list_highlights, summarize_results
from sliceward.report.time_series import build_time_series_blocks
from sliceward.scenario.network import Network

type EstimatesByPolicy = Mapping[str, Mapping[str, JsonMapping]]  # by policy, then by table row

# Limits of figures. Tables list every policy and class.
_MAX_PLOTTED_POLICIES = 6
_MAX_PLOTTED_ROWS = 10
_MAX_LINEAR_STEP_RATIO = 5  # learning curves whose lengths differ by more get a logarithmic axis

_REJECTION_LABELS = {
    "policy": "declined",
    "quota": "over quota",
    "capacity": "no capacity",
    "route": "no path",
}
_BOUND_METHODS = {
    "exact": "The exact optimum solves the pool as a semi-Markov decision process.",
    "fluid": "The fluid bound is a linear program on the mean load of each node and link. It allows only in part "
    "for chance bursts and for how slices pack, so even the best possible policy may earn less.",
    "hindsight": "The hindsight bound is a linear program that knows every request in advance and may admit part "
    "of one, so even the best possible policy may earn less.",
}


def build_run_page(results: JsonMapping, network: Network) -> ReportPage:
    """Build the report of `results`, which has the layout of results.json, for the scenario's `network`."""
    builder = _RunSectionBuilder(results, network)
    sections = [
        Section("Profit", builder.build_profit()),
        Section("Over time", build_time_series_blocks(results, builder.plotted_styles)),
        Section("The network by load and price", build_map_blocks(results, network)),
        Section("Bottlenecks", build_bottleneck_blocks(results)),
        Section("Upgrades", build_upgrade_blocks(results)),
        Section("Acceptance and profit per class", builder.build_class_metrics()),
        Section("Slices moved or ended early, and penalties", build_change_blocks(results)),
        Section("Utilization", builder.build_utilization()),
        Section("Learning", builder.build_learning_curves()),
        Section("Why requests were rejected", builder.build_rejections()),
        Section("What is accepted as the system fills", builder.build_acceptance_heatmaps()),
        Section("Notes", results["notes"]),
        Section("Method", builder.build_method()),
    ]
    return ReportPage(results["scenario"], summarize_results(results), sections, list_highlights(results))


class _RunSectionBuilder:
    """Each `build_*` method returns one section's blocks, or [] if the run has no data for it."""

    def __init__(self, results: JsonMapping, network: Network) -> None:
        self.results, self.network, self.unit = results, network, results["time_unit"]
        self.policies: Mapping[str, JsonMapping] = results["policies"]
        self.best, self.best_metrics = next(iter(self.policies.items()))
        self.profit_key, self.styles = formatting.get_profit_key(results), assign_styles(self.policies)
        self.has_profit, self.bound = self.best_metrics[self.profit_key]["mean"] is not None, None
        if bound := results["bound"]:
            self.bound = BoundLine(formatting.BOUND_NAMES[bound["kind"]], bound[self.profit_key])
        class_metrics = [metrics["classes"] for metrics in self.policies.values()]
        class_profits = {
            name: max(abs(classes[name]["profit"]["mean"] or 0) for classes in class_metrics)
            for name in self.best_metrics["classes"]
        }
        self.plotted_classes = _select_largest(class_profits, _MAX_PLOTTED_ROWS)
        names = _select_largest({name: name == "greedy" for name in self.policies}, _MAX_PLOTTED_POLICIES)
        self.plotted_styles = {name: self.styles[name] for name in names}  # the best policies, and greedy

    def build_profit(self) -> Blocks:
        profits = {name: metrics[self.profit_key] for name, metrics in self.policies.items()}
        series = [Series(name, self.styles[name], [profit]) for name, profit in profits.items()]
        intervals = ", with 95% intervals" if formatting.has_intervals(self.results) else ""
        draw = plots.plot_ranking(series, formatting.get_profit_label(self.results), self.bound)
        rows = formatting.tabulate_ranking(self.results)
        return [
            Chart("profit", f"What each policy earns on the same requests{intervals}.", draw),
            ReportTable(rows, formatting.describe_bound(self.results), 1 + ("placer" in rows[0])),
        ]

    def build_class_metrics(self) -> Blocks:
        acceptance, profit = map(self._get_class_estimates, ("acceptance", self.profit_key))
        classes, label = self.plotted_classes, formatting.get_profit_label(self.results)
        draw_acceptance = self._plot_by_policy(acceptance, classes, "accepted", as_percent=True)
        acceptance_rows = _tabulate_by_policy("class", acceptance, as_percent=True)
        return [
            *self._describe_omissions(len(classes), len(profit[self.best]), "classes that earn most"),
            Chart(
                "class-acceptance", "The share of each class's requests that was accepted.", draw_acceptance
            ),
            Chart("class-profit", "What each class earns.", self._plot_by_policy(profit, classes, label)),
            ReportTable(acceptance_rows, "Table: acceptance per class", is_collapsed=True),
            ReportTable(_tabulate_by_policy("class", profit), f"Table: {label} per class", is_collapsed=True),
        ]

    def build_utilization(self) -> Blocks:
        grouping = "resource" if self.network.is_pool else "tier"
        usage = {name: dict(metrics[f"{grouping}_utilization"]) for name, metrics in self.policies.items()}
        caption = "The mean share in use of each resource."
        if len(self.network.links):
            link_label = "links"
            while link_label in usage[self.best]:  # collides with a tier's name
                link_label = f"({link_label})"
            for name, metrics in self.policies.items():
                usage[name] = {link_label: metrics["link_utilization"]} | usage[name]
            caption = "The mean share in use of the links' bandwidth and of each tier's resources."
        means = {row: share["mean"] or 0 for row, share in usage[self.best].items()}
        rows = _select_largest(means, _MAX_PLOTTED_ROWS)
        return [
            *self._describe_omissions(len(rows), len(means), f"busiest {grouping}s"),
            Chart("utilization", caption, self._plot_by_policy(usage, rows, "in use", as_percent=True)),
            ReportTable(_tabulate_by_policy(grouping, usage, as_percent=True)),
        ]

    def build_learning_curves(self) -> Blocks:
        curves = [
            plots.build_learning_series(name, self.styles[name], metrics["curve"])
            for name, metrics in self.policies.items()
            if len(metrics["curve"]) > 1
        ]
        if not curves:
            return []
        step_counts = [float(curve.x[-1]) for curve in curves]
        log_x = max(step_counts) > _MAX_LINEAR_STEP_RATIO * min(step_counts)
        # A trace's bound applies to its test part, and checkpoints are evaluated on other requests.
        bound = self.bound if self.profit_key == "profit_rate" else None
        draw = plots.plot_lines(curves, "training steps", f"profit/{self.unit}", bound, log_x=log_x)
        bands = " Bands are 95% intervals." if self.results["replications"] > 1 else ""
        rows = [
            {
                "policy": curve.name,
                "steps": f"{curve.x[-1]:,}",
                "seconds": f"{self.policies[curve.name]['train_seconds']:,.2f}",
                "first": format_number(curve.estimates[0]["mean"]),
                "last": format_number(curve.estimates[-1]["mean"]),
            }
            for curve in curves
        ]
        chart = Chart("learning", f"Checkpoints, judged on other requests than the scored ones.{bands}", draw)
        caption = f"Training per replication, and profit/{self.unit} at the first and last checkpoints."
        return [chart, ReportTable(rows, caption)]

    def build_rejections(self) -> Blocks:
        shares = {
            label: [metrics["rejections"][reason]["mean"] for metrics in self.policies.values()]
            for reason, label in _REJECTION_LABELS.items()
        }
        if not any(map(any, shares.values())):
            return ["No policy rejected any request."] if self.has_profit else []
        rows = [
            {"policy": name} | {label: format_percent(values[index]) for label, values in shares.items()}
            for index, name in enumerate(self.policies)
        ]
        draw = plots.plot_stacked_bars(list(self.policies), shares, "share of all requests")
        legend = (
            "Declined: by the policy's choice. Over quota: the class was at its limit, or the request too long. "
            "No capacity: on the nodes. No path: between them."
        )
        return [Chart("rejections", "Rejected requests by reason.", draw), ReportTable(rows, legend)]

    def build_acceptance_heatmaps(self) -> Blocks:
        classes = self.plotted_classes
        panels = {
            name: _compute_binned_acceptance(self.policies[name]["portrait"]["by_fill"], classes)
            for name in (self.best, "greedy")
            if name in self.policies
        }
        has_requests = np.isfinite(np.concatenate(list(panels.values()))).any(axis=0)
        if not has_requests.any():
            return []
        # Bins are 5% of utilization wide. Those under 50% are omitted if they are all empty.
        first_bin = 0 if has_requests[:10].any() else 10
        ticks = {0: "50%", 5: "75%", 10: "full"} if first_bin else {0: "0%", 10: "50%", 20: "full"}
        panels = {name: acceptance[:, first_bin:] for name, acceptance in panels.items()}
        x_label = "share in use of the fullest resource"
        draw = plots.plot_heatmaps(classes, panels, ticks, x_label, "requests accepted")
        caption = (
            "Acceptance by how full the system was when a request was answered, in the first replication."
        )
        caption += " Blank where no request came."
        if len(panels) > 1 and self.best_metrics["rejections"]["policy"]["mean"]:
            caption += " A class that turns grey earlier than under greedy is rejected to reserve capacity."
        if len(classes) < len(self.best_metrics["classes"]):
            caption += f" Only the {len(classes)} classes that earn most are drawn."
        return [Chart("filling", caption, draw)]

    def build_method(self) -> Blocks:
        results, method = self.results, formatting.describe_method(self.results)
        demand = "The trace is replayed, and policies are scored on the part that they did not train on."
        if rates := results["arrival_rates"]:
            demand = f"Requests are generated at {sum(rates.values()):,.6g} per {self.unit}, after a warm-up."
        learning = f"{'continue to learn' if results['online'] else 'are frozen'} during evaluation."
        has_adaptive = any(metrics["settings"].get("frozen") is False for metrics in self.policies.values())
        if has_adaptive and not results["online"]:
            learning += " adaptive continues to learn."
        versions = ", ".join(f"{name} {version}" for name, version in results["versions"].items())
        return [
            f"{method} {demand} Simulated policies get the same requests, so differences between "
            f"policies use paired intervals. Learners train from scratch in each replication, and {learning}",
            *([_BOUND_METHODS[results["bound"]["kind"]]] if results["bound"] else []),
            f"Made with {versions}. results.json has every number, each policy's settings and the whole scenario.",
        ]

    def _get_class_estimates(self, key: str) -> EstimatesByPolicy:
        return {
            policy: {name: class_metrics[key] for name, class_metrics in metrics["classes"].items()}
            for policy, metrics in self.policies.items()
        }

    def _plot_by_policy(
        self, estimates: EstimatesByPolicy, rows: Sequence[str], label: str, as_percent: bool = False
    ) -> DrawFunction:
        series = [
            Series(name, style, [estimates[name][row] for row in rows])
            for name, style in self.plotted_styles.items()
        ]
        return plots.plot_grouped_bars(rows, series, label, as_percent=as_percent)

    def _describe_omissions(self, plotted_count: int, total_count: int, row_noun: str) -> list[str]:
        limits = [f"the {plotted_count} {row_noun}"] if plotted_count < total_count else []
        if len(self.policies) > _MAX_PLOTTED_POLICIES:
            limits.append(f"{_MAX_PLOTTED_POLICIES} of the {len(self.policies)} policies")
        return [f"Drawn for {' and '.join(limits)}; all are tabulated."] if limits else []


def _select_largest(values: Mapping[str, float], count: int) -> list[str]:
    """Return the keys of the `count` largest `values`, in their original order. Earlier keys win ties."""
    largest = sorted(values, key=lambda name: -values[name])[:count]
    return [name for name in values if name in largest]


def _tabulate_by_policy(
    heading: str, estimates: EstimatesByPolicy, as_percent: bool = False
) -> list[dict[str, str]]:
    """Return rows with a column per policy. A trailing space keeps `heading` distinct from any policy name."""

    def format_cell(estimate: JsonMapping) -> str:
        return format_percent(estimate["mean"]) if as_percent else format_estimate(estimate)

    return [
        {f"{heading} ": row} | {name: format_cell(column[row]) for name, column in estimates.items()}
        for row in next(iter(estimates.values()))
    ]


def _compute_binned_acceptance(counts: JsonMapping, classes: Sequence[str]) -> FloatMatrix:
    """Return the acceptance ratio by class and utilization bin, or NaN where no request arrived."""
    offered, admitted = (np.array([counts[name][key] for name in classes]) for key in ("offered", "admitted"))
    return np.asarray(admitted / np.where(offered, offered, np.nan))
