"""The infrastructure: nodes in tiers, joined by links. A pool is a network of one node."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntMatrix, IntVector
from sliceward.errors import InputError, suggest_name
from sliceward.scenario.quantities import choose_scales


@dataclass(frozen=True, eq=False)
class Network:
    """Nodes, tiers and undirected links, with amounts in the scenario's units."""

    nodes: tuple[str, ...]  # ids, in the file's order
    labels: tuple[str, ...]  # for display: the label, else the id; "label (id)" where two nodes share one
    node_index: Mapping[str, int]  # by id, and by label where that is unique
    positions: FloatMatrix  # longitude and latitude, or NaN
    resources: tuple[str, ...]
    capacity: FloatMatrix  # node x resource
    tiers: tuple[str, ...]
    tier_of: IntVector  # each node's index into `tiers`
    is_host: BoolVector  # false for a node that only forwards traffic
    tier_cost: FloatMatrix  # tier x resource, per unit and time unit
    links: IntMatrix  # link x 2: unique, sorted pairs of node indices, the lower index first
    bandwidth: FloatVector
    latency: FloatVector  # ms
    link_cost: float  # per unit of bandwidth, hop and time unit
    max_hops: int | None
    # Values that the input omits, stored as 0 above. A request that requires one is invalid.
    missing_capacities: frozenset[tuple[str, str]] = frozenset()  # (tier, resource)
    missing_link_attributes: frozenset[str] = frozenset()  # "bandwidth", "latency"

    @classmethod
    def from_pool(cls, capacity: Mapping[str, float]) -> Self:
        return cls(
            nodes=("pool",),
            labels=("pool",),
            node_index={"pool": 0},
            positions=np.full((1, 2), np.nan),
            resources=tuple(capacity),
            capacity=np.array([list(capacity.values())], float),
            tiers=("pool",),
            tier_of=np.zeros(1, np.int64),
            is_host=np.ones(1, bool),
            tier_cost=np.zeros((1, len(capacity))),
            links=np.zeros((0, 2), np.int64),
            bandwidth=np.zeros(0),
            latency=np.zeros(0),
            link_cost=0.0,
            max_hops=None,
        )

    @property
    def is_pool(self) -> bool:
        return len(self.nodes) == 1

    def get_node_tier(self, node: str) -> str:
        return self.tiers[self.tier_of.item(self.get_node_index(node))]

    @cached_property
    def tier_capacity(self) -> FloatMatrix:
        return np.array([self.capacity[self.tier_of == tier].sum(axis=0) for tier in range(len(self.tiers))])

    @cached_property
    def scales(self) -> FloatVector:
        """The fixed-point scale factor of each resource, followed by that of bandwidth."""
        return choose_scales(np.append(self.capacity.max(axis=0), self.bandwidth.max(initial=0)))

    def get_node_index(self, node: str) -> int:
        """Return the index of the node whose id or unique label is `node`, or raise InputError."""
        if node not in self.node_index:
            hint = suggest_name(node, self.node_index)
            raise InputError(f"no node has the id or unique label {node!r}; {hint}")
        return self.node_index[node]
