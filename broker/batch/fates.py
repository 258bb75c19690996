"""What became of each input, from the topics or from a file of scores."""

import csv
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, Self

from confluent_kafka import Message
from pydantic_core import from_json

from broker.records.wire import decode
from broker.stream.kafka.bookmark import Bookmark, position
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.history import TopicRange
from broker.stream.kafka.reader import sent_at
from broker.stream.rejected.replay import Rejected, RejectedFilter, read_rejected
from broker.support.errors import BrokerError, Rejection
from broker.support.extras import needs_extra

Row = Mapping[str, Any]
ROWS_AT_ONCE = 8192


class Fate(NamedTuple):
    """The parts of a score record that a summary needs. Text that is not known is empty."""

    spectrum_id: str
    verdict: str
    survey: str
    population: str
    exposure_id: str
    purpose: str
    looks_like: str
    reason: str
    model_version: str
    flags: list[str]
    p_value: float | None
    time: datetime | None
    """When it was published, if it comes from a topic."""

    @classmethod
    def of(cls, row: Row, time: datetime | None = None) -> Self:
        """From a record, or from a table's row. Raises ValueError if it is neither."""
        if not isinstance(row, Mapping) or "spectrum_id" not in row or not row.get("verdict"):
            raise ValueError("it has no spectrum_id and verdict")
        flags, p_value = row.get("flags") or [], float(row.get("p_value") or "nan")
        return cls._make(
            [
                *(str(row.get(name) or "") for name in cls._fields[:-3]),
                flags.replace(",", " ").split() if isinstance(flags, str) else list(flags),
                p_value if p_value >= 0 else None,
                time,
            ]
        )


def topic_fates(stretch: TopicRange, spectrum_id: str | None = None) -> Iterator[Fate]:
    """One for each message of `scores` and `rejected` that was published in the range, or those of one spectrum."""
    key = spectrum_id and spectrum_id.encode()
    for message in stretch.messages("scores"):
        if not key or message.key() in (key, None):
            try:
                yield Fate.of(from_json(message.value() or b""), sent_at(message))
            except (TypeError, ValueError):
                yield Fate.of({"spectrum_id": "", "verdict": "unreadable record"})
    for entry, copy in read_rejected(stretch.connection, RejectedFilter((), stretch.since, stretch.until)):
        if spectrum_id in (None, entry.spectrum_id):
            yield _rejected(entry, copy)


def _rejected(entry: Rejected, copy: Message) -> Fate:
    row = dict(entry) | {"verdict": "rejected", "reason": f"{entry.reason}: {entry.detail}"}
    with suppress(Rejection):
        row |= decode(copy.value()).observation()
    return Fate.of(row, entry.rejected_at)


def waiting(connection: Connection, group: str, spectrum_id: str | None = None) -> int:
    """How many inputs `serve` has yet to finish: in all, or under one key. One that never ran has them all to do."""
    with closing(Bookmark(connection, connection.topic("spectra"), group)) as bookmark:
        place = bookmark.at("beginning") | bookmark.saved()
        if spectrum_id is None:
            return sum(bookmark.waiting(place).values())
        return len({position(message) for message in bookmark.scan(place) if message.key() == spectrum_id.encode()})


def file_fates(path: Path) -> Iterator[Fate]:
    """One for each row of what `score --output` or `listen --scores` wrote."""
    if (rows := _READERS.get(path.suffix.lower())) is None:
        raise BrokerError(f"cannot tell the format of {path}: its name must end in .csv, .parquet, .fits or .jsonl")
    number = 1
    try:
        for row in rows(path):
            yield Fate.of(row)
            number += 1
    except (TypeError, ValueError, csv.Error) as error:
        raise BrokerError(f"row {number:,} of {path} is no score record: {error}") from None


def _json_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig") as file:
        yield from map(from_json, filter(str.strip, file))


def _csv_rows(path: Path) -> Iterator[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        separator = max(",;\t", key=file.readline().count)
        file.seek(0)
        for row in csv.DictReader(file, delimiter=separator):
            if any(row.values()):  # An apostrophe guards text that a spreadsheet would run.
                yield {name: (row[name] or "").removeprefix("'") for name in Fate._fields if name in row}


def _parquet_rows(path: Path) -> Iterator[Row]:
    with needs_extra("parquet"):
        from pyarrow.parquet import ParquetFile
    with ParquetFile(path) as file:
        for block in file.iter_batches(ROWS_AT_ONCE, columns=list(Fate._fields)):
            yield from block.to_pylist()


def _fits_rows(path: Path) -> Iterator[Row]:
    from astropy.table import Table

    table = Table.read(path, format="fits", memmap=True)
    names = [name for name in Fate._fields if name in table.colnames]
    for start in range(0, len(table), ROWS_AT_ONCE):
        columns = (table[name][start : start + ROWS_AT_ONCE].tolist() for name in names)
        yield from (dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True))


_READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    ".csv": _csv_rows,
    ".parquet": _parquet_rows,
    ".fits": _fits_rows,
    ".fit": _fits_rows,
    ".jsonl": _json_rows,
    ".ndjson": _json_rows,
    ".json": _json_rows,
}
