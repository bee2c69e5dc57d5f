"""Extending, shortening and resizing slices."""

import pytest
from harness import build_pool

PRICED_CLASS = {"fee": 10, "price": 2, "duration": 3}


def test_a_change_is_priced_from_now_without_a_second_fee(start_service, clock):
    api = start_service(build_pool(4, a=PRICED_CLASS))
    api.request_slice("x", duration=4)
    clock.advance_hours(1)
    response = api.change_slice("x", scale=3, duration=6)
    assert response.json() == api.get_slice("x")
    assert (response.json()["scale"], response.json()["profit"]) == (3, 10 + 2 * 1 + 6 * 5)
    clock.advance_hours(1)
    assert api.change_slice("x", scale=3, duration=6).content == response.content
    assert api.change_slice("x", scale=0.5, end=clock.format_hour(4)).json()["profit"] == 10 + 2 + 6 + 1 * 2
    clock.advance_hours(1)
    api = start_service(build_pool(4, a=PRICED_CLASS))
    assert api.get_state()["resources"]["cpu"]["used"] == 0.5
    api.delete("/v1/slices/x")
    assert api.get_slice("x")["profit"] == api.get_state()["profit"] == 10 + 2 + 6 + 1


@pytest.mark.parametrize("window", [0, 1])
def test_a_refused_change_leaves_everything_unchanged(start_service, clock, window):
    urgent = {"priority": 1, "always_admit": True, "max_duration": 8, "max_active": 1, "rejection_penalty": 5}
    api = start_service(build_pool(3, {"window": window}, a={"preemptible": True}, urgent=urgent))
    api.request_slice("x", "urgent", start=clock.format_hour(1), duration=2)
    api.request_slice("brief", start=clock.format_hour(1), duration=0.5)
    api.request_slice("full", start=clock.format_hour(4), duration=1, scale=2)
    api.request_slice("next", "urgent", start=clock.format_hour(6), duration=1)
    clock.advance_hours(1)
    before = api.get("/v1/slices").json(), api.get_state()
    for id, change, reason in [
        ("x", {"scale": 3}, "capacity"),
        ("x", {"scale": 2, "duration": 4}, "capacity"),
        ("x", {"duration": 6}, "quota"),
        ("next", {"duration": 8.5}, "quota"),
    ]:
        response = api.change_slice(id, **change)
        assert (response.status_code, response.json()["reason"]) == (409, reason)
        assert (api.get("/v1/slices").json(), api.get_state()) == before
    assert api.change_slice("x", scale=2, duration=3).status_code == 200
    assert api.change_slice("next", scale=3, duration=8).json()["status"] == "reserved"


def test_the_policy_decides_on_additions_only(start_service):
    api = start_service("pool-large", "planner", {"slices.utilities.rejection_penalty": 0.5})
    for id, price in (("cheap", 0.01), ("dear", 1000)):
        assert api.request_slice(id, "utilities", fee=1000, price=price, duration=2).status_code == 201
    for change in ({"duration": 4}, {"scale": 2}):
        refusal = api.change_slice("cheap", **change).json()
        assert refusal["reason"] == "policy"
        assert refusal["earns"] == pytest.approx(0.01 * 2)
        assert refusal["earns"] < refusal["displaces"]
        assert api.change_slice("dear", **change).status_code == 200
    assert api.change_slice("cheap", duration=1, scale=0.5).status_code == 200


@pytest.mark.parametrize("policy", ["greedy", "planner"])
def test_a_slice_grows_only_on_its_own_placement(start_service, clock, diamond, policy):
    api = start_service(diamond | {"policies": {"planner": {"budget": 0.02}}}, policy)
    api.import_slices(
        {
            "id": "x",
            "class": "a",
            "price": 1000,
            "start": clock.format_hour(0),
            "duration": 1,
            "nodes": {"upf": "y"},
        }
    )
    assert api.change_slice("x", scale=3).json()["reason"] == "capacity"
    body = api.change_slice("x", scale=2).json()
    assert (body["paths"], body["profit"]) == ([["s", "y"]], pytest.approx(5 + 2 * (1000 - 3 - 0.5)))
    assert api.get_state()["resources"]["bandwidth"]["used"] == 2


def test_a_slice_without_an_end_is_resized_and_given_one(start_service, clock):
    api = start_service(build_pool(2, a=PRICED_CLASS))
    api.request_slice("x")
    clock.advance_hours(5)
    assert api.change_slice("x", scale=2).json()["profit"] == 10 + 2 * 5
    assert api.get_quote(start=clock.format_hour(7), duration=1)["reason"] == "capacity"
    assert api.change_slice("x", duration=7).json()["profit"] == 10 + 2 * 5 + 4 * 2
    assert api.get_quote(start=clock.format_hour(7), duration=1)["accepted"]
    clock.advance_hours(2)
    assert api.change_slice("x", duration=7).json()["end_reason"] == "expired"
    assert api.change_slice("x", duration=8).json()["type"] == "urn:sliceward:not-changeable"


@pytest.mark.parametrize("terms", [{"scale": 1 / 3}, {"scale": 1e-14}, {"cpu": 0.1}])
def test_repeated_resizing_accumulates_no_rounding_error(start_service, terms):
    api = start_service(build_pool(0.7, a={"demand": {"cpu": 0.1}}))
    api.request_slice("x", **terms)
    for scale in (1 / 7, 1e-13, 2 / 3, 7):
        assert api.change_slice("x", scale=scale).status_code == 200
    assert api.get_state()["resources"]["cpu"] == {"used": 0.7, "total": 0.7}


def test_a_slice_is_resized_from_what_it_holds_after_its_class_is_edited(start_service):
    start_service(build_pool(9, a={})).request_slice("x")
    api = start_service(build_pool(9, a={"demand": {"cpu": 5}}))
    api.change_slice("x", scale=0.5)
    assert api.get_state()["resources"]["cpu"]["used"] == 0.5


def test_an_invalid_change_gets_a_detail(start_service, clock):
    api = start_service(build_pool(1, a={}))
    api.request_slice("x", duration=5)
    api.request_slice("rejected")
    api.request_slice("empty", scale=0)
    clock.advance_hours(2)
    for id, change, status, message in [
        ("x", {}, 422, "give end, duration or scale"),
        ("x", {"scale": 0}, 422, "greater than 0"),
        ("x", {"scael": 2}, 422, "did you mean 'scale'"),
        ("x", {"duration": 2}, 422, "duration: the slice should end after 2030-01-01T02"),
        ("x", {"duration": 3, "end": clock.format_hour(3)}, 422, "cannot be given with duration"),
        ("x", {"end": "2200-01-01T00:00:00Z"}, 422, "over 100 years"),
        ("empty", {"scale": 1}, 422, "scale 0"),
        ("rejected", {"scale": 1}, 409, "Its status is rejected"),
        ("unknown", {"scale": 2}, 404, "No slice"),
    ]:
        response = api.change_slice(id, **change)
        assert (response.status_code, message in response.json()["detail"]) == (status, True), response.text
