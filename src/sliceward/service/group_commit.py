"""Group commit: all operations that are waiting share one transaction and one sync."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, Concatenate

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from sliceward.service.admission_service import AdmissionService, Operation
from sliceward.service.clock import SECOND
from sliceward.service.context import ServiceContext
from sliceward.service.problems import ProblemError, ProblemType

_IDLE_TIMEOUT_SECONDS = 1.0  # after this, an empty batch decides due windows and expires slices
_MAX_INLINE_SECONDS = 0.05  # after a slower batch, the next runs in a thread
_TARGET_BATCH_SIZE = 256  # a larger batch saves no more time per operation
_COMMIT_BUCKETS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # seconds
_log = logging.getLogger("sliceward")


class GroupCommitQueue:
    """Reads are queued too, so that no response shows uncommitted data."""

    def __init__(self, service: AdmissionService) -> None:
        self._service, self._is_storage_failing = service, False
        self._queue: list[tuple[Operation, asyncio.Future[Any]]] = []
        self.registry = registry = CollectorRegistry()
        self._failures = Counter("sliceward_failed_commits", "Transactions that failed.", registry=registry)
        skew_help = "The wall clock minus the ledger's time, if the skew persists."
        skew = Gauge("sliceward_clock_skew_seconds", skew_help, registry=registry)
        skew.set_function(lambda: service.clock.state.skew / SECOND)
        commit_help = "Time to decide and store a group of calls."
        self._commit_histogram = Histogram(
            "sliceward_commit_seconds", commit_help, buckets=_COMMIT_BUCKETS, registry=registry
        )

    @asynccontextmanager
    async def run_worker(self) -> AsyncIterator[None]:
        self._wakeup_event = asyncio.Event()
        with ThreadPoolExecutor(1, "ledger") as self._executor:
            worker_task = asyncio.create_task(self._process_batches())
            try:
                yield
            finally:
                worker_task.cancel()

    def submit_operation(self, operation: Operation) -> asyncio.Future[Any]:
        """Return a future that is resolved once the operation's transaction has committed or failed."""
        future = asyncio.get_running_loop().create_future()
        self._queue.append((operation, future))
        self._wakeup_event.set()
        return future

    def submit_call[**P, T](
        self, use_case: Callable[Concatenate[ServiceContext, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> asyncio.Future[T]:
        return self.submit_operation(lambda context: use_case(context, *args, **kwargs))

    async def _process_batches(self) -> None:
        """A thread costs a third of the throughput, so it gets only the batches that might block /healthz."""
        loop, was_fast = asyncio.get_running_loop(), True
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_TIMEOUT_SECONDS):
                    await self._wakeup_event.wait()
            await self._wait_for_batch()
            self._wakeup_event.clear()
            batch, self._queue = self._queue, []
            operations, start_time = [operation for operation, _ in batch], time.monotonic()
            if was_fast and not self._service.policy_provider.can_block:
                results = self._execute_batch(operations)
            else:
                results = await loop.run_in_executor(self._executor, self._execute_batch, operations)
            was_fast = time.monotonic() - start_time < _MAX_INLINE_SECONDS
            for (_, future), result in zip(batch, results, strict=True):
                if not future.cancelled():
                    (future.set_exception if isinstance(result, Exception) else future.set_result)(result)

    async def _wait_for_batch(self) -> None:
        """Yield to the event loop for as long as that adds operations to the queue."""
        queue_length = 0
        while queue_length < len(self._queue) < _TARGET_BATCH_SIZE:
            queue_length = len(self._queue)
            await asyncio.sleep(0)

    def _execute_batch(self, operations: list[Operation]) -> list[Any]:
        try:
            with self._commit_histogram.time():
                results = self._service.execute_batch(operations)
        except Exception as error:
            self._failures.inc()
            create_error = self._report_failure(error)
            return [create_error() for _ in operations]
        self._is_storage_failing &= not self._service.repository.has_changes()
        return results

    def _report_failure(self, error: Exception) -> Callable[[], ProblemError]:
        """Log `error`, and return a factory of the error that each operation of the batch gets."""
        repository = self._service.repository
        if not isinstance(error, repository.error_type):
            _log.error("A batch of operations failed, and was rolled back.", exc_info=error)
            return partial(ProblemError, ProblemType.INTERNAL, "The call was undone; see the service's log.")
        if not self._is_storage_failing:
            _log.error("%s: %s. Calls get 503 until it can be written.", repository.location, error)
        self._is_storage_failing, detail = True, f"{error}. Send the same call again later."
        return partial(ProblemError, ProblemType.LEDGER_FAILED, detail, {"Retry-After": "1"})
