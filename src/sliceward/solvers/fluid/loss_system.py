"""One resource on its own: the most that any admission policy can carry of Poisson arrivals."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import gammaincc

from sliceward.arrays import FloatVector, IntMatrix
from sliceward.solvers.constraints import AMOUNT_TOLERANCE, count_fitting

_MAX_POLICY_ITERATIONS = 30
_MIN_PROBABILITY = 1e-250  # below this, a ratio of two probabilities may have lost digits
_ITERATION_WORK, _STATE_WORK = 300_000, 2_500  # nanoseconds


def bound_carried_load(load: FloatVector, slots: FloatVector) -> FloatVector:
    """Return a bound on the mean number of active slices, even if a policy sees their durations.

    Arrivals find a free slot with the probability p that there is one. So the mean is at most both p * load and
    slots - p.
    """
    return np.asarray(np.minimum(load, slots * load / (1 + load)))


def compute_erlang_carried_load(load: FloatVector, slots: FloatVector) -> FloatVector:
    """Return the mean number of active slices if every request that finds a free slot is admitted.

    No policy carries more if the durations are hidden and have one distribution, whichever it is: given the same
    sequence of durations, this policy makes its n-th admission no later than any other.
    """
    probability = gammaincc(slots + 1, load)
    carried = load * gammaincc(np.maximum(slots, 1), load) / np.maximum(probability, _MIN_PROBABILITY)
    return np.minimum(
        np.where(probability > _MIN_PROBABILITY, carried, np.inf), bound_carried_load(load, slots)
    )


class OptimalAdmission(NamedTuple):
    gain_bound: float  # no policy earns more per time unit
    carried_load: FloatVector  # by class, under the policy found
    work: float


class LossSystem:
    """Classes with hidden exponential durations that share a capacity, as a Markov decision process.

    A state counts the active slices of each kind. Classes of equal size and mean duration are one kind. The general
    solver in `exact` would take longer to set up than these small systems take to solve.
    """

    def __init__(
        self, capacity: float, sizes: FloatVector, loads: FloatVector, durations: FloatVector
    ) -> None:
        kinds, kind = np.unique(np.column_stack([sizes, durations]), axis=0, return_inverse=True)
        counts, after_admission, after_departure = _build_transitions(capacity, tuple(kinds[:, 0]))
        self._loads, self._durations = loads, durations
        self._after_admission, self._after_departure = after_admission[:, kind], after_departure
        self._departure_rates = counts / kinds[:, 1]
        self._fits = self._admits = self._after_admission != np.arange(len(counts))[:, None]
        self._rewards, self._optimum = np.zeros(len(loads)), OptimalAdmission(0.0, np.zeros(len(loads)), 0)

    def optimize_admission(self, rewards: FloatVector) -> OptimalAdmission:
        """Maximize rewards @ carried load by policy iteration, from the previous call's policy."""
        if np.allclose(rewards, self._rewards, rtol=1e-12, atol=0):
            return self._optimum._replace(work=0)
        rates, profits, work = self._loads / self._durations, rewards * self._durations, 0
        for _ in range(_MAX_POLICY_ITERATIONS):
            values, probabilities = self._evaluate_policy(self._admits @ (rates * profits))
            carried_load = np.clip(probabilities @ self._admits, 0, 1) * self._loads
            advantage = (profits + values[self._after_admission] - values[:, None]) * self._fits
            work += _ITERATION_WORK + _STATE_WORK * len(values)
            is_tie = np.abs(advantage) <= 1e-11 * profits.max()
            previous, self._admits = self._admits, np.where(is_tie, self._admits, advantage > 0)
            if (previous == self._admits).all():
                break
        # For any relative values, the Bellman operator's maximum over the states bounds the gain.
        departures = self._departure_rates * (values[self._after_departure] - values[:, None])
        gain_bound = float((np.maximum(advantage, 0) @ rates + departures.sum(axis=1)).max())
        self._rewards, self._optimum = rewards, OptimalAdmission(gain_bound, carried_load, work)
        return self._optimum

    def _evaluate_policy(self, reward_rates: FloatVector) -> tuple[FloatVector, FloatVector]:
        """Return the relative values h, with r + Q h = gain and h[0] = 0, and the stationary distribution."""
        states = np.arange(len(reward_rates))
        rates = np.column_stack([self._admits * self._loads / self._durations, self._departure_rates])
        rates = np.column_stack([rates, -rates.sum(axis=1)])
        targets = np.column_stack([self._after_admission, self._after_departure, states, 0 * states])
        # Column 0 would multiply h[0], so it holds the gain's coefficient instead.
        entries = np.column_stack([rates * (targets[:, :-1] > 0), np.full(len(states), -1.0)])
        starts = np.arange(len(states) + 1) * targets.shape[1]
        transpose = sparse.csc_array((entries.ravel(), targets.ravel(), starts), (len(states), len(states)))
        factors = splu(transpose)
        values = factors.solve(-reward_rates, "T")
        values[0] = 0
        return values, factors.solve(-1.0 * (states == 0))


def enumerate_states(capacity: float, sizes: FloatVector, max_count: float = np.inf) -> IntMatrix | None:
    """Return the vectors of counts that fit, in lexicographic order, or None if there are more than `max_count`."""
    counts, residual = np.zeros((1, 0), np.int64), np.array([capacity * (1 + AMOUNT_TOLERANCE)])
    for size in sizes:
        choices = count_fitting(np.maximum(residual, 0), size) + 1
        if choices.sum() > max_count:
            return None
        parent = np.repeat(np.arange(len(counts)), choices.astype(int))
        count = np.arange(len(parent)) - np.searchsorted(parent, parent)
        counts, residual = np.column_stack([counts[parent], count]), residual[parent] - count * size
    return counts


@lru_cache(maxsize=64)
def _build_transitions(capacity: float, sizes: tuple[float, ...]) -> tuple[IntMatrix, IntMatrix, IntMatrix]:
    """Return, by state and kind, the count and the state after an admission and after a departure.

    An event that is impossible leads to the same state.
    """
    counts = enumerate_states(capacity, np.array(sizes))
    assert counts is not None
    index = {state: position for position, state in enumerate(map(tuple, counts.tolist()))}
    after_admission = np.arange(len(counts))[:, None].repeat(len(sizes), axis=1)
    after_departure = after_admission.copy()
    for kind, unit in enumerate(np.eye(len(sizes), dtype=int)):
        (occupied,) = np.nonzero(counts[:, kind])
        previous = [index[state] for state in map(tuple, (counts[occupied] - unit).tolist())]
        after_departure[occupied, kind], after_admission[previous, kind] = previous, occupied
    return counts, after_admission, after_departure
