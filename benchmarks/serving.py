"""`serve` on real Kafka: CPU per spectrum, the latency of alerts, and two processes on one topic.

It needs 15 GB of temporary disk.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout
from io import StringIO
from itertools import cycle, islice
from threading import Event

import numpy as np

from benchmarks.common import Figure, against_baseline, cpu_seconds, galaxies, mixed_galaxies
from broker import Publisher, Spectrum, Subscriber
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.stream.kafka import Connection
from tests.rig.kafka import Cluster, read_all, wait_until
from tests.rig.service import Serve, in_background, send

COMPONENTS = 200
DISTINCT = 1878  # as many as there are real galaxies
BACKLOG = 30_000
PER_SECOND, LATENCY_SECONDS = 500, 20
LATENCY_ALERT_RATE = 0.05
"""Five times the default, so that there are enough alerts for a 99th percentile."""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as registry, Cluster() as cluster:
        model = train(mixed_galaxies(12_000), Recipe(components=COMPONENTS))
        Registry(registry).add(model)
        yield Figure("components kept", len(model.population().fisher.weights), "")
        yield from figures(cluster, registry)
        desi = list(mixed_galaxies(DISTINCT, seed=1, desi=True))
        yield from one_process(cluster, registry, "unfamiliar DESI", desi, rounds=1)
        with tempfile.TemporaryDirectory() as of_desi:
            Registry(of_desi).add(train(mixed_galaxies(12_000, desi=True), Recipe(components=COMPONENTS)))
            yield from one_process(cluster, of_desi, "DESI", desi, rounds=1)


def figures(cluster: Cluster, registry: str) -> Iterator[Figure]:
    sdss = galaxies()
    yield from one_process(cluster, registry, "SDSS", sdss, rounds=5)
    _, wall, smaller_share = drain_backlog(cluster, registry, sdss, processes=2)
    yield Figure("two serve processes, SDSS spectra a second", 1e6 / wall, "/s")
    yield Figure("  the smaller share of the work", 100 * smaller_share, "%")

    kafka = cluster.fresh_topics(12)
    sending = cpu_seconds(lambda: send(kafka, sdss), repeats=3) / DISTINCT * 1e6
    yield Figure("Publisher.send, CPU per SDSS spectrum, all threads", sending, "µs")
    delays = alert_delays(cluster.fresh_topics(12), registry, sdss)
    for percentile in (50, 99):
        what = f"send to alert at {PER_SECOND} spectra/s, p{percentile} of {len(delays)}"
        yield Figure(what, 1000 * np.percentile(delays, percentile), "ms")


def one_process(cluster: Cluster, registry: str, name: str, spectra: list[Spectrum], rounds: int) -> Iterator[Figure]:
    walls = []

    def microseconds() -> float:
        cpu, wall, _ = drain_backlog(cluster, registry, spectra, processes=1)
        walls.append(wall)
        return cpu

    cpu = against_baseline(f"serve, CPU per {name} spectrum, all threads", microseconds, rounds)
    yield cpu
    yield Figure("  spectra a second, one process", 1e6 / np.median(walls), "/s")
    yield Figure("  cores in use", cpu.ours / np.median(walls), "")


def drain_backlog(cluster: Cluster, registry: str, spectra: list[Spectrum], processes: int) -> tuple[float, ...]:
    """CPU and wall microseconds per spectrum after the start-up, and the least share that any process took."""
    kafka = cluster.fresh_topics(12)
    send(kafka, islice(cycle(spectra), BACKLOG * processes))
    with redirect_stdout(StringIO()), ExitStack() as stack:
        instances = [stack.enter_context(Serve(kafka, registry)) for _ in range(processes)]

        def progress() -> np.ndarray:
            time.sleep(0.25)  # A scrape costs the service CPU too.
            pages = [instance.metrics() for instance in instances]
            return np.array([[page("inputs_total"), page("process_cpu_seconds_total")] for page in pages])

        while (first := progress())[:, 0].min() == 0:
            pass
        start = time.perf_counter()
        while (last := progress())[:, 0].sum() < BACKLOG * processes:
            pass
        wall = time.perf_counter() - start
    assert len(read_all(kafka, "scores")) + len(read_all(kafka, "rejected")) == BACKLOG * processes
    done, cpu = (last - first).T
    return 1e6 * cpu.sum() / done.sum(), 1e6 * wall / done.sum(), done.min() / done.sum()


def alert_delays(kafka: Connection, registry: str, spectra: list[Spectrum]) -> list[float]:
    """Seconds from the call of `Publisher.send` until a `Subscriber` hands over the alert."""
    stop, total, delays = Event(), PER_SECOND * LATENCY_SECONDS, []

    def listen() -> None:
        delays.extend(time.time() - alert.metadata["sent"] for alert in alerts)

    with (
        redirect_stdout(StringIO()),
        Serve(kafka, registry, "--alert-rate", LATENCY_ALERT_RATE) as serve,
        Subscriber(kafka, stop=stop) as alerts,
        in_background(listen, stop),
        Publisher(kafka) as publisher,
    ):
        serve.ready()
        wait_until(lambda: serve.metric("transactions_total", outcome="committed"))
        start = time.time()
        for serial, spectrum in enumerate(islice(cycle(spectra), total)):
            time.sleep(max(0, start + serial / PER_SECOND - time.time()))
            publisher.send(spectrum.model_copy(update={"spectrum_id": str(serial), "metadata": {"sent": time.time()}}))
        wait_until(lambda: serve.metric("inputs_total") == total and serve.metric("alerts_total") == len(delays))
    return delays
