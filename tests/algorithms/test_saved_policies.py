"""Saved policies reproduce their metrics, or are rejected with an error that names the cause."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from harness import build_pool, extract_values, load_trace_scenario, run_with_log

import sliceward
from sliceward import InputError
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.registry import resolve_algorithms
from sliceward.algorithms.saved import load_policy
from sliceward.engine.actions import ActionSpec
from sliceward.policies.serialization import save_policy
from sliceward.policies.tabular import TabularPolicy
from sliceward.solvers import exact
from sliceward.solvers.mdp import PoolMdp, tabulate_policy

WINDOWED_POOL = build_pool(4, {"window": 0.5}, a={"arrival_rate": 5}, b={"arrival_rate": 5})


@pytest.mark.parametrize(
    ("name", "policies"), [("pool-small", ["optimal", "double-q"]), ("core16", ["nr", "q-learning"])]
)
def test_round_trip_gives_identical_metrics(name, policies, tmp_path):
    options = {"replications": 1, "requests": 3000, "seed": 5}
    steps = 30_000 if name == "pool-small" else 1000
    scenario = sliceward.load(name, {f"policies.{policies[1]}.keep_best": False})
    original = sliceward.run(scenario, policies, train_steps=steps, out=tmp_path, **options)["policies"]
    reloaded = sliceward.run(scenario, [tmp_path / f"policies/{p}.policy" for p in policies], **options)[
        "policies"
    ]
    assert original[policies[1]]["rejections"]["policy"]["mean"] > 0
    for policy in policies:
        assert extract_values(reloaded[policy]) == extract_values(original[policy])
        assert reloaded[policy]["placement"] == original[policy]["placement"]


@pytest.fixture
def policy_path(tmp_path):
    spec = ActionSpec("node-rank", 5, np.array([[1, 1], [0.5, 1], [0, 0]]))
    keys = np.array(list(np.ndindex(4, 4)))
    policy = TabularPolicy(spec, 0, keys, keys.sum(axis=1) % 3)
    save_policy(tmp_path / "mine.policy", policy, sliceward.load(WINDOWED_POOL))
    return tmp_path / "mine.policy"


def run_saved_policy(path, overrides=None):
    scenario = sliceward.load(WINDOWED_POOL, overrides)
    return run_with_log(scenario, resolve_algorithms(scenario, [path])["mine"].policy, 100)[0]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            {"slices": {"a": WINDOWED_POOL["slices"]["a"], "c": WINDOWED_POOL["slices"]["b"]}},
            "classes.*'b'.*'c'",
        ),
        ({"slices": dict(reversed(WINDOWED_POOL["slices"].items()))}, "classes.*order"),
        ({"pool.gpu": 1}, "resources.*'gpu'"),
        ({"admission.window": 0}, r"admission\.window=0\.5"),
        ({"time_unit": "minute"}, r"admission\.window=30"),
    ],
)
def test_scenario_mismatch_error_names_the_difference(policy_path, overrides, message):
    with pytest.raises(InputError, match=message):
        run_saved_policy(policy_path, overrides)


def test_other_capacities_and_prices_are_accepted(policy_path):
    assert run_saved_policy(policy_path, {"pool.cpu": 9, "slices.a.fee": 2}) != run_saved_policy(policy_path)


def rewrite_archive(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").item())
    arrays = {
        name: array for name, array in (arrays | change).items() if name in ("keys", "actions", "weights")
    }
    header |= {key: value for key, value in change.items() if key in header}
    with path.open("wb") as file:
        np.savez(file, header=json.dumps(header), **{k: v for k, v in arrays.items() if v is not None})


def test_rewritten_archive_without_changes_gives_the_same_decisions(policy_path):
    expected = run_saved_policy(policy_path)
    rewrite_archive(policy_path, {})
    assert run_saved_policy(policy_path) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"format": 3},
        {"kind": "oracle"},
        {"kind": "always"},
        {"placement": "best"},
        {"numbers": {}},
        {"numbers": {"levels": 4}},
        {"numbers": {"levels": -1}},
        {"keys": None},
        {"keys": np.zeros((16, 5), int)},
        {"keys": np.zeros((15, 2), int)},
        {"keys": np.zeros((16, 2))},
        {"keys": np.array(3)},
        {"actions": np.full(16, 3)},
        {"actions": np.full(16, -1)},
        {"actions": np.zeros((16, 1), int)},
        {"actions": np.array([{}] * 16, object)},
        {"weights": None},
        {"weights": np.ones((3, 3))},
        {"weights": np.ones((0, 2))},
        {"weights": np.ones(2)},
        {"weights": np.array(1)},
        {"weights": np.full((3, 2), 1.5)},
        {"weights": np.full((3, 2), np.nan)},
        {"weights": np.full((3, 2), "x")},
    ],
    ids=lambda change: next(iter(change)),
)
def test_invalid_header_or_array_is_rejected(policy_path, change):
    rewrite_archive(policy_path, change)
    with pytest.raises(InputError, match="mine"):
        run_saved_policy(policy_path)


@pytest.mark.parametrize("content", [b"", b"<html></html>", b"PK\x05\x06" + bytes(18)])
def test_file_of_another_format_is_rejected(policy_path, content):
    policy_path.write_bytes(content)
    with pytest.raises(InputError, match=r"mine\.policy: is not a saved policy"):
        run_saved_policy(policy_path)


def test_corrupted_file_is_rejected_or_gives_the_same_decisions(policy_path):
    rng, intact, expected, rejected_count = (
        random.Random(0),
        policy_path.read_bytes(),
        run_saved_policy(policy_path),
        0,
    )
    for _ in range(400):
        damaged, offset = bytearray(intact), rng.randrange(len(intact))
        damaged[offset : offset + rng.choice([1, 1, 1, 4, len(intact)])] = rng.randbytes(
            rng.choice([0, 1, 1, 1, 4])
        )
        policy_path.write_bytes(damaged)
        try:
            assert run_saved_policy(policy_path) == expected
        except InputError:
            rejected_count += 1
    assert rejected_count > 200


def test_run_notes_a_policy_trained_for_other_capacities_or_quotas(tmp_path):
    options, paths = {"replications": 1, "requests": 10}, [tmp_path / "policies/optimal.policy"]
    sliceward.run("pool-small", ["optimal"], out=tmp_path, **options)
    assert not sliceward.run("pool-small", paths, **options)["notes"]
    assert "other capacities" in sliceward.run("pool-large", paths, **options)["notes"][0]
    with_quota = sliceward.load("pool-small", {"slices.utilities.max_active": 1})
    assert "or quotas" in sliceward.run(with_quota, paths, **options)["notes"][0]


def transfer_policy(directory, policy, trained_scenario, scenario):
    """Save `policy` for `trained_scenario`, and return it as loaded for `scenario`."""
    save_policy(directory / "transferred.policy", policy, trained_scenario)
    return load_policy(directory / "transferred.policy").train(scenario, TrainingContext()).policy


def train_policy(scenario, name, steps=None):
    return resolve_algorithms(scenario, [name])[name].train(scenario, TrainingContext(steps=steps)).policy


def scale_pool(name, factor):
    network = sliceward.load(name).network
    capacities = zip(network.resources, network.capacity[0], strict=True)
    return {f"pool.{resource}": factor * capacity for resource, capacity in capacities}


@pytest.mark.parametrize("capacity", [4, 7, 12, 12.5, 30])
def test_resized_table_keeps_its_residual_capacity_threshold(tmp_path, capacity):
    trained, scenario = (sliceward.load(build_pool(cpu, low={}, high={})) for cpu in (10, capacity))
    # Like a learner's, the table lists only the states in which it rejects: class 0, with 1 to 3 units free.
    keys = np.array([(*counts, 0) for counts in np.ndindex(10, 10) if 7 <= sum(counts) < 10])
    policy = TabularPolicy(ActionSpec.from_scenario(trained), 0, keys, np.zeros(len(keys), int))
    policy = transfer_policy(tmp_path, policy, trained, scenario)
    mdp = PoolMdp.from_scenario(scenario)
    free = int(capacity) - mdp.active_counts.sum(axis=1)
    expected = np.column_stack([free > 3, free > 0])
    # `run` saves a resized policy reloaded.
    for candidate in (policy, transfer_policy(tmp_path, policy, scenario, scenario)):
        np.testing.assert_array_equal(tabulate_policy(scenario, mdp, candidate)[free > 0], expected[free > 0])


@pytest.mark.parametrize(
    ("name", "trained_overrides", "overrides"),
    [
        ("pool-large", {}, scale_pool("pool-large", 1.2)),
        ("pool-large", {}, scale_pool("pool-large", 0.5)),
        ("pool-mixed", {}, scale_pool("pool-mixed", 1.2)),
        ("pool-large", {"slices.manufacturing.max_active": 8}, {"slices.manufacturing.max_active": 12}),
        ("pool-large", {"slices.manufacturing.max_active": 8}, {"slices.manufacturing.max_active": 4}),
    ],
)
def test_a_resized_optimum_stays_near_the_new_optimum(tmp_path, name, trained_overrides, overrides):
    trained, scenario = sliceward.load(name, trained_overrides), sliceward.load(name, overrides)
    policy = transfer_policy(tmp_path, train_policy(trained, "optimal"), trained, scenario)
    assert (
        exact.evaluate_policy_exactly(scenario, policy).value > 0.97 * exact.solve_mdp(scenario).optimum.value
    )


@pytest.mark.parametrize(("state", "window"), [("counts", 0), ("shares", 0), ("counts", 0.02)])
def test_growing_a_slack_resource_changes_no_decision(tmp_path, state, window):
    settings = {"policies.q-learning": {"state": state, "keep_best": False}, "admission.window": window}
    trained, scenario = (sliceward.load("pool-large", settings | {"pool.cpu": cpu}) for cpu in (40, 70))
    policy = train_policy(trained, "q-learning", 20_000)
    expected, _ = run_with_log(trained, policy, 2000)
    assert any(decision["reason"] == "policy" for decision in expected)
    assert run_with_log(scenario, transfer_policy(tmp_path, policy, trained, scenario), 2000)[0] == expected


def test_a_resized_optimum_prices_any_request_size_by_residual_capacity(tmp_path):
    def build_document(cpu):
        return build_pool(cpu, low={"arrival_rate": 20}, high={"arrival_rate": 10, "fee": 4})

    def compute_last_cost(cpu, occupied):
        lines = ["arrival,duration,class,scale", *["0,9,high,1"] * occupied, "1,9,low,2"]
        scenario = load_trace_scenario(tmp_path, build_document(cpu), lines, {"slices.high.fee": 1000})
        return run_with_log(scenario, transfer_policy(tmp_path, policy, trained, scenario))[0][-1][
            "displaces"
        ]

    trained = sliceward.load(build_document(10))
    policy = train_policy(trained, "optimal")
    assert compute_last_cost(15, 12) == pytest.approx(compute_last_cost(10, 7))
    assert compute_last_cost(6, 3) == pytest.approx(compute_last_cost(10, 7))


def test_mlp_trained_on_constant_rates_is_rejected_on_periodic_rates():
    stored = Path(__file__).parents[1] / "stored/policy-1/net.policy"
    daily = sliceward.load("pool-small", {"slices.utilities.arrival_rate": {"period": 24, "rates": [1, 2]}})
    with pytest.raises(InputError, match="trained without periodic arrival rates"):
        sliceward.run(daily, [stored])
