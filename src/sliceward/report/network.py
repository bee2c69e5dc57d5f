"""The map of a network: nodes and links are colored by load, and have a halo whose size shows their price.

Values are by location: the nodes, followed by the links. Data coordinates are points (1/72 inch).
"""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.report.figures import FOREGROUND_COLOR, SHARE_COLORMAP, add_axes, add_colorbar, add_legend
from sliceward.report.formatting import format_number, truncate_label
from sliceward.report.labels import LabelPosition, place_labels
from sliceward.report.layout import Points, compute_layout, separate_points
from sliceward.report.page import DrawFunction
from sliceward.scenario.network import Network

_POINTS_PER_INCH = 72
_AREA_PER_NODE, _MIN_AREA, _MAX_SIDE = 2400, 36_000, 560
_MIN_MARKER_SIZE, _MAX_MARKER_SIZE = 2, 11
_PADDING = 15
_TIER_MARKERS = "os^DvPXp"  # by descending node count of the tier
_HALO_COLOR, _HALO_LEVEL_COUNT = "#fdb863", 8
_MAX_LABEL_COUNT, _MAX_LABEL_LENGTH, _FONT_SIZE = 60, 18, 6.5
_LABEL_BACKGROUND = {"fc": "white", "alpha": 0.7, "lw": 0, "pad": 0.3}


def plot_network(network: Network, load: FloatVector, price: FloatVector, price_label: str) -> DrawFunction:
    """Plot each location's `load` in [0, 1] and its nonnegative `price`, which the legend calls `price_label`."""

    def draw_figure(figure: Figure) -> None:
        node_count = len(network.nodes)
        points, marker_size = _scale_layout(compute_layout(network.positions, network.links))
        labels = _place_node_labels(network, points, marker_size, _rank_nodes(network, load, price))
        axes = _add_map_axes(figure, np.append(points, [label.center for _, label in labels]))
        canvas = _MapCanvas(axes, network, points, marker_size)
        canvas.draw_halos(np.ceil(_HALO_LEVEL_COUNT * np.sqrt(price / (price.max() or 1))).astype(np.int64))
        load_levels = np.clip(load * SHARE_COLORMAP.N, 0, SHARE_COLORMAP.N - 1).astype(np.int64)
        canvas.draw_links(load_levels[node_count:])
        canvas.draw_nodes(load_levels[:node_count])
        canvas.draw_labels(labels)
        center = axes.get_position().width / 2
        add_colorbar(figure, "mean load", center - 1.3 * price.any(), -0.15)
        if price.any():
            canvas.add_price_legend(price.max(), price_label, center + 1.3)

    return draw_figure


def _scale_layout(points: Points) -> tuple[Points, float]:
    """Return `points` at the size of the map, with no two markers overlapping, and the size of a marker."""
    width, height = np.ptp(points.real), np.ptp(points.imag)
    area = max(_AREA_PER_NODE * len(points), _MIN_AREA)
    nominal_area = max(width * height, max(width, height) ** 2 / 4)  # a line of nodes has no area
    scale = min(np.sqrt(area / nominal_area), _MAX_SIDE / max(width, height))
    spacing = scale * np.sqrt(nominal_area / len(points))
    marker_size = float(np.clip(spacing / 5.5, _MIN_MARKER_SIZE, _MAX_MARKER_SIZE))
    return separate_points(scale * points, 1.3 * marker_size), marker_size


def _add_map_axes(figure: Figure, points: Points) -> Axes:
    width, height = np.ptp(points.real) + 2 * _PADDING, np.ptp(points.imag) + 2 * _PADDING
    axes = add_axes(figure, height / _POINTS_PER_INCH, width / _POINTS_PER_INCH)
    axes.set_xlim(points.real.min() - _PADDING, points.real.max() + _PADDING)
    axes.set_ylim(points.imag.min() - _PADDING, points.imag.max() + _PADDING)
    axes.set_axis_off()
    return axes


def _rank_nodes(network: Network, load: FloatVector, price: FloatVector) -> IntVector:
    """Return the nodes by descending price, their own or a link's, and then by their own load."""
    node_count = len(network.nodes)
    highest_price = price[:node_count].copy()
    np.maximum.at(highest_price, network.links, price[node_count:, None])
    return np.lexsort((-load[:node_count], -highest_price))


def _place_node_labels(
    network: Network, points: Points, marker_size: float, ranking: IntVector
) -> list[tuple[str, LabelPosition]]:
    """Return the text and position of each of the first nodes in `ranking` whose label fits."""
    nodes, font = ranking[:_MAX_LABEL_COUNT], FontProperties(size=_FONT_SIZE)
    texts = [truncate_label(network.labels[node], _MAX_LABEL_LENGTH) for node in nodes]
    widths = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts)
    sizes = [complex(width + 2, 1.3 * _FONT_SIZE) for width in widths]
    positions = place_labels(points[nodes], sizes, points, marker_size / 2, points[network.links])
    return [(text, position) for text, position in zip(texts, positions, strict=True) if position]


class _MapCanvas:
    """Elements of one style share an artist, so that a large network draws fast and makes a small file."""

    def __init__(self, axes: Axes, network: Network, points: Points, marker_size: float) -> None:
        self.axes, self.network, self.points, self.marker_size = axes, network, points, marker_size
        self.max_halo_width = 7 + 0.8 * marker_size

    def add_price_legend(self, max_price: float, label: str, center: float) -> None:
        """The width of a halo is proportional to the square root of its price."""
        figure, shares = self.axes.figure, (1, 0.5, 0.25)
        handles = [
            Line2D([], [], c=_HALO_COLOR, lw=self.max_halo_width * share, solid_capstyle="butt")
            for share in shares
        ]
        labels = [format_number(max_price * share**2, digit_count=2) for share in shares]
        figure.legend(handles, labels, ncols=len(shares), loc="center", bbox_to_anchor=(center, -0.22))
        figure.text(center, -0.44, label, ha="center", va="top")

    def draw_halos(self, levels: IntVector) -> None:
        """Draw a halo around each location whose level, up to `_HALO_LEVEL_COUNT`, is positive."""
        node_levels, link_levels = np.split(levels, [len(self.points)])
        for level in np.unique(levels[levels > 0]):
            width = self.max_halo_width * level / _HALO_LEVEL_COUNT
            nodes, path = self.points[node_levels == level], self._build_link_path(link_levels == level)
            self.axes.plot(path.real, path.imag, c=_HALO_COLOR, lw=width, solid_capstyle="round")
            self.axes.plot(nodes.real, nodes.imag, "o", c=_HALO_COLOR, ms=self.marker_size + width, mew=0)

    def draw_links(self, levels: IntVector) -> None:
        for level in np.unique(levels):
            path, width = (
                self._build_link_path(levels == level),
                (0.4 + self.marker_size / 16) * (1 + level / 8),
            )
            self.axes.plot(path.real, path.imag, color=SHARE_COLORMAP(level), linewidth=width)

    def draw_nodes(self, levels: IntVector) -> None:
        network, size = self.network, self.marker_size
        node_counts = np.bincount(network.tier_of)
        tiers = np.argsort(-node_counts, kind="stable")
        names = [network.tiers[tier] for tier in tiers if node_counts[tier]]
        has_tier_markers = 1 < len(names) <= len(_TIER_MARKERS)
        marker_indices = np.argsort(tiers)[network.tier_of] * has_tier_markers
        for index, level in np.unique(np.column_stack([marker_indices, levels]), axis=0):
            group = self.points[(marker_indices == index) & (levels == level)]
            marker, color = _TIER_MARKERS[index], SHARE_COLORMAP(level)
            self.axes.plot(
                group.real, group.imag, marker, c=color, ms=size, mec=FOREGROUND_COLOR, mew=size / 20
            )
        if has_tier_markers:
            handles = (
                Line2D([], [], ls="", marker=m, ms=6, c="w", mec=FOREGROUND_COLOR) for m in _TIER_MARKERS
            )
            add_legend(self.axes, list(zip(names, handles, strict=False)))

    def draw_labels(self, labels: Sequence[tuple[str, LabelPosition]]) -> None:
        for text, (center, leader) in labels:
            self.axes.text(
                center.real,
                center.imag,
                text,
                size=_FONT_SIZE,
                ha="center",
                va="center",
                bbox=_LABEL_BACKGROUND,
            )
            if leader:
                self.axes.plot(np.real(leader), np.imag(leader), c=FOREGROUND_COLOR, lw=0.4)

    def _build_link_path(self, is_selected: BoolVector) -> Points:
        """Return the ends of the selected links, with a NaN after each pair to break the line."""
        ends = self.points[self.network.links[is_selected]]
        return np.column_stack([ends, np.full(len(ends), np.nan)]).ravel()
