import subprocess
import sys

import pytest

from broker import BrokerError, Publisher
from broker.records.wire import decode
from broker.spectra.simulate import simulate
from broker.stream.clients.publisher import DeliveryError
from broker.stream.kafka import Connection
from tests.rig.kafka import Cluster, create_topic, read_all

SPECTRA = list(simulate(60))
IDS = sorted(spectrum.spectrum_id for spectrum in SPECTRA)


def test_a_full_queue_makes_the_sender_wait_and_drops_nothing(kafka, monkeypatch):
    monkeypatch.setenv("NOVELTY_BROKER_KAFKA_QUEUE_BUFFERING_MAX_MESSAGES", "2")
    with Publisher(kafka.bootstrap) as publisher:
        for spectrum in SPECTRA:
            publisher.send(spectrum)
    messages = read_all(kafka, "spectra")
    assert sorted(message.key().decode() for message in messages) == IDS
    assert all(decode(message.value()).spectrum_id == message.key().decode() for message in messages)


def test_leaving_the_block_raises_and_names_what_kafka_refused(kafka):
    connection = Connection(kafka.bootstrap, topics={"spectra": create_topic(kafka, {"max.message.bytes": "1000"})})
    with pytest.raises(DeliveryError, match=r"max\.message\.bytes") as failure, Publisher(connection) as publisher:
        publisher.send(SPECTRA[0])
    assert failure.value.spectrum_ids == [SPECTRA[0].spectrum_id]


def test_a_missing_topic_is_named_before_anything_is_sent(kafka):
    with pytest.raises(BrokerError, match=r"the topic absent\.spectra does not exist"):
        Publisher(Connection(kafka.bootstrap, topic_prefix="absent."))


def test_a_cluster_that_creates_topics_on_first_use_and_then_dies():
    with Cluster(settings={"auto.create.topics.enable": "true"}) as cluster:
        with Publisher(cluster.bootstrap) as publisher:
            publisher.send(SPECTRA[0])
        assert len(read_all(Connection(cluster.bootstrap), "spectra")) == 1

        publisher = Publisher(Connection(cluster.bootstrap, settings={"message.timeout.ms": 1000}))
        cluster.kill()
        with pytest.raises(DeliveryError, match=r"1 not delivered.*cannot reach Kafka"), publisher:
            publisher.send(SPECTRA[1])


def test_a_script_without_the_with_block_loses_nothing_and_stays_light(kafka):
    script = f"""
import sys
from broker import Publisher, Spectrum
publisher = Publisher({kafka.bootstrap!r})
publisher.send(Spectrum(spectrum_id="last", wavelength=[4000, 5000], flux=[1, 1], ivar=[1, 1]))
assert not {{"numba", "sklearn"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [message.key() for message in read_all(kafka, "spectra")] == [b"last"]
