"""The state that the use cases share. It is rebuilt from the ledger at a start, and after a failed transaction."""

from dataclasses import dataclass

from sliceward.scenario import Scenario
from sliceward.service.clock import Clock
from sliceward.service.engine_adapter import EngineAdapter
from sliceward.service.policy_provider import StaticPolicyProvider
from sliceward.service.request import Terms
from sliceward.service.storage.repository import OutageRecord, SliceRecord, SliceRepository
from sliceward.service.storage.totals import ServiceTotals


@dataclass
class ServiceContext:
    scenario: Scenario
    policy_provider: StaticPolicyProvider
    repository: SliceRepository
    wall_clock: Clock
    totals: ServiceTotals
    adapter: EngineAdapter
    pending: dict[str, SliceRecord]  # by id, in order of arrival
    outages: dict[str, OutageRecord]  # those that are planned or active, likewise

    @property
    def now(self) -> float:
        return self.totals.time

    @property
    def decision_time(self) -> float:
        """When a request that arrives now is decided. Pending requests share it, as each batch closes due windows."""
        return self.adapter.engine.get_window_end(self.totals.time)

    def advance_time(self, time: float) -> None:
        """Start and end the slices that are due by `time`, in the ledger and in the engine."""
        self.repository.start_reservations(time)
        self.adapter.advance_clock(time, self.repository.expire_slices(time))
        self.totals.time = time

    def check_terms(self, terms: Terms) -> None:
        terms.check_against_scenario(self.scenario)
        if terms.start or terms.end:
            terms.check_times(self.now, self.decision_time, self.wall_clock)
