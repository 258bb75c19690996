"""Listing rejected inputs, and sending them again."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256

from confluent_kafka import Message
from pydantic import AwareDatetime

from broker.records.wire import decode
from broker.spectra.observation import MAX_IDENTIFIER_CHARACTERS
from broker.stream.clients.publisher import Publisher
from broker.stream.kafka.bookmark import Bookmark, position
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.history import TopicRange
from broker.stream.kafka.reader import sent_at
from broker.stream.rejected.record import RejectedHeaders
from broker.support.errors import Rejection

log = logging.getLogger(__name__)


class Rejected(RejectedHeaders):
    """One rejected input, without its bytes."""

    spectrum_id: str | None
    rejected_at: AwareDatetime


@dataclass(frozen=True)
class RejectedFilter:
    """Which rejected inputs are meant. With no reasons, all are."""

    reasons: Collection[str] = ()
    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, entry: Rejected) -> bool:
        return (
            (not self.reasons or entry.reason in self.reasons)
            and (not self.since or entry.rejected_at >= self.since)
            and (not self.until or entry.rejected_at < self.until)
        )


def read_rejected(connection: Connection, wanted: RejectedFilter) -> Iterator[tuple[Rejected, Message]]:
    """Those that were in the topic when the reading began, so that a replay never chases its own rejections."""
    for message in TopicRange(connection, wanted.since).messages("rejected"):
        own = {"spectrum_id": _spectrum_id(message), "rejected_at": sent_at(message)}
        try:
            headers = dict(message.headers() or [])
            texts = {name: text.decode() for name, text in headers.items() if isinstance(text, bytes)}
            entry = Rejected.model_validate(texts | own)
        except ValueError:
            log.warning("skipped partition %d, offset %d: `serve` did not write it", *position(message))
            continue
        if entry in wanted:
            yield entry, message


def replay(connection: Connection, wanted: RejectedFilter) -> Counter[str]:
    """Send each input again, once, unless it has been scored since. Returns how many met each fate."""
    scored = _scored_since_rejection(connection, wanted)
    fates: Counter[str] = Counter()
    seen: set[tuple[str | None, bytes]] = set()
    with Publisher(connection) as publisher:
        for entry, copy in read_rejected(connection, wanted):
            if entry.spectrum_id in scored and scored[entry.spectrum_id] >= entry.rejected_at:
                fates["already scored"] += 1
            elif entry.reason == "too_large":
                fates["still too large"] += 1
            elif (message := copy if entry.payload == "original" else _original(connection, entry, copy)) is None:
                fates["no longer in Kafka"] += 1
            elif (identity := (entry.spectrum_id, sha256(message.value() or b"").digest())) in seen:
                fates["repeated"] += 1
            else:
                seen.add(identity)
                publisher.send_encoded(message.key(), message.value())
                fates["sent again"] += 1
    return fates


def _scored_since_rejection(connection: Connection, wanted: RejectedFilter) -> dict[str, datetime]:
    """When each of the selected spectra was last scored, if it was after the first rejection."""
    times = {each.spectrum_id: each.rejected_at for each, _ in read_rejected(connection, wanted) if each.spectrum_id}
    scores = TopicRange(connection, min(times.values())).messages("scores") if times else ()
    keyed = (((message.key() or b"").decode(errors="replace"), message) for message in scores)
    return {key: sent_at(message) or datetime.now(UTC) for key, message in keyed if key in times}


def _original(connection: Connection, entry: Rejected, copy: Message) -> Message | None:
    """The input at its origin. If the topic has been recreated, another message may have that offset."""
    partition, offset = entry.origin_partition, entry.origin_offset
    with closing(Bookmark(connection, entry.origin_topic, None)) as bookmark:
        message = next(bookmark.scan({partition: offset}, {partition: offset + 1}), None)
    return message if message is not None and copy.key() in (None, message.key()) else None


def _spectrum_id(message: Message) -> str | None:
    """The identifier inside the message if it can be read, or else the key, which is meant to be the same."""
    with suppress(Rejection):
        return decode(message.value()).spectrum_id
    return (message.key() or b"").decode(errors="replace")[:MAX_IDENTIFIER_CHARACTERS] or None
