"""Telling a quiet stream from a dead one."""

import logging
import time

from pydantic import ValidationError

from broker.records.heartbeat import HEARTBEAT_SECONDS, Heartbeat
from broker.stream.kafka.bookmark import starting_at
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.reader import Reader
from broker.stream.kafka.trouble import KafkaTroubleError
from broker.support.text import printable

log = logging.getLogger(__name__)

MISSED_BEATS = 3
"""One or two can be lost to a restart or a rebalance."""


class HeartbeatMonitor:
    """Warns when heartbeats stop. It expects those of `serve`, and those of any other role that it has heard."""

    def __init__(self, connection: Connection) -> None:
        self.last: Heartbeat | None = None
        self._due = {"serve": time.monotonic() + MISSED_BEATS * HEARTBEAT_SECONDS}
        self._alive: dict[str, bool] = {}
        self._reader: Reader | None = None
        try:
            self._reader = Reader(connection, [connection.topic("heartbeat")], on_assign=starting_at({}))
        except KafkaTroubleError as trouble:
            log.warning("heartbeats cannot be followed: %s", trouble)

    @property
    def silent(self) -> bool:
        """Whether a heartbeat was overdue at the last check."""
        return not all(self._alive.values())

    def check(self) -> None:
        if not self._reader:
            return
        while messages := self._reader.read(timeout=0):
            for message in messages:
                self._hear(message.value() or b"")
        for role, due in self._due.items():
            if time.monotonic() > due and self._alive.get(role, True):
                self._alive[role] = False
                log.warning(
                    "no heartbeat from %s: it may be down, so silence does not mean that nothing is novel",
                    printable(role),
                )

    def close(self) -> None:
        if self._reader:
            self._reader.close()

    def _hear(self, value: bytes) -> None:
        try:
            beat = self.last = Heartbeat.model_validate_json(value)
        except ValidationError:
            return
        self._due[beat.role] = time.monotonic() + MISSED_BEATS * beat.interval_seconds
        if not self._alive.get(beat.role):
            self._alive[beat.role] = True
            log.info("heartbeat from %s: it is running", printable(beat.role))
