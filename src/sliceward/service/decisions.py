"""What the engine has decided, in the service's terms."""

from typing import NamedTuple


class SlicePlacement(NamedTuple):
    encoded_allocations: str
    extras: list[str]
    nodes: dict[str, str]  # by function
    paths: list[list[str]]  # by link


class AdmittedSlice(NamedTuple):
    """Fields of a SliceRecord, in the same order."""

    start: float
    end: float | None
    fee: float
    margin: float
    holds: str
    sequence_number: int


class AdmissionDecision(NamedTuple):
    """The defaults describe a pending request. The next two amounts are None unless the policy compared them."""

    reason: str | None = None
    expected_profit: float | None = None
    opportunity_cost: float | None = None
    profit: float = 0.0  # without an end, for the class's mean duration; if rejected, minus the penalty
    admitted: AdmittedSlice | None = None
    placement: SlicePlacement = SlicePlacement("", [], {}, [])
    preempted: tuple[str, ...] = ()  # ids


class SliceMove(NamedTuple):
    margin: float
    placement: SlicePlacement
