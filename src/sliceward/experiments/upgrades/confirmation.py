"""The simulation of upgrades, each paired with the unchanged scenario on the same requests."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from sliceward.experiments.comparison import Comparison
from sliceward.experiments.evaluation_plan import shorten_plan
from sliceward.experiments.executor import Task
from sliceward.experiments.locations import describe_resource
from sliceward.experiments.replication import ReplicationResult, run_replication
from sliceward.experiments.results import Results
from sliceward.experiments.scores import build_score
from sliceward.experiments.statistics import Estimate, estimate_paired_difference
from sliceward.experiments.upgrades.overrides import get_capacity_key
from sliceward.experiments.upgrades.policies import select_policy
from sliceward.experiments.upgrades.upgrade import Upgrade, add_capacity

type TaskKey = tuple[int, int]  # the index of an upgrade, or `_BASE`, and that of a replication
_BASE = -1
_REQUEST_FRACTION = 0.25  # of a scored replication; a paired difference needs fewer requests than a total
_MIN_REPLICATION_COUNT = 3


class Confirmation:
    """Simulates the first `count` of `upgrades` under the best policy of `results`, without training it again."""

    def __init__(
        self, comparison: Comparison, results: Results, upgrades: Sequence[Upgrade], count: int
    ) -> None:
        self.scenario, self.options, self.upgrades = comparison.scenario, comparison.options, upgrades
        self.policy_name, self.algorithm = select_policy(comparison, results)
        self.plan = shorten_plan(self.scenario, comparison.stationary_plan, _REQUEST_FRACTION)
        self.simulated_count = min(count, len(upgrades)) if self.plan.method else 0
        replication_count = max(comparison.replication_count, _MIN_REPLICATION_COUNT)
        self.replications = range(replication_count if comparison.has_random_input else 1)

    def build_tasks(self) -> dict[TaskKey, Task]:
        base, tasks = self.scenario, dict[TaskKey, Task]()
        for index in (_BASE, *range(self.simulated_count)) if self.simulated_count else ():
            scenario = base if index == _BASE else add_capacity(base, self.upgrades[index].increase)
            arguments = scenario, self.algorithm, self.options, self.plan
            for replication in self.replications:
                tasks[index, replication] = partial(run_replication, *arguments, replication, None)
        return tasks

    def describe_upgrades(self, task_results: Mapping[TaskKey, ReplicationResult]) -> list[dict[str, Any]]:
        """Return `upgrades` of results.json: confirmed, other simulated, and the rest, each by descending gain."""

        def estimate_profit_rate(index: int) -> Any:
            runs = [task_results[index, replication] for replication in self.replications]
            return build_score(self.scenario, runs, None)["profit_rate"]

        simulated = [
            self._describe_upgrade(
                upgrade, estimate_paired_difference(estimate_profit_rate(index), estimate_profit_rate(_BASE))
            )
            for index, upgrade in enumerate(self.upgrades[: self.simulated_count])
        ]
        simulated.sort(key=lambda entry: (not entry["confirmed"], -(entry["gain"]["mean"] or 0)))
        return simulated + [
            self._describe_upgrade(upgrade, None) for upgrade in self.upgrades[len(simulated) :]
        ]

    def _describe_upgrade(self, upgrade: Upgrade, gain: Estimate | None) -> dict[str, Any]:
        network, upgraded = self.scenario.network, add_capacity(self.scenario, upgrade.increase).network
        capacities = [
            (index, describe_resource(upgraded, index)["capacity"]) for index in upgrade.resource_indices
        ]
        return {
            "increases": [
                describe_resource(network, index) | {"upgraded": capacity} for index, capacity in capacities
            ],
            "set": {get_capacity_key(self.scenario, index): capacity for index, capacity in capacities},
            "estimated_gain": upgrade.estimated_gain,
            "policy": gain and self.policy_name,
            "gain": gain,
            "confirmed": gain is not None and (gain["low"] or 0) > 0,
        }
