"""People's judgements of objects, in a SQLite file that a team can share.

The file is a log. The latest entry for an object is its mark, so deleting an entry brings back the one before.
Each entry holds the record that was judged, which outlives the topic and the model that it came from.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from broker.records.alert import Member, why_unreadable
from broker.records.filters import Finding, group_of
from broker.records.preview import Preview
from broker.review.findings import finding_id, parse
from broker.spectra.objects import Objects, Observed
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

BUSY_SECONDS = 10
MOST_NOTE_CHARACTERS = 2000

Label = Literal["interesting", "dull", "artefact"]
LABELS: tuple[Label, ...] = get_args(Label)
UNMARKED = "unmarked"

_TABLE = """
    CREATE TABLE IF NOT EXISTS marks (
        number INTEGER PRIMARY KEY AUTOINCREMENT,
        label TEXT,
        note TEXT NOT NULL,
        user TEXT NOT NULL,
        marked_at TEXT NOT NULL,
        record BLOB NOT NULL,
        preview BLOB
    )
"""
_ENTRY = TypeAdapter(tuple[Label | None, str, str, AwareDatetime, bytes])


class Mark(NamedTuple):
    number: int
    label: Label | None
    """None for a note alone, or for a mark that was taken off."""
    note: str
    user: str
    marked_at: str
    record: Finding
    """What was in view, without its preview."""


class Amendment(BaseModel):
    """A change to a mark. What is left out stays as it was."""

    label: Label | None = None
    note: str | None = Field(default=None, max_length=MOST_NOTE_CHARACTERS)
    over: str | None = None
    """The note that its writer saw."""

    def merged_with(self, present: str) -> str:
        """A note that the writer did not see is kept, and the new words follow it."""
        if self.note is None:
            return present
        if self.over is None or present in ("", self.over.strip(), self.note.strip()):
            return self.note.strip()
        added = self.note.removeprefix(self.over).strip()
        return present if present.endswith(added) else f"{present} / {added}"


def label_of(mark: Mark | None) -> str:
    return (mark and mark.label) or UNMARKED


class Marks:
    """The mark of each object at one moment."""

    def __init__(self, entries: Iterable[Mark] = ()) -> None:
        self._objects = Objects()
        logs: dict[int, list[Mark]] = {}
        for mark in entries:
            logs.setdefault(self._objects.add(_subject(mark.record))[0], []).append(mark)
        self.histories = list(logs.values())
        """Each object's entries, oldest first."""
        self._marks = {number: mark for number, (*_, mark) in logs.items() if mark.label or mark.note}

    def __iter__(self) -> Iterator[Mark]:
        return iter(self._marks.values())

    def __len__(self) -> int:
        return len(self._marks)

    def of(self, record: Finding) -> Mark | None:
        return self.of_object(_subject(record))

    def of_object(self, observed: Observed) -> Mark | None:
        number = self._objects.find(observed) if self._marks else None
        return None if number is None else self._marks.get(number)


def _subject(record: Finding) -> Observed:
    """A group's alert has the identity of one member, but its mark belongs to the group."""
    return Member(spectrum_id=f"group {finding_id(record)}") if group_of(record) else record


class MarkFile:
    """The file is made by the first mark. Several processes may use it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._last: tuple[str, Marks] = "", Marks()

    def revision(self) -> str:
        """Changes whenever the marks do."""
        if not self.path.exists() or not self.path.stat().st_size:
            return ""
        with self._open() as database:
            return str(database.execute("SELECT count(*), max(number) FROM marks").fetchone())

    def read(self) -> Marks:
        if (revision := self.revision()) != self._last[0]:
            self._last = revision, Marks(self._entries() if revision else ())
        return self._last[1]

    def add(self, record: Finding, preview: Preview | None, label: Label | None, note: str, user: str) -> int:
        """Mark the record's object, and return the number by which to undo that."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        stored = record.model_dump_json(exclude={"preview"}).encode(), preview and preview.model_dump_json()
        with self._open() as database:
            if not self.revision():
                database.execute(_TABLE)
            entry = database.execute(
                "INSERT INTO marks VALUES (NULL, ?, ?, ?, ?, ?, ?)", (label, note, user, now, *stored)
            )
            return int(entry.lastrowid or 0)

    def amend(self, record: Finding, preview: Preview | None, user: str, change: Amendment) -> int | None:
        """Change a part of the record's mark. The answer is None if it was so already."""
        old = self.read().of(record)
        label, note = (old.label, old.note) if old else (None, "")
        new = change.label if "label" in change.model_fields_set else label, change.merged_with(note)
        return None if new == (label, note) else self.add(record, preview, *new, user)

    def undo(self, number: int, user: str, of: str) -> None:
        """Delete a user's entry for the record whose identifier is `of`. Later entries lose what they took from it."""
        for entries in self.read().histories:
            for before, own in pairwise([None, *entries]):
                if own and (own.number, own.user, finding_id(own.record)) == (number, user, of):
                    return self._take_back(own, before, [each for each in entries if each.number > number])
        raise BrokerError("that mark of yours is not in the file")

    def _take_back(self, own: Mark, before: Mark | None, later: list[Mark]) -> None:
        with self._open() as database:
            for field, blank in (("label", None), ("note", "")):
                if (old := getattr(before, field, blank)) != getattr(own, field):
                    if other := next((each for each in later if getattr(each, field) != getattr(own, field)), None):
                        raise BrokerError(f"{other.user} has changed its {field} since")
                    rows = [(old, each.number) for each in later]
                    database.executemany(f"UPDATE marks SET {field} = ? WHERE number = ?", rows)
            database.execute("DELETE FROM marks WHERE number = ?", (own.number,))

    def preview_of(self, record: Finding) -> Preview | None:
        """The plot that was kept with the mark of a record's object."""
        if not (mark := self.read().of(record)):
            return None
        with self._open() as database:
            row = database.execute("SELECT preview FROM marks WHERE number = ?", (mark.number,)).fetchone()
        try:
            return Preview.model_validate_json(row[0]) if row and row[0] else None
        except ValidationError:
            log.warning("%s: the plot of mark number %d is damaged", self.path, mark.number)
            return None

    def _entries(self) -> Iterator[Mark]:
        """A damaged entry is skipped, and stays in the file for whoever can mend it."""
        with self._open() as database:
            query = "SELECT number, label, note, user, marked_at, record FROM marks ORDER BY number"
            rows = database.execute(query).fetchall()
        for number, *cells in rows:
            try:
                label, note, user, marked_at, record = _ENTRY.validate_python(cells)
                yield Mark(number, label, note, user, marked_at.isoformat(), parse(record))
            except ValidationError as error:
                why = why_unreadable(error)
                log.warning("%s: skipped mark number %d, which is damaged: %s", self.path, number, why)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, BUSY_SECONDS)) as database, database:
                database.text_factory = lambda text: text.decode(errors="replace")
                yield database
        except sqlite3.Error as error:
            raise BrokerError(f"cannot use {self.path} for marks: {error}") from None


def read_marks(path: Path) -> Marks:
    """The marks in a file that must exist."""
    if not path.is_file():
        raise BrokerError(f"there are no marks at {path}: make some in `view`, or give their file with --marks")
    return MarkFile(path).read()


def not_ordinary(marks: Marks) -> Iterator[Observed]:
    """The objects that were marked interesting or an artefact, which a model must not learn from."""
    for mark in marks:
        if mark.label in ("interesting", "artefact"):
            if group := group_of(mark.record):
                # A member's own mark counts for more than its group's.
                yield from (member for member in group.members if label_of(marks.of_object(member)) == UNMARKED)
            else:
                yield mark.record
