"""Constraints on the request types' mean numbers of slices that every policy meets, beyond the mean capacity.

Each considers some types on one set of resources, as if nothing else used it:

    quota      a class has at most `max_active` slices
    knapsack   only whole slices fit
    Erlang     one class carries no more than a loss system of its own
    admission  the classes carry no more than some policy of the set's own decision process, or a mix of them

A cut depends only on how much of each type is admitted, so it leaves the search for placements unchanged.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.scenario import Scenario
from sliceward.solvers.constraints import AMOUNT_TOLERANCE, build_constraints, build_indicator, count_fitting
from sliceward.solvers.fluid.demand import Demand
from sliceward.solvers.fluid.loss_system import bound_carried_load, compute_erlang_carried_load
from sliceward.solvers.fluid.pricing import scale_rows
from sliceward.solvers.fluid.resource_sets import ResourceSets

_MAX_SLOT_CUTS = 4_000
_MAX_ROUNDED_CLASSES = 100  # those with the highest loads; each takes a few milliseconds
_MAX_ROUNDED_RESOURCES = 2_000_000  # classes x members of all sets
_MIN_VIOLATION = 1e-7  # relative: a cut that the offered load exceeds by less is dropped

# What a cut may assume about its class.
_ANY_ARRIVALS, _POISSON_ARRIVALS, _POISSON_AND_HIDDEN_DURATIONS = range(3)


class Cuts(Protocol):
    """Rows of the form usage @ holding <= limit, where `holding` is each type's mean number of slices."""

    @property
    def usage(self) -> sparse.csr_array:
        """Row x request type."""

    @property
    def sensitivity(self) -> sparse.csr_array:
        """Row x resource index: about how much one unit of the resource adds to the limit."""

    def compute_limits(self, capacity: FloatVector) -> FloatVector: ...


@dataclass(frozen=True, eq=False)
class SlotCuts:
    """Rows whose limits follow from a number of slots: a constant, plus floor(capacity / divisor) of each part."""

    usage: sparse.csr_array
    assumption: IntVector  # this and the next three: by row
    load: FloatVector  # usage @ offered load
    constant_slots: FloatVector
    slots_per_slice: FloatVector
    row_parts: sparse.csr_array  # row x part: the divisor
    parts: sparse.csr_array  # part x resource index

    @property
    def sensitivity(self) -> sparse.csr_array:
        reciprocals = self.row_parts.copy()
        reciprocals.data = 1 / reciprocals.data
        return scale_rows(reciprocals, 1 / self.slots_per_slice) @ self.parts

    def compute_limits(self, capacity: FloatVector) -> FloatVector:
        slots = self.row_parts.copy()
        slots.data = count_fitting((self.parts @ capacity)[slots.indices], slots.data)
        limits = np.floor((slots.sum(axis=1) + self.constant_slots) / self.slots_per_slice)
        for assumption, compute_carried_load in (
            (_POISSON_ARRIVALS, bound_carried_load),
            (_POISSON_AND_HIDDEN_DURATIONS, compute_erlang_carried_load),
        ):
            rows = self.assumption == assumption
            limits[rows] = compute_carried_load(self.load[rows], limits[rows])
        return np.asarray(limits)

    def select_rows(self, rows: IntVector) -> SlotCuts:
        by_row = {name: value[rows] for name, value in vars(self).items() if name != "parts"}
        return replace(self, **by_row)


def build_quota_cuts(demand: Demand, is_stochastic: bool) -> SlotCuts:
    """Return a row for each class with a quota. With `is_stochastic`, it is an Erlang cut where that is valid."""
    scenario, classes = demand.scenario, demand.scenario.quota_class_indices
    usage = build_indicator(demand.slice_class, len(scenario.classes))[classes]
    assumption = np.array([_get_assumption(demand, c) if is_stochastic else _ANY_ARRIVALS for c in classes])
    no_parts = sparse.csr_array((len(classes), 1))
    parts = sparse.csr_array((1, build_constraints(scenario.network).resource_count))
    quotas = scenario.quotas[classes].astype(float)
    return SlotCuts(usage, assumption, usage @ demand.load, quotas, np.ones(len(classes)), no_parts, parts)


def build_slot_cuts(demand: Demand, sets: ResourceSets, holding: FloatVector) -> SlotCuts:
    """Return the knapsack and Erlang cuts that can bind: if there are too many, those tightest at `holding`."""
    capacity = build_constraints(demand.scenario.network).capacity
    parts = sparse.vstack([sets.membership, sparse.eye_array(len(capacity))], "csr")
    blocks = []
    for slice_class, (slots, row_parts) in _iterate_roundings(demand, sets):
        own_slots = slots @ sparse.diags_array(1.0 * (demand.slice_class == slice_class))
        own_slots.eliminate_zeros()
        slots_per_slice = np.minimum.reduceat(own_slots.data, own_slots.indptr[:-1])
        ones, assumption = np.ones(len(slots_per_slice)), _get_assumption(demand, slice_class)
        blocks.append((slots, ones * _ANY_ARRIVALS, ones, row_parts))
        blocks.append((own_slots.sign(), ones * assumption, slots_per_slice, row_parts))
    usages, assumptions, slots_per_slices, row_part_blocks = zip(*blocks, strict=True)
    usage = sparse.vstack(usages, "csr")
    cuts = SlotCuts(
        usage=usage,
        assumption=np.concatenate(assumptions).astype(np.int64),
        load=usage @ demand.load,
        constant_slots=np.zeros(usage.shape[0]),
        slots_per_slice=np.concatenate(slots_per_slices),
        row_parts=sparse.vstack(row_part_blocks, "csr"),
        parts=parts,
    )
    limits = cuts.compute_limits(capacity)
    (rows,) = np.nonzero(limits < cuts.load * (1 - _MIN_VIOLATION))
    tightness = (usage @ holding)[rows] / np.maximum(limits[rows], AMOUNT_TOLERANCE)
    return cuts.select_rows(np.sort(rows[np.argsort(-tightness, kind="stable")[:_MAX_SLOT_CUTS]]))


class _Rounding(NamedTuple):
    slots: sparse.csr_array  # row x request type: the fewest slots that one slice takes
    row_parts: sparse.csr_array  # row x (the sets, then the resource indices): the size of a slot


def _iterate_roundings(demand: Demand, sets: ResourceSets) -> Iterator[tuple[int, _Rounding]]:
    """Divide the sets that a class uses into slots: first each set as a whole, and then each of its resources."""
    constraints = build_constraints(demand.scenario.network)
    set_count, resource_count = sets.membership.shape
    smallest, largest = _find_element_sizes(demand.scenario)
    set_type = constraints.resource_type[sets.membership.indices[sets.membership.indptr[:-1]]]
    divides_resources = len(smallest) * sets.membership.nnz <= _MAX_ROUNDED_RESOURCES
    classes, inverse = np.unique(demand.slice_class, return_inverse=True)
    largest_first = np.argsort(-np.bincount(inverse, demand.load), kind="stable")
    for slice_class in np.sort(classes[largest_first[:_MAX_ROUNDED_CLASSES]]).tolist():
        own = sets.size[:, np.flatnonzero(demand.slice_class == slice_class)]
        (used,) = np.nonzero(np.diff(own.indptr))
        divisor, slots = np.minimum.reduceat(own.data, own.indptr[used]), sets.size[used]
        slots.data = count_fitting(slots.data, divisor.repeat(np.diff(slots.indptr)))
        row_parts = sparse.csr_array(
            (divisor, (np.arange(len(used)), used)), (len(used), set_count + resource_count)
        )
        yield slice_class, _Rounding(slots, row_parts)

        used = used[(np.diff(sets.membership.indptr)[used] > 1) & divides_resources]
        divisor, slots = smallest[slice_class, set_type[used]], sets.size[used]
        row = np.arange(len(used)).repeat(np.diff(slots.indptr))
        entry = demand.slice_class[slots.indices], set_type[used[row]]
        element_count = np.ceil(slots.data / largest[entry] * (1 - AMOUNT_TOLERANCE))
        slots.data = element_count * count_fitting(smallest[entry], divisor[row])
        members = scale_rows(sets.membership[used], divisor)
        yield (
            slice_class,
            _Rounding(slots, sparse.hstack([sparse.csr_array((len(used), set_count)), members], "csr")),
        )


def _find_element_sizes(scenario: Scenario) -> tuple[FloatVector, FloatVector]:
    """Return, by class and resource type, the least positive and the greatest demand of one group or link."""
    graphs = scenario.graph_table
    smallest, largest = np.full(graphs.total_demand.shape, np.inf), np.zeros(graphs.total_demand.shape)
    for columns, graph, amounts in (
        (slice(-1), graphs.group_graph_index, graphs.demand),
        (slice(-1, None), graphs.link_graph_index, graphs.bandwidth[:, None]),
    ):
        np.minimum.at(smallest[:, columns], graph, np.where(amounts > 0, amounts, np.inf))
        np.maximum.at(largest[:, columns], graph, amounts)
    return smallest, largest


def _get_assumption(demand: Demand, slice_class: int) -> int:
    classes = demand.classes
    if demand.is_approximate:
        return _POISSON_AND_HIDDEN_DURATIONS
    if not classes.has_poisson_starts[slice_class]:
        return _ANY_ARRIVALS
    # Replacing an old slice by a new one carries more than Erlang's formula, unless durations are memoryless.
    is_renewable = classes.can_end_early[slice_class] and not classes.durations[slice_class].is_memoryless
    if classes.is_revealed[slice_class] or is_renewable:
        return _POISSON_ARRIVALS
    return _POISSON_AND_HIDDEN_DURATIONS
