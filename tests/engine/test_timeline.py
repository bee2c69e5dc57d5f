"""The timeline against a dense array of usage by tick."""

import math

import numpy as np
import pytest

from sliceward.engine.resources.step_trees import create_timeline, grow_timeline
from sliceward.engine.resources.timeline import add_usage, find_step, get_peak_usage
from sliceward.jit.decorators import jit_entry_point

COLUMN_COUNTS, RESOURCE_COUNT = [3, 1, 1], 5


@jit_entry_point
def book_usage(timeline, index, start, end, amount):
    add_usage(timeline, index, start, end, amount)


@jit_entry_point
def query_usage(timeline, index, start, end):
    return get_peak_usage(timeline, index, start, end), find_step(timeline, index, start)


@pytest.mark.parametrize(
    ("max_lead_time", "max_duration", "tick_interval"),
    [(10, 10, 2), (300, 3, 4), (5000, 3000, 1), (9000, 40, 50)],
)
def test_peaks_and_steps_match_a_dense_array(max_lead_time, max_duration, tick_interval):
    """Time advances by one tick in `tick_interval` operations. The array's last tick stands for all later ones."""
    rng, timeline, bookings = np.random.default_rng(0), create_timeline(COLUMN_COUNTS, 0), []
    dense = np.zeros((RESOURCE_COUNT, 20_000), np.int64)
    for operation in range(6000):
        timeline.time = now = operation // tick_interval
        start = now + int(rng.integers(max_lead_time)) * (rng.random() < 0.9)
        end = start + int(rng.integers(max_duration)) if rng.random() < 0.95 else math.inf
        for index in range(RESOURCE_COUNT):
            peak, (usage, change_time) = query_usage(timeline, index, float(start), float(end))
            ticks = dense[index, start:]
            assert peak == ticks[: max(min(end - start, len(ticks)), 1)].max() <= timeline.base[index]
            assert change_time > start
            assert (ticks[: int(min(change_time - start, len(ticks)))] == usage).all()

        if is_removal := len(bookings) > 0 and rng.random() < 0.3:
            start, end, amounts = bookings.pop(rng.integers(len(bookings)))
        else:
            amounts = rng.integers(10**14, size=RESOURCE_COUNT) * (rng.random(RESOURCE_COUNT) < 0.7)
            bookings.append((start, end, -amounts))
            grow_timeline(timeline, RESOURCE_COUNT)
        used_row_count = timeline.used_row_count
        for index, amount in enumerate(amounts.tolist()):
            book_usage(timeline, index, float(start), float(end), amount)
        dense[:, start : None if end == math.inf else end] += amounts[:, None]
        assert timeline.used_row_count <= (used_row_count if is_removal else len(timeline.times))


def test_past_steps_are_freed():
    timeline = create_timeline([1], 0)
    for now in range(20_000):
        timeline.time = now
        grow_timeline(timeline, 1)
        book_usage(timeline, 0, now + 500.0, now + 500.5, 1)
    assert timeline.used_row_count < 200  # 1,000 steps lie ahead, in half-full pages of 16
