"""Extending, shortening and resizing a slice in place."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sliceward.engine.live import EngineDecision
from sliceward.engine.resources.allocator import Allocation
from sliceward.errors import InputError
from sliceward.scenario.requests import Requests
from sliceward.service.clock import convert_duration, convert_to_ticks, format_timestamp
from sliceward.service.context import ServiceContext
from sliceward.service.conversion import build_slice_requests
from sliceward.service.problems import ProblemError, ProblemType, RejectionError
from sliceward.service.request import SliceChange, Terms, check_duration, check_horizon
from sliceward.service.serialization import serialize_refusal
from sliceward.service.settlement import revise_slice
from sliceward.service.storage.repository import SliceRecord
from sliceward.service.use_cases.slices import get_slice


def change_slice(context: ServiceContext, id: str, change: SliceChange) -> SliceRecord:
    """Return the changed record. The policy decides on what is added; what is given up needs no decision."""
    record = get_slice(context, id)
    if not (change.end or change.duration or change.scale):
        raise InputError("give end, duration or scale")
    check_duration(context.scenario, change.duration, change.end)
    revised = record._replace(end=_compute_end(context, record, change), scale=change.scale or record.scale)
    if revised == record and record.holds and record.end_reason in (None, "expired"):
        return record  # a retry
    if record.status not in ("active", "reserved"):
        raise ProblemError(ProblemType.NOT_CHANGEABLE, f"Its status is {record.status}.")
    _check_end(context, revised, "duration" if change.duration else "end")
    if revised.scale != record.scale:
        revised = _resize_slice(context, record, revised)
    _check_additions(context, record, revised)
    context.adapter.book_slice(revised)
    return revise_slice(context, record, revised)


def _compute_end(context: ServiceContext, record: SliceRecord, change: SliceChange) -> float | None:
    if change.duration and record.start is not None:
        return record.start + convert_duration(change.duration, context.adapter.ticks_per_unit)
    return record.end if change.end is None else convert_to_ticks(change.end)


def _check_end(context: ServiceContext, record: SliceRecord, key: str) -> None:
    if record.end is not None:
        if record.end <= (start := _get_remaining_start(context, record)):
            raise InputError(f"{key}: the slice should end after {format_timestamp(start)}; or delete it")
        check_horizon(key, record.end, start)


def _get_remaining_start(context: ServiceContext, record: SliceRecord) -> float:
    return max(record.start or 0.0, context.now)


def _resize_slice(context: ServiceContext, record: SliceRecord, revised: SliceRecord) -> SliceRecord:
    """Return `revised` with the allocations and the margin of its scale."""
    if not record.scale:
        raise InputError("scale: a slice of scale 0 cannot be resized; request a new one")
    adapter, factor = context.adapter, revised.scale / record.scale
    graph = None
    with suppress(InputError):  # giving up capacity must succeed even if its class has been edited
        graph = _build_request(context, record, record.scale).graphs
    allocations = adapter.codec.resize_allocations(adapter.decode_allocations(record.holds), graph, factor)
    return revised._replace(
        holds=adapter.codec.encode_allocations(allocations), margin=record.margin * factor
    )


def _build_request(context: ServiceContext, record: SliceRecord, scale: float) -> Requests:
    terms = Terms.from_json(record.request)
    terms.check_graph(context.scenario)
    return build_slice_requests(context.scenario, [terms], [scale], context.now)


def _check_additions(context: ServiceContext, record: SliceRecord, revised: SliceRecord) -> None:
    """Raise a RejectionError unless the extra size and the extra time fit, and the policy accepts them."""
    adapter, old_end, new_end = context.adapter, record.end or math.inf, revised.end or math.inf
    allocations, decisions = adapter.decode_allocations(revised.holds), []
    if new_end > old_end:
        class_index = adapter.class_indices[record.slice_class]
        is_too_long = new_end - (record.start or 0.0) > adapter.engine.state.config.max_duration[class_index]
        if is_too_long or not adapter.is_within_quota(record, old_end, new_end):
            raise RejectionError(serialize_refusal(record, "quota"))
        decisions.append(_evaluate_addition(context, revised, revised.scale, allocations, old_end, new_end))
    if revised.scale > record.scale:
        pairs = zip(allocations, adapter.decode_allocations(record.holds), strict=True)
        increases = tuple(new._replace(amount=new.amount - old.amount) for new, old in pairs)
        interval = _get_remaining_start(context, record), min(old_end, new_end)
        decisions.append(
            _evaluate_addition(context, revised, revised.scale - record.scale, increases, *interval)
        )
    _raise_if_refused(record, decisions)


def _raise_if_refused(record: SliceRecord, decisions: list[EngineDecision]) -> None:
    """If the policy compares profit with cost, one addition may pay for the other."""
    reasons = [decision.reason for decision in decisions if decision.reason]
    reason = next((reason for reason in reasons if reason != "policy"), "policy")
    profit = _sum_amounts([decision.expected_profit for decision in decisions])
    cost = _sum_amounts([decision.opportunity_cost for decision in decisions])
    is_covered = reason == "policy" and profit is not None and cost is not None and profit >= cost
    if reasons and not is_covered:
        raise RejectionError(serialize_refusal(record, reason, profit, cost))


def _sum_amounts(amounts: list[float | None]) -> float | None:
    return None if None in amounts else sum(amount or 0.0 for amount in amounts)


def _evaluate_addition(
    context: ServiceContext,
    record: SliceRecord,
    scale: float,
    allocations: tuple[Allocation, ...],
    start: float,
    end: float,
) -> EngineDecision:
    """Return the policy's decision on the part `scale` of `record`'s scale, as a request without a fee."""
    engine, share = context.adapter.engine, scale / record.scale if record.scale else 1.0
    penalty = float(context.scenario.classes[record.slice_class].rejection_penalty)
    requests = replace(
        _build_request(context, record, scale),
        fee=np.array([-penalty]),  # policies count the penalty that admission avoids, but a refusal has none
        price=np.array([record.margin * share + engine.compute_cost(allocations)]),
        start=np.array([start]),
        duration=np.array([end - start]),
    )
    return engine.evaluate_request(requests, context.policy_provider.get_policy(), allocations).decision
