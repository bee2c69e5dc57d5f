"""Progress reports from long computations. Each report is also the point at which Ctrl-C cancels the work."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

type ProgressCallback = Callable[[float | None], None]
_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def report_progress(fraction: float | None = None) -> None:
    """Pass the completed `fraction`, if known, to this thread's callback, which may raise to cancel the work."""
    if callback := _callback.get():
        callback(fraction)


@contextmanager
def use_progress_callback(callback: ProgressCallback) -> Iterator[None]:
    with _callback.set(callback):
        yield


def use_progress_range(start: float | None, stop: float = 1) -> AbstractContextManager[None]:
    """Map the block's progress to the range from `start` to `stop`; if `start` is None, report it as unknown."""
    outer = _callback.get() or (lambda _: None)
    return use_progress_callback(
        lambda fraction: outer(
            None if fraction is None or start is None else start + (stop - start) * fraction
        )
    )
