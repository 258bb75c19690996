"""Keeping services with different registries out of one group, where each would judge only a share of the spectra."""

import re
from collections.abc import Callable

from confluent_kafka import KafkaException

from broker.model.store.registry import Registry
from broker.stream.kafka.connection import CONNECT_SECONDS, Connection
from broker.support.errors import BrokerError
from broker.support.text import printable

_VERSION = re.compile(r"-model-(v\d+-[0-9a-f]{8})$")


class Peers:
    """Each member shows its model's version at the end of its Kafka client id.

    A version's name holds its checksum. So a member whose version is not in our registry uses another registry.
    """

    def __init__(self, connection: Connection, group: str, registry: Registry, version: Callable[[], str]) -> None:
        self._connection, self._group, self._registry, self._version = connection, group, registry, version
        self._ours: set[str] = set()
        self._shown: str | None = None
        self._joining = False

    @property
    def outdated(self) -> bool:
        """Whether the model has changed since this member joined."""
        return self._shown != self._version()

    def introduce(self) -> str:
        """Check the group before joining it, and return the end of the client id."""
        self._shown, self._joining = self._version(), True
        self._ours.add(self._shown)
        self._check()
        return f"-model-{self._shown}"

    def joined(self, _: object) -> None:
        """Check once more before any work, since two may have started at the same moment."""
        if self._joining:
            self._joining = False
            self._check()

    def _check(self) -> None:
        if not (others := {version: host for version, host in self._members() if version not in self._ours}):
            return
        try:
            self._ours.update(self._registry.versions())
        except BrokerError:  # A registry that is out of reach must not stop a running service.
            return
        for version in others.keys() - self._ours:
            raise BrokerError(
                f"a service at {printable(others[version])} is in the group {self._group} with the model {version}, "
                f"which is not in {self._registry.name}. Each would judge only a share of the spectra. "
                "Use that service's registry, or stop it first. One version can hold a model for each population"
            )

    def _members(self) -> list[tuple[str, str]]:
        """Each member's version and host. The list is empty if Kafka will not tell. The demo's cluster cannot."""
        admin = self._connection.admin()
        try:
            group = admin.describe_consumer_groups([self._group], request_timeout=CONNECT_SECONDS)[self._group].result()
        except KafkaException:
            return []
        shown = ((_VERSION.search(member.client_id), member.host.lstrip("/")) for member in group.members)
        return [(match[1], host) for match, host in shown if match]
