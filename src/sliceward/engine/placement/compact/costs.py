"""The compact placer's score for mapping a group to a node, in bandwidth x hops. Lower is better."""

from math import inf

from sliceward.engine.placement.compact.ordering import get_link_weight, get_other_end
from sliceward.engine.placement.compact.strategy import PACK, SPREAD
from sliceward.engine.placement.routing import can_carry_link
from sliceward.engine.placement.workspace import (
    PlacementWorkspace,
    can_host,
    get_candidate_range,
    get_fixed_node,
    get_node_residual,
)
from sliceward.engine.resources.substrate import find_arc, get_arcs
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.scenario.graphs import NOT_PINNED

UTILIZATION_PENALTY = 0.6  # for taking all of a node's residual capacity, in hops of the request's mean link
FRAGMENTATION_PENALTY = 0.3  # for leaving capacity for one reference demand fewer, relative to the above
_DETOUR_PENALTY = 300  # replaces UTILIZATION_PENALTY where packing outweighs hops
_EMPTY_NODE_WEIGHT = 0.5  # this and the next: in the packing penalty, where the largest node has size 1
_NODE_INDEX_WEIGHT = 0.1
_MAX_SLACK_UTILIZATION = 0.2  # links have slack below this utilization, relative to that of the nodes
_HALF_PENALTY_DEGREE = 4  # the node degree at which the degree penalty is half of the utilization penalty
_MIN_MEAN_WEIGHT = 1e9  # in scaled units; keeps the penalties positive for a request without bandwidth


@jit_kernel
def compute_group_costs(workspace: PlacementWorkspace) -> None:
    """Fill `excess_cost` and the penalty settings, after `order_groups`."""
    compact, graphs, tier_cost = workspace.compact, workspace.graphs, workspace.substrate.tier_cost
    weight_sum = 0.0
    for group in range(workspace.group_count):
        weight_sum += compact.total_weight[group]
        row, min_cost = workspace.first_group + group, inf
        for tier in range(len(tier_cost)):
            cost = 0.0
            for resource in range(workspace.substrate.resource_type_count):
                cost += graphs.demand[row, resource] * tier_cost[tier, resource]
            compact.excess_cost[group, tier] = cost
            if graphs.tier[row] < 0 or graphs.tier[row] == tier:
                min_cost = min(min_cost, cost)
        for tier in range(len(tier_cost)):
            compact.excess_cost[group, tier] -= min_cost
    _configure_penalties(workspace, max(weight_sum / max(2 * workspace.link_count, 1), _MIN_MEAN_WEIGHT))


@inline_kernel
def _configure_penalties(workspace: PlacementWorkspace, mean_weight: float) -> None:
    """Set `is_packed`, `penalty_scale` and `allows_detours`."""
    compact, has_links = workspace.compact, workspace.link_count > 0
    compact.allows_detours = False
    for group in range(workspace.group_count):
        strategy = compact.tier_strategy[workspace.graphs.tier[workspace.first_group + group] + 1]
        has_slack = strategy != SPREAD and (not has_links or _has_link_slack(workspace))
        compact.is_packed[group] = strategy == PACK or has_slack
        compact.penalty_scale[group] = UTILIZATION_PENALTY * mean_weight
        if strategy == PACK and has_slack and has_links:
            detour_scale = min(_DETOUR_PENALTY * mean_weight, compact.max_detour_cost)
            if detour_scale > mean_weight:
                compact.penalty_scale[group], compact.allows_detours = detour_scale, True


@jit_kernel
def _has_link_slack(workspace: PlacementWorkspace) -> bool:
    """Whether all links together are much less utilized than the most utilized resource type of any tier."""
    usage, capacity = workspace.allocator.aggregate_usage, workspace.substrate.aggregate_capacity
    links, node_utilization = len(usage) - 1, 0.0
    for aggregate in range(links):
        node_utilization = max(node_utilization, usage[aggregate] / max(capacity[aggregate], 1))
    return bool(usage[links] < _MAX_SLACK_UTILIZATION * node_utilization * capacity[links])


@inline_kernel
def get_excess_cost(workspace: PlacementWorkspace, group: int, node: int) -> float:
    return float(workspace.compact.excess_cost[group, workspace.substrate.node_tier[node]])


@inline_kernel
def compute_penalty(workspace: PlacementWorkspace, group: int, node: int) -> float:
    if workspace.compact.is_packed[group]:
        return float(workspace.compact.penalty_scale[group] * _compute_packing_penalty(workspace, node))
    return float(workspace.compact.penalty_scale[group] * _compute_spreading_penalty(workspace, group, node))


@inline_kernel
def _compute_packing_penalty(workspace: PlacementWorkspace, node: int) -> float:
    """Return a rank from 0 to 1 that prefers small nodes, nodes in use, and then low indices.

    Unlike best fit, this order hardly changes with the load, so the nodes at its end drain completely.
    """
    substrate, type_count = workspace.substrate, workspace.substrate.resource_type_count
    size, is_empty = 0.0, True
    for resource in range(type_count):
        capacity = substrate.capacity[node * type_count + resource]
        size += capacity / substrate.max_node_capacity[resource] / type_count
        is_empty &= get_node_residual(workspace, node, resource) == capacity
    rank = size + _EMPTY_NODE_WEIGHT * is_empty + _NODE_INDEX_WEIGHT * node / substrate.node_count
    return float(rank / (1 + _EMPTY_NODE_WEIGHT + _NODE_INDEX_WEIGHT))


@inline_kernel
def _compute_spreading_penalty(workspace: PlacementWorkspace, group: int, node: int) -> float:
    """Return the maximum over resource types of demand / residual, plus any FRAGMENTATION_PENALTY."""
    share, is_fragmenting = 0.0, False
    for resource in range(workspace.substrate.resource_type_count):
        demand = workspace.graphs.demand[workspace.first_group + group, resource]
        residual = get_node_residual(workspace, node, resource)
        reference = workspace.compact.reference_demand[workspace.substrate.node_tier[node], resource]
        share = max(share, demand / max(residual, 1))
        is_fragmenting |= demand < reference and residual % reference < demand
    return share + is_fragmenting * FRAGMENTATION_PENALTY


@inline_kernel
def score_node(workspace: PlacementWorkspace, group: int, node: int) -> float:
    """Return the score without routing costs, or infinity if `node` cannot host `group`."""
    if not can_host(workspace, group, node):
        return inf
    return get_excess_cost(workspace, group, node) + compute_penalty(workspace, group, node)


@inline_kernel
def compute_start_scores(workspace: PlacementWorkspace, root: int) -> None:
    """Fill `start_score` with `score_node`, plus the weighted distances to the fixed nodes if there are pins.

    A spread request of at most one link adds a degree penalty, which saves high-degree nodes for larger requests.
    """
    compact, substrate, candidates = (
        workspace.compact,
        workspace.substrate,
        get_candidate_range(workspace, root),
    )
    has_degree_penalty = workspace.link_count <= 1 and not compact.is_packed[root]
    for member in candidates:
        node = substrate.members[member]
        score = score_node(workspace, root, node)
        if has_degree_penalty:
            degree = len(get_arcs(substrate, node))
            score += compact.penalty_scale[root] * degree / (degree + _HALF_PENALTY_DEGREE)
        compact.start_score[member] = score
    for group in range(workspace.group_count if workspace.graphs.has_pins else 0):
        fixed_node = get_fixed_node(workspace, group)
        if fixed_node != NOT_PINNED:
            for member in candidates:
                hops = substrate.hops[fixed_node, substrate.members[member]]
                compact.start_score[member] += compact.total_weight[group] * hops


@inline_kernel
def estimate_score(workspace: PlacementWorkspace, step: int, node: int) -> float:
    """Return a lower bound on the score with routing costs, for a node on the frontier of `compact.search`."""
    compact, substrate = workspace.compact, workspace.substrate
    group, first = compact.order[step], compact.first_back_edge[step]
    if not can_host(workspace, group, node):
        return inf
    cost = get_excess_cost(workspace, group, node)
    cost += (compact.search.depth - 1) * get_link_weight(workspace, compact.back_edges[first])
    for index in range(first + 1, compact.first_back_edge[step + 1]):
        link = compact.back_edges[index]
        host = workspace.host[get_other_end(workspace, link, group)]
        hops = substrate.hops[host, node]
        min_hops = float(hops) if hops <= substrate.max_hops else inf
        if hops == 1 and not can_carry_link(workspace, find_arc(substrate, host, node), link):
            min_hops = 2.0
        cost += (min_hops - 1) * get_link_weight(workspace, link)
    return cost + compute_penalty(workspace, group, node)
