"""A producer that writes in transactions."""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread

from confluent_kafka import KafkaError, KafkaException, Message, Producer, TopicPartition

from broker.stream.kafka.connection import Connection

CALL_SECONDS = 5
"""The wait for one step of a transaction. It keeps the loop turning, and a stop quick, while Kafka is down."""
TRANSACTION_MS = 10_000
"""A dead instance's open transaction holds up every reader until it expires."""
LARGE_REQUEST_BYTES, SMALL_REQUEST_BYTES = 1_000_000, 100_000
"""A batch should fit one request, because librdkafka spins while a partition's next request waits.

But a topic's size limit applies to a whole request. If a topic refuses the large size, the small one is used.
"""


def transactional_producer(
    connection: Connection, name: str, on_failure: Callable[[KafkaError, Message], None], *, large_requests: bool
) -> Producer:
    """Starting it makes Kafka settle any transaction that an earlier producer of this name left open."""
    defaults = {
        "transaction.timeout.ms": TRANSACTION_MS,
        "batch.size": LARGE_REQUEST_BYTES if large_requests else SMALL_REQUEST_BYTES,
        "linger.ms": 100,  # The commit sends everything at once, so no request has to wait for an earlier part.
    }
    fixed = {"transactional.id": name, "on_delivery": on_failure, "delivery.report.only.error": True}
    producer = connection.producer(defaults, fixed)
    producer.init_transactions(2 * CALL_SECONDS)
    return producer


def send_offsets(producer: Producer, offsets: list[TopicPartition], membership: object) -> None:
    """Raises queue.Empty if the call outlives its timeout, and the producer must not be used again.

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
