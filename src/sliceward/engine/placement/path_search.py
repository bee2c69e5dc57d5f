"""Breadth-first search over the links with enough residual bandwidth, within a latency limit.

A label records one path to a node. A node gets a label when it is first reached, and another whenever a path of
more hops reaches it with lower latency.
"""

import numpy as np

from sliceward.arrays import IntVector
from sliceward.engine.batch import NO_LATENCY_LIMIT, GraphArrays
from sliceward.engine.resources.allocator import ResourceAllocator, has_residual_capacity
from sliceward.engine.resources.substrate import Substrate, get_arcs
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct

NO_NODE = -1


class PathSearch(Struct):
    substrate: Substrate
    allocator: ResourceAllocator
    bandwidth: int
    max_latency: int

    depth: int  # in hops
    frontier_start: int  # the labels at `depth` run from here to `label_count`
    label_count: int
    node: IntVector  # this and the next three: by label; label 0 is the source's
    parent: IntVector
    link_resource: IntVector  # the resource index of the link from the parent
    latency: IntVector

    generation: int  # identifies the current search, so that a new one clears no array
    node_generation: IntVector  # by node: equals `generation` if the node has been reached
    label: IntVector  # by node: its latest label


def create_path_search(substrate: Substrate, allocator: ResourceAllocator, graphs: GraphArrays) -> PathSearch:
    length = substrate.node_count * (1 + substrate.max_hops * graphs.has_latency_limit)
    by_label = {name: np.empty(length, np.int64) for name in ("node", "parent", "link_resource", "latency")}
    by_node = {name: np.zeros(substrate.node_count, np.int64) for name in ("node_generation", "label")}
    return PathSearch(substrate=substrate, allocator=allocator, **by_label, **by_node)


@inline_kernel
def start_search(search: PathSearch, source: int, graphs: GraphArrays, link_row: int) -> None:
    """Start from node `source`, with the bandwidth and latency limit of a link of `graphs`."""
    search.bandwidth, search.max_latency = graphs.bandwidth[link_row], graphs.max_latency[link_row]
    search.depth, search.frontier_start, search.label_count = 0, 0, 1
    search.node[0], search.latency[0] = source, 0
    search.generation += 1
    search.node_generation[source], search.label[source] = search.generation, 0


@jit_kernel
def expand_frontier(search: PathSearch, target: int, max_hops: int) -> bool:
    """Label the nodes one hop further, and return whether there were any.

    Unless `target` is NO_NODE, skip the nodes that lie on no path of at most `max_hops` hops to it.
    """
    substrate, allocator, generation = search.substrate, search.allocator, search.generation
    frontier_end = label_count = search.label_count
    remaining_hops = max_hops - search.depth - 1
    if remaining_hops < 0:
        return False
    for parent in range(search.frontier_start, frontier_end):
        for arc in get_arcs(substrate, search.node[parent]):
            node, latency = substrate.arc_node[arc], 0
            if target != NO_NODE and substrate.hops[target, node] > remaining_hops:
                continue
            if not has_residual_capacity(allocator, substrate.arc_resource[arc], search.bandwidth):
                continue
            if search.max_latency != NO_LATENCY_LIMIT:
                latency = search.latency[parent] + substrate.arc_latency[arc]
                if latency > search.max_latency:
                    continue
            label = search.label[node]
            if search.node_generation[node] == generation and search.latency[label] <= latency:
                continue
            if search.node_generation[node] != generation or label < frontier_end:
                label, label_count = label_count, label_count + 1
            search.node_generation[node], search.label[node] = generation, label
            search.node[label], search.latency[label] = node, latency
            search.parent[label], search.link_resource[label] = parent, substrate.arc_resource[arc]
    search.depth, search.frontier_start, search.label_count = search.depth + 1, frontier_end, label_count
    return label_count > frontier_end
