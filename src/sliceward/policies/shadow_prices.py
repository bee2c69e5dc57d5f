"""Bid-price control: place a request where it costs least, and admit it if its profit covers the shadow prices.

`engine/placement/priced/prices.py` has the formula, and `request_pricing.py` the kernels.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sliceward.arrays import FloatMatrix, FloatTensor, FloatVector
from sliceward.engine.actions import DecisionType
from sliceward.engine.placement.priced.placer import place_by_price
from sliceward.engine.placement.priced.prices import PriceTable
from sliceward.engine.placement.priced.state import MAX_LIFETIME_COUNT, allocate_buffers
from sliceward.engine.state import EngineState
from sliceward.jit.decorators import compile_function_pointer
from sliceward.policies.base import Policy, require_array, require_valid
from sliceward.policies.horizons import ShadowPrices
from sliceward.scenario.scenario import NO_QUOTA, Scenario


@dataclass(frozen=True, eq=False)
class ShadowPricePolicy(Policy):
    """Prices are per unit of the scenario and time unit.

    There is a row for each aggregate, then for each class's quota, and then, unless `first_resource_row` is 0,
    for each resource index.
    """

    kind = "prices"
    decision_types = (DecisionType.REQUEST,)
    preempts = True

    durations: FloatVector  # by class: the assumed mean of a hidden duration
    lifetimes: (
        FloatMatrix  # class x equally likely multiples of that mean; with no column, there is no look-ahead
    )
    markup: FloatVector  # by class: a factor on the opportunity cost

    period: float  # of the prices, or 0
    static_price: FloatMatrix  # row x phase of the period
    dynamic_price: FloatTensor  # phase x row x level of residual capacity, from 0 upward
    resolution: FloatVector  # by row: the number of levels that its whole capacity would take
    relaxation_time: FloatVector  # by row
    first_resource_row: int  # or 0

    fragmentation_weight: (
        FloatVector  # on a pool, by class, or empty: of capacity too small for one of its slices
    )
    local_utilization_weight: float = (
        0.0  # of a resource's own utilization in its aggregate's price, where higher
    )
    steers_placement: int = 1  # whether prices choose the placement, if the placer is `compact`
    mean_link_price: float = 0.0  # for the placer's estimates
    # By row, in the scenario's units. If it is empty, prices follow the residual share under other capacities.
    capacity: FloatVector = field(default_factory=lambda: np.zeros(0))

    def build_kernel_fields(self) -> dict[str, Any]:
        phase_length = self.period / self.static_price.shape[1]
        table = PriceTable(
            cumulative_static_price=_accumulate_prices(self.static_price * phase_length),
            cumulative_dynamic_price=_accumulate_prices(self.dynamic_price),
            is_priced=self.static_price.any(axis=1) | self.dynamic_price.any(axis=(0, 2)),
            **{name: value for name, value in vars(self).items() if name in PriceTable.__annotations__},
        )
        prices = ShadowPrices(
            table=table,
            is_pooled=not (self.first_resource_row and table.is_priced[self.first_resource_row :].any()),
            durations=self.durations,
            lifetimes=self.lifetimes,
            markup=self.markup,
            fragmentation_weight=self.fragmentation_weight,
            steers_placement=self.steers_placement and self.action_spec.placement == "compact",
        )
        return {"prices": prices}

    def run_steps(self, state: EngineState, stop_position: int = -1) -> int:
        prepare_pricing(state, self.compiled.prices)
        return super().run_steps(state, stop_position)

    def validate_arrays(self, scenario: Scenario) -> None:
        super().validate_arrays(scenario)
        class_count = len(scenario.classes)
        shared_row_count = scenario.network.tier_capacity.size + 1 + class_count
        require_valid(
            "first_resource_row", self.first_resource_row in (0, shared_row_count), "after the quotas"
        )
        resource_count = scenario.network.capacity.size + len(scenario.network.links)
        row_count = shared_row_count + resource_count * (self.first_resource_row > 0)
        phase_count = max(self.static_price.size // row_count, 1)
        level_count = max(self.dynamic_price.size // (phase_count * row_count), 1)
        lifetime_count = min(self.lifetimes.size // class_count, MAX_LIFETIME_COUNT)
        has_fragmentation = scenario.network.is_pool and self.fragmentation_weight.size > 0
        shapes = {
            "durations": (class_count,),
            "lifetimes": (class_count, lifetime_count),
            "markup": (class_count,),
            "static_price": (row_count, phase_count),
            "dynamic_price": (phase_count, row_count, level_count),
            "resolution": (row_count,),
            "relaxation_time": (row_count,),
            "capacity": (row_count * (self.capacity.size > 0),),
            "fragmentation_weight": (class_count * has_fragmentation,),
        }
        self._require_finite_arrays(shapes)
        for name in ("resolution", "relaxation_time"):
            require_valid(name, getattr(self, name).min() > 0, "above 0")
        for name in ("durations", "lifetimes", "markup"):
            require_valid(name, getattr(self, name).min(initial=0) == 0, "at least 0")
        require_valid("period", phase_count == 1 or self.period > 0, "above 0 for several phases")

    def _require_finite_arrays(self, shapes: dict[str, tuple[int, ...]]) -> None:
        for name, shape in shapes.items():
            require_array(name, getattr(self, name), "float64", shape)
            require_valid(name, np.isfinite(getattr(self, name)).all(), "finite")


def list_row_capacities(scenario: Scenario) -> FloatVector:
    """Return each row's capacity in the scenario's units, and 0 for a missing quota. A pool has no resource rows."""
    network, quotas = scenario.network, np.where(scenario.quotas == NO_QUOTA, 0, scenario.quotas)
    resources = () if network.is_pool else (network.capacity.ravel(), network.bandwidth)
    return np.concatenate([network.tier_capacity.ravel(), [network.bandwidth.sum()], quotas, *resources])


def prepare_pricing(state: EngineState, prices: ShadowPrices) -> None:
    """Give an engine on a network what `request_pricing.py` needs. The placer is compiled on first use."""
    if state.substrate.node_count > 1:
        allocate_buffers(state.pricing, len(state.config.quota))
        if prices.steers_placement or not prices.is_pooled:
            state.pricing.placer_address = compile_function_pointer(place_by_price)


def _accumulate_prices(prices: FloatMatrix) -> FloatMatrix:
    return np.cumulative_sum(prices, axis=-1, include_initial=True)
