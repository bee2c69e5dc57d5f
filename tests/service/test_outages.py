"""Outages of nodes and links, through the API."""

import pytest
from harness import build_pool

import sliceward


def get_effects(body):
    return body["moved"], body["ended"], body["at_risk"]


def test_an_outage_moves_by_priority_and_arrival_and_ends_the_rest(start_service, clock, diamond):
    diamond["slices"]["b"] = diamond["slices"]["a"] | {"priority": 1}
    api = start_service(diamond)
    for id, class_name in zip("123", "aab", strict=True):
        assert api.request_slice(id, class_name, duration=4).json()["nodes"]["upf"] == "x"
    clock.advance_hours(1)
    api = start_service(diamond)
    response = api.create_outage("down", node="x")
    assert (response.status_code, get_effects(response.json())) == (201, (["3", "1"], ["2"], []))
    moved, ended, state = api.get_slice("1"), api.get_slice("2"), api.get_state()
    assert (moved["paths"], moved["profit"]) == ([["s", "y"]], pytest.approx(5 + 8.5 * 1 + 6.5 * 3))
    assert (ended["end_reason"], ended["profit"]) == ("outage", pytest.approx(8.5 - 7))
    assert (state["outages"], state["classes"]["a"]["moved"], state["classes"]["a"]["dropped"]) == (1, 1, 1)

    api = start_service(diamond)
    assert api.create_outage("down", node="x").content == response.content
    assert api.create_outage("down", node="y").json()["type"] == "urn:sliceward:id-taken"
    assert (api.get("/v1/outages").json()["outages"], api.get_quote()["reason"]) == (
        [response.json()],
        "capacity",
    )
    for _ in range(2):
        assert api.delete(response.headers["location"]).status_code == 204
    assert (api.get("/v1/outages").json()["outages"], api.get_quote()["nodes"]["upf"]) == ([], "x")
    assert api.get("/v1/outages?status=ended").json()["outages"][0]["end"] == clock.format_hour(1)


def test_a_link_outage_reroutes_even_a_link_without_bandwidth_until_its_end(start_service, clock, diamond):
    diamond["slices"]["a"]["links"][0]["bandwidth"] = 0
    diamond["slices"]["a"]["functions"][1]["node"] = "x"
    start_service(diamond).request_slice("1", start=clock.format_hour(1), duration=1)
    api = start_service(diamond)
    assert api.create_outage("cut", link=["x", "s"], end=clock.format_hour(2)).json()["moved"] == ["1"]
    assert api.get_slice("1")["paths"] == [["s", "y", "x"]]
    clock.advance_hours(2)
    assert (api.get("/v1/outages/cut").json()["status"], api.get_quote()["paths"]) == ("ended", [["s", "x"]])


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_slice_that_cannot_be_moved_runs_until_a_planned_outage_starts(start_service, clock, is_restarted):
    scenario = build_pool(3, a={"price": 2, "penalty": 5})
    api = start_service(scenario)
    api.request_slice("before", duration=10)
    api.request_slice("across", duration=10.5)
    api.request_slice("during", start=clock.format_hour(11), duration=1)
    body = api.create_outage(
        "upgrade", node="pool", start=clock.format_hour(10), end=clock.format_hour(12)
    ).json()
    assert (body["status"], get_effects(body)) == ("planned", ([], ["during"], ["across"]))
    assert api.get_statuses("before", "across", "during") == ["active", "active", "ended"]
    assert [api.get_quote(duration=hours)["accepted"] for hours in (10, 10.1)] == [True, False]
    clock.advance_hours(20)
    api = start_service(scenario) if is_restarted else api
    across = api.get_slice("across")
    assert (across["end"], across["end_reason"], across["profit"]) == (
        clock.format_hour(10),
        "outage",
        2 * 10 - 5,
    )
    assert get_effects(api.get("/v1/outages/upgrade").json()) == ([], ["during", "across"], [])
    assert api.get_state()["profit"] == 21 + 15 - 5


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_slice_at_risk_survives_if_capacity_appears_or_the_outage_is_cancelled(
    start_service, clock, diamond, is_cancelled
):
    api = start_service(diamond)
    for id in "123":
        api.request_slice(id)
    body = api.create_outage("upgrade", node="x", start=clock.format_hour(5)).json()
    assert get_effects(body) == (["1", "2"], [], ["3"])
    api = start_service(diamond)
    api.delete("/v1/outages/upgrade" if is_cancelled else "/v1/slices/1")
    clock.advance_hours(6)
    assert (api.get_slice("3")["status"], api.get_slice("3")["nodes"]["upf"]) == (
        "active",
        "yx"[is_cancelled],
    )


def test_a_planned_outage_ends_no_reservation_in_favour_of_a_lower_priority(start_service, clock, diamond):
    functions = [{"name": node, "node": node, "demand": {"cpu": cpu}} for node, cpu in (("x", 1), ("y", 2))]
    diamond["slices"]["low"] = {"arrival_rate": 1, "duration": 1, "priority": -1, "functions": functions}
    api = start_service(diamond)
    api.request_slice("low", "low", duration=10)
    api.request_slice("high", start=clock.format_hour(5), duration=2)
    body = api.create_outage("upgrade", node="x", start=clock.format_hour(4)).json()
    assert get_effects(body) == ([], [], ["high", "low"])
    clock.advance_hours(4)
    assert get_effects(api.get("/v1/outages/upgrade").json()) == (["high"], ["low"], [])


def test_a_distant_planned_outage_does_not_keep_a_slice_from_moving(start_service, clock, diamond):
    api = start_service(diamond)
    api.request_slice("1")
    api.create_outage("upgrade", node="y", start=clock.format_hour(720))
    assert get_effects(api.create_outage("down", node="x").json()) == (["1"], [], [])
    assert get_effects(api.get("/v1/outages/upgrade").json()) == ([], [], ["1"])
    api = start_service(diamond)
    clock.advance_hours(800)
    assert api.get_slice("1")["end"] == clock.format_hour(720)


def test_the_export_replays_without_the_outages_of_generated_demand(start_service, tmp_path):
    document = build_pool(1, a={"fee": 3}) | {"outages": [{"node": "pool", "start": 9, "duration": 1}]}
    api = start_service(document)
    api.request_slice("x", duration=1)
    (tmp_path / "export.csv").write_text(api.get("/v1/trace").text)
    scenario = sliceward.load(document, {"trace.file": str(tmp_path / "export.csv"), "trace.train": 0})
    assert (scenario.outages, len(scenario.trace)) == ((), 1)
    assert any("Outages that do not start at a date" in note for note in scenario.notes)


def test_the_scenarios_own_outages_are_not_applied(start_service):
    outages = [{"node": "pool", "start": 0, "duration": 1e7, "planned": True}]
    assert start_service(build_pool(1, a={}) | {"outages": outages}).request_slice("x").status_code == 201


def test_an_outage_of_a_node_that_the_scenario_has_lost_blocks_nothing(start_service, diamond):
    start_service(diamond).create_outage("down", node="x")
    api = start_service(build_pool(1, a={}))
    assert (api.request_slice("x").status_code, api.delete("/v1/outages/down").status_code) == (201, 204)


def test_a_slice_whose_request_has_become_invalid_cannot_be_moved(start_service, diamond):
    start_service(diamond).request_slice("1")
    diamond["slices"]["a"]["functions"][0] = {"name": "ran", "at_site": True, "demand": {"radio": 1}}
    api = start_service(diamond)
    assert api.change_slice("1", scale=0.5).status_code == 200
    assert api.create_outage("down", node="x").json()["ended"] == ["1"]


def test_a_slice_without_an_end_is_moved_after_durations_become_required(start_service, diamond):
    start_service(diamond).request_slice("1")
    api = start_service(diamond | {"admission": {"duration_known": True}})
    assert api.create_outage("down", node="x").json()["moved"] == ["1"]


def test_an_invalid_outage_gets_a_detail(start_service, clock, diamond):
    api = start_service(diamond)
    for terms, message in [
        ({}, "exactly one of node and link"),
        ({"node": "x", "link": ["s", "x"]}, "exactly one of node and link"),
        ({"node": "z"}, "node: "),
        ({"link": ["s", "s"]}, "link: no link joins"),
        ({"node": "x", "end": clock.format_hour(0)}, "end: should be after"),
        ({"node": "x", "start": "2200-01-01T00:00:00Z"}, "start: is over 100 years"),
    ]:
        response = api.create_outage("down", **terms)
        assert (response.status_code, message in response.json()["detail"]) == (422, True), response.text
    assert api.delete("/v1/outages/down").status_code == 404
