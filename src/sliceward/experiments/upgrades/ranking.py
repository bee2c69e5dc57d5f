"""A run's last stage: find upgrades, and then simulate the best of them."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any

from pydantic import Field

from sliceward.experiments.comparison import Comparison
from sliceward.experiments.executor import Executor, ProgressFunction
from sliceward.experiments.results import Results
from sliceward.experiments.upgrades.candidates import MAX_UPGRADE_COUNT, find_upgrades
from sliceward.experiments.upgrades.confirmation import Confirmation
from sliceward.scenario.spec import Count, Spec
from sliceward.solvers.bottleneck import Bottleneck

DEFAULT_SIMULATED_COUNT = 5


class UpgradeOptions(Spec):
    upgrades: Annotated[Count, Field(le=MAX_UPGRADE_COUNT)]  # the number to simulate


def rank_upgrades(
    comparison: Comparison,
    results: Results,
    bottlenecks: Sequence[Bottleneck],
    simulated_count: int,
    executor: Executor,
    progress: ProgressFunction | None,
) -> list[dict[str, Any]]:
    """Return `upgrades` of results.json, for the `results` of `comparison`."""
    (upgrades,) = executor.run_tasks(
        {"search": partial(find_upgrades, comparison.scenario, bottlenecks)}, None
    ).values()
    confirmation = Confirmation(comparison, results, upgrades, simulated_count)
    return confirmation.describe_upgrades(executor.run_tasks(confirmation.build_tasks(), progress))
