"""A policy that is a multi-layer perceptron with ReLU activations. The engine evaluates it without JAX."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import BoolVector, Float32Matrix, Float32Vector, FloatMatrix, FloatVector, IntVector
from sliceward.engine.actions import ACCEPT, DecisionType, find_allowed_action
from sliceward.engine.admission import can_admit
from sliceward.engine.state import MAX_LAYER_WIDTH, EngineState
from sliceward.jit.decorators import inline_kernel, jit_kernel
from sliceward.jit.struct import Struct
from sliceward.policies.base import Policy, require_array, require_valid
from sliceward.policies.location import require_same_nodes
from sliceward.policies.observation import ObservationLayout, compute_observation_scales, write_observation
from sliceward.scenario import Scenario


class Mlp(Struct):
    """An `MlpPolicy` for kernels."""

    layout: ObservationLayout
    widths: IntVector
    parameters: Float32Vector


@dataclass(frozen=True, eq=False)
class MlpPolicy(Policy):
    """Takes the action with the highest output."""

    kind = "net"

    scales: FloatVector  # of the observation's entries
    widths: IntVector  # of the layers, from the observation to the actions
    parameters: Float32Vector  # for each layer, its inputs x outputs weights and then its biases
    # Both are empty if it was trained without location entries, as in every file of format 1.
    site_rates: FloatMatrix = field(default_factory=lambda: np.zeros((0, 0)))
    nodes: NDArray[np.str_] = field(default_factory=lambda: np.zeros(0, str))  # the id of each of its rows
    sees_lead_time: int = 0  # 1 if it was trained with reservations

    def build_kernel_fields(self) -> dict[str, Any]:
        layout = ObservationLayout.from_attributes(self)
        return {"mlp": Mlp(layout=layout, widths=self.widths, parameters=self.parameters)}

    def validate_arrays(self, scenario: Scenario) -> None:
        super().validate_arrays(scenario)
        spec, widths, has_location = self.action_spec, self.widths, self.nodes.size > 0
        if has_location:
            require_same_nodes(self.nodes, scenario)
            require_valid("weights", spec.decision_type == DecisionType.REQUEST, "absent")
        site_shape = (self.nodes.size, len(scenario.classes) * has_location)
        require_array("site_rates", self.site_rates, "float64", site_shape)
        ends = (
            len(
                compute_observation_scales(
                    scenario, spec.decision_type, has_location, bool(self.sees_lead_time)
                )
            ),
            spec.action_count,
        )
        require_array("widths", widths, "int64", (max(widths.size, 2),))
        require_valid("widths", (widths[0], widths[-1]) == ends, "from {} inputs to {} actions".format(*ends))
        require_valid(
            "widths", 0 < widths.min() <= widths.max() <= MAX_LAYER_WIDTH, f"1 to {MAX_LAYER_WIDTH}"
        )
        require_array("scales", self.scales, "float64", ends[:1])
        require_array("parameters", self.parameters, "float32", (count_parameters(widths),))


def count_parameters(widths: IntVector) -> int:
    return int((widths[:-1] + 1) @ widths[1:])


@inline_kernel
def select_best_action(state: EngineState, mlp: Mlp, mask: BoolVector) -> int:
    """Return the first action of highest output among those that `mask` allows."""
    if len(mlp.layout.site_rates) and not can_admit(state):
        return ACCEPT  # so that the failed placement is the reason for the rejection
    activations = state.scratch.activations
    write_observation(state, mlp.layout, activations[0])
    values, best = activations[_run_forward_pass(mlp, activations)], find_allowed_action(mask, 0)
    for action in range(len(mask)):
        best = action if mask[action] and values[action] > values[best] else best
    return best


@jit_kernel
def _run_forward_pass(mlp: Mlp, activations: Float32Matrix) -> int:
    """Read the input from row 0 of `activations`, and return the row that holds the output."""
    parameters, offset, layer_count = mlp.parameters, 0, len(mlp.widths) - 1
    for layer in range(layer_count):
        input_count, output_count = mlp.widths[layer], mlp.widths[layer + 1]
        source, target = layer & 1, 1 - (layer & 1)
        for output in range(output_count):
            activations[target, output] = parameters[offset + input_count * output_count + output]
        for index in range(input_count):
            value = activations[source, index]
            if value > 0 or layer == 0:  # ReLU
                for output in range(output_count):
                    activations[target, output] += value * parameters[offset + index * output_count + output]
        offset += (input_count + 1) * output_count
    return layer_count & 1
