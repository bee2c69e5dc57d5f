"""Recognize the service's trace export by EXPORT_UNIT_COLUMN, which holds its time unit."""

from contextlib import suppress
from pathlib import Path

from sliceward.scenario.schema import TraceSpec
from sliceward.scenario.trace import EXPORT_UNIT_COLUMN
from sliceward.scenario.traces.columns import ColumnMapping
from sliceward.scenario.traces.formats.table import FileTable


def resolve_trace_settings(table: FileTable, settings: TraceSpec) -> TraceSpec:
    """Return `settings`, or the export's format if `table` is an export: they describe the original log."""
    if not (indices := ColumnMapping({}).find_columns(table.header, [EXPORT_UNIT_COLUMN])):
        return settings
    # A spreadsheet may have saved the export again, with the user's date and number formats.
    kept_keys = {"file", "train", "date_order", *(["decimal"] if table.suggests_decimal_commas else [])}
    time_unit = table.get_cell_text(0, table.columns[indices[EXPORT_UNIT_COLUMN]]) or None
    overrides = {"time_unit": time_unit, "rejected_durations": "logged"}
    return TraceSpec.parse_table(settings.model_dump(include=kept_keys) | overrides, EXPORT_UNIT_COLUMN)


def is_exported_csv(path: Path) -> bool:
    """Read only the first line, which is much faster than opening the file as a table."""
    with suppress(OSError), path.open("rb") as file:
        return EXPORT_UNIT_COLUMN.encode() in file.readline(1 << 16)
    return False
