"""Node coordinates and great-circle distances."""

import math
from collections.abc import Sequence

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.scenario.topologies.topology import Node, convert_to_number

_EARTH_RADIUS_KM = 6371.0
_LONGITUDE = ("longitude", "lon", "lng", "long")
_LATITUDE = ("latitude", "lat")


def read_positions(nodes: Sequence[Node]) -> FloatMatrix:
    """Return each node's (longitude, latitude) in degrees, or NaN. `pos` applies if no node has coordinates."""
    positions = np.array([_read_coordinates(node) for node in nodes])
    if np.isnan(positions).all():
        pos = np.array([_read_pos_attribute(node) for node in nodes])
        # `pos` may instead hold pixels, which exceed the coordinate range, or a NetworkX layout, within [-1, 1].
        if (abs(pos) > 1).any() and not (abs(pos) > (180, 90)).any():
            positions = pos
    positions[np.isnan(positions).any(axis=1)] = math.nan
    return positions


def _read_coordinates(node: Node) -> tuple[float, float]:
    return node.get_number(*_LONGITUDE, low=-180, high=360), node.get_number(*_LATITUDE, low=-90, high=90)


def _read_pos_attribute(node: Node) -> tuple[float, float]:
    match node.attributes.get(node.find_key("pos") or "pos"):
        case [x, y]:
            return convert_to_number(x), convert_to_number(y)
    return math.nan, math.nan


def compute_great_circle_km(start: FloatMatrix, end: FloatMatrix) -> FloatVector:
    """Return the haversine distance between each row of `start` and `end`, both (longitude, latitude) in degrees."""
    (lon1, lat1), (lon2, lat2) = np.radians(start).T, np.radians(end).T
    haversine = np.sin((lat2 - lat1) / 2) ** 2 + np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return np.asarray(2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.minimum(haversine, 1))))
