"""Custom placers: a Python function returns a node for each group, which the engine validates and routes."""

import ctypes
import operator
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from sliceward.arrays import BoolMatrix, FloatMatrix, FloatVector, Int16Matrix, IntMatrix, IntVector
from sliceward.engine.accounting import compute_min_cost_profit, get_expected_duration, is_duration_known
from sliceward.engine.batch import CAPACITY, NO_LATENCY_LIMIT
from sliceward.engine.placement.routing import route_all_links
from sliceward.engine.placement.workspace import (
    PlacementWorkspace,
    assign_node,
    can_host,
    get_candidate_range,
    reset_node_mapping,
)
from sliceward.engine.resources.allocator import copy_residual_capacities
from sliceward.engine.state import EngineState
from sliceward.errors import InputError
from sliceward.jit.decorators import jit_entry_point
from sliceward.progress import report_progress
from sliceward.scenario.network import Network
from sliceward.scenario.quantities import LATENCY_SCALE
from sliceward.scenario.scenario import Scenario
from sliceward.scenario.trace import NO_SITE

_CFunction = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)

_SEARCHES_PER_CALL = 150  # as a measure of work: the path searches that take as long as a call into Python


@dataclass(frozen=True, eq=False)
class NetworkState:
    """The network at the moment of a placement, in the scenario's units."""

    network: Network
    hops: Int16Matrix  # between any two nodes, in an empty network
    free: FloatMatrix  # residual capacity, node x resource type
    free_bandwidth: FloatVector  # residual bandwidth, by link
    running: IntVector  # the number of active slices, by class
    time: float


@dataclass(frozen=True, eq=False)
class PlacementRequest:
    """The request to be placed, at the level of groups."""

    slice_class: str
    demand: FloatMatrix  # group x resource type
    candidates: (
        BoolMatrix  # group x node: the tier, site and pins allow it, and the residual capacity suffices
    )
    links: IntMatrix  # pairs of groups
    bandwidth: FloatVector
    max_latency: FloatVector
    site: int | None
    profit: float  # at the expected duration and the minimum cost
    duration: float | None  # None if it is hidden
    start: float  # later than the state's `time` for a reservation


type PlacerFunction = Callable[[NetworkState, PlacementRequest], Iterable[int | str] | None]


def get_display_name(value: object) -> str:
    """Return the name under which results list a user's function or object."""
    return str(getattr(value, "__name__", type(value).__name__)).strip("<>")


@dataclass(frozen=True, eq=False)
class CustomPlacer:
    function: PlacerFunction

    def __str__(self) -> str:
        return get_display_name(self.function)


class PlacerCallback:
    """A custom placer bound to one engine. Kernels call `address` as they would a built-in placer."""

    def __init__(self, placer: CustomPlacer, scenario: Scenario, state: EngineState) -> None:
        self._placer, self._state, self._class_names = placer, state, list(scenario.classes)
        self._network, self._network_view = scenario.network, _create_network_view(scenario.network)
        self._hops = _create_read_only_view(state.substrate.hops)
        self._cache_key: tuple[int, int] | None = None
        self._hosts: IntVector | None = None
        self._error: BaseException | None = None
        outcomes = self._generate_outcomes()
        next(outcomes)
        self._callback = _CFunction(outcomes.send)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def raise_pending_error(self) -> None:
        """Raise the exception, if any, that was stored because it could not propagate through a kernel."""
        error, self._error = self._error, None
        if error:
            raise error

    def _generate_outcomes(self) -> Generator[int, Any]:
        """A generator resumes inside its `try`, whereas a function could get KeyboardInterrupt before its `try`."""
        while True:
            try:
                yield CAPACITY  # for the priming `next`, or for the call that raised
                while True:
                    yield CAPACITY if self._error else self._place_request()
            except GeneratorExit:
                return
            except BaseException as error:
                self._error = error

    def _place_request(self) -> int:
        state = self._state
        # Invalidate the feasibility cache: this placer also sees prices and time, so equal requests may differ.
        state.feasibility.state_version += 1
        request = int(state.batch.order[state.epoch.cursor])
        # An action mask and the admission after it share one call, unless `release_all_slices` comes between.
        cache_key = (state.batch.offset + request, state.slices.count)
        if cache_key != self._cache_key:
            report_progress()
            state.workspace.search_count += _SEARCHES_PER_CALL
            result = self._placer.function(self._build_network_state(), self._build_request(request))
            self._cache_key, self._hosts = cache_key, None if result is None else self._parse_hosts(result)
        return CAPACITY if self._hosts is None else _place_on_hosts(state.workspace, self._hosts)

    def _build_network_state(self) -> NetworkState:
        state, network = self._state, self._network
        residual, first_link = copy_residual_capacities(state.allocator).clip(0), network.capacity.size
        return NetworkState(
            network=self._network_view,
            hops=self._hops,
            free=residual[:first_link].reshape(network.capacity.shape) / network.scales[:-1],
            free_bandwidth=residual[first_link:] / network.scales[-1],
            running=state.slices.active_counts.copy(),
            time=state.now / state.config.ticks_per_unit,
        )

    def _build_request(self, request: int) -> PlacementRequest:
        state, config, scales = self._state, self._state.config, self._network.scales
        batch, workspace, graphs = state.batch, state.workspace, state.batch.graphs
        groups = slice(workspace.first_group, workspace.first_group + workspace.group_count)
        links = slice(workspace.first_link, workspace.first_link + workspace.link_count)
        candidates = np.zeros((workspace.group_count, state.substrate.node_count), bool)
        (profit, is_known), limits = _inspect_request(state, request, candidates), graphs.max_latency[links]
        return PlacementRequest(
            slice_class=self._class_names[batch.slice_class[request]],
            demand=graphs.demand[groups] / scales[:-1],
            candidates=candidates,
            links=graphs.ends[links].copy(),
            bandwidth=graphs.bandwidth[links] / scales[-1],
            max_latency=np.where(limits == NO_LATENCY_LIMIT, np.inf, limits / LATENCY_SCALE),
            site=None if workspace.site == NO_SITE else workspace.site,
            profit=profit,
            duration=batch.duration.item(request) / config.ticks_per_unit if is_known else None,
            start=(state.schedule.start if state.has_schedule else state.now) / config.ticks_per_unit,
        )

    def _parse_hosts(self, result: Iterable[int | str]) -> IntVector:
        """Convert the placer's return value to a node index for each group, or raise InputError."""
        group_count, node_count = self._state.workspace.group_count, len(self._network.nodes)
        with suppress(TypeError):
            get_index = self._network.get_node_index
            hosts = [get_index(node) if isinstance(node, str) else operator.index(node) for node in result]
            is_ordered = not isinstance(result, dict | set | str)
            if is_ordered and len(hosts) == group_count and all(host in range(node_count) for host in hosts):
                return np.array(hosts, np.int64)
        raise InputError(
            f"the placer {self._placer} returned {result!r:.80}; return None, or a list of one node for "
            f"each of the request's {group_count} groups, by its id or its index from 0 to {node_count - 1}"
        )


def _create_read_only_view(array: Any) -> Any:
    view = array.view()
    view.flags.writeable = False
    return view


def _create_network_view(network: Network) -> Network:
    """Return a network through which a placer cannot modify the scenario's."""
    values = {field.name: getattr(network, field.name) for field in fields(network)}
    views = {
        key: _create_read_only_view(item) for key, item in values.items() if isinstance(item, np.ndarray)
    }
    return replace(network, **views, node_index=dict(network.node_index))


@jit_entry_point
def _inspect_request(state: EngineState, request: int, candidates: BoolMatrix) -> tuple[float, bool]:
    """Fill `candidates` (group x node) with `can_host`. Return the expected profit, and if the duration is known."""
    workspace = state.workspace
    reset_node_mapping(workspace)
    for group in range(workspace.group_count):
        for member in get_candidate_range(workspace, group):
            node = workspace.substrate.members[member]
            candidates[group, node] = can_host(workspace, group, node)
    duration = get_expected_duration(
        state.config, state.batch, request, state.now, state.config.mean_duration
    )
    is_known = is_duration_known(state.config, state.batch, request, state.now)
    return compute_min_cost_profit(state.batch, request, duration), is_known


@jit_entry_point
def _place_on_hosts(workspace: PlacementWorkspace, hosts: IntVector) -> int:
    reset_node_mapping(workspace)
    for group, node in enumerate(hosts):
        if not can_host(workspace, group, node):
            return CAPACITY
        assign_node(workspace, group, node)
    return route_all_links(workspace)
