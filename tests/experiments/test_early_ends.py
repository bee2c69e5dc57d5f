"""Runs with preemption, outages and penalties: their metrics, their evaluation plan and their report."""

import json

import pytest
from harness import build_pool, load_trace_scenario

import sliceward
from sliceward.algorithms.baselines import Greedy
from sliceward.evaluation.metrics import CHANGE_METRICS
from sliceward.experiments.evaluation_plan import describe_unscored_outages, plan_evaluation
from sliceward.report.page import ReportTable
from sliceward.report.run import build_run_page

URGENT = {"priority": 1, "always_admit": True}


def create_outage(start, duration=1, planned=False):
    return {"node": "pool", "start": start, "duration": duration, "planned": planned}


def build_failing_line(directory):
    topology = {"nodes": [{"id": "x"}, {"id": "y"}], "links": [{"source": "x", "target": "y"}]}
    (directory / "line.json").write_text(json.dumps(topology))
    network = {
        "topology": str(directory / "line.json"),
        "link": {"bandwidth": 1},
        "tiers": {"all": {"capacity": {"cpu": 3}}},
        "failures": {"nodes": {"mean_time_between": 10, "mean_time_to_repair": 0.5}},
    }
    return {"network": network, "slices": build_pool(0, only={"arrival_rate": 4, "penalty": 2})["slices"]}


@pytest.mark.parametrize(
    ("basic", "outages", "expected"),
    [
        ({"penalty": 1}, [], set()),
        ({"rejection_penalty": 1}, [], {"penalties"}),
        ({"preemptible": True}, [], {"preempted"}),
        ({"penalty": 1}, [create_outage(50)], {"dropped", "penalties"}),
    ],
)
def test_only_possible_changes_are_shown(basic, outages, expected):
    document = build_pool(2, basic=basic, urgent=URGENT) | {"outages": outages}
    results = sliceward.run(document, ["greedy"], requests=1000, replications=2, workers=1)
    score, page = results["policies"]["greedy"], build_run_page(results, results.scenario.network)
    tables = [
        block for section in page.sections for block in section.blocks if isinstance(block, ReportTable)
    ]
    columns = {column for table in tables for column in table.rows[0]}
    for shown in (
        score,
        score["classes"]["basic"],
        score["time_series"],
        results.rows()[0],
        columns,
        str(results).split(),
    ):
        assert set(shown) & set(CHANGE_METRICS) == expected


def test_losses_have_the_right_sign_and_no_share_of_a_negative_bound():
    document = build_pool(1, only={"arrival_rate": 10, "rejection_penalty": 2})
    policies = {"greedy": "greedy", "reject": lambda observation, mask: 0}
    results = sliceward.run(document, policies, requests=1000, replications=2, workers=1)
    greedy, reject = results["policies"].values()
    assert (reject["profit"]["mean"], reject["penalties"]["mean"]) == (-2000, 2000)
    assert reject["profit_rate"]["mean"] < greedy["profit_rate"]["mean"] < 0
    assert greedy["share_of_bound"]["mean"] is None
    assert f" {1 - reject['profit_rate']['mean'] / greedy['profit_rate']['mean']:.1%} " in str(results)


def test_failures_are_common_to_policies_and_leave_the_requests_unchanged(tmp_path):
    document = build_failing_line(tmp_path)
    policies = {"greedy": "greedy", "accept": lambda observation, mask: 1}
    options = {"requests": 1000, "replications": 2, "workers": 1}
    first, second = sliceward.run(document, policies, **options)["policies"].values()
    assert first["time_series"] == second["time_series"]
    assert first["moved"]["mean"] > 0
    assert len(set(first["dropped"]["values"])) == 2
    del document["network"]["failures"]
    reliable = sliceward.run(document, ["greedy"], **options)["policies"]["greedy"]
    assert reliable["time_series"]["requests"] == first["time_series"]["requests"]


def test_a_trace_with_failures_is_replicated_and_so_are_its_logged_decisions(tmp_path):
    lines = ["arrival,duration,status", *(f"{time},2.5,ended" for time in range(300))]
    scenario = load_trace_scenario(tmp_path, build_failing_line(tmp_path), lines)
    scores = sliceward.run(scenario, ["greedy"], workers=1)["policies"]
    assert len(set(scores["greedy"]["dropped"]["values"])) > 1
    assert scores["as-logged"]["dropped"] == scores["greedy"]["dropped"]


def test_logged_rejections_pay_their_penalty(tmp_path):
    lines = ["arrival,duration,status", "0,5,ended", "1,5,rejected", "2,5,ended"]
    scenario = load_trace_scenario(tmp_path, build_pool(1, only={"rejection_penalty": 10}), lines)
    logged = sliceward.run(scenario, ["greedy"], workers=1)["policies"]["as-logged"]
    assert (logged["profit"]["mean"], logged["penalties"]["mean"], logged["overfull"]) == (2 - 10, 10, 1)
    assert sum(logged["profit"]["blocks"]) == 2 - 10


def test_training_sees_no_unplanned_outage_of_the_scored_part(tmp_path, monkeypatch):
    seen, train = [], Greedy.train

    def record_outages(self, scenario, training):
        seen.append([outage.start for outage in scenario.spec.outages])
        return train(self, scenario, training)

    monkeypatch.setattr(Greedy, "train", record_outages)
    document = build_pool(2, only={}) | {
        "outages": [create_outage(20), create_outage(70), create_outage(80, planned=True)]
    }
    lines = ["arrival,duration", *(f"{time},3" for time in range(100))]
    for scenario in (document, load_trace_scenario(tmp_path, document, lines, {"trace.train": 0.5})):
        sliceward.run(scenario, ["greedy"], requests=200, replications=1, workers=1)
    assert seen == [[80], [20, 80]]


@pytest.mark.parametrize("feature", [{"lead_time": 1}, {"preemptible": True, "priority": -1}])
def test_sampling_is_not_chosen_with_a_schedule(feature):
    frequent = {"arrival_rate": 1e4, "duration": {"mean": 0.001, "distribution": "fixed"}}
    slow = {"arrival_rate": 0.01, "duration": 100, "fee": 1e6}
    plans = [
        plan_evaluation(sliceward.load(build_pool(12, frequent=frequent, slow=slow | keys)), None, False)
        for keys in ({}, feature)
    ]
    assert [plan.method == "sampled" for plan in plans] == [True, False]


def test_the_default_length_covers_the_outages_that_it_can():
    outages = [create_outage(2), create_outage(900_000), create_outage(10**10)]
    scenario = sliceward.load(build_pool(2, only={}) | {"outages": outages})
    count = plan_evaluation(scenario, None, False).request_count
    assert 900_000 < count < 1_000_000
    (note,) = describe_unscored_outages(scenario, count)
    assert "from 10 to" in note
    assert "outages.0, outages.2;" in note
