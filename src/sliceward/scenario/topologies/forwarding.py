"""Identify forwarding-only nodes: junctions, other carriers' nodes and drawing elements."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sliceward.arrays import BoolVector
from sliceward.errors import InputError
from sliceward.scenario.messages import add_note
from sliceward.scenario.schema import NetworkSpec
from sliceward.scenario.topologies.formats import DRAWING_ONLY_ATTRIBUTE
from sliceward.scenario.topologies.topology import Node, Topology

_TRUE, _FALSE = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no")
_MARKERS = {
    "hyperedge": _TRUE,  # the Topology Zoo's junction
    "Internal": _FALSE,  # the Topology Zoo's node of another carrier
    "type": ("seacable waypoint",),  # topohub's waypoint of a submarine cable
    DRAWING_ONLY_ATTRIBUTE: _TRUE,
}
_FORWARDING_NOTE = (
    "Gave no capacity to {} marked as a junction, another carrier's or part of a drawing; "
    "network.forwarding_only = [] makes every node a host."
)


class HostMasks(NamedTuple):
    is_host: BoolVector
    is_marked: BoolVector  # as forwarding-only; a tier's `count` skips it even if it is a host


def find_hosts(topology: Topology, spec: NetworkSpec, sites: Iterable[str], notes: list[str]) -> HostMasks:
    """Return the host masks. A marked node is a host only if a tier's `nodes`, `network.nodes` or `sites` names it."""
    if spec.forwarding_only is None:
        is_marked = np.array([_is_marked(node) for node in topology.nodes])
    else:
        indices = [topology.get_node_index(name, "network.forwarding_only") for name in spec.forwarding_only]
        is_marked = np.isin(np.arange(len(topology.nodes)), indices)
    names = (*spec.nodes, *sites, *(name for tier in spec.tiers.values() for name in tier.nodes or ()))
    is_host = ~is_marked
    is_host[[topology.node_index[name] for name in names if name in topology.node_index]] = True
    if not is_host.any():
        raise InputError(
            f"every node of {topology.source} only forwards traffic; set network.forwarding_only"
        )
    if spec.forwarding_only is None:
        add_note(notes, int((~is_host).sum()), "node", _FORWARDING_NOTE)
    return HostMasks(is_host, is_marked)


def _is_marked(node: Node) -> bool:
    return any((node.get_text(key) or "").casefold() in values for key, values in _MARKERS.items())
