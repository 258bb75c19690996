"""Where a service resumes. The `progress` topic keeps a copy of its offsets, since Kafka forgets an absent group."""

import logging
from contextlib import closing

from confluent_kafka import TopicPartition
from pydantic import ValidationError

from broker.records.base import Record
from broker.stream.kafka.bookmark import Bookmark, Offsets
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.trouble import expired, recreated

log = logging.getLogger(__name__)

SETTLE_SECONDS = 30
"""Kafka withholds a group's offsets until a dead member's transaction has expired, which takes up to 20 s."""


class Progress(Record):
    """The value of a message in `progress`. Its key is group/topic/partition."""

    offset: int
    """The next one to read."""
    topic_id: str
    """Kafka gives a topic a new id when it is deleted and made again."""


def progress_key(group: str, topic: str, partition: int) -> bytes:
    return f"{group}/{topic}/{partition}".encode()


def resume(connection: Connection, topic: str, group: str, places: list[TopicPartition], *, has_copy: bool) -> None:
    """Set each place to the group's offset, or else to the copy of it, or else to the partition's start."""
    with closing(Bookmark(connection, topic, group, [place.partition for place in places])) as bookmark:
        saved, first, end = bookmark.saved(SETTLE_SECONDS), bookmark.at("beginning"), bookmark.at("now")
        if has_copy and (unknown := [partition for partition in end if end[partition] and partition not in saved]):
            saved |= _copied_offsets(connection, topic, bookmark.topic_id, group, unknown)
    from_end = connection.settings().get("auto.offset.reset") in ("latest", "largest", "end")
    # The offset after a transaction's last record holds only its end, and `serve` writes scores in transactions.
    harmless = 1 if topic == connection.topic("scores") else 0
    for place in places:
        oldest = first[place.partition]
        offset = saved.get(place.partition, end[place.partition] if from_end else oldest)
        if oldest - offset > harmless:
            connection.troubles.report(expired(topic, place.partition, offset, oldest - offset))
        place.offset = max(offset, oldest)


def _copied_offsets(connection: Connection, topic: str, topic_id: str, group: str, partitions: list[int]) -> Offsets:
    wanted = {progress_key(group, topic, partition): partition for partition in partitions}
    with closing(Bookmark(connection, connection.topic("progress"), None)) as copies:
        messages = copies.scan(copies.at("beginning"))
        latest = {wanted[key]: message.value() for message in messages if (key := message.key() or b"") in wanted}
    offsets = {}
    for partition, value in latest.items():
        try:
            progress = Progress.model_validate_json(value or b"")
        except ValidationError:
            continue
        if progress.topic_id == topic_id:
            offsets[partition] = progress.offset
        else:
            connection.troubles.report(recreated(topic))
    if offsets:
        log.info("Kafka has forgotten the group %s, which resumes from %s", group, connection.topic("progress"))
    return offsets
