"""What more capacity adds to a fluid program.

A dual overstates that where several constraints bind at once, so each value comes from solving again.
"""

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.solvers.bottleneck import Bottleneck, list_priced_resources, rank_bottlenecks
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.fluid.pricing import scale_rows
from sliceward.solvers.fluid.program import FluidProgram

# Work is a deterministic estimate of time, in nanoseconds.
_MAX_WORK = 1e9  # of all values
MAX_UPGRADE_WORK = _MAX_WORK / 8
_AGGREGATE_STEP = 1e-3  # relative to the capacity
_MAX_TRIED_RESOURCES, _MAX_GROUP_SIZE = 4, 8
_FULL_UTILIZATION = 1 - 1e-6
_NEGLIGIBLE_GAIN = 1e-3  # relative to the gain that the duals predict


def compute_aggregate_values(program: FluidProgram) -> FloatVector:
    """Return, by aggregate index, the value of one more unit where it adds most.

    It tries the resources of highest price one by one, and then all full resources together.
    """
    constraints = build_constraints(program.demand.scenario.network)
    prices, work = program.compute_prices(program.solution.duals), 0.0
    values = constraints.maximize_by_aggregate(prices)
    is_full = program.compute_utilization() > _FULL_UTILIZATION
    for aggregate in np.flatnonzero(values):
        if work >= _MAX_WORK or not program.solution.is_converged:
            break
        (members,) = np.nonzero((constraints.aggregate_index == aggregate) & (constraints.capacity > 0))
        best, value = members[np.argsort(-prices[members], kind="stable")[:_MAX_TRIED_RESOURCES]], 0.0
        for resources in (*best[:, None], members[is_full[members] | (prices[members] > 0)]):
            if value < prices[resources].mean() * (1 - _NEGLIGIBLE_GAIN):
                increase = np.zeros(len(prices))
                increase[resources] = _AGGREGATE_STEP * constraints.capacity[resources].min()
                gain, solution = program.solve_upgrade(increase, MAX_UPGRADE_WORK)
                value, work = max(value, gain / increase.sum()), work + solution.work
        values[aggregate] = value
    return values


def find_bottlenecks(program: FluidProgram) -> tuple[Bottleneck, ...]:
    """Value each priced resource by adding enough of it for one more slice.

    Beyond the work limit, a value is the resource's price, corrected like that of the last resource of its type.
    """
    upgrades, found, group_count = _Upgrades(program), dict[int, Bottleneck](), 0
    resource_type = build_constraints(program.demand.scenario.network).resource_type
    corrections = dict[int, float]()
    for index in list_priced_resources(upgrades.prices, upgrades.steps):
        if index in found:
            continue
        if upgrades.work >= _MAX_WORK or not program.solution.is_converged:
            found[index] = Bottleneck(
                index, upgrades.prices[index] * corrections.get(resource_type[index], 1)
            )
        elif upgrades.has_gain({index}):
            found[index] = Bottleneck(index, upgrades.get_gain({index}) / upgrades.steps[index])
            corrections[resource_type[index]] = found[index].value / upgrades.prices[index]
        elif group := upgrades.find_joint_group(index):
            for member in sorted(group - found.keys()):
                joint_value = upgrades.get_gain(group) / upgrades.steps[member]
                found[member] = Bottleneck(member, 0.0, group_count, joint_value)
            group_count += 1
    return rank_bottlenecks(found.values())


class _Upgrades:
    """The gain and the prices after each resource of a group has grown by its step. Each group is solved once."""

    def __init__(self, program: FluidProgram) -> None:
        self._program, self._results = program, dict[frozenset[int], tuple[float, FloatVector]]()
        self.prices, self.steps = program.compute_prices(program.solution.duals), _find_steps(program)
        self.work = 0.0

    def get_gain(self, group: set[int]) -> float:
        return self._solve_upgrade(group)[0]

    def has_gain(self, group: set[int]) -> bool:
        return bool(self.get_gain(group) > _NEGLIGIBLE_GAIN * (self.prices * self.steps)[list(group)].max())

    def find_joint_group(self, index: int) -> set[int]:
        """Return a minimal group with `index` that pays, by adding the resource to which the price moves; or none."""
        group = {index}
        while not self.has_gain(group):
            rise = (self._solve_upgrade(group)[1] - self.prices) * self.steps
            rise[list(group)] = 0
            candidates = list_priced_resources(rise, np.ones(len(rise)))[:_MAX_GROUP_SIZE]
            member = next((other for other in candidates if not self.has_gain({other})), None)
            if member is None or len(group) == _MAX_GROUP_SIZE or self.work >= _MAX_WORK:
                return set()
            group.add(member)
        for member in sorted(group):
            if len(group) > 2 and self.has_gain(group - {member}):
                group.remove(member)
        return group

    def _solve_upgrade(self, group: set[int]) -> tuple[float, FloatVector]:
        if (key := frozenset(group)) not in self._results:
            increase = np.zeros(len(self.steps))
            increase[list(group)] = self.steps[list(group)]
            gain, solution = self._program.solve_upgrade(increase, MAX_UPGRADE_WORK)
            self._results[key] = gain, self._program.compute_prices(solution.duals)
            self.work += solution.work
        return self._results[key]


def _find_steps(program: FluidProgram) -> FloatVector:
    """Return, by resource index, the most that one admitted slice is known to use of it."""
    constraints = build_constraints(program.demand.scenario.network)
    columns, _ = program.get_admitted_columns()
    per_slice = scale_rows(columns.usage, 1 / np.maximum(columns.holding, 1e-300))
    largest = np.zeros(len(constraints))
    np.maximum.at(largest, per_slice.indices, per_slice.data)
    steps = constraints.attribute_to_resources(largest)
    # An unused resource may be priced as one of a set.
    steps = np.where(steps > 0, steps, largest[constraints.resource_count + constraints.aggregate_index])
    return np.minimum(steps, constraints.capacity)
