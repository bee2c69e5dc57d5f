"""The report of a sweep: curves along its first varied key, and a table of its grid points.

A `point` is an entry of `SweepResults`: its `settings`, and its `results`, which are None if it failed.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

from sliceward.experiments.grid import format_grid_point, format_grid_value, list_varied_policies
from sliceward.experiments.statistics import estimate_paired_difference
from sliceward.experiments.sweep_results import SweepResults
from sliceward.report.formatting import (
    BOUND_NAMES,
    JsonMapping,
    format_changes,
    format_estimate,
    format_list,
    format_number,
    format_percent,
    get_half_width,
    get_profit_key,
    get_profit_label,
    has_intervals,
)
from sliceward.report.page import Chart, DrawFunction, ReportPage, ReportTable, Section
from sliceward.report.palette import SeriesStyle, assign_styles
from sliceward.report.plots import BoundLine, Series, plot_lines
from sliceward.text import format_count

# Limits of the page. results.csv has every grid point.
_MAX_PANELS = 12
_MAX_CURVE_POINTS = 200
_MAX_TABLE_ROWS = 200
_MAX_NOTES = 20
_MAX_LINEAR_RATIO = 200  # values that span a larger ratio get a logarithmic axis
_SHARE_METRIC_LABELS = {"acceptance": "accepted", "utilization": "in use"}


def build_sweep_page(sweep: SweepResults) -> ReportPage:
    errors = islice(sweep.errors.items(), _MAX_TABLE_ROWS)
    failures = [
        {"grid point": format_grid_point(sweep.grid[index]), "error": error} for index, error in errors
    ]
    panels, panel_count = _load_panels(sweep)
    runs = [point["results"] for points in panels.values() for point in points if point["results"]]
    x_key, *panel_keys = sweep.grid[0]
    styles = assign_styles(name for results in runs for name in results["policies"])
    bands = " Bands are 95% intervals." if any(map(has_intervals, runs)) else ""

    def build_section(name: str, metric: str, y_label: str, *paragraphs: str) -> Section:
        y_range = _find_value_range(runs, metric)  # shared by all panels
        charts = [
            Chart(
                f"{name}-{number}" if panel_keys else name,
                f"{name.capitalize()}{f' at {title}' if title else ''}.{bands}",
                plot_sweep_metric(points, x_key, metric, y_label, styles, y_range=y_range),
            )
            for number, (title, points) in enumerate(panels.items(), 1)
        ]
        return Section(name.capitalize(), [*paragraphs, *charts])

    sections = [
        Section("Failed grid points", [ReportTable(failures, text_column_count=2)] if failures else [])
    ]
    if runs:
        notices = []
        if panel_count > _MAX_PANELS:
            combinations = f"{panel_count:,} combinations of {format_list(panel_keys)}"
            notices.append(f"Drawn for the first {_MAX_PANELS} of {combinations}.")
        sections.append(build_section("profit", get_profit_key(runs[0]), get_profit_label(runs[0]), *notices))
        if panel_count <= _MAX_PANELS // 3:
            sections += [build_section(key, key, label) for key, label in _SHARE_METRIC_LABELS.items()]
    subject = format_list(list_varied_policies(sweep.grid[0]) or ["The best policy"])
    caption = f"{subject} at each grid point. All share their seeds, so changes have paired intervals."
    if len(sweep) > _MAX_TABLE_ROWS:
        caption += f" These are the first {_MAX_TABLE_ROWS} grid points; results.csv has all."
    table = ReportTable(tabulate_grid_points(sweep, _MAX_TABLE_ROWS), caption, len(sweep.grid[0]) + 1)
    sections += [Section("Grid points", [table]), Section("Notes", list_most_common_notes(runs))]
    return ReportPage(f"{sweep.scenario}: a sweep", summarize_sweep(sweep), sections)


def _load_panels(sweep: SweepResults) -> tuple[dict[str, list[JsonMapping]], int]:
    """Group the grid points by all varied keys but the first.

    Return the points to plot by panel title, and the number of panels before any was omitted.
    """
    groups, panels = defaultdict(list), {}
    for index, settings in enumerate(sweep.grid):
        groups[format_grid_point(dict(islice(settings.items(), 1, None)))].append(index)
    for title, indices in islice(groups.items(), _MAX_PANELS):
        stride = math.ceil(len(indices) / _MAX_CURVE_POINTS)
        points = [_keep_plotted_fields(sweep[index]) for index in indices[::stride]]
        if any(point["results"] for point in points):
            panels[title] = points
    return panels, len(groups)


def list_most_common_notes(runs: Iterable[JsonMapping]) -> list[str]:
    notes = Counter(note for results in runs for note in results["notes"])
    return [note for note, _ in notes.most_common(_MAX_NOTES)]


def plot_sweep_metric(
    points: Sequence[JsonMapping],
    x_key: str,
    metric: str,
    y_label: str,
    styles: Mapping[str, SeriesStyle],
    x_label: str = "",
    y_range: Sequence[float] = (),
) -> DrawFunction:
    """Plot `metric` of the policies in `styles` against the varied key `x_key`. Profit plots include the bound."""
    if is_numeric := all(type(point["settings"][x_key]) in (int, float) for point in points):
        points = sorted(points, key=lambda point: point["settings"][x_key])
    values = [point["settings"][x_key] for point in points]
    x: Any = values if is_numeric else list(map(format_grid_value, values))
    runs = [point["results"] or {"policies": {}, "bound": None} for point in points]
    series = [
        Series(name, style, [run["policies"].get(name, {}).get(metric, {}) for run in runs], x)
        for name, style in styles.items()
    ]
    is_share, bound = metric in _SHARE_METRIC_LABELS, None
    if not is_share and (names := {BOUND_NAMES[run["bound"]["kind"]] for run in runs if run["bound"]}):
        bound_values = [(run["bound"] or {}).get(metric) for run in runs]
        bound = BoundLine(names.pop() if len(names) == 1 else "bound", bound_values, x)
    log_x, x_label = is_numeric and min(x) > 0 and max(x) > _MAX_LINEAR_RATIO * min(x), x_label or x_key
    return plot_lines(series, x_label, y_label, bound, as_percent=is_share, log_x=log_x, y_range=y_range)


def _find_value_range(runs: Sequence[JsonMapping], metric: str) -> list[float]:
    """Return the minimum and maximum of `metric` over all intervals and bounds, or [] if it is undefined."""
    estimates = [metrics[metric] for run in runs for metrics in run["policies"].values()]
    values = [estimate[key] for estimate in estimates for key in ("mean", "low", "high")]
    values += [(run["bound"] or {}).get(metric) for run in runs]
    defined = [value for value in values if value is not None]
    return [min(defined), max(defined)] if defined else []


def summarize_sweep(sweep: SweepResults) -> str:
    """Describe the size of the sweep, and the grid point with the highest profit."""
    sentence = f"{format_count(len(sweep), 'grid point')} over {format_list(list(sweep.grid[0]))}"
    sentence += f", of which {len(sweep.errors):,} failed." if sweep.errors else "."
    varied_policy = next(iter(list_varied_policies(sweep.grid[0])), "")

    def get_sort_key(point: JsonMapping) -> float:
        mean = _select_profit(point["results"], varied_policy)[1]["mean"]
        return -math.inf if mean is None else float(mean)

    best_point = max(
        (point for point in sweep if point["results"]),
        key=get_sort_key,
        default=None,
    )
    if best_point is None:
        return sentence
    name, profit = _select_profit(results := best_point["results"], varied_policy)
    of_policy, by_policy = (f" of {name}", "") if varied_policy else ("", f"by {name} ")
    return (
        f"{sentence} The highest {get_profit_label(results)}{of_policy} is {format_estimate(profit)}, "
        f"{by_policy}at {format_grid_point(best_point['settings'])}. "
        f"Each has {format_count(results['replications'], 'replication')} with seed {results['seed']}."
    )


def tabulate_grid_points(sweep: SweepResults, max_point_count: int) -> list[dict[str, str]]:
    """Return a row per grid point for its best policy, or else for each policy whose settings are varied."""
    rows, first_profits = [], dict[str, dict[str, Any]]()
    varied_policies = list_varied_policies(sweep.grid[0])
    for point in islice(sweep, max_point_count):
        settings = {key: format_grid_value(value) for key, value in point["settings"].items()}
        if not (results := point["results"]):
            rows.append(settings | {"policy" if varied_policies else "best policy": "(failed)"})
            continue
        for policy in varied_policies or [""]:
            name, profit = _select_profit(results, policy)
            first_profit = first_profits.setdefault(policy, profit)
            cells = {
                "best policy": next(iter(results["policies"])),
                get_profit_label(results): format_estimate(profit),
                "vs first": "" if profit is first_profit else _format_change(profit, first_profit),
                "of bound": format_percent(results["policies"][name]["share_of_bound"]["mean"]),
                "accepted": format_percent(results["policies"][name]["acceptance"]["mean"]),
            } | format_changes(results["policies"][name])
            rows.append(settings | ({"policy": name} if varied_policies else {}) | cells)
    columns = dict.fromkeys((column for row in rows for column in row), "")
    if varied_policies and "best policy" in columns:
        # Move this column to the end, since the numbers belong to the varied policy.
        columns["best policy"] = columns.pop("best policy")
    return [columns | row for row in rows]


def _select_profit(results: JsonMapping, policy: str) -> tuple[str, dict[str, Any]]:
    """Return the name and profit of `policy`, or of the best policy if `policy` did not run."""
    name = policy if policy in results["policies"] else next(iter(results["policies"]))
    return name, results["policies"][name][get_profit_key(results)]


def _format_change(profit: dict[str, Any], baseline: dict[str, Any]) -> str:
    """Format the paired difference `profit` - `baseline`, or return "-" if it is undefined."""
    is_paired = len(profit["values"]) == len(baseline["values"])
    if not is_paired or (gain := estimate_paired_difference(profit, baseline))["mean"] is None:
        return "-"
    interval = f" ± {format_number(get_half_width(gain), profit['mean'])}" if get_half_width(gain) else ""
    return ("+" if gain["mean"] >= 0 else "") + format_number(gain["mean"], profit["mean"]) + interval


def _keep_plotted_fields(point: JsonMapping) -> JsonMapping:
    """Drop the fields that the charts do not use, to limit the memory of a large sweep."""
    if not (results := point["results"]):
        return point
    policies = {
        name: {key: metrics[key] for key in ("profit", "profit_rate", *_SHARE_METRIC_LABELS)}
        for name, metrics in results["policies"].items()
    }
    fields = {key: results[key] for key in ("bound", "notes", "arrival_rates", "time_unit", "replications")}
    return {"settings": point["settings"], "results": fields | {"policies": policies}}
