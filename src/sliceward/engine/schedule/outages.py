"""Outages: what one does to an engine, and when those of a simulation occur."""

import heapq
import math

import numpy as np

from sliceward.arrays import IntVector
from sliceward.engine.batch import GraphArrays, build_graph_arrays, get_batch_requests
from sliceward.engine.buffers import grow_buffers
from sliceward.engine.placement.workspace import resize_workspace
from sliceward.engine.resources.slice_table import NO_HANDLE
from sliceward.engine.resources.step_trees import grow_timeline
from sliceward.engine.schedule.relocation import add_outage, find_touched_rows, move_rows
from sliceward.engine.state import EngineState
from sliceward.progress import report_progress
from sliceward.scenario import Scenario
from sliceward.scenario.graphs import GraphTable
from sliceward.scenario.outages import Outage, list_node_resources
from sliceward.scenario.schema import FailureProcess


def book_outage(state: EngineState, outage: Outage, sign: int = 1) -> None:
    """Keep placements out of `outage`, or with a `sign` of -1, allow them again."""
    grow_timeline(state.schedule.timeline, len(outage.resource_indices))
    add_outage(state, outage.resource_indices, float(outage.start), float(outage.end), sign)


def list_touched_rows(state: EngineState, outage: Outage) -> IntVector:
    """Return the slices that `outage` touches, by descending priority and then by arrival."""
    start = max(outage.start, state.schedule.timeline.time)
    if start >= outage.end:
        return np.zeros(0, np.int64)
    is_down, rows = np.zeros(len(state.substrate.capacity), bool), np.empty(state.slices.count, np.int64)
    is_down[outage.resource_indices] = True
    rows = rows[: find_touched_rows(state, is_down, float(start), float(outage.end), rows)]
    ranks = state.config.priority_rank[state.slices.rows["slice_class"][rows]]
    return rows[np.lexsort((state.schedule.bookings["request_number"][rows], -ranks))]


def move_slices(state: EngineState, rows: IntVector, graphs: GraphArrays, graph_indices: IntVector) -> None:
    """Place the slices of `rows` anew, in that order, and end those that do not fit."""
    own_graphs, position = state.workspace.graphs, -1
    if own_graphs is not graphs:
        resize_workspace(state.workspace, graphs)
    while position < len(rows):
        grow_buffers(state, graphs.max_allocation_count)
        position = move_rows(state, rows, graph_indices, position)
    if own_graphs is not graphs:
        resize_workspace(state.workspace, own_graphs)


class OutageSimulator:
    """Starts a scenario's outages and random failures on time, and keeps the graphs that moving slices needs."""

    def __init__(self, scenario: Scenario, state: EngineState) -> None:
        self._scenario, self._state = scenario, state
        self._tables = np.empty(0, object)  # by row: the graph table of the slice's batch
        self._pushed_count = 0  # breaks ties, so that outages of equal times start in the file's order
        self._pending: list[tuple[float, int, Outage, FailureProcess | None]] = []
        for outage in scenario.outages:
            if outage.is_planned:
                book_outage(state, outage)
            elif outage.end > state.now:
                self._push_outage(outage._replace(start=max(outage.start, state.now)), None)

    def start_failures(self, rng: np.random.Generator) -> None:
        """From now on, let each node and link alternate between service and repair."""
        network, spec, self._rng = self._scenario.network, self._scenario.spec.network, rng
        if spec and spec.failures.nodes:
            for node in range(len(network.nodes)):
                self._draw_failure(list_node_resources(network, node), spec.failures.nodes, self._state.now)
        if spec and spec.failures.links:
            for index in network.capacity.size + np.arange(len(network.links))[:, None]:
                self._draw_failure(index, spec.failures.links, self._state.now)

    def stop_failures(self) -> float:
        """Keep only the scenario's own outages. Return the start of the last, or else the present."""
        self._pending = sorted(entry for entry in self._pending if entry[3] is None)
        self._update_next_time()
        return self._pending[-1][0] if self._pending else self._state.now

    def keep_batch_graphs(self) -> None:
        """Call this before the next batch replaces the current one."""
        state = self._state
        if len(state.batch.arrival):
            self._tables = np.append(self._tables, [None] * (len(state.slices.rows) - len(self._tables)))
            is_new = state.schedule.bookings["request_number"] >= state.batch.offset
            self._tables[is_new] = get_batch_requests(state.batch).graphs
            self._tables[state.slices.rows["handle"] == NO_HANDLE] = None

    def start_due_outage(self) -> None:
        """Start the next outage, if the engine has stopped for it."""
        state = self._state
        if state.schedule.next_outage_time > state.schedule.timeline.time:
            return
        *_, outage, process = heapq.heappop(self._pending)
        self._update_next_time()
        if process:
            self._draw_failure(outage.resource_indices, process, outage.end)
        book_outage(state, outage)
        if len(rows := list_touched_rows(state, outage)):
            move_slices(state, rows, *self._collect_graphs(rows))
        report_progress()

    def _collect_graphs(self, rows: IntVector) -> tuple[GraphArrays, IntVector]:
        """Return a table with the graphs of `rows`, and each row's index in it."""
        batch, bookings = self._state.batch, self._state.schedule.bookings[rows]
        current, indices = get_batch_requests(batch).graphs, np.ascontiguousarray(bookings["graph"])
        tables, is_old = np.full(len(rows), current, object), bookings["request_number"] < batch.offset
        tables[is_old] = self._tables[rows[is_old]]
        if set(tables.tolist()) == {current}:
            return batch.graphs, indices
        positions: dict[GraphTable, list[int]] = {}
        for position, table in enumerate(tables.tolist()):
            positions.setdefault(table, []).append(position)
        table = GraphTable.concatenate_tables([t.select_graphs(indices[p]) for t, p in positions.items()])
        order = np.argsort(np.concatenate(list(positions.values())))
        return build_graph_arrays(table, self._scenario.network), order

    def _draw_failure(self, indices: IntVector, process: FailureProcess, repair_time: float) -> None:
        means = np.array([process.mean_time_between, process.mean_time_to_repair])
        start, end = repair_time + self._rng.exponential(means * self._state.config.ticks_per_unit).cumsum()
        self._push_outage(Outage(indices, start, end), process)

    def _push_outage(self, outage: Outage, process: FailureProcess | None) -> None:
        heapq.heappush(self._pending, (outage.start, self._pushed_count, outage, process))
        self._pushed_count += 1
        self._update_next_time()

    def _update_next_time(self) -> None:
        self._state.schedule.next_outage_time = self._pending[0][0] if self._pending else math.inf
