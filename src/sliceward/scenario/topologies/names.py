"""Match names regardless of letter case and word separators."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z][a-z])")
_BIT_RATE = re.compile(r"([kmgt])b(?:it)?/s", re.IGNORECASE)


def normalize_id(name: str) -> str:
    """Normalize case, whitespace and Unicode form. Separators are kept: `1-11` is not `11-1`."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return the same string for `Edge DC`, `edge_dc` and `edge-dc`."""
    return re.sub(r"[\s_-]+", "", normalize_id(name))


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """Return the lowercase words of `linkSpeed`, `link_speed` or `Link speed (Mbit/s)`."""
    return tuple(word.casefold() for word in _WORD_BOUNDARY.split(_BIT_RATE.sub(r"\1bps", name)) if word)


def match_name(name: str, known_names: Iterable[str]) -> str | None:
    """Return `name` if it is known, else the first known name that normalizes to the same string."""
    matches = [known for known in known_names if normalize_name(known) == normalize_name(name)]
    return name if name in matches else next(iter(matches), None)
