"""Cheapest paths from many origins at once, within a link's bandwidth, latency limit and hop limit.

A label records one path. The two ends of a virtual link never share a node, so each node needs its cheapest path
from an origin other than itself. A label is therefore dominated by one of the same origin, or by two of different
origins.
"""

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.batch import NO_LATENCY_LIMIT
from sliceward.engine.resources.substrate import Substrate, get_arcs
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct

NO_LABEL = -1
_MIN_LABEL_LIMIT, _LABELS_PER_ELEMENT = 4096, 8  # of one search; an element is a node or an arc


class PathLabels(Struct):
    substrate: Substrate
    prices: FloatVector  # by resource index, per unit
    bandwidth: int
    max_latency: int
    limits_latency: bool  # this and the next: whether the current search enforces the limit
    limits_hops: bool

    label_limit: (
        int  # of one search. One without limits extends about two labels per node, and stays below it
    )
    label_count: int
    cost: FloatVector  # this and the next seven: by label
    node: IntVector
    origin: IntVector
    parent: IntVector
    link_resource: IntVector  # the resource index of the link from the parent
    latency: IntVector
    hops: IntVector
    previous_label: IntVector  # of the same node
    last_label: IntVector  # by node

    heap: IntVector
    heap_size: int
    comparison_count: int  # of all searches, as a deterministic measure of work
    relaxed_count: int  # the searches that dropped their limits at `label_limit`


def create_path_labels(substrate: Substrate, search_count: int) -> PathLabels:
    """Return buffers that hold the labels of `search_count` searches."""
    element_count = substrate.node_count + len(substrate.arc_node)
    limit = max(_LABELS_PER_ELEMENT * element_count, _MIN_LABEL_LIMIT)
    length = limit * search_count
    columns = ("node", "origin", "parent", "link_resource", "latency", "hops", "previous_label")
    return PathLabels(
        substrate=substrate,
        prices=np.empty(len(substrate.capacity)),
        label_limit=limit,
        cost=np.empty(length),
        **{name: np.empty(length, np.int64) for name in columns},
        last_label=np.empty(substrate.node_count, np.int64),
        heap=np.empty(limit, np.int64),
    )


@jit_kernel
def find_cheapest_paths(labels: PathLabels, origin_cost: FloatVector, cheapest: IntVector) -> None:
    """Set `cheapest`, by node, to the label with the least cost of origin and path, or to NO_LABEL.

    The limits on latency and hops are enforced only if the paths found without them exceed them.
    """
    first_label = labels.label_count
    labels.limits_latency = labels.limits_hops = False
    is_relaxed = False
    while True:
        labels.label_count = first_label
        if not _search_paths(labels, origin_cost, cheapest):
            labels.limits_latency = labels.limits_hops = False
            labels.relaxed_count += 1
            is_relaxed = True
        elif is_relaxed or not _enforce_exceeded_limits(labels, cheapest):
            return


@inline_kernel
def _enforce_exceeded_limits(labels: PathLabels, cheapest: IntVector) -> bool:
    """Turn on each limit that a path of `cheapest` exceeds, and return whether there was one."""
    is_exceeded = False
    for node in range(len(cheapest)):
        label = cheapest[node]
        if label != NO_LABEL and labels.hops[label] > labels.substrate.max_hops:
            labels.limits_hops = is_exceeded = True
        if label != NO_LABEL and NO_LATENCY_LIMIT < labels.max_latency < labels.latency[label]:
            labels.limits_latency = is_exceeded = True
    return is_exceeded


@jit_kernel
def _search_paths(labels: PathLabels, origin_cost: FloatVector, cheapest: IntVector) -> bool:
    """Run Dijkstra's algorithm on labels. Return False if a search with limits exceeds `label_limit`."""
    substrate, label_end = labels.substrate, labels.label_count + labels.label_limit
    labels.heap_size = 0
    for node in range(substrate.node_count):
        labels.last_label[node] = cheapest[node] = NO_LABEL
        if origin_cost[node] < np.inf:
            label = labels.label_count
            labels.cost[label], labels.node[label], labels.origin[label] = origin_cost[node], node, node
            labels.parent[label], labels.latency[label], labels.hops[label] = NO_LABEL, 0, 0
            _push_label(labels)
    while labels.heap_size:
        parent = _pop_label(labels)
        node = labels.node[parent]
        if _is_dominated(labels, parent):
            continue
        if cheapest[node] == NO_LABEL and labels.origin[parent] != node:
            cheapest[node] = parent
        for arc in get_arcs(substrate, node):
            if labels.label_count == label_end:
                return False
            _extend_label(labels, parent, arc)
    return True


@inline_kernel
def _extend_label(labels: PathLabels, parent: int, arc: int) -> None:
    substrate, label = labels.substrate, labels.label_count
    resource = substrate.arc_resource[arc]
    latency, hops = labels.latency[parent] + substrate.arc_latency[arc], labels.hops[parent] + 1
    if substrate.capacity[resource] < labels.bandwidth:
        return
    if (labels.limits_latency and latency > labels.max_latency) or (
        labels.limits_hops and hops > substrate.max_hops
    ):
        return
    amount = labels.bandwidth * substrate.unit[resource]
    labels.cost[label] = labels.cost[parent] + amount * labels.prices[resource]
    labels.node[label], labels.origin[label] = substrate.arc_node[arc], labels.origin[parent]
    labels.parent[label], labels.link_resource[label] = parent, resource
    labels.latency[label], labels.hops[label] = latency, hops
    if not _is_dominated(labels, label):
        _push_label(labels)


@inline_kernel
def _precedes_label(labels: PathLabels, label: int, other: int) -> bool:
    """Order by cost and then by age, so that among equally cheap paths those of few hops come first."""
    cost, other_cost = labels.cost[label], labels.cost[other]
    return bool(cost < other_cost or (cost == other_cost and label < other))


@jit_kernel
def _is_dominated(labels: PathLabels, label: int) -> bool:
    other, dominating_origin = labels.last_label[labels.node[label]], -1
    while other != NO_LABEL:
        labels.comparison_count += 1
        if (
            _precedes_label(labels, other, label)
            and not (labels.limits_latency and labels.latency[other] > labels.latency[label])
            and not (labels.limits_hops and labels.hops[other] > labels.hops[label])
        ):
            origin = labels.origin[other]
            if origin == labels.origin[label] or (dominating_origin >= 0 and dominating_origin != origin):
                return True
            dominating_origin = origin
        other = labels.previous_label[other]
    return False


@jit_kernel
def _push_label(labels: PathLabels) -> None:
    """Keep the label that has been written at `label_count`: add it to its node's list and to the heap."""
    label, position = labels.label_count, labels.heap_size
    node = labels.node[label]
    labels.previous_label[label], labels.last_label[node] = labels.last_label[node], label
    labels.label_count, labels.heap_size = label + 1, position + 1
    while position and _precedes_label(labels, label, labels.heap[(position - 1) // 2]):
        labels.heap[position] = labels.heap[(position - 1) // 2]
        position = (position - 1) // 2
    labels.heap[position] = label


@inline_kernel
def _pop_label(labels: PathLabels) -> int:
    labels.heap_size -= 1
    heap, size = labels.heap, labels.heap_size
    first, last, position, child = heap[0], heap[size], 0, 1
    while child < size:
        child += child + 1 < size and _precedes_label(labels, heap[child + 1], heap[child])
        if _precedes_label(labels, last, heap[child]):
            break
        heap[position] = heap[child]
        position, child = child, 2 * child + 1
    heap[position] = last
    return int(first)
