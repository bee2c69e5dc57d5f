"""The demand on each resource, as a simulation under the current prices shows it.

An opportunity is one resource of a request's best placement, whether it was admitted or not, with what more the
request could have paid for it.
"""

from math import inf
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from sliceward.algorithms.samplers import RequestSample
from sliceward.arrays import FloatMatrix, FloatVector, IntVector
from sliceward.engine.accounting import compute_profit
from sliceward.engine.actions import ACCEPT, REJECT
from sliceward.engine.admission import get_current_request, try_placement
from sliceward.engine.batch import ADMITTED
from sliceward.engine.placement.priced.prices import price_unit
from sliceward.engine.placement.priced.state import NO_RESOURCE
from sliceward.engine.resources.allocator import NO_ALLOCATION, get_residual_capacity, rollback_allocations
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import ACTION_REQUIRED, INTERRUPTED, advance_to_decision, apply_action
from sliceward.jit.decorators import call_function_pointer, jit_entry_point, jit_kernel
from sliceward.jit.struct import Struct, extend_arrays
from sliceward.policies import request_pricing
from sliceward.policies.horizons import ShadowPrices, set_horizon
from sliceward.policies.shadow_prices import ShadowPricePolicy, prepare_pricing
from sliceward.progress import report_progress
from sliceward.scenario.scenario import NO_QUOTA

OPPORTUNITY = np.dtype(
    [
        ("row", np.int64),  # of the policy's prices
        ("slice_class", np.int64),
        ("amount", np.int64),  # in scaled units
        ("share", float),  # of the capacity
        ("start", float),  # this and the next two: in time units
        ("duration", float),
        ("holding_time", float),
        ("price", float),  # paid for the resource; this and the next two are per unit and time unit
        ("surplus", float),  # the request's profit less its opportunity cost
        ("advantage", float),  # over the best placement without the resource; infinite if there is none
        ("weight", float),  # the number of requests that it stands for
        ("is_known", bool),  # whether its duration is stated
        ("is_pooled", bool),  # whether it is a copy of another resource's, in the same aggregate
        (
            "is_observable",
            bool,
        ),  # whether its resource was ever seen with the capacity, at a price that it pays
    ],
    align=True,
)
type Opportunities = Annotated[NDArray[Any], 1, OPPORTUNITY]

_SNAPSHOT_COUNT = 16  # per phase
_MAX_PROBES = 8  # per request
_POOLING_STRIDE = 4  # one in so many opportunities is copied to another resource


class _Recording(Struct):
    opportunities: Opportunities
    count: int
    request_count: int  # decided so far
    request_stride: int  # one in so many requests is recorded

    amounts: IntVector  # by row: for totalling a placement's allocations; 0 between uses

    snapshot_stride: int
    snapshots: FloatMatrix  # of each row's residual share; each phase has _SNAPSHOT_COUNT, which are reused
    snapshot_counts: IntVector  # by phase


class _Recorder:
    """An actor that decides as `policy` does."""

    def __init__(self, policy: ShadowPricePolicy, request_count: int, recorded_count: int) -> None:
        self.action_spec, self._prices = policy.action_spec, policy.compiled.prices
        row_count, phase_count = policy.static_price.shape
        self.recording = _Recording(
            opportunities=np.zeros(0, OPPORTUNITY),
            request_stride=max(round(request_count / recorded_count), 1),
            amounts=np.zeros(row_count),
            snapshot_stride=max(request_count // (phase_count * _SNAPSHOT_COUNT), 1),
            snapshots=np.zeros((phase_count * _SNAPSHOT_COUNT, row_count)),
            snapshot_counts=np.zeros(phase_count),
        )

    def run_steps(self, state: EngineState) -> int:
        prepare_pricing(state, self._prices)
        state.config.preempts_by_choice = True
        recording, max_count = self.recording, state.batch.graphs.max_allocation_count + 1
        if recording.count + max_count > len(recording.opportunities):
            extend_arrays(recording, recording.count + max_count + 4096, "opportunities")
        return _record_requests(state, self._prices, recording)


def measure_opportunities(
    sample: RequestSample, policy: ShadowPricePolicy, recorded_count: int, rng: np.random.Generator
) -> Opportunities:
    """Simulate `sample`, and return the opportunities of about `recorded_count` of its measured requests."""
    engine = sample.create_engine(policy)
    engine.state.config.window = 0  # a resource's problem has one request at a time
    recorder = _Recorder(policy, sum(map(len, sample.measured)), recorded_count)
    for batches, actor in ((sample.warm_up, policy), (sample.measured, recorder)):
        for batch in batches:
            engine.run_batch(batch, actor)
            report_progress()
    recording, prices = recorder.recording, policy.compiled.prices
    seen = recording.opportunities[: recording.count]
    # An opportunity is seen only while its resource is cheap enough, so its weight is divided by the probability
    # of that: the Horvitz-Thompson estimator. The state in which it was seen counts as one more snapshot.
    counts, totals = _count_accepting_snapshots(engine.state, prices, recording, seen)
    seen["weight"] *= (totals + 1) / (counts + 1)
    if not policy.first_resource_row:
        return seen.copy()
    pooled = _pool_opportunities(engine.state, seen, policy.first_resource_row, rng)
    pooled["is_observable"] = _count_accepting_snapshots(engine.state, prices, recording, pooled)[0] > 0
    return np.concatenate([seen, pooled])


def _pool_opportunities(
    state: EngineState, seen: Opportunities, first_row: int, rng: np.random.Generator
) -> Opportunities:
    """Return a sample of `seen`, each moved to a random resource of its aggregate: the aggregate's mean demand."""
    substrate = state.substrate
    indices = np.flatnonzero(substrate.capacity)
    members = indices[np.argsort(substrate.aggregate_index[indices], kind="stable")]
    pooled = seen[(seen["row"] >= first_row) & (rng.random(len(seen)) * _POOLING_STRIDE < 1)]
    aggregates = substrate.aggregate_index[pooled["row"] - first_row]
    low, high = (np.searchsorted(substrate.aggregate_index[members], aggregates + side) for side in (0, 1))
    targets = members[rng.integers(low, high)]
    pooled["row"], pooled["share"] = first_row + targets, pooled["amount"] / substrate.capacity[targets]
    pooled["is_pooled"], pooled["weight"] = True, pooled["weight"] * _POOLING_STRIDE
    return np.asarray(pooled[(high - low > 1) & (pooled["share"] <= 1)])


@jit_entry_point
def _record_requests(state: EngineState, prices: ShadowPrices, recording: _Recording) -> int:
    while True:
        status = advance_to_decision(state)
        if status != ACTION_REQUIRED:
            return status
        if recording.count + state.batch.graphs.max_allocation_count >= len(recording.opportunities):
            return INTERRUPTED
        recording.request_count += 1
        if recording.request_count % recording.snapshot_stride == 0:
            _take_snapshot(state, prices, recording)
        action, request = ACCEPT, get_current_request(state)
        if state.epoch.precheck_result == ADMITTED:
            profit, cost = request_pricing.price_request(state, prices, request)
            profit += state.config.rejection_penalty[state.batch.slice_class[request]]
            if profit < cost and not state.config.always_admit[state.batch.slice_class[request]]:
                action = REJECT
            if (
                recording.request_count % recording.request_stride == 0
                and try_placement(state, request) == ADMITTED
            ):
                _record_request(state, prices, recording, profit - cost)
        apply_action(state, action)


@jit_kernel
def _take_snapshot(state: EngineState, prices: ShadowPrices, recording: _Recording) -> None:
    set_horizon(state, prices, 0, 0.0, state.now / state.config.ticks_per_unit, True)
    phase = state.pricing.horizon.phase
    snapshot = recording.snapshots[
        phase * _SNAPSHOT_COUNT + recording.snapshot_counts[phase] % _SNAPSHOT_COUNT
    ]
    recording.snapshot_counts[phase] += 1
    for row in range(len(snapshot)):
        residual, capacity = _get_row_capacity(state, row)
        snapshot[row] = residual / max(capacity, 1)


@jit_kernel
def _get_row_capacity(state: EngineState, row: int) -> tuple[int, int]:
    """Return the residual and the total capacity of a row. Only a resource's is net of tentative allocations."""
    capacity, quota = state.substrate.aggregate_capacity, state.config.quota
    if row < len(capacity):
        return int(capacity[row] - state.allocator.aggregate_usage[row]), int(capacity[row])
    index = row - len(capacity)
    if index < len(quota):
        return int(quota[index] - state.slices.active_counts[index]), int(quota[index])
    index -= len(quota)
    return get_residual_capacity(state.allocator, index), int(state.substrate.capacity[index])


@jit_kernel
def _record_request(state: EngineState, prices: ShadowPrices, recording: _Recording, surplus: float) -> None:
    """Record the quota and the resources, or else the aggregates, of the tentative placement. It stays as it is."""
    substrate, allocator, request = state.substrate, state.allocator, get_current_request(state)
    slice_class, first_row = state.batch.slice_class[request], prices.table.first_resource_row
    if state.config.quota[slice_class] != NO_QUOTA:
        row = len(substrate.aggregate_capacity) + slice_class
        _append_opportunity(state, prices, recording, row, 1, surplus)
    first, record = recording.count, allocator.tentative_head
    while record != NO_ALLOCATION:
        recording.amounts[_get_row(state, first_row, allocator.resource_index[record])] += allocator.amount[
            record
        ]
        record = allocator.next[record]
    record = allocator.tentative_head
    while record != NO_ALLOCATION:
        index, record = allocator.resource_index[record], allocator.next[record]
        row = _get_row(state, first_row, index)
        amount, recording.amounts[row] = recording.amounts[row], 0
        if amount:
            _append_opportunity(
                state, prices, recording, row, amount, surplus / amount / substrate.unit[index]
            )
    if first_row and prices.steers_placement and recording.count > first:
        _probe_alternatives(state, prices, recording, first, surplus)
        rollback_allocations(allocator, NO_ALLOCATION)
        request_pricing.price_request(state, prices, request)


@jit_kernel
def _get_row(state: EngineState, first_resource_row: int, index: int) -> int:
    """Return the row that is being priced for a resource index: its own, or else its aggregate's."""
    return int(first_resource_row + index if first_resource_row else state.substrate.aggregate_index[index])


@jit_kernel
def _append_opportunity(
    state: EngineState,
    prices: ShadowPrices,
    recording: _Recording,
    row: int,
    amount: int,
    unit_surplus: float,
) -> None:
    residual, capacity = _get_row_capacity(state, row)
    residual += amount if 0 < prices.table.first_resource_row <= row else 0
    opportunity, horizon = recording.opportunities[recording.count], state.pricing.horizon
    opportunity.row, opportunity.amount, opportunity.share = row, amount, amount / capacity
    opportunity.slice_class = state.batch.slice_class[get_current_request(state)]
    opportunity.start, opportunity.weight = horizon.start, recording.request_stride
    opportunity.duration, opportunity.holding_time = horizon.duration, horizon.holding_time
    opportunity.is_known, time = horizon.is_known, max(horizon.holding_time, 1e-100)
    opportunity.price = price_unit(horizon, prices.table, row, residual / capacity, amount / capacity) / time
    opportunity.surplus, opportunity.advantage = unit_surplus / time, inf
    # A request that would not pay even if the resource were free is no demand for it.
    recording.count += (
        opportunity.price + opportunity.surplus > 0 or state.config.always_admit[opportunity.slice_class]
    )


@jit_kernel
def _probe_alternatives(
    state: EngineState, prices: ShadowPrices, recording: _Recording, first: int, surplus: float
) -> None:
    """Set the advantage of the opportunities from `first` on. Of a large request's, keep only a sample."""
    pricing, batch, request = state.pricing, state.batch, get_current_request(state)
    end, recording.count = recording.count, first
    stride = 1 + max(end - first - 1, 0) // _MAX_PROBES
    for position in range(first + recording.request_count // recording.request_stride % stride, end, stride):
        opportunity = recording.opportunities[position]
        rollback_allocations(state.allocator, NO_ALLOCATION)
        pricing.excluded_resource = opportunity.row - prices.table.first_resource_row
        if call_function_pointer(pricing.placer_address, (pricing, prices.table)) == ADMITTED:
            cost, opportunity_cost = request_pricing.price_placement(state, prices)
            profit = compute_profit(batch.fee[request], batch.price[request] - cost, pricing.horizon.duration)
            profit += (
                state.config.rejection_penalty[batch.slice_class[request]] - state.schedule.preemption.loss
            )
            other_surplus = profit - opportunity_cost - request_pricing.price_quota(state, prices, request)
            units = opportunity.amount * state.substrate.unit[pricing.excluded_resource]
            opportunity.advantage = max(surplus - other_surplus, 0.0) / (
                units * max(opportunity.holding_time, 1e-100)
            )
        opportunity.weight *= stride
        recording.opportunities[recording.count] = opportunity
        recording.count += 1
    pricing.excluded_resource = NO_RESOURCE


@jit_entry_point
def _count_accepting_snapshots(
    state: EngineState, prices: ShadowPrices, recording: _Recording, opportunities: Opportunities
) -> tuple[FloatVector, FloatVector]:
    """Return, by opportunity, in how many snapshots of its phase it would have used its resource, and of how many."""
    horizon, counts, totals = (
        state.pricing.horizon,
        np.zeros(len(opportunities)),
        np.zeros(len(opportunities)),
    )
    for position in range(len(opportunities)):
        opportunity = opportunities[position]
        set_horizon(
            state,
            prices,
            opportunity.slice_class,
            opportunity.duration,
            opportunity.start,
            opportunity.is_known,
        )
        first, row, share = horizon.phase * _SNAPSHOT_COUNT, opportunity.row, opportunity.share
        max_cost = (
            (opportunity.price + opportunity.advantage) * max(horizon.holding_time, 1e-100) * (1 + 1e-9)
        )
        totals[position] = min(recording.snapshot_counts[horizon.phase], _SNAPSHOT_COUNT)
        for snapshot in range(first, first + int(totals[position])):
            residual_share = recording.snapshots[snapshot, row]
            if residual_share >= share * (1 - 1e-9):
                counts[position] += price_unit(horizon, prices.table, row, residual_share, share) <= max_cost
    return counts, totals
