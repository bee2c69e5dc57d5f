"""The report's figures over time: a panel per metric on one time axis, and what is booked ahead."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sliceward.arrays import FloatVector
from sliceward.report import plots
from sliceward.report.figures import add_axes, add_legend, format_value_axis
from sliceward.report.formatting import JsonMapping, format_total
from sliceward.report.page import Blocks, Chart, DrawFunction
from sliceward.report.palette import SeriesStyle
from sliceward.scenario.schema import SECONDS_PER_UNIT, TimeUnit

_PANEL_WIDTH, _PANEL_HEIGHT, _PANEL_GAP = 5.2, 1.0, 0.2  # inches
_MARKERS_PER_LINE = 8
_MAX_LAST_BIN_RATIO = 4  # to the median width; a wider one holds the rest of a periodic run
_OUTAGE_COLORS = {"outage": "#f2cfc6", "planned outage": "#d9dde2"}


class _Panel(NamedTuple):
    label: str
    values: Mapping[str, FloatVector]  # by policy, then by bin
    is_share: bool = False


def build_time_series_blocks(results: JsonMapping, styles: Mapping[str, SeriesStyle]) -> Blocks:
    """Return the charts for the policies in `styles`, or [] if none has a time series of several bins."""
    scores, unit = {name: results["policies"][name] for name in styles}, results["time_unit"]
    series = {name: score["time_series"] for name, score in scores.items() if score.get("time_series")}
    if not (series := {name: columns for name, columns in series.items() if len(columns["start"]) > 1}):
        return []
    widths = _get_bin_widths(next(iter(series.values())))
    width = format_total(float(f"{np.median(widths):.2g}"))
    caption = f"Each point covers about {width} {unit}{'s' * (width != '1')}"
    if results["replications"] > 1:
        caption += f", and is the mean of {results['replications']} replications"
    caption += ". A slice's profit counts when it is admitted, and a settlement when it is made."
    if widths[-1] > _MAX_LAST_BIN_RATIO * np.median(widths):
        caption += " Only the first periods of the demand are drawn."
        series = {name: {key: values[:-1] for key, values in series[name].items()} for name in series}
    draw = _plot_panels(series, _list_panels(series, unit), styles, results.get("outages", ()), unit)
    charts = [Chart("time-series", caption, draw)]
    curves = [
        plots.Series(name, styles[name], [{"mean": share} for share in booked["utilization"]], booked["time"])
        for name, score in scores.items()
        if (booked := score.get("booked_ahead"))
    ]
    if curves:
        caption = (
            "The share of the capacity that is already booked for a later time, on average over the run."
        )
        draw = plots.plot_lines(curves, f"{unit}s ahead", "booked", as_percent=True, y_range=[0])
        charts.append(Chart("booked-ahead", caption, draw))
    return charts


def _get_bin_widths(columns: JsonMapping) -> FloatVector:
    return np.asarray(np.subtract(columns["end"], columns["start"]))


def _list_panels(series: Mapping[str, JsonMapping], unit: TimeUnit) -> list[_Panel]:
    def sum_columns(*keys: str) -> dict[str, FloatVector]:
        return {
            name: np.array([columns[key] for key in keys if key in columns], float).sum(axis=0)
            for name, columns in series.items()
        }

    widths = {name: _get_bin_widths(columns) for name, columns in series.items()}
    rates = {
        name: profit / np.where(widths[name] > 0, widths[name], np.nan)
        for name, profit in sum_columns("profit").items()
    }
    counts = [
        _Panel("reservations\nnot started", sum_columns("reserved")),
        _Panel("slices\npreempted", sum_columns("preempted")),
        _Panel("slices\ndropped", sum_columns("dropped")),
    ]
    return [
        _Panel("in use", sum_columns("utilization"), is_share=True),
        _Panel("accepted", sum_columns("acceptance"), is_share=True),
        _Panel(f"profit/{unit}", rates),
        *(panel for panel in counts if any(values.any() for values in panel.values.values())),
    ]


def _plot_panels(
    series: Mapping[str, JsonMapping],
    panels: Sequence[_Panel],
    styles: Mapping[str, SeriesStyle],
    outages: Sequence[JsonMapping],
    unit: TimeUnit,
) -> DrawFunction:
    has_dates = "date" in next(iter(series.values()))
    # Matplotlib's dates are days since the Unix epoch.
    scale = SECONDS_PER_UNIT[unit] / SECONDS_PER_UNIT["day"] if has_dates else 1
    start = min(columns["start"][0] for columns in series.values())
    end = max(columns["end"][-1] for columns in series.values())
    outages = [outage for outage in outages if outage["start"] <= end and outage["end"] > start]

    def draw_figure(figure: Figure) -> None:
        for row, panel in enumerate(panels):
            axes = add_axes(figure, _PANEL_HEIGHT, _PANEL_WIDTH, y=-row * (_PANEL_HEIGHT + _PANEL_GAP))
            entries: list[tuple[str, Artist]] = []
            for index, (name, columns) in enumerate(series.items()):
                x = scale * np.add(columns["start"], columns["end"]) / 2
                line = _draw_line(axes, x, panel.values[name], styles[name], index / len(series))
                entries.append((name, line))
            entries += _shade_outages(axes, outages, scale)
            _format_y_axis(axes, panel)
            axes.set_xlim(scale * start, scale * end)
            _format_time_axis(axes, unit, has_dates, is_labeled=row == len(panels) - 1)
            if row == 0:
                add_legend(axes, entries, width=_PANEL_WIDTH)

    return draw_figure


def _draw_line(axes: Axes, x: FloatVector, y: FloatVector, style: SeriesStyle, phase: float) -> Line2D:
    """`phase`, in [0, 1), staggers the markers, so that lines that coincide all stay visible."""
    line, stride = plots.draw_markers(axes, x, y, style), max(1, len(x) // _MARKERS_PER_LINE)
    is_isolated = np.convolve(np.isfinite(y), [1, 0, 1])[1:-1] == 0  # no segment ends at such a point
    is_marked = (np.arange(len(x)) % stride == int(phase * stride)) | is_isolated
    line.set(markevery=is_marked.tolist(), markersize=0.8 * line.get_markersize(), linewidth=1, clip_on=False)
    return line


def _shade_outages(axes: Axes, outages: Sequence[JsonMapping], scale: float) -> list[tuple[str, Artist]]:
    """Draw a band per outage, and return the legend's entries. The band's edge keeps a short one visible."""
    entries: list[tuple[str, Artist]] = []
    for is_planned, (label, color) in enumerate(_OUTAGE_COLORS.items()):
        selected = [outage for outage in outages if outage["planned"] == is_planned]
        if spans := [(scale * entry["start"], scale * (entry["end"] - entry["start"])) for entry in selected]:
            transform = axes.get_xaxis_transform()
            axes.broken_barh(spans, (0, 1), transform=transform, color=color, linewidth=1.5, zorder=0)
            entries.append((label, Patch(color=color)))
    return entries


def _format_y_axis(axes: Axes, panel: _Panel) -> None:
    values = np.concatenate([[0], *panel.values.values()])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.06 * (high - low or 1)
    axes.set_ylim(low - margin * (low < 0), min(high + margin, 1.03 if panel.is_share else np.inf))
    format_value_axis(axes.yaxis, "", panel.is_share, max_tick_count=4)
    axes.set_ylabel(panel.label)
    axes.yaxis.set_label_coords(-0.5 / _PANEL_WIDTH, 0.5)


def _format_time_axis(axes: Axes, unit: TimeUnit, has_dates: bool, is_labeled: bool) -> None:
    if has_dates:
        axes.xaxis.set_major_locator(locator := AutoDateLocator(UTC, minticks=4, maxticks=9))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, UTC, show_offset=is_labeled))
        axes.xaxis.grid(True)
    else:
        format_value_axis(axes.xaxis, f"time ({unit}s)" * is_labeled)
    axes.tick_params(axis="x", labelbottom=is_labeled)
