import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from sliceward.report import plots
from sliceward.report.figures import render_chart
from sliceward.report.formatting import truncate_label
from sliceward.report.page import Chart, ReportPage, ReportTable, Section
from sliceward.report.palette import assign_styles
from sliceward.report.plots import BoundLine, Series
from sliceward.report.writing import write_report

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["<script>", "=1+1", "$x^{$", "_lead", "[bold]", "$a$ & {{ 7 }}", "超低遅延", '<g id="x"']
STYLE = assign_styles(["greedy"])["greedy"]
ESTIMATES = [
    {"mean": 2.0, "low": 1.0, "high": 3.0},
    {"mean": None},
    {"mean": -4.0, "low": None, "high": None},
]


def draw_axes(draw):
    figure = Figure()
    draw(figure)
    return figure.axes[0]


def build_series(names):
    return [Series(name, style, ESTIMATES, [0, 10, 1000]) for name, style in assign_styles(names).items()]


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("report")
    blocks = [
        *NAMES,
        ReportTable([dict(zip(NAMES, NAMES, strict=True))], text_column_count=4),
        ReportTable([]),
        Chart(
            "lines",
            NAMES[0],
            plots.plot_lines(build_series(NAMES), NAMES[2], NAMES[2], BoundLine("bound", 5), log_x=True),
        ),
        Chart("rows", "", plots.plot_stacked_bars(NAMES, {"part": [0.5] * len(NAMES)}, "share")),
    ]
    write_report(
        ReportPage(NAMES[0], NAMES[0], [Section(NAMES[0], blocks), Section("Empty", [])]), output_directory
    )
    return output_directory


def test_user_names_are_escaped_and_rendered_as_text(output_directory, parse_document):
    page = parse_document(output_directory / "report.html")
    assert "script" not in page.tags
    assert set(NAMES) <= set(page.texts)
    assert page.tables == [[NAMES, NAMES]]
    assert all(page.svg_texts.count(name) >= 2 for name in NAMES)
    for chart in ("lines", "rows"):
        assert set(NAMES) <= set(
            ElementTree.parse(output_directory / "figures" / f"{chart}.svg").getroot().itertext()
        )


def test_page_has_no_external_references(output_directory, parse_document):
    page = parse_document(output_directory / "report.html")
    ids = [value for key, value in page.attributes if key == "id"]
    targets = [value for key, value in page.attributes if key.endswith(("href", "src"))]
    targets += re.findall(r"url\((.*?)\)", page.source)
    assert len(ids) == len(set(ids))
    assert targets
    assert set(targets) <= {f"#{name}" for name in ids}
    assert "@import" not in page.source


def test_empty_section_is_omitted(output_directory, parse_document):
    assert "Empty" not in parse_document(output_directory / "report.html").texts


def test_pdf_embeds_truetype_and_no_type3_fonts(output_directory):
    pdf = (output_directory / "figures" / "lines.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


def test_rendering_ignores_and_preserves_user_rcparams():
    chart = Chart("one", "", plots.plot_lines(build_series(["bell\a"]), "x", "y"))
    expected = render_chart(chart)
    ElementTree.fromstring(expected.svg)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        user_rc_params = matplotlib.rcParams.copy()
        assert render_chart(chart) == expected
        assert dict.__eq__(matplotlib.rcParams, user_rc_params)


def test_duplicate_chart_names_raise(tmp_path):
    chart = Chart("twice", "", plots.plot_lines([], "x", "y"))
    with pytest.raises(ValueError, match="different names"):
        write_report(ReportPage("", "", [Section("", [chart, chart])]), tmp_path)


def test_line_plot_draws_means_bands_and_bound():
    series = Series("a", STYLE, [ESTIMATES[0], {"mean": 5, "low": 4, "high": 7}], ["low", "high"])
    axes = draw_axes(plots.plot_lines([series], "x", "y", BoundLine("bound", [8, 9], series.x)))
    assert [line.get_xydata().tolist() for line in axes.lines] == [[[0, 2], [1, 5]], [[0, 8], [1, 9]]]
    assert set(map(tuple, axes.collections[0].get_paths()[0].vertices)) == {(0, 1), (0, 3), (1, 4), (1, 7)}
    assert [label.get_text() for label in axes.get_xticklabels()] == ["low", "high"]


def test_axis_limits_include_a_distant_bound():
    series = Series("a", STYLE, ESTIMATES[:1], [1])
    assert draw_axes(plots.plot_lines([series], "x", "y", BoundLine("bound", 50))).get_ylim()[1] > 50
    assert draw_axes(plots.plot_ranking([series], "x", BoundLine("bound", 50))).get_xlim()[1] > 50


def test_missing_value_is_plotted_as_nan():
    axes = draw_axes(plots.plot_grouped_bars(["x", "y", "z"], [Series("a", STYLE, ESTIMATES)], "profit"))
    np.testing.assert_equal(axes.lines[-1].get_xydata(), [[2, 0], [np.nan, 1], [-4, 2]])


def test_styles_are_unique_and_fixed_for_builtin_policies():
    styles = assign_styles(["dueling", "greedy", *(f"mine-{n}" for n in range(13))])
    assert len({style.color for style in styles.values()}) == 15
    assert len({style.marker for style in styles.values()}) == 15
    assert styles["dueling"] == assign_styles(["dueling"])["dueling"]


def test_truncated_label_keeps_both_ends():
    assert truncate_label("a-very-long-variant-of-dueling-1", 11) == "a-ver…ing-1"
