"""A validated scenario, and the per-class arrays derived from it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from sliceward.arrays import BoolVector, FloatMatrix, FloatVector, IntVector
from sliceward.errors import suggest_name
from sliceward.scenario.clock import choose_tick, convert_to_fraction
from sliceward.scenario.distributions import ArrivalRate, DurationDistribution
from sliceward.scenario.graphs import GraphTable, RequestGraph
from sliceward.scenario.network import Network
from sliceward.scenario.outages import Outage, resolve_outages
from sliceward.scenario.schema import (
    BANDWIDTH,
    AdmissionSpec,
    FailureProcess,
    FailuresSpec,
    OutageSpec,
    ScenarioSpec,
    SliceClass,
)
from sliceward.scenario.sites import SiteDistribution, build_site_distribution
from sliceward.scenario.trace import Trace

NO_QUOTA = np.iinfo(np.int64).max


@dataclass(frozen=True, eq=False)
class Scenario:
    """The infrastructure, slice classes and demand of a simulation. `sliceward.load` creates one.

    Per-class arrays are in the order of `classes`.
    """

    source: str  # the file or built-in name, for messages
    spec: ScenarioSpec
    network: Network
    trace: Trace | None
    input_notes: tuple[str, ...]  # messages on what loading defaulted, merged or dropped
    schedule_notes: tuple[str, ...] = ()  # those of `check_schedule`

    @property
    def notes(self) -> tuple[str, ...]:
        return self.input_notes + self.schedule_notes

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def admission(self) -> AdmissionSpec:
        return self.spec.admission

    @property
    def classes(self) -> Mapping[str, SliceClass]:
        return self.spec.slices

    @cached_property
    def ticks_per_unit(self) -> Fraction:
        """Ticks per time unit, such that window boundaries, start intervals and logged times are integers."""
        if self.trace:
            return self.trace.ticks_per_unit
        scheduled = [c for c in self.classes.values() if c.start_interval]
        fixed = [c.duration.mean for c in scheduled if c.duration and c.duration.distribution == "fixed"]
        return 1 / choose_tick([self.admission.window, *(c.start_interval or 0 for c in scheduled), *fixed])

    def convert_to_ticks(self, time: float) -> float:
        return float(convert_to_fraction(time) * self.ticks_per_unit)

    def round_up_to_window(self, ticks: float) -> float:
        """Return the first window boundary at or after `ticks`, or `ticks` if there are no windows."""
        window = self.convert_to_ticks(self.admission.window)
        return math.ceil(ticks / window) * window if window else ticks

    @cached_property
    def arrival_rates(self) -> tuple[ArrivalRate, ...]:
        """Each class's generated arrival rate, rescaled so that the means sum to `demand.total_rate` if it is set."""
        rates = tuple(c.arrival_rate for c in self.classes.values() if c.arrival_rate)
        total = self.spec.demand.total_rate
        return tuple(r.scale_rates(total / sum(r.mean for r in rates)) for r in rates) if total else rates

    @property
    def duration_distributions(self) -> tuple[DurationDistribution, ...]:
        return tuple(c.duration for c in self.classes.values() if c.duration)

    @cached_property
    def period(self) -> float:
        """The longest period among the arrival rates; 0 if none varies."""
        rates = () if self.trace else self.arrival_rates
        return max((rate.period for rate in rates if not rate.is_constant), default=0.0)

    @cached_property
    def training_trace(self) -> Trace | None:
        """The trace's training rows. Durations that are not known are right-censored at the last arrival."""
        if not self.trace or not self.trace.training_count:
            return None
        # Rows that were already active when the log began would bias rates and durations.
        start, stop = self.trace.carried_over_count, self.trace.training_count
        rows = self.trace.select_rows(slice(start if start < stop else 0, stop))
        is_known = rows.find_known_durations(self.admission.duration_known)
        observed = np.minimum(rows.duration, rows.arrival[-1] + 1 - rows.arrival)
        return replace(rows, duration=np.where(is_known, rows.duration, observed))

    @cached_property
    def mean_rates(self) -> FloatVector:
        """Each class's mean arrivals per time unit. With a trace, they are estimated from `training_trace`."""
        if not self.trace:
            return np.array([rate.mean for rate in self.arrival_rates])
        if not (rows := self.training_trace):
            return np.zeros(len(self.classes))
        time_span = float(np.ptp(rows.arrival) / self.ticks_per_unit) or 1.0
        return np.bincount(rows.slice_class, minlength=len(self.classes)) / time_span

    @cached_property
    def mean_durations(self) -> FloatVector:
        """Each class's configured mean duration, or else an estimate from `training_trace`.

        The estimate is total observed time / uncensored rows, the maximum-likelihood mean of a right-censored
        exponential sample. A class with no uncensored row gets the estimate pooled over all classes.
        """
        estimate = np.ones(len(self.classes))
        if rows := self.training_trace:
            durations = rows.duration / float(self.ticks_per_unit)
            exposure = np.bincount(rows.slice_class, durations, len(estimate))
            is_uncensored = rows.find_known_durations(self.admission.duration_known)
            is_uncensored |= rows.arrival + rows.duration <= rows.arrival[-1]
            counts = np.bincount(rows.slice_class, is_uncensored, len(estimate))
            pooled = exposure.sum() / max(counts.sum(), 1)
            estimate = np.where(counts > 0, exposure / np.maximum(counts, 1), pooled)
        configured = np.array([c.duration.mean if c.duration else np.nan for c in self.classes.values()])
        return np.where(np.isnan(configured), estimate, configured)

    @cached_property
    def mean_lead_times(self) -> FloatVector:
        """Each class's mean time from arrival to start. With a trace, it is estimated from `training_trace`."""
        if not self.trace:  # rounding up adds half an interval, for arrivals at a constant rate
            classes = self.classes.values()
            return np.array(
                [(c.lead_time.mean if c.lead_time else 0) + (c.start_interval or 0) / 2 for c in classes]
            )
        if not (rows := self.training_trace):
            return np.zeros(len(self.classes))
        totals = np.bincount(rows.slice_class, rows.get_starts() - rows.arrival, len(self.classes))
        counts = np.bincount(rows.slice_class, minlength=len(self.classes))
        return np.asarray(totals / np.maximum(counts, 1) / float(self.ticks_per_unit))

    @cached_property
    def graphs(self) -> tuple[RequestGraph, ...]:
        """Each class's graph, followed by the trace's custom graphs."""
        return (*(c.graph for c in self.classes.values()), *(self.trace.custom_graphs if self.trace else ()))

    @cached_property
    def graph_table(self) -> GraphTable:
        return GraphTable.from_graphs(self.graphs, self.network)

    @cached_property
    def unused_resource_hints(self) -> dict[str, str]:
        """Each resource that no request demands, mapped to a hint at the demanded one that it may misspell."""
        demanded = {name for graph in self.graphs for name in graph.resources}
        demanded.update(self.trace.demand if self.trace else ())
        used = [name for name in self.network.resources if name in demanded]
        return {name: suggest_name(name, used) for name in self.network.resources if name not in demanded}

    @cached_property
    def unit_prices(self) -> FloatMatrix:
        """Class x resource, with a last column for bandwidth, like `GraphTable.total_demand`."""
        priced = (*self.network.resources, BANDWIDTH)
        return np.array([[c.unit_price.get(name, 0.0) for name in priced] for c in self.classes.values()])

    @cached_property
    def fees(self) -> FloatVector:
        """Each class's one-time fee, including extras."""
        return np.array([c.fee + c.extras_fee for c in self.classes.values()], float)

    @cached_property
    def prices(self) -> FloatVector:
        """Each class's price per time unit, including unit prices times its nominal demand."""
        usage_prices = (self.unit_prices * self.graph_table.total_demand[: len(self.classes)]).sum(axis=1)
        return np.asarray(usage_prices + np.array([c.price for c in self.classes.values()]))

    @cached_property
    def quotas(self) -> IntVector:
        """Each class's `max_active`, or NO_QUOTA."""
        return np.array([NO_QUOTA if c.max_active is None else c.max_active for c in self.classes.values()])

    @cached_property
    def quota_class_indices(self) -> IntVector:
        return np.flatnonzero(self.quotas < NO_QUOTA)

    @cached_property
    def always_admit(self) -> BoolVector:
        return np.array([c.always_admit for c in self.classes.values()])

    @cached_property
    def penalties(self) -> FloatVector:
        return np.array([c.penalty for c in self.classes.values()], float)

    @cached_property
    def rejection_penalties(self) -> FloatVector:
        return np.array([c.rejection_penalty for c in self.classes.values()], float)

    @cached_property
    def max_durations(self) -> FloatVector:
        """Each class's `max_duration` in time units, or infinity."""
        return np.array([c.max_duration or np.inf for c in self.classes.values()])

    @cached_property
    def has_reservations(self) -> bool:
        """Whether some request starts after its arrival."""
        if self.trace:
            return self.trace.start is not None
        return any(c.lead_time or c.start_interval for c in self.classes.values())

    @cached_property
    def can_be_preempted(self) -> BoolVector:
        """By class: whether it is preemptible, and another class has a higher priority."""
        max_priority = max(c.priority for c in self.classes.values())
        return np.array([c.preemptible and c.priority < max_priority for c in self.classes.values()])

    @cached_property
    def outages(self) -> tuple[Outage, ...]:
        """The `[[outages]]`, in the file's order."""
        return resolve_outages(self.spec, self.network, self.trace, self.ticks_per_unit)

    @property
    def failure_processes(self) -> list[FailureProcess]:
        """Those that `network.failures` sets."""
        failures = self.spec.network.failures if self.spec.network else FailuresSpec()
        return [process for process in (failures.nodes, failures.links) if process]

    @property
    def has_outages(self) -> bool:
        """Whether it has `[[outages]]` or `network.failures`."""
        return bool(self.spec.outages or self.failure_processes)

    @property
    def has_early_ends(self) -> bool:
        """Whether the operator may end an admitted slice early, by preemption or by an outage."""
        return self.has_outages or bool(self.can_be_preempted.any())

    def replace_outages(self, outages: tuple[OutageSpec, ...]) -> Scenario:
        """Return the scenario with these `[[outages]]`; itself if they are its own, which keeps its caches."""
        if outages == self.spec.outages:
            return self
        return replace(self, spec=self.spec.model_copy(update={"outages": outages}))

    def remove_early_ends(self) -> Scenario:
        """Return the scenario without outages, failures and preemption."""
        spec = self.spec
        slices = {name: c.model_copy(update={"preemptible": False}) for name, c in spec.slices.items()}
        network = spec.network and spec.network.model_copy(update={"failures": FailuresSpec()})
        return replace(
            self, spec=spec.model_copy(update={"slices": slices, "network": network, "outages": ()})
        )

    @cached_property
    def sites(self) -> tuple[IntVector, ...]:
        """For each class, the node indices from which a generated request's site is drawn; empty if it needs none."""
        return tuple(distribution.nodes for distribution in self._site_distributions)

    @cached_property
    def site_shares(self) -> tuple[FloatVector, ...]:
        """For each class, the probability of each of its `sites`."""
        return tuple(distribution.shares for distribution in self._site_distributions)

    @cached_property
    def _site_distributions(self) -> list[SiteDistribution]:
        return [build_site_distribution(slice_class, self.network) for slice_class in self.classes.values()]
