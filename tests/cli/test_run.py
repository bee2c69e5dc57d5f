import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

SHORT_RUN = "--requests 500 --replications 3"
METRICS = ("profit", "profit_rate", "acceptance", "utilization", "efficiency", "share_of_bound")


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_json_is_one_document_and_the_files_agree_with_it(cli):
    result = cli(f"run pool-large -p greedy,optimal {SHORT_RUN} --seed 7 --json --decisions --out out")
    results = result.json
    assert "%" in result.stderr
    assert json.loads(Path("out/results.json").read_text()) == results
    assert (results["scenario"], results["seed"]) == ("pool-large", 7)
    assert results["bound"]["profit_rate"] == pytest.approx(135.405816)
    assert results["resolved_scenario"]["pool"]["cpu"] == 40
    assert "sliceward" in results["versions"]
    assert [row["policy"] for row in read_csv("out/results.csv")] == list(results["policies"])
    for row, (name, metrics) in zip(read_csv("out/results.csv"), results["policies"].items(), strict=True):
        assert [float(row[metric]) for metric in METRICS] == [metrics[metric]["mean"] for metric in METRICS]
        assert {"classes", "requests", "train_steps", "train_seconds", "simulate_seconds"} <= metrics.keys()
        assert Path(f"out/policies/{name}.policy").is_file()
        log = [json.loads(line) for line in Path(f"out/decisions/{name}.jsonl").read_text().splitlines()]
        assert len(log) == metrics["requests"] == 500
        assert sum(line["profit"] for line in log) == pytest.approx(metrics["profit"]["values"][0])


def test_intervals_use_the_t_distribution_and_differences_are_paired(cli):
    policies = cli(f"run pool-small -p greedy,optimal {SHORT_RUN} --json").json["policies"]
    difference = policies["optimal"]["difference_from"]["greedy"]["profit"]
    assert difference["values"] == list(
        np.subtract(*(policies[p]["profit"]["values"] for p in ("optimal", "greedy")))
    )
    for estimate in (difference, policies["greedy"]["acceptance"]):
        interval = stats.ttest_1samp(estimate["values"], 0).confidence_interval(0.95)
        assert (estimate["low"], estimate["high"]) == pytest.approx(tuple(interval))


def test_one_replication_has_no_interval(cli):
    metrics = cli("run pool-small -p greedy --requests 1 --replications 1 --json").json["policies"]["greedy"]
    assert all(metrics[metric]["low"] is metrics[metric]["high"] is None for metric in METRICS)


def test_the_table_is_ranked_by_profit(cli):
    result = cli("run pool-large -p greedy -p optimal --requests 5000")
    rows = [line for line in result.stdout.splitlines() if line.startswith(("greedy  ", "optimal  "))]
    assert [row.split()[0] for row in rows] == ["optimal", "greedy"]
    assert all("±" in row for row in rows)
    assert "135.4" in result.stdout


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pool-small", {"greedy", "optimal", "q-learning"}),
        ("core16", {"greedy", "aar", "nr", "q-learning", "planner"}),
    ],
)
def test_default_policies_depend_on_the_scenario(cli, name, expected):
    results = cli(f"run {name} --requests 100 --replications 1 --train-steps 5 --json").json
    assert expected <= results["policies"].keys()


def test_arrival_rates_reflect_overrides(cli):
    results = cli(f"run pool-small -p greedy {SHORT_RUN} --set demand.total_rate=15 --json").json
    assert results["arrival_rates"] == {"utilities": 6, "automotive": 4, "manufacturing": 5}


def test_each_run_gets_a_new_output_directory(cli):
    for _ in range(2):
        assert "runs" in cli(f"run pool-small -p greedy {SHORT_RUN}").stdout
    assert len(list(Path("runs").glob("*/results.json"))) == 2


def test_replacing_a_result_requires_overwrite(cli):
    cli(f"run pool-small -p optimal {SHORT_RUN} --out out")
    Path("out/mine.txt").write_text("keep")
    before = Path("out/results.json").read_text()
    rejected = cli(f"run pool-small -p greedy {SHORT_RUN} --out out")
    assert rejected.exit_code == 2
    assert "--overwrite" in rejected.stderr
    assert Path("out/results.json").read_text() == before

    results = cli(f"run pool-small -p greedy {SHORT_RUN} --out out --overwrite --json").json
    assert json.loads(Path("out/results.json").read_text()) == results
    assert not Path("out/policies/optimal.policy").exists()
    assert Path("out/mine.txt").read_text() == "keep"


def test_saved_policy_runs_alongside_the_builtin_of_the_same_name(cli):
    cli(f"run pool-small -p optimal {SHORT_RUN} --out out")
    first, second = (
        cli(f"run pool-small -p out/policies/optimal.policy,optimal {SHORT_RUN} --json")
        .json["policies"]
        .values()
    )
    assert first["profit"] == second["profit"]


@pytest.mark.parametrize("name", ["[bold]", "[/x]", "=1+1", ":smile:", 'größe, "klein"'])
def test_names_are_not_interpreted_as_markup_or_formulas(cli, name):
    quoted = json.dumps(name)
    slices = "arrival_rate = 1\nduration = 1\nfee = 1\ndemand = { cpu = 1 }"
    Path("odd.toml").write_text(f"name = {quoted}\npool = {{ cpu = 2 }}\n[slices.{quoted}]\n{slices}")
    for command in ("show odd.toml", "solve odd.toml", f"run odd.toml -p greedy {SHORT_RUN} --out out"):
        assert cli(command).stdout.count(name) >= 2
    (row,) = read_csv("out/results.csv")
    assert row["scenario"] == ("'=1+1" if name == "=1+1" else name)
    assert not any(cell.startswith("=") for cell in row)
    assert name in cli("show odd.toml --set", f"time_unit={quoted}").stderr
