"""The short cycle of demand, such as a day, a week or the interval between events, and its phases."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage

from sliceward.algorithms.planning.reservations.history import DemandHistory, list_start_intervals
from sliceward.arrays import FloatMatrix, FloatVector, IntVector
from sliceward.scenario import Scenario
from sliceward.scenario.clock import convert_to_fraction
from sliceward.scenario.schema import SECONDS_PER_UNIT

_MAX_CELL_COUNT, _MAX_CYCLE_MULTIPLE = 336, 31
_CELL_COUNTS = {"day": (6, 24, 96), "week": (7, 42, 168, 336)}
_DECLARED_CELL_COUNTS = (12, 48, _MAX_CELL_COUNT)
_MIN_REPETITIONS, _MAX_FOLD_COUNT, _MIN_T_STATISTIC = 3, 16, 2.5
_CLASS_GROUP_COUNT = 8  # the largest classes have a feature each, and the others share one
_MAX_PHASE_COUNT = 12
_TOLERANCE = 0.03  # of the square root of the demand within a phase, as a relative root mean square


class Cycle(NamedTuple):
    """A cycle is divided into equal cells, and cells of similar demand form a phase."""

    length: float  # in time units, or 0
    phases: IntVector  # by cell

    def find_phases(self, time: FloatVector) -> IntVector:
        return self.phases[find_cells(time, self.length or 1.0, len(self.phases))]


def find_cells(time: FloatVector, period: float, cell_count: int) -> IntVector:
    return (time / period % 1 * cell_count).astype(np.int64) % cell_count


def convert_to_time_units(scenario: Scenario, days: float) -> float:
    return days * SECONDS_PER_UNIT["day"] / SECONDS_PER_UNIT[scenario.spec.time_unit]


def compute_declared_cycle(scenario: Scenario) -> float:
    """Return the least common multiple of the start intervals and the rates' periods, or the longest if far less."""
    rates = () if scenario.trace else scenario.arrival_rates
    periods = {*list_start_intervals(scenario), *(rate.period for rate in rates if not rate.is_constant)}
    longest = max(periods, default=0.0)
    multiple = math.lcm(
        *((convert_to_fraction(longest) / convert_to_fraction(p)).denominator for p in periods)
    )
    return float(longest * (multiple if multiple <= _MAX_CYCLE_MULTIPLE else 1))


def find_cycle(history: DemandHistory, is_generated: bool, max_phase_count: int) -> Cycle:
    """Return the declared cycle of generated demand, or the one of a log that best predicts held-out repetitions."""
    length, cell_count = compute_declared_cycle(history.scenario), _MAX_CELL_COUNT
    if not is_generated:
        candidates = [(length, count) for count in _DECLARED_CELL_COUNTS if length]
        for days, counts in zip((1, 7), _CELL_COUNTS.values(), strict=True):
            candidates += [(convert_to_time_units(history.scenario, days), count) for count in counts]
        scores = [_cross_validate_cycle(history, *candidate) for candidate in candidates]
        length, cell_count = candidates[np.argmax(scores)] if max(scores) > 0 else (0.0, 1)
    if history.duration_step:
        cell_count = min(cell_count, round(length / history.duration_step))
    if not length or cell_count <= 1:
        return Cycle(0.0, np.zeros(1, np.int64))
    features = _compute_features(history, find_cells(history.instants.time, length, cell_count), cell_count)
    return Cycle(length, _cluster_cells(features, min(max_phase_count, _MAX_PHASE_COUNT)))


def _cross_validate_cycle(history: DemandHistory, length: float, cell_count: int) -> float:
    """Return the held-out log-likelihood ratio of load and gain against a flat profile, or 0 if not significant."""
    time = history.instants.time
    first = max(time.min(), history.decision_time[0])
    repetition_count = int((history.decision_time[-1] - first) / length)
    if repetition_count < _MIN_REPETITIONS or length <= history.duration_step:
        return 0.0
    repetition, fold_count = (
        ((time - first) / length).astype(np.int64),
        min(repetition_count, _MAX_FOLD_COUNT),
    )
    keys = repetition * fold_count // repetition_count * cell_count + find_cells(time, length, cell_count)
    is_complete, scores = (time >= first) & (repetition < repetition_count), np.zeros(fold_count)
    for weights in (history.load, history.gain):
        held_out = np.bincount(keys[is_complete], weights[is_complete], fold_count * cell_count)
        held_out = held_out.reshape(fold_count, cell_count) / (held_out.sum() or 1.0)
        fitted = held_out.sum(axis=0) - held_out + 0.01 / cell_count
        scores += (held_out * np.log(fitted / fitted.mean(axis=1, keepdims=True))).sum(axis=1)
    error = scores.std(ddof=1) / math.sqrt(fold_count)
    return float(scores.sum()) if scores.mean() > _MIN_T_STATISTIC * error else 0.0


def _compute_features(history: DemandHistory, cells: IntVector, cell_count: int) -> FloatMatrix:
    """Return cell x feature: the square roots of the load and the gain of each group of classes."""
    classes, features = history.requests.slice_class[history.instants.request], []
    for weights in (history.load, history.gain):
        ranks = np.argsort(np.argsort(-np.bincount(classes, weights)))
        keys = cells * _CLASS_GROUP_COUNT + np.minimum(ranks, _CLASS_GROUP_COUNT - 1)[classes]
        features.append(np.bincount(keys, weights / weights.sum(), cell_count * _CLASS_GROUP_COUNT))
    return np.sqrt(np.hstack([feature.reshape(cell_count, -1) for feature in features]))


def _cluster_cells(features: FloatMatrix, max_count: int) -> IntVector:
    """Return each cell's cluster by Ward's method, with the fewest clusters that are within _TOLERANCE."""
    tree = linkage(features, "ward")
    squared_errors = np.cumsum(tree[:, 2] ** 2 / 2)  # within the clusters, after each merge
    merge_count = np.searchsorted(squared_errors, _TOLERANCE**2 * (features**2).sum())
    clusters = fcluster(tree, min(len(features) - merge_count, max_count), "maxclust")
    return np.unique(clusters, return_inverse=True)[1]
