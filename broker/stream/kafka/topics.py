"""Creating the topics, and giving those that exist the settings that delivery relies on."""

import logging
import math
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
    NewTopic,
)

from broker.stream.kafka.connection import CONNECT_SECONDS, ROLES, Connection, Role
from broker.stream.kafka.trouble import explain
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

DAY_MS = 86_400_000
FOR_GOOD = -1
RESULT_DAYS = 30
"""The least time for which scores and rejected inputs stay."""
KAFKA_MESSAGE_BYTES = 2**20
"""Room for a message of 1 MB with its key and framing."""
PROGRESS_SEGMENT_BYTES = 2**23
"""Kafka never compacts the newest segment, and a new group reads all of it."""
_DISPENSABLE = {"min.insync.replicas", "segment.bytes", "retention.bytes"}
"""Managed services may keep these settings to themselves."""
_REFUSED_SETTING = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)


class Topic(NamedTuple):
    name: str
    partitions: int
    created: bool


def create_topics(
    connection: Connection, partitions: int = 12, replication: int | None = None, retention_days: float = 7
) -> list[Topic]:
    """Create the topics that do not exist yet. By default each has three replicas, or one on every node if fewer."""
    connection.check()
    admin = connection.admin()
    try:
        cluster = admin.list_topics(timeout=CONNECT_SECONDS)
    except KafkaException as error:
        raise explain(error.args[0], connection.bootstrap) from None
    nodes = len(cluster.brokers)
    replication = replication or min(3, nodes)
    if replication > nodes:
        raise BrokerError(f"{replication} replicas need as many Kafka nodes, and the cluster has {nodes}")

    # Only the input needs partitions to scale. Each output partition adds work to every transaction.
    wanted = []
    for role in ROLES:
        count, config = partitions if role == "spectra" else 1, _config(role, replication, retention_days)
        wanted.append(NewTopic(connection.topic(role), count, replication, config=config))
    created = _create(admin, wanted, connection.bootstrap)
    found = connection.check(*created, writing=True, seconds=6 * CONNECT_SECONDS)
    for role in ROLES:
        if existing := cluster.topics.get(name := connection.topic(role)):
            replicas = min((len(each.replicas) for each in existing.partitions.values()), default=replication)
            if replicas < replication:
                log.warning("%s has %d of %d replicas, so it may be lost with a node", name, replicas, replication)
            _mend(admin, name, _config(role, replicas, retention_days))
    return [Topic(name, len(found[name]), created[name]) for name in created]


def _create(admin: AdminClient, wanted: list[NewTopic], bootstrap: str) -> dict[str, bool]:
    """Whether each topic is new. One that is refused for a dispensable setting is asked for again without it."""
    outcomes = admin.create_topics(wanted, request_timeout=3 * CONNECT_SECONDS)
    created = {}
    for topic in wanted:
        failure = outcomes[topic.topic].exception()
        error, config = failure.args[0] if failure else None, topic.config or {}
        if not error or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
            created[topic.topic] = not error
        elif error.code() in _REFUSED_SETTING and (suspects := _DISPENSABLE & config.keys()):
            dropped = {name for name in suspects if name in error.str()} or suspects
            log.warning("%s: Kafka refuses %s, so its own default applies", topic.topic, ", ".join(sorted(dropped)))
            config = {name: value for name, value in config.items() if name not in dropped}
            retry = NewTopic(topic.topic, topic.num_partitions, topic.replication_factor, config=config)
            created |= _create(admin, [retry], bootstrap)
        else:
            raise explain(error, bootstrap, topic.topic)
    return created


def _mend(admin: AdminClient, topic: str, wanted: dict[str, str]) -> None:
    """Raise the settings that fall short and are only the cluster's defaults. One that somebody chose stays."""
    (answer,) = admin.describe_configs([ConfigResource("topic", topic)], request_timeout=CONNECT_SECONDS).values()
    if failure := answer.exception():
        log.warning("%s: cannot check its settings: %s", topic, failure.args[0].str())
        return
    changes = []
    for name, entry in answer.result().items():
        if name not in wanted or _suffices(entry.value, wanted[name]):
            continue
        if ConfigSource(entry.source) != ConfigSource.DYNAMIC_TOPIC_CONFIG:
            changes.append(ConfigEntry(name, wanted[name], incremental_operation=AlterConfigOpType.SET))
        else:
            log.warning("%s keeps its own %s=%s, though it should have %s", topic, name, entry.value, wanted[name])
    if changes:
        text = ", ".join(f"{each.name}={each.value}" for each in changes)
        resource = ConfigResource("topic", topic, incremental_configs=changes)
        (answer,) = admin.incremental_alter_configs([resource], request_timeout=CONNECT_SECONDS).values()
        if failure := answer.exception():
            raise BrokerError(f"{topic} needs {text}, or it may lose messages. Kafka refuses: {failure.args[0].str()}")
        log.warning("%s had Kafka's defaults, and now has %s", topic, text)


def _suffices(value: str, wanted: str) -> bool:
    if wanted.isalpha():
        return value == wanted
    has, needs = (math.inf if int(each) == FOR_GOOD else int(each) for each in (value, wanted))
    return has >= needs


def _config(role: Role, replication: int, retention_days: float) -> dict[str, str]:
    days = {"spectra": retention_days, "heartbeat": 1}.get(role, max(retention_days, RESULT_DAYS))
    config = {
        "min.insync.replicas": replication // 2 + 1 if replication > 2 else 1,
        "max.message.bytes": KAFKA_MESSAGE_BYTES * (2 if role == "rejected" else 1),
        "cleanup.policy": "delete",
        "retention.ms": FOR_GOOD if role in ("alerts", "epochs", "progress") else int(days * DAY_MS),
        "retention.bytes": FOR_GOOD,
    }
    if role == "progress":
        config |= {"cleanup.policy": "compact", "segment.bytes": PROGRESS_SEGMENT_BYTES}
    return {name: str(value) for name, value in config.items()}
