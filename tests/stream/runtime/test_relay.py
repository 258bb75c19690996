"""Topics that are recreated, offsets that expire and topics that are missing, under `serve` and under a bare relay."""

import time
from collections import Counter
from threading import Event

import pytest
from confluent_kafka import TopicPartition

from broker.records.wire import encode
from broker.spectra.simulate import simulate
from broker.stream.kafka import Connection
from broker.stream.kafka.bookmark import starting_at
from broker.stream.kafka.reader import Reader
from broker.stream.kafka.topics import create_topics
from broker.stream.runtime import optional_topics, relay
from broker.stream.runtime.health import Health
from broker.stream.runtime.metrics import Metrics
from broker.stream.runtime.relay import Output, Relay
from tests.rig.kafka import Cluster, forget_group, produce, read_all, recreate_topic, wait_until
from tests.rig.service import drain, metric, send, serving

SPECTRUM = next(iter(simulate(1)))


def numbered(first, last):
    return [SPECTRUM.model_copy(update={"spectrum_id": str(number)}) for number in range(first, last)]


def keys(kafka, role="scores"):
    return Counter(int(message.key()) for message in read_all(kafka, role))


class Copy:
    """A relay that copies `scores` to `alerts`. It stands still, as if frozen, whenever the test is not in `step`."""

    def __init__(self, kafka):
        self.metrics, self.group = Metrics(), f"{kafka.topic_prefix}copy"
        self.relay = Relay(kafka, "copy", "scores", ["alerts"], group=self.group, metrics=self.metrics, health=Health())
        self._batches = self.relay.batches(Event())

    def read(self):
        return wait_until(lambda: next(self._batches))

    def commit(self, batch):
        return self.relay.commit(batch, [Output("alerts", each.value(), b"") for each in batch], "v1")

    def step(self, count):
        while count > 0:
            count -= len(batch := self.read()) * self.commit(batch)


def write(kafka, numbers):
    produce(kafka, "scores", [b"%d" % number for number in numbers])


@pytest.mark.parametrize("refill", [5, 10, 40])
def test_a_topic_that_is_recreated_and_refilled_between_two_reads_is_read_whole(kafka, refill, caplog):
    copy = Copy(kafka)
    with copy.relay:
        write(kafka, range(10))
        copy.step(10)
        recreate_topic(kafka, "scores")
        write(kafka, range(10, 10 + refill))
        copy.step(refill)
    assert keys(kafka, "alerts") == Counter(range(10 + refill))
    assert metric(copy, "kafka_errors_total", kind="topic_recreated")
    assert "was deleted and made again" in caplog.text
    assert "retention" not in caplog.text


def test_a_reader_that_has_run_off_the_end_of_a_recreated_topic_blames_no_retention(kafka, caplog):
    copy = Copy(kafka)
    with copy.relay:
        write(kafka, range(10))
        copy.step(10)
        recreate_topic(kafka, "scores")
        time.sleep(2)  # The client finds its offset out of range while nobody polls it.
        write(kafka, [10])
        copy.step(1)
    assert "retention" not in caplog.text


def test_retention_that_overtakes_a_running_reader_is_reported(kafka, caplog):
    write(kafka, range(10))
    admin = kafka.admin()
    for deletion in admin.delete_records([TopicPartition(kafka.topic("scores"), 0, 7)]).values():
        deletion.result()
    with Reader(kafka, [kafka.topic("scores")], on_assign=starting_at({0: 2})) as reader:
        assert wait_until(reader.read)[0].value() == b"7"
    assert "offset 2 is gone" in caplog.text


def test_a_batch_that_runs_out_of_time_is_cut_and_nothing_is_lost_if_it_then_fails(kafka, monkeypatch):
    monkeypatch.setattr(relay, "BATCH_SHARE", 1e-9)
    copy, committed = Copy(kafka), 0
    write(kafka, range(6))
    with copy.relay:
        while committed < 6:
            batch = copy.read()
            assert list(copy.relay.in_time(batch)) == [batch] == [batch[:1]]
            if committed == 1 and not metric(copy, "transactions_total", outcome="aborted"):
                assert not copy.relay.commit(batch, [Output("alerts", b"", bytes(1_500_000))], "v1")
            else:
                committed += copy.commit(batch)
    assert keys(kafka, "alerts") == Counter(range(6))


def test_offsets_that_are_committed_after_the_topic_was_recreated_skip_nothing(kafka):
    first, second = Copy(kafka), Copy(kafka)
    with first.relay:
        write(kafka, range(10))
        batch = first.read()
        recreate_topic(kafka, "scores")
        write(kafka, range(100, 140))
        assert first.commit(batch)
    with second.relay:
        assert second.read()[0].value() == b"100"


def test_retention_that_passed_a_stopped_relay_is_counted_with_its_size(kafka, caplog):
    first, second, admin = Copy(kafka), Copy(kafka), kafka.admin()
    with first.relay:
        write(kafka, range(2))
        first.step(2)
    write(kafka, range(2, 10))
    for deletion in admin.delete_records([TopicPartition(kafka.topic("scores"), 0, 7)]).values():
        deletion.result()
    with second.relay:
        second.step(3)
    assert metric(second, "kafka_errors_total", kind="data_expired") == 1
    assert "up to 5 records" in caplog.text


def test_scores_that_expire_after_they_were_all_read_are_no_loss(kafka, registry):
    first, second, admin = Copy(kafka), Copy(kafka), kafka.admin()
    send(kafka, numbered(0, 1))
    drain(kafka, registry)
    with first.relay:
        assert first.relay.commit(first.read(), [], "v1")
    for deletion in admin.delete_records([TopicPartition(kafka.topic("scores"), 0, 2)]).values():
        deletion.result()
    write(kafka, [7])
    with second.relay:
        second.step(1)
    assert metric(second, "kafka_errors_total", kind="data_expired") == 0


def test_serve_scores_all_of_a_recreated_topic_once(kafka, registry):
    send(kafka, numbered(0, 30))
    with serving(kafka, registry) as service:
        wait_until(lambda: service.verdicts.total() == 30)
        recreate_topic(kafka, "spectra")
        send(kafka, numbered(30, 150))
        wait_until(lambda: service.verdicts.total() >= 150)
    assert keys(kafka) == Counter(range(150))


def test_a_group_that_kafka_has_forgotten_scores_nothing_twice(kafka, registry):
    for first in (0, 20):
        send(kafka, numbered(first, first + 20))
        drain(kafka, registry)
        forget_group(kafka, f"{kafka.topic_prefix}novelty-broker-serve")
    assert keys(kafka) == Counter(range(40))
    assert drain(kafka, registry, group=f"{kafka.topic_prefix}new").verdicts.total() == 40


@pytest.mark.slow
def test_offsets_that_really_expire_before_the_spectra_do(registry):
    with Cluster(settings={"offsets.retention.minutes": 1, "offsets.retention.check.interval.ms": 1000}) as cluster:
        kafka = cluster.fresh_topics()
        send(kafka, numbered(0, 20))
        drain(kafka, registry)
        admin = kafka.admin()
        wait_until(lambda: not admin.list_consumer_groups().result().valid, 120)
        send(kafka, numbered(20, 40))
        drain(kafka, registry)
        assert keys(kafka) == Counter(range(40))


def test_every_readable_spectrum_leaves_an_epoch_whatever_its_verdict(kafka, registry):
    changes = [{}, {"redshift": None}, {"spectral_class": "SKY"}]
    spectra = [each.model_copy(update=change) for each, change in zip(numbered(0, 3), changes, strict=True)]
    produce(kafka, "spectra", [b"junk", *map(encode, spectra)])
    drain(kafka, registry)
    assert keys(kafka, "epochs") == Counter(range(3))


def test_it_runs_without_the_newer_topics_and_takes_them_up_once_they_exist(kafka, registry, caplog, monkeypatch):
    monkeypatch.setattr(optional_topics, "LOOK_SECONDS", 0.2)
    absent = {role: f"{kafka.topic_prefix}later.{role}" for role in ("epochs", "progress")}
    older = Connection(kafka.bootstrap, topics=absent)
    with serving(older, registry) as service:
        send(older, numbered(0, 1))
        wait_until(lambda: service.verdicts.total() == 1)
        assert [metric(service, "topic_missing", role=role) for role in absent] == [1, 1]
        assert caplog.text.count("run `novelty-broker topics create`. Until then") == 2
        create_topics(older)
        wait_until(lambda: not metric(service, "topic_missing", role="epochs"))
        send(older, numbered(1, 2))
        wait_until(lambda: service.verdicts.total() == 2)
    assert keys(older, "epochs") == {1: 1}
