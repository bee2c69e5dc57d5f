"""Sets of resources of which some request types use a known minimum, wherever they are placed."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.scenario.graphs import NOT_PINNED
from sliceward.solvers.constraints import build_constraints, build_indicator
from sliceward.solvers.fluid.demand import Demand
from sliceward.solvers.placements.oracles import (
    PlacementOracle,
    Queries,
    compute_min_usage,
    get_fixed_nodes,
    get_link_ends,
)


class ResourceSets(NamedTuple):
    """The resources of one set have one type."""

    membership: sparse.csr_array  # set x resource index
    size: sparse.csr_array  # set x request type: the least that one slice uses of the set


def build_resource_sets(demand: Demand, oracle: PlacementOracle, probes: list[IntVector]) -> ResourceSets:
    """Return each fixed node's resources and links, the pooled constraints, and the sets `probes`.

    A type's size in a probe is the price of its cheapest placement when only the probe has a price. That finds, for
    example, a link that is the only way from some sites to a tier.
    """
    network, constraints = demand.scenario.network, build_constraints(demand.scenario.network)
    graphs = demand.scenario.graph_table.select_graphs(demand.slice_class)
    nodes = get_fixed_nodes(graphs, demand.site)
    (fixed,) = np.nonzero(nodes != NOT_PINNED)
    node, request_type = nodes[fixed], graphs.group_graph_index[fixed]
    min_usage = compute_min_usage(graphs, np.arange(len(demand)), demand.site, network)

    group_bandwidth = np.bincount(get_link_ends(graphs).ravel(), graphs.bandwidth.repeat(2), len(nodes))
    link_sizes = sparse.csr_array(
        (group_bandwidth[fixed], (node, request_type)), (len(network.nodes), len(demand))
    )
    link_resource = constraints.first_link + np.arange(len(network.links)).repeat(2)
    shape = len(network.nodes), constraints.resource_count
    node_links = sparse.csr_array(
        (np.ones(len(link_resource)), (network.links.ravel(), link_resource)), shape
    )

    def find_sizes(resources: IntVector) -> FloatVector:
        prices = np.zeros((1, len(constraints)))
        prices[0, resources] = 1
        queries = Queries(demand.slice_class, demand.site, np.zeros(len(demand), np.int64))
        return oracle.find_placements(queries, prices, np.zeros(1)).price

    is_feasible = np.isfinite(find_sizes(np.zeros(0, np.int64)))
    probe_sizes = [sparse.csr_array(np.where(is_feasible, find_sizes(probe), 0)[None]) for probe in probes]
    probe_members = [build_indicator(probe, constraints.resource_count).sum(axis=1)[None] for probe in probes]
    membership = sparse.vstack(
        [constraints.membership, node_links, *map(sparse.csr_array, probe_members)], "csr"
    )
    size = sparse.vstack([min_usage.T, link_sizes, *probe_sizes], "csr")
    size.data *= is_feasible[size.indices]
    size.eliminate_zeros()
    (used,) = np.nonzero(np.diff(size.indptr) * np.diff(membership.indptr))
    return ResourceSets(membership[used], size[used])
