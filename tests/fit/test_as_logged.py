"""The `as-logged` row of the results, and the note on logs where greedy rejects nothing."""

import pytest
from harness import build_pool, load_trace_scenario

import sliceward
from sliceward.report.summary import summarize_results

HEADER = "arrival,duration,class,status"
CLASSES = {"basic": {"fee": 1}, "premium": {"fee": 10, "price": 2, "always_admit": True}}


@pytest.fixture
def run_log(tmp_path):
    def run_log(lines, policies=("greedy",), train=0, **options):
        scenario = load_trace_scenario(tmp_path, build_pool(1, **CLASSES), lines, {"trace.train": train})
        return sliceward.run(scenario, policies, **options)

    return run_log


def test_logged_decisions_are_evaluated_but_not_saved(run_log, tmp_path):
    lines = [HEADER, "0,5,basic,rejected", "1,2,premium,ended", "4,1,premium,rejected", "8,1,basic,ended"]
    results = run_log(lines, out=tmp_path / "out", decisions=True, replications=2)
    logged = results["policies"]["as-logged"]
    assert list(results["policies"]) == ["as-logged", "greedy"]
    assert logged["profit"]["values"] == [10 + 2 * 2 + 1] * 2
    assert logged["acceptance"]["mean"] == logged["rejections"]["policy"]["mean"] == 0.5
    assert logged["utilization"]["mean"] == pytest.approx(2 / 8)
    assert logged["share_of_bound"]["mean"] == pytest.approx(15 / 27)
    assert summarize_results(results).startswith("as-logged earns most")
    assert "greedy earns 86.7% less than the logged decisions." in summarize_results(results)
    assert [path.name for path in (tmp_path / "out/policies").iterdir()] == ["greedy.policy"]


def test_profit_covers_only_evaluated_requests(run_log):
    lines = [HEADER, "0,1,premium,ended", "1,1,premium,ended", "2,1,basic,ended", "3,1,premium,ended"]
    assert run_log(lines, train=0.5)["policies"]["as-logged"]["profit"]["mean"] == 13
    assert run_log(lines, train=0.5, requests=1)["policies"]["as-logged"]["profit"]["mean"] == 1


def test_admissions_beyond_capacity_count_as_profit_and_rank_last(run_log):
    results = run_log([HEADER, "0,5,basic,ended", "1,3,premium,ended", "2,1,premium,rejected"])
    logged = results["policies"]["as-logged"]
    assert list(results["policies"]) == ["greedy", "as-logged"]
    assert (logged["profit"]["mean"], logged["overfull"]) == (17, 1)
    assert logged["acceptance"]["mean"] == 2 / 3
    assert logged["rejections"]["capacity"]["mean"] == 0
    assert logged["share_of_bound"]["mean"] is None
    assert any("no capacity for 1 of the requests" in note for note in results["notes"])
    assert "which admit more than this scenario holds." in summarize_results(results)


def test_profit_above_bound_has_no_share_of_bound(run_log):
    results = run_log([HEADER, "0,9,basic,rejected", "1,1,premium,ended"], train=0.5)
    assert results["policies"]["as-logged"]["share_of_bound"]["mean"] is None
    assert any("exceeds the bound" in note for note in results["notes"])


def test_all_rejected_log_has_zero_profit(run_log):
    assert run_log([HEADER, "0,1,premium,rejected"])["policies"]["as-logged"]["profit"]["mean"] == 0


def test_row_requires_status_column(run_log):
    assert list(run_log(["arrival,duration,class", "0,1,premium", "2,,premium"])["policies"]) == ["greedy"]


def test_as_logged_policy_name_is_reserved(run_log):
    with pytest.raises(sliceward.InputError, match="rename the policy"):
        run_log([HEADER, "0,1,premium,ended"], {"as-logged": "greedy"})


@pytest.mark.parametrize("policy", ["greedy", "aar"])
@pytest.mark.parametrize(("duration", "has_note"), [(1, True), (2, False)])
def test_note_appears_only_if_greedy_admits_every_request(run_log, policy, duration, has_note):
    results = run_log(["arrival,duration,class", f"0,{duration},basic", "1,1,premium"], [policy])
    assert list(results["policies"]) == [policy]
    assert any("cannot show a gain" in note for note in results["notes"]) == has_note


def test_logged_reservations_hold_their_intervals_and_rejections_pay_their_penalty(tmp_path):
    rows = ["0,10,2,premium,ended", "1,,3,basic,ended", "2,5,1,basic,ended", "3,11,1,basic,rejected"]
    lines, overrides = ["arrival,start,duration,class,status", *rows], {"slices.basic.rejection_penalty": 4}
    scenario = load_trace_scenario(tmp_path, build_pool(1, **CLASSES), lines, overrides | {"trace.train": 0})
    logged = sliceward.run(scenario, ["greedy"], replications=1)["policies"]["as-logged"]
    assert (logged["profit"]["mean"], logged["overfull"]) == (10 + 2 * 2 + 1 + 1 - 4, 0)
