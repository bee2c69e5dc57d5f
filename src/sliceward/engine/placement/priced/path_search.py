"""Dijkstra's algorithm at shadow prices. Under a latency or hop limit, a node may get several labels."""

from math import inf

from sliceward.engine.batch import NO_LATENCY_LIMIT
from sliceward.engine.heap import pop_heap, push_heap
from sliceward.engine.placement.priced.prices import PriceTable, compute_total_cost
from sliceward.engine.placement.priced.state import CheapestPathSearch, PricingState
from sliceward.engine.resources.allocator import allocate_resource, get_residual_capacity
from sliceward.engine.resources.substrate import get_arcs
from sliceward.jit.decorators import inline_kernel, jit_kernel

NO_LABEL = -1
_UNSETTLED = 2**62
_MIN_NODES_PER_TARGET = 8  # with more targets, pricing their links takes longer than it saves
_HOP_PENALTY = 0.1  # relative to the mean price of a link; without it, a tiny saving would justify any detour


@jit_kernel
def start_search(pricing: PricingState, table: PriceTable, source: int, link: int, targets: range) -> None:
    """Start from node `source`, toward any of the nodes at the indices `targets` of `substrate.members`.

    Links are most often scarce next to a few targets, so the search ends far sooner if it knows their lowest cost.
    """
    search, workspace, substrate = pricing.search, pricing.workspace, pricing.workspace.substrate
    for position in range(search.heap_count):
        search.heap_cost[position] = inf
    search.generation += 1
    search.label_count = search.heap_count = 0
    search.entry_cost, bandwidth = 0.0, workspace.graphs.bandwidth[workspace.first_link + link]
    if len(targets) * _MIN_NODES_PER_TARGET <= substrate.node_count:
        search.entry_cost = inf
        for member in targets:
            search.target_generation[substrate.members[member]] = search.generation
            for arc in get_arcs(substrate, substrate.members[member]):
                if _can_use(pricing, substrate.arc_resource[arc], bandwidth):
                    cost = compute_total_cost(pricing, table, substrate.arc_resource[arc], bandwidth)
                    search.entry_cost = min(search.entry_cost, cost)
        search.entry_cost += get_hop_penalty(pricing, table, link)
    _reach_node(search, source, 0)
    _add_label(search, source, 0.0, 0, 0)


@inline_kernel
def _can_use(pricing: PricingState, index: int, bandwidth: int) -> bool:
    return (
        index != pricing.excluded_resource
        and get_residual_capacity(pricing.workspace.allocator, index) >= bandwidth
    )


@inline_kernel
def settle_next_label(search: CheapestPathSearch, max_cost: float) -> int:
    """Return the best label that no settled one dominates, or NO_LABEL if none can reach a target under `max_cost`."""
    while search.heap_cost[0] < max_cost:
        label = pop_heap(search.heap_cost, search.heap_label, search.heap_count)
        search.heap_count -= 1
        node, latency, hops = search.node[label], search.latency[label], search.hops[label]
        if not _is_dominated(search, node, latency, hops):
            search.settled_latency[node] = min(search.settled_latency[node], latency)
            search.settled_hops[node] = min(search.settled_hops[node], hops)
            return label
    return NO_LABEL


@inline_kernel
def expand_label(pricing: PricingState, table: PriceTable, label: int, link: int) -> None:
    """Extend the path of `label` over each arc that has the bandwidth for `link` and keeps within its limits."""
    workspace, search = pricing.workspace, pricing.search
    substrate, row = workspace.substrate, workspace.first_link + link
    bandwidth, max_latency = workspace.graphs.bandwidth[row], workspace.graphs.max_latency[row]
    hops = search.hops[label] + (substrate.max_hops < substrate.node_count - 1)
    if hops > substrate.max_hops:
        return
    base_cost = search.cost[label] + get_hop_penalty(pricing, table, link)
    for arc in get_arcs(substrate, search.node[label]):
        node, index, latency = substrate.arc_node[arc], substrate.arc_resource[arc], 0
        if max_latency != NO_LATENCY_LIMIT:
            latency = search.latency[label] + substrate.arc_latency[arc]
            if latency > max_latency:
                continue
        is_reached = search.node_generation[node] == search.generation
        if is_reached and _is_dominated(search, node, latency, hops):
            continue
        if not _can_use(pricing, index, bandwidth):
            continue
        if search.label_count == len(search.node):
            return
        cost = base_cost + compute_total_cost(pricing, table, index, bandwidth)
        cheapest = search.cheapest_label[node]
        if not is_reached:
            _reach_node(search, node, search.label_count)
        elif cost < search.cost[cheapest]:
            search.cheapest_label[node] = search.label_count
        elif latency >= search.latency[cheapest] and hops >= search.hops[cheapest]:
            continue
        search.parent[search.label_count], search.link_resource[search.label_count] = label, index
        _add_label(search, node, cost, latency, hops)


@inline_kernel
def get_hop_penalty(pricing: PricingState, table: PriceTable, link: int) -> float:
    """Return a cost per hop that only steers routing. The 1 makes a link without bandwidth prefer few hops too."""
    workspace = pricing.workspace
    substrate, bandwidth = workspace.substrate, workspace.graphs.bandwidth[workspace.first_link + link] + 1
    unit = substrate.unit[len(substrate.unit) - 1]
    time = pricing.horizon.holding_time * pricing.horizon.markup
    return float(_HOP_PENALTY * table.mean_link_price * bandwidth * unit * time + 1e-200)


@inline_kernel
def allocate_path(pricing: PricingState, label: int, link: int) -> None:
    """Allocate the path of `label` to `link`. A list of allocations must run from a link's first end."""
    workspace, search = pricing.workspace, pricing.search
    row = workspace.first_link + link
    if search.node[0] != workspace.host[workspace.graphs.ends[row, 0]]:
        label = _reverse_path(search, label)
    while label != 0:
        allocate_resource(
            workspace.allocator, search.link_resource[label], workspace.graphs.bandwidth[row], link
        )
        label = search.parent[label]


@inline_kernel
def _reverse_path(search: CheapestPathSearch, label: int) -> int:
    """Reverse the list of `parent` pointers from `label`, and return its new head."""
    head = 0
    while label != 0:
        parent = int(search.parent[label])
        search.parent[label], head, label = head, label, parent
    return head


@inline_kernel
def _is_dominated(search: CheapestPathSearch, node: int, latency: int, hops: int) -> bool:
    return bool(latency >= search.settled_latency[node] and hops >= search.settled_hops[node])


@inline_kernel
def _reach_node(search: CheapestPathSearch, node: int, label: int) -> None:
    search.node_generation[node], search.cheapest_label[node] = search.generation, label
    search.settled_latency[node] = search.settled_hops[node] = _UNSETTLED


@inline_kernel
def _add_label(search: CheapestPathSearch, node: int, cost: float, latency: int, hops: int) -> None:
    label = search.label_count
    search.node[label], search.cost[label] = node, cost
    search.latency[label], search.hops[label] = latency, hops
    min_total = cost if search.target_generation[node] == search.generation else cost + search.entry_cost
    push_heap(search.heap_cost, search.heap_label, search.heap_count, min_total, label)
    search.label_count += 1
    search.heap_count += 1
