"""Adapters that give a user's policy or placer the interface of a built-in algorithm."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any, Protocol

import numpy as np
from pydantic import Field, InstanceOf
lazy import gymnasium

from sliceward.algorithms.base import Algorithm, TrainingContext, TrainingResult
from sliceward.algorithms.registry import AlgorithmFactory, AlgorithmLike, AlgorithmResolver
from sliceward.arrays import BoolVector
from sliceward.engine.actions import NO_ACTION
from sliceward.engine.placement.custom import PlacerFunction, get_display_name
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import ACTION_REQUIRED, PAUSED, step_engine
from sliceward.engine.training import require_training_data
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.envs.config import DecisionMode, EnvironmentConfig, ObservationMode, resolve_placer
from sliceward.envs.registration import ENVIRONMENT_ID
from sliceward.errors import InputError
from sliceward.policies.base import Policy
from sliceward.policies.observation import write_observation_and_mask
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.schema import PlacerName
from sliceward.text import sanitize_file_name

_BUILT_IN_TYPES = (str, PathLike, Algorithm)
type PolicyFunction = Callable[[Any, BoolVector], Any]


class Trainable(Protocol):
    def train(self, env: Any, seed: int, /) -> PolicyFunction: ...


type AgentLike = AlgorithmLike | PolicyFunction | Trainable


@dataclass(frozen=True, eq=False)
class Agent(AlgorithmFactory):
    """An entry of `run`'s `policies`, with its own placer, action space or observation.

    Args:
        policy: A function `(observation, mask) -> action`, an object whose `train(env, seed)` returns such a
            function, a built-in policy's name, or a `.policy` file.
        placer: A function `(state, request)` that returns a node for each group or None, or a built-in
            placer's name. The default is the policy's or the scenario's placer.
        decisions: `"request"` or `"window"`, as for the environment. Only for a custom `policy`.
        observation: `"vector"` or `"graph"`, as for the environment. Only for a custom `policy`.

    Example:
        >>> import sliceward
        >>> agent = sliceward.Agent(lambda observation, mask: 1, placer="first-fit")
        >>> results = sliceward.run("core16", {"accept-all": agent}, requests=100, replications=1)
        >>> results["policies"]["accept-all"]["placement"]
        'first-fit'
    """

    policy: Any = "greedy"
    _: KW_ONLY
    placer: PlacerFunction | PlacerName | None = None
    decisions: DecisionMode = "request"
    observation: ObservationMode = "vector"

    def build_algorithm(self, scenario: Scenario, resolve: AlgorithmResolver) -> tuple[str, Algorithm]:
        if not isinstance(self.policy, _BUILT_IN_TYPES):
            config = EnvironmentConfig(scenario, **self._get_environment_options())
            name = get_display_name(self.policy)
            algorithm: Algorithm = _select_algorithm_type(self.policy)(agent=self, config=config)
        elif (self.decisions, self.observation) != ("request", "vector"):
            raise InputError("decisions and observation apply to your own policy, not to a built-in one")
        else:
            name, algorithm = resolve(self.policy)
            if placer := resolve_placer(self.placer, scenario):
                algorithm = algorithm.copy_with_placer(placer)
        if self.placer is not None:
            name += f"+{self.placer if isinstance(self.placer, str) else get_display_name(self.placer)}"
        return sanitize_file_name(name), algorithm

    def _get_environment_options(self) -> dict[str, Any]:
        return {"placer": self.placer, "decisions": self.decisions, "observation": self.observation}


def wrap_custom_policies(policies: Any) -> Iterable[AlgorithmLike] | Mapping[str, AlgorithmLike] | None:
    """Return `run`'s argument `policies` as a list or mapping, with each function or trainer in an `Agent`."""

    def wrap_policy(policy: Any) -> AlgorithmLike:
        return policy if isinstance(policy, (*_BUILT_IN_TYPES, AlgorithmFactory)) else Agent(policy)

    if policies is None:
        return None
    if isinstance(policies, Mapping):
        return {name: wrap_policy(policy) for name, policy in policies.items()}
    if isinstance(policies, _BUILT_IN_TYPES) or callable(policies) or not isinstance(policies, Iterable):
        policies = [policies]
    return [wrap_policy(policy) for policy in policies]


@dataclass(frozen=True, eq=False)
class CallbackPolicy(Policy):
    """Calls `policy_function` at every decision, with the observation and mask of the environment `config`."""

    kind = "own"
    config: EnvironmentConfig
    policy_function: PolicyFunction

    @property
    def can_be_saved(self) -> bool:
        return False

    def run_steps(self, state: EngineState, stop_position: int = -1) -> int:
        config, observer, action = self.config, self.config.graph_observer, NO_ACTION
        while (status := step_engine(state, action)) == ACTION_REQUIRED:
            if state.epoch.cursor == stop_position:
                return PAUSED
            vector = np.empty(len(config.observation_names), np.float32)
            mask = np.empty(config.action_count, bool)
            write_observation_and_mask(state, config.observation_layout, vector, mask)
            observation = observer.build_observation(state, vector) if observer else vector
            output = self.policy_function(observation, mask)
            try:
                action = config.validate_action(output)
            except InputError as error:
                raise InputError(f"the policy {get_display_name(self.policy_function)}: {error}") from None
            report_progress()
        return status


class FunctionAlgorithm(Algorithm):
    """A user's function `(observation, mask) -> action`, which needs no training."""

    agent: InstanceOf[Agent] = Field(exclude=True)
    config: InstanceOf[EnvironmentConfig] = Field(exclude=True)

    @property
    def runs_user_code(self) -> bool:
        return True

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        return TrainingResult(CallbackPolicy(self.config.action_spec, self.config, self.agent.policy))


class TrainerAlgorithm(FunctionAlgorithm):
    """A user's object whose `train(env, seed)` returns a function `(observation, mask) -> action`."""

    is_learning = True

    def validate_scenario(self, scenario: Scenario) -> None:
        require_training_data(scenario)

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        seed = int(training.create_rng(RandomStreamId.EXPLORING).integers(2**31))
        env: Any = gymnasium.make(ENVIRONMENT_ID, scenario=scenario, **self.agent._get_environment_options())
        env.reset(seed=seed)  # in case the trainer does not seed it
        env.action_space.seed(seed)
        if not callable(function := self.agent.policy.train(env, seed)):
            raise InputError(
                f"{get_display_name(self.agent.policy)}.train returned {function!r:.60}; "
                "return a function from observation and mask to an action"
            )
        return TrainingResult(CallbackPolicy(self.config.action_spec, self.config, function), env.steps_taken)


def _select_algorithm_type(policy: Any) -> type[FunctionAlgorithm]:
    """Test the signature of `policy.train`, because a PyTorch module is a function with a `train(mode)`."""
    try:
        inspect.signature(policy.train).bind("env", "seed")
    except AttributeError, TypeError, ValueError:
        if callable(policy):
            return FunctionAlgorithm
        raise InputError(
            f"{policy!r:.60} is not a policy; pass a name, a saved file, a function of observation and mask, "
            "or an object with train(env, seed)"
        ) from None
    return TrainerAlgorithm
