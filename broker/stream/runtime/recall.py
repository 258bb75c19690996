"""Reading back the alerts that have been published, so that a restarted service repeats none."""

from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from threading import Event

from confluent_kafka import Message

from broker.stream.kafka.bookmark import Bookmark, Offsets, position
from broker.stream.kafka.connection import Connection
from broker.stream.runtime.health import Health
from broker.stream.runtime.relay import STALL_MS


class Recall:
    def __init__(self, connection: Connection, health: Health, stop: Event) -> None:
        self._connection, self._health, self._stop = connection, health, stop
        self._read_to: dict[str, Offsets] = {}  # by the topic's id, since offsets mean nothing in a recreated topic

    def alerts(self, since: datetime) -> Iterator[Message]:
        """Those from a time on, or from where the last call left off. It waits for transactions that are open."""
        with closing(Bookmark(self._connection, self._connection.topic("alerts"), None)) as topic:
            read_to, end = self._read_to.setdefault(topic.topic_id, {}), topic.settled_end(self._stop)
            for message in topic.scan(topic.at(since) | read_to, end, self._stop):
                self._health.tick(STALL_MS / 1000)
                yield message
                partition, offset = position(message)
                read_to[partition] = offset + 1
