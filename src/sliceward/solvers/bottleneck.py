"""A node resource or link whose capacity limits profit."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatVector

MAX_BOTTLENECKS = 30
_MIN_RELATIVE_VALUE = 1e-3  # of a listed resource's total value, to that of the first


class Bottleneck(NamedTuple):
    resource_index: int
    value: float  # the profit per time unit of one more unit
    joint_group: int | None = None  # shared by resources that pay only if all of them grow
    joint_value: float = 0.0  # the same as `value`, if the rest of the group grows by as many slices


def list_priced_resources(prices: FloatVector, amounts: FloatVector) -> list[int]:
    """Return the resource indices whose `amounts` have the highest value at `prices`, in descending order."""
    total_value = prices * amounts
    order = np.argsort(-total_value, kind="stable")[:MAX_BOTTLENECKS]
    return [int(index) for index in order if total_value[index] > _MIN_RELATIVE_VALUE * total_value.max()]


def rank_bottlenecks(bottlenecks: Iterable[Bottleneck]) -> tuple[Bottleneck, ...]:
    """Sort by descending value, which is rounded so that equal resources keep the network's order."""
    rounded = [
        entry._replace(value=float(f"{entry.value:.6g}"), joint_value=float(f"{entry.joint_value:.6g}"))
        for entry in bottlenecks
    ]
    rounded.sort(key=lambda entry: (-entry.value, -entry.joint_value, entry.resource_index))
    return tuple(rounded[:MAX_BOTTLENECKS])
