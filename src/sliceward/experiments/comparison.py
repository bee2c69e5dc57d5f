"""The tasks that compare policies on one scenario. `scores` aggregates their results."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from sliceward.algorithms.base import Algorithm
from sliceward.algorithms.baselines import Greedy, Optimal
from sliceward.errors import InputError
from sliceward.experiments.as_logged import AS_LOGGED, has_logged_decisions, replay_decisions
from sliceward.experiments.description import list_feasibility_warnings
from sliceward.experiments.evaluation_plan import describe_unscored_outages, plan_evaluation
from sliceward.experiments.executor import LocalTask, Task
from sliceward.experiments.options import RunOptions
from sliceward.experiments.replication import run_replication
from sliceward.progress import use_progress_range
from sliceward.scenario import Scenario
from sliceward.solvers.bounds import Bound, compute_tightest_bound
from sliceward.solvers.mdp import MAX_FAST_MDP_SIZE, MAX_MDP_SIZE

type TaskKey = tuple[str, int]  # a policy's name and a replication's index
BOUND_TASK = ("", 0)
USER_CODE_TASK = ("", 1)  # all replications that run a user's code; its result is a dictionary by TaskKey
GREEDY_TASK = ("greedy", 0)  # runs on every trace, to detect one without rejections
_DEFAULT_REPLICATION_COUNT = 5
_MIN_PERIOD_COVERAGE = 0.99  # below this fraction of a period of the arrival rates, the results get a note


class Comparison:
    """Resolves the defaults in `options`, and plans the evaluation of each of the named `algorithms`."""

    def __init__(self, scenario: Scenario, algorithms: Mapping[str, Algorithm], options: RunOptions) -> None:
        if AS_LOGGED in algorithms:
            raise InputError(
                f"the name {AS_LOGGED!r} is reserved for a log's own decisions; rename the policy"
            )
        get_plan = cache(partial(plan_evaluation, scenario, options.requests))
        self.plans = {
            name: get_plan(algorithm.runs_user_code or algorithm.is_evaluated_online(options.online))
            for name, algorithm in algorithms.items()
        }
        self.stationary_plan = get_plan(False)
        request_count = min(plan.request_count for plan in self.plans.values())
        self.has_random_input = not scenario.trace or bool(scenario.failure_processes)
        is_random = self.has_random_input or any(algorithm.is_learning for algorithm in algorithms.values())
        self.replication_count = options.replications or (_DEFAULT_REPLICATION_COUNT if is_random else 1)
        resolved = {"replications": self.replication_count, "requests": request_count}
        self.options = options.model_copy(update=resolved)
        if trace := scenario.trace:
            scenario = replace(scenario, trace=trace.select_first_rows(trace.training_count + request_count))
        self.scenario, self.algorithms = scenario, algorithms

    def build_tasks(self, log_directory: Path | None = None) -> dict[TaskKey, Task]:
        """Return the tasks, longest first for load balance. Replication 0 logs its decisions in `log_directory`."""
        scenario, options, user_tasks = self.scenario, self.options, dict[TaskKey, Task]()
        tasks: dict[TaskKey, Task] = {BOUND_TASK: self._compute_bound_and_notes}
        for name, algorithm in sorted(self.algorithms.items(), key=lambda entry: not entry[1].is_learning):
            for index in dict.fromkeys(self.list_replications(name)):
                log_path = log_directory / f"{name}.jsonl" if log_directory and index == 0 else None
                task = partial(
                    run_replication, scenario, algorithm, options, self.plans[name], index, log_path
                )
                # A cluster's workers may have no access to `log_path`.
                group = user_tasks if algorithm.runs_user_code else tasks
                group[name, index] = LocalTask(task) if log_path else task
        if scenario.trace and GREEDY_TASK not in tasks | user_tasks:
            plan = self.stationary_plan
            tasks[GREEDY_TASK] = partial(run_replication, scenario, Greedy(), options, plan, 0, None)
        for index in self.list_replications(AS_LOGGED) if has_logged_decisions(scenario) else ():
            tasks[AS_LOGGED, index] = partial(replay_decisions, scenario, options.seed, index)
        if user_tasks:
            return {USER_CODE_TASK: LocalTask(partial(_run_serially, user_tasks), is_serial=True), **tasks}
        return tasks

    def list_replications(self, name: str) -> list[int]:
        """Return the index of the task for each replication. Those with nothing random are identical."""
        if self.has_random_input or (name != AS_LOGGED and self.algorithms[name].is_learning):
            return list(range(self.replication_count))
        return [0] * self.replication_count

    def _compute_bound_and_notes(self) -> tuple[Bound | None, list[str]]:
        scenario, notes = self.scenario, list_feasibility_warnings(self.scenario)
        min_count = scenario.period and _MIN_PERIOD_COVERAGE * scenario.period * scenario.mean_rates.sum()
        counts = [plan.request_count for plan in self.plans.values() if plan.method == "simulation"]
        if any(count < min_count for count in counts):
            notes += [
                "The scored requests cover less than one period of the rates; the bound is for a whole one."
            ]
        notes += describe_unscored_outages(scenario, min(counts)) if counts else []
        solves_mdp = any(isinstance(algorithm, Optimal) for algorithm in self.algorithms.values())
        try:
            return compute_tightest_bound(scenario, MAX_MDP_SIZE if solves_mdp else MAX_FAST_MDP_SIZE), notes
        except ArithmeticError as error:
            return None, [*notes, f"There is no bound: {error}."]


def _run_serially(tasks: Mapping[TaskKey, Task]) -> dict[TaskKey, Any]:
    """Run `tasks` in order, so that a user's mutable state and global seeds do not depend on `workers`."""
    results = {}
    for index, (key, task) in enumerate(tasks.items()):
        with use_progress_range(index / len(tasks), (index + 1) / len(tasks)):
            results[key] = task()
    return results
