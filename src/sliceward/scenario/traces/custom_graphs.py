"""Request graphs in the `functions` and `links` columns of JSON Lines or of the service's export."""

import json
from typing import Any

from sliceward.arrays import IntVector
from sliceward.scenario.graphs import RequestGraph
from sliceward.scenario.traces.cells import CellReader

CLASS_GRAPH = -1  # the graph index of a row that uses the graph of its class


def read_custom_graphs(cells: CellReader) -> tuple[tuple[RequestGraph, ...], IntVector | None]:
    """Return the distinct graphs and each row's index into them. `cells` has only the graph columns."""
    indices: dict[str, int] = {}
    graphs: list[RequestGraph] = []

    def intern_graph(text: str) -> int:
        if (graph := _parse_graph(text)) is None:
            return CLASS_GRAPH
        index = indices.setdefault(json.dumps(graph.model_dump(), sort_keys=True), len(graphs))
        if index == len(graphs):
            graphs.append(graph)
        return index

    name = next(iter(cells.columns))
    pairs = (f"'{key}', {cells.replace_null_values(key, sql.text)}" for key, sql in cells.columns.items())
    cells.load_columns({name: f"json_object({', '.join(pairs)})::VARCHAR"})
    graph_index = cells.encode_column(name, intern_graph)
    return tuple(graphs), graph_index if graphs else None


def _parse_graph(text: str) -> RequestGraph | None:
    table = {key: _parse_json(value) for key, value in json.loads(text).items() if value}
    if table.get("links") == []:
        del table["links"]
    return RequestGraph.parse_table(table) if table else None


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text  # schema validation reports it
