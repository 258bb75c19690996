"""The `rejected` topic: each input that could not be scored, as it came, with the reason and origin in headers."""

from typing import Literal

from confluent_kafka import Message
from pydantic import Field

from broker.records.base import Record
from broker.stream.runtime.relay import Output
from broker.support.errors import Rejection

DETAIL_CHARACTERS = 1000
KEY_BYTES = 1024
"""Room for any identifier. A longer key is left out together with the value."""
COPY_BYTES = 1_900_000
"""What the topic and the producer take by default, less room for headers."""


class RejectedHeaders(Record):
    """The headers of a message in the `rejected` topic. On the wire each value is UTF-8 text."""

    schema_version: Literal["1"] = "1"
    reason: str
    """Such as no_good_pixels. The set is open."""
    detail: str
    model_version: str
    origin_topic: str
    origin_partition: int = Field(ge=0)
    origin_offset: int = Field(ge=0)
    payload: Literal["original", "omitted"] = "original"
    """Omitted when the copy would be too large for the topic. The original is then at the origin."""


class Copier:
    """Makes the messages, and learns from Kafka's refusals how large they may be."""

    def __init__(self) -> None:
        self._room = COPY_BYTES

    def copy(self, message: Message, rejection: Rejection, model_version: str) -> Output:
        key, value = message.key(), message.value()
        fits = _size(key, value) <= self._room
        headers = RejectedHeaders.model_validate(
            {
                "reason": rejection.cause,
                "detail": rejection.detail[:DETAIL_CHARACTERS],
                "model_version": model_version,
                "origin_topic": message.topic(),
                "origin_partition": message.partition(),
                "origin_offset": message.offset(),
                "payload": "original" if fits else "omitted",
            }
        )
        if not fits:
            key, value = key if _size(key) <= KEY_BYTES else None, None
        return Output("rejected", key, value, [(name, str(text)) for name, text in headers])

    def make_smaller(self, refused: list[Output]) -> None:
        """From now on omit copies about as large as the largest of these."""
        largest = max((_size(each.key, each.value) for each in refused if each.role == "rejected"), default=0)
        if largest > KEY_BYTES:
            self._room = int(0.95 * largest)


def _size(*parts: bytes | None) -> int:
    return sum(len(part or b"") for part in parts)
