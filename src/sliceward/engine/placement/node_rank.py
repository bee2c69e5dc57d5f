"""The `node-rank` placer: each group goes to the node of highest rank that can host it.

    rank(node) = adjacent residual bandwidth * sum over resource types of (residual capacity / largest node capacity)

Dividing by the largest capacity makes the rank independent of each resource type's unit.
"""

from sliceward.engine.placement.routing import sum_adjacent_bandwidth
from sliceward.engine.placement.two_stage import embed_by_score
from sliceward.engine.placement.workspace import PlacementWorkspace, get_node_residual


def place_node_rank(workspace: PlacementWorkspace) -> int:
    for node in range(workspace.substrate.node_count):
        total = 0.0
        for resource, max_capacity in enumerate(workspace.substrate.max_node_capacity):
            total += get_node_residual(workspace, node, resource) / max_capacity
        workspace.node_score[node] = total * sum_adjacent_bandwidth(workspace, node)
    return embed_by_score(workspace)
