"""Run every group test, and decide what each group is: a discovery, the instrument, or drift."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from broker.detect.groups.candidate import MIN_MEMBERS, STRANGE, Candidate
from broker.detect.groups.drift import explained_by_drift
from broker.detect.groups.exposures import RICHEST, main_exposure, suspect_exposure
from broker.detect.groups.frames import in_true_frame, is_galaxy_cluster, needs_redshift
from broker.detect.groups.neighbours import Neighbours, Profiles, Types
from broker.detect.groups.pileups import CELLS, Axis, PileUps
from broker.detect.groups.sample import Sample
from broker.detect.groups.storms import NO_FLAG, is_harmful, storms
from broker.detect.groups.window import NO_POPULATION, StreamWindow
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.support.arrays import Bools, Floats, Ints

SAME_GROUP = 0.3  # of the smaller one's members in common
REST_FRAME_FIRST = 1.2  # favours the rest frame where both fit, since missing a discovery costs more
FLAGGED, SELDOM = 0.6, 0.1  # a flag on this share of the members explains them, if it is this rare in the reference


class FoundGroup(NamedTuple):
    """A candidate that stands, and what there is to blame for it."""

    candidate: Candidate
    instrument: bool
    exposure: int | None
    faults: Fault  # that the members share

    @property
    def members(self) -> Ints:
        return self.candidate.members


class PopulationTests:
    """The tests that compare the spectra of one population with its reference sample."""

    def __init__(self, reference: Sample, grid: Grid, lines: LineList) -> None:
        self.reference, self.grid, self.lines = reference, grid, lines
        self.flag_rates: Floats = np.array([np.mean(reference.faults & fault > 0) for fault in Fault])
        axes = [Axis(grid, trait, observed) for trait in CELLS for observed in (False, True)]
        self._tests: list[PileUps | Neighbours] = [PileUps(reference, axis, lines) for axis in axes]
        self._tests += [Profiles(reference, grid), Types(reference, grid)]

    def __call__(self, window: StreamWindow, centres: Ints) -> Iterator[Candidate]:
        return (candidate for test in self._tests for candidate in test(window, centres))


class GroupSearch:
    """Finds the groups in a window. Spectra that were `planted` may all be strange without being a fault."""

    def __init__(self, populations: Mapping[int, PopulationTests], *, planted: bool = False) -> None:
        self._populations, self._planted = populations, planted

    def __call__(self, window: StreamWindow, centres: range) -> list[FoundGroup]:
        """The groups around the spectra that have these serial numbers."""
        candidates = sorted(self._candidates(window, centres), key=precedence, reverse=True)
        groups: list[FoundGroup] = []
        for candidate in (each for each in candidates if not self._misleads(each, candidates, window)):
            rivals = (each for each in groups if not each.candidate.is_streamwide)  # which may overlap anything
            if candidate.is_storm or not any(overlap(candidate.members, each.members) for each in rivals):
                groups += filter(None, [self.judge(candidate, window)])
        return groups

    def judge(self, candidate: Candidate, window: StreamWindow) -> FoundGroup | None:
        """What a candidate is, or None if it is nothing to announce."""
        if candidate.is_storm:
            faults = candidate.flag | self._shared_faults(window, window.rows(candidate.members))
            return FoundGroup(candidate, True, candidate.exposure, faults)
        tests, window = self._populations[candidate.population], fellows(candidate, window)
        rows = window.rows(candidate.members)
        members = window[rows]
        candidate = in_true_frame(candidate, members, tests.grid)
        # Cleaning can take a part of something real for a fault, but a fault does not move with redshift.
        faults = Fault(0) if needs_redshift(candidate, members, tests.grid) else self._shared_faults(window, rows)
        exposure = suspect_exposure(window, rows, floods=not self._planted)
        misplaced = not self._planted and bool(members.wrong_redshift.mean() > 0.5)
        instrument = exposure is not None or candidate.observed_frame or bool(faults) or misplaced
        if instrument and candidate.trait == "type":
            return None  # Ordinary galaxies of one type in one field are a choice of targets.
        if exposure is not None and is_galaxy_cluster(members):
            return None
        if candidate.observed_frame and candidate.on_line and not is_harmful(window, rows):
            return None  # Every survey has weak residuals at sky lines.
        if not (instrument or self._planted) and len(rows) > RICHEST * candidate.span:
            return None
        if explained_by_drift(candidate, tests.reference, window):
            return None
        if instrument and exposure is None:
            exposure = main_exposure(window, rows)
        return FoundGroup(candidate, instrument, exposure, faults)

    def _candidates(self, window: StreamWindow, centres: range) -> Iterator[Candidate]:
        for _, survey, rows in _parts(window, window.survey, centres):
            strangeness = {} if self._planted else {NO_FLAG: STRANGE}
            yield from storms(survey, rows, self._flag_rates(survey) | strangeness)
        for number, population, rows in _parts(window, window.population, centres):
            if number != NO_POPULATION:
                yield from (each._replace(population=number) for each in self._populations[number](population, rows))

    def _misleads(self, candidate: Candidate, ranked: list[Candidate], window: StreamWindow) -> bool:
        """Whether another test, which sees most of the same members, knows better in which frame they are alike."""
        others = (each for each in ranked if each.departures and np.isin(candidate.members, each.members).mean() > 0.5)
        if candidate.trait == "profile":  # Profiles are too coarse to tell the frames apart.
            return next((each for each in others if each.trait in CELLS), candidate).observed_frame
        if candidate.trait == "flag" and suspect_exposure(window, window.rows(candidate.members), floods=True) is None:
            return any(
                needs_redshift(each, window[window.rows(each.members)], self._populations[each.population].grid)
                for each in others
            )
        return False

    def _flag_rates(self, window: StreamWindow) -> dict[Fault, float]:
        """The rate of each flag in the references, mixed as the window's populations are."""
        numbers, counts = np.unique(window.population[window.population != NO_POPULATION], return_counts=True)
        rates = np.array([self._populations[number].flag_rates for number in numbers]).reshape(-1, len(Fault))
        return dict(zip(Fault, (counts @ rates / max(counts.sum(), 1)).tolist(), strict=True))

    def _shared_faults(self, window: StreamWindow, rows: Ints) -> Fault:
        """The flags that most of these rows have, and that set them apart from the reference and from the rest."""
        shared, rest = Fault(0), np.delete(window.faults, rows)
        for fault, usual in self._flag_rates(window).items():
            everywhere = 2 * np.count_nonzero(rest & fault) > len(rest)
            if usual <= SELDOM and not everywhere and np.mean(window.faults[rows] & fault > 0) >= FLAGGED:
                shared |= fault
        return shared


def _parts(window: StreamWindow, labels: Ints, centres: range) -> Iterator[tuple[int, StreamWindow, Ints]]:
    """For each label among the centres: the label, its part of the window, and the centres' rows in that part."""
    is_centre: Bools = (window.serial >= centres.start) & (window.serial < centres.stop)
    for label in np.unique(labels[is_centre]).tolist():
        if np.count_nonzero(chosen := labels == label) >= MIN_MEMBERS:
            yield label, window.where(chosen), np.flatnonzero(is_centre[chosen])


def fellows(candidate: Candidate, window: StreamWindow) -> StreamWindow:
    """The part of a window that is of a candidate's population."""
    return window.where(window.population == candidate.population)


def overlap(members: Ints, others: Ints) -> bool:
    return bool(np.isin(members, others).sum() >= SAME_GROUP * min(len(members), len(others)))


def precedence(candidate: Candidate) -> tuple[int, float]:
    """Which of several candidates for one group describes it best: the most specific, and then the fullest."""
    specific = {"flag": 3, "type": 1, "alerts": 0}.get(candidate.trait, 2)
    return specific, candidate.merit * (1 if candidate.observed_frame else REST_FRAME_FIRST)
