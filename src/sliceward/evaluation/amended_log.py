"""The decision log of a run in which slices are moved or ended early, which each slice's own line shows.

That is known only later. So the lines and the changes go to temporary files, and a second pass merges them.
"""

import errno
import json
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, TextIO

from sliceward.engine.engine import Engine
from sliceward.engine.schedule.changes import NO_CAUSE, ChangeType, SliceChange
from sliceward.evaluation.decision_log import describe_usage, write_decisions
from sliceward.scenario.requests import build_trace_requests, get_graph_indices

type JsonObject = dict[str, Any]


@contextmanager
def open_decision_log(file: TextIO | None, engine: Engine) -> Iterator[Callable[[int], None]]:
    """Yield a function that logs the engine's batch, given the number of requests that were logged before it."""
    engine.state.placement_log.is_enabled = file is not None
    if file is None:
        yield lambda _: None
    elif not engine.scenario.has_early_ends:
        yield partial(write_decisions, file, engine)
    else:
        # A database without a name is a temporary file, with a page cache of a few megabytes.
        with (
            tempfile.TemporaryFile("w+", encoding="utf-8") as lines,
            closing(sqlite3.connect("")) as database,
        ):
            try:
                log = _AmendedLog(engine, lines, database)
                yield log.write_batch
                log.merge_into(file)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_FULL:
                    raise
                raise OSError(errno.ENOSPC, "the temporary directory is full") from None


class _AmendedLog:
    def __init__(self, engine: Engine, lines: TextIO, database: sqlite3.Connection) -> None:
        self._engine, self._lines, self._database = engine, lines, database
        self._first_number = engine.state.batch.offset + len(engine.state.batch.arrival)
        self._class_names = list(engine.scenario.classes)
        engine.state.schedule.changes.is_enabled = True
        database.execute("CREATE TABLE changes (request_number INTEGER, change TEXT)")

    def write_batch(self, first_id: int) -> None:
        write_decisions(self._lines, self._engine, first_id)
        self._store_changes()

    def merge_into(self, file: TextIO) -> None:
        """Write the scored requests' lines, and then one for each earlier slice that has changed since."""
        self._store_changes()
        self._lines.seek(0)
        next_number = self._first_number
        for number, changes in self._load_changes(is_scored=True):
            file.writelines(self._lines.readline() for _ in range(number - next_number))
            file.write(_amend_line(json.loads(self._lines.readline()), changes))
            next_number = number + 1
        file.writelines(self._lines)
        for number, changes in self._load_changes(is_scored=False):
            line = {"id": self._get_request_id(number), "scored": False, "accepted": True, "profit": 0.0}
            file.write(_amend_line(line, changes))

    def _store_changes(self) -> None:
        changes = self._engine.pop_changes()
        rows = ((change.request_number, json.dumps(self._describe_change(change))) for change in changes)
        self._database.executemany("INSERT INTO changes VALUES (?, ?)", rows)

    def _load_changes(self, is_scored: bool) -> Iterator[tuple[int, Iterator[JsonObject]]]:
        """Yield each request number in ascending order, with its changes in order of time."""
        query = "SELECT * FROM changes WHERE (request_number >= ?) = ? ORDER BY request_number, rowid"
        rows = self._database.execute(query, (self._first_number, is_scored))
        for number, group in groupby(rows, itemgetter(0)):
            yield number, (json.loads(text) for _, text in group)

    def _describe_change(self, change: SliceChange) -> JsonObject:
        scenario, time = self._engine.scenario, change.time / self._engine.state.config.ticks_per_unit
        entry: JsonObject = {"class": self._class_names[change.slice_class], "profit": change.profit_change}
        if change.change_type != ChangeType.MOVED:
            cause = {} if change.cause == NO_CAUSE else {"preempted_by": self._get_request_id(change.cause)}
            return entry | {"end": time, "end_reason": change.change_type.name.lower()} | cause
        graph, table, index = change.slice_class, scenario.graph_table, change.slice_class
        if trace := scenario.trace:
            row = slice(change.request_number, change.request_number + 1)
            graph, request = (
                get_graph_indices(scenario, trace, row)[0],
                build_trace_requests(scenario, trace, row),
            )
            table, index = request.graphs, request.graph[0]
        allocations = [(element, resource_index) for element, resource_index, _ in change.allocations]
        usage = describe_usage(scenario.graphs[graph], scenario.network, allocations, table, index)
        return entry | {"move": {"time": time} | usage}

    def _get_request_id(self, number: int) -> str:
        trace = self._engine.scenario.trace
        return trace.list_request_ids(number, number + 1)[0] if trace else str(number - self._first_number)


def _amend_line(line: JsonObject, changes: Iterable[JsonObject]) -> str:
    for change in changes:
        line["profit"] += change.pop("profit")
        if move := change.pop("move", None):
            line.setdefault("moves", []).append(move)
        line |= change
    return json.dumps(line) + "\n"
