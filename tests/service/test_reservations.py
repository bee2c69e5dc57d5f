"""Reservations, preemption and penalties, through the API."""

import random

import pytest
from harness import build_pool, run_with_log

import sliceward
from sliceward.policies.constant import create_greedy_policy
from sliceward.service.request import SliceRequest

PRIORITY_CLASSES = {
    "a": {"fee": 10, "price": 2, "penalty": 3, "preemptible": True, "rejection_penalty": 0.5},
    "urgent": {"fee": 100, "priority": 1, "always_admit": True},
}


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_reservation_starts_and_ends_on_time(start_service, clock, is_restarted):
    scenario = build_pool(1, a={"price": 2})
    api = start_service(scenario)
    response = api.request_slice("x", tenant="t", start=clock.format_hour(5), end=clock.format_hour(8))
    assert (response.status_code, response.json()["status"], response.json()["profit"]) == (
        201,
        "reserved",
        7,
    )
    for hour, offset, status in [(5, -1, "reserved"), (5, 0, "active"), (8, -1, "active"), (8, 0, "ended")]:
        clock.now = clock.epoch + hour * 3600e6 + offset
        api = start_service(scenario) if is_restarted else api
        state, is_active = api.get_state(), status == "active"
        assert (state["reserved"], state["active"]) == (status == "reserved", is_active)
        assert state["resources"]["cpu"]["used"] == is_active
        assert f'sliceward_reserved{{class="a"}} {state["reserved"]}' in api.get("/metrics").text
        [body] = api.get("/v1/slices", params={"status": status, "tenant": "t"}).json()["slices"]
        assert body == response.json() | {
            "status": status,
            "end_reason": "expired" if status == "ended" else None,
        }


def test_a_reservation_excludes_only_requests_that_may_overlap_it(start_service, clock):
    api = start_service(build_pool(1, a={}))
    api.request_slice("x", start=clock.format_hour(5), duration=1)
    requests = [{}, {"duration": 5.1}, {"duration": 5}, {"start": clock.format_hour(6), "duration": 1}]
    assert [api.request_slice(id, **terms).status_code for id, terms in enumerate(requests)] == [
        409,
        409,
        201,
        201,
    ]
    assert "needs a duration" in api.request_slice("y", start=clock.format_hour(9)).json()["detail"]


def test_a_cancelled_reservation_keeps_its_fee_and_frees_its_interval(start_service, clock):
    api, terms = start_service(build_pool(1, a={"price": 2})), {"start": clock.format_hour(5), "duration": 1}
    api.request_slice("x", **terms)
    clock.advance_hours(1)
    api.delete("/v1/slices/x")
    expected = {"status": "ended", "end_reason": "deleted", "profit": 1}
    assert (
        api.get_slice("x").items()
        >= (expected | dict.fromkeys(("start", "end"), clock.format_hour(1))).items()
    )
    assert (api.request_slice("y", **terms).status_code, api.get_state()["profit"]) == (201, 1 + 3)


def test_with_a_window_a_slice_starts_no_earlier_than_its_decision(start_service, clock):
    scenario = build_pool(9, {"window": 2}, a={})
    api = start_service(scenario)
    api.request_slice("after", start=clock.format_hour(5), duration=1)
    api.request_slice("within", start=clock.format_hour(1), end=clock.format_hour(4))
    assert api.request_slice("before", end=clock.format_hour(2)).status_code == 422
    clock.advance_hours(3)
    slices = start_service(scenario).get("/v1/slices").json()["slices"]
    intervals = [
        (body["status"], clock.parse_hour(body["start"]), clock.parse_hour(body["end"])) for body in slices
    ]
    assert intervals == [("reserved", 5, 6), ("active", 2, 4)]


def test_max_duration_rejects_a_longer_or_unstated_duration(start_service):
    api = start_service(build_pool(9, a={"max_duration": 2}))
    reasons = [
        api.request_slice(id, duration=duration).json()["reason"]
        for id, duration in enumerate([2, 2.1, None])
    ]
    assert reasons == [None, "quota", "quota"]


def test_victims_are_quoted_listed_and_settled(start_service, clock):
    scenario = build_pool(2, **PRIORITY_CLASSES)
    api = start_service(scenario)
    for id in ("older", "newer", "rejected"):
        api.request_slice(id, duration=10)
    clock.advance_hours(4)
    api = start_service(scenario)
    api.change_slice("older", duration=9)  # a change does not make it the newer one
    api.change_slice("older", duration=10)
    state = api.get_state()
    assert (api.get_quote("urgent", duration=1)["preempted"], api.get_state()) == (["newer"], state)
    assert api.request_slice("too large", "urgent", scale=3).status_code == 409
    assert api.request_slice("fire", "urgent", duration=1).json()["preempted"] == ["newer"]
    victim, totals = api.get_slice("newer"), api.get_state()["classes"]["a"]
    assert (victim["end_reason"], victim["end"], victim["profit"]) == (
        "preempted",
        clock.format_hour(4),
        2 * 4 - 3,
    )
    assert api.get_slice("rejected")["profit"] == -0.5
    assert (totals["preempted"], totals["penalties"], totals["profit"]) == (1, 3.5, 30 + 5 - 0.5)


def test_the_order_of_arrival_survives_restarts_with_pending_requests(start_service, clock):
    scenario = build_pool(4, {"window": 1}, **PRIORITY_CLASSES)
    for ids in ("123", "4"):
        api = start_service(scenario)
        for id in ids:
            api.request_slice(id)
        api = start_service(scenario) if ids == "123" else api
        clock.advance_hours(1)
        assert api.get_slice(id)["status"] == "active"
    assert api.get_quote("urgent")["preempted"] == ["4"]


def test_a_slice_is_preempted_in_the_batch_that_admits_it(start_service):
    api = start_service(build_pool(1, **PRIORITY_CLASSES))
    bodies = [{"id": name, "class": name, "duration": 10} for name in PRIORITY_CLASSES]
    api.service.execute_batch(list(map(SliceRequest.parse_table, bodies)))
    first_response = api.post("/v1/slices", json=bodies[0]).json()
    assert first_response.items() >= {"status": "active", "profit": 30, "nodes": {"main": "pool"}}.items()
    assert (api.get_slice("a")["end_reason"], api.get_slice("urgent")["preempted"]) == ("preempted", ["a"])
    assert api.get_state()["profit"] == 100 - 3


@pytest.mark.parametrize(("window", "format"), [(0, "csv"), (0.5, "jsonl")])
def test_replaying_the_export_gives_the_served_decisions_and_profit(
    start_service, clock, tmp_path, window, format
):
    scenario = build_pool(5, {"window": window}, a={"price": 2, "rejection_penalty": 1}, b={"max_active": 2})
    api, rng, hour = start_service(scenario), random.Random(0), 0
    for number in range(120):
        clock.advance_hours(step := rng.choice([0, 0.25, 0.5]))
        hour += step
        start, duration = hour + rng.choice([0, 0, 0.25, 2, 5]), rng.choice([1, 2, 4])
        interval = rng.choice([{"duration": duration}, {"end": clock.format_hour(start + duration)}])
        terms = {"start": clock.format_hour(start), **interval} if number != 1 else {}
        assert api.request_slice(number, rng.choice("ab") if terms else "b", **terms).status_code != 422
    clock.advance_hours(window)
    served = api.get("/v1/slices?limit=1000").json()["slices"]
    assert {body["status"] for body in served} == {"reserved", "active", "rejected", "ended"}
    (file := tmp_path / f"export.{format}").write_bytes(api.get(f"/v1/trace?format={format}").content)
    exported = sliceward.load(scenario, {"trace.file": file, "trace.train": 0})
    decisions, metrics = run_with_log(exported, create_greedy_policy(exported))
    assert [decision["reason"] for decision in decisions] == [body["reason"] for body in served]
    assert metrics["profit"] == pytest.approx(api.get_state()["profit"])
