"""Join the rows of link and node tables, whose names for one node may differ in case and spacing."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from sliceward.errors import InputError, suggest_name
from sliceward.scenario.topologies.formats import ParsedGraph
from sliceward.scenario.topologies.names import normalize_id, normalize_name
from sliceward.scenario.topologies.topology import Node, Topology
lazy from sliceward.scenario.topologies.tables import KeyedRow  # DuckDB is slow to import

_SUMMARY_ROW = re.compile(r"\b((sub)?totals?|sum|summe|gesamt)\b")


def join_link_rows(rows: Sequence[KeyedRow], nodes: Topology | None, directed: bool | None) -> ParsedGraph:
    """Resolve the ends of the link `rows` against the node table `nodes`.

    Without `nodes`, each distinct end is a node, in order of first occurrence. If `directed` is None, it is inferred.
    """
    if nodes:
        find_index = _create_node_lookup(nodes)
        ends = [[nodes.nodes[find_index(name)].id for name in row.keys] for row in rows]
        ids = [node.id for node in nodes.nodes]
        for name in sorted(set(ids).difference(*ends)):
            if _SUMMARY_ROW.search(normalize_id(name)):
                raise InputError(
                    f"no link names {name!r}, a row of totals in {nodes.source}; delete that row"
                )
    else:
        spellings: dict[str, str] = {}
        ends = [[spellings.setdefault(normalize_id(name), name) for name in row.keys] for row in rows]
        ids = list(spellings.values())
    if directed is None:
        directed = _infer_directed(Counter((start, end) for start, end in ends if start != end))
    edges = [(start, end, directed, row.attributes) for (start, end), row in zip(ends, rows, strict=True)]
    return ParsedGraph([(name, {}) for name in ids], list(edges))


def merge_node_table(topology: Topology, table_nodes: Sequence[Node]) -> Topology:
    """Return `topology` with the attributes of `table_nodes` added, replacing any of the same normalized name."""
    find_index, nodes = _create_node_lookup(topology), list(topology.nodes)
    merged_ids: dict[int, str] = {}
    for row in table_nodes:
        index = find_index(row.id)
        if merged_ids.setdefault(index, row.id) != row.id:
            raise InputError(f"{merged_ids[index]!r} and {row.id!r} are both {nodes[index]}; keep one row")
        replaced = set(map(normalize_name, row.attributes))
        kept = {k: v for k, v in nodes[index].attributes.items() if normalize_name(k) not in replaced}
        nodes[index] = replace(nodes[index], source=row.source, attributes={**kept, **row.attributes})
    return replace(topology, nodes=nodes)


def _create_node_lookup(topology: Topology) -> Callable[[str], int]:
    indices: dict[str, set[int]] = defaultdict(set)
    for name, index in topology.node_index.items():
        indices[normalize_id(name)].add(index)

    def find_index(name: str) -> int:
        if name in topology.node_index:
            return topology.node_index[name]
        if len(matches := indices[normalize_id(name)]) == 1:
            return min(matches)
        raise InputError(
            f"{name!r} is not the id or unique label of a node in {topology.source}; "
            f"{suggest_name(name, topology.node_index)}"
        )

    return find_index


def _infer_directed(row_counts: Counter[tuple[str, str]]) -> bool:
    """Return True if every link is listed equally often in both directions, and False if none is listed in both."""
    if all(count == row_counts[end, start] for (start, end), count in row_counts.items()):
        return True
    for start, end in row_counts:
        if (end, start) in row_counts:
            raise InputError(
                f"lists both {start!r} to {end!r} and the reverse, but not every link in both directions; "
                "set network.directed to true if such rows are one link, or to false if they are parallel links"
            )
    return False
