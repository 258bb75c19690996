"""The HTTP port: /metrics for Prometheus, /healthz and /readyz for whatever restarts the process."""

import errno
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

DEFAULT_PORT = 9464


class Health:
    """What /healthz and /readyz answer. The poll loop keeps turning while Kafka is down, so only a stuck one fails."""

    def __init__(self) -> None:
        self.ready = False
        self._due = float("inf")

    def tick(self, next_within: float) -> None:
        self._due = time.monotonic() + next_within

    @property
    def alive(self) -> bool:
        return time.monotonic() < self._due


@contextmanager
def exposed(registry: CollectorRegistry, health: Health, host: str, port: int | None) -> Iterator[int]:
    """Answer requests while the block runs, and yield the port. None asks for the default port, or else a free one."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = _answer(self.path.partition("?")[0], registry, health)
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            """Probes and scrapes would drown the log."""

    with _listen(Handler, host, port) as server:
        Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        log.info("metrics and health on port %d of %s", server.server_port, host)
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _answer(path: str, registry: CollectorRegistry, health: Health) -> tuple[HTTPStatus, bytes]:
    if path == "/metrics":
        return HTTPStatus.OK, generate_latest(registry)
    if path not in ("/healthz", "/readyz"):
        return HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n"
    if not health.alive:
        return HTTPStatus.SERVICE_UNAVAILABLE, b"the poll loop is stuck\n"
    if path == "/readyz" and not health.ready:
        return HTTPStatus.SERVICE_UNAVAILABLE, b"waiting for the model or for Kafka\n"
    return HTTPStatus.OK, b"ok\n"


def _listen(handler: type[BaseHTTPRequestHandler], host: str, port: int | None) -> ThreadingHTTPServer:
    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        return Server((host, DEFAULT_PORT if port is None else port), handler)
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:  # A second instance on one machine.
            return _listen(handler, host, 0)
        raise BrokerError(f"cannot serve metrics on port {port or DEFAULT_PORT} of {host}: {error.strerror}") from None
