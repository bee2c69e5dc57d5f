"""A policy that admits a request if its profit covers its opportunity cost in the exact solution of a pool.

With relative values h, the opportunity cost of class c in state s is h(s) - h(s + one slice of c). The solution
has only slices of their class's nominal demand. A request or slice of another demand counts as the number of
nominal slices that take the same share of the pool. `stated_durations` converts the cost to a known interval's.
"""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, Self

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.engine.accounting import (
    compute_min_cost_profit,
    get_expected_duration,
    get_start,
    is_duration_known,
)
from sliceward.engine.actions import DecisionType
from sliceward.engine.resources.timeline import find_step
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct
from sliceward.policies.base import Policy, require_array
from sliceward.policies.resizing import Resizing, TrainedLimits, build_trained_limits, map_to_trained_state
from sliceward.policies.state_table import ABSENT, StateHashTable, build_hash_table, find_row
from sliceward.policies.stated_durations import estimate_cost_process, integrate_price
from sliceward.scenario import Scenario

_LAST_TIME = 1e300  # in ticks: after every known end


class OpportunityCostTable(Struct):
    states: StateHashTable
    max_counts: IntVector  # by class, over all states
    costs: FloatMatrix
    durations: FloatVector
    mean_costs: FloatVector
    relaxation_times: FloatVector
    limits: TrainedLimits


@dataclass(frozen=True, eq=False)
class OpportunityCostPolicy(Policy):
    kind = "displacements"
    stored_keys = {"active_counts": "running", "costs": "displaced"}
    decision_types = (DecisionType.REQUEST,)

    active_counts: IntMatrix  # state x class, like `costs`
    costs: FloatMatrix
    durations: FloatVector  # by class: the assumed mean of a hidden duration
    mean_costs: FloatVector | None = None  # this and the next: see `CostProcess`; older files lack them
    relaxation_times: FloatVector | None = None
    resizing: Resizing | None = None

    def add_cost_process(self, scenario: Scenario) -> Self:
        """Return the policy with `mean_costs` and `relaxation_times`, estimated on `scenario` if it has none."""
        if self.mean_costs is not None:
            return self
        return replace(self, **estimate_cost_process(scenario, self.active_counts, self.costs)._asdict())

    def build_kernel_fields(self) -> dict[str, Any]:
        max_counts = self.active_counts.max(axis=0, initial=0)
        table = OpportunityCostTable(max_counts=max_counts, costs=self.costs, durations=self.durations)
        table.mean_costs = np.zeros(len(max_counts)) if self.mean_costs is None else self.mean_costs
        table.relaxation_times = self.durations if self.relaxation_times is None else self.relaxation_times
        table.states = build_hash_table(self.active_counts, 0)
        table.limits = build_trained_limits(self.resizing, can_run=max_counts > 0)
        return {"opportunity_costs": table}

    def validate_arrays(self, scenario: Scenario) -> None:
        super().validate_arrays(scenario)
        shape = (*self.active_counts.shape[:1], len(scenario.classes))
        require_array("running", self.active_counts, "int64", shape)
        require_array("displaced", self.costs, "float64", shape)
        require_array("durations", self.durations, "float64", shape[1:])
        for name in ("mean_costs", "relaxation_times"):
            if (values := getattr(self, name)) is not None:
                require_array(name, values, "float64", shape[1:])


@inline_kernel
def look_up_cost(state: EngineState, table: OpportunityCostTable, request: int) -> tuple[float, float]:
    """Return the expected profit and the opportunity cost of `request`."""
    batch = state.batch
    duration = get_expected_duration(state.config, batch, request, state.now, table.durations)
    profit = compute_min_cost_profit(batch, request, duration)
    is_known = is_duration_known(state.config, batch, request, state.now)
    if table.limits.is_resized:
        map_to_trained_state(state, table.limits, 0)
    elif is_known or state.config.has_variable_demand or state.has_schedule:
        _write_nearest_state(state, table)
    else:
        row = find_row(table.states, state.slices.active_counts)
        return profit, 0.0 if row == ABSENT else float(table.costs[row, batch.slice_class[request]])
    cost = _sum_costs(state, table, request)
    return profit, _price_interval(state, table, request, cost, duration) if is_known else cost


@jit_kernel
def _price_interval(
    state: EngineState, table: OpportunityCostTable, request: int, cost: float, duration: float
) -> float:
    """Convert `cost`, that of the state with the most that is booked in the request's interval.

    A price below the mean rises from now on, as other requests come. One above it lasts until the start. To requests
    of hidden duration, a reservation is one more running slice. So for their share, it pays at least `cost`.
    """
    slice_class = state.batch.slice_class[request]
    mean_cost = table.mean_costs[slice_class] * _count_nominal_slices(state, request)
    lead_time = (get_start(state.batch, request, state.now) - state.now) / state.config.ticks_per_unit
    start = lead_time if cost < mean_cost else 0.0
    mean_duration, relaxation_time = table.durations[slice_class], table.relaxation_times[slice_class]
    curve = cost, mean_cost, mean_duration, relaxation_time
    in_interval = integrate_price(*curve, start + duration) - integrate_price(*curve, start)
    hidden_share = _get_hidden_share(state) if lead_time else 0.0
    return in_interval + hidden_share * max(cost - in_interval, 0.0)


@jit_kernel
def _get_hidden_share(state: EngineState) -> float:
    """Return the share of the running slices' usage that has no known end."""
    hidden, running = 0.0, 0.0
    for resource in range(state.substrate.resource_type_count):
        capacity = max(state.substrate.capacity[resource], 1)
        hidden += find_step(state.schedule.timeline, resource, _LAST_TIME)[0] / capacity
        running += state.schedule.current_usage[resource] / capacity
    return min(hidden / running, 1.0) if running else 0.0


@jit_kernel
def _count_nominal_slices(state: EngineState, request: int) -> float:
    batch = state.batch
    nominal_share = _get_pool_share(state, state.config.nominal_demand[batch.slice_class[request]])
    demand = batch.graphs.demand[batch.graphs.first_group[batch.graph[request]]]
    return _get_pool_share(state, demand) / nominal_share if nominal_share else 1.0


@jit_kernel
def _sum_costs(state: EngineState, table: OpportunityCostTable, request: int) -> float:
    """From the counts in `scratch.key`, admit `request` one nominal slice at a time, and sum the costs."""
    key, slice_class = state.scratch.key, state.batch.slice_class[request]
    remaining, total, cost = _count_nominal_slices(state, request), 0.0, 0.0
    while remaining > 0:
        row = find_row(table.states, key)
        if row == ABSENT:
            break
        cost = table.costs[row, slice_class]
        total, remaining = total + min(remaining, 1.0) * cost, remaining - 1
        key[slice_class] += 1
    return total + max(remaining, 0.0) * cost


@jit_kernel
def _write_nearest_state(state: EngineState, table: OpportunityCostTable) -> None:
    """Write into `scratch.key` the table's state with the pool's utilization and the nearest class mix.

    With a schedule, that is the peak utilization in the request's interval, and the mix includes reservations.
    """
    key, class_count = state.scratch.key, len(table.max_counts)
    for slice_class in range(class_count):
        key[slice_class] = _count_slices(state, slice_class)
    utilization = _get_pool_share(state, state.allocator.aggregate_usage)
    nominal_utilization = _compute_nominal_utilization(state, key)
    size_ratio = utilization / nominal_utilization if nominal_utilization else 1.0
    for slice_class in range(class_count):
        key[slice_class] = int(min(key[slice_class] * size_ratio, table.max_counts[slice_class]))
    while True:
        error = abs(utilization - _compute_nominal_utilization(state, key))
        best_class = ABSENT
        max_deficit = -inf
        for slice_class in range(class_count if error else 0):
            deficit = _count_slices(state, slice_class) * size_ratio - key[slice_class]
            key[slice_class] += 1
            if (
                deficit > max_deficit
                and abs(utilization - _compute_nominal_utilization(state, key)) < error
                and find_row(table.states, key) != ABSENT
            ):
                best_class, max_deficit = slice_class, deficit
            key[slice_class] -= 1
        if best_class == ABSENT:
            return
        key[best_class] += 1


@inline_kernel
def _count_slices(state: EngineState, slice_class: int) -> int:
    reserved_count = state.schedule.reserved_counts[slice_class] if state.has_schedule else 0
    return int(state.slices.active_counts[slice_class] + reserved_count)


@jit_kernel
def _get_pool_share(state: EngineState, amounts: IntVector) -> float:
    """Return the largest share of any resource's capacity that `amounts` take."""
    share = 0.0
    for resource in range(state.substrate.resource_type_count):
        share = max(share, amounts[resource] / max(state.substrate.aggregate_capacity[resource], 1))
    return share


@jit_kernel
def _compute_nominal_utilization(state: EngineState, counts: IntVector) -> float:
    """Return the pool share of `counts` slices per class, each of its class's nominal demand."""
    demand, share = state.config.nominal_demand, 0.0
    for resource in range(state.substrate.resource_type_count):
        amount = 0.0
        for slice_class in range(len(demand)):
            amount += counts[slice_class] * float(demand[slice_class, resource])
        share = max(share, amount / max(state.substrate.aggregate_capacity[resource], 1))
    return share
