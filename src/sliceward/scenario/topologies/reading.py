"""Locate a topology, parse it according to its extension, and validate its nodes and edges."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from sliceward.errors import InputError, prefix_errors, suggest_name
from sliceward.scenario.schema import TOPOHUB_PREFIX, NetworkSpec
from sliceward.scenario.topologies import formats
from sliceward.scenario.topologies.attribute_mapping import check_attribute_mapping
from sliceward.scenario.topologies.formats import ParsedGraph
from sliceward.scenario.topologies.table_join import join_link_rows, merge_node_table
from sliceward.scenario.topologies.topology import Edge, Node, Topology, convert_to_name
lazy from sliceward.scenario.topologies.tables import read_table  # DuckDB is slow to import

_MAX_FILE_BYTES = 100_000_000
_HTML_SEARCH_BYTES = 1000
_HTML_PATTERN = re.compile(rb"<!doctype html|<html", re.IGNORECASE)
_FORMATS: dict[str, tuple[str, Callable[[bytes], ParsedGraph]]] = {
    ".gml": ("GML", formats.parse_gml),
    ".graphml": ("GraphML", formats.parse_xml),
    ".json": ("node-link JSON", formats.parse_node_link),
    ".xml": ("GraphML or SNDlib XML", formats.parse_xml),
}
_TABLE_EXTENSIONS = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".pq", ".jsonl", ".ndjson")


def read_topology(spec: NetworkSpec, base_directory: Path) -> Topology:
    """Read `spec.topology` and merge `spec.node_table` into it. Both are relative to `base_directory`."""
    nodes = _read_nodes(base_directory / spec.node_table, spec) if spec.node_table else None
    is_topohub = spec.topology.startswith(TOPOHUB_PREFIX)
    source = spec.topology if is_topohub else str(base_directory / spec.topology)
    with _report_file_errors(source):
        path = _find_in_topohub(source.removeprefix(TOPOHUB_PREFIX)) if is_topohub else Path(source)
        _check_file(path, "topology")
        topology = _build_topology(source, _read_graph(path, spec, nodes), spec.attributes)
    if nodes:
        with prefix_errors(nodes.source):
            topology = merge_node_table(topology, nodes.nodes)
    check_attribute_mapping(topology, spec)
    return topology


@contextmanager
def _report_file_errors(source: str) -> Iterator[None]:
    with prefix_errors(source):
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot be read ({error.strerror}); check its path and permissions") from None


def _read_nodes(path: Path, spec: NetworkSpec) -> Topology:
    with _report_file_errors(str(path)):
        _check_file(path, "node_table")
        graph = ParsedGraph([(row.keys[0], row.attributes) for row in read_table(path, spec, "node")], [])
        return _build_topology(str(path), graph, spec.attributes)


def _read_graph(path: Path, spec: NetworkSpec, nodes: Topology | None) -> ParsedGraph:
    if path.name.lower().removesuffix(".gz").endswith(_TABLE_EXTENSIONS):
        return join_link_rows(read_table(path, spec, "link"), nodes, spec.directed)
    graph = _parse_graph_file(path.read_bytes(), path.suffix.lower())
    if spec.directed is None:
        return graph
    return graph._replace(edges=[(start, end, spec.directed, data) for start, end, _, data in graph.edges])


def _find_in_topohub(key: str) -> Path:
    data = Path(str(files("topohub") / "data"))
    paths = {path.relative_to(data).as_posix().removesuffix(".json"): path for path in data.rglob("*.json")}
    if key not in paths:
        raise InputError(f"topohub has no such topology; {suggest_name(key, sorted(paths))}")
    return paths[key]


def _check_file(path: Path, key: str) -> None:
    if path.is_dir():
        raise InputError(f"is a directory; set network.{key} to a file in it")
    if not path.is_file():
        raise InputError(f"no such file; check network.{key}, which is relative to the scenario's directory")
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise InputError(f"is over the limit of {_MAX_FILE_BYTES:,} bytes; use a part of the network")


def _parse_graph_file(content: bytes, extension: str) -> ParsedGraph:
    if extension not in _FORMATS:
        extensions = ", ".join((*_FORMATS, *_TABLE_EXTENSIONS))
        raise InputError(f"has an unknown extension; unpack, convert or rename it to {extensions}")
    if not content.strip():
        raise InputError("is empty; download or export it again")
    kind, parse = _FORMATS[extension]
    try:
        return parse(content)
    except InputError:
        raise
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8") from None
    except Exception as error:  # NetworkX raises many exception types on malformed input
        if _HTML_PATTERN.search(content[:_HTML_SEARCH_BYTES]):
            raise InputError(f"is an HTML page, not {kind}; download the raw file instead") from None
        raise InputError(
            f"is not valid {kind}: {error!s:.200}; correct it, or export it again if it is truncated"
        ) from None


def _build_topology(source: str, graph: ParsedGraph, mapping: Mapping[str, str]) -> Topology:
    formats.check_size(len(graph.nodes), len(graph.edges))
    if not graph.nodes:
        raise InputError("has no nodes; check that the whole network was exported")
    nodes: dict[str, Node] = {}
    for number, (name, attributes) in enumerate(graph.nodes, 1):
        node = Node(source, attributes, mapping, convert_to_name(name))
        if name is None or not node.id:
            raise InputError(f"node number {number} has no id; give it one")
        if nodes.setdefault(node.id, node) is not node:
            raise InputError(f"the node id {node.id!r} is duplicated; give each node its own")
    edges = []
    for number, (start, end, directed, attributes) in enumerate(graph.edges, 1):
        if start is None or end is None:
            raise InputError(f"link number {number} lacks a source or a target; give it both")
        edge = Edge(source, attributes, mapping, (convert_to_name(start), convert_to_name(end)), directed)
        for name in edge.ends:
            if name not in nodes:
                raise InputError(f"{edge} names the undeclared node {name!r}; add the node or drop the link")
        edges.append(edge)
    return Topology(source, list(nodes.values()), edges)
