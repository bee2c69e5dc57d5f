"""The response bodies. Each type is both a schema of the OpenAPI document and the type of the value sent.

They are TypedDicts, so mypy checks each response and no validation runs per request. The class names are public.
"""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field, with_config

from sliceward.scenario.schema import TimeUnit
from sliceward.service.storage.repository import EndReason, OutageStatus, Status

Timestamp = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
Reason = Annotated[str, Field(json_schema_extra={"enum": ["policy", "quota", "capacity", "route"]})]
_Cursor = Annotated[int | None, Field(description="The `after` of the next page. Null on the last page.")]
_ClassKey = TypedDict("_ClassKey", {"class": str})


@with_config(extra="forbid")
class _Body(TypedDict):
    """Its subclasses have no additional properties."""


class _Decision(_Body, _ClassKey):
    reason: Annotated[Reason | None, Field(description="The reason for a rejection.")]
    earns: Annotated[float | None, Field(description="The expected profit, if the policy computes it.")]
    displaces: Annotated[float | None, Field(description="The opportunity cost, if the policy computes it.")]


class Outcome(_Decision):
    profit: Annotated[float, Field(description="Booked on admission; once ended, for the time that it ran.")]
    extras: list[str]
    nodes: Annotated[dict[str, str], Field(description="The node of each function.")]
    paths: Annotated[list[list[str]], Field(description="The nodes along each link, in the request's order.")]
    preempted: Annotated[list[str], Field(description="The ids of the slices that its admission ends.")]


class Slice(Outcome):
    id: str
    tenant: str | None
    status: Status
    arrival: Timestamp
    decision_time: Annotated[Timestamp, Field(description="The arrival, or the end of its window.")]
    start: Timestamp | None
    end: Timestamp | None
    end_reason: EndReason | None
    scale: float


class Page(_Body):
    slices: list[Slice]
    next: _Cursor


class ImportResult(_Body):
    slices: list[Slice]


class OutageEffects(_Body):
    moved: Annotated[list[str], Field(description="The ids of the slices that it has moved.")]
    ended: Annotated[list[str], Field(description="The ids of the slices that it has ended.")]
    at_risk: Annotated[list[str], Field(description="Could not be moved, and are tried again at its start.")]


class Outage(OutageEffects):
    id: str
    node: str | None
    link: Annotated[list[str] | None, Field(description="The nodes at its two ends.")]
    status: OutageStatus
    start: Timestamp
    end: Timestamp | None


class OutagePage(_Body):
    outages: list[Outage]
    next: _Cursor


class Quote(Outcome):
    accepted: bool
    lowest_fee: Annotated[float | None, Field(description="The minimum accepted `fee`, all else equal.")]
    lowest_price: Annotated[float | None, Field(description="The minimum accepted `price`, all else equal.")]
    earliest_start: Annotated[Timestamp | None, Field(description="If refused: a `start` that is accepted.")]


class Usage(_Body):
    used: float
    total: float


class ClassState(_Body):
    active: int
    reserved: int
    profit: float
    penalties: Annotated[float, Field(description="Paid for rejections and early ends; part of `profit`.")]
    moved: int
    preempted: int
    dropped: Annotated[int, Field(description="The number of slices that outages have ended.")]
    decisions: Annotated[dict[str, int], Field(description="The counts of `admitted` and of each reason.")]


class State(_Body):
    scenario: str
    policy: str
    time: Timestamp
    time_unit: TimeUnit
    active: int
    reserved: int
    pending: int
    outages: Annotated[int, Field(description="The number of active outages.")]
    profit: float
    resources: dict[str, Usage]
    classes: dict[str, ClassState]


class Health(_Body):
    status: Literal["ok", "degraded"]
    detail: NotRequired[Annotated[str, Field("", description="The cause, if degraded.")]]
    clock_skew_seconds: NotRequired[Annotated[float, Field(0, description="Wall clock minus ledger time.")]]


class Problem(_Body):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str


class Rejection(Problem, _Decision):
    id: str
