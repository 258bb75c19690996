"""librdkafka's in-process imitation of Kafka, for the demo.

It keeps about 5 MiB per partition and silently drops what is older, shows aborted transactions, and forgets offsets
sent in a transaction. So pace what you send, count what comes out, and run one service from start to end.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Producer

from broker.stream.kafka.connection import CONNECT_SECONDS, ROLES, Connection


class _EmbeddedConnection(Connection):
    """The imitation cannot describe a topic. Nor can it recreate one, or deny access to one."""

    def topic_id(self, topic: str, seconds: float = CONNECT_SECONDS) -> str:
        return topic

    def permitted(self, topic: str) -> set[Any]:
        return set()


@contextmanager
def embedded_cluster() -> Iterator[Connection]:
    """A connection to a cluster that has all the topics and lives as long as the block."""
    host = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (node,) = host.list_topics(timeout=CONNECT_SECONDS).brokers.values()
    # The imitation answers an empty fetch only when its wait is over.
    settings = {"security.protocol": "plaintext", "fetch.wait.max.ms": 10}
    connection = _EmbeddedConnection(f"{node.host}:{node.port}", settings=settings)
    for role in ROLES:
        host.list_topics(connection.topic(role), CONNECT_SECONDS)  # Asking for a topic creates it.
    yield connection
