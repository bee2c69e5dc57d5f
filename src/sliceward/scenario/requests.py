"""Priced requests in columnar form, the input of the engine and the bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.scenario.graphs import GraphTable
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.trace import NO_SITE, Trace

_MAX_REPRESENTATIVE_REQUESTS = 20_000


@dataclass(frozen=True, eq=False)
class Requests:
    """One entry per request in each vector, sorted by arrival. Times are in the scenario's ticks."""

    graphs: GraphTable
    graph: IntVector  # an index into `graphs`
    arrival: FloatVector
    duration: FloatVector
    slice_class: IntVector
    site: IntVector  # a node index, or NO_SITE
    fee: FloatVector  # paid once, extras included
    price: FloatVector  # paid per time unit, unit prices included
    start: FloatVector | None = None  # a reservation's if after the decision; None if all start at once
    is_duration_known: BoolVector | None = None  # in place of `admission.duration_known`

    @classmethod
    def concatenate_parts(cls, parts: Sequence[Requests]) -> Requests:
        """Join `parts`, of which all or none have `is_duration_known`."""
        columns = {
            name: np.concatenate(values)
            for name in (*REQUEST_COLUMNS, "is_duration_known")
            if (values := [getattr(part, name) for part in parts if getattr(part, name) is not None])
        }
        if any(part.start is not None for part in parts):
            columns["start"] = np.concatenate([part.get_starts() for part in parts])
        if all(part.graphs is parts[0].graphs for part in parts):
            return cls(parts[0].graphs, **columns)
        graphs = GraphTable.concatenate_tables([part.graphs.select_graphs(part.graph) for part in parts])
        return replace(cls(graphs, **columns), graph=np.arange(len(graphs)))

    def __len__(self) -> int:
        return len(self.arrival)

    def __getitem__(self, rows: slice | IntVector) -> Requests:
        columns: dict[str, Any] = {
            name: column[rows] for name, column in vars(self).items() if isinstance(column, np.ndarray)
        }
        return Requests(self.graphs, **columns)

    def get_starts(self) -> FloatVector:
        """Return the requested start times, which for an immediate request is its arrival."""
        return self.arrival if self.start is None else self.start


REQUEST_COLUMNS = [field.name for field in fields(Requests) if field.default is not None][1:]  # never None


def build_representative_requests(scenario: Scenario) -> Requests:
    """Return the first rows of the training trace, or else a request of mean duration and lead time per class."""
    if scenario.training_trace:
        return build_trace_requests(scenario, scenario.training_trace, slice(_MAX_REPRESENTATIVE_REQUESTS))
    classes, arrivals = np.arange(len(scenario.classes)), np.zeros(len(scenario.classes))
    durations = scenario.mean_durations * float(scenario.ticks_per_unit)
    sites = np.array([sites[0] if len(sites) else NO_SITE for sites in scenario.sites])
    starts = scenario.mean_lead_times * float(scenario.ticks_per_unit) if scenario.has_reservations else None
    return Requests(
        scenario.graph_table,
        classes,
        arrivals,
        durations,
        classes,
        sites,
        scenario.fees,
        scenario.prices,
        starts,
    )


def get_graph_indices(scenario: Scenario, trace: Trace, rows: slice) -> IntVector:
    """Return the index in `scenario.graphs` of the graph of each of `rows`."""
    if trace.custom_graph_index is None:
        return trace.slice_class[rows]
    custom_index = trace.custom_graph_index[rows]
    return np.where(custom_index < 0, trace.slice_class[rows], len(scenario.classes) + custom_index)


def build_trace_requests(scenario: Scenario, trace: Trace, rows: slice) -> Requests:
    """Return `rows` of `trace` as requests. A row's scale, demand, fee and price override those of its class."""
    slice_class, graph = trace.slice_class[rows], get_graph_indices(scenario, trace, rows)
    scale = _apply_override(np.ones(len(graph)), trace.scale, rows)
    graphs = scenario.graph_table
    if trace.scale is not None or trace.demand or trace.custom_graphs:
        graphs = graphs.select_graphs(graph)
        if trace.scale is not None:
            graphs = graphs.scale_demand(np.where(graph == slice_class, scale, 1.0))
        graph = np.arange(len(graph))
        demand, first_group = graphs.demand.copy(), graphs.first_group[:-1]
        for resource, column in trace.demand.items():
            index = scenario.network.resources.index(resource)
            demand[first_group, index] = _apply_override(demand[first_group, index], column, rows)
        graphs = replace(graphs, demand=demand)

    class_prices = np.array([(c.fee, c.price, c.extras_fee) for c in scenario.classes.values()], float)
    fee, price, extras = class_prices.T.take(slice_class, axis=1)
    unit_prices = scenario.unit_prices.take(slice_class, 0)
    usage_price = np.einsum("ij,ij->i", unit_prices, graphs.total_demand.take(graph, 0))
    return Requests(
        graphs=graphs,
        graph=graph,
        arrival=trace.arrival[rows],
        duration=trace.duration[rows],
        slice_class=slice_class,
        site=np.full(len(graph), NO_SITE) if trace.site is None else trace.site[rows],
        fee=_apply_override(fee * scale, trace.fee, rows) + extras,
        price=_apply_override(price * scale, trace.price, rows) + usage_price,
        start=None if trace.start is None else trace.start[rows],
        is_duration_known=None if trace.is_duration_known is None else trace.is_duration_known[rows],
    )


def _apply_override(default: FloatVector, column: FloatVector | None, rows: slice) -> FloatVector:
    """Return `column[rows]`, with `default` where it is NaN or the trace has no such column."""
    return default if column is None else np.where(np.isnan(column[rows]), default, column[rows])
