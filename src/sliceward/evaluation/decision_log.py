"""The decision log: one line of JSON for each request, with its placement."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TextIO

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.engine.batch import ADMITTED, REASONS, get_batch_requests
from sliceward.engine.engine import Engine
from sliceward.scenario.graphs import GraphTable, RequestGraph
from sliceward.scenario.network import Network
from sliceward.scenario.requests import get_graph_indices
from sliceward.scenario.schema import BANDWIDTH
from sliceward.scenario.trace import NO_SITE


def write_decisions(log: TextIO, engine: Engine, first_id: int) -> None:
    """Write a line for each request of the engine's batch. Generated requests are numbered from `first_id`."""
    scenario, batch, placements = engine.scenario, engine.state.batch, engine.state.placement_log
    count, ticks_per_unit = len(batch.arrival), engine.state.config.ticks_per_unit
    if trace := scenario.trace:
        ids = trace.list_request_ids(batch.offset, batch.offset + count)
        graphs = get_graph_indices(scenario, trace, slice(batch.offset, batch.offset + count))
    else:
        ids, graphs = list(map(str, range(first_id, first_id + count))), batch.slice_class
    network, table = scenario.network, get_batch_requests(batch).graphs
    demands = {
        index: _name_amounts(network, table.total_demand[index]) for index in set(batch.graph.tolist())
    }
    allocations, classes = defaultdict(list), list(scenario.classes.items())
    columns = (placements.request, placements.element_index, placements.resource_index)
    for request, element, resource_index in np.column_stack(
        [c[: placements.count] for c in columns]
    ).tolist():
        allocations[request].append((element, resource_index))

    for request, outcome in enumerate(batch.outcome[:count].tolist()):
        (name, slice_class), is_admitted = classes[batch.slice_class[request]], outcome == ADMITTED
        decision: dict[str, Any] = {
            "id": ids[request],
            "class": name,
            "site": None if batch.site[request] == NO_SITE else network.nodes[batch.site[request]],
            "demand": demands[batch.graph[request]],
            "arrival": batch.arrival[request] / ticks_per_unit,
            "start": batch.start[request] / ticks_per_unit if is_admitted else None,
            "duration": batch.duration[request] / ticks_per_unit,
            "accepted": is_admitted,
            "reason": REASONS[outcome],
            "profit": batch.profit[request],
            "extras": list(slice_class.extras) if is_admitted else [],
            "nodes": {},
            "paths": [],
        }
        if len(batch.requested_start) and batch.requested_start[request] > batch.arrival[request]:
            decision["requested_start"] = batch.requested_start[request] / ticks_per_unit
        if not math.isnan(cost := batch.opportunity_cost[request]):
            decision |= {"earns": batch.expected_profit[request], "displaces": cost}
        if is_admitted:
            graph = scenario.graphs[graphs[request]]
            decision |= describe_usage(graph, network, allocations[request], table, batch.graph[request])
        log.write(json.dumps(decision) + "\n")


def _name_amounts(network: Network, amounts: FloatVector) -> dict[str, float]:
    """Return the nonzero `amounts` by resource. An entry after the last resource's is the bandwidth."""
    names = (*network.resources, BANDWIDTH)
    return {name: amount for name, amount in zip(names, amounts.tolist(), strict=False) if amount}


def describe_usage(
    graph: RequestGraph,
    network: Network,
    allocations: Iterable[tuple[int, int]],
    table: GraphTable,
    index: int,
) -> dict[str, Any]:
    """Return a slice's placement, and what it takes of each node and path: the amounts of row `index` of `table`."""
    placement = describe_placement(graph, network, allocations)
    if network.is_pool:
        return placement
    demands = table.demand[table.first_group[index] :]
    bandwidths = iter(table.bandwidth[table.first_link[index] : table.first_link[index + 1]].tolist())
    return placement | {
        "node_demand": {
            placement["nodes"][group.functions[0].name]: _name_amounts(network, demand)
            for group, demand in zip(graph.groups, demands, strict=False)
        },
        "path_bandwidth": [next(bandwidths) if graph.is_routed(link) else 0.0 for link in graph.links],
    }


def describe_placement(
    graph: RequestGraph, network: Network, allocations: Iterable[tuple[int, int]]
) -> dict[str, Any]:
    """Return each function's node and each link's path, from a slice's (element index, resource index) pairs."""
    group_nodes, hops = {}, defaultdict(list)
    for element, resource_index in allocations:
        if resource_index < network.capacity.size:
            group_nodes[element] = resource_index // len(network.resources)
        else:
            hops[element].append(resource_index - network.capacity.size)
    hosts = {function.name: group_nodes[graph.group_index[function.name]] for function in graph.functions}
    paths, routed_count = [], 0
    for link in graph.links:
        path = [hosts[link.between[0]]]
        if graph.is_routed(link):
            for one_end, other_end in network.links[hops[routed_count]].tolist():
                path.append(other_end if path[-1] == one_end else one_end)
            routed_count += 1
        paths.append([network.nodes[node] for node in path])
    return {"nodes": {name: network.nodes[node] for name, node in hosts.items()}, "paths": paths}
