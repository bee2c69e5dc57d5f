"""The policy of a pool that is optimal under a discount per request, to which Q-learning converges."""

import math

import numpy as np
from scipy.sparse import csr_array

from sliceward.arrays import BoolMatrix
from sliceward.solvers.induced_chain import factorize_generator
from sliceward.solvers.mdp import PoolMdp

_TOLERANCE = 1e-13  # of the values, relative to the largest


def solve_discounted(mdp: PoolMdp, discount: float) -> BoolMatrix:
    """Return, by state and class, whether to accept, by value iteration. `discount` is in (0, 1).

    With v the value just after a decision, and D the generator of the departures, the Bellman equation is

        (sum(arrival_rate) - D) v(s) = sum_c arrival_rate[c] * max(profit[c] + discount * v(s + c), discount * v(s))
    """
    states = np.arange(len(mdp))[:, None]
    fits = mdp.after_admission != states
    indices = np.broadcast_to(states, fits.shape).ravel(), mdp.after_departure.ravel()
    rates = csr_array(((mdp.active_counts * mdp.service_rate).ravel(), indices), (len(mdp), len(mdp)))
    solve_values, values = factorize_generator(rates, mdp.arrival_rate.sum()), np.zeros(len(mdp))
    for _ in range(math.ceil(math.log(_TOLERANCE, discount))):
        accept_values = mdp.profit + discount * values[mdp.after_admission]
        reject_values = discount * values[:, None]
        accepts: BoolMatrix = fits & (mdp.always_admit | (accept_values >= reject_values))
        values = solve_values(np.where(accepts, accept_values, reject_values) @ mdp.arrival_rate)
    return accepts
