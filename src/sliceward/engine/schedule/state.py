"""The state of an engine's schedule. Times are in ticks."""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.resources.step_trees import Timeline, create_timeline
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.schedule.changes import ChangeLog, create_change_log
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario

# What a slice has beyond its row of the slice table. Having run for a time t, it has earned `adjustment` +
# margin * t, which accounts for the margins of earlier placements. `known_end` is infinite if the end is hidden.
# `reward` is what the account has been credited for it.
_BOOKING = np.dtype(
    [(name, np.int64) for name in ("request_number", "graph", "site", "is_running")]
    + [(name, np.float64) for name in ("known_end", "price", "adjustment", "reward")]
)

_HOLDER_LINK = np.dtype([(name, np.int64) for name in ("row", "previous", "next")])

type Bookings = Annotated[NDArray[Any], 1, _BOOKING]
type HolderLinks = Annotated[NDArray[Any], 1, _HOLDER_LINK]


class HolderLists(Struct):
    """See `holders.py`."""

    first: IntVector  # by resource index
    links: HolderLinks  # by allocation
    search_count: int
    last_search: IntVector  # by row: the `search_count` at which the slice was last collected


class PreemptionPlan(Struct):
    """The slices that admitting the current request would end. Slices are rows of the slice table."""

    planner_address: int
    can_preempt: BoolVector  # by class: whether some class of lower priority is preemptible
    is_preemptible: BoolVector

    victim_count: int
    victims: IntVector  # the most valuable first
    loss: float  # the expected profit that ending them forfeits, with their penalties

    candidate_count: int  # this and the rest: scratch space
    sorted_count: int
    removed_count: int  # of the sorted candidates, which are off the timeline during the search
    candidates: IntVector  # a heap, and from the end backward those that it has yielded
    losses: FloatVector  # by row
    is_scarce: BoolVector  # by resource index, like the next: whether it may be what the request lacks
    deficits: IntVector


class Schedule(Struct):
    events_address: int  # this and the next two: the kernels of `lifecycle.py` and `admission.py`
    precheck_address: int
    admission_address: int
    placer_address: int  # a built-in placer, for preemption and moves

    timeline: Timeline  # by resource index, then by class for quotas, and then on a network by aggregate
    first_aggregate: int
    aggregate_sums: IntVector  # scratch space, and empty on a pool, whose aggregates are its resources
    holders: HolderLists
    current_usage: IntVector  # by resource index, of the running slices
    last_increase: FloatVector  # by resource index: from then on, usage is of running slices and only falls
    reserved_counts: IntVector  # by class
    bookings: Bookings  # by row of the slice table
    next_outage_time: float
    corrects_rewards: bool  # whether a hidden duration's reward is corrected when its slice ends

    request: int  # the argument of the precheck
    start: float  # the selected interval
    end: float
    selected_version: int  # the `state_version` at which it was selected
    quota_usage: int  # the peak number of slices of the request's class in it, if the class has a quota

    is_dry_run: bool  # whether admission only logs its changes
    is_placement_fixed: bool  # whether the request takes the next two instead of being placed
    fixed_resources: IntVector
    fixed_amounts: IntVector

    preemption: PreemptionPlan
    changes: ChangeLog


def needs_schedule(scenario: Scenario) -> bool:
    has_mixed_durations = scenario.trace is not None and scenario.trace.is_duration_known is not None
    return scenario.has_reservations or scenario.has_early_ends or has_mixed_durations


def create_schedule(scenario: Scenario, resource_count: int, time: float) -> Schedule:
    priorities = np.array([slice_class.priority for slice_class in scenario.classes.values()])
    preemption = PreemptionPlan(
        can_preempt=priorities > priorities[scenario.can_be_preempted].min(initial=priorities.max()),
        is_preemptible=scenario.can_be_preempted,
        is_scarce=np.zeros(resource_count),
        deficits=np.zeros(resource_count),
        **dict.fromkeys(("victims", "candidates", "losses"), ()),
    )
    network, aggregate_count = scenario.network, len(build_substrate(scenario.network).aggregate_capacity)
    column_counts = [len(network.resources)] * len(network.nodes) + [1] * (
        len(network.links) + len(priorities)
    )
    aggregate_count *= len(network.nodes) > 1
    return Schedule(
        timeline=create_timeline([*column_counts, aggregate_count], time),
        first_aggregate=sum(column_counts),
        aggregate_sums=np.zeros(aggregate_count),
        holders=HolderLists(
            first=np.full(resource_count, NO_ALLOCATION), links=np.zeros(0, _HOLDER_LINK), last_search=[]
        ),
        current_usage=np.zeros(resource_count),
        last_increase=np.full(resource_count, -math.inf),
        reserved_counts=np.zeros(len(priorities)),
        bookings=np.zeros(0, _BOOKING),
        next_outage_time=math.inf,
        corrects_rewards=scenario.has_early_ends,
        preemption=preemption,
        changes=create_change_log(),
    )


def create_disabled_schedule() -> Schedule:
    return Schedule(preemption=PreemptionPlan(), changes=create_change_log())
