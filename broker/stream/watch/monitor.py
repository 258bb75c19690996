"""From the score records of one purpose to groups: when to search, and when to report."""

from collections.abc import Callable
from time import monotonic

from broker.detect.groups.open_groups import ClosedGroup, OpenGroups
from broker.detect.groups.search import GroupSearch
from broker.detect.groups.window import NO_POPULATION, StreamWindow
from broker.stream.watch.fibres import Fibres
from broker.stream.watch.recent import Arrival, RecentRecords
from broker.stream.watch.references import References
from broker.stream.watch.report import GroupReport, Shapes

STEP = 250
"""Records between searches. Each waits for as many more, so that the start of a shift is seen for what it is."""
QUIET_SECONDS, PATIENCE_SECONDS = 5.0, 60.0
"""Nothing waits for more records through a pause this long, nor longer than this in all."""


class WindowMonitor:
    """`add` records one by one. It calls `report` with each group, and again later if the group goes on."""

    def __init__(
        self, references: References, report: Callable[[GroupReport], None], size: int, *, planted: bool
    ) -> None:
        self.recent = RecentRecords(size, references)
        self._references, self._report, self._planted = references, report, planted
        self._search = GroupSearch(references.tests, planted=planted)
        self._open, self._fibres = OpenGroups(self._search, size - 2 * STEP), Fibres()
        self._next_in_turn = self._first_unsearched = 0  # serial numbers
        self._last_arrival = self._waiting_since = 0.0

    def add(self, arrival: Arrival) -> bool:
        """Whether its object is new to the window."""
        self._last_arrival = monotonic()
        if not self._is_waiting():
            self._waiting_since = self._last_arrival
        new = self.recent.add(arrival)
        if not self._planted:
            self._fibres.add(arrival)
        if self._fibres.is_overdue:
            self._report_fibres()
        if self.recent.count >= self._next_in_turn + 2 * STEP:
            self._look(range(self._next_in_turn, self._next_in_turn + STEP), final=False)
            self._next_in_turn += STEP
        return new

    def keep_time(self) -> None:
        """Call this often while no records wait to be added."""
        now = monotonic()
        if now - self._last_arrival >= QUIET_SECONDS or now - self._waiting_since >= PATIENCE_SECONDS:
            self.finish()

    def finish(self) -> None:
        """Report all that can be said without more records."""
        if self._is_waiting():
            self._look(range(self._first_unsearched, self.recent.count), final=True)

    def _is_waiting(self) -> bool:
        return bool(self._first_unsearched < self.recent.count or self._open or self._fibres.suspects)

    def _look(self, centres: range, *, final: bool) -> None:
        if centres.stop > self._first_unsearched and not (self._open or self._fibres.suspects):
            self._waiting_since = monotonic()
        self._first_unsearched = max(self._first_unsearched, centres.stop)
        window = self.recent.window()
        for found in self._search(window, centres):
            self._open.add(found, window)
        closed = list(self._open.close(window, now=final))
        # A faulty fibre is reported first, because it may be all that is behind another group.
        if final or closed:
            self._report_fibres()
        for group in closed:
            self._report(self._with_records(group, window))

    def _report_fibres(self) -> None:
        for report in self._fibres.reports():
            self._report(report)

    def _with_records(self, group: ClosedGroup, window: StreamWindow) -> GroupReport:
        found, members = group.found, window[window.rows(group.found.members)]
        arrivals = [self.recent.arrivals[serial] for serial in members.serial.tolist()]
        population, shapes = found.candidate.population, None
        if population == NO_POPULATION:
            population = arrivals[0].population
        if population != NO_POPULATION:
            tests = self._references.tests[population]
            shapes = Shapes(members.where(members.population == population), tests.grid, tests.lines)
        return GroupReport(
            found.candidate,
            arrivals,
            found.instrument,
            shapes,
            found.faults,
            exposure_id=None if found.exposure is None else arrivals[0].record.exposure_id,
            streamwide=group.streamwide,
            goes_on=group.goes_on,
        )
