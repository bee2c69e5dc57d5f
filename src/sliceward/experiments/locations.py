"""How results name nodes and links, and hold a value for each of them."""

from typing import Any

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario.network import Network
from sliceward.scenario.schema import BANDWIDTH

_DECIMAL_PLACES = 3


def describe_resource(network: Network, resource_index: int) -> dict[str, Any]:
    """Return the node or link of `resource_index`, by id and by label, with the resource and its capacity."""
    if (link := resource_index - network.capacity.size) >= 0:
        return {
            "link": [network.nodes[end] for end in network.links[link]],
            "labels": [network.labels[end] for end in network.links[link]],
            "resource": BANDWIDTH,
            "capacity": float(network.bandwidth[link]),
        }
    node, resource = divmod(resource_index, len(network.resources))
    return {
        "node": network.nodes[node],
        "label": network.labels[node],
        "resource": network.resources[resource],
        "capacity": float(network.capacity[node, resource]),
    }


def describe_locations(network: Network) -> dict[str, Any]:
    """Return the order of the arrays of `tabulate_by_location`: node ids, and links as pairs of indices into them."""
    return {"nodes": list(network.nodes), "links": network.links.tolist()}


def tabulate_by_location(network: Network, shares: FloatVector) -> dict[str, Any]:
    """Split `shares`, by resource index, into an array per node resource and one for the links."""
    of_nodes, of_links = np.split(shares.round(_DECIMAL_PLACES), [network.capacity.size])
    by_resource = zip(network.resources, of_nodes.reshape(-1, len(network.resources)).T, strict=True)
    return {"nodes": {name: values.tolist() for name, values in by_resource}, "links": of_links.tolist()}
