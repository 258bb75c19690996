"""From one topic to others, exactly once: a batch's outputs and its offsets go in one transaction."""

import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from queue import Empty
from threading import Event
from typing import NamedTuple, Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from broker.records.alert import Alert
from broker.stream.kafka.bookmark import Bookmark, Offsets, position, to_commit
from broker.stream.kafka.connection import ANY_PARTITION, ROLES, Connection, Headers, Role, produce
from broker.stream.kafka.progress import Progress, progress_key, resume
from broker.stream.kafka.reader import Hook, Reader
from broker.stream.kafka.times import Start
from broker.stream.kafka.transactions import CALL_SECONDS, send_offsets, transactional_producer
from broker.stream.kafka.trouble import KafkaTroubleError, explain
from broker.stream.runtime.health import Health
from broker.stream.runtime.heartbeats import HeartbeatSchedule
from broker.stream.runtime.metrics import Metrics
from broker.stream.runtime.optional_topics import OptionalTopics
from broker.support.errors import BrokerError
from broker.support.memory import release_memory

log = logging.getLogger(__name__)

BATCH_MESSAGES = 1000
GATHER_SECONDS = 0.015
"""Short batches start at least this far apart. An alert may wait as long, and a transaction costs 1 ms of CPU."""
RETRY_SECONDS = 0.5
JOIN_SECONDS = 30
"""An instance that has been out of its group for this long starts over with new clients."""
DEAF_SECONDS = 45
"""It also starts over if a partition with unread messages gives none for this long. A dead peer can block it 20 s."""
STALL_MS = 60_000
"""The default for max.poll.interval.ms. A loop stuck for longer loses its partitions, and fails its liveness probe."""
BATCH_SHARE = 0.05
"""The share of that interval after which the work on a batch ends."""

FETCH_BYTES = 4_000_000
"""The allocator reuses the memory of a fetch this small. A larger fetch needs fresh pages each time."""


class Output(NamedTuple):
    role: Role
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None
    partition: int = ANY_PARTITION

    @classmethod
    def of_alert(cls, alert: Alert) -> Self:
        return cls("alerts", alert.alert_id.encode(), alert.model_dump_json().encode())


class Relay:
    """Iterate over `batches`, and `commit` each, even an empty one. What is not committed comes again.

    Outages, rebalances and fencing are ridden out here. Heartbeats, health and lag are kept up too.

    batch_messages: the most in one batch.
    large_requests: for a service that writes much. A user's own batch.size is final.
    optional_sinks: their outputs are dropped, with a warning, while their topics cannot be used.
    on_assign: gets the partitions with the offsets at which the group resumes, and may change those.
    on_too_large: gets the outputs of a batch in which Kafka refused a message for its size.
    introduce: is called before each joining of the group, and returns the end of the member's client id.
    """

    def __init__(
        self,
        connection: Connection,
        role: str,
        source: Role,
        sinks: Sequence[Role],
        *,
        group: str,
        metrics: Metrics,
        health: Health,
        batch_messages: int = BATCH_MESSAGES,
        large_requests: bool = False,
        optional_sinks: Sequence[Role] = (),
        on_assign: Hook = lambda _: None,
        on_too_large: Callable[[list[Output]], None] = lambda _: None,
        introduce: Callable[[], str] = lambda: "",
    ) -> None:
        self._connection, self._group, self._batch_messages = connection, group, batch_messages
        self._source, self._sinks = connection.topic(source), [*sinks, "heartbeat"]
        self._optional = OptionalTopics(connection, ["progress", *optional_sinks], metrics)
        self._metrics, self._health = metrics, health
        self._on_assign, self._on_too_large, self._introduce = on_assign, on_too_large, introduce
        self._heartbeats = HeartbeatSchedule(role)
        try:
            self._stall_ms = int(connection.settings().get("max.poll.interval.ms", STALL_MS))
        except ValueError:
            raise BrokerError("bad Kafka settings: max.poll.interval.ms must be a whole number") from None
        self._clients: tuple[Reader, Producer] | None = None
        self._refusal: KafkaTroubleError | None = None
        self._large_requests = large_requests and "batch.size" not in connection.settings()
        self._seconds_each = 0.0
        self._lag_due = self._join_due = 0.0
        connection.troubles.on_trouble = lambda kind: metrics.troubles[kind].inc()
        metrics.ready.set_function(lambda: health.ready and health.alive)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._disconnect()

    def batches(self, stop: Event, exit_when_idle: float | None = None) -> Iterator[list[Message]]:
        """Batches until `stop` is set. With `exit_when_idle` this is a job, which fails if it cannot get started."""
        can_wait = exit_when_idle is None
        while not stop.is_set():
            self._health.tick(self._stall_ms / 1000)
            started = time.monotonic()
            try:
                reader, _ = self._clients or self._connect()
                batch = self._read(reader)
            except (KafkaException, KafkaTroubleError) as error:
                self._disconnect()
                if not can_wait:
                    raise self._trouble(error) from None
                self._connection.troubles.report(self._trouble(error))
                stop.wait(4 * RETRY_SECONDS)
                continue
            if reader.joined:
                can_wait = True
                yield batch
            if not batch and self._clients and reader.idle_for(exit_when_idle):
                return
            if not reader.full:
                stop.wait(started + GATHER_SECONDS - time.monotonic())

    def in_time(self, batch: list[Message], most: int = 1) -> Iterator[list[Message]]:
        """The batch in parts of up to `most`. When time is up, the rest is cut from the batch, and comes again.

        A batch that outlasted the poll interval could never be committed.
        """
        seconds, done = BATCH_SHARE * self._stall_ms / 1000, 0
        deadline = time.monotonic() + seconds
        while done < len(batch) and ((start := time.monotonic()) < deadline or not done):
            size = most if most * self._seconds_each <= seconds else max(1, int(seconds / self._seconds_each))
            yield (part := batch[done : done + size])
            done, self._seconds_each = done + len(part), (time.monotonic() - start) / len(part)
        if self._clients:
            self._clients[0].put_back(batch[done:])
        del batch[done:]

    def commit(self, batch: list[Message], outputs: list[Output], model_version: str) -> bool:
        """Publish the outputs and mark the batch as done, and return True. Or do neither, and return False."""
        heartbeat = self._heartbeats.due(model_version, len(batch))
        if not (batch or outputs or heartbeat):
            return True
        beat = (
            [Output("heartbeat", heartbeat.instance.encode(), heartbeat.model_dump_json().encode())]
            if heartbeat
            else []
        )
        if trouble := self._transact(batch, [*outputs, *beat]):
            self._metrics.transactions["aborted"].inc()
            self._take_back(batch)
            self._react(self._refusal or trouble, outputs)  # A refusal's report may have come only with the abort.
            return False
        self._heartbeats.committed(len(batch), heartbeat)
        self._metrics.transactions["committed"].inc()
        self._metrics.last_commit.set_to_current_time()
        return True

    def past_alerts(self, since: Start, places: dict[str, Offsets], stop: Event) -> Iterator[Message]:
        """Those from a time on, or from the topic's place in `places`, which moves. It waits for open transactions.

        Places go by the topic's id, since offsets mean nothing in a recreated topic.
        """
        with closing(Bookmark(self._connection, self._connection.topic("alerts"), None)) as topic:
            read_to, end = places.setdefault(topic.topic_id, {}), topic.settled_end(stop)
            start = {part: max(offset, read_to.get(part, 0)) for part, offset in topic.at(since).items()}
            for message in topic.scan(start, end, stop):
                self._health.tick(self._stall_ms / 1000)
                yield message
                partition, offset = position(message)
                read_to[partition] = offset + 1

    def rejoin(self) -> None:
        """Leave the group. The next batch comes after joining it again."""
        self._disconnect()

    def _writes(self, role: Role) -> bool:
        return role not in self._optional.missing

    def _react(self, trouble: KafkaTroubleError, outputs: list[Output]) -> None:
        if trouble.kind == "too_large" and self._large_requests:
            log.info("a topic has a low size limit, so messages will go in smaller requests")
            self._large_requests = False
            self._disconnect()
            return
        self._connection.troubles.report(trouble)
        if trouble.kind == "too_large":
            self._on_too_large(outputs)
        elif trouble.kind in ("missing_topic", "forbidden"):
            self._disconnect()  # Connecting finds out which topics can still be used.

    def _transact(self, batch: list[Message], outputs: list[Output]) -> KafkaTroubleError | None:
        """The error is returned, not raised: the client leaks an exception that it raises inside an `except`."""
        assert self._clients
        reader, producer = self._clients
        names = {role: self._connection.topic(role) for role in ROLES if self._writes(role)}
        topic_id = reader.topic_ids[self._source]
        ends = {partition: offset + 1 for partition, offset in dict(map(position, batch)).items()}
        self._refusal = None
        try:
            producer.begin_transaction()
            for role, key, value, headers, partition in [*outputs, *self._progress(ends, topic_id)]:
                if role in names:
                    produce(producer, names[role], key, value, headers, partition)
            if batch:
                send_offsets(producer, to_commit(self._source, topic_id, ends), reader.membership)
            producer.commit_transaction(CALL_SECONDS)
        except KafkaException as error:
            return self._trouble(error)
        except Empty:
            self._disconnect()
            return KafkaTroubleError("unreachable", f"the coordinator of the group {self._group} does not answer")
        producer.poll(0)
        return None

    def _progress(self, ends: Offsets, topic_id: str) -> Iterator[Output]:
        for partition, offset in ends.items():
            value = Progress(offset=offset, topic_id=topic_id).model_dump_json().encode()
            yield Output("progress", progress_key(self._group, self._source, partition), value)

    def _take_back(self, batch: list[Message]) -> None:
        """Abort and seek back. If even that fails, the outcome is unknown, and only Kafka can settle it.

        A new producer with the same transactional.id makes Kafka finish or abort the old transaction, and a new
        consumer resumes from whichever offsets that leaves.
        """
        if not self._clients:
            return
        reader, producer = self._clients
        try:
            producer.abort_transaction(CALL_SECONDS)
            reader.rewind(batch)
        except KafkaException:
            self._disconnect()
        else:
            time.sleep(RETRY_SECONDS)

    def _connect(self) -> tuple[Reader, Producer]:
        self._connection.check(*map(self._connection.topic, self._sinks), writing=True, seconds=CALL_SECONDS)
        self._connection.check(self._source, seconds=CALL_SECONDS)
        self._optional.look()
        id_suffix = self._introduce()
        name = f"{self._group}-{self._heartbeats.instance}"
        producer = transactional_producer(
            self._connection, name, self._note_refusal, large_requests=self._large_requests
        )
        defaults = {"max.poll.interval.ms": self._stall_ms}
        if "message.max.bytes" not in self._connection.settings():  # librdkafka refuses a fetch limit below that.
            defaults["fetch.max.bytes"] = FETCH_BYTES
        reader = Reader(
            self._connection,
            [self._source],
            self._group,
            on_assign=self._assigned,
            exact=True,
            defaults=defaults,
            id_suffix=id_suffix,
        )
        self._join_due = time.monotonic() + JOIN_SECONDS
        self._clients = reader, producer
        return self._clients

    def _assigned(self, places: list[TopicPartition]) -> None:
        if places:
            resume(self._connection, self._source, self._group, places, has_copy=self._writes("progress"))
        self._on_assign(places)
        gc.collect()  # The state from before the rejoining is in cycles.
        release_memory()

    def _note_refusal(self, error: KafkaError, message: Message) -> None:
        """A message that Kafka refuses can make the commit time out, which would hide the cause."""
        trouble = explain(error, self._connection.bootstrap, message.topic())
        if trouble.kind in ("too_large", "forbidden", "missing_topic"):
            self._refusal = trouble

    def _disconnect(self) -> None:
        self._health.ready = False
        if self._clients:
            (reader, producer), self._clients = self._clients, None
            producer.purge(blocking=False)
            reader.close()

    def _read(self, reader: Reader) -> list[Message]:
        self._optional.look_if_due()
        batch, now = reader.read(self._batch_messages), time.monotonic()
        if reader.joined and not self._health.ready:
            partitions = sorted(each.partition for each in reader.consumer.assignment())
            log.info("reading %s, partitions %s", self._source, partitions)
        if reader.joined or self._health.ready:
            self._join_due = now + JOIN_SECONDS
        elif now > self._join_due:
            raise KafkaTroubleError("other", f"could not join the group {self._group} within {JOIN_SECONDS} s")
        if reader.stuck_for(DEAF_SECONDS):
            raise KafkaTroubleError("other", f"a partition of {self._source} has not moved for {DEAF_SECONDS} s")
        self._health.ready = reader.joined
        if now >= self._lag_due:
            self._heartbeats.lag, self._lag_due = reader.lag(), now + 1
            self._metrics.lag.set(self._heartbeats.lag)
        return batch

    def _trouble(self, error: KafkaException | KafkaTroubleError) -> KafkaTroubleError:
        return error if isinstance(error, KafkaTroubleError) else explain(error.args[0], self._connection.bootstrap)
