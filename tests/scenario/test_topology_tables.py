"""Topologies as tables of links and nodes."""

import json

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import CASES, load_scenario

import sliceward
from sliceward.errors import InputError
from sliceward.experiments.variants import ScenarioVariants

LINKS = [["From", "To", "Capacity", "Latency (ms)"], ["Köln", "007", 1200, 2.5], ["007", "Ulm", 40, 0.125]]
NODES = [["Site", "CPU", "Lon", "Lat"], ["Ulm", 64, 9.5, 48], ["007", 1.5, -3.25, 40], ["Köln", None, 7, 51]]


def write_table(path, rows):
    header, *records = rows
    if path.suffix == ".csv":
        lines = (";".join(str(cell or "").replace(".", ",") for cell in row) for row in rows)
        path.write_text("\ufeffBackbone 2026\r\n\r\n" + "\r\n".join(lines), encoding="utf-8")
    elif path.suffix == ".tsv":
        path.write_text(
            "\n".join("\t".join(str(cell or "") for cell in row) for row in rows), encoding="utf-8"
        )
    elif path.suffix == ".xlsx":
        write_workbook(path, {"Sheet": rows})
    else:
        lines = path.with_suffix(".jsonl")
        lines.write_text("\n".join(json.dumps(dict(zip(header, row, strict=True))) for row in records))
        if path.suffix == ".parquet":
            duckdb.read_json(str(lines)).write_parquet(str(path))


def write_workbook(path, sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in [["Backbone 2026"], [], *rows]:
            sheet.append(row)
    workbook.save(path)


def assert_expected_network(network):
    assert network.nodes == ("Ulm", "007", "Köln")
    assert network.capacity.tolist() == [[64], [1.5], [10]]
    assert network.positions.tolist() == [[9.5, 48], [-3.25, 40], [7, 51]]
    assert network.links.tolist() == [[0, 1], [1, 2]]
    assert (network.bandwidth.tolist(), network.latency.tolist()) == ([40, 1200], [0.125, 2.5])


def test_csv_edge_list_loads_without_node_table():
    network = sliceward.load(CASES / "edge-list/scenario.toml").network
    assert network.nodes == ("A", "B", "C")
    assert (network.bandwidth.tolist(), network.latency.tolist()) == ([100, 40], [2, 3])


@pytest.mark.parametrize("extension", ["csv", "tsv", "xlsx", "jsonl", "parquet"])
def test_every_format_gives_the_same_network(tmp_path, extension):
    names = {"topology": f"links.{extension}", "node_table": f"nodes.{extension}"}
    write_table(tmp_path / names["topology"], LINKS)
    write_table(tmp_path / names["node_table"], NODES)
    assert_expected_network(load_scenario(tmp_path, {}, **names).network)


def test_one_workbook_holds_both_tables(tmp_path):
    names = {"topology": "net.xlsx", "node_table": "net.xlsx"}
    links = [[number, *row] for number, row in zip(["ID", 1, 2], LINKS, strict=True)]
    write_workbook(tmp_path / "net.xlsx", {"Links": links, "Nodes": NODES})
    assert_expected_network(load_scenario(tmp_path, {}, **names).network)
    write_workbook(tmp_path / "net.xlsx", {"Planned": LINKS[:2], "Links": links, "Nodes": NODES})
    with pytest.raises(InputError, match=r"set network\.link_sheet"):
        load_scenario(tmp_path, {}, **names)
    assert_expected_network(load_scenario(tmp_path, {}, **names, link_sheet="Links").network)


def test_uncalculated_formula_is_not_replaced_by_the_default(tmp_path):
    write_table(tmp_path / "net.xlsx", [["source", "target", "bandwidth"], ["a", "b", "=4*10"]])
    with pytest.raises(InputError, match="row 4, column 'bandwidth': is a formula"):
        load_scenario(tmp_path, {}, topology="net.xlsx", link={"bandwidth": 100})


@settings(max_examples=10)
@given(st.lists(st.tuples(*[st.sampled_from("abcd")] * 2, st.integers(0, 9999)), min_size=1, max_size=8))
def test_table_equals_node_link_json(tmp_path, rows):
    graph = {
        "nodes": [{"id": name} for name in dict.fromkeys(name for row in rows for name in row[:2])],
        "edges": [{"source": start, "target": end, "bandwidth": value / 8} for start, end, value in rows],
    }
    table = "source,target,bandwidth\n" + "".join(
        f"{start},{end},{value / 8}\n" for start, end, value in rows
    )
    expected = load_scenario(tmp_path, {"net.json": graph}).network
    network = load_scenario(tmp_path, {"net.csv": table}, directed=False).network
    assert network.nodes == expected.nodes
    assert network.links.tolist() == expected.links.tolist()
    assert network.bandwidth.tolist() == expected.bandwidth.tolist()


def test_node_table_adds_attributes_to_a_graph_file(tmp_path):
    gml = 'graph [ node [ id 0 label "Ulm" cpu 1 ] node [ id 1 ] edge [ source 0 target 1 bw 5 ] ]'
    files = {"net.gml": gml, "nodes.csv": "id,CPU\nULM,64\n"}
    assert load_scenario(tmp_path, files, node_table="nodes.csv").network.capacity.tolist() == [[64], [10]]


def test_mapped_columns_are_read_and_node_names_normalized(tmp_path):
    files = {"net.csv": "Von;Nach;Rate\nBad Tölz;Ulm;1.200,5\nbad  to\u0308lz ;Kiel;40\n"}
    attributes = {"source": "Von", "target": "Nach", "bandwidth": "Rate"}
    network = load_scenario(tmp_path, files, attributes=attributes).network
    assert (network.nodes, network.bandwidth.tolist()) == (("Bad Tölz", "Ulm", "Kiel"), [1200.5, 40])


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [
        ("a;b;5\nb;a;5", {}, [5]),
        ("a;b;5\na;b;5", {}, [10]),
        ("a;b;5\nb;a;5\nb;c;1", {"directed": True}, [5, 1]),
        ("a;b;5\nb;a;5\nb;c;1", {"directed": False}, [10, 1]),
        ("a;b;1.200", {"decimal": ","}, [1200]),
        ("a;b;1.200\nb;c;2,5", {}, [1200, 2.5]),
        ("a;b;1.200\nb;c;2.5", {}, [1.2, 2.5]),
    ],
)
def test_direction_and_decimal_mark_are_inferred_unless_set(tmp_path, rows, options, expected):
    files = {"net.csv": f"source;target;bandwidth\n{rows}\n"}
    assert load_scenario(tmp_path, files, **options).network.bandwidth.tolist() == expected


@pytest.mark.parametrize(
    ("links", "nodes", "message"),
    [
        ("a;b;5\nb;a;5\nb;c;1", None, r"set network\.directed"),
        ("a;b;1.200", None, r"'1\.200'; it is ambiguous, so set network\.decimal"),
        ("a;b;fast", None, "between 'a' and 'b' has bandwidth = 'fast'"),
        ("a;b;5\nTotal;;5", None, "line 3, column 'target': is empty"),
        ("", None, "no rows"),
        ("a;Ulmm;5", "id\na\nUlm", r"net\.csv: 'Ulmm' is not .*nodes\.csv; did you mean 'Ulm'"),
        ("a;b;5", "id\na\nb\na", r"nodes\.csv: the node id 'a' is duplicated"),
        ("a;b;5", "id;cpu\na;1\nb;1\nTotal;2", "'Total', a row of totals"),
        ("a;b;5", "id;cpu\na;-1\nb;1", r"nodes\.csv: node 'a' has cpu = '-1'"),
        ("a;b;5", "a;1\nb;1", r"nodes\.csv: has no column 'id'.*network\.attributes\.id"),
    ],
)
def test_invalid_table_is_rejected(tmp_path, links, nodes, message):
    files = {"net.csv": f"source;target;bandwidth\n{links}\n", "nodes.csv": nodes or ""}
    with pytest.raises(InputError, match=message):
        load_scenario(tmp_path, files, **({"node_table": "nodes.csv"} if nodes else {}))


def test_variants_and_fit_use_the_node_table(tmp_path):
    files = {
        "net.csv": "source,target\na,b\n",
        "nodes.csv": "id,cpu\na,5\nb,9\n",
        "reversed.csv": "id,cpu\nb,9\na,5\n",
        "log.csv": "arrival,duration,class,site\n" + "".join(f"{time},1,s,a\n" for time in range(40)),
        "scenario.toml": """
            network = { topology = "net.csv", node_table = "nodes.csv" }
            trace.file = "log.csv"
            slices.s = { fee = 1, functions = [{ name = "f", at_site = true, demand.cpu = 1 }] }""",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    scenario = sliceward.load(tmp_path / "scenario.toml")
    variant = ScenarioVariants(scenario)({"network.node_table": "reversed.csv"})
    assert {variant.network.nodes[site] for site in variant.trace.site} == {"a"}
    assert sliceward.load(sliceward.fit(scenario).document).network.capacity.tolist() == [[5], [9]]
