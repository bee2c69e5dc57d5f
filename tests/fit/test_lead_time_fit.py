"""`fit` recovers the lead times and start intervals that a log was drawn with."""

import tomllib

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario

import sliceward

COUNT = 4000
DRAW_LEAD_TIMES = {
    "exponential": lambda rng: rng.exponential(6, COUNT),
    "fixed": lambda rng: np.full(COUNT, 6.0),
    "lognormal": lambda rng: 6 * rng.lognormal(-(0.5**2) / 2, 0.5, COUNT),
    None: lambda rng: np.zeros(COUNT),
}


@pytest.fixture
def fit_starts(tmp_path):
    def fit_starts(arrivals, starts, window=0):
        lines = [
            "arrival,start,duration",
            *(f"{a:.6f},{s:.6f},4" for a, s in zip(arrivals, starts, strict=True)),
        ]
        document = build_pool(6, {"window": window, "duration_known": True}, a={"price": 1, "lead_time": 99})
        return sliceward.fit(load_trace_scenario(tmp_path, document, lines))

    return fit_starts


@pytest.mark.parametrize("distribution", DRAW_LEAD_TIMES)
@pytest.mark.parametrize(("interval", "window"), [(None, 0), (4, 0), (None, 2), (4, 2)])
def test_fit_recovers_lead_time_and_start_interval(fit_starts, distribution, interval, window):
    rng = np.random.default_rng(0)
    arrivals = np.sort(rng.uniform(0, COUNT / 2, COUNT)).round(6)
    decisions = (arrivals // window + 1) * window if window else arrivals
    starts = np.maximum(arrivals + DRAW_LEAD_TIMES[distribution](rng), decisions)
    fitted = fit_starts(arrivals, np.ceil(starts / interval) * interval if interval else starts, window)
    table = tomllib.loads(fitted.to_toml())["slices"]["a"]
    lead_time = table.get("lead_time", {})
    expected = {"mean": 6} | ({"cv": np.expm1(0.5**2) ** 0.5} if distribution == "lognormal" else {})
    assert lead_time.pop("distribution", None) == distribution
    assert lead_time == pytest.approx(
        expected if distribution else {}, rel=0 if distribution == "fixed" else 0.05
    )
    assert table.get("start_interval") == interval
    assert fitted.quality["shortfalls"] == {}
    assert fitted.quality["greedy"]["acceptance"]["close"]


@pytest.mark.parametrize(
    ("share", "expected"), [(0.2, "but the fit has none"), (0.8, "has only reservations")]
)
def test_mixed_class_follows_its_majority_and_reports_the_rest(fit_starts, share, expected):
    rng = np.random.default_rng(0)
    arrivals = np.sort(rng.uniform(0, 500, 1000))
    fitted = fit_starts(arrivals, arrivals + 6 * (rng.random(1000) < share))
    assert fitted.quality["classes"]["a"]["lead_time"] == 6 * round(share)
    assert expected in fitted.quality["shortfalls"]["a"][0]


def test_durations_of_reservations_that_have_not_started_are_not_censored(tmp_path):
    rng = np.random.default_rng(0)
    rows = zip(range(2000), rng.exponential(10, 2000), strict=True)
    lines = [f"{a},{a + 1500},{duration},{'reserved' if a >= 500 else 'ended'}" for a, duration in rows]
    scenario = load_trace_scenario(tmp_path, build_pool(6, a={}), ["arrival,start,duration,status", *lines])
    assert sliceward.fit(scenario).scenario.mean_durations == pytest.approx([10], rel=0.06)


def test_fit_leaves_out_dated_outages(tmp_path):
    document = build_pool(6, a={}) | {"outages": [{"node": "pool", "start": "2026-03-02", "duration": 1}]}
    lines = ["arrival,duration", "2026-03-01,1", "2026-03-03,2"]
    fitted = sliceward.fit(load_trace_scenario(tmp_path, document, lines))
    assert fitted.scenario.outages == ()
    assert "leaves out the outages" in fitted.quality["notes"][0]
