"""Where the viewer's alerts come from: the live topic, or a JSON Lines file that may still be growing."""

import logging
import os
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from threading import Event
from typing import BinaryIO

from pydantic import ValidationError

from broker.records.alert import why_unreadable
from broker.records.assessment import Assessment
from broker.stream.clients.pulse import Pulse
from broker.stream.kafka import Connection
from broker.stream.kafka.reader import Reader
from broker.support.errors import BrokerError
from broker.view.shelf import Shelf

log = logging.getLogger(__name__)

FILE_POLL_SECONDS = 0.3
WARNINGS_LOGGED = 10
"""After this many unreadable records, the page's count of them is enough."""


class Source(ABC):
    def __init__(self, name: str) -> None:
        self.name = name
        self.state = "reading"
        """What the page says of the source."""
        self.unreadable = 0

    @abstractmethod
    def fill(self, shelf: Shelf, stop: Event) -> None:
        """Put alerts on the shelf as they come, until told to stop."""

    def _skip(self, place: str, error: ValidationError) -> None:
        self.unreadable += 1
        if self.unreadable <= WARNINGS_LOGGED:
            log.warning("skipped %s of %s: %s", place, self.name, why_unreadable(error))


class TopicSource(Source):
    """The alerts topic. It joins no group and commits nothing."""

    def __init__(self, connection: Connection, since: datetime | None = None) -> None:
        super().__init__(connection.topic("alerts"))
        self._reader = Reader(connection, [self.name], since=since)
        self._pulse = Pulse(connection)

    def fill(self, shelf: Shelf, stop: Event) -> None:
        with self._reader as reader, closing(self._pulse) as pulse:
            while not stop.is_set():
                for message in reader.read():
                    try:
                        shelf.add(message.value() or b"")
                    except ValidationError as error:
                        self._skip(f"offset {message.offset()}", error)
                pulse.check()
                self.state = "no heartbeat" if pulse.silent else "live" if reader.idle_for(0) else "reading"


class FileSource(Source):
    """The output of `listen --json`, or of `score`, whose rows that are not novel are passed over."""

    def __init__(self, path: Path) -> None:
        super().__init__(path.name)
        self._path = path
        if not path.is_file():
            raise BrokerError(f"{path} is not a file")
        with path.open("rb") as file:
            if file.read(4096).removeprefix(BOM_UTF8).lstrip()[:1] not in (b"{", b""):
                raise BrokerError(f"{path} is not JSON Lines: use `score --output FILE.jsonl` or `listen --json`")

    def fill(self, shelf: Shelf, stop: Event) -> None:
        while not stop.is_set():
            with self._path.open("rb") as file:
                shelf.clear()
                self.unreadable = 0
                self._follow(file, shelf, stop)

    def _follow(self, file: BinaryIO, shelf: Shelf, stop: Event) -> None:
        """Read on as the file grows, until it is replaced or cut."""
        line, number = b"", 1
        while not stop.is_set():
            line += file.readline()
            if line.endswith(b"\n"):
                try:
                    _shelve(line, shelf)
                except ValidationError as error:
                    self._skip(f"line {number}", error)
                line, number = b"", number + 1
                continue
            with suppress(ValidationError):  # The last line may lack its line end, or be half written.
                _shelve(line, shelf)
            self.state = "file"
            stop.wait(FILE_POLL_SECONDS)
            with suppress(FileNotFoundError):
                now = self._path.stat()
                if not os.path.samestat(now, os.fstat(file.fileno())) or now.st_size < file.tell():
                    return


def _shelve(line: bytes, shelf: Shelf) -> None:
    if not (line := line.removeprefix(BOM_UTF8).strip()):
        return
    if b'"alert_id"' not in line:
        Assessment.model_validate_json(line)
    else:
        shelf.add(line)
