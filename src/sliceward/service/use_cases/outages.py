"""Outages: taking a node or a link out of service, and moving or ending the slices that need it."""

import math
from itertools import groupby

import numpy as np
from pydantic_core import from_json, to_json

from sliceward.errors import InputError, prefix_errors
from sliceward.scenario.outages import Outage, find_outage_resources
from sliceward.service import limits
from sliceward.service.clock import convert_to_ticks
from sliceward.service.context import ServiceContext
from sliceward.service.decisions import SliceMove
from sliceward.service.problems import create_not_found_error
from sliceward.service.request import OutageRequest, check_end, check_horizon
from sliceward.service.schemas import OutageEffects
from sliceward.service.serialization import serialize_outage
from sliceward.service.settlement import revise_slice, settle_slice
from sliceward.service.storage.repository import OPEN_OUTAGE_STATUSES, OutageRecord, OutageStatus, SliceRecord

_NO_EFFECTS = to_json(OutageEffects(moved=[], ended=[], at_risk=[])).decode()


def create_outage(context: ServiceContext, request: OutageRequest) -> OutageRecord:
    """Block the resources, and move or end the slices that need them. A retry gets the existing record."""
    if record := context.repository.find_outage(request.id):
        request.check_retry(request.id, record.request)
        return record
    start = context.now if request.start is None else max(convert_to_ticks(request.start), context.now)
    _check_request(context, request, start)
    end = None if request.end is None else convert_to_ticks(request.end)
    record = OutageRecord(request.id, request.to_json(), "", "planned", start, end, _NO_EFFECTS)
    context.adapter.engine.block_resources(build_outage(context, record))
    record = _plan_outage(context, record) if start > context.now else _start_outage(context, record)
    _update_risks(context, record.id)
    return _save_outage(context, record._replace(answer=to_json(serialize_outage(record)).decode()))


def _check_request(context: ServiceContext, request: OutageRequest, start: float) -> None:
    if (request.node is None) == (request.link is None):
        raise InputError("give exactly one of node and link")
    with prefix_errors("node" if request.link is None else "link"):
        find_outage_resources(context.scenario.network, request.node, request.link)
    check_horizon("start", start, context.now)
    if request.end is not None:
        check_end(request.end, start)
    if len(context.outages) >= limits.MAX_OPEN_OUTAGES:
        raise InputError(f"{limits.MAX_OPEN_OUTAGES:,} outages are planned or active; delete one first")


def get_outage(context: ServiceContext, id: str) -> OutageRecord:
    if record := context.repository.find_outage(id):
        return record
    raise create_not_found_error("outage", id)


def list_outages(
    context: ServiceContext, status: OutageStatus | None, after: int, limit: int
) -> dict[int, OutageRecord]:
    """Without `status`, list those that have not ended."""
    return context.repository.list_outages([status] if status else OPEN_OUTAGE_STATUSES, after, limit)


def end_outage(context: ServiceContext, id: str) -> None:
    """End an active outage, or cancel a planned one. The slices that it has moved stay where they are."""
    if (record := get_outage(context, id)).status != "ended":
        context.adapter.engine.unblock_resources(build_outage(context, record))
        effects = to_json(from_json(record.effects) | {"at_risk": []}).decode()
        start, end = min(record.start, context.now), context.now
        _save_outage(context, record._replace(status="ended", start=start, end=end, effects=effects))


def advance_through_outages(context: ServiceContext, until: float) -> None:
    """Advance to `until`, and on the way start and end each outage at its own time."""
    while context.outages:
        record = min(context.outages.values(), key=_get_event_time)
        if (time := _get_event_time(record)) > until:
            break
        context.advance_time(max(time, context.now))
        if record.status == "planned":
            _save_outage(context, _start_outage(context, record))
            _update_risks(context, record.id)
        else:
            _save_outage(context, record._replace(status="ended"))
    context.advance_time(until)


def _get_event_time(record: OutageRecord) -> float:
    return record.start if record.status == "planned" else record.end or math.inf


def build_outage(context: ServiceContext, record: OutageRecord) -> Outage:
    request = OutageRequest.from_json(record.request)
    try:
        resources = find_outage_resources(context.scenario.network, request.node, request.link)
    except InputError:  # the element has since been removed from the scenario, so nothing can use it
        resources = np.zeros(0, np.int64)
    return Outage(resources, record.start, record.end or math.inf)


def _plan_outage(context: ServiceContext, outage: OutageRecord) -> OutageRecord:
    """Move what can be moved now, before new requests take the capacity.

    Any other slice keeps its placement if it can run before the outage, or if one of lower priority can, whose
    capacity it may get when the outage starts.
    """
    effects: OutageEffects = from_json(outage.effects)
    records, classes = _list_affected_slices(context, outage), context.scenario.classes
    earlier = [record for record in records if (record.start or 0.0) < outage.start]
    min_priority = min((classes[record.slice_class].priority for record in earlier), default=math.inf)

    def can_wait(record: SliceRecord) -> bool:
        return (record.start or 0.0) < outage.start or classes[record.slice_class].priority > min_priority

    for is_waiting, group in groupby(records, can_wait):
        if not is_waiting:
            _move_or_end_slices(context, outage, list(group), effects)
            continue
        for record in group:  # one at a time, so that no other takes the placement that it may have to keep
            if move := context.adapter.move_slices([record])[0]:
                _store_move(context, record, move, effects)
            else:
                context.adapter.book_slice(record)
                effects["at_risk"].append(record.id)
    return outage._replace(effects=to_json(effects).decode())


def _start_outage(context: ServiceContext, outage: OutageRecord) -> OutageRecord:
    effects: OutageEffects = from_json(outage.effects) | {"at_risk": []}
    _move_or_end_slices(context, outage, _list_affected_slices(context, outage), effects)
    return outage._replace(status="active", effects=to_json(effects).decode())


def _list_affected_slices(context: ServiceContext, outage: OutageRecord) -> list[SliceRecord]:
    ids = context.adapter.find_affected_slices(build_outage(context, outage))
    records = context.repository.find_slices(ids)
    return [records[id] for id in ids]


def _list_other_planned_outages(context: ServiceContext, id: str) -> list[OutageRecord]:
    return [record for record in context.outages.values() if record.start > context.now and record.id != id]


def _update_risks(context: ServiceContext, id: str) -> None:
    """List anew what the planned outages would touch, after the outage `id` has moved or ended slices."""
    for record in _list_other_planned_outages(context, id):
        at_risk = context.adapter.find_affected_slices(build_outage(context, record))
        if at_risk != (effects := from_json(record.effects))["at_risk"]:
            _save_outage(context, record._replace(effects=to_json(effects | {"at_risk": at_risk}).decode()))


def _move_or_end_slices(
    context: ServiceContext, outage: OutageRecord, records: list[SliceRecord], effects: OutageEffects
) -> None:
    """A slice that fits only where another outage is planned goes there, since it can run until that starts."""
    adapter, others = context.adapter, _list_other_planned_outages(context, outage.id)
    moves = dict(zip(records, adapter.move_slices(records), strict=True))
    if others and (unplaced := [record for record in records if not moves[record]]):
        blocks = [build_outage(context, other) for other in others]
        for block in blocks:
            adapter.engine.unblock_resources(block)
        for record in unplaced:
            adapter.book_slice(record)
        moves.update(zip(unplaced, adapter.move_slices(unplaced), strict=True))
        for block in blocks:
            adapter.engine.block_resources(block)
    for record, move in moves.items():
        if move:
            _store_move(context, record, move, effects)
        else:
            settle_slice(context, record, "outage")
            effects["ended"].append(record.id)


def _store_move(
    context: ServiceContext, record: SliceRecord, move: SliceMove, effects: OutageEffects
) -> None:
    body = from_json(record.decision or record.answer)
    decision = to_json(body | {"nodes": move.placement.nodes, "paths": move.placement.paths}).decode()
    moved = record._replace(decision=decision, margin=move.margin, holds=move.placement.encoded_allocations)
    revise_slice(context, record, moved)
    context.totals.get_account(record.slice_class).moved += 1
    effects["moved"].append(record.id)


def _save_outage(context: ServiceContext, record: OutageRecord) -> OutageRecord:
    context.repository.save_outage(record)
    if record.status == "ended":
        del context.outages[record.id]
    else:
        context.outages[record.id] = record
    return record
