"""Maps a state to the one with the same residual capacity under the limits that a table was trained for.

For a table of counts, residual capacity is measured in slices of the mean size of those running, on the resource
that admits the fewest. A change to a resource that is not the bottleneck therefore changes no decision.
"""

from dataclasses import dataclass
from math import floor, inf

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector
from sliceward.engine.actions import DecisionType
from sliceward.engine.admission import get_current_request
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import jit_kernel
from sliceward.jit.struct import Struct

_UNASSIGNED = -1
_EPSILON = 1e-9


@dataclass(frozen=True, eq=False)
class Resizing:
    """The limits that a table was trained for, where the scenario's differ. See `TrainedLimits`."""

    capacity: FloatMatrix  # tier x resource type
    scales: FloatVector  # by resource type: the scenario's scaled units per unit of `capacity`
    quota: FloatVector
    nominal_sizes: bool


class TrainedLimits(Struct):
    is_resized: bool  # if not, the other fields are unset
    capacity: FloatVector  # by tier and resource, in the present scenario's scaled units
    quota: FloatVector  # by class; infinite if it had none
    nominal_sizes: bool  # whether the table is a pool's, and counts slices of their class's size


def build_trained_limits(resizing: Resizing | None, can_run: BoolVector | bool = True) -> TrainedLimits:
    """`can_run` is False for a class that is active in none of the table's states."""
    if not resizing:
        return TrainedLimits()
    capacity, quota = (resizing.capacity * resizing.scales).ravel(), np.where(can_run, resizing.quota, 0)
    return TrainedLimits(
        is_resized=True, capacity=capacity, quota=quota, nominal_sizes=resizing.nominal_sizes
    )


@jit_kernel
def map_to_trained_state(state: EngineState, limits: TrainedLimits, bin_count: int) -> None:
    """Rewrite `scratch.key`, of `bin_count` as in `encode_state`, as the equivalent state under `limits`."""
    if bin_count:
        _write_equivalent_shares(state, limits, bin_count)
    else:
        _write_equivalent_counts(state, limits)


@jit_kernel
def _write_equivalent_shares(state: EngineState, limits: TrainedLimits, bin_count: int) -> None:
    """Rewrite the free shares in `scratch.key` for the same demand mix, with the bottleneck equally full.

    Scaling all capacities by one factor changes no share. Other changes give combinations that the table lacks.
    """
    usage, utilization, trained_utilization = state.allocator.aggregate_usage, 0.0, _EPSILON
    for index, capacity in enumerate(limits.capacity):
        utilization = max(utilization, usage[index] / max(state.substrate.aggregate_capacity[index], 1))
        if capacity > 0:
            trained_utilization = max(trained_utilization, usage[index] / capacity)
    for index, capacity in enumerate(limits.capacity):
        residual = max(capacity - usage[index] * utilization / trained_utilization, 0.0)
        bin_index = int(residual / max(capacity, _EPSILON) * bin_count + _EPSILON)
        state.scratch.key[len(state.config.quota) + index] = min(bin_index, bin_count - 1)


@jit_kernel
def _write_equivalent_counts(state: EngineState, limits: TrainedLimits) -> None:
    """Write the equivalent state's count per class into `scratch.key`, keeping the class mix where possible."""
    trained_slots, free_slots = inf, inf
    for index in range(len(limits.capacity)):
        demand = _compute_mean_demand(state, limits, index)
        if demand > 0:
            residual = state.substrate.aggregate_capacity[index] - state.allocator.aggregate_usage[index]
            trained_slots = min(trained_slots, limits.capacity[index] / demand)
            free_slots = min(free_slots, residual / demand)
    total = float(state.slices.count)
    if free_slots < inf:
        free_slots = float(floor(free_slots + _EPSILON))
        total = max(floor(trained_slots + _EPSILON) - free_slots, 0.0)
    _distribute_slices(state, limits, total, max(free_slots, 1.0))
    if limits.nominal_sizes:
        _remove_excess_slices(state, limits)


@jit_kernel
def _get_class_share(state: EngineState, slice_class: int) -> float:
    """Return the class's share of the running slices. An empty network has equal shares."""
    counts, total = state.slices.active_counts, state.slices.count
    return float(counts[slice_class] / total if total else 1 / len(counts))


@jit_kernel
def _compute_mean_demand(state: EngineState, limits: TrainedLimits, index: int) -> float:
    if not limits.nominal_sizes:
        return float(state.allocator.aggregate_usage[index] / max(state.slices.count, 1))
    demand = 0.0
    for slice_class in range(len(state.slices.active_counts)):
        demand += _get_class_share(state, slice_class) * state.config.nominal_demand[slice_class, index]
    return demand


@jit_kernel
def _distribute_slices(state: EngineState, limits: TrainedLimits, total: float, free_slots: float) -> None:
    """A class whose quota binds before capacity keeps its residual quota. The others share the remainder."""
    counts, quota = state.slices.active_counts, state.config.quota
    key, remainder, share_sum = state.scratch.key, total, 0.0
    for slice_class in range(len(state.slices.active_counts)):
        share = _get_class_share(state, slice_class)
        residual_quota = min(float(quota[slice_class] - counts[slice_class]), free_slots)
        count = max(limits.quota[slice_class] - residual_quota, 0.0)
        if count < total * share or (residual_quota < free_slots and count <= total):
            key[slice_class], remainder = int(count), remainder - count
        else:
            key[slice_class], share_sum = _UNASSIGNED, share_sum + share + _EPSILON
    # Rounding the cumulative sum preserves the total.
    cumulative, assigned = 0.0, 0
    for slice_class in range(len(state.slices.active_counts)):
        if key[slice_class] == _UNASSIGNED:
            cumulative += max(remainder, 0.0) * (_get_class_share(state, slice_class) + _EPSILON) / share_sum
            has_quota_left = counts[slice_class] < quota[slice_class]
            max_count = max(limits.quota[slice_class] - has_quota_left, 0.0)
            key[slice_class] = int(min(cumulative + 0.5 - assigned, max_count))
            assigned += key[slice_class]


@jit_kernel
def _remove_excess_slices(state: EngineState, limits: TrainedLimits) -> None:
    """Undo rounding that leaves no capacity for the current request, since a table lacks such states."""
    key, demand = state.scratch.key, state.config.nominal_demand
    for resource in range(len(limits.capacity)):
        requested = 0
        if state.actions.decision_type == DecisionType.REQUEST:
            requested = demand[state.batch.slice_class[get_current_request(state)], resource]
        while True:
            usage, largest_usage, largest_class = requested, 0, 0
            for slice_class in range(len(state.slices.active_counts)):
                class_usage = key[slice_class] * demand[slice_class, resource]
                usage += class_usage
                if class_usage > largest_usage:
                    largest_usage, largest_class = class_usage, slice_class
            if usage <= limits.capacity[resource] * (1 + _EPSILON) or largest_usage == 0:
                break
            key[largest_class] -= 1
