"""The observation for graph neural networks: the substrate and the request's graph, in arrays of fixed shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import Float32Matrix, Float32Vector, IntMatrix
from sliceward.engine.actions import DecisionType
from sliceward.engine.batch import NO_LATENCY_LIMIT
from sliceward.engine.placement.workspace import select_graph
from sliceward.engine.resources.allocator import NO_ALLOCATION, get_residual_capacity, rollback_allocations
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import jit_entry_point
from sliceward.policies.observation import OBSERVATION_LIMIT
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import ANY_TIER, NOT_PINNED
from sliceward.scenario.trace import NO_SITE

type GraphObservation = dict[str, NDArray[Any]]


class GraphObserver:
    """Builds the arrays that docs/python.md lists.

    Demands and capacities are both divided by the largest node's or link's capacity, so they are comparable.
    """

    def __init__(self, scenario: Scenario, decision_type: DecisionType) -> None:
        network, table, substrate = scenario.network, scenario.graph_table, build_substrate(scenario.network)
        node_count, resource_count = network.capacity.shape
        node_capacity, bandwidth = np.split(substrate.capacity, [network.capacity.size])
        self._max_bandwidth = float(bandwidth.max(initial=1))
        self._max_latency = float(substrate.arc_latency.max(initial=1))
        capacity = node_capacity.reshape(node_count, resource_count) / substrate.max_node_capacity
        latency = network.latency / (network.latency.max(initial=0) or 1)
        tiers = np.eye(len(network.tiers))[network.tier_of]
        group_count = link_count = 0
        if decision_type == DecisionType.REQUEST:
            group_count, link_count = np.diff(table.first_group).max(), np.diff(table.first_link).max()
        features = {
            "nodes": np.column_stack([capacity, capacity, tiers, np.zeros(node_count)]),
            "links": np.column_stack([*[bandwidth / self._max_bandwidth] * 2, latency]),
            "groups": np.zeros((group_count, resource_count + len(network.tiers) + 2)),
            "group_links": np.zeros((link_count, 4)),
        }
        if (table.node != NOT_PINNED).any():
            features["group_pins"] = np.zeros((group_count, node_count))
        self._template: GraphObservation = {key: array.astype(np.float32) for key, array in features.items()}
        self._template |= {"link_ends": network.links, "group_link_ends": np.zeros((link_count, 2), np.int64)}
        self.nonempty_arrays = {key: array for key, array in self._template.items() if len(array)}
        max_indices = {"link_ends": node_count - 1, "group_link_ends": group_count - 1}
        self.upper_bounds = dict.fromkeys(features, OBSERVATION_LIMIT) | max_indices

    def build_observation(self, state: EngineState, vector: Float32Vector) -> GraphObservation:
        arrays = {key: array.copy() for key, array in self._template.items()}
        _write_network_features(state, self._max_bandwidth, arrays["nodes"], arrays["links"])
        if "groups" in self.nonempty_arrays:
            outputs = arrays["nodes"], arrays["groups"], arrays["group_links"], arrays["group_link_ends"]
            _write_request_features(state, self._max_bandwidth, self._max_latency, *outputs)
        if "group_pins" in self.nonempty_arrays:
            first, count = state.workspace.first_group, state.workspace.group_count
            pinned_nodes = state.batch.graphs.node[first : first + count, None]
            arrays["group_pins"][:count] = pinned_nodes == np.arange(state.substrate.node_count)
        return {key: arrays[key] for key in self.nonempty_arrays} | {"vector": vector}


@jit_entry_point
def _write_network_features(
    state: EngineState, max_bandwidth: float, nodes: Float32Matrix, links: Float32Matrix
) -> None:
    """A resource in an outage has a negative residual capacity, which shows as 0."""
    substrate, allocator = state.substrate, state.allocator
    rollback_allocations(allocator, NO_ALLOCATION)  # computing the mask leaves tentative allocations
    for node in range(substrate.node_count):
        for resource in range(substrate.resource_type_count):
            residual = get_residual_capacity(allocator, node * substrate.resource_type_count + resource)
            nodes[node, resource] = max(residual, 0) / substrate.max_node_capacity[resource]
    for link in range(len(links)):
        residual = get_residual_capacity(allocator, substrate.first_link_resource + link)
        links[link, 0] = max(residual, 0) / max_bandwidth


@jit_entry_point
def _write_request_features(
    state: EngineState,
    max_bandwidth: float,
    max_latency: float,
    nodes: Float32Matrix,
    groups: Float32Matrix,
    links: Float32Matrix,
    link_ends: IntMatrix,
) -> None:
    """Column 0 of `groups` and `links` is 1 in the request's rows. The remaining rows are zero padding."""
    workspace, graphs, substrate = state.workspace, state.batch.graphs, state.substrate
    # A precheck may fail before it selects the graph, and an exhausted stream shows its last request.
    request = state.batch.order[min(state.epoch.cursor, len(state.batch.arrival) - 1)]
    select_graph(workspace, state.batch.graph[request], state.batch.site[request])
    if workspace.site != NO_SITE:
        nodes[workspace.site, -1] = 1
    for group in range(workspace.group_count):
        row = workspace.first_group + group
        groups[group, 0], groups[group, -1] = 1, graphs.at_site[row]
        for resource in range(substrate.resource_type_count):
            demand = graphs.demand[row, resource] / substrate.max_node_capacity[resource]
            groups[group, 1 + resource] = min(demand, OBSERVATION_LIMIT)
        if graphs.tier[row] != ANY_TIER:
            groups[group, 1 + substrate.resource_type_count + graphs.tier[row]] = 1
    for link in range(workspace.link_count):
        row = workspace.first_link + link
        links[link, 0], links[link, 1] = 1, min(graphs.bandwidth[row] / max_bandwidth, OBSERVATION_LIMIT)
        if graphs.max_latency[row] != NO_LATENCY_LIMIT:
            links[link, 2], links[link, 3] = 1, min(graphs.max_latency[row] / max_latency, OBSERVATION_LIMIT)
        link_ends[link, 0], link_ends[link, 1] = graphs.ends[row, 0], graphs.ends[row, 1]
