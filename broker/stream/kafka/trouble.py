"""Kafka's errors in plain words, each said once."""

import logging
import re
import time
from collections.abc import Callable
from typing import Literal

from confluent_kafka import KafkaError

from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

TroubleKind = Literal[
    "unreachable",
    "credentials",
    "tls",
    "forbidden",
    "missing_topic",
    "topic_recreated",
    "data_expired",
    "too_large",
    "other",
]

REPEAT_SECONDS = 60
"""A trouble that lasts is logged again this often."""

_UNREACHABLE = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._PURGE_INFLIGHT,
    KafkaError._PURGE_QUEUE,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
}
_SKIP = re.compile(r"(\S+) \[(\d+)\]: offset reset \(at offset (\d+).*out of range")
_MISSING = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}


class KafkaTroubleError(BrokerError):
    """Kafka cannot be used as asked. The set of kinds is closed, because it labels a metric."""

    def __init__(self, kind: TroubleKind, text: str) -> None:
        super().__init__(text)
        self.kind = kind

    @property
    def is_refusal(self) -> bool:
        """Whether Kafka answered and refused. The client then also reports it unreachable, which would mislead."""
        return self.kind in ("credentials", "tls")


def explain(error: KafkaError, bootstrap: str, topic: str | None = None) -> KafkaTroubleError:
    """What went wrong, and what to check."""
    code, detail = error.code(), error.str()
    subject = f"the topic {topic}" if topic else "a topic"
    if "Failed to acquire SASL OAUTHBEARER token" in detail:  # The rest may quote the endpoint's answer.
        advice = "check sasl.oauthbearer.token.endpoint.url and the client's id and secret"
        return KafkaTroubleError("credentials", f"could not get a token for Kafka: {advice}")
    if code in (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED):
        advice = "check sasl.mechanism and the user name and password, or the token"
        return KafkaTroubleError("credentials", f"Kafka at {bootstrap} refused the credentials: {advice}")
    if code == KafkaError._SSL or "SSL alert" in detail:
        advice = (
            "its certificate is not trusted or names another host; check ssl.ca.location"
            if "verify failed" in detail
            else "check security.protocol, and ssl.certificate.location if it asks for a client certificate"
        )
        return KafkaTroubleError("tls", f"TLS with Kafka at {bootstrap} failed: {advice}")
    if error.name().endswith("AUTHORIZATION_FAILED"):
        resource = error.name().removesuffix("_AUTHORIZATION_FAILED").lower().replace("_", " ")
        what = subject if resource == "topic" else f"the {resource}"
        return KafkaTroubleError("forbidden", f"Kafka's ACLs deny access to {what}: see docs/security.md")
    if code in _MISSING:
        return KafkaTroubleError("missing_topic", f"{subject} does not exist: run `novelty-broker topics create`")
    if code in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE):
        return KafkaTroubleError("too_large", f"a message is larger than {subject} allows (max.message.bytes)")
    if code in _UNREACHABLE:
        return KafkaTroubleError("unreachable", _unreachable(bootstrap))
    return KafkaTroubleError("other", f"Kafka: {detail}")


def expired(topic: str, partition: int, offset: int, count: int | None = None) -> KafkaTroubleError:
    lost = "messages" if count is None else f"up to {count:,} records"
    text = f"offset {offset} is gone, so retention has deleted {lost} that were never read"
    return KafkaTroubleError("data_expired", f"{topic}, partition {partition}: {text}")


def recreated(topic: str) -> KafkaTroubleError:
    text = "was deleted and made again. It is read from its start, and what was unread in the old one is lost"
    return KafkaTroubleError("topic_recreated", f"the topic {topic} {text}")


def _unreachable(bootstrap: str) -> str:
    return f"cannot reach Kafka at {bootstrap}: check the address and security.protocol"


class Troubles:
    """Hears what goes wrong on a connection, and logs each message once a minute at most."""

    def __init__(self, bootstrap: str) -> None:
        self.on_trouble: Callable[[TroubleKind], None] = lambda _: None
        self._bootstrap = bootstrap
        self._said: dict[str, float] = {}

    def report(self, error: KafkaError | KafkaTroubleError) -> None:
        trouble = error if isinstance(error, KafkaTroubleError) else explain(error, self._bootstrap)
        self.on_trouble(trouble.kind)
        now = time.monotonic()
        self._said = {text: said for text, said in self._said.items() if now - said < REPEAT_SECONDS}
        if trouble.is_refusal:
            self._said[_unreachable(self._bootstrap)] = now
        if str(trouble) not in self._said:
            self._said[str(trouble)] = now
            log.error("%s", trouble)


class Skips(list[KafkaTroubleError]):
    """Takes a client's raw log, which is the only place where it reports a skip over deleted messages."""

    def log(self, _level: int, _format: str, _facility: str, _client: str, text: str) -> None:
        if skip := _SKIP.search(text):
            self.append(expired(skip[1], int(skip[2]), int(skip[3])))
