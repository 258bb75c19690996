"""The viewer's server, without a browser."""

import json
import signal
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from tests.parts import COMMAND


def get(url, method="GET", body=None, **headers):
    try:
        with urlopen(Request(url, body, headers, method=method)) as response:
            return response.status, response.read().decode()
    except HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode()


def ask(url):
    return json.loads(get(url)[1])


def listed(url, query=""):
    answer = ask(f"{url}api/list?{query}")
    return [answer["rows"][number]["subject"] for number in answer["order"]]


@contextmanager
def view(*arguments):
    with subprocess.Popen(
        [*COMMAND, "view", "--port", "0", *map(str, arguments)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@contextmanager
def proxy(url, user):
    """The address of a proxy that has checked who is asking, and tells the viewer."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            headers = dict(self.headers) | {"X-Forwarded-User": user.encode(), "X-Forwarded-For": "192.0.2.7"}
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with closing(HTTPConnection(urlsplit(url).netloc)) as viewer, suppress(ConnectionError):
                viewer.request(self.command, self.path, body, headers)
                answer = viewer.getresponse()
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())

        do_GET = do_POST = relay

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def post(url, content, **headers):
    """As the viewer's own page would, unless the headers say otherwise."""
    return get(url, "POST", json.dumps(content).encode(), **(headers or {"Sec-Fetch-Site": "same-origin"}))
