"""The capacity constraints of the fluid and hindsight bounds.

First comes one constraint per resource index. The pooled constraints of `pooled_constraints` follow. They are sums of
the first, so they change no optimum, but they let one price cover all nodes of a tier, or all links.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from sliceward.arrays import FloatVector, IntVector
from sliceward.scenario.network import Network

AMOUNT_TOLERANCE = 1e-9  # the relative error allowed in a sum or quotient of amounts


@dataclass(frozen=True, eq=False)
class Constraints:
    capacity: FloatVector  # this and the next three: by resource index
    cost: FloatVector  # per unit and time unit
    resource_type: IntVector  # a column of `GraphTable.total_demand`
    aggregate_index: IntVector
    membership: sparse.csr_array  # constraint x resource index: 1 where the constraint sums the resource
    first_link: int  # the resource index of link 0

    def __len__(self) -> int:
        return int(self.membership.shape[0])

    @property
    def resource_count(self) -> int:
        return len(self.capacity)

    def maximize_by_aggregate(self, values: FloatVector) -> FloatVector:
        """Return each aggregate's greatest of `values`, which are by resource index, where there is capacity."""
        greatest = np.zeros(self.aggregate_index.max() + 1)
        np.maximum.at(greatest, self.aggregate_index, values * (self.capacity > 0))
        return greatest

    def attribute_to_resources(self, values: FloatVector) -> FloatVector:
        """Return, by resource index, the greatest of `values` among the constraints on that resource alone."""
        (single,) = np.nonzero(np.diff(self.membership.indptr) == 1)
        greatest = np.zeros(self.resource_count)
        np.maximum.at(greatest, self.membership.indices[self.membership.indptr[single]], values[single])
        return greatest


@lru_cache(maxsize=4)
def build_constraints(network: Network) -> Constraints:
    (node_count, type_count), link_count = network.capacity.shape, len(network.links)
    first_link, link_aggregate = node_count * type_count, network.tier_capacity.size
    node_types = np.tile(np.arange(type_count), node_count)
    node_aggregates = network.tier_of.repeat(type_count) * type_count + node_types
    aggregate_index = np.append(node_aggregates, np.full(link_count, link_aggregate))
    shape = first_link + link_count
    blocks = [sparse.eye_array(shape), build_indicator(aggregate_index, link_aggregate + 1, shape)]
    if len(network.tiers) > 1:
        blocks.append(build_indicator(node_types, type_count, shape))
    return Constraints(
        capacity=np.append(network.capacity, network.bandwidth),
        cost=np.append(network.tier_cost[network.tier_of], np.full(link_count, network.link_cost)),
        resource_type=np.append(node_types, np.full(link_count, type_count)),
        aggregate_index=aggregate_index,
        membership=sparse.vstack(blocks, format="csr"),
        first_link=first_link,
    )


def build_indicator(rows: IntVector, row_count: int, column_count: int | None = None) -> sparse.csr_array:
    """Return the matrix whose column j has a 1 in row `rows[j]`."""
    shape = row_count, len(rows) if column_count is None else column_count
    return sparse.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape)


def count_fitting(capacity: FloatVector | float, size: FloatVector | float) -> FloatVector:
    """Return floor(capacity / size), without the rounding error that would make 0.3 fit only two of 0.1."""
    return np.asarray(np.floor(np.divide(capacity, size) * (1 + AMOUNT_TOLERANCE)))
