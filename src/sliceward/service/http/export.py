"""The ledger as a trace, which `run` and `fit` read."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic_core import from_json, to_json

from sliceward.scenario import Scenario
from sliceward.scenario.trace import EXPORT_UNIT_COLUMN
from sliceward.service.clock import convert_to_ticks, format_timestamp, get_ticks_per_unit
from sliceward.service.request import list_overridable_resources
from sliceward.service.storage.repository import SliceRecord
from sliceward.text import escape_csv_formula

TRACE_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}
_COLUMNS = ("id", "arrival", "class", "status", "duration", "tenant", "site", "fee", "price", "scale")
_TIME_COLUMNS = ("start", "duration_known")
_GRAPH_COLUMNS = ("functions", "links")


def format_trace(scenario: Scenario, records: Iterable[SliceRecord], format: str, has_header: bool) -> bytes:
    """Return the decided `records`, which excludes those that are pending or were withdrawn while pending."""
    decided = (record for record in records if record.start is not None or record.status == "rejected")
    rows = (_build_row(scenario, record) for record in decided)
    if format == "jsonl":
        return b"".join(to_json(dict.fromkeys((*_COLUMNS, *_TIME_COLUMNS)) | row) + b"\n" for row in rows)
    columns = [
        *_COLUMNS,
        *list_overridable_resources(scenario),
        *_GRAPH_COLUMNS,
        *_TIME_COLUMNS,
        EXPORT_UNIT_COLUMN,
    ]
    writer = csv.DictWriter(text := io.StringIO(), columns, extrasaction="ignore")
    if has_header:
        writer.writeheader()
    for row in rows:
        graph = {key: to_json(row[key]).decode() for key in _GRAPH_COLUMNS if key in row}
        names = {key: escape_csv_formula(row[key]) for key in ("id", "tenant") if key in row}
        writer.writerow(row | graph | names)
    return text.getvalue().encode()


def _build_row(scenario: Scenario, record: SliceRecord) -> dict[str, Any]:
    row: dict[str, Any] = from_json(record.request)
    row |= {"arrival": format_timestamp(record.arrival), "status": record.status}
    row |= {"duration_known": "duration" in row or "end" in row, EXPORT_UNIT_COLUMN: scenario.spec.time_unit}
    stated_start, stated_end = (_parse_timestamp(row.pop(key, None)) for key in ("start", "end"))
    if record.start is None or record.start == record.end:  # it never ran
        decision_time = _parse_timestamp(from_json(record.answer)["decision_time"]) or 0.0
        start = max(stated_start or 0.0, decision_time) if row["duration_known"] else decision_time
        end = stated_end if record.start is None else start
    else:  # an imported slice counts from its import
        start, end = max(record.start, record.arrival), record.end
    if end is not None:
        row["duration"] = max(end - start, 0) / get_ticks_per_unit(scenario)
    if stated_start is not None and start > record.arrival:
        row["start"] = format_timestamp(start)
    return row


def _parse_timestamp(text: str | None) -> float | None:
    return None if text is None else convert_to_ticks(datetime.fromisoformat(text))
