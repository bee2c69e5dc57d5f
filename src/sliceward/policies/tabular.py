"""A policy that looks its action up by the discretized state."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import IntMatrix, IntVector
from sliceward.engine.actions import DecisionType
from sliceward.engine.admission import can_admit
from sliceward.engine.resources.allocator import NO_ALLOCATION
from sliceward.engine.state import EngineState
from sliceward.errors import InputError
from sliceward.jit.decorators import inline_kernel
from sliceward.jit.struct import Struct
from sliceward.policies import state_table
from sliceward.policies.base import Policy, require_array, require_valid
from sliceward.policies.location import find_bottleneck, require_same_nodes
from sliceward.policies.resizing import Resizing, TrainedLimits, build_trained_limits, map_to_trained_state
from sliceward.policies.state_table import ABSENT, MAX_BIN_COUNT, StateHashTable, encode_state, find_row
from sliceward.scenario import Scenario


class ActionLookup(Struct):
    states: StateHashTable
    actions: IntVector  # by row
    limits: TrainedLimits
    has_bottleneck_keys: bool


@dataclass(frozen=True, eq=False)
class TabularPolicy(Policy):
    """An action for each of `keys` (see `state_table.py`), and the default action in every other state."""

    kind = "table"
    stored_keys = {"bin_count": "levels"}
    uses_durations = False

    bin_count: int
    keys: IntMatrix
    actions: IntVector
    resizing: Resizing | None = None
    # The network whose resource indices are in the keys of `encode_bottleneck`. Empty for those of `encode_state`.
    nodes: NDArray[np.str_] = field(default_factory=lambda: np.zeros(0, str))
    links: IntMatrix = field(default_factory=lambda: np.zeros((0, 2), np.int64))

    def build_kernel_fields(self) -> dict[str, Any]:
        states, limits = (
            state_table.build_hash_table(self.keys, self.bin_count),
            build_trained_limits(self.resizing),
        )
        lookup = ActionLookup(states=states, actions=self.actions, limits=limits)
        lookup.has_bottleneck_keys = self.nodes.size > 0
        return {"lookup": lookup}

    def validate_arrays(self, scenario: Scenario) -> None:
        super().validate_arrays(scenario)
        action_count, row_count = self.action_spec.action_count, self.actions.size
        key_length = state_table.get_key_length(scenario, self.bin_count, self.action_spec.decision_type)
        if self.nodes.size:
            key_length = state_table.BOTTLENECK_KEY_LENGTH
            require_valid("weights", self.action_spec.decision_type == DecisionType.REQUEST, "absent")
            require_same_nodes(self.nodes, scenario)
            if not np.array_equal(self.links, scenario.network.links):
                raise InputError("it was trained for other links between these nodes; train it again")
        require_valid("levels", self.bin_count in range(MAX_BIN_COUNT + 1), f"at most {MAX_BIN_COUNT}")
        require_array("keys", self.keys, "int64", (row_count, key_length))
        require_array("actions", self.actions, "int64", (row_count,))
        require_valid("actions", np.isin(self.actions, range(action_count)).all(), f"below {action_count}")


@inline_kernel
def look_up_action(state: EngineState, lookup: ActionLookup, default_action: int) -> int:
    if lookup.has_bottleneck_keys:
        bottleneck = find_bottleneck(state) if can_admit(state) else NO_ALLOCATION
        if bottleneck == NO_ALLOCATION:
            return default_action
        state_table.encode_bottleneck(state, bottleneck, lookup.states.bin_count)
    else:
        encode_state(state, lookup.states.bin_count)
        if lookup.limits.is_resized:
            map_to_trained_state(state, lookup.limits, lookup.states.bin_count)
    row = find_row(lookup.states, state.scratch.key)
    return default_action if row == ABSENT else int(lookup.actions[row])
