"""Break things under load, and count every identifier."""

import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack
from threading import Event

import pytest

from broker.stream.kafka import Connection
from broker.stream.kafka.reader import Reader
from broker.stream.runtime import relay
from tests.rig.kafka import Cluster, wait_until
from tests.rig.service import IMPATIENT, Ledger, Serve, metric, serving

QUICK = [option for name, value in IMPATIENT.items() for option in ("-X", f"{name}={value}")]

# The service, made to signal itself once, at the worst moment: its outputs are in Kafka, and not yet committed.
SIGNALS_ITSELF = """
import os, sys
from broker.cli.main import main
from broker.stream.runtime import relay
signals, produce = [int(sys.argv.pop(1))], relay.produce
def produce_and_signal(producer, topic, *message):
    produce(producer, topic, *message)
    if topic.endswith("alerts") and signals:
        producer.flush()
        print("struck", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signals.pop())
relay.produce = produce_and_signal
main()
"""


def doomed(connection, registry, number, *options):
    return Serve(connection, registry, *options, command=[sys.executable, "-c", SIGNALS_ITSELF, int(number)])


def test_killed_inside_a_transaction_on_default_settings(kafka, registry):
    with ExitStack() as processes, Ledger(kafka).running():
        assert processes.enter_context(doomed(kafka, registry, signal.SIGKILL)).process.wait(240) == -signal.SIGKILL
        processes.enter_context(Serve(kafka, registry))


def test_killed_at_random_moments(kafka, registry):
    chance = random.Random(0)
    with ExitStack() as processes, Ledger(kafka, per_second=300).running():
        for _ in range(3):
            with Serve(kafka, registry, *QUICK) as victim:
                wait_until(lambda: victim.metric("inputs_total"))
                time.sleep(chance.uniform(0, 0.3))
        processes.enter_context(Serve(kafka, registry))


def test_frozen_inside_a_transaction_past_its_group_timeout_and_woken(kafka, registry):
    with ExitStack() as processes, Ledger(kafka).running() as ledger:
        # Its transaction outlives its membership, so that only the group's generation can fence it.
        frozen = processes.enter_context(
            doomed(kafka, registry, signal.SIGSTOP, *QUICK, "-X", "transaction.timeout.ms=120000")
        )
        wait_until(lambda: "struck" in frozen.log, 240)
        with serving(kafka, registry) as heir:
            wait_until(lambda: heir.verdicts["novel"])
            frozen.process.send_signal(signal.SIGCONT)
            wait_until(lambda: frozen.metric("transactions_total", outcome="aborted"))
        ledger.settle(more=50)


def test_scaling_from_one_to_three_and_back(kafka, registry):
    with serving(kafka, registry), Ledger(kafka, per_second=300).running() as ledger:
        ledger.settle(more=100)
        with Serve(kafka, registry) as second, Serve(kafka, registry) as third:
            wait_until(lambda: second.metric("inputs_total") > 100 and third.metric("inputs_total") > 100)
            assert (second.stop(), third.stop()) == (0, 0)
        ledger.settle(more=100)


def test_a_stall_inside_a_transaction_shows_in_liveness_and_it_rejoins(kafka, registry, monkeypatch):
    stalled, released, produce = Event(), Event(), relay.produce

    def stall_once(*message):
        produce(*message)
        if message[1] == kafka.topic("alerts") and not stalled.is_set():
            stalled.set()
            released.wait(120)

    monkeypatch.setattr(relay, "produce", stall_once)
    settings = IMPATIENT | {"max.poll.interval.ms": 2000}
    impatient = Connection(kafka.bootstrap, settings=settings)
    with serving(impatient, registry) as first, Ledger(kafka).running() as ledger:
        wait_until(lambda: stalled.is_set() and not first.health.alive)
        with serving(kafka, registry) as second:
            wait_until(lambda: second.verdicts["novel"])
            released.set()
            wait_until(lambda: metric(first, "transactions_total", outcome="aborted"))
        ledger.settle(more=50)
        wait_until(lambda: first.health.alive and first.health.ready)


def test_after_an_abort_it_seeks_back(kafka, registry, monkeypatch):
    produce, calls = relay.produce, Counter()

    def spoil_some(producer, topic, *message):
        calls[topic] += 1
        produce(producer, topic, *message)
        if topic == kafka.topic("alerts") and calls[topic] in (2, 9):
            producer.produce(topic, bytes(1_500_000))  # More than the topic takes.

    monkeypatch.setattr(relay, "produce", spoil_some)
    with serving(kafka, registry) as service, Ledger(kafka).running() as ledger:
        ledger.settle(more=200)
    assert metric(service, "transactions_total", outcome="aborted")
    assert service.verdicts.total() == ledger.sent


def test_a_consumer_that_has_gone_deaf_is_replaced(kafka, registry, monkeypatch):
    read, deafened = Reader.read, []

    def deafen_the_first(reader, *limits):
        batch = read(reader, *limits)
        if batch and batch[0].topic() == kafka.topic("spectra") and not deafened:
            deafened.append(reader.consumer.pause(reader.consumer.assignment()))
            reader.rewind(batch)
            return []
        return batch

    monkeypatch.setattr(Reader, "read", deafen_the_first)
    monkeypatch.setattr(relay, "DEAF_SECONDS", 5)
    with serving(kafka, registry) as service, Ledger(kafka).running() as ledger:
        ledger.settle(more=100)
    assert metric(service, "kafka_errors_total", kind="other")


def test_a_producer_that_never_returns_from_sending_offsets_is_replaced(kafka, registry, monkeypatch):
    make, hung, released = Connection.producer, Event(), Event()

    class HangsOnce:
        def __init__(self, producer):
            self._producer = producer

        def __getattr__(self, name):
            if name == "send_offsets_to_transaction" and not hung.is_set():
                hung.set()
                return lambda *_: (self._producer.flush(), released.wait(240))
            return getattr(self._producer, name)

    monkeypatch.setattr(Connection, "producer", lambda *given, **named: HangsOnce(make(*given, **named)))
    with serving(kafka, registry) as service, Ledger(kafka).running() as ledger:
        ledger.settle(more=100)
    released.set()
    assert metric(service, "kafka_errors_total", kind="unreachable")


def test_kafka_restarts_and_sigterm_comes_while_it_is_down(registry):
    with Cluster() as cluster:
        kafka = cluster.fresh_topics()
        with Serve(kafka, registry) as survivor, Serve(kafka, registry) as leaver, Ledger(kafka).running() as ledger:
            wait_until(lambda: survivor.metric("inputs_total") and leaver.metric("inputs_total"), 240)
            cluster.kill()
            assert leaver.stop() == 0  # An overrun of the grace period would exit with 1.
            wait_until(lambda: survivor.get("/readyz")[0] == 503)
            assert survivor.get("/healthz")[0] == 200
            assert survivor.metric("kafka_errors_total", kind="unreachable")
            cluster.start(0)
            ledger.settle(more=50)
            survivor.ready()
            assert "rdkafka" not in survivor.log
            wait_until(lambda: survivor.clients() <= 4, 30)  # The old ones are gone, but for one that may hang.


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_each_node_of_three_is_killed_in_turn(registry):
    """That takes down every partition's leader, both coordinators and the controller."""
    with Cluster(nodes=3) as cluster:
        kafka = cluster.fresh_topics()
        admin = kafka.admin()

        def all_in_sync():
            topics = admin.list_topics(timeout=60).topics.values()
            return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())

        with Serve(kafka, registry), Serve(kafka, registry), Ledger(kafka).running() as ledger:
            for node in range(3):
                ledger.settle(more=200)
                cluster.kill(node)
                print(f"node {node} killed; flowing again after {ledger.settle(more=10):.0f} s")
                cluster.start(node)
                wait_until(all_in_sync, 180)
