"""Every scored spectrum that the viewer has heard of: its record on disk, and its traits in memory."""

import sqlite3
import sys
from collections.abc import Collection
from typing import Any

import numpy as np

from broker.records.assessment import Assessment
from broker.records.filters import Finding
from broker.review.findings import finding_id
from broker.review.similar import nearest
from broker.review.traits import ROW_SIZE, traits

RECORDS_AT_ONCE = 512


class ScoreArchive:
    """Beyond `limit` it forgets the oldest. It is not safe for threads by itself: use it under the shelf's lock."""

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit or sys.maxsize
        # An empty name is SQLite's way to ask for a temporary file.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript("""
            PRAGMA journal_mode = OFF;
            CREATE TABLE scores (slot INTEGER PRIMARY KEY, id TEXT UNIQUE, names TEXT, verdict TEXT, p_value REAL);
            -- Apart, so that a search has little to read.
            CREATE TABLE details (slot INTEGER PRIMARY KEY, source TEXT, record TEXT);
        """)
        self.clear()

    def clear(self) -> None:
        self._database.executescript("DELETE FROM scores; DELETE FROM details")
        self.added = 0
        self._traits = bytearray()
        self._waiting: list[Finding] = []
        """The latest records, whose traits are yet to be worked out."""

    def close(self) -> None:
        self._database.close()

    def add(self, record: Finding, source: str | None) -> None:
        """Of an alert only the traits are kept, because the shelf has the rest."""
        is_score, key = isinstance(record, Assessment), finding_id(record)
        if not (is_score or record.embedding) or self._column("slot", key) is not None:
            return
        verdict = record.verdict if isinstance(record, Assessment) else None
        stored = record.model_dump_json(exclude_none=True) if is_score else None
        names = f"{record.spectrum_id}\n{record.object_id or ''}\n{source or ''}".casefold()
        slot = self.added % self._limit
        self._database.execute(
            "REPLACE INTO scores VALUES (?, ?, ?, ?, ?)", (slot, key, names, verdict, record.p_value)
        )
        self._database.execute("REPLACE INTO details VALUES (?, ?, ?)", (slot, source, stored))
        self.added += 1
        self._waiting.append(record)
        if len(self._waiting) == RECORDS_AT_ONCE:
            self._work_out_traits()

    def record(self, wanted: str) -> Assessment | None:
        stored = self._column("record", wanted)
        return Assessment.model_validate_json(stored) if stored else None

    def source(self, wanted: str) -> str | None:
        """The name of the spectrum's file."""
        source: str | None = self._column("source", wanted)
        return source

    def search(self, verdicts: Collection[str], name: str, limit: int) -> list[str]:
        """The identifiers of those with the text in their names and any of the verdicts given, the oddest first."""
        among = f"IN ({', '.join('?' * len(verdicts))})" if verdicts else "IS NOT NULL"
        query = f"SELECT id FROM scores WHERE instr(names, ?) AND verdict {among} ORDER BY p_value NULLS LAST LIMIT ?"
        return [key for (key,) in self._database.execute(query, [name, *verdicts, limit])]

    def like(self, wanted: str, top: int) -> list[str]:
        """The identifiers of a record and of those most like it, nearest first."""
        if (slot := self._column("slot", wanted)) is None:
            return []
        self._work_out_traits()
        rows = np.frombuffer(self._traits, np.int8).reshape(-1, ROW_SIZE)
        slots = dict.fromkeys([slot, *nearest(rows, rows[slot], top).tolist()])
        return [self._database.execute("SELECT id FROM scores WHERE slot = ?", [each]).fetchone()[0] for each in slots]

    def _column(self, name: str, wanted: str) -> Any:
        query = f"SELECT {name} FROM scores JOIN details USING (slot) WHERE id = ?"
        row = self._database.execute(query, [wanted]).fetchone()
        return row and row[0]

    def _work_out_traits(self) -> None:
        for number, row in enumerate(traits(self._waiting), self.added - len(self._waiting)):
            start = number % self._limit * ROW_SIZE
            self._traits[start : start + ROW_SIZE] = row.tobytes()
        self._waiting = []
