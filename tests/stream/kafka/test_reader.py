import math
from datetime import UTC, datetime

from broker.demo.embedded import embedded_cluster
from broker.stream.kafka.reader import Reader
from tests.rig.kafka import produce, read_all, recreate_topic, wait_until


def test_a_member_is_idle_only_once_it_has_joined_and_caught_up(kafka):
    produce(kafka, "spectra", [b"%d" % number for number in range(50)])
    seen = []
    with Reader(kafka, [kafka.topic("spectra")], kafka.topic_prefix + "group") as reader:
        assert not reader.idle_for(0)
        wait_until(lambda: seen.extend(reader.read(limit=7)) or reader.idle_for(0))
        assert not reader.idle_for(None)
        assert not reader.idle_for(3600)
    assert sorted(int(message.value()) for message in seen) == list(range(50))


def test_lag_counts_partitions_that_have_not_had_their_turn(kafka):
    for partition in range(3):
        produce(kafka, "spectra", [b"x"] * 100, partition=partition)
    with Reader(kafka, [kafka.topic("spectra")], kafka.topic_prefix + "group") as reader:
        wait_until(lambda: reader.read(limit=1))
        wait_until(lambda: reader.lag() == 299)
        wait_until(lambda: not reader.read() and reader.idle_for(0))
        assert reader.lag() == 0


def test_reading_from_a_time(kafka):
    now = int(datetime.now(UTC).timestamp())
    produce(kafka, "alerts", [b"old"], timestamp=(now - 100) * 1000)
    produce(kafka, "alerts", [b"new"], timestamp=now * 1000)
    seen = []
    with Reader(kafka, [kafka.topic("alerts")], since=datetime.fromtimestamp(now - 50, UTC)) as reader:
        wait_until(lambda: seen.extend(reader.read()) or reader.idle_for(0))
    assert [message.value() for message in seen] == [b"new"]


def test_the_embedded_cluster_carries_messages():
    with embedded_cluster() as connection:
        produce(connection, "scores", [b"one"])
        assert [message.value() for message in read_all(connection, "scores")] == [b"one"]


def test_a_recreated_topic_is_not_read_twice_when_the_client_resets_before_the_next_look(cluster):
    kafka, values = cluster.fresh_topics(1), []
    produce(kafka, "scores", [b"old"] * 5)

    def read_until(count):
        wait_until(lambda: values.extend(each.value() for each in reader.read()) or len(values) >= count)

    with Reader(kafka, [kafka.topic("scores")]) as reader:
        read_until(5)
        reader._next_look = math.inf  # as after a look that Kafka did not answer
        recreate_topic(kafka, "scores")
        produce(kafka, "scores", [b"new"])
        read_until(6)
        reader._next_look = 0
        produce(kafka, "scores", [b"last"])
        read_until(7)
    assert values[5:] == [b"new", b"last"]
