"""The fluid bound: the maximum profit rate of generated demand if capacity constrains only the mean load."""

from dataclasses import dataclass

from sliceward.arrays import FloatVector
from sliceward.scenario import Scenario
from sliceward.solvers.fluid.sensitivity import compute_aggregate_values
from sliceward.solvers.fluid.solving import solve_fluid_program


@dataclass(frozen=True, eq=False)
class FluidBound:
    profit_rate: float
    shadow_prices: FloatVector  # by aggregate index: the profit rate per extra unit of capacity


def compute_fluid_bound(scenario: Scenario) -> FluidBound:
    """Return the optimum of the linear program on mean loads. `compute_tightest_bound` adds cuts to it."""
    program = solve_fluid_program(scenario)
    return FluidBound(program.max_profit_rate, compute_aggregate_values(program))
