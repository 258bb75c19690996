"""Reading what the topics still hold."""

from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from typing import NamedTuple

from confluent_kafka import Message
from pydantic import ValidationError

from broker.records.alert import Alert
from broker.records.wire import decode
from broker.spectra.spectrum import Spectrum
from broker.stream.kafka.bookmark import Bookmark, position
from broker.stream.kafka.connection import Connection, Role
from broker.stream.kafka.reader import sent_at
from broker.support.errors import Rejection


class TopicRange(NamedTuple):
    """A stretch of the stream, by Kafka's timestamps. Either end may be open."""

    connection: Connection
    since: datetime | None = None
    until: datetime | None = None

    def messages(self, role: Role) -> Iterator[Message]:
        """Timestamps come from the senders and need not be in order, so all that follows the start is looked at."""
        with closing(Bookmark(self.connection, self.connection.topic(role), None)) as bookmark:
            for message in bookmark.scan(bookmark.at(self.since or "beginning")):
                time = sent_at(message)
                if not time or ((self.since or time) <= time and not (self.until and time >= self.until)):
                    yield message

    def spectra(self) -> Iterator[tuple[str, Spectrum | Rejection]]:
        """Each input, with its place in the topic."""
        for message in self.messages("spectra"):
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
