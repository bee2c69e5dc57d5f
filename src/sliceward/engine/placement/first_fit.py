"""The `first-fit` placer: each group goes to the first node that can host it."""

from sliceward.engine.placement.two_stage import embed_by_score
from sliceward.engine.placement.workspace import PlacementWorkspace
from sliceward.jit.decorators import inline_kernel, shared_kernel


@shared_kernel
def place_first_fit(workspace: PlacementWorkspace) -> int:
    clear_node_scores(workspace)
    return embed_by_score(workspace)


@inline_kernel
def clear_node_scores(workspace: PlacementWorkspace) -> None:
    """With equal scores, `assign_by_score` is first fit."""
    for node in range(workspace.substrate.node_count):
        workspace.node_score[node] = 0.0
