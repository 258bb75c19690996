"""`serve` as a process or a thread, a steady load for it, and a reader that accounts for every identifier."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from threading import Event
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from broker import Publisher
from broker.spectra.simulate import simulate
from broker.stream.kafka.reader import Reader
from broker.stream.service import Service
from tests.parts import COMMAND
from tests.rig.kafka import environment, wait_until

# Kafka notices a dead member in 2 s rather than 10.
IMPATIENT = {"session.timeout.ms": 2000, "heartbeat.interval.ms": 200}
MOST_BACKLOG = 500  # spectra. On a busy machine, a steady load would bury the service that is being tested.


def get(port, path):
    """The status and text of a page on 127.0.0.1."""
    try:
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


class Serve:
    """The command, in a process of its own that is killed when the `with` block ends."""

    def __init__(self, connection, registry, *options, env=None, command=COMMAND, subcommand="serve"):
        handle, self._log = tempfile.mkstemp(prefix="serve-")
        arguments = [*command, subcommand, "--registry", registry, "--metrics-port", 0, *options]
        variables = os.environ | environment(connection) | (env or {})
        self.process = subprocess.Popen(list(map(str, arguments)), stderr=handle, env=variables)
        os.close(handle)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        print(self.log)
        Path(self._log).unlink()

    @property
    def log(self):
        return Path(self._log).read_text()

    def get(self, path):
        port = wait_until(lambda: self._running() and re.search(r"health on port (\d+)", self.log))[1]
        return get(port, path)

    def _running(self):
        assert self.process.poll() is None, self.log
        return True

    def ready(self):
        wait_until(lambda: self.get("/readyz")[0] == 200, 240)  # The first start compiles the kernels.
        return self

    def metrics(self):
        """One scrape, as a function that sums the series with a name and these labels."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return lambda name, **labels: sum(
            sample.value
            for sample in samples
            if sample.name.removeprefix("novelty_broker_") == name and labels.items() <= sample.labels.items()
        )

    def metric(self, name, **labels):
        return self.metrics()(name, **labels)

    def clients(self):
        """How many Kafka clients the process holds. Each has one main thread."""
        return sum(name.read_text() == "rdk:main\n" for name in Path(f"/proc/{self.process.pid}/task").glob("*/comm"))

    def stop(self):
        """SIGTERM, and the exit status."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)


@contextmanager
def in_background(work, stop):
    """Run a function in a thread while the block runs, and yield its future. Its error is raised at the end."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        try:
            yield future
        finally:
            stop.set()
            future.result()


@contextmanager
def serving(connection, registry, **options):
    """A Service in a thread of this process."""
    service = Service(connection, str(registry), **options)
    with in_background(service.run, service.stop):
        yield service


def send(connection, spectra):
    with Publisher(connection) as publisher:
        for spectrum in spectra:
            publisher.send(spectrum)


def drain(connection, registry, **options):
    """Serve what is waiting, and return the Service."""
    service = Service(connection, str(registry), exit_when_idle=0, **options)
    service.run()
    return service


def metric(service, name, **labels):
    return service.metrics.registry.get_sample_value(f"novelty_broker_{name}", labels)


def masked(spectrum):
    """With no good pixels, so that it is rejected."""
    return spectrum.model_copy(update={"ivar": 0 * spectrum.ivar})


class Ledger:
    """Inside `running` it sends numbered spectra and reads what becomes of them. Then it checks the books.

    One in ten is a planted novelty, and one in fifty has no good pixels, so that all three outputs are in use.
    """

    def __init__(self, connection, per_second=100):
        self._connection, self._per_second = connection, per_second
        self.sent = 0
        self.seen = {role: Counter() for role in ("scores", "rejected", "alerts")}
        self._novel = set()
        self._settled = 0

    @contextmanager
    def running(self):
        enough, done = Event(), Event()
        with in_background(lambda: self._read(done), done):
            with in_background(lambda: self._send(enough), enough):
                yield self
            self.settle()
        scores, rejected, alerts = self.seen.values()
        assert scores + rejected == Counter(range(self.sent)), "an input was lost or doubled"
        assert alerts == Counter(self._novel), "an alert was lost or doubled"
        assert alerts
        assert rejected

    def settle(self, more=0):
        """Wait until everything sent so far, and so many more, has come out. Returns the seconds that this took."""
        start, target = time.monotonic(), self.sent + more
        try:
            wait_until(lambda: self._settled >= target, 180)
        except AssertionError as error:
            missing = sorted(set(range(self.sent)) - self.seen["scores"].keys() - self.seen["rejected"].keys())
            error.add_note(f"{len(missing)} of {self.sent} are missing: {missing[:20]} ... {missing[-5:]}")
            raise
        return time.monotonic() - start

    def _send(self, stop):
        templates = list(simulate(100, seed=7, novelties=10))
        with Publisher(self._connection) as publisher:
            for number in count():
                if number % 10 == 0 and stop.wait(10 / self._per_second):
                    return
                while self.sent - self._settled > MOST_BACKLOG:
                    if stop.wait(0.05):
                        return
                spectrum = templates[number % len(templates)].model_copy(update={"spectrum_id": str(number)})
                publisher.send(masked(spectrum) if number % 50 == 7 else spectrum)
                self.sent += 1

    def _read(self, stop):
        roles = {self._connection.topic(role): role for role in self.seen}
        with Reader(self._connection, list(roles)) as reader:
            while not (stop.is_set() and reader.idle_for(1)):
                for message in reader.read():
                    role, number = roles[message.topic()], int(message.key())
                    self.seen[role][number] += 1
                    if role == "scores" and json.loads(message.value())["verdict"] == "novel":
                        self._novel.add(number)
                while self._settled in self.seen["scores"] or self._settled in self.seen["rejected"]:
                    self._settled += 1
