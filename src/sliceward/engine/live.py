"""What a live service needs beyond simulation: a real clock, slices restored after a restart, and dry runs."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sliceward.arrays import IntVector
from sliceward.engine.actions import ActionSpec
from sliceward.engine.batch import ADMITTED, REASONS, build_graph_arrays
from sliceward.engine.buffers import grow_buffers
from sliceward.engine.config import convert_max_durations
from sliceward.engine.engine import Actor, Engine
from sliceward.engine.lifecycle import run_due_events
from sliceward.engine.placement.workspace import resize_workspace
from sliceward.engine.resources.allocator import Allocation
from sliceward.engine.resources.slice_table import ActiveSlice, get_row
from sliceward.engine.schedule.availability import find_next_start, find_peaks, predict_active_counts
from sliceward.engine.schedule.changes import SliceChange, pop_changes
from sliceward.engine.schedule.outages import book_outage, list_touched_rows, move_slices
from sliceward.engine.schedule.relocation import move_rows
from sliceward.engine.schedule.restoration import restore_slice, split_allocations
from sliceward.engine.schedule.state import create_schedule
from sliceward.scenario.clock import compute_decision_time
from sliceward.scenario.outages import Outage
from sliceward.scenario.requests import Requests
from sliceward.scenario.scenario import Scenario


class EngineDecision(NamedTuple):
    """The expected profit and the opportunity cost are None unless the policy compared them."""

    reason: str | None  # None if admitted
    handle: int  # valid only if admitted
    expected_profit: float | None = None
    opportunity_cost: float | None = None


class DryRun(NamedTuple):
    """A decision that was not applied. The defaults are those of a rejection."""

    decision: EngineDecision
    margin: float = 0.0
    allocations: tuple[Allocation, ...] = ()
    victims: tuple[int, ...] = ()  # the handles of the slices that it would preempt


class LiveEngine(Engine):
    """An engine whose ticks are those of a real clock, so that times that are equal there are equal here.

    It always has a schedule, knows every finite duration, and has only the outages that it is told of.
    """

    def __init__(self, scenario: Scenario, action_spec: ActionSpec, ticks_per_unit: int, now: float) -> None:
        super().__init__(scenario, action_spec)
        config = self.state.config
        config.ticks_per_unit = ticks_per_unit
        config.max_duration = convert_max_durations(scenario, ticks_per_unit)
        self.state.now = self.state.schedule.timeline.time = now
        config.window = float(Fraction(str(scenario.admission.window)) * ticks_per_unit)
        config.period, config.has_variable_demand = scenario.period * ticks_per_unit, True
        self._scenario_ticks_per_tick = float(scenario.ticks_per_unit / ticks_per_unit)
        # `get_preempted_slice` reads this log.
        self.state.placement_log.is_enabled = bool(scenario.can_be_preempted.any())
        # A slice may be moved before the first batch is loaded.
        resize_workspace(self.state.workspace, build_graph_arrays(scenario.graph_table, scenario.network))
        self.reset_statistics()
        self._dry_run_statistics = self.state.statistics
        self.reset_statistics()

    def _create_schedule(self) -> None:
        state = self.state
        state.schedule = create_schedule(self.scenario, len(state.substrate.capacity), state.now)
        state.has_schedule = state.schedule.changes.is_enabled = True

    @property
    def now(self) -> float:
        return self.state.now

    @property
    def next_request_number(self) -> int:
        return self.state.batch.offset + len(self.state.batch.arrival)

    @next_request_number.setter
    def next_request_number(self, number: int) -> None:
        self.state.batch.offset = number - len(self.state.batch.arrival)

    def compile_kernels(self, actor: Actor) -> None:
        """Call each entry point without effect, so that no later call waits for the compiler."""
        nothing = np.zeros(0, np.int64)
        self.run_actor(actor)
        self.release_slice(self.restore_slice(ActiveSlice(0, self.now, self.now, 0, 0, ()), 0))
        self.is_within_quota(0, self.now, self.now)
        self.find_next_start(self.now)
        self.block_resources(outage := Outage(nothing, self.now, self.now))
        self.find_affected_slices(outage._replace(end=math.inf))
        move_rows(self.state, nothing, nothing, 0)

    def get_window_end(self, time: float) -> float:
        """Return the end of the window that contains `time`, or `time` if the scenario has no window."""
        return compute_decision_time(time, self.state.config.window)

    def load_batch(self, requests: Requests) -> None:
        requests = replace(requests, is_duration_known=requests.duration < math.inf)
        super().load_batch(requests)
        batch, factor = self.state.batch, self._scenario_ticks_per_tick
        batch.opportunity_cost.fill(float("nan"))
        # An online policy plans on these requests in the scenario's ticks.
        start = None if requests.start is None else requests.start * factor
        batch._requests = replace(
            requests, arrival=batch.arrival * factor, duration=batch.duration * factor, start=start
        )

    def advance_clock(self, until: float) -> None:
        """Advance the clock without recording the slices' usage, which would visit all of them."""
        self.state.now = max(self.state.now, until)
        run_due_events(self.state)

    def list_decisions(self) -> list[EngineDecision]:
        """Return the decision on each request of the batch that has just run."""
        batch = self.state.batch
        columns = (batch.outcome, batch.handle, batch.expected_profit, batch.opportunity_cost)
        rows = zip(*(column[: len(batch.arrival)].tolist() for column in columns), strict=True)
        return [
            EngineDecision(REASONS[outcome], handle, *((profit, cost) if math.isfinite(cost) else ()))
            for outcome, handle, profit, cost in rows
        ]

    def get_preempted_slice(self, change: SliceChange) -> ActiveSlice:
        """Return a slice that the last batch both admitted and preempted. Its allocations have no amounts."""
        batch, log = self.state.batch, self.state.placement_log
        request = change.request_number - batch.offset
        rows = np.flatnonzero(log.request[: log.count] == request)
        allocations = tuple(
            Allocation(log.element_index.item(i), log.resource_index.item(i), 0) for i in rows
        )
        start, duration, fee = (column.item(request) for column in (batch.start, batch.duration, batch.fee))
        return ActiveSlice(change.slice_class, start, start + duration, fee, change.margin, allocations)

    def count_slices(self) -> tuple[dict[str, int], dict[str, int]]:
        """Return each class's number of active slices, and of reserved ones."""
        active, reserved = (
            dict(zip(self.scenario.classes, counts.tolist(), strict=True))
            for counts in (self.state.slices.active_counts, self.state.schedule.reserved_counts)
        )
        return active, reserved

    def compute_cost(self, allocations: Sequence[Allocation]) -> float:
        """Return the cost of `allocations` per time unit."""
        costs = self.state.substrate.cost
        return float(sum(amount * costs.item(index) for _, index, amount in allocations))

    def sum_resource_usage(self) -> list[tuple[float, float]]:
        """Return (used, capacity) of each resource type over all nodes, and last of bandwidth over all links."""
        network, substrate = self.scenario.network, self.state.substrate
        usage = np.bincount(
            substrate.aggregate_index, self.state.schedule.current_usage, len(substrate.aggregate_capacity)
        )
        used, capacity = (
            np.append(amounts[:-1].reshape(len(network.tiers), -1).sum(axis=0), amounts[-1]) / network.scales
            for amounts in (usage, substrate.aggregate_capacity)
        )
        return list(zip(used.tolist(), capacity.tolist(), strict=True))

    def list_peak_usage(self, indices: Sequence[int], start: float, end: float) -> list[int]:
        """Return the peak in [start, end) of each timeline: a resource's, or after all those, a quota's."""
        timeline, peaks = self.state.schedule.timeline, np.empty(len(indices), np.int64)
        find_peaks(timeline, np.array(indices, np.int64), float(max(start, self.now)), float(end), peaks)
        return list(peaks.tolist())

    def is_within_quota(self, slice_class: int, start: float, end: float) -> bool:
        """Whether `max_active` allows one more slice throughout [start, end)."""
        [count] = self.list_peak_usage([len(self.state.substrate.capacity) + slice_class], start, end)
        return bool(count < self.state.config.quota[slice_class])

    def restore_slice(self, terms: ActiveSlice, request_number: int) -> int:
        """Book a slice, and return its handle. Capacity is not checked."""
        return restore_slice(self.state, terms, request_number)

    def register_admissions(self, slice_classes: IntVector) -> None:
        """Count restored slices as new, or an online policy would infer fewer ends from its slice counts."""
        np.add.at(self.state.statistics.outcomes[:, ADMITTED], slice_classes, 1)
        self.next_request_number += len(slice_classes)

    def evaluate_request(
        self, requests: Requests, actor: Actor, allocations: Sequence[Allocation] | None = None
    ) -> DryRun:
        """Decide one request, and leave the engine as it was.

        With `allocations`, the request adds them to a slice: it preempts nothing, and has no quota or window.
        """
        state, schedule = self.state, self.state.schedule
        saved = state.now, state.statistics, state.slices.active_counts, self.next_request_number
        window = state.config.window
        first_change, schedule.is_placement_fixed = schedule.changes.count, allocations is not None
        if allocations is not None:
            _, schedule.fixed_resources, schedule.fixed_amounts = split_allocations(allocations)
            grow_buffers(state, len(allocations))
            state.config.window = 0.0
        state.statistics, schedule.is_dry_run = self._dry_run_statistics, True
        if state.config.window:
            state.slices.active_counts = predict_active_counts(state, self.get_window_end(self.now))
        try:
            self.run_batch(requests, actor)
        finally:
            state.now, state.statistics, state.slices.active_counts, self.next_request_number = saved
            state.config.window = window
            schedule.is_dry_run = schedule.is_placement_fixed = False
            state.feasibility.state_version += 1
        (decision,), changes = self.list_decisions(), pop_changes(schedule.changes, first_change)
        if decision.reason:
            return DryRun(decision)
        return DryRun(
            decision, changes[0].margin, changes[0].allocations, tuple(c.handle for c in changes[1:])
        )

    def find_next_start(self, refused_start: float) -> float:
        """Return the next start that might suit the request last evaluated, or infinity."""
        return find_next_start(self.state, float(refused_start))

    def block_resources(self, outage: Outage) -> None:
        """Keep placements out of `outage`. The slices that it touches stay until they are moved."""
        book_outage(self.state, outage)

    def unblock_resources(self, outage: Outage) -> None:
        book_outage(self.state, outage, -1)

    def find_affected_slices(self, outage: Outage) -> list[int]:
        """Return the handles of the slices that `outage` touches, in the order in which to move them."""
        return list(self.state.slices.rows["handle"][list_touched_rows(self.state, outage)].tolist())

    def move_slices(self, handles: Sequence[int], requests: Requests) -> None:
        """Place each slice anew with the graph, site and price of its request, or end it. See `pop_changes`."""
        rows, bookings = get_row(np.array(handles, np.int64)), self.state.schedule.bookings
        bookings["site"][rows], bookings["price"][rows] = requests.site, requests.price
        graphs = build_graph_arrays(requests.graphs, self.scenario.network)
        move_slices(self.state, rows, graphs, np.ascontiguousarray(requests.graph))
