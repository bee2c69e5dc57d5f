"""`adaptive`: the planner on rates and durations that it estimates online."""

import math
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from pydantic import StrictBool

from sliceward.algorithms.base import TrainingContext, TrainingResult
from sliceward.algorithms.planning import replanning
from sliceward.algorithms.planning.empirical_replanning import EmpiricalReplanner
from sliceward.algorithms.planning.planner import Planner
from sliceward.algorithms.samplers import remove_outages
from sliceward.arrays import FloatMatrix
from sliceward.engine.batch import ADMITTED, get_batch_requests
from sliceward.engine.lifecycle import advance_clock
from sliceward.engine.state import EngineState
from sliceward.engine.statistics import Statistics
from sliceward.engine.stepping import PAUSED
from sliceward.engine.training import TrainingEnvironment
from sliceward.engine.workload.streams import RandomStreamId
from sliceward.policies.base import Policy
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests
from sliceward.scenario.spec import Count, Positive

_DEFAULT_STEPS, _MAX_DEFAULT_STEPS = 20_000, 1_000_000


class Adaptive(Planner):
    """The planner on estimated rates and durations, which plans again when they change."""

    steps: Count | None = None
    """The number of requests observed in training; by default, a trace's training part, or whole periods."""
    budget: Positive = 0.5
    frozen: StrictBool = False
    """Whether the plan from the end of training stays in force, instead of being updated online."""

    def is_evaluated_online(self, online: bool) -> bool:
        return not self.frozen

    def train(self, scenario: Scenario, training: TrainingContext) -> TrainingResult:
        """Observe requests under `greedy`, which reveals the durations of every class, and then plan."""
        trace_size = len(scenario.training_trace or ()) if scenario.trace else None
        steps = training.resolve_steps(self.steps, trace_size, _choose_default_steps(scenario))
        steps = steps if trace_size is None else min(steps, trace_size)
        agent = AdaptiveAgent(self, scenario, training.create_rng(RandomStreamId.TUNING))
        if steps:
            rng = training.create_rng(RandomStreamId.TRAINING)
            agent.observe_requests(
                TrainingEnvironment(remove_outages(scenario), agent.action_spec, rng), steps
            )
        return TrainingResult(agent.get_policy(), steps, agent)


def _choose_default_steps(scenario: Scenario) -> int:
    """Round up to whole periods, since estimates from part of a period are biased."""
    per_period = scenario.period * float(scenario.mean_rates.sum()) or 1.0
    return min(round(math.ceil(_DEFAULT_STEPS / per_period) * per_period), _MAX_DEFAULT_STEPS)


class _BlockStart(NamedTuple):
    statistics: Statistics  # the engine replaces this object when it resets its statistics
    now: float
    totals: FloatMatrix  # running times, then ended counts, by class


class AdaptiveAgent:
    """Runs the active policy. After each block of decisions it updates its estimates, and may switch policy."""

    def __init__(self, settings: Adaptive, scenario: Scenario, rng: np.random.Generator) -> None:
        self.action_spec, self.block_count = settings.build_action_spec(scenario), 0
        is_empirical = scenario.trace or scenario.has_reservations
        replanner_type = EmpiricalReplanner if is_empirical else replanning.ParametricReplanner
        self._replanner = replanner_type(settings, scenario, rng)
        # Both ends are decision counts. `_training_end` is 0 outside of `observe_requests`.
        self._decision_count = self._block_end = self._training_end = 0
        self._block_start: _BlockStart | None = None
        self._block_requests: list[Requests] = []

    def get_policy(self) -> Policy:
        return self._replanner.policy

    def set_planning_executor(self, executor: Executor) -> None:
        """Compute later plans in `executor`, concurrently with decisions. The decisions stay the same."""
        self._replanner.submit_task = lambda task: executor.submit(task).result

    def observe_requests(self, env: TrainingEnvironment, steps: int) -> None:
        """Decide `steps` requests of `env` without replanning, and then plan once."""
        self._training_end = steps
        while self._decision_count < steps:
            env.load_next_batch()
            env.engine.run_actor(self)
            report_progress(None)
        self._close_block(env.engine.state)
        self._replanner.finish_training()
        self._training_end, self._block_start = 0, None

    def run_steps(self, state: EngineState) -> int:
        if self._block_start is None or self._block_start.statistics is not state.statistics:
            self._block_start, self._block_end, self._block_requests = None, self._decision_count, []
        while True:
            epoch, start = state.epoch, state.epoch.cursor
            status = self.get_policy().run_steps(state, start + self._block_end - self._decision_count)
            self._decision_count += epoch.cursor - start
            self._block_requests.append(get_batch_requests(state.batch)[start : epoch.cursor])
            if status != PAUSED:
                return status
            if epoch.cursor > epoch.start:  # a block must not split a window
                self._block_end += epoch.end - epoch.cursor
            elif 0 < self._training_end <= self._decision_count:
                return PAUSED
            else:
                if self._close_block(state) and not self._training_end:
                    self._replanner.update_policy()
                block_end = self._decision_count + self._replanner.choose_block_size(state.slices.count)
                self._block_end = min(block_end, self._training_end or block_end)

    def _close_block(self, state: EngineState) -> bool:
        """Pass the current block to the replanner and start the next. Return False if there was none to pass."""
        advance_clock(state, state.now)
        statistics, ticks_per_unit, start = state.statistics, state.config.ticks_per_unit, self._block_start
        ended_counts = statistics.outcomes[:, ADMITTED] - state.slices.active_counts
        if state.has_schedule:  # a slice that the operator ended is censored, like a running one
            ended_counts -= state.schedule.reserved_counts + statistics.preempted + statistics.dropped
        totals = np.array([statistics.running_time / ticks_per_unit, ended_counts])
        parts, self._block_requests = [part for part in self._block_requests if len(part)], []
        self._block_start = _BlockStart(statistics, state.now, totals)
        if not start or not parts:
            return False
        elapsed = (state.now - start.now) / ticks_per_unit
        self._replanner.add_block(replanning.ObservationBlock(parts, elapsed, *(totals - start.totals)))
        self.block_count += 1
        return True

    def get_state(self) -> replanning.EstimatorState:
        """Return the estimators' state as plain arrays, for `set_state`."""
        return self._replanner.get_state()

    def set_state(self, state: replanning.EstimatorState) -> None:
        """Restore the estimators and plan from them. A `state` for another kind of scenario is ignored."""
        self._replanner.set_state(state)
