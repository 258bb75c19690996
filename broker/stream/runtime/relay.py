"""From one topic to others, exactly once: a batch's outputs and its offsets go in one transaction."""

import logging
import socket
import time
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Literal, NamedTuple, Self

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from broker.records.heartbeat import HEARTBEAT_SECONDS, Heartbeat
from broker.stream.kafka.bookmark import position
from broker.stream.kafka.connection import Connection, Headers, Role, produce
from broker.stream.kafka.reader import Hook, Reader
from broker.stream.kafka.trouble import KafkaTroubleError, explain
from broker.stream.runtime.health import Health
from broker.stream.runtime.metrics import Metrics
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

BATCH_MESSAGES = 1000
GATHER_SECONDS = 0.05
"""Short batches start at least this far apart. A transaction costs about a millisecond of CPU."""
CALL_SECONDS = 5
"""The wait for one step of a transaction. It keeps the loop turning, and a stop quick, while Kafka is down."""
RETRY_SECONDS = 0.5
JOIN_SECONDS = 30
"""An instance that has been out of its group for this long starts over with new clients."""
DEAF_SECONDS = 45
"""So does one with a partition that is silent short of its end. A dead peer's transaction explains up to 20 s."""
STALL_MS = 60_000
"""The default for max.poll.interval.ms. A loop stuck for longer loses its partitions, and fails its liveness probe."""

FETCH_BYTES = 4_000_000
"""The memory of a fetch this small is reused. That of a larger one goes back to the system and is faulted in again."""
TRANSACTION_MS = 10_000
"""A dead instance's open transaction holds up every reader until it expires."""
LARGE_REQUEST_BYTES, SMALL_REQUEST_BYTES = 1_000_000, 100_000
"""librdkafka keeps one request in flight for a partition and spins until it can send the next, so one should be enough.
But a topic's size limit applies to a whole request's messages, and others' topics may have a low one."""


class Output(NamedTuple):
    role: Role
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None


def _send_offsets(producer: Producer, offsets: list[TopicPartition], membership: object) -> None:
    """Raises Empty if the call outlives its timeout, and the producer must then be left to it.

    librdkafka waits for ever if the group's coordinator goes down at this moment (its issues 5456 and 5511).
    """
    outcome: SimpleQueue[KafkaError | None] = SimpleQueue()

    def send() -> None:
        try:
            producer.send_offsets_to_transaction(offsets, membership, CALL_SECONDS)
            outcome.put(None)
        except KafkaException as error:
            outcome.put(error.args[0])

    Thread(target=send, daemon=True).start()
    if (error := outcome.get(timeout=CALL_SECONDS + 1)) is not None:
        raise KafkaException(error)


class Relay:
    """Iterate over `batches`, and `commit` each, even an empty one. What is not committed comes again.

    Outages, rebalances and fencing are ridden out here. Heartbeats, health and lag are kept up too.
    """

    def __init__(
        self,
        connection: Connection,
        role: Literal["serve", "watch"],
        source: Role,
        sinks: Sequence[Role],
        *,
        group: str,
        metrics: Metrics,
        health: Health,
        on_assign: Hook | None = None,
    ) -> None:
        self._connection, self._role, self._group = connection, role, group
        self._source, self._sinks = connection.topic(source), [*sinks, "heartbeat"]
        self._metrics, self._health, self._on_assign = metrics, health, on_assign
        self._instance = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        try:
            self._stall_ms = int(connection.settings().get("max.poll.interval.ms", STALL_MS))
        except ValueError:
            raise BrokerError("bad Kafka settings: max.poll.interval.ms must be a whole number") from None
        self._clients: tuple[Reader, Producer] | None = None
        self._refusal: KafkaTroubleError | None = None
        self._processed = self._lag = 0
        # Only serve writes enough to gain, and a user's own batch.size is final.
        self._large_requests = role == "serve" and "batch.size" not in connection.settings()
        self._heartbeat_due = self._lag_due = self._join_due = 0.0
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

    def commit(self, batch: list[Message], outputs: list[Output], model_version: str) -> KafkaTroubleError | None:
        """Publish the outputs and mark the batch as done, or do neither and return what went wrong."""
        heartbeat = self._heartbeat(model_version, len(batch))
        if not (batch or outputs or heartbeat):
            return None
        if trouble := self._transact(batch, [*outputs, *heartbeat]):
            self._metrics.transactions["aborted"].inc()
            self._take_back(batch)
            trouble = self._refusal or trouble  # Its report may have come only with the abort.
            if trouble.kind == "too_large" and self._large_requests:
                log.info("a topic has a low size limit, so messages will go in smaller requests")
                self._large_requests = False
                self._disconnect()
                return KafkaTroubleError("other", "the request was too large, though each message may fit")
            self._connection.troubles.report(trouble)
            return trouble
        self._processed += len(batch)
        self._metrics.transactions["committed"].inc()
        self._metrics.last_commit.set_to_current_time()
        if heartbeat:
            self._heartbeat_due = time.monotonic() + HEARTBEAT_SECONDS
        return None

    def _transact(self, batch: list[Message], outputs: list[Output]) -> KafkaTroubleError | None:
        """Returns its error, since one that the client raises while another is being handled is never freed."""
        assert self._clients
        reader, producer = self._clients
        names = {role: self._connection.topic(role) for role in self._sinks}
        self._refusal = None
        try:
            producer.begin_transaction()
            for role, key, value, headers in outputs:
                produce(producer, names[role], key, value, headers)
            if batch:
                ends = dict(map(position, batch))
                offsets = [TopicPartition(self._source, partition, end + 1) for partition, end in ends.items()]
                _send_offsets(producer, offsets, reader.membership)
            producer.commit_transaction(CALL_SECONDS)
        except KafkaException as error:
            return self._trouble(error)
        except Empty:
            self._disconnect()
            return KafkaTroubleError("unreachable", f"the coordinator of the group {self._group} does not answer")
        producer.poll(0)
        return None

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
        reports = {"on_delivery": self._note_refusal, "delivery.report.only.error": True}
        identity = {"transactional.id": f"{self._group}-{self._instance}"}
        request_bytes = LARGE_REQUEST_BYTES if self._large_requests else SMALL_REQUEST_BYTES
        sending = {"transaction.timeout.ms": TRANSACTION_MS, "batch.size": request_bytes}
        producer = self._connection.producer(sending, identity | reports)
        producer.init_transactions(2 * CALL_SECONDS)
        defaults = {"max.poll.interval.ms": self._stall_ms}
        if "message.max.bytes" not in self._connection.settings():  # librdkafka refuses a fetch limit below that.
            defaults["fetch.max.bytes"] = FETCH_BYTES
        reader = Reader(self._connection, [self._source], self._group, on_assign=self._on_assign, defaults=defaults)
        self._join_due = time.monotonic() + JOIN_SECONDS
        self._clients = reader, producer
        return self._clients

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
        batch, now = reader.read(BATCH_MESSAGES), time.monotonic()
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
            self._lag, self._lag_due = reader.lag(), now + 1
            self._metrics.lag.set(self._lag)
        return batch

    def _heartbeat(self, model_version: str, finishing: int) -> list[Output]:
        if time.monotonic() < self._heartbeat_due:
            return []
        heartbeat = Heartbeat(
            role=self._role,
            instance=self._instance,
            sent_at=datetime.now(UTC),
            model_version=model_version,
            processed=self._processed + finishing,
            lag=self._lag,
        )
        return [Output("heartbeat", self._instance.encode(), heartbeat.model_dump_json().encode())]

    def _trouble(self, error: KafkaException | KafkaTroubleError) -> KafkaTroubleError:
        return error if isinstance(error, KafkaTroubleError) else explain(error.args[0], self._connection.bootstrap)
