"""The viewer's web server. It answers GET and changes nothing."""

import socket
from base64 import b64encode
from contextlib import suppress
from hashlib import sha256
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from ipaddress import ip_address
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic_core import to_json

from broker.records.alert import Alert
from broker.support.errors import BrokerError
from broker.support.extras import needs_extra
from broker.view import api
from broker.view.shelf import Shelf
from broker.view.sources import Source

HEALTH_PATH = "/healthz"
CLIENT_TIMEOUT_SECONDS = 30
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
# Plotly adds its rules by script to an empty <style>, so that one inline style is allowed.
_EMPTY_STYLE = f"'sha256-{b64encode(sha256().digest()).decode()}'"
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src 'self'; style-src 'self' {_EMPTY_STYLE}; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Reply(NamedTuple):
    body: bytes
    type: str = "text/plain"
    status: HTTPStatus = HTTPStatus.OK


class Viewer:
    """Serves the page at `url`, in the background, for as long as the `with` block lasts.

    Alerts come from the source, if there is one, and from `add`. Port 0 takes any free port.
    """

    def __init__(
        self, source: Source | None = None, host: str = "127.0.0.1", port: int = 0, allowed_hosts: tuple[str, ...] = ()
    ) -> None:
        self._files = _static_files()
        self._source, self._stop = source, Event()
        self._names = {name.lower() for name in ("localhost", host, *allowed_hosts)}
        try:
            self._server = _Server(host, port, self)
        except OSError as error:
            raise BrokerError(
                f"cannot serve on {host}:{port}: {error.strerror}; try another --port or --host"
            ) from None
        self._shelf = Shelf()
        self._threads = [Thread(target=self._server.serve_forever, args=[0.1], daemon=True)]
        if source:
            self._threads.append(Thread(target=source.fill, args=[self._shelf, self._stop], daemon=True))
        shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{self._server.server_port}/"

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._server.shutdown()
        self._server.server_close()
        for thread in self._threads:
            thread.join()
        self._shelf.close()

    def add(self, alert: Alert) -> None:
        self._shelf.add(alert.model_dump_json().encode())

    @property
    def healthy(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)

    def answer(self, host: str, target: str) -> Reply:
        """The reply to a GET with this Host header."""
        path, _, query = target.partition("?")
        if path == HEALTH_PATH:
            return Reply(b"ok") if self.healthy else Reply(b"stopped", status=HTTPStatus.SERVICE_UNAVAILABLE)
        if not self._is_ours(host):
            return Reply(b"unknown host name: start the viewer with --allowed-host NAME", status=HTTPStatus.FORBIDDEN)
        try:
            return self._route(path, dict(parse_qsl(query)))
        except BrokerError as error:
            return Reply(str(error).encode(), status=HTTPStatus.BAD_REQUEST)

    def _route(self, path: str, query: dict[str, str]) -> Reply:
        match path:
            case "/api/list":
                return _json(api.listing(self._shelf, query) | {"source": self._status()})
            case "/api/alert" if query.get("id", "") in self._shelf:
                return _json(api.detail(self._shelf, query["id"]))
            case "/api/vocabulary":
                return _json(api.vocabulary())
            case "/alerts.csv":
                return Reply(api.target_list(self._shelf, query).encode(), "text/csv")
        return self._files.get(path) or Reply(b"not found", status=HTTPStatus.NOT_FOUND)

    def _status(self) -> dict[str, object]:
        source = self._source
        if not source:
            return {"name": "", "state": "live", "unreadable": 0}
        return {
            "name": source.name,
            "state": source.state if self.healthy else "stopped",
            "unreadable": source.unreadable,
        }

    def _is_ours(self, host: str) -> bool:
        """Another site can point its own name at this address and so read the page, but it cannot pose as a number."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or bool(ip_address(name))
        except ValueError:
            return False


def _json(content: object) -> Reply:
    return Reply(to_json(content, inf_nan_mode="null"), "application/json")


def _static_files() -> dict[str, Reply]:
    with needs_extra("view"):
        from plotly.offline import get_plotlyjs

    contents = {file.name: file.read_bytes() for file in (files("broker.view") / "static").iterdir()}
    contents["plotly.js"] = get_plotlyjs().encode()
    replies = {f"/{name}": Reply(body, _TYPES.get(Path(name).suffix, "text/plain")) for name, body in contents.items()}
    return replies | {"/": replies["/index.html"]}


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, viewer: Viewer) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.viewer = viewer
        super().__init__((host, port), _Handler)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = CLIENT_TIMEOUT_SECONDS

    def do_GET(self) -> None:
        reply = self.server.viewer.answer(self.headers.get("Host", ""), self.path)
        content = {"Content-Type": f"{reply.type}; charset=utf-8", "Content-Length": str(len(reply.body))}
        with suppress(ConnectionError):  # A page drops the requests that it no longer needs.
            self.send_response(reply.status)
            for name, value in (_HEADERS | content).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply.body)

    def log_message(self, *_: object, **__: object) -> None:
        """Every open page asks for news each second, which would drown the log."""
