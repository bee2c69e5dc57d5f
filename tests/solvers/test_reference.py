"""Values from an independent solver, and from Erlang's formula."""

import pytest
from harness import assert_estimates, build_pool, compute_half_width

import sliceward
from sliceward.solvers.bounds import compute_tightest_bound
from sliceward.solvers.exact import solve_mdp
from sliceward.solvers.fluid import compute_fluid_bound
from sliceward.solvers.mdp import count_states

# Scenario, the last class's fee, state count, optimum, greedy, fluid bound, and mean active slices under the optimum.
POOLS = [
    ("pool-small", 1, 35, 14.713677, 13.426798, 20, [0.72, 1.792, 0.6]),
    ("pool-small", 2, 35, 19.099476, 16.960166, 24, [0.021, 1.41, 1.763]),
    ("pool-small", 3, 35, 24.505495, 20.493533, 34, [0, 0.733, 2.234]),
    ("pool-small", None, 35, 31.208791, 24.026901, 44, [0, 0.733, 2.234]),
    ("pool-small", 5, 35, 38.302703, 27.560269, 54, [0, 0.303, 2.432]),
    ("pool-small", 6, 35, 45.6, 31.093637, 64, [0, 0.303, 2.432]),
    ("pool-large", 1, 1771, 62.863463, 49.484022, 72, [1.926, 13.95, 1.605]),
    ("pool-large", 2, 1771, 75.941492, 62.506133, 80, [0, 8.438, 10.547]),
    ("pool-large", 3, 1771, 103.352201, 75.528244, 120, [0, 2.494, 15.563]),
    ("pool-large", None, 1771, 135.405816, 88.550355, 160, [0, 1.125, 16.363]),
    ("pool-large", 5, 1771, 168.485813, 101.572466, 200, [0, 0.432, 16.676]),
    ("pool-large", 6, 1771, 201.935759, 114.594577, 240, [0, 0.128, 16.785]),
    ("pool-mixed", None, 2910, 139.154545, 98.872947, 166.4, [5.941, 1.25, 8.318]),
]


@pytest.mark.parametrize(("name", "fee", "state_count", "optimum", "greedy", "fluid", "active_counts"), POOLS)
def test_solve_matches_the_reference_values(name, fee, state_count, optimum, greedy, fluid, active_counts):
    solution = sliceward.solve(sliceward.load(name, fee and {"slices.manufacturing.fee": fee}))
    assert solution["states"] == state_count
    assert solution["optimum_low"] <= solution["optimum"] <= solution["optimum_high"]
    for key in ("optimum_low", "optimum_high"):
        assert solution[key] == pytest.approx(optimum, abs=1e-6)
    assert solution["greedy"] == pytest.approx(greedy, abs=1e-6)
    assert solution["fluid_bound"] == pytest.approx(fluid)
    assert solution["running_under_optimum"] == pytest.approx(active_counts, abs=1e-3)


def load_scaled_mixed_pool(factor):
    capacity = {"radio": 100 * factor, "cpu": 60 * factor, "storage": 40 * factor}
    return sliceward.load("pool-mixed", {"pool": capacity, "demand.total_rate": 67 * factor})


@pytest.mark.parametrize(("factor", "state_count", "fluid"), [(4, 162_503, 665.6), (8, 1_269_869, 1331.2)])
def test_state_count_and_fluid_bound_of_scaled_pools_match_the_reference(factor, state_count, fluid):
    assert count_states(load_scaled_mixed_pool(factor), 2_000_000) == state_count
    assert compute_fluid_bound(load_scaled_mixed_pool(factor)).profit_rate == pytest.approx(fluid)


def test_optimum_of_a_scaled_pool_matches_the_reference():
    assert solve_mdp(load_scaled_mixed_pool(4)).optimum.value == pytest.approx(619.779, abs=5e-4)


@pytest.mark.parametrize(
    ("rate", "fluid"), [(1, 855), (5, 4180.332), (10, 5960.895), (20, 5960.895), (100, 5960.895)]
)
def test_fluid_bound_of_core16_matches_the_reference(rate, fluid):
    bound = compute_tightest_bound(sliceward.load("core16", {"demand.total_rate": rate}))
    assert (bound.kind, bound.profit_rate) == ("fluid", pytest.approx(fluid, abs=5e-4))


@pytest.mark.parametrize(("name", "fluid"), [("core16", 6358), ("pool-large", 204.2)])
def test_fluid_bound_with_known_durations_is_at_most_one_percent_above_the_reference(name, fluid):
    bound = compute_tightest_bound(sliceward.load(name, {"admission.duration_known": True}))
    assert bound.kind == "fluid"
    assert fluid <= bound.profit_rate <= 1.01 * fluid


@pytest.mark.parametrize("row", [row for row in POOLS if row[1] is None], ids=lambda row: row[0])
def test_simulation_matches_the_exact_values(row):
    name, _, _, optimum, greedy, _, active_counts = row
    results = sliceward.run(name, ["greedy", "optimal"], replications=20, requests=50_000)
    policy_metrics = results["policies"]
    assert (results["bound"]["kind"], results["bound"]["profit_rate"]) == ("exact", pytest.approx(optimum))
    assert_estimates(policy_metrics["greedy"]["profit_rate"], greedy)
    assert_estimates(policy_metrics["optimal"]["profit_rate"], optimum)
    assert_estimates(policy_metrics["optimal"]["share_of_bound"], 1)
    for metrics, mean in zip(policy_metrics["optimal"]["classes"].values(), active_counts, strict=True):
        assert metrics["running"]["mean"] == pytest.approx(
            mean, abs=compute_half_width(metrics["running"]) + 5e-4
        )


@pytest.mark.parametrize("duration", [{}, {"distribution": "fixed"}, {"distribution": "lognormal", "cv": 2}])
@pytest.mark.parametrize(("rate", "blocking"), [(5, 0.018385), (10, 0.214582), (20, 0.537963)])
def test_blocking_matches_erlang_b_for_any_duration_distribution(rate, blocking, duration):
    document = build_pool(10, a={"arrival_rate": rate, "duration": {"mean": 1} | duration})
    metrics = sliceward.run(document, ["greedy"], replications=20, requests=100_000)["policies"]["greedy"]
    assert_estimates(metrics["rejections"]["capacity"], blocking)
    assert_estimates(metrics["acceptance"], 1 - blocking)
    assert_estimates(metrics["utilization"], rate * (1 - blocking) / 10)
