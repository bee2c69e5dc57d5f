"""Detect requests that are provably infeasible even on an empty network."""

from dataclasses import replace

import numpy as np

from sliceward.arrays import BoolVector
from sliceward.scenario.graphs import ANY_TIER, NOT_PINNED, GraphTable
from sliceward.scenario.network import Network
from sliceward.scenario.quantities import LATENCY_SCALE, MAX_SCALED_AMOUNT, quantize_amount
from sliceward.scenario.requests import Requests
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.trace import NO_SITE, Trace


def find_oversized_graphs(graphs: GraphTable, network: Network) -> BoolVector:
    """Return a mask of the graphs with a group or link that exceeds every capacity open to it, or too many groups."""
    demand = quantize_amount(graphs.demand, network.scales[:-1])
    capacity = quantize_amount(network.capacity, network.scales[:-1])
    has_no_host = np.ones(len(demand), bool)
    for tier in range(len(network.tiers)):
        is_eligible = (graphs.tier == tier) | (graphs.tier == ANY_TIER)
        # One node must cover every resource of a group. Descending order eliminates most groups early.
        for node_capacity in np.unique(capacity[network.tier_of == tier], axis=0)[::-1]:
            if not len(pending := np.flatnonzero(has_no_host & is_eligible)):
                break
            has_no_host[pending] = (demand[pending] > node_capacity).any(axis=1)
    pinned = np.flatnonzero(graphs.node != NOT_PINNED)
    has_no_host[pinned] = (demand[pinned] > capacity[graphs.node[pinned]]).any(axis=1)
    max_bandwidth = quantize_amount(network.bandwidth, network.scales[-1]).max(initial=-1)
    exceeds_bandwidth = quantize_amount(graphs.bandwidth, network.scales[-1]) > max_bandwidth

    is_oversized = np.diff(graphs.first_group) > len(network.nodes)
    is_oversized[graphs.group_graph_index[has_no_host]] = True
    is_oversized[graphs.link_graph_index[exceeds_bandwidth]] = True
    return is_oversized


def find_unplaceable_requests(requests: Requests, network: Network) -> BoolVector:
    """Return a mask of the requests that are oversized, cannot use their site, or need too low a latency."""
    graphs = requests.graphs
    is_unplaceable = find_oversized_graphs(graphs, network)
    min_latency = quantize_amount(network.latency, LATENCY_SCALE).min(initial=MAX_SCALED_AMOUNT)
    violates_latency = quantize_amount(graphs.max_latency, LATENCY_SCALE) < min_latency
    is_unplaceable[graphs.link_graph_index[violates_latency]] = True
    is_unplaceable = is_unplaceable[requests.graph]

    first_group = graphs.first_group[requests.graph]
    at_site = np.flatnonzero(graphs.at_site[first_group] & (requests.site != NO_SITE))
    demand = quantize_amount(graphs.demand[first_group[at_site]], network.scales[:-1])
    capacity = quantize_amount(network.capacity[requests.site[at_site]], network.scales[:-1])
    is_unplaceable[at_site] |= (demand > capacity).any(axis=1)
    return is_unplaceable | graphs.find_pinned_sites(requests.graph, requests.site)


def can_have_oversized_rows(scenario: Scenario, trace: Trace) -> bool:
    """Return whether a graph is oversized at the maximum scale and demands of `trace`. If not, no row is."""
    graphs, network = scenario.graph_table, scenario.network
    if trace.scale is not None:
        graphs = graphs.scale_demand(np.full(len(graphs), np.fmax.reduce(trace.scale, initial=1)))
    max_demand = [np.fmax.reduce(trace.demand.get(name, ()), initial=0) for name in network.resources]
    graphs = replace(graphs, demand=np.maximum(graphs.demand, max_demand))
    return bool(find_oversized_graphs(graphs, network).any())
