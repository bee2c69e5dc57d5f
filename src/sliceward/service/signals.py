"""Termination signals, deferred until the cleanup of the enclosed block has run."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """On SIGTERM or SIGHUP, unwind the block as SIGINT does, and then terminate by SIGTERM.

    The default action skips all cleanup. uvicorn, too, ends its graceful shutdown by raising the signal again.
    """
    is_terminating = False

    def handle_signal(signal_number: int, frame: FrameType | None) -> None:
        nonlocal is_terminating
        if not is_terminating:  # a repeated signal must not interrupt the cleanup
            is_terminating = True
            raise SystemExit

    previous_handlers = {signal.SIGTERM: signal.signal(signal.SIGTERM, handle_signal)}
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # nohup ignores it
        previous_handlers[signal.SIGHUP] = signal.signal(
            signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM)
        )
    try:
        yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
        if is_terminating:
            signal.raise_signal(signal.SIGTERM)
