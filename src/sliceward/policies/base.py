"""The base class of trained policies. A kind of policy is one module: its arrays, their validation, and its kernel."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

from numpy.typing import NDArray

from sliceward.engine.actions import ActionSpec, DecisionType
from sliceward.engine.placement.custom import CustomPlacer
from sliceward.engine.state import EngineState
from sliceward.errors import InputError
from sliceward.scenario import Scenario
lazy from sliceward.policies import dispatch  # which imports the subclasses


@dataclass(frozen=True, eq=False)
class Policy:
    """A mapping from the engine's state to an action. A subclass's numbers and arrays are what a file stores."""

    kind: ClassVar[str]  # its name in a saved file
    stored_keys: ClassVar[dict[str, str]] = {}  # by field, where the file's key differs
    decision_types: ClassVar[tuple[DecisionType, ...]] = tuple(DecisionType)
    uses_durations: ClassVar[bool] = True
    preempts: ClassVar[bool] = False  # whether it decides on requests that fit only by preemption

    action_spec: ActionSpec

    @classmethod
    def list_stored_fields(cls) -> dict[str, tuple[str, Any]]:
        """Return the name and type of each stored field, by its key in a file."""
        stored = (field for field in fields(cls) if field.name not in ("action_spec", "resizing"))
        return {cls.stored_keys.get(field.name, field.name): (field.name, field.type) for field in stored}

    @cached_property
    def compiled(self) -> dispatch.CompiledPolicy:
        return dispatch.compile_policy(self)

    @property
    def can_be_saved(self) -> bool:
        """False if it calls the user's code, which a file cannot hold."""
        return not isinstance(self.action_spec.placement, CustomPlacer)

    def build_kernel_fields(self) -> dict[str, Any]:
        """Return the fields of `dispatch.CompiledPolicy` that this kind's kernel reads."""
        raise NotImplementedError

    def validate_arrays(self, scenario: Scenario) -> None:
        """Raise an InputError if a kernel could index out of bounds on `scenario`."""
        require_valid("weights", self.action_spec.decision_type in self.decision_types, "absent")
        if (weights := self.action_spec.weights) is not None:
            require_array("weights", weights, "float64", (*weights.shape[:1], len(scenario.classes)))
            is_in_range = weights.size > 0 and weights.min() >= 0 and weights.max() <= 1
            require_valid("weights", is_in_range and scenario.admission.window, "in [0, 1], with a window")

    def run_steps(self, state: EngineState, stop_position: int = -1) -> int:
        """Decide until the engine needs Python or the cursor is at `stop_position`. Return the status."""
        state.config.preempts_by_choice = self.preempts
        return dispatch.run_policy(state, self.compiled, stop_position)


def require_valid(name: str, is_valid: object, expected: str) -> None:
    if not is_valid:
        raise InputError(
            f"its arrays do not fit this scenario: `{name}` should be {expected}; train it again"
        )


def require_array(name: str, array: NDArray[Any], dtype: str, shape: tuple[int, ...]) -> None:
    expected = f"{dtype} of shape {shape}, not {array.dtype} of shape {array.shape}"
    require_valid(name, (array.dtype.name, array.shape) == (dtype, shape), expected)
