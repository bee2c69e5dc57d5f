"""Validate a request against the network, whether it comes from a class, a trace row or the service.

Each function returns an error message, or "" if the request is valid. The caller prefixes the location.
"""

from sliceward.errors import suggest_name
from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.messages import format_network_key
from sliceward.scenario.network import Network
from sliceward.scenario.requirements import Requirements, TierDemands, is_demanded

NO_DEMAND_ERROR = "states no demand or functions, and the request brings none; give one of them a demand"


def find_graph_error(network: Network, graph: RequestGraph) -> str:
    """Check that `network` defines every resource, tier, node, link attribute and capacity that `graph` uses."""
    requirements = Requirements.from_graphs([graph])
    for resource in requirements.resources:
        if resource not in network.resources:
            return f"demands the unknown resource {resource!r}; {suggest_name(resource, network.resources)}"
    for function in graph.functions:
        if function.tier is not None and function.tier not in network.tiers:
            hint = suggest_name(function.tier, network.tiers)
            return f"function {function.name!r} names the unknown tier {function.tier!r}; {hint}"
    if graph.pinned_nodes and (error := _find_pin_error(network, graph)):
        return error
    if missing := requirements.link_attributes & network.missing_link_attributes:
        name = min(missing)
        return f"needs the {name} of links, and some have none; set network.link.{name} or network.attributes.{name}"
    return _find_capacity_error(network, requirements.demands)


def find_override_error(network: Network, graph: RequestGraph, resource: str, amount: float) -> str:
    """Check that a request may override the demand of `graph` for `resource` with `amount`."""
    if len(graph.functions) > 1:
        return "cannot override the demand of several functions; leave it out, or use scale"
    if not amount:
        return ""
    if (node := graph.functions[0].node) is not None:
        return _find_pinned_capacity_error(network, node, resource)
    return _find_capacity_error(network, {(graph.functions[0].tier, resource)})


def find_site_error(graph: RequestGraph, tier: str | None) -> str:
    """Check a request's site against `graph`. `tier` is the site's tier, or None if the request has no site."""
    if not graph.needs_site:
        return ""
    if tier is None:
        return "is missing, but the request has an at_site function"
    if required_tiers := graph.groups[0].tiers - {tier}:
        return f"is in tier {tier!r}, but the function there needs {min(required_tiers)!r}"
    return ""


def _find_pin_error(network: Network, graph: RequestGraph) -> str:
    pinned_functions: dict[int, str] = {}  # by node index: the first function that is pinned to it
    for group in graph.groups:
        group_node = None
        for function in group.functions:
            if (node := function.node) is None:
                continue
            subject = f"function {function.name!r} is pinned to node {node[:60]!r}"
            if node not in network.node_index:
                if network.is_pool:
                    return f"{subject}, but a pool has no nodes to choose from; remove node"
                hint = suggest_name(node[:60], network.node_index)
                return f"{subject}, but no node has that id or unique label; {hint}"
            index, tier, group_node = (
                network.node_index[node],
                network.get_node_tier(node),
                group_node or node,
            )
            if index != network.node_index[group_node]:
                return f"{subject}, but its group {function.group!r} is pinned to {group_node!r}; split the group"
            if required_tiers := group.tiers - {tier}:
                return (
                    f"{subject} in tier {tier!r}, but needs tier {min(required_tiers)!r}; remove tier or node"
                )
            other = pinned_functions.setdefault(index, function.name)
            if graph.group_index[other] != graph.group_index[function.name]:
                return f"{subject}, and so is {other!r}; give them one group"
            for resource in filter(group.sum_demand, graph.resources):
                if error := _find_pinned_capacity_error(network, node, resource):
                    return f"function {function.name!r} {error}"
    return ""


def _find_pinned_capacity_error(network: Network, node: str, resource: str) -> str:
    if network.capacity[network.get_node_index(node), network.resources.index(resource)]:
        return ""
    return _find_capacity_error(network, {(network.get_node_tier(node), resource)})


def _find_capacity_error(network: Network, demands: TierDemands) -> str:
    for tier, resource in sorted(network.missing_capacities):
        if is_demanded(demands, tier, resource):
            return (
                f"may run in tier {tier!r}, where a node has no {resource!r}; "
                f"set {format_network_key('tiers', tier, 'capacity', resource)} (0 if it hosts none)"
            )
    return ""
