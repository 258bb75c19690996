"""Emerging groups: the toy problems, planted groups among real galaxies, false groups, and the speed of `watch`."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from itertools import islice

import numpy as np

from benchmarks.common import Figure, galaxies
from broker import EmergingDetector
from broker.compare.toys import TOYS, point_biserial
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.assessment import Assessment
from broker.spectra.simulate import FIBERS, simulate
from tests.rig.groups import Survey, fainter, farther, ids, line, shuffled, supernova, watched
from tests.rig.kafka import Cluster, produce, wait_until
from tests.rig.service import Serve

SPLITS, TRIALS = 4, 10
ORDINARY = 150_000
TRAINING = 10_000
"""Enough for the largest reference sample, which is the slowest."""
GROUPS = {
    "supernova hosts": lambda _: supernova,
    "a line of 3 times the noise": lambda rng: line(rng.uniform(4000, 7500), 3),
    "a line of 4 times the noise": lambda rng: line(rng.uniform(4000, 7500), 4),
    "an absorption line of 4 times the noise": lambda rng: line(rng.uniform(4000, 7500), -4),
    "a bump 7,000 km/s wide of 3 times the noise": lambda rng: line(rng.uniform(4300, 7300), 3, 3000),
}


def measure() -> Iterator[Figure]:
    yield from toys()
    yield from real_galaxies()
    with tempfile.TemporaryDirectory() as registry:
        Registry(registry).add(train(simulate(TRAINING)))
        records = list(map(Assessment.model_dump_json, ordinary_stream(registry)))
        false = watched(registry, map(Assessment.model_validate_json, records))
        yield Figure(
            f"false groups in {len(records):,} simulated galaxies, in exposures of varied depth", len(false), ""
        )
        yield from speed(registry, records)


def toys() -> Iterator[Figure]:
    for toy in TOYS:
        scores = []
        for seed in range(5):
            (clean, novel), (window, truth) = toy.draw(2 * seed), toy.draw(2 * seed + 1)
            scores.append(point_biserial(EmergingDetector().fit(clean[~novel]).anomaly_score(window), truth))
        yield Figure(f"EmergingDetector, r_pb on the {toy.name} toy, worst of 5 draws", min(scores), "")


def real_galaxies() -> Iterator[Figure]:
    """Groups of 25 among about 1,000 galaxies, for a model that was trained on the other 860."""
    results: dict[str, list[tuple[bool, float, float]]] = {name: [] for name in GROUPS}
    false = streamed = 0
    for split in range(SPLITS):
        with tempfile.TemporaryDirectory() as registry:
            survey, rng = Survey(registry, galaxies(), split), np.random.default_rng(split)
            for stream in survey.records, survey.all(fainter), survey.all(farther):
                for order in stream, shuffled(stream), sorted(stream, key=lambda record: record.cluster or 0):
                    false, streamed = false + len(watched(registry, order)), streamed + len(order)
            for name, kind in GROUPS.items():
                for trial in range(TRIALS):
                    records, group = survey.planted(kind(rng), seed=trial)
                    found = [each.group for each in watched(registry, records) if each.kind == "emerging"]
                    listed = max((len(ids(each.members) & ids(group)) for each in found), default=0)
                    results[name].append((listed > 0, listed, np.mean([each.verdict == "novel" for each in group])))
    for name, rows in results.items():
        found, listed, alone = np.mean(rows, axis=0)
        yield Figure(f"25 in 1,000 real galaxies, {name}: groups found, of {len(rows)}", 100 * found, "%")
        yield Figure("  members listed, when found", listed / (found or 1), "")
        yield Figure("  members that alert alone", 100 * alone, "%")
    yield Figure(f"false groups in {streamed:,} real galaxies: as they are, fainter, farther; three orders", false, "")


def ordinary_stream(registry: str) -> Iterator[Assessment]:
    """Every other exposure has a depth of its own, and every fifth is a galaxy cluster at one redshift."""
    model, rng = Registry(registry).load(), np.random.default_rng(0)

    def spectra() -> Iterator:
        for exposure in range(1, ORDINARY // FIBERS + 2):
            snr = rng.uniform(3, 40) if exposure % 2 else None
            yield from simulate(FIBERS, exposure, snr=snr, redshift=None if exposure % 5 else rng.uniform(0.02, 0.25))

    stream = islice(spectra(), ORDINARY)
    while some := list(islice(stream, FIBERS)):
        yield from model.assess(some)


def speed(registry: str, records: list[str]) -> Iterator[Figure]:
    """The command on a backlog in real Kafka, from when its window is full."""
    with Cluster() as cluster, redirect_stdout(StringIO()):
        kafka = cluster.fresh_topics()
        for start in range(0, len(records), 20_000):
            produce(kafka, "scores", records[start : start + 20_000])
        with Serve(kafka, registry, subcommand="watch") as watch:

            def state_after(count: int) -> np.ndarray:
                wait_until(lambda: time.sleep(0.5) or watch.metric("watched_records_total") >= count, 900)
                names = "watched_records_total", "process_cpu_seconds_total", "process_resident_memory_bytes"
                return np.array([*map(watch.metric, names), time.monotonic()])

            early, late = state_after(len(records) // 10), state_after(len(records))
    count, cpu, _, wall = late - early
    yield Figure("watch, records for each second of CPU, all threads", count / cpu, "/s")
    yield Figure("  records a second", count / wall, "/s")
    for state in early, late:
        yield Figure(f"  memory after {state[0]:,.0f} records", state[2] / 2**20, "MiB")
