"""Assign every node to exactly one tier."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import compress

import numpy as np

from sliceward.arrays import BoolVector, IntMatrix, IntVector
from sliceward.errors import InputError
from sliceward.scenario.messages import add_note, format_network_key
from sliceward.scenario.requirements import Requirements
from sliceward.scenario.schema import TierSpec
from sliceward.scenario.topologies.forwarding import HostMasks
from sliceward.scenario.topologies.names import normalize_name, split_words
from sliceward.scenario.topologies.topology import Node, Topology
from sliceward.text import format_count

_DEFAULT_TIER = "default"
_MIN_SIMILARITY = 0.75  # the SequenceMatcher ratio of a four-letter name with two letters transposed


def assign_tiers(
    topology: Topology,
    links: IntMatrix,
    hosts: HostMasks,
    declared: Mapping[str, TierSpec],
    requirements: Requirements,
    notes: list[str],
) -> tuple[tuple[str, ...], IntVector]:
    """Return the names of the non-empty tiers, declared ones first, and each node's tier index.

    In order of precedence, a node's tier comes from: its `tier` attribute if that names a declared tier, a
    tier's `nodes`, a tier's `count`, the fallback tier, any other `tier` attribute, the default tier.
    """
    tags = _read_tier_attributes(topology, [*declared, *sorted(requirements.tiers)])
    members = {node: tag for node, tag in enumerate(tags) if tag is not None and tag in declared}
    tagged = set(members.values())
    count = sum(declared[name].nodes is not None or declared[name].count is not None for name in tagged)
    add_note(notes, count, "tier", "Ignored the nodes or count of {} that the topology itself assigns.")

    untagged = {name: tier for name, tier in declared.items() if name not in tagged}
    _assign_listed_nodes(members, untagged, topology)
    _assign_by_degree(members, untagged, np.bincount(links.ravel(), minlength=len(tags)), hosts.is_marked)
    hint = "" if any(tags) else _suggest_tier_attribute(topology, declared)
    fallback = _find_fallback_tier(untagged, hint)
    if hint:
        notes.append(f"The nodes have no tier attribute{hint}.")
    unassigned = {tag: node for node, tag in enumerate(tags) if tag and node not in members}
    for tag, node in unassigned.items():
        if tag not in requirements.tiers:
            _check_spelling(topology.nodes[node], tag, declared, fallback)

    default = _DEFAULT_TIER
    while default in declared or default in tags:
        default += "_"
    assigned = [members.get(node, fallback or tag or default) for node, tag in enumerate(tags)]
    moved_count = sum(tag not in (None, tier) for tag, tier in zip(tags, assigned, strict=True))
    add_note(notes, moved_count, "node", "Ignored the tier attribute of {}, as it names no declared tier.")
    if declared or any(tags):
        add_note(notes, assigned.count(default), "node", f"Put {{}} left in no tier in the tier {default!r}.")

    used = dict.fromkeys(assigned)
    empty = [name for name in declared if name not in used]
    host_tiers = set(compress(assigned, hosts.is_host))
    for name in (*declared, *used):
        if name in requirements.tiers and name not in host_tiers:
            raise InputError(
                f"{format_network_key('tiers', name)}: has no nodes that can host in {topology.source}, "
                "but a function needs it; give it nodes = [...] or a count, and leave it some nodes"
            )
    add_note(notes, len(empty), "tier", f"Dropped {{}} with no nodes: {', '.join(empty)}.")
    tiers = tuple(name for name in {**declared, **used} if name in used)
    indices = {name: index for index, name in enumerate(tiers)}
    return tiers, np.array([indices[name] for name in assigned], np.int64)


def _read_tier_attributes(topology: Topology, known_tiers: Sequence[str]) -> list[str | None]:
    """Return each node's `tier` attribute, spelled as in `known_tiers` or else as at its first use."""
    spellings = {normalize_name(name): name for name in reversed(known_tiers)}
    tags = (node.get_text("tier") for node in topology.nodes)
    return [t if t is None or t in known_tiers else spellings.setdefault(normalize_name(t), t) for t in tags]


def _check_spelling(node: Node, tag: str, declared: Collection[str], fallback: str | None) -> None:
    """Reject a `tier` attribute that resembles a declared tier, whose capacity the node would not get."""
    similar = [name for name in declared if _is_similar(tag, name)]
    if similar and fallback not in similar:
        raise InputError(
            f"{node.source}: {node} has the undeclared tier {tag!r}; did you mean {similar[0]!r}? "
            f"Correct it, or declare {format_network_key('tiers', tag)}"
        )


def _is_similar(tag: str, tier: str) -> bool:
    if any(map(str.isdigit, tier)) and re.findall(r"\d+", tag) != re.findall(r"\d+", tier):
        return False  # tier3 is not a misspelling of tier2
    ratio = SequenceMatcher(None, normalize_name(tag), normalize_name(tier)).ratio()
    return ratio >= _MIN_SIMILARITY or tier.casefold() in split_words(tag)


def _suggest_tier_attribute(topology: Topology, declared: Collection[str]) -> str:
    """Return a hint at an attribute whose values name several declared tiers, if there is one."""
    names = set(map(normalize_name, declared))
    if len(names) < 2 or "tier" in topology.nodes[0].attribute_mapping:
        return ""
    tiers_by_key: dict[str, set[str]] = defaultdict(set)
    for node in topology.nodes:
        for key, value in node.attributes.items():
            tiers_by_key[key] |= names & {normalize_name(str(value))}
    key = next((key for key, tiers in tiers_by_key.items() if len(tiers) > 1), "")
    return f'. To take the tiers from {key!r}, set network.attributes.tier = "{key}"' if key else ""


def _assign_listed_nodes(members: dict[int, str], tiers: Mapping[str, TierSpec], topology: Topology) -> None:
    for name, tier in tiers.items():
        key = format_network_key("tiers", name, "nodes")
        for node_name in tier.nodes or ():
            node = topology.get_node_index(node_name, key)
            if members.setdefault(node, name) != name:
                raise InputError(
                    f"{key}: {topology.nodes[node]} is already in tier {members[node]!r}; keep it in one tier"
                )


def _assign_by_degree(
    members: dict[int, str], tiers: Mapping[str, TierSpec], degree: IntVector, is_excluded: BoolVector
) -> None:
    """Add to `members` the `count` unassigned nodes of highest degree for each tier. Ties follow file order."""
    for name, tier in tiers.items():
        if tier.nodes is None and tier.count is not None:
            by_degree = np.argsort(-degree, kind="stable").tolist()
            available = [node for node in by_degree if node not in members and not is_excluded[node]]
            if tier.count > len(available):
                raise InputError(
                    f"{format_network_key('tiers', name, 'count')}: is {tier.count:,}, "
                    f"but the topology has only {format_count(len(available), 'node')} left; lower it"
                )
            members |= dict.fromkeys(available[: tier.count], name)


def _find_fallback_tier(tiers: Mapping[str, TierSpec], hint: str) -> str | None:
    """Return the tier with neither `nodes` nor `count`, which gets all unassigned nodes."""
    candidates = [name for name, tier in tiers.items() if tier.nodes is None and tier.count is None]
    if len(candidates) > 1:
        first, second = candidates[:2]
        raise InputError(
            f"network.tiers: no node has {first!r} or {second!r} as its tier attribute, and only one tier "
            f"may take the rest; set {format_network_key('tiers', first, 'count')}, or list its nodes{hint}"
        )
    return candidates[0] if candidates else None
