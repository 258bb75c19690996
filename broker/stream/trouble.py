"""Kafka's errors in plain words, each said once."""

import logging
import time
from collections import Counter
from typing import Literal

from confluent_kafka import KafkaError

from broker.errors import BrokerError

log = logging.getLogger(__name__)

Kind = Literal["unreachable", "credentials", "tls", "forbidden", "missing_topic", "data_expired", "other"]

REPEAT_SECONDS = 60
"""A trouble that lasts is logged again this often."""

_UNREACHABLE = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._MSG_TIMED_OUT,
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
}
_MISSING = {KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_TOPIC, KafkaError._UNKNOWN_PARTITION}


class KafkaTroubleError(BrokerError):
    """Kafka cannot be used as asked. The set of kinds is closed, because it labels a metric."""

    def __init__(self, kind: Kind, text: str) -> None:
        super().__init__(text)
        self.kind = kind


def explain(error: KafkaError, bootstrap: str, topic: str | None = None) -> KafkaTroubleError:
    """What went wrong, and what to check."""
    code, detail = error.code(), error.str()
    subject = f"the topic {topic}" if topic else "a topic"
    if code in (KafkaError._AUTHENTICATION, KafkaError.SASL_AUTHENTICATION_FAILED):
        advice = "check sasl.mechanism and the user name and password, or the token"
        return KafkaTroubleError("credentials", f"Kafka at {bootstrap} refused the credentials: {advice}")
    if code == KafkaError._SSL:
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
    if code in _UNREACHABLE:
        return KafkaTroubleError(
            "unreachable", f"cannot reach Kafka at {bootstrap}: check the address and security.protocol"
        )
    return KafkaTroubleError("other", f"Kafka: {detail}")


class Troubles:
    """Counts what goes wrong on a connection, and logs each kind once a minute at most."""

    def __init__(self, bootstrap: str) -> None:
        self.counts: Counter[Kind] = Counter()
        self._bootstrap = bootstrap
        self._said: dict[Kind, float] = {}

    def report(self, error: KafkaError | KafkaTroubleError) -> None:
        trouble = error if isinstance(error, KafkaTroubleError) else explain(error, self._bootstrap)
        self.counts[trouble.kind] += 1
        now = time.monotonic()
        if now - self._said.get(trouble.kind, -REPEAT_SECONDS) >= REPEAT_SECONDS:
            self._said[trouble.kind] = now
            log.error("%s", trouble)
