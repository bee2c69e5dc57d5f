"""A request's graph of functions and virtual links, and a columnar table of such graphs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, StrictBool, model_validator

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.errors import suggest_name
from sliceward.scenario import limits
from sliceward.scenario.network import Network
from sliceward.scenario.spec import Amount, Name, Spec

ANY_TIER = -1
NOT_PINNED = -1


class Function(Spec):
    """A virtual network function. A `group` shares a node: the one that `node` names, or if `at_site`, the site."""

    name: Name
    demand: dict[str, Amount] = {}
    tier: str | None = None
    group: Name | None = None
    at_site: StrictBool = False
    node: Name | None = None


class Link(Spec):
    """A virtual link between two functions. `max_latency` is in ms."""

    between: tuple[Name, Name]
    bandwidth: Amount
    max_latency: Amount | None = None


@dataclass(frozen=True)
class FunctionGroup:
    """Co-located functions: the virtual node that a placer maps to one substrate node."""

    functions: tuple[Function, ...]

    @property
    def tiers(self) -> set[str]:
        return {function.tier for function in self.functions if function.tier is not None}

    @property
    def at_site(self) -> bool:
        return any(function.at_site for function in self.functions)

    @property
    def node(self) -> str | None:
        """The id or label of the node to which the group is pinned, if any."""
        return next((function.node for function in self.functions if function.node is not None), None)

    def get_node_index(self, network: Network) -> int:
        return NOT_PINNED if (node := self.node) is None else network.get_node_index(node)

    def get_tier_index(self, network: Network) -> int:
        """Return the tier that the group names, or else that of its pinned node, or else ANY_TIER."""
        if tiers := self.tiers:
            return network.tiers.index(min(tiers))
        return ANY_TIER if self.node is None else int(network.tier_of[self.get_node_index(network)])

    def sum_demand(self, resource: str) -> float:
        return math.fsum(function.demand.get(resource, 0) for function in self.functions)


class RequestGraph(Spec):
    functions: tuple[Function, ...] = Field(min_length=1, max_length=limits.MAX_FUNCTIONS_PER_REQUEST)
    links: tuple[Link, ...] = Field((), max_length=limits.MAX_LINKS_PER_REQUEST)

    @model_validator(mode="after")
    def _check_structure(self) -> Self:
        if len(self.group_index) < len(self.functions):
            names = [function.name for function in self.functions]
            raise ValueError(f"two functions are named {max(names, key=names.count)!r}; rename one")
        for link in self.links:
            for end in link.between:
                if end not in self.group_index:
                    hint = suggest_name(end, self.group_index)
                    raise ValueError(f"a link names the unknown function {end!r}; {hint}")
        for group in self.groups:
            if len(group.tiers) > 1:
                raise ValueError(
                    f"group {group.functions[0].group!r} shares one node, so it cannot be in the tiers "
                    f"{sorted(group.tiers)}; split the group"
                )
            if group.at_site and group.node is not None:
                raise ValueError(
                    f"function {group.functions[0].name!r} cannot run both at the request's site and on node "
                    f"{group.node!r}; remove at_site or node, or split its group"
                )
        if sum(group.at_site for group in self.groups) > 1:
            raise ValueError("functions with at_site = true share the site's node; give them one group")
        return self

    @cached_property
    def groups(self) -> tuple[FunctionGroup, ...]:
        """In declaration order, except that an `at_site` group is first, so that no other is placed on its node."""
        members: dict[str | int, list[Function]] = {}
        for index, function in enumerate(self.functions):
            members.setdefault(index if function.group is None else function.group, []).append(function)
        groups = (FunctionGroup(tuple(functions)) for functions in members.values())
        return tuple(sorted(groups, key=lambda group: not group.at_site))

    @cached_property
    def group_index(self) -> dict[str, int]:
        """The index in `groups` of each function, by name."""
        return {f.name: index for index, group in enumerate(self.groups) for f in group.functions}

    @property
    def resources(self) -> list[str]:
        return list(dict.fromkeys(resource for function in self.functions for resource in function.demand))

    @property
    def needs_site(self) -> bool:
        return self.groups[0].at_site

    @property
    def pinned_nodes(self) -> list[str]:
        return [function.node for function in self.functions if function.node is not None]

    def is_routed(self, link: Link) -> bool:
        """Return whether `link` joins two groups. A link within a group consumes no bandwidth."""
        return self.group_index[link.between[0]] != self.group_index[link.between[1]]

    @cached_property
    def routed_links(self) -> tuple[Link, ...]:
        return tuple(filter(self.is_routed, self.links))


@dataclass(frozen=True, eq=False)
class GraphTable:
    """Request graphs in compressed sparse row form, with a row per group and a row per routed link.

    Graph g has the groups `first_group[g]:first_group[g + 1]` and the links `first_link[g]:first_link[g + 1]`.
    """

    first_group: IntVector
    demand: FloatMatrix  # group x resource
    tier: IntVector  # an index into `Network.tiers`, or ANY_TIER; a pinned group has its node's
    at_site: BoolVector
    node: IntVector  # the index of the node to which the group is pinned, or NOT_PINNED
    first_link: IntVector
    ends: IntMatrix  # link x 2: group indices, relative to the graph's first group
    bandwidth: FloatVector
    max_latency: FloatVector  # ms; inf if unconstrained

    @classmethod
    def from_graphs(cls, graphs: Sequence[RequestGraph], network: Network) -> Self:
        groups = [group for graph in graphs for group in graph.groups]
        links = [link for graph in graphs for link in graph.routed_links]
        ends = [g.group_index[end] for g in graphs for link in g.routed_links for end in link.between]
        max_latency = [math.inf if link.max_latency is None else link.max_latency for link in links]
        return cls(
            first_group=np.cumsum([0, *(len(graph.groups) for graph in graphs)]),
            demand=np.array([[group.sum_demand(name) for name in network.resources] for group in groups]),
            tier=np.array([group.get_tier_index(network) for group in groups]),
            at_site=np.array([group.at_site for group in groups]),
            node=np.array([group.get_node_index(network) for group in groups]),
            first_link=np.cumsum([0, *(len(graph.routed_links) for graph in graphs)]),
            ends=np.array(ends, np.int64).reshape(-1, 2),
            bandwidth=np.array([link.bandwidth for link in links], float),
            max_latency=np.array(max_latency),
        )

    @classmethod
    def concatenate_tables(cls, tables: Sequence[GraphTable]) -> Self:
        columns = {}
        for field in fields(cls):
            parts = [getattr(table, field.name) for table in tables]
            if field.name.startswith("first_"):  # offsets continue from the previous table's last
                parts = [np.cumsum(np.concatenate([[0], *map(np.diff, parts)]))]
            columns[field.name] = np.concatenate(parts)
        return cls(**columns)

    def __len__(self) -> int:
        return len(self.first_group) - 1

    @cached_property
    def group_graph_index(self) -> IntVector:
        return np.repeat(np.arange(len(self)), np.diff(self.first_group))

    @cached_property
    def link_graph_index(self) -> IntVector:
        return np.repeat(np.arange(len(self)), np.diff(self.first_link))

    @cached_property
    def total_demand(self) -> FloatMatrix:
        """Graph x resource, summed over groups, with a last column for the sum of link bandwidths."""
        if len(self.demand) == len(self):  # fast path for one group per graph, as in a large pool trace
            return np.column_stack([self.demand, np.zeros(len(self))])
        bandwidth = np.bincount(self.link_graph_index, self.bandwidth, len(self))
        return np.column_stack([np.add.reduceat(self.demand, self.first_group[:-1]), bandwidth])

    def compute_min_cost(self, network: Network) -> FloatVector:
        """Return a lower bound on each graph's cost per time unit: its cheapest tiers, and one hop per link."""
        if not (network.tier_cost.any() or network.link_cost):
            return np.zeros(len(self))
        tier_costs = self.demand @ network.tier_cost.T
        required_tier_cost = tier_costs[np.arange(len(tier_costs)), self.tier]
        group_cost = np.where(self.tier == ANY_TIER, tier_costs.min(axis=1), required_tier_cost)
        link_cost = self.total_demand[:, -1] * network.link_cost
        return np.asarray(np.bincount(self.group_graph_index, group_cost) + link_cost)

    def find_pinned_sites(self, graph: IntVector, site: IntVector) -> BoolVector:
        """Return a mask of the (graph, site) pairs whose `at_site` group needs a node that a pinned group takes."""
        pinned = np.flatnonzero(self.node != NOT_PINNED)
        pins = self.group_graph_index[pinned] * limits.MAX_NODES + self.node[pinned]  # a pair as one integer
        needs_site = self.at_site[self.first_group[graph]] & (site >= 0)
        return np.asarray(needs_site & np.isin(graph * limits.MAX_NODES + site, pins))

    def select_graphs(self, indices: IntVector) -> GraphTable:
        """Return a table of the graphs at `indices`, which may repeat."""
        first_group, groups = _gather_rows(self.first_group, indices)
        first_link, links = _gather_rows(self.first_link, indices)
        return GraphTable(
            first_group=first_group,
            demand=self.demand.take(groups, axis=0),
            tier=self.tier[groups],
            at_site=self.at_site[groups],
            node=self.node[groups],
            first_link=first_link,
            ends=self.ends.take(links, axis=0),
            bandwidth=self.bandwidth[links],
            max_latency=self.max_latency[links],
        )

    def scale_demand(self, factor: FloatVector) -> GraphTable:
        """Return a table with the demands and bandwidths of graph g multiplied by `factor[g]`."""
        demand = self.demand * factor[self.group_graph_index, None]
        return replace(self, demand=demand, bandwidth=self.bandwidth * factor[self.link_graph_index])


def _gather_rows(offsets: IntVector, indices: IntVector) -> tuple[IntVector, IntVector]:
    """Return the new offsets and the source rows of the segments `indices`, where `offsets` delimits segments."""
    lengths = np.diff(offsets)
    if lengths.min() == lengths.max() <= 1:  # fast path: every segment has one row, or every one is empty
        return np.arange(len(indices) + 1) * lengths[0], indices[: len(indices) * lengths[0]]
    lengths = lengths[indices]
    new_offsets = np.concatenate([[0], np.cumsum(lengths)])
    return new_offsets, np.arange(new_offsets[-1]) + np.repeat(offsets[indices] - new_offsets[:-1], lengths)
