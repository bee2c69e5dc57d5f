"""Idle and half-sent connections, against a server in this process."""

import resource
import socket
from contextlib import ExitStack, contextmanager, suppress
from threading import Thread

import httpx2
import pytest
from fastapi import FastAPI, Request

from sliceward.service import limits
from sliceward.service.http import server
from sliceward.service.http.connections import reserve_descriptors

PARTIAL_REQUESTS = [
    b"",
    b"POST / HTTP/1.1\r\nHost:",
    b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{",
    b"POST / HTTP/1.1\r\nHost: x\r\n\r\nPOST / HT",  # after a complete one
]


@contextmanager
def run_server():
    app = FastAPI()

    @app.post("/")
    async def read_body(request: Request):
        while (await request.receive()).get("more_body"):
            pass

    with server.open_listener("127.0.0.1", 0) as listener:
        http_server = server.create_server(app)
        thread = Thread(target=http_server.run, args=([listener],))
        address = listener.getsockname()
        thread.start()
        try:
            yield address
        finally:
            http_server.should_exit = True
            thread.join()


def open_connections(stack, address, messages):
    connections = [stack.enter_context(socket.create_connection(address, timeout=60)) for _ in messages]
    for connection, message in zip(connections, messages, strict=True):
        connection.sendall(message)
    return connections


def wait_until_closed(connection):
    with suppress(ConnectionResetError):
        while connection.recv(4096):
            pass


def test_an_incomplete_request_times_out(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_TIMEOUT_SECONDS", 0.2)
    with run_server() as address, ExitStack() as stack:
        for connection in open_connections(stack, address, PARTIAL_REQUESTS):
            wait_until_closed(connection)


def test_a_new_connection_evicts_the_longest_idle_one(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_TIMEOUT_SECONDS", 3600)
    monkeypatch.setattr(server, "reserve_descriptors", lambda: 8)
    with run_server() as (host, port), ExitStack() as stack:
        oldest = open_connections(stack, (host, port), PARTIAL_REQUESTS)
        for _ in range(2):
            assert httpx2.post(f"http://{host}:{port}", trust_env=False, timeout=60).status_code == 200
            open_connections(stack, (host, port), [b""] * 8)
        for connection in oldest:
            wait_until_closed(connection)


@pytest.mark.parametrize("hard_limit", [1024, 2048])
def test_the_connection_limit_stays_below_the_hard_descriptor_limit(monkeypatch, hard_limit):
    calls = []
    monkeypatch.setattr(resource, "getrlimit", lambda _: (256, hard_limit))
    monkeypatch.setattr(resource, "setrlimit", lambda _, values: calls.append(values))
    assert (reserve_descriptors(), calls) == (hard_limit - 64, [(hard_limit, hard_limit)])
