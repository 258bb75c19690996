"""Run every group test, and decide what each group is: a discovery, the instrument, or drift."""

from typing import NamedTuple

import numpy as np

from broker.detect.groups.candidate import MIN_MEMBERS, Candidate
from broker.detect.groups.drift import explained_by_drift
from broker.detect.groups.frames import in_true_frame, is_galaxy_cluster, needs_redshift
from broker.detect.groups.neighbours import Neighbours, Profiles, Types
from broker.detect.groups.pileups import CELLS, Axis, PileUps
from broker.detect.groups.sample import Sample
from broker.detect.groups.storms import RICHEST, blamed_exposure, is_harmful, main_exposure, storms
from broker.detect.groups.window import Window
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.support.arrays import Ints

SAME_GROUP = 0.3  # of the smaller one's members in common
REST_FRAME_FIRST = 1.2  # at one redshift the frames cannot be told apart, and a discovery is the greater loss
FLAGGED, SELDOM = 0.6, 0.1  # a flag on this share of the members explains them, if it is this rare among the rest


class Finding(NamedTuple):
    """A group, and what there is to blame for it."""

    best: Candidate
    exposure: int | None
    faults: Fault  # that the members share

    @property
    def members(self) -> Ints:
        return self.best.members

    @property
    def instrument(self) -> bool:
        return self.exposure is not None or self.best.observed_frame or bool(self.faults)


class GroupSearch:
    """Finds the groups in windows of spectra that one model has scored."""

    def __init__(self, reference: Sample, grid: Grid) -> None:
        self.reference, self.grid = reference, grid
        axes = [Axis(grid, trait, observed) for trait in CELLS for observed in (False, True)]
        self._tests: list[PileUps | Neighbours] = [PileUps(reference, axis) for axis in axes]
        self._tests += [Profiles(reference, grid), Types(reference, grid)]

    def __call__(self, window: Window, centres: Ints, *, planted: bool = False) -> list[Finding]:
        """The groups around some rows. Spectra that were `planted` may all be strange without being a fault."""
        if len(window) < MIN_MEMBERS or not len(centres):
            return []
        candidates = [*storms(self.reference, window, centres, alerts=not planted)]
        candidates += (candidate for test in self._tests for candidate in test(window, centres))
        findings: list[Finding] = []
        candidates.sort(key=precedence, reverse=True)
        for candidate in (each for each in candidates if not self._misleads(each, candidates, window)):
            if candidate.is_storm or not any(overlap(candidate.members, each.members) for each in findings):
                findings += filter(None, [self.judge(candidate, window, planted=planted)])
        return findings

    def judge(self, candidate: Candidate, window: Window, *, planted: bool) -> Finding | None:
        """What a group is, or None if it is nothing to tell."""
        members = candidate.members
        faults = self._faults(window, members)
        if candidate.is_storm:
            return Finding(candidate, int(window.exposure[members[0]]), faults)
        candidate = in_true_frame(candidate, window[members], self.grid)
        if needs_redshift(candidate, window[members], self.grid):
            faults = Fault(0)  # Cleaning can take a part of something real for a fault.
        finding = Finding(candidate, blamed_exposure(window, members, floods=not planted), faults)
        if finding.instrument and candidate.trait == "type":
            return None  # Ordinary galaxies of one type in one field are a choice of targets.
        if finding.exposure is not None and is_galaxy_cluster(window[members]):
            return None
        if candidate.observed_frame and candidate.on_line and not is_harmful(window, members):
            return None  # Every survey has weak residuals at sky lines.
        if not (finding.instrument or planted) and len(members) > RICHEST * candidate.span:
            return None
        if explained_by_drift(candidate, self.reference, window):
            return None
        if finding.instrument and finding.exposure is None:
            return finding._replace(exposure=main_exposure(window, members))
        return finding

    def _misleads(self, candidate: Candidate, ranked: list[Candidate], window: Window) -> bool:
        """Whether another test, which sees most of the same members, knows better in which frame they are alike."""
        others = (each for each in ranked if each.marks and np.isin(candidate.members, each.members).mean() > 0.5)
        if candidate.trait == "profile":  # Profiles are too coarse to tell the frames apart.
            return next((each for each in others if each.trait in CELLS), candidate).observed_frame
        if candidate.trait == "flag" and blamed_exposure(window, candidate.members, floods=True) is None:
            return any(needs_redshift(each, window[each.members], self.grid) for each in others)
        return False

    def _faults(self, window: Window, members: Ints) -> Fault:
        shared = (fault for fault in Fault if np.mean(window.faults[members] & fault > 0) >= FLAGGED)
        return Fault(sum(fault for fault in shared if np.mean(self.reference.faults & fault > 0) <= SELDOM))


def overlap(members: Ints, others: Ints) -> bool:
    return bool(np.isin(members, others).sum() >= SAME_GROUP * min(len(members), len(others)))


def precedence(candidate: Candidate) -> tuple[int, float]:
    """Which of several accounts of one group to give: the one that says most, and then the fullest."""
    says = {"flag": 3, "type": 1, "alerts": 0}.get(candidate.trait, 2)
    return says, candidate.weight * (1 if candidate.observed_frame else REST_FRAME_FIRST)
