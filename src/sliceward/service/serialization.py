"""From the engine's decisions to the ledger's records, and from those to response bodies."""

from pydantic_core import from_json, to_json

from sliceward.service.clock import format_optional_timestamp, format_timestamp
from sliceward.service.decisions import AdmissionDecision
from sliceward.service.problems import ProblemType
from sliceward.service.request import SliceRequest, Terms
from sliceward.service.schemas import Outage, Outcome, Rejection, Slice
from sliceward.service.storage.repository import OutageRecord, SliceRecord, Status

_REJECTION_DETAILS = {
    "policy": "The policy declined it.",
    "quota": "It would exceed the max_active or the max_duration of its class.",
    "capacity": "The nodes have insufficient residual capacity for it.",
    "route": "No path has sufficient residual bandwidth for one of its links.",
}


def serialize_decision(terms: Terms, decision: AdmissionDecision) -> Outcome:
    return {
        "class": terms.slice_class,
        "reason": decision.reason,
        "profit": decision.profit,
        "extras": decision.placement.extras,
        "nodes": decision.placement.nodes,
        "paths": decision.placement.paths,
        "preempted": list(decision.preempted),
        "earns": decision.expected_profit,
        "displaces": decision.opportunity_cost,
    }


def build_record(
    request: SliceRequest, arrival: float, decision_time: float, decision: AdmissionDecision
) -> SliceRecord:
    """Return the record of `request`, with the body of its first response."""
    admitted, scale = decision.admitted, 1.0 if request.scale is None else request.scale
    status: Status = "rejected" if decision.reason else "pending"
    start = end = None
    if admitted:
        start, end = admitted.start, admitted.end
        status = "reserved" if start > decision_time else "active"
    body: Slice = {
        "id": request.id,
        "class": request.slice_class,
        "tenant": request.tenant,
        "status": status,
        "arrival": format_timestamp(arrival),
        "decision_time": format_timestamp(decision_time),
        "start": format_optional_timestamp(start),
        "end": format_optional_timestamp(end),
        "end_reason": None,
        "scale": scale,
        **serialize_decision(request, decision),
    }
    fields = request.id, request.to_json(), arrival, to_json(body).decode(), status, None
    if admitted:
        return SliceRecord(*fields, start, end, decision.profit, *admitted[2:], scale)
    return SliceRecord(*fields, profit=decision.profit, scale=scale)


def serialize_slice(record: SliceRecord) -> Slice:
    """Return the stored decision, with the slice's current status, times, scale and profit."""
    body: Slice = from_json(record.decision or record.answer)
    return {
        **body,
        "preempted": body.get("preempted", []),  # absent in format 1
        "status": record.status,
        "start": format_optional_timestamp(record.start),
        "end": format_optional_timestamp(record.end),
        "end_reason": record.end_reason,
        "scale": record.scale,
        "profit": record.profit,
    }


def serialize_outage(record: OutageRecord) -> Outage:
    request, effects = from_json(record.request), from_json(record.effects)
    return {
        "id": record.id,
        "node": request.get("node"),
        "link": request.get("link"),
        "status": record.status,
        "start": format_timestamp(record.start),
        "end": format_optional_timestamp(record.end),
        "moved": effects["moved"],
        "ended": effects["ended"],
        "at_risk": effects["at_risk"],
    }


def serialize_rejection(body: Slice) -> Rejection:
    assert body["reason"]
    return _build_rejection(body["id"], body["class"], body["reason"], body["earns"], body["displaces"])


def serialize_refusal(
    record: SliceRecord,
    reason: str,
    expected_profit: float | None = None,
    opportunity_cost: float | None = None,
) -> Rejection:
    """Return the body for a change or an import of `record` that is refused."""
    return _build_rejection(record.id, record.slice_class, reason, expected_profit, opportunity_cost)


def _build_rejection(
    id: str, slice_class: str, reason: str, expected_profit: float | None, opportunity_cost: float | None
) -> Rejection:
    return {
        **ProblemType.REJECTED.build_body(_REJECTION_DETAILS[reason]),
        "id": id,
        "class": slice_class,
        "reason": reason,
        "earns": expected_profit,
        "displaces": opportunity_cost,
    }
