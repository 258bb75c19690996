"""The whole broker in one process, on the embedded cluster: publisher, serve, watch, track and subscriber."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any, NamedTuple

from broker.demo.embedded import embedded_cluster
from broker.detect.changes.compact import compact
from broker.records.alert import Alert
from broker.records.assessment import Assessment
from broker.spectra.spectrum import Spectrum
from broker.stream.clients.publisher import Publisher
from broker.stream.clients.subscriber import ScoreSubscriber, Subscriber
from broker.stream.service import Service
from broker.stream.track import Track
from broker.stream.watch import Watch
from broker.support.errors import BrokerError

IN_FLIGHT = 50  # spectra; the embedded cluster forgets what it cannot hold
PATIENCE_SECONDS = 120


class Outcome(NamedTuple):
    verdicts: Counter[str]
    scores: list[Assessment]
    alerts: list[Alert]


def rehearse(registry: str, spectra: Sequence[Spectrum]) -> Outcome:
    """Stream the spectra, and return once all are accounted for."""
    scores, alerts, done = list[Assessment](), list[Alert](), Event()

    with embedded_cluster() as cluster, TemporaryDirectory() as folder, ThreadPoolExecutor(5) as threads:
        service, watch = Service(cluster, registry), Watch(cluster, registry)
        track = Track(cluster, registry, index=Path(folder, "index"))

        def listen(subscriber: Callable[..., Any], records: list[Any]) -> None:
            with subscriber(cluster, start="beginning", stop=done) as arriving:
                records.extend(arriving)

        def wait_for(what: str, count: Callable[[], int], wanted: int) -> None:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while count() < wanted:
                for part in parts:
                    if part.done():
                        part.result()  # raises whatever stopped it
                if time.monotonic() > deadline:
                    raise BrokerError(f"only {count()} of {wanted} {what}")
                time.sleep(0.005)

        parts = [threads.submit(part) for part in (watch.run, service.run, track.run)]
        parts += [threads.submit(listen, Subscriber, alerts), threads.submit(listen, ScoreSubscriber, scores)]
        verdicts = service.verdicts
        try:
            with Publisher(cluster) as publisher:
                for sent, spectrum in enumerate(spectra):
                    wait_for("spectra were assessed", verdicts.total, sent - IN_FLIGHT)
                    publisher.send(spectrum)
            wait_for("spectra were assessed", verdicts.total, len(spectra))
            wait_for("scores were read", watch.records.total, len(spectra) - verdicts["rejected"])
            watch.finish()
            parts[0].result()
            wait_for("epochs were read", track.epochs.total, sum(bool(compact(each)) for each in spectra))
            wait_for("scores arrived", scores.__len__, len(spectra) - verdicts["rejected"])
            wait_for("alerts arrived", alerts.__len__, verdicts["novel"] + len(watch.alerts) + track.published)
        finally:
            for stop in (service.stop, watch.stop, track.stop, done):
                stop.set()
    return Outcome(verdicts, scores, alerts)
