"""A request timeout and a connection limit, so that idle clients cannot exhaust the file descriptors.

uvicorn's keep-alive timeout covers only the time between a response and the next byte, and its
`limit_concurrency` answers 503 to new clients instead of closing idle ones.
"""

import asyncio
import sys
from collections import OrderedDict
from contextlib import suppress
from typing import Any, ClassVar, override
lazy import resource  # not available on Windows

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sliceward.service import limits

_RESERVED_DESCRIPTORS = 64  # for the ledger, the event loop and lazy imports


def reserve_descriptors() -> int:
    """Raise the soft limit on open files if necessary, and return the number of connections that it allows."""
    if sys.platform == "win32":
        return limits.MAX_CONNECTIONS
    required = limits.MAX_CONNECTIONS + _RESERVED_DESCRIPTORS
    soft, hard = (
        required if limit == resource.RLIM_INFINITY else min(limit, required)
        for limit in resource.getrlimit(resource.RLIMIT_NOFILE)
    )
    if soft < hard:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
            soft = hard
    return max(soft - _RESERVED_DESCRIPTORS, soft // 2)


def create_protocol_class(max_connections: int) -> type[asyncio.Protocol]:
    class LimitedProtocol(HttpToolsProtocol):
        # The time of each connection's last response, or else of its opening; oldest first.
        idle_since: ClassVar[OrderedDict[LimitedProtocol, float]] = OrderedDict()

        @override
        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self.idle_since[self] = self.loop.time()
            self._timer = self.loop.call_later(limits.REQUEST_TIMEOUT_SECONDS, self._check_timeout)
            if len(self.idle_since) > max_connections:
                # There is always a match, as this connection has sent nothing yet.
                idle = (c for c in self.idle_since if c._is_awaiting_request() or c._is_write_blocked())
                next(idle)._evict_connection()

        @override
        def connection_lost(self, exc: Exception | None) -> None:
            self.idle_since.pop(self, None)
            self._timer.cancel()
            super().connection_lost(exc)

        @override
        def on_response_complete(self) -> None:
            if self.idle_since.pop(self, None) is not None:
                self.idle_since[self] = self.loop.time()
            super().on_response_complete()

        @override
        def shutdown(self) -> None:
            if self._is_awaiting_request():
                self.transport.close()
            else:
                super().shutdown()

        def _is_awaiting_request(self) -> bool:
            cycle = self.cycle
            return not self.pipeline and (cycle is None or cycle.response_complete or cycle.more_body)

        def _is_write_blocked(self) -> bool:
            return self.transport.get_write_buffer_size() > 0

        def _check_timeout(self) -> None:
            remaining = self.idle_since[self] + limits.REQUEST_TIMEOUT_SECONDS - self.loop.time()
            if remaining <= 0 and self._is_awaiting_request():
                self.transport.close()  # unlike `abort`, this lets a slow client finish reading
            else:
                delay = remaining if remaining > 0 else limits.REQUEST_TIMEOUT_SECONDS
                self._timer = self.loop.call_later(delay, self._check_timeout)

        def _evict_connection(self) -> None:
            del self.idle_since[self]
            self._timer.cancel()
            self.transport.abort()

    return LimitedProtocol
