"""The distribution from which the site of a generated request is drawn."""

from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.scenario.graphs import ANY_TIER, RequestGraph
from sliceward.scenario.network import Network
from sliceward.scenario.schema import SliceClass


class SiteDistribution(NamedTuple):
    nodes: IntVector  # a node repeats if a list of sites repeats it
    shares: FloatVector  # positive, and they sum to 1


def build_site_distribution(slice_class: SliceClass, network: Network) -> SiteDistribution:
    """Return the class's sites of positive weight. The result is empty if its graph needs no site."""
    if not slice_class.graph.needs_site:
        return SiteDistribution(np.zeros(0, np.int64), np.zeros(0))
    if sites := slice_class.sites:
        nodes = np.array([network.get_node_index(site) for site in sites])
    else:
        nodes = list_default_sites(slice_class.graph, network)
    weights = np.array(list(sites.values())) if isinstance(sites, dict) else np.ones(len(nodes))
    return SiteDistribution(nodes[weights > 0], weights[weights > 0] / weights.sum())


def list_default_sites(graph: RequestGraph, network: Network) -> IntVector:
    """Return the hosts in the tier of the `at_site` group, except the pinned nodes if that leaves any."""
    tier = graph.groups[0].get_tier_index(network)
    hosts = np.flatnonzero(((network.tier_of == tier) | (tier == ANY_TIER)) & network.is_host)
    unpinned = hosts[~np.isin(hosts, [network.get_node_index(node) for node in graph.pinned_nodes])]
    return unpinned if len(unpinned) else hosts
