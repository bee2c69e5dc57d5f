import random

import pytest
from harness import build_pool

from sliceward.service import limits


@pytest.mark.parametrize("key", ["fee", "price"])
@pytest.mark.parametrize(
    ("scenario", "class_name", "overrides"),
    [
        ("pool-large", "utilities", {}),
        ("core16", "embb", {"admission.window": 0, "policies.planner.budget": 0.02}),
        ("pool-large", "utilities", {"admission.duration_known": True, "policies.planner.budget": 0.02}),
    ],
)
def test_the_lowest_offer_is_the_acceptance_threshold(start_service, scenario, class_name, overrides, key):
    api = start_service(scenario, "planner", overrides)
    for number in range(15):
        assert api.request_slice(number, class_name, duration=3, fee=1e6).status_code == 201
    terms = {"duration": 3, "fee": 0, "price": 0}
    state_before, lowest = api.get_state(), api.get_quote(class_name, **terms)[f"lowest_{key}"]
    assert api.get_state() == state_before
    assert (
        api.request_slice("less", class_name, **terms | {key: lowest * (1 - 1e-9)}).json()["reason"]
        == "policy"
    )
    quote, response = (
        api.get_quote(class_name, **terms | {key: lowest}),
        api.request_slice("enough", class_name, **terms | {key: lowest}),
    )
    assert (quote["accepted"], response.status_code) == (True, 201)
    for field in ("profit", "nodes", "paths", "earns", "displaces"):
        assert quote[field] == response.json()[field]


def test_a_request_over_capacity_has_no_lowest_price(start_service):
    quote = start_service("pool-large", "planner").get_quote("utilities", scale=21)
    assert (quote["accepted"], quote["reason"], quote["lowest_price"]) == (False, "capacity", None)


def test_a_quote_is_evaluated_at_the_end_of_the_window(start_service, clock):
    api = start_service(build_pool(1, {"window": 1}, a={}))
    api.request_slice("x", duration=1)
    clock.advance_hours(1.5)
    quote = api.get_quote("a")
    assert (quote["accepted"], quote["lowest_fee"], api.get_state()["active"]) == (True, None, 1)


@pytest.mark.parametrize("size", [{"scale": 4}, {"cpu": 8}])
def test_the_opportunity_cost_of_a_large_request_is_the_sum_of_its_parts(start_service, size):
    api = start_service("pool-large", "planner")
    whole_cost = api.get_quote("utilities", **size)["displaces"]
    part_costs = [api.request_slice(number, "utilities", fee=100).json()["displaces"] for number in range(4)]
    assert whole_cost == pytest.approx(sum(part_costs))


def test_fractional_slices_count_in_proportion_to_their_demand(start_service):
    api = start_service("pool-large", "planner")
    empty_cost = api.get_quote("utilities")["displaces"]
    assert api.get_quote("utilities", scale=0.1)["displaces"] == pytest.approx(empty_cost / 10)
    for number in range(30):
        assert api.request_slice(number, "utilities", scale=0.1, fee=100).status_code == 201
    fractional_cost = api.get_quote("utilities")["displaces"]
    for number in range(30):
        api.delete(f"/v1/slices/{number}")
    for number in range(3):
        api.request_slice(f"whole-{number}", "utilities", fee=100)
    assert empty_cost < fractional_cost == pytest.approx(api.get_quote("utilities")["displaces"])


def test_the_opportunity_cost_of_a_small_residual_capacity_is_not_zero(start_service):
    api = start_service("pool-mixed", "planner")
    for number, class_name in enumerate(list(api.get_state()["classes"]) * 40):
        api.request_slice(number, class_name, fee=1e6, scale=0.7)
    assert all(
        api.get_quote(class_name, scale=0.01)["displaces"] != 0 for class_name in api.get_state()["classes"]
    )


@pytest.mark.parametrize(
    ("overrides", "scales"),
    [
        ({}, {"utilities": 0.999, "automotive": 1, "manufacturing": 1}),
        ({"slices.manufacturing.max_active": 2}, {"manufacturing": 3}),
        ({"slices.automotive.arrival_rate": 0}, {"automotive": 3}),
    ],
)
def test_slices_of_nonstandard_size_raise_the_opportunity_cost(start_service, overrides, scales):
    api = start_service("pool-small", "optimal", overrides)
    empty_costs = {
        class_name: api.get_quote(class_name)["displaces"] for class_name in ("utilities", "automotive")
    }
    for class_name, scale in scales.items():
        assert api.request_slice(class_name, class_name, scale=scale, fee=100).status_code == 201
    for class_name, empty_cost in empty_costs.items():
        assert api.get_quote(class_name)["displaces"] > 1.3 * empty_cost > 0


@pytest.mark.parametrize(("scenario", "policy"), [("pool-large", "planner"), ("pool-small", "optimal")])
def test_a_stated_duration_is_priced(start_service, scenario, policy):
    api = start_service(scenario, policy)
    hour_fee, decade_fee = (api.get_quote("utilities", duration=hours)["lowest_fee"] for hours in (1, 87_660))
    assert 0 < 1000 * hour_fee < decade_fee


@pytest.mark.parametrize("window", [0, 1])
def test_earliest_start_is_the_first_hour_that_is_accepted(start_service, clock, window):
    """All times are whole hours, so trying each hour is an exhaustive search."""
    classes = {"a": {"demand": {"cpu": 1, "gpu": 1}, "max_active": 2}, "b": {"demand": {"cpu": 2}}}
    api = start_service(build_pool(0, {"window": window}, **classes) | {"pool": {"cpu": 4, "gpu": 3}})
    rng, delays = random.Random(window), set()
    api.create_outage("maintenance", node="pool", start=clock.format_hour(9), end=clock.format_hour(11))
    for number in range(30):
        api.request_slice(
            number,
            rng.choice("ab"),
            start=clock.format_hour(rng.randrange(1, 25)),
            duration=rng.randrange(1, 5),
        )
    clock.advance_hours(1)
    for _ in range(12):
        class_name, hour, duration = rng.choice("ab"), rng.randrange(2, 20), rng.randrange(1, 4)
        quote = api.get_quote(
            class_name, start=clock.format_hour(hour), end=clock.format_hour(hour + duration)
        )
        expected = next(
            later
            for later in range(hour, 99)
            if api.get_quote(class_name, start=clock.format_hour(later), duration=duration)["accepted"]
        )
        assert quote["earliest_start"] == (None if expected == hour else clock.format_hour(expected))
        delays.add(expected - hour)
    assert len(delays) > 3


def test_earliest_start_waits_for_the_end_of_a_daily_peak(start_service, clock):
    peak = {"arrival_rate": {"period": 24, "rates": [60, 0]}, "duration": 0.5, "price": 10}
    api = start_service(
        build_pool(10, a={"arrival_rate": 8, "duration": 0.5, "price": 1}, peak=peak), "planner"
    )
    quote = api.get_quote(start=clock.format_hour(3), duration=1)
    assert quote["reason"] == "policy"
    assert 11 <= clock.parse_hour(quote["earliest_start"]) <= 13
    assert api.request_slice("later", start=quote["earliest_start"], duration=1).status_code == 201


def test_earliest_start_waits_for_a_route_and_can_be_ordered(start_service, clock, diamond):
    diamond["network"]["link"]["bandwidth"] = 1
    api = start_service(diamond)
    assert [api.request_slice(id, duration=id).status_code for id in (3, 5)] == [201, 201]
    quote = api.get_quote(duration=1)
    assert (quote["accepted"], quote["earliest_start"]) == (False, clock.format_hour(3))
    assert (
        api.request_slice("later", duration=1, start=quote["earliest_start"]).json()["status"] == "reserved"
    )


def test_earliest_start_is_null_if_no_later_start_is_accepted(start_service):
    api = start_service(build_pool(2, a={}, brief={"max_duration": 1}))
    api.request_slice("unlimited")
    api.request_slice("limited", duration=1)
    for terms in ({}, {"duration": 1, "scale": 2}, {"duration": 2, "class_name": "brief"}):
        quote = api.get_quote(**terms)
        assert (quote["accepted"], quote["earliest_start"]) == (False, None)


def test_earliest_start_is_accepted_after_the_candidate_limit(start_service, clock, diamond, monkeypatch):
    monkeypatch.setattr(limits, "MAX_START_CANDIDATES", 2)
    api = start_service(diamond)
    for number in range(9):
        api.create_outage(
            number,
            link=["x", "y"],
            start=clock.format_hour(2 * number),
            end=clock.format_hour(2 * number + 1),
        )
    for host in "xy":
        api.create_outage(host, link=["s", host], end=clock.format_hour(20))
    start = api.get_quote(duration=1)["earliest_start"]
    assert 20 <= clock.parse_hour(start) <= 40
    assert api.request_slice("later", duration=1, start=start).status_code == 201
