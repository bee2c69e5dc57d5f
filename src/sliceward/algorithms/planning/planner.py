"""`planner`: the exact optimum of a small MDP, and shadow prices per node and link otherwise."""

from contextlib import suppress
from typing import Literal

import numpy as np

from sliceward.algorithms.base import Algorithm, TrainingContext, TrainingResult
from sliceward.algorithms.baselines import solve_optimal_policy
from sliceward.algorithms.planning.reservations.tuning import plan_booking_prices
from sliceward.algorithms.planning.tuning import plan_prices
from sliceward.algorithms.samplers import (
    BlockBootstrapSampler,
    RequestSampler,
    create_sampler,
)
from sliceward.engine.actions import ACCEPT
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.policies.base import Policy
from sliceward.policies.constant import ConstantPolicy
from sliceward.scenario import Scenario
from sliceward.scenario.spec import Positive
from sliceward.solvers.bounds import MAX_FAST_EXACT_WORK
from sliceward.solvers.mdp import MAX_FAST_MDP_SIZE, find_inexact_reason

_MIN_HISTORY_SIZE = 40  # requests; with fewer, no gain over `greedy` could be significant


class Planner(Algorithm):
    """The recommended policy: the exact optimum where it is fast to solve, else tuned shadow prices."""

    is_learning = True

    method: Literal["auto", "prices"] = "auto"
    """With "prices", shadow prices are tuned even where the exact optimum is fast to solve."""
    budget: Positive = 1.0
    """A factor on the work that tuning simulates. It is not a time limit, so results are reproducible."""

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        if scenario.trace and not scenario.trace.training_count:
            return TrainingResult(ConstantPolicy(self.build_action_spec(scenario), ACCEPT))
        policy = self.plan_policy(create_sampler(scenario), training.create_rng(RandomStreamId.TUNING))
        note = "fell back to greedy, as no gain was significant"
        return TrainingResult(policy, note=note if isinstance(policy, ConstantPolicy) else None)

    def plan_policy(
        self, sampler: RequestSampler, rng: np.random.Generator, max_mdp_size: int = MAX_FAST_MDP_SIZE
    ) -> Policy:
        """Return a policy for the demand of `sampler`: the optimal one if its MDP is within `max_mdp_size`."""
        greedy = ConstantPolicy(self.build_action_spec(sampler.scenario), ACCEPT)
        if isinstance(sampler, BlockBootstrapSampler):
            if len(sampler.history) < _MIN_HISTORY_SIZE:
                return greedy
        elif self.method == "auto" and not find_inexact_reason(sampler.scenario, max_mdp_size):
            with suppress(ArithmeticError):
                return solve_optimal_policy(sampler.scenario, greedy.action_spec, MAX_FAST_EXACT_WORK)
        if sampler.scenario.has_reservations:
            return plan_booking_prices(sampler, greedy, rng, self.budget) or greedy
        return plan_prices(sampler, greedy, rng, self.budget) or greedy
