"""Random calls, checked against a client's own account of what it saw. All times are multiples of STEP hours."""

import math
import random
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from harness import build_pool

STEP, CALL_COUNT = 0.5, 120
CLASSES = {
    "a": {"fee": 5, "price": 10, "penalty": 7, "rejection_penalty": 0.25, "preemptible": True},
    "b": {"fee": 2, "price": 20, "penalty": 1, "priority": 1, "preemptible": True, "max_active": 2},
    "c": {"fee": 9, "price": 30, "penalty": 4, "priority": 2, "always_admit": True, "max_duration": 5},
}
CAPACITIES = {
    "pool": 5,
    "s": 9,
    "x": 3,
    "y": 2,
    "sx": 4,
    "sy": 4,
    "xy": 4,
}  # by node or link, as in `diamond`
COSTS = {"pool": 0, "s": 0, "x": 1, "y": 3, "sx": 0.5, "sy": 0.5, "xy": 0.5}


def list_elements(body):
    """Return the nodes and links of a slice. It holds its scale on each."""
    return [
        *body["nodes"].values(),
        *("".join(sorted(hop)) for path in body["paths"] for hop in pairwise(path)),
    ]


def draw_call(rng, clock, number, slices, is_pool):
    """Return a method, a path and a body."""
    now, id = (clock.now - clock.epoch) / 3600e6, f"r{number}"
    open_ids = [body["id"] for body in slices if body["status"] in ("active", "reserved")]
    duration, start = rng.randrange(1, 13) * STEP, now + rng.choice([0, 0, 1, 2, 6]) * STEP
    request = {"id": id, "class": rng.choice("aaabcc"), "scale": rng.choice([0.5, 1, 1, 2])}
    match rng.choice(["request"] * 9 + ["change"] * 4 + ["delete"] * 2 + ["import", "outage", "repair"]):
        case "change" if open_ids:
            change = {"scale": rng.choice([0.5, 1, 2]), "end": clock.format_hour(start + duration)}
            keys = rng.choice([["scale"], ["end"], ["scale", "end"]])
            return "PATCH", f"/v1/slices/{rng.choice(open_ids)}", {key: change[key] for key in keys}
        case "delete" if open_ids:
            return "DELETE", f"/v1/slices/{rng.choice(open_ids)}", None
        case "import":
            request |= {"start": clock.format_hour(now - 1), "end": clock.format_hour(now + duration)}
            hosts = [None if is_pool else {"upf": rng.choice("xy")} for _ in range(2)]
            return (
                "POST",
                "/v1/imports",
                {"slices": [request | {"id": f"{id}-{n}", "nodes": hosts[n]} for n in range(2)]},
            )
        case "outage":
            element = (
                {"node": "pool"}
                if is_pool
                else rng.choice([{"node": "x"}, {"node": "y"}, {"link": ["s", "x"]}])
            )
            interval = {
                "start": clock.format_hour(start),
                "end": clock.format_hour(start + (STEP if is_pool else duration)),
            }
            return "POST", "/v1/outages", {"id": f"o{number // 20}", **element, **interval}
        case "repair":
            return "DELETE", f"/v1/outages/o{number // 20}", None
    interval = {"start": clock.format_hour(start), "duration": duration} if rng.random() < 0.9 else {}
    return "POST", "/v1/slices", request | interval


class ClientAccount:
    """Integrates each slice's margin over the time in which the client saw it active."""

    def __init__(self):
        self.earned = defaultdict(float)
        self.fee_scales = {}  # by id: the scale at admission

    def add_slices(self, bodies):
        for body in bodies:
            self.fee_scales[body["id"]] = body["scale"]

    def accrue_margins(self, slices, hours):
        for body in slices:
            if body["status"] == "active":
                margin = CLASSES[body["class"]]["price"] - sum(COSTS[name] for name in list_elements(body))
                self.earned[body["id"]] += margin * body["scale"] * hours

    def compute_profit(self, body):
        terms, earned = CLASSES[body["class"]], self.earned[body["id"]]
        if body["status"] == "rejected":
            return -terms.get("rejection_penalty", 0)
        if body["end_reason"] in ("preempted", "outage"):
            return earned - terms["penalty"]
        return earned + terms["fee"] * self.fee_scales[body["id"]] if body["start"] else 0


def assert_within_limits(clock, slices, outages):
    """Check every instant from now on. Usage rises only where a slice starts."""

    def get_interval(body):
        return clock.parse_hour(body["start"]), clock.parse_hour(body["end"]) if body["end"] else math.inf

    now = (clock.now - clock.epoch) / 3600e6
    booked = [(*get_interval(body), body) for body in slices if body["status"] in ("active", "reserved")]
    for time in {max(start, now) for start, _, _ in booked}:
        running, usage = [body for start, end, body in booked if start <= time < end], Counter()
        for body in running:
            usage.update(dict.fromkeys(list_elements(body), body["scale"]))
        assert all(amount <= CAPACITIES[name] for name, amount in usage.items())
        assert sum(body["class"] == "b" for body in running) <= CLASSES["b"]["max_active"]
    for outage in outages:
        (outage_start, outage_end), element = get_interval(outage), outage["node"] or "".join(outage["link"])
        for start, end, body in booked:
            if max(start, outage_start, now) < min(end, outage_end) and body["id"] not in outage["at_risk"]:
                assert not any(element in name for name in list_elements(body))


def list_slices(api):
    return api.get("/v1/slices?limit=1000").json()["slices"]


def run_random_calls(api, clock, rng, is_pool):
    """Check the limits after each call, and the settlement at the end. Return (time, call, response) of each."""
    account, transcript, slices = ClientAccount(), [], []

    def send_call(method, path, body=None):
        response = api.request(method, path, json=body)
        transcript.append((clock.now, (method, path, body), (response.status_code, response.text)))
        return response

    def advance_step():
        account.accrue_margins(slices, STEP)
        clock.advance_hours(STEP)
        slices[:] = list_slices(api)

    for number in range(CALL_COUNT):
        for _ in range(rng.choice([0] * 8 + [1, 2])):
            advance_step()
        method, path, body = draw_call(rng, clock, number, slices, is_pool)
        is_refused, old_slices = send_call(method, path, body).is_error, slices.copy()
        slices[:] = list_slices(api)
        account.add_slices(new_slices := slices[len(old_slices) :])
        account.accrue_margins(new_slices, 1 if path == "/v1/imports" else 0)
        if is_refused:
            assert slices[: len(slices) if path != "/v1/slices" else len(old_slices)] == old_slices
        else:
            assert_within_limits(clock, slices, api.get("/v1/outages").json()["outages"])
    for _ in range(18):  # until every stated end has passed
        advance_step()
    for body in slices:
        if body["status"] == "active":
            send_call("DELETE", f"/v1/slices/{body['id']}")
    slices = send_call("GET", "/v1/slices?limit=1000").json()["slices"]
    expected = [account.compute_profit(body) for body in slices]
    assert [body["profit"] for body in slices] == pytest.approx(expected)
    assert send_call("GET", "/v1/state").json()["profit"] == pytest.approx(sum(expected))
    assert {body["end_reason"] for body in slices} >= {"deleted", "preempted"}
    return transcript


@pytest.mark.parametrize(("is_pool", "window"), [(True, 0), (False, 0), (False, STEP)])
def test_served_profit_equals_the_clients_settlement_with_or_without_restarts(
    start_service, clock, diamond, is_pool, window
):
    scenario = diamond | {"slices": {name: diamond["slices"]["a"] | terms for name, terms in CLASSES.items()}}
    scenario = build_pool(CAPACITIES["pool"], **CLASSES) if is_pool else scenario
    scenario["admission"] = {"window": window}
    transcript = run_random_calls(start_service(scenario), clock, random.Random(0), is_pool)
    assert {response[0] for _, call, response in transcript if call[0] == "PATCH"} >= {200, 409}
    for position, (clock.now, (method, path, body), expected) in enumerate(transcript):
        if position % 20 == 0 or path.endswith("limit=1000"):
            api = start_service(scenario, ledger="restarted.db")
        response = api.request(method, path, json=body)
        assert (response.status_code, response.text) == expected
