"""Determine the network's resource types and each node's capacity."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations, compress

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix
from sliceward.errors import InputError, suggest_name
from sliceward.scenario import limits
from sliceward.scenario.messages import add_note, format_network_key
from sliceward.scenario.requirements import Requirements, is_demanded
from sliceward.scenario.schema import NetworkSpec, TierSpec
from sliceward.scenario.topologies.attribute_mapping import list_mapped_resources
from sliceward.scenario.topologies.names import match_name, normalize_name, split_words
from sliceward.scenario.topologies.topology import Node, Topology, convert_to_number

_COORDINATES = {"latitude", "longitude", "lat", "lon", "lng", "long", "x", "y"}
_NON_RESOURCE_ATTRIBUTES = _COORDINATES | {"name", "label", "tier", "type", "internal", "hyperedge"}
_RESOURCE_SYNONYMS = ({"cpu", "core", "compute"}, {"ram", "mem", "memory"}, {"storage", "disk"})


def find_resources(
    topology: Topology, spec: NetworkSpec, requirements: Requirements, priced: Sequence[str], hint_tier: str
) -> tuple[str, ...]:
    """Return the resources that `spec` declares or maps, and the node attributes that are demanded or `priced`.

    Error messages suggest setting a capacity on `hint_tier`.
    """
    declared = [name for tier in spec.tiers.values() for name in tier.capacity]
    used = (*requirements.resources, *priced)
    available = {name for name in used if any(node.has_attribute(name) for node in topology.nodes)}
    available.update(*spec.nodes.values())
    from_nodes = (name for name in used if name in available)
    resources = tuple(dict.fromkeys([*declared, *from_nodes, *list_mapped_resources(spec)]))

    for name in requirements.resources:
        if name not in resources:
            for node in topology.nodes:
                _check_related_keys(node, name, resources)
            known = [*resources, *_list_numeric_attributes(topology)]
            raise InputError(
                f"a function demands {name!r}, which no tier and no node of {topology.source} has; "
                f"to give it a capacity, set {format_network_key('tiers', hint_tier, 'capacity', name)} "
                f"or {format_network_key('attributes', name)}"
                + (f". Otherwise, {suggest_name(name, known)}" if known else "")
            )
    if not resources:
        example = format_network_key("tiers", hint_tier, "capacity", "cpu")
        raise InputError(f"network: the nodes have no resource; set one, such as {example}")
    if len(resources) > limits.MAX_RESOURCES:
        raise InputError(f"network: has {len(resources):,} resources; the limit is {limits.MAX_RESOURCES}")
    _check_distinct_attributes(topology, resources)
    for name, tier in spec.tiers.items():
        _check_resource_names(tier.cost, resources, format_network_key("tiers", name, "cost"))
    for name, amounts in spec.nodes.items():
        _check_resource_names(amounts, resources, format_network_key("nodes", name))
    return resources


def list_candidate_resources(topology: Topology, spec: NetworkSpec, used: Sequence[str]) -> list[str]:
    """Return the names under which a trace column is a demand. Coordinates and other metadata are excluded.

    An attribute is spelled as the scenario spells it, in [network] or among the `used` resources.
    """
    tables = (*(tier.capacity for tier in spec.tiers.values()), *spec.nodes.values())
    names = [*(name for amounts in tables for name in amounts), *list_mapped_resources(spec)]
    for key in _list_numeric_attributes(topology):
        if key.casefold() not in _NON_RESOURCE_ATTRIBUTES:
            names.append(match_name(key, [*names, *used]) or key)
    return list(dict.fromkeys(names))


def _list_numeric_attributes(topology: Topology) -> list[str]:
    pairs = ((key, node.attributes[key]) for node in topology.nodes for key in node.list_unmapped_keys())
    return sorted({name for name, value in pairs if convert_to_number(value) >= 0} - {"id"})


def _check_distinct_attributes(topology: Topology, resources: Sequence[str]) -> None:
    """Reject two spellings of one attribute, which would count its capacity twice."""
    for first, second in combinations(resources, 2):
        for node in topology.nodes if match_name(first, [second]) else ():
            if node.has_attribute(first) and node.find_key(first) == node.find_key(second):
                raise InputError(
                    f"the resources {first!r} and {second!r} are one attribute of {node.source}; use one spelling"
                )


def _check_resource_names(amounts: Mapping[str, float], resources: Sequence[str], key: str) -> None:
    for name in amounts:
        if name not in resources:
            raise InputError(f"{key}: names the unknown resource {name!r}; {suggest_name(name, resources)}")


def _check_related_keys(node: Node, resource: str, resources: Sequence[str]) -> None:
    """Reject a node that lacks `resource` but has an unread attribute whose name suggests it."""
    if resource in node.attribute_mapping:
        return
    name = normalize_name(resource)
    related = next((synonyms for synonyms in _RESOURCE_SYNONYMS if name in synonyms), {name})
    pattern = rf"(v|n|num|max|total)?({'|'.join(map(re.escape, related))})s?(cap|capacity)?"
    for key in node.list_unmapped_amounts():
        words = split_words(key)
        phrases = ("".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2))
        is_related = words == ("capacity",) or any(re.fullmatch(pattern, phrase) for phrase in phrases)
        if is_related and not match_name(key, resources):
            raise InputError(f"{node.source}: {node.describe_related_key(resource, repr(resource), key)}")


def build_capacity(
    topology: Topology,
    spec: NetworkSpec,
    resources: Sequence[str],
    node_tiers: Sequence[str],
    is_host: BoolVector,
    requirements: Requirements,
    notes: list[str],
) -> FloatMatrix:
    """Return node x resource capacities, with 0 for a node that is not a host.

    In order of precedence: `network.nodes`, the node's attribute, its tier's `capacity`, NaN.
    """
    overrides, undeclared = _collect_overrides(topology, spec), TierSpec()
    capacity = np.zeros((len(topology.nodes), len(resources)))
    for row, (node, tier) in enumerate(zip(topology.nodes, node_tiers, strict=True)):
        if not is_host[row]:
            continue
        for column, resource in enumerate(resources):
            amount = overrides.get((row, resource), node.get_number(resource))
            if math.isnan(amount):
                _check_related_keys(node, resource, resources)
                amount = spec.tiers.get(tier, undeclared).capacity.get(resource, math.nan)
            if math.isnan(amount) and is_demanded(requirements.demands, tier, resource):
                raise InputError(
                    f"{node.source}: {node} has no {resource!r}, which a function that may run there demands; "
                    f"set {format_network_key('tiers', tier, 'capacity', resource)} (0 if it hosts none)"
                )
            capacity[row, column] = amount
    missing_counts = Counter(compress(node_tiers, np.isnan(capacity).any(axis=1)))
    tiers = ", ".join(map(repr, missing_counts))
    template = f"Set the missing capacities of {{}} to 0; no request needs them in {tiers}."
    add_note(notes, missing_counts.total(), "node", template)
    return capacity


def _collect_overrides(topology: Topology, spec: NetworkSpec) -> dict[tuple[int, str], float]:
    """Return the capacities in `network.nodes`, by (node index, resource)."""
    overrides: dict[tuple[int, str], float] = {}
    for name, amounts in spec.nodes.items():
        key = format_network_key("nodes", name)
        node = topology.get_node_index(name, key)
        for resource, amount in amounts.items():
            if (node, resource) in overrides:
                raise InputError(
                    f"{key}: the {resource} of {topology.nodes[node]} is set by both id and label; keep one"
                )
            overrides[node, resource] = amount
    return overrides
