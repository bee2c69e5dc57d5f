"""One parser per graph file format. Each returns the nodes and edges unvalidated, so that all share one validation."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple
from xml.etree import ElementTree

lazy import networkx as nx  # slow to import, and unused for JSON

from sliceward.errors import InputError
from sliceward.scenario import limits
from sliceward.scenario.topologies.names import match_name

DRAWING_ONLY_ATTRIBUTE = "isGroup"  # the attribute of a group box in yEd's GML
_GRAPHML = "{http://graphml.graphdrawing.org/xmlns}"
_XML_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
# Strings and comments are matched first, so that the other alternatives cannot match inside them.
_GML_REPAIRS = re.compile(
    r'(?P<string>"[^"]*")|(?P<comment>#[^\r\n]*)|(?P<graph>\bgraph\s*\[)|(?P<mantissa>(?<![\w.])\d+(?=[eE][+-]?\d))'
)


class ParsedGraph(NamedTuple):
    nodes: list[tuple[object, Mapping[str, Any]]]  # id, attributes
    edges: list[tuple[object, object, bool, Mapping[str, Any]]]  # source, target, directed, attributes


def check_size(node_count: int, link_count: int) -> None:
    sizes = ("nodes", node_count, limits.MAX_NODES), ("links", link_count, limits.MAX_LINKS)
    for kind, count, limit in sizes:
        if count > limit:
            raise InputError(f"has {count:,} {kind}, and the limit is {limit:,}; use a part of the network")


def parse_gml(content: bytes) -> ParsedGraph:
    text = content.decode("utf-8-sig")
    check_size(len(re.findall(r"\bnode\s*\[", text)), len(re.findall(r"\bedge\s*\[", text)))
    graph = nx.parse_gml(_GML_REPAIRS.sub(_repair_gml, text), label="id")
    edges = [(source, target, graph.is_directed(), data) for source, target, data in graph.edges(data=True)]
    return ParsedGraph(list(graph.nodes(data=True)), edges)


def _repair_gml(match: re.Match[str]) -> str:
    """Rewrite the valid GML that NetworkX rejects or misparses."""
    match match.lastgroup:
        case "string":  # it accepts only some layouts of a multiline string
            return " ".join(filter(None, map(str.strip, match[0].splitlines())))
        case "comment":  # it parses a quote in a comment as the start of a multiline string
            return ""
        case "graph":  # it rejects parallel links outside a multigraph
            return f"{match[0]} multigraph 1 "
    return f"{match[0]}."  # it reads 1e+9 as 1


def parse_node_link(content: bytes) -> ParsedGraph:
    """Parse node-link JSON. NetworkX's reader would silently create undeclared nodes and drop duplicate ones."""
    document = json.loads(content)
    if not isinstance(document, dict) or "nodes" not in document or not {"edges", "links"} & document.keys():
        raise ValueError('expected an object with "nodes", and "edges" or "links"')
    nodes, edges = document["nodes"], document.get("edges") or document.get("links", [])
    for kind, entries in ("nodes", nodes), ("links", edges):
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise ValueError(f"the {kind} should be a list of objects")
    if (directed := document.get("directed", False)) not in (True, False):
        raise ValueError(f'"directed" should be true or false, not {directed!r}')
    return ParsedGraph(
        [(_get_value(node, "id", index), node) for index, node in enumerate(nodes)],
        [(_get_value(edge, "source"), _get_value(edge, "target"), directed, edge) for edge in edges],
    )


def _get_value(entry: Mapping[str, Any], name: str, default: object = None) -> object:
    return entry.get(match_name(name, entry) or name, default)


def parse_xml(content: bytes) -> ParsedGraph:
    root = ElementTree.fromstring(content)
    match _get_local_name(root):
        case "graphml":
            return _parse_graphml(root)
        case "network":
            return _parse_sndlib(root)
        case other:
            raise ValueError(f"expected <graphml> or SNDlib's <network>, found <{other}>")


def _get_local_name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _parse_graphml(root: ElementTree.Element) -> ParsedGraph:
    """NetworkX decodes the attributes. Its graph builder would hide undeclared nodes and duplicate ids."""
    if len(graphs := root.findall("{*}graph")) != 1:
        raise ValueError(f"expected one <graph>, found {len(graphs)}")
    if root.find(".//{*}hyperedge") is not None:
        raise ValueError("a <hyperedge> is not a link between two nodes")
    nodes, edges = root.findall(".//{*}node"), root.findall(".//{*}edge")
    check_size(len(nodes), len(edges))
    for data in root.iter("data"):  # handwritten files often lack the namespace
        data.tag = f"{_GRAPHML}data"

    # Values stay strings, so that an invalid number is reported with its node or link.
    keys: dict[str | None, dict[str, Any]] = {}
    defaults: dict[str, dict[str, str | None]] = {"node": {}, "edge": {}}
    for key in root.iterfind("{*}key"):
        name = key.get("attr.name", key.get("id", ""))
        keys[key.get("id")] = {"name": name, "type": str}
        for kind in defaults:
            if key.get("for", "all") in (kind, "all") and (default := key.findtext("{*}default")):
                defaults[kind][name] = default
    reader = nx.GraphMLReader()

    def read_attributes(element: ElementTree.Element) -> dict[str, Any]:
        marker = {DRAWING_ONLY_ATTRIBUTE: True} if _is_drawing_only(element) else {}
        return {**defaults[_get_local_name(element)], **reader.decode_data_elements(keys, element), **marker}

    # A nested graph has its own default.
    edge_defaults = {
        edge: graph.get("edgedefault", graphs[0].get("edgedefault", "")).strip().lower() == "directed"
        for graph in root.iterfind(".//{*}graph")
        for edge in graph.iterfind("{*}edge")
    }
    graph = ParsedGraph([(node.get("id"), read_attributes(node)) for node in nodes], [])
    for edge in edges:
        directed = _is_directed(edge, edge_defaults.get(edge, False))
        graph.edges.append((edge.get("source"), edge.get("target"), directed, read_attributes(edge)))
    return graph


def _is_directed(edge: ElementTree.Element, default: bool) -> bool:
    text = edge.get("directed", str(default)).strip().lower()
    if text not in _XML_BOOLEANS:
        raise ValueError(f'an edge has directed="{text}", which should be true, false, 1 or 0')
    return _XML_BOOLEANS[text]


def _is_drawing_only(element: ElementTree.Element) -> bool:
    """Return whether `element` is a group box or a yEd text note."""
    has_drawing = any(element.find(path) is not None for path in ("{*}graph", "{*}data/{*}UMLNoteNode"))
    return has_drawing or "yfiles.foldertype" in element.attrib


def _parse_sndlib(root: ElementTree.Element) -> ParsedGraph:
    is_geographic = root.find("{*}networkStructure/{*}nodes[@coordinatesType='pixel']") is None
    graph = ParsedGraph([], [])
    for node in root.iterfind("{*}networkStructure/{*}nodes/{*}node"):
        position = [node.findtext(f"{{*}}coordinates/{{*}}{axis}") for axis in "xy"]
        graph.nodes.append((node.get("id"), {"pos": position} if is_geographic else {}))
    for link in root.iterfind("{*}networkStructure/{*}links/{*}link"):
        attributes = {"bandwidth": link.findtext("{*}preInstalledModule/{*}capacity")}
        # The file does not say whether it is directed. As arcs, links listed once each way are not doubled.
        graph.edges.append((link.findtext("{*}source"), link.findtext("{*}target"), True, attributes))
    return graph
