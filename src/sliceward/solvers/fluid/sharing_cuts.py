"""Approximate cuts: some request types use no more of a resource set than if each that fits were admitted.

A row's members are the types that earn most per unit of the set. The other `always_admit` types are its background
load, which competes for the set whatever the policy. A policy can exceed these limits, so no bound may use them.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.solvers.constraints import build_constraints, build_indicator
from sliceward.solvers.fluid.cuts import build_quota_cuts
from sliceward.solvers.fluid.demand import Demand
from sliceward.solvers.fluid.loss_system import compute_erlang_carried_load
from sliceward.solvers.fluid.pricing import scale_rows
from sliceward.solvers.fluid.resource_sets import ResourceSets

_MAX_SETS, _MAX_ROWS_PER_SET = 200, 8
_MIN_LOSS = 1e-6  # relative to a set's offered usage
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class SharingCuts:
    usage: sparse.csr_array
    membership: sparse.csr_array  # row x resource index
    offered: FloatVector  # by row: usage @ offered load
    members: FloatMatrix  # this and the next: see `_compute_moments`
    background: FloatMatrix
    base_capacity: FloatVector  # by resource index

    @property
    def sensitivity(self) -> sparse.csr_array:
        capacity, step = self.membership @ self.base_capacity, _get_peakedness(self.members.sum(axis=2))
        saved = self._estimate_loss(capacity) - self._estimate_loss(capacity + step)
        return scale_rows(self.membership, np.maximum(saved, 0) / step)

    def compute_limits(self, capacity: FloatVector) -> FloatVector:
        return np.asarray(np.maximum(self.offered - self._estimate_loss(self.membership @ capacity), 0))

    def _estimate_loss(self, capacity: FloatVector) -> FloatVector:
        """Return each row's rejected member usage, as if each interval of the period were in its steady state."""
        total = self.members + self.background
        acceptance = _estimate_acceptance(total, capacity)
        # A slice of twice the size is blocked about as often as two slices are.
        members, background = (
            part[0] * acceptance ** (_get_peakedness(part) / _get_peakedness(total))
            for part in (self.members, self.background)
        )
        carried = total[0] * acceptance * members / np.maximum(members + background, _TINY)
        return np.asarray(np.maximum(self.members[0] - carried, 0).mean(axis=1))


def build_sharing_cuts(demand: Demand, sets: ResourceSets, modeled_sets: Collection[int]) -> SharingCuts:
    """Return rows for the sets that block most. Those in `modeled_sets` get only rows that have a background load."""
    scenario, capacity = demand.scenario, build_constraints(demand.scenario.network).capacity
    set_capacity, load = sets.membership @ capacity, _compute_interval_loads(demand)
    blocking = 1 - _estimate_acceptance(_compute_moments(sets.size, load), set_capacity).min(axis=1)
    selected = np.argsort(-blocking, kind="stable")[: min(_MAX_SETS, int((blocking > _MIN_LOSS).sum()))]

    # An `always_admit` type offers a set only the load that its quota and its other sets accept.
    forced_load = (
        load * (scenario.always_admit[demand.slice_class] * _compute_quota_acceptance(demand))[:, None]
    )
    set_acceptance = _estimate_acceptance(_compute_moments(sets.size, forced_load), set_capacity)
    type_acceptance, entries = np.ones(load.shape), sets.size.tocoo()
    np.minimum.at(type_acceptance, entries.col, set_acceptance[entries.row])

    profit = (demand.class_profits / demand.class_times[:, 1])[demand.slice_class]
    row_sets, member_sizes, other_sizes = [], [], []
    for index in selected.tolist():
        size = sets.size[[index]].toarray()[0]
        density = np.divide(profit, size, out=np.zeros(len(size)), where=size > 0)
        levels = np.unique(density[density > 0])
        for level in levels[np.linspace(0, len(levels) - 1, min(len(levels), _MAX_ROWS_PER_SET), dtype=int)]:
            others = size * (density < level)
            if index not in modeled_sets or (others @ forced_load).any():
                row_sets.append(index)
                member_sizes.append(size - others)
                other_sizes.append(others)
    rows = np.array(row_sets, np.int64)
    usage, other_usage = (
        sparse.csr_array(np.reshape(sizes, (len(rows), len(demand)))) for sizes in (member_sizes, other_sizes)
    )
    background = _compute_moments(other_usage, forced_load * type_acceptance)
    background /= np.maximum(set_acceptance[rows], _TINY)
    members = _compute_moments(usage, load)
    return SharingCuts(usage, sets.membership[rows], usage @ demand.load, members, background, capacity)


def _compute_interval_loads(demand: Demand) -> FloatMatrix:
    """Return type x interval: the type's load times its class's profile over the period.

    `demand.occupancy` is a lower bound, so each profile is rescaled to a mean of 1.
    """
    by_type = demand.load[:, None] * demand.occupancy[demand.phase]
    by_class = build_indicator(demand.slice_class, len(demand.bins)) @ by_type + _TINY
    return np.asarray(demand.load[:, None] * (by_class / by_class.mean(axis=1)[:, None])[demand.slice_class])


def _compute_quota_acceptance(demand: Demand) -> FloatVector:
    """Return, by type, the share of its requests that its class's quota accepts."""
    cuts = build_quota_cuts(demand, is_stochastic=True)
    carried = cuts.compute_limits(build_constraints(demand.scenario.network).capacity)
    return np.asarray(1 - (1 - carried / np.maximum(cuts.load, _TINY)) @ cuts.usage)


def _compute_moments(size: sparse.csr_array, load: FloatMatrix) -> FloatMatrix:
    """Return (mean, variance) x row x interval of the usage with no blocking. `load` is type x interval."""
    return np.array([size @ load, size.power(2) @ load])


def _get_peakedness(moments: FloatMatrix) -> FloatMatrix:
    """Return variance / mean, which is the size of a slice if all are equal; 1 where there is no load."""
    return np.asarray(np.divide(moments[1], moments[0], out=np.ones(moments[0].shape), where=moments[1] > 0))


def _estimate_acceptance(moments: FloatMatrix, capacity: FloatVector) -> FloatMatrix:
    """Return the share of the offered usage that is carried, by Hayward's approximation.

    That is Erlang's formula for equal slices whose usage has the same mean and variance.
    """
    size = _get_peakedness(moments)
    load = moments[0] / size
    carried = compute_erlang_carried_load(load, capacity[:, None] / size)
    return np.asarray(np.divide(carried, load, out=np.ones(load.shape), where=load > 0))
