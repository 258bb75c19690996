"""Creating the topics."""

from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from broker.stream.kafka.connection import CONNECT_SECONDS, ROLES, Connection, Role
from broker.stream.kafka.trouble import explain
from broker.support.errors import BrokerError

DAY_MS = 86_400_000
FOR_GOOD = -1
RESULT_DAYS = 30
"""The least time for which scores and rejected inputs stay."""
KAFKA_MESSAGE_BYTES = 2**20
"""Room for a message of 1 MB with its key and framing."""


class Topic(NamedTuple):
    name: str
    partitions: int
    created: bool


def create_topics(
    connection: Connection, partitions: int = 12, replication: int | None = None, retention_days: float = 7
) -> list[Topic]:
    """Create the topics that do not exist yet. By default each has three replicas, or one on every node if fewer.

    Spectra stay as long as Kafka by default keeps the offsets of a stopped group, which thus cannot score them twice.
    """
    connection.check()
    admin = connection.admin()
    try:
        nodes = len(admin.list_topics(timeout=CONNECT_SECONDS).brokers)
    except KafkaException as error:
        raise explain(error.args[0], connection.bootstrap) from None
    replication = replication or min(3, nodes)
    if replication > nodes:
        raise BrokerError(f"{replication} replicas need as many Kafka nodes, and the cluster has {nodes}")

    wanted = [_layout(connection.topic(role), role, partitions, replication, retention_days) for role in ROLES]
    topics = []
    for name, outcome in admin.create_topics(wanted, request_timeout=3 * CONNECT_SECONDS).items():
        failure = outcome.exception()
        if failure and failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
            raise explain(failure.args[0], connection.bootstrap, name)
        found = connection.check(name, writing=True, seconds=6 * CONNECT_SECONDS)[name]
        topics.append(Topic(name, len(found), created=not failure))
    return topics


def _layout(name: str, role: Role, partitions: int, replication: int, retention_days: float) -> NewTopic:
    days = {"spectra": retention_days, "heartbeat": 1}.get(role, max(retention_days, RESULT_DAYS))
    config = {
        "min.insync.replicas": replication // 2 + 1 if replication > 2 else 1,
        "max.message.bytes": KAFKA_MESSAGE_BYTES * (2 if role == "rejected" else 1),
        "cleanup.policy": "delete",
        "retention.ms": FOR_GOOD if role == "alerts" else int(days * DAY_MS),
        "retention.bytes": FOR_GOOD,
    }
    # Only the input needs partitions to scale. Each output partition adds work to every transaction.
    count = partitions if role == "spectra" else 1
    return NewTopic(name, count, replication, config={key: str(value) for key, value in config.items()})
