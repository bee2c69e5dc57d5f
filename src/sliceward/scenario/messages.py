"""Formatting of load-time notes and of the keys that error messages name."""

import re

from sliceward.text import format_count


def add_note(notes: list[str], count: int, noun: str, template: str) -> None:
    """Append `template` to `notes` with its {} replaced by `count` and `noun`, unless `count` is 0."""
    if count:
        notes.append(template.replace("{}", format_count(count, noun), 1))


def format_network_key(*parts: str) -> str:
    """Return the dotted key `network.<parts>`, with each part quoted if TOML requires it."""
    quoted = (part if re.fullmatch(r"[\w-]+", part, re.ASCII) else f'"{part}"' for part in parts)
    return ".".join(("network", *quoted))
