"""How every client reaches Kafka: the servers, the topics' names and the clients' defaults."""

import time
from collections.abc import Callable, Mapping
from enum import Enum
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, cast, get_args

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient, TopicDescription  # type: ignore[attr-defined]

from broker.stream.kafka.settings import Config, Environment, command_line_settings, gather, pairs, security_defaults
from broker.stream.kafka.trouble import KafkaTroubleError, Skips, Troubles, explain
from broker.support.errors import BrokerError

Role = Literal["spectra", "scores", "alerts", "rejected", "heartbeat", "epochs", "progress"]
ROLES: tuple[Role, ...] = get_args(Role)
Headers = list[tuple[str, str | bytes | None]]
Client = TypeVar("Client", Producer, Consumer, AdminClient)

ANY_PARTITION = -1
"""Lets the key choose."""
CONNECT_SECONDS = 10.0
"""How long a command waits for its first answer from Kafka."""

_LOG_WARNINGS = 4
_DEFAULTS = {
    "allow.auto.create.topics": False,  # Kafka would give the topic its own retention, of a week.
    "socket.keepalive.enable": True,
    "socket.nagle.disable": True,
    "reconnect.backoff.max.ms": 2000,
    "retry.backoff.ms": 10,  # At the default, each of a run of transactions waits 100 ms for the one before.
}
_PRODUCER_DEFAULTS = {
    "message.max.bytes": 2_000_000,  # Our own limit refuses a message first, and says why.
    "queue.buffering.max.kbytes": 65_536,
    "partitioner": "murmur2_random",  # As in Java, so that a key has one partition whoever sends it.
}
_CONSUMER_DEFAULTS = {
    "auto.offset.reset": "earliest",
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
    "fetch.wait.max.ms": 100,
    "queued.max.messages.kbytes": 32_768,
    "fetch.queue.backoff.ms": 10,  # The default stalls a busy consumer for a second whenever its queue has filled.
}


class Connection:
    """Where Kafka is and how to talk to it. What is not given comes from the NOVELTY_BROKER_* environment.

    librdkafka settings come from `config_file`, then NOVELTY_BROKER_KAFKA_<SETTING>, then `settings`; the last wins.
    A setting with `.file` after its name is read from that file.
    """

    def __init__(
        self,
        bootstrap: str,
        *,
        topic_prefix: str | None = None,
        topics: Mapping[str, str] | None = None,
        settings: Config | None = None,
        config_file: Path | str | None = None,
    ) -> None:
        environment = Environment()
        self.bootstrap = bootstrap
        self.topic_prefix = environment.topic_prefix if topic_prefix is None else topic_prefix
        self._topics = topics or pairs(environment.topic.split(), "--topic")
        self._settings = settings or command_line_settings(environment.kafka.get("option", "").split())
        self._config_file = config_file or environment.kafka.get("config")
        self._describer: AdminClient | None = None
        self.troubles = Troubles(bootstrap)
        if not bootstrap.strip():
            raise BrokerError("the bootstrap address is empty: give Kafka's HOST:PORT")
        if unknown := sorted(self._topics.keys() - ROLES):
            raise BrokerError(f"there is no topic role {unknown[0]!r}: choose from {', '.join(ROLES)}")
        if len(set(map(self.topic, ROLES))) < len(ROLES):
            raise BrokerError("each role needs a topic of its own")

    @classmethod
    def of(cls, target: str | Self) -> Self:
        """The connection itself, or one to a bootstrap address."""
        return cls(target) if isinstance(target, str) else target

    def topic(self, role: Role) -> str:
        return self._topics.get(role, self.topic_prefix + role)

    def default_group(self, command: str) -> str:
        return f"{self.topic_prefix}novelty-broker-{command}"

    def settings(self) -> dict[str, Any]:
        """The user's librdkafka settings. Files are read on each call, so that a new client gets rotated secrets."""
        return gather(self._config_file, self._settings)

    def producer(self, defaults: Config | None = None, fixed: Config | None = None) -> Producer:
        """A producer that neither drops nor repeats. The user's settings override `defaults`, but not `fixed`."""
        return self._client(
            Producer, {**_PRODUCER_DEFAULTS, **(defaults or {})}, {"enable.idempotence": True, **(fixed or {})}
        )

    def consumer(
        self,
        group: str,
        defaults: Config | None = None,
        fixed: Config | None = None,
        id_suffix: str = "",
        skips: Skips | None = None,
    ) -> Consumer:
        """A consumer that reads only committed messages, and commits only when told to."""
        ours = {"group.id": group, "isolation.level": "read_committed", "enable.auto.commit": False}
        return self._client(
            Consumer, {**_CONSUMER_DEFAULTS, **(defaults or {})}, {**ours, **(fixed or {})}, id_suffix, skips
        )

    def admin(self) -> AdminClient:
        return self._client(AdminClient, {}, {})

    def _client(
        self,
        kind: Callable[[dict[str, Any]], Client],
        defaults: Config,
        fixed: Config,
        id_suffix: str = "",
        skips: Skips | None = None,
    ) -> Client:
        settings = self.settings()
        for name in settings.keys() & fixed.keys():
            if str(settings[name]).lower() != str(fixed[name]).lower():
                raise BrokerError(f"the Kafka setting {name} cannot be changed: delivery depends on it")
        ours: dict[str, Any] = {"bootstrap.servers": self.bootstrap, "error_cb": self.troubles.report}
        ours["client.id"] = f"{settings.get('client.id', 'novelty-broker')}{id_suffix}"
        if "debug" not in settings:
            ours |= {"logger": Skips() if skips is None else skips, "log_level": _LOG_WARNINGS}
        try:
            return kind({**_DEFAULTS, **security_defaults(settings), **defaults, **settings, **ours, **fixed})
        except KafkaException as error:
            raise BrokerError(f"bad Kafka settings: {error.args[0].str()}") from None

    def topic_id(self, topic: str, seconds: float = CONNECT_SECONDS) -> str:
        """It changes when a topic is deleted and made again, and old offsets then mean nothing."""
        return str(self._describe(topic, seconds).topic_id)

    def permitted(self, topic: str) -> set[Enum]:
        """What the ACLs let this client do with a topic. Empty if the cluster does not say."""
        return set(self._describe(topic, CONNECT_SECONDS, with_operations=True).authorized_operations or ())

    def _describe(self, topic: str, seconds: float, *, with_operations: bool = False) -> TopicDescription:
        """This is asked often, so one client is kept until Kafka is out of reach."""
        admin = self._describer = self.admin() if self._describer is None else self._describer
        options = {"include_authorized_operations": with_operations, "request_timeout": seconds}
        answer = admin.describe_topics(TopicCollection([topic]), **options)[topic]
        failure = answer.exception()
        admin.poll(0)
        if not isinstance(failure, KafkaException):
            return cast(TopicDescription, answer.result())
        trouble = explain(failure.args[0], self.bootstrap, topic)
        if trouble.kind not in ("missing_topic", "forbidden"):
            self._describer = None
        raise trouble

    def check(self, *topics: str, writing: bool = False, seconds: float = CONNECT_SECONDS) -> dict[str, list[int]]:
        """The partitions of each topic, or one plain error if Kafka or a topic is out of reach.

        With `writing`, a new topic gets time to appear. Kafka may then create `spectra`, which its defaults suit.
        """
        errors: list[KafkaError] = []
        start, may_create = time.monotonic(), writing and topics == (self.topic("spectra"),)
        with self._client(Producer, {"allow.auto.create.topics": may_create}, {"error_cb": errors.append}) as client:
            while True:
                try:
                    return {topic: _partitions(client, topic, self.bootstrap) for topic in topics or [""]}
                except KafkaTroubleError as trouble:
                    if not (writing and trouble.kind == "missing_topic" and time.monotonic() - start < seconds / 2):
                        raise
                    time.sleep(0.05)
                except KafkaException as error:
                    client.poll(0.05)
                    troubles = [explain(each, self.bootstrap) for each in [error.args[0], *errors]]
                    worst = max(troubles, key=lambda each: each.is_refusal)
                    if worst.is_refusal or time.monotonic() - start > seconds:
                        raise worst from None


def produce(
    producer: Producer,
    topic: str,
    key: bytes | None,
    value: bytes | None,
    headers: Headers | None = None,
    partition: int = ANY_PARTITION,
) -> None:
    """Queue a message, waiting while the producer's queue is full."""
    while True:
        try:
            return producer.produce(topic, value, key, partition, headers=headers)
        except BufferError:
            producer.poll(0.01)


def _partitions(client: Producer, topic: str, bootstrap: str) -> list[int]:
    found = client.list_topics(topic or None, timeout=1).topics.get(topic)
    if found and found.error:
        if found.error.code() == KafkaError.LEADER_NOT_AVAILABLE:
            raise KafkaException(found.error)
        raise explain(found.error, bootstrap, topic)
    return sorted(found.partitions) if found else []
