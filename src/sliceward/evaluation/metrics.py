"""Metrics from an engine's statistics. An undefined metric is NaN."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self, SupportsFloat

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector
from sliceward.engine.batch import ADMITTED, REASONS
from sliceward.engine.engine import Engine
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.statistics import UTILIZATION_BIN_COUNT, Statistics
from sliceward.scenario import Scenario
from sliceward.scenario.network import Network

Metrics = dict[str, Any]  # numbers, and tables of them by name
CHANGE_METRICS = ("moved", "preempted", "dropped", "penalties")


class MetricTotals(NamedTuple):
    """The accumulators of `Statistics` as floats, so that they can be added, weighted, or be expected values."""

    outcomes: FloatMatrix
    profit: FloatVector
    running_time: FloatVector
    resource_time: FloatVector
    requested: float
    consumed: float
    offered_by_utilization: FloatMatrix
    admitted_by_utilization: FloatMatrix
    moved: FloatVector
    preempted: FloatVector
    dropped: FloatVector
    penalties: FloatVector

    @classmethod
    def from_statistics(cls, statistics: Statistics) -> Self:
        return cls._make(getattr(statistics, name) * 1.0 for name in cls._fields)

    @classmethod
    def create_empty(cls, scenario: Scenario) -> Self:
        count, used = len(scenario.classes), np.zeros(len(build_substrate(scenario.network).capacity))
        outcomes, by_bin = np.zeros((count, len(REASONS))), np.zeros((count, UTILIZATION_BIN_COUNT))
        return cls(
            outcomes, np.zeros(count), np.zeros(count), used, 0.0, 0.0, by_bin, by_bin, *np.zeros((4, count))
        )

    @classmethod
    def sum_parts(cls, parts: Sequence[Self]) -> Self:
        return cls._make(sum(column) for column in zip(*parts, strict=True))


def measure_engine(engine: Engine, span: float) -> Metrics:
    """`span` is the time, in ticks, in which the counted requests arrived.

    No later request makes up for the slices of a trace that its remaining outages end, so those are settled too.
    """
    now, statistics = engine.state.now, engine.state.statistics
    engine.advance_clock(now)
    running_time, resource_time = statistics.running_time.copy(), statistics.resource_time.copy()
    if engine.scenario.trace:
        engine.finish_outages()
    totals = MetricTotals.from_statistics(statistics)._replace(
        running_time=running_time, resource_time=resource_time
    )
    return compute_metrics(engine.scenario, totals, span, now - statistics.start_time)


def create_undefined_metrics(scenario: Scenario) -> Metrics:
    nan = np.full(len(scenario.classes), np.nan)
    totals = MetricTotals.create_empty(scenario)._replace(
        profit=nan, moved=nan, preempted=nan, dropped=nan, penalties=nan
    )
    return compute_metrics(scenario, totals, 0, 0)


def list_change_metrics(scenario: Scenario) -> list[str]:
    """Return those of CHANGE_METRICS that can be above 0 in `scenario`."""
    can_end_early = scenario.can_be_preempted | scenario.has_outages
    is_possible = {
        "moved": scenario.has_outages and not scenario.network.is_pool,
        "preempted": scenario.can_be_preempted.any(),
        "dropped": scenario.has_outages,
        "penalties": scenario.penalties[can_end_early].any() or scenario.rejection_penalties.any(),
    }
    return [name for name in CHANGE_METRICS if is_possible[name]]


def read_change_metric(scenario: Scenario, totals: MetricTotals | Statistics, name: str) -> FloatVector:
    """Return one of CHANGE_METRICS by class. The engine's `penalties` lack those for rejections."""
    if name != "penalties":
        return np.asarray(getattr(totals, name), float)
    rejected = totals.outcomes.sum(axis=1) - totals.outcomes[:, ADMITTED]
    return np.asarray(totals.penalties + rejected * scenario.rejection_penalties)


def compute_metrics(scenario: Scenario, totals: MetricTotals, span: float, elapsed: float) -> Metrics:
    """The requests of `totals` arrived within `span` ticks, and use was measured for `elapsed` ticks."""
    span /= float(scenario.ticks_per_unit)
    offered, admitted = totals.outcomes.sum(axis=1), totals.outcomes[:, ADMITTED]
    rejections = zip(REASONS, totals.outcomes.sum(axis=0), strict=True)
    changes = {name: read_change_metric(scenario, totals, name) for name in list_change_metrics(scenario)}
    return {
        "profit": float(totals.profit.sum()),
        "profit_rate": _divide_or_nan(totals.profit.sum(), span),
        "acceptance": _divide_or_nan(admitted.sum(), offered.sum()),
        **{key: float(values.sum()) for key, values in changes.items()},
        "efficiency": _divide_or_nan(totals.requested, totals.consumed),
        **_compute_utilization(scenario, totals, elapsed),
        "location_utilization": _compute_location_utilization(scenario, totals, elapsed),
        "portrait": {"by_fill": _count_by_utilization_bin(scenario, totals)},
        "rejections": {
            reason: _divide_or_nan(count, offered.sum()) for reason, count in rejections if reason
        },
        "classes": {
            name: {
                "acceptance": _divide_or_nan(admitted[index], offered[index]),
                "profit": float(totals.profit[index]),
                "profit_rate": _divide_or_nan(totals.profit[index], span),
                "running": _divide_or_nan(totals.running_time[index], elapsed),
                **{key: float(values[index]) for key, values in changes.items()},
            }
            for index, name in enumerate(scenario.classes)
        },
    }


def _compute_location_utilization(scenario: Scenario, totals: MetricTotals, elapsed: float) -> list[float]:
    """Return the mean share in use by resource index, or 0 where there is no capacity."""
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = totals.resource_time / build_substrate(scenario.network).capacity / elapsed
    return list(np.nan_to_num(shares, posinf=0).tolist())


def _count_by_utilization_bin(scenario: Scenario, totals: MetricTotals) -> dict[str, Any]:
    """Return each class's offered and admitted counts by utilization bin."""
    counts = np.array([totals.offered_by_utilization, totals.admitted_by_utilization], int).tolist()
    by_class = zip(scenario.classes, *counts, strict=True)
    return {name: {"offered": offered, "admitted": admitted} for name, offered, admitted in by_class}


@lru_cache(maxsize=4)
def compute_utilization_weights(network: Network) -> FloatVector:
    """Return the weight in `utilization` of one scaled unit of each resource index; NaN if there is no capacity.

    It is the mean of two shares: that of the links, and the mean of those of the node resources.
    """
    type_count, capacity = len(network.resources), build_substrate(network).capacity
    types = np.full(len(capacity), type_count)
    types[: network.capacity.size] = np.arange(network.capacity.size) % type_count
    totals = np.bincount(types, capacity, type_count + 1)
    weights = (totals > 0) / np.append(np.full(type_count, max(np.count_nonzero(totals[:-1]), 1)), 1)
    return np.asarray((weights / (weights.sum() or np.nan) / totals.clip(min=1))[types])


def _compute_utilization(scenario: Scenario, totals: MetricTotals, elapsed: float) -> Metrics:
    network, substrate = scenario.network, build_substrate(scenario.network)
    used = np.bincount(substrate.aggregate_index, totals.resource_time, len(substrate.aggregate_capacity))
    total = substrate.aggregate_capacity * float(elapsed)
    node_used, node_total = np.reshape([used[:-1], total[:-1]], (2, len(network.tiers), -1))
    resources = list(map(_divide_or_nan, node_used.sum(axis=0), node_total.sum(axis=0), strict=True))
    by_tier = zip(node_used, node_total, strict=True)
    tiers = [_average_defined(list(map(_divide_or_nan, *tier, strict=True))) for tier in by_tier]
    return {
        "utilization": _divide_or_nan(compute_utilization_weights(network) @ totals.resource_time, elapsed),
        "resource_utilization": dict(zip(network.resources, resources, strict=True)),
        "tier_utilization": dict(zip(network.tiers, tiers, strict=True)),
        "link_utilization": _divide_or_nan(used[-1], total[-1]),
    }


def _divide_or_nan(numerator: SupportsFloat, denominator: SupportsFloat) -> float:
    return float(numerator) / float(denominator) if denominator else np.nan


def _average_defined(shares: list[float]) -> float:
    """Return the mean of the `shares` that are not NaN."""
    return _divide_or_nan(np.nansum(shares), np.isfinite(shares).sum())
