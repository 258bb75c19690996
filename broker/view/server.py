"""The viewer as a whole: a source that fills a shelf, and a web server that shows it."""

import socket
from collections.abc import Iterable
from pathlib import Path
from threading import Event, Thread
from typing import Self

from broker.records.alert import Alert
from broker.review import DEFAULT_MARKS
from broker.review.marks import MarkFile
from broker.support.errors import BrokerError
from broker.support.extras import needs_extra
from broker.view.shelf import Shelf
from broker.view.sources import Source

with needs_extra("view"):
    import uvicorn

    from broker.view.access import DEFAULT_USER_HEADER, Access
    from broker.view.routes import Routes

SHUTDOWN_SECONDS = 3


class Viewer:
    """Serves the page at `url`, in the background, for as long as the `with` block lasts.

    Alerts come from the source, if there is one, and from `add`. Port 0 takes any free port.
    """

    def __init__(
        self,
        source: Source | None = None,
        host: str = "127.0.0.1",
        port: int = 0,
        allowed_hosts: Iterable[str] = (),
        *,
        marks: Path | str = DEFAULT_MARKS,
        trusted_proxies: Iterable[str] = (),
        user_header: str = DEFAULT_USER_HEADER,
    ) -> None:
        access = Access(host, allowed_hosts, trusted_proxies, user_header)
        mark_file = MarkFile(Path(marks))
        mark_file.read()  # A file that cannot be used is refused before anything starts.
        listener = _listen(host, port)
        self._source = source or Source()
        self._shelf, self._stop = Shelf(self._source.most_scores), Event()
        config = uvicorn.Config(
            Routes(self._shelf, self._source, mark_file, access).app,
            log_config=None,
            access_log=False,
            proxy_headers=False,  # Access needs the proxy's own address.
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._threads = [
            Thread(target=self._server.run, args=[[listener]], daemon=True),
            Thread(target=self._source.run, args=[self._shelf, self._stop], daemon=True),
        ]
        shown = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        self.url = f"http://{shown}:{listener.getsockname()[1]}/"

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        while not self._server.started and self._threads[0].is_alive():
            self._stop.wait(0.01)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._server.should_exit = True
        for thread in self._threads:
            thread.join()
        self._shelf.close()

    def add(self, alert: Alert) -> None:
        self._shelf.add(alert)

    @property
    def healthy(self) -> bool:
        return all(thread.is_alive() for thread in self._threads)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BrokerError(f"cannot serve on {host}:{port}: {error.strerror}; try another --port or --host") from None
