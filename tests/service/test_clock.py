"""Steps of the wall clock, against an injected monotonic clock."""

from dataclasses import dataclass

import pytest
from harness import build_pool

from sliceward.service.clock import SECOND
from sliceward.service.timekeeping import STEP_DELAY, TimeSource

HOUR, DAY = 3600, 86_400
SCENARIO = build_pool(1, a={"price": 1})
both_directions = pytest.mark.parametrize("error_seconds", [DAY, -DAY])


@dataclass
class SimulatedMachine:
    """Its clocks count seconds. The wall clock is wrong by `error_seconds` until `error_end`."""

    now: float = 1_893_456_000
    boot_time: float = now - 1000
    error_seconds: float = 0
    error_end: float = 0

    def advance_time(self, seconds):
        self.now += seconds

    def step_wall_clock(self, error_seconds, duration=float("inf")):
        self.error_seconds, self.error_end = error_seconds, self.now + duration

    def simulate_reboot(self, downtime):
        self.advance_time(downtime)
        self.boot_time = self.now - 1

    def create_time_source(self):
        return TimeSource(
            wall_clock=lambda: (self.now + self.error_seconds * (self.now < self.error_end)) * SECOND,
            uptime=lambda: (self.now - self.boot_time) * SECOND,
            boot_id=str(self.boot_time),
            sleep=self.advance_time,
        )


@pytest.fixture
def machine():
    return SimulatedMachine()


@pytest.fixture
def start_on_machine(start_service, machine):
    return lambda scenario=SCENARIO, policy="greedy": start_service(
        scenario, policy, time_source=machine.create_time_source()
    )


def get_health(api):
    api.get_state()  # in place of the idle timeout, which the fixture disables
    response = api.get("/healthz")
    assert response.status_code == 200
    return response.json()


def assert_ends_at(api, machine, end):
    machine.advance_time(end - machine.now - 1)
    assert (api.get_slice("x")["status"], api.request_slice("early").status_code) == ("active", 409)
    machine.advance_time(1)
    assert (api.get_slice("x")["status"], api.request_slice("on time").status_code) == ("ended", 201)


@both_directions
@pytest.mark.parametrize("interruption", ["none", "restart during", "restart after", "reboot during"])
def test_a_brief_step_changes_no_end_time(start_on_machine, machine, error_seconds, interruption):
    api, end = start_on_machine(), machine.now + HOUR
    api.request_slice("x", duration=1)
    if interruption == "reboot during":
        machine.simulate_reboot(downtime=60)
    machine.step_wall_clock(error_seconds, duration=1.5)
    if interruption.endswith("during"):
        api = start_on_machine()
    assert api.request_slice("during").status_code == 409
    machine.advance_time(1.5)
    if interruption == "restart after":
        api = start_on_machine()
    assert get_health(api) == {"status": "ok"}
    assert_ends_at(api, machine, end)


@both_directions
def test_a_brief_step_is_not_reported_and_closes_no_window(start_on_machine, machine, error_seconds, caplog):
    api = start_on_machine(build_pool(1, {"window": 1}, a={}))
    api.request_slice("x")
    machine.step_wall_clock(error_seconds, duration=1.5)
    assert (get_health(api), api.get_slice("x")["status"]) == ({"status": "ok"}, "pending")
    machine.advance_time(HOUR)
    assert (api.get_slice("x")["start"], caplog.text) == ("2030-01-01T01:00:00.000000Z", "")


@both_directions
def test_a_persistent_skew_is_reported_until_the_clock_is_corrected(
    start_on_machine, machine, error_seconds, caplog
):
    api, end = start_on_machine(), machine.now + HOUR
    api.request_slice("x", duration=1)
    machine.step_wall_clock(error_seconds, duration=60)
    for _ in range(3):
        health = get_health(api)
        machine.advance_time(10)
    assert (health["status"], health["clock_skew_seconds"]) == ("degraded", error_seconds)
    assert caplog.text.count(health["detail"]) == 1
    assert f"sliceward_clock_skew_seconds {error_seconds:.1f}" in api.get("/metrics").text
    api = start_on_machine()
    assert get_health(api) == health
    machine.advance_time(30)
    assert get_health(api) == {"status": "ok"}
    assert_ends_at(api, machine, end)


@both_directions
@pytest.mark.parametrize("policy", ["greedy", "adaptive"])
def test_a_permanent_step_is_adopted_and_keeps_durations(start_on_machine, machine, error_seconds, policy):
    api, end = start_on_machine(policy=policy), machine.now + HOUR
    api.request_slice("x", duration=1)
    machine.step_wall_clock(error_seconds)
    get_health(api)
    machine.advance_time(STEP_DELAY / SECOND)
    assert get_health(api) == {"status": "ok"}
    date = "2030-01-02" if error_seconds > 0 else "2029-12-31"
    assert (api.get_state()["time"], api.get_slice("x")["end"]) == (
        f"{date}T00:15:00.000000Z",
        f"{date}T01:00:00.000000Z",
    )
    assert_ends_at(api, machine, end)
    machine.advance_time(HOUR)
    api = start_on_machine(policy=policy)
    api.delete("/v1/slices/on time")
    assert (api.get_state()["profit"], get_health(api)) == (2 + 2, {"status": "ok"})


@both_directions
def test_a_pending_request_is_decided_after_a_permanent_step(start_on_machine, machine, error_seconds):
    api = start_on_machine(build_pool(1, {"window": 1}, a={}))
    api.request_slice("x")
    machine.step_wall_clock(error_seconds)
    get_health(api)
    machine.advance_time(HOUR - 1)
    assert api.get_slice("x")["status"] == "pending"
    machine.advance_time(1)
    assert api.get_slice("x")["status"] == "active"


def test_a_ledger_ahead_of_the_clock_keeps_running(start_on_machine, machine):
    machine.step_wall_clock(DAY, duration=1)
    start_on_machine().request_slice("x", duration=0.1)
    machine.simulate_reboot(downtime=1)
    api = start_on_machine()
    assert get_health(api)["clock_skew_seconds"] == pytest.approx(-DAY, abs=10)
    assert_ends_at(api, machine, machine.now + 0.1 * HOUR)


@pytest.mark.parametrize("is_reboot", [False, True])
def test_a_suspend_and_the_downtime_of_a_reboot_count_as_elapsed_time(start_on_machine, machine, is_reboot):
    api, end = start_on_machine(), machine.now + 2 * DAY
    api.request_slice("x", duration=48)
    if is_reboot:
        machine.simulate_reboot(downtime=DAY)
        api = start_on_machine()
    else:
        machine.advance_time(DAY)
    assert get_health(api) == {"status": "ok"}
    assert_ends_at(api, machine, end)


@both_directions
def test_a_permanent_step_keeps_the_timestamps_of_reservations_and_outages(
    start_on_machine, machine, error_seconds
):
    api = start_on_machine(build_pool(1, a={}))
    reserved = api.request_slice("x", start="2030-01-03T00:00:00Z", duration=1).json()
    api.create_outage("down", node="pool", end="2030-01-02T12:00:00Z")
    machine.step_wall_clock(error_seconds)
    get_health(api)
    machine.advance_time(STEP_DELAY / SECOND)
    assert (get_health(api), api.get_slice("x")) == ({"status": "ok"}, reserved)
    assert api.get_quote(duration=1)["earliest_start"] == "2030-01-02T12:00:00.000000Z"


def test_a_forward_step_does_not_move_an_active_slice_into_a_reservation(start_on_machine, machine):
    api = start_on_machine(build_pool(2, a={}))
    for id in "xy":
        api.request_slice(id, duration=2)
    api.request_slice("next", start="2030-01-01T02:00:00Z", duration=1)
    machine.step_wall_clock(HOUR)
    get_health(api)
    machine.advance_time(STEP_DELAY / SECOND)
    assert [api.get_slice(id)["end"][11:16] for id in ("x", "y", "next")] == ["03:00", "02:00", "03:00"]
    assert start_on_machine(build_pool(2, a={})).get_state()["active"] == 2
