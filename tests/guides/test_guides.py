"""The guides' commands, run as they are printed."""

import json
import re
import shlex
import shutil
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

import sliceward
from sliceward import api
from sliceward.algorithms.planning import tuning
from sliceward.algorithms.registry import ALGORITHMS, build_configured_algorithms
from sliceward.cli import app
from sliceward.engine.placement import PLACERS
from sliceward.evaluation import metrics

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for path in (tmp_path / "examples").glob("*.toml"):
        with path.open("a") as scenario:
            scenario.write("\n[policies.planner]\nbudget = 0.05\n")  # only to plan more quickly
    monkeypatch.setattr(tuning, "BASE_WORK", 1e6)  # the same, for the built-in scenarios
    monkeypatch.setattr(api, "DEFAULT_SIMULATED_COUNT", 2)
    monkeypatch.chdir(tmp_path)


def run_guide(guide):
    """Run every command before `serve`, check that the files named in the text appear, and return all output."""
    path = ROOT / "docs" / guide
    text, output = path.read_text(encoding="utf-8"), ""
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines():
        if line.startswith("sliceward serve"):  # tests/service runs the rest
            break
        command, _, target = line.partition(" > ")
        program, *arguments = shlex.split(command)
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert (program, result.exit_code) == ("sliceward", 0), result.output
        output += result.output
        if target:
            Path(target).write_bytes(result.stdout_bytes)
    assert all(Path(name).is_file() for name in re.findall(r"`((?:runs|first|second)/\S+)`", text))
    assert all((path.parent / link).is_file() for link in re.findall(r"\]\(([^)#]+)", text))
    return output


def read_results(name):
    return json.loads(Path("runs", name, "results.json").read_bytes())


def get_profit(run, policy):
    return run["policies"][policy]["profit"]["mean"]


def test_request_log_guide_runs_and_ranks_planner_first():
    assert "The fit is good" in run_guide("guides/request-log.md")
    log = read_results("log")
    assert get_profit(log, "planner") > get_profit(log, "greedy") > get_profit(log, "as-logged")
    assert get_profit(read_results("decisions"), "planner") == get_profit(log, "planner")

    fees = {"video": 2, "metering": 3, "factory": 20}
    rows = Path("examples/requests.csv").read_text().split("\n")
    scored = [row.split(",") for row in rows[1:-1]][(len(rows) - 2) // 2 :]
    assert get_profit(log, "as-logged") == sum(
        fees[name] for *_, name, status in scored if status != "rejected"
    )


@pytest.mark.slow
def test_tutorial_runs_and_adaptive_beats_greedy():
    run_guide("tutorial.md")
    scores = json.loads(Path("first/results.json").read_bytes())["policies"]
    assert scores["adaptive"]["profit"]["mean"] > 1.45 * scores["greedy"]["profit"]["mean"]


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], ids=lambda page: page.name)
def test_every_link_resolves(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            }


def test_the_reference_s_examples_load():
    scenario, policies = (
        re.search(r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S)[1]
        for page in ("scenarios.md", "policies.md")
    )
    assert "myopic" in build_configured_algorithms(sliceward.load(tomllib.loads(scenario + policies)))


@pytest.mark.slow
def test_reservation_guide_runs_and_preemption_admits_more_emergencies():
    run_guide("guides/reservations.md")
    ahead, without = read_results("ahead"), read_results("no-preemption")
    assert get_profit(ahead, "planner") > get_profit(ahead, "greedy")
    with_share, without_share = (
        run["policies"]["greedy"]["classes"]["emergency"]["acceptance"]["mean"] for run in (ahead, without)
    )
    assert with_share > without_share + 0.1


def test_the_example_of_time_keys_loads_without_notes():
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/time.md").read_text(encoding="utf-8"), re.S)[1]
    scenario = sliceward.load(tomllib.loads(text))
    assert (scenario.has_reservations, scenario.has_early_ends, scenario.notes) == (True, True, ())


def test_upgrade_guide_runs_and_more_capacity_raises_profit():
    run_guide("guides/upgrades.md")
    today, *_, upgraded = (cell["results"] for cell in read_results("pool")["cells"])
    assert get_profit(upgraded, "greedy") > get_profit(today, "greedy")
    assert get_profit(upgraded, "as-logged") == get_profit(today, "as-logged")
    today, _, larger_node, _ = (cell["results"] for cell in read_results("network")["cells"])
    assert get_profit(larger_node, "greedy") > 1.01 * get_profit(today, "greedy")
    confirmed = [upgrade["set"] for upgrade in read_results("today")["upgrades"] if upgrade["confirmed"]]
    assert {"network.nodes.Hamburg.radio": 5200} in confirmed


def test_the_architecture_examples_work(tmp_path, monkeypatch):
    examples = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(encoding="utf-8"), re.S
    )
    (tmp_path / "extensions.py").write_text("\n".join(examples))
    monkeypatch.syspath_prepend(tmp_path)
    extensions = import_module("extensions")
    monkeypatch.setitem(ALGORITHMS, "bandit", extensions.Bandit)
    monkeypatch.setitem(PLACERS, "first-fit", extensions.place_last_fit)
    compute_metrics = metrics.compute_metrics

    def compute_extended_metrics(scenario, totals, *times):
        added = {"profit_per_admission": extensions.compute_profit_per_admission(totals)}
        return compute_metrics(scenario, totals, *times) | added

    monkeypatch.setattr(metrics, "compute_metrics", compute_extended_metrics)
    scores = sliceward.run("pool-small", ["bandit", "greedy"], replications=1, requests=1000)["policies"]
    assert scores["bandit"]["profit"] == scores["greedy"]["profit"]
    greedy = scores["greedy"]
    expected = greedy["profit"]["mean"] / (1000 * greedy["acceptance"]["mean"])
    assert greedy["profit_per_admission"]["mean"] == pytest.approx(expected)
    sliceward.run("core16", ["aar"], replications=1, requests=200, out="last", decisions=True)
    decisions = map(json.loads, Path("last/decisions/aar.jsonl").read_text().splitlines())
    edge = {
        decision["nodes"]["upf"]
        for decision in decisions
        if decision["accepted"] and decision["class"] == "embb"
    }
    assert "15" in edge
    assert "1" not in edge
