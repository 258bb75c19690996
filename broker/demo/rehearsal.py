"""The whole broker in one process, on the embedded cluster: publisher, service, watch and subscriber."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from broker.demo.embedded import embedded_cluster
from broker.records.alert import Alert
from broker.spectra.spectrum import Spectrum
from broker.stream.clients.publisher import Publisher
from broker.stream.clients.subscriber import Subscriber
from broker.stream.service import Service
from broker.stream.watch import Watch
from broker.support.errors import BrokerError

IN_FLIGHT = 50  # spectra; the embedded cluster forgets what it cannot hold
PATIENCE_SECONDS = 120


def rehearse(registry: str, spectra: Sequence[Spectrum], on_alert: Callable[[Alert], None]) -> Counter[str]:
    """Stream the spectra, hand over each alert as it arrives, and return the verdicts once all are accounted for."""
    heard, done = [], Event()

    with embedded_cluster() as cluster, ThreadPoolExecutor() as threads:
        service, watch = Service(cluster, registry), Watch(cluster, registry)

        def listen() -> None:
            with Subscriber(cluster, start="beginning", stop=done) as alerts:
                for alert in alerts:
                    on_alert(alert)
                    heard.append(alert.alert_id)

        def wait_for(what: str, count: Callable[[], int], wanted: int) -> None:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while count() < wanted:
                for part in parts:
                    if part.done():
                        part.result()  # raises whatever stopped it
                if time.monotonic() > deadline:
                    raise BrokerError(f"only {count()} of {wanted} {what}")
                time.sleep(0.005)

        parts = [threads.submit(part) for part in (watch.run, service.run, listen)]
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
            wait_for("alerts arrived", heard.__len__, verdicts["novel"] + len(watch.alerts))
        finally:
            for stop in (service.stop, watch.stop, done):
                stop.set()
    return verdicts
