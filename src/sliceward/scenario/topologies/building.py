"""Combine a topology with the scenario's settings for tiers, capacities and links."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.network import Network
from sliceward.scenario.requirements import Requirements
from sliceward.scenario.schema import NetworkSpec, TierSpec
from sliceward.scenario.topologies.capacity import build_capacity, find_resources, list_candidate_resources
from sliceward.scenario.topologies.forwarding import find_hosts
from sliceward.scenario.topologies.geography import read_positions
from sliceward.scenario.topologies.links import build_links
from sliceward.scenario.topologies.reading import read_topology
from sliceward.scenario.topologies.tiers import assign_tiers
from sliceward.scenario.topologies.topology import Node


def build_network(
    spec: NetworkSpec,
    base_directory: Path,
    graphs: Sequence[RequestGraph],
    priced_resources: Sequence[str],
    notes: list[str],
    find_trace_resources: Callable[[Sequence[str]], Sequence[str]] | None = None,
    sites: Sequence[str] = (),
) -> Network:
    """Read the topology of `spec` and return its Network.

    Args:
        spec: The scenario's [network] table.
        base_directory: The directory against which relative paths resolve.
        graphs: Every request graph. A missing value is an error only if one of them requires it.
        priced_resources: The resources that have a unit price in some class.
        notes: Receives a message for each kind of value that is defaulted, merged or dropped.
        find_trace_resources: Given candidate resources, returns those that have a column in the trace.
        sites: The nodes that classes name as sites, which become hosts even if marked as forwarding-only.
    """
    topology = read_topology(spec, base_directory)
    trace_resources: Sequence[str] = ()
    if find_trace_resources:
        used = [*(name for graph in graphs for name in graph.resources), *priced_resources]
        trace_resources = find_trace_resources(list_candidate_resources(topology, spec, used))
    requirements = Requirements.from_graphs(graphs, trace_resources)
    positions = read_positions(topology.nodes)
    links = build_links(topology, positions, spec, requirements, notes)
    hosts = find_hosts(topology, spec, sites, notes)
    tiers, tier_of = assign_tiers(topology, links.ends, hosts, spec.tiers, requirements, notes)
    resources = find_resources(topology, spec, requirements, priced_resources, tiers[0])
    costs = [spec.tiers.get(tier, TierSpec()).cost for tier in tiers]
    node_tiers = [tiers[tier] for tier in tier_of]
    capacity = build_capacity(topology, spec, resources, node_tiers, hosts.is_host, requirements, notes)
    missing = np.argwhere(np.isnan(capacity))
    return Network(
        nodes=tuple(node.id for node in topology.nodes),
        labels=_build_labels(topology.nodes),
        node_index=topology.node_index,
        positions=positions,
        resources=resources,
        capacity=np.nan_to_num(capacity),
        tiers=tiers,
        tier_of=tier_of,
        is_host=hosts.is_host,
        tier_cost=np.array([[cost.get(resource, 0) for resource in resources] for cost in costs], float),
        links=links.ends,
        bandwidth=np.nan_to_num(links.bandwidth),
        latency=np.nan_to_num(links.latency),
        link_cost=spec.link.cost,
        max_hops=spec.max_hops,
        missing_capacities=frozenset((node_tiers[node], resources[resource]) for node, resource in missing),
        missing_link_attributes=frozenset(k for k, values in links.by_name.items() if np.isnan(values).any()),
    )


def _build_labels(nodes: Sequence[Node]) -> tuple[str, ...]:
    """Return each node's label, or its id if it has none. A label that another node shares gets the id appended."""
    labels = [node.label or node.id for node in nodes]
    counts = Counter(labels)
    return tuple(
        label if counts[label] == 1 or label == node.id else f"{label} ({node.id})"
        for label, node in zip(labels, nodes, strict=True)
    )
