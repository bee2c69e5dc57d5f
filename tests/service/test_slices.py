"""A slice's lifecycle, through the API."""

from urllib.parse import quote

import pytest
from harness import build_pool

from sliceward.service import limits
from sliceward.service.request import SliceRequest
from sliceward.service.use_cases.slices import end_slice

PRICED_CLASS = {"fee": 10, "price": 4, "duration": 2, "extras": {"security": 1}}


def test_slices_are_admitted_until_capacity_is_exhausted(start_service):
    api = start_service(build_pool(0.3, a=PRICED_CLASS | {"demand": {"cpu": 0.1}}))
    first, *_, third, fourth = (api.request_slice(id, duration=3, tenant="acme") for id in "1234")
    assert (first.status_code, third.status_code, first.headers["location"]) == (201, 201, "/v1/slices/1")
    assert first.json() == api.get_slice(1)
    assert first.json() | {"profit": 23, "extras": ["security"], "nodes": {"main": "pool"}} == first.json()
    assert (first.json()["start"], first.json()["end"]) == (
        "2030-01-01T00:00:00.000000Z",
        "2030-01-01T03:00:00.000000Z",
    )
    assert (fourth.status_code, fourth.headers["content-type"]) == (409, "application/problem+json")
    assert (fourth.json()["reason"], api.get_slice(4)["status"]) == ("capacity", "rejected")
    state = api.get_state()
    assert (state["active"], state["profit"], state["resources"]) == (
        3,
        69,
        {"cpu": {"used": 0.3, "total": 0.3}},
    )


def test_a_policy_rejection_reports_expected_profit_and_opportunity_cost(start_service):
    api = start_service("pool-large", "planner")
    responses = [api.request_slice(number, "automotive") for number in range(20)]
    rejection = responses[-1].json()
    assert (responses[0].status_code, rejection["status"], rejection["reason"]) == (201, 409, "policy")
    assert rejection["earns"] == 2 < rejection["displaces"]


def test_a_retry_gets_the_first_response_after_the_state_changed(start_service):
    api = start_service(build_pool(1, a={}))
    admitted, rejected = api.request_slice("x", fee=2, cpu=1), api.request_slice("y")
    api.delete("/v1/slices/x")
    retry = api.post("/v1/slices", json={"cpu": 1.0, "fee": 2.0, "class": "a", "id": "x"})
    assert (retry.status_code, retry.content) == (201, admitted.content)
    assert (api.request_slice("y").status_code, api.request_slice("y").content) == (409, rejected.content)
    conflict = api.request_slice("x", fee=3, cpu=1)
    assert (conflict.status_code, conflict.json()["type"]) == (422, "urn:sliceward:id-taken")
    assert api.get_state()["active"] == 0


def test_operations_of_one_batch_take_effect_in_order(start_service):
    service = start_service(build_pool(1, a={})).service
    x, other_x, y, z = (
        SliceRequest.parse_table({"id": id, "class": "a", "fee": fee}) for fee, id in enumerate("xxyz")
    )
    first, retry, conflict, rejected, _, after_release = service.execute_batch(
        [x, x, other_x, y, lambda context: end_slice(context, "x"), z]
    )
    assert (first.status, retry, rejected.status, after_release.status) == (
        "active",
        first,
        "rejected",
        "active",
    )
    assert "another body" in str(conflict)


def test_delete_is_idempotent_and_settles_the_profit(start_service, clock):
    api = start_service(build_pool(3, a=PRICED_CLASS))
    responses = [
        api.request_slice("timed", duration=10),
        api.request_slice("open"),
        api.request_slice("stays"),
    ]
    assert [response.json()["profit"] for response in responses] == [11 + 4 * 10, 11 + 4 * 2, 11 + 4 * 2]
    clock.advance_hours(5)
    for id in ("timed", "open", "open", "timed"):
        assert api.delete(f"/v1/slices/{id}").status_code == 204
        assert (api.get_slice(id)["status"], api.get_slice(id)["profit"]) == ("ended", 11 + 4 * 5)
    clock.advance_hours(1000)
    state = api.get_state()
    assert (state["active"], state["resources"]["cpu"]["used"], state["profit"]) == (1, 1, 31 + 31 + 19)
    assert api.delete("/v1/slices/never").status_code == api.get("/v1/slices/never").status_code == 404


def test_a_slice_expires_before_a_request_at_its_end_time_is_decided(start_service, clock):
    api = start_service(build_pool(1, a={}))
    api.request_slice("first", duration=0.1)
    clock.advance_hours(0.1)
    clock.now -= 1
    assert api.request_slice("early").status_code == 409
    clock.now += 1
    assert (api.request_slice("on time").status_code, api.get_slice("first")["status"]) == (201, "ended")


def test_a_backward_clock_step_gives_no_negative_duration(start_service, clock):
    api = start_service(build_pool(1, a=PRICED_CLASS))
    api.request_slice("x")
    clock.advance_hours(-5)
    api = start_service(build_pool(1, a=PRICED_CLASS))
    api.delete("/v1/slices/x")
    assert api.get_slice("x")["profit"] == 11


def test_a_window_is_decided_at_its_end(start_service, clock):
    api = start_service(build_pool(1, {"window": 2}, a={}))
    clock.advance_hours(0.5)
    responses = [api.request_slice(id, duration=1) for id in ("withdrawn", "first", "second")]
    assert {(a.status_code, a.json()["decision_time"]) for a in responses} == {
        (202, "2030-01-01T02:00:00.000000Z")
    }
    api.delete("/v1/slices/withdrawn")
    assert (api.get_state()["pending"], api.get_state()["active"]) == (2, 0)
    clock.advance_hours(1.5)
    assert [api.get_slice(id)["status"] for id in ("withdrawn", "first", "second")] == [
        "ended",
        "active",
        "rejected",
    ]
    assert api.get_slice("first")["start"] == "2030-01-01T02:00:00.000000Z"
    assert api.request_slice("first", duration=1).content == responses[1].content


def test_the_pending_queue_is_limited(start_service, clock, monkeypatch):
    monkeypatch.setattr(limits, "MAX_PENDING_REQUESTS", 2)
    api = start_service(build_pool(1, {"window": 1}, a={}))
    assert [api.request_slice(id).status_code for id in "1231"] == [202, 202, 429, 202]
    clock.advance_hours(int(api.request_slice("3").headers["retry-after"]) / 3600)
    assert api.request_slice("3").status_code == 202


def test_slices_are_listed_in_pages(start_service):
    api = start_service(build_pool(3, a={}))
    for id in "gfedcba":
        api.request_slice(id)

    def list_pages(**query):
        page = api.get("/v1/slices", params=query).json()
        rest = list_pages(**query | {"after": page["next"]}) if page["next"] else []
        return ["".join(body["id"] for body in page["slices"]), *rest]

    assert list_pages(limit=3) == ["gfe", "dcb", "a"]
    assert list_pages(limit=2, status="rejected") == ["dc", "ba"]
    assert list_pages(status="pending") == [""]
    assert api.get("/v1/slices?status=gone").json()["status"] == 422


@pytest.mark.parametrize("id", ["'; DROP TABLE slices; --", "a/../b?c#d%", "切片 é", " x ", "/", '"\\'])
def test_any_text_can_be_an_id(start_service, id):
    api = start_service(build_pool(1, a={}))
    location = api.request_slice(id, tenant=id).headers["location"]
    assert location == f"/v1/slices/{quote(id, safe='')}"
    assert (api.get(location).json()["id"], api.request_slice(id, tenant=id).status_code) == (id, 201)
    assert (api.delete(location).status_code, api.get_state()["active"]) == (204, 0)


def test_an_invalid_request_gets_a_detail_and_is_not_stored(start_service):
    site_class = {"demand": None, "functions": [{"name": "f", "at_site": True}, {"name": "g"}]}
    api = start_service(build_pool(1, {"duration_known": True}, a={}, graph=site_class))
    for change, message in [
        ({"class": "graf"}, "did you mean 'graph'"),
        ({"tenat": "x"}, "did you mean 'tenant'"),
        ({"duration": None}, "duration: is required"),
        ({"duration": 0}, "greater than 0"),
        ({"duration": 1e9}, "over 100 years"),
        ({"fee": "3"}, "fee: should be a valid number"),
        ({"cpu": -1}, "cpu: should be a number"),
        ({"cpu": True}, "cpu: should be a number"),
        ({"start": "2131-01-01T00:00:00Z"}, "start: is over 100 years"),
        ({"end": "2030-01-02T00:00:00Z"}, "cannot be given with duration"),
        ({"duration": None, "end": "2030-01-01T00:00:00Z"}, "end: should be after the start"),
        ({"duration": None, "end": "9999-12-31T23:59:59-23:00"}, "end: is over 100 years"),
        ({"site": "moon"}, "unknown node 'moon'"),
        ({"class": "graph"}, "site: is missing"),
        ({"class": "graph", "cpu": 1}, "several functions"),
        ({"functions": [{"name": "f", "demand": {"gpu": 1}}]}, "unknown resource 'gpu'"),
        ({"links": [{"between": ["f", "g"], "bandwidth": 1}]}, "functions: must not be empty"),
        ({"id": "a\r\nSet-Cookie: x"}, "id: "),
        ({"id": ".."}, "URL"),
    ]:
        response = api.post("/v1/slices", json={"id": "x", "class": "a", "duration": 1} | change)
        assert (response.status_code, response.headers["content-type"]) == (422, "application/problem+json")
        assert message in response.json()["detail"]
        assert "reason" not in response.json()
    for body in (b"", b"[]", b"\xff", b"[" * 9999, b'{"id": "\\ud800", "class": "a"}', b'{"fee": NaN}'):
        assert api.post("/v1/slices", content=body).status_code == 422
    assert api.post("/v1/slices", content=iter([b" " * limits.MAX_BODY_BYTES, b"{}"])).status_code == 413
    assert api.request_slice("x", duration=1, start="2030-01-01T00:00:00Z").status_code == 201


def test_only_healthz_and_the_openapi_document_need_no_token(start_service):
    api = start_service(build_pool(1, a={}))
    paths = api.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path]] + [
        ("get", "/openapi.json"),
        ("get", "/x"),
    ]
    valid_header = api.headers.pop("authorization")
    for header in (
        None,
        "Bearer",
        valid_header[:-1],
        valid_header + "x",
        valid_header.replace("Bearer", "Basic"),
        "Bearer é",
    ):
        headers = {"Authorization": header.encode()} if header else {}
        public_paths = [
            path for method, path in calls if api.request(method, path, headers=headers).status_code != 401
        ]
        assert public_paths == ["/healthz", "/openapi.json"]
