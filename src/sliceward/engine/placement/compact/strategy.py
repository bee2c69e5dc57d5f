"""Whether the compact placer spreads or packs the groups of each tier, given the requests that are known in advance.

Spreading keeps many nodes available, for sites and for short paths between distinct nodes. Packing keeps whole nodes
free for large groups. The choice depends on no request history, so a restarted service places as before.
"""

from math import inf
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, IntVector
from sliceward.engine.accounting import compute_request_profits
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import ANY_TIER, NOT_PINNED, GraphTable
from sliceward.scenario.network import Network
from sliceward.scenario.requests import Requests, build_representative_requests

# With PACK_IF_SLACK, a request is packed only while links are much less utilized than nodes.
SPREAD, PACK_IF_SLACK, PACK = range(3)

_MIN_LARGE_SIZE = 0.25  # a large group demands more than this share of a median node's capacity
_MIN_LARGE_DEMAND_SHARE = 0.05  # of the demand of all groups; a few outliers do not justify packing
_MAX_DETOUR_PROFIT_SHARE = 0.15  # of the median request's profit, which packing one group may spend on hops


class PackingStrategy(NamedTuple):
    by_tier: IntVector  # by tier + 1, so that the first entry is for ANY_TIER
    max_detour_cost: float  # in scaled bandwidth x hops


_strategies: WeakKeyDictionary[Scenario, PackingStrategy] = WeakKeyDictionary()  # a run creates many engines


def get_packing_strategy(scenario: Scenario) -> PackingStrategy:
    if scenario.network.is_pool:
        return PackingStrategy(np.full(2, SPREAD), 0.0)
    if scenario not in _strategies:
        requests = build_representative_requests(scenario)
        by_tier = _choose_strategies(requests.graphs.select_graphs(requests.graph), scenario.network)
        _strategies[scenario] = PackingStrategy(by_tier, _compute_max_detour_cost(scenario, requests))
    return _strategies[scenario]


def _choose_strategies(graphs: GraphTable, network: Network) -> IntVector:
    is_movable = ~graphs.at_site & (graphs.node == NOT_PINNED)
    has_single_groups = len(graphs.demand) == len(graphs)
    strategies = []
    for tier in range(ANY_TIER, len(network.tiers)):
        capacity = network.capacity[network.is_host & _intersects_tier(network.tier_of, tier)]
        is_eligible = _intersects_tier(graphs.tier, tier)
        demand, site_demand = (graphs.demand[is_eligible & mask] for mask in (is_movable, graphs.at_site))
        if (demand.any(axis=0) & site_demand.any(axis=0)).any():
            strategies.append(SPREAD)  # a full node would reject the requests of its site
        elif _has_large_and_small_groups(demand, capacity):
            strategies.append(PACK)
        else:  # single groups gain nothing from spreading, and later requests may be larger
            strategies.append(PACK_IF_SLACK if has_single_groups else SPREAD)
    return np.array(strategies)


def _intersects_tier(tiers: IntVector, tier: int) -> BoolVector:
    return np.asarray((tiers == tier) | (tiers == ANY_TIER) | (tier == ANY_TIER))


def _has_large_and_small_groups(demand: FloatMatrix, capacity: FloatMatrix) -> bool:
    """`demand` is group x resource, and `capacity` is node x resource."""
    median_capacity = [np.median(column[column > 0]) if column.any() else inf for column in capacity.T]
    fits = (demand <= capacity.max(axis=0, initial=0)).all(axis=1)
    sizes = (demand[fits] / median_capacity).max(axis=1)
    smallest = sizes[sizes > 0].min(initial=inf)
    is_large = (sizes > _MIN_LARGE_SIZE) & (sizes > smallest)
    return bool(sizes[is_large].sum() > _MIN_LARGE_DEMAND_SHARE * sizes.sum())


def _compute_max_detour_cost(scenario: Scenario, requests: Requests) -> float:
    network = scenario.network
    if not network.link_cost:
        return inf
    durations = np.maximum(scenario.mean_durations[requests.slice_class], 1e-100)
    profit_rate = np.quantile(
        compute_request_profits(scenario, requests, durations) / durations, 0.5, method="lower"
    )
    return float(_MAX_DETOUR_PROFIT_SHARE * profit_rate / network.link_cost * network.scales[-1])
