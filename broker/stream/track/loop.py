"""The loop of `track`: read epochs, compare, publish, commit."""

import logging
import math
import sqlite3
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from threading import Event

from confluent_kafka import Message, TopicPartition
from threadpoolctl import threadpool_limits

from broker.detect.changes.alerts import changed_alert
from broker.detect.changes.history import Judge
from broker.detect.changes.warm import warm_up
from broker.records.alert import Alert
from broker.records.epoch import Epoch
from broker.records.printed import one_line
from broker.spectra.objects import Identity
from broker.stream.kafka.bookmark import Bookmark, Offsets, position
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.reader import sent_at
from broker.stream.runtime.following import Follower
from broker.stream.runtime.health import Health
from broker.stream.runtime.relay import Output, Relay
from broker.stream.track.index import Index, WrongIndexError, default_path, explaining, set_aside
from broker.stream.track.metrics import TrackMetrics
from broker.stream.track.tracker import Outcome, judge_of, track_epoch
from broker.support.errors import Rejection
from broker.support.isolation import isolating
from broker.support.text import tally

log = logging.getLogger(__name__)

SAVE_SECONDS = 5.0
"""How often the index is committed. What a kill takes from it is read again from the topic."""


class Track:
    """The one instance of `track`. `run` returns once `stop` is set, or after `exit_when_idle` seconds with no work.

    The group's offset says which epochs have been judged, and moves in the same transaction as their alerts. The
    index has its own offset, saved only when every alert so far is published. Epochs between the two are filed and
    not judged, which is how a lost index is rebuilt. The index also copies the ids of the changes in `alerts`.
    """

    def __init__(
        self,
        bootstrap: str | Connection,
        registry: str,
        *,
        index: Path | str | None = None,
        alert_rate: float | None = None,
        group: str | None = None,
        exit_when_idle: float | None = None,
        stop: Event | None = None,
    ) -> None:
        self.stop = stop or Event()
        self.metrics, self.health = TrackMetrics(), Health()
        self.epochs: Counter[Outcome] = Counter()
        """The epochs read so far, whose alerts have been published."""
        self.published = 0
        self._connection = connection = Connection.of(bootstrap)
        self._given_path, self._alert_rate, self._exit_when_idle = index, alert_rate, exit_when_idle
        self._follower = Follower(registry, None, self.metrics, lambda _: warm_up())
        self._relay = Relay(
            connection,
            "track",
            "epochs",
            ["alerts"],
            group=group or connection.default_group("track"),
            metrics=self.metrics,
            health=self.health,
            on_assign=self._start_over,
        )
        self._index: Index | None = None
        self._path, self._save_due = Path(), 0.0
        self._places: dict[str, Offsets] = {}
        self._read_to: Offsets = {}
        """The entry of `_places` for the `epochs` topic."""
        self._judged_to: Offsets = {}
        self._outbox: list[Alert] = []
        self._outcomes: Counter[Outcome] = Counter()

    def run(self) -> None:
        with threadpool_limits(1), self._follower, self._relay:
            while not self._follow():
                log.warning("building a new index. The old one is now %s, which can be deleted", set_aside(self._path))
                self._relay.rejoin()
        log.info("stopped after %d epochs: %s", self.epochs.total(), tally(self.epochs.items()) or "none")

    def _follow(self) -> bool:
        """False if the index turns out to be wrong. The batch in hand is then not committed."""
        try:
            for batch in self._relay.batches(self.stop, self._exit_when_idle):
                if self.stop.is_set():  # It may have cut short the reading of `alerts`.
                    break
                model = self._follower.model
                with explaining(self._path):
                    self._read(batch, judge_of(model, self._alert_rate), model.version)
                if self._publish(batch, model.version) and time.monotonic() >= self._save_due:
                    self._save()
            if self._index and not self._outbox:
                self._save()
        except WrongIndexError as error:
            log.error("cannot use the index %s: %s", self._path, error)
            return False
        finally:
            self._close_index()
        return True

    def _read(self, batch: list[Message], judge: Judge, model_version: str) -> None:
        def take(messages: list[Message]) -> list[Outcome]:
            assert self._index
            return [self._take(message, self._index, judge, model_version) for message in messages]

        for (message,) in self._relay.in_time(batch):
            partition, offset = position(message)
            if offset >= self._read_to.get(partition, 0):  # A batch comes again if its commit failed.
                self._read_to[partition] = offset + 1
                self._outcomes.update(isolating(take, [message], _failed))

    def _take(self, message: Message, index: Index, judge: Judge, model_version: str) -> Outcome:
        try:
            epoch = Epoch.decode(message.value())
        except Rejection as rejection:
            if not (self.epochs["unreadable"] or self._outcomes["unreadable"]):
                log.warning("skipping epochs that this release cannot read (%s)", rejection)
            return "unreadable"
        if epoch.header.archived or not self._is_new(message):
            index.add(epoch, Identity.of(epoch.header))
            return "loaded"
        outcome, judgements, epochs = track_epoch(epoch, index, judge)
        for judgement in judgements:
            if epoch.header.purpose == "science":
                self.metrics.expected_changes.inc(judge.alert_rate)
            if judgement.changed:
                alert = changed_alert(judgement, epochs, model_version, sent_at(message))
                if index.note_told(alert.alert_id.encode()):
                    self._outbox.append(alert)
        return outcome

    def _is_new(self, message: Message) -> bool:
        partition, offset = position(message)
        return offset >= self._judged_to.get(partition, 0)

    def _publish(self, batch: list[Message], model_version: str) -> bool:
        """Whether the outbox is now empty. Epochs that are read again do not move the group's place backwards."""
        outputs = list(map(Output.of_alert, self._outbox))
        if not self._relay.commit(list(filter(self._is_new, batch)), outputs, model_version):
            return False
        for alert in self._outbox:
            self.metrics.alerts[alert.kind].inc(alert.purpose == "science")
            log.info("%s", one_line(alert))
        for outcome, count in self._outcomes.items():
            self.metrics.epochs[outcome].inc(count)
        self.published += len(self._outbox)
        self.epochs += self._outcomes
        self._outbox, self._outcomes = [], Counter()
        return True

    def _save(self) -> None:
        assert self._index
        with explaining(self._path):
            self._index.commit(self._places)
            self.metrics.index_bytes.set(self._index.size())
        self._save_due = time.monotonic() + SAVE_SECONDS

    def _close_index(self) -> None:
        if self._index:
            self._index.close()
        self._index = None

    def _start_over(self, partitions: list[TopicPartition]) -> None:
        """After any change of membership, another instance may have alerted, and a commit may have been lost."""
        self._close_index()
        self._judged_to = {place.partition: place.offset for place in partitions}
        self._outbox, self._outcomes = [], Counter()
        with closing(Bookmark(self._connection, self._connection.topic("epochs"), None)) as epochs:
            first, end = epochs.at("beginning"), epochs.at("now")
        self._path = Path(self._given_path or default_path(epochs.topic_id))
        self.health.tick(math.inf)  # A large index of an earlier release takes minutes to open for the first time.
        with explaining(self._path):
            self._index = index = Index(self._path)
            self._places = index.places()
            if self._places and epochs.topic_id not in self._places:
                raise WrongIndexError("it was built from another topic, or from an earlier one of this name")
            self._read_to = self._places.setdefault(epochs.topic_id, dict.fromkeys(first, 0))
            if any(offset > end.get(partition, 0) for partition, offset in self._read_to.items()):
                raise WrongIndexError("it holds epochs that the topic does not")
            for message in self._relay.past_alerts("beginning", self._places, self.stop):
                if b'"kind":"changed"' in (message.value() or b""):
                    index.note_told(message.key() or b"")
        self._save()
        for place in partitions:
            place.offset = max(self._read_to.get(place.partition, 0), first[place.partition])
        behind = sum(max(0, self._judged_to[place.partition] - place.offset) for place in partitions)
        catching_up = f", and must read up to {behind:,} epochs to catch up" if behind else ""
        log.info("the index is %s%s", self._path, catching_up)


def _failed(message: Message, error: Exception) -> Outcome:
    """One strange epoch must not stop all that follow it. A failure of the index, or of the code as a whole, must."""
    if isinstance(error, sqlite3.Error | WrongIndexError):
        raise error
    log.error("unexpected error at partition %s, offset %s", *position(message), exc_info=error)
    warm_up()
    return "unreadable"
