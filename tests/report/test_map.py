"""The map, and the advice beside it."""

import itertools
import json

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from networks import CASES, create_slice_class, load_scenario

import sliceward
from sliceward.report.network import plot_network
from sliceward.report.run import build_run_page
from sliceward.report.terminal import format_results
from sliceward.report.writing import write_report

pytestmark = pytest.mark.filterwarnings("error")
LABELS = ["<script>", "$x^{$", "[bold]", "=1+1"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """A ring of four nodes with `LABELS`, which are all overloaded."""
    directory = tmp_path_factory.mktemp("ring")
    topology = {
        "nodes": [{"id": index, "label": label} for index, label in enumerate(LABELS)],
        "edges": [{"source": index, "target": (index + 1) % 4} for index in range(4)],
    }
    slice_class = create_slice_class(1) | {"arrival_rate": 80}
    slice_class["functions"][0]["at_site"] = True
    scenario = load_scenario(directory, {"net.json": topology}, slice_class)
    return sliceward.run(scenario, ["greedy"], requests=4000, upgrades=4, out=directory / "out")


def draw_map(draw):
    figure = Figure(figsize=(1, 1), dpi=72)
    FigureCanvasAgg(figure)
    draw(figure)
    return figure.axes[0]


@pytest.mark.parametrize(
    ("topology", "min_label_count"), [("sndlib/germany50", 50), ("caida/2024-08/7018", 20)]
)
def test_labels_overlap_neither_each_other_nor_a_node(topology, min_label_count):
    tiers = {"all": {"capacity": {"cpu": 1}}}
    document = {
        "network": {"topology": f"topohub:{topology}", "tiers": tiers},
        "slices": {"s": create_slice_class(1)},
    }
    network = sliceward.load(document).network
    load = np.random.default_rng(0).random(len(network.nodes) + len(network.links))
    axes = draw_map(plot_network(network, load, 0 * load, ""))
    boxes = [text.get_window_extent() for text in axes.texts]
    markers = np.concatenate([line.get_xydata() for line in axes.lines if line.get_marker() != "None"])
    assert len(markers) == len(network.nodes)
    assert len(boxes) >= min_label_count
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert not any(box.count_contains(axes.transData.transform(markers)) for box in boxes)


def test_bottleneck_link_leads_the_tables_and_has_the_only_halo():
    results = sliceward.run(CASES / "networks/bottleneck.toml", ["greedy"], requests=2000, upgrades=1)
    sections = {
        section.title: section.blocks
        for section in build_run_page(results, results.scenario.network).sections
    }
    chart, busiest = sections["The network by load and price"]
    assert busiest.rows[0]["busiest"] == sections["Bottlenecks"][1].rows[0]["bottleneck"] == "a - b"
    assert sections["Upgrades"][1].rows[0]["upgrade"] == "a - b: bandwidth 40 to 50"
    assert sections["Upgrades"][2].rows[0]["option"] == "--set network.links.a.b.bandwidth=50"

    axes = draw_map(chart.draw)
    (halo,) = (line for line in axes.lines if line.get_linewidth() > 5)
    centers = {text.get_text(): np.array(text.get_position()) for text in axes.texts}
    nearest = [
        min(centers, key=lambda name: np.linalg.norm(centers[name] - end)) for end in halo.get_xydata()[:2]
    ]
    assert nearest == ["a", "b"]
    assert len(halo.get_xdata()) == 3


def test_labels_stay_text(results, parse_document):
    page = parse_document(results.folder / "report.html")
    assert "script" not in page.tags
    assert set(LABELS) <= set(page.svg_texts)
    assert set(page.find_tables("bottleneck")[0]) == set(LABELS)
    assert all(f"{label}: cpu 10 to 13" in str(results) for label in LABELS)


def test_results_without_the_keys_by_location_still_open(results, tmp_path, parse_document):
    stored = json.loads(results.to_json())
    for key in ("bottlenecks", "upgrades", "locations"):
        del stored[key]
    del stored["bound"]["relaxation"], stored["policies"]["greedy"]["location_utilization"]
    stored["policies"]["greedy"]["portrait"] |= {"node_load": [0.1, 0.9, 0.2, 0.3], "link_load": [0] * 4}
    page = parse_document(write_report(build_run_page(stored, results.scenario.network), tmp_path))
    assert next(iter(page.find_tables("busiest")[0])) == LABELS[1]
    assert not {"Bottlenecks", "Upgrades"} & set(page.texts)
    assert "greedy earns" in format_results(stored)
