"""Two oracles for the cheapest placement: on the network itself, and on capacity pooled per tier."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from sliceward.arrays import FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.engine.batch import build_graph_arrays
from sliceward.engine.resources.substrate import build_substrate
from sliceward.scenario.graphs import ANY_TIER, NOT_PINNED, GraphTable
from sliceward.scenario.network import Network
from sliceward.scenario.trace import NO_SITE
from sliceward.solvers.constraints import AMOUNT_TOLERANCE, build_constraints, build_indicator
from sliceward.solvers.placements.tree_search import create_tree_search, place_queries
from sliceward.solvers.pooled_constraints import compute_constraint_usage

# Work is a deterministic estimate of time, in nanoseconds.
_COMPARISON_WORK, _ELEMENT_WORK, _ENTRY_WORK = 12, 22, 100


class Queries(NamedTuple):
    """Placements to find. Those of one graph and price row should be consecutive."""

    graph: IntVector
    site: IntVector  # the host of group 0, or NO_SITE
    price_row: IntVector


class Placements(NamedTuple):
    """The cheapest placement of each query."""

    price: FloatVector  # operating cost included; inf if there is no placement
    cost: FloatVector  # the operating cost per time unit
    usage: sparse.csr_array  # query x constraint
    work: float


class PlacementOracle(Protocol):
    def find_placements(self, queries: Queries, prices: FloatMatrix, cost_weight: FloatVector) -> Placements:
        """Minimize prices[row] @ usage + cost_weight[row] * cost over a superset of the feasible placements."""

    def describe_relaxation(self) -> list[str]:
        """Return a phrase for each placement rule that the oracle has relaxed."""


def estimate_search_work(graphs: GraphTable, network: Network) -> FloatVector:
    """Return the work that `NetworkOracle` takes for each graph, at one row of prices."""
    element_count = np.diff(graphs.first_group) + np.diff(graphs.first_link)
    return np.asarray(_ELEMENT_WORK * element_count * (network.capacity.size + 2.0 * len(network.links)))


class NetworkOracle:
    """Respects each node's and link's capacity, tiers, sites, pins, and the limits on latency and hops."""

    def __init__(self, graphs: GraphTable, network: Network) -> None:
        self._graphs, self._constraints = graphs, build_constraints(network)
        self._search = create_tree_search(build_substrate(network), build_graph_arrays(graphs, network))

    def find_placements(self, queries: Queries, prices: FloatMatrix, cost_weight: FloatVector) -> Placements:
        constraints, search, query_rows = self._constraints, self._search, np.column_stack(queries)
        resource_prices = prices @ constraints.membership + np.outer(cost_weight, constraints.cost)
        resource_prices = np.ascontiguousarray(resource_prices)
        price, start, parts = np.empty(len(query_rows)), 0, list[list[Any]]()
        search.labels.comparison_count = 0
        while start < len(price) or not parts:
            start = place_queries(search, query_rows, resource_prices, price, start)
            entries = search.entry_amount, search.entry_query, search.entry_resource
            parts.append([column[: search.entry_count].copy() for column in entries])
        amount, query, resource = map(np.concatenate, zip(*parts, strict=True))
        usage = sparse.csr_array((amount, (query, resource)), (len(price), constraints.resource_count))
        work = _COMPARISON_WORK * search.labels.comparison_count + _ENTRY_WORK * len(amount)
        work += _ELEMENT_WORK * prices.size
        return Placements(price, usage @ constraints.cost, usage @ constraints.membership.T, work)

    def describe_relaxation(self) -> list[str]:
        graphs = self._graphs
        adjacency = sparse.coo_array(
            (np.ones(len(graphs.ends)), get_link_ends(graphs).T), (len(graphs.demand),) * 2
        )
        forest_link_count = len(graphs.demand) - connected_components(adjacency, directed=False)[0]
        phrases = {
            "some groups of a request may share a node": self._search.shares_nodes,
            "a link that closes a cycle takes one hop": len(graphs.ends) > forest_link_count,
            "some paths ignore the limits on latency and hops": self._search.labels.relaxed_count,
        }
        return [phrase for phrase, applies in phrases.items() if applies]


class PooledOracle:
    """Charges each group to its tier, and to its node if that is fixed. A link takes one hop of the pooled links."""

    def __init__(self, graphs: GraphTable, network: Network) -> None:
        self._graphs, self._network, self._constraints = graphs, network, build_constraints(network)

    def find_placements(self, queries: Queries, prices: FloatMatrix, cost_weight: FloatVector) -> Placements:
        network, constraints = self._network, self._constraints
        graphs, (tier_count, type_count) = self._graphs.select_graphs(queries.graph), network.tier_cost.shape
        query, first_aggregate = graphs.group_graph_index, constraints.resource_count
        link_constraint = first_aggregate + tier_count * type_count
        node = get_fixed_nodes(graphs, queries.site)
        is_fixed, price_row = node != NOT_PINNED, queries.price_row[query]

        tier_prices = prices[:, first_aggregate:link_constraint].reshape(-1, tier_count, type_count)
        tier_prices = tier_prices + cost_weight[:, None, None] * network.tier_cost
        cheapest_tier = np.einsum("gtr,gr->gt", tier_prices[price_row], graphs.demand).argmin(axis=1)
        tier = np.where(graphs.tier == ANY_TIER, cheapest_tier, graphs.tier)
        tier[is_fixed] = network.tier_of[node[is_fixed]]

        group, resource = np.nonzero(graphs.demand)
        amount, bandwidth = graphs.demand[group, resource], graphs.total_demand[:, -1]
        fixed, linked = is_fixed[group], np.flatnonzero(bandwidth)
        entries = [
            (amount, query[group], first_aggregate + tier[group] * type_count + resource),
            (amount[fixed], query[group[fixed]], node[group[fixed]] * type_count + resource[fixed]),
            (bandwidth[linked], linked, np.full(len(linked), link_constraint)),
        ]
        if tier_count > 1:
            entries.append((amount, query[group], link_constraint + 1 + resource))
        amounts, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        usage = sparse.csr_array((amounts, (rows, columns)), (len(graphs), len(constraints)))

        sum_groups = build_indicator(query, len(graphs))
        cost = (
            sum_groups @ (graphs.demand * network.tier_cost[tier]).sum(axis=1) + bandwidth * network.link_cost
        )
        price = cost * cost_weight[queries.price_row]
        price += np.bincount(rows, amounts * prices[queries.price_row[rows], columns], len(graphs))
        exceeds_node = graphs.demand[is_fixed] > network.capacity[node[is_fixed]] * (1 + AMOUNT_TOLERANCE)
        price[query[is_fixed][exceeds_node.any(axis=1)]] = np.inf
        return Placements(price, cost, usage, _ENTRY_WORK * (len(amounts) + graphs.demand.size))

    def describe_relaxation(self) -> list[str]:
        return [] if self._network.is_pool else ["capacity is pooled per tier, and a link takes one hop"]


def get_fixed_nodes(graphs: GraphTable, sites: IntVector) -> IntVector:
    """Return each group's only possible host, which is its graph's entry of `sites` or its pin, or NOT_PINNED."""
    site = sites[graphs.group_graph_index]
    return np.where(graphs.at_site & (site != NO_SITE), site, graphs.node)


def get_link_ends(graphs: GraphTable) -> IntMatrix:
    """Return link x 2: the rows of the groups that each link joins."""
    return graphs.ends + graphs.first_group[graphs.link_graph_index, None]


def compute_min_usage(
    graphs: GraphTable, graph: IntVector, site: IntVector, network: Network
) -> sparse.csr_array:
    """Return request x constraint: what every placement of the `graph` at `site` uses of fixed nodes and pools."""
    resource_count, type_count = build_constraints(network).resource_count, len(network.resources)

    def place_groups(
        rows: IntVector, groups: IntVector, nodes: IntVector, row_count: int
    ) -> sparse.csr_array:
        position, resource = np.nonzero(demand := graphs.demand[groups])
        indices = rows[position], nodes[position] * type_count + resource
        return sparse.csr_array((demand[position, resource], indices), (row_count, resource_count))

    (pinned,), first_group = np.nonzero(graphs.node != NOT_PINNED), graphs.first_group[graph]
    (at_site,) = np.nonzero(graphs.at_site[first_group] & (site != NO_SITE))
    by_resource = place_groups(graphs.group_graph_index[pinned], pinned, graphs.node[pinned], len(graphs))[
        graph
    ]
    by_resource += place_groups(at_site, first_group[at_site], site[at_site], len(graph))
    return sparse.hstack(
        [by_resource, sparse.csr_array(compute_constraint_usage(graphs, network))[graph]], "csr"
    )
