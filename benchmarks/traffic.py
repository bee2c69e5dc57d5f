"""A service subprocess, and an HTTP load generator for it."""

import asyncio
import json
import os
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from uuid import uuid4

import uvloop

CONNECTION_COUNT = 32
TOKEN = uuid4().hex
COMMON_HEADERS = f"HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"


class ServiceProcess(NamedTuple):
    port: int
    pid: int


class LoadResult(NamedTuple):
    rate: float
    latencies: list[float]
    statuses: Counter[int]


class LoadClient(asyncio.Protocol):
    """A closed-loop client with one request in flight until `deadline`.

    A full HTTP client would be slower than the server.
    """

    def __init__(self, build_request: Callable[[], bytes], deadline: float, load: LoadResult) -> None:
        self.build_request, self.deadline, self.load = build_request, deadline, load
        self.closed = asyncio.Event()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.send_request()

    def send_request(self) -> None:
        self.received, self.send_time = b"", time.perf_counter()
        self.transport.write(self.build_request())

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, _, body = self.received.partition(b"\r\n\r\n")
        if body and len(body) == int(head.partition(b"content-length:")[2].split()[0]):
            self.load.latencies.append(time.perf_counter() - self.send_time)
            self.load.statuses[int(head.split()[1])] += 1
            self.send_request() if self.send_time < self.deadline else self.transport.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.closed.set()


async def generate_load(port: int, build_request: Callable[[], bytes], seconds: float) -> LoadResult:
    load, start_time, loop = LoadResult(0, [], Counter()), time.perf_counter(), asyncio.get_running_loop()
    clients = [LoadClient(build_request, start_time + seconds, load) for _ in range(CONNECTION_COUNT)]
    for client in clients:
        await loop.create_connection(lambda client=client: client, "127.0.0.1", port)
    for client in clients:
        await client.closed.wait()
    return load._replace(rate=len(load.latencies) / (time.perf_counter() - start_time))


def measure_resident_megabytes(service: ServiceProcess) -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(service.pid)])) / 2**10


def build_health_request() -> bytes:
    return f"GET /healthz {COMMON_HEADERS}\r\n".encode()


def create_request_factory(
    templates: list[dict[str, object]], path: str = "slices", **fields: object
) -> Callable[[], bytes]:
    """Return a function that builds POST requests, cycling through `templates` with a new id each time."""
    counter = count()

    def build_request() -> bytes:
        body = json.dumps({"id": os.urandom(16).hex(), **templates[next(counter) % len(templates)], **fields})
        return f"POST /v1/{path} {COMMON_HEADERS}Content-Length: {len(body)}\r\n\r\n{body}".encode()

    return build_request


@contextmanager
def run_service(ledger_path: Path, *arguments: str) -> Iterator[ServiceProcess]:
    command = [sys.executable, "-m", "sliceward", "serve", *arguments, f"--db={ledger_path}", "--port=0"]
    environment = os.environ | {"SLICEWARD_TOKEN": TOKEN}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            service = ServiceProcess(urlsplit(process.stdout.readline().split()[-1]).port, process.pid)
            uvloop.run(generate_load(service.port, build_health_request, 0))
            yield service
        finally:
            process.terminate()
