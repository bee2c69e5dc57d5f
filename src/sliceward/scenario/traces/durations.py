"""SQL that converts durations with explicit units, such as 1h30m, to seconds."""

from collections.abc import Sequence

from sliceward.scenario.traces.formats.table import SqlColumn

_SECONDS_PER_UNIT = {"weeks": 604_800, "days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
_UNITS = list(_SECONDS_PER_UNIT)
_NUMBER = r"(\d+(?:\.\d+)?)"

# The formats of Python, pandas and PostgreSQL, which a cast reads faster than the patterns below.
_INTERVAL = r"(\d+ days?,? )?\d+:\d\d:\d\d(\.\d+)?"
# Each pattern has one group per unit. 1:30 matches none, as it may be hours or minutes.
_PATTERNS = {
    # 3-04:10:00 (Slurm), 3.04:10:00 (.NET), +03 04:10:00 (Oracle), 3:04:10:00 and 3d 04:10:00
    r"\+?(\d+)(?:[-.:+ ]| ?d(?:ays?)?,? ?)([01]?\d|2[0-3]):([0-5]\d):([0-5]\d(?:\.\d+)?)": _UNITS[1:],
    # 3-04:10, where the days imply that hours and minutes follow
    r"(\d+)(?:-| ?d(?:ays?)?,? ?)([01]?\d|2[0-3]):([0-5]\d)": _UNITS[1:4],
    # ISO 8601 without years and months, whose length depends on the date
    rf"P(?:{_NUMBER}W)?(?:{_NUMBER}D)?(?:T(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:{_NUMBER}S)?)?": _UNITS,
    # 1h30m, 90 min and 2 days, 4 hours
    "".join(
        rf"(?:{_NUMBER} ?(?:{names}),? ?)?"
        for names in ("w|weeks?", "d|days?", "h|hrs?|hours?", "m|mins?|minutes?", "s|secs?|seconds?")
    ): _UNITS,
}


def parse_seconds(column: SqlColumn) -> str:
    """Return SQL for a cell such as 36:00:00 in seconds, or NULL if it has no known duration format."""
    text = f"trim({column.text})"
    interval = f"""CASE WHEN regexp_full_match({text}, '{_INTERVAL}')
        THEN epoch(TRY_CAST(replace({text}, ',', '') AS INTERVAL)) END"""
    fallbacks = ", ".join(_sum_capture_groups(text, pattern, units) for pattern, units in _PATTERNS.items())
    return f"coalesce({interval}, CASE WHEN regexp_matches({text}, '\\d') THEN coalesce({fallbacks}) END)"


def _sum_capture_groups(text: str, pattern: str, units: Sequence[str]) -> str:
    groups = f"regexp_extract({text}, '^(?:{pattern})$', {units})"
    total = " + ".join(f"('0' || p.{unit})::DOUBLE * {_SECONDS_PER_UNIT[unit]}" for unit in units)
    return f"""CASE WHEN regexp_full_match({text}, '{pattern}')
        THEN list_transform([{groups}], lambda p: {total})[1] END"""
