"""Two-stage embedding: map each group to its candidate of highest `node_score`, then route the links."""

from sliceward.engine.batch import ADMITTED, CAPACITY
from sliceward.engine.placement.path_search import NO_NODE
from sliceward.engine.placement.routing import route_all_links
from sliceward.engine.placement.workspace import (
    PlacementWorkspace,
    assign_node,
    can_host,
    get_candidate_range,
    reset_node_mapping,
)
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.engine.resources.substrate import UNREACHABLE
from sliceward.jit.decorators import inline_kernel, jit_kernel


@jit_kernel
def embed_by_score(workspace: PlacementWorkspace) -> int:
    """Return ADMITTED, CAPACITY or ROUTE. Scores ignore reachability, so a failure is retried in each component."""
    outcome = route_all_links(workspace) if assign_by_score(workspace, NO_NODE) else CAPACITY
    if outcome != ADMITTED and workspace.link_count > 0:
        for root in workspace.substrate.component_roots:
            rollback_allocations(workspace.allocator, NO_ALLOCATION)
            if assign_by_score(workspace, root) and route_all_links(workspace) == ADMITTED:
                return ADMITTED
    return outcome


@jit_kernel
def assign_by_score(workspace: PlacementWorkspace, component_root: int) -> bool:
    """Map the groups in order, and return whether each found a host. Ties go to the first node.

    Unless `component_root` is NO_NODE, the groups that have a link stay in that node's connected component.
    """
    reset_node_mapping(workspace)
    for group in range(workspace.group_count):
        best_node, best_score = NO_NODE, -1.0
        is_restricted = component_root != NO_NODE and _has_link(workspace, group)
        for member in get_candidate_range(workspace, group):
            node = workspace.substrate.members[member]
            if is_restricted and workspace.substrate.hops[component_root, node] == UNREACHABLE:
                continue
            if workspace.node_score[node] > best_score and can_host(workspace, group, node):
                best_node, best_score = node, workspace.node_score[node]
        if best_node == NO_NODE:
            return False
        assign_node(workspace, group, best_node)
    return True


@inline_kernel
def _has_link(workspace: PlacementWorkspace, group: int) -> bool:
    for row in range(workspace.first_link, workspace.first_link + workspace.link_count):
        if workspace.graphs.ends[row, 0] == group or workspace.graphs.ends[row, 1] == group:
            return True
    return False
