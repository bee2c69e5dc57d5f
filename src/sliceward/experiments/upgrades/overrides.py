"""The scenario keys, as `--set` takes them, of the capacities of nodes and links."""

import re
from collections.abc import Iterable

from sliceward.scenario import Scenario
from sliceward.scenario.network import Network
from sliceward.scenario.schema import BANDWIDTH, NetworkSpec


def get_capacity_key(scenario: Scenario, resource_index: int) -> str:
    """Return the dotted key that overrides the capacity at `resource_index`.

    A scenario may set a capacity under only one name, so a name that it already uses takes precedence.
    """
    network, spec = scenario.network, scenario.spec.network
    if (link := resource_index - network.capacity.size) >= 0:
        assert spec
        return _join_key(
            "network", "links", *_name_link(network, spec, network.links[link].tolist()), BANDWIDTH
        )
    node, column = divmod(resource_index, len(network.resources))
    resource = network.resources[column]
    if spec is None:
        return _join_key("pool", resource)
    used_names = (name for name, amounts in spec.nodes.items() if resource in amounts)
    return _join_key("network", "nodes", _name_node(network, node, used_names), resource)


def _name_node(network: Network, node: int, used_names: Iterable[str] = ()) -> str:
    """Return the first of `used_names`, the label and the id that identifies `node`."""
    names = (*used_names, *filter(str.isprintable, [network.labels[node]]), network.nodes[node])
    return next(name for name in names if network.node_index.get(name) == node)


def _name_link(network: Network, spec: NetworkSpec, ends: list[int]) -> list[str]:
    for start, links in spec.links.items():
        for end, link in links.items():
            if link.bandwidth is not None and sorted(map(network.get_node_index, (start, end))) == ends:
                return [start, end]
    return [_name_node(network, node) for node in ends]


def _join_key(*parts: str) -> str:
    """`apply_overrides` splits a key as a CSV row, so a quoted part has its quotes doubled."""
    return ".".join(
        part if re.fullmatch(r"[\w-]+", part) else '"' + part.replace('"', '""') + '"' for part in parts
    )
