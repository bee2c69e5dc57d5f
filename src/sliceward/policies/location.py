"""Where a request would run: its site, and the tightest resources of its tentative placement.

An allocation's tightness is its share of what the resource has left for it: 1 if no other of its size would fit,
1/2 if one would, and so on. Unlike utilization, it resolves the last few slices of a resource of any capacity.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import FloatMatrix
from sliceward.engine.actions import DecisionType
from sliceward.engine.admission import get_current_request
from sliceward.engine.resources.allocator import NO_ALLOCATION, ResourceAllocator, get_residual_capacity
from sliceward.engine.state import EngineState
from sliceward.errors import InputError
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.scenario import Scenario
from sliceward.scenario.trace import NO_SITE

# The entries that follow the site's.
_PLACEMENT_ENTRIES = ("node.used", "node.tightness", "link.used", "link.tightness", "hops")
_NODE_USED, _NODE_TIGHTNESS, _LINK_USED, _LINK_TIGHTNESS, _HOPS = range(len(_PLACEMENT_ENTRIES))


def has_location(scenario: Scenario, decision_type: DecisionType) -> bool:
    """Whether each decision is on one request, and some requests are bound to a node by a site or a pin."""
    is_bound = any(graph.needs_site or graph.pinned_nodes for graph in scenario.graphs)
    return is_bound and decision_type == DecisionType.REQUEST and not scenario.network.is_pool


def compute_site_rates(scenario: Scenario) -> FloatMatrix:
    """Return node x class: the arrival rate at that site, relative to the class's highest at any site.

    It describes a site in as many entries on 10,000 nodes as on 10, and similar sites share what is learned.
    """
    rates = np.zeros((len(scenario.network.nodes), len(scenario.classes)))
    if not scenario.trace:
        for slice_class, sites in enumerate(scenario.sites):
            np.add.at(rates[:, slice_class], sites, scenario.site_shares[slice_class])
    elif (rows := scenario.training_trace) and rows.site is not None:
        has_site = rows.site != NO_SITE
        np.add.at(rates, (rows.site[has_site], rows.slice_class[has_site]), 1)
    return np.divide(rates, rates.max(axis=0), out=rates, where=rates > 0)


def compute_location_scales(scenario: Scenario) -> dict[str, float]:
    """Return the name of each entry of `read_location_entry`, and the value that it shows as 1."""
    link_count = max(len(graph.routed_links) for graph in scenario.graphs)
    long_path_hops = math.sqrt(len(scenario.network.nodes))  # about the diameter of a planar mesh
    names = [*(f"site.{name}" for name in scenario.classes), *_PLACEMENT_ENTRIES]
    return dict.fromkeys(names, 1.0) | {"hops": max(link_count, 1) * long_path_hops}


def require_same_nodes(trained_nodes: NDArray[Any], scenario: Scenario) -> None:
    """Raise an InputError unless the ids `trained_nodes` are those of the scenario's nodes, in order."""
    before, after = list(map(str, trained_nodes.ravel())), list(scenario.network.nodes)
    if before == after:
        return
    if sorted(before) == sorted(after):
        raise InputError(
            "it was trained for these nodes in another order; restore that order, or train it again"
        )
    if missing := set(before) - set(after):
        raise InputError(
            f"it was trained with the node {min(missing)!r}, which the scenario lacks; train it again"
        )
    added = min(set(after) - set(before), default=after[-1])
    raise InputError(f"it was trained without the scenario's node {added!r}; train it again")


@inline_kernel
def compute_tightness(allocator: ResourceAllocator, record: int) -> float:
    amount = allocator.amount[record]
    return float(amount / max(get_residual_capacity(allocator, allocator.resource_index[record]) + amount, 1))


@jit_kernel
def find_tightest_allocation(allocator: ResourceAllocator, start: int, stop: int) -> int:
    """Return the tightest tentative allocation of a resource index in `range(start, stop)`, or NO_ALLOCATION.

    Ties go to the lowest index, so that the order in which a placer allocates does not matter.
    """
    tightest, max_rank, record = NO_ALLOCATION, (-1.0, 0), allocator.tentative_head
    while record != NO_ALLOCATION:
        if start <= allocator.resource_index[record] < stop:
            rank = (compute_tightness(allocator, record), -allocator.resource_index[record])
            if rank > max_rank:
                tightest, max_rank = record, rank
        record = allocator.next[record]
    return tightest


@inline_kernel
def find_bottleneck(state: EngineState) -> int:
    """Return the tightest tentative allocation of all, or NO_ALLOCATION."""
    return find_tightest_allocation(state.allocator, 0, len(state.substrate.capacity))


@jit_kernel
def read_location_entry(state: EngineState, site_rates: FloatMatrix, index: int) -> float:
    """Return an entry for the current request. `can_admit` must have left its placement, if it has one, tentative."""
    if index < site_rates.shape[1]:
        site = state.batch.site[get_current_request(state)]
        return 0.0 if site == NO_SITE else float(site_rates[site, index])
    allocator, substrate, entry = state.allocator, state.substrate, index - site_rates.shape[1]
    if entry == _HOPS:
        return float(_count_tentative_hops(state))
    if allocator.tentative_head == NO_ALLOCATION:
        return 1.0  # a request without a placement sees a full network
    if entry in (_NODE_USED, _NODE_TIGHTNESS):
        record = find_tightest_allocation(allocator, 0, substrate.first_link_resource)
    else:
        record = find_tightest_allocation(allocator, substrate.first_link_resource, len(substrate.capacity))
    if record == NO_ALLOCATION:
        return 0.0
    if entry in (_NODE_TIGHTNESS, _LINK_TIGHTNESS):
        return compute_tightness(allocator, record)
    resource = allocator.resource_index[record]
    capacity = substrate.capacity[resource]
    return float((capacity - get_residual_capacity(allocator, resource)) / max(capacity, 1))


@inline_kernel
def _count_tentative_hops(state: EngineState) -> int:
    allocator, hop_count, record = state.allocator, 0, state.allocator.tentative_head
    while record != NO_ALLOCATION:
        hop_count += allocator.resource_index[record] >= state.substrate.first_link_resource
        record = allocator.next[record]
    return hop_count
