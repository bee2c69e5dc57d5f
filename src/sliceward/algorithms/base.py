"""The base class of algorithms, and the input and result of their training."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from sliceward.engine.actions import ActionSpec, Placer
from sliceward.engine.engine import Actor
from sliceward.engine.placement.custom import CustomPlacer
from sliceward.engine.workload.streams import RandomStreamId, create_rng
from sliceward.policies.base import Policy
from sliceward.scenario import Scenario
from sliceward.scenario.schema import Effort, PlacerName
from sliceward.scenario.spec import Spec


@dataclass(frozen=True)
class TrainingContext:
    """The run's options that apply to one replication's training."""

    seed: int = 0
    replication: int = 0
    steps: int | None = None  # overrides the algorithm's `steps`

    def create_rng(self, stream_id: RandomStreamId) -> np.random.Generator:
        return create_rng(self.seed, stream_id, self.replication)

    def resolve_steps(self, *defaults: int | None) -> int:
        """Return `steps`, or else the first of `defaults` that is not None."""
        return next(steps for steps in (self.steps, *defaults) if steps is not None)


class Checkpoint(NamedTuple):
    """A point of the learning curve."""

    steps: int
    seconds: float  # cumulative training time, without the evaluation of checkpoints
    profit_rate: float


@dataclass(frozen=True)
class TrainingResult:
    policy: Policy
    steps: int = 0
    agent: Actor | None = None  # continues to learn as it acts; None if the algorithm cannot learn online
    curve: tuple[Checkpoint, ...] = ()
    note: str | None = None  # a caveat on the results, as a clause whose subject is the algorithm's name


class Algorithm(Spec):
    """Its fields are the keys of `[policies.P]`. `sliceward show` lists the first line of a subclass's docstring."""

    is_learning: ClassVar[bool] = False
    """Whether training draws random requests, so that its result can differ between replications."""

    placement: PlacerName | None = None
    """The placer; by default, `admission.placement`."""
    effort: Effort | None = None
    """The placer's maximum number of start nodes; by default, `admission.effort`."""
    _custom_placer: CustomPlacer | None = None

    @property
    def runs_user_code(self) -> bool:
        """Whether it calls a user's code, which may not be thread-safe."""
        return self._custom_placer is not None

    def is_evaluated_online(self, online: bool) -> bool:
        """Whether the result's `agent` is evaluated instead of its `policy`, given the run's option `online`."""
        return False

    def copy_with_placer(self, placer: Placer) -> Self:
        custom_placer = placer if isinstance(placer, CustomPlacer) else None
        algorithm = self.model_copy(update={"placement": None if custom_placer else placer})
        algorithm._custom_placer = custom_placer
        return algorithm

    def validate_scenario(self, scenario: Scenario) -> None:
        """Raise an InputError if the algorithm does not apply to `scenario`."""

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        """Return a policy for `scenario`. All randomness must come from `training.create_rng`."""
        raise NotImplementedError

    def build_action_spec(self, scenario: Scenario) -> ActionSpec:
        """Return the placer and action space of the policies that it trains."""
        placer = self._custom_placer or self.placement or scenario.admission.placement
        return ActionSpec(placer, self.effort or scenario.admission.effort)
