"""The record of the `heartbeat` topic."""

from typing import Literal

from pydantic import AwareDatetime

from broker.records.base import Record

HEARTBEAT_SECONDS = 10


class Heartbeat(Record):
    """A sign of life. It travels the same way as alerts, so while it arrives, silence means that nothing is novel."""

    schema_version: Literal[1] = 1
    role: str
    """The command that sent it, such as serve, watch or track. The set is open."""
    instance: str
    """Names one process."""
    sent_at: AwareDatetime
    interval_seconds: float = HEARTBEAT_SECONDS
    """When to expect the next one."""
    model_version: str | None = None
    processed: int = 0
    """Inputs that this process has finished since it started."""
    lag: int = 0
    """Inputs that wait in its partitions."""
