"""Shadow prices for reservations, which depend on what is booked at each instant and on the time left until it.

`engine/placement/priced/bookings.py` has the formula. Its cost is added to that of the base class's prices.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sliceward.arrays import FloatTensor, FloatVector, IntVector
from sliceward.engine.placement.priced.bookings import price_bookings
from sliceward.engine.placement.priced.state import NO_TABLE, BookingTable, allocate_booking_query
from sliceward.engine.schedule.state import needs_schedule
from sliceward.engine.state import EngineState
from sliceward.errors import InputError
from sliceward.jit.decorators import compile_function_pointer
from sliceward.policies.base import require_array, require_valid
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.scenario import Scenario


@dataclass(frozen=True, eq=False, kw_only=True)
class BookingPricePolicy(ShadowPricePolicy):
    """Times are in time units. A row that has demand has a table, and a table has a curve for each phase."""

    kind = "booking_prices"

    table_index: IntVector  # by row, or NO_TABLE
    capacity_value: FloatTensor  # curve x lead time x level of residual capacity: the profit per time unit
    level_size: FloatVector  # by table, in the scenario's units
    hidden_duration: FloatVector  # by table: the mean remaining time of a slice whose end is hidden
    lead_times: FloatVector  # ascending
    booking_markup: FloatVector  # by class: a factor on the cost

    start_step: float  # if not 0, lead times are measured to the last multiple of this
    duration_step: float  # if not 0, usage changes only at its multiples

    cycle: float  # its length, or 0
    cycle_phase: IntVector  # by equal part of the cycle
    year: float
    load_factor: FloatVector  # this and the next: by equal part of the year
    price_factor: FloatVector

    def build_kernel_fields(self) -> dict[str, Any]:
        fields = super().build_kernel_fields()
        stored = {name: value for name, value in vars(self).items() if name in BookingTable.__annotations__}
        prices = fields["prices"]
        prices.table.bookings = BookingTable(phase_count=self.cycle_phase.max() + 1, **stored)
        prices.table.has_bookings, prices.is_pooled = True, not self.first_resource_row
        return fields

    def run_steps(self, state: EngineState, stop_position: int = -1) -> int:
        query = allocate_booking_query(state.pricing, state.schedule.timeline)
        query.pricer_address = compile_function_pointer(price_bookings)
        query.ticks_per_unit = state.config.ticks_per_unit
        return super().run_steps(state, stop_position)

    def validate_arrays(self, scenario: Scenario) -> None:
        super().validate_arrays(scenario)
        if not needs_schedule(scenario):
            raise InputError("it was trained for reservations, but the scenario has none; train it again")
        is_pooled = not self.first_resource_row
        require_valid("first_resource_row", is_pooled == scenario.network.is_pool, "0 only on a pool")
        for name in ("table_index", "cycle_phase"):
            length = len(self.resolution) if name == "table_index" else max(self.cycle_phase.size, 1)
            require_array(name, getattr(self, name), "int64", (length,))
        table_count, knot_count = self.level_size.size, max(self.lead_times.size, 2)
        level_count, week_count = max((2, *self.capacity_value.shape[2:])), max(self.load_factor.size, 1)
        shapes = {
            "capacity_value": (table_count * (int(self.cycle_phase.max()) + 1), knot_count, level_count),
            "level_size": (table_count,),
            "hidden_duration": (table_count,),
            "lead_times": (knot_count,),
            "booking_markup": (len(scenario.classes),),
            "load_factor": (week_count,),
            "price_factor": (week_count,),
        }
        self._require_finite_arrays(shapes)
        for name in ("level_size", "hidden_duration", "load_factor", "price_factor", "year"):
            require_valid(name, np.all(getattr(self, name) >= 1e-100), "above 0")
        is_in_range = self.table_index.min() >= NO_TABLE and self.table_index.max() < table_count
        require_valid("table_index", is_in_range, f"from {NO_TABLE} to {table_count - 1}")
        require_valid("cycle_phase", self.cycle_phase.min() >= 0, "at least 0")
        require_valid("lead_times", np.diff(self.lead_times).min() > 0, "ascending")
        require_valid("cycle", len(self.cycle_phase) == 1 or self.cycle > 0, "above 0 for several phases")
