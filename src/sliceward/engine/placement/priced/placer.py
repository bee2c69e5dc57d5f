"""The search over hosts: from each of a few start nodes, place the groups greedily in `compact`'s order.

It is exact for a request of one group, and for one link from a fixed node to any of a few candidates.
"""

from math import inf

from sliceward.engine.batch import ADMITTED, CAPACITY, ROUTE
from sliceward.engine.placement.compact.ordering import NO_GROUP, get_other_end, order_groups
from sliceward.engine.placement.path_search import NO_NODE
from sliceward.engine.placement.priced import path_search
from sliceward.engine.placement.priced.path_search import NO_LABEL
from sliceward.engine.placement.priced.prices import PriceTable, compute_total_cost
from sliceward.engine.placement.priced.state import PricingState
from sliceward.engine.placement.workspace import (
    assign_node,
    can_host,
    get_candidate_range,
    reset_node_mapping,
)
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.jit.decorators import inline_kernel, jit_kernel

_MAX_STARTS, _SAMPLED_CANDIDATES = 4, 24
_LABELS_PER_SEARCH, _HOSTS_PER_SEARCH = 4, 12  # as a measure of work: what takes as long as a search by hops


def place_by_price(pricing: PricingState, table: PriceTable) -> int:
    """Return ADMITTED and leave the cheapest placement found tentative, or return CAPACITY or ROUTE."""
    workspace = pricing.workspace
    order_groups(workspace, NO_GROUP)
    root, min_cost = workspace.compact.order[0], _price_candidates(pricing, table)
    if min_cost == inf:
        return CAPACITY
    best_start, best_cost, start = NO_NODE, inf, NO_NODE
    for _ in range(min(workspace.compact.max_starts, _MAX_STARTS)):
        member = _find_cheapest_start(pricing, root)
        start_cost, pricing.start_cost[member] = pricing.start_cost[member], inf
        if min_cost - pricing.min_host_cost[root] + start_cost >= best_cost:
            break
        start = workspace.substrate.members[member]
        cost = _place_from_start(pricing, table, start, best_cost - min_cost)
        if cost + min_cost < best_cost:
            best_start, best_cost = start, cost + min_cost
    if best_start == NO_NODE:
        rollback_allocations(workspace.allocator, NO_ALLOCATION)
        return ROUTE
    if best_start != start:
        _place_from_start(pricing, table, best_start, inf)
    return ADMITTED


@jit_kernel
def _price_candidates(pricing: PricingState, table: PriceTable) -> float:
    """Fill `start_cost` for the first group, and `min_host_cost`. Return the sum of the latter."""
    workspace, total = pricing.workspace, 0.0
    reset_node_mapping(workspace)
    for step in range(workspace.group_count - 1, -1, -1):
        group = workspace.compact.order[step]
        # The minimum only says when a search may stop, so that of a sample will do for many candidates.
        stride = 1 + len(get_candidate_range(workspace, group)) // _SAMPLED_CANDIDATES if step else 1
        min_cost = _find_min_host_cost(pricing, table, group, stride)
        if min_cost == inf and stride > 1:
            min_cost = _find_min_host_cost(pricing, table, group, 1)
        pricing.min_host_cost[group] = min_cost
        total += min_cost
    return total


@inline_kernel
def _find_min_host_cost(pricing: PricingState, table: PriceTable, group: int, stride: int) -> float:
    workspace, min_cost = pricing.workspace, inf
    candidates = get_candidate_range(workspace, group)
    for member in range(candidates.start, candidates.stop, stride):
        cost = _price_host(pricing, table, group, workspace.substrate.members[member])
        pricing.start_cost[member], min_cost = cost, min(min_cost, cost)
    workspace.search_count += len(candidates) // (stride * _HOSTS_PER_SEARCH)
    return min_cost


@jit_kernel
def _price_host(pricing: PricingState, table: PriceTable, group: int, node: int) -> float:
    """Return the cost plus the opportunity cost of `group` on `node`, or infinity if it cannot run there."""
    workspace, cost = pricing.workspace, 0.0
    if not can_host(workspace, group, node):
        return inf
    type_count = workspace.substrate.resource_type_count
    for resource in range(type_count):
        index, demand = (
            node * type_count + resource,
            workspace.graphs.demand[workspace.first_group + group, resource],
        )
        if demand > 0:
            cost += (
                inf
                if index == pricing.excluded_resource
                else compute_total_cost(pricing, table, index, demand)
            )
    return cost


@inline_kernel
def _find_cheapest_start(pricing: PricingState, root: int) -> int:
    candidates = get_candidate_range(pricing.workspace, root)
    best = candidates.start
    for member in candidates:
        if pricing.start_cost[member] < pricing.start_cost[best]:
            best = member
    return best


@jit_kernel
def _place_from_start(pricing: PricingState, table: PriceTable, start: int, budget: float) -> float:
    """Place the first group on `start`, then the others, and return the cost above the sum of `min_host_cost`.

    Return infinity if a group cannot be placed, or if that cost reaches `budget`.
    """
    workspace, compact = pricing.workspace, pricing.workspace.compact
    rollback_allocations(workspace.allocator, NO_ALLOCATION)
    reset_node_mapping(workspace)
    cost = _assign_host(pricing, table, compact.order[0], start)
    for step in range(1, workspace.group_count):
        group, first_edge = compact.order[step], compact.first_back_edge[step]
        if first_edge == compact.first_back_edge[step + 1]:
            cost += _place_unconnected_group(pricing, table, group)
        else:
            cost += _place_connected_group(pricing, table, step, budget - cost)
        for edge in range(first_edge + 1, compact.first_back_edge[step + 1]):
            if cost < budget:
                cost += _route_link(pricing, table, compact.back_edges[edge], budget - cost)
        if cost >= budget:
            return inf
    return cost


@inline_kernel
def _assign_host(pricing: PricingState, table: PriceTable, group: int, node: int) -> float:
    cost = _price_host(pricing, table, group, node) - pricing.min_host_cost[group]
    assign_node(pricing.workspace, group, node)
    return float(cost)


@jit_kernel
def _place_unconnected_group(pricing: PricingState, table: PriceTable, group: int) -> float:
    workspace, best_node, best_cost = pricing.workspace, NO_NODE, inf
    for member in get_candidate_range(workspace, group):
        cost = _price_host(pricing, table, group, workspace.substrate.members[member])
        if cost < best_cost:
            best_node, best_cost = workspace.substrate.members[member], cost
    return inf if best_node == NO_NODE else _assign_host(pricing, table, group, best_node)


@jit_kernel
def _place_connected_group(pricing: PricingState, table: PriceTable, step: int, budget: float) -> float:
    """Search from the other end of the group's heaviest back edge, and allocate the best host and the path to it."""
    workspace, search, compact = pricing.workspace, pricing.search, pricing.workspace.compact
    group, link = compact.order[step], compact.back_edges[compact.first_back_edge[step]]
    source = workspace.host[get_other_end(workspace, link, group)]
    path_search.start_search(pricing, table, source, link, get_candidate_range(workspace, group))
    best_label, best_score = NO_LABEL, budget
    while True:
        label = path_search.settle_next_label(search, best_score)
        if label == NO_LABEL:
            break
        node = search.node[label]
        score = search.cost[label] + _price_host(pricing, table, group, node) - pricing.min_host_cost[group]
        if score < best_score:
            score += _estimate_other_links(pricing, table, step, node)
            if score < best_score:
                best_label, best_score = label, score
        if search.cost[label] + search.entry_cost < best_score:
            path_search.expand_label(pricing, table, label, link)
    workspace.search_count += 1 + search.label_count // _LABELS_PER_SEARCH
    if best_label == NO_LABEL:
        return inf
    cost = search.cost[best_label] + _assign_host(pricing, table, group, search.node[best_label])
    path_search.allocate_path(pricing, best_label, link)
    return float(cost)


@inline_kernel
def _estimate_other_links(pricing: PricingState, table: PriceTable, step: int, node: int) -> float:
    """Return the cost of the step's other back edges from `node`, at the links' mean price and fewest hops."""
    workspace, compact, substrate = pricing.workspace, pricing.workspace.compact, pricing.workspace.substrate
    cost, horizon, last = 0.0, pricing.horizon, len(substrate.unit) - 1
    mean_price = table.mean_link_price * horizon.markup
    unit_cost = (
        substrate.cost[last] * horizon.duration + mean_price * substrate.unit[last] * horizon.holding_time
    )
    for edge in range(compact.first_back_edge[step] + 1, compact.first_back_edge[step + 1]):
        link = compact.back_edges[edge]
        hops = substrate.hops[workspace.host[get_other_end(workspace, link, compact.order[step])], node]
        if hops > substrate.max_hops:
            return inf
        bandwidth = workspace.graphs.bandwidth[workspace.first_link + link]
        cost += hops * (bandwidth * unit_cost + path_search.get_hop_penalty(pricing, table, link))
    return cost


@jit_kernel
def _route_link(pricing: PricingState, table: PriceTable, link: int, budget: float) -> float:
    """Allocate the cheapest path between the hosts of a link's ends. Return its cost, or infinity."""
    workspace, search, ends = pricing.workspace, pricing.search, pricing.workspace.graphs.ends
    target = workspace.host[ends[workspace.first_link + link, 1]]
    source = workspace.host[ends[workspace.first_link + link, 0]]
    path_search.start_search(pricing, table, source, link, range(target, target + 1))
    while True:
        label = path_search.settle_next_label(search, budget)
        if label == NO_LABEL or search.node[label] == target:
            break
        path_search.expand_label(pricing, table, label, link)
    workspace.search_count += 1 + search.label_count // _LABELS_PER_SEARCH
    if label == NO_LABEL:
        return inf
    path_search.allocate_path(pricing, label, link)
    return float(search.cost[label])
