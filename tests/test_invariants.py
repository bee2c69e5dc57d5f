"""Properties of every valid scenario, tested on random ones. SLICEWARD_CASES sets their number."""

import copy
import json
import os
import random
import tomllib

import numpy as np
import pytest
from harness import compute_half_width
from random_cases import generate_case

import sliceward
from sliceward.scenario import list_builtin_scenarios

CASES = range(int(os.environ.get("SLICEWARD_CASES", "4")))


def generate_document(seed, directory):
    """Pools and networks, at any load and any scale of money, some with a class that never comes."""
    rng = random.Random(seed)
    document = generate_case(seed, directory, pool=seed % 2 == 0, trace=False, placer="compact").document
    load, money = rng.choice([1e-3, 0.3, 1, 3, 30]), rng.choice([1e-9, 1, 1e9])
    for position, slices in enumerate(document["slices"].values()):
        slices["arrival_rate"] *= 0 if position and rng.random() < 0.15 else load
    return rescale_document(document, money=money) | {"policies": {"planner": {"budget": 0.03}}}


def rescale_document(document, money=1.0, time=1.0):
    """The same scenario, with amounts of money multiplied by `money`, and of time by `time`."""
    document = copy.deepcopy(document)

    def scale_entry(table, key, factor):
        if isinstance(table.get(key), dict):
            table[key] = {name: value * factor for name, value in table[key].items()}
        elif key in table:
            table[key] *= factor

    scale_entry(document["admission"], "window", time)
    if network := document.get("network"):
        for table in (network["link"], *network["tiers"].values()):
            scale_entry(table, "cost", money / time)
    for slices in document["slices"].values():
        for key, factor in {"fee": money, "extras": money, "arrival_rate": 1 / time}.items():
            scale_entry(slices, key, factor)
        scale_entry(slices, "price", money / time)
        scale_entry(slices, "unit_price", money / time)
        scale_entry(slices["duration"], "mean", time)
    return document


@pytest.mark.parametrize("seed", CASES)
def test_no_policy_exceeds_the_bound_and_planner_is_not_below_greedy(seed, tmp_path):
    policies = ["greedy", "planner", "q-learning"]
    results = sliceward.run(
        generate_document(seed, tmp_path), policies, replications=6, requests=20_000, train_steps=3000
    )
    bound = results["bound"]["profit_rate"]
    for name in policies:
        earned = results["policies"][name]["profit_rate"]
        assert earned["mean"] - compute_half_width(earned) <= bound * (1 + 1e-9), name
    gain = results["policies"]["planner"]["difference_from"]["greedy"]["profit_rate"]
    assert gain["mean"] + compute_half_width(gain) >= 0


@pytest.mark.parametrize("seed", CASES)
@pytest.mark.parametrize("rows", [3, 120])
def test_no_policy_exceeds_the_hindsight_bound_on_a_short_or_skewed_log(seed, rows, tmp_path):
    case = generate_case(seed, tmp_path, pool=seed % 2 == 0, placer="compact", rows=rows)
    if seed % 4 < 2:  # one row, and then a long silence
        logged = [case.rows[0], *(row | {"arrival": row["arrival"] + 1e5} for row in case.rows[1:])]
        (tmp_path / "trace.jsonl").write_text("\n".join(map(json.dumps, logged)))
    budgets = {f"policies.{name}.budget": 0.002 for name in ("planner", "adaptive")}
    scenario = sliceward.load(case.document, {"trace.train": 0.5, **budgets})
    policies = ["greedy", "planner", "adaptive", "fixed", "q-learning"]
    results = sliceward.run(scenario, policies, replications=1, train_steps=300, online=seed % 3 == 0)
    for name in policies:
        assert (
            results["policies"][name]["profit"]["mean"] <= results["bound"]["profit"] * (1 + 1e-6) + 1e-9
        ), name


@pytest.mark.parametrize("seed", CASES[::4])
@pytest.mark.parametrize("pool", [True, False], ids=["pool", "network"])
def test_no_decision_depends_on_the_unit_of_time_or_money(seed, pool, tmp_path):
    document, policies, logs = (
        generate_document(seed + (not pool), tmp_path),
        ["greedy", "planner", "double-q"],
        [],
    )
    for directory, factors in {"plain": {}, "money": {"money": 1024}, "time": {"time": 64}}.items():
        options = {"replications": 1, "requests": 500, "train_steps": 2000, "decisions": True}
        sliceward.run(rescale_document(document, **factors), policies, out=tmp_path / directory, **options)
        lines = {
            name: (tmp_path / directory / f"decisions/{name}.jsonl").read_text().splitlines()
            for name in policies
        }
        logs.append(
            {name: [(d["reason"], d["nodes"]) for d in map(json.loads, lines[name])] for name in policies}
        )
    for name in policies:
        assert logs[0][name] == logs[1][name] == logs[2][name], name


NUMBERS = [-1, 0, 1, 2, 10**17, 2**70, 1e-320, 1e-17, 1e-6, 0.3, 1e4, 1e18, float("nan"), float("inf")]
VALUES = [*NUMBERS, None, True, "", "core", "cpu", "0", [], [0], ["cpu", 1], {}, {"cpu": 1}, {"mean": 0}]


def iterate_entries(table):
    for key, value in table.items() if isinstance(table, dict) else enumerate(table):
        yield table, key
        if isinstance(value, dict | list):
            yield from iterate_entries(value)


@pytest.mark.parametrize("seed", CASES)
def test_a_mutated_scenario_runs_or_raises_an_input_error(seed):
    rng = random.Random(seed)
    for _ in range(60):
        name = rng.choice(["core16", "pool-mixed", "pool-shifting"])
        run_mutated(name, rng.randrange(10**6), rng.choice(VALUES))


def run_mutated(name, position, value):
    path = list_builtin_scenarios()[name]
    document = tomllib.loads(
        path.read_text().replace('"core16.json"', json.dumps(str(path.with_suffix(".json"))))
    )
    table, key = (every := list(iterate_entries(document)))[position % len(every)]
    if value is None:
        del table[key]
    else:
        table[key] = value
    try:
        results = sliceward.run(document, ["greedy"], replications=1, requests=200)
    except sliceward.InputError:
        return
    score = json.loads(results.to_json())["policies"]["greedy"]
    assert score["evaluation"] is None or np.isfinite(score["profit"]["mean"])
