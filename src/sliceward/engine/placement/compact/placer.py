"""The compact placer's search: from each start node, place the groups greedily, and keep the cheapest result."""

from math import inf

from sliceward.engine.batch import ADMITTED, CAPACITY
from sliceward.engine.placement.compact import costs
from sliceward.engine.placement.compact.ordering import NO_GROUP, get_link_weight, get_other_end, order_groups
from sliceward.engine.placement.first_fit import clear_node_scores, place_first_fit
from sliceward.engine.placement.path_search import NO_NODE, expand_frontier, start_search
from sliceward.engine.placement.routing import route_link, sum_adjacent_bandwidth
from sliceward.engine.placement.two_stage import assign_by_score
from sliceward.engine.placement.workspace import (
    PlacementWorkspace,
    assign_node,
    get_candidate_range,
    get_fixed_node,
    reset_node_mapping,
)
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.engine.resources.substrate import UNREACHABLE
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.scenario.graphs import NOT_PINNED

_MAX_ROUTED_CANDIDATES = 4  # per group; beyond that, another start is more likely to lower the cost
_FULL_SEARCH_LINK_COUNT = 25  # a request with this many links uses all its starts, even after a feasible one


def place_compact(workspace: PlacementWorkspace) -> int:
    """Try up to `max_starts` start nodes over the root groups. If none is feasible, fall back to first fit."""
    compact = workspace.compact
    order_groups(workspace, NO_GROUP)
    costs.compute_group_costs(workspace)
    compact.best_cost, compact.remaining_starts, best_root = inf, compact.max_starts, NO_GROUP
    compact.is_finished, root_count = False, _select_root_groups(workspace)
    if root_count == 1 and get_fixed_node(workspace, compact.order[0]) != NOT_PINNED:
        compact.remaining_starts = 1
    for index in range(root_count):
        if index:
            order_groups(workspace, compact.root_groups[index])
        if _try_starts(workspace):
            best_root = compact.root_groups[index]
        if compact.is_finished:
            return ADMITTED
        if best_root == NO_GROUP:
            clear_node_scores(workspace)
            if not assign_by_score(workspace, NO_NODE):
                return CAPACITY
        rollback_allocations(workspace.allocator, NO_ALLOCATION)
        if compact.remaining_starts <= 0:
            break
    if best_root == NO_GROUP:
        return place_first_fit(workspace)
    if compact.order[0] != best_root:
        order_groups(workspace, best_root)
    for step in range(workspace.group_count):
        _place_and_route(workspace, step, compact.best_host[compact.order[step]], inf)
    return ADMITTED


@inline_kernel
def _select_root_groups(workspace: PlacementWorkspace) -> int:
    """Fill `root_groups` with the first group in `order` and the next one without a fixed node. Return their count.

    A request whose only fixed node is its site needs no second root. With pins, it lets the search start between them.
    """
    compact, graphs = workspace.compact, workspace.graphs
    compact.root_groups[0] = compact.order[0]
    needs_second_root = not graphs.at_site[workspace.first_group + compact.order[0]]
    for step in range(1, workspace.group_count):
        if get_fixed_node(workspace, compact.order[step]) != NOT_PINNED:
            needs_second_root = True
        elif needs_second_root:
            compact.root_groups[1] = compact.order[step]
            return 2
    return 1


@jit_kernel
def _try_starts(workspace: PlacementWorkspace) -> bool:
    """Try the root group's candidates by ascending score, and return whether one lowered `best_cost`.

    A best placement ends the search, and its allocations stay tentative, if it is the last or has zero excess cost.
    """
    compact, root, has_improved = workspace.compact, workspace.compact.order[0], False
    reset_node_mapping(workspace)
    costs.compute_start_scores(workspace, root)
    while compact.remaining_starts > 0:
        start = _pop_best_start(workspace, root)
        if start == NO_NODE:
            break
        compact.remaining_starts -= 1
        cost = _place_from_start(workspace, start, compact.best_cost)
        if cost < compact.best_cost:
            if compact.allows_detours:  # the first start packs best, and another would only save hops
                compact.remaining_starts = 0
            elif compact.best_cost == inf:
                # The more links a request has, the more the costs of its starts differ.
                extra_starts = 1 + compact.max_starts * workspace.link_count // _FULL_SEARCH_LINK_COUNT
                compact.remaining_starts = min(compact.remaining_starts, extra_starts)
            compact.best_cost, has_improved = cost, True
            compact.is_finished = cost == 0 or compact.remaining_starts == 0
            if compact.is_finished:
                break
            for group in range(workspace.group_count):
                compact.best_host[group] = workspace.host[group]
        rollback_allocations(workspace.allocator, NO_ALLOCATION)
    return has_improved


@jit_kernel
def _pop_best_start(workspace: PlacementWorkspace, root: int) -> int:
    """Return the untried node of lowest `start_score` that has the bandwidth for group `root`, or NO_NODE."""
    scores, members = workspace.compact.start_score, workspace.substrate.members
    while True:
        best, best_score = NO_NODE, inf
        for member in get_candidate_range(workspace, root):
            if scores[member] < best_score:
                best, best_score = member, scores[member]
        if best == NO_NODE:
            return NO_NODE
        scores[best] = inf
        if _has_bandwidth(workspace, root, members[best]):
            return int(members[best])


@jit_kernel
def _place_from_start(workspace: PlacementWorkspace, start: int, budget: float) -> float:
    """Place the groups in order, the first on node `start`, and return the excess cost.

    Return infinity if a group cannot be placed, or if the cost reaches `budget` before the last one.
    """
    reset_node_mapping(workspace)
    cost = _place_and_route(workspace, 0, start, inf)
    for step in range(1, workspace.group_count):
        if cost >= budget:
            return inf
        if workspace.compact.first_back_edge[step] == workspace.compact.first_back_edge[step + 1]:
            cost += _place_unconnected_group(workspace, step)
        else:
            cost += _place_connected_group(workspace, step, budget - cost)
    return cost


@jit_kernel
def _place_and_route(workspace: PlacementWorkspace, step: int, node: int, budget: float) -> float:
    """Map a step's group to `node`, route its back edges, and return the excess cost.

    Return infinity if a back edge has no path within `budget`.
    """
    compact = workspace.compact
    assign_node(workspace, compact.order[step], node)
    cost = costs.get_excess_cost(workspace, compact.order[step], node)
    for index in range(compact.first_back_edge[step], compact.first_back_edge[step + 1]):
        link, weight = compact.back_edges[index], get_link_weight(workspace, compact.back_edges[index])
        hops = route_link(workspace, link, int(min((budget - cost) / weight + 1, UNREACHABLE)))
        if hops == UNREACHABLE:
            return inf
        cost += (hops - 1) * weight
    return cost


@jit_kernel
def _place_unconnected_group(workspace: PlacementWorkspace, step: int) -> float:
    """Map a group without back edges to its candidate of lowest score. Return the excess cost, or infinity."""
    group, best_node, best_score = workspace.compact.order[step], NO_NODE, inf
    for member in get_candidate_range(workspace, group):
        node = workspace.substrate.members[member]
        score = costs.score_node(workspace, group, node)
        if score < best_score and _has_bandwidth(workspace, group, node):
            best_node, best_score = node, score
    return inf if best_node == NO_NODE else _place_and_route(workspace, step, best_node, inf)


@jit_kernel
def _place_connected_group(workspace: PlacementWorkspace, step: int, budget: float) -> float:
    """Map a group near the other end of its heaviest back edge. Return the excess cost, or infinity.

    Candidates are routed by ascending lower bound, until one attains its bound or the limit on candidates is reached.
    """
    compact, savepoint = workspace.compact, workspace.allocator.tentative_head
    group, link = compact.order[step], compact.back_edges[compact.first_back_edge[step]]
    source = workspace.host[get_other_end(workspace, link, group)]
    start_search(compact.search, source, workspace.graphs, workspace.first_link + link)
    best_score = budget + compact.penalty_scale[group] * (1 + costs.FRAGMENTATION_PENALTY)
    best_node, routed_count = NO_NODE, 0
    while routed_count < _MAX_ROUTED_CANDIDATES:
        node = _find_best_candidate(workspace, step, get_link_weight(workspace, link), best_score)
        if node == NO_NODE:
            break
        lower_bound, workspace.node_score[node] = workspace.node_score[node], inf
        if not _has_bandwidth(workspace, group, node):
            continue
        routed_count += 1
        penalty = costs.compute_penalty(workspace, group, node)
        cost = _place_and_route(workspace, step, node, best_score - penalty)
        if cost + penalty <= lower_bound:
            return cost
        rollback_allocations(workspace.allocator, savepoint)
        workspace.node_generation[node] = 0
        if cost + penalty < best_score:
            best_node, best_score = node, cost + penalty
    return inf if best_node == NO_NODE else _place_and_route(workspace, step, best_node, inf)


@inline_kernel
def _find_best_candidate(workspace: PlacementWorkspace, step: int, hop_cost: float, cutoff: float) -> int:
    """Return the untried node of lowest estimated score under `cutoff`, or NO_NODE.

    The search expands only while a node one hop further could have a lower estimate.
    """
    search, scores, best_node, first_label = workspace.compact.search, workspace.node_score, NO_NODE, 1
    while True:
        for label in range(first_label, search.label_count):
            if scores[search.node[label]] < cutoff:
                best_node, cutoff = search.node[label], scores[search.node[label]]
        first_label, max_hops = search.label_count, workspace.substrate.max_hops
        if search.depth * hop_cost >= cutoff or not expand_frontier(search, NO_NODE, max_hops):
            return best_node
        for label in range(first_label, search.label_count):
            scores[search.node[label]] = costs.estimate_score(workspace, step, search.node[label])


@inline_kernel
def _has_bandwidth(workspace: PlacementWorkspace, group: int, node: int) -> bool:
    """Whether the links at `node` together can carry the group's. `link_count` offsets the 1 in each weight."""
    available = sum_adjacent_bandwidth(workspace, node) + workspace.link_count
    return bool(available >= workspace.compact.total_weight[group] * (1 - 1e-12))
