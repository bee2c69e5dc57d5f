"""The listening socket and the uvicorn server."""

import socket
from ipaddress import ip_address

import uvicorn
from fastapi import FastAPI

from sliceward.errors import InputError
from sliceward.service.http.connections import create_protocol_class, reserve_descriptors

_SHUTDOWN_TIMEOUT_SECONDS = 5


def open_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (")[0]
        raise InputError(f"cannot listen on {host}, port {port} ({cause}); see --host and --port") from None
    # Connections inherit this. Without it, a response's body waits for its header to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def get_listener_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=create_protocol_class(reserve_descriptors()),
        lifespan="on",
        ws="none",
        log_level="warning",
        access_log=False,  # the ledger records every request
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)
