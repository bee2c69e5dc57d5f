"""The ledger's records, and the interface that a database implements to store them."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from pydantic_core import from_json

Status = Literal["pending", "reserved", "active", "rejected", "ended"]
EndReason = Literal["expired", "deleted", "preempted", "outage"]
OutageStatus = Literal["planned", "active", "ended"]
OPEN_OUTAGE_STATUSES: tuple[OutageStatus, ...] = ("planned", "active")


class SliceRecord(NamedTuple):
    """One request. The field names are the ledger's column names. Times are microseconds since the Unix epoch."""

    id: str
    request: str  # JSON of the SliceRequest
    arrival: float
    answer: str  # JSON of the Slice in the first response, which a retry gets again
    status: Status
    decision: str | None = None  # JSON of the Slice after its window or its latest move
    start: float | None = None
    end: float | None = None
    profit: float = 0.0
    fee: float = 0.0
    margin: float = 0.0  # the price less the placement's cost, per time unit
    holds: str | None = None  # JSON of the allocations, from AllocationCodec
    sequence_number: int | None = None  # the engine's request number, which orders moves and victims
    scale: float = 1.0
    adjustment: float = 0.0  # what earlier margins earned, less what `margin` would have earned in their time
    end_reason: EndReason | None = None

    @property
    def slice_class(self) -> str:
        return str(from_json(self.request)["class"])


class OutageRecord(NamedTuple):
    """One outage, with fields as in SliceRecord."""

    id: str
    request: str  # JSON of the OutageRequest
    answer: str  # JSON of the Outage in the first response
    status: OutageStatus
    start: float
    end: float | None
    effects: str  # JSON of the OutageEffects so far


class SliceRepository(Protocol):
    """One process may have it open, and one thread at a time may use it.

    Records are numbered from 1 in order of insertion, without gaps, and are never deleted.
    """

    location: str  # for error messages
    error_type: type[Exception]  # raised when the database cannot be read or written

    def open_transaction(self) -> AbstractContextManager[None]:
        """Commit durably when the block ends. On any exception, roll back and raise it."""

    def has_changes(self) -> bool:
        """Whether the current or latest transaction has written anything."""

    def insert_slices(self, records: Sequence[SliceRecord]) -> None:
        """Append records with new ids."""

    def update_slices(self, records: Iterable[SliceRecord]) -> None:
        """Replace the stored records that have the same ids."""

    def start_reservations(self, now: float) -> None:
        """Mark the reserved slices with `start <= now` as active."""

    def expire_slices(self, now: float) -> list[str]:
        """Mark the active slices with `end <= now` as expired, and return their ids."""

    def has_open_slices(self) -> bool:
        """Whether any slice is pending, reserved or active."""

    def find_slices(self, ids: Sequence[str]) -> dict[str, SliceRecord]:
        """Return the records of those `ids` that exist, by id."""

    def list_slices(
        self, status: Status | None, after: int = 0, limit: int = -1, tenant: str | None = None
    ) -> dict[int, SliceRecord]:
        """Return the first `limit` matching records with a number above `after`, by number. -1 is no limit."""

    def get_last_number(self) -> int:
        """Return the number of the latest record, or 0."""

    def save_outage(self, record: OutageRecord) -> None:
        """Append the record, or replace the stored one that has its id."""

    def find_outage(self, id: str) -> OutageRecord | None:
        """Return the record of `id`, if it exists."""

    def list_outages(
        self, statuses: Sequence[OutageStatus], after: int = 0, limit: int = -1
    ) -> dict[int, OutageRecord]:
        """Like `list_slices`. Outages have their own numbers."""

    def read_metadata(self, name: str) -> bytes | None:
        """Return the value stored under `name`, if any."""

    def write_metadata(self, name: str, value: bytes) -> None:
        """Store `value` under `name`, replacing any earlier value."""
