"""The policy that is optimal under a discount per request, against an independent model."""

from math import comb

import numpy as np
import pytest
from harness import build_pool
from scipy.integrate import quad

import sliceward
from sliceward.solvers import exact
from sliceward.solvers.discounted import solve_discounted
from sliceward.solvers.mdp import PoolMdp

CAPACITY, RATES, FEES = 6, np.array([7.0, 5.0]), np.array([1.0, 4.0])
SCENARIO = build_pool(CAPACITY, low={"arrival_rate": 7, "fee": 1}, high={"arrival_rate": 5, "fee": 4})


def compute_survivor_probability(count, survivors):
    """Return the probability that `survivors` of `count` slices are still active at the next request."""

    def compute_density(time):
        survival = np.exp(-time)
        binomial = comb(count, survivors) * survival**survivors * (1 - survival) ** (count - survivors)
        return RATES.sum() * np.exp(-RATES.sum() * time) * binomial

    return quad(compute_density, 0, np.inf)[0] if survivors <= count else 0


@pytest.mark.parametrize("discount", [0.5, 0.8, 0.9])
def test_discounted_policy_matches_value_iteration_on_the_total_count(discount):
    counts = range(CAPACITY + 1)
    transitions = np.array([[compute_survivor_probability(n, k) for k in counts] for n in counts])
    values = np.zeros(CAPACITY + 1)
    for _ in range(400):
        reject = discount * values[:, None]
        accept = FEES + discount * np.append(values[1:], -np.inf)[:, None]
        values = transitions @ np.maximum(accept, reject) @ RATES / RATES.sum()
    mdp = PoolMdp.from_scenario(sliceward.load(SCENARIO))
    expected = (accept >= reject)[mdp.active_counts.sum(axis=1)]
    np.testing.assert_array_equal(solve_discounted(mdp, discount), expected)


def test_discount_near_one_gives_the_average_reward_optimum():
    solution = exact.solve_mdp(sliceward.load(SCENARIO))
    accepts = solve_discounted(solution.mdp, 0.99)
    assert exact.compute_profit_rate(solution.mdp, accepts).value == pytest.approx(solution.optimum.value)
