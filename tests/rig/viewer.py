"""The viewer's server, without a browser."""

import json
import signal
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError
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


def post(url, content, **headers):
    """As the viewer's own page would, unless the headers say otherwise."""
    return get(url, "POST", json.dumps(content).encode(), **(headers or {"Sec-Fetch-Site": "same-origin"}))
