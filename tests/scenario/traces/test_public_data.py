"""Third-party logs, compared with the standard library's parsers."""

import csv
import json

from trace_logs import convert_to_hours

from sliceward.scenario import load


def test_cloud_trace_matches_csv_module(shared):
    trace = load(shared / "data/cloud-trace/scenario.toml").trace
    with (shared / "data/cloud-trace/pods.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: int(row["creation_time"]))
    assert trace.list_request_ids(0, len(trace)) == [row["name"] for row in rows]
    assert convert_to_hours(trace, trace.arrival + trace.duration) == [
        int(row["deletion_time"]) / 3600 for row in rows
    ]
    assert trace.demand["memory"].tolist() == [int(row["memory_mib"]) for row in rows]


def test_virne_graphs_match_json_module(shared):
    trace = load(shared / "data/geant/scenario.toml").trace
    rows = map(json.loads, (shared / "data/geant/requests.jsonl").read_text().splitlines())
    graphs = [trace.custom_graphs[index] for index in trace.custom_graph_index]
    assert [[link.bandwidth for link in graph.links] for graph in graphs] == [
        [link["bandwidth"] for link in row["links"]] for row in rows
    ]
