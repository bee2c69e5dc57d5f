"""The service's state as Prometheus metrics. Labels come from the scenario, never from clients."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from sliceward.engine.batch import REASONS
from sliceward.service.schemas import State

_CLASS_COUNTERS = {
    "moved": "Moves of slices by outages.",
    "preempted": "Slices ended by preemption.",
    "dropped": "Slices ended by outages.",
    "penalties": "Paid for rejections and early ends.",
}


@dataclass(frozen=True)
class StateCollector:
    state: State

    def collect(self) -> Iterator[Metric]:
        classes, resources = self.state["classes"], self.state["resources"]
        counter = CounterMetricFamily("sliceward_decisions", "Requests decided.", labels=["class", "outcome"])
        for name, class_state in classes.items():
            for outcome in (reason or "admitted" for reason in REASONS):
                counter.add_metric([name, outcome], class_state["decisions"].get(outcome, 0))
        yield counter
        yield GaugeMetricFamily(
            "sliceward_pending", "Requests that wait for a window.", self.state["pending"]
        )
        yield GaugeMetricFamily("sliceward_outages", "Outages in effect.", self.state["outages"])
        yield _build_gauge("sliceward_active", "Slices running.", "class", classes, "active")
        yield _build_gauge("sliceward_reserved", "Slices that start later.", "class", classes, "reserved")
        for key, documentation in _CLASS_COUNTERS.items():
            counter = CounterMetricFamily(f"sliceward_{key}", documentation, labels=["class"])
            yield _fill_metric(counter, classes, key)
        yield _build_gauge(
            "sliceward_profit", "Profit so far, booked or settled.", "class", classes, "profit"
        )
        yield _build_gauge("sliceward_resource_used", "Held by active slices.", "resource", resources, "used")
        yield _build_gauge(
            "sliceward_resource_capacity", "In the whole network.", "resource", resources, "total"
        )


def _build_gauge(name: str, documentation: str, label: str, rows: Mapping[str, Any], key: str) -> Metric:
    return _fill_metric(GaugeMetricFamily(name, documentation, labels=[label]), rows, key)


def _fill_metric(
    metric: CounterMetricFamily | GaugeMetricFamily, rows: Mapping[str, Any], key: str
) -> Metric:
    for label_value, row in rows.items():
        metric.add_metric([label_value], row[key])
    return metric
