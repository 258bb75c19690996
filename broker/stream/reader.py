"""Reading topics in batches, and knowing when there is nothing left to read."""

import time
from collections.abc import Callable, Iterable
from datetime import datetime
from threading import Thread
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from broker.stream.kafka import CONNECT_SECONDS, Connection, Settings
from broker.stream.trouble import explain

CLOSE_SECONDS = 3
"""Leaving a group can hang while Kafka is unreachable. The group notices the absence anyway."""

Hook = Callable[[list[TopicPartition]], None]


class Reader:
    """A consumer of committed messages. It commits nothing itself.

    With a `group` it shares the partitions with other members, and resumes from the group's offsets.
    `on_assign` may set the offsets of the partitions it is given; `on_revoke` may commit, and is not called for
    partitions that were lost. Without a group it reads every partition, from `since` or else from the beginning.
    """

    def __init__(
        self,
        connection: Connection,
        topics: list[str],
        group: str | None = None,
        *,
        since: datetime | None = None,
        on_assign: Hook | None = None,
        on_revoke: Hook | None = None,
        defaults: Settings | None = None,
    ) -> None:
        self._connection = connection
        self._on_assign, self._on_revoke = on_assign, on_revoke
        self._batch: list[Message] = []
        self._behind: set[tuple[str | None, int | None]] = set()
        self._last_activity = time.monotonic()
        self.joined = False
        """Whether the reader has been given its share of the partitions."""
        partitions = {} if group else connection.check(*topics)
        # librdkafka wants a group's name even from a consumer that joins none.
        name = group or f"{connection.topic_prefix}novelty-broker-reader"
        self.consumer = connection.consumer(name, defaults, {"enable.partition.eof": True})
        if group:
            self.consumer.subscribe(topics, on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)
        else:
            start = [TopicPartition(topic, each, OFFSET_BEGINNING) for topic in topics for each in partitions[topic]]
            start = self.offsets_at(start, since) if since else start
            self._assigned(self.consumer, start)
            self.consumer.assign(start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, limit: int = 500, timeout: float = 0.1) -> list[Message]:
        """Up to `limit` messages: wait up to `timeout` for the first, then take those that are already here."""
        # Polled one by one: a rebalance can strike between any two, and must be able to take back what it revokes.
        self._batch = []
        while len(self._batch) < limit and (message := self.consumer.poll(timeout)) is not None:
            timeout = 0
            if (error := message.error()) is None:
                self._batch.append(message)
                self._behind.add((message.topic(), message.partition()))
            elif error.code() == KafkaError._PARTITION_EOF:
                self._behind.discard((message.topic(), message.partition()))
            elif error.fatal():
                raise KafkaException(error)
            else:
                self._connection.troubles.report(explain(error, self._connection.bootstrap, message.topic()))
        if self._batch or self._behind:
            self._last_activity = time.monotonic()
        return self._batch

    def idle_for(self, seconds: float | None) -> bool:
        """Whether the reader has its partitions, has caught up, and has had nothing for so long. Never, for None."""
        caught_up = self.joined and not self._behind
        return seconds is not None and caught_up and time.monotonic() - self._last_activity >= seconds

    def offsets_at(self, partitions: Iterable[TopicPartition], moment: datetime) -> list[TopicPartition]:
        """Where each partition's first message at or after a time is."""
        wanted = [TopicPartition(each.topic, each.partition, int(moment.timestamp() * 1000)) for each in partitions]
        try:
            return self.consumer.offsets_for_times(wanted, timeout=CONNECT_SECONDS) if wanted else []
        except KafkaException as error:
            raise explain(error.args[0], self._connection.bootstrap) from None

    def close(self) -> None:
        closing = Thread(target=self.consumer.close, daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._on_assign:
            self._on_assign(partitions)
            consumer.assign(partitions)
        self._behind |= {(each.topic, each.partition) for each in partitions}
        self._last_activity = time.monotonic()
        self.joined = True

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._on_revoke:
            self._on_revoke(partitions)
        self._lost(consumer, partitions)

    def _lost(self, _: Consumer, partitions: list[TopicPartition]) -> None:
        gone = {(each.topic, each.partition) for each in partitions}
        self._batch = [message for message in self._batch if (message.topic(), message.partition()) not in gone]
        self._behind -= gone
        self.joined = False
