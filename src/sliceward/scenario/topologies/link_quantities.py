"""Read a link's bandwidth, latency and length from attributes with varying names and units."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.errors import InputError
from sliceward.scenario.topologies.names import normalize_name, split_words
from sliceward.scenario.topologies.topology import Edge

ZOO_SPEED_ATTRIBUTE = "LinkSpeedRaw"  # in bit/s
_NUMBER_WITH_UNIT = re.compile(r"(\d+(?:\.\d+)?)\s*([^\W\d][\w/]*)")
_STOP_WORDS = {"link", "in"}


@dataclass(frozen=True, eq=False)
class LinkQuantity:
    """The attribute names and units from which one quantity of a link is read."""

    name: str
    standard_names: tuple[str, ...]  # in order of precedence
    synonyms: tuple[str, ...]  # read if no standard name is present, with or without a unit suffix
    units: Mapping[str, Fraction | int]  # conversion factors to the canonical unit: Mbit/s, ms or km
    related_word_pattern: str  # matches a word that suggests this quantity in an attribute's name

    def read_values(self, edges: Sequence[Edge]) -> tuple[FloatVector, Counter[str]]:
        """Return each edge's value or NaN, and how many values each attribute supplied."""
        keys = [self._find_key(edge) for edge in edges]
        values = [self._read_value(e, key) if key else math.nan for e, key in zip(edges, keys, strict=True)]
        return np.array(values, float), Counter(filter(None, keys))

    def find_related_key(self, edge: Edge) -> str | None:
        """Return an attribute that is not read, but whose name suggests that it holds this quantity."""
        if self.name in edge.attribute_mapping:
            return None
        for key in list_unread_keys([edge]):
            if any(re.fullmatch(self.related_word_pattern, word) for word in split_words(key)):
                return key
        return None

    def _find_key(self, edge: Edge) -> str | None:
        if edge.attribute_mapping.get(self.name) == "":
            return None
        if key := edge.find_key(self.name) if self.name in edge.attribute_mapping else None:
            return key
        if key := edge.find_key(*self.standard_names):
            return key
        keys = [k for k in edge.list_unmapped_keys() if _is_synonym(self, k)]
        for key in keys[1:]:
            if not math.isclose(self._read_value(edge, key), self._read_value(edge, keys[0])):
                raise InputError(
                    f"{edge.source}: {edge} has different values for {keys[0]!r} and {key!r}; "
                    f"set network.attributes.{self.name} to the one that is its {self.name}"
                )
        return next(iter(keys), None)

    def _read_value(self, edge: Edge, key: str) -> float:
        match = _NUMBER_WITH_UNIT.fullmatch(str(edge.attributes[key]).strip())
        if match and (unit := "".join(split_words(match[2]))) in self.units:
            value, scale = edge.parse_number(key, match[1]), self.units[unit]
        else:
            value, scale = edge.parse_number(key, edge.attributes[key]), _get_scale(self, key)
        return value * scale.numerator / scale.denominator


@lru_cache(maxsize=4096)
def _is_synonym(quantity: LinkQuantity, key: str) -> bool:
    words = [word for word in split_words(key) if word not in _STOP_WORDS]
    if words[1:] and words[-1] in quantity.units:
        words.pop()
    return "".join(words) in quantity.synonyms


@lru_cache(maxsize=4096)
def _get_scale(quantity: LinkQuantity, key: str) -> Fraction | int:
    if normalize_name(key) == normalize_name(ZOO_SPEED_ATTRIBUTE):
        return Fraction(1, 10**6)
    return next((quantity.units[word] for word in reversed(split_words(key)) if word in quantity.units), 1)


# Bandwidth is in the unit of the requests, which is unknown, so it is never converted by a unit in its name.
BANDWIDTH = LinkQuantity(
    "bandwidth",
    standard_names=("bandwidth",),
    synonyms=("bandwidth", "bw", "capacity", "speedraw"),
    units={"mbps": 1},
    related_word_pattern=r".*band(width|breite).*|(max)?bw\d*|cap|[ck]apa[cz].*|.*speed|(bit|data|line)?rate|throughput"
    r"|[kmgt]?bps|[kmgt]bits?",
)
LATENCY = LinkQuantity(
    "latency",
    standard_names=("latency",),
    synonyms=("latency", "delay"),
    units={
        **dict.fromkeys(("s", "sec", "seconds"), 1000),
        **dict.fromkeys(("ms", "msec", "milliseconds"), 1),
        **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), Fraction(1, 1000)),
        "ns": Fraction(1, 10**6),
    },
    related_word_pattern=r"lat|.*laten[cz].*|.*delay.*|rtt|owd|ping|ms",
)
LENGTH = LinkQuantity(
    "length",
    standard_names=("dist", "length"),
    synonyms=("dist", "length", "distance"),
    units={"km": 1}
    | dict.fromkeys(("m", "meters", "metres"), Fraction(1, 1000))
    | dict.fromkeys(("mi", "miles"), Fraction("1.609344")),
    related_word_pattern=r"dist|distan[cz].*|len|.*length|l(ä|ae)nge|km|miles",
)
LINK_QUANTITIES = (BANDWIDTH, LATENCY, LENGTH)


def list_unread_keys(edges: Sequence[Edge]) -> list[str]:
    """Return the edges' numeric attributes that no quantity reads."""
    keys = dict.fromkeys(key for edge in edges for key in edge.list_unmapped_amounts())
    return [key for key in keys if not any(_is_synonym(quantity, key) for quantity in LINK_QUANTITIES)]
