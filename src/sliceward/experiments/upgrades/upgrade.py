"""An increase of one or more capacities."""

from dataclasses import dataclass, replace

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario import Scenario
from sliceward.solvers.constraints import AMOUNT_TOLERANCE, build_constraints

_RELATIVE_INCREASE = 0.25


@dataclass(frozen=True, eq=False)
class Upgrade:
    increase: FloatVector  # the capacity added, by resource index
    estimated_gain: float  # a linear program's estimate of what that adds to the profit rate

    @property
    def resource_indices(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.increase).tolist())


def add_capacity(scenario: Scenario, increase: FloatVector) -> Scenario:
    """Return `scenario` with `increase` added, by resource index. Its `spec` keeps the former capacities."""
    network = scenario.network
    capacity = build_constraints(network).capacity + increase
    for index in np.flatnonzero(increase):
        capacity[index] = float(f"{capacity[index]:.14g}")  # amounts are exact to 14 digits
    of_nodes, bandwidth = np.split(capacity, [network.capacity.size])
    upgraded = replace(network, capacity=of_nodes.reshape(network.capacity.shape), bandwidth=bandwidth)
    return replace(scenario, network=upgraded)


def choose_increases(scenario: Scenario) -> FloatVector:
    """Return what an upgrade adds, by resource index.

    That is `_RELATIVE_INCREASE` of the capacity, rounded up to a multiple of the largest demand that fits it, so that
    at least one more slice of any class does.
    """
    constraints, graphs = build_constraints(scenario.network), scenario.graph_table
    increases = _RELATIVE_INCREASE * constraints.capacity
    for resource_type, demands in enumerate([*graphs.demand.T, graphs.bandwidth]):
        sizes = np.unique(demands[demands > 0])
        positions = np.searchsorted(sizes, constraints.capacity, side="right") - 1
        has_size = (constraints.resource_type == resource_type) & (positions >= 0)
        largest = sizes[positions[has_size]]
        increases[has_size] = largest * np.ceil(increases[has_size] / largest * (1 - AMOUNT_TOLERANCE))
    return increases
