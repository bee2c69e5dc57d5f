"""The bodies of calls, and their validation."""

import math
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, Self, override

from pydantic import AfterValidator, AwareDatetime, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import from_json

from sliceward.errors import InputError, suggest_name
from sliceward.scenario import Scenario, validation
from sliceward.scenario.graphs import Function, Link, RequestGraph
from sliceward.scenario.limits import MAX_NUMBER
from sliceward.scenario.schema import SECONDS_PER_UNIT
from sliceward.scenario.spec import Amount, Name, Positive, Spec
from sliceward.service import limits
from sliceward.service.clock import (
    SECOND,
    Clock,
    convert_duration,
    convert_to_ticks,
    format_timestamp,
    get_ticks_per_unit,
)
from sliceward.service.problems import create_id_taken_error

MAX_TICKS = limits.MAX_DURATION_YEARS * 12 * SECONDS_PER_UNIT["month"] * SECOND


def _check_path_segment(id: str) -> str:
    if id in (".", ".."):
        raise ValueError(f"{id!r} cannot be part of a URL")
    return id


Identifier = Annotated[
    str,
    Field(min_length=1, max_length=limits.MAX_NAME_LENGTH, pattern=r"^[^\x00-\x1f\x7f]*$"),
    BeforeValidator(lambda text: str(text) if type(text) is int else text),
]
ResourceId = Annotated[Identifier, AfterValidator(_check_path_segment)]


class Body(Spec):
    @classmethod
    def from_json(cls, body: bytes | bytearray | str) -> Self:
        try:
            document = from_json(body, allow_inf_nan=False)
        except ValueError as error:
            raise InputError(f"the body is not JSON: {error}") from None
        if not isinstance(document, dict):
            raise InputError("the body must be a JSON object")
        return cls.parse_table(document)

    def to_json(self) -> str:
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

    def check_retry(self, id: str, original_body: str) -> None:
        """Raise a ProblemError unless this body equals the one with which `id` first came."""
        if from_json(self.to_json()) != from_json(original_body):
            raise create_id_taken_error(id)


class Terms(Body):
    """The terms of a request. Any further key is a resource, and overrides a one-function class's demand."""

    model_config = ConfigDict(extra="allow")

    id: Identifier | None = None
    slice_class: str = Field(alias="class")
    tenant: Identifier | None = None
    duration: Positive | None = Field(None, description="In time units. By default, until it is deleted.")
    start: AwareDatetime | None = Field(
        None, description=f"A reservation's, or at most {limits.MAX_START_AGE_MINUTES} minutes ago."
    )
    end: AwareDatetime | None = Field(None, description="In place of `duration`.")
    site: Name | None = Field(None, description="The node where the tenant is.")
    fee: Amount | None = Field(None, description="Paid once, in place of the class's.")
    price: Amount | None = Field(None, description="Paid per time unit, in place of the class's.")
    scale: Amount | None = Field(None, description="Multiplies the class's demand, bandwidth, fee and price.")
    functions: tuple[Function, ...] | None = Field(None, description="A graph in place of the class's.")
    links: tuple[Link, ...] | None = None

    @model_validator(mode="before")
    @classmethod
    @override
    def _reject_unknown_keys(cls, table: Any) -> Any:
        return table  # `check_against_scenario` does this, as it knows the resource names

    @property
    def demand(self) -> dict[str, Any]:
        return self.__pydantic_extra__ or {}

    @cached_property
    def _custom_graph(self) -> RequestGraph:
        return RequestGraph.parse_table({"functions": self.functions or (), "links": self.links or ()})

    def get_graph(self, scenario: Scenario) -> RequestGraph:
        if self.functions is None and not self.links:
            return scenario.classes[self.slice_class].graph
        return self._custom_graph

    def check_against_scenario(self, scenario: Scenario) -> None:
        """Raise an InputError that names the first key that is invalid in `scenario`."""
        self.check_graph(scenario)
        check_duration(scenario, self.duration, self.end)
        if scenario.admission.duration_known and not self.has_end:
            raise InputError("duration: is required, or end, as the scenario has duration_known = true")

    def check_graph(self, scenario: Scenario) -> None:
        """Check the keys that a placement needs: the class, the graph, the demand and the site."""
        if (slice_class := scenario.classes.get(self.slice_class)) is None:
            raise InputError(f"class: {_describe_unknown_name('class', self.slice_class, scenario.classes)}")
        graph, network = self.get_graph(scenario), scenario.network
        if graph is not slice_class.graph:
            _raise_if_invalid("functions:", validation.find_graph_error(network, graph))
        if self.demand:
            self._check_demand(scenario, graph)
        if not (slice_class.has_demand or self.functions or any(a is not None for a in self.demand.values())):
            _raise_if_invalid(f"class: {self.slice_class!r}", validation.NO_DEMAND_ERROR)
        if self.site is None:
            _raise_if_invalid("site:", validation.find_site_error(graph, None))
        elif self.site in network.node_index:
            tier = network.get_node_tier(self.site)
            _raise_if_invalid(f"site: {self.site!r}", validation.find_site_error(graph, tier))
        else:
            raise InputError(f"site: {_describe_unknown_name('node', self.site, network.node_index)}")

    def _check_demand(self, scenario: Scenario, graph: RequestGraph) -> None:
        resources = list_overridable_resources(scenario)
        for name, amount in self.demand.items():
            if name not in resources:
                raise InputError(_describe_unknown_name("key", name, [*REQUEST_KEYS, *resources]))
            if amount is None:
                continue
            if type(amount) not in (int, float) or not 0 <= amount <= MAX_NUMBER:
                raise InputError(f"{name}: should be a number from 0 to {MAX_NUMBER:g}")
            _raise_if_invalid(
                f"{name}:", validation.find_override_error(scenario.network, graph, name, amount)
            )

    @property
    def has_end(self) -> bool:
        return self.duration is not None or self.end is not None

    def get_interval(self, decision_time: float, ticks_per_unit: int) -> tuple[float, float]:
        """Return the start and the duration in ticks, if admitted at `decision_time`. A missing one is infinite."""
        start = decision_time
        if self.start is not None and self.has_end:
            start = max(convert_to_ticks(self.start), start)
        if self.end is not None:
            return start, max(convert_to_ticks(self.end) - start, 1.0)
        return start, convert_duration(self.duration, ticks_per_unit) if self.duration else math.inf

    def check_times(self, now: float, decision_time: float, wall_clock: Clock) -> None:
        """Raise an InputError if `start` or `end` is invalid for a request that arrives `now`."""
        if self.start is not None:
            start = convert_to_ticks(self.start)
            check_horizon("start", start, now)
            if not (start > now and self.has_end):
                _check_recent_start(start, now, wall_clock)
        if self.end is not None:
            start = decision_time if self.start is None else max(start, decision_time)
            check_end(self.end, start)


class SliceRequest(Terms):
    """A request for a slice. Any further key is a resource, and overrides a one-function class's demand."""

    id: ResourceId = Field(description="The client's name for the slice, which makes the call safe to retry.")


class SliceChange(Body):
    """New values for a slice. They are absolute, which makes the call safe to retry."""

    end: AwareDatetime | None = None
    duration: Positive | None = Field(None, description="In time units from its start, in place of `end`.")
    scale: Positive | None = Field(None, description="Its demand, bandwidth and price change in proportion.")


class ImportRequest(Body):
    """Slices that already run. Each is a SliceRequest with its `start`, and on a network, its `nodes`."""

    slices: tuple[dict[str, Any], ...] = Field(min_length=1, max_length=limits.MAX_IMPORTED_SLICES)


class OutageRequest(Body):
    """Takes a `node` with its links, or one `link`, out of service."""

    id: ResourceId = Field(description="The client's name for it, which makes the call safe to retry.")
    node: Name | None = None
    link: tuple[Name, Name] | None = Field(None, description="The nodes at its two ends.")
    start: AwareDatetime | None = Field(None, description="By default, and if it is in the past, now.")
    end: AwareDatetime | None = Field(None, description="By default, until it is deleted.")


REQUEST_KEYS = tuple(field.alias or name for name, field in Terms.model_fields.items())
_RESERVED_KEYS = (*REQUEST_KEYS, "arrival", "status", "duration_known")


def list_overridable_resources(scenario: Scenario) -> list[str]:
    """Return the resources whose names are not reserved keys of a request or a trace."""
    return [name for name in scenario.network.resources if name not in _RESERVED_KEYS]


def get_max_duration(scenario: Scenario) -> float:
    """Return the maximum duration of a slice, in the scenario's time unit."""
    return MAX_TICKS / get_ticks_per_unit(scenario)


def check_duration(scenario: Scenario, duration: float | None, end: datetime | None) -> None:
    if duration is not None and end is not None:
        raise InputError("end: cannot be given with duration; omit one")
    if duration is not None and duration > get_max_duration(scenario):
        unit = scenario.spec.time_unit
        raise InputError(f"duration: is over {limits.MAX_DURATION_YEARS} years; it counts {unit}s")


def check_horizon(key: str, time: float, origin: float) -> None:
    if abs(time - origin) > MAX_TICKS:
        raise InputError(f"{key}: is over {limits.MAX_DURATION_YEARS} years from {format_timestamp(origin)}")


def check_end(end: datetime, start: float) -> None:
    if convert_to_ticks(end) <= start:
        raise InputError(f"end: should be after the start, {format_timestamp(start)}")
    check_horizon("end", convert_to_ticks(end), start)


def _check_recent_start(start: float, now: float, wall_clock: Clock) -> None:
    """Accept a `start` that is recent by service time or by the wall clock, as either may be wrong."""
    if any(0 <= time - start <= 60 * SECOND * limits.MAX_START_AGE_MINUTES for time in (now, wall_clock())):
        return
    if start > now:
        raise InputError("start: is in the future, and a reservation needs a duration or an end; give one")
    raise InputError(
        f"start: is more than {limits.MAX_START_AGE_MINUTES} minutes in the past; omit start and send the "
        "remaining duration, or if the slice already runs, send it to /v1/imports"
    )


def _raise_if_invalid(subject: str, error: str) -> None:
    if error:
        raise InputError(f"{subject} {error}")


def _describe_unknown_name(kind: str, name: str, valid_names: Iterable[str]) -> str:
    return f"unknown {kind} {name[:60]!r}; {suggest_name(name[:60], list(valid_names))}"
