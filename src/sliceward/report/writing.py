"""Write a `ReportPage` as `report.html` and `figures/`."""

import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sliceward.report.figures import render_chart
from sliceward.report.page import Chart, ReportPage, ReportTable


def write_report(page: ReportPage, output_directory: Path) -> Path:
    """Write a self-contained HTML page, and each chart as PDF and SVG. Return the path of the HTML file."""
    if len({chart.name for chart in page.charts}) < len(page.charts):
        raise ValueError(f"charts must have different names: {[chart.name for chart in page.charts]}")
    (output_directory / "figures").mkdir(parents=True, exist_ok=True)
    charts = {}
    for chart in page.charts:
        rendered = render_chart(chart)
        (output_directory / "figures" / f"{chart.name}.pdf").write_bytes(rendered.pdf)
        (output_directory / "figures" / f"{chart.name}.svg").write_bytes(rendered.svg)
        charts[chart.name] = {"svg": _prepare_inline_svg(rendered.svg), "width_inches": rendered.width_inches}
    environment = Environment(
        loader=PackageLoader("sliceward.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["chart"] = lambda block: isinstance(block, Chart)
    environment.tests["table"] = lambda block: isinstance(block, ReportTable)
    path = output_directory / "report.html"
    html = environment.get_template("page.html").render(page=page, charts=charts)
    path.write_text(html, encoding="utf-8", errors="replace")
    return path


def _prepare_inline_svg(svg: bytes) -> Markup:
    """Strip the XML prolog, and the unused group ids that repeat across charts. Matplotlib has escaped the text."""
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index(b"<svg") :].decode()))
