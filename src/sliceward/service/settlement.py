"""Changes of an admitted slice's profit, in its record and in the totals. The caller updates the engine."""

from sliceward.engine.accounting import compute_profit, compute_settlement
from sliceward.service.context import ServiceContext
from sliceward.service.storage.repository import EndReason, SliceRecord


def settle_slice(context: ServiceContext, record: SliceRecord, reason: EndReason) -> None:
    """End a slice now, before its time. A reservation that has not started gets an empty interval."""
    assert record.start is not None
    class_name, is_by_operator = record.slice_class, reason != "deleted"
    account, penalty = context.totals.get_account(class_name), context.scenario.classes[class_name].penalty
    earned = compute_profit(record.adjustment, record.margin, _get_elapsed_time(context, record))
    profit = compute_settlement(record.fee, earned, penalty, is_by_operator)
    account.profit += profit - record.profit
    account.penalties += penalty * is_by_operator
    account.preempted += reason == "preempted"
    account.dropped += reason == "outage"
    start, end = min(record.start, context.now), context.now
    ended = record._replace(status="ended", start=start, end=end, profit=profit, end_reason=reason)
    context.repository.update_slices([ended])


def revise_slice(context: ServiceContext, record: SliceRecord, revised: SliceRecord) -> SliceRecord:
    """Store and return `revised`, whose margin applies from now, with its profit booked to its end."""
    adjustment = record.adjustment + (record.margin - revised.margin) * _get_elapsed_time(context, record)
    revised = revised._replace(adjustment=adjustment)
    revised = revised._replace(profit=compute_booked_profit(context, revised))
    context.totals.get_account(record.slice_class).profit += revised.profit - record.profit
    context.repository.update_slices([revised])
    return revised


def compute_booked_profit(context: ServiceContext, record: SliceRecord) -> float:
    """Return the profit to the slice's end. Without one, it runs for its class's mean duration, or until now."""
    assert record.start is not None
    if record.end is None:
        mean_duration = context.scenario.mean_durations.item(
            context.adapter.class_indices[record.slice_class]
        )
        duration = max(mean_duration, _get_elapsed_time(context, record))
    else:
        duration = (record.end - record.start) / context.adapter.ticks_per_unit
    return compute_profit(record.fee + record.adjustment, record.margin, duration)


def _get_elapsed_time(context: ServiceContext, record: SliceRecord) -> float:
    """Return the time units for which the slice has run."""
    assert record.start is not None
    return max(context.now - record.start, 0.0) / context.adapter.ticks_per_unit
