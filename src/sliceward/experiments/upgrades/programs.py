"""Linear programs' estimates for added capacity. Vectors are by resource index, and gains per time unit."""

from typing import Protocol

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.experiments.upgrades.upgrade import add_capacity
from sliceward.scenario import Scenario
from sliceward.scenario.trace import Trace
from sliceward.solvers.bounds import get_scored_span
from sliceward.solvers.fluid.sensitivity import MAX_UPGRADE_WORK
from sliceward.solvers.fluid.solving import solve_advice_program, solve_fluid_program
from sliceward.solvers.hindsight import solve_hindsight_program, solve_sample_program

_MAX_SAMPLE_SOLVES = 3  # each costs about as much as the bound


class UpgradeProgram(Protocol):
    def compute_gain(self, increase: FloatVector) -> float: ...

    def compute_price_changes(self, increase: FloatVector) -> FloatVector:
        """Return how the shadow prices move under `increase`; 0 beyond the work limit."""


def create_upgrade_program(scenario: Scenario) -> UpgradeProgram:
    return _HindsightUpgrades(scenario, scenario.trace) if scenario.trace else _FluidUpgrades(scenario)


class _FluidUpgrades:
    def __init__(self, scenario: Scenario) -> None:
        self._program = solve_advice_program(solve_fluid_program(scenario))

    def compute_gain(self, increase: FloatVector) -> float:
        return self._program.solve_upgrade(increase, MAX_UPGRADE_WORK)[0]

    def compute_price_changes(self, increase: FloatVector) -> FloatVector:
        program = self._program
        _, upgraded = program.solve_upgrade(increase, MAX_UPGRADE_WORK)
        return program.compute_prices(upgraded.duals) - program.compute_prices(program.solution.duals)


class _HindsightUpgrades:
    def __init__(self, scenario: Scenario, trace: Trace) -> None:
        self._scenario, self._trace, self._solve_count = scenario, trace, 0
        self._program = solve_hindsight_program(scenario, trace)
        self._span = get_scored_span(trace)

    def compute_gain(self, increase: FloatVector) -> float:
        return self._program.compute_gains([increase])[0] / self._span

    def compute_price_changes(self, increase: FloatVector) -> FloatVector:
        if self._solve_count == _MAX_SAMPLE_SOLVES:
            return np.zeros(len(increase))
        self._solve_count += 1
        program, sample = solve_sample_program(add_capacity(self._scenario, increase), self._trace)
        upgraded_prices = program.compute_prices() / (get_scored_span(sample) or np.inf)
        return upgraded_prices - self._program.compute_prices() / self._span
