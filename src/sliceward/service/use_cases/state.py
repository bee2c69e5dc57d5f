"""A snapshot of the counts, the usage and the totals."""

from sliceward.service.clock import format_timestamp
from sliceward.service.context import ServiceContext
from sliceward.service.schemas import ClassState, State
from sliceward.service.storage.totals import ClassTotals


def get_state(context: ServiceContext) -> State:
    """Its classes include those that the ledger has and the scenario no longer has."""
    (active, reserved), totals = context.adapter.engine.count_slices(), context.totals
    classes = {
        name: ClassState(
            active=active.get(name, 0),
            reserved=reserved.get(name, 0),
            profit=account.profit,
            penalties=account.penalties,
            moved=account.moved,
            preempted=account.preempted,
            dropped=account.dropped,
            decisions=account.decisions.copy(),
        )
        for name, account in (dict.fromkeys(active, ClassTotals()) | totals.accounts).items()
    }
    return {
        "scenario": context.scenario.name,
        "policy": context.policy_provider.name,
        "time": format_timestamp(totals.time),
        "time_unit": totals.time_unit,
        "active": sum(active.values()),
        "reserved": sum(reserved.values()),
        "pending": len(context.pending),
        "outages": sum(record.status == "active" for record in context.outages.values()),
        "profit": sum(account.profit for account in totals.accounts.values()),
        "resources": context.adapter.get_resource_usage(),
        "classes": classes,
    }
