"""Start times, query parameters, the bearer challenge, and the middleware and dependencies of routes."""

import pytest
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from harness import build_pool
from starlette.testclient import TestClient

from sliceward.service.http.routing import StrictQueryRoute

START = "2030-01-01T00:00:00Z"


def test_a_start_over_five_minutes_past_is_invalid_unless_retried(start_service, clock):
    api = start_service(build_pool(9, a={}))
    clock.advance_hours(4.9 / 60)
    first_response = api.request_slice("x", start=START)
    assert first_response.status_code == 201
    clock.advance_hours(0.2 / 60)
    for response in (
        api.request_slice("y", start=START),
        api.post("/v1/quotes", json={"class": "a", "start": START}),
    ):
        assert response.status_code == 422
        assert response.json()["detail"].startswith("start: is more than 5 minutes in the past")
    assert api.request_slice("y").status_code == 201
    clock.advance_hours(5 * 7 * 24)
    assert (
        start_service(build_pool(9, a={})).request_slice("x", start=START).content == first_response.content
    )


def test_a_pending_request_with_an_old_start_survives_a_restart(start_service, clock):
    scenario = build_pool(1, {"window": 2}, a={})
    start_service(scenario).request_slice("x", start=START)
    clock.advance_hours(1)
    assert start_service(scenario).get_slice("x")["status"] == "pending"


def test_the_tenant_filter_combines_with_status_and_pagination(start_service):
    api = start_service(build_pool(4, a={}))
    for id, tenant in enumerate(["x", "X", None, "x", "x", "é \"'%&", 7]):
        api.request_slice(id, tenant=tenant)

    def list_ids(**query):
        page = api.get("/v1/slices", params=query).json()
        return "".join(document["id"] for document in page["slices"]), page["next"]

    assert [list_ids(tenant=tenant)[0] for tenant in ("x", "é \"'%&", "7", "%")] == ["034", "5", "6", ""]
    assert [list_ids(tenant="x", status=status)[0] for status in ("active", "rejected")] == ["03", "4"]
    ids, cursor = list_ids(tenant="x", limit=2)
    assert (ids, list_ids(tenant="x", after=cursor)) == ("03", ("4", None))


def test_unknown_and_repeated_query_parameters_are_invalid(start_service):
    api = start_service(build_pool(1, a={}))
    api.request_slice("x")
    for method, url, expected in [
        ("GET", "/v1/slices?tennant=x", "'tenant'"),
        ("GET", "/v1/slices?tenant=x&tenant=y", "tenant: is repeated"),
        ("GET", "/v1/slices?tenant=", "tenant:"),
        ("GET", "/v1/trace?tenant=x", "unknown query parameter 'tenant'"),
        ("POST", "/v1/slices?dry_run=1", "takes none"),
        ("DELETE", "/v1/slices/x?dry_run=1", "takes none"),
    ]:
        response = api.request(method, url, json={"id": "y", "class": "a"})
        assert (response.status_code, expected in response.json()["detail"]) == (422, True), url
    assert [document["status"] for document in api.get("/v1/slices").json()["slices"]] == ["active"]
    assert api.get("/healthz?probe=1").status_code == 200


@pytest.mark.parametrize("header", [None, "Basic eDp5", "Bearer wrong"])
def test_the_challenge_has_an_error_code_only_if_a_token_was_sent(start_service, header):
    api = start_service(build_pool(1, a={}))
    del api.headers["authorization"]
    response = api.get("/v1/state", headers={"Authorization": header} if header else {})
    expected = 'Bearer realm="sliceward"'
    if header == "Bearer wrong":
        expected += f', error="invalid_token", error_description="{response.json()["detail"]}"'
    assert (response.status_code, response.headers["www-authenticate"]) == (401, expected)


def test_every_call_that_needs_the_token_reaches_the_router_and_the_query_check(start_service, monkeypatch):
    api, routed_paths, handle = start_service(build_pool(1, a={})), [], StrictQueryRoute.handle

    async def record_path(route, *arguments):
        routed_paths.append(route.path_format)
        await handle(route, *arguments)

    paths = api.get("/openapi.json").json()["paths"]
    calls = [(method, path) for path in paths for method in paths[path] if path != "/healthz"]
    monkeypatch.setattr(StrictQueryRoute, "handle", record_path)
    for method, path in calls:
        api.request(method, path)
    assert routed_paths == [path for _, path in calls]
    for method, path in calls:
        assert "unknown query parameter" in api.request(method, f"{path}?x=1").json()["detail"]


@pytest.mark.parametrize("owner", ["app", "route", "included router"])
def test_an_endpoint_without_parameters_gets_its_dependencies(owner):
    def reject_request():
        raise HTTPException(403)

    async def create_response(request: Request):
        return Response()

    dependencies = {owner: [Depends(reject_request)]}
    app, router = FastAPI(dependencies=dependencies.get("app")), APIRouter(route_class=StrictQueryRoute)
    app.router.route_class = StrictQueryRoute
    if owner == "included router":
        router.post("/")(create_response)
        app.include_router(router, dependencies=dependencies[owner])
    else:
        app.post("/", dependencies=dependencies.get("route"))(create_response)
    assert TestClient(app).post("/").status_code == 403
