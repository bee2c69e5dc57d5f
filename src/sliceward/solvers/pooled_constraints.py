"""The pooled capacity constraints.

The constraints are the aggregates (each resource type of each tier, then all links), followed, if there are several
tiers, by each resource type over all tiers.
"""

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.scenario.graphs import ANY_TIER, GraphTable
from sliceward.scenario.network import Network


def compute_aggregate_demand(graphs: GraphTable, network: Network) -> FloatMatrix:
    """Return graph x aggregate: the demand of the groups that have a fixed tier, and one hop of each link."""
    tier = graphs.tier if len(network.tiers) > 1 else np.zeros_like(graphs.tier)
    has_tier, demand = tier != ANY_TIER, np.zeros((len(graphs), *network.tier_capacity.shape))
    np.add.at(demand, (graphs.group_graph_index[has_tier], tier[has_tier]), graphs.demand[has_tier])
    return np.column_stack([demand.reshape(len(graphs), -1), graphs.total_demand[:, -1]])


def get_aggregate_capacity(network: Network) -> FloatVector:
    return np.append(network.tier_capacity, network.bandwidth.sum())


def get_constraint_capacities(network: Network) -> FloatVector:
    overall = network.capacity.sum(axis=0) if len(network.tiers) > 1 else np.zeros(0)
    return np.append(get_aggregate_capacity(network), overall)


def compute_constraint_usage(graphs: GraphTable, network: Network) -> FloatMatrix:
    overall = [graphs.total_demand[:, :-1]] if len(network.tiers) > 1 else []
    return np.column_stack([compute_aggregate_demand(graphs, network), *overall])


def get_constraint_names(network: Network) -> list[str]:
    if len(network.tiers) == 1:
        return [*network.resources, "links"]
    by_tier = [f"{tier} {resource}" for tier in network.tiers for resource in network.resources]
    return [*by_tier, "links", *(f"all {resource}" for resource in network.resources)]
