"""The decomposition, and `planner` and `adaptive` on networks, against queueing theory."""

import json
from itertools import product

import numpy as np
import pytest
from harness import build_pool, run_with_log
from networks import CASES

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.planning.acceleration import accelerate_slow_classes
from sliceward.algorithms.planning.adaptive import Adaptive
from sliceward.algorithms.planning.estimators import SiteEstimator
from sliceward.algorithms.planning.planner import Planner
from sliceward.algorithms.planning.single_resource import ResourceDemand, solve_resource
from sliceward.algorithms.samplers import ParametricSampler
from sliceward.algorithms.saved import load_policy
from sliceward.engine.accounting import compute_class_profits
from sliceward.policies.constant import create_greedy_policy
from sliceward.policies.serialization import save_policy
from sliceward.solvers import exact


def compute_reservation_profit(capacity, premium_load, basic_load, threshold):
    """The profit of a loss system that admits premium (10) always, and basic (2) below `threshold` slices."""
    rates = np.array([premium_load + basic_load * (count < threshold) for count in range(capacity)])
    weights = np.cumprod([1, *(rates / np.arange(1, capacity + 1))])
    return (
        10 * premium_load * weights[:-1].sum() + 2 * basic_load * weights[:threshold].sum()
    ) / weights.sum()


def compute_optimum(capacity, premium_load, basic_load):
    """Trunk reservation is optimal (Miller, 1969)."""
    return max(compute_reservation_profit(capacity, premium_load, basic_load, k) for k in range(capacity + 1))


def measure_profit_rates(scenario, *policies, size=150_000):
    sample = ParametricSampler(scenario).draw_sample(np.random.default_rng(7), size)
    return [
        sample.simulate_policy(policy).profit_rate for policy in (create_greedy_policy(scenario), *policies)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_prices_of_one_resource_are_the_differences_of_the_exact_relative_values(seed):
    rng = np.random.default_rng(seed)
    capacity, fees = int(rng.integers(3, 15)), np.sort(rng.uniform(1, 10, 3))[::-1]
    loads = rng.uniform(0.2, 1, 3) * capacity
    classes = {f"c{index}": {"arrival_rate": loads[index], "fee": fees[index]} for index in range(3)}
    solution = exact.solve_mdp(sliceward.load(build_pool(capacity, **classes)))
    used = solution.mdp.active_counts.sum(axis=1)
    values = np.array([solution.relative_values[used == count][0] for count in range(capacity + 1)])
    demand, prices = ResourceDemand(*np.zeros((2, 2, 4))), np.zeros(capacity)
    demand.load[1, 1:], demand.value[1, 1:] = loads, loads * fees
    solve_resource(demand, capacity, 0.0, prices)
    assert prices == pytest.approx(-np.diff(values)[::-1], rel=0.01)


EXPECTED = {  # the profit rates of greedy and of the optimum, from independent loss systems
    "hotspot": [
        2 * solve(20, 15, 200 / 12) + 10 * compute_optimum(20, 0, 200 / 12)
        for solve in (lambda *system: compute_reservation_profit(*system, 20), compute_optimum)
    ],
    "bottleneck": [compute_reservation_profit(40, 30, 75, 40) + 150, compute_optimum(40, 30, 75) + 150],
}


@pytest.mark.parametrize(("name", "algorithm"), list(product(EXPECTED, [Planner, Adaptive])))
def test_prices_reach_the_optimum_of_a_busy_site_and_of_a_thin_link(name, algorithm):
    scenario = sliceward.load(CASES / f"networks/{name}.toml")
    policy = algorithm(budget=0.2).train(scenario, TrainingContext()).policy
    greedy, planned = measure_profit_rates(scenario, policy)
    assert planned / greedy >= 0.99 * EXPECTED[name][1] / EXPECTED[name][0]


def test_prices_steer_placement_unless_another_placer_is_chosen():
    scenario = sliceward.load(CASES / "networks/nobel-eu.toml")
    steered, first_fit = (
        Planner(budget=0.3, placement=placer).train(scenario, TrainingContext()).policy
        for placer in (None, "first-fit")
    )
    greedy, *rates = measure_profit_rates(scenario, steered, first_fit, size=40_000)
    assert rates[0] > max(1.24 * greedy, 1.02 * rates[1])


def test_planner_keeps_a_peak_free_of_leases_that_would_last_into_it():
    scenario = sliceward.load(CASES / "networks/periodic.toml")
    log, metrics = run_with_log(
        scenario, Planner(budget=0.2).train(scenario, TrainingContext()).policy, 20_000
    )
    hours = np.array([d["arrival"] % 24 for d in log if d["accepted"] and d["class"] == "lease"])
    assert ((hours > 16) & (hours < 21)).mean() < 0.01
    assert metrics["profit_rate"] > 130


def test_accelerated_classes_keep_their_load_and_revenue():
    slow = {"arrival_rate": 0.001, "duration": 8000, "fee": 50, "price": 2, "extras": {"security": 30}}
    scenario = sliceward.load(build_pool(20, fast={"arrival_rate": 100, "duration": 0.1}, slow=slow))
    accelerated = accelerate_slow_classes(scenario)
    assert accelerated.mean_durations[1] < 100
    assert accelerated.mean_rates * accelerated.mean_durations == pytest.approx([10, 8])
    assert accelerated.mean_rates * compute_class_profits(accelerated) == pytest.approx([100, 16.08])


def test_site_estimator_follows_a_hot_spot_that_moves():
    rng, sites = np.random.default_rng(0), SiteEstimator(np.array([[True] * 4, [False] * 4]))
    assert sites.shares.tolist() == [[0.25] * 4, [0] * 4]
    for shares in ([0.7, 0.2, 0.1, 0], [0, 0.1, 0.2, 0.7]):
        for _ in range(50):
            sites.add_block(np.zeros(1000, int), rng.choice(4, 1000, p=shares))
        assert sites.shares[0] == pytest.approx(shares, abs=0.02)


def test_adaptive_restores_its_sites_and_does_not_read_the_configured_ones():
    scenario = sliceward.load(CASES / "networks/hotspot.toml")
    misinformed = sliceward.load(CASES / "networks/hotspot.toml", {"slices.premium.sites": ["e7", "e8"]})
    trained = Adaptive(budget=0.1).train(scenario, TrainingContext(steps=5000)).agent
    restored = Adaptive(budget=0.2).train(misinformed, TrainingContext(steps=0)).agent
    restored.set_state(trained.get_state())
    greedy, planned = measure_profit_rates(scenario, restored.get_policy(), size=50_000)
    assert planned > 1.1 * greedy


def test_saved_prices_follow_their_nodes_to_an_edited_topology(tmp_path):
    scenario = sliceward.load(CASES / "networks/hotspot.toml")
    save_policy(
        tmp_path / "p.policy", Planner(budget=0.1).train(scenario, TrainingContext()).policy, scenario
    )
    topology = json.loads((CASES / "networks/star12.json").read_text())
    topology["nodes"] = [{"tier": "edge", "id": "new"}, *topology["nodes"][::-1]]
    topology["edges"].append({"source": "new", "target": "core"})
    (tmp_path / "edited.json").write_text(json.dumps(topology))
    edited = sliceward.load(
        CASES / "networks/hotspot.toml", {"network.topology": str(tmp_path / "edited.json")}
    )
    saved = load_policy(tmp_path / "p.policy")
    saved.validate_scenario(edited)
    result = saved.train(edited, TrainingContext())
    greedy, planned = measure_profit_rates(edited, result.policy, size=50_000)
    assert planned > 1.1 * greedy
    assert "other nodes or links" in result.note


def test_saved_prices_keep_their_reserve_when_a_link_is_upgraded(tmp_path):
    """Basic requests are admitted from the same residual bandwidth upward, whatever the link's capacity."""
    scenario = sliceward.load(CASES / "networks/bottleneck.toml")
    policy = Planner(budget=0.1).train(scenario, TrainingContext()).policy
    save_policy(tmp_path / "p.policy", policy, scenario)
    reserves = []
    for bandwidth in (65, 80):
        edited = sliceward.load(
            CASES / "networks/bottleneck.toml", {"network.links.a.b.bandwidth": bandwidth}
        )
        log = run_with_log(
            edited, load_policy(tmp_path / "p.policy").train(edited, TrainingContext()).policy, 6000
        )[0]
        crossing = [d for d in log if d["accepted"] and "a" in d["paths"][0]]
        ends = np.array([d["start"] + d["duration"] for d in crossing])
        used = [
            (ends[:index] > d["start"]).sum() for index, d in enumerate(crossing) if d["class"] == "basic"
        ]
        reserves.append(bandwidth - max(used))
    assert reserves[0] == reserves[1] > 3
