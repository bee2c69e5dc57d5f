"""Link mapping: a path of fewest hops for each link, within its bandwidth and its latency limit."""

from sliceward.engine.batch import ADMITTED, NO_LATENCY_LIMIT, ROUTE
from sliceward.engine.placement.path_search import expand_frontier, start_search
from sliceward.engine.placement.workspace import PlacementWorkspace
from sliceward.engine.resources.allocator import (
    allocate_resource,
    get_residual_capacity,
    has_residual_capacity,
)
from sliceward.engine.resources.substrate import UNREACHABLE, find_arc, get_arcs
from sliceward.jit.decorators import inline_kernel, jit_kernel


@inline_kernel
def sum_adjacent_bandwidth(workspace: PlacementWorkspace, node: int) -> int:
    """Return the total residual bandwidth of the links at `node` that are in service."""
    total = 0
    for arc in get_arcs(workspace.substrate, node):
        total += max(get_residual_capacity(workspace.allocator, workspace.substrate.arc_resource[arc]), 0)
    return total


@inline_kernel
def can_carry_link(workspace: PlacementWorkspace, arc: int, link: int) -> bool:
    """Whether the one-hop path over `arc` meets the bandwidth and the latency limit of `link`."""
    substrate, graphs, row = workspace.substrate, workspace.graphs, workspace.first_link + link
    has_bandwidth = has_residual_capacity(
        workspace.allocator, substrate.arc_resource[arc], graphs.bandwidth[row]
    )
    limit = graphs.max_latency[row]
    return bool(has_bandwidth and (limit == NO_LATENCY_LIMIT or substrate.arc_latency[arc] <= limit))


@jit_kernel
def route_link(workspace: PlacementWorkspace, link: int, max_hops: int) -> int:
    """Allocate a path of fewest hops between the hosts of a link's ends, and return its hop count.

    Return UNREACHABLE if there is none within `max_hops`. Ties go to the lowest latency if the link has a latency
    limit, and else to the first path in node order.
    """
    substrate, graphs, allocator = workspace.substrate, workspace.graphs, workspace.allocator
    search, row = workspace.path_search, workspace.first_link + link
    source, target = workspace.host[graphs.ends[row, 0]], workspace.host[graphs.ends[row, 1]]
    workspace.search_count += 1
    min_hops, max_hops = int(substrate.hops[target, source]), min(max_hops, substrate.max_hops)
    if min_hops == 1:
        arc = find_arc(substrate, source, target)
        if can_carry_link(workspace, arc, link):
            allocate_resource(allocator, substrate.arc_resource[arc], graphs.bandwidth[row], link)
            return 1
    # Iterative deepening: a tight hop limit prunes most nodes, and most paths need no detour.
    for slack in (0, 1, UNREACHABLE):
        hop_limit = min(max(min_hops, 2) + slack, max_hops)
        start_search(search, source, graphs, row)
        while expand_frontier(search, target, hop_limit):
            if search.node_generation[target] == search.generation:
                label = search.label[target]
                while label != 0:
                    allocate_resource(allocator, search.link_resource[label], search.bandwidth, link)
                    label = search.parent[label]
                return search.depth
        if hop_limit == max_hops:
            break
    return UNREACHABLE


@jit_kernel
def route_all_links(workspace: PlacementWorkspace) -> int:
    """Route the links in order, once every group has a host. Return ADMITTED, or ROUTE if one has no path."""
    for link in range(workspace.link_count):
        if route_link(workspace, link, UNREACHABLE) == UNREACHABLE:
            return ROUTE
    return ADMITTED
