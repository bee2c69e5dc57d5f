"""Windows and tied times."""

from decimal import Decimal

import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from naive import SECONDS

import sliceward
from sliceward.policies.constant import create_greedy_policy


def run_greedy(directory, rows, window=0, **overrides):
    lines = ["arrival,duration,class", *(f"{arrival},{duration},a" for arrival, duration in rows)]
    scenario = load_trace_scenario(directory, build_pool(1, {"window": window}, a={}), lines, overrides)
    return run_with_log(scenario, create_greedy_policy(scenario))[0]


@pytest.mark.parametrize("unit", SECONDS)
def test_a_slice_ends_before_an_arrival_at_its_end_time(unit, tmp_path):
    rows = [(Decimal("0.1") + Decimal("0.2") * number, "0.2") for number in range(200)]
    assert all(line["accepted"] for line in run_greedy(tmp_path, rows, **{"trace.time_unit": unit}))


# A step of the trace, in its own unit, and the window that it equals or is a multiple of, in hours.
@pytest.mark.parametrize(
    ("unit", "step", "window"),
    [
        ("hour", "0.1", 0.1),
        ("second", "1260", 0.35),
        ("minute", "6", 0.1),
        ("day", "0.125", 1),
        ("day", "1", 2),
        ("week", "1", 24),
        ("month", "1", 1),
    ],
)
def test_an_arrival_on_a_boundary_opens_the_next_window(unit, step, window, tmp_path):
    hours = float(step) * SECONDS[unit] / 3600
    rows = [(Decimal(step) * number, step) for number in range(200)]
    log = run_greedy(tmp_path, rows, window, **{"trace.time_unit": unit})
    assert [line["start"] for line in log] == pytest.approx([hours * n + window for n in range(200)])


def test_windows_of_date_times_count_from_the_epoch(tmp_path):
    # 2024-01-01 began 473,352 hours after the epoch, which is 5 more than a multiple of 7.
    rows = [("2024-01-01T01:59:59Z", 0), ("2024-01-01T02:00:00Z", 0)]
    assert [line["start"] for line in run_greedy(tmp_path, rows, 7)] == pytest.approx(
        [473_354, 473_361], abs=1e-6
    )


@pytest.mark.parametrize(("window", "duration"), [(0.1, 0.3), (0.7, 2.1), (0.01, 0.07)])
def test_a_fixed_duration_of_whole_windows_releases_its_capacity_on_time(window, duration):
    slices = {"arrival_rate": 30 / window, "duration": {"distribution": "fixed", "mean": duration}}
    scenario = sliceward.load(build_pool(1, {"window": window}, a=slices))
    starts = [
        line["start"]
        for line in run_with_log(scenario, create_greedy_policy(scenario), 2000)[0]
        if line["accepted"]
    ]
    assert len(starts) > 5
    assert starts == pytest.approx([starts[0] + duration * number for number in range(len(starts))])
