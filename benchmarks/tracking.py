"""`track`: what it finds in real pairs of epochs, and its speed against a large history, beside `serve`'s.

It needs 13 GB of temporary disk.
"""

import re
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, redirect_stdout
from io import StringIO
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.common import Figure, cpu_seconds, galaxies
from benchmarks.serving import drain_backlog
from broker.detect.changes.compact import compact
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.epoch import Epoch
from broker.records.wire import decode, encode
from broker.spectra.objects import Identity
from broker.stream.track.index import Index
from broker.stream.track.loop import SAVE_SECONDS
from tests.rig import epochs as rig
from tests.rig.kafka import Cluster, produce, wait_until
from tests.rig.service import Serve

HISTORY, ARRIVING = 5_000_000, 60_000


def measure() -> Iterator[Figure]:
    yield from detection()
    received = [decode(encode(galaxy)) for galaxy in galaxies()[:64]]
    seconds = cpu_seconds(lambda: [compact(galaxy) for galaxy in received * 20]) / len(received) / 20
    yield Figure("the compact form of an SDSS spectrum", 1e6 * seconds, "µs")
    yield from speed()


def detection() -> Iterator[Figure]:
    ordinary, rng = rig.pairs(*rig.ORDINARY), np.random.default_rng(11)
    for what, pairs in {
        "changing-look quasars": rig.pairs("changing_look"),
        "ordinary repeats": ordinary,
        "  resampled as DESI's and tilted": [(a, rig.as_desi(b, tilt)) for a, b in ordinary for tilt in (-0.2, 0.2)],
        "  with one at R = 100": [(a, rig.coarse(b, 100, rng)) for a, b in ordinary],
        "  with one at R = 350": [(a, rig.coarse(b, 350, rng)) for a, b in ordinary],
        "  with telluric bands kept in one": [(a, rig.kept_bands(b, rng)) for a, b in ordinary],
        "steps of the monitored quasar": rig.pairs("monitored_quasar"),
    }.items():
        yield Figure(f"{what} that alert, of {len(pairs)}", sum(bool(rig.alert_of(*pair)) for pair in pairs), "")
    for share, snr in ((0.1, 1000), (0.05, 1000), (0.1, 15), (0.2, 15)):
        alerts = rig.planted_supernovae(400, share, snr)
        what = f"supernovae of {share:.0%}" + (f" at S/N {snr}" if snr < 1000 else "")
        yield Figure(f"{what}: alert", rig.share(alerts), "")
        yield Figure("  alert and are named", rig.share(alerts, looks_like="supernova"), "")


def messages(numbers: Iterable[int], visit: int, *, archived: bool = False) -> Iterator[bytes]:
    """One of the two epochs of real galaxies, under a name and at a place that depend only on the number."""
    bodies = [compact(pair[visit]).partition(b"\n") for pair in rig.pairs("galaxy")]
    own = re.compile(rb'"(spectrum_id|object_id|ra|dec)":[^,]+,')
    rests = [own.sub(b"", header)[1:] + b"\n" + bins for header, _, bins in bodies]
    for number in numbers:
        name, ra, dec = number * 0x9E3779B97F4A7C15 % 10**19, number * 137.507764 % 360, number * 0.7548776662 % 1
        names = f'"spectrum_id":"sdss-{visit}-{number:016}","object_id":"{name:019}"'
        place = f'"ra":{ra:.6f},"dec":{70 * dec - 10:.6f}' + ',"archived":true' * archived
        yield f"{{{names},{place},".encode() + rests[number % len(rests)]


def speed() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, Cluster() as cluster:
        path, registry = Path(folder, "index"), str(Path(folder, "models"))
        Registry(registry).add(train(galaxies()))
        with closing(Index(path)) as index:
            for number, epoch in enumerate(map(Epoch.decode, messages(range(HISTORY), 0))):
                index.add(epoch, Identity.of(epoch.header))
                if number % 200_000 == 0:
                    index.commit()
            index.commit()
            yield Figure(f"index of {HISTORY:,} objects", index.size() / 1e9, "GB")
        serve, _, _ = drain_backlog(cluster, registry, galaxies(), processes=1)
        known = np.random.default_rng(0).choice(HISTORY, ARRIVING, replace=False).tolist()
        for what, arriving in {
            "each a repeat": messages(known, 1),
            "each a new object": messages(range(HISTORY, HISTORY + ARRIVING), 0),
            "filed only, as in a rebuild": messages(range(2 * HISTORY, 2 * HISTORY + ARRIVING), 0, archived=True),
        }.items():
            cpu, wall, memory = drain(cluster, registry, path, arriving)
            yield Figure(f"track, CPU per spectrum, {what} (peer: serve)", cpu, "µs", serve)
            yield Figure("  wall time", wall, "µs")
            yield Figure("  peak memory", memory, "MB")


def drain(cluster: Cluster, registry: str, index: Path, arriving: Iterator[bytes]) -> tuple[float, float, float]:
    """CPU and wall microseconds per epoch after the first batch, and peak megabytes. CPU includes the last save."""
    kafka = cluster.fresh_topics(1)
    while some := list(islice(arriving, 10_000)):
        produce(kafka, "epochs", some)
    with redirect_stdout(StringIO()), Serve(kafka, registry, "--index", index, subcommand="track") as track:
        wait_until(lambda: track.metric("tracked_epochs_total"), 240)
        first, start = track.metrics(), time.perf_counter()
        while track.metric("tracked_epochs_total") < ARRIVING:
            time.sleep(0.25)
        wall, status = time.perf_counter() - start, Path(f"/proc/{track.process.pid}/status")
        time.sleep(SAVE_SECONDS + 1)
        cpu = track.metric("process_cpu_seconds_total") - first("process_cpu_seconds_total")
        peak = int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0]) / 1000
        track.stop()
    done = ARRIVING - first("tracked_epochs_total")
    return 1e6 * cpu / done, 1e6 * wall / done, peak
