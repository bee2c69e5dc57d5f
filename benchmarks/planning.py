"""`planner` on networks: its profit on the network cases and on random networks, and its speed."""

import time
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np

import sliceward
from benchmarks.harness import Row, get_data_directory, measure_command, measure_seconds, pin_to_one_core
from benchmarks.random_networks import Document, generate_network_scenario
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.dqn.settings import Dueling
from sliceward.algorithms.planning.planner import Planner
from sliceward.algorithms.samplers import ParametricSampler
from sliceward.policies.constant import create_greedy_policy
from sliceward.solvers.bounds import compute_tightest_bound

CASES = Path(__file__).parents[1] / "tests/cases/networks"
TARGETS = {
    "hotspot": 0.99 * 595.31,
    "bottleneck": 0.99 * 450.34,
    "germany50": 4250,
    "cost266": 7400,
    "nobel-eu": 1580,
    "periodic": 137,
    "packing": 257,
}
NETWORK_COUNT, CAPACITY_FACTOR = 30, 1.25


def measure_cases() -> Iterator[Row]:
    for index, (name, target) in enumerate(TARGETS.items()):
        names = ["greedy", "planner", *["adaptive"] * (index < 5)]
        results = sliceward.run(CASES / f"{name}.toml", names, upgrades=0)
        rates = {name: results["policies"][name]["profit_rate"] for name in names}
        planner, bound = rates["planner"]["mean"], results["bound"]["profit_rate"]
        measured = f"{planner:,.1f} ± {rates['planner']['high'] - planner:.1f}"
        comparison = f"`greedy` {rates['greedy']['mean']:,.1f}; {planner / bound:.1%} of the bound"
        yield Row(f"`{name}`, `planner`", measured, comparison, f"{target:,.1f}", planner >= target)
        if "adaptive" in rates:
            share = rates["adaptive"]["mean"] / planner
            yield Row("the same, `adaptive` / `planner`", f"{share:.3f}", "", "0.97", share >= 0.97)


def enlarge_network(document: Document) -> Document:
    """Return the scenario with CAPACITY_FACTOR times each capacity."""
    network = (document := deepcopy(document))["network"]
    network["link"]["bandwidth"] *= CAPACITY_FACTOR
    for tier in network["tiers"].values():
        tier["capacity"] = {name: amount * CAPACITY_FACTOR for name, amount in tier["capacity"].items()}
    return document


def measure_random_networks() -> Iterator[Row]:
    run = partial(sliceward.run, replications=2, requests=100_000, upgrades=0)
    gains, shares, below_greedy, above_bound, falling = [], [], 0, 0, 0
    for seed in range(NETWORK_COUNT):
        document = generate_network_scenario(seed)
        results = run(document, ["greedy", "planner"])
        greedy, planner = (results["policies"][name] for name in ("greedy", "planner"))
        rate, bound = planner["profit_rate"], results["bound"]["profit_rate"]
        enlarged = run(enlarge_network(document), ["planner"])["policies"]["planner"]
        gains.append(rate["mean"] / greedy["profit_rate"]["mean"] - 1)
        shares.append(rate["mean"] / bound)
        below_greedy += planner["difference_from"]["greedy"]["profit_rate"]["high"] < 0
        above_bound += max(rate["low"], greedy["profit_rate"]["low"]) > bound
        falling += enlarged["profit_rate"]["mean"] < rate["mean"]
    label = f"{NETWORK_COUNT} random networks"
    yield Row(f"{label}, gain over `greedy`: mean, worst", f"{np.mean(gains):+.1%}, {min(gains):+.1%}")
    yield Row("share of the bound: mean, worst", f"{np.mean(shares):.1%}, {min(shares):.1%}")
    counts = below_greedy, above_bound, falling
    label = "significantly below `greedy`; above the bound; lower with a quarter more capacity"
    yield Row(label, "; ".join(map(str, counts)), "", "none", not any(counts))


def build_kdl_overrides(data_directory: Path) -> dict[str, object]:
    """Return the overrides that move `germany50`'s classes to Kdl, with 15 times its cores, sites and demand."""
    rng, base = np.random.default_rng(0), sliceward.load(CASES / "germany50.toml")
    nodes = rng.permutation(754).astype(str).tolist()
    return {
        "network.topology": str(data_directory / "topologies/Kdl.gml"),
        "network.link.latency": 0.3,
        "network.forwarding_only": [],
        "network.tiers.core.nodes": nodes[:45],
        "slices.factory.sites": nodes[45:120],
        "slices.broadcast.sites": nodes[120:165],
        "demand.total_rate": 15 * float(base.mean_rates.sum()),
    }


def measure_planning_and_bound(overrides: dict[str, object]) -> float:
    scenario, start_time = sliceward.load(CASES / "germany50.toml", overrides), time.perf_counter()
    Planner().train(scenario, TrainingContext())
    compute_tightest_bound(scenario)
    return time.perf_counter() - start_time


def measure_speed() -> Iterator[Row]:
    scenario = sliceward.load(CASES / "germany50.toml")
    planning, training = (
        measure_seconds(partial(algorithm.train, scenario, TrainingContext()))
        for algorithm in (Planner(), Dueling())
    )
    comparison = f"training `dueling` {training:.1f} s"
    yield Row("`germany50`, planning", f"{planning:.1f} s", comparison, "no longer", planning <= training)
    sample = ParametricSampler(scenario).draw_sample(np.random.default_rng(0), 200_000)
    greedy, planner = (
        len(sample) / measure_seconds(partial(sample.simulate_policy, policy))
        for policy in (create_greedy_policy(scenario), Planner().train(scenario, TrainingContext()).policy)
    )
    comparison = f"{planner / greedy:.2f} of `greedy`'s"
    yield Row("simulating it under `planner`", f"{planner:,.0f}/s", comparison, "0.33", planner >= greedy / 3)
    if data_directory := get_data_directory():
        overrides = build_kdl_overrides(data_directory)
        measure_planning_and_bound({})  # loads the bound's kernels
        small, large = map(measure_planning_and_bound, ({}, overrides))
        options = [f"--set={key}={value!r}" for key, value in overrides.items()]
        arguments = str(CASES / "germany50.toml"), "-p", "planner", "--replications=1", "--upgrades=0"
        _, megabytes = measure_command("run", *arguments, *options)
        measured, comparison = f"{large:.1f} s, {megabytes:.0f} MB", f"{large / small:.1f}x `germany50`"
        is_met = large <= 20 * small and megabytes <= 1024
        yield Row("Kdl, planning and the bound", measured, comparison, "20x, 1 GB", is_met)


def run_suite() -> Iterator[Row]:
    with pin_to_one_core():
        yield from measure_speed()
    yield from measure_cases()
    yield from measure_random_networks()
