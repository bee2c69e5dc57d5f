"""The tightest available upper bound on the profit of any policy, and the resources that limit profit."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario import Scenario
from sliceward.scenario.trace import Trace
from sliceward.solvers.bottleneck import Bottleneck, list_priced_resources, rank_bottlenecks
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.exact import solve_mdp
from sliceward.solvers.fluid import sensitivity
from sliceward.solvers.fluid.solving import (
    describe_relaxation,
    solve_advice_program,
    solve_fluid_program,
    tighten_program,
)
from sliceward.solvers.hindsight import solve_hindsight_program, solve_sample_program
from sliceward.solvers.hindsight.program import HindsightProgram
from sliceward.solvers.mdp import MAX_FAST_MDP_SIZE, find_inexact_reason

MAX_FAST_EXACT_WORK = 1.5e9  # estimated nanoseconds, unless the caller raises `max_mdp_size`


@dataclass(frozen=True)
class Bound:
    kind: Literal["exact", "fluid", "hindsight"]
    profit_rate: float | None  # None for a trace whose scored requests all arrive at once
    profit: float | None  # of a trace's scored part
    shadow_prices: FloatVector | None  # by aggregate index: the LP's profit rate per extra unit of capacity
    bottlenecks: tuple[Bottleneck, ...] = ()
    relaxation: str | None = None  # the rules that the bound ignores, beyond those that its kind always does


def compute_tightest_bound(scenario: Scenario, max_mdp_size: int = MAX_FAST_MDP_SIZE) -> Bound:
    """Return a trace's hindsight bound, the optimum of a pool within `max_mdp_size`, or else the fluid bound.

    Raises ArithmeticError, with the reason, if no bound can be computed in reasonable time.
    """
    if trace := scenario.trace:
        return _compute_hindsight_bound(scenario, trace)
    fluid = _compute_fluid_bound(scenario)
    if not find_inexact_reason(scenario, max_mdp_size):
        try:
            solution = solve_mdp(
                scenario, MAX_FAST_EXACT_WORK if max_mdp_size <= MAX_FAST_MDP_SIZE else np.inf
            )
            return replace(fluid, kind="exact", profit_rate=solution.optimum.value, relaxation=None)
        except ArithmeticError as error:
            return replace(fluid, relaxation="; ".join(filter(None, (fluid.relaxation, str(error)))))
    return fluid


@lru_cache(maxsize=4)
def _compute_fluid_bound(scenario: Scenario) -> Bound:
    program = solve_fluid_program(scenario)
    prices = sensitivity.compute_aggregate_values(program)
    bottlenecks = sensitivity.find_bottlenecks(solve_advice_program(program))
    program = tighten_program(program)
    relaxation = "; ".join(describe_relaxation(program)) or None
    return Bound("fluid", program.max_profit_rate, None, prices, bottlenecks, relaxation)


def find_bottlenecks(scenario: Scenario) -> tuple[Bottleneck, ...]:
    """Return the bottlenecks without the bound. For a trace, they are those of its last requests."""
    if scenario.trace:
        program, sample = solve_sample_program(scenario, scenario.trace)
        return _rank_hindsight_prices(scenario, program, get_scored_span(sample))
    return sensitivity.find_bottlenecks(solve_advice_program(solve_fluid_program(scenario)))


def _compute_hindsight_bound(scenario: Scenario, trace: Trace) -> Bound:
    program, span = solve_hindsight_program(scenario, trace), get_scored_span(trace)
    prices = build_constraints(scenario.network).maximize_by_aggregate(program.compute_prices())
    return Bound(
        kind="hindsight",
        profit_rate=program.bound / span if span else None,
        profit=program.bound,
        shadow_prices=prices / span if span else None,
        bottlenecks=_rank_hindsight_prices(scenario, program, span),
        relaxation="; ".join(program.relaxations) or None,
    )


def get_scored_span(trace: Trace) -> float:
    """Return the time between the first and the last scored arrival."""
    return float(trace.arrival[-1] - trace.arrival[trace.training_count]) / float(trace.ticks_per_unit)


def _rank_hindsight_prices(
    scenario: Scenario, program: HindsightProgram, span: float
) -> tuple[Bottleneck, ...]:
    if not span:
        return ()
    prices = program.compute_prices() / span
    indices = list_priced_resources(prices, build_constraints(scenario.network).capacity)
    return rank_bottlenecks(Bottleneck(index, prices[index]) for index in indices)
