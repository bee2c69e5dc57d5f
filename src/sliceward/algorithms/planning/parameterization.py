"""The search space of tuning: adjustments that correct the decomposition's prices for what it leaves out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sliceward.algorithms.planning.decomposition import DecomposedPrices
from sliceward.algorithms.planning.price_rows import compute_mean_link_price
from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.resources.substrate import build_substrate
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.scenario import Scenario

# The first entries of a vector. It is all 0 for the decomposition's own prices per node and link.
LEVEL = 0  # the logarithm of a factor on all prices
SLOPE = 1  # the same, on a dynamic price's difference from the static one
STRETCH = 2  # the same, on the residual capacity at which a dynamic price applies
RELAXATION = 3  # the ratio of a row's mean holding time to its relaxation time
POOLING = 4  # the weight of the aggregates' prices, against those per node and link
_STEP_SIZES = (0.1, 0.3, 0.2, 0.5, 0.1)
_GROUP_STEP_SIZE, _MARKUP_STEP_SIZE, _FRAGMENTATION_STEP_SIZE = 0.2, 0.1, 0.4
PREEMPTIBLE_FACTORS = (0.7, 0.35, 1e-6)
_MIN_RELAXATION, _MAX_EXPONENT = 1e-12, 30
_COARSE_SLICE_COUNT, _MAX_COARSE_CLASS_COUNT = 30, 8


class Adjustment(NamedTuple):
    """`vector` has the entries above, then the logarithm of a factor for each aggregate and quota, and of each
    class's markup, and on a coarse pool each class's fragmentation weight."""

    vector: FloatVector
    candidate: int  # the index of the prices to adjust
    steers_placement: bool

    def replace_entry(self, index: int, value: float) -> Adjustment:
        return self._replace(vector=np.where(np.arange(len(self.vector)) == index, value, self.vector))


class PriceParameterization:
    def __init__(self, scenario: Scenario, candidates: Sequence[DecomposedPrices]) -> None:
        self._scenario, self._candidates, self.candidate_count = scenario, candidates, len(candidates)
        (policy, _, slice_counts), substrate = candidates[0], build_substrate(scenario.network)
        aggregate_count, class_count = len(substrate.aggregate_capacity), len(scenario.classes)
        # Only a quota that exists gets a factor. An aggregate's also applies to its resources.
        quota_groups = np.zeros(class_count, np.int64)
        quota_groups[scenario.quota_class_indices] = aggregate_count + np.arange(
            len(scenario.quota_class_indices)
        )
        groups = np.concatenate([np.arange(aggregate_count), quota_groups, substrate.aggregate_index])
        self._row_groups: IntVector = groups[: len(policy.resolution)]
        self._aggregate_count = aggregate_count
        self.has_pooled_prices = bool(policy.static_price[:aggregate_count].any())
        is_coarse = (slice_counts < _COARSE_SLICE_COUNT) & policy.static_price.any(axis=1)
        self.has_coarse_granularity = bool(
            scenario.network.is_pool
            and not scenario.trace
            and class_count <= _MAX_COARSE_CLASS_COUNT
            and is_coarse[:aggregate_count].any()
        )
        counts = [int(groups.max()) + 1, class_count, class_count * self.has_coarse_granularity]
        self._offsets = len(_STEP_SIZES) + np.cumsum([0, *counts[:-1]])
        steps = np.repeat([_GROUP_STEP_SIZE, _MARKUP_STEP_SIZE, _FRAGMENTATION_STEP_SIZE], counts)
        self.step_sizes: FloatVector = np.append(_STEP_SIZES, steps)
        self.default = Adjustment(0 * self.step_sizes, 0, not scenario.network.is_pool)

    def list_preemption_discounts(self, adjustment: Adjustment) -> list[Adjustment]:
        """Return lower markups for the preemptible classes, since what they take can be taken back."""
        classes, indices = self._scenario.can_be_preempted, np.arange(len(self.step_sizes))
        is_discounted = np.isin(indices, self._offsets[1] + np.flatnonzero(classes))
        return [
            adjustment._replace(vector=adjustment.vector + np.log(factor) * is_discounted)
            for factor in (PREEMPTIBLE_FACTORS if classes.any() else ())
        ]

    def build_policy(self, adjustment: Adjustment) -> ShadowPricePolicy:
        policy, holding_times, _ = self._candidates[adjustment.candidate]
        vector = adjustment.vector.clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        _, group_levels, markups, fragmentation_weights = np.split(vector, self._offsets)
        factors, first_row = np.exp(group_levels)[self._row_groups], policy.first_resource_row
        pooling = float(vector[POOLING].clip(0, 1)) if first_row else 1.0
        factors[: self._aggregate_count] *= pooling
        factors[first_row or len(factors) :] *= 1 - pooling
        rows = slice(first_row if first_row and pooling == 1 else None)  # pooled prices suit any topology
        relaxation = max(vector[RELAXATION], _MIN_RELAXATION)
        # The factor 1 + relaxation leaves the cost of a slice of the mean holding time unchanged.
        slope, static = np.exp(vector[SLOPE]) * (1 + relaxation), policy.static_price * factors[:, None]
        dynamic = policy.dynamic_price * (slope * factors[:, None]) + ((1 - slope) * static.T)[:, :, None]
        return replace(
            policy,
            markup=np.exp(vector[LEVEL] + markups),
            static_price=static[rows],
            dynamic_price=dynamic[:, rows],
            resolution=policy.resolution[rows] * np.exp(-vector[STRETCH]),
            relaxation_time=holding_times[rows] / relaxation,
            capacity=policy.capacity[rows],
            first_resource_row=first_row * (pooling < 1),
            fragmentation_weight=np.maximum(fragmentation_weights, 0),
            steers_placement=int(adjustment.steers_placement),
            mean_link_price=compute_mean_link_price(self._scenario, static),
        )
