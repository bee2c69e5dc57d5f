"""A slice's allocations by node and resource name, because resource indices change when the scenario is edited."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pydantic_core import from_json, to_json

from sliceward.arrays import FloatVector
from sliceward.engine.resources.allocator import Allocation
from sliceward.errors import InputError
from sliceward.scenario.graphs import GraphTable
from sliceward.scenario.network import Network
from sliceward.scenario.quantities import quantize_amount


class ResourceName(NamedTuple):
    """("node", a node, a resource type), or ("link", one end, the other end) with the ends sorted."""

    kind: str
    first: str
    second: str

    def __str__(self) -> str:
        if self.kind == "link":
            return f"bandwidth between {self.first!r} and {self.second!r}"
        return f"{self.second!r} on node {self.first!r}"


class AllocationCodec:
    """Converts allocations to and from a JSON list of [*ResourceName, amount in the scenario's units, element]."""

    def __init__(self, network: Network, units: FloatVector) -> None:
        nodes = network.nodes
        self.names = [ResourceName("node", node, name) for node in nodes for name in network.resources]
        self.names += [ResourceName("link", *sorted((nodes[a], nodes[b]))) for a, b in network.links.tolist()]
        self._indices, self._scales = {name: index for index, name in enumerate(self.names)}, 1 / units

    def encode_allocations(self, allocations: Iterable[Allocation]) -> str:
        scales = self._scales
        rows = [
            (*self.names[index], amount / scales.item(index), element)
            for element, index, amount in allocations
        ]
        return to_json(rows).decode()

    def decode_allocations(self, encoded: str) -> tuple[Allocation, ...]:
        """Raise an InputError if the scenario lacks a resource of which a positive amount is held."""
        allocations = []
        for kind, first, second, amount, *element in from_json(encoded):  # format 1 has no element index
            if (index := self._indices.get(name := ResourceName(kind, first, second))) is not None:
                allocations.append((element[0] if element else 0, index, amount))
            elif amount:
                raise InputError(f"holds {name}, which the scenario lacks")
        return self._quantize_allocations(allocations)

    def sum_amounts(self, encoded: str, index: int) -> float:
        """Return how much of resource `index` is held, in the scenario's units."""
        return math.fsum(row[3] for row in from_json(encoded) if tuple(row[:3]) == self.names[index])

    def resize_allocations(
        self, allocations: Sequence[Allocation], graph: GraphTable | None, factor: float
    ) -> tuple[Allocation, ...]:
        """Return `allocations` times `factor`. `graph` is the slice's, at its present size.

        The amounts come from `graph`, so that no rounding error accumulates, unless its class has been edited.
        """
        rows = [
            (element, index, self._get_demand(graph, element, index)) for element, index, _ in allocations
        ]
        if self._quantize_allocations(rows) != tuple(allocations):
            rows = [
                (element, index, amount / self._scales.item(index)) for element, index, amount in allocations
            ]
        return self._quantize_allocations(
            [(element, index, amount * factor) for element, index, amount in rows]
        )

    def _get_demand(self, graph: GraphTable | None, element: int, index: int) -> float:
        if graph is None:
            return 0.0
        is_link = self.names[index].kind == "link"
        demands = graph.bandwidth if is_link else graph.demand[:, index % graph.demand.shape[1]]
        return float(demands[element]) if element < len(demands) else 0.0

    def _quantize_allocations(self, rows: list[tuple[int, int, float]]) -> tuple[Allocation, ...]:
        """Convert the amounts of `rows` from the scenario's units to scaled units."""
        amounts = quantize_amount([row[2] for row in rows], self._scales[[row[1] for row in rows]]).tolist()
        return tuple(Allocation(*row[:2], amount) for row, amount in zip(rows, amounts, strict=True))
