"""Translates between the service's slice ids and records, and the engine's handles and batches."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np

from sliceward.engine.accounting import compute_profit
from sliceward.engine.engine import Actor
from sliceward.engine.live import EngineDecision, LiveEngine
from sliceward.engine.resources.allocator import Allocation
from sliceward.engine.resources.slice_table import ActiveSlice
from sliceward.engine.schedule.changes import ChangeType
from sliceward.errors import InputError
from sliceward.evaluation.decision_log import describe_placement
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.outages import Outage
from sliceward.scenario.requests import Requests
from sliceward.scenario.schema import BANDWIDTH
from sliceward.service.allocations import AllocationCodec
from sliceward.service.clock import get_ticks_per_unit
from sliceward.service.conversion import build_requests, build_slice_requests
from sliceward.service.decisions import AdmissionDecision, AdmittedSlice, SliceMove, SlicePlacement
from sliceward.service.request import SliceRequest, Terms
from sliceward.service.schemas import Usage
from sliceward.service.storage.repository import SliceRecord

_PLACEMENT_CACHE_SIZE = 256  # placements recur, and on a pool each class has only one


class EngineAdapter:
    def __init__(self, scenario: Scenario, actor: Actor, now: float, next_sequence_number: int) -> None:
        self.scenario, self._actor, self.ticks_per_unit = scenario, actor, get_ticks_per_unit(scenario)
        self.engine = LiveEngine(scenario, actor.action_spec, self.ticks_per_unit, now)
        self.engine.next_request_number = next_sequence_number
        self.codec = AllocationCodec(scenario.network, self.engine.state.substrate.unit)
        self.class_indices = {name: index for index, name in enumerate(scenario.classes)}
        # Earlier arrivals count as this time, so that they form one decision epoch even if the window changed.
        self._load_time = now
        self._handles: dict[str, int] = {}  # of active and reserved slices, by id
        self._ids: dict[int, str] = {}  # the inverse
        self._get_cached_placement = lru_cache(_PLACEMENT_CACHE_SIZE)(self._build_placement)
        self.decode_allocations = lru_cache(_PLACEMENT_CACHE_SIZE)(self.codec.decode_allocations)

    def decide_requests(
        self, requests: Sequence[SliceRequest], arrivals: Sequence[float]
    ) -> list[AdmissionDecision]:
        """Decide the requests of one instant, or of one whole window."""
        engine, first_number = self.engine, self.engine.next_request_number
        arrivals = [max(time, self._load_time) for time in arrivals]
        engine.run_batch(build_requests(self.scenario, requests, arrivals, engine.now), self._actor)
        results = engine.list_decisions()
        for request, result in zip(requests, results, strict=True):
            if not result.reason:
                self._handles[request.id], self._ids[result.handle] = result.handle, request.id
        victims: dict[int, tuple[str, ...]] = {}  # by the number of the preempting request
        preempted_at_once: dict[int, ActiveSlice] = {}  # by handle
        for change in engine.pop_changes():
            victims[change.cause] = (*victims.get(change.cause, ()), id := self._ids[change.handle])
            self._drop_handle(id)
            if change.request_number >= first_number:
                preempted_at_once[change.handle] = engine.get_preempted_slice(change)
        decisions = []
        for number, (request, result) in enumerate(zip(requests, results, strict=True), first_number):
            if result.reason:
                decisions.append(self._build_rejection(request, result))
            else:
                admitted = preempted_at_once.get(result.handle) or engine.get_slice(result.handle)
                decisions.append(
                    self._build_admission(request, result, admitted, number, victims.get(number, ()))
                )
        return decisions

    def evaluate_request(self, terms: Terms, requests: Requests, policy: Actor) -> AdmissionDecision:
        """Return the decision on `requests`, which is `terms` converted, and change nothing."""
        result, margin, allocations, victims = self.engine.evaluate_request(requests, policy)
        if result.reason:
            return self._build_rejection(terms, result)
        start = max(requests.get_starts().item(), self.engine.get_window_end(self.engine.now))
        end, fee = start + requests.duration.item(), requests.fee.item()
        admitted = ActiveSlice(requests.slice_class.item(), start, end, fee, margin, allocations)
        return self._build_admission(terms, result, admitted, 0, tuple(self._ids[item] for item in victims))

    def _build_rejection(self, terms: Terms, result: EngineDecision) -> AdmissionDecision:
        penalty = self.scenario.classes[terms.slice_class].rejection_penalty
        return AdmissionDecision(
            result.reason, result.expected_profit, result.opportunity_cost, 0.0 - penalty
        )

    def _build_admission(
        self,
        terms: Terms,
        result: EngineDecision,
        admitted: ActiveSlice,
        number: int,
        victims: tuple[str, ...],
    ) -> AdmissionDecision:
        class_index, start, end, fee, margin, allocations = admitted
        placement, duration = self._get_placement(terms, allocations), (end - start) / self.ticks_per_unit
        stated_end: float | None = end
        if end == math.inf:
            stated_end, duration = None, self.scenario.mean_durations.item(class_index)
        fields = AdmittedSlice(start, stated_end, fee, margin, placement.encoded_allocations, number)
        amounts = result.expected_profit, result.opportunity_cost, compute_profit(fee, margin, duration)
        return AdmissionDecision(None, *amounts, fields, placement, victims)

    def _get_placement(self, terms: Terms, allocations: tuple[Allocation, ...]) -> SlicePlacement:
        if terms.functions:
            return self._build_placement(terms.slice_class, allocations, terms.get_graph(self.scenario))
        return self._get_cached_placement(terms.slice_class, allocations)

    def _build_placement(
        self, class_name: str, allocations: tuple[Allocation, ...], graph: RequestGraph | None = None
    ) -> SlicePlacement:
        slice_class, pairs = self.scenario.classes[class_name], [item[:2] for item in allocations]
        hosts = describe_placement(graph or slice_class.graph, self.scenario.network, pairs)
        return SlicePlacement(self.codec.encode_allocations(allocations), list(slice_class.extras), **hosts)

    def advance_clock(self, now: float, expired_ids: Sequence[str]) -> None:
        """Advance to `now`, and drop the handles of `expired_ids`, whose slices the engine ends by itself."""
        self.engine.advance_clock(now)
        for id in expired_ids:
            self._drop_handle(id)

    def _drop_handle(self, id: str) -> int:
        del self._ids[handle := self._handles.pop(id)]
        return handle

    def release_slice(self, id: str) -> None:
        self.engine.release_slice(self._drop_handle(id))

    def book_slice(self, record: SliceRecord) -> None:
        """Give the engine the slice as `record` has it, in place of any earlier version. Nothing is checked."""
        assert record.start is not None
        assert record.sequence_number is not None
        if record.id in self._handles:
            self.release_slice(record.id)
        class_index, end = self.class_indices[record.slice_class], record.end or math.inf
        allocations = self.decode_allocations(record.holds)
        terms = ActiveSlice(class_index, record.start, end, record.fee, record.margin, allocations)
        self._handles[record.id] = handle = self.engine.restore_slice(terms, record.sequence_number)
        self._ids[handle] = record.id

    def is_within_quota(self, record: SliceRecord, start: float, end: float) -> bool:
        return self.engine.is_within_quota(self.class_indices[record.slice_class], start, end)

    def find_conflict(self, record: SliceRecord, start: float, end: float) -> str:
        """Describe what keeps the scenario from holding one more slice like `record` in [start, end), or return ""."""
        if (class_index := self.class_indices.get(name := record.slice_class)) is None:
            return f"is of class {name!r}, which the scenario lacks"
        amounts, substrate = Counter[int](), self.engine.state.substrate
        for _, index, amount in self.decode_allocations(record.holds):
            amounts[index] += amount
        if not self.is_within_quota(record, start, end):
            return f"exceeds slices.{name}.max_active = {self.scenario.quotas[class_index]}"
        peaks = self.engine.list_peak_usage(list(amounts), start, end)
        for (index, amount), peak in zip(amounts.items(), peaks, strict=True):
            if peak + amount > (capacity := substrate.capacity[index]):
                cause = ", which leaves too little beside the earlier slices" if amount <= capacity else ""
                held = f"{self.codec.sum_amounts(str(record.holds), index):.12g} of {self.codec.names[index]}"
                return f"holds {held}, but the scenario has {capacity * substrate.unit[index]:.12g}{cause}"
        return ""

    def find_affected_slices(self, outage: Outage) -> list[str]:
        """Return the ids of the slices that `outage` touches, in the order in which to move them."""
        return [self._ids[handle] for handle in self.engine.find_affected_slices(outage)]

    def move_slices(self, records: Sequence[SliceRecord]) -> list[SliceMove | None]:
        """Free the slices and place each anew, at the price of its admission. None means that it is released."""
        bodies: dict[str, Terms] = {}
        for record in records:
            with suppress(InputError):  # an edit of its class may have made the request invalid
                (terms := Terms.from_json(record.request)).check_graph(self.scenario)
                bodies[record.id] = terms
            if record.id not in bodies:
                self.release_slice(record.id)
        if not (movable := [record for record in records if record.id in bodies]):
            return [None] * len(records)
        scales = [record.scale for record in movable]
        requests = build_slice_requests(self.scenario, list(bodies.values()), scales, self.engine.now)
        prices = [
            item.margin + self.engine.compute_cost(self.decode_allocations(item.holds)) for item in movable
        ]
        moves = self.place_slices(bodies, replace(requests, price=np.array(prices)))
        return [moves.get(record.id) for record in records]

    def place_slices(self, bodies: dict[str, Terms], requests: Requests) -> dict[str, SliceMove]:
        """Place the booked slices anew as `requests`, and release those that do not fit. Both dicts are by id."""
        self.engine.move_slices([self._handles[id] for id in bodies], requests)
        moves = {}
        for change in self.engine.pop_changes():
            id = self._ids[change.handle]
            if change.change_type == ChangeType.MOVED:
                moves[id] = SliceMove(change.margin, self._get_placement(bodies[id], change.allocations))
            else:
                self._drop_handle(id)
        return moves

    def get_resource_usage(self) -> dict[str, Usage]:
        """Return each resource type over all nodes, and bandwidth over all links if there are any."""
        network = self.scenario.network
        names = (*network.resources, BANDWIDTH) if len(network.links) else network.resources
        rows = zip(names, self.engine.sum_resource_usage(), strict=False)
        return {name: Usage(used=used, total=capacity) for name, (used, capacity) in rows}
