"""The tables and keys of a scenario file. docs/scenarios.md, topologies.md and traces.md define each key."""

import math
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StrictBool, StrictInt, TypeAdapter, field_validator, model_validator

from sliceward.scenario import limits
from sliceward.scenario.distributions import ArrivalRate, DurationDistribution
from sliceward.scenario.graphs import Function, Link, RequestGraph
from sliceward.scenario.spec import Amount, Count, Name, Positive, Proportion, Spec

TimeUnit = Literal["second", "minute", "hour", "day", "week", "month"]
SECONDS_PER_UNIT: dict[TimeUnit, int] = {
    "second": 1,
    "minute": 60,
    "hour": 3600,
    "day": 24 * 3600,
    "week": 7 * 24 * 3600,
    "month": 730 * 3600,
}
TraceUnit = Literal["microsecond", "millisecond", TimeUnit]
PlacerName = Literal["first-fit", "node-rank", "compact"]
Effort = Annotated[Count, Field(ge=1)]  # the maximum number of start nodes that the compact placer tries
BANDWIDTH = "bandwidth"
TOPOHUB_PREFIX = "topohub:"
_AMOUNT = TypeAdapter[float](Amount)
_SITE_LIST = TypeAdapter[tuple[str, ...]](Annotated[tuple[Name, ...], Field(min_length=1)])
_SITE_WEIGHTS = TypeAdapter[dict[str, float]](Annotated[dict[Name, Amount], Field(min_length=1)])


class LinkSpec(Spec):
    """`network.links.A.B`: overrides for one link. Latency is in ms."""

    bandwidth: Amount | None = None
    latency: Amount | None = None


class LinkDefaults(LinkSpec):
    """`network.link`: defaults for values that the topology omits, and the cost per unit of bandwidth and hop."""

    cost: Amount = 0


class TierSpec(Spec):
    """`network.tiers.T`: default capacity and unit cost by resource, and members as a list or a count."""

    capacity: dict[str, Amount] = {}
    cost: dict[str, Amount] = {}
    nodes: tuple[Name, ...] | None = None
    count: Count | None = None


class FailureProcess(Spec):
    """Each element alternates between exponential times in service and under repair, with these means."""

    mean_time_between: Positive
    mean_time_to_repair: Positive


class FailuresSpec(Spec):
    """`network.failures`: random, unplanned outages of each node and of each link."""

    nodes: FailureProcess | None = None
    links: FailureProcess | None = None


class OutageSpec(Spec):
    """`[[outages]]`: a node with its links, or one link, is unavailable during [start, start + duration)."""

    node: Name | None = None
    link: tuple[Name, Name] | None = None
    start: float | datetime
    duration: Positive
    planned: StrictBool = False

    @field_validator("start", mode="before")
    @classmethod
    def _parse_start(cls, start: Any) -> float | datetime:
        """Accept a number, or a date or date-time, also as ISO 8601 text. Without a zone it is in UTC."""
        if not isinstance(start, str | date):
            return _AMOUNT.validate_python(start)
        try:
            time = datetime.fromisoformat(str(start))
        except ValueError:
            message = f"should be a number, or a date-time such as 2026-01-31T14:05:00Z, not {start!r:.60}"
            raise ValueError(message) from None
        return time if time.tzinfo else time.replace(tzinfo=UTC)

    @model_validator(mode="after")
    def _check_element(self) -> Self:
        if (self.node is None) == (self.link is None):
            raise ValueError("give exactly one of node and link")
        return self


class NetworkSpec(Spec):
    """`[network]`: the topology's files, how to parse them, and defaults and overrides for their values."""

    topology: str
    node_table: str | None = None
    attributes: dict[str, str] = {}
    link_sheet: str | None = None
    node_sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    directed: StrictBool | None = None
    forwarding_only: tuple[Name, ...] | None = None
    link: LinkDefaults = LinkDefaults()
    max_hops: Annotated[Count, Field(ge=1)] | None = None
    tiers: dict[str, TierSpec] = {}
    nodes: dict[Name, dict[str, Amount]] = {}
    links: dict[Name, dict[Name, LinkSpec]] = {}
    failures: FailuresSpec = FailuresSpec()

    @property
    def file_paths(self) -> dict[str, str]:
        """The referenced files by key, excluding a topohub topology."""
        paths = {"topology": self.topology, "node_table": self.node_table}
        return {key: path for key, path in paths.items() if path and not path.startswith(TOPOHUB_PREFIX)}


class AdmissionSpec(Spec):
    """`[admission]`: when requests are decided, whether their durations are visible, and how they are placed."""

    window: Amount = 0
    duration_known: StrictBool = False
    placement: PlacerName = "compact"
    effort: Effort = 100
    weights: Annotated[tuple[tuple[Proportion, ...], ...], Field(min_length=1, max_length=1000)] | None = None


class DemandSpec(Spec):
    """`[demand]`: `total_rate` rescales the classes' mean arrival rates to this sum."""

    total_rate: Positive | None = None


class TraceSpec(Spec):
    """`[trace]`: the request log, how to parse it, and the fraction of it that is used for training."""

    file: str
    columns: dict[str, str] = {}
    time_unit: TraceUnit | None = None
    train: Annotated[Proportion, Field(lt=1)] = 0.5
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    sheet: str | None = None
    statuses: dict[str, Literal["ended", "active", "rejected"]] = {}
    rejected_durations: Literal["logged", "drawn"] | None = None
    null_values: tuple[Name, ...] = ()


class SliceClass(Spec):
    """`[slices.C]`: a class's arrival and duration distributions, prices, admission constraints and graph."""

    arrival_rate: ArrivalRate | None = None
    duration: DurationDistribution | None = None
    lead_time: DurationDistribution | None = None
    start_interval: Positive | None = None
    max_duration: Positive | None = None
    fee: Amount = 0
    price: Amount = 0
    unit_price: dict[str, Amount] = {}
    extras: dict[str, Amount] = {}
    priority: StrictInt = 0
    always_admit: StrictBool = False
    preemptible: StrictBool = False
    penalty: Amount = 0
    rejection_penalty: Amount = 0
    max_active: Count | None = None
    sites: tuple[str, ...] | dict[str, float] | None = None
    demand: dict[str, Amount] | None = None
    functions: tuple[Function, ...] | None = None
    links: tuple[Link, ...] = ()

    @field_validator("lead_time", "start_interval", mode="before")
    @classmethod
    def _parse_zero_as_none(cls, value: Any) -> Any:
        number = value.get("mean") if isinstance(value, dict) else value
        return None if type(number) in (int, float) and number == 0 else value

    @field_validator("sites", mode="before")
    @classmethod
    def _parse_sites(cls, sites: Any) -> Any:
        """Validate by the type of `sites`, since the union would report the errors of both alternatives."""
        if not isinstance(sites, dict):
            return None if sites is None else _SITE_LIST.validate_python(sites)
        if not any((weights := _SITE_WEIGHTS.validate_python(sites)).values()):
            raise ValueError("every weight is 0; give at least one site a positive weight")
        return weights

    @model_validator(mode="after")
    def _check_graph(self) -> Self:
        if self.demand is not None and self.functions is not None:
            raise ValueError("give demand (one function) or functions (a graph), not both")
        if self.links and self.functions is None:
            raise ValueError("links need functions to join")
        _ = self.graph  # constructing it validates it
        return self

    @cached_property
    def graph(self) -> RequestGraph:
        functions = self.functions
        if functions is None:
            functions = (Function(name="main", demand=self.demand or {}),)
        return RequestGraph.parse_table({"functions": functions, "links": self.links})

    @property
    def has_demand(self) -> bool:
        return self.demand is not None or self.functions is not None

    @property
    def extras_fee(self) -> float:
        return math.fsum(self.extras.values())


class ScenarioSpec(Spec):
    """The root table of a scenario file."""

    name: str
    time_unit: TimeUnit = "hour"
    pool: Annotated[dict[str, Amount], Field(min_length=1, max_length=limits.MAX_RESOURCES)] | None = None
    network: NetworkSpec | None = None
    admission: AdmissionSpec = AdmissionSpec()
    demand: DemandSpec = DemandSpec()
    trace: TraceSpec | None = None
    slices: dict[str, SliceClass] = Field(min_length=1, max_length=limits.MAX_CLASSES)
    outages: Annotated[tuple[OutageSpec, ...], Field(max_length=limits.MAX_OUTAGES)] = ()
    policies: dict[str, dict[str, Any]] = {}

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if (self.pool is None) == (self.network is None):
            raise ValueError("give exactly one of [pool] and [network]")
        if any(len(row) != len(self.slices) for row in self.admission.weights or ()):
            raise ValueError(f"admission.weights: each row needs one weight for each of {list(self.slices)}")
        if self.trace is None:
            self._check_generated_demand()
        elif self.demand.total_rate is not None:
            raise ValueError(
                "demand.total_rate: a trace is replayed at its own rate; remove this key, or set it on a fit"
            )
        return self

    def _check_generated_demand(self) -> None:
        for name, slice_class in self.slices.items():
            for key in ("arrival_rate", "duration"):
                if getattr(slice_class, key) is None:
                    raise ValueError(f"slices.{name}.{key}: is required unless a [trace] is replayed")
            if not slice_class.has_demand:
                raise ValueError(f"slices.{name}: needs demand (one function) or functions (a graph)")
        rates = {name: c.arrival_rate for name, c in self.slices.items() if c.arrival_rate}
        if (mean_rate := sum(rate.mean for rate in rates.values())) == 0:
            raise ValueError("slices: every arrival_rate is 0, so no request ever arrives")
        total_rate = self.demand.total_rate or mean_rate
        for name, rate in rates.items():
            peak_rate = max(rate.rates) * total_rate / mean_rate
            if not rate.is_constant and peak_rate * rate.period > limits.MAX_REQUESTS_PER_PERIOD:
                raise ValueError(
                    f"slices.{name}.arrival_rate: at its peak, a period would hold over "
                    f"{limits.MAX_REQUESTS_PER_PERIOD:,} requests; lower the rates or shorten the period"
                )
        if total_rate * self.admission.window > (limit := limits.MAX_REQUESTS_PER_WINDOW):
            raise ValueError(f"admission.window: a window would hold over {limit:,} requests; shorten it")
