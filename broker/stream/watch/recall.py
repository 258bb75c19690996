"""Reading back what `watch` has announced, which it must know after a restart."""

from collections import deque
from contextlib import closing
from datetime import UTC, datetime
from threading import Event

from broker.records.alert import Alert
from broker.stream.kafka.bookmark import Bookmark, Offsets, position
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.history import read_group_alert
from broker.stream.runtime.health import Health
from broker.stream.runtime.relay import STALL_MS
from broker.stream.watch.announcements import LIFETIMES, REMEMBERED


class Recall:
    def __init__(self, connection: Connection, health: Health, stop: Event) -> None:
        self.alerts: deque[Alert] = deque(maxlen=REMEMBERED)
        """The latest group alerts of the topic."""
        self._connection, self._health, self._stop = connection, health, stop
        self._read_to: dict[str, Offsets] = {}  # by the topic's id, since offsets mean nothing in a recreated topic

    def catch_up(self, oldest_score: datetime | None) -> None:
        """Read those that may still matter to scores from that time on, from where the last call left off."""
        since = min(filter(None, [oldest_score, datetime.now(UTC) - max(LIFETIMES.values())]))
        with closing(Bookmark(self._connection, self._connection.topic("alerts"), None)) as topic:
            read_to, end = self._read_to.setdefault(topic.topic_id, {}), topic.settled_end(self._stop)
            for message in topic.scan(topic.at(since) | read_to, end, self._stop):
                self._health.tick(STALL_MS / 1000)
                self.alerts.extend(filter(None, [read_group_alert(message)]))
                partition, offset = position(message)
                read_to[partition] = offset + 1
