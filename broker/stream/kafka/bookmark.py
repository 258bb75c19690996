"""Where a subscriber is in a topic, and the copy of that which Kafka keeps for a named group."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing
from threading import Event
from typing import TypeVar

from confluent_kafka import OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from broker.stream.kafka.connection import CONNECT_SECONDS, Connection
from broker.stream.kafka.reader import Hook, Reader, offsets_at
from broker.stream.kafka.times import Start
from broker.stream.kafka.trouble import expired, explain
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

Offsets = dict[int, int]
"""The next offset in each partition."""
Answer = TypeVar("Answer")

ELECTION_SECONDS = 30
_ELECTING = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError._UNKNOWN_PARTITION,
)
_TOPIC_ID = " topic_id="
_GROUP_IN_USE = (KafkaError.UNKNOWN_MEMBER_ID, KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION)


class Bookmark:
    """Looks up and moves a group's place without joining the group. With no group, it only looks up."""

    def __init__(
        self, connection: Connection, topic: str, group: str | None, partitions: list[int] | None = None
    ) -> None:
        self._connection, self._topic, self._group = connection, topic, group
        self.partitions = partitions or connection.check(topic)[topic]
        self.topic_id = connection.topic_id(topic)
        self._name = group or connection.default_group("reader")
        self._consumer = connection.consumer(self._name)
        self.origin: Offsets = {}
        """Where the group first started. It is saved beside the offsets."""

    def close(self) -> None:
        self._consumer.close()

    def start_over(self) -> Offsets:
        """Turn to a new topic of the same name, and return its start."""
        self.partitions = self._connection.check(self._topic)[self._topic]
        self.topic_id, self.origin = self._connection.topic_id(self._topic), {}
        return self.at("beginning")

    def open(self, start: Start, rewind: bool) -> Offsets:
        """Where to read from. A new group's place is saved at once, so it misses nothing even if it dies now."""
        if saved := {} if rewind else self.saved():
            log.info("the group %s resumes where it left off", self._group)
            return self._still_kept(saved)
        offsets = self.origin = self.at(start)
        if self._group and not self._ask(self._claim, offsets) and (rewind or not (offsets := self.saved())):
            raise BrokerError(f"the group {self._group} is in use: stop its other members first")
        since = {"now": "now", "beginning": "the beginning"}.get(str(start)) or f"{start:%F %T %Z}"
        log.info("reading %s from %s%s", self._topic, since, f", as the group {self._group}" if self._group else "")
        return offsets

    def saved(self, seconds: float = CONNECT_SECONDS) -> Offsets:
        """The group's place. Empty for a new group, and for one whose place was in an earlier topic of this name."""
        if not self._group:
            return {}
        offsets = {}
        for place in self._ask(self._consumer.committed, self._places(dict.fromkeys(self.partitions, 0)), seconds):
            origin, _, topic_id = (place.metadata or "").partition(_TOPIC_ID)
            if place.offset >= 0 and topic_id in ("", self.topic_id):
                offsets[place.partition] = place.offset
                self.origin |= {place.partition: int(origin)} if origin.isdecimal() else {}
        return offsets

    def save(self, offsets: Offsets, member: Consumer) -> None:
        """Kafka takes offsets only from a member of the group, unless it has none."""
        member.commit(offsets=to_commit(self._topic, self.topic_id, offsets, self.origin), asynchronous=False)

    def waiting(self, offsets: Offsets) -> dict[int, int]:
        """At most how many records lie beyond each offset. The end of each transaction counts as one."""
        return {p: max(0, end - max(first, offsets.get(p, 0))) for p, (first, end) in self._extent().items()}

    def _places(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in offsets.items()]

    def scan(
        self, start: Offsets, end: Offsets | None = None, stop: Event | None = None
    ) -> Generator[Message, None, None]:
        """The messages from one place to another, or to the present end. No group moves."""
        end = end or self.at("now")
        left = {partition: offset for partition, offset in start.items() if offset < end.get(partition, 0)}
        if not left:
            return
        with Reader(self._connection, [self._topic], on_assign=starting_at(left), on_recreated=left.clear) as reader:
            while left and not reader.idle_for(0) and not (stop and stop.is_set()):
                for message in reader.read():
                    partition, offset = position(message)
                    if offset < end.get(partition, 0):
                        yield message
                    if offset + 1 >= end.get(partition, 0):
                        left.pop(partition, None)

    def at(self, start: Start) -> Offsets:
        extent = self._extent()
        if start == "beginning":
            return {partition: first for partition, (first, _) in extent.items()}
        ends = {partition: end for partition, (_, end) in extent.items()}
        if start == "now":
            return ends
        found = self._ask(offsets_at, self._consumer, self._places(ends), start)
        return ends | {place.partition: place.offset for place in found if place.offset >= 0}

    def settled_end(self, stop: Event) -> Offsets:
        """The present end, after waiting for the transactions that are open now. An open one hides later messages."""
        uncommitted = {"isolation.level": "read_uncommitted"}
        with closing(self._connection.consumer(self._name, fixed=uncommitted)) as consumer:
            written = {p: end for p, (_, end) in self._extent(consumer).items()}
        while True:
            ends = self.at("now")
            if all(ends[p] >= end for p, end in written.items()) or stop.wait(0.1):
                return ends

    def _still_kept(self, saved: Offsets) -> Offsets:
        """A saved place, moved to the beginning of partitions that are new or that no longer hold it."""
        offsets = {}
        for partition, (first, _) in self._extent().items():
            offset = saved.get(partition, first)
            if offset < first:
                self._connection.troubles.report(expired(self._topic, partition, offset, first - offset))
            offsets[partition] = max(first, offset)
        return offsets

    def _extent(self, consumer: Consumer | None = None) -> dict[int, tuple[int, int]]:
        """Each partition's first offset and its end, which stops short of any open transaction."""
        watermarks = (consumer or self._consumer).get_watermark_offsets
        return {p: self._ask(watermarks, TopicPartition(self._topic, p), CONNECT_SECONDS) for p in self.partitions}

    def _claim(self, offsets: Offsets) -> bool:
        """Save a place from outside the group. False if it has members."""
        try:
            self.save(offsets, self._consumer)
        except KafkaException as error:
            if error.args[0].code() in _GROUP_IN_USE:
                return False
            raise
        return True

    def _ask(self, request: Callable[..., Answer], *arguments: object) -> Answer:
        """Kafka's answer. The request is repeated while Kafka elects a leader, as it does in a new cluster."""
        deadline = time.monotonic() + ELECTION_SECONDS
        while True:
            try:
                return request(*arguments)
            except KafkaException as error:
                if error.args[0].code() == KafkaError._UNKNOWN_PARTITION:
                    self._connection.check(self._topic)  # Kafka may merely be down, and this tells which.
                if error.args[0].code() not in _ELECTING or time.monotonic() > deadline:
                    raise explain(error.args[0], self._connection.bootstrap, self._topic) from None
            time.sleep(0.1)


def to_commit(topic: str, topic_id: str, offsets: Offsets, origin: Offsets | None = None) -> list[TopicPartition]:
    """Offsets with the topic's id in their metadata. Kafka would take a late commit for a new topic of the name."""
    metadata = {partition: f"{(origin or {}).get(partition, '')}{_TOPIC_ID}{topic_id}" for partition in offsets}
    return [TopicPartition(topic, partition, offset, metadata[partition]) for partition, offset in offsets.items()]


def position(message: Message) -> tuple[int, int]:
    """A received message's partition and offset."""
    return message.partition() or 0, message.offset() or 0


def starting_at(offsets: Offsets) -> Hook:
    """Makes a reader start at these offsets, and at the end of any other partition."""

    def seek(partitions: list[TopicPartition]) -> None:
        for place in partitions:
            place.offset = offsets.get(place.partition, OFFSET_END)

    return seek
