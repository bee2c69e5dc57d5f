"""`adaptive`'s models of demand, and the tests that decide when it plans again.

The keys of `get_state` are stored in the service's database, so they must not change.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, xlogy

from sliceward.algorithms import samplers
from sliceward.algorithms.planning.estimators import ArrivalRateEstimator, DurationEstimator, SiteEstimator
from sliceward.algorithms.planning.planner import Planner
from sliceward.arrays import BoolMatrix, FloatMatrix, FloatVector
from sliceward.engine.actions import ACCEPT
from sliceward.policies.base import Policy
from sliceward.policies.constant import ConstantPolicy
from sliceward.progress import use_progress_range
from sliceward.scenario import Scenario
from sliceward.scenario.distributions import ArrivalRate, DurationDistribution
from sliceward.scenario.requests import Requests
from sliceward.scenario.schema import DemandSpec
from sliceward.scenario.sites import list_default_sites

# A block has at least so many decisions, and at least the active slices (on a trace, the arrivals) over the divisor.
MIN_BLOCK_SIZE, BLOCK_DIVISOR = 25, 4
_MIN_ARRIVAL_COUNT, _MIN_ENDED_COUNT = 150, 15  # for the first plan
_PRIOR_ARRIVAL_COUNT = 0.5  # per class (Jeffreys prior), so that no rate is 0
_TOLERANCE = 0.07  # the relative error in a rate or a mean duration that does not warrant a new plan
_SITE_TOLERANCE = 0.15  # the same, in the sites' shares, as a root mean square
_SIGNIFICANCE = 0.01  # of the goodness-of-fit test of a plan
_MAX_CACHED_PLANS, _MAX_MDP_SIZE = 64, 60_000

type PlanningTask = Callable[[], Policy]
type EstimatorState = dict[str, NDArray[Any]]


class ObservationBlock(NamedTuple):
    """What was observed between two checks for replanning. Times are in time units."""

    parts: list[Requests]  # the requests, whose durations may be read only if `admission.duration_known`
    elapsed: float
    running_times: FloatVector  # by class, of admitted slices within the block
    ended_counts: FloatVector


class Replanner:
    """A plan takes effect one block after it is requested, so that a service can compute it in the background."""

    def __init__(self, planner: Planner, scenario: Scenario, rng: np.random.Generator) -> None:
        self.policy: Policy = ConstantPolicy(planner.build_action_spec(scenario), ACCEPT)
        # Returns a function that waits for the task's result. By default, that function runs the task.
        self.submit_task: Callable[[PlanningTask], PlanningTask] = lambda task: task
        self._planner, self._scenario, self._rng = planner, scenario, rng
        self._durations = DurationEstimator(len(scenario.classes))
        self._pending_task: PlanningTask | None = None

    def update_policy(self) -> None:
        """Activate the pending plan if there is one, or else check whether a new one is needed."""
        if self._pending_task:
            self._finish_planning()
        else:
            self._check_replanning()

    def _check_replanning(self) -> None:
        raise NotImplementedError

    def _record_durations(self, block: ObservationBlock) -> FloatVector:
        """Add `block` to the duration estimates, and return its arrival counts by class."""
        classes, class_count = np.concatenate([p.slice_class for p in block.parts]), len(block.ended_counts)
        arrivals = np.bincount(classes, minlength=class_count).astype(float)
        if self._scenario.admission.duration_known:
            ticks = np.bincount(classes, np.concatenate([part.duration for part in block.parts]), class_count)
            self._durations.add_block(ticks / float(self._scenario.ticks_per_unit), arrivals)
        else:
            self._durations.add_block(block.running_times, block.ended_counts)
        return arrivals

    def _build_estimated_scenario(
        self, rates: FloatVector, site_shares: FloatMatrix | None = None
    ) -> Scenario:
        """Return the scenario with constant arrival `rates` and exponential durations of the estimated means."""
        slices, nodes = dict(self._scenario.classes), self._scenario.network.nodes
        for index, (name, mean) in enumerate(zip(slices, self._durations.means.tolist(), strict=True)):
            arrivals = ArrivalRate(period=1, rates=(rates.item(index),))
            update: dict[str, Any] = {"arrival_rate": arrivals, "duration": DurationDistribution(mean=mean)}
            if slices[
                name
            ].start_interval:  # its requests state their durations, and the tick depends on this one
                del update["duration"]
            if site_shares is not None and site_shares[index].any():
                update["sites"] = dict(zip(nodes, site_shares[index].tolist(), strict=True))
            slices[name] = slices[name].model_copy(update=update)
        spec = self._scenario.spec.model_copy(update={"slices": slices, "demand": DemandSpec()})
        return replace(self._scenario, spec=spec)

    def _start_planning(self, sampler: samplers.RequestSampler) -> None:
        task = partial(self._planner.plan_policy, sampler, self._rng.spawn(1)[0], _MAX_MDP_SIZE)
        self._pending_task = self.submit_task(task)

    def _finish_planning(self) -> None:
        task, self._pending_task = self._pending_task, None
        if task:
            with use_progress_range(None):
                self._activate_policy(task())

    def _activate_policy(self, policy: Policy) -> None:
        self.policy = policy


class _CachedPlan(NamedTuple):
    rates: FloatVector
    mean_durations: FloatVector
    site_shares: FloatMatrix
    policy: Policy


class ParametricReplanner(Replanner):
    """Plans for estimated rates, mean durations and sites. Plans are cached, since loads tend to recur."""

    def __init__(self, planner: Planner, scenario: Scenario, rng: np.random.Generator) -> None:
        super().__init__(planner, scenario, rng)
        self._rates = ArrivalRateEstimator(len(scenario.classes))
        self._sites = SiteEstimator(_find_eligible_sites(scenario))
        self._has_sites = any(slice_class.graph.needs_site for slice_class in scenario.classes.values())
        self._totals = np.zeros(len(scenario.classes) + 1)  # all arrivals by class, then the elapsed time
        self._plans: list[_CachedPlan] = []  # the active one is last
        self._critical_value = chdtri(2 * len(scenario.classes), _SIGNIFICANCE)

    def choose_block_size(self, active_count: int) -> int:
        return max(MIN_BLOCK_SIZE, active_count // BLOCK_DIVISOR)

    def add_block(self, block: ObservationBlock) -> None:
        arrivals = self._record_durations(block)
        self._rates.add_block(arrivals, block.elapsed)
        for part in block.parts if self._has_sites else ():
            self._sites.add_block(part.slice_class, part.site)
        self._totals += np.append(arrivals, block.elapsed)

    def finish_training(self) -> None:
        """Plan for the long-run mean rates, since the policy may be frozen or saved."""
        self._plan_for_rates(self._totals[:-1], self._totals[-1])
        self._finish_planning()

    def _check_replanning(self) -> None:
        if not self._plans:
            arrival_count, ended_count = self._totals[:-1].sum(), self._durations.ended_counts.sum()
            if arrival_count >= _MIN_ARRIVAL_COUNT and ended_count >= _MIN_ENDED_COUNT:
                self._plan_for_rates(self._rates.counts, self._rates.elapsed)
        elif self._compute_deviance(self._plans[-1]) > self._critical_value:
            deviances = list(map(self._compute_deviance, self._plans))
            if min(deviances) > self._critical_value:
                self._plan_for_rates(self._rates.counts, self._rates.elapsed)
            else:
                self._plans.append(self._plans.pop(int(np.argmin(deviances))))
                self.policy = self._plans[-1].policy

    def _compute_deviance(self, plan: _CachedPlan) -> float:
        """Return a statistic that is about chi-squared if `plan`'s parameters are correct to within _TOLERANCE.

        It sums, over the classes, the Poisson deviance of the arrivals and the Wald statistic of the log mean
        duration. Each term, of n observations, is divided by 1 + n * _TOLERANCE^2 / 2.
        """
        counts, ended = self._rates.counts, self._durations.ended_counts
        expected = np.maximum(plan.rates * self._rates.elapsed, 1e-100)
        rates = 2 * (xlogy(counts, counts / expected) - counts + expected) / (1 + counts * _TOLERANCE**2 / 2)
        log_ratios = np.log(self._durations.means / plan.mean_durations)
        durations = log_ratios**2 * ended / (1 + ended * _TOLERANCE**2 / 2)
        return float(
            rates.sum() + durations.sum() + (self._compute_site_deviance(plan) if self._has_sites else 0)
        )

    def _compute_site_deviance(self, plan: _CachedPlan) -> float:
        """Return the deviance of the site counts, less the most that chance and the tolerance would explain."""
        counts = self._sites.counts
        expected = plan.site_shares * counts.sum(axis=1, keepdims=True)
        deviance = 2 * xlogy(counts, counts / np.maximum(expected, 1e-100)).sum()
        chance = chdtri(max(np.count_nonzero(counts), 1), _SIGNIFICANCE)
        return max(float(deviance - chance - counts.sum() * _SITE_TOLERANCE**2), 0.0)

    def _plan_for_rates(self, counts: FloatVector, elapsed: float) -> None:
        if elapsed > 0:
            rates = (counts + _PRIOR_ARRIVAL_COUNT) / elapsed
            self._pending_estimates = rates, self._durations.means, self._sites.shares
            scenario = self._build_estimated_scenario(rates, self._sites.shares)
            self._start_planning(samplers.ParametricSampler(scenario))

    def _activate_policy(self, policy: Policy) -> None:
        self.policy = policy
        self._plans = [*self._plans[1 - _MAX_CACHED_PLANS :], _CachedPlan(*self._pending_estimates, policy)]

    def get_state(self) -> EstimatorState:
        state = {"blocks": self._rates.blocks, "overall": self._totals, "durations": self._durations.totals}
        # Sparse, since the service stores it after each block.
        site_counts = self._sites.counts.ravel()
        return state | {
            "site_indices": np.flatnonzero(site_counts),
            "site_counts": site_counts[site_counts > 0],
        }

    def set_state(self, state: EstimatorState) -> None:
        if "blocks" in state and state["overall"].shape == self._totals.shape:
            self._rates.blocks, self._totals = state["blocks"], state["overall"].copy()
            self._durations.totals = state["durations"]
            if "site_counts" in state:  # which a ledger of the first release lacks
                self._sites.counts.flat[state["site_indices"]] = state["site_counts"]
            self._check_replanning()
            self._finish_planning()


def _find_eligible_sites(scenario: Scenario) -> BoolMatrix:
    """Return class x node: where a request could be. The configured `sites` are among what must be estimated."""
    is_eligible = np.zeros((len(scenario.classes), len(scenario.network.nodes)), bool)
    for row, slice_class in zip(is_eligible, scenario.classes.values(), strict=True):
        if slice_class.graph.needs_site:
            row[list_default_sites(slice_class.graph, scenario.network)] = True
    return is_eligible
