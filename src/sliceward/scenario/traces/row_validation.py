"""Validate each row's site and demand overrides against its request graph."""

from collections.abc import Sequence

import numpy as np

from sliceward.arrays import IntVector
from sliceward.scenario.graphs import GraphTable, RequestGraph
from sliceward.scenario.messages import add_note
from sliceward.scenario.network import Network
from sliceward.scenario.trace import NO_SITE
from sliceward.scenario.traces.custom_graphs import CLASS_GRAPH
from sliceward.scenario.traces.rows import ParsedRows
from sliceward.scenario.validation import NO_DEMAND_ERROR, find_override_error, find_site_error

_PINNED_SITE_NOTE = (
    "The trace has {} whose site is a node that another group is pinned to. Such a request is always rejected, "
    "since two groups cannot share a node."
)


def validate_rows(
    rows: ParsedRows,
    network: Network,
    custom_graphs: Sequence[RequestGraph],
    custom_index: IntVector | None,
    notes: list[str],
) -> None:
    """Raise InputError for a row whose site or demand override is invalid for its graph, or that has no demand."""
    classes, graph_index = rows.spec.slices.values(), rows.labels["class"]
    graphs = [*(slice_class.graph for slice_class in classes), *custom_graphs]
    if custom_index is not None:
        graph_index = np.where(custom_index == CLASS_GRAPH, graph_index, len(classes) + custom_index)

    def reject_cases(name: str, errors: list[list[str]], case: IntVector) -> None:
        """`errors[graph][case]` is a message or "". There are far fewer such pairs than rows."""
        is_invalid = np.array([list(map(bool, messages)) for messages in errors])[graph_index, case]
        row = is_invalid.argmax()
        rows.cells.reject_values(is_invalid, name, errors[graph_index[row]][case[row]])

    if any(graph.needs_site for graph in graphs):
        errors = [[find_site_error(graph, tier) for tier in (*network.tiers, None)] for graph in graphs]
        site = rows.labels.get("site", np.array(NO_SITE))
        tier_index = np.where(site == NO_SITE, len(network.tiers), network.tier_of[site])
        reject_cases("site", errors, np.broadcast_to(tier_index, graph_index.shape))
        add_note(notes, _count_pinned_sites(graphs, graph_index, site, network), "request", _PINNED_SITE_NOTE)

    has_demand = np.array([c.has_demand for c in classes] + [True] * len(custom_graphs))[graph_index]
    for name, amounts in rows.demand.items():
        is_set = ~np.isnan(amounts)
        # The cases are an empty cell, zero and a positive amount.
        errors = [["", *(find_override_error(network, graph, name, n) for n in (0, 1))] for graph in graphs]
        if any(map(any, errors)):
            reject_cases(name, errors, np.add(is_set, amounts > 0, dtype=np.int8))
        has_demand |= is_set
    rows.cells.reject_values(~has_demand, "class", NO_DEMAND_ERROR)


def _count_pinned_sites(
    graphs: Sequence[RequestGraph], graph_index: IntVector, site: IntVector, network: Network
) -> int:
    if not any(graph.needs_site and graph.pinned_nodes for graph in graphs):
        return 0
    return int(GraphTable.from_graphs(graphs, network).find_pinned_sites(graph_index, site).sum())
