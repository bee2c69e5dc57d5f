"""The policy that `serve` trains, and the notes that it prints."""

import json
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
from harness import build_pool

import sliceward
from sliceward.cli.serve import serve as serve_command
from sliceward.service.http import server


def test_serve_prints_the_notes_of_run(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(server, "create_server", lambda app: SimpleNamespace(run=lambda sockets: None))
    options = {"replications": 1, "requests": 100, "workers": 1}
    sliceward.run("pool-small", ["optimal"], out=tmp_path / "run", **options)
    policy = str(tmp_path / "run/policies/optimal.policy")
    assignments = ["pool.cpu=6", "slices.utilities.max_active=0"]
    capsys.readouterr()
    serve_command("pool-small", policy, tmp_path / "ledger.db", 0, assignments=assignments, as_json=True)
    captured = capsys.readouterr()
    scenario_note, policy_note = json.loads(captured.out)["notes"]
    assert "'utilities' is never admitted" in scenario_note
    assert "trained for other capacities" in policy_note
    assert f"Note: {scenario_note}\nNote: {policy_note}\n" in captured.err


def test_frozen_adaptive_serves_the_policy_that_run_trains(start_service, clock):
    settings = {"frozen": True, "budget": 0.02, "steps": 2000}
    document = build_pool(5, a={"arrival_rate": 10}, b={"arrival_rate": 10, "fee": 20})
    scenario = sliceward.load(document | {"policies": {"adaptive": settings}})
    results = sliceward.run(scenario, ["adaptive"], replications=1, requests=100, workers=1)
    api = start_service(scenario, "adaptive")
    for id in range(50):
        clock.advance_hours(1)
        assert api.request_slice(id, duration=0.5).json()["reason"] == "policy"
    np.testing.assert_equal(
        asdict(api.service.policy_provider.get_policy()), asdict(results.trained_policies["adaptive"])
    )
    assert api.service.repository.read_metadata("memory") is None
