"""Prices of future capacity, against Poisson tails, an independent dynamic program and hand-computed costs."""

from dataclasses import replace

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario, run_with_log
from prices import build_flat_prices
from scipy import stats

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.planning.adaptive import Adaptive
from sliceward.algorithms.planning.planner import Planner
from sliceward.algorithms.planning.reservations.fitting import BookingFit
from sliceward.algorithms.samplers import create_sampler
from sliceward.algorithms.saved import load_policy
from sliceward.errors import InputError
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.policies.constant import create_greedy_policy
from sliceward.policies.serialization import save_policy

SALE = {"start_interval": 10, "duration": {"distribution": "fixed", "mean": 10}}


def fit_prices(scenario, size=20_000):
    rng = np.random.default_rng(0)
    return BookingFit(create_sampler(scenario), create_greedy_policy(scenario), rng, size).policy


def measure_profit_rate(scenario, policy, size=20_000):
    return (
        create_sampler(scenario)
        .draw_sample(np.random.default_rng(1), size)
        .simulate_policy(policy)
        .profit_rate
    )


@pytest.mark.parametrize(("capacity", "quota"), [(15, None), (1000, 15)], ids=["capacity", "quota"])
def test_price_is_the_fee_times_the_probability_of_selling_out(capacity, quota, tmp_path):
    """The policy is saved, and decides a log whose ticks differ from the model's."""
    document = build_pool(capacity, only=SALE | {"arrival_rate": 2, "fee": 5, "max_active": quota})
    model = sliceward.load(document)
    save_policy(tmp_path / "p.policy", fit_prices(model), model)
    arrivals = np.linspace(0.25, 9.25, 15)
    trace = load_trace_scenario(
        tmp_path, document, ["arrival,start,duration", *(f"{t},10,10" for t in arrivals)]
    )
    saved = load_policy(tmp_path / "p.policy")
    saved.validate_scenario(trace)
    log, _ = run_with_log(trace, saved.train(trace, TrainingContext()).policy)
    expected = 5 * stats.poisson.sf(14 - np.arange(15), 2 * (10 - arrivals))
    assert [decision["displaces"] for decision in log] == pytest.approx(expected, abs=0.25)


def test_planner_is_near_the_optimum_of_a_sale_in_which_low_fees_come_first():
    rates, fees, capacity = np.array([[4, 3, 1, 0], [0, 0.4, 1, 2]]), np.array([1, 4]), 12
    values = np.zeros(capacity + 1)
    for step_rates in rates.T[::-1].repeat(250, axis=0):
        values[1:] += 0.01 * step_rates @ np.maximum(fees[:, None] - np.diff(values), 0)
    classes = {
        f"c{fee}": SALE | {"fee": fee, "arrival_rate": {"period": 10, "rates": row}}
        for fee, row in zip(fees.tolist(), rates.tolist(), strict=True)
    }
    scenario = sliceward.load(build_pool(capacity, **classes))
    policy = Planner(budget=0.05).train(scenario, TrainingContext()).policy
    assert 10 * measure_profit_rate(scenario, policy, 100_000) == pytest.approx(values[-1], rel=0.015)


def test_reservations_are_steered_away_from_the_node_that_later_requests_need(tmp_path):
    (tmp_path / "net.csv").write_text("source,target\na,b\n")
    network = {"topology": str(tmp_path / "net.csv"), "link": {"bandwidth": 1}}
    network["tiers"] = {"default": {"capacity": {"cpu": 10}}}
    movable, pinned = ([{"name": "f", "demand": {"cpu": 1}, **pin}] for pin in ({}, {"node": "a"}))
    slices = {
        "early": SALE | {"arrival_rate": {"period": 10, "rates": [1.6, 0]}, "fee": 1, "functions": movable},
        "late": SALE | {"arrival_rate": {"period": 10, "rates": [0, 2]}, "fee": 1, "functions": pinned},
    }
    scenario = sliceward.load({"network": network, "slices": slices})
    log, _ = run_with_log(scenario, fit_prices(scenario, 5000), 1000)
    hosts = [
        decision["nodes"]["f"] for decision in log if decision["class"] == "early" and not decision["reason"]
    ]
    assert hosts.count("b") > 0.85 * len(hosts)


@pytest.mark.parametrize("seed", range(6))
def test_planner_returns_valid_prices_that_do_not_lose_to_greedy(seed):
    rng = np.random.default_rng(seed)
    options = [
        {"lead_time": 3},
        {"start_interval": 2},
        {"max_active": 3},
        {"max_duration": 2},
        {"rejection_penalty": 1},
        {"preemptible": True, "penalty": 0.5},
        {"arrival_rate": {"period": 4, "rates": [1, 9]}},
    ]
    classes = {}
    for index in range(3):
        settings = {
            "arrival_rate": 4,
            "fee": 3**index,
            "priority": index,
            "demand": {"cpu": int(rng.integers(1, 4))},
        }
        for option in options:
            settings |= option if rng.random() < 0.3 else {}
        classes[f"c{index}"] = settings | ({} if index else {"lead_time": 4})
    scenario = sliceward.load(build_pool(12, {"window": seed % 3 / 4, "duration_known": seed < 3}, **classes))
    policy = Planner(budget=0.02).train(scenario, TrainingContext()).policy
    policy.validate_arrays(scenario)
    greedy_rate = measure_profit_rate(scenario, create_greedy_policy(scenario))
    assert measure_profit_rate(scenario, policy) > greedy_rate


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("table_index", lambda array: array + 5),
        ("cycle_phase", lambda array: array - 1),
        ("capacity_value", lambda array: array[:, 1:]),
        ("lead_times", lambda array: array[::-1]),
        ("level_size", lambda array: array * 0),
        ("load_factor", lambda array: array * np.nan),
        ("booking_markup", lambda array: array[:0]),
    ],
)
def test_damaged_arrays_are_rejected(name, damage):
    scenario = sliceward.load(build_pool(5, only=SALE))
    policy = fit_prices(scenario, 1000)
    with pytest.raises(InputError, match="its arrays do not fit"):
        replace(policy, **{name: damage(getattr(policy, name))}).validate_arrays(scenario)


def test_requests_of_no_duration_do_not_change_the_prices(tmp_path):
    rows = [f"{index / 3},{index // 30 * 10 + 10},10,{1 + index % 4}" for index in range(3000)]
    empty_rows = [f"{index * 50 + 0.5},{index * 50 + 10},0,100" for index in range(5)]
    values = []
    for lines in (rows, rows + empty_rows):
        lines = ["arrival,start,duration,fee", *lines]
        scenario = load_trace_scenario(tmp_path, build_pool(15, only={}), lines, {"trace.train": 0.9})
        values.append(fit_prices(scenario).capacity_value[0, -1, 15])
    assert values[1] == pytest.approx(values[0], rel=0.01)


def test_booking_prices_are_rejected_on_a_scenario_without_reservations():
    policy = fit_prices(sliceward.load(build_pool(5, only=SALE)), 1000)
    with pytest.raises(InputError, match="trained for reservations"):
        policy.validate_arrays(sliceward.load(build_pool(5, only={})))


def test_adaptive_restores_a_history_with_starts():
    classes = {"low": SALE | {"arrival_rate": 3}, "high": SALE | {"fee": 9}}
    scenario, settings = sliceward.load(build_pool(12, **classes)), Adaptive(budget=0.02)
    state = settings.train(scenario, TrainingContext(steps=2000)).agent.get_state()
    assert (state["start"] % scenario.convert_to_ticks(10) == 0).all()
    restored = settings.train(scenario, TrainingContext(steps=0)).agent
    restored.set_state(state)
    assert isinstance(restored.get_policy(), BookingPricePolicy)
    run_with_log(scenario, restored, 1500)  # whose clock starts again from 0
    arrivals, starts = (restored.get_state()[name] for name in ("arrival", "start"))
    assert len(arrivals) > 2500
    assert np.diff(arrivals).min() >= 0
    assert (starts % scenario.convert_to_ticks(10) == 0).all()


def test_stationary_prices_charge_a_reservation_for_its_own_phase_and_duration(tmp_path):
    document = build_pool(
        5, only={"fee": 1000, "arrival_rate": {"period": 20, "rates": [1, 2]}, "duration": 0.1}
    )
    policy = build_flat_prices(sliceward.load(document), [1.0, 3.0] * 3)
    lines = ["arrival,start,duration", "0,41,2", "0,52,2", "0,68,4", "0,100,2000"]
    log, _ = run_with_log(load_trace_scenario(tmp_path, document, lines), policy)
    assert [decision["displaces"] for decision in log] == pytest.approx([2, 6, 8, 4000])


def test_preemption_costs_the_loss_and_only_the_capacity_that_it_adds(tmp_path):
    """The victim forfeits its fee of 30 and a penalty of 5. It would have held the unit until time 10."""
    classes = {"low": {"preemptible": True, "penalty": 5}, "high": {"priority": 1}}
    document = build_pool(1, {"duration_known": True}, **classes)
    lines = ["arrival,duration,class,fee", "0,10,low,30", "1,4,high,34", "2,12,high,44"]
    scenario = load_trace_scenario(tmp_path, document, lines)
    log, _ = run_with_log(scenario, build_flat_prices(scenario, 2.0))
    assert [(d["displaces"], d["reason"]) for d in log] == [
        (20, None),
        (35, "capacity"),
        (pytest.approx(43), None),
    ]


def test_a_window_is_ordered_by_profit_plus_rejection_penalty(tmp_path):
    document = build_pool(1, {"window": 1}, rich={"fee": 3}, insured={"fee": 1, "rejection_penalty": 5})
    scenario = load_trace_scenario(
        tmp_path, document, ["arrival,duration,class", "0.1,1,rich", "0.2,1,insured"]
    )
    log, _ = run_with_log(scenario, build_flat_prices(scenario, 1.0))
    assert [decision["class"] for decision in log if not decision["reason"]] == ["insured"]


def test_samples_are_independent_of_listed_outages():
    outage, rates = {"node": "Frankfurt", "start": 0, "duration": 1e6}, []
    for outages in ([], [outage]):
        scenario = sliceward.load("national", {"slices.industry.duration": 5, "outages": outages})
        rates.append(measure_profit_rate(scenario, create_greedy_policy(scenario), 100))
    assert rates[0] == pytest.approx(rates[1])
