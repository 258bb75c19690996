"""Topics that a service can run without, since a deployment may be older than they are."""

import logging
import time
from collections.abc import Iterable

from confluent_kafka.admin import AclOperation  # type: ignore[attr-defined]

from broker.stream.kafka.connection import Connection, Role
from broker.stream.kafka.trouble import KafkaTroubleError
from broker.stream.runtime.metrics import Metrics

log = logging.getLogger(__name__)

LOOK_SECONDS = 60
_LOSSES = {"progress": "a stop of over a week may repeat work", "epochs": "`track` gets no spectra"}


class OptionalTopics:
    """Knows which of them cannot be used."""

    def __init__(self, connection: Connection, roles: Iterable[Role], metrics: Metrics) -> None:
        self.missing: set[Role] = set()
        self._connection = connection
        self._gauges = {role: metrics.topic_missing.labels(role) for role in roles}
        self._due = 0.0

    def look(self) -> None:
        self._due = time.monotonic() + LOOK_SECONDS
        for role, gauge in self._gauges.items():
            if not (obstacle := self._obstacle(role)):
                if role in self.missing:
                    log.info("the topic %s is now in use", self._connection.topic(role))
                self.missing.discard(role)
            elif role not in self.missing:
                log.warning("%s. Until then %s", obstacle, _LOSSES[role])
                self.missing.add(role)
            gauge.set(role in self.missing)

    def look_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self.look()

    def _obstacle(self, role: Role) -> str | None:
        topic = self._connection.topic(role)
        try:
            allowed = self._connection.permitted(topic)
        except KafkaTroubleError as trouble:
            if trouble.kind not in ("missing_topic", "forbidden"):
                raise
            return str(trouble)
        needed = {AclOperation.WRITE, AclOperation.READ} if role == "progress" else {AclOperation.WRITE}
        if allowed and not needed <= allowed:
            return f"Kafka's ACLs deny access to the topic {topic}: see docs/security.md"
        return None
