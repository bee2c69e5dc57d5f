"""Profit by consecutive blocks of a trace's scored part, whose variation gives a batch-means interval.

Reservations are grouped by their starts, since those of one period compete for the same capacity. Grouped by
arrival, a policy that sells the same period later would show a loss in one block and a gain in another.
"""

import numpy as np

from sliceward.arrays import FloatVector
from sliceward.scenario.trace import Trace

_BLOCK_COUNT = 10


class BlockProfits:
    def __init__(self, trace: Trace) -> None:
        self._cuts = np.unique(
            np.linspace(trace.training_count, len(trace), _BLOCK_COUNT + 1).astype(np.int64)
        )
        self._spans = np.diff(trace.arrival[self._cuts.clip(max=len(trace) - 1)]) / float(
            trace.ticks_per_unit
        )
        self._profits, self._next_row = np.zeros(len(self._spans)), trace.training_count
        self._positions = None  # by scored row: the row that it would have if they were sorted by start
        if trace.start is not None:
            order = np.argsort(trace.start[trace.training_count :], kind="stable")
            self._positions = np.argsort(order) + trace.training_count

    def add_profits(self, profits: FloatVector) -> None:
        """Add what was booked at the decisions on the next rows of the scored part."""
        rows, self._next_row = self._next_row + np.arange(len(profits)), self._next_row + len(profits)
        rows = rows if self._positions is None else self._positions[rows - self._cuts[0]]
        self._profits += np.bincount(np.searchsorted(self._cuts, rows, "right"), profits, len(self._cuts))[1:]

    def add_settlements(self, total_profit: float) -> None:
        """Add what the blocks lack of `total_profit` to that of the latest row."""
        self._profits[np.searchsorted(self._cuts, self._next_row) - 1] += total_profit - self._profits.sum()

    def compute_contributions(self) -> dict[str, list[float]]:
        """By metric, each block's part of it. For the rate that is the residual of a ratio estimator."""
        span = self._spans.sum() or np.inf
        residuals = (self._profits - self._profits.sum() * self._spans / span) / span
        return {"profit": self._profits.tolist(), "profit_rate": residuals.tolist()}
