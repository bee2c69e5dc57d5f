"""Check `network.attributes` against the attributes that a topology has."""

from sliceward.errors import InputError, suggest_name
from sliceward.scenario.messages import format_network_key
from sliceward.scenario.schema import NetworkSpec
from sliceward.scenario.topologies.names import match_name
from sliceward.scenario.topologies.topology import Topology

_KEY_NAMES = ("source", "target", "id")  # the table reader checks these
_LINK_NAMES = ("bandwidth", "latency", "length")
_RESERVED_NAMES = (*_KEY_NAMES, *_LINK_NAMES, "tier", "label", "latitude", "longitude")


def list_mapped_resources(spec: NetworkSpec) -> list[str]:
    """Return the resources for which `network.attributes` names a node attribute."""
    return [name for name, key in spec.attributes.items() if key and name not in _RESERVED_NAMES]


def check_attribute_mapping(topology: Topology, spec: NetworkSpec) -> None:
    """Raise InputError if `network.attributes` misspells a reserved name or names an absent attribute."""
    node_keys, link_keys = (
        dict.fromkeys(key for element in elements for key in element.attributes)
        for elements in (topology.nodes, topology.edges)
    )
    for name, key in spec.attributes.items():
        setting = format_network_key("attributes", name)
        kind, keys = ("link", link_keys) if name in _LINK_NAMES else ("node", node_keys)
        if name not in _RESERVED_NAMES and (reserved_name := match_name(name, _RESERVED_NAMES)):
            raise InputError(f"{setting}: write it as {reserved_name!r}")
        if key in ("", name) or name in _KEY_NAMES or match_name(key, keys):
            continue
        if kind == "node" and match_name(key, link_keys):
            hint = f"links have it, so for the name {name!r}, {suggest_name(name, _LINK_NAMES)}"
        elif match_name(name, (*node_keys, *link_keys)):
            hint = f"write our name = the file's name, or for {key!r}, {suggest_name(key, keys)}"
        else:
            hint = suggest_name(key, keys)
        raise InputError(f"{setting}: no {kind} has the attribute {key!r}; {hint}")
