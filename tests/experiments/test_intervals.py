"""An interval covers the true value with a probability of about 95%, and stays within its metric's range."""

import gymnasium
import numpy as np
import pytest
from harness import build_pool, flatten_dict, load_trace_scenario

import sliceward


def assert_coverage_near_95_percent(is_covered):
    assert abs(np.mean(is_covered) - 0.95) <= 3.5 * np.sqrt(0.95 * 0.05 / len(is_covered))


def generate_log(seed, row_count=1000):
    rng = np.random.default_rng(seed)
    arrivals, durations = rng.exponential(0.1, row_count).cumsum(), rng.exponential(1, row_count)
    rows = zip(arrivals, durations + 1e-4, rng.choice(["a", "b"], row_count), strict=True)
    return ["arrival,duration,class", *("{:.4f},{:.4f},{}".format(*row) for row in rows)]


def test_intervals_on_generated_demand_cover_the_exact_value():
    scenario = sliceward.load("pool-small")
    expected = sliceward.solve(scenario)["greedy"]
    runs = (sliceward.run(scenario, ["greedy"], seed=seed, requests=3000) for seed in range(200))
    estimates = [results["policies"]["greedy"]["profit_rate"] for results in runs]
    assert_coverage_near_95_percent(
        [estimate["low"] <= expected <= estimate["high"] for estimate in estimates]
    )


def test_intervals_on_a_trace_cover_the_gain_of_the_process_that_generated_it(tmp_path):
    document = build_pool(5, a={"arrival_rate": 5}, b={"arrival_rate": 5, "fee": 6})
    solution = sliceward.solve(document)
    sliceward.run(document, ["optimal"], replications=1, requests=1, out=tmp_path / "run")
    policies = {"greedy": "greedy", "optimal": tmp_path / "run/policies/optimal.policy"}
    is_covered = []
    for seed in range(60):
        results = sliceward.run(load_trace_scenario(tmp_path, document, generate_log(seed)), policies)
        gain = results["policies"]["optimal"]["difference_from"]["greedy"]["profit_rate"]
        is_covered.append(gain["low"] <= solution["optimum"] - solution["greedy"] <= gain["high"])
    assert_coverage_near_95_percent(is_covered)


def test_no_interval_on_a_trace_has_zero_width(tmp_path):
    scenario = load_trace_scenario(tmp_path, build_pool(5, a={}, b={"fee": 6}), generate_log(0))
    scores = sliceward.run(scenario, ["greedy", "priority"], replications=3)["policies"]
    entries = flatten_dict(scores)
    lows = {path: low for path, low in entries.items() if path.endswith("/low") and low is not None}
    assert "/greedy/profit/low" in lows
    assert all(low < entries[path.removesuffix("low") + "high"] for path, low in lows.items())


@pytest.mark.parametrize("seed", range(3))
def test_intervals_of_shares_stay_between_0_and_1(seed):
    results = sliceward.run(build_pool(4, acceptance={}), ["greedy"], seed=seed, replications=2, requests=40)
    score = results["policies"]["greedy"]
    for share in (score["acceptance"], score["utilization"], *score["rejections"].values()):
        assert 0 <= share["low"] <= share["mean"] <= share["high"] <= 1


def test_interval_covers_the_profit_of_a_rare_class_with_no_admissions():
    valuable = {"arrival_rate": 1e-3, "fee": 1e4, "duration": {"distribution": "fixed", "mean": 1}}
    results = sliceward.run(
        build_pool(100, common={"arrival_rate": 10}, valuable=valuable), ["greedy"], requests=100
    )
    profit = results["policies"]["greedy"]["profit_rate"]
    assert profit["mean"] < 12
    assert profit["low"] <= 10 + 10 <= profit["high"]


def test_selling_the_same_periods_later_is_a_significant_gain(tmp_path):
    """Each period has a request for a fee of 1 far ahead, and one for 2 or 3 just before it starts."""
    rows = [(start - 100, start, "early", 1) for start in range(100, 200)]
    rows += [(start - 1, start, "late", 2 + (start % 7 == 0)) for start in range(100, 200)]
    lines = ["arrival,start,class,fee,duration", *(",".join(map(str, (*row, 1))) for row in rows)]
    scenario = load_trace_scenario(tmp_path, build_pool(1, early={}, late={}), lines)
    late_index = gymnasium.make(
        "sliceward/Admission-v0", scenario=scenario, stream="scoring"
    ).observation_names.index("class.late")
    policies = {"greedy": "greedy", "late": lambda observation, mask: int(observation[late_index])}
    gain = sliceward.run(scenario, policies)["policies"]["late"]["difference_from"]["greedy"]["profit"]
    assert gain["mean"] == 114
    assert 100 < gain["low"] < gain["high"] < 128
