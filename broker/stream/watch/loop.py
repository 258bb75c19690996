"""The loop of `watch`: read score records, look for groups, publish, commit."""

import logging
import time
from collections import Counter, deque
from contextlib import closing
from datetime import UTC, datetime
from threading import Event

from confluent_kafka import Message, TopicPartition
from threadpoolctl import threadpool_limits

from broker.detect.groups.window import DEFAULT_WINDOW
from broker.model.store.registry import Registry
from broker.records.alert import Alert
from broker.records.printed import one_line
from broker.stream.kafka.bookmark import Bookmark, Offsets, position
from broker.stream.kafka.connection import Connection
from broker.stream.kafka.history import read_group_alert
from broker.stream.kafka.reader import sent_at
from broker.stream.runtime.following import Follower
from broker.stream.runtime.health import Health
from broker.stream.runtime.relay import Output, Relay
from broker.stream.watch.announcements import LIFETIMES, REMEMBERED, Announcements
from broker.stream.watch.finder import GroupFinder, Outcome, read_score
from broker.stream.watch.metrics import WatchMetrics
from broker.stream.watch.references import tests_of
from broker.support.text import tally

log = logging.getLogger(__name__)

OFFSETS_PER_RECORD = 3
"""How far a restart goes back for each record of the window. Transaction markers and repeats take offsets too."""
GAUGE_SECONDS = 1.0


class Watch:
    """The one instance of `watch`. `run` returns once `stop` is set, or after `exit_when_idle` seconds with no work.

    Its state is all in Kafka: a start reads the window back from `scores`, and what it has said from `alerts`.
    """

    def __init__(
        self,
        bootstrap: str | Connection,
        registry: str,
        *,
        window: int = DEFAULT_WINDOW,
        group: str | None = None,
        exit_when_idle: float | None = None,
        stop: Event | None = None,
    ) -> None:
        self.stop = stop or Event()
        self.metrics, self.health = WatchMetrics(), Health()
        self.records: Counter[Outcome] = Counter()
        """The score records read so far."""
        self.alerts: deque[Alert] = deque(maxlen=REMEMBERED)
        """The latest that it has published."""
        self._connection = connection = Connection.of(bootstrap)
        self._registry, self._window, self._exit_when_idle = Registry(registry), window, exit_when_idle
        self._group = group or connection.default_group("watch")
        self._follower = Follower(registry, None, self.metrics, tests_of)
        self._relay = Relay(
            connection,
            "watch",
            "scores",
            ["alerts"],
            group=self._group,
            metrics=self.metrics,
            health=self.health,
            on_assign=self._start_over,
        )
        self._scores_id = ""
        self._recalled: deque[Alert] = deque(maxlen=REMEMBERED)
        self._recalled_to: dict[str, Offsets] = {}
        self._orphans: list[Alert] = []
        """Unpublished alerts for records of a deleted `scores` topic, which reading it again cannot bring back."""
        self._gauges_due, self._finishing = 0.0, False
        self._forget()

    def run(self) -> None:
        with threadpool_limits(1), self._follower, self._relay as relay:
            while True:
                for batch in relay.batches(self.stop, self._exit_when_idle):
                    self._read(batch)
                    if self._publish(batch) and self._finishing:
                        break
                if self.stop.is_set():
                    break  # What is still being followed is found again by the next start.
                self._finder.finish()
                if self._publish([]):
                    break
        self._set_gauges()
        log.info("stopped after %d score records: %s", self.records.total(), tally(self.records.items()) or "none")

    def finish(self) -> None:
        """Have `run` announce what the records read so far show, without waiting for more, and return."""
        self._finishing = True

    def _read(self, batch: list[Message]) -> None:
        outcomes: Counter[Outcome] = Counter()
        for (message,) in self._relay.in_time(batch):
            partition, offset = position(message)
            if offset >= self._read_to.get(partition, 0):  # A batch comes again if its commit failed.
                self._read_to[partition] = offset + 1
                record = read_score(message.value())
                outcomes[self._finder.add(record, sent_at(message)) if record else "unreadable"] += 1
        if outcomes["unreadable"] and not self.records["unreadable"]:
            log.warning("skipping score records that this release cannot read")
        for outcome, count in outcomes.items():
            self.metrics.records[outcome].inc(count)
        self.records += outcomes
        self._finder.keep_time()
        if time.monotonic() >= self._gauges_due:
            self._set_gauges()

    def _publish(self, batch: list[Message]) -> bool:
        """Whether the outbox is now empty. Records that are read again do not move the group's place backwards."""
        outbox = self._announcements.outbox
        outputs = list(map(Output.of_alert, outbox))
        new = [message for message in batch if position(message)[1] >= self._resumed_at.get(position(message)[0], 0)]
        if not self._relay.commit(new, outputs, self._follower.model.version):
            return False
        for alert in outbox:
            self.metrics.alerts[alert.kind].inc()
            log.log(logging.WARNING if alert.kind == "instrument" else logging.INFO, "%s", one_line(alert))
        self.alerts += outbox
        outbox.clear()
        self._orphans.clear()
        return True

    def _set_gauges(self) -> None:
        self._gauges_due = time.monotonic() + GAUGE_SECONDS
        science = self._finder.monitors.get("science")
        self.metrics.show(len(science.recent.arrivals) if science else 0, list(self._finder.populations()))

    def _forget(self) -> None:
        published = {alert.alert_id for alert in self._recalled}
        self._orphans = [alert for alert in self._orphans if alert.alert_id not in published]
        self._announcements = Announcements([*self._recalled, *self._orphans])
        self._announcements.outbox += self._orphans
        self._finder = GroupFinder(self._registry, self._announcements.report, self._window)
        self._read_to: Offsets = {}
        self._resumed_at: Offsets = {}

    def _start_over(self, places: list[TopicPartition]) -> None:
        """Rebuild all state from Kafka, since another instance may have run meanwhile, or a commit may have failed."""
        resumed_at, back = {place.partition: place.offset for place in places}, OFFSETS_PER_RECORD * self._window
        with closing(Bookmark(self._connection, self._connection.topic("scores"), None)) as scores:
            first = scores.at("beginning")
            start = {partition: max(first[partition], offset - back) for partition, offset in resumed_at.items()}
            with closing(scores.scan(start)) as replay:
                oldest = next(map(sent_at, replay), None)
        if 0 < len(places) < len(first):
            log.error("another watch reads some partitions of the scores, so each sees only a part: run just one")
        if scores.topic_id != self._scores_id:
            self._finder.finish()
            self._scores_id, self._orphans = scores.topic_id, self._announcements.outbox
        if places:
            since = min(filter(None, [oldest, datetime.now(UTC) - max(LIFETIMES.values())]))
            past = self._relay.past_alerts(since, self._recalled_to, self.stop)
            self._recalled.extend(filter(None, map(read_group_alert, past)))
        self._forget()
        self._resumed_at = resumed_at
        for place in places:
            place.offset = start[place.partition]
