"""Placers: each maps a request's groups (its virtual nodes) to distinct nodes, and its links to paths."""

from collections.abc import Callable

from sliceward.engine.batch import ADMITTED
from sliceward.engine.placement.compact.placer import place_compact
from sliceward.engine.placement.first_fit import place_first_fit
from sliceward.engine.placement.node_rank import place_node_rank
from sliceward.engine.placement.workspace import PlacementWorkspace, assign_node
from sliceward.engine.resources.allocator import NO_ALLOCATION, rollback_allocations
from sliceward.jit.decorators import call_function_pointer, compile_function_pointer, inline_kernel
from sliceward.scenario.network import Network
from sliceward.scenario.schema import PlacerName

PLACERS: dict[PlacerName, Callable[[PlacementWorkspace], int]] = {
    "first-fit": place_first_fit,
    "node-rank": place_node_rank,
    "compact": place_compact,
}


def get_placer_address(network: Network, placer: PlacerName) -> int:
    """Return the placer's function pointer, compiling it on first use. A pool needs no placer, and gets 0."""
    return 0 if network.is_pool else compile_function_pointer(PLACERS[placer])


@inline_kernel
def place_request(workspace: PlacementWorkspace) -> int:
    """Place the selected graph, which has passed the precheck.

    Return ADMITTED and leave the allocations tentative, or roll them back and return CAPACITY or ROUTE.
    """
    if workspace.substrate.node_count == 1:
        assign_node(workspace, 0, 0)
        return ADMITTED
    outcome = int(call_function_pointer(workspace.placer_address, (workspace,)))
    if outcome != ADMITTED:
        rollback_allocations(workspace.allocator, NO_ALLOCATION)
    return outcome
