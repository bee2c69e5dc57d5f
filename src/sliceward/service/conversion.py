"""Converts the bodies of requests to engine requests, by treating them as rows of a trace."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario import Scenario
from sliceward.scenario.requests import Requests, build_trace_requests
from sliceward.scenario.trace import NO_SITE, Trace
from sliceward.service.clock import get_ticks_per_unit
from sliceward.service.request import Terms


def build_requests(
    scenario: Scenario, bodies: Sequence[Terms], arrivals: Sequence[float], decision_time: float
) -> Requests:
    """Convert validated `bodies` that arrive at `arrivals`, in ticks. A missing duration is infinite."""
    classes, sites = {name: index for index, name in enumerate(scenario.classes)}, scenario.network.node_index
    ticks_per_unit = get_ticks_per_unit(scenario)
    starts, durations = zip(
        *(terms.get_interval(decision_time, ticks_per_unit) for terms in bodies), strict=True
    )
    custom = [row for row, terms in enumerate(bodies) if terms.functions]
    graph_indices = np.full(len(bodies), -1)
    graph_indices[custom] = range(len(custom))
    resources = {name for terms in bodies for name in terms.demand}
    trace = Trace(
        ticks_per_unit=Fraction(ticks_per_unit),
        arrival=np.array(arrivals),
        duration=np.array(durations),
        slice_class=np.array([classes[terms.slice_class] for terms in bodies]),
        training_count=0,
        file_row=np.arange(len(bodies)),
        ids=None,
        site=np.array([NO_SITE if terms.site is None else sites[terms.site] for terms in bodies]),
        status=None,
        fee=_build_column([terms.fee for terms in bodies]),
        price=_build_column([terms.price for terms in bodies]),
        scale=_build_column([terms.scale for terms in bodies]),
        demand={name: np.array([terms.demand.get(name) for terms in bodies], float) for name in resources},
        custom_graphs=tuple(bodies[row].get_graph(scenario) for row in custom),
        custom_graph_index=graph_indices if custom else None,
        start=np.array(starts) if max(starts) > decision_time else None,
    )
    return build_trace_requests(replace(scenario, trace=trace) if custom else scenario, trace, slice(None))


def build_slice_requests(
    scenario: Scenario, bodies: Sequence[Terms], scales: Sequence[float], now: float
) -> Requests:
    """Convert the `bodies` of admitted slices, with each one's graph resized to its entry of `scales`."""
    requests = build_requests(scenario, bodies, [now] * len(bodies), now)
    factors = [
        scale / (terms.scale or 1.0) if scale else 1.0 for terms, scale in zip(bodies, scales, strict=True)
    ]
    graphs = requests.graphs.select_graphs(requests.graph).scale_demand(np.array(factors))
    return replace(requests, graphs=graphs, graph=np.arange(len(bodies)))


def _build_column(values: list[float | None]) -> FloatVector | None:
    return None if values.count(None) == len(values) else np.array(values, float)
