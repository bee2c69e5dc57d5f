"""The B+ trees of a `Timeline`: their pages, the search for an interval, and the insertion and removal of steps.

A tree has a column for each of several resources that are booked together, such as those of one node, so one search
serves them all. A page has an entry for each step or child, with its first time in `times[page]` and, for a column,
its peak usage in `usage[page + column]`. That is relative to the peak of the page, which is its entry in the parent,
or `base` for the root. So the usage of a step is the sum along its path.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

from sliceward.arrays import FloatMatrix, IntMatrix, IntVector
from sliceward.jit.decorators import inline_kernel, jit_kernel, shared_kernel
from sliceward.jit.simd import (
    EMPTY_MAXIMUM,
    VECTOR_LENGTH,
    add_to_range,
    count_at_most,
    find_range_maximum,
    insert_element,
    prefetch_item,
)
from sliceward.jit.struct import Struct

FANOUT, NO_PAGE = VECTOR_LENGTH, -1
START, END = range(2)  # the two paths of an interval
LAST_TIME = sys.float_info.max  # in a search it stands for infinity, which marks the unused entries
_MAX_HEIGHT, _NO_TREE = 24, -1


class Timeline(Struct):
    time: float  # the present, in ticks

    base: IntVector  # by resource: at least its peak usage, and its usage if its tree has no page
    tree: IntVector  # by resource: the first of its tree's resources, which indexes the next three
    column_count: IntVector
    root: IntVector
    height: IntVector  # the number of levels above the leaves
    max_height: int

    times: FloatMatrix  # this and the next two: row x entry; a page has as many rows as its tree has columns
    usage: IntMatrix  # near EMPTY_MAXIMUM in an unused entry
    children: IntMatrix
    used_row_count: int
    free_page: IntVector  # by column count: a list, linked by first children

    located_tree: int  # the last search, which the other columns and the booking after a query reuse
    located_start: float
    located_end: float
    has_located_steps: bool  # whether steps are known to begin at both times
    path_page: IntMatrix  # this and the next: START or END x level, from the leaves up
    path_entry: IntMatrix


def create_timeline(column_counts: Sequence[int], time: float) -> Timeline:
    """Return an empty timeline with a tree for each of `column_counts` consecutive resources."""
    counts = np.array(column_counts)
    return Timeline(
        time=time,
        base=np.zeros(counts.sum()),
        tree=np.repeat(counts.cumsum() - counts, counts),
        column_count=np.repeat(counts, counts),
        root=np.full(counts.sum(), NO_PAGE),
        height=np.zeros(counts.sum()),
        free_page=np.full(counts.max() + 1, NO_PAGE),
        located_tree=_NO_TREE,
        **{name: np.zeros((2, _MAX_HEIGHT)) for name in ("path_page", "path_entry")},
        **{name: np.zeros((0, FANOUT)) for name in ("times", "usage", "children")},
    )


@shared_kernel
def count_missing_rows(timeline: Timeline, column_count: int) -> int:
    """Return how many more rows one interval may need, on trees of `column_count` columns in all."""
    return timeline.used_row_count + column_count * (timeline.max_height + 2) * 2 - len(timeline.times)


def grow_timeline(timeline: Timeline, column_count: int) -> None:
    """Make sure that `count_missing_rows` is not positive."""
    if (missing_count := count_missing_rows(timeline, column_count)) <= 0:
        return
    row_count, used_count = 2 * len(timeline.times) + missing_count, timeline.used_row_count
    for name in ("times", "usage", "children"):
        rows = getattr(timeline, name)
        buffer = np.zeros((row_count + 1) * FANOUT, rows.dtype)
        first = -(buffer.ctypes.data // buffer.itemsize) % FANOUT  # aligns the rows with cache lines
        grown = buffer[first : first + row_count * FANOUT].reshape(row_count, FANOUT)
        grown[:used_count] = rows[:used_count]
        setattr(timeline, name, grown)


@inline_kernel
def locate_interval(timeline: Timeline, tree: int, start: float, end: float) -> None:
    """Set the paths to the steps that contain `start` and `end`. The tree has a root."""
    if (timeline.located_tree, timeline.located_start, timeline.located_end) != (tree, start, end):
        timeline.located_tree, timeline.located_start, timeline.located_end = tree, start, end
        _search_paths(timeline)


@jit_kernel
def _search_paths(timeline: Timeline) -> None:
    tree, start, end = timeline.located_tree, timeline.located_start, min(timeline.located_end, LAST_TIME)
    left = right = timeline.root[tree]
    level, timeline.has_located_steps = timeline.height[tree], False
    while True:
        first, last = (
            count_at_most(timeline.times, left, start) - 1,
            count_at_most(timeline.times, right, end) - 1,
        )
        timeline.path_page[START, level], timeline.path_entry[START, level] = left, first
        timeline.path_page[END, level], timeline.path_entry[END, level] = right, last
        if level == 0:
            return
        left, right, level = timeline.children[left, first], timeline.children[right, last], level - 1
        if level == 0:  # leaves are rarely in the cache, so load all their rows at once
            for column in range(timeline.column_count[tree]):
                prefetch_item(timeline.usage, left + column)
                prefetch_item(timeline.usage, right + column)


@jit_kernel
def insert_located_steps(timeline: Timeline) -> None:
    """Make steps begin at the located start, if that is in the future, and at the located end, if it is finite."""
    start, end = timeline.located_start, timeline.located_end
    pages, entries = timeline.path_page, timeline.path_entry
    if timeline.times[pages[END, 0], entries[END, 0]] < end < math.inf:
        _insert_step(timeline, END, end)
    if max(timeline.times[pages[START, 0], entries[START, 0]], timeline.time) < start:
        _insert_step(timeline, START, start)
        entries[END, 0] += pages[START, 0] == pages[END, 0]
    timeline.has_located_steps = True


@inline_kernel
def _insert_step(timeline: Timeline, side: int, time: float) -> None:
    while _is_full(timeline, timeline.path_page[side, 0]):
        _split_path(timeline, side)
        _drop_past_pages(timeline, timeline.located_tree)
        _search_paths(timeline)
    _split_entry(timeline, timeline.path_page[side, 0], timeline.path_entry[side, 0], time)
    timeline.path_entry[side, 0] += 1


@inline_kernel
def _is_full(timeline: Timeline, page: int) -> bool:
    return bool(timeline.times[page, FANOUT - 1] < math.inf)


@inline_kernel
def _split_entry(timeline: Timeline, page: int, entry: int, time: float) -> None:
    """Insert an entry that begins at `time` after `entry`, with the same usage."""
    insert_element(timeline.times, page, entry + 1, time)
    for row in range(page, page + timeline.column_count[timeline.located_tree]):
        insert_element(timeline.usage, row, entry + 1, timeline.usage[row, entry])


@inline_kernel
def normalize_row(timeline: Timeline, row: int) -> int:
    """Subtract the row's maximum from it, and return that, for the caller to add to its entry in the parent."""
    peak = find_range_maximum(timeline.usage, row, 0, FANOUT)
    add_to_range(timeline.usage, row, 0, FANOUT, -peak)
    return int(peak)


@jit_kernel
def _split_path(timeline: Timeline, side: int) -> None:
    """Split the lowest page of the path whose parent is not full, or put a new root above a full one."""
    tree, level, half = timeline.located_tree, 0, FANOUT // 2
    while level < timeline.height[tree] and _is_full(timeline, timeline.path_page[side, level + 1]):
        level += 1
    if level == timeline.height[tree]:
        add_root(timeline, tree)
        return
    page, sibling = timeline.path_page[side, level], _create_page(timeline, tree)
    parent, entry = timeline.path_page[side, level + 1], timeline.path_entry[side, level + 1]
    for position in range(half):
        timeline.times[sibling, position] = timeline.times[page, half + position]
        timeline.times[page, half + position] = math.inf
    for position in range(half if level else 0):
        timeline.children[sibling, position] = timeline.children[page, half + position]
    _split_entry(timeline, parent, entry, timeline.times[sibling, 0])
    insert_element(timeline.children, parent, entry + 1, sibling)
    for column in range(timeline.column_count[tree]):
        for position in range(half):
            timeline.usage[sibling + column, position] = timeline.usage[page + column, half + position]
            timeline.usage[page + column, half + position] = EMPTY_MAXIMUM
        timeline.usage[parent + column, entry] += normalize_row(timeline, page + column)
        timeline.usage[parent + column, entry + 1] += normalize_row(timeline, sibling + column)


@jit_kernel
def add_root(timeline: Timeline, tree: int) -> None:
    """Put a page of one entry on top of the tree."""
    page = _create_page(timeline, tree)
    timeline.times[page, 0] = -math.inf
    for row in range(page, page + timeline.column_count[tree]):
        timeline.usage[row, 0] = 0
    if timeline.root[tree] != NO_PAGE:
        timeline.children[page, 0] = timeline.root[tree]
        timeline.height[tree] += 1
    timeline.root[tree], timeline.max_height = page, max(timeline.max_height, timeline.height[tree])


@jit_kernel
def _create_page(timeline: Timeline, tree: int) -> int:
    column_count = timeline.column_count[tree]
    page = timeline.free_page[column_count]
    if page == NO_PAGE:
        page = timeline.used_row_count
        timeline.used_row_count += column_count
    else:
        timeline.free_page[column_count] = timeline.children[page, 0]
    for entry in range(FANOUT):
        timeline.times[page, entry] = math.inf
    for row in range(page, page + column_count):
        for entry in range(FANOUT):
            timeline.usage[row, entry] = EMPTY_MAXIMUM
    return int(page)


@jit_kernel
def _drop_past_pages(timeline: Timeline, tree: int) -> None:
    """Free each leaf that ends before the present, with the ancestors that have no other child."""
    column_count = timeline.column_count[tree]
    while True:
        page = fork = timeline.root[tree]
        fork_level = 0  # of the lowest ancestor of the first leaf that has a second child
        for level in range(timeline.height[tree], 0, -1):
            if timeline.times[page, 1] < math.inf:
                fork, fork_level = page, level
            page = timeline.children[page, 0]
        if fork_level == 0 or timeline.times[fork, 1] > timeline.time:
            return
        page = timeline.children[fork, 0]
        for _ in range(fork_level):
            child = timeline.children[page, 0]
            timeline.children[page, 0] = timeline.free_page[column_count]
            timeline.free_page[column_count], page = page, child
        for entry in range(FANOUT - 1):
            timeline.times[fork, entry] = timeline.times[fork, entry + 1]
            timeline.children[fork, entry] = timeline.children[fork, entry + 1]
        timeline.times[fork, FANOUT - 1] = math.inf
        for row in range(fork, fork + column_count):
            for entry in range(FANOUT - 1):
                timeline.usage[row, entry] = timeline.usage[row, entry + 1]
            timeline.usage[row, FANOUT - 1] = EMPTY_MAXIMUM
