import sqlite3
from contextlib import closing
from itertools import count
from threading import Event

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario

from sliceward.algorithms.planning.planner import Planner
from sliceward.errors import InputError
from sliceward.service.request import SliceRequest
from sliceward.service.storage.sqlite import SqliteRepository

NO_WINDOW = {"admission.window": 0}


def test_slices_expire_and_windows_close_during_downtime(start_service, clock):
    scenario = build_pool(2, {"window": 1}, a={"price": 1})
    api = start_service(scenario)
    api.request_slice("short", duration=1.5)
    api.request_slice("open")
    clock.advance_hours(1)
    api.request_slice("too early", duration=1)
    clock.advance_hours(9)
    api = start_service(scenario)
    assert [api.get_slice(id)["status"] for id in ("short", "open", "too early")] == [
        "ended",
        "active",
        "rejected",
    ]
    api.delete("/v1/slices/open")
    assert (api.get_state()["profit"], api.get_state()["resources"]["cpu"]["used"]) == (2.5 + 10, 0)


@pytest.mark.parametrize("window", [0, 0.25, 24])
def test_pending_requests_survive_a_change_of_window(start_service, clock, window):
    api = start_service(build_pool(1, {"window": 2}, a={}))
    for id in "xy":
        api.request_slice(id)
        clock.advance_hours(0.6)
    api = start_service(build_pool(1, {"window": window}, a={}))
    clock.advance_hours(24)
    assert [api.get_slice(id)["status"] for id in "xy"] == ["active", "rejected"]


def test_a_restart_accepts_more_capacity_new_prices_and_reordered_classes(start_service, clock):
    api = start_service(build_pool(0.3, a={"demand": {"cpu": 0.1}, "price": 1}))
    assert [api.request_slice(id).status_code for id in "1234"] == [201, 201, 201, 409]
    api = start_service(build_pool(0, b={}, a={"fee": 7, "price": 0}) | {"pool": {"gpu": 1, "cpu": 1000}})
    assert api.get_state()["resources"] == {
        "gpu": {"used": 0, "total": 1},
        "cpu": {"used": 0.3, "total": 1000},
    }
    assert (api.get_state()["classes"]["a"]["active"], api.request_slice("5").json()["profit"]) == (3, 7)
    clock.advance_hours(2)
    api.delete("/v1/slices/1")
    assert (api.get_slice("1")["profit"], api.get_state()["resources"]["cpu"]["used"]) == (1 + 2, 1.2)


@pytest.mark.parametrize(
    ("changed", "conflict"),
    [
        (
            build_pool(1, a={}),
            "'y' holds 1 of 'cpu' on node 'pool', but the scenario has 1, which leaves too",
        ),
        (build_pool(0.001, a={}), "'x' holds 1 of 'cpu' on node 'pool', but the scenario has 0.001\\."),
        (build_pool(2, b={}), "'x'.* class 'a', which the scenario lacks"),
        (build_pool(2, a={"max_active": 1}), "'y'.*max_active = 1"),
        (
            build_pool(2, a={"demand": {"gpu": 1}}) | {"pool": {"gpu": 2}},
            "'cpu' on node 'pool', which the scenario lacks",
        ),
    ],
)
def test_a_scenario_that_conflicts_with_active_slices_is_rejected(start_service, clock, changed, conflict):
    api = start_service(build_pool(2, a={}))
    api.request_slice("x", duration=1)
    api.request_slice("y", duration=1)
    with pytest.raises(InputError, match=conflict):
        start_service(changed)
    clock.advance_hours(1)
    assert start_service(changed).get_state()["profit"] == 2


def test_bandwidth_time_unit_and_pending_conflicts_are_reported(start_service):
    start_service("core16", overrides=NO_WINDOW).request_slice("x", "embb")
    with pytest.raises(InputError, match="3 of bandwidth between"):
        start_service("core16", overrides={"network.link.bandwidth": 2})
    with pytest.raises(InputError, match="count minutes, not hours"):
        start_service("core16", overrides={"time_unit": "hour"})
    api = start_service("core16")
    api.delete("/v1/slices/x")
    api.request_slice("y", "miot")
    with pytest.raises(InputError, match=r"pending slice 'y'.*unknown class 'miot'"):
        start_service(build_pool(1, a={}) | {"time_unit": "minute"})


def test_only_a_ledger_of_this_format_is_opened(tmp_path):
    SqliteRepository(tmp_path / "newer").close()
    (tmp_path / "text").write_text("not a database, and long enough to be looked at")
    for name, sql in {"newer": "PRAGMA user_version = 3", "foreign": "CREATE TABLE t (x)"}.items():
        with closing(sqlite3.connect(tmp_path / name)) as db:
            db.execute(sql)
    for name, message in {"newer": "format 3", "foreign": "not a ledger", "text": "cannot be opened"}.items():
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            SqliteRepository(tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
    for path in (tmp_path, tmp_path / "missing" / "x.db"):
        with pytest.raises(InputError, match="cannot be opened"):
            SqliteRepository(path)


def test_startup_does_not_read_ended_slices(start_service, clock):
    def count_startup_steps():
        service, steps = start_service(build_pool(1, a={})).service, []
        service.repository._db.set_progress_handler(lambda: steps.append(1), 1)
        type(service)(service.scenario, service.policy_provider, service.repository, clock)
        return len(steps)

    baseline_step_count, api = count_startup_steps(), start_service(build_pool(1, a={}))
    for number in range(100):
        api.request_slice(number, duration=1)
        clock.advance_hours(number % 2)
    api.get_state()
    assert count_startup_steps() < baseline_step_count + 50


@pytest.mark.parametrize("is_duration_known", [False, True])
def test_adaptive_learns_online_and_restores_its_state(start_service, clock, is_duration_known):
    # The scenario understates the load, so a policy planned from it would reject nothing.
    low_load = {"arrival_rate": 1e-3, "duration": 1e-3}
    scenario = build_pool(
        5, {"duration_known": is_duration_known}, cheap=low_load, expensive=low_load | {"fee": 20}
    )
    scenario["policies"] = {"adaptive": {"budget": 0.02}}
    api, rng, ends = start_service(scenario, "adaptive"), np.random.default_rng(0), {}
    for number in range(300):
        clock.advance_hours(rng.exponential(1 / 20))
        for id in [id for id, end in ends.items() if end <= clock.now]:
            api.delete(f"/v1/slices/{id}")
            del ends[id]
        duration = rng.exponential()
        if (
            api.request_slice(
                number, ("cheap", "expensive")[number % 2], duration=duration if is_duration_known else None
            ).status_code
            == 201
        ):
            ends[number] = clock.now + duration * 3600e6
    agent_state = api.service.policy_provider.actor.get_state()
    assert agent_state["durations"][0].sum() / agent_state["durations"][1].sum() == pytest.approx(1, rel=0.4)

    api = start_service(scenario, "adaptive")
    np.testing.assert_equal(api.service.policy_provider.actor.get_state(), agent_state)
    for id in ends:
        api.delete(f"/v1/slices/{id}")
    for number in range(4):
        assert api.request_slice(f"expensive {number}", "expensive", fee=1e6, duration=1).status_code == 201
    assert api.request_slice("last", "cheap", duration=1).json()["reason"] == "policy"
    scenario["slices"] = dict(reversed(scenario["slices"].items()))
    assert (
        start_service(scenario, "adaptive").request_slice("after reset", "cheap", duration=1).status_code
        == 201
    )


def test_adaptive_stores_requests_in_the_traces_ticks(start_service, clock, tmp_path):
    document = build_pool(2, {"duration_known": True}, a={}) | {"policies": {"adaptive": {"budget": 0.01}}}
    scenario = load_trace_scenario(tmp_path, document, ["arrival,duration,class", "1,1,a", "2,1,a"])
    service = start_service(scenario, "adaptive").service
    for hour in range(60):
        clock.advance_hours(1)
        bodies = ({"id": f"{hour}-{n}", "class": "a", "duration": 2, "scale": 1 + n / 9} for n in range(10))
        service.execute_batch(list(map(SliceRequest.parse_table, bodies)))
    provider = start_service(scenario, "adaptive").service.policy_provider
    hours = {
        key: provider.actor.get_state()[key] / float(scenario.ticks_per_unit)
        for key in ("arrival", "duration")
    }
    assert (hours["duration"].mean(), np.diff(hours["arrival"]).max()) == pytest.approx((2, 1))


def test_every_commit_is_synced(tmp_path):
    """SIGKILL cannot test this, because the page cache outlives the process."""
    for _ in ("new", "reopened"):
        with closing(SqliteRepository(tmp_path / "ledger.db")) as repository:
            settings = repository._db.execute(
                "SELECT * FROM pragma_journal_mode, pragma_synchronous"
            ).fetchone()
        assert settings == ("wal", 2)  # FULL


def test_adaptive_decides_requests_during_background_planning(start_service, clock, monkeypatch):
    is_planning, can_finish, plan_policy = Event(), Event(), Planner.plan_policy

    def plan_after_event(*arguments):
        is_planning.set()
        assert can_finish.wait(60)
        return plan_policy(*arguments)

    monkeypatch.setattr(Planner, "plan_policy", plan_after_event)
    api, numbers = start_service(build_pool(5, a={}), "adaptive"), count()

    def request_opportunity_cost():
        clock.advance_hours(1)
        return api.request_slice(next(numbers), duration=0.5).json()["displaces"]

    while not is_planning.wait(0.005):
        assert request_opportunity_cost() is None
    assert [request_opportunity_cost() for _ in range(5)] == [None] * 5
    can_finish.set()
    assert [request_opportunity_cost() for _ in range(25)][-1] is not None
