"""From the score records of one model and purpose to groups: when to look, and when to speak."""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import NamedTuple

import numpy as np

from broker.detect.groups.cases import Cases
from broker.detect.groups.drift import drift
from broker.detect.groups.sample import Sample
from broker.detect.groups.search import Finding, GroupSearch
from broker.detect.groups.window import DEFAULT_WINDOW
from broker.records.assessment import Assessment
from broker.spectra.grid import Grid
from broker.stream.watch.window import Recent

STEP = 250
"""Records between looks. Each waits as many again for its turn, so that the start of a shift is seen for what it is."""
QUIET_SECONDS, PATIENCE_SECONDS = 5.0, 60.0
"""Records do not wait for their turn through a pause this long, nor longer than this in all."""
DRIFT_SPAN = 2_000


class Sighting(NamedTuple):
    """A group, with its members' records and rows, the most typical first."""

    finding: Finding
    members: list[Assessment]
    sample: Sample
    grid: Grid


class Lookout:
    """`add` records one by one. It calls `report` with each group, and again later if the group goes on."""

    def __init__(
        self,
        search: GroupSearch,
        report: Callable[[Sighting], None],
        size: int = DEFAULT_WINDOW,
        *,
        planted: bool = False,
    ) -> None:
        self.recent = Recent(size, search.grid)
        self._search, self._report, self._planted = search, report, planted
        self._turn = self._seen = 0  # the first serials that await their regular look, and any look
        self._last_arrival = self._waiting_since = 0.0
        self._cases = Cases(partial(search.judge, planted=planted), size - 2 * STEP)

    def add(self, record: Assessment) -> bool:
        """Whether its object is new to the window."""
        self._last_arrival = monotonic()
        if self._seen == self.recent.arrivals:
            self._waiting_since = self._last_arrival
        new = self.recent.add(record)
        if self.recent.arrivals >= self._turn + 2 * STEP:
            self._look(self._turn, self._turn + STEP, final=False)
            self._turn += STEP
        return new

    def keep_time(self) -> None:
        """Call this often while no records wait to be added."""
        now = monotonic()
        if now - self._last_arrival >= QUIET_SECONDS or now - self._waiting_since >= PATIENCE_SECONDS:
            self.finish()

    def finish(self) -> None:
        """Say all that can be said without more records."""
        if self._seen < self.recent.arrivals or self._cases:
            self._look(self._seen, self.recent.arrivals, final=True)

    def drift(self) -> dict[str, float]:
        return drift(self._search.reference, self.recent.window()[-DRIFT_SPAN:])

    def _look(self, start: int, stop: int, *, final: bool) -> None:
        if stop > self._seen and not self._cases:
            self._waiting_since = monotonic()
        self._seen = max(self._seen, stop)
        window = self.recent.window()
        window = window if window.familiar.all() else window[window.familiar]
        centres = np.flatnonzero((window.serial >= start) & (window.serial < stop))
        for finding in self._search(window, centres, planted=self._planted):
            self._cases.add(finding, window)
        for finding in self._cases.close(window, now=final):
            members = [self.recent.records[serial] for serial in window.serial[finding.members].tolist()]
            self._report(Sighting(finding, members, window[finding.members], self._search.grid))
