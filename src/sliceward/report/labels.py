"""Greedy placement of point labels that overlap neither each other nor a marker. All lengths are in one unit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sliceward.report.layout import Points

# From a marker to its label, in the cartographic order of preference.
_DIRECTIONS = np.exp(1j * np.radians([0, 180, 90, 270, 45, 135, 315, 225]))
_GAPS = (0, 1, 2)  # between a marker and its label, in label heights
_SAMPLES_PER_LINK = 24


class LabelPosition(NamedTuple):
    center: complex
    leader: (
        tuple[complex, complex] | None
    )  # the ends of a line from the marker, if the label does not adjoin it


def place_labels(
    anchors: Points, sizes: Sequence[complex], markers: Points, radius: float, links: Points
) -> list[LabelPosition | None]:
    """Return the position of each label, or None where it has no free one. Earlier labels take precedence.

    Args:
        anchors: The center of the marker that each label belongs to.
        sizes: Each label's width + i * height.
        markers: The centers of all markers.
        radius: The radius of a marker.
        links: A row of two ends per link. A label covers as little of them as it can.
    """
    steps = np.linspace(0, 1, _SAMPLES_PER_LINK)
    link_samples = (links[:, :1] * steps + links[:, 1:] * (1 - steps)).ravel()
    obstacles, obstacle_sizes = markers, np.full(len(markers), 1.4 * radius * (1 + 1j))
    directions, gaps = np.tile(_DIRECTIONS, len(_GAPS)), np.repeat(_GAPS, len(_DIRECTIONS))
    signs = directions.round()
    positions: list[LabelPosition | None] = []
    for anchor, size in zip(anchors, sizes, strict=True):
        edges = anchor + (1.2 * radius + gaps * size.imag) * directions
        centers = edges + (signs.real * size.real + 1j * signs.imag * size.imag) / 2
        is_blocked = _count_overlaps(centers, obstacles, obstacle_sizes + size) > 0
        # A label that also adjoins another marker would be ambiguous.
        adjoining_count = _count_overlaps(centers, markers, size + 4 * radius * (1 + 1j))
        nearby_samples = link_samples[abs(link_samples - anchor) < abs(edges[-1] - anchor) + abs(size)]
        best = np.lexsort(
            (_count_overlaps(centers, nearby_samples, size), adjoining_count, gaps, is_blocked)
        )[0]
        if is_blocked[best]:
            positions.append(None)
            continue
        obstacles, obstacle_sizes = np.append(obstacles, centers[best]), np.append(obstacle_sizes, size)
        positions.append(LabelPosition(centers[best], (anchor, edges[best]) if gaps[best] else None))
    return positions


def _count_overlaps(centers: Points, others: Points, summed_sizes: Points | complex) -> NDArray[np.int64]:
    """Count the rectangles at `others` that overlap each one at `centers`, given the sum of each pair's sizes."""
    offsets = 2 * (centers[:, None] - others)
    overlaps = (abs(offsets.real) < summed_sizes.real) & (abs(offsets.imag) < summed_sizes.imag)
    return np.asarray(overlaps.sum(axis=1))
