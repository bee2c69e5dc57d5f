"""Chart rendering, the Matplotlib style, and shared axis, legend and colorbar helpers.

Figure coordinates are unbounded inches: a draw function adds axes anywhere, and the figure is cropped to their
tight bounding box. That measures the text once for both formats; a layout engine would draw twice per format.
"""

import io
import math
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.ticker import MaxNLocator

from sliceward.report.formatting import truncate_label
from sliceward.report.page import Chart

AXES_WIDTH = 2.9  # inches; with the labels, about one column of a two-column paper
FOREGROUND_COLOR = "#222222"
# Monotonic in lightness, from a gray that is visible as a thin line on white.
SHARE_COLORMAP = LinearSegmentedColormap.from_list("shares", ["#ccd1d6", "#41b6c4", "#2262ab", "#140f45"], 10)

_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,  # `$` in a user's name is literal
    "svg.fonttype": "none",  # emit <text> elements, not paths
    "pdf.fonttype": 42,  # TrueType; publishers reject Type 3
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titleweight": "normal",
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.edgecolor": "#777777",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markeredgewidth": 0.6,
    "legend.frameon": False,
    "legend.borderaxespad": 0.2,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.2,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}
_RC_PARAMS_LOCK = threading.Lock()  # rcParams are process-global
# For scripts that DejaVu Sans lacks. An SVG viewer does its own fallback.
_FALLBACK_FONTS = (
    "Noto Sans CJK JP",
    "WenQuanYi Micro Hei",
    "Arial Unicode MS",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
)
_LEGEND_WIDTH = 60  # characters, above axes of AXES_WIDTH
_LEGEND_HANDLE_WIDTH = 5  # characters


@dataclass(frozen=True)
class RenderedChart:
    svg: bytes
    pdf: bytes
    width_inches: float


def render_chart(chart: Chart) -> RenderedChart:
    """Render `chart` as SVG and PDF. The bytes are deterministic."""
    svg, pdf = io.BytesIO(), io.BytesIO()
    with _use_report_style(chart.name):
        figure = Figure(figsize=(1, 1), dpi=72)
        FigureCanvasSVG(figure)
        chart.draw(figure)
        bbox = figure.get_tightbbox().padded(0.05)
        empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(svg, format="svg", bbox_inches=bbox, metadata=empty_metadata)
        figure.savefig(pdf, format="pdf", bbox_inches=bbox, metadata={"CreationDate": None})
    return RenderedChart(svg.getvalue(), pdf.getvalue(), bbox.width)


@contextmanager
def _use_report_style(hash_salt: str) -> Iterator[None]:
    """Set the report's rcParams. `hash_salt` makes the SVG ids unique among the charts of a page."""
    installed_fonts = fontManager.get_font_names()
    fonts = ["DejaVu Sans", *(font for font in _FALLBACK_FONTS if font in installed_fonts), "sans-serif"]
    with _RC_PARAMS_LOCK, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_RC_PARAMS | {"svg.hashsalt": hash_salt, "font.family": fonts})
        yield


def add_axes(figure: Figure, height: float, width: float = AXES_WIDTH, x: float = 0, y: float = 0) -> Axes:
    """Add axes with their lower left corner at (`x`, `y`). All lengths are in inches."""
    return figure.add_axes((x, y, width, height))


def format_value_axis(axis: Axis, label: str, as_percent: bool = False, max_tick_count: int = 6) -> None:
    """Set the label, grid and ticks of a numeric axis. `as_percent` formats the ticks as percentages."""
    axis.set_label_text(truncate_label(label, 60))
    if axis.get_scale() == "linear":
        axis.set_major_locator(MaxNLocator(max_tick_count, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(lambda x, _: f"{100 * x:g}%" if as_percent else _format_tick(x, axis))
    axis.grid(True)


def _format_tick(value: float, axis: Axis) -> str:
    """Format `value` with an SI suffix, which is the same for all ticks of a linear `axis`."""
    largest = max(map(abs, axis.get_view_interval())) if axis.get_scale() == "linear" else abs(value)
    for threshold, unit, suffix in ((1e9, 1e9, "G"), (1e6, 1e6, "M"), (1e4, 1e3, "k")):
        if value and threshold <= largest < 1e12:
            return f"{value / unit:.8g}{suffix}"
    return f"{value + 0.0:,.8g}"


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """Label the rows at y = 0, 1, ..., from the top down."""
    axes.set_yticks(range(len(names)), [truncate_label(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def add_legend(axes: Axes, entries: Sequence[tuple[str, Artist]], width: float = AXES_WIDTH) -> None:
    """Add a legend of (label, handle) `entries` above `axes`, in as many columns as fit axes of `width`."""
    names = [truncate_label(name) for name, _ in entries]
    max_column_count = max(
        1, round(_LEGEND_WIDTH * width / AXES_WIDTH) // (max(map(len, names)) + _LEGEND_HANDLE_WIDTH)
    )
    column_count = math.ceil(len(names) / math.ceil(len(names) / max_column_count))
    handles = [handle for _, handle in entries]
    axes.legend(handles, names, ncols=column_count, loc="lower center", bbox_to_anchor=(0.5, 1))


def add_colorbar(figure: Figure, label: str, center: float, top: float) -> None:
    """Add a horizontal colorbar for `SHARE_COLORMAP`, with its top edge centered at (`center`, `top`)."""
    axes = add_axes(figure, 0.08, 2, center - 1, top - 0.08)
    mappable = ScalarMappable(Normalize(0, 1), SHARE_COLORMAP)
    colorbar = figure.colorbar(mappable, axes, orientation="horizontal", label=label)
    colorbar.set_ticks([0, 0.5, 1], labels=["0%", "50%", "100%"])
