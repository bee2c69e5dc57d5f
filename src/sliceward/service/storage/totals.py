"""Running totals, stored in the ledger so that startup never reads the slices that have ended."""

from dataclasses import dataclass, field

from pydantic import TypeAdapter

from sliceward.scenario.schema import TimeUnit
from sliceward.service.storage.repository import SliceRepository
from sliceward.service.timekeeping import ClockState

_METADATA_KEY = "books"


@dataclass
class ClassTotals:
    profit: float = 0.0
    decisions: dict[str, int] = field(default_factory=dict)  # counts of "admitted" and of each reason
    moved: int = 0
    preempted: int = 0
    dropped: int = 0  # ended by an outage
    penalties: float = 0.0  # paid for rejections and early ends, and included in `profit`


@dataclass
class ServiceTotals:
    """The field names are keys in the ledger."""

    time_unit: TimeUnit
    time: float = 0.0  # service time at the latest transaction
    clock: ClockState | None = None
    accounts: dict[str, ClassTotals] = field(default_factory=dict)  # by class

    def get_account(self, slice_class: str) -> ClassTotals:
        return self.accounts.get(slice_class) or self.accounts.setdefault(slice_class, ClassTotals())

    def record_decision(self, slice_class: str, reason: str | None, profit: float) -> None:
        """A rejected request's `profit` is minus its rejection penalty."""
        totals, outcome = self.get_account(slice_class), reason or "admitted"
        totals.decisions[outcome] = totals.decisions.get(outcome, 0) + 1
        totals.profit += profit
        if reason:
            totals.penalties -= profit


_SERIALIZER = TypeAdapter(ServiceTotals)


def read_totals(repository: SliceRepository) -> ServiceTotals | None:
    stored = repository.read_metadata(_METADATA_KEY)
    return _SERIALIZER.validate_json(stored) if stored else None


def write_totals(repository: SliceRepository, totals: ServiceTotals) -> None:
    repository.write_metadata(_METADATA_KEY, _SERIALIZER.dump_json(totals))
