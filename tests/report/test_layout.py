import networkx as nx
import numpy as np
import pytest

from sliceward.report.layout import compute_layout, has_geographic_layout, project_positions, separate_points
from sliceward.scenario.topologies.geography import compute_great_circle_km

pytestmark = pytest.mark.filterwarnings("error")


def compute_graph_layout(graph):
    graph = nx.convert_node_labels_to_integers(graph)
    links = np.array(graph.edges, np.int64).reshape(-1, 2)
    return compute_layout(np.full((len(graph), 2), np.nan), links), links


def test_missing_coordinates_are_interpolated_between_neighbors():
    positions = np.array([[0, 60], [10, 60], [40, 60], [np.nan, np.nan]], float)
    points = compute_layout(positions, np.array([[0, 3], [1, 3], [1, 2]]))
    assert abs(points[3] - points[:2].mean()) < 0.1 * abs(points[0] - points[1])


@pytest.mark.parametrize("center", [(10, 55), (180, -40)])
def test_projection_keeps_the_distances_of_a_continent_and_its_orientation(center):
    positions = np.random.default_rng(0).uniform(-15, 15, (40, 2)) + center
    positions[:2] = np.add(center, [[0, 0], [1, 1]])
    positions[:, 0] = (positions[:, 0] + 180) % 360 - 180
    points = project_positions(positions)
    expected = compute_great_circle_km(positions[1:], positions[:-1])
    np.testing.assert_allclose(6371 * abs(np.diff(points)), expected, rtol=0.02)
    assert 0 < np.angle(points[1] - points[0]) < np.pi / 2


def test_world_map_is_cut_where_it_has_no_nodes():
    singapore, tokyo, honolulu, new_york = project_positions(
        np.array([[104, 1], [140, 36], [-158, 21], [-74, 41]])
    )
    assert singapore.real < tokyo.real < honolulu.real < new_york.real


def test_coincident_points_are_separated_and_distant_ones_stay():
    points = separate_points(np.array([0, 0, 0, 0, 0, 50j]), 1)
    assert abs(points[:, None] - points)[np.triu_indices(len(points), 1)].min() > 0.9
    assert points[-1] == pytest.approx(50j, abs=1e-3)


def test_coincident_coordinates_are_not_a_geographic_layout():
    assert not has_geographic_layout(np.zeros((3, 2)))


@pytest.mark.parametrize("side", [4, 50])
def test_grid_layout_keeps_opposite_corners_apart(side):
    points, links = compute_graph_layout(nx.grid_2d_graph(side, side))
    lengths = abs(points[links[:, 0]] - points[links[:, 1]])
    assert abs(points[0] - points[-1]) > side * np.median(lengths)  # a square's diagonal is 1.41 (side - 1)


def test_large_ring_is_laid_out_as_a_circle():
    ring = nx.empty_graph(5000)
    nx.add_cycle(ring, np.random.default_rng(1).permutation(len(ring)).tolist())
    points, _ = compute_graph_layout(ring)
    radii = abs(points - points.mean())
    assert radii.min() > 0.5 * radii.max()


@pytest.mark.parametrize(
    "graph", [nx.path_graph(2), nx.empty_graph(3), nx.star_graph(20), nx.complete_graph(6)]
)
def test_layout_separates_symmetric_nodes_and_is_deterministic(graph):
    points, _ = compute_graph_layout(graph)
    assert abs(points[:, None] - points)[np.triu_indices(len(points), 1)].min() > 0.1
    np.testing.assert_array_equal(points, compute_graph_layout(graph)[0])
