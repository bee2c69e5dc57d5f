"""How long each class of generated demand takes to reach its stationary state, and to be measured in it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.accounting import compute_class_profits
from sliceward.scenario import Scenario
from sliceward.scenario.distributions import DurationDistribution
from sliceward.scenario.feasibility import find_oversized_graphs
from sliceward.scenario.schema import SliceClass

_WARM_UP_RESIDUAL_DURATIONS = 10
_NEGLIGIBLE_SHARE = 1e-3  # of profit and of capacity, for all negligible classes together
_MAX_NEGLIGIBLE_WARM_UP_REQUESTS = 1_000_000


@dataclass(frozen=True, eq=False)
class Timescales:
    """By class, in the scenario's time unit."""

    warm_up: FloatVector  # after which the initial transient is negligible
    variance: (
        FloatVector  # divided by a run's length: the class's part of the relative variance of the profit
    )
    admission_profit: FloatVector  # the magnitude of one admission's expected profit


@lru_cache(maxsize=8)
def estimate_timescales(scenario: Scenario) -> Timescales:
    """A class counts by its share of the attainable profit, or by the share of capacity that it takes from others."""
    network, graphs, durations = scenario.network, scenario.graph_table, scenario.mean_durations
    size = _compute_capacity_shares(scenario)
    with np.errstate(divide="ignore"):
        max_running = np.minimum(scenario.quotas, np.maximum(1 / size, 1))
    rates = np.where(
        find_oversized_graphs(graphs, network), 0, np.minimum(scenario.mean_rates, max_running / durations)
    )
    profit = np.abs(compute_class_profits(scenario))
    share = np.maximum(rates * profit / (rates @ profit or 1), np.minimum(rates * durations * size, 1))

    squared_cv = np.array([distribution.squared_cv for distribution in scenario.duration_distributions])
    warm_up = np.array([_compute_transient_time(c) for c in scenario.classes.values()])
    warm_up = np.maximum(warm_up, _compute_failure_transient_time(scenario)) * (scenario.mean_rates > 0)
    negligible = share < _NEGLIGIBLE_SHARE / len(share)
    warm_up[negligible] = warm_up[negligible].clip(
        max=_MAX_NEGLIGIBLE_WARM_UP_REQUESTS / scenario.mean_rates.sum()
    )
    # A compound Poisson sum over time T has the relative variance (1 + cv^2) / (rate * T).
    variance = np.where(negligible, 0, share**2 * (1 + squared_cv) / np.where(negligible, 1, rates))
    return Timescales(warm_up, variance, profit * (rates > 0))


def compute_warm_up(scenario: Scenario) -> float:
    """Return the time after which the initial transient of every class is negligible."""
    return float(estimate_timescales(scenario).warm_up.max())


def _compute_transient_time(slice_class: SliceClass) -> float:
    """A slice is in the system for its lead time, up to one start interval, and its duration."""
    residual_times = map(_compute_residual_time, (slice_class.lead_time, slice_class.duration))
    return _WARM_UP_RESIDUAL_DURATIONS * (sum(residual_times) + (slice_class.start_interval or 0))


def _compute_residual_time(distribution: DurationDistribution | None) -> float:
    """Return the mean residual time, or the mean if that is longer."""
    return distribution.mean * max(1, (1 + distribution.squared_cv) / 2) if distribution else 0.0


def _compute_failure_transient_time(scenario: Scenario) -> float:
    """All elements start in service, and their availability converges at the sum of the two transition rates."""
    rates = [
        1 / process.mean_time_between + 1 / process.mean_time_to_repair
        for process in scenario.failure_processes
    ]
    return _WARM_UP_RESIDUAL_DURATIONS / min(rates, default=np.inf)


def _compute_capacity_shares(scenario: Scenario) -> FloatVector:
    """By class: the largest share that one slice takes of any resource, among the tiers that it may use."""
    network, graphs = scenario.network, scenario.graph_table
    capacity = np.vstack([network.tier_capacity, network.tier_capacity.sum(axis=0)])  # ANY_TIER is last
    by_group = (graphs.demand / np.maximum(capacity[graphs.tier], 1e-100)).max(axis=1)
    of_links = graphs.total_demand[:, -1] / max(network.bandwidth.sum(), 1e-100)
    return np.asarray(np.maximum(np.bincount(graphs.group_graph_index, by_group), of_links))
