"""`serve` on real Kafka: CPU per spectrum, the latency of alerts, and two processes on one topic.

It needs 15 GB of temporary disk.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from io import StringIO
from itertools import cycle, islice
from threading import Event

import numpy as np

from benchmarks.common import Figure, against_baseline, cpu_seconds, galaxies, mixed_galaxies
from broker import Publisher, Spectrum, Subscriber, read_spectra
from broker.demo.cast import REAL
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.stream.kafka import Connection
from tests.rig.kafka import Cluster, read_all, wait_until
from tests.rig.service import Serve, in_background, send

COMPONENTS = 200
DISTINCT = 1878  # as many as there are real galaxies
BACKLOG = 30_000
DEAR_BACKLOG = 4_000  # of spectra that take milliseconds each
PER_SECOND, LATENCY_SECONDS = 500, 60  # long enough for a few hundred alerts


def measure() -> Iterator[Figure]:
    with Cluster() as cluster:
        desi = list(mixed_galaxies(DISTINCT, seed=1, desi=True))
        with trained() as registry:
            yield from figures(cluster, registry)
            transients = list(read_spectra(REAL / "transient.txt"))
            transients = [transients[0].model_copy(update={"spectrum_id": str(serial)}) for serial in range(100)]
            yield from one_process(cluster, registry, "unfamiliar DESI", desi, 1, DEAR_BACKLOG)
            yield from one_process(cluster, registry, "bare transient", transients, 1, DEAR_BACKLOG)
        with trained(rare_share=1) as registry:  # No first look could save more than leaving the dear tests out.
            yield from one_process(cluster, registry, "SDSS (Eq. 14 alone)", galaxies(), 3)
        with trained(desi=True) as registry:
            yield from one_process(cluster, registry, "DESI", desi, 1)


@contextmanager
def trained(*, desi: bool = False, **recipe: float) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as registry:
        Registry(registry).add(train(mixed_galaxies(12_000, desi=desi), Recipe(components=COMPONENTS, **recipe)))
        yield registry


def figures(cluster: Cluster, registry: str) -> Iterator[Figure]:
    sdss = galaxies()
    yield from one_process(cluster, registry, "SDSS", sdss, rounds=5)
    _, wall, smaller_share = drain_backlog(cluster, registry, sdss, 2 * BACKLOG, processes=2)
    yield Figure("two serve processes, SDSS spectra a second", 1e6 / wall, "/s")
    yield Figure("  the smaller share of the work", 100 * smaller_share, "%")

    kafka = cluster.fresh_topics(12)
    sending = cpu_seconds(lambda: send(kafka, sdss), repeats=3) / DISTINCT * 1e6
    yield Figure("Publisher.send, CPU per SDSS spectrum, all threads", sending, "µs")
    delays = alert_delays(cluster.fresh_topics(12), registry, sdss)
    for percentile in (50, 99):
        what = f"send to alert at {PER_SECOND} spectra/s, p{percentile} of {len(delays)}"
        yield Figure(what, 1000 * np.percentile(delays, percentile), "ms")


def one_process(
    cluster: Cluster, registry: str, name: str, spectra: list[Spectrum], rounds: int, backlog: int = BACKLOG
) -> Iterator[Figure]:
    walls = []

    def microseconds() -> float:
        cpu, wall, _ = drain_backlog(cluster, registry, spectra, backlog, processes=1)
        walls.append(wall)
        return cpu

    cpu = against_baseline(f"serve, CPU per {name} spectrum, all threads", microseconds, rounds)
    yield cpu
    yield Figure("  spectra a second, one process", 1e6 / np.median(walls), "/s")
    yield Figure("  cores in use", cpu.ours / np.median(walls), "")


def drain_backlog(
    cluster: Cluster, registry: str, spectra: list[Spectrum], backlog: int, processes: int
) -> tuple[float, ...]:
    """CPU and wall microseconds per spectrum after the start-up, and the least share that any process took."""
    kafka = cluster.fresh_topics(12)
    send(kafka, islice(cycle(spectra), backlog))
    with redirect_stdout(StringIO()), ExitStack() as stack:
        instances = [stack.enter_context(Serve(kafka, registry)) for _ in range(processes)]

        def progress() -> np.ndarray:
            time.sleep(0.25)  # A scrape costs the service CPU too.
            pages = [instance.metrics() for instance in instances]
            return np.array([[page("inputs_total"), page("process_cpu_seconds_total")] for page in pages])

        while (first := progress())[:, 0].min() == 0:
            pass
        start = time.perf_counter()
        while (last := progress())[:, 0].sum() < backlog:
            pass
        wall = time.perf_counter() - start
    assert len(read_all(kafka, "scores")) + len(read_all(kafka, "rejected")) == backlog
    done, cpu = (last - first).T
    return 1e6 * cpu.sum() / done.sum(), 1e6 * wall / done.sum(), done.min() / done.sum()


def alert_delays(kafka: Connection, registry: str, spectra: list[Spectrum]) -> list[float]:
    """Seconds from the call of `Publisher.send` until a `Subscriber` hands over the alert."""
    stop, total, delays = Event(), PER_SECOND * LATENCY_SECONDS, []

    def listen() -> None:
        delays.extend(time.time() - alert.metadata["sent"] for alert in alerts)

    with (
        redirect_stdout(StringIO()),
        Serve(kafka, registry) as serve,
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
