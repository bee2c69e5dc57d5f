"""The exception for invalid user input, and helpers for its messages."""

import errno
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

STORAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # a full disk, disk quota or file size limit
_MAX_LISTED_CHOICES = 12


class InputError(ValueError):
    """Invalid user input. The message names the file, key or row, and the likely fix."""


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Prepend `prefix`, a file name or dotted key, to the message of an InputError raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a hint that gives the closest match to `name` in `valid_names`, or lists them if none is close."""
    by_casefold = {choice.casefold(): choice for choice in valid_names}
    if closest := get_close_matches(name.casefold(), by_casefold, n=1):
        return f"did you mean {by_casefold[closest[0]]!r}?"
    choices = [repr(choice) for choice in by_casefold.values()]
    if len(choices) > _MAX_LISTED_CHOICES:
        choices[_MAX_LISTED_CHOICES:] = ["..."]
    return f"choose from {', '.join(choices)}" if choices else "there are none to choose from"
