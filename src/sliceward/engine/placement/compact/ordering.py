"""The order in which the compact placer maps a request's groups: a maximum adjacency ordering."""

from math import inf

from sliceward.engine.placement.workspace import PlacementWorkspace, get_fixed_node
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.scenario.graphs import NOT_PINNED

NO_GROUP = -1
_ORDERED = -1  # in `weight_to_ordered`, marks a group that is in the order


@inline_kernel
def get_link_weight(workspace: PlacementWorkspace, link: int) -> float:
    """Return the cost of one hop: the bandwidth plus 1, so that a link without bandwidth also prefers few hops."""
    return float(workspace.graphs.bandwidth[workspace.first_link + link] + 1)


@inline_kernel
def get_other_end(workspace: PlacementWorkspace, link: int, group: int) -> int:
    ends = workspace.graphs.ends
    return int(ends[workspace.first_link + link, 0] + ends[workspace.first_link + link, 1] - group)


@jit_kernel
def order_groups(workspace: PlacementWorkspace, root: int) -> None:
    """Fill `order`, `back_edges` and `total_weight`.

    `root` is first, unless it is NO_GROUP, and then come the groups with a fixed node. Each next group has the
    greatest weight to the earlier ones. Ties are broken by total weight.
    """
    compact, ends, first_link = workspace.compact, workspace.graphs.ends, workspace.first_link
    to_ordered, total = compact.weight_to_ordered, compact.total_weight
    for group in range(workspace.group_count):
        to_ordered[group], total[group] = 0.0 if get_fixed_node(workspace, group) == NOT_PINNED else inf, 0.0
    for link in range(workspace.link_count):
        for side in range(2):
            total[ends[first_link + link, side]] += get_link_weight(workspace, link)

    for step in range(workspace.group_count):
        best = root if step == 0 and root != NO_GROUP else _find_next_group(workspace)
        compact.order[step], to_ordered[best] = best, _ORDERED
        compact.first_back_edge[step + 1] = compact.first_back_edge[step]
        for link in range(workspace.link_count):
            if ends[first_link + link, 0] == best or ends[first_link + link, 1] == best:
                neighbour = get_other_end(workspace, link, best)
                if to_ordered[neighbour] == _ORDERED:
                    _insert_back_edge(workspace, step, link)
                else:
                    to_ordered[neighbour] += get_link_weight(workspace, link)


@inline_kernel
def _find_next_group(workspace: PlacementWorkspace) -> int:
    to_ordered, total, best = workspace.compact.weight_to_ordered, workspace.compact.total_weight, 0
    for group in range(1, workspace.group_count):
        if (to_ordered[group], total[group]) > (to_ordered[best], total[best]):
            best = group
    return best


@inline_kernel
def _insert_back_edge(workspace: PlacementWorkspace, step: int, link: int) -> None:
    edges, offsets = workspace.compact.back_edges, workspace.compact.first_back_edge
    index, weight = offsets[step + 1], get_link_weight(workspace, link)
    while index > offsets[step] and get_link_weight(workspace, edges[index - 1]) < weight:
        edges[index], index = edges[index - 1], index - 1
    edges[index], offsets[step + 1] = link, offsets[step + 1] + 1
