"""An environment's options, and the action space, observation and horizon that they give for a scenario."""

import operator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from sliceward.algorithms.window_actions import build_window_weights
from sliceward.engine.actions import ActionSpec, DecisionType, Placer
from sliceward.engine.placement.custom import CustomPlacer, PlacerFunction
from sliceward.engine.training import hide_scored_outages
from sliceward.engine.workload.timescales import compute_warm_up
from sliceward.envs.graph_observation import GraphObserver
from sliceward.errors import InputError
from sliceward.policies.observation import build_observation_layout
from sliceward.scenario import Scenario
from sliceward.scenario.loading import ScenarioSource, ensure_scenario
from sliceward.scenario.schema import PlacerName
from sliceward.scenario.spec import Count, Spec

DecisionMode = Literal["request", "window"]
ObservationMode = Literal["vector", "graph"]
type PlacerLike = PlacerName | PlacerFunction | None
UNLIMITED_HORIZON = 2**62
_MIN_DEFAULT_HORIZON = 1000


class EnvironmentOptions(Spec):
    """The keyword arguments of `AdmissionEnv`, which documents them."""

    decisions: DecisionMode = "request"
    observation: ObservationMode = "vector"
    placer: PlacerName | None = None
    horizon: Annotated[Count, Field(ge=1)] | None = None
    stream: Literal["training", "scoring"] = "training"
    replication: Count = 0
    requests: Annotated[Count, Field(ge=1)] | None = None


class EnvironmentConfig:
    def __init__(self, source: ScenarioSource, placer: PlacerLike = None, **kwargs: Any) -> None:
        self.scenario = scenario = ensure_scenario(source)
        self.training_scenario = hide_scored_outages(scenario)
        kwargs["placer"] = None if callable(placer) else placer
        self.options = options = EnvironmentOptions.parse_table(kwargs)
        self.uses_scoring_stream = options.stream == "scoring"
        if options.decisions == "window" and not scenario.admission.window:
            raise InputError('decisions="window" needs a scenario with an admission.window above 0')
        if options.requests and not self.uses_scoring_stream:
            raise InputError('requests applies to stream="scoring"; horizon sets the length of an episode')

        placement = resolve_placer(placer, scenario) or scenario.admission.placement
        weights = build_window_weights(scenario) if options.decisions == "window" else None
        self.action_spec = ActionSpec(placement, scenario.admission.effort, weights)
        self.action_count, decision_type = self.action_spec.action_count, self.action_spec.decision_type
        self.observation_names, self.observation_layout = build_observation_layout(scenario, decision_type)
        self.graph_observer = (
            GraphObserver(scenario, decision_type) if options.observation == "graph" else None
        )
        self.horizon = options.horizon or self._choose_default_horizon()

    def validate_action(self, action: Any) -> int:
        """Return `action` as an int in `range(action_count)`, which kernels use without a bounds check."""
        try:
            index = int(action) if isinstance(action, np.bool_) else operator.index(action)
        except TypeError:
            index = -1
        if not 0 <= index < self.action_count:
            raise InputError(f"an action is an integer from 0 to {self.action_count - 1}, not {action!r:.60}")
        return index

    def _choose_default_horizon(self) -> int:
        """Cover all of a finite stream; else a warm-up period, so that most of an episode is in steady state."""
        if self.scenario.trace or self.options.requests:
            return UNLIMITED_HORIZON
        step_rate = float(self.scenario.mean_rates.sum())
        if self.action_spec.decision_type == DecisionType.WINDOW:
            step_rate = min(step_rate, 1 / self.scenario.admission.window)
        step_count = compute_warm_up(self.scenario) * step_rate
        return int(np.clip(step_count, _MIN_DEFAULT_HORIZON, UNLIMITED_HORIZON))


def resolve_placer(placer: PlacerLike, scenario: Scenario) -> Placer | None:
    """Validate a built-in placer's name, or wrap a function as a `CustomPlacer`."""
    if not callable(placer):
        return EnvironmentOptions.parse_table({"placer": placer}).placer
    if scenario.network.is_pool:
        raise InputError(f"a pool is a single node, so the placer {CustomPlacer(placer)} does not apply")
    return CustomPlacer(placer)
