"""Adapts shadow prices to nodes, links or capacities other than those that they were trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sliceward.engine.placement.priced.state import NO_TABLE
from sliceward.engine.resources.substrate import build_substrate
from sliceward.policies.base import require_array, require_valid
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.policies.shadow_prices import ShadowPricePolicy, list_row_capacities
from sliceward.scenario import Scenario
from sliceward.scenario.network import Network

_UNMATCHED = -1


def list_links(network: Network) -> tuple[tuple[str, str], ...]:
    """Return the ids of each link's ends, in an order that does not depend on that of the nodes."""
    pairs = ((network.nodes[one], network.nodes[other]) for one, other in network.links.tolist())
    return tuple((min(pair), max(pair)) for pair in pairs)


def relocate_prices(
    policy: ShadowPricePolicy, nodes: Sequence[str], links: Sequence[tuple[str, str]], network: Network
) -> ShadowPricePolicy:
    """Match the `nodes` and `links` of `policy` with those of `network` by id.

    A new resource gets the prices of the median one of its aggregate, or none if all of those are new.
    """
    first_row, type_count = policy.first_resource_row, len(network.resources)
    require_valid("first_resource_row", first_row, "above 0 for prices per node and link")
    old_keys = [*((node, index) for node in nodes for index in range(type_count)), *links]
    new_keys = [
        *((node, index) for node in network.nodes for index in range(type_count)),
        *list_links(network),
    ]
    for name in ("static_price", "resolution", "relaxation_time", "capacity"):
        is_valid = len(getattr(policy, name)) == first_row + len(old_keys)
        require_valid(name, is_valid, "as long as its nodes and links imply")
    old_rows = {key: row for row, key in enumerate(old_keys, first_row)}
    rows = np.array([old_rows.get(key, _UNMATCHED) for key in new_keys])
    aggregates = build_substrate(network).aggregate_index
    for aggregate in np.unique(aggregates[rows == _UNMATCHED]):
        matched = rows[(aggregates == aggregate) & (rows != _UNMATCHED)]
        if len(matched):
            median = matched[np.argsort(policy.static_price[matched].sum(axis=1))[len(matched) // 2]]
            rows[(aggregates == aggregate) & (rows == _UNMATCHED)] = median
    rows = np.append(np.arange(first_row), rows)
    is_matched = (rows != _UNMATCHED)[:, None]
    if isinstance(policy, BookingPricePolicy):
        require_array("table_index", policy.table_index, "int64", policy.resolution.shape)
        policy = replace(policy, table_index=np.where(is_matched[:, 0], policy.table_index[rows], NO_TABLE))
    return replace(
        policy,
        static_price=policy.static_price[rows] * is_matched,
        dynamic_price=policy.dynamic_price[:, rows] * is_matched,
        resolution=policy.resolution[rows],
        relaxation_time=policy.relaxation_time[rows],
        capacity=policy.capacity[rows],
    )


def resize_prices(policy: ShadowPricePolicy, scenario: Scenario) -> ShadowPricePolicy:
    """Return prices that are the same at the same residual amount. Capacity beyond the trained one is free.

    At the same residual share, a slice would straddle levels whose prices are valid only in sum.
    """
    capacity = list_row_capacities(scenario)[: len(policy.capacity)]
    if np.array_equal(capacity, policy.capacity):
        return policy
    growth = np.divide(
        capacity, policy.capacity, out=np.ones(len(capacity)), where=capacity * policy.capacity > 0
    )
    prices = np.pad(policy.dynamic_price, ((0, 0), (0, 0), (0, 1)), "edge")
    is_added_level = np.arange(prices.shape[2]) >= policy.resolution[:, None].round(6)
    prices[:, is_added_level & (growth > 1)[:, None]] = 0
    return replace(policy, dynamic_price=prices, resolution=policy.resolution * growth, capacity=capacity)
