import csv
import gc
import json
import threading
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario
from typer.testing import CliRunner

import sliceward
from sliceward import InputError
from sliceward.cli import app
from sliceward.experiments import comparison, sweep
from sliceward.experiments.grid import parse_vary
from sliceward.report.formatting import format_estimate
from sliceward.report.sweep import tabulate_grid_points
from sliceward.scenario import list_builtin_scenarios
from sliceward.scenario.traces.log import RequestLog

FEE, CPU = "slices.manufacturing.fee", "network.tiers.all.capacity.cpu"
SHORT_RUN = {"requests": 500, "replications": 2, "train_steps": 500}


@pytest.fixture(autouse=True)
def skip_report_writing(monkeypatch, request):
    if "report" not in request.node.name:
        monkeypatch.setattr("sliceward.report.writing.write_report", lambda *_: None)


def sweep_fees(values=(1, 4), policies=("greedy",), scenario="pool-small", **options):
    return sliceward.sweep(scenario, {FEE: values}, policies, **SHORT_RUN | options)


def test_varying_an_unused_resource_is_rejected():
    with pytest.raises(InputError, match="no request asks for the resource 'cpuu'; did you mean 'cpu'"):
        sliceward.sweep("pool-small", {"pool.cpuu": [1, 2]}, ["greedy"])


def test_varying_a_tier_without_nodes_is_rejected():
    with pytest.raises(InputError, match="no node is in the tier 'egde'; did you mean 'edge'"):
        sliceward.sweep("core16", {"network.tiers.egde.capacity.cpu": [100, 200]}, ["greedy"])


def test_varying_the_arrival_rate_of_a_trace_is_rejected(tmp_path):
    document = load_trace_scenario(
        tmp_path, build_pool(1, a={}), ["arrival,duration,class", "0,1,a", "1,1,a"]
    )
    with pytest.raises(InputError, match="a trace has its own arrivals"):
        sliceward.sweep(document, {"slices.a.arrival_rate": [1, 5]}, ["greedy"])


def test_command_prints_a_note_shared_by_grid_points_once(tmp_path):
    vary = ["--vary", f"{FEE}=1,2", "--set", "slices.utilities.max_active=0"]
    arguments = ["sweep", "pool-small", "-p", "greedy", "--requests", "10", "--out", str(tmp_path), *vary]
    assert CliRunner().invoke(app, arguments).stdout.count("'utilities' is never admitted") == 1


def test_each_grid_point_equals_a_separate_run(strip_timings):
    policies = ["greedy", "optimal", "q-learning"]
    vary = {FEE: np.array([1, 6]), "policies.q-learning.discount": [0.5, 0.9]}
    points = list(sliceward.sweep("pool-small", vary, policies, seed=3, **SHORT_RUN))
    assert [tuple(point["settings"].values()) for point in points] == [(1, 0.5), (1, 0.9), (6, 0.5), (6, 0.9)]
    for point in points:
        expected = sliceward.run(
            sliceward.load("pool-small", point["settings"]), policies, seed=3, **SHORT_RUN
        )
        assert strip_timings(point["results"]) == strip_timings(json.loads(expected.to_json()))


@pytest.mark.parametrize("name", list_builtin_scenarios())
def test_variant_differs_from_its_base_only_in_the_overridden_key(name):
    variant = sweep.ScenarioVariants(sliceward.load(name))({"time_unit": "day"})
    assert variant.spec.model_dump() == sliceward.load(name, {"time_unit": "day"}).spec.model_dump()


def test_grid_points_use_the_same_requests():
    low_fee, high_fee = (point["results"]["policies"]["greedy"] for point in sweep_fees())
    assert low_fee["acceptance"] == high_fee["acceptance"]
    assert low_fee["profit"]["mean"] < high_fee["profit"]["mean"]


def test_trace_is_reread_only_if_its_parsing_inputs_change(trace_scenario_path, monkeypatch, strip_timings):
    read_calls, read = [], RequestLog.read_trace
    monkeypatch.setattr(RequestLog, "read_trace", lambda *args: read_calls.append(1) or read(*args))
    points = list(sliceward.sweep(trace_scenario_path, {CPU: [1, 2], "slices.a.fee": [1, 2]}, ["greedy"]))
    assert len(read_calls) == 1
    for point in points + list(sliceward.sweep(trace_scenario_path, {"trace.train": [0.2, 0.8]}, ["greedy"])):
        expected = sliceward.run(sliceward.load(trace_scenario_path, point["settings"]), ["greedy"])
        assert strip_timings(point["results"]) == strip_timings(json.loads(expected.to_json()))


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"requests": 501}, {"policies": ["optimal"]}, {"online": True}]
)
def test_changed_option_invalidates_the_cache(change):
    sweep_fees(out="out")
    assert sweep_fees(out="out").reused_count == 2
    with pytest.raises(InputError, match="--overwrite"):
        sweep_fees(out="out", **change)
    assert sweep_fees(out="out", overwrite=True, **change).reused_count == 0


def test_extended_grid_reuses_the_shared_points():
    sweep_fees(out="out")
    assert sweep_fees((4, 5, 1), out="out", overwrite=True).reused_count == 2


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("log.csv", "41,5", "41,6"), ("net.gml", "width 9", "width 8"), ("scenario.toml", "fee = 5", "fee = 6")],
)
def test_changed_input_file_invalidates_the_cache(trace_scenario_path, file, old, new):
    def count_reused_points():
        return sliceward.sweep(
            trace_scenario_path, {CPU: [1, 2]}, ["greedy"], out="out", overwrite=True
        ).reused_count

    assert (count_reused_points(), count_reused_points()) == (0, 2)
    path = trace_scenario_path.with_name(file)
    path.write_text(path.read_text().replace(old, new))
    assert count_reused_points() == 0


def test_changed_policy_file_or_code_version_invalidates_the_cache(monkeypatch):
    def count_reused_points():
        return sweep_fees(policies=["saved/policies/optimal.policy"], out="out", overwrite=True).reused_count

    for fee in (4, 9):
        scenario = sliceward.load("pool-small", {FEE: fee})
        sliceward.run(scenario, ["optimal"], out="saved", overwrite=True, **SHORT_RUN)
        assert (count_reused_points(), count_reused_points()) == (0, 2)
    monkeypatch.setattr(sweep, "compute_code_version", lambda: "another version")
    assert count_reused_points() == 0


def test_corrupt_or_newer_cache_entry_is_recomputed(strip_timings):
    before = strip_timings(list(sweep_fees((1, 2, 3), out="out")))
    corrupt, newer, _ = Path("out/cells").iterdir()
    corrupt.write_text(corrupt.read_text()[:100])
    newer.write_text(json.dumps(json.loads(newer.read_text()) | {"format": 2}))
    resumed = sweep_fees((1, 2, 3), out="out")
    assert (resumed.reused_count, strip_timings(list(resumed))) == (1, before)


def test_failed_grid_point_is_reported_and_is_the_only_one_retried(monkeypatch):
    run_replication = comparison.run_replication

    def fail_at_fee_2(scenario, *arguments):
        if scenario.fees[2] == 2:
            raise MemoryError("too large")
        return run_replication(scenario, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(comparison, "run_replication", fail_at_fee_2)
        results = sweep_fees((1, 2, 3), out=True)
    assert results.errors == {1: "MemoryError: too large"}
    with (results.folder / "results.csv").open() as file:
        rows = [(bool(row["profit"]), row["error"]) for row in csv.DictReader(file)]
    assert rows == [(True, ""), (False, "MemoryError: too large"), (True, "")]
    resumed = sweep_fees((1, 2, 3), out=True)
    assert (resumed.folder, resumed.reused_count, resumed.errors) == (results.folder, 2, {})


def test_custom_policy_runs_in_one_thread_and_is_never_cached():
    threads = set()

    def record_thread(observation, mask):
        threads.add(threading.get_ident())
        return int(mask[1])

    for _ in range(2):
        threads.clear()
        results = sweep_fees((1, 2, 3, 4), ["greedy", record_thread], workers=4, out="out", overwrite=True)
        assert (len(threads), results.reused_count, results.errors) == (1, 0, {})
    assert results.to_frame().groupby(FEE)["profit"].nunique().tolist() == [1] * 4


def test_number_of_grid_points_in_memory_is_bounded():
    comparison_counts = []

    def count_comparisons(fraction):
        if fraction > 0.8 and not comparison_counts:
            comparison_counts.append(
                sum(type(instance) is comparison.Comparison for instance in gc.get_objects())
            )

    gc.collect()
    sweep_fees(range(60), workers=2, progress=count_comparisons)
    assert comparison_counts[0] < 10


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({FEE: [1, -1]}, "with slices.manufacturing.fee = -1: .*greater than or equal to 0"),
        ({"admission.window": [0, 1]}, "with admission.window = 1: .*cannot run optimal"),
        ({"admission.widow": [1]}, "did you mean 'window'"),
        ({"policies.dueling.discount": [0.5]}, "dueling is not among the policies"),
        ({FEE: range(101), "pool.cpu": range(100)}, "limit of 10,000 points"),
        ({FEE: count()}, "limit of 10,000 points"),
        ({FEE: []}, "has no values"),
        ({FEE: [1, 1]}, "has a duplicate value"),
        ({FEE: [float("nan")]}, "finite numbers"),
        ({FEE: "12"}, "give a list"),
        ({}, "nothing is varied"),
    ],
)
def test_invalid_grid_is_rejected_before_any_file_is_written(vary, message):
    with pytest.raises(InputError, match=message):
        sliceward.sweep("pool-small", vary, ["optimal"], out=True)
    assert not list(Path().iterdir())


def test_vary_values_parse_as_toml_or_unquoted_strings():
    assignments = ["a=1, 2.5", "b=compact,first-fit,3", "c={x=1,y=2},{x=3}", 'd="p,q",[1,2]']
    assert parse_vary(assignments) == {
        "a": [1, 2.5],
        "b": ["compact", "first-fit", 3],
        "c": [{"x": 1, "y": 2}, {"x": 3}],
        "d": ["p,q", [1, 2]],
    }
    for invalid in (["a"], ["a="], ["a=1", "a=2"]):
        with pytest.raises(InputError, match="--vary"):
            parse_vary(invalid)


def test_report_and_csv_escape_names():
    results = sliceward.sweep(
        "pool-small", {"name": ["=1+1", "<script>"]}, ["greedy"], out="out", **SHORT_RUN
    )
    page = Path("out/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "exact optimum" in Path("out/figures/profit.svg").read_text()
    with Path("out/results.csv").open() as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1", "<script>"]
    assert json.loads(Path("out/results.json").read_text())["cells"] == list(results)


def test_command_exits_with_1_if_a_grid_point_failed(monkeypatch):
    monkeypatch.setattr(comparison, "run_replication", lambda *_: 1 / 0)
    result = CliRunner().invoke(app, ["sweep", "pool-small", f"--vary={FEE}=1,2", "-p", "greedy"])
    assert result.exit_code == 1
    assert "of which 2 failed" in result.stdout


def test_table_lists_the_varied_policy_even_if_another_ranks_first():
    vary = {"policies.q-learning.steps": [10, 20]}
    results = sliceward.sweep("pool-small", vary, ["optimal", "q-learning"], replications=2, requests=5000)
    for row, point in zip(tabulate_grid_points(results, 10), results, strict=True):
        expected = format_estimate(point["results"]["policies"]["q-learning"]["profit_rate"])
        assert (row["policy"], row["profit/hour"], row["best policy"]) == ("q-learning", expected, "optimal")
