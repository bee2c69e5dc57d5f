"""The training loop of the reinforcement-learning algorithms, with the evaluation and selection of checkpoints."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from operator import itemgetter
from typing import Annotated, Literal, Protocol, runtime_checkable

import numpy as np
from pydantic import Field, StrictBool

from sliceward.algorithms.base import Algorithm, Checkpoint, TrainingContext, TrainingResult
from sliceward.algorithms.samplers import create_sampler
from sliceward.algorithms.window_actions import build_window_weights
from sliceward.engine.actions import ActionSpec, DecisionType
from sliceward.engine.engine import Actor
from sliceward.engine.stepping import PAUSED
from sliceward.engine.training import TrainingEnvironment, require_training_data
from sliceward.engine.workload.streams import RandomStreamId, estimate_request_budget
from sliceward.errors import InputError
from sliceward.policies.base import Policy
from sliceward.policies.constant import ConstantPolicy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.spec import Count
from sliceward.solvers.exact import evaluate_policy_exactly
from sliceward.solvers.mdp import find_inexact_reason

NO_STEP_LIMIT = -1  # an agent without a step limit is being evaluated online
ONLINE_EPSILON = 0.01  # the maximum exploration rate of such an agent
_DEFAULT_CHECKPOINT_COUNT = 9
# The sample that evaluates a checkpoint is limited in estimated run time, and in requests.
_SAMPLE_SECONDS, _MAX_POOL_SAMPLE_SIZE, _MAX_NETWORK_SAMPLE_SIZE = 0.1, 100_000, 20_000


class LearningAgent(Actor, Protocol):
    """The mutable state of a `Learner`. It learns in `run_steps`."""

    @property
    def step_count(self) -> int: ...

    def set_step_limit(self, step_limit: int, /) -> None:
        """Make `run_steps` return PAUSED when `step_count` reaches `step_limit`, which may be NO_STEP_LIMIT."""

    def end_episode(self) -> None:
        """Discard the pending transition, since the next state does not result from the last action."""

    def get_policy(self) -> Policy:
        """Return a snapshot of the learned policy, without exploration."""


@runtime_checkable
class CalibratedAgent(Protocol):
    """An agent whose last checkpoint is the best of its policy and some variants of it."""

    def list_policy_variants(self) -> Sequence[Policy]: ...


class Learner(Algorithm):
    """A reinforcement-learning algorithm. A step decides one request, or one window by a row of class weights."""

    is_learning = True

    steps: Count | None = None
    """The number of training steps; by default, `choose_default_steps`."""
    episode: Annotated[Count, Field(ge=1)] | None = None
    """The episode length, in steps, after which all slices are released; by default, unlimited."""
    checkpoints: Annotated[tuple[Count, ...], Field(max_length=1000)] | None = None
    """The steps at which the policy is evaluated, besides the last; by default, evenly spaced from 0."""
    judge: Literal["simulation", "exact"] = "simulation"
    """The evaluation method for checkpoints."""
    keep_best: StrictBool = True
    """Whether the result is the best checkpoint after step 0, instead of the last."""

    def choose_default_steps(self, scenario: Scenario) -> int:
        return 20_000

    def create_agent(self, scenario: Scenario, training: TrainingContext, steps: int) -> LearningAgent:
        """Return an untrained agent whose schedules span `steps` steps."""
        raise NotImplementedError

    def is_evaluated_online(self, online: bool) -> bool:
        return online

    def validate_scenario(self, scenario: Scenario) -> None:
        require_training_data(scenario)
        if self.judge == "exact" and (reason := find_inexact_reason(scenario)):
            raise InputError(f'judge = "exact" does not apply, as {reason}')

    def build_action_spec(self, scenario: Scenario) -> ActionSpec:
        return replace(super().build_action_spec(scenario), weights=build_window_weights(scenario))

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        steps = training.resolve_steps(self.steps, self.choose_default_steps(scenario))
        agent = self.create_agent(scenario, training, steps)
        spec, evaluate_policy = agent.action_spec, self._create_evaluator(scenario, training)
        env = TrainingEnvironment(scenario, spec, training.create_rng(RandomStreamId.TRAINING))
        evenly_spaced = np.linspace(0, steps, _DEFAULT_CHECKPOINT_COUNT).astype(int).tolist()
        checkpoints = evenly_spaced if self.checkpoints is None else self.checkpoints
        best_policy: Policy = ConstantPolicy(spec, spec.default_action)  # the untrained policy, of step 0
        curve, seconds, best_rate, note = list[Checkpoint](), 0.0, -np.inf, None
        for step in sorted({steps, *(step for step in checkpoints if step < steps)}):
            start_time = time.perf_counter()
            self._train_until(agent, env, step, steps)
            seconds += time.perf_counter() - start_time
            candidates = [agent.get_policy() if step else best_policy]
            if 0 < step == steps and self.keep_best and isinstance(agent, CalibratedAgent):
                candidates += agent.list_policy_variants()
            profit_rate, policy = max(((evaluate_policy(p), p) for p in candidates), key=itemgetter(0))
            curve.append(Checkpoint(step, seconds, profit_rate))
            if step and (not self.keep_best or profit_rate >= best_rate):
                best_policy, best_rate = policy, profit_rate
        agent.set_step_limit(NO_STEP_LIMIT)
        agent.end_episode()
        if steps and curve[0].steps == 0 and best_rate < curve[0].profit_rate:
            baseline = "greedy" if spec.decision_type == DecisionType.REQUEST else "priority"
            note = f"learned a policy that earned less at its checkpoint than its untrained one, which is {baseline}"
        return TrainingResult(best_policy, steps, agent, tuple(curve), note)

    def _train_until(self, agent: LearningAgent, env: TrainingEnvironment, stop: int, total: int) -> None:
        """Train until the agent's step count is `stop`, and report it as a fraction of `total`."""
        episode_length = self.episode or stop + 1
        while agent.step_count < stop:
            episode_end = (agent.step_count // episode_length + 1) * episode_length
            agent.set_step_limit(min(stop, episode_end))
            while env.engine.run_actor(agent) != PAUSED:
                if env.load_next_batch():
                    agent.end_episode()
                report_progress(agent.step_count / total)
            if agent.step_count == episode_end:  # a truncation: the agent has bootstrapped across it
                env.engine.release_all_slices()
                agent.end_episode()

    def _create_evaluator(self, scenario: Scenario, training: TrainingContext) -> Callable[[Policy], float]:
        """Return a function from a policy to its profit rate. All its simulations use one sample of requests."""
        max_size = _MAX_POOL_SAMPLE_SIZE if scenario.network.is_pool else _MAX_NETWORK_SAMPLE_SIZE
        size = min(estimate_request_budget(scenario, _SAMPLE_SECONDS), max_size)
        rng = training.create_rng(RandomStreamId.TUNING)
        get_sample = cache(lambda: create_sampler(scenario).draw_sample(rng, size))

        def evaluate_policy(policy: Policy) -> float:
            if self.judge == "exact":
                # A partly trained policy can induce a nearly decomposable chain, on which the solver fails.
                with suppress(ArithmeticError):
                    return evaluate_policy_exactly(scenario, policy).value
            return get_sample().simulate_policy(policy).profit_rate

        return evaluate_policy
