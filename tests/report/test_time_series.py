"""The figures over time, and reports of results that lack them or have many classes."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario
from matplotlib.dates import num2date
from matplotlib.figure import Figure

import sliceward
from sliceward.report.page import ReportTable
from sliceward.report.run import build_run_page
from sliceward.report.terminal import format_results


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Each day of March has 10 requests for the next day. The pool is down for the 20th."""
    rows = [
        f"2026-03-{day:02} 00:00,2026-03-{day + 1:02} 00:00,24" for day in range(1, 31) for _ in range(10)
    ]
    outage = {"node": "pool", "start": datetime(2026, 3, 20, tzinfo=UTC), "duration": 24}
    document = build_pool(8, only={"penalty": 3}) | {"outages": [outage]}
    scenario = load_trace_scenario(
        tmp_path_factory.mktemp("log"), document, ["arrival,start,duration", *rows]
    )
    return sliceward.run(scenario, ["greedy"], workers=1)


def test_panels_show_the_series_on_calendar_dates(results):
    charts = {chart.name: chart for chart in build_run_page(results, results.scenario.network).charts}
    assert "booked-ahead" in charts
    charts["time-series"].draw(figure := Figure())
    panels = {axes.get_ylabel(): axes for axes in figure.axes}
    days, profit_rates = panels["profit/hour"].lines[0].get_data()
    assert num2date(days[0]) == datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert 24 * profit_rates[17:21] == pytest.approx([8, 8, 8 - 8 * (1 + 3), 8])
    assert panels["profit/hour"].get_ylim()[0] < min(profit_rates)
    assert np.flatnonzero(panels["slices\ndropped"].lines[0].get_ydata()).tolist() == [19]
    (band,) = panels["in use"].collections[0].get_paths()
    assert [num2date(x).day for x in np.unique(band.vertices[:, 0])] == [20, 21]


def test_results_without_time_series_still_render(results):
    earlier = json.loads(results.to_json())
    del earlier["outages"]
    for key in ("time_series", "booked_ahead", "dropped", "penalties"):
        del earlier["policies"]["greedy"][key]
    sections = {
        section.title
        for section in build_run_page(earlier, results.scenario.network).sections
        if section.blocks
    }
    assert "Profit" in sections
    assert "Over time" not in sections
    assert "dropped" not in format_results(earlier)


def test_many_classes_give_short_output():
    classes = {f"c{index}": {"fee": 1 + index / 100, "rejection_penalty": 1} for index in range(150)}
    results = sliceward.run(
        build_pool(20, {"duration_known": True}, **classes), ["greedy"], requests=5000, replications=1
    )
    assert len(format_results(results)) < 1200
    blocks = [
        block
        for section in build_run_page(results, results.scenario.network).sections
        for block in section.blocks
    ]
    assert (
        max(len(block.rows) for block in blocks if isinstance(block, ReportTable) and not block.is_collapsed)
        <= 30
    )
