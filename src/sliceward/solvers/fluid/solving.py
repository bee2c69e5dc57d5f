"""The choice of the fluid program: as much detail as the work limits allow, and then the cuts."""

from dataclasses import replace

import numpy as np

from sliceward.arrays import IntVector
from sliceward.scenario import Scenario
from sliceward.solvers.constraints import build_constraints
from sliceward.solvers.fluid.admission_cuts import build_admission_cuts
from sliceward.solvers.fluid.cuts import Cuts, build_quota_cuts, build_slot_cuts
from sliceward.solvers.fluid.demand import Demand, build_demand
from sliceward.solvers.fluid.phases import build_periodic_phases, list_periods
from sliceward.solvers.fluid.program import FluidProgram
from sliceward.solvers.fluid.resource_sets import build_resource_sets
from sliceward.solvers.fluid.sharing_cuts import build_sharing_cuts
from sliceward.solvers.placements.oracles import (
    NetworkOracle,
    PlacementOracle,
    PooledOracle,
    estimate_search_work,
)

# Work is a deterministic estimate of time, in nanoseconds.
_MAX_WORK = 1.5e9  # of one program
_MAX_SEARCH_WORK = _MAX_WORK / 15  # of the oracle in one round
_MAX_TYPES, _MAX_PERIODIC_TYPES = 5_000, 2_000
_MAX_PROBES = 8
_MIN_PROBE_UTILIZATION = 0.7
_PRIORITY_FACTOR = 100  # relative to the highest profit rate of a slice


def solve_fluid_program(scenario: Scenario) -> FluidProgram:
    """Return the program without stochastic cuts that gives the lowest bound within the work limits.

    The pooled program without sites is small enough to converge on any scenario. The next has each node, link and
    site, or failing that only each site. The last also has the time of the period.
    """
    graphs, network = scenario.graph_table, scenario.network
    pooled_oracle, demand = PooledOracle(graphs, network), build_demand(scenario, _MAX_TYPES)
    programs = [_solve_program(build_demand(scenario, 0), pooled_oracle)]
    if not network.is_pool:
        if can_search := estimate_search_work(graphs, network).sum() <= _MAX_SEARCH_WORK:
            programs.append(_solve_program(demand, NetworkOracle(graphs, network)))
        if not can_search or not programs[-1].solution.is_converged:
            programs.insert(1, _solve_program(demand, pooled_oracle))
    return _add_phases(_select_tightest(programs), is_approximate=False)


def tighten_program(program: FluidProgram) -> FluidProgram:
    """Return `program` with the knapsack, Erlang and admission cuts, or unchanged if its bound is then higher."""
    if not program.solution.bound:
        return program
    return _add_cuts(program, program.demand, _list_probes(program))


def solve_advice_program(program: FluidProgram) -> FluidProgram:
    """Return `program`, from `solve_fluid_program`, with cuts that need be only approximately valid.

    It estimates the values of bottlenecks and upgrades. Its optimum is not a bound.
    """
    if not program.solution.bound:
        return program
    if program.demand.occupancy.shape[1] == 1:
        program = _add_phases(program, is_approximate=True)
    probes = _list_probes(program)
    if program.demand.scenario.always_admit.any() and isinstance(program.oracle, NetworkOracle):
        probes += _list_probes(_solve_program(_prioritize_forced_classes(program.demand), program.oracle))
    distinct_probes = {probe.tobytes(): probe for probe in probes}
    return _add_cuts(program, replace(program.demand, is_approximate=True), list(distinct_probes.values()))


def describe_relaxation(program: FluidProgram) -> list[str]:
    scenario, is_constant = program.demand.scenario, program.demand.occupancy.shape[1] == 1
    has_start_interval = any(c.start_interval for c in scenario.classes.values())
    phrases = {
        "the classes with the most sites may choose their site": program.demand.ignores_sites,
        "periodic rates count as their means": is_constant and scenario.period,
        "starts are not rounded to start_interval": is_constant and has_start_interval,
        "failures take no capacity": scenario.failure_processes,
        "the solver stopped at its work limit": not program.solution.is_converged,
    }
    return [*program.oracle.describe_relaxation(), *(text for text, applies in phrases.items() if applies)]


def _solve_program(demand: Demand, oracle: PlacementOracle) -> FluidProgram:
    program = FluidProgram(demand, oracle, [build_quota_cuts(demand, is_stochastic=False)])
    program.solve(_MAX_WORK)
    return program


def _add_phases(program: FluidProgram, is_approximate: bool) -> FluidProgram:
    """Return `program` with the time of the period, if that lowers its bound."""
    scenario, network = program.demand.scenario, program.demand.scenario.network
    if not list_periods(scenario):
        return program
    max_phase_count = _MAX_PERIODIC_TYPES // max(len(build_demand(scenario, _MAX_TYPES)), 1)
    search_work = 0 if network.is_pool else estimate_search_work(scenario.graph_table, network).sum()
    if search_work <= _MAX_SEARCH_WORK:
        max_phase_count = min(max_phase_count, int(_MAX_SEARCH_WORK / max(search_work, 1)))
    if not (phases := build_periodic_phases(scenario, max_phase_count, is_approximate)):
        return program
    return _select_tightest(
        [program, _solve_program(build_demand(scenario, _MAX_TYPES, phases), program.oracle)]
    )


def _add_cuts(program: FluidProgram, demand: Demand, probes: list[IntVector]) -> FluidProgram:
    """`demand` has the request types of `program`."""
    columns, weights = program.get_admitted_columns()
    holding = np.bincount(columns.request_type, weights * columns.holding, len(demand)).astype(float)
    sets = build_resource_sets(demand, program.oracle, probes)
    cuts: list[Cuts] = [build_quota_cuts(demand, is_stochastic=True), build_slot_cuts(demand, sets, holding)]
    admission_cuts = build_admission_cuts(demand, sets, holding)
    if demand.is_approximate:  # admission cuts use mean rates, so they miss the peaks of a period
        modeled_sets = () if list_periods(demand.scenario) else admission_cuts.complete_sets
        cuts.append(build_sharing_cuts(demand, sets, modeled_sets))
    tightened = FluidProgram(demand, program.oracle, cuts, admission_cuts)
    tightened.solve(_MAX_WORK, start=program)
    return _select_tightest([program, tightened])


def _prioritize_forced_classes(demand: Demand) -> Demand:
    """Return `demand` with fees at which a program admits the `always_admit` classes, and so fills their resources."""
    durations = demand.class_times[:, 0]
    bonus = _PRIORITY_FACTOR * np.abs(demand.class_profits / durations).max()
    fees = demand.classes.fees + bonus * durations * demand.scenario.always_admit
    return replace(demand, classes=demand.classes._replace(fees=fees))


def _select_tightest(programs: list[FluidProgram]) -> FluidProgram:
    """Among equal bounds, prefer one that converged, and then the last, as it has the most detail."""
    lowest = min(program.solution.bound for program in programs)
    tied = [program for program in reversed(programs) if program.solution.bound <= lowest * (1 + 1e-7)]
    return max(tied, key=lambda program: program.solution.is_converged)


def _list_probes(program: FluidProgram) -> list[IntVector]:
    """Return the sets that types may be unable to avoid: the priced resources of each type, and the fullest ones."""
    if not isinstance(program.oracle, NetworkOracle):
        return []
    constraints = build_constraints(program.demand.scenario.network)
    utilization = program.compute_utilization()
    total_value = program.compute_prices(program.solution.duals) * constraints.capacity
    (full,) = np.nonzero(utilization > _MIN_PROBE_UTILIZATION)
    full = full[np.lexsort((-utilization[full], -total_value[full]))][:_MAX_PROBES]
    types = constraints.resource_type
    priced = [np.flatnonzero((total_value > 0) & (types == each)) for each in np.unique(types[full])]
    return [*full[:, None], *(resources for resources in priced if len(resources) > 1)]
