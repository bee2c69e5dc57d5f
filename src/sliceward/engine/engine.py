"""The engine's Python interface: load a batch of requests, then run an actor on it or step it."""

from typing import Any, Protocol

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntVector
from sliceward.engine import lifecycle
from sliceward.engine.accounting import Account, compute_profit
from sliceward.engine.actions import NO_ACTION, ActionSpec, build_action_table
from sliceward.engine.batch import POLICY, create_empty_batch, load_requests
from sliceward.engine.buffers import grow_buffers
from sliceward.engine.config import build_admission_config
from sliceward.engine.events import EventQueue
from sliceward.engine.placement import get_placer_address
from sliceward.engine.placement.custom import CustomPlacer, PlacerCallback
from sliceward.engine.placement.priced.state import create_pricing_state
from sliceward.engine.placement.workspace import create_workspace, resize_workspace
from sliceward.engine.resources.allocator import create_allocator, list_allocations
from sliceward.engine.resources.slice_table import NO_HANDLE, ActiveSlice, create_slice_table, get_row
from sliceward.engine.resources.substrate import build_substrate
from sliceward.engine.resources.timeline import sample_usage
from sliceward.engine.schedule.admission import admit_scheduled_request, precheck_scheduled_request
from sliceward.engine.schedule.changes import SliceChange, pop_changes
from sliceward.engine.schedule.lifecycle import cancel_slice, process_scheduled_events
from sliceward.engine.schedule.outages import OutageSimulator
from sliceward.engine.schedule.preemption import plan_preemption
from sliceward.engine.schedule.selection import resolve_residual_capacity
from sliceward.engine.schedule.state import create_disabled_schedule, create_schedule, needs_schedule
from sliceward.engine.state import (
    MAX_LAYER_WIDTH,
    DecisionEpoch,
    EngineState,
    FeasibilityCache,
    PolicyScratch,
)
from sliceward.engine.statistics import PlacementLog, create_statistics
from sliceward.engine.stepping import ACTION_REQUIRED, INTERRUPTED, check_admissible, step_engine
from sliceward.jit.decorators import compile_function_pointer
from sliceward.scenario.requests import Requests
from sliceward.scenario.scenario import Scenario


class Actor(Protocol):
    """What selects the actions: a policy, or a learning agent."""

    @property
    def action_spec(self) -> ActionSpec: ...

    def run_steps(self, state: EngineState) -> int:
        """Act while the engine's status is ACTION_REQUIRED, and return the status that ended that."""


class Engine:
    """One network over time, initially empty. All times are in ticks."""

    def __init__(self, scenario: Scenario, action_spec: ActionSpec) -> None:
        self.scenario = scenario
        substrate = build_substrate(scenario.network)
        class_count = len(scenario.classes)
        allocator = create_allocator(substrate)
        key_length = class_count + len(substrate.aggregate_capacity) + 1
        cache_columns = ("version", "graph", "site", "precheck_result", "placement_result")
        self.state = EngineState(
            now=min(0, scenario.trace.arrival[0]) if scenario.trace else 0,
            substrate=substrate,
            config=build_admission_config(scenario),
            allocator=allocator,
            slices=create_slice_table(class_count),
            events=EventQueue(time=[], event=[]),
            account=Account(),
            batch=create_empty_batch(),
            epoch=DecisionEpoch(decline_outcome=POLICY),
            workspace=create_workspace(scenario, substrate, allocator),
            feasibility=FeasibilityCache(
                state_version=1, **{name: np.zeros(class_count) for name in cache_columns}
            ),
            scratch=PolicyScratch(
                activations=np.zeros((2, MAX_LAYER_WIDTH), np.float32), key=np.zeros(key_length)
            ),
            placement_log=PlacementLog(request=[], element_index=[], resource_index=[]),
        )
        self.state.pricing = create_pricing_state(self.state.workspace, scenario.admission.window)
        self._outages: OutageSimulator | None = None
        self._create_schedule()
        grow_buffers(self.state, 0)
        self.reset_statistics()
        self.configure_actions(action_spec)

    def _create_schedule(self) -> None:
        scenario, state = self.scenario, self.state
        state.has_schedule = needs_schedule(scenario)
        if not state.has_schedule:
            state.schedule = create_disabled_schedule()
            return
        state.schedule = create_schedule(scenario, len(state.substrate.capacity), state.now)
        self._outages = OutageSimulator(scenario, state) if scenario.has_outages else None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_placer_callback": None}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self.configure_actions(self.action_spec)  # a function pointer is valid in one process only

    def configure_actions(self, action_spec: ActionSpec) -> None:
        """Set the placer and the action space, from the next decision epoch on."""
        self.action_spec, state = action_spec, self.state
        self._placer_callback, state.workspace.compact.max_starts = None, action_spec.effort
        if isinstance(action_spec.placement, CustomPlacer):
            self._placer_callback = PlacerCallback(action_spec.placement, self.scenario, state)
            state.workspace.placer_address = self._placer_callback.address
        else:
            state.workspace.placer_address = get_placer_address(self.scenario.network, action_spec.placement)
        state.actions, state.config.preempts_by_choice = build_action_table(self.scenario, action_spec), False
        state.feasibility.state_version += 1
        if state.has_schedule:
            self._link_schedule()

    def _link_schedule(self) -> None:
        """Set the addresses of the schedule's kernels, which are compiled on first use."""
        scenario, schedule = self.scenario, self.state.schedule
        schedule.events_address = compile_function_pointer(process_scheduled_events)
        schedule.precheck_address = compile_function_pointer(precheck_scheduled_request)
        schedule.admission_address = compile_function_pointer(admit_scheduled_request)
        if len(scenario.network.nodes) > 1:
            interval = self.state.allocator.interval
            interval.timeline = schedule.timeline
            interval.resolver_address = compile_function_pointer(resolve_residual_capacity)
        if scenario.can_be_preempted.any():
            schedule.preemption.planner_address = compile_function_pointer(plan_preemption)
        placer = self.action_spec.placement
        builtin_placer = scenario.admission.placement if isinstance(placer, CustomPlacer) else placer
        schedule.placer_address = get_placer_address(scenario.network, builtin_placer)

    def load_batch(self, requests: Requests) -> None:
        """Load the next requests, after all earlier ones are decided. A batch must not split a window."""
        state, batch = self.state, self.state.batch
        if self._outages:
            self._outages.keep_batch_graphs()
        load_requests(batch, requests, self.scenario.network)
        if getattr(state.workspace, "graphs", None) is not batch.graphs:
            resize_workspace(state.workspace, batch.graphs)
            state.config.has_variable_demand |= requests.graphs is not self.scenario.graph_table
            state.feasibility.state_version += 1
        state.epoch.cursor = state.epoch.end = state.placement_log.count = 0
        if state.placement_log.is_enabled:
            batch.opportunity_cost.fill(np.nan)

    def run_batch(self, requests: Requests, actor: Actor) -> None:
        self.load_batch(requests)
        self.run_actor(actor)

    def run_actor(self, actor: Actor) -> int:
        """Let `actor` decide, and return the status that stopped it: BATCH_EXHAUSTED or PAUSED."""
        while (status := actor.run_steps(self.state)) == INTERRUPTED:
            self.handle_interrupt()
        self.raise_placer_error()
        return status

    def step(self, action: int = NO_ACTION) -> bool:
        """Apply `action`, and advance to the next decision. Return False if the batch is exhausted."""
        while (status := step_engine(self.state, action)) == INTERRUPTED:
            self.handle_interrupt()
            action = NO_ACTION
        self.raise_placer_error()
        return status == ACTION_REQUIRED

    def can_admit(self) -> bool:
        """Whether accepting the current request would admit it."""
        is_admissible = check_admissible(self.state)
        self.raise_placer_error()
        return is_admissible

    def raise_placer_error(self) -> None:
        """Re-raise the exception, if any, that a custom placer raised inside a kernel."""
        if self._placer_callback:
            self._placer_callback.raise_pending_error()

    def advance_clock(self, until: float) -> None:
        """Advance the clock between batches, and bring the statistics up to `until`."""
        while not lifecycle.advance_clock(self.state, float(until)):
            self.handle_interrupt()

    def handle_interrupt(self) -> None:
        """Do what a kernel has stopped for: start an outage that is due, and grow the buffers that are full."""
        if self._outages:
            self._outages.start_due_outage()
        if len(self.state.batch.arrival):
            grow_buffers(self.state, self.state.batch.graphs.max_allocation_count)

    def start_failures(self, rng: np.random.Generator) -> None:
        """Draw the scenario's `network.failures` from `rng`, from now until `reset_network`."""
        if self._outages:
            self._outages.start_failures(rng)

    def finish_outages(self) -> None:
        """Advance the clock through the remaining `[[outages]]`, so that what they cost is settled."""
        if self._outages:
            self.advance_clock(self._outages.stop_failures())

    def reset_network(self, time: float) -> None:
        """Empty the network and set the clock, which may go back."""
        self.release_all_slices()
        state, is_logging = self.state, self.state.schedule.changes.is_enabled
        state.now = time
        if state.has_schedule:
            self._create_schedule()
            state.schedule.changes.is_enabled = is_logging
            grow_buffers(state, 0)
            self.configure_actions(self.action_spec)

    def pop_changes(self) -> list[SliceChange]:
        """Return the moves and early ends since the last call, if `schedule.changes.is_enabled`."""
        return pop_changes(self.state.schedule.changes)

    def list_booked_usage(self, times: FloatVector) -> FloatMatrix:
        """Return time x resource index, in scaled units, for `times` from now on. An outage counts as full."""
        capacity = self.state.substrate.capacity
        usage = np.zeros((len(times), len(capacity)), np.int64)
        sample_usage(self.state.schedule.timeline, np.maximum(times, self.state.now), usage)
        return np.asarray(np.minimum(usage, capacity), float)

    def list_handles(self) -> IntVector:
        """Return the handles of the slices that are active or reserved."""
        handles = self.state.slices.rows["handle"]
        return np.asarray(handles[handles != NO_HANDLE])

    def get_slice(self, handle: int) -> ActiveSlice:
        """Return the terms and allocations of a slice that is active or reserved."""
        _, slice_class, head, start, duration, fee, margin, _ = self.state.slices.rows.item(get_row(handle))
        allocations = list_allocations(self.state.allocator, head)
        return ActiveSlice(slice_class, start, start + duration, fee, margin, allocations)

    def release_slice(self, handle: int) -> bool:
        """End a slice now, without a settlement. Return False if it has already ended."""
        release = cancel_slice if self.state.has_schedule else lifecycle.release_slice
        return release(self.state, handle)

    def release_all_slices(self) -> None:
        for handle in self.list_handles().tolist() if self.state.has_schedule else ():
            cancel_slice(self.state, handle)
        lifecycle.release_all_slices(self.state)

    def compute_accrued_profit(self) -> float:
        """Return the booked profit, less the share of each active slice's that its remaining time accounts for."""
        state, terms = self.state, self.state.slices.rows[get_row(self.list_handles())]
        durations = terms["duration"]
        profits = compute_profit(terms["fee"], terms["margin"], durations / state.config.ticks_per_unit)
        remaining_times = np.minimum(terms["start"] + durations - state.now, durations)
        remaining_shares = remaining_times / np.maximum(durations, 1e-300)
        return float(state.statistics.profit.sum() - profits @ remaining_shares)

    def reset_statistics(self) -> None:
        """Count from now. If slices are active, call `advance_clock` first."""
        class_count, resource_count = len(self.scenario.classes), len(self.state.substrate.capacity)
        self.state.statistics = create_statistics(class_count, resource_count, self.state.now)
