"""`track` on files: a row for each spectrum that has an earlier one."""

import math
import os
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from broker.batch.columns import COLUMNS, score_cells
from broker.batch.writers import TableForm
from broker.detect.changes.alerts import changed_alert, days_between
from broker.detect.changes.compact import compact
from broker.detect.changes.history import Judge
from broker.records.alert import Alert
from broker.records.assessment import Assessment
from broker.records.epoch import Epoch
from broker.spectra.readers.walk import Chunk
from broker.spectra.spectrum import Spectrum
from broker.stream.track.index import Index, explaining
from broker.stream.track.tracker import Outcome, Tracked, track_epoch
from broker.support.errors import Cause, Rejection

NOT_COMPARABLE = "one of the two shows no object, or they share too few wavelengths"
_OF_THE_PAIR: dict[str, type] = {
    "earlier_source": str,
    "earlier_spectrum_id": str,
    "earlier_observed_at": str,
    "days": float,
    "brightness_ratio": float,
}
_ORDER = """
    source earlier_source verdict p_value kind looks_like direction summary reason brightness_ratio days spectrum_id
    earlier_spectrum_id observed_at earlier_observed_at object_id survey ra dec redshift spectral_class match_type
    match_phase match_significance match_light_share model_version
"""


class ChangeRow(NamedTuple):
    source: str
    assessment: Assessment
    pair: dict[str, Any]
    """The columns that describe the earlier epoch."""
    alert: Alert | None

    def record(self) -> dict[str, Any]:
        """A changed one has its alert's fields too, and so is a valid alert."""
        alert = self.alert.model_dump(mode="json") if self.alert else {}
        return {"source": self.source} | self.pair | self.assessment.model_dump(mode="json") | alert

    def cells(self) -> dict[str, Any]:
        cells = score_cells(self.source, self.assessment) | self.pair
        if self.alert and self.alert.change:
            cells |= {"summary": self.alert.summary, "direction": self.alert.change.direction}
        return cells


_TYPES = COLUMNS | _OF_THE_PAIR | {"direction": str}
CHANGES = TableForm("CHANGES", {name: _TYPES[name] for name in _ORDER.split()}, ChangeRow.cells)


class EncodedEpoch(NamedTuple):
    """A message for the `epochs` topic, with what is needed to send or sort it."""

    spectrum_id: str
    time: float
    """Infinite for a spectrum without a date, so that it comes last."""
    message: bytes


def compact_chunk(chunk: Chunk, *, archived: bool = False) -> list[tuple[str, EncodedEpoch | Rejection]]:
    """Each input's source, and its epoch."""
    return [(source, _encoded(item, archived) if isinstance(item, Spectrum) else item) for source, item in chunk.read()]


def _encoded(spectrum: Spectrum, archived: bool) -> EncodedEpoch | Rejection:
    if not (message := compact(spectrum, archived=archived)):
        return Rejection(Cause.NO_GOOD_PIXELS, "it has too few good pixels between 800 and 31,000 Å")
    time = spectrum.observed_at.timestamp() if spectrum.observed_at else math.inf
    return EncodedEpoch(spectrum.spectrum_id, time, message)


class FileTracker:
    """Takes epochs as the stream would if they arrived in order of time. They wait on disk, so memory stays flat."""

    def __init__(self, judge: Judge, model_version: str) -> None:
        self._judge, self._model_version = judge, model_version
        self.outcomes: Counter[Outcome] = Counter()

    def rows(self, epochs: Iterable[tuple[str, EncodedEpoch]]) -> Iterator[ChangeRow]:
        with (
            TemporaryDirectory(prefix="track-") as folder,
            explaining(Path(folder)),
            closing(Index(Path(folder, "index"))) as index,
            closing(sqlite3.connect(Path(folder, "waiting"))) as waiting,
        ):
            waiting.execute("CREATE TABLE inputs (source BLOB, spectrum_id TEXT, date REAL, message BLOB)")
            inputs = ((os.fsencode(source), *epoch) for source, epoch in epochs)
            waiting.executemany("INSERT INTO inputs VALUES (?, ?, ?, ?)", inputs)
            waiting.executescript("CREATE INDEX by_date ON inputs (date); CREATE INDEX by_id ON inputs (spectrum_id)")

            def source_of(epoch: Epoch) -> str:
                query = "SELECT source FROM inputs WHERE spectrum_id = ? AND message = ? ORDER BY rowid"
                return os.fsdecode(waiting.execute(query, (epoch.header.spectrum_id, epoch.message)).fetchone()[0])

            for source, message in waiting.execute("SELECT source, message FROM inputs ORDER BY date, rowid"):
                tracked = track_epoch(Epoch.decode(message), index, self._judge)
                self.outcomes[tracked.outcome] += 1
                if tracked.outcome in ("compared", "not_comparable"):
                    yield self._row(os.fsdecode(source), tracked, source_of)

    def _row(self, source: str, tracked: Tracked, source_of: Callable[[Epoch], str]) -> ChangeRow:
        judgement, alert, ratio = next(iter(tracked.judgements), None), None, None
        earlier, later = (judgement.earlier, judgement.later) if judgement else tracked.epochs[-2:]
        findings: dict[str, Any] = {"verdict": "out_of_scope", "reason": NOT_COMPARABLE}
        if judgement:
            ratio = judgement.comparison.pair.brightness_ratio
            findings = {"verdict": "normal", "p_value": judgement.p_value}
        if judgement and judgement.changed:
            alert = changed_alert(judgement, tracked.epochs, self._model_version)
            findings |= {"verdict": "novel", "kind": alert.kind, "looks_like": alert.looks_like, "match": alert.match}
        pair = {
            "earlier_source": source_of(earlier),
            "earlier_spectrum_id": earlier.header.spectrum_id,
            "earlier_observed_at": earlier.header.observed_at and earlier.header.observed_at.isoformat(),
            "days": days_between(earlier.header, later.header),
            "brightness_ratio": ratio and round(ratio, 3),
        }
        assessment = Assessment(**later.header.observation(), **findings, model_version=self._model_version)
        return ChangeRow(source, assessment, pair, alert)
