"""Reading alerts, or score records, without missing any."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from os import PathLike
from threading import Event
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from confluent_kafka import KafkaException, Message, TopicPartition
from pydantic import ValidationError

from broker.records.alert import Alert, why_unreadable
from broker.records.assessment import Assessment
from broker.records.filters import Filter
from broker.records.heartbeat import Heartbeat
from broker.records.notices import LONGEST_SCOPE, Notices
from broker.stream.clients.heartbeats import HeartbeatMonitor
from broker.stream.kafka.bookmark import Bookmark, Offsets, position, starting_at
from broker.stream.kafka.connection import Connection, Role
from broker.stream.kafka.reader import Reader, sent_at
from broker.stream.kafka.times import parse_start, parse_time
from broker.support.errors import BrokerError

if TYPE_CHECKING:
    from broker.known import Known

log = logging.getLogger(__name__)

Item = TypeVar("Item", Alert, Assessment)

SAVE_SECONDS = 0.5
"""A subscriber that is killed repeats the work of about this long."""
LAG_REPORT_SECONDS = 30.0
# The caller may dwell on one alert for as long as Kafka allows, a day. A dead process is noticed in seconds anyway.
_PATIENT = {"max.poll.interval.ms": 86_400_000}


class _Subscription(Generic[Item]):
    _role: Role
    _type: type[Item]

    def __init__(
        self,
        bootstrap: str | Connection,
        group: str | None = None,
        *,
        start: str | datetime | None = None,
        rewind: bool = False,
        where: Filter | None = None,
        known: "Known | str | PathLike[str] | None" = None,
        exit_when_idle: float | None = None,
        stop: Event | None = None,
    ) -> None:
        """Connect, and fix the place to read from.

        group: Kafka keeps the place under this name, and subscribers that use one name share the records.
            Without one, the subscriber gets every record and leaves no trace.
        start: "now", "beginning", a time, or an age such as "12h". A group that has a place resumes there instead,
            unless `rewind` is set. The default is now, but for a group the beginning: Kafka forgets a group that stays
            away for long, and it must not then skip what it missed.
        where: which records to hand over. By default, all whose purpose is science.
        known: the user's own catalogue, or the path of one. It sets each record's `known`, and may drop records.
        exit_when_idle, stop: end the loop after so many seconds caught up, or once the event is set.
        """
        if group is not None and not group.strip():
            raise BrokerError("the group's name is empty")
        if rewind and not group:
            raise BrokerError("only a named group has a place to rewind")
        connection, first = Connection.of(bootstrap), parse_start(start or ("beginning" if group else "now"))
        self._topic, self._group = connection.topic(self._role), group
        self._where = where or Filter()
        self._where.warn_of_unfamiliar_names()
        self._passes, self._known = self._where.sieve(), _catalogue(known)
        self._purposes_mentioned = {"science", *self._where.include}
        self._exit_when_idle, self._stop = exit_when_idle, stop or Event()
        self._held: list[Item] = []
        self._next_save = self._next_lag_report = 0.0

        with ExitStack() as resources:
            self._bookmark = Bookmark(connection, self._topic, group)
            resources.callback(self._bookmark.close)
            # Offsets pass through three stages: read from Kafka, finished by the caller, and saved for the group.
            self._read = self._bookmark.open(first, rewind)
            self._finished, self._saved = dict(self._read), dict(self._read)
            self._prepare()
            self._heartbeats = HeartbeatMonitor(connection)
            resources.callback(self._heartbeats.close)
            on_assign = self._resume if group else starting_at(self._read)
            self._reader = Reader(
                connection,
                [self._topic],
                group,
                on_assign=on_assign,
                on_revoke=self._save,
                on_recreated=self._start_over,
                defaults=_PATIENT,
            )
            resources.callback(self._reader.close)
            resources.callback(lambda: self._save(self._reader.consumer.assignment()))
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Save the place of what is finished, and disconnect."""
        self._resources.close()

    def __iter__(self) -> Iterator[Item]:
        """Records one by one. Each is finished when the next is asked for: after a break or an error it comes again."""
        for batch in self.batches(1):
            yield from batch

    def batches(self, size: int, seconds: float = 0) -> Iterator[list[Item]]:
        """Lists of up to `size` records that arrived within `seconds`. Each is finished when the next is asked for."""
        while self._gather(size, seconds):
            yield list(map(self._hand_over, self._held))
            self.done()

    def done(self) -> None:
        """Count what was last handed over as finished. Call it before a `break` that should not bring it back."""
        self._held = []
        self._finished = dict(self._read)

    def lag(self) -> int:
        """At most how many records wait for this subscriber or its group, before any filter."""
        return sum(self._bookmark.waiting(_furthest(self._finished, self._bookmark.saved())).values())

    @property
    def last_heartbeat(self) -> Heartbeat | None:
        """The latest sign of life from the service since this subscriber connected."""
        return self._heartbeats.last

    def _prepare(self) -> None:
        if self._where.once_per_object:
            # The objects that the group met in earlier runs are found by reading that stretch again.
            for message in self._bookmark.scan(self._bookmark.origin, self._read, self._stop):
                with suppress(ValidationError):
                    self._wanted(self._decode(message))

    def _gather(self, size: int, seconds: float) -> bool:
        """Read until a batch is ready. False when the loop is to end."""
        began = time.monotonic()
        while not self._stop.is_set():
            self._save_and_report()
            if not self._held:
                self.done()
                began = time.monotonic()
            elif len(self._held) >= size or time.monotonic() - began >= seconds:
                return True
            if messages := self._reader.read(limit=1):
                self._take(messages[0])
            elif self._idle():
                if not self._held:
                    self.done()
                return bool(self._held)
        return False

    def _idle(self) -> bool:
        """Whether it is time to exit for want of records."""
        if not self._reader.idle_for(0):
            return False
        places = self._reader.consumer.position(self._reader.consumer.assignment())
        # The markers that end transactions take up offsets, but never arrive as messages.
        self._read |= {place.partition: place.offset for place in places if place.offset >= 0}
        if not self._reader.idle_for(self._exit_when_idle):
            return False
        # Silence may also mean that Kafka is out of reach, so ask it.
        waiting = self._bookmark.waiting(self._read)
        return not any(waiting.get(place.partition) for place in places)

    def _take(self, message: Message) -> None:
        partition, offset = position(message)
        try:
            record = self._decode(message)
        except ValidationError as error:
            log.warning("skipped offset %d of %s [%d]: %s", offset, self._topic, partition, why_unreadable(error))
        else:
            self._note(record)
            if wanted := self._wanted(record):
                if not self._is_repeat(wanted):
                    self._held.append(wanted)
            elif record.purpose not in self._purposes_mentioned:
                self._purposes_mentioned.add(record.purpose)
                log.info("%s spectra are arriving, and are hidden unless you include them", record.purpose)
        self._read[partition] = offset + 1

    def _wanted(self, record: Item) -> Item | None:
        """The record with its match in the user's catalogue, if it passes that and the filter."""
        marked = self._known.mark(record) if self._known is not None else record
        return marked if marked and self._passes(marked) else None

    def _decode(self, message: Message) -> Item:
        return self._type.model_validate_json(message.value() or b"")

    def _note(self, record: Item) -> None:
        """Sees every record, whatever the filter."""

    def _is_repeat(self, record: Item) -> bool:
        return False

    def _hand_over(self, record: Item) -> Item:
        return record

    def _save_and_report(self) -> None:
        now = time.monotonic()
        if now < self._next_save:
            return
        self._save(self._reader.consumer.assignment())
        self._heartbeats.check()
        if now >= self._next_lag_report and log.isEnabledFor(logging.INFO) and not self._reader.idle_for(0):
            self._next_lag_report = now + LAG_REPORT_SECONDS
            with suppress(BrokerError):  # The reader says so if Kafka is out of reach.
                if lag := self.lag():
                    log.info("lag: up to %d records wait in %s", lag, self._topic)
        self._next_save = time.monotonic() + SAVE_SECONDS

    def _save(self, partitions: list[TopicPartition]) -> None:
        ours = {place.partition for place in partitions}
        moved = {p: offset for p, offset in self._finished.items() if p in ours and offset != self._saved.get(p)}
        if self._group and moved:
            try:
                self._bookmark.save(moved, self._reader.consumer)
                self._saved |= moved
            except KafkaException as error:
                log.warning("the group's place was not saved, so records may come again: %s", error.args[0].str())

    def _start_over(self) -> None:
        """The topic has been recreated, so every offset so far is void."""
        self._read = self._bookmark.start_over()
        self._finished, self._saved = dict(self._read), dict(self._read)

    def _resume(self, partitions: list[TopicPartition]) -> None:
        """Start after what this subscriber has read, or what another member has finished, whichever is further."""
        with suppress(BrokerError):  # At worst, another member's records come again.
            saved = self._bookmark.saved()
            self._read, self._finished = _furthest(self._read, saved), _furthest(self._finished, saved)
        for place in partitions:
            place.offset = self._read.get(place.partition, place.offset)


def _catalogue(known: "Known | str | PathLike[str] | None") -> "Known | None":
    if not isinstance(known, str | PathLike):
        return known
    from broker.known import Known

    return Known(known)


def _furthest(ours: Offsets, theirs: Offsets) -> Offsets:
    return ours | {partition: max(offset, ours.get(partition, 0)) for partition, offset in theirs.items()}


class Subscriber(_Subscription[Alert]):
    """Alerts, each at least once. One subscriber hands over no `alert_id` twice.

    with Subscriber("localhost:9092", group="my-team") as alerts:
        for alert in alerts:
            print(alert.summary)
    """

    _role = "alerts"
    _type = Alert

    def _prepare(self) -> None:
        super()._prepare()
        self._delivered: set[int] = set()
        """Hashes, which take half the memory of the ids."""
        # A notice may come before or after the alerts that it blames. So learn them all before handing anything over.
        self._notices = Notices()
        with closing(self._bookmark.scan(self._read, stop=self._stop)) as waiting:
            first_sent = next(map(sent_at, waiting), None) or datetime.now(UTC)
        earlier = self._bookmark.at(parse_time(first_sent - LONGEST_SCOPE))
        start = {partition: min(offset, earlier[partition]) for partition, offset in self._read.items()}
        for message in self._bookmark.scan(start, stop=self._stop):
            if b'"instrument"' in (message.value() or b""):
                with suppress(ValidationError):
                    self._notices.learn(self._decode(message))

    def _note(self, record: Alert) -> None:
        self._notices.learn(record)

    def _is_repeat(self, record: Alert) -> bool:
        key = hash((record.alert_id, record.purpose))  # A rehearsal must not hide the same spectrum's real alert.
        repeated = key in self._delivered
        self._delivered.add(key)
        return repeated

    def _hand_over(self, record: Alert) -> Alert:
        return self._notices.hand_over(record)


class ScoreSubscriber(_Subscription[Assessment]):
    """The score record of every spectrum, each at least once."""

    _role = "scores"
    _type = Assessment
