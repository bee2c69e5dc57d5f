"""String formatting and escaping shared by all layers."""

import re
from typing import Any

_MAX_STEM_LENGTH = 90  # characters; callers append suffixes


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, pluralized with an s: `1 link`, `2,000 links`."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def sanitize_file_name(name: str) -> str:
    """Return `name` as a non-empty file stem: truncated, and with unsafe characters replaced by underscores."""
    return re.sub(r"^\W|[^\w.+-]", "_", name)[:_MAX_STEM_LENGTH] or "_"


def escape_csv_formula(cell: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would evaluate as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
