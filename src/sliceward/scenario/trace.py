"""A validated request log, sorted by arrival."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from enum import IntEnum
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sliceward.arrays import BoolVector, FloatVector, IntVector
from sliceward.scenario.graphs import RequestGraph

NO_SITE = -1
EXPORT_UNIT_COLUMN = "sliceward_time_unit"  # identifies a file as the service's export


class RequestStatus(IntEnum):
    """The outcome that the log records for a request."""

    ENDED = 0
    ACTIVE = 1
    REJECTED = 2


@dataclass(frozen=True, eq=False)
class PackedIds:
    """A log's ids in file order, in one buffer: millions of `str` objects would dominate memory use."""

    lines: bytes  # a CSV file of one column

    def __getitem__(self, row: int) -> str:
        start = self._line_ends[row - 1] + 1 if row else 0
        field = self.lines[start : self._line_ends[row]].decode()
        return (field[1:-1].replace('""', '"') if field.startswith('"') else field).strip()

    @cached_property
    def _line_ends(self) -> IntVector:
        """The offsets of the newlines outside quotes."""
        text = np.frombuffer(self.lines, np.uint8)
        newlines, quotes = np.flatnonzero(text == ord("\n")), np.flatnonzero(text == ord('"'))
        return np.asarray(newlines[np.searchsorted(quotes, newlines) % 2 == 0])


@dataclass(frozen=True, eq=False)
class Trace:
    """One entry per request in every array. An optional column that the log lacks is None.

    Times are integer tick counts, so that an end and an arrival that are equal in the file compare equal.
    """

    ticks_per_unit: Fraction  # ticks per `time_unit` of the scenario
    arrival: FloatVector
    duration: FloatVector
    slice_class: IntVector
    training_count: int  # the number of leading requests that are used for training
    file_row: IntVector  # the zero-based row index in the file, which is also the default id
    ids: PackedIds | None
    site: IntVector | None
    status: NDArray[np.int8] | None
    fee: FloatVector | None  # in `fee`, `price`, `scale` and `demand`, NaN selects the class's value
    price: FloatVector | None
    scale: FloatVector | None
    demand: Mapping[str, FloatVector]  # by resource
    custom_graphs: tuple[RequestGraph, ...]
    custom_graph_index: IntVector | None  # an index into `custom_graphs`, or -1 for the class's graph
    _: KW_ONLY
    start: FloatVector | None = None  # `arrival` unless the row is a reservation; None if no row is one
    is_duration_known: BoolVector | None = None  # by row, in place of `admission.duration_known`
    has_timestamps: bool = False  # whether time 0 is the Unix epoch
    is_export: bool = False  # whether the service wrote it

    def __len__(self) -> int:
        return len(self.arrival)

    def get_starts(self) -> FloatVector:
        """Return the requested start times, which for an immediate request is its arrival."""
        return self.arrival if self.start is None else self.start

    def find_known_durations(self, default: bool) -> BoolVector:
        """Return whether each row's duration is known at its decision. `default` is `admission.duration_known`."""
        is_stated = default if self.is_duration_known is None else self.is_duration_known
        return (self.get_starts() > self.arrival) | is_stated

    @cached_property
    def carried_over_count(self) -> int:
        """The number of leading rows that were already active or reserved when the log began, at time 0.

        They are a biased sample (left truncation): earlier requests that had ended are missing. If a row
        ended before 0, or none arrives later, 0 is not the start of the log and the count is 0.
        """
        count = int(np.searchsorted(self.arrival, 0))
        is_truncated = count < len(self) and (self.get_starts()[:count] + self.duration[:count] >= 0).all()
        return count if is_truncated else 0

    def select_first_rows(self, count: int) -> Trace:
        return self.select_rows(slice(count))

    def select_rows(self, rows: slice) -> Trace:
        """Return a trace of `rows`, with `training_count` unchanged."""
        columns: dict[str, Any] = {
            name: column[rows] for name, column in vars(self).items() if isinstance(column, np.ndarray)
        }
        return replace(self, **columns, demand={name: column[rows] for name, column in self.demand.items()})

    def list_request_ids(self, start: int, stop: int) -> list[str]:
        """Return the ids of requests `start:stop`. A missing or empty id is replaced by the file row index."""
        return [(self.ids and self.ids[row]) or str(row) for row in self.file_row[start:stop].tolist()]
