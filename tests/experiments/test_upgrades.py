"""The ranking and confirmation of upgrades, against Erlang's formula and against runs of the upgraded scenario."""

import itertools
import json
import shlex

import numpy as np
import pytest
from harness import assert_estimates
from networks import CASES, create_slice_class, load_scenario
from scipy import stats

import sliceward
from sliceward.experiments.upgrades.overrides import get_capacity_key
from sliceward.report.advice import format_overrides
from sliceward.scenario import parse_override

OPTIONS = {"requests": 20_000, "replications": 5, "workers": 1, "upgrades": 3}
POOL = {
    "pool": {"cpu": 8, "ram": 16, "disk": 1000},
    "slices": {"a": {"arrival_rate": 10, "duration": 1, "fee": 1, "demand": {"cpu": 1, "ram": 2, "disk": 1}}},
}


def compute_carried_load(load, server_count):
    """Erlang's loss formula."""
    return load * (1 - stats.poisson.pmf(server_count, load) / stats.poisson.cdf(server_count, load))


def parse_options(upgrade):
    """Return the overrides that the command line makes of the printed options."""
    arguments = shlex.split(format_overrides(upgrade))
    assert set(arguments[::2]) == {"--set"}
    return dict(map(parse_override, arguments[1::2]))


def build_line(directory, bandwidths, rate):
    """One class crosses every link of a line, from n0 to the last node."""
    names = [f"n{index}" for index in range(len(bandwidths) + 1)]
    rows = (
        f"{a},{b},{amount}\n" for (a, b), amount in zip(itertools.pairwise(names), bandwidths, strict=True)
    )
    (directory / "links.csv").write_text("source,target,bandwidth\n" + "".join(rows))
    slice_class = create_slice_class() | {"arrival_rate": rate}
    for function, node in zip(slice_class["functions"], (names[0], names[-1]), strict=True):
        function["node"] = node
    network = {"topology": directory / "links.csv", "tiers": {"all": {"capacity": {"cpu": 1000}}}}
    return {"network": network, "slices": {"a": slice_class}}


def add_trace(directory, document, arrivals, duration=1):
    rows = "".join(f"{arrival:.4f},{duration},a\n" for arrival in arrivals)
    (directory / "log.csv").write_text("arrival,duration,class\n" + rows)
    return document | {"trace": {"file": directory / "log.csv"}}


def draw_arrivals(rate, count=800):
    return np.random.default_rng(0).exponential(1 / rate, count).cumsum()


def test_proportional_resources_are_upgraded_together_and_gain_what_erlang_predicts():
    (upgrade,) = sliceward.run(POOL, ["greedy"], **OPTIONS | {"replications": 15})["upgrades"]
    assert upgrade["set"] == {"pool.cpu": 10, "pool.ram": 20}
    expected = compute_carried_load(10, 10) - compute_carried_load(10, 8)
    assert_estimates(upgrade["gain"], expected)
    assert upgrade["confirmed"]


@pytest.mark.parametrize("is_trace", [False, True])
@pytest.mark.parametrize("bandwidths", [(40, 500, 40), (40, 500, 42)])
def test_serial_links_are_upgraded_together(tmp_path, bandwidths, is_trace):
    document = build_line(tmp_path, bandwidths, rate=80)
    document = add_trace(tmp_path, document, draw_arrivals(80, 2000)) if is_trace else document
    best = sliceward.run(document, ["greedy"], **OPTIONS)["upgrades"][0]
    assert [entry["link"] for entry in best["increases"]] == [["n0", "n1"], ["n2", "n3"]]
    assert best["confirmed"]
    assert best["gain"]["mean"] == pytest.approx(
        compute_carried_load(80, 50) - compute_carried_load(80, 40), 0.1
    )


def test_hot_spots_lead_and_only_the_requested_number_is_simulated():
    upgrades = sliceward.run(CASES / "networks/hotspot.toml", ["greedy"], **OPTIONS | {"upgrades": 2})[
        "upgrades"
    ]
    assert {upgrade["increases"][0]["label"] for upgrade in upgrades[:2]} == {"e0", "e1"}
    assert [upgrade["confirmed"] for upgrade in upgrades[:3]] == [True, True, False]
    assert [upgrade["gain"] is None for upgrade in upgrades[:3]] == [False, False, True]


def test_planner_gains_nearly_what_the_optimum_does():
    """On this case the bound is the exact optimum."""
    options = OPTIONS | {"replications": 1, "requests": 200_000}
    (upgrade,) = sliceward.run(CASES / "networks/bottleneck.toml", ["planner"], **options)["upgrades"]
    assert upgrade["gain"]["mean"] == pytest.approx(upgrade["estimated_gain"], rel=0.15)


def test_gain_on_a_trace_is_that_of_a_run_with_the_printed_options(tmp_path):
    document = add_trace(tmp_path, POOL, draw_arrivals(12))
    base = sliceward.run(document, ["greedy"], upgrades=1)
    (upgrade,) = base["upgrades"]
    assert upgrade["set"] == {"pool.cpu": 10, "pool.ram": 20}
    upgraded = sliceward.run(sliceward.load(document, parse_options(upgrade)), ["greedy"])
    before, after = (run["policies"]["greedy"]["profit_rate"]["mean"] for run in (base, upgraded))
    assert upgrade["gain"]["mean"] == pytest.approx(after - before)
    estimated_gain = upgraded["bound"]["profit_rate"] - base["bound"]["profit_rate"]
    assert upgrade["estimated_gain"] == pytest.approx(estimated_gain, rel=0.02)


def test_gain_from_a_single_burst_is_not_confirmed(tmp_path):
    document = add_trace(tmp_path, POOL, sorted([*range(0, 400, 2), *[301] * 12]))
    results = sliceward.run(document, ["greedy"], upgrades=1)
    (upgrade,) = results["upgrades"]
    assert upgrade["gain"]["low"] < 0 < upgrade["gain"]["mean"]
    assert not upgrade["confirmed"]
    assert "--set" not in str(results)


def test_best_builtin_policy_is_simulated_and_workers_do_not_matter():
    def run_pool(workers):
        options = OPTIONS | {"requests": 2000, "workers": workers}
        return sliceward.run("pool-large", ["greedy", "optimal"], **options)["upgrades"]

    assert (upgrades := run_pool(1)) == run_pool(2)
    assert upgrades[0]["policy"] == "optimal"


def test_user_code_is_not_called_for_upgrades():
    observations = []

    def accept_request(observation, mask):
        observations.append(observation)
        return 1

    call_counts = []
    for count in (0, 1):
        results = sliceward.run(POOL, [accept_request], requests=300, replications=1, upgrades=count)
        call_counts.append(len(observations))
    assert call_counts[1] == 2 * call_counts[0]
    assert results["upgrades"][0]["policy"] == "greedy"


def test_upgrades_are_ranked_by_default_only_with_a_report(tmp_path):
    options = {"requests": 500, "replications": 1}
    assert sliceward.run(POOL, ["greedy"], **options)["upgrades"] is None
    assert sliceward.sweep(POOL, {"pool.cpu": [8]}, ["greedy"], **options)[0]["results"]["upgrades"] is None
    sliceward.run(POOL, ["greedy"], out=tmp_path, **options)
    assert json.loads((tmp_path / "results.json").read_bytes())["upgrades"][0]["gain"]
    with pytest.raises(sliceward.InputError, match="upgrades"):
        sliceward.run(POOL, ["greedy"], upgrades=-1)


def test_every_capacity_has_an_option_that_changes_only_it(tmp_path):
    labels = ["St. Louis", 'a="b"', "it's $HOME", "twin", "twin", "0", "two\nlines", "Köln"]
    topology = {
        "nodes": [{"id": index, "label": label} for index, label in enumerate(labels)],
        "edges": [{"source": index, "target": index + 1, "bandwidth": 5} for index in range(len(labels) - 1)],
    }
    # These name a node by id, and a link from its second end.
    overrides = {"nodes": {"7": {"cpu": 3}}, "links": {"1": {"St. Louis": {"bandwidth": 4}}}}
    scenario = load_scenario(tmp_path, {"net.json": topology}, **overrides)
    before = np.append(scenario.network.capacity, scenario.network.bandwidth)
    for index in range(len(before)):
        options = parse_options({"set": {get_capacity_key(scenario, index): 77.5}})
        network = sliceward.load(scenario.spec.model_dump(exclude_unset=True), options).network
        expected = np.where(np.arange(len(before)) == index, 77.5, before)
        np.testing.assert_array_equal(np.append(network.capacity, network.bandwidth), expected)


def test_utilization_by_location_is_the_carried_load(tmp_path):
    results = sliceward.run(build_line(tmp_path, (8, 20), rate=10), ["greedy"], requests=20_000)
    utilization, carried = results["policies"]["greedy"]["location_utilization"], compute_carried_load(10, 8)
    assert results["locations"] == {"nodes": ["n0", "n1", "n2"], "links": [[0, 1], [1, 2]]}
    assert utilization["links"] == pytest.approx([carried / 8, carried / 20], abs=0.005)
    assert utilization["nodes"]["cpu"] == pytest.approx([carried / 1000, 0, carried / 1000], abs=0.001)


def test_results_take_few_bytes_per_location(tmp_path):
    def measure_size(link_count):
        document = build_line(tmp_path, [9] * link_count, rate=10)
        results = sliceward.run(document, ["greedy", "aar"], requests=100, replications=2)
        assert json.loads(results.to_json()) == results.data
        return len(results.to_json())

    assert (measure_size(300) - measure_size(100)) / (2 * 200) < 25
