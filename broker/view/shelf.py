"""The records that the page can list."""

import os
import secrets
from collections import defaultdict
from collections.abc import Iterable
from tempfile import TemporaryFile
from threading import RLock
from typing import NamedTuple

import numpy as np

from broker.records.alert import Alert
from broker.records.filters import Finding
from broker.records.notices import NoticeIndex
from broker.review.findings import finding_id, parse
from broker.review.traits import ROW_SIZE, Traits, traits
from broker.view.archive import ScoreArchive


class _Entry(NamedTuple):
    brief: Finding
    """Without the preview, metadata and embedding, which are most of a record's size."""
    traits: Traits
    offset: int
    size: int


class Shelf:
    """Every alert, and the score records that were asked for, numbered in order of arrival.

    What lists and filters need stays in memory, and the rest waits on disk. Other score records wait in `archive`.
    """

    def __init__(self, most_scores: int | None = None) -> None:
        self.lock = RLock()
        self.archive = ScoreArchive(most_scores)
        self._spool = TemporaryFile()  # noqa: SIM115
        self.clear()

    def clear(self) -> None:
        with self.lock:
            self.epoch = secrets.token_hex(4)
            """Changes when the numbering starts again."""
            self.revision = 0
            """Counts what has been added."""
            self.values: dict[str, set[str]] = defaultdict(set)
            """The kinds, names, populations, flags and types seen so far, for the menus of the filters."""
            self._entries: list[_Entry] = []
            self._numbers: dict[str, int] = {}
            self._files: dict[str, str | None] = {}
            self.alert_of: dict[str, str] = {}
            """The identifier of each spectrum's own alert. That of a change is preferred."""
            self._notices = NoticeIndex()
            self._spool.truncate(0)
            self.archive.clear()

    def close(self) -> None:
        self._spool.close()
        self.archive.close()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, wanted: str) -> bool:
        with self.lock:
            return self.peek(wanted) is not None

    def add(self, record: Finding, source: str | None = None) -> None:
        """Take a record, with the name of its spectrum's file if that is known."""
        with self.lock:
            self.archive.add(record, source)
            if isinstance(record, Alert):
                self.revision += 1
                self._notices.learn(record)
                if self._is_news(record):
                    self._shelve(record)
                    self._files[record.alert_id] = source
                    if not record.group and (record.change or record.spectrum_id not in self.alert_of):
                        self.alert_of[record.spectrum_id] = record.alert_id

    def file(self, record: Finding) -> str:
        """The name of its spectrum's file, or nothing."""
        with self.lock:
            wanted = finding_id(record)
            return (self._files.get(wanted) if isinstance(record, Alert) else self.archive.source(wanted)) or ""

    def number(self, wanted: str) -> int | None:
        """A record's place on the shelf. A score record gets one when it is first asked for."""
        with self.lock:
            if wanted not in self._numbers and (record := self.archive.record(wanted)):
                self._shelve(record)
            return self._numbers.get(wanted)

    def alerts(self) -> list[int]:
        with self.lock:
            return [number for number in self._numbers.values() if isinstance(self._entries[number].brief, Alert)]

    def whole(self, wanted: str) -> Finding | None:
        with self.lock:
            if (number := self.number(wanted)) is None:
                return None
            self._spool.seek(self._entries[number].offset)
            return self.with_notice(parse(self._spool.read(self._entries[number].size)))

    def brief(self, number: int) -> Finding:
        return self.with_notice(self._entries[number].brief)

    def peek(self, wanted: str) -> Finding | None:
        """Enough of a record for a filter, without giving it a place."""
        return self.brief(self._numbers[wanted]) if wanted in self._numbers else self.archive.record(wanted)

    def traits(self, numbers: Iterable[int]) -> Traits:
        return np.array([self._entries[number].traits for number in numbers], np.int8).reshape(-1, ROW_SIZE)

    def is_suspect(self, number: int) -> bool:
        """Whether an instrument notice blames it."""
        record = self._entries[number].brief
        return isinstance(record, Alert) and self._notices.notice_for(record) is not None

    def _is_news(self, alert: Alert) -> bool:
        """A repeat is dropped, unless it turns a test into science."""
        if alert.alert_id not in self._numbers:
            return True
        held = self._entries[self._numbers[alert.alert_id]].brief
        return not isinstance(held, Alert) or alert.purpose == "science" != held.purpose

    def _shelve(self, record: Finding) -> None:
        offset = self._spool.seek(0, os.SEEK_END)
        size = self._spool.write(record.model_dump_json().encode())
        brief = record.model_copy(update={"preview": None, "metadata": {}, "embedding": None})
        self._numbers[finding_id(record)] = len(self._entries)
        self._entries.append(_Entry(brief, traits([record])[0], offset, size))
        said: dict[str, Iterable[str | None]] = {
            name: [getattr(record, name)] for name in ("kind", "looks_like", "population")
        }
        said |= {"flag": record.flags, "type": [record.match.type, record.match.subtype] if record.match else []}
        for name, values in said.items():
            self.values[name].update(filter(None, values))

    def with_notice(self, record: Finding) -> Finding:
        with self.lock:
            return self._notices.marked(record) if isinstance(record, Alert) else record
