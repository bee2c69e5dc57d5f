"""Bottlenecks, resource values and upgrade gains, against solving again with more capacity."""

import json

import numpy as np
import pytest
from harness import build_pool, load_trace_scenario
from networks import CASES, create_slice_class, load_scenario, reload_scenario
from scipy.stats import poisson

import sliceward
from sliceward.experiments.description import describe_scenario
from sliceward.experiments.upgrades.programs import create_upgrade_program
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.fluid import sensitivity


def run_briefly(source):
    return sliceward.run(source, ["greedy"], replications=1, requests=10)


def compute_upgrade_gains(scenario, upgrades):
    """Each upgrade maps resource indices to the capacity added."""
    program, count = (
        create_upgrade_program(scenario),
        scenario.network.capacity.size + len(scenario.network.links),
    )
    return [program.compute_gain(np.bincount(list(each), list(each.values()), count)) for each in upgrades]


def solve_single_resource(capacity, premium_rate, basic_rate):
    classes = {
        "premium": {"arrival_rate": premium_rate, "fee": 10},
        "basic": {"arrival_rate": basic_rate, "fee": 2},
    }
    return sliceward.solve(build_pool(capacity, **classes))["optimum"]


def compute_erlang_acceptance(slot_count, load):
    return poisson.cdf(slot_count - 1, load) / poisson.cdf(slot_count, load)


def load_chain(directory, bandwidths):
    """Slices of a fee of 3 and a bandwidth of 2 cross a chain of links from end to end."""
    topology = {
        "nodes": [{"id": index, "label": f"city{index}"} for index in range(len(bandwidths) + 1)],
        "edges": [{"source": i, "target": i + 1, "bandwidth": each} for i, each in enumerate(bandwidths)],
    }
    functions = [{"name": "f0", "node": "0"}, {"name": "f1", "node": str(len(bandwidths))}]
    slices = create_slice_class(bandwidth=2) | {"functions": functions, "arrival_rate": 1e6, "fee": 3}
    return load_scenario(directory, {"net.json": topology}, slices)


def test_thin_link_is_the_only_bottleneck_and_has_the_value_of_the_optimum():
    scenario = sliceward.load(CASES / "networks/bottleneck.toml")
    results = run_briefly(scenario)
    value = solve_single_resource(41, 30, 75) - solve_single_resource(40, 30, 75)
    link = {"link": ["a", "b"], "labels": ["a", "b"], "resource": "bandwidth", "capacity": 40}
    assert results["bottlenecks"] == [link | {"value": pytest.approx(value, rel=0.01)}]
    assert json.loads(json.dumps(describe_scenario(scenario)))["bottlenecks"] == results["bottlenecks"]
    assert results["resource_values"][-1] == {
        "resource": "links",
        "capacity": 9040,
        "value": pytest.approx(2),
    }


def test_busy_sites_lead_and_every_site_has_the_value_of_its_optimum():
    bottlenecks = describe_scenario(sliceward.load(CASES / "networks/hotspot.toml"))["bottlenecks"]
    assert [entry["node"] for entry in bottlenecks] == [f"e{index}" for index in range(12)]
    for entry, premium_rate in ((bottlenecks[1], 15), (bottlenecks[2], 0)):
        before, after = (solve_single_resource(size, premium_rate, 200 / 12) for size in (20, 21))
        value = pytest.approx(after - before, rel=0.01)
        assert entry == {
            "node": entry["node"],
            "label": entry["node"],
            "resource": "cpu",
            "capacity": 20,
            "value": value,
        }


def test_bottlenecks_are_still_listed_beyond_the_work_limit(monkeypatch):
    monkeypatch.setattr(sensitivity, "_MAX_WORK", 1)
    bottlenecks = compute_tightest_bound(sliceward.load(CASES / "networks/hotspot.toml")).bottlenecks
    assert [entry.resource_index for entry in bottlenecks] == list(range(1, 13))


def test_serial_links_are_one_joint_group(tmp_path):
    bottlenecks = describe_scenario(load_chain(tmp_path, [10, 30, 10, 10]))["bottlenecks"]
    assert [entry["labels"] for entry in bottlenecks] == [
        ["city0", "city1"],
        ["city2", "city3"],
        ["city3", "city4"],
    ]
    for entry in bottlenecks:
        assert (entry["value"], entry["joint_group"], entry["joint_value"]) == (
            0,
            1,
            pytest.approx(3 / 2, 1e-3),
        )


def test_proportional_pool_resources_are_one_joint_group():
    results = run_briefly("pool-large")
    assert [entry["value"] for entry in results["resource_values"]] == [0, 0, 0]
    groups = {entry["resource"]: (entry["value"], entry["joint_group"]) for entry in results["bottlenecks"]}
    assert groups == dict.fromkeys(("radio", "cpu", "storage"), (0, 1))


@pytest.mark.parametrize("forced_load", [8, 40])
def test_link_that_a_free_mandatory_class_fills_has_the_value_of_erlangs_formula(tmp_path, forced_load):
    chain = load_chain(tmp_path, [200, 20, 200])
    paying = chain.classes["s"].model_dump(mode="json", exclude_unset=True) | {"arrival_rate": 2}
    forced = paying | {"arrival_rate": forced_load, "fee": 0, "always_admit": True}
    scenario = reload_scenario(chain, {"slices.s": paying, "slices.forced": forced})
    profit = {count: 3 * 2 * compute_erlang_acceptance(count, forced_load + 2) for count in (10, 11, 13)}
    (bottleneck,) = compute_tightest_bound(scenario).bottlenecks
    assert bottleneck.resource_index == scenario.network.capacity.size + 1
    assert bottleneck.value == pytest.approx((profit[11] - profit[10]) / 2, rel=0.01)
    gains = compute_upgrade_gains(scenario, [{bottleneck.resource_index: 6}])
    assert gains == [pytest.approx(profit[13] - profit[10], rel=0.01)]


@pytest.mark.parametrize(
    ("admission", "settings", "loads"),
    [
        ({"window": 0.001}, {}, [8]),
        ({"duration_known": True}, {}, [8]),
        ({}, {"duration": {"distribution": "lognormal", "mean": 1, "cv": 2}}, [8]),
        ({}, {"arrival_rate": {"period": 1e4, "rates": [1, 4]}}, [2, 8]),
        ({"window": 0.001}, {"arrival_rate": {"period": 1e4, "rates": [1, 4]}}, [2, 8]),
    ],
)
def test_value_counts_random_blocking_where_the_bound_cannot(admission, settings, loads):
    slice_class = {"arrival_rate": 4, "fee": 0, "price": 1} | settings
    scenario = sliceward.load(build_pool(10, admission, a=slice_class, b=slice_class))
    before, after = (np.mean(loads * compute_erlang_acceptance(count, loads)) for count in (10, 11))
    (bottleneck,) = describe_scenario(scenario)["bottlenecks"]
    assert bottleneck["value"] == pytest.approx(after - before, rel=0.03)


def test_single_node_does_not_relax_sites(tmp_path):
    functions = [{"name": "ran", "at_site": True, "demand": {"cpu": 1}}]
    slice_class = create_slice_class(1) | {"functions": functions}
    scenario = load_scenario(tmp_path, {"net.json": {"nodes": [{"id": 0}], "edges": []}}, slice_class)
    bound = compute_tightest_bound(reload_scenario(scenario, {"admission.window": 0.1}))
    assert (bound.kind, bound.relaxation) == ("fluid", None)


@pytest.mark.filterwarnings("error")
def test_extreme_ratio_of_periods_gives_no_warning():
    slow, fast = ({"arrival_rate": {"period": period, "rates": [1, 5]}} for period in (1e8, 1e-12))
    document = build_pool(3, slow=slow, fast=fast, constant={})
    assert 0 < compute_tightest_bound(sliceward.load(document)).profit_rate <= 3 + 1e-6


def test_idle_scenario_has_no_bottleneck():
    assert describe_scenario(sliceward.load(build_pool(500, a={})))["bottlenecks"] == []


def test_resource_value_is_the_profit_density_of_the_marginal_class():
    document = build_pool(
        10, high={"arrival_rate": 6, "fee": 5}, low={"arrival_rate": 9, "fee": 3, "duration": 2}
    )
    expected = [{"resource": "cpu", "capacity": 10, "value": pytest.approx(3 / 2)}]
    assert run_briefly(document)["resource_values"] == expected


def test_resource_value_on_a_trace_is_that_of_the_marginal_request(tmp_path):
    lines = ["arrival,duration,class,fee", "0,9,a,7", "1,8,a,4", "2,7,a,1", "10,1,a,1"]
    scenario = load_trace_scenario(tmp_path, build_pool(1.5, a={}), lines)
    results = sliceward.run(scenario, ["greedy"])
    assert results["resource_values"][0]["value"] == pytest.approx(4 / 10)
    assert [entry["value"] for entry in results["bottlenecks"]] == [pytest.approx(4 / 10)]
    assert describe_scenario(scenario)["bottlenecks"] == results["bottlenecks"]
    assert compute_upgrade_gains(scenario, [{0: 0.5}, {0: 9}]) == pytest.approx([2 / 10, 3 / 10])


def test_upgrade_gains_equal_those_of_solving_again_in_any_order():
    scenario = sliceward.load(CASES / "networks/hotspot.toml")
    base = compute_tightest_bound(scenario).profit_rate
    upgrades = [{"e0": 10}, {"e5": 3, "e1": 1}, {"core": 50}]
    expected = []
    for upgrade in upgrades:
        capacity = {node: scenario.network.capacity[scenario.network.node_index[node], 0] for node in upgrade}
        overrides = {f"network.nodes.{node}.cpu": float(capacity[node] + upgrade[node]) for node in upgrade}
        expected.append(
            compute_tightest_bound(sliceward.load(CASES / "networks/hotspot.toml", overrides)).profit_rate
            - base
        )
    by_index = [
        {scenario.network.node_index[node]: added for node, added in each.items()} for each in upgrades
    ]
    assert compute_upgrade_gains(scenario, by_index * 2) == pytest.approx(expected * 2, rel=0.01, abs=1e-4)


def test_order_log_is_limited_by_its_busiest_cities(shared):
    scenario = sliceward.load(shared / "cases/networks/orders.toml")
    bound = compute_tightest_bound(scenario)
    # The lower figure is what a rule that refuses one class in six cities earns.
    assert 1_137_613 < bound.profit < 1_137_613 / 0.9
    leading = describe_scenario(scenario)["bottlenecks"][0]
    assert (leading["label"], leading["resource"]) == ("Berlin", "cpu")
    assert leading["value"] == pytest.approx(bound.bottlenecks[0].value, rel=0.05)
