"""What the engine records for metrics and for the decision log."""

import numpy as np

from sliceward.arrays import FloatVector, IntMatrix, IntVector
from sliceward.engine.batch import REASONS
from sliceward.jit.struct import Struct

UTILIZATION_BIN_COUNT = 21  # steps of 5% from 0, and a last bin for exactly 100%


class Statistics(Struct):
    """The accumulators from which metrics are computed. Times are in ticks."""

    start_time: float
    outcomes: IntMatrix  # class x outcome
    profit: FloatVector  # by class, like `running_time`
    running_time: FloatVector
    resource_time: FloatVector  # by resource index: scaled amount x time
    requested: float  # amount x duration, over the admitted requests
    consumed: float  # the same, with each link counted once per hop

    moved: IntVector  # this and the next three: by class
    preempted: IntVector
    dropped: IntVector  # by an outage
    penalties: FloatVector  # for the slices that were preempted or dropped

    is_profiling: bool  # whether to count the next two, which is slow
    offered_by_utilization: IntMatrix  # class x utilization bin
    admitted_by_utilization: IntMatrix


class PlacementLog(Struct):
    """The allocations of the batch's admitted requests, recorded only for a decision log."""

    is_enabled: bool
    count: int
    request: IntVector
    element_index: IntVector
    resource_index: IntVector


def create_statistics(class_count: int, resource_count: int, start_time: float) -> Statistics:
    by_class = ("profit", "running_time", "moved", "preempted", "dropped", "penalties")
    return Statistics(
        start_time=start_time,
        outcomes=np.zeros((class_count, len(REASONS))),
        resource_time=np.zeros(resource_count),
        offered_by_utilization=np.zeros((class_count, UTILIZATION_BIN_COUNT)),
        admitted_by_utilization=np.zeros((class_count, UTILIZATION_BIN_COUNT)),
        **{name: np.zeros(class_count) for name in by_class},
    )
