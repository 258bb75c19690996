"""Reading back the alerts that have been published, so that a restarted service repeats none."""

from collections.abc import Iterator
from contextlib import closing
from threading import Event

from confluent_kafka import Message

from broker.stream.kafka.bookmark import Bookmark, Offsets, position
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.times import Start
from broker.stream.runtime.health import Health
from broker.stream.runtime.relay import STALL_MS


class Recall:
    def __init__(self, connection: Connection, health: Health, stop: Event) -> None:
        self._connection, self._health, self._stop = connection, health, stop

    def alerts(self, since: Start, places: dict[str, Offsets]) -> Iterator[Message]:
        """Those from a time on, or from the topic's place in `places`, which moves. It waits for open transactions.

        Places go by the topic's id, since offsets mean nothing in a recreated topic.
        """
        with closing(Bookmark(self._connection, self._connection.topic("alerts"), None)) as topic:
            read_to, end = places.setdefault(topic.topic_id, {}), topic.settled_end(self._stop)
            start = {part: max(offset, read_to.get(part, 0)) for part, offset in topic.at(since).items()}
            for message in topic.scan(start, end, self._stop):
                self._health.tick(STALL_MS / 1000)
                yield message
                partition, offset = position(message)
                read_to[partition] = offset + 1
