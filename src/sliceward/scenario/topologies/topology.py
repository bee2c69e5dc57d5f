"""A parsed topology, independent of its file format, before the scenario's defaults are applied."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sliceward.errors import InputError, suggest_name
from sliceward.scenario import limits
from sliceward.scenario.messages import format_network_key
from sliceward.scenario.topologies.names import normalize_name, split_words

_STARTS_WITH_NUMBER = re.compile(r"\s*\.?\d")  # a number, optionally with a unit
_IDENTIFIERS = {"id", "key", "source", "target", "label", "name"}
# An attribute with one of these words describes a resource's use, price or kind, and is not its capacity.
_OTHER_QUANTITY = re.compile(r"costs?|price|used|usage|util.*|load|error|loss|model|type|version|[gm]hz")


@dataclass(frozen=True)
class AttributeCell:
    """A table cell, which converts to its text when used as a name and to its number when used as an amount."""

    text: str
    number: float  # NaN if `text` is not a number, or is ambiguous
    is_ambiguous: bool = False  # such as 1,200 with an unknown decimal mark

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return repr(self.text)

    def __float__(self) -> float:
        return self.number


@dataclass(frozen=True)
class TopologyElement:
    """A node or edge with its raw attributes. A null or blank attribute counts as absent.

    A `name` is the scenario's term for a value, and a `key` is the file's.
    """

    source: str
    attributes: Mapping[str, Any]
    attribute_mapping: Mapping[str, str]  # network.attributes

    @cached_property
    def _present_keys(self) -> dict[str, list[str]]:
        """The attributes that have a value, by normalized name."""
        keys: dict[str, list[str]] = {}
        for key, value in self.attributes.items():
            if value.strip() if isinstance(value, str) else value is not None:
                keys.setdefault(normalize_name(key), []).append(key)
        return keys

    def find_key(self, *names: str) -> str | None:
        """Return the key of the first of `names` that is present, after applying `attribute_mapping`."""
        for name in names:
            if self.attribute_mapping.get(name) == "":
                return None
            for spelling in self.attribute_mapping.get(name, name), name:
                if keys := self._present_keys.get(normalize_name(spelling)):
                    return spelling if spelling in keys else self._choose_key(keys)
        return None

    def _choose_key(self, keys: Sequence[str]) -> str:
        if len({convert_to_name(self.attributes[key]) for key in keys}) > 1:
            raise InputError(f"{self.source}: a node or link has different values for {keys}; keep one")
        return keys[0]

    def list_unmapped_keys(self) -> list[str]:
        """Return the attributes that have a value, except those that `network.attributes` names."""
        mapped = set(map(normalize_name, self.attribute_mapping.values()))
        return [key for name, keys in self._present_keys.items() if name not in mapped for key in keys]

    def list_unmapped_amounts(self) -> list[str]:
        """Return the unmapped keys that may hold a capacity, a latency or a length."""
        return [
            key
            for key in self.list_unmapped_keys()
            if normalize_name(key) not in _IDENTIFIERS
            and _STARTS_WITH_NUMBER.match(str(self.attributes[key]))
            and not any(map(_OTHER_QUANTITY.fullmatch, split_words(key)))
        ]

    def describe_related_key(self, name: str, label: str, key: str) -> str:
        """Return the message for a missing `name`, shown as `label`, when the unread `key` may hold it."""
        return (
            f"{self} has no {label}, but has {key} = {self.attributes[key]!r:.60}; "
            f'set {format_network_key("attributes", name)} to "{key}" to read that, or to "{name}" to ignore it'
        )

    def has_attribute(self, name: str) -> bool:
        return self.find_key(name) is not None

    def get_text(self, *names: str) -> str | None:
        """Return the first of `names` that is present as a string, or None."""
        return convert_to_name(self.attributes[key]) if (key := self.find_key(*names)) else None

    def get_number(self, *names: str, low: float = 0, high: float = limits.MAX_NUMBER) -> float:
        """Return the first of `names` that is present as a number in [`low`, `high`], or NaN."""
        key = self.find_key(*names)
        return self.parse_number(key, self.attributes[key], low, high) if key else math.nan

    def parse_number(self, key: str, value: Any, low: float = 0, high: float = limits.MAX_NUMBER) -> float:
        """Return `value` as a number in [`low`, `high`], or raise an InputError that names the attribute `key`."""
        if low <= (number := convert_to_number(value)) <= high:
            return number
        advice = f"write a plain number from {low:g} to {high:g}, or leave it out"
        if isinstance(value, AttributeCell) and value.is_ambiguous:
            advice = 'it is ambiguous, so set network.decimal to "." or ","'
        raise InputError(f"{self.source}: {self} has {key} = {self.attributes[key]!r:.60}; {advice}")


@dataclass(frozen=True)
class Node(TopologyElement):
    id: str

    @property
    def label(self) -> str | None:
        return self.get_text("label", "name")

    def __str__(self) -> str:
        return f"node {self.id!r}" + ("" if self.label in (None, self.id) else f" ({self.label})")


@dataclass(frozen=True)
class Edge(TopologyElement):
    ends: tuple[str, str]
    directed: bool

    def __str__(self) -> str:
        return f"the link between {self.ends[0]!r} and {self.ends[1]!r}"


@dataclass(frozen=True)
class Topology:
    source: str
    nodes: Sequence[Node]
    edges: Sequence[Edge]

    @cached_property
    def node_index(self) -> dict[str, int]:
        """Each node's index by id, and by label if the label is unique and is not another node's id."""
        counts = Counter(node.label for node in self.nodes)
        by_label = {n.label: index for index, n in enumerate(self.nodes) if n.label and counts[n.label] == 1}
        return by_label | {node.id: index for index, node in enumerate(self.nodes)}

    def get_node_index(self, name: str, key: str) -> int:
        """Return the index of the node with the id or label `name`. Errors cite the scenario key `key`."""
        if name in self.node_index:
            return self.node_index[name]
        if ids := [node.id for node in self.nodes if node.label == name]:
            raise InputError(f"{key}: {len(ids)} nodes are labelled {name!r}; use an id, such as {ids[0]!r}")
        raise InputError(f"{key}: {self.source} has no node {name!r}; {suggest_name(name, self.node_index)}")


def convert_to_name(value: object) -> str:
    """Return `value` as a string, mapping 1, 1.0 and "1" to "1": exporters write all three for one node."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def convert_to_number(value: Any) -> float:
    """Return a number or numeric string as a float, and NaN for any other value."""
    if isinstance(value, bool) or (isinstance(value, str) and "_" in value):  # float("1_5") is 15
        return math.nan
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return math.nan
