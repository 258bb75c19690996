"""The long fault run: `serve`, `watch` and `track` on default settings, while things break.

NOVELTY_BROKER_SOAK_SPECTRA is the least number of spectra. There is a fault for each 5,000 of them, and at least one
of each kind.
"""

import os
import random
import shutil
import signal
import sqlite3
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from itertools import count

import numpy as np
import pytest
from confluent_kafka import TopicPartition

from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from broker.stream.kafka.bookmark import Bookmark
from tests.rig.groups import misplaced, wandering_bump, without_units
from tests.rig.kafka import Cluster, forget_group, recreate_topic, wait_until
from tests.rig.service import Serve
from tests.rig.soak import Books, Survey

SPECTRA = int(os.environ.get("NOVELTY_BROKER_SOAK_SPECTRA", 200_000))
SPECTRA_PER_FAULT, PER_SECOND = 5_000, 1_500
PATIENCE = 600


class Site(ExitStack):
    """Two instances of `serve`, one `watch` and one `track`. The methods under "Faults" break something each."""

    def __init__(self, cluster, registry, folder):
        super().__init__()
        self.cluster, self.kafka, self.registry, self.folder = cluster, cluster.fresh_topics(6), registry, folder
        self.survey, self.chance, self.fibres = Survey(), random.Random(0), count(10, 5)
        self.running, self.notices = {}, {}

    def __enter__(self):
        for name in "survivor", "serve", "watch", "track":
            self.start(name).ready()
        self.books = self.enter_context(Books(self.kafka, self.survey, PER_SECOND))
        return self

    def start(self, name):
        if earlier := self.running.get(name):
            earlier.process.kill()
            earlier.process.wait()
        # At this rate only the planted changes alert.
        options = ["--index", self.folder / "index/history", "--alert-rate", 1e-6] * (name == "track")
        command = name if name in ("watch", "track") else "serve"
        self.running[name] = self.enter_context(Serve(self.kafka, self.registry, *options, subcommand=command))
        return self.running[name]

    def megabytes(self):
        names = "survivor", "watch", "track"
        return [self.running[name].ready().metric("process_resident_memory_bytes") / 1e6 for name in names]

    def free_disk(self):
        """Delete the spectra that are done with, which would take 46 GB for a million."""
        topic, admin = self.kafka.topic("spectra"), self.kafka.admin()
        with closing(Bookmark(self.kafka, topic, self.group("serve"))) as bookmark:
            places = [TopicPartition(topic, *place) for place in bookmark.saved(60).items()]
        for deletion in admin.delete_records(places).values() if places else ():
            deletion.result()

    def group(self, role):
        return f"{self.kafka.topic_prefix}novelty-broker-{role}"

    @contextmanager
    def frozen(self, *names):
        for name in names:
            self.running[name].process.send_signal(signal.SIGSTOP)
        yield
        for name in names:
            self.running[name].process.send_signal(signal.SIGCONT)

    @contextmanager
    def spoilt_index(self):
        """Yields the index of a `track` that has caught up and stopped. The next one must notice the harm."""
        self.books.settle(more=1000)
        changed = set(self.survey.changed)
        wait_until(lambda: all(number in self.books.changes for number in changed), PATIENCE)
        assert self.running["track"].stop() == 0
        yield self.folder / "index/history"
        self.start("track")
        for old in wait_until(lambda: list(self.folder.glob("index/history.old-*[0-9]")), PATIENCE):
            old.unlink()

    def change_index(self, statement):
        with self.spoilt_index() as path, closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    def spoil(self, name, exposures, change, is_its_notice):
        self.notices[name] = is_its_notice
        self.survey.spoilers += [(name, change)] * exposures
        wait_until(lambda: not self.survey.spoilers, PATIENCE)
        self.books.settle()
        wait_until(lambda: any(map(is_its_notice, self.books.groups)), PATIENCE)

    # Faults

    def kill_serve(self):
        self.start("serve")

    def freeze_serve(self):
        with self.frozen(self.chance.choice(["survivor", "serve"])):
            time.sleep(self.chance.uniform(11, 14))

    def rescale(self):
        assert self.running["serve"].stop() == 0
        self.start("serve")
        assert self.start("third").ready().stop() == 0

    def restart_kafka(self):
        self.cluster.kill()
        time.sleep(self.chance.uniform(0, 12))
        self.cluster.start(0)

    def sigterm_with_kafka_down(self):
        self.cluster.kill()
        assert self.running["serve"].stop() == 0
        self.start("serve")
        self.cluster.start(0)

    def lose_the_promotions(self):
        current, services = Registry(self.registry).current(), [self.running[name] for name in ("survivor", "watch")]
        (self.registry / "promoted.json").unlink()
        wait_until(lambda: all(each.metric("model_stale") for each in services))
        assert all(each.metric("model_info", version=current) for each in services)
        Registry(self.registry).promote(current)
        wait_until(lambda: not any(each.metric("model_stale") for each in services))

    def recreate_spectra_while_serve_is_frozen(self):
        self.books.pause()
        with self.frozen("survivor", "serve"):
            recreate_topic(self.kafka, "spectra")
            self.books.resume()
            time.sleep(4)

    def recreate_scores(self):
        self.books.pause()
        recreate_topic(self.kafka, "scores")
        self.books.resume()

    def kill_watch(self):
        self.start("watch")

    def kill_track(self):
        self.start("track")

    def freeze_watch_and_track(self):
        with self.frozen("watch", "track"):
            time.sleep(self.chance.uniform(11, 14))

    def lose_the_index_and_the_offsets(self):
        for role in "watch", "track":
            assert self.running[role].stop() == 0
            forget_group(self.kafka, self.group(role))
        shutil.rmtree(self.folder / "index")
        for role in "watch", "track":
            self.start(role)

    def damage_rows_of_the_index(self):
        self.change_index("UPDATE epochs SET message = 'junk' WHERE id > (SELECT max(id) FROM epochs) - 1000")

    def give_track_another_topics_index(self):
        self.change_index("UPDATE places SET topic = 'other ' || topic")

    def cut_the_index_short(self):
        with self.spoilt_index() as path:
            os.truncate(path, path.stat().st_size // 2)

    def send_wrong_units(self):
        self.spoil("units", 4, without_units, lambda notice: "no_signal" in notice.flags)

    def send_wrong_redshifts(self):
        self.spoil("redshifts", 4, misplaced, lambda notice: notice.looks_like == "wrong_redshift")

    def spoil_a_fibre(self):
        fibre, rng = next(self.fibres), np.random.default_rng(0)

        def change(galaxy):
            return wandering_bump(galaxy, rng) if galaxy.fiber == fibre else galaxy

        self.spoil(f"fibre {fibre}", 16, change, lambda notice: notice.group.fiber == fibre)


ANY_TIME = {
    Site.kill_serve: 16,
    Site.freeze_serve: 6,
    Site.rescale: 6,
    Site.restart_kafka: 4,
    Site.sigterm_with_kafka_down: 2,
    Site.freeze_watch_and_track: 3,
    Site.lose_the_promotions: 2,
    Site.recreate_spectra_while_serve_is_frozen: 2,
    Site.recreate_scores: 2,
    Site.spoil_a_fibre: 2,
}
"""How often each fault comes."""
FIRST_HALF = {
    Site.kill_watch: 10,
    Site.kill_track: 10,
    Site.lose_the_index_and_the_offsets: 2,
    Site.damage_rows_of_the_index: 1,
    Site.give_track_another_topics_index: 1,
    Site.cut_the_index_short: 1,
}
"""After that, `watch` and `track` live on, so that a leak would show."""
ONCE = [Site.send_wrong_units, Site.send_wrong_redshifts]  # A second time would be within the first notice's scope.


def schedule(chance):
    faults = [*ANY_TIME, *FIRST_HALF, *ONCE]
    chance.shuffle(faults)
    total = SPECTRA // SPECTRA_PER_FAULT
    for until, weights in (total // 2, ANY_TIME | FIRST_HALF), (total, ANY_TIME):
        faults += chance.choices(list(weights), list(weights.values()), k=max(until - len(faults), 0))
    return faults


@pytest.mark.soak
@pytest.mark.timeout(6 * 3600)
def test_nothing_is_lost_or_doubled_and_memory_is_flat(tmp_path):
    registry = Registry(tmp_path / "models")
    registry.add(train(simulate(100)))
    registry.promote(registry.add(train(simulate(3000, seed=1))))
    faults, megabytes, start = schedule(random.Random(0)), [], time.monotonic()
    settings = {"log.segment.bytes": 2**26, "log.retention.check.interval.ms": 5000}
    with Cluster(settings=settings) as cluster, Site(cluster, tmp_path / "models", tmp_path) as site:
        books, survey = site.books, site.survey
        for number, fault in enumerate(faults, 1):
            site.running["serve"].ready()
            books.settle(more=max(300, SPECTRA * number // len(faults) - books.sent))
            fault(site)
            books.settle(more=10)
            megabytes.append(site.megabytes())
            site.free_disk()
            memory = "serve {:.0f}, watch {:.0f}, track {:.0f} MB".format(*megabytes[-1])
            print(
                f"{time.monotonic() - start:5.0f} s {number} {fault.__name__}: {books.sent:,} sent; {memory}",
                flush=True,
            )
        books.pause()
        wait_until(lambda: survey.changed <= books.changes.keys(), PATIENCE)
        wait_until(lambda: site.running["watch"].metric("lag_messages") == 0, PATIENCE)
        wait_until(lambda: site.running["survivor"].clients() <= 4)
        assert site.running["watch"].stop() == site.running["track"].stop() == 0

    counts = {role: seen.total() for role, seen in books.seen.items()} | {"changed": books.changes.total()}
    notices = {name: list(filter(belongs, books.groups)) for name, belongs in site.notices.items()}
    others = [each.summary for each in books.groups if not any(each in found for found in notices.values())]
    print(f"{books.sent:,} sent, {len(faults)} faults; {counts}")
    print("notices:", {name: len(found) for name, found in notices.items()}, "other groups:", others)

    everything = Counter(range(books.sent))
    assert books.seen["scores"] + books.seen["rejected"] == everything, "an input was lost or doubled"
    assert books.seen["epochs"] == books.seen["scores"], "an epoch was lost or doubled"
    assert books.seen["alerts"] == Counter(books.novel), "an alert was lost or doubled"
    assert set(books.changes.values()) == {1}, "a change was announced twice"
    assert len({each.alert_id for each in books.groups}) == len(books.groups)
    for name, found in notices.items():
        # If the stream happens to pause in the first bad exposure, that gets a notice of its own.
        assert len([each for each in found if not each.group.exposure_id]) == 1 >= len(found) - 1, name
        assert books.marked(survey.spoilt[name]) >= 0.95, name
    assert len(others) <= 1 + books.sent // 100_000
    if len(faults) >= 40:
        earlier, latest = np.split(np.array(megabytes), [3 * len(faults) // 4])
        assert (latest.max(axis=0) < 1.15 * earlier.max(axis=0)).all()
