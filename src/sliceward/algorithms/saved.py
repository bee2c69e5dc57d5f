"""The algorithm that trains nothing, and returns a policy from a file."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import Field, InstanceOf

from sliceward.algorithms.base import Algorithm, TrainingContext, TrainingResult
from sliceward.errors import InputError
from sliceward.policies.base import Policy, require_valid
from sliceward.policies.constant import ConstantPolicy
from sliceward.policies.mlp import MlpPolicy
from sliceward.policies.opportunity_costs import OpportunityCostPolicy
from sliceward.policies.relocation import list_links, relocate_prices, resize_prices
from sliceward.policies.resizing import Resizing
from sliceward.policies.serialization import TrainedFor, read_policy
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.policies.tabular import TabularPolicy
from sliceward.scenario import Scenario
from sliceward.scenario.schema import SECONDS_PER_UNIT

_NOTE = "was trained for other {}, and may earn {} than a retrained policy"


class Pretrained(Algorithm):
    """A saved policy."""

    policy: InstanceOf[Policy] = Field(exclude=True)
    trained_for: TrainedFor

    def validate_scenario(self, scenario: Scenario) -> None:
        old, new = self.trained_for, TrainedFor.from_scenario(scenario)
        for key in ("classes", "resources", "tiers"):
            if (before := list(getattr(old, key))) != (after := list(getattr(new, key))):
                fix = "list them in the same order" if sorted(before) == sorted(after) else "train it again"
                raise InputError(
                    f"it was trained for the {key} {before}, but the scenario has {after}; {fix}"
                )
        for key in ("duration_known", "time_unit") if self.policy.uses_durations else ():
            if (value := getattr(old, key)) != getattr(new, key):
                raise InputError(f"it was trained with {key} = {json.dumps(value)}; train it again")
        if isinstance(self.policy, MlpPolicy) and old.periodic != new.periodic:
            raise InputError(
                f"it was trained {'with' if old.periodic else 'without'} periodic arrival rates, whose phase is "
                f"an input of its MLP, but the scenario has {'them' if new.periodic else 'none'}; train it again"
            )
        window = old.window * SECONDS_PER_UNIT[old.time_unit] / SECONDS_PER_UNIT[new.time_unit]
        if not math.isclose(window, new.window):
            mismatch = f"it was trained for a window of {window:g}, but the scenario's is {new.window:g}"
            raise InputError(f"{mismatch}; use --set admission.window={window:.12g}")
        require_valid("capacity", len(old.capacity) == len(new.capacity), f"of length {len(new.capacity)}")
        self._relocate_policy(scenario).validate_arrays(scenario)

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        """Return the policy. A table or prices are resized if the capacities or quotas of `scenario` differ."""
        placer = self._custom_placer or self.placement or self.policy.action_spec.placement
        policy = self._relocate_policy(scenario)
        policy = replace(policy, action_spec=replace(policy.action_spec, placement=placer))
        old, new, network = self.trained_for, TrainedFor.from_scenario(scenario), scenario.network
        is_unchanged = (old.capacity, old.quotas) == (new.capacity, new.quotas)
        if isinstance(policy, ShadowPricePolicy):
            resized = resize_prices(policy, scenario)
            policy, is_unchanged = resized, is_unchanged and resized is policy
        if isinstance(policy, OpportunityCostPolicy):
            policy = policy.add_cost_process(scenario)
        if old.nodes and {*old.nodes, *old.links} != {*network.nodes, *list_links(network)}:
            return TrainingResult(policy, note=_NOTE.format("nodes or links", "far less"))
        if is_unchanged or isinstance(policy, ConstantPolicy):
            return TrainingResult(policy)
        if not isinstance(policy, TabularPolicy | OpportunityCostPolicy):
            return TrainingResult(policy, note=_NOTE.format("capacities or quotas", "far less"))
        # A tabular learner counts a trace's slices at their actual sizes.
        has_nominal_sizes = isinstance(policy, OpportunityCostPolicy) or not scenario.trace
        resizing = Resizing(
            capacity=np.reshape(old.capacity, scenario.network.tier_capacity.shape),
            scales=scenario.network.scales[:-1],
            quota=np.array([old.quotas.get(name, math.inf) for name in scenario.classes]),
            nominal_sizes=scenario.network.is_pool and has_nominal_sizes,
        )
        return TrainingResult(
            replace(policy, resizing=resizing), note=_NOTE.format("capacities or quotas", "less")
        )

    def _relocate_policy(self, scenario: Scenario) -> Policy:
        if isinstance(self.policy, ShadowPricePolicy) and self.trained_for.nodes:
            return relocate_prices(
                self.policy, self.trained_for.nodes, self.trained_for.links, scenario.network
            )
        return self.policy


def load_policy(path: Path) -> Pretrained:
    """Return the algorithm whose `train` returns the policy saved at `path`."""
    policy, trained_for = read_policy(path)
    return Pretrained(policy=policy, trained_for=trained_for)
