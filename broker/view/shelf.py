"""The alerts that the viewer holds."""

import os
import secrets
from collections.abc import Callable
from tempfile import TemporaryFile
from threading import RLock
from typing import Any, NamedTuple

from broker.records.alert import Alert
from broker.records.filters import Filter
from broker.support.errors import BrokerError

ORDERS: dict[str, Callable[[Alert], Any]] = {
    "p_value": lambda alert: alert.p_value,
    "newest": lambda alert: -alert.issued_at.timestamp(),
    "redshift": lambda alert: (alert.redshift is None, alert.redshift),
}


class _Entry(NamedTuple):
    brief: Alert
    """Without the preview and metadata, which are most of an alert's size."""
    offset: int
    size: int


class Shelf:
    """Alerts numbered in order of arrival. What lists and filters need stays in memory; the rest waits on disk."""

    def __init__(self) -> None:
        self.lock = RLock()
        self._spool = TemporaryFile()  # noqa: SIM115
        self.clear()

    def clear(self) -> None:
        with self.lock:
            self.epoch = secrets.token_hex(4)
            """Changes when the numbering starts again."""
            self._entries: list[_Entry] = []
            self._numbers: dict[str, int] = {}
            self._blame: dict[str, str] = {}
            self._spool.truncate(0)

    def close(self) -> None:
        self._spool.close()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, alert_id: str) -> bool:
        return alert_id in self._numbers

    def add(self, message: bytes) -> None:
        """Take an alert as JSON, or raise ValidationError. A repeat is dropped, unless it turns a test into science."""
        alert = Alert.model_validate_json(message)
        with self.lock:
            if alert.instrument_notice:
                self._blame[alert.alert_id] = alert.instrument_notice
            self._blame |= dict.fromkeys(alert.blamed_ids, alert.alert_id)
            known = self._numbers.get(alert.alert_id)
            if known is not None and (alert.purpose != "science" or self._entries[known].brief.purpose == "science"):
                return
            offset = self._spool.seek(0, os.SEEK_END)
            self._spool.write(message)
            self._numbers[alert.alert_id] = len(self._entries)
            self._entries.append(
                _Entry(alert.model_copy(update={"preview": None, "metadata": {}}), offset, len(message))
            )

    def whole(self, alert_id: str) -> Alert:
        with self.lock:
            entry = self._entries[self._numbers[alert_id]]
            self._spool.seek(entry.offset)
            return self._marked(Alert.model_validate_json(self._spool.read(entry.size)))

    def brief(self, number: int) -> Alert:
        return self._marked(self._entries[number].brief)

    def select(self, where: Filter, order: str) -> list[int]:
        """The numbers of the alerts that pass, sorted."""
        if order not in ORDERS:
            raise BrokerError(f"the list can be sorted by {', '.join(ORDERS)}")
        passes, key = where.sieve(), ORDERS[order]
        with self.lock:
            chosen = [number for number in self._numbers.values() if passes(self._entries[number].brief)]
            return sorted(chosen, key=lambda number: key(self._entries[number].brief))

    def suspects(self) -> list[int]:
        """The numbers of the alerts that an instrument notice blames."""
        with self.lock:
            return [self._numbers[blamed] for blamed in self._blame if blamed in self._numbers]

    def _marked(self, alert: Alert) -> Alert:
        notice = self._blame.get(alert.alert_id)
        return alert.model_copy(update={"instrument_notice": notice}) if notice else alert
