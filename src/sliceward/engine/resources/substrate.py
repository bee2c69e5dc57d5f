"""The network as kernels see it.

A resource index identifies one resource type of one node, or one link: first all nodes', then the links. An
aggregate index identifies one resource type of one tier, and the last one all links together.
"""

from functools import lru_cache

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, Int16Matrix, IntMatrix, IntVector
from sliceward.jit.decorators import inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.scenario.network import Network
from sliceward.scenario.quantities import LATENCY_SCALE, quantize_amount

UNREACHABLE = 30_000  # more hops than any path has


class Substrate(Struct):
    node_count: int
    resource_type_count: int
    first_link_resource: int
    max_hops: int

    capacity: IntVector  # by resource index, in scaled units
    unit: FloatVector  # one scaled unit, in the scenario's units
    cost: FloatVector  # of one scaled unit for one time unit
    aggregate_index: IntVector
    aggregate_capacity: IntVector

    max_node_capacity: FloatVector  # by resource: the greatest capacity of a node, and at least 1
    tier_cost: FloatMatrix  # of a scaled unit, in scaled units of bandwidth x hops; placers compare the two
    node_tier: IntVector
    is_host: BoolVector
    first_member: IntVector  # all nodes come first, then each tier's
    members: IntVector

    first_arc: IntVector  # by node; its arcs are sorted by the node they lead to
    arc_node: IntVector
    arc_resource: IntVector
    arc_latency: IntVector
    hops: Int16Matrix  # between any two nodes, in an empty network
    component_roots: IntVector  # the first node of each component with links; empty if connected


@inline_kernel
def get_tier_members(substrate: Substrate, tier: int) -> range:
    """Return the positions in `members` of the nodes of `tier`, or of all nodes for ANY_TIER."""
    return range(substrate.first_member[tier + 1], substrate.first_member[tier + 2])


@inline_kernel
def get_arcs(substrate: Substrate, node: int) -> range:
    return range(substrate.first_arc[node], substrate.first_arc[node + 1])


@inline_kernel
def find_arc(substrate: Substrate, node: int, neighbour: int) -> int:
    """Return the arc from `node` to `neighbour`, by counting, which has no branch to mispredict."""
    found = int(substrate.first_arc[node])
    for arc in get_arcs(substrate, node):
        found += substrate.arc_node[arc] < neighbour
    return found


@lru_cache(maxsize=4)
def build_substrate(network: Network) -> Substrate:
    """The result is read-only, so all engines on one network share it."""
    (node_count, type_count) = network.capacity.shape
    link_count = len(network.links)
    tier_count = len(network.tiers)
    resource_type = np.concatenate(
        [np.tile(np.arange(type_count), node_count), np.full(link_count, type_count)]
    )
    capacity = quantize_amount(
        np.concatenate([network.capacity.ravel(), network.bandwidth]), network.scales[resource_type]
    )
    unit = 1 / network.scales[resource_type]
    cost = np.concatenate(
        [network.tier_cost[network.tier_of].ravel(), np.full(link_count, network.link_cost)]
    )
    aggregate_index = resource_type + type_count * np.concatenate(
        [network.tier_of.repeat(type_count), np.full(link_count, tier_count - 1)]
    )
    aggregate_capacity = np.zeros(tier_count * type_count + 1, np.int64)
    np.add.at(aggregate_capacity, aggregate_index, capacity)

    tail, head = np.concatenate([network.links, network.links[:, ::-1]]).T
    arc_order = np.lexsort((head, tail))
    arc_link = arc_order % max(link_count, 1)
    substrate = Substrate(
        node_count=node_count,
        resource_type_count=type_count,
        first_link_resource=node_count * type_count,
        max_hops=min(network.max_hops or node_count, node_count - 1),
        capacity=capacity,
        unit=unit,
        cost=cost * unit,
        aggregate_index=aggregate_index,
        aggregate_capacity=aggregate_capacity,
        max_node_capacity=capacity[: node_count * type_count]
        .reshape(node_count, type_count)
        .max(axis=0, initial=1),
        tier_cost=_convert_costs_to_hops(network),
        node_tier=network.tier_of,
        is_host=network.is_host,
        first_member=np.cumsum([0, node_count, *np.bincount(network.tier_of, minlength=tier_count)]),
        members=np.concatenate([np.arange(node_count), np.argsort(network.tier_of, kind="stable")]),
        first_arc=np.cumsum([0, *np.bincount(tail, minlength=node_count)]),
        arc_node=head[arc_order],
        arc_resource=node_count * type_count + arc_link,
        arc_latency=quantize_amount(network.latency[arc_link], LATENCY_SCALE),
        hops=np.full((node_count, node_count), UNREACHABLE, np.int16),
    )
    _count_hops(substrate, np.empty(node_count, np.int64))
    substrate.component_roots = _find_component_roots(substrate.hops, network.links)
    return substrate


def _find_component_roots(hops: Int16Matrix, links: IntMatrix) -> IntVector:
    if (hops[0] < UNREACHABLE).all():
        return np.zeros(0, np.int64)
    return np.unique(np.array([np.argmax(hops[node] < UNREACHABLE) for node in np.unique(links)], np.int64))


def _convert_costs_to_hops(network: Network) -> FloatMatrix:
    node_cost = network.tier_cost / network.scales[:-1]
    # Where links are free, any saving on nodes comes before a saving of hops.
    hop_cost = network.link_cost / network.scales[-1] or 1e-4 * node_cost.max() or 1.0
    return np.asarray(node_cost / hop_cost)


@jit_entry_point
def _count_hops(substrate: Substrate, queue: IntVector) -> None:
    """Fill `substrate.hops` by a breadth-first search from each node."""
    for source in range(substrate.node_count):
        hops = substrate.hops[source]
        hops[source], queue[0] = 0, source
        head, tail = 0, 1
        while head < tail:
            node = queue[head]
            head += 1
            for arc in get_arcs(substrate, node):
                neighbour = substrate.arc_node[arc]
                if hops[neighbour] == UNREACHABLE:
                    hops[neighbour], queue[tail] = hops[node] + 1, neighbour
                    tail += 1
