"""Rebuilding the service's state from the ledger, and adapting the ledger to a step of the clock."""

import math

from sliceward.errors import InputError
from sliceward.scenario import Scenario
from sliceward.service.context import ServiceContext
from sliceward.service.engine_adapter import EngineAdapter
from sliceward.service.policy_provider import StaticPolicyProvider
from sliceward.service.request import SliceRequest
from sliceward.service.storage.repository import OPEN_OUTAGE_STATUSES, SliceRecord, SliceRepository
from sliceward.service.storage.totals import ServiceTotals, read_totals
from sliceward.service.timekeeping import ServiceClock
from sliceward.service.use_cases.outages import build_outage


def load_context(
    scenario: Scenario, provider: StaticPolicyProvider, repository: SliceRepository, clock: ServiceClock
) -> ServiceContext:
    """Return the stored state and restore `clock`, or raise an InputError if `scenario` conflicts with it."""

    def create_conflict(cause: str) -> InputError:
        return InputError(
            f"{scenario.source} does not fit the ledger {repository.location}: {cause}. Serve the earlier "
            "scenario until such slices have ended, or start a new ledger with --db"
        )

    unit = scenario.spec.time_unit
    totals = read_totals(repository) or ServiceTotals(unit)
    if totals.time_unit != unit:
        raise create_conflict(f"its durations and prices count {totals.time_unit}s, not {unit}s")
    clock.restore_state(totals.clock, totals.time, repository.has_open_slices())
    pending = {record.id: record for record in repository.list_slices("pending").values()}
    # Every other record has taken at most one sequence number.
    adapter = EngineAdapter(
        scenario, provider.actor, totals.time, repository.get_last_number() - len(pending)
    )
    outages = {record.id: record for record in repository.list_outages(OPEN_OUTAGE_STATUSES).values()}
    context = ServiceContext(
        scenario, provider, repository, clock.source.wall_clock, totals, adapter, pending, outages
    )
    # A slice that has ended before anything is decided or moved cannot conflict with the scenario.
    event_times = [clock.read_time(), *(item.start for item in outages.values() if item.status == "planned")]
    time = max(min(event_times + [context.decision_time] * bool(pending)), totals.time)
    repository.start_reservations(time)
    repository.expire_slices(time)
    adapter.advance_clock(time, [])
    admitted = repository.list_slices("active") | repository.list_slices("reserved")
    for record in [*admitted.values(), *pending.values()]:
        try:
            if record.holds is None:
                SliceRequest.from_json(record.request).check_against_scenario(scenario)
            elif conflict := adapter.find_conflict(record, record.start or 0.0, record.end or math.inf):
                raise InputError(conflict)
            else:
                adapter.book_slice(record)
        except InputError as error:
            subject = f"the {record.status} slice {record.id!r}{':' if record.holds is None else ''}"
            raise create_conflict(f"{subject} {error}") from None
    for outage in outages.values():  # last, since a slice at risk overlaps a planned outage
        adapter.engine.block_resources(build_outage(context, outage))
    return context


def shift_times(context: ServiceContext, step: float) -> None:
    """Apply a `step` of service time to the ledger. The context must then be loaded again.

    Active slices keep their durations, whereas reservations and outages keep their timestamps.
    """
    repository, now = context.repository, context.now + step
    active = repository.list_slices("active").values()
    repository.update_slices([_shift_slice(context, record, step) for record in active])
    repository.update_slices(item._replace(arrival=item.arrival + step) for item in context.pending.values())
    for outage in context.outages.values():
        if outage.status == "active":
            repository.save_outage(outage._replace(start=min(outage.start, now)))
    context.totals.time = now


def _shift_slice(context: ServiceContext, record: SliceRecord, step: float) -> SliceRecord:
    """Return the shifted record, or `record` if a later end would overlap a reservation or an outage."""
    assert record.start is not None
    shifted = record._replace(arrival=record.arrival + step, start=record.start + step)
    if record.end is None:
        return shifted
    shifted = shifted._replace(end=record.end + step)
    if step > 0:
        if context.adapter.find_conflict(record, max(record.end, context.now + step), record.end + step):
            return record
        context.adapter.book_slice(shifted._replace(start=record.start))
    return shifted
