"""Baseline algorithms, and the exact optimum."""

from dataclasses import replace

import numpy as np

from sliceward.algorithms.base import Algorithm, TrainingContext, TrainingResult
from sliceward.algorithms.samplers import create_sampler
from sliceward.algorithms.window_actions import build_window_weights
from sliceward.engine.actions import ACCEPT, ActionSpec
from sliceward.engine.training import require_training_data
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.errors import InputError
from sliceward.policies.constant import ConstantPolicy
from sliceward.policies.opportunity_costs import OpportunityCostPolicy
from sliceward.scenario import Scenario
from sliceward.scenario.schema import PlacerName
from sliceward.solvers.exact import solve_mdp
from sliceward.solvers.mdp import find_inexact_reason


class Greedy(Algorithm):
    """Accepts whatever fits, in arrival order."""

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        return TrainingResult(ConstantPolicy(self.build_action_spec(scenario), ACCEPT))


class AlwaysAdmit(Greedy):
    """Greedy, placing on the first node that fits."""

    placement: PlacerName | None = "first-fit"


class NodeRanking(Greedy):
    """Greedy, placing on the node with most free resources x adjacent bandwidth."""

    placement: PlacerName | None = "node-rank"


class Priority(Algorithm):
    """Accepts whatever fits, trying a window's requests by their class's priority."""

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        weights = np.ones((1, len(scenario.classes))) if scenario.admission.window else None
        spec = replace(self.build_action_spec(scenario), weights=weights)
        return TrainingResult(ConstantPolicy(spec, spec.default_action))


class Fixed(Algorithm):
    """The constant policy with the highest simulated profit, among a learner's actions."""

    is_learning = True

    def validate_scenario(self, scenario: Scenario) -> None:
        require_training_data(scenario)

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        spec = replace(self.build_action_spec(scenario), weights=build_window_weights(scenario))
        sample = create_sampler(scenario).draw_sample(training.create_rng(RandomStreamId.TUNING))
        policies = (ConstantPolicy(spec, action) for action in range(spec.action_count))
        return TrainingResult(max(policies, key=lambda policy: sample.simulate_policy(policy).profit_rate))


class Optimal(Algorithm):
    """The exact optimum of a pool."""

    def validate_scenario(self, scenario: Scenario) -> None:
        if reason := find_inexact_reason(scenario):
            raise InputError(f"the scenario has no exact optimum, as {reason}; choose another policy")

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        return TrainingResult(solve_optimal_policy(scenario, self.build_action_spec(scenario)))


def solve_optimal_policy(
    scenario: Scenario, spec: ActionSpec, max_work: float = np.inf
) -> OpportunityCostPolicy:
    """Return the policy whose opportunity cost for class c in state s is h(s) - h(s + c), for relative values h."""
    solution = solve_mdp(scenario, max_work)
    mdp, values = solution.mdp, solution.relative_values
    costs = values[:, None] - values[mdp.after_admission]
    # Where a class's nominal demand does not fit, a smaller request still may. It gets the class's maximum cost.
    np.copyto(costs, costs.max(axis=0), where=mdp.after_admission == np.arange(len(mdp))[:, None])
    # A class that is active in no state gets the costs of the most numerous one, scaled by share x duration.
    counts = mdp.active_counts.astype(np.int64)
    is_absent, reference = ~counts.any(axis=0), counts.max(axis=0).argmax()
    shares = scenario.graph_table.total_demand[:, :-1] / np.maximum(scenario.network.capacity, 1e-100)
    loads = shares.max(axis=1) * scenario.mean_durations
    costs[:, is_absent] = costs[:, [reference]] * loads[is_absent] / (loads[reference] or 1.0)
    return OpportunityCostPolicy(spec, counts, costs, scenario.mean_durations).add_cost_process(scenario)
