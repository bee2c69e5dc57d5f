import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import sliceward
from sliceward.report.page import ReportTable
from sliceward.report.run import build_run_page
from sliceward.report.writing import write_report

SHORT_RUN_OPTIONS = {"requests": 2000, "workers": 1}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("core16")
    return sliceward.run(
        "core16", ["greedy", "q-learning"], replications=2, train_steps=40, out=out, **SHORT_RUN_OPTIONS
    )


def draw_chart(results, name):
    (chart,) = (
        chart for chart in build_run_page(results, results.scenario.network).charts if chart.name == name
    )
    figure = Figure()
    chart.draw(figure)
    return figure.axes


def parse_number(cell):
    return float(cell.split()[0].replace(",", "").rstrip("%"))


def test_run_writes_page_and_figures(results, parse_document):
    names = [
        "profit",
        "time-series",
        "network",
        "class-acceptance",
        "class-profit",
        "utilization",
        "learning",
        "rejections",
        "filling",
    ]
    files = {path.name for path in (results.folder / "figures").iterdir()}
    assert files == {f"{name}.{extension}" for name in names for extension in ("pdf", "svg")}
    page = parse_document(results.folder / "report.html")
    assert page.svg_texts == [
        text for name in names for text in parse_document(results.folder / f"figures/{name}.svg").svg_texts
    ]
    assert set(results["notes"]) <= set(page.texts)


def test_tables_match_results(results, parse_document):
    page = parse_document(results.folder / "report.html")
    (ranking,), (tiers,), (reasons,) = map(page.find_tables, ("of bound", "tier", "no capacity"))
    acceptance, profit = page.find_tables("class")
    saved = json.loads((results.folder / "results.json").read_text())["policies"]
    assert list(ranking) == list(saved)
    for name, metrics in saved.items():
        urllc = metrics["classes"]["urllc"]
        for cell, estimate in [
            (ranking[name]["profit/minute"], metrics["profit_rate"]),
            (ranking[name]["of bound"], metrics["share_of_bound"]),
            (tiers["edge"][name], metrics["tier_utilization"]["edge"]),
            (tiers["links"][name], metrics["link_utilization"]),
            (reasons[name]["no capacity"], metrics["rejections"]["capacity"]),
            (acceptance["urllc"][name], urllc["acceptance"]),
            (profit["urllc"][name], urllc["profit_rate"]),
        ]:
            assert parse_number(cell) == pytest.approx(
                estimate["mean"] * (100 if "%" in cell else 1), abs=0.051
            )


def test_profit_figure_matches_results(results):
    *lines, bound = draw_chart(results, "profit")[0].lines
    assert bound.get_xdata()[0] == results["bound"]["profit_rate"]
    for metrics, interval, marker in zip(results["policies"].values(), lines[::2], lines[1::2], strict=True):
        expected = [metrics["profit_rate"][key] for key in ("low", "high", "mean")]
        assert [*interval.get_xdata()[:2], *marker.get_xdata()] == expected


def test_acceptance_heatmap_matches_results(results):
    (axes,) = (axes for axes in draw_chart(results, "filling") if axes.get_title() == "greedy")
    cells = axes.collections[0].get_array().filled(np.nan)
    for row, counts in zip(cells, results["policies"]["greedy"]["portrait"]["by_fill"].values(), strict=True):
        shares = [a / o for a, o in zip(counts["admitted"], counts["offered"], strict=True) if o]
        assert row[np.isfinite(row)].tolist() == shares


def test_network_figure_has_every_node_and_link(results):
    lines, network = draw_chart(results, "network")[0].lines, results.scenario.network
    assert sum(
        len(line.get_xdata()) for line in lines if line.get_markeredgewidth() and line.get_marker() != "None"
    ) == len(network.nodes)
    assert sum(np.isnan(line.get_xdata()).sum() for line in lines) == len(network.links)


@pytest.mark.filterwarnings("error")
def test_report_renders_when_every_estimate_is_undefined(results, tmp_path, parse_document):
    def clear_estimates(data):
        if isinstance(data, dict):
            return (
                dict.fromkeys(data) if "values" in data else {key: clear_estimates(data[key]) for key in data}
            )
        return list(map(clear_estimates, data)) if isinstance(data, list) else data

    page = build_run_page(clear_estimates(results.data) | {"bound": None}, results.scenario.network)
    words = " ".join(parse_document(write_report(page, tmp_path)).texts).split()
    assert not {"None", "nan", "nan%"} & set(words)


def test_100_unprofitable_classes_are_tabulated_and_the_largest_10_plotted(tmp_path, parse_document):
    names = [f"c{n}" for n in range(96)] + ["<script>", "$x^{$", "_lead", "=1+1"]
    slices = {name: {"arrival_rate": 1, "duration": 1, "fee": 1, "demand": {"cpu": 1}} for name in names}
    results = sliceward.run(
        {"pool": {"cpu": 50}, "slices": slices}, ["greedy"], replications=1, **SHORT_RUN_OPTIONS
    )
    for loss, metrics in enumerate(results["policies"]["greedy"]["classes"].values()):
        metrics["profit"]["mean"] = metrics["profit_rate"]["mean"] = -loss
    page = parse_document(write_report(build_run_page(results, results.scenario.network), tmp_path))
    assert [list(table) for table in page.find_tables("class")] == [names, names]
    assert set(page.svg_texts) & set(names) == set(names[-10:])
    assert list(page.find_tables("resource", "greedy")[0]) == ["cpu"]
    assert not {"Learning", "The network by load and price"} & set(page.texts)


def test_trace_reports_total_profit(tmp_path):
    (tmp_path / "log.csv").write_text("arrival,duration,class\n" + "".join(f"{n},1,a\n" for n in range(8)))
    scenario = {
        "pool": {"cpu": 1},
        "slices": {"a": {"fee": 10, "demand": {"cpu": 1}}},
        "trace": {"file": str(tmp_path / "log.csv")},
    }
    results = sliceward.run(scenario, ["greedy"], workers=1)
    page = build_run_page(results, results.scenario.network)
    # Four requests are evaluated, and all are admitted.
    assert page.summary == "greedy earns 40.000. It reaches the hindsight bound."
    assert (
        next(b for b in page.sections[0].blocks if isinstance(b, ReportTable)).rows[0]["profit"] == "40.000"
    )
