"""No policy's decision depends on a later request, or on the hidden duration of an active slice."""

import json

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario

import sliceward

POLICIES = ["greedy", "nr", "q-learning", "rms-double-q", "dueling", "planner", "adaptive"]
ROW_COUNT, FIRST_CHANGED_ROW = 2400, 2000


def run_and_read_decisions(directory, document, rows, online):
    directory.mkdir()
    lines = ["arrival,duration,class,fee", *(",".join(map(str, row)) for row in rows)]
    settings = {"trace.train": 0.5, "policies.planner.budget": 0.03, "policies.adaptive.budget": 0.03}
    scenario = load_trace_scenario(directory, document, lines, settings)
    options = {"replications": 1, "train_steps": 1200, "online": online, "decisions": True}
    sliceward.run(scenario, POLICIES, out=directory / "out", upgrades=0, **options)
    logs = {name: (directory / f"out/decisions/{name}.jsonl").read_text().splitlines() for name in POLICIES}
    ignored_keys = ("duration", "profit")
    return {
        name: [{k: v for k, v in json.loads(line).items() if k not in ignored_keys} for line in lines]
        for name, lines in logs.items()
    }


def build_network(admission):
    core16 = sliceward.load("core16").spec.model_dump(exclude_none=True)
    topology = str(sliceward.scenario.list_builtin_scenarios()["core16"].with_suffix(".json"))
    templates = {"low": core16["slices"]["miot"], "high": core16["slices"]["urllc"]}
    slices = {
        name: {key: template[key] for key in ("functions", "links", "price")}
        for name, template in templates.items()
    }
    return {"network": core16["network"] | {"topology": topology}, "admission": admission, "slices": slices}


@pytest.mark.parametrize(
    ("document", "mean_duration", "online"),
    [
        (build_pool(8, low={"duration": None}, high={"duration": None}), 1, True),
        (build_pool(8, {"duration_known": True}, low={}, high={}), 1, False),
        (build_network({"window": 0.5}), 8, True),
    ],
    ids=["pool", "known durations", "network with windows"],
)
def test_decisions_are_independent_of_later_requests_and_hidden_durations(
    document, mean_duration, online, tmp_path
):
    rng = np.random.default_rng(0)
    arrivals = (np.arange(ROW_COUNT) + 0.5) / 20  # FIRST_CHANGED_ROW falls between two windows
    classes = rng.choice(["low", "high"], ROW_COUNT)
    rows = [
        [arrival, round(rng.exponential(mean_duration), 3), name, 1 if name == "low" else 9]
        for arrival, name in zip(arrivals, classes, strict=True)
    ]
    long_running = [10, ROW_COUNT // 2 - 5, FIRST_CHANGED_ROW - 40]
    for row in long_running:
        rows[row][1] = 200
    changed = [list(row) for row in rows[:FIRST_CHANGED_ROW]]
    changed += [
        [arrival + 0.01, 3 * duration, "high", 500] for arrival, duration, *_ in rows[FIRST_CHANGED_ROW:]
    ]
    if not document["admission"].get("duration_known"):
        for row in long_running:
            changed[row][1] = 5000

    before, after = (
        run_and_read_decisions(tmp_path / name, document, trace, online)
        for name, trace in (("a", rows), ("b", changed))
    )
    unchanged_count = FIRST_CHANGED_ROW - ROW_COUNT // 2
    for name in POLICIES:
        assert before[name][:unchanged_count] == after[name][:unchanged_count], name
        assert before[name][unchanged_count:] != after[name][unchanged_count:]
    for name in ("planner", "adaptive"):
        assert any("displaces" in decision for decision in before[name][:unchanged_count]), (
            "the policy is still greedy"
        )


def test_prices_of_reservations_are_independent_of_later_requests_and_hidden_durations(tmp_path):
    rng, names = np.random.default_rng(0), ["planner", "adaptive"]
    arrivals, is_reserved = (np.arange(ROW_COUNT) + 0.5) / 20, rng.random(ROW_COUNT) < 0.6
    starts = arrivals + is_reserved * rng.uniform(0.1, 4, ROW_COUNT).round(2)
    rows = np.column_stack([arrivals, starts, rng.uniform(0.1, 2, ROW_COUNT), np.where(is_reserved, 1, 9)])
    long_running = np.flatnonzero(~is_reserved)[[3, 450]]
    rows[long_running, 2], logs = 200, []
    for _ in range(2):
        lines = ["arrival,start,duration,fee", *(",".join(map(str, row)) for row in rows.round(3))]
        settings = {"trace.train": 0.5} | {f"policies.{name}.budget": 0.02 for name in names}
        scenario = load_trace_scenario(tmp_path, build_pool(10, only={"duration": None}), lines, settings)
        out = tmp_path / f"out{len(logs)}"
        sliceward.run(scenario, names, out=out, upgrades=0, replications=1, decisions=True)
        texts = [(out / f"decisions/{name}.jsonl").read_text().splitlines() for name in names]
        logs.append([[json.loads(line).get("displaces") for line in text] for text in texts])
        rows[long_running, 2] = 5000
        rows[FIRST_CHANGED_ROW:, 1:] += [3, 1, 500]
    unchanged_count = FIRST_CHANGED_ROW - ROW_COUNT // 2
    for before, after in zip(*logs, strict=True):
        assert any(before[:unchanged_count])
        assert before[:unchanged_count] == after[:unchanged_count]
        assert before[unchanged_count:] != after[unchanged_count:]
