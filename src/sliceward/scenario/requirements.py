"""The resources, tiers and link attributes that requests use. The input may omit all others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sliceward.scenario.graphs import RequestGraph

TierDemands = set[tuple[str | None, str]]  # (tier, resource) pairs with positive demand; None is any tier


@dataclass(frozen=True)
class Requirements:
    resources: tuple[str, ...]  # in order of first occurrence
    tiers: set[str]
    demands: TierDemands
    link_attributes: set[str]  # "bandwidth", "latency"

    @classmethod
    def from_graphs(cls, graphs: Sequence[RequestGraph], trace_resources: Sequence[str] = ()) -> Self:
        """Collect what `graphs` require. `trace_resources` have a column in the trace.

        They are added to `resources` but not to `demands`, since their tiers depend on the rows.
        """
        resources: dict[str, float] = {}
        tiers, demands, link_attributes = set(), set(), set()
        for graph in graphs:
            for group in graph.groups:
                tiers |= group.tiers
                tier = min(group.tiers, default=None)
                for function in group.functions:
                    resources |= function.demand
                    if group.node is None:  # `find_graph_error` checks a pinned group against its node
                        demands |= {(tier, name) for name, amount in function.demand.items() if amount > 0}
            for link in graph.routed_links:
                link_attributes.add("bandwidth")
                if link.max_latency is not None:
                    link_attributes.add("latency")
        if any(len(graph.functions) == 1 for graph in graphs):
            resources |= dict.fromkeys(trace_resources, 0)
        return cls(tuple(resources), tiers, demands, link_attributes)


def is_demanded(demands: TierDemands, tier: str, resource: str) -> bool:
    return (tier, resource) in demands or (None, resource) in demands
