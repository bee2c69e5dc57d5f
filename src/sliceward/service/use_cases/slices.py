"""Requesting, reading and ending slices."""

from sliceward.errors import InputError
from sliceward.service import limits
from sliceward.service.clock import SECOND
from sliceward.service.context import ServiceContext
from sliceward.service.decisions import AdmissionDecision
from sliceward.service.problems import ProblemError, ProblemType, create_not_found_error
from sliceward.service.request import SliceRequest
from sliceward.service.serialization import build_record
from sliceward.service.settlement import settle_slice
from sliceward.service.storage.repository import SliceRecord, Status


def submit_requests(context: ServiceContext, requests: list[SliceRequest]) -> list[SliceRecord | Exception]:
    """Return each request's record or error. A retry gets the existing record."""
    records = context.repository.find_slices([request.id for request in requests])
    new_requests: dict[str, SliceRequest] = {}
    errors: dict[int, Exception] = {}
    for position, request in enumerate(requests):
        try:
            if record := records.get(request.id):
                request.check_retry(request.id, record.request)
            elif request.id in new_requests:
                request.check_retry(request.id, new_requests[request.id].to_json())
            else:
                context.check_terms(request)
                _check_pending_limit(context, len(new_requests))
                new_requests[request.id] = request
        except (InputError, ProblemError) as error:
            errors[position] = error
    if new_requests:
        records |= {record.id: record for record in _record_requests(context, list(new_requests.values()))}
    return [errors.get(position) or records[request.id] for position, request in enumerate(requests)]


def _check_pending_limit(context: ServiceContext, new_count: int) -> None:
    if context.scenario.admission.window and len(context.pending) + new_count >= limits.MAX_PENDING_REQUESTS:
        detail = f"A window takes {limits.MAX_PENDING_REQUESTS:,}; ask again in the next."
        seconds = int(context.decision_time - context.now) // SECOND + 1
        raise ProblemError(ProblemType.QUEUE_FULL, detail, {"Retry-After": str(seconds)})


def _record_requests(context: ServiceContext, requests: list[SliceRequest]) -> list[SliceRecord]:
    """Store new requests, as pending if the scenario has a window and otherwise decided."""
    now, victims = context.now, list[str]()
    if context.scenario.admission.window:
        records = [build_record(item, now, context.decision_time, AdmissionDecision()) for item in requests]
        context.pending |= {record.id: record for record in records}
    else:
        records, victims = _decide_requests(context, requests, [now] * len(requests))
    context.repository.insert_slices(records)
    _settle_victims(context, victims)
    return records


def decide_window(context: ServiceContext) -> None:
    """Decide the pending requests, whose window ends now."""
    pending, context.pending = list(context.pending.values()), {}
    requests = [SliceRequest.from_json(record.request) for record in pending]
    decided, victims = _decide_requests(context, requests, [record.arrival for record in pending])
    context.repository.update_slices(
        record._replace(answer=original.answer, decision=record.answer)
        for original, record in zip(pending, decided, strict=True)
    )
    _settle_victims(context, victims)


def _decide_requests(
    context: ServiceContext, requests: list[SliceRequest], arrivals: list[float]
) -> tuple[list[SliceRecord], list[str]]:
    """Return the records, and the ids of the preempted slices, which may be among them."""
    now, records, victims = context.now, [], list[str]()
    decisions = context.adapter.decide_requests(requests, arrivals)
    for request, arrival, decision in zip(requests, arrivals, decisions, strict=True):
        records.append(build_record(request, arrival, now, decision))
        context.totals.record_decision(request.slice_class, decision.reason, decision.profit)
        victims += decision.preempted
    return records, victims


def _settle_victims(context: ServiceContext, ids: list[str]) -> None:
    for id in ids:
        settle_slice(context, get_slice(context, id), "preempted")


def get_slice(context: ServiceContext, id: str) -> SliceRecord:
    if record := context.repository.find_slices([id]).get(id):
        return record
    raise create_not_found_error("slice", id)


def list_slices(
    context: ServiceContext, status: Status | None, after: int, limit: int, tenant: str | None = None
) -> dict[int, SliceRecord]:
    return context.repository.list_slices(status, after, limit, tenant)


def end_slice(context: ServiceContext, id: str) -> None:
    """End an active slice, cancel a reservation, or withdraw a pending request."""
    record = get_slice(context, id)
    if context.pending.pop(id, None):
        withdrawn = record._replace(status="ended", end=context.now, end_reason="deleted")
        context.repository.update_slices([withdrawn])
    elif record.status in ("active", "reserved"):
        context.adapter.release_slice(id)
        settle_slice(context, record, "deleted")
