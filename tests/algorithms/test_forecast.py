"""The forecast of reservations, on logs with a known demand, cycle, season or trend."""

import numpy as np
import pytest
from harness import build_pool

import sliceward
from sliceward.algorithms.planning.reservations.forecast import forecast_demand, select_model
from sliceward.algorithms.planning.reservations.history import DemandHistory
from sliceward.scenario.requests import Requests

MEAN_LEAD_TIME, DURATION = 60, 0.25


def generate_history(compute_rate, days, seed=0, compute_price=np.ones_like):
    """Return the requests that start from day 0 on and arrive before `days`, as an export of starts has them."""
    scenario, rng = (
        sliceward.load(build_pool(10, only={"lead_time": 1}) | {"time_unit": "day"}),
        np.random.default_rng(seed),
    )
    start = rng.uniform(0, days + 10 * MEAN_LEAD_TIME, 60 * (days + 10 * MEAN_LEAD_TIME))
    start = start[rng.uniform(0, 60, len(start)) < compute_rate(start)]
    arrival = start - rng.exponential(MEAN_LEAD_TIME, len(start))
    price, zeros = compute_price(start) * rng.lognormal(0, 0.3, len(start)), np.zeros(len(start), np.int64)
    requests = Requests(
        scenario.graph_table, zeros, arrival, zeros + DURATION, zeros, zeros - 1, 0 * price, price, start
    )
    return DemandHistory(scenario, requests[np.argsort(arrival)[: np.count_nonzero(arrival < days)]], rng)


def estimate_load(history, model):
    return forecast_demand(history, model).expected_count.sum()


@pytest.mark.parametrize("seed", range(3))
def test_constant_demand_is_recovered_from_a_truncated_log(seed):
    history = generate_history(lambda time: 30, 400, seed)
    model = select_model(history, False, 12)
    assert (model.cycle.length, model.half_life) == (0, np.inf)
    assert model.season.load_factor == pytest.approx(1, abs=0.15)
    assert estimate_load(history, model) == pytest.approx(30 * DURATION, rel=0.04)


@pytest.mark.parametrize("length", [1, 7])
def test_a_daily_or_weekly_cycle_is_detected(length):
    history = generate_history(lambda time: np.where(time / length % 1 < 3 / 7, 50, 10), 100)
    cycle = select_model(history, False, 12).cycle
    assert cycle.length == length
    busy, quiet = cycle.find_phases(np.array([0.35, 0.9]) * length)
    assert busy != quiet


def test_a_yearly_season_is_detected_from_one_year_and_its_reservations():
    def compute_factor(time):
        return 1 + 0.5 * np.sin(2 * np.pi * time / 365.2425)

    history = generate_history(lambda time: 30 * compute_factor(time), 365, compute_price=compute_factor)
    times = np.arange(400.0, 765, 30)
    for factors in select_model(history, False, 12).season.find_factors(times):
        assert factors / factors.mean() == pytest.approx(compute_factor(times), abs=0.15)


def test_growth_is_no_season_and_gives_recent_requests_more_weight():
    history = generate_history(lambda time: 8 * np.exp(time / 500), 500)
    model = select_model(history, False, 12)
    assert len(model.season.load_factor) == 1
    assert estimate_load(history, model) == pytest.approx(8 * np.e * DURATION, rel=0.12)
