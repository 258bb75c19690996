"""The wire: the bytes of a spectrum, and what JSON costs the whole service beside Avro."""

import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from statistics import median

from benchmarks.common import Figure, galaxies, mixed_galaxies
from broker import Publisher
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.wire import encode
from tests.rig.kafka import Cluster, wait_until
from tests.rig.service import serving

BACKLOG, ROUNDS = 5_000, 3


def measure() -> Iterator[Figure]:
    sdss = galaxies()
    for name, spectra in [("SDSS", sdss), ("DESI-sized", list(mixed_galaxies(20, desi=True)))]:
        size = median(len(encode(spectrum)) for spectrum in spectra)
        with_wavelengths = size + 4 * median(len(spectrum.flux) for spectrum in spectra)
        yield Figure(
            f"{name} message, against one that lists its wavelengths", size / 1e3, "kB", with_wavelengths / 1e3
        )

    forms = {"Avro": list(map(encode, sdss)), "JSON": [spectrum.model_dump_json().encode() for spectrum in sdss]}
    with tempfile.TemporaryDirectory() as registry, Cluster() as cluster:
        Registry(registry).add(train(sdss))
        rounds = [[microseconds(cluster, registry, messages) for messages in forms.values()] for _ in range(ROUNDS)]
    avro, json = map(median, zip(*rounds, strict=True))
    yield Figure("serve, CPU per SDSS spectrum in Avro, against JSON", avro, "µs", json)


def microseconds(cluster: Cluster, registry: str, messages: list[bytes]) -> float:
    """Of all threads, from the first commit to the last."""
    kafka = cluster.fresh_topics(12)
    with Publisher(kafka) as publisher:
        for number, message in enumerate(islice(cycle(messages), BACKLOG)):
            publisher.send_encoded(b"%d" % number, message)
    with serving(kafka, registry) as service:
        done, start = wait_until(service.verdicts.total), time.process_time()
        wait_until(lambda: service.verdicts.total() == BACKLOG)
        return 1e6 * (time.process_time() - start) / (BACKLOG - done)
