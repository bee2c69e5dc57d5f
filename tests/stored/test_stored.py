"""Files as earlier releases wrote them. They are never made again: every later release must open them whole."""

import json
from pathlib import Path

import pytest
from harness import format_decision, run_with_log

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.saved import load_policy
from sliceward.solvers import exact

# What each earned on pool-small when it was saved. `always` is greedy, and `displacements` optimal.
EXPECTED_PROFIT_RATES = {
    "always": 24.026901,
    "table": 30.162684,
    "net": 29.414791,
    "displacements": 31.208791,
    "prices": 31.178808,
}


@pytest.mark.parametrize("kind", EXPECTED_PROFIT_RATES)
def test_a_policy_of_format_1_earns_what_it_did(kind):
    scenario = sliceward.load("pool-small")
    saved = load_policy(Path(__file__).parent / f"policy-1/{kind}.policy")
    saved.validate_scenario(scenario)
    assert exact.evaluate_policy_exactly(scenario, saved.policy).value == pytest.approx(
        EXPECTED_PROFIT_RATES[kind], abs=1e-6
    )


@pytest.mark.parametrize(("prefix", "window"), [("", 0), ("window-", 0.25)])
@pytest.mark.parametrize("kind", ["always", "table", "net", "prices"])
def test_a_network_policy_of_format_1_repeats_its_decisions(kind, prefix, window):
    directory = Path(__file__).parent / "network-1"
    overrides = {"admission.window": window, "trace.file": str(directory / "requests.csv"), "trace.train": 0}
    scenario = sliceward.load(directory / "scenario.toml", overrides)
    saved = load_policy(directory / f"{prefix}{kind}.policy")
    saved.validate_scenario(scenario)
    decisions, metrics = run_with_log(scenario, saved.train(scenario, TrainingContext()).policy)
    expected = json.loads((directory / "expected.json").read_text())[prefix + kind]
    assert [format_decision(decision) for decision in decisions] == expected["decisions"].split()
    assert metrics["profit"] == pytest.approx(expected["profit"])
