"""The booked usage of each resource as a step function of time.

A query or an update of any interval takes O(log steps), on the trees of `step_trees.py`. Usage before `Timeline.time`
is not kept: an earlier time stands for the present.
"""

import math

from sliceward.arrays import FloatVector, IntMatrix
from sliceward.engine.resources.step_trees import (
    END,
    FANOUT,
    LAST_TIME,
    NO_PAGE,
    START,
    Timeline,
    add_root,
    insert_located_steps,
    locate_interval,
    normalize_row,
)
from sliceward.jit.decorators import inline_kernel, jit_entry_point, jit_kernel
from sliceward.jit.simd import EMPTY_MAXIMUM, add_to_range, count_at_most, find_range_maximum

__all__ = ["Timeline", "add_usage", "find_step", "get_peak_usage", "sample_usage"]


@inline_kernel
def get_peak_usage(timeline: Timeline, index: int, start: float, end: float) -> int:
    """Return the maximum usage of resource `index` in [start, end), or the usage at `start` if that is empty."""
    if timeline.root[timeline.tree[index]] == NO_PAGE:
        return int(timeline.base[index])
    start = max(start, timeline.time)
    return _find_peak(timeline, index, start, max(start, end))


@jit_kernel
def find_step(timeline: Timeline, index: int, time: float) -> tuple[int, float]:
    """Return the usage of resource `index` at `time`, and the next time at which it may change."""
    tree, time = timeline.tree[index], min(max(time, timeline.time), LAST_TIME)
    page, usage, end = timeline.root[tree], timeline.base[index], math.inf
    for level in range(timeline.height[tree] if page != NO_PAGE else -1, -1, -1):
        entry = count_at_most(timeline.times, page, time) - 1
        usage += timeline.usage[page + index - tree, entry]
        if entry + 1 < FANOUT:
            end = min(end, timeline.times[page, entry + 1])
        if level:
            page = timeline.children[page, entry]
    return int(usage), end


@inline_kernel
def add_usage(timeline: Timeline, index: int, start: float, end: float, amount: int) -> None:
    """Add `amount` during [start, end). Undoing that needs no free row, since both steps then exist."""
    start = max(start, timeline.time)
    if start == timeline.time and end == math.inf:
        timeline.base[index] += amount
    elif amount != 0 and start < end:
        _add_to_steps(timeline, index, start, end, amount)


@jit_entry_point
def sample_usage(timeline: Timeline, times: FloatVector, usage: IntMatrix) -> None:
    """Fill `usage`, which is time x resource."""
    for row, time in enumerate(times):
        for index in range(usage.shape[1]):
            usage[row, index] = find_step(timeline, index, time)[0]


@inline_kernel
def _get_path_level(timeline: Timeline, level: int, column: int) -> tuple[int, int, int, int]:
    """Return the row of `usage` and the entry of the start's path, and then those of the end's."""
    pages, entries = timeline.path_page, timeline.path_entry
    return (
        pages[START, level] + column,
        entries[START, level],
        pages[END, level] + column,
        entries[END, level],
    )


@jit_kernel
def _find_peak(timeline: Timeline, index: int, start: float, end: float) -> int:
    """Ascend both paths. Until they meet, each takes in the entries on its inner side."""
    tree, usage, level = timeline.tree[index], timeline.usage, 0
    locate_interval(timeline, tree, start, end)
    left, first, right, stop = _get_path_level(timeline, level, index - tree)
    stop += timeline.times[timeline.path_page[END, 0], stop] < end
    left_peak, right_peak = usage[left, first], EMPTY_MAXIMUM
    while left != right:
        left_peak = max(left_peak, find_range_maximum(usage, left, first + 1, FANOUT))
        right_peak = max(right_peak, find_range_maximum(usage, right, 0, stop))
        level += 1
        left, first, right, stop = _get_path_level(timeline, level, index - tree)
        left_peak, right_peak = left_peak + usage[left, first], right_peak + usage[right, stop]
    peak = max(left_peak, right_peak, find_range_maximum(usage, left, first + 1, stop))
    while level < timeline.height[tree]:
        level += 1
        left, first, _, _ = _get_path_level(timeline, level, index - tree)
        peak += usage[left, first]
    return int(timeline.base[index] + peak)


@jit_kernel
def _add_to_steps(timeline: Timeline, index: int, start: float, end: float, amount: int) -> None:
    """Ascend both paths as `_find_peak` does. Each passes up the change of its page's peak."""
    tree, usage, level = timeline.tree[index], timeline.usage, 0
    if timeline.root[tree] == NO_PAGE:
        add_root(timeline, tree)
    locate_interval(timeline, tree, start, end)
    if not timeline.has_located_steps:
        insert_located_steps(timeline)
    left, first, right, stop = _get_path_level(timeline, level, index - tree)
    stop += end == math.inf
    left_change, right_change = amount, 0
    while left != right:
        add_to_range(usage, left, first + 1, FANOUT, amount)
        left_change = _change_entry(timeline, left, first, left_change)
        add_to_range(usage, right, 0, stop, amount)
        right_change = _change_entry(timeline, right, stop, right_change)
        level += 1
        left, first, right, stop = _get_path_level(timeline, level, index - tree)
    add_to_range(usage, left, first + 1, stop, amount)
    add_to_range(usage, left, stop, stop + 1, right_change)
    change = _change_entry(timeline, left, first, left_change)
    while change != 0 and level < timeline.height[tree]:
        level += 1
        left, first, _, _ = _get_path_level(timeline, level, index - tree)
        change = _change_entry(timeline, left, first, change)
    timeline.base[index] += change


@inline_kernel
def _change_entry(timeline: Timeline, row: int, entry: int, change: int) -> int:
    """Add `change` to one entry, and return the change of the row's peak."""
    add_to_range(timeline.usage, row, entry, entry + 1, change)
    return normalize_row(timeline, row)
