"""The prices of future capacity, on the service's clock."""

import numpy as np
import pytest
from harness import build_pool

from sliceward.policies.booking_prices import BookingPricePolicy

DAY = {"start_interval": 24, "duration": {"distribution": "fixed", "mean": 24}, "lead_time": 24}
SCENARIO = build_pool(8, a=DAY | {"arrival_rate": 0.5}, b=DAY | {"arrival_rate": 0.25, "fee": 9}) | {
    "policies": {"planner": {"budget": 0.02}, "adaptive": {"budget": 0.02}}
}


def test_a_quote_rises_with_bookings_and_falls_as_the_start_approaches(start_service, clock):
    api, terms = start_service(SCENARIO, "planner"), {"start": clock.format_hour(240), "duration": 24}
    empty_fee = api.get_quote(**terms)["lowest_fee"]
    for index in range(5):
        assert api.request_slice(str(index), "b", **terms).status_code == 201
    booked_fee = api.get_quote(**terms)["lowest_fee"]
    clock.advance_hours(239.5)
    assert api.get_quote(**terms)["lowest_fee"] < 1 < empty_fee < booked_fee
    assert api.get_quote(start=clock.format_hour(480), duration=240)["lowest_fee"] == pytest.approx(
        10 * empty_fee, rel=0.05
    )


def test_adaptive_learns_lead_times_and_restores_them(start_service, clock):
    api, rng, hour = start_service(SCENARIO, "adaptive"), np.random.default_rng(0), 0.0
    for index in range(560):
        clock.advance_hours(gap := rng.exponential(1.25))
        hour, is_early = hour + gap, rng.random() < 0.7
        start = clock.format_hour((hour // 24 + 1 + 2 * is_early) * 24)
        api.request_slice(str(index), "a" if is_early else "b", start=start, duration=24)
    policy = start_service(SCENARIO, "adaptive").service.policy_provider.get_policy()
    assert isinstance(policy, BookingPricePolicy)
    assert (policy.start_step, policy.lead_times[-1]) == (24, pytest.approx(72, abs=1))
