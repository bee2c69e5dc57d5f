"""A comparison at every point of a grid. All points have the same seed, so their replications are paired."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from sliceward.algorithms.base import Algorithm
from sliceward.algorithms.registry import AlgorithmLike, list_default_algorithms, resolve_algorithms
from sliceward.errors import InputError, suggest_name
from sliceward.experiments.comparison import Comparison, TaskKey
from sliceward.experiments.executor import Executor, ProgressFunction, Task
from sliceward.experiments.fingerprint import compute_code_version, compute_fingerprint
from sliceward.experiments.grid import GridPoint, format_grid_point, list_varied_policies
from sliceward.experiments.options import RunOptions
from sliceward.experiments.scores import build_results
from sliceward.experiments.sweep_results import ResultCache, SweepResults
from sliceward.experiments.variants import ScenarioVariants
from sliceward.scenario import Scenario

type PolicyArguments = Iterable[AlgorithmLike] | Mapping[str, AlgorithmLike] | None
_logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _RunningPoint:
    index: int
    comparison: Comparison
    task_count: int
    task_results: dict[TaskKey, Any] = field(default_factory=dict)


def _reject_ineffective_keys(scenario: Scenario, point: GridPoint) -> None:
    """Reject keys that cannot change the results: a typo would otherwise look like a change without benefit."""
    network, tiers = scenario.network, scenario.spec.network.tiers if scenario.spec.network else {}
    for key in point:
        match key.split("."):
            case ["pool" | "network", *_, name] if name in (hints := scenario.unused_resource_hints):
                raise InputError(f"no request asks for the resource {name!r}; {hints[name]}")
            case ["network", "tiers", name, *_] if name in tiers and name not in network.tiers:
                if tiers[name].count is None and tiers[name].nodes is None:
                    raise InputError(f"no node is in the tier {name!r}; {suggest_name(name, network.tiers)}")
            case ["slices", _, "arrival_rate", *_] if scenario.trace:
                raise InputError("a trace has its own arrivals; to vary rates, sweep the output of `fit`")
            case ["slices", _, "lead_time", *_] if scenario.trace:
                raise InputError("a trace has its own starts; to vary lead times, sweep the output of `fit`")


class Sweep:
    """The constructor validates every point of `grid`, and raises an InputError for the first invalid one."""

    def __init__(
        self, scenario: Scenario, grid: Sequence[GridPoint], policies: PolicyArguments, options: RunOptions
    ) -> None:
        self.name, self.grid, self.options = scenario.name, grid, options
        self._variants, self._policies = ScenarioVariants(scenario), policies
        self._varied_policies, self._nonce = list_varied_policies(grid[0]), uuid4().hex
        if isinstance(policies, list) and all(isinstance(policy, str) for policy in policies):
            for name in set(self._varied_policies).difference(policies):
                raise InputError(f"policies.{name} is varied, but {name} is not among the policies to run")
        self._keys = [self._compute_cache_key(*self._resolve_point(point)) for point in grid]
        self.identity = compute_fingerprint(grid, self._keys)

    def run_grid(
        self, cache: ResultCache, executor: Executor, progress: ProgressFunction | None
    ) -> SweepResults:
        """Run the grid points that are not in `cache`, and save each when it completes."""
        keys, errors, running = list(self._keys), dict[int, str](), set[_RunningPoint]()
        missing_indices = [index for index, key in enumerate(keys) if not cache.load_results(key)]
        completed_count = reused_count = len(keys) - len(missing_indices)

        def record_failure(index: int, error: BaseException) -> None:
            errors[index] = (
                str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            )
            _logger.warning("Failed at %s: %s", format_grid_point(self.grid[index]), errors[index])

        def generate_tasks() -> Iterator[tuple[tuple[_RunningPoint, TaskKey], Task]]:
            for index in missing_indices:
                try:
                    scenario, algorithms = self._resolve_point(self.grid[index])
                except InputError as error:
                    record_failure(index, error)
                    continue
                # An input file may have changed since the constructor read it.
                keys[index] = self._compute_cache_key(scenario, algorithms)
                comparison = Comparison(scenario, algorithms, self.options)
                tasks = comparison.build_tasks()
                running.add(point := _RunningPoint(index, comparison, len(tasks)))
                yield from (((point, key), task) for key, task in tasks.items() if point in running)

        def update_progress() -> None:
            if progress:
                fractions = executor.task_progress.copy().items()
                total = sum(
                    fraction / point.task_count for (point, _), fraction in fractions if point in running
                )
                total += sum(len(point.task_results) / point.task_count for point in running)
                progress((completed_count + len(errors) + total) / len(keys))

        for (point, key), future in executor.iterate_completed(generate_tasks(), update_progress):
            if point not in running:
                continue
            try:
                point.task_results[key] = future.result()
                if len(point.task_results) < point.task_count:
                    continue
                results = build_results(point.comparison, point.task_results).data
            except Exception as error:
                record_failure(point.index, error)
            else:
                cache.save_results(keys[point.index], results)
                completed_count += 1
            running.remove(point)
        return SweepResults(self.name, self.grid, keys, cache, dict(sorted(errors.items())), reused_count)

    def _resolve_point(self, point: GridPoint) -> tuple[Scenario, dict[str, Algorithm]]:
        try:
            scenario, policies = self._variants(point), self._policies
            _reject_ineffective_keys(scenario, point)
            if policies is None:
                policies = [*list_default_algorithms(scenario), *self._varied_policies]
            return scenario, resolve_algorithms(scenario, policies)
        except InputError as error:
            raise InputError(f"with {format_grid_point(point)}: {error}") from None

    def _compute_cache_key(self, scenario: Scenario, algorithms: Mapping[str, Algorithm]) -> str:
        # A change in a user's code is undetectable, so the nonce prevents the reuse of its results.
        hashable = {
            name: self._nonce if value.runs_user_code else value for name, value in algorithms.items()
        }
        inputs = scenario.spec, scenario.network, scenario.trace, hashable, self.options
        return compute_fingerprint(compute_code_version(), *inputs)
