"""What an action means: accepting or rejecting one request, or weighting the classes of a window."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, IntMatrix, IntVector
from sliceward.jit.decorators import inline_kernel
from sliceward.jit.struct import Struct
from sliceward.scenario import Scenario
from sliceward.scenario.schema import PlacerName
lazy from sliceward.engine.placement.custom import CustomPlacer  # which imports the engine's state

type Placer = PlacerName | CustomPlacer

REJECT, ACCEPT = range(2)
NO_ACTION = -1


class DecisionType(IntEnum):
    REQUEST = 0  # the action is REJECT or ACCEPT
    WINDOW = 1  # the action is the index of a row of class weights


@dataclass(frozen=True, eq=False)
class ActionSpec:
    """A policy's action space and placer. `effort` limits the placer's start nodes; `weights` is action x class."""

    placement: Placer
    effort: int
    weights: FloatMatrix | None = None

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        """Return the scenario's own placer, with one decision per request."""
        return cls(scenario.admission.placement, scenario.admission.effort)

    @property
    def decision_type(self) -> DecisionType:
        return DecisionType.REQUEST if self.weights is None else DecisionType.WINDOW

    @property
    def action_count(self) -> int:
        return 2 if self.weights is None else len(self.weights)

    @property
    def default_action(self) -> int:
        """The action that rejects the fewest requests."""
        return ACCEPT if self.weights is None else int(self.weights.sum(axis=1).argmax())


class ActionTable(Struct):
    """An `ActionSpec` for kernels."""

    decision_type: int
    weights: FloatMatrix  # action x class; this and `ranks` only for DecisionType.WINDOW
    ranks: IntMatrix  # the class of lower rank is tried first
    full_mask: BoolVector  # all true

    mask: BoolVector  # this and the rest are scratch space
    waiting_counts: IntVector  # by class
    next_position: IntVector  # by rank


def build_action_table(scenario: Scenario, spec: ActionSpec) -> ActionTable:
    mask, counts = np.ones(spec.action_count, bool), np.zeros(len(scenario.classes), np.int64)
    table = ActionTable(decision_type=spec.decision_type, full_mask=mask, mask=mask.copy())
    table.waiting_counts, table.next_position = counts, counts.copy()
    if spec.weights is not None:
        priorities = [slice_class.priority for slice_class in scenario.classes.values()]
        table.weights = np.where(scenario.always_admit, 1.0, spec.weights)
        table.ranks = np.array([_rank_classes(weights, priorities) for weights in table.weights.tolist()])
    return table


def _rank_classes(weights: list[float], priorities: list[int]) -> list[int]:
    """Rank by descending weight, then descending priority. Classes of equal rank are tried in arrival order."""
    keys = list(zip(weights, priorities, strict=True))
    order = sorted(set(keys), reverse=True)
    return [order.index(key) for key in keys]


@inline_kernel
def find_allowed_action(mask: BoolVector, ordinal: int) -> int:
    """Return the index of the true entry of `mask` that has `ordinal` true entries before it."""
    action = 0
    while not mask[action] or ordinal:
        ordinal, action = ordinal - mask[action], action + 1
    return action
