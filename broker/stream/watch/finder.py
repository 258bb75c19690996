"""Score records in, groups out: all of `watch` that needs no Kafka."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np
from pydantic import ValidationError

from broker.detect.groups.drift import drift
from broker.detect.groups.window import DEFAULT_WINDOW, NO_POPULATION
from broker.model.store.registry import Registry
from broker.records.assessment import Assessment, Flag
from broker.spectra.observation import Purpose
from broker.stream.watch.monitor import WindowMonitor
from broker.stream.watch.recent import Arrival, is_comparable
from broker.stream.watch.references import References
from broker.stream.watch.report import GroupReport

DRIFT_SPAN, FEWEST_FOR_DRIFT = 2_000, 100
UNFAMILIAR = {Flag.UNFAMILIAR_SURVEY, Flag.UNFAMILIAR_REDSHIFT}
"""No reference says how such spectra usually arrive."""
EXPECTED_TO_DIFFER = {"broad_lines_expected", Flag.UNCALIBRATED, Flag.REDSHIFT_CORRECTED, Flag.FORGIVING}
"""Such spectra count towards faults, but their shapes are not compared. Only records of release 0.2 have the first.

A familiar survey's spectrum is judged forgivingly if it is far too short or faint, as after a dead arm or a wrong unit.
"""

Outcome = Literal["counted", "repeat", "set_aside", "no_reference", "unreadable"]
"""What `watch` does with a score record."""


class PopulationState(NamedTuple):
    """One population's part of the science window, under the version that scored it last."""

    name: str
    spectra: int
    drift: dict[str, float]
    """Empty while the spectra are too few to tell."""


def read_score(value: bytes | None) -> Assessment | None:
    with suppress(ValidationError):
        return Assessment.model_validate_json(value or b"")
    return None


class GroupFinder:
    """Keeps a window for each purpose, so that tests and injections never mix with science."""

    def __init__(self, registry: Registry, report: Callable[[GroupReport], None], size: int = DEFAULT_WINDOW) -> None:
        self.monitors: dict[Purpose, WindowMonitor] = {}
        self._references, self._report, self._size = References(registry, self._versions_in_use), report, size

    def add(self, record: Assessment, time: datetime | None = None) -> Outcome:
        """Take a record that was written at `time`, or else now."""
        if not UNFAMILIAR.isdisjoint(record.flags):
            return "set_aside"
        if record.verdict == "artefact" and record.p_value is None:
            population: int | None = NO_POPULATION
        elif record.p_value is None or record.verdict == "out_of_scope":
            return "set_aside"
        elif not record.has_redshift or not EXPECTED_TO_DIFFER.isdisjoint(record.flags):
            population = NO_POPULATION
        else:
            population = self._references.number(record)
        if population is None:
            return "no_reference"
        if population != NO_POPULATION and not is_comparable(record):
            return "unreadable"
        if record.purpose not in self.monitors:
            planted = record.purpose in ("test", "injected")
            self.monitors[record.purpose] = WindowMonitor(self._references, self._report, self._size, planted=planted)
        new = self.monitors[record.purpose].add(Arrival(record, time or datetime.now(UTC), population))
        return "counted" if new else "repeat"

    def keep_time(self) -> None:
        for monitor in self.monitors.values():
            monitor.keep_time()

    def finish(self) -> None:
        for monitor in self.monitors.values():
            monitor.finish()

    def populations(self) -> Iterator[PopulationState]:
        if not (science := self.monitors.get("science")):
            return
        window, named = science.recent.window(), set()
        numbers, rows_from_end = np.unique(window.population[::-1], return_index=True)
        for row, number in sorted(zip(rows_from_end.tolist(), numbers.tolist(), strict=True)):
            name = science.recent.arrivals[int(window.serial[-1 - row])].record.population or ""
            if number != NO_POPULATION and name not in named:
                named.add(name)
                rows, reference = np.flatnonzero(window.population == number), self._references.tests[number].reference
                shares = drift(reference, window[rows[-DRIFT_SPAN:]]) if len(rows) >= FEWEST_FOR_DRIFT else {}
                yield PopulationState(name, len(rows), shares)

    def _versions_in_use(self) -> set[str]:
        monitors = self.monitors.values()
        return {each.record.model_version for monitor in monitors for each in monitor.recent.arrivals.values()}
