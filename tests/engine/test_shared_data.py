"""Other people's traces and networks, against figures and an audit made without sliceward."""

import json
import subprocess
import sys

import numpy as np
import pytest

import sliceward
from sliceward.evaluation.simulation import evaluate_policy
from sliceward.policies.constant import create_greedy_policy


@pytest.mark.parametrize(
    ("train", "requests", "admitted", "profit", "bound"),
    [(0, 8124, 4523, 165_703.118, 211_936.47), (0.5, 4062, 1937, 42_966.106, 56_477.11)],
)
def test_cloud_trace_matches_the_reference_figures(shared, train, requests, admitted, profit, bound):
    """The bounds exclude five requests that ask for more memory than the pool has."""
    scenario = sliceward.load(shared / "data/cloud-trace/scenario.toml", {"trace.train": train})
    results = sliceward.run(scenario, ["greedy"])
    greedy = results["policies"]["greedy"]
    assert greedy["requests"] == requests
    assert greedy["acceptance"]["mean"] == pytest.approx(admitted / requests)
    assert greedy["profit"]["mean"] == pytest.approx(profit, abs=0.0005)
    assert results["bound"]["kind"] == "hindsight"
    assert results["bound"]["profit"] == pytest.approx(bound, abs=0.05)
    assert greedy["share_of_bound"]["mean"] == pytest.approx(profit / bound)


@pytest.mark.parametrize(
    ("train", "requests", "admitted", "profit"),
    [(0, 45_149, 27_009, 7_667_595.88), (0.5, 22_575, 11_382, 3_518_001.74)],
)
def test_greedy_on_bookings_matches_the_reference_figures(shared, train, requests, admitted, profit):
    scenario = sliceward.load(shared / "data/bookings/scenario.toml", {"trace.train": train})
    metrics = evaluate_policy(scenario, create_greedy_policy(scenario), np.random.default_rng(0), 0)
    assert metrics["acceptance"] == pytest.approx(admitted / requests, rel=1e-12)
    assert metrics["profit"] == pytest.approx(profit, abs=0.005)


@pytest.mark.parametrize("name", ["wx100", "geant"])
@pytest.mark.slow
def test_the_audit_passes_every_placer(shared, name, tmp_path):
    directory = shared / "data" / name
    results = sliceward.run(
        directory / "scenario.toml", ["greedy", "aar", "nr"], out=tmp_path, decisions=True
    )
    assert {score["placement"] for score in results["policies"].values()} == {
        "compact",
        "first-fit",
        "node-rank",
    }
    for policy, score in results["policies"].items():
        command = [
            sys.executable,
            shared / "tools/audit.py",
            directory,
            tmp_path / f"decisions/{policy}.jsonl",
        ]
        audit = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert audit.returncode == 0, audit.stderr
        ours = {
            "acceptance": score["acceptance"],
            "revenue": score["profit"],
            "efficiency": score["efficiency"],
        }
        assert json.loads(audit.stdout) == pytest.approx({key: ours[key]["mean"] for key in ours})
        assert 0 < score["share_of_bound"]["mean"] <= 1


@pytest.mark.parametrize(
    ("file", "nodes", "links"),
    [
        ("Geant2012.gml", 40, 61),
        ("Garr201201.gml", 61, 75),
        ("DeutscheTelekom.gml", 39, 62),
        ("Interoute.graphml", 110, 146),
        ("Kdl.gml", 754, 895),
    ],
)
def test_core16s_slices_run_on_the_topology_zoo(shared, file, nodes, links):
    topology = {
        "network.topology": str(shared / "data/topologies" / file),
        "network.tiers.core.count": nodes // 4,
    }
    scenario = sliceward.load("core16", topology)
    assert (len(scenario.network.nodes), len(scenario.network.links)) == (nodes, links)
    results = sliceward.run(scenario, ["greedy", "aar", "nr"], replications=1, requests=500)
    assert all(score["profit"]["mean"] > 0 for score in results["policies"].values())
    assert all(c["acceptance"]["mean"] > 0 for c in results["policies"]["greedy"]["classes"].values())
