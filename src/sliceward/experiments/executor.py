"""Task execution on a cluster, or in threads, which run in parallel because kernels release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from threading import Event, Semaphore
from typing import Any, Self

from sliceward.experiments.cluster import DaskCluster
from sliceward.progress import use_progress_callback
from sliceward.scenario.spec import Count, Spec

type Task = Callable[[], Any]
type ProgressFunction = Callable[[float], None]
_QUEUED_TASKS_PER_THREAD = 3  # enough to keep every thread busy, with few tasks in memory
_POLL_SECONDS = 0.1


def scale_progress(progress: ProgressFunction | None, start: float, stop: float) -> ProgressFunction | None:
    """Return the callback of a stage that takes the part of `progress` from `start` to `stop`."""
    return progress and (lambda fraction: progress(start + (stop - start) * fraction))


@dataclass(frozen=True)
class LocalTask:
    """A task that is never sent to a cluster. Those with `is_serial` run in one thread, in submission order."""

    task: Task
    is_serial: bool = False

    def __call__(self) -> Any:
        return self.task()


class _ExecutorOptions(Spec):
    workers: Count | None


class Executor:
    """Exiting its `with` block, as on an error or Ctrl-C, cancels each task at its next progress report."""

    def __init__(self, workers: int | None = None, scheduler: str | None = None) -> None:
        workers = _ExecutorOptions.parse_table({"workers": workers}).workers
        self._worker_count = workers or os.process_cpu_count() or 1
        self._cluster = None if scheduler is None else DaskCluster(scheduler)
        self._thread_pool, self._serial_pool = ThreadPoolExecutor(self._worker_count), ThreadPoolExecutor(1)
        self._cpu_semaphore, self._stop_event = Semaphore(self._worker_count), Event()
        self.task_progress: dict[Any, float] = {}  # the completed fraction of each running local task

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_event.set()
        for pool in (self._thread_pool, self._serial_pool):
            pool.shutdown(wait=False, cancel_futures=True)
        if self._cluster:
            self._cluster.close()

    def iterate_completed[Key](
        self, tasks: Iterable[tuple[Key, Task]], on_poll: Callable[[], None]
    ) -> Iterator[tuple[Key, Future[Any]]]:
        """Yield each key and future on completion, consuming `tasks` lazily. Call `on_poll` after each wait."""
        unsubmitted, pending = iter(tasks), dict[Future[Any], Key]()
        while True:
            thread_count = max(self._worker_count, self._cluster.thread_count if self._cluster else 0)
            free_count = max(_QUEUED_TASKS_PER_THREAD * thread_count - len(pending), 0)
            pending |= {self._submit_task(key, task): key for key, task in islice(unsubmitted, free_count)}
            if not pending:
                return
            for future in wait(pending, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED).done:
                if self._cluster and future.cancelled():  # Dask cancels all tasks when it loses the scheduler
                    raise self._cluster.build_connection_error()
                key = pending.pop(future)
                self.task_progress.pop(key, None)
                yield key, future
            on_poll()

    def run_tasks[Key](self, tasks: Mapping[Key, Task], progress: ProgressFunction | None) -> dict[Key, Any]:
        """Return every task's result by key, or raise the first error."""
        results: dict[Key, Any] = {}

        def update_progress() -> None:
            if progress:
                progress((len(results) + sum(self.task_progress.copy().values())) / len(tasks))

        if progress and not tasks:
            progress(1.0)
        for key, future in self.iterate_completed(tasks.items(), update_progress):
            results[key] = self._cluster.get_result(future) if self._cluster else future.result()
        return results

    def _submit_task(self, key: Any, task: Task) -> Future[Any]:
        if self._cluster and not isinstance(task, LocalTask):
            return self._cluster.submit_task(task)
        pool = self._serial_pool if isinstance(task, LocalTask) and task.is_serial else self._thread_pool
        return pool.submit(self._run_local_task, key, task)

    def _run_local_task(self, key: Any, task: Task) -> Any:
        def record_progress(fraction: float | None) -> None:
            if self._stop_event.is_set():
                raise CancelledError
            if fraction is not None:
                self.task_progress[key] = fraction

        with self._cpu_semaphore, use_progress_callback(record_progress):
            record_progress(0.0)
            return task()
