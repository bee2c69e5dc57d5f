"""A pool as a Markov decision process, whose state is the number of active slices of each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sliceward.arrays import BoolMatrix, BoolVector, FloatVector, Int32Matrix, IntMatrix, IntVector
from sliceward.engine.accounting import compute_class_profits
from sliceward.engine.actions import ACCEPT
from sliceward.engine.batch import build_graph_arrays
from sliceward.engine.engine import Engine
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.state import EngineState
from sliceward.errors import InputError
from sliceward.jit.decorators import jit_entry_point
from sliceward.policies.base import Policy
from sliceward.policies.dispatch import CompiledPolicy, select_action
from sliceward.scenario import Scenario
from sliceward.scenario.requests import build_representative_requests

# The size is states x classes, to which time and memory are proportional.
MAX_MDP_SIZE = 15_000_000
MAX_FAST_MDP_SIZE = 600_000


def find_inexact_reason(scenario: Scenario, max_size: int = MAX_MDP_SIZE) -> str | None:
    """Return why the scenario is not an MDP of at most `max_size` states x classes, or None if it is one."""
    if not scenario.network.is_pool:
        return "it is a network, not a pool"
    if scenario.trace:
        return "it replays a trace"
    if scenario.admission.window:
        return "it answers per window (admission.window)"
    if scenario.admission.duration_known:
        return "its durations are known (admission.duration_known)"
    if scenario.has_reservations:
        return "it has reservations (lead_time or start_interval)"
    if scenario.can_be_preempted.any():
        return "its slices can be preempted (preemptible)"
    if scenario.has_outages:
        return "it has outages"
    if np.isfinite(scenario.max_durations).any():
        return "it limits durations (max_duration)"
    if scenario.period:
        return "its arrival rates vary"
    if any(duration.distribution != "exponential" for duration in scenario.duration_distributions):
        return "its durations are not all exponential"
    max_states = max_size // len(scenario.classes)
    if count_states(scenario, max_states) > max_states:
        return f"it has more than {max_states:,} states (scale capacities and rates down together)"
    return None


def count_states(scenario: Scenario, max_states: int) -> int:
    """Return the number of states, or `max_states` + 1 if there are more."""
    return _enumerate_states(*_build_constraints(scenario), max_states, np.zeros((0, 0), np.int32))


@dataclass(frozen=True, eq=False)
class PoolMdp:
    """States are in lexicographic order. An admission or a departure that is impossible leads to the same state."""

    active_counts: Int32Matrix  # state x class
    after_admission: Int32Matrix  # state x class: the next state
    after_departure: Int32Matrix
    arrival_rate: FloatVector  # this and the next three: by class
    service_rate: FloatVector
    profit: FloatVector  # the expected profit of one admission, plus the rejection penalty that it avoids
    always_admit: BoolVector
    base_profit_rate: float  # of rejecting every request

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        if reason := find_inexact_reason(scenario):
            raise InputError(
                f"{scenario.source}: has no exact solution, as {reason}; `run` scores policies against a bound"
            )
        counts = np.empty((count_states(scenario, MAX_MDP_SIZE), len(scenario.classes)), np.int32)
        _enumerate_states(*_build_constraints(scenario), len(counts), counts)
        after_admission = np.arange(len(counts), dtype=np.int32)[:, None].repeat(counts.shape[1], axis=1)
        transitions = after_admission, after_admission.copy()
        _fill_transitions(counts, *transitions)
        rates = scenario.mean_rates, 1 / scenario.mean_durations
        profit = compute_class_profits(scenario) + scenario.rejection_penalties
        base_profit_rate = -float(scenario.mean_rates @ scenario.rejection_penalties)
        return cls(counts, *transitions, *rates, profit, scenario.always_admit, base_profit_rate)

    def __len__(self) -> int:
        return len(self.active_counts)


def tabulate_policy(scenario: Scenario, mdp: PoolMdp, policy: Policy) -> BoolMatrix:
    """Return whether `policy` accepts, by state and class, by setting an engine to each state in turn."""
    engine, accepts = Engine(scenario, policy.action_spec), np.empty(mdp.active_counts.shape, bool)
    engine.load_batch(build_representative_requests(scenario))
    _query_policy(engine.state, policy.compiled, mdp.active_counts, _build_constraints(scenario)[1], accepts)
    return accepts


@jit_entry_point
def _query_policy(
    state: EngineState, policy: CompiledPolicy, counts: Int32Matrix, demand: IntMatrix, accepts: BoolMatrix
) -> None:
    usage = state.allocator.aggregate_usage
    for row in range(len(counts)):
        usage.fill(0)
        state.slices.count = 0
        for slice_class in range(len(demand)):
            state.slices.active_counts[slice_class] = counts[row, slice_class]
            state.slices.count += counts[row, slice_class]
            for resource in range(demand.shape[1]):
                usage[resource] += counts[row, slice_class] * demand[slice_class, resource]
        for slice_class in range(len(demand)):
            state.batch.order[0] = slice_class
            accepts[row, slice_class] = select_action(state, policy) == ACCEPT


def _build_constraints(scenario: Scenario) -> tuple[IntVector, IntMatrix, IntVector]:
    """Return the capacity, each class's demand, and its quota, which is 0 if it is never admitted."""
    graphs = build_graph_arrays(scenario.graph_table, scenario.network)
    quota = np.where((scenario.mean_rates > 0) & (np.diff(graphs.first_group) == 1), scenario.quotas, 0)
    return build_substrate(scenario.network).capacity, graphs.demand[graphs.first_group[:-1]], quota


@jit_entry_point
def _enumerate_states(
    capacity: IntVector, demand: IntMatrix, quota: IntVector, max_states: int, states: Int32Matrix
) -> int:
    """Return the state count, capped at `max_states` + 1, and fill the rows of `states` in lexicographic order."""
    class_count, resource_count = demand.shape
    counts, residual, state_count = np.zeros(class_count, np.int64), capacity.copy(), 0
    while state_count <= max_states:
        if state_count < len(states):
            for c in range(class_count):
                states[state_count, c] = counts[c]
        state_count += 1
        # Increment the last class that fits, and reset those after it.
        for c in range(class_count - 1, -1, -1):
            fits = counts[c] < quota[c]
            for resource in range(resource_count):
                fits &= demand[c, resource] <= residual[resource]
            change = 1 if fits else -counts[c]
            counts[c] += change
            for resource in range(resource_count):
                residual[resource] -= change * demand[c, resource]
            if fits:
                break
        else:
            break
    return state_count


@jit_entry_point
def _fill_transitions(counts: Int32Matrix, on_admission: Int32Matrix, on_departure: Int32Matrix) -> None:
    """A departure preserves the order of states, so one pass per class finds each state's successor."""
    state_count, class_count = counts.shape
    for c in range(class_count):
        lower = 0
        for state in range(state_count):
            if counts[state, c] == 0:
                continue
            column = 0
            while column < class_count:
                if counts[lower, column] == counts[state, column] - (column == c):
                    column += 1
                else:
                    lower, column = lower + 1, 0
            on_departure[state, c], on_admission[lower, c] = lower, state
