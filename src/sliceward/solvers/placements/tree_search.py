"""The cheapest placement of a request graph on an empty network, by dynamic programming over a spanning forest.

Its cost is a lower bound on that of every feasible placement, as it relaxes two rules. Only groups that the forest
joins must have distinct hosts. A link outside the forest is charged half a hop at the host of each of its ends.
"""

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.engine.batch import NO_LATENCY_LIMIT, GraphArrays, get_link_rows
from sliceward.engine.resources.substrate import Substrate, get_arcs
from sliceward.jit.decorators import inline_kernel, jit_entry_point, jit_kernel
from sliceward.jit.struct import Struct
from sliceward.scenario.graphs import ANY_TIER, NOT_PINNED
from sliceward.scenario.trace import NO_SITE
from sliceward.solvers.placements.path_labels import (
    NO_LABEL,
    PathLabels,
    create_path_labels,
    find_cheapest_paths,
)

_NO_INDEX = -1
_ENTRY_BUFFER_LENGTH = 1 << 18


class TreeSearch(Struct):
    """Groups are indexed within the current graph, and links by their row of `graphs`."""

    substrate: Substrate
    graphs: GraphArrays
    labels: PathLabels

    graph: int
    order: IntVector  # the groups, each after its parent in the forest
    parent_link: IntVector  # by group; _NO_INDEX for a root
    is_ordered: BoolVector  # by group
    subtree_cost: FloatMatrix  # group x its host
    path_label: IntMatrix  # group x its parent's host
    host: IntVector  # by group
    shares_nodes: bool  # whether any placement so far has two groups on one node

    max_entry_count: int  # of one placement
    entry_count: int
    entry_query: IntVector  # this and the next two: the usage of the placements found
    entry_resource: IntVector
    entry_amount: FloatVector


def create_tree_search(substrate: Substrate, graphs: GraphArrays) -> TreeSearch:
    group_count, node_count = graphs.max_group_count, substrate.node_count
    max_entry_count = group_count * (substrate.resource_type_count + node_count) + 2 * graphs.max_link_count
    length = _ENTRY_BUFFER_LENGTH + max_entry_count
    return TreeSearch(
        substrate=substrate,
        graphs=graphs,
        labels=create_path_labels(substrate, group_count - 1),
        **{name: np.empty(group_count, np.int64) for name in ("order", "parent_link", "host")},
        is_ordered=np.empty(group_count, bool),
        subtree_cost=np.empty((group_count, node_count)),
        path_label=np.empty((group_count, node_count), np.int64),
        max_entry_count=max_entry_count,
        entry_query=np.empty(length, np.int64),
        entry_resource=np.empty(length, np.int64),
        entry_amount=np.empty(length),
    )


@jit_entry_point
def place_queries(
    search: TreeSearch, queries: IntMatrix, prices: FloatMatrix, costs: FloatVector, start: int
) -> int:
    """Set `costs` and the entries of `search` from query `start` on. Return the first query that is not done.

    A query is a row of (graph, host of group 0 or NO_SITE, row of `prices`). Consecutive queries that differ only
    in the host share one search.
    """
    search.entry_count = 0
    for query in range(start, len(queries)):
        if search.entry_count + search.max_entry_count > len(search.entry_query):
            return query
        graph, price_row = queries[query, 0], queries[query, 2]
        if query == start or graph != search.graph or price_row != queries[query - 1, 2]:
            search.graph = graph
            for resource in range(prices.shape[1]):
                search.labels.prices[resource] = prices[price_row, resource]
            _build_spanning_forest(search)
            _compute_subtree_costs(search)
        costs[query] = _write_placement(search, query, queries[query, 1])
    return len(queries)


@inline_kernel
def _count_groups(search: TreeSearch) -> int:
    return int(search.graphs.first_group[search.graph + 1] - search.graphs.first_group[search.graph])


@inline_kernel
def _get_other_end(search: TreeSearch, link: int, group: int) -> int:
    return int(search.graphs.ends[link, 0] + search.graphs.ends[link, 1] - group)


@inline_kernel
def _is_in_forest(search: TreeSearch, link: int) -> bool:
    ends = search.graphs.ends
    return bool(search.parent_link[ends[link, 0]] == link or search.parent_link[ends[link, 1]] == link)


@jit_kernel
def _build_spanning_forest(search: TreeSearch) -> None:
    """Run Prim's algorithm from group 0. Links with a latency limit come first, and then those of most bandwidth."""
    graphs, is_ordered = search.graphs, search.is_ordered
    for group in range(_count_groups(search)):
        is_ordered[group] = False
    for position in range(_count_groups(search)):
        group, parent_link, max_weight = 0, _NO_INDEX, -1
        while is_ordered[group]:
            group += 1
        for link in get_link_rows(graphs, search.graph):
            one, other = graphs.ends[link, 0], graphs.ends[link, 1]
            weight = graphs.bandwidth[link] + (graphs.max_latency[link] != NO_LATENCY_LIMIT) * (1 << 62)
            if is_ordered[one] != is_ordered[other] and weight > max_weight:
                group, parent_link, max_weight = other if is_ordered[one] else one, link, weight
        search.order[position], search.parent_link[group], is_ordered[group] = group, parent_link, True


@jit_kernel
def _compute_subtree_costs(search: TreeSearch) -> None:
    substrate, graphs, labels, costs = search.substrate, search.graphs, search.labels, search.subtree_cost
    for group in range(_count_groups(search)):
        for node in range(substrate.node_count):
            costs[group, node] = _compute_host_cost(search, graphs.first_group[search.graph] + group, node)
    for link in get_link_rows(graphs, search.graph):
        if _is_in_forest(search, link):
            continue
        for node in range(substrate.node_count):
            resource, cost = _find_cheapest_hop(search, link, node), np.inf
            if resource != _NO_INDEX:
                cost = graphs.bandwidth[link] / 2 * substrate.unit[resource] * labels.prices[resource]
            costs[graphs.ends[link, 0], node] += cost
            costs[graphs.ends[link, 1], node] += cost
    labels.label_count = 0
    for position in range(_count_groups(search) - 1, 0, -1):
        group = search.order[position]
        link = search.parent_link[group]
        if link == _NO_INDEX:
            continue
        labels.bandwidth, labels.max_latency = graphs.bandwidth[link], graphs.max_latency[link]
        find_cheapest_paths(labels, costs[group], search.path_label[group])
        for node in range(substrate.node_count):
            label = search.path_label[group, node]
            costs[_get_other_end(search, link, group), node] += (
                np.inf if label == NO_LABEL else labels.cost[label]
            )


@inline_kernel
def _compute_host_cost(search: TreeSearch, row: int, node: int) -> float:
    """Return the cost of the group at `row` of `graphs` on `node`, which is inf if the node cannot host it."""
    substrate, graphs, cost = search.substrate, search.graphs, 0.0
    if graphs.tier[row] != ANY_TIER and graphs.tier[row] != substrate.node_tier[node]:
        return np.inf
    if graphs.node[row] != node and (
        graphs.node[row] != NOT_PINNED or not (substrate.is_host[node] or graphs.at_site[row])
    ):
        return np.inf
    for resource_type in range(substrate.resource_type_count):
        resource = node * substrate.resource_type_count + resource_type
        if graphs.demand[row, resource_type] > substrate.capacity[resource]:
            return np.inf
        cost += graphs.demand[row, resource_type] * substrate.unit[resource] * search.labels.prices[resource]
    return float(cost)


@jit_kernel
def _find_cheapest_hop(search: TreeSearch, link: int, node: int) -> int:
    """Return the resource index of the cheapest link at `node` that can carry `link`, or _NO_INDEX."""
    substrate, graphs, prices, cheapest = search.substrate, search.graphs, search.labels.prices, _NO_INDEX
    for arc in get_arcs(substrate, node):
        resource = substrate.arc_resource[arc]
        if (
            (cheapest == _NO_INDEX or prices[resource] < prices[cheapest])
            and substrate.capacity[resource] >= graphs.bandwidth[link]
            and not NO_LATENCY_LIMIT < graphs.max_latency[link] < substrate.arc_latency[arc]
        ):
            cheapest = resource
    return cheapest


@jit_kernel
def _write_placement(search: TreeSearch, query: int, first_host: int) -> float:
    """Append the entries of the cheapest placement with group 0 on `first_host`, and return its cost."""
    substrate, graphs, labels = search.substrate, search.graphs, search.labels
    cost, first_entry = 0.0, search.entry_count
    for position in range(_count_groups(search)):
        group = search.order[position]
        link = search.parent_link[group]
        if link == _NO_INDEX:
            is_given = group == 0 and first_host != NO_SITE
            host = first_host if is_given else _find_cheapest_host(search, group, query)
            cost += search.subtree_cost[group, host]
            if cost == np.inf:
                search.entry_count = first_entry
                return np.inf
        else:
            label = search.path_label[group, search.host[_get_other_end(search, link, group)]]
            host = labels.origin[label]
            while labels.parent[label] != NO_LABEL:
                _append_entry(search, query, labels.link_resource[label], float(graphs.bandwidth[link]))
                label = labels.parent[label]
        search.host[group] = host
        for earlier in range(position):
            search.shares_nodes |= search.host[search.order[earlier]] == host
        for resource_type in range(substrate.resource_type_count):
            demand = graphs.demand[graphs.first_group[search.graph] + group, resource_type]
            _append_entry(search, query, host * substrate.resource_type_count + resource_type, float(demand))
    for link in get_link_rows(graphs, search.graph):
        for end in range(0 if _is_in_forest(search, link) else 2):
            resource = _find_cheapest_hop(search, link, search.host[graphs.ends[link, end]])
            _append_entry(search, query, resource, graphs.bandwidth[link] / 2)
    return cost


@inline_kernel
def _find_cheapest_host(search: TreeSearch, group: int, query: int) -> int:
    """Ties depend on `query`, so that the placements of many queries spread over the nodes."""
    costs, node_count = search.subtree_cost[group], search.substrate.node_count
    cheapest = (query + group) % node_count
    for node in range(node_count):
        if costs[node] < costs[cheapest]:
            cheapest = node
    return cheapest


@jit_kernel
def _append_entry(search: TreeSearch, query: int, resource: int, scaled_amount: float) -> None:
    if scaled_amount:
        entry, search.entry_count = search.entry_count, search.entry_count + 1
        search.entry_query[entry], search.entry_resource[entry] = query, resource
        search.entry_amount[entry] = scaled_amount * search.substrate.unit[resource]
