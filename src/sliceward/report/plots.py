"""Plot types. Each `plot_*` function returns the draw function of a `Chart`; a missing value leaves a gap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.report import figures
from sliceward.report.figures import AXES_WIDTH, add_axes, add_legend, format_value_axis, label_rows
from sliceward.report.formatting import JsonMapping, truncate_label
from sliceward.report.page import DrawFunction
from sliceward.report.palette import SeriesStyle

_ROW_HEIGHT = 0.21  # inches
_STACK_COLORS = ("#bbccee", "#ddaa33", "#004488", "#bb5566")  # distinguishable in grayscale
_BOUND_STYLE = {"color": figures.FOREGROUND_COLOR, "linestyle": "--", "linewidth": 0.9}
_MARKERS_PER_LINE = 12
_MAX_UNROTATED_CHARACTERS = 45  # in all tick labels of a categorical axis


@dataclass(frozen=True)
class Series:
    name: str
    style: SeriesStyle
    estimates: Sequence[JsonMapping]  # each has a `mean`, and may have `low` and `high`
    x: Sequence[float] | Sequence[str] = ()  # for `plot_lines`; strings are categories

    def get_values(self, key: str) -> FloatVector:
        """Return `key` of each estimate, or NaN where it is missing."""
        return np.array([estimate.get(key) for estimate in self.estimates], float)


@dataclass(frozen=True)
class BoundLine:
    """A dashed line at a constant `value`, or, in `plot_lines`, through one value per `x`."""

    name: str
    value: float | Sequence[float | None]
    x: Sequence[float] | Sequence[str] = ()


def build_learning_series(name: str, style: SeriesStyle, curve: Sequence[JsonMapping]) -> Series:
    """Return the profit rate against the training steps of the checkpoints in `curve`."""
    return Series(name, style, [point["profit_rate"] for point in curve], [point["steps"] for point in curve])


def plot_lines(
    series_list: Sequence[Series],
    x_label: str,
    y_label: str,
    bound: BoundLine | None = None,
    *,
    as_percent: bool = False,
    log_x: bool = False,
    y_range: Sequence[float] = (),
) -> DrawFunction:
    """Plot each series as a line with a confidence band. The y limits include the values in `y_range`."""

    def draw_figure(figure: Figure) -> None:
        axes = add_axes(figure, 2, AXES_WIDTH + 0.3)
        entries: list[tuple[str, Artist]] = []
        for series in series_list:
            x, (low, mean, high) = np.array(series.x), map(series.get_values, ("low", "mean", "high"))
            axes.fill_between(x, low, high, color=series.style.color, alpha=0.15, linewidth=0)
            line = draw_markers(axes, x, mean, series.style)
            line.set_markevery(max(1, len(x) // _MARKERS_PER_LINE))
            entries.append((series.name, line))
        if bound:
            values = np.array(bound.value, float)
            line = axes.plot(np.array(bound.x), values)[0] if values.ndim else axes.axhline(float(values))
            line.update(_BOUND_STYLE | {"marker": "_" if values.shape == (1,) else ""})
            entries.append((bound.name, line))
        axes.update_datalim([(0, y) for y in y_range], updatex=False)
        axes.autoscale_view()
        _format_x_axis(axes, [x for series in series_list for x in series.x], x_label, log_x)
        format_value_axis(axes.yaxis, y_label, as_percent)
        if entries:
            add_legend(axes, entries)

    return draw_figure


def _format_x_axis(axes: Axes, x_values: Sequence[float | str], label: str, is_logarithmic: bool) -> None:
    if names := list(dict.fromkeys(x for x in x_values if isinstance(x, str))):
        is_rotated = len(names) * max(map(len, names)) > _MAX_UNROTATED_CHARACTERS
        rotation = {"rotation": 30, "ha": "right"} if is_rotated else {}
        axes.set_xticks(range(len(names)), [truncate_label(name) for name in names], minor=False, **rotation)
        axes.set_xlabel(truncate_label(label, 60))
        return
    if is_logarithmic and (positive := [float(x) for x in x_values if float(x) > 0]):
        # The scale is linear below the first power of ten, so that it can show x = 0.
        axes.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(min(positive))), linscale=0.5)
        axes.autoscale_view()
    format_value_axis(axes.xaxis, label)


def plot_ranking(series_list: Sequence[Series], label: str, bound: BoundLine | None = None) -> DrawFunction:
    """Plot a row per series, with its single estimate as a marker on a confidence interval."""

    def draw_figure(figure: Figure) -> None:
        axes = add_axes(figure, _ROW_HEIGHT * max(len(series_list), 3))
        for row, series in enumerate(series_list):
            _draw_intervals(axes, series, np.array([row], float))
        if bound:
            line = axes.axvline(np.array(bound.value).item())
            line.update(_BOUND_STYLE)
            add_legend(axes, [(bound.name, line)])
            axes.autoscale_view()
        label_rows(axes, [series.name for series in series_list])
        format_value_axis(axes.xaxis, label)

    return draw_figure


def plot_grouped_bars(
    rows: Sequence[str], series_list: Sequence[Series], label: str, *, as_percent: bool = False
) -> DrawFunction:
    """Plot, in each of `rows`, a bar per series that ends in a marker on a confidence interval."""

    def draw_figure(figure: Figure) -> None:
        slot_count = len(series_list) + 1.5
        axes = add_axes(figure, len(rows) * max(0.075 * slot_count, _ROW_HEIGHT))
        entries = []
        for index, series in enumerate(series_list):
            y = np.arange(len(rows), dtype=np.float64) + (index - (len(series_list) - 1) / 2) / slot_count
            bars = _join_segments(0 * y, series.get_values("mean"), y)
            axes.plot(*bars, color=series.style.color, alpha=0.25, linewidth=3)
            entries.append((series.name, _draw_intervals(axes, series, y)))
        if as_percent:
            axes.set_xlim(-0.025, 1.025)
        label_rows(axes, rows)
        format_value_axis(axes.xaxis, label, as_percent)
        add_legend(axes, entries)

    return draw_figure


def _draw_intervals(axes: Axes, series: Series, y: FloatVector) -> Artist:
    low, mean, high = map(series.get_values, ("low", "mean", "high"))
    axes.plot(*_join_segments(low, high, y), color=series.style.color)
    return draw_markers(axes, mean, y, series.style, line="")


def draw_markers(axes: Axes, x: FloatVector, y: FloatVector, style: SeriesStyle, line: str = "-") -> Line2D:
    size = 6.5 if style.marker == "*" else 4.3  # a star has a small area for its size
    return axes.plot(x, y, color=style.color, marker=style.marker, markersize=size, linestyle=line)[0]


def _join_segments(start: FloatVector, end: FloatVector, y: FloatVector) -> tuple[FloatVector, FloatVector]:
    """Return horizontal segments as one NaN-separated polyline, which draws faster than an artist for each."""
    return np.column_stack([start, end, y * np.nan]).ravel(), y.repeat(3)


def plot_stacked_bars(
    rows: Sequence[str], shares: Mapping[str, Sequence[float | None]], label: str
) -> DrawFunction:
    """Stack up to four named `shares`, each with a value per row. One that is zero in every row is omitted."""

    def draw_figure(figure: Figure) -> None:
        axes = add_axes(figure, _ROW_HEIGHT * max(len(rows), 2))
        left, entries = np.zeros(len(rows)), []
        for (name, values), color in zip(shares.items(), _STACK_COLORS[: len(shares)], strict=True):
            if (widths := np.nan_to_num(np.array(values, float))).any():
                axes.barh(range(len(rows)), widths, 0.65, left, color=color)
                entries.append((name, Patch(color=color)))
                left = left + widths
        axes.set_xlim(0, 1.05 * left.max() or 1)
        label_rows(axes, rows)
        format_value_axis(axes.xaxis, label, as_percent=True)
        if entries:
            add_legend(axes, entries)

    return draw_figure


def plot_heatmaps(
    rows: Sequence[str], panels: Mapping[str, FloatMatrix], ticks: Mapping[int, str], x_label: str, label: str
) -> DrawFunction:
    """Plot the matrices of shares in `panels` side by side. `ticks` labels columns, and `label` the colorbar."""

    def draw_figure(figure: Figure) -> None:
        gap, height = 0.35, _ROW_HEIGHT * max(len(rows), 4)
        width = (AXES_WIDTH + 0.4 + gap) / len(panels) - gap
        for index, (title, shares) in enumerate(panels.items()):
            axes = add_axes(figure, height, width, index * (width + gap))
            y_edges, x_edges = (np.arange(length + 1) - 0.5 for length in shares.shape)
            mesh = axes.pcolormesh(x_edges, y_edges, shares, cmap=figures.SHARE_COLORMAP, clim=(0, 1))
            mesh.set(edgecolor="face", linewidth=0.4)  # hides the antialiasing seams between cells
            axes.hlines(y_edges[1:-1], x_edges[0], x_edges[-1], color="white")
            axes.set_title(truncate_label(title))
            axes.set_xticks(list(ticks), list(ticks.values()))
            label_rows(axes, rows)
            if index:
                axes.set_yticks([])
        figure.text(AXES_WIDTH / 2 + 0.2, -0.25, x_label, ha="center", va="top")
        figures.add_colorbar(figure, label, AXES_WIDTH / 2 + 0.2, -0.55)

    return draw_figure
