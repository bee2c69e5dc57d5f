"""The mean demand, fee and price of each class's requests."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sliceward.arrays import FloatVector, IntVector
from sliceward.engine.workload.streams import TraceStream
from sliceward.scenario import Scenario
from sliceward.scenario.trace import Trace

_ROUNDING_TOLERANCE = 1e-6  # a smaller relative difference is a floating-point error


@dataclass(frozen=True, eq=False)
class SizeStatistics:
    """The mean and coefficient of variation of each resource's demand, then of bandwidth, fee and price."""

    mean: FloatVector
    cv: FloatVector

    @property
    def demand_cv(self) -> float:
        return float(self.cv[:-2].max())

    @property
    def payment_cv(self) -> float:
        return float(self.cv[-2:].max())

    def find_nearest_graph(self, scenario: Scenario, graph_indices: IntVector) -> int:
        """Return the one of `graph_indices` whose total demand has the least squared relative error to the mean."""
        mean = self.mean[:-2]
        errors = (scenario.graph_table.total_demand[graph_indices] - mean) / np.where(mean > 0, mean, 1)
        return int(graph_indices[np.square(errors).sum(axis=1).argmin()])

    def build_mean_request(self, scenario: Scenario, graph_index: int) -> dict[str, Any]:
        """Return the class keys of `scenario.graphs[graph_index]` scaled to the mean demand, with the mean payments."""
        table = scenario.graphs[graph_index].model_dump(mode="json", exclude_defaults=True)
        totals, (*means, fee, price) = scenario.graph_table.total_demand[graph_index], self.mean.tolist()
        for function in table["functions"]:
            demand = function.setdefault("demand", {})
            for resource, total, mean in zip(scenario.network.resources, totals, means, strict=False):
                share = demand.get(resource, 0) / total if total else 1 / len(table["functions"])
                if share * mean:
                    demand[resource] = _round_if_changed(demand.get(resource, 0), share * mean)
        for link in table.get("links", ()) if totals[-1] else ():
            scaled = link["bandwidth"] * means[-1] / totals[-1]
            link["bandwidth"] = _round_if_changed(link["bandwidth"], scaled)
        payments = {"fee": fee, "price": price}
        return table | {key: round_significant(amount, 10) for key, amount in payments.items() if amount}


def measure_sizes(scenario: Scenario, trace: Trace) -> list[SizeStatistics]:
    """Return the statistics of each class over all of its rows in `trace`."""
    # The fit keeps `extras` and `unit_price`, so they must not be counted in the fee and price too.
    update: dict[str, Any] = {"extras": {}, "unit_price": {}}
    classes = {name: slice_class.model_copy(update=update) for name, slice_class in scenario.classes.items()}
    scenario = replace(scenario, spec=scenario.spec.model_copy(update={"slices": classes}))
    class_count = len(classes)
    sums = np.zeros((2, len(scenario.network.resources) + 3, class_count))
    for batch in TraceStream(scenario, trace, 0, len(trace)).iterate_batches():
        columns = (*batch.graphs.total_demand[batch.graph].T, batch.fee, batch.price)
        sums += [[np.bincount(batch.slice_class, c**power, class_count) for c in columns] for power in (1, 2)]
    mean, mean_square = sums / np.maximum(np.bincount(trace.slice_class, minlength=class_count), 1)
    cv = np.sqrt(np.maximum(mean_square - mean**2, 0)) / np.where(mean > 0, mean, 1)
    return list(map(SizeStatistics, mean.T, np.where(cv > _ROUNDING_TOLERANCE, cv, 0).T, strict=True))


def round_significant(value: float, digits: int = 6) -> float:
    return float(f"{value:.{digits}g}")


def _round_if_changed(original: float, mean: float) -> float:
    """Keep `original` if `mean` equals it: rounding a demand of 2/3 would change how many slices fit."""
    return original if abs(mean - original) <= _ROUNDING_TOLERANCE * original else round_significant(mean)
