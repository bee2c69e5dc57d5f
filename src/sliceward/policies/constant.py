"""A policy that takes the same action in every state."""

from dataclasses import dataclass
from typing import Any

from sliceward.engine.actions import ACCEPT, ActionSpec
from sliceward.policies.base import Policy, require_valid
from sliceward.scenario import Scenario


@dataclass(frozen=True, eq=False)
class ConstantPolicy(Policy):
    kind = "always"
    uses_durations = False

    action: int

    def build_kernel_fields(self) -> dict[str, Any]:
        return {"default_action": self.action}

    def validate_arrays(self, scenario: Scenario) -> None:
        super().validate_arrays(scenario)
        count = self.action_spec.action_count
        require_valid("action", self.action in range(count), f"below {count}")


def create_greedy_policy(scenario: Scenario) -> ConstantPolicy:
    return ConstantPolicy(ActionSpec.from_scenario(scenario), ACCEPT)
