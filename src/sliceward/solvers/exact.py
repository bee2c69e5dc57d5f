"""The exact long-run profit rate of a pool: the optimum, and that of any policy.

This solves the semi-Markov decision process of Van Huynh et al. (2019), eq. 1-9, by policy iteration. A policy with
reward rates r and generator Q has a gain g, its profit per time unit, and relative values h, with r + Q h = g. The
Bellman operator is T h = max over policies of (r + Q h), and the optimal gain solves T h = g. For any h,

    min over states of T h  <=  g  <=  max over states of T h

so the result is certified, however inexactly the linear systems were solved.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
from scipy.sparse.csgraph import breadth_first_order
from scipy.special import gammaln, softmax, xlogy

from sliceward.arrays import BoolMatrix, BoolVector, FloatVector, Int32Matrix
from sliceward.jit.decorators import jit_entry_point
from sliceward.policies.base import Policy
from sliceward.scenario import Scenario
from sliceward.solvers.induced_chain import InducedChain, apply_negative_generator
from sliceward.solvers.mdp import PoolMdp, tabulate_policy
from sliceward.solvers.policy_evaluation import PolicyEvaluationSolver

TOLERANCE, _MEAN_TOLERANCE = 1e-9, 1e-6  # relative: of a profit rate, and of another stationary mean
_ROUNDING_ERROR, _MAX_ROUNDING_ERROR = 4e-15, 1e-8  # of T h, relative to its terms and to the reward
_MAX_ITERATIONS, _MAX_STALLED_ITERATIONS = 200, 20
_STALL_RATIO = 0.95  # an iteration stalls if its residual norm is at least this share of the lowest so far
_MAX_CONCURRENT_SOLVES = 2  # each takes as much memory as solving for the optimum
_solve_lock = Lock()
_last_solution: dict[Scenario, MdpSolution] = {}


@dataclass(frozen=True)
class CertifiedValue:
    """A long-run mean that provably lies between two bounds."""

    lower: float
    upper: float

    @property
    def value(self) -> float:
        return (self.lower + self.upper) / 2

    def __add__(self, offset: float) -> CertifiedValue:
        return CertifiedValue(self.lower + offset, self.upper + offset)


@dataclass(frozen=True, eq=False)
class MdpSolution:
    mdp: PoolMdp
    optimum: CertifiedValue
    accepts: BoolMatrix  # state x class; this policy's gain is at least `optimum.lower`
    relative_values: FloatVector  # h, by state
    work: float  # see `PolicyEvaluationSolver`


def solve_mdp(scenario: Scenario, max_work: float = np.inf) -> MdpSolution:
    """Return the optimal policy and its gain.

    Raises InputError if the scenario has no exact solution, and ArithmeticError if the solver does not converge
    within `max_work`. That does not depend on whether another caller has solved the scenario without a limit.
    """
    with _solve_lock:  # the bound and each replication of `optimal` call this concurrently
        if scenario not in _last_solution or _last_solution[scenario].work > max_work:
            solution = _solve_mdp(scenario, max_work)
            _last_solution.clear()
            _last_solution[scenario] = solution
        return _last_solution[scenario]


def _solve_mdp(scenario: Scenario, max_work: float) -> MdpSolution:
    mdp = PoolMdp.from_scenario(scenario)
    chain = InducedChain.from_mdp(mdp, np.ones(mdp.after_admission.shape, bool))
    improve_policy = partial(_improve_policy, chain, mdp.after_admission, mdp.profit, mdp.always_admit)
    solver = PolicyEvaluationSolver(chain, max_work)
    optimum, values = run_policy_iteration(chain, improve_policy, TOLERANCE, solver=solver)
    return MdpSolution(mdp, optimum + mdp.base_profit_rate, chain.admits, values, solver.work)


def evaluate_policy_exactly(scenario: Scenario, policy: Policy) -> CertifiedValue:
    """Return the profit per time unit of `policy`."""
    mdp = PoolMdp.from_scenario(scenario)
    return compute_profit_rate(mdp, tabulate_policy(scenario, mdp, policy))


def compute_profit_rate(mdp: PoolMdp, accepts: BoolMatrix) -> CertifiedValue:
    """Return the profit per time unit of the decisions `accepts`, which are by state and class."""
    chain = InducedChain.from_mdp(mdp, accepts & _find_reachable_states(mdp, accepts)[:, None])
    reward = chain.admits @ (mdp.arrival_rate * mdp.profit)
    return _evaluate_policy(chain, reward, TOLERANCE, 0.0) + mdp.base_profit_rate


def compute_stationary_means(
    mdp: PoolMdp, accepts: BoolMatrix, functions: Iterable[FloatVector]
) -> Iterator[float]:
    """Yield the long-run mean of each of `functions`, which are arrays of a value between 0 and 1 for each state."""
    is_reachable = _find_reachable_states(mdp, accepts)
    chain = InducedChain.from_mdp(mdp, accepts & is_reachable[:, None])
    for function in functions:
        reward = function.astype(float)
        if np.ptp(reward[is_reachable]):
            yield _evaluate_policy(chain, reward, _MEAN_TOLERANCE, _MEAN_TOLERANCE**2).value
        else:
            yield float(reward[0])


def compute_greedy_profit_rate(mdp: PoolMdp) -> float:
    """Accepting whatever fits gives a reversible chain, so P(state) is proportional to prod_c load_c^n_c / n_c!."""
    log_weights = np.zeros(len(mdp))
    for count, load in zip(mdp.active_counts.T, mdp.arrival_rate / mdp.service_rate, strict=True):
        log_weights += xlogy(count, load) - gammaln(count + 1)
    mean_counts = softmax(log_weights) @ mdp.active_counts
    return float(mean_counts @ (mdp.service_rate * mdp.profit)) + mdp.base_profit_rate


def compute_mean_active_counts(mdp: PoolMdp, accepts: BoolMatrix) -> list[float]:
    """Return each class's mean number of active slices, to within 1e-5 of its maximum number."""
    chain = InducedChain.from_mdp(mdp, accepts)

    def compute_mean(counts: Any) -> float:
        return max(_evaluate_policy(chain, counts.astype(float), 0.0, 1e-5 * counts.max()).value, 0.0)

    with ThreadPoolExecutor(_MAX_CONCURRENT_SOLVES) as executor:
        return list(executor.map(compute_mean, mdp.active_counts.T))


def run_policy_iteration(
    chain: InducedChain,
    improve_policy: Callable[[FloatVector], FloatVector],
    rtol: float,
    atol: float = 0.0,
    solver: PolicyEvaluationSolver | None = None,
) -> tuple[CertifiedValue, FloatVector]:
    """Return the gain, within relative tolerance `rtol` or absolute tolerance `atol`, and the relative values h.

    Each iteration has three steps:

    1. Policy improvement: `improve_policy(h)` may change the policy of `chain`, and returns its reward rates r.
    2. The Bellman operator: T h = r + Q h. Its span over the states is the width of the bounds on the gain.
    3. Damped policy evaluation: h += x, where (damping - Q) x = T h - mean(T h), the Bellman residual.
    """
    values, min_norm, stall_count, is_stalled = np.zeros(len(chain.active_counts)), np.inf, 0, False
    max_exit_rate = chain.arrival_rate.sum() + chain.active_counts.max(axis=0) @ chain.service_rate
    solver = solver or PolicyEvaluationSolver(chain)
    for iteration in range(_MAX_ITERATIONS):
        reward = improve_policy(values)
        gain = _apply_bellman_operator(chain, reward, values)
        lower, upper, max_reward = float(gain.min()), float(gain.max()), np.abs(reward).max()
        magnitude = max_exit_rate * np.abs(values).max() + max_reward
        rounding_error = min(_ROUNDING_ERROR * magnitude, _MAX_ROUNDING_ERROR * max_reward)
        if (span := upper - lower) <= max(rtol * max(abs(lower), abs(upper)), atol, rounding_error):
            return CertifiedValue(lower, upper), values
        residual = (gain - gain.mean()) / span
        norm = float(np.linalg.norm(residual)) * span
        # While an admission threshold moves, every other iteration raises the norm, so only consecutive stalls count.
        stall_count = stall_count + 1 if norm >= _STALL_RATIO * min_norm else 0
        is_stalled, min_norm = is_stalled or stall_count > _MAX_STALLED_ITERATIONS, min(min_norm, norm)
        damping = _compute_damping(iteration) * chain.service_rate.min()
        # The tolerance is relative to the lowest norm so far. A policy change can raise the norm a thousandfold,
        # and errors in proportion to that would accumulate.
        values += span * solver.solve_correction(residual, damping, min_norm / norm, is_stalled)
    raise ArithmeticError(f"the exact solver did not converge; the value lies between {lower} and {upper}")


def _apply_bellman_operator(chain: InducedChain, reward: FloatVector, values: FloatVector) -> FloatVector:
    """Return r + Q h for the policy of `chain`. After `_improve_policy`, that is the maximum over all policies."""
    return reward - apply_negative_generator(chain, values, 0.0)


def _evaluate_policy(chain: InducedChain, reward: FloatVector, rtol: float, atol: float) -> CertifiedValue:
    """Return the stationary mean of `reward`: policy iteration without the improvement step."""
    return run_policy_iteration(chain, lambda _: reward, rtol, atol)[0]


def _compute_damping(iteration: int) -> float:
    """Return the damping in units of the lowest service rate. It acts as a discount rate.

    It starts high so that admission thresholds do not overshoot, since they move back by one state per iteration.
    It falls again late, because a chain that has not converged by then mixes slowly.
    """
    return max(2 * 0.8**iteration, 0.02) * 0.9 ** max(iteration - 2 * _MAX_STALLED_ITERATIONS, 0)


def _find_reachable_states(mdp: PoolMdp, accepts: BoolMatrix) -> BoolVector:
    """Search from the empty pool. Decisions in other states do not affect the gain, but can stall the solver."""
    graph, is_reachable = InducedChain.from_mdp(mdp, accepts).build_rate_matrix(), np.zeros(len(mdp), bool)
    is_reachable[breadth_first_order(graph, 0, return_predecessors=False)] = True
    return is_reachable


@jit_entry_point
def _improve_policy(
    chain: InducedChain, successor: Int32Matrix, profit: FloatVector, always_admit: BoolVector, h: FloatVector
) -> FloatVector:
    """Make the policy of `chain` greedy for the relative values `h`, and return each state's reward rate.

    Class c is admitted in state s if profit[c] + h[successor[s, c]] >= h[s].
    """
    reward = np.empty(len(h))
    for state in range(len(h)):
        total = 0.0
        for c in range(len(profit)):
            upper = successor[state, c]
            is_accepted = always_admit[c] or profit[c] + h[upper] >= h[state]
            chain.after_arrival[state, c] = upper if is_accepted else state
            if is_accepted and upper != state:
                total += chain.arrival_rate[c] * profit[c]
        reward[state] = total
    return reward
