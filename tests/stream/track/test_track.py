"""`track` on real Kafka."""

import csv
import json
import sqlite3
import time
from contextlib import closing

import pytest

from broker.detect.changes.compact import compact
from broker.detect.changes.history import Judge
from broker.records.alert import Alert
from broker.stream.kafka import Connection
from broker.stream.kafka.trouble import KafkaTroubleError
from broker.stream.runtime.relay import Relay
from broker.stream.track import Archive, Track, loop
from tests.parts import run, shared
from tests.rig.epochs import visits
from tests.rig.kafka import produce, read_all, recreate_topic, wait_until
from tests.rig.service import IMPATIENT, Serve, drain, metric

RATE = 1e-5  # so low that only what is planted alerts


@pytest.fixture
def catch_up(kafka, registry, tmp_path):
    def catch_up(index="index", connection=kafka, **options):
        track = Track(connection, str(registry), index=tmp_path / index, alert_rate=RATE, exit_when_idle=0, **options)
        track.run()
        return track

    return catch_up


def observe(kafka, *spectra):
    produce(kafka, "epochs", [compact(spectrum) for spectrum in spectra])


def changes(kafka):
    alerts = (Alert.model_validate_json(message.value()) for message in read_all(kafka, "alerts"))
    return [alert for alert in alerts if alert.kind == "changed"]


def told(kafka):
    return [(alert.change.earlier.spectrum_id[-4:], alert.spectrum_id[-4:]) for alert in changes(kafka)]


def test_real_spectra_give_the_same_numbers_in_the_stream_as_in_files(kafka, registry, tmp_path, monkeypatch):
    """The model knows only simulated galaxies, so serve sets every one of these quasars aside."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = shared("data/epochs")
    with (folder / "catalog.csv").open() as file:
        files = [folder / row["file"] for row in csv.DictReader(file) if row["group"] == "changing_look"]
    reading = *reversed(files), "--catalog", folder / "catalog.csv"
    run("push", *reading)
    drain(kafka, registry)
    run("track", "--registry", registry, "--exit-when-idle", 0, "--metrics-port", 0)
    heard = run("listen", "--from-start", "--json", "--kind", "changed", "--exit-when-idle", 0).stdout.splitlines()
    run("track", *reading, "--registry", registry, "--output", tmp_path / "changes.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "changes.jsonl").read_text().splitlines()]
    assert len(rows) == 20
    assert all("desi-" in row["source"] and "spec-" in row["earlier_source"] for row in rows)

    def numbers(alerts):
        return {each["alert_id"]: (each["p_value"], each["summary"], each["preview"]) for each in alerts}

    assert len(heard) >= 15
    assert numbers(map(json.loads, heard)) == numbers(row for row in rows if row["verdict"] == "novel")


def test_a_lost_index_or_a_lost_offset_repeats_nothing_and_misses_nothing(kafka, catch_up):
    (visit,) = visits(1)
    observe(kafka, visit(1), visit(2, broad=True))
    produce(kafka, "epochs", [b"foreign", None])
    assert catch_up().epochs == {"first": 1, "compared": 1, "unreadable": 2}
    assert not catch_up().epochs
    observe(kafka, visit(3))
    rebuilt = catch_up("new index")
    assert rebuilt.epochs == {"loaded": 2, "compared": 1, "unreadable": 2}
    assert metric(rebuilt, "alerts_total", kind="changed") == 1
    assert catch_up("index").epochs == {"loaded": 1}
    observe(kafka, visit(3), visit(4, broad=True))
    assert catch_up("third index", group=f"{kafka.topic_prefix}new").published == 1
    assert told(kafka) == [("day1", "day2"), ("day2", "day3"), ("day3", "day4")]
    assert [each.spectrum_id[-1] for each in changes(kafka)[-1].change.history] == list("1234")


def test_an_index_of_another_topic_is_set_aside_and_hides_nothing(cluster, kafka, catch_up, tmp_path):
    (visit,), other = visits(1), cluster.fresh_topics()
    for connection in kafka, other:
        observe(connection, visit(1), visit(2, broad=True))
        catch_up(connection=connection)
        assert told(connection) == [("day1", "day2")]
    recreate_topic(other, "epochs")
    observe(other, visit(1), visit(2, broad=True), visit(3))
    assert catch_up(connection=other).epochs == {"first": 1, "compared": 2}
    assert told(other) == [("day1", "day2"), ("day2", "day3")]
    assert len(list(tmp_path.glob("index.old-*"))) == 2


def test_a_damaged_index_is_rebuilt_and_costs_no_alert(kafka, catch_up, tmp_path):
    (visit,), path = visits(1), tmp_path / "index"
    observe(kafka, visit(0))
    catch_up()
    damages = [
        "UPDATE epochs SET message = NULL, checksum = NULL WHERE id = 1",
        "UPDATE epochs SET message = substr(message, 1, 900) || 'x' || substr(message, 902) WHERE id = 1",
        "UPDATE places SET next = 1000",
        "a page",
    ]
    for day, damage in enumerate(damages, 1):
        if damage == "a page":
            path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"?"))
        else:
            with closing(sqlite3.connect(path)) as database, database:
                database.execute(damage)
        observe(kafka, visit(day, broad=day % 2 == 1))
        assert catch_up().epochs == {"loaded": day, "compared": 1}
    assert told(kafka) == [(f"day{day}", f"day{day + 1}") for day in range(4)]


def test_a_broken_track_stops_and_leaves_the_epochs_for_a_sound_one(kafka, catch_up, monkeypatch):
    (visit,), track_epoch = visits(1), loop.track_epoch
    observe(kafka, visit(1), visit(2, broad=True))
    with monkeypatch.context() as patch:

        def breaking(*arguments):
            patch.setattr(Judge, "judge", lambda *_: 1 / 0)
            return track_epoch(*arguments)

        patch.setattr(loop, "track_epoch", breaking)
        with pytest.raises(ZeroDivisionError):
            catch_up()
    catch_up()
    assert told(kafka) == [("day1", "day2")]


def test_work_that_would_outlast_the_poll_interval_is_committed_in_parts(kafka, catch_up, monkeypatch):
    (visit,), track_epoch = visits(1), loop.track_epoch
    observe(kafka, *(visit(day, broad=day == 39) for day in range(40)))
    monkeypatch.setattr(loop, "track_epoch", lambda *given: time.sleep(0.06) or track_epoch(*given))
    track = catch_up(connection=Connection(kafka.bootstrap, settings=IMPATIENT | {"max.poll.interval.ms": 2000}))
    assert track.epochs == {"first": 1, "compared": 39}
    assert metric(track, "transactions_total", outcome="committed") >= 20
    assert told(kafka) == [("ay38", "ay39")]


def test_no_alert_id_comes_twice_in_one_batch_or_after_a_restart(kafka, catch_up):
    """The late epochs make day 4 differ from the one before it for a second time."""
    first, second = visits(2)
    for visit in first, second:
        observe(kafka, visit(1, broad=True), visit(4))
    observe(kafka, first(2), first(3, broad=True))
    catch_up()
    observe(kafka, second(2), second(3, broad=True))
    catch_up("new index")
    assert sorted(told(kafka)) == [("day1", "day4")] * 2 + [("day2", "day3")] * 2


def test_an_archive_raises_nothing_and_is_compared_with_later(kafka, catch_up):
    (visit,) = visits(1)
    with Archive(kafka) as archive:
        archive.send(visit(1))
        archive.send(visit(2, broad=True))
    observe(kafka, visit(3))
    assert catch_up().epochs == {"loaded": 2, "compared": 1}
    assert told(kafka) == [("day2", "day3")]


@pytest.mark.parametrize("reaches_kafka", [False, True])
def test_a_commit_that_seems_to_fail_tells_each_change_once(kafka, catch_up, monkeypatch, reaches_kafka):
    transact, failures = Relay._transact, []

    def failing_once(relay, batch, outputs):
        if failures or not batch:
            return transact(relay, batch, outputs)
        failures.append(transact(relay, batch, outputs) if reaches_kafka else None)
        return KafkaTroubleError("other", "no answer")

    monkeypatch.setattr(Relay, "_transact", failing_once)
    (visit,) = visits(1)
    observe(kafka, visit(1), visit(2, broad=True))
    catch_up()
    assert failures
    assert told(kafka) == [("day1", "day2")]


def test_kills_with_and_without_the_disk(kafka, registry, catch_up, tmp_path):
    objects = visits(60)
    options = "--alert-rate", RATE, *(f"-X{name}={value}" for name, value in IMPATIENT.items())
    observe(kafka, *(visit(1) for visit in objects))
    for day, index in ((2, "index"), (3, "index"), (4, "new index")):
        with Serve(kafka, registry, "--index", tmp_path / index, *options, subcommand="track") as track:
            track.ready()
            observe(kafka, *(visit(day, broad=day % 2 == 0) for visit in objects[:30]))
            wait_until(lambda track=track: track.metric("alerts_total") >= 1)
            observe(kafka, *(visit(day, broad=day % 2 == 0) for visit in objects[30:]))
    catch_up("new index")
    assert sorted(alert.spectrum_id for alert in changes(kafka)) == [
        visit(day).spectrum_id for visit in objects for day in (2, 3, 4)
    ]


def test_a_missing_topic_is_named_with_the_remedy(kafka, registry):
    options = "--topic", f"epochs={kafka.topic_prefix}none", "--exit-when-idle", 0, "--metrics-port", 0
    result = run("track", "--registry", registry, *options, check=False)
    assert result.returncode == 1
    assert "topics create" in result.stderr
