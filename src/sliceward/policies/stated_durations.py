"""The opportunity cost of a stated duration, from that of a hidden exponential one.

With mean duration D, the latter is the integral of exp(-t / D) p(t), where p(t) is the expected price per time unit
of the slice's capacity at time t from now. A stated duration pays the integral of p over its own interval instead.
The model of p relaxes exponentially to its long-run mean, and is never negative:

    p(t) = max(mean_cost / D + a exp(-t / relaxation_time), 0)

The state's cost determines a. So the mean cost over exponential durations is the state's cost.
"""

import math
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntMatrix
from sliceward.engine.accounting import compute_class_profits
from sliceward.jit.decorators import jit_entry_point, shared_kernel
from sliceward.policies.state_table import ABSENT, StateHashTable, build_hash_table, find_row
from sliceward.scenario import Scenario

_MIN_COST_RATIO, _TINY = 1e-6, 1e-300  # a lower cost than this share of the mean is a rounding error
_MAX_EVENTS, _MAX_WORK = 100_000, 2e7  # per class; and events x classes over all classes
_MAX_DURATION_RATIO = 8  # slower classes are simulated faster at the same load, so that the chain mixes


class CostProcess(NamedTuple):
    """By class: how the opportunity cost of a slice varies while it runs."""

    mean_costs: FloatVector
    relaxation_times: FloatVector


@shared_kernel
def integrate_price(
    cost: float, mean_cost: float, mean_duration: float, relaxation_time: float, time: float
) -> float:
    """Return the integral of p from 0 to `time`, in a state whose opportunity cost is `cost`."""
    factor, cost = 1 + relaxation_time / mean_duration, max(cost, _MIN_COST_RATIO * mean_cost, _TINY)
    # Below the cost at which p(0) = 0, p stays 0 for a while.
    delayed_cost = max(cost, mean_cost / factor)
    time = max(time - mean_duration * math.log(delayed_cost / cost), 0.0)
    transient = (delayed_cost - mean_cost) * factor * -math.expm1(-time / relaxation_time)
    return max(mean_cost * time / mean_duration + transient, 0.0)


def estimate_cost_process(scenario: Scenario, active_counts: IntMatrix, costs: FloatMatrix) -> CostProcess:
    """Simulate the pool under the table `costs`, once for each class with one permanent slice of it.

    The relaxation time is the variance of that slice's cost, divided by half the rate of its squared changes.
    """
    durations, class_count = scenario.mean_durations, len(scenario.classes)
    speed = np.maximum(durations / durations.min() / _MAX_DURATION_RATIO, 1)
    profit = compute_class_profits(scenario) + scenario.rejection_penalties
    classes = np.array(
        [scenario.mean_rates, 1 / durations, np.where(scenario.always_admit, np.inf, profit), speed]
    )
    table, rng = build_hash_table(active_counts, 0), np.random.default_rng(0)
    event_count = int(min(_MAX_EVENTS, _MAX_WORK / class_count**2))
    moments = [_simulate_costs(table, costs, classes, c, event_count, rng) for c in range(class_count)]
    mean, square, change_rate = np.transpose(moments)
    relaxation_times = np.divide(
        2 * (square - mean**2), change_rate, out=durations.copy(), where=change_rate > 0
    )
    return CostProcess(np.maximum(mean, 0), np.maximum(relaxation_times, _MIN_COST_RATIO * durations))


@jit_entry_point
def _simulate_costs(
    table: StateHashTable,
    costs: FloatMatrix,
    classes: FloatMatrix,
    tagged: int,
    event_count: int,
    rng: np.random.Generator,
) -> tuple[float, float, float]:
    """Return the time averages of class `tagged`'s cost, of its square, and of its squared changes per time unit.

    `classes` has rows of arrival rates, service rates, profits and speeds.
    """
    arrival_rate, service_rate, profit, speed = classes[0], classes[1], classes[2], classes[3]
    class_count = len(speed)
    key, rates = np.zeros(class_count, np.int64), np.zeros(2 * class_count)
    key[tagged] = 1
    permanent_count = int(find_row(table, key) != ABSENT)  # 0 if the class is in no state
    key[tagged] = permanent_count
    row, cost, total_time, total, total_square, total_change = find_row(table, key), 0.0, 0.0, 0.0, 0.0, 0.0
    changed = 0
    for event in range(event_count if row != ABSENT else 0):
        total_rate = 0.0
        for c in range(class_count):
            rates[c] = arrival_rate[c] * speed[c] * (profit[c] >= costs[row, c])
            rates[class_count + c] = service_rate[c] * speed[c] * (key[c] - permanent_count * (c == tagged))
            total_rate += rates[c] + rates[class_count + c]
        key[tagged] -= permanent_count
        previous_cost, cost = cost, costs[max(find_row(table, key), 0), tagged]
        key[tagged] += permanent_count
        if total_rate == 0:
            return cost, cost**2, 0.0
        if event == event_count // 10:  # the end of the warm-up
            total_time = total = total_square = total_change = 0.0
        total_time, total = total_time + 1 / total_rate, total + cost / total_rate
        total_square += cost**2 / total_rate
        total_change += (cost - previous_cost) ** 2 / speed[changed]
        mark, index = rng.random() * total_rate, 0
        while index < len(rates) - 1 and mark >= rates[index]:
            mark, index = mark - rates[index], index + 1
        changed, step = index % class_count, 1 if index < class_count else -1
        key[changed] += step
        if find_row(table, key) == ABSENT:  # it does not fit
            key[changed] -= step
        row = find_row(table, key)
    total_time = max(total_time, _TINY)
    return total / total_time, total_square / total_time, total_change / total_time
