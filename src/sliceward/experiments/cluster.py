"""Task execution on a Dask cluster. Each task carries its inputs, so workers need no shared file system."""

import logging
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

lazy import distributed

from sliceward.errors import InputError
from sliceward.experiments.fingerprint import compute_code_version
from sliceward.scenario import Scenario

_CONNECT_TIMEOUT_SECONDS = 15


class DaskCluster:
    def __init__(self, address: str) -> None:
        if not address.strip():  # Dask would start a local cluster
            raise InputError("--scheduler is empty; give an address such as tcp://127.0.0.1:8786")
        try:
            self._client = distributed.Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
        except ImportError:
            advice = 'in the checkout, run: pip install ".[cluster]"'
            raise InputError(f"--scheduler needs the cluster extra; {advice}") from None
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"no Dask scheduler answers at {address!r} ({error})") from None
        self._address, self._executor = address, self._client.get_executor(pure=False)
        self._uploads: WeakKeyDictionary[Scenario, Any] = WeakKeyDictionary()
        if not self.thread_count:
            logging.getLogger(__name__).warning("The scheduler has no workers yet; waiting for some.")

    @property
    def thread_count(self) -> int:
        """The current total over all workers, which may join or leave at any time."""
        with self._require_connection():
            return int(sum(self._client.nthreads().values()))

    def submit_task(self, task: Callable[[], Any]) -> Future[Any]:
        task = task if isinstance(task, partial) else partial(task)
        function, version = partial(task.func, **task.keywords), compute_code_version()
        with self._require_connection():
            arguments = map(self._upload_if_scenario, task.args)
            future: Future[Any] = self._executor.submit(_run_on_worker, version, function, *arguments)
        return future

    def get_result(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except distributed.KilledWorker:
            raise InputError(
                "every Dask worker that ran one of the tasks died; check the workers' logs and memory limit"
            ) from None

    def build_connection_error(self) -> InputError:
        return InputError(
            f"lost the connection to the Dask scheduler at {self._address!r}; restart it and retry"
        )

    def close(self) -> None:
        # Closing a client that is reconnecting makes Dask log the traceback of the cancelled attempt.
        logger = logging.getLogger("distributed.client")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            self._client.close()
        finally:
            logger.disabled = was_disabled

    @contextmanager
    def _require_connection(self) -> Iterator[None]:
        if self._client.status != "running":
            raise self.build_connection_error()
        try:
            yield
        except Exception as error:
            # A disconnected client raises errors of many types, including AttributeError.
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise self.build_connection_error() from None
            raise

    def _upload_if_scenario(self, argument: Any) -> Any:
        """Send each scenario once, as a task's result: unlike scattered data, Dask recomputes it if it is lost."""
        if not isinstance(argument, Scenario):
            return argument
        if argument not in self._uploads:
            self._uploads[argument] = self._client.submit(pickle.loads, pickle.dumps(argument), pure=False)
        return self._uploads[argument]


def _run_on_worker(version: str, function: Callable[..., Any], *arguments: Any) -> Any:
    if version != compute_code_version():
        raise InputError(
            "a worker has another version of sliceward, NumPy, SciPy, Numba, JAX or Optax; install the same on all"
        )
    return function(*arguments)
