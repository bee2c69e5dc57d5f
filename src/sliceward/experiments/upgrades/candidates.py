"""The upgrades with the highest estimated gain."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.experiments.upgrades.programs import UpgradeProgram, create_upgrade_program
from sliceward.experiments.upgrades.upgrade import Upgrade, choose_increases
from sliceward.scenario import Scenario
from sliceward.solvers.bottleneck import Bottleneck

MAX_UPGRADE_COUNT = 8
_MAX_ADDED_RESOURCES = 3


def find_upgrades(scenario: Scenario, bottlenecks: Sequence[Bottleneck]) -> list[Upgrade]:
    """Return an upgrade for each of the most valuable `bottlenecks` or joint groups, by descending gain."""
    if not bottlenecks:
        return []
    program, increases = create_upgrade_program(scenario), choose_increases(scenario)
    groups, linear_gains = defaultdict(list), {}
    for index, value, joint_group, joint_value in bottlenecks:
        key = (index, None) if joint_group is None else (None, joint_group)
        groups[key].append(index)
        linear_gains[key] = max(value, joint_value) * increases[index]
    keys = sorted(groups, key=lambda key: -linear_gains[key])[:MAX_UPGRADE_COUNT]
    upgrades = (_extend_group(program, increases, groups[key], linear_gains[key]) for key in keys)
    distinct = {upgrade.resource_indices: upgrade for upgrade in upgrades if upgrade.estimated_gain > 0}
    return sorted(distinct.values(), key=lambda upgrade: -upgrade.estimated_gain)


def _extend_group(
    program: UpgradeProgram, increases: FloatVector, group: list[int], linear_gain: float
) -> Upgrade:
    """Return the upgrade of `group`, with the resources that run out next if they raise the gain per resource.

    `linear_gain` would be the gain if the first unit's value held throughout, so only one under half of it can double.
    """
    upgrades = list[Upgrade]()
    while True:
        increase = np.where(np.isin(np.arange(len(increases)), group), increases, 0)
        # Rounded, so that equal resources keep the network's order.
        upgrades.append(Upgrade(increase, float(f"{program.compute_gain(increase):.6g}")))
        if upgrades[-1].estimated_gain >= linear_gain / 2 or len(upgrades) > _MAX_ADDED_RESOURCES:
            break
        rise = program.compute_price_changes(increase) * (increases - increase)
        if rise.max() <= 0:
            break
        group = [*group, int(rise.argmax())]
    return max(upgrades, key=lambda upgrade: upgrade.estimated_gain / len(upgrade.resource_indices))
