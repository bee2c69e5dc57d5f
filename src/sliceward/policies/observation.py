"""The observation of an MLP or a user's agent: the state as a vector, scaled to about [0, 1]."""

import math

import numpy as np

from sliceward.arrays import BoolVector, Float32Vector, FloatMatrix, FloatVector
from sliceward.engine.accounting import (
    compute_min_cost_profit,
    compute_request_profits,
    get_expected_duration,
    get_start,
)
from sliceward.engine.actions import DecisionType
from sliceward.engine.admission import get_current_request
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import count_waiting_requests, write_action_mask
from sliceward.jit.decorators import inline_kernel, jit_entry_point, shared_kernel
from sliceward.jit.struct import Struct
from sliceward.policies import location
from sliceward.scenario import Scenario
from sliceward.scenario.requests import build_representative_requests

OBSERVATION_LIMIT = 10.0  # entries are clipped to plus and minus this
# The sections of the vector, in order. The entries of `location.py`, if any, follow them.
_USED, _RUNNING, _PHASE, _WAITING, _CLASS, _DEMAND, _PROFIT, _DURATION, _LEAD_TIME = range(9)


class ObservationLayout(Struct):
    scales: FloatVector  # by entry: the value that it shows as 1
    site_rates: FloatMatrix  # see `compute_site_rates`; without rows if the vector has no location entries
    sees_lead_time: bool  # whether it is for reservations, and so has the request's duration and lead time


@shared_kernel
def _get_section_sizes(
    counts: tuple[int, int, int], flags: tuple[bool, bool, bool, bool, bool]
) -> tuple[int, ...]:
    """The layout of the vector: the number of entries of each section. A pool has none for links."""
    class_count, aggregate_count, type_count = counts
    is_pool, is_periodic, is_window, duration_known, sees_lead_time = flags
    is_request = 1 - is_window
    return (
        aggregate_count - is_pool,
        class_count,
        3 * is_periodic,
        class_count * is_window,
        class_count * is_request,
        (type_count + 1 - is_pool) * is_request,
        is_request,
        (duration_known or sees_lead_time) * is_request,
        sees_lead_time * is_request,
    )


def build_observation_layout(
    scenario: Scenario, decision_type: DecisionType
) -> tuple[tuple[str, ...], ObservationLayout]:
    """Return the names of the entries, and the layout, of environments and of MLPs that are trained now."""
    has_location = location.has_location(scenario, decision_type)
    scales = compute_observation_scales(scenario, decision_type, has_location, scenario.has_reservations)
    site_rates = location.compute_site_rates(scenario) if has_location else np.zeros((0, 0))
    layout = ObservationLayout(
        scales=list(scales.values()), site_rates=site_rates, sees_lead_time=scenario.has_reservations
    )
    return tuple(scales), layout


def compute_observation_scales(
    scenario: Scenario, decision_type: DecisionType, has_location: bool, sees_lead_time: bool
) -> dict[str, float]:
    """Return each entry's name, and the value that it shows as 1."""
    network = scenario.network
    classes = list(scenario.classes)
    typical = build_representative_requests(scenario)
    totals, is_known = typical.graphs.total_demand[typical.graph], scenario.admission.duration_known
    class_totals = (totals[typical.slice_class == index] for index in range(len(classes)))
    mean_totals = np.array([rows.mean(axis=0) if len(rows) else 0 * totals[0] for rows in class_totals])
    with np.errstate(divide="ignore", invalid="ignore"):
        fitting_counts = np.nanmin(np.append(network.capacity.sum(axis=0), np.inf) / mean_totals, axis=1)
    load = scenario.mean_rates * scenario.mean_durations
    max_counts = np.minimum.reduce([fitting_counts, scenario.quotas, load + 4 * np.sqrt(load) + 1])
    durations = scenario.mean_durations[typical.slice_class] * (1 + 2 * (is_known or sees_lead_time))
    lead_times = 3 * scenario.mean_lead_times[typical.slice_class]
    if scenario.training_trace:
        lead_times = (typical.get_starts() - typical.arrival) / float(scenario.ticks_per_unit)
    if (is_known or sees_lead_time) and scenario.trace:
        durations = typical.duration / float(scenario.ticks_per_unit)

    prefixes = [f"{tier}." for tier in network.tiers] if len(network.tiers) > 1 else [""]
    aggregates = [*(prefix + resource for prefix in prefixes for resource in network.resources), "links"]
    waiting_counts = 2 * (scenario.mean_rates * scenario.admission.window) + 1
    demands = zip([*network.resources, "bandwidth"], totals.T, strict=True)
    sections = {
        _USED: [(f"used.{name}", 1.0) for name in aggregates],
        _RUNNING: [(f"running.{name}", count) for name, count in zip(classes, max_counts, strict=True)],
        _PHASE: [("phase", 1.0), ("phase.sin", 1.0), ("phase.cos", 1.0)],
        _WAITING: [(f"waiting.{name}", count) for name, count in zip(classes, waiting_counts, strict=True)],
        _CLASS: [(f"class.{name}", 1.0) for name in classes],
        _DEMAND: [(f"demand.{name}", _get_upper_quantile(column)) for name, column in demands],
        _PROFIT: [
            ("profit", _get_upper_quantile(np.abs(compute_request_profits(scenario, typical, durations))))
        ],
        _DURATION: [("duration", _get_upper_quantile(durations))],
        _LEAD_TIME: [("lead_time", _get_upper_quantile(lead_times) or lead_times.max())],
    }
    flags = (
        network.is_pool,
        scenario.period > 0,
        decision_type == DecisionType.WINDOW,
        is_known,
        sees_lead_time,
    )
    sizes = _get_section_sizes((len(classes), len(aggregates), len(network.resources)), flags)
    scales = {
        name: float(scale) or 1.0
        for section, size in enumerate(sizes)
        for name, scale in sections[section][:size]
    }
    return scales | location.compute_location_scales(scenario) if has_location else scales


def _get_upper_quantile(values: FloatVector) -> float:
    return float(np.quantile(values, 0.99, method="higher"))


@jit_entry_point
def write_observation_and_mask(
    state: EngineState, layout: ObservationLayout, observation: Float32Vector, mask: BoolVector
) -> None:
    write_action_mask(state, mask)
    write_observation(state, layout, observation)


@inline_kernel
def write_observation(state: EngineState, layout: ObservationLayout, vector: Float32Vector) -> None:
    """Write the observation for the pending decision into `vector`.

    It places nothing: location entries describe the placement that the action mask or `can_admit` left tentative.
    """
    substrate, config, scales = state.substrate, state.config, layout.scales
    is_window = state.actions.decision_type == DecisionType.WINDOW
    counts = (len(config.quota), len(substrate.aggregate_capacity), substrate.resource_type_count)
    flags = (
        substrate.node_count == 1,
        config.period > 0,
        is_window,
        config.duration_known,
        layout.sees_lead_time,
    )
    sizes, position = _get_section_sizes(counts, flags), 0
    if is_window:
        count_waiting_requests(state)
    for section in range(len(sizes)):
        for index in range(sizes[section]):
            vector[position] = _clip_entry(_read_entry(state, section, index) / scales[position])
            position += 1
    for index in range(len(scales) - position):
        value = location.read_location_entry(state, layout.site_rates, index)
        vector[position + index] = _clip_entry(value / scales[position + index])


@inline_kernel
def _clip_entry(value: float) -> float:
    return min(max(value, -OBSERVATION_LIMIT), OBSERVATION_LIMIT)


@inline_kernel
def _sum_current_usage(state: EngineState, aggregate: int) -> float:
    """The allocator shows one request's interval, which says little about a whole window."""
    usage = 0.0
    for index, amount in enumerate(state.schedule.current_usage):
        usage += amount * (state.substrate.aggregate_index[index] == aggregate)
    return usage


@inline_kernel
def _read_entry(state: EngineState, section: int, index: int) -> float:
    config, batch, capacity = state.config, state.batch, state.substrate.aggregate_capacity
    if section == _USED and state.has_schedule and state.actions.decision_type == DecisionType.WINDOW:
        return _sum_current_usage(state, index) / max(capacity[index], 1)
    if section == _USED:
        return float(state.allocator.aggregate_usage[index] / max(capacity[index], 1))
    if section == _RUNNING:
        return float(state.slices.active_counts[index])
    if section == _WAITING:
        return float(state.actions.waiting_counts[index])
    if section == _PHASE:
        phase = state.now % config.period / config.period
        wave = math.sin(2 * math.pi * phase) if index == 1 else math.cos(2 * math.pi * phase)
        return phase if index == 0 else (1 + wave) / 2
    request = get_current_request(state)
    if section == _CLASS:
        return 1.0 if batch.slice_class[request] == index else 0.0
    if section == _DEMAND:
        return float(batch.graphs.totals[batch.graph[request], index])
    if section == _LEAD_TIME:
        return float((get_start(batch, request, state.now) - state.now) / config.ticks_per_unit)
    duration = get_expected_duration(config, batch, request, state.now, config.mean_duration)
    return compute_min_cost_profit(batch, request, duration) if section == _PROFIT else duration
