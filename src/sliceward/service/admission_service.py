"""Runs the use cases in transactions, and the events that are due between them.

The ledger is the source of truth. Memory is ahead of it only within a transaction, and is reloaded if that fails.
"""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

from sliceward.errors import InputError
from sliceward.scenario import Scenario
from sliceward.service.clock import Clock
from sliceward.service.context import ServiceContext
from sliceward.service.policy_provider import StaticPolicyProvider
from sliceward.service.problems import ProblemError
from sliceward.service.recovery import load_context, shift_times
from sliceward.service.request import SliceRequest
from sliceward.service.storage.repository import SliceRepository
from sliceward.service.storage.totals import write_totals
from sliceward.service.timekeeping import ServiceClock, TimeSource
from sliceward.service.use_cases import outages, slices

type Operation = SliceRequest | Callable[[ServiceContext], Any]


class AdmissionService:
    def __init__(
        self,
        scenario: Scenario,
        policy_provider: StaticPolicyProvider,
        repository: SliceRepository,
        clock: TimeSource | Clock | None = None,
    ) -> None:
        self.scenario, self.policy_provider, self.repository = scenario, policy_provider, repository
        source = TimeSource.from_simulated_clock(clock) if callable(clock) else clock
        self.clock, self._is_synchronized = ServiceClock(source or TimeSource()), False
        self.execute_batch([])
        self._context.adapter.engine.compile_kernels(policy_provider.get_policy())  # and not in a call

    def execute_batch(self, operations: Sequence[Operation]) -> list[Any]:
        """Execute `operations` in order, at one instant and in one transaction.

        Return each one's result, or its InputError or ProblemError. A SliceRequest's result is its SliceRecord.
        """
        was_synchronized, self._is_synchronized = self._is_synchronized, False
        results: list[Any] = []
        with self.repository.open_transaction():
            if not was_synchronized:
                self._load_context()
            self._process_due_events()
            if step := self.clock.check_skew():
                shift_times(self._context, step)
                self._save_totals()
                self._load_context()
                self._process_due_events()
            for are_requests, group in groupby(operations, lambda item: isinstance(item, SliceRequest)):
                items: list[Any] = list(group)
                if are_requests:
                    results += slices.submit_requests(self._context, items)
                else:
                    results += map(self._try_operation, items)
            self.policy_provider.save_state(self.repository)
            is_clock_stale = self._context.totals.clock != self.clock.state
            if self.repository.has_changes() or (is_clock_stale and self.repository.get_last_number()):
                self._save_totals()
        self._is_synchronized = True
        return results

    def _load_context(self) -> None:
        self._context = load_context(self.scenario, self.policy_provider, self.repository, self.clock)

    def _save_totals(self) -> None:
        self._context.totals.clock = self.clock.state
        write_totals(self.repository, self._context.totals)

    def _process_due_events(self) -> None:
        """Advance to the current service time. At one instant, slices end and start, then outages, then a window."""
        context = self._context
        now = max(self.clock.read_time(), context.now)
        window_end = context.decision_time if context.pending else math.inf
        if window_end <= now:
            outages.advance_through_outages(context, window_end)
            slices.decide_window(context)
        outages.advance_through_outages(context, now)

    def _try_operation(self, operation: Callable[[ServiceContext], Any]) -> Any:
        """Return the result of `operation`, or the client error that it raises."""
        try:
            return operation(self._context)
        except (InputError, ProblemError) as error:
            return error
