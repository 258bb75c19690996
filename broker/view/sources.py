"""Where the viewer's records come from: the live topics, or a JSON Lines file that may still be growing."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import BinaryIO

from confluent_kafka import KafkaException
from pydantic import BaseModel, ValidationError

from broker.records.alert import Alert, why_unreadable
from broker.records.assessment import Assessment
from broker.records.filters import Finding
from broker.records.preview import Preview
from broker.review.findings import bare_line, parse
from broker.stream.clients.heartbeats import HeartbeatMonitor
from broker.stream.kafka import Connection
from broker.stream.kafka.reader import Reader
from broker.stream.kafka.trouble import KafkaTroubleError
from broker.support.errors import BrokerError
from broker.view.shelf import Shelf
from broker.view.spectra import SpectrumFiles

log = logging.getLogger(__name__)

FILE_POLL_SECONDS = 0.3
PROBE_SECONDS = 2
BLOCK_BYTES = 1 << 20
OVERLAP_BYTES = 1 << 16
"""So much of a file is read again each time. If it differs, another file has been copied over this one."""
WARNINGS_LOGGED = 10
"""After this many unreadable records, the page's count of them is enough."""


class Source:
    """By itself it gives nothing, for a viewer that is fed by `add`."""

    most_scores: int | None = None
    """How many of the latest scored spectra are kept."""
    first_query = ""
    """What to add to the page's address, to begin with the list that suits the source."""

    def __init__(self, name: str = "", state: str = "live") -> None:
        self.name = name
        self.state = state
        """What the page says of the source."""
        self.unreadable = 0
        self.files: SpectrumFiles | None = None
        """Where to read the spectra that did not alert."""
        self.annotate: Callable[[Finding], Finding | None] = lambda record: record
        """Each record goes through this, and is dropped if nothing comes out."""

    def run(self, shelf: Shelf, stop: Event) -> None:
        try:
            self.fill(shelf, stop)
        finally:
            self.state = "stopped"

    def fill(self, shelf: Shelf, stop: Event) -> None:
        """Put records on the shelf as they come, until told to stop."""
        stop.wait()

    def take(self, shelf: Shelf, record: Finding, file: str | None = None) -> None:
        if kept := self.annotate(record):
            shelf.add(kept, file)

    def preview(self, record: Assessment, file: str | None) -> Preview:
        """What to draw for a spectrum that did not alert, or a BrokerError that says why there is nothing."""
        if self.files and file:
            return self.files.preview(record, file)
        raise BrokerError("only alerts carry their spectrum. To see this one, run `novelty-broker view` on its file")

    def _skip(self, place: str, error: ValidationError) -> None:
        self.unreadable += 1
        if self.unreadable <= WARNINGS_LOGGED:
            log.warning("skipped %s: %s", place, why_unreadable(error))


class TopicSource(Source):
    """The alerts topic, and the scores topic if it may be read. It joins no group and commits nothing."""

    most_scores = 1_000_000

    def __init__(self, connection: Connection, since: datetime | None = None) -> None:
        super().__init__(connection.topic("alerts"), "reading")
        self._readers: dict[type[Alert | Assessment], Reader] = {Alert: Reader(connection, [self.name], since=since)}
        try:
            self._readers[Assessment] = Reader(connection, [connection.topic("scores")], since=since)
        except KafkaTroubleError as trouble:
            log.warning("only spectra that alerted can be searched: %s", trouble)
        self._heartbeats = HeartbeatMonitor(connection)
        # Kafka's client tells when a connection fails, but not when it is back.
        self._in_doubt = Event()
        connection.troubles.on_trouble = lambda _: self._in_doubt.set()

    def fill(self, shelf: Shelf, stop: Event) -> None:
        with ExitStack() as stack, closing(self._heartbeats):
            for reader in self._readers.values():
                stack.enter_context(reader)
            while not stop.is_set():
                if not sum(self._read(shape, shelf) for shape in self._readers):
                    stop.wait(0.1)
                self._heartbeats.check()
                self.state = self._state()

    def _state(self) -> str:
        alerts = self._readers[Alert]
        if self._in_doubt.is_set():
            try:
                alerts.consumer.list_topics(self.name, timeout=PROBE_SECONDS)
            except KafkaException:
                return "Kafka unreachable"
            self._in_doubt.clear()
        return "no heartbeat" if self._heartbeats.silent else "live" if alerts.idle_for(0) else "reading"

    def _read(self, shape: type[Alert | Assessment], shelf: Shelf) -> int:
        messages = self._readers[shape].read(timeout=0)
        for message in messages:
            try:
                self.take(shelf, shape.model_validate_json(message.value() or b""))
            except ValidationError as error:
                self._skip(f"offset {message.offset()} of {message.topic()}", error)
        return len(messages)


class _Origin(BaseModel):
    source: str | None = None


class FileSource(Source):
    """The output of `listen --json`, `score` or `track`."""

    def __init__(self, path: Path, files: SpectrumFiles | None = None) -> None:
        super().__init__(path.name, "reading")
        self._path, self.files = path, files
        if not is_json_lines(path):
            raise BrokerError(f"{path} is not JSON Lines: use `score --output FILE.jsonl` or `listen --json`")

    def fill(self, shelf: Shelf, stop: Event) -> None:
        while not stop.is_set():
            with self._path.open("rb") as file:
                self.state, self.unreadable = "reading", 0
                shelf.clear()
                self._follow(file, shelf, stop)

    def _follow(self, file: BinaryIO, shelf: Shelf, stop: Event) -> None:
        """Read on as the file grows, until it is replaced or rewritten."""
        offset, overlap, unfinished, number = 0, b"", b"", 0
        while not stop.is_set():
            before = os.fstat(file.fileno())
            data = os.pread(file.fileno(), len(overlap) + BLOCK_BYTES, offset - len(overlap))
            if not data.startswith(overlap):
                return
            block, overlap = data[len(overlap) :], data[-OVERLAP_BYTES:]
            offset += len(block)
            *lines, unfinished = (unfinished + block).split(b"\n")
            for line in lines:
                number += 1
                try:
                    self._take_line(line, shelf)
                except ValidationError as error:
                    self._skip(f"line {number} of {self.name}", error)
            if len(block) < BLOCK_BYTES:
                with suppress(ValidationError):  # The last line may lack its line end, or be half written.
                    self._take_line(unfinished, shelf)
                    unfinished = b""
                self.state = "file"
                stop.wait(FILE_POLL_SECONDS)
                if self._is_another(before):
                    return

    def _take_line(self, line: bytes, shelf: Shelf) -> None:
        if line := bare_line(line):
            self.take(shelf, parse(line), _Origin.model_validate_json(line).source)

    def _is_another(self, before: os.stat_result) -> bool:
        """Whether the name is now another file's, or the file has been written to without growing."""
        with suppress(FileNotFoundError):
            now = self._path.stat()
            rewritten = now.st_ctime_ns != before.st_ctime_ns and now.st_size <= before.st_size
            return rewritten or not os.path.samestat(now, before)
        return False


def is_json_lines(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bare_line(file.read(4096))[:1] in (b"{", b"")
