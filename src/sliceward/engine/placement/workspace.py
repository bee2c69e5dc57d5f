"""The scratch state of a placement, and the node mapping operations that all placers share."""

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.batch import GraphArrays
from sliceward.engine.placement.compact.state import CompactState, create_compact_state, resize_compact_state
from sliceward.engine.placement.path_search import PathSearch, create_path_search
from sliceward.engine.resources.allocator import (
    ResourceAllocator,
    allocate_resource,
    get_residual_capacity,
    has_residual_capacity,
)
from sliceward.engine.resources.substrate import Substrate, get_tier_members
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import NOT_PINNED


class PlacementWorkspace(Struct):
    """Groups and links are indexed within the request. Add `first_group` or `first_link` for a row of `graphs`."""

    substrate: Substrate
    allocator: ResourceAllocator
    graphs: GraphArrays
    placer_address: int

    first_group: int
    group_count: int
    first_link: int
    link_count: int
    site: int

    host: IntVector  # by group
    generation: int  # identifies the current node mapping, so that a reset clears no array
    node_generation: IntVector  # by node: equals `generation` if the node hosts a group of the request
    node_score: FloatVector  # by node, for the placer's own use

    path_search: PathSearch
    search_count: int  # all calls of `route_link`, as a deterministic measure of work

    compact: CompactState


def create_workspace(
    scenario: Scenario, substrate: Substrate, allocator: ResourceAllocator
) -> PlacementWorkspace:
    """Return a workspace without buffers. Call `resize_workspace` before placing a request."""
    compact = create_compact_state(scenario)
    return PlacementWorkspace(substrate=substrate, allocator=allocator, compact=compact)


def resize_workspace(workspace: PlacementWorkspace, graphs: GraphArrays) -> None:
    """Select the graph table, and allocate buffers for its largest graph."""
    workspace.graphs, workspace.host = graphs, np.zeros(graphs.max_group_count, np.int64)
    workspace.node_generation = np.zeros(workspace.substrate.node_count, np.int64)
    workspace.node_score = np.zeros(workspace.substrate.node_count)
    workspace.path_search = create_path_search(workspace.substrate, workspace.allocator, graphs)
    resize_compact_state(workspace.compact, workspace.substrate, graphs)
    workspace.compact.search = create_path_search(workspace.substrate, workspace.allocator, graphs)


@inline_kernel
def select_graph(workspace: PlacementWorkspace, graph: int, site: int) -> None:
    graphs, workspace.site = workspace.graphs, site
    workspace.first_group, workspace.first_link = graphs.first_group[graph], graphs.first_link[graph]
    workspace.group_count = graphs.first_group[graph + 1] - graphs.first_group[graph]
    workspace.link_count = graphs.first_link[graph + 1] - graphs.first_link[graph]


@inline_kernel
def get_fixed_node(workspace: PlacementWorkspace, group: int) -> int:
    """Return the only node that may host `group`, which is the site or its pinned node, or else NOT_PINNED."""
    row = workspace.first_group + group
    return workspace.site if workspace.graphs.at_site[row] else int(workspace.graphs.node[row])


@inline_kernel
def get_candidate_range(workspace: PlacementWorkspace, group: int) -> range:
    """Return the indices in `substrate.members` of the nodes that the group's site, pin or tier allows."""
    node = get_fixed_node(workspace, group)
    if node != NOT_PINNED:
        return range(node, node + 1)
    return get_tier_members(workspace.substrate, workspace.graphs.tier[workspace.first_group + group])


@inline_kernel
def get_node_residual(workspace: PlacementWorkspace, node: int, resource: int) -> int:
    """Return a node's residual capacity of one resource type."""
    resource_index = node * workspace.substrate.resource_type_count + resource
    return get_residual_capacity(workspace.allocator, resource_index)


@inline_kernel
def has_capacity(workspace: PlacementWorkspace, group: int, node: int) -> bool:
    """Whether `node` is of the group's tier, and its residual capacity covers the group's demand."""
    substrate, graphs, row = workspace.substrate, workspace.graphs, workspace.first_group + group
    if graphs.tier[row] >= 0 and graphs.tier[row] != substrate.node_tier[node]:
        return False
    for resource in range(substrate.resource_type_count):
        index = node * substrate.resource_type_count + resource
        if not has_residual_capacity(workspace.allocator, index, graphs.demand[row, resource]):
            return False
    return True


@inline_kernel
def can_host(workspace: PlacementWorkspace, group: int, node: int) -> bool:
    """Whether `node` is allowed and has capacity for `group`, and no other group is mapped or pinned to it."""
    if workspace.node_generation[node] == workspace.generation or not has_capacity(workspace, group, node):
        return False
    if workspace.graphs.has_pins:
        for other in range(workspace.group_count):
            if workspace.graphs.node[workspace.first_group + other] == node:
                return other == group
        if workspace.graphs.node[workspace.first_group + group] != NOT_PINNED:
            return False
    if workspace.graphs.at_site[workspace.first_group + group]:
        return node == workspace.site
    # A forwarding-only node has zero capacity, which a group with zero demand would still fit.
    return bool(workspace.substrate.is_host[node])


@jit_kernel
def has_capacity_for_each_group(workspace: PlacementWorkspace) -> bool:
    """A necessary condition for a placement, which on a pool is also sufficient."""
    for group in range(workspace.group_count):
        for member in get_candidate_range(workspace, group):
            if has_capacity(workspace, group, workspace.substrate.members[member]):
                break
        else:
            return False
    return workspace.group_count <= workspace.substrate.node_count


@inline_kernel
def reset_node_mapping(workspace: PlacementWorkspace) -> None:
    """Mark all nodes as unused by the request. This rolls back no allocation."""
    workspace.generation += 1


@inline_kernel
def assign_node(workspace: PlacementWorkspace, group: int, node: int) -> None:
    """Map `group` to `node`, and allocate its demand tentatively. The caller has checked `can_host`."""
    type_count = workspace.substrate.resource_type_count
    for resource in range(type_count):
        demand = workspace.graphs.demand[workspace.first_group + group, resource]
        allocate_resource(workspace.allocator, node * type_count + resource, demand, group)
    workspace.host[group], workspace.node_generation[node] = node, workspace.generation
