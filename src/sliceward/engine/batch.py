"""A batch of requests as kernels see it, with a result column for each."""

from functools import lru_cache

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.engine.resources.substrate import build_substrate
from sliceward.jit.decorators import inline_kernel
from sliceward.jit.struct import Struct
from sliceward.scenario.graphs import NOT_PINNED, GraphTable
from sliceward.scenario.network import Network
from sliceward.scenario.quantities import LATENCY_SCALE, quantize_amount
from sliceward.scenario.requests import REQUEST_COLUMNS, Requests

# The outcomes of a request. A check that passes returns ADMITTED.
ADMITTED, POLICY, QUOTA, CAPACITY, ROUTE = range(5)
REASONS = (None, "policy", "quota", "capacity", "route")
NO_LATENCY_LIMIT = -1
_OPTIONAL_COLUMNS = {"start": "requested_start", "is_duration_known": "is_duration_known"}
_DECISION_COLUMNS = ("order", "is_declined", "outcome", "expected_profit", "opportunity_cost")
_RESULT_COLUMNS = (*_DECISION_COLUMNS, "handle", "start", "profit")


class GraphArrays(Struct):
    """A GraphTable in scaled units."""

    first_group: IntVector
    demand: IntMatrix
    tier: IntVector
    at_site: BoolVector
    node: IntVector
    first_link: IntVector
    ends: IntMatrix
    bandwidth: IntVector
    max_latency: IntVector
    totals: FloatMatrix  # by graph, and like the next two in the scenario's units
    size: FloatVector
    min_cost: FloatVector

    max_group_count: int
    max_link_count: int
    max_allocation_count: int
    has_latency_limit: bool
    has_pins: bool


class RequestBatch(Struct):
    _requests: Requests
    offset: int  # the number of requests in earlier batches
    graphs: GraphArrays
    graph: IntVector
    arrival: FloatVector
    duration: FloatVector
    slice_class: IntVector
    site: IntVector
    fee: FloatVector
    price: FloatVector
    requested_start: FloatVector  # this and the next are empty if the requests lack them
    is_duration_known: BoolVector

    # The rest may be longer than the batch.
    order: IntVector  # request indices in the order of their decisions
    is_declined: BoolVector  # by a decision on the whole window

    outcome: IntVector
    handle: IntVector  # this and the next are set for admitted requests only
    start: FloatVector
    profit: FloatVector  # as booked at the decision
    expected_profit: FloatVector  # this and the next are set by the policies that compare them
    opportunity_cost: FloatVector


@inline_kernel
def get_group_rows(graphs: GraphArrays, graph: int) -> range:
    return range(graphs.first_group[graph], graphs.first_group[graph + 1])


@inline_kernel
def get_link_rows(graphs: GraphArrays, graph: int) -> range:
    return range(graphs.first_link[graph], graphs.first_link[graph + 1])


def create_empty_batch() -> RequestBatch:
    return RequestBatch(
        **dict.fromkeys((*REQUEST_COLUMNS, *_OPTIONAL_COLUMNS.values(), *_RESULT_COLUMNS), ())
    )


def get_batch_requests(batch: RequestBatch) -> Requests:
    return batch._requests


def load_requests(batch: RequestBatch, requests: Requests, network: Network) -> None:
    batch.graphs = build_graph_arrays(requests.graphs, network)
    batch.offset, batch._requests = batch.offset + len(batch.arrival), requests
    for column in REQUEST_COLUMNS:
        setattr(batch, column, getattr(requests, column))
    for column, field in _OPTIONAL_COLUMNS.items():
        if (values := getattr(requests, column)) is not None or len(getattr(batch, field)):
            setattr(batch, field, () if values is None else values)
    if len(requests) > len(batch.order):
        for column in _RESULT_COLUMNS:
            setattr(batch, column, np.zeros(len(requests)))


@lru_cache(maxsize=4)
def build_graph_arrays(table: GraphTable, network: Network) -> GraphArrays:
    group_count, link_count = np.diff(table.first_group).max(), np.diff(table.first_link).max()
    is_limited = np.isfinite(table.max_latency)
    return GraphArrays(
        first_group=table.first_group,
        demand=quantize_amount(table.demand, network.scales[:-1]),
        tier=table.tier,
        at_site=table.at_site,
        node=table.node,
        first_link=table.first_link,
        ends=table.ends,
        bandwidth=quantize_amount(table.bandwidth, network.scales[-1]),
        max_latency=np.where(is_limited, quantize_amount(table.max_latency, LATENCY_SCALE), NO_LATENCY_LIMIT),
        totals=table.total_demand,
        min_cost=table.compute_min_cost(network),
        size=table.total_demand @ np.ones(len(network.scales)),
        max_group_count=group_count,
        max_link_count=link_count,
        max_allocation_count=group_count * len(network.resources)
        + link_count * build_substrate(network).max_hops,
        has_latency_limit=is_limited.any(),
        has_pins=(table.node != NOT_PINNED).any(),
    )
