"""Time series, against the totals and against the decision log."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from random_cases import generate_case

import sliceward
from sliceward.policies.constant import create_greedy_policy


def run_greedy(scenario, **options):
    return sliceward.run(scenario, ["greedy"], workers=1, **options)["policies"]


def assert_series_match_totals(score):
    series = score["time_series"]
    assert len({len(values) for values in series.values()}) == 1
    assert series["start"][1:] == series["end"][:-1]
    assert sum(series["requests"]) == pytest.approx(score["requests"])
    assert sum(series["admitted"]) == pytest.approx(score["requests"] * score["acceptance"]["mean"])
    for key in series.keys() & {"profit", "moved", "preempted", "dropped", "penalties"}:
        assert sum(series[key]) == pytest.approx(score[key]["mean"])


@pytest.mark.parametrize("seed", range(4))
def test_each_bin_matches_the_decision_log(seed, tmp_path):
    case = generate_case(seed, tmp_path, pool=seed % 2 == 0, placer="first-fit", rows=200)
    scenario = sliceward.load(case.document, {"trace.train": 0})
    log, metrics = run_with_log(scenario, create_greedy_policy(scenario))
    series = metrics["time_series"]
    assert len(series["start"]) > 3
    bins = np.searchsorted(series["start"][1:], [line["arrival"] for line in log], "right")
    for key, weights in {"requests": None, "admitted": "accepted", "profit": "profit"}.items():
        expected = np.bincount(bins, weights and [line[weights] for line in log], len(series[key]))
        assert series[key] == pytest.approx(expected, abs=1e-9)
    elapsed = series["end"][-1] - series["start"][0]
    assert sum(series["used_time"]) / elapsed == pytest.approx(metrics["utilization"])


def test_a_log_with_timestamps_has_bins_of_whole_days(tmp_path):
    """One slice of 6 hours, in a pool of 2, arrives every 3 hours for 40 days, and 1 more every 6 after that."""
    first = datetime(2026, 3, 1, tzinfo=UTC)
    hours = [*range(0, 960, 3), *range(960, 1920, 6)]
    lines = [f"{first + timedelta(hours=hour):%Y-%m-%d %H:%M},6,ended" for hour in hours]
    document = build_pool(2, only={}) | {"time_unit": "hour"}
    scores = run_greedy(load_trace_scenario(tmp_path, document, ["arrival,duration,status", *lines]))
    series = scores["greedy"]["time_series"]
    assert scores["as-logged"]["time_series"] == series
    assert_series_match_totals(scores["greedy"])
    dates = list(map(datetime.fromisoformat, series["date"]))
    assert dates[0] == first
    assert {(date.hour, date.minute) for date in dates} == {(0, 0)}
    assert (series["utilization"][1], series["utilization"][-1]) == (1, 0.5)
    assert set(series["acceptance"]) == {1}


@pytest.mark.parametrize("requests", [1, 25, 3000, 200_000])
@pytest.mark.parametrize("window", [0, 0.7])
def test_series_of_generated_demand_are_bounded_and_sum_to_the_totals(requests, window):
    scenario = build_pool(3, {"window": window}, a={"arrival_rate": 4}, b={"fee": 3})
    score = run_greedy(scenario, requests=requests, replications=3)["greedy"]
    if score["evaluation"] == "simulation":
        assert_series_match_totals(score)
        assert len(score["time_series"]["start"]) <= 37
    else:
        assert score["time_series"] is None


def test_bins_resolve_the_period_of_a_long_run():
    periodic = {"arrival_rate": {"period": 24, "rates": [200, 20]}}
    score = run_greedy(build_pool(1000, only=periodic), requests=100_000, replications=2)["greedy"]
    assert_series_match_totals(score)
    start, end, requests = (np.array(score["time_series"][key][:-1]) for key in ("start", "end", "requests"))
    assert requests / (end - start) == pytest.approx(np.where(start % 24 < 12, 200, 20), rel=0.5)
    assert end[-1] - start[0] > 2 * 24


def test_booked_ahead_equals_rate_times_overlap():
    """With ample capacity, a reservation for the time t ahead has been made if t is under its lead time."""
    fixed = {"distribution": "fixed"}
    times = {"lead_time": {"mean": 4} | fixed, "duration": {"mean": 2} | fixed}
    score = run_greedy(build_pool(1000, only={"arrival_rate": 100} | times), requests=50_000, replications=1)[
        "greedy"
    ]
    time, share = (np.array(score["booked_ahead"][key]) for key in ("time", "utilization"))
    assert share == pytest.approx(100 * np.clip(6 - time, 0, 2) / 1000, abs=0.01)
    assert np.mean(score["time_series"]["reserved"]) == pytest.approx(100 * 4, rel=0.03)
