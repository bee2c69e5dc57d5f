"""Cuts from the optimal admission policies of single resource sets, which the fluid program generates as columns.

A loss system has a row for each of its classes, which limits the mean number of slices to that of a mix of policies,
and a last row that limits the sum of the policies' weights to 1. At the rows' duals as rewards, its optimal policy is
the best column to add (Dantzig-Wolfe decomposition).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.fluid.demand import Demand
from sliceward.solvers.fluid.loss_system import LossSystem, enumerate_states
from sliceward.solvers.fluid.resource_sets import ResourceSets

_MAX_STATES, _MAX_TOTAL_STATES, _MAX_SYSTEMS = 1_500, 12_000, 100
_MAX_APPROXIMATE_STATES, _MAX_APPROXIMATE_TOTAL_STATES = 1_000, 6_000  # each upgrade solves them again
_MAX_CLASSES = 12  # of one system
_MAX_SLACK = 2.5  # in standard deviations of a set's usage; with more spare capacity, a set blocks too little


class _SystemSpec(NamedTuple):
    resources: IntVector
    request_types: list[IntVector]  # this and the rest: by class
    sizes: FloatVector
    loads: FloatVector
    durations: FloatVector


class PolicyColumns(NamedTuple):
    columns: sparse.csr_array  # system x row
    surplus: float  # the most that all systems together can earn beyond the duals of their last rows
    work: float


@dataclass(eq=False)
class AdmissionCuts:
    usage: sparse.csr_array
    sensitivity: sparse.csr_array
    specs: list[_SystemSpec]
    first_row: IntVector  # by system, and then the row count
    complete_sets: set[int]  # the indices of the resource sets whose system has all of their request types

    def __post_init__(self) -> None:
        self._systems: dict[tuple[int, float], LossSystem] = {}

    def compute_limits(self, capacity: FloatVector) -> FloatVector:
        return np.isin(np.arange(self.first_row[-1]), self.first_row[1:] - 1).astype(float)

    def find_columns(self, duals: FloatVector, capacity: FloatVector) -> PolicyColumns:
        entries, surplus, work = np.ones(len(duals)), 0.0, 0.0
        for index, spec in enumerate(self.specs):
            rows = slice(self.first_row[index], self.first_row[index + 1] - 1)
            if not duals[rows].any():
                entries[rows] = 0
                continue
            optimum = self._get_system(index, spec, capacity).optimize_admission(duals[rows])
            entries[rows], work = -optimum.carried_load, work + optimum.work
            surplus += max(optimum.gain_bound - duals[rows.stop], 0)
        columns = sparse.csr_array(
            (entries, np.arange(len(duals)), self.first_row), (len(self.specs), len(duals))
        )
        return PolicyColumns(columns, surplus, work)

    def _get_system(self, index: int, spec: _SystemSpec, capacity: FloatVector) -> LossSystem:
        key = index, float(capacity[spec.resources].sum())
        if key not in self._systems:
            self._systems[key] = LossSystem(key[1], spec.sizes, spec.loads, spec.durations)
        return self._systems[key]


def build_admission_cuts(demand: Demand, sets: ResourceSets, holding: FloatVector) -> AdmissionCuts:
    """Return the loss systems of the sets that are fullest when each type has `holding` slices."""
    capacity = build_constraints(demand.scenario.network).capacity
    set_capacity, deviation = sets.membership @ capacity, np.sqrt(sets.size.power(2) @ holding)
    slack = (set_capacity - sets.size @ holding) / np.maximum(deviation, 1e-300)
    specs, complete_sets, state_count = list[_SystemSpec](), set[int](), 0
    is_eligible = _find_markovian_classes(demand)[demand.slice_class]
    max_system_states, max_total_states = (
        (_MAX_APPROXIMATE_STATES, _MAX_APPROXIMATE_TOTAL_STATES)
        if demand.is_approximate
        else (_MAX_STATES, _MAX_TOTAL_STATES)
    )
    for index in np.argsort(slack, kind="stable")[: 10 * _MAX_SYSTEMS]:
        if slack[index] > _MAX_SLACK or len(specs) == _MAX_SYSTEMS:
            break
        entries = slice(*sets.size.indptr[index : index + 2])
        types, sizes = sets.size.indices[entries], sets.size.data[entries]
        resources = sets.membership.indices[slice(*sets.membership.indptr[index : index + 2])]
        max_states = min(max_system_states, max_total_states - state_count)
        eligible = is_eligible[types]
        spec, states = _select_classes(demand, resources, types[eligible], sizes[eligible], max_states)
        if len(spec.sizes) > 1:  # one class has its Erlang cut
            specs.append(spec)
            state_count += states
        if sum(map(len, spec.request_types)) == len(types):
            complete_sets.add(int(index))

    first_row = np.cumsum([0, *(len(spec.sizes) + 1 for spec in specs)])
    usage, sensitivity = (
        sparse.lil_array((first_row[-1], length)) for length in (len(demand), len(capacity))
    )
    for start, spec in zip(first_row, specs, strict=False):
        for offset, (types, size) in enumerate(zip(spec.request_types, spec.sizes, strict=True)):
            usage[start + offset, types] = 1
            sensitivity[start + offset, spec.resources] = 1 / size / len(spec.sizes)
    return AdmissionCuts(usage.tocsr(), sensitivity.tocsr(), specs, first_row, complete_sets)


def _find_markovian_classes(demand: Demand) -> BoolVector:
    """Return, by class, whether the number of its active slices tells a policy all that it can know of their ends."""
    classes = demand.classes
    is_memoryless = np.array([duration.is_memoryless for duration in classes.durations])
    is_markovian = is_memoryless & classes.has_poisson_starts & ~classes.is_revealed & ~classes.can_end_early
    return np.asarray(is_markovian | demand.is_approximate)


def _select_classes(
    demand: Demand, resources: IntVector, types: IntVector, sizes: FloatVector, max_states: int
) -> tuple[_SystemSpec, int]:
    """Take classes in order of offered usage while the states fit. Also return the state count.

    If `demand.is_approximate`, classes of equal size get their joint mean duration, so that one count covers them.
    """
    capacity = build_constraints(demand.scenario.network).capacity[resources].sum()
    classes, durations = demand.slice_class[types], demand.class_times[:, 0]
    offered = np.bincount(classes, sizes * demand.load[types])
    members, rows, kinds, state_count = [], [], set[tuple[float, float]](), 0
    for slice_class in np.argsort(-offered, kind="stable")[: min(np.count_nonzero(offered), _MAX_CLASSES)]:
        size, duration = sizes[classes == slice_class].min(), durations[slice_class]
        kind = size, 0.0 if demand.is_approximate else duration
        kind_sizes = np.array([kind_size for kind_size, _ in kinds | {kind}])
        if (states := enumerate_states(capacity, kind_sizes, max_states)) is not None:
            kinds.add(kind)
            members.append(types[classes == slice_class])
            rows.append((size, demand.load[members[-1]].sum(), duration))
            state_count = len(states)
    class_sizes, loads, class_durations = np.reshape(rows, (-1, 3)).T
    if demand.is_approximate:
        _, size_index = np.unique(class_sizes, return_inverse=True)
        class_durations = (np.bincount(size_index, loads) / np.bincount(size_index, loads / class_durations))[
            size_index
        ]
    return _SystemSpec(resources, members, class_sizes, loads, class_durations), state_count
