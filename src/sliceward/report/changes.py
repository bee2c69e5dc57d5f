"""The report's section on slices that were moved, preempted or dropped, and on penalties."""

from collections.abc import Mapping

from sliceward.evaluation.metrics import CHANGE_METRICS
from sliceward.report.formatting import JsonMapping, format_changes
from sliceward.report.page import Blocks, ReportTable

_MAX_CLASS_ROWS = 100
_MAX_EXPANDED_ROWS = 20
_DEFINITIONS = {
    "moved": "Moved: placed anew in an outage.",
    "preempted": "Preempted: ended for a request of higher priority.",
    "dropped": "Dropped: ended by an outage.",
    "penalties": "Penalties: paid for early ends and for rejections, and included in the profit.",
}


def build_change_blocks(results: JsonMapping) -> Blocks:
    """Return a table by policy and one by class, or [] if the scenario can have no change and no penalty."""
    policies: Mapping[str, JsonMapping] = results["policies"]
    if not (keys := [key for key in CHANGE_METRICS if key in next(iter(policies.values()))]):
        return []
    totals = [{"policy": name} | format_changes(metrics) for name, metrics in policies.items()]
    blocks = [
        ReportTable(totals, " ".join(["Totals per replication.", *map(_DEFINITIONS.__getitem__, keys)]))
    ]
    by_class = [
        {"policy": policy, "class": name} | format_changes(class_metrics)
        for policy, metrics in policies.items()
        for name, class_metrics in metrics["classes"].items()
        if any(class_metrics[key]["mean"] for key in keys)
    ]
    if by_class:
        caption = "The same for each class that has any"
        if len(by_class) > _MAX_CLASS_ROWS:
            caption += f": the first {_MAX_CLASS_ROWS} of {len(by_class):,} rows. results.csv has all"
        is_long = len(by_class) > _MAX_EXPANDED_ROWS
        blocks.append(ReportTable(by_class[:_MAX_CLASS_ROWS], f"{caption}.", 2, is_collapsed=is_long))
    return blocks
