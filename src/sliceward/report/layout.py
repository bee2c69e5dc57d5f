"""Node coordinates for the network figure. A point is the complex number x + iy."""

import math

import networkx as nx
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial import KDTree

from sliceward.arrays import FloatMatrix, IntMatrix

type Points = NDArray[np.complex128]

_MAX_LANDMARKS = 150  # a Kamada-Kawai iteration takes time quadratic in its node count
_MAX_DISTANCE = 30  # hop counts are scaled to this; a wider range makes Kamada-Kawai ill-conditioned and slow
_INVERSE_DISTANCE_POWER = 4
_SMOOTHING_ITERATIONS = 3
_DIFFUSION_ITERATIONS = 100
_SEPARATION_ITERATIONS = 40
_MAX_AZIMUTHAL_RADIUS = np.radians(45)  # beyond this, north would be far from up at the sides of the map
_JITTER = 0.02  # relative to the standard deviation of the points; separates nodes with the same neighbors


def has_geographic_layout(positions: FloatMatrix) -> bool:
    """Return whether over half of the nodes have coordinates, and over a quarter have distinct ones."""
    known = positions[np.isfinite(positions).all(axis=1)]
    return 2 * len(known) > len(positions) and 4 * len(np.unique(known, axis=0)) > max(len(positions), 4)


def compute_layout(positions: FloatMatrix, links: IntMatrix) -> Points:
    """Return a deterministic point per node: geographic if possible, else with distances that follow hop counts.

    `positions` has a (longitude, latitude) row per node, NaN where unknown, and `links` a node pair per row.
    """
    node_count, rng = len(positions), np.random.default_rng(0)
    arcs = np.concatenate([links, links[:, ::-1]]).astype(np.int32)
    adjacency = csr_array((np.ones(len(arcs)), tuple(arcs.T)), shape=(node_count, node_count))
    jitter = rng.normal(size=node_count) + 1j * rng.normal(size=node_count)
    if has_geographic_layout(positions):
        points = project_positions(positions)
        is_interpolated, iteration_count = np.isnan(points), _DIFFUSION_ITERATIONS
        points[is_interpolated] = np.nanmean(points)
    else:
        points = _compute_landmark_layout(adjacency, np.sort(rng.permutation(node_count)[:_MAX_LANDMARKS]))
        is_interpolated = np.full(node_count, node_count > _MAX_LANDMARKS)
        iteration_count = _SMOOTHING_ITERATIONS
    degree = adjacency.sum(axis=1)
    for _ in range(iteration_count):  # Laplacian smoothing
        points = np.where(is_interpolated, (adjacency @ points + points) / (degree + 1), points)
    return np.asarray(points + _JITTER * points.std() * jitter * is_interpolated)


def project_positions(positions: FloatMatrix) -> Points:
    """Map (longitude, latitude) rows to the plane, in Earth radii. NaN stays NaN.

    A country or continent gets Lambert's azimuthal equal-area projection. A wider network gets the equirectangular
    one, cut at the widest range of longitudes that has no node.
    """
    longitude, latitude = np.radians(positions).T
    meridians = np.sort(longitude[np.isfinite(longitude)] % math.tau)
    eastern_edge = np.argmax(np.diff(meridians, append=meridians[0] + math.tau))
    longitude = (longitude % math.tau - np.roll(meridians, -1)[eastern_edge]) % math.tau
    longitude -= np.nanmax(longitude) / 2
    center = (np.nanmin(latitude) + np.nanmax(latitude)) / 2
    cos_distance = np.sin(center) * np.sin(latitude) + np.cos(center) * np.cos(latitude) * np.cos(longitude)
    if np.nanmin(cos_distance) < np.cos(_MAX_AZIMUTHAL_RADIUS):
        return np.asarray(longitude * np.cos(center) + 1j * latitude)
    north = np.cos(center) * np.sin(latitude) - np.sin(center) * np.cos(latitude) * np.cos(longitude)
    return np.asarray(np.sqrt(2 / (1 + cos_distance)) * (np.cos(latitude) * np.sin(longitude) + 1j * north))


def separate_points(points: Points, min_distance: float) -> Points:
    """Push each point away from its nearest neighbor, until that is about `min_distance` away."""
    # The offsets give coincident points a direction to move in.
    points = points + 1e-6 * min_distance * np.exp(1j * np.arange(len(points)))
    for _ in range(_SEPARATION_ITERATIONS):
        coordinates = np.column_stack([points.real, points.imag])
        distances, neighbors = KDTree(coordinates).query(coordinates, k=[2])
        overlap = (min_distance - distances[:, 0]).clip(min=0)
        points = points + overlap / 2 * np.exp(1j * np.angle(points - points[neighbors[:, 0]]))
    return points


def _compute_landmark_layout(adjacency: csr_array, landmarks: NDArray[np.int64]) -> Points:
    """Lay out the `landmarks` by Kamada-Kawai, and the other nodes by inverse distance weighting of those."""
    hops = shortest_path(adjacency, unweighted=True, indices=landmarks)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1  # keeps disconnected components close together
    quantized = np.ceil(hops[:, landmarks] / max(1, hops.max() / _MAX_DISTANCE))
    distances = {index: dict(enumerate(row)) for index, row in enumerate(quantized.tolist())}
    layout = nx.kamada_kawai_layout(nx.empty_graph(len(landmarks)), dist=distances)
    weights = np.maximum(hops, 1e-3) ** -_INVERSE_DISTANCE_POWER
    points = np.array([complex(*point) for point in layout.values()]) @ weights / weights.sum(axis=0)
    principal_angle = np.angle(((points - points.mean()) ** 2).sum()) / 2
    return np.asarray(points * np.exp(-1j * principal_angle))  # the principal axis becomes horizontal
