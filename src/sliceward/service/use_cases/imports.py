"""Recording slices that already run, on the nodes that they have."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import from_json

from sliceward.errors import InputError, prefix_errors, suggest_name
from sliceward.scenario import Scenario, validation
from sliceward.scenario.graphs import GraphTable, RequestGraph
from sliceward.scenario.spec import Name, Spec
from sliceward.service.clock import convert_to_ticks, format_timestamp
from sliceward.service.context import ServiceContext
from sliceward.service.conversion import build_slice_requests
from sliceward.service.decisions import AdmissionDecision, AdmittedSlice, SliceMove
from sliceward.service.problems import RejectionError, create_id_taken_error
from sliceward.service.request import (
    ImportRequest,
    SliceRequest,
    Terms,
    check_duration,
    check_end,
    check_horizon,
)
from sliceward.service.serialization import build_record, serialize_refusal
from sliceward.service.settlement import compute_booked_profit
from sliceward.service.storage.repository import SliceRecord

_DETAILS = {
    "quota": "exceeds the max_active of its class",
    "capacity": "does not fit on its nodes, or one of its links has no path with enough bandwidth",
}


class _Hosts(Spec):
    nodes: dict[Name, Name] | None = None


class _ImportedSlice(NamedTuple):
    request: SliceRequest
    graph: RequestGraph  # with every function fixed to its node
    start: float
    end: float


def import_slices(context: ServiceContext, body: ImportRequest) -> list[SliceRecord]:
    """Record all of the slices or none, and return their records. One that exists with the same body is skipped."""
    parsed: dict[str, tuple[SliceRequest, dict[str, str]]] = {}
    for position, table in enumerate(body.slices):
        with prefix_errors(f"slices[{position}]"):
            request, nodes = _parse_slice(context.scenario, table)
            if request.id in parsed:
                raise InputError(f"id: {request.id!r} is repeated")
            parsed[request.id] = request, nodes
    records, new_slices = context.repository.find_slices(list(parsed)), []
    for position, (request, nodes) in enumerate(parsed.values()):
        if record := records.get(request.id):
            _check_retry(context.scenario, request, nodes, record)
        else:
            with prefix_errors(f"slices[{position}]"):
                new_slices.append(_validate_slice(context, request, nodes))
    if new_slices:
        records |= {record.id: record for record in _record_slices(context, new_slices)}
    return [records[id] for id in parsed]


def _parse_slice(scenario: Scenario, table: dict[str, Any]) -> tuple[SliceRequest, dict[str, str]]:
    """Return the request and its `nodes`. Without a `site`, it gets the node of its `at_site` function."""
    request = SliceRequest.parse_table({key: value for key, value in table.items() if key != "nodes"})
    nodes = _Hosts.parse_table({"nodes": table.get("nodes")}).nodes or {}
    if request.site is None and request.slice_class in scenario.classes:
        sites = [nodes.get(item.name) for item in request.get_graph(scenario).functions if item.at_site]
        request = request.model_copy(update={"site": next(filter(None, sites), None)})
    return request, nodes


def _check_retry(
    scenario: Scenario, request: SliceRequest, nodes: dict[str, str], record: SliceRecord
) -> None:
    request.check_retry(request.id, record.request)
    stored_nodes, indices = from_json(record.answer)["nodes"], scenario.network.node_index
    is_moved = any(indices.get(node) != indices.get(stored_nodes.get(name)) for name, node in nodes.items())
    if is_moved or not stored_nodes:
        raise create_id_taken_error(request.id)


def _validate_slice(context: ServiceContext, request: SliceRequest, nodes: dict[str, str]) -> _ImportedSlice:
    scenario, now = context.scenario, context.now
    if request.start is None:
        raise InputError("start: is required")
    if (start := convert_to_ticks(request.start)) > now:
        raise InputError("start: is in the future; request a reservation at /v1/slices")
    check_horizon("start", start, now)
    request.check_graph(scenario)
    check_duration(scenario, request.duration, request.end)
    if request.end is not None:
        check_end(request.end, start)
    if (end := start + request.get_interval(start, context.adapter.ticks_per_unit)[1]) <= now:
        raise InputError(f"it ended at {format_timestamp(end)}; import only slices that still run")
    return _ImportedSlice(request, _pin_functions(scenario, request, nodes), start, end)


def _pin_functions(scenario: Scenario, request: SliceRequest, nodes: dict[str, str]) -> RequestGraph:
    """Return the request's graph with each function pinned to its entry of `nodes`, its own pin, or the site."""
    graph, network = request.get_graph(scenario), scenario.network
    for name, node in nodes.items():
        if name not in graph.group_index:
            raise InputError(
                f"nodes: unknown function {name[:60]!r}; {suggest_name(name[:60], graph.group_index)}"
            )
        if node not in network.node_index:
            raise InputError(
                f"nodes: unknown node {node[:60]!r}; {suggest_name(node[:60], network.node_index)}"
            )
    if network.is_pool:
        return graph
    functions = []
    for group in graph.groups:
        names = [function.name for function in group.functions]
        stated = [request.site if group.at_site else group.node, *map(nodes.get, names)]
        hosts = {network.node_index[node] for node in stated if node is not None}
        if len(hosts) != 1:
            cause = "differs from its group's, its pin or the site" if hosts else "is missing"
            raise InputError(f"nodes: the node of function {names[0]!r} {cause}")
        pin = {"node": network.nodes[hosts.pop()], "at_site": False}
        functions += [function.model_copy(update=pin) for function in group.functions]
    pinned = RequestGraph(functions=tuple(functions), links=graph.links)
    if error := validation.find_graph_error(network, pinned):
        raise InputError(f"nodes: {error}")
    return pinned


def _record_slices(context: ServiceContext, slices: list[_ImportedSlice]) -> list[SliceRecord]:
    """Book each slice without allocations, and then let the engine place it as it would after an outage."""
    scenario, adapter, now = context.scenario, context.adapter, context.now
    bodies: dict[str, Terms] = {item.request.id: item.request for item in slices}
    scales = [1.0 if terms.scale is None else terms.scale for terms in bodies.values()]
    requests = build_slice_requests(scenario, list(bodies.values()), scales, now)
    pinned = GraphTable.from_graphs([item.graph for item in slices], scenario.network)
    graphs = replace(requests.graphs, node=pinned.node, tier=pinned.tier, at_site=pinned.at_site)
    unplaced: list[SliceRecord] = []
    for number, (item, fee) in enumerate(
        zip(slices, requests.fee.tolist(), strict=True), adapter.engine.next_request_number
    ):
        end = item.end if item.end < math.inf else None
        decision = AdmissionDecision(admitted=AdmittedSlice(item.start, end, fee, 0.0, "[]", number))
        record = build_record(item.request, now, now, decision)
        if not adapter.is_within_quota(record, now, item.end):
            raise _roll_back_import(context, [item.id for item in unplaced], record, "quota")
        adapter.book_slice(record)
        unplaced.append(record)
    moves = adapter.place_slices(bodies, replace(requests, graphs=graphs))
    if failed := [record for record in unplaced if record.id not in moves]:
        raise _roll_back_import(context, list(moves), failed[0], "capacity")
    records = [
        _complete_record(context, item.request, record, moves[record.id])
        for item, record in zip(slices, unplaced, strict=True)
    ]
    adapter.engine.register_admissions(requests.slice_class)
    context.repository.insert_slices(records)
    return records


def _complete_record(
    context: ServiceContext, request: SliceRequest, unplaced: SliceRecord, move: SliceMove
) -> SliceRecord:
    """Return the record with its placement, and book its profit from its start."""
    assert unplaced.start is not None
    assert unplaced.sequence_number is not None
    profit = compute_booked_profit(context, unplaced._replace(margin=move.margin))
    context.totals.get_account(request.slice_class).profit += profit
    holds, number = move.placement.encoded_allocations, unplaced.sequence_number
    admitted = AdmittedSlice(unplaced.start, unplaced.end, unplaced.fee, move.margin, holds, number)
    decision = AdmissionDecision(profit=profit, admitted=admitted, placement=move.placement)
    return build_record(request, context.now, context.now, decision)


def _roll_back_import(
    context: ServiceContext, booked_ids: list[str], failed: SliceRecord, reason: str
) -> RejectionError:
    for id in booked_ids:
        context.adapter.release_slice(id)
    detail = f"Nothing was imported: the slice {failed.id!r} {_DETAILS[reason]}."
    return RejectionError(serialize_refusal(failed, reason) | {"detail": detail})
