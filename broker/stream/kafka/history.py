"""Reading what the topics still hold."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import NamedTuple, Self

from confluent_kafka import Message
from pydantic import ValidationError

from broker.records.alert import Alert
from broker.records.wire import decode
from broker.spectra.spectrum import Spectrum
from broker.stream.kafka.bookmark import Bookmark, Offsets, position
from broker.stream.kafka.connection import Connection, Role
from broker.stream.kafka.reader import sent_at
from broker.support.errors import Rejection

WRONG_CLOCK = "dated outside the range by its sender"


class TopicRange(NamedTuple):
    """A stretch of the stream, by Kafka's timestamps. Either end may be open."""

    connection: Connection
    since: datetime | None = None
    until: datetime | None = None
    spectra_end: Offsets | None = None
    """Where the spectra topic ended when the range was pinned."""

    def pinned(self) -> Self:
        """The same range without the spectra that arrive from now on. It ends at offsets, because clocks differ."""
        with closing(Bookmark(self.connection, self.connection.topic("spectra"), None)) as bookmark:
            return self._replace(spectra_end=bookmark.at("now"))

    def messages(self, role: Role, left_out: Counter[str] | None = None) -> Iterator[Message]:
        """The messages in the range. Timestamps come from the senders, and so need not be in order.

        `left_out` counts those that lie among the range's messages though their timestamps are outside it.
        """
        beyond: Counter[int] = Counter()
        left_out = Counter() if left_out is None else left_out
        with closing(Bookmark(self.connection, self.connection.topic(role), None)) as bookmark:
            end = self.spectra_end if role == "spectra" else None
            for message in bookmark.scan(bookmark.at(self.since or "beginning"), end):
                time, (partition, _) = sent_at(message), position(message)
                if time and self.since and time < self.since:
                    left_out[WRONG_CLOCK] += 1
                elif time and self.until and time >= self.until:
                    beyond[partition] += 1
                else:
                    if partition in beyond:
                        left_out[WRONG_CLOCK] += beyond.pop(partition)
                    yield message

    def spectra(self, left_out: Counter[str] | None = None) -> Iterator[tuple[str, Spectrum | Rejection]]:
        """Each input, with its place in the topic."""
        for message in self.messages("spectra", left_out):
            source = "{}/{}/{}".format(message.topic(), *position(message))
            try:
                yield source, decode(message.value())
            except Rejection as rejection:
                yield source, rejection


def read_group_alert(message: Message) -> Alert | None:
    """An emerging alert or an instrument notice. Other alerts, with their long previews, are not even parsed."""
    if b'"alert_ids"' in (value := message.value() or b""):
        with suppress(ValidationError):
            return alert if (alert := Alert.model_validate_json(value)).group else None
    return None
