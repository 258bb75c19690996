"""For the long fault run: a survey that never repeats itself, and books that account for all that it sends."""

import json
from collections import Counter, deque
from contextlib import ExitStack
from itertools import count
from threading import Event

import numpy as np

from broker import Publisher
from broker.records.alert import Alert
from broker.records.notices import NoticeIndex
from broker.spectra.simulate import simulate
from broker.stream.kafka.reader import Reader
from tests.rig.epochs import visits
from tests.rig.kafka import wait_until
from tests.rig.service import in_background, masked

FIBRES, REVISITED = 500, 10
MOST_WAITING = 10_000


class Survey:
    """Exposures of new galaxies, numbered in `spectrum_id`. One in fifty has no good pixels, and is rejected.

    Ten galaxies of each exposure are seen again in the next, on any fibre, and one of those has changed.
    """

    def __init__(self):
        self.spoilers = deque()
        """Each is given the new galaxies of one exposure to change."""
        self.changed, self.spoilt = set(), {}

    def __iter__(self):
        rng, numbers, again = np.random.default_rng(0), count(), []
        for exposure in count():
            galaxies = list(simulate(FIBRES - 2 * REVISITED, seed=1000 + exposure))
            name, spoil = self.spoilers[0] if self.spoilers else (None, lambda galaxy: galaxy)
            first = visits(REVISITED, seed=10**6 + exposure)
            others = [visit(1) for visit in first] + [visit(2, broad=visit is again[0]) for visit in again]
            changed = others[REVISITED] if again else None
            targets = [(galaxy, True) for galaxy in galaxies] + [(galaxy, False) for galaxy in others]
            for fibre, n in enumerate(rng.permutation(len(targets))):
                number, (galaxy, is_new) = next(numbers), targets[n]
                fields = {"spectrum_id": str(number), "exposure_id": str(exposure), "fiber": fibre}
                sound = galaxy.model_copy(update=fields | {"ra": rng.uniform(0, 360), "dec": rng.uniform(-30, 60)})
                seen = spoil(sound) if is_new else sound
                if is_new and fibre % 50 == 7:
                    seen = masked(seen)
                elif seen is not sound:
                    self.spoilt.setdefault(name, set()).add(number)
                if galaxy is changed:
                    self.changed.add(number)
                yield seen
            again = first
            if name:
                self.spoilers.popleft()


class Books(ExitStack):
    """Inside `with`, it reads all that comes out. `resume` and `pause` start and stop the survey."""

    def __init__(self, connection, survey, per_second):
        super().__init__()
        self._connection, self._spectra, self._per_second = connection, iter(survey), per_second
        self.sent = self.settled = 0
        self.seen = {role: Counter() for role in ("scores", "rejected", "epochs", "alerts")}
        self.novel, self.changes, self.groups, self.alerts = set(), Counter(), [], {}
        self._sending = ExitStack()

    def __enter__(self):
        for role in self.seen:
            stop = Event()
            self.enter_context(in_background(lambda role=role, stop=stop: self._read(role, stop), stop))
        self.enter_context(self._sending)
        self.resume()
        return self

    def resume(self):
        stop = Event()
        self._sending.enter_context(in_background(lambda: self._send(stop), stop))

    def pause(self):
        """Stop sending, and wait until all has come out."""
        self._sending.close()
        self.settle()

    def settle(self, more=0):
        target = self.sent + more
        wait_until(lambda: self._count_settled() >= target, 300 + more / 20)

    def marked(self, numbers):
        """The share of these spectra's alerts that a subscriber would see marked."""
        index = NoticeIndex()
        for notice in self.groups:
            index.learn(notice)
        return np.mean([index.notice_for(self.alerts[n]) is not None for n in numbers if n in self.alerts] or 1)

    def _count_settled(self):
        settled = self.settled
        while settled in self.seen["scores"] or settled in self.seen["rejected"]:
            settled += 1
        self.settled = settled
        return settled

    def _send(self, stop):
        with Publisher(self._connection) as publisher:
            while not stop.wait(20 / self._per_second):
                for _ in range(20 * (self.sent - self._count_settled() < MOST_WAITING)):
                    publisher.send(next(self._spectra))
                    self.sent += 1

    def _read(self, role, stop):
        with Reader(self._connection, [self._connection.topic(role)]) as reader:
            while not (stop.is_set() and reader.idle_for(1)):
                for message in reader.read():
                    if role == "alerts":
                        self._note(Alert.model_validate_json(message.value()))
                        continue
                    if role == "scores" and json.loads(message.value())["verdict"] == "novel":
                        self.novel.add(int(message.key()))
                    self.seen[role][int(message.key())] += 1

    def _note(self, alert):
        if alert.group:
            self.groups.append(alert)
        elif alert.kind == "changed":
            self.changes[int(alert.spectrum_id)] += 1
        else:
            self.seen["alerts"][int(alert.spectrum_id)] += 1
            self.alerts[int(alert.spectrum_id)] = alert.model_copy(update={"preview": None, "embedding": None})
