"""The compact placer's buffers, which `PlacementWorkspace` holds."""

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.engine.accounting import compute_class_profits
from sliceward.engine.batch import GraphArrays
from sliceward.engine.placement.compact.strategy import get_packing_strategy
from sliceward.engine.placement.path_search import PathSearch
from sliceward.engine.resources.substrate import Substrate
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import ANY_TIER
from sliceward.scenario.quantities import quantize_amount


class CompactState(Struct):
    """Each step places one group. Its back edges are the links to the groups of earlier steps."""

    max_starts: int  # admission.effort
    reference_demand: IntMatrix  # tier x resource type: the largest group demand of the most profitable class
    tier_strategy: IntVector  # this and the next: a PackingStrategy
    max_detour_cost: float

    order: IntVector  # by step: its group
    first_back_edge: IntVector  # by step: an offset into `back_edges`
    back_edges: IntVector  # links; within a step, by descending weight
    total_weight: FloatVector  # by group: of all its links
    weight_to_ordered: FloatVector  # by group: of its links to the groups already in `order`

    excess_cost: FloatMatrix  # group x tier
    is_packed: BoolVector  # by group
    penalty_scale: FloatVector  # by group
    allows_detours: bool  # whether the packing penalty of some group outweighs hops

    root_groups: IntVector  # the groups to place first, in the order in which they are tried
    start_score: FloatVector  # by index in `substrate.members`
    remaining_starts: int
    best_cost: float
    is_finished: bool  # the search has ended, and its best placement is still tentative
    best_host: IntVector  # by group
    search: PathSearch  # enumerates candidate nodes by distance, while the workspace's search routes to them


def create_compact_state(scenario: Scenario) -> CompactState:
    table, network = scenario.graph_table, scenario.network
    best_class = int(np.argmax(compute_class_profits(scenario)))
    groups, tiers = slice(*table.first_group[best_class : best_class + 2]), np.arange(len(network.tiers))
    is_allowed = (table.tier[groups] == ANY_TIER) | (table.tier[groups] == tiers[:, None])
    demand = (is_allowed[:, :, None] * table.demand[groups]).max(axis=1)
    strategy = get_packing_strategy(scenario)
    return CompactState(
        reference_demand=quantize_amount(demand, network.scales[:-1]),
        tier_strategy=strategy.by_tier,
        max_detour_cost=strategy.max_detour_cost,
    )


def resize_compact_state(compact: CompactState, substrate: Substrate, graphs: GraphArrays) -> None:
    for name in ("order", "first_back_edge", "total_weight", "weight_to_ordered", "root_groups", "best_host"):
        setattr(compact, name, np.zeros(graphs.max_group_count + 1))
    compact.is_packed = np.zeros(graphs.max_group_count, bool)
    compact.penalty_scale = np.zeros(graphs.max_group_count)
    compact.back_edges = np.zeros(graphs.max_link_count, np.int64)
    compact.excess_cost = np.zeros((graphs.max_group_count, len(substrate.tier_cost)))
    compact.start_score = np.zeros(len(substrate.members))
