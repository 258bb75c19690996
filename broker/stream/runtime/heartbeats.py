"""Sending heartbeats. They tell subscribers that an instance runs, as /healthz tells whatever restarts it."""

import socket
import time
import uuid
from datetime import UTC, datetime

from broker.records.heartbeat import HEARTBEAT_SECONDS, Heartbeat


class HeartbeatSchedule:
    """One instance's heartbeats, and the counts that they report."""

    def __init__(self, role: str) -> None:
        self.instance = f"{socket.gethostname()}-{uuid.uuid4().hex[:8]}"
        self.lag = 0
        self._role, self._processed, self._due = role, 0, 0.0

    def due(self, model_version: str, finishing: int) -> Heartbeat | None:
        """The heartbeat for a transaction that is to finish so many inputs, if it is time for one."""
        if time.monotonic() < self._due:
            return None
        return Heartbeat(
            role=self._role,
            instance=self.instance,
            sent_at=datetime.now(UTC),
            model_version=model_version,
            processed=self._processed + finishing,
            lag=self.lag,
        )

    def committed(self, finished: int, heartbeat: Heartbeat | None) -> None:
        self._processed += finished
        if heartbeat:
            self._due = time.monotonic() + HEARTBEAT_SECONDS
