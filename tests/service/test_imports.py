"""Importing slices that already run."""

import pytest
from harness import build_pool

from sliceward.service import limits

START = "2029-12-31T22:00:00Z"  # two hours before the clock's start


def build_body(id, host, **terms):
    return {"id": id, "class": "a", "start": START, "nodes": {"upf": host}, **terms}


def test_a_slice_without_an_end_is_imported_where_requests_must_state_one(start_service, diamond):
    api = start_service(diamond | {"admission": {"duration_known": True}})
    assert api.import_slices(build_body("open", "x")).json()["slices"][0]["end"] is None


def test_an_import_keeps_its_nodes_and_start_and_is_safe_to_retry(start_service, clock, diamond):
    diamond["slices"]["a"]["max_duration"] = 1
    api, bodies = start_service(diamond), [build_body("timed", "y", duration=5), build_body("open", "x")]
    response = api.import_slices(*bodies)
    timed, _ = response.json()["slices"]
    assert (response.status_code, timed) == (201, api.get_slice("timed"))
    assert (timed["paths"], timed["end"], timed["profit"]) == (
        [["s", "y"]],
        clock.format_hour(3),
        5 + 6.5 * 5,
    )
    clock.advance_hours(4)
    api = start_service(diamond)
    assert api.import_slices(*bodies).content == response.content
    for changed in (build_body("open", "y"), build_body("open", "x", fee=1)):
        assert api.import_slices(changed).json()["type"] == "urn:sliceward:id-taken"
    api.delete("/v1/slices/open")
    assert api.get_state()["profit"] == pytest.approx(timed["profit"] + 5 + 8.5 * 6)


def test_an_import_is_all_or_nothing(start_service, clock, diamond):
    diamond["slices"]["a"]["max_active"] = 4
    api = start_service(diamond)
    api.request_slice("booked", start=clock.format_hour(1), duration=1, scale=3)
    state = api.get_state()
    for hosts, reason, failed_id in [
        ("yyy", "capacity", "2"),
        ("yx", "capacity", "1"),
        ("yyxx", "quota", "3"),
    ]:
        refusal = api.import_slices(*(build_body(id, host) for id, host in enumerate(hosts))).json()
        assert (refusal["status"], refusal["reason"], refusal["id"]) == (409, reason, failed_id)
        assert (api.get_state(), api.get("/v1/slices/0").status_code) == (state, 404)
    assert (
        api.import_slices(build_body(0, "x", duration=3), build_body(1, "y"), build_body(2, "y")).status_code
        == 201
    )


def test_an_import_asks_no_policy_and_waits_for_no_window(start_service):
    api = start_service("pool-large", "planner", {"admission.window": 1, "policies.planner.budget": 0.02})
    api.import_slices(*({"id": id, "class": "utilities", "fee": 0, "start": START} for id in range(20)))
    assert (api.get_state()["active"], api.get_quote("utilities")["reason"]) == (20, "capacity")


def test_the_site_follows_from_the_nodes(start_service, diamond):
    diamond["slices"]["a"]["functions"][0] = {"name": "ran", "at_site": True, "demand": {"radio": 1}}
    api, body = start_service(diamond), build_body("x", "y") | {"nodes": {"ran": "s", "upf": "y"}}
    assert [api.import_slices(body).status_code for _ in range(2)] == [201, 201]
    api.create_outage("down", node="y")
    assert api.get_slice("x")["nodes"] == {"ran": "s", "upf": "x"}


def test_an_invalid_import_names_the_slice_and_stores_nothing(start_service, diamond):
    api = start_service(diamond)
    for change, message in [
        ({"id": "first"}, "id: 'first' is repeated"),
        ({"class": "b"}, "class: unknown class"),
        ({"start": None}, "start: is required"),
        ({"start": "2030-01-02T00:00:00Z", "duration": 1}, "start: is in the future"),
        ({"duration": 2}, "it ended at 2030-01-01T00:00"),
        ({"nodes": None}, "nodes: the node of function 'upf' is missing"),
        ({"nodes": ["x"]}, "nodes: should be a table"),
        ({"nodes": {"ufp": "x"}}, "nodes: unknown function 'ufp'"),
        ({"nodes": {"upf": "z"}}, "nodes: unknown node 'z'"),
        ({"nodes": {"upf": "x", "ran": "y"}}, "nodes: the node of function 'ran' differs"),
        ({"nodes": {"upf": "s"}}, "nodes: function 'upf' is pinned to node 's', and so is 'ran'"),
    ]:
        response = api.import_slices(build_body("first", "x"), build_body("second", "x") | change)
        assert response.json()["detail"].startswith(f"slices[1]: {message}")
    assert api.get("/v1/slices").json()["slices"] == []


def test_the_size_of_an_import_is_limited(start_service):
    api = start_service(build_pool(limits.MAX_IMPORTED_SLICES, a={}))
    bodies = [
        {"id": f"{id:050}", "class": "a", "start": START} for id in range(limits.MAX_IMPORTED_SLICES + 1)
    ]
    assert "the limit is 1,000" in api.import_slices(*bodies).json()["detail"]
    assert api.post("/v1/imports", content=b" " * (limits.MAX_IMPORT_BYTES + 1)).status_code == 413
    assert (api.import_slices(*bodies[1:]).status_code, api.get_state()["active"]) == (201, 1000)
