"""Reading topics in batches, and knowing when there is nothing left to read."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from threading import Thread
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition

from broker.stream.kafka.connection import CONNECT_SECONDS, Connection
from broker.stream.kafka.settings import Config
from broker.stream.kafka.trouble import KafkaTroubleError, Skips, explain, recreated

CLOSE_SECONDS = 3
"""Leaving a group can hang while Kafka is unreachable. The group notices the absence anyway."""

LOOK_SECONDS = 1.0
"""How often a reader asks whether a topic was recreated, and how long it waits for the answer."""

BATCH_BYTES = 32_000_000
"""A batch ends here, however few messages it has. That is 150 SDSS spectra in JSON, to share a transaction's cost."""

# Every rebalance revokes all partitions and assigns afresh, so that nothing read in one generation of the group
# can be committed in another.
_FIXED = {"enable.partition.eof": True, "group.protocol": "classic", "partition.assignment.strategy": "roundrobin"}

_YEAR_3000_MS = 32_503_680_000_000

Hook = Callable[[list[TopicPartition]], None]


class Reader:
    """A consumer of committed messages. It commits nothing itself.

    With a `group` it shares the partitions with other members, and resumes from the group's offsets.
    `on_assign` may set the offsets of the partitions it is given; `on_revoke` may commit, and is not called for
    partitions that were lost. Without a group it reads every partition, from `since` or else from the beginning.

    When a topic is deleted and made again, the reader calls `on_recreated` and starts over with the new one. It notices
    within a second, or as soon as offsets go back. An `exact` reader asks Kafka before it returns each batch, so none
    is from a wrong offset.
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
        on_recreated: Callable[[], None] = lambda: None,
        exact: bool = False,
        defaults: Config | None = None,
        id_suffix: str = "",
    ) -> None:
        self._connection, self._topics, self._group = connection, topics, group
        self._on_assign, self._on_revoke, self._on_recreated = on_assign, on_revoke, on_recreated
        self._exact, self._defaults, self._id_suffix = exact, defaults, id_suffix
        self._batch: list[Message] = []
        self._put_back: list[Message] = []
        self._behind: dict[tuple[str | None, int | None], float] = {}
        """The partitions not yet read to their end, and when each last moved."""
        self._offsets: dict[tuple[str | None, int | None], int] = {}
        """Of the last message from each partition."""
        self._last_activity = time.monotonic()
        self.joined = False
        """Whether the reader has been given its share of the partitions."""
        self.membership: object = None
        """Its group metadata as of the last assignment. Kafka refuses offsets that come with an outdated one."""
        self.full = False
        """Whether the last batch was cut short by its limits."""
        partitions = {} if group else connection.check(*topics)
        self.topic_ids = {topic: connection.topic_id(topic) for topic in topics}
        self._next_look = time.monotonic() + LOOK_SECONDS
        self._open(partitions, since)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def read(self, limit: int = 500, timeout: float = 0.1) -> list[Message]:
        """Up to `limit` messages: wait up to `timeout` for the first, then take those that are already here."""
        # Polled one by one: a rebalance can strike between any two, and must be able to take back what it revokes.
        self._batch, self._put_back, self.full = self._put_back, [], False
        now, size, timeout = time.monotonic(), sum(map(len, self._batch)), 0 if self._batch else timeout
        while not self.full and (message := self.consumer.poll(timeout)) is not None:
            timeout = 0
            if (error := message.error()) is None:
                self._batch.append(message)
                size += len(message) + len(message.key() or b"")
                self.full = len(self._batch) >= limit or size >= BATCH_BYTES
                place, offset = (message.topic(), message.partition()), message.offset() or 0
                if offset <= self._offsets.get(place, -1):  # The client may have gone to the start of a new topic.
                    self._next_look = now
                self._behind[place], self._offsets[place] = now, offset
            elif error.code() == KafkaError._PARTITION_EOF:
                self._behind.pop((message.topic(), message.partition()), None)
            elif error.fatal():
                raise KafkaException(error)
            elif self._group or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                self._connection.troubles.report(explain(error, self._connection.bootstrap, message.topic()))
        if self._skips:
            self._next_look = now
        self._follow_recreation(must_know=self._exact and bool(self._batch))
        while self._skips:  # A recreated topic also makes the client skip, but its new client has skipped nothing.
            self._connection.troubles.report(self._skips.pop())
        if self._batch or self._behind:
            self._last_activity = time.monotonic()
        return self._batch

    def idle_for(self, seconds: float | None) -> bool:
        """Whether the reader has its partitions, has caught up, and has had nothing for so long. Never, for None."""
        caught_up = self.joined and not self._behind
        return seconds is not None and caught_up and time.monotonic() - self._last_activity >= seconds

    def stuck_for(self, seconds: float) -> bool:
        """Whether some partition has given neither a message nor its end for so long."""
        return any(time.monotonic() - moved > seconds for moved in self._behind.values())

    def put_back(self, rest: list[Message]) -> None:
        """Have the next batch begin with the end of the last."""
        self._put_back, self.full = rest, self.full or bool(rest)

    def rewind(self, batch: list[Message]) -> None:
        """Read the last batch again."""
        batch, self._put_back = [*batch, *self._put_back], []
        for place, offset in {(each.topic(), each.partition()): each.offset() for each in reversed(batch)}.items():
            self.consumer.seek(TopicPartition(*place, offset))  # type: ignore[arg-type]
            self._behind[place] = time.monotonic()

    def lag(self) -> int:
        """How many messages wait in its partitions, as of the last fetch."""
        behind = [each for each in self.consumer.assignment() if (each.topic, each.partition) in self._behind]
        places = self.consumer.position(behind) if behind else []
        if untouched := [each for each in places if each.offset < 0]:
            places = [each for each in places if each.offset >= 0]
            with suppress(KafkaException):
                places += self.consumer.committed(untouched, timeout=0.2)
        extents = [self.consumer.get_watermark_offsets(each, cached=True) for each in places]
        return sum(max(0, end - max(0, first, each.offset)) for each, (first, end) in zip(places, extents, strict=True))

    def close(self) -> None:
        closing = Thread(target=self.consumer.close, daemon=True)
        closing.start()
        closing.join(CLOSE_SECONDS)
        self._batch = []  # Frees the messages now. The reader itself is in a cycle, and waits for the collector.

    def _open(self, partitions: dict[str, list[int]], since: datetime | None = None) -> None:
        # librdkafka wants a group's name even from a consumer that joins none. No ACL need allow that name.
        name = self._group or self._connection.default_group("reader")
        self._skips = Skips()
        consumer = self.consumer = self._connection.consumer(name, self._defaults, _FIXED, self._id_suffix, self._skips)
        if self._group:
            consumer.subscribe(self._topics, on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost)
            return
        start = [TopicPartition(topic, each, OFFSET_BEGINNING) for topic in partitions for each in partitions[topic]]
        try:
            start = offsets_at(consumer, start, since) if since else start
        except KafkaException as error:
            raise explain(error.args[0], self._connection.bootstrap) from None
        self._assigned(consumer, start)
        consumer.assign(start)

    def _follow_recreation(self, must_know: bool) -> None:
        """Start over if a topic has a new id. Kafka's client would carry on at the old offsets."""
        if not must_know and time.monotonic() < self._next_look:
            return
        pause = LOOK_SECONDS
        try:
            seconds = CONNECT_SECONDS / 2 if must_know else LOOK_SECONDS
            topic_ids = {topic: self._connection.topic_id(topic, seconds) for topic in self._topics}
            if topic_ids != self.topic_ids:
                self._start_over(topic_ids)
        except KafkaTroubleError as trouble:
            if must_know:
                raise
            if trouble.kind == "missing_topic":
                self._connection.troubles.report(trouble)
            else:
                pause = CONNECT_SECONDS  # While Kafka is down, each look holds up the messages that are already here.
        self._next_look = time.monotonic() + pause

    def _start_over(self, topic_ids: dict[str, str]) -> None:
        partitions = self._connection.check(*self._topics)
        self._on_recreated()
        for topic, _ in topic_ids.items() - self.topic_ids.items():
            self._connection.troubles.report(recreated(topic))
        self.close()
        self.topic_ids, self._behind, self.joined = topic_ids, {}, False
        if not self._group:
            self._on_assign = None  # The offsets that it sets are the old topic's.
        self._open(partitions)

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._on_assign:
            self._on_assign(partitions)
            consumer.assign(partitions)
        self._behind |= {(each.topic, each.partition): time.monotonic() for each in partitions}
        self._last_activity = time.monotonic()
        self.joined, self.membership = True, consumer.consumer_group_metadata()

    def _revoked(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if self._on_revoke and consumer is self.consumer:
            self._on_revoke(partitions)
        self._lost(consumer, partitions)

    def _lost(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if consumer is not self.consumer:  # It has been replaced, and was slow to close.
            return
        gone = {(each.topic, each.partition) for each in partitions}
        self._batch = [message for message in self._batch if (message.topic(), message.partition()) not in gone]
        self._behind = {place: moved for place, moved in self._behind.items() if place not in gone}
        self.joined = False


def offsets_at(consumer: Consumer, places: Iterable[TopicPartition], moment: datetime) -> list[TopicPartition]:
    """Each partition's first message at or after a time. The offset is OFFSET_END where there is none."""
    wanted = [TopicPartition(place.topic, place.partition, int(moment.timestamp() * 1000)) for place in places]
    return consumer.offsets_for_times(wanted, timeout=CONNECT_SECONDS)


def sent_at(message: Message) -> datetime | None:
    """The message's Kafka timestamp, unless its sender left it out or gave one that no calendar holds."""
    _, milliseconds = message.timestamp()
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if 0 < milliseconds < _YEAR_3000_MS else None
