"""Reduce a topology's edges to one undirected link per node pair, with its bandwidth and latency."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from sliceward.arrays import FloatMatrix, FloatVector, IntMatrix
from sliceward.errors import InputError, suggest_name
from sliceward.scenario.messages import add_note, format_network_key
from sliceward.scenario.requirements import Requirements
from sliceward.scenario.schema import LinkDefaults, NetworkSpec
from sliceward.scenario.topologies import link_quantities
from sliceward.scenario.topologies.geography import compute_great_circle_km
from sliceward.scenario.topologies.link_quantities import BANDWIDTH, LATENCY, LENGTH, LinkQuantity
from sliceward.scenario.topologies.names import match_name
from sliceward.scenario.topologies.topology import Edge, Topology
from sliceward.text import format_count

_KM_PER_MS = 200  # the propagation speed in optical fibre
_MAX_SUGGESTED_KEYS = 12


class LinkColumns(NamedTuple):
    ends: IntMatrix
    bandwidth: FloatVector  # NaN where unknown, as is latency
    latency: FloatVector

    @property
    def by_name(self) -> dict[str, FloatVector]:
        return {"bandwidth": self.bandwidth, "latency": self.latency}


def build_links(
    topology: Topology,
    positions: FloatMatrix,
    spec: NetworkSpec,
    requirements: Requirements,
    notes: list[str],
) -> LinkColumns:
    """Return the merged links with defaults and overrides applied. A missing value is NaN unless it is required."""
    edges = [edge for edge in topology.edges if edge.ends[0] != edge.ends[1]]
    add_note(notes, len(topology.edges) - len(edges), "self-loop", "Dropped {}.")
    links, ambiguous = _read_link_columns(topology, edges, positions, requirements.link_attributes, notes)
    links = _merge_opposite_arcs(links, [edge.directed for edge in edges], notes)
    _fill_defaults(links, spec.link.model_copy(update=dict.fromkeys(ambiguous)), edges, notes)
    links = _merge_parallel_links(links, notes)
    _apply_overrides(links, topology, spec)
    for name, values in links.by_name.items():
        missing = np.flatnonzero(np.isnan(values))
        if len(missing) and name in requirements.link_attributes:
            start, end = (topology.nodes[node] for node in links.ends[missing[0]])
            hint = _suggest_keys(edges, name)
            raise InputError(
                f"{topology.source}: the link between {start} and {end} has no {name}, which requests need "
                f"({format_count(len(missing), 'such link')}); set network.link.{name}{hint}"
            )
        add_note(notes, len(missing), "link", f"Set the missing {name} of {{}} to 0; no request needs it.")
    return links


def _read_link_columns(
    topology: Topology, edges: Sequence[Edge], positions: FloatMatrix, required: set[str], notes: list[str]
) -> tuple[LinkColumns, set[str]]:
    """Return the file's values for `edges`, and the quantities that an unread attribute may hold.

    Such an ambiguous quantity is an error if it is `required`. Otherwise it is neither derived nor defaulted.
    """
    ends = np.array([topology.node_index[end] for e in edges for end in e.ends], np.int64).reshape(-1, 2)
    bandwidth, latency, length = (_read_quantity(q, edges, notes) for q in (BANDWIDTH, LATENCY, LENGTH))
    ambiguous = set()
    for name, quantity, is_missing in (
        ("bandwidth", BANDWIDTH, np.isnan(bandwidth)),
        ("latency", LATENCY, np.isnan(latency)),
        ("latency", LENGTH, np.isnan(latency) & np.isnan(length)),
    ):
        if message := _describe_related_key(quantity, compress(edges, is_missing)):
            if name in required:
                raise InputError(f"{topology.source}: {message}")
            notes.append(f"Filled in no {name}: {message}.")
            ambiguous.add(name)
    if "latency" not in ambiguous:
        distance = compute_great_circle_km(positions[ends[:, 0]], positions[ends[:, 1]])
        for origin, length_km in ("length in km", length), ("coordinates", distance):
            count = _fill_missing(latency, length_km / _KM_PER_MS)
            add_note(notes, count, "link", f"Took the latency of {{}} from {origin}.")
    return LinkColumns(ends, bandwidth, latency), ambiguous


def _read_quantity(quantity: LinkQuantity, edges: Sequence[Edge], notes: list[str]) -> FloatVector:
    values, counts = quantity.read_values(edges)
    for key, count in counts.items():
        if not match_name(key, quantity.standard_names):
            origin = f"{key}, in Mbit/s" if key == link_quantities.ZOO_SPEED_ATTRIBUTE else repr(key)
            add_note(notes, count, "link", f"Took the {quantity.name} of {{}} from {origin}.")
    return values


def _describe_related_key(quantity: LinkQuantity, edges: Iterable[Edge]) -> str:
    for edge in edges:
        if key := quantity.find_related_key(edge):
            return edge.describe_related_key(quantity.name, quantity.name, key)
    return ""


def _suggest_keys(edges: Sequence[Edge], name: str) -> str:
    keys = ", ".join(map(repr, link_quantities.list_unread_keys(edges)[:_MAX_SUGGESTED_KEYS]))
    return keys and f". If the file has it among {keys}, set network.attributes.{name}"


def _fill_defaults(
    links: LinkColumns, defaults: LinkDefaults, edges: Sequence[Edge], notes: list[str]
) -> None:
    for name, values in links.by_name.items():
        if (default := getattr(defaults, name)) is not None and (count := _fill_missing(values, default)):
            hint = "" if name in edges[0].attribute_mapping else _suggest_keys(edges, name)
            add_note(notes, count, "link", f"Gave {{}} the default {name} of {default:g}{hint}.")


def _fill_missing(values: FloatVector, fallback: FloatVector | float) -> int:
    """Replace the NaNs of `values` with `fallback` in place, and return how many got a value."""
    is_filled = np.isnan(values) & ~np.isnan(fallback)
    np.copyto(values, fallback, where=is_filled)
    return int(is_filled.sum())


def _merge_opposite_arcs(links: LinkColumns, directed: list[bool], notes: list[str]) -> LinkColumns:
    """Merge each pair of opposite arcs into one link with the lower bandwidth and the higher latency."""
    pairs: list[tuple[int, int]] = []  # an edge with no opposite is paired with itself
    arcs: dict[tuple[int, int], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for edge in np.argsort(-links.bandwidth, kind="stable").tolist():  # pairs arcs by bandwidth rank
        start, end = links.ends[edge].tolist()
        if directed[edge]:
            arcs[min(start, end), max(start, end)][start > end].append(edge)
        else:
            pairs.append((edge, edge))
    for directions in arcs.values():
        longer, shorter = sorted(directions, key=len, reverse=True)
        pairs += zip(longer, shorter + longer[len(shorter) :], strict=True)
    add_note(notes, len(directed) - len(pairs), "pair", "Joined {} of opposite arcs into one link each.")
    first, second = np.array(pairs, np.int64).reshape(-1, 2).T
    return LinkColumns(
        np.sort(links.ends[first], axis=1),
        np.fmin(links.bandwidth[first], links.bandwidth[second]),
        np.fmax(links.latency[first], links.latency[second]),
    )


def _merge_parallel_links(links: LinkColumns, notes: list[str]) -> LinkColumns:
    """Sum the bandwidths of parallel links, and take their maximum latency, since traffic may use any of them."""
    ends, merged_into = np.unique(links.ends, axis=0, return_inverse=True)
    merged_count = len(links.ends) - len(ends)
    add_note(notes, merged_count, "parallel link", "Merged {} into others, adding up bandwidth.")
    merged = LinkColumns(ends, np.zeros(len(ends)), np.zeros(len(ends)))
    np.add.at(merged.bandwidth, merged_into.ravel(), links.bandwidth)
    with np.errstate(invalid="ignore"):  # an unknown latency stays unknown
        np.maximum.at(merged.latency, merged_into.ravel(), links.latency)
    return merged


def _apply_overrides(links: LinkColumns, topology: Topology, spec: NetworkSpec) -> None:
    """Write the values of `network.links` into `links`."""
    rows = {frozenset(ends): row for row, ends in enumerate(links.ends.tolist())}
    source_keys: dict[tuple[int, str], str] = {}
    for start, overrides in spec.links.items():
        for end, values in overrides.items():
            key = format_network_key("links", start, end)
            node = topology.get_node_index(start, key)
            if (row := rows.get(frozenset((node, topology.get_node_index(end, key))))) is None:
                neighbours = {other for pair in rows if node in pair for other in pair} - {node}
                names = (name for name, index in topology.node_index.items() if index in neighbours)
                hint = suggest_name(end, names)
                raise InputError(f"{key}: no link joins these nodes; of the neighbours of {start!r}, {hint}")
            for name, value in values.model_dump(exclude_none=True).items():
                if (first := source_keys.setdefault((row, name), key)) != key:
                    raise InputError(f"{key}: {first} also sets this link's {name}; keep one of them")
                links.by_name[name][row] = value
