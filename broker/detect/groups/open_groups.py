"""A group is followed for a while before it is announced, to gather its members and to see whether it goes on."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from broker.detect.groups.candidate import MIN_MEMBERS, STRANGE, Candidate
from broker.detect.groups.exposures import ONE_EXPOSURE, RICHEST, main_exposure
from broker.detect.groups.search import FoundGroup, GroupSearch, fellows, overlap, precedence
from broker.detect.groups.window import StreamWindow
from broker.support.arrays import Ints

FOLLOWED_FOR = 750  # spectra after the first sign of a group, or after the last of a storm or a suspect exposure
DURING = 0.8  # the share of a group that must arrive during a storm to be a part of it
ENDED_AFTER = 100  # spectra without a member, beyond ten of the usual gaps between members, show that a group is over


class ClosedGroup(NamedTuple):
    """A group that is ready to be announced."""

    found: FoundGroup
    streamwide: bool
    """It is a fault across a stretch of the stream, whatever the exposure."""
    goes_on: bool


@dataclass(eq=False)
class _OpenGroup:
    opened: int  # the latest serial number at the time
    instrument: bool
    exposure: int | None
    candidates: dict[object, Candidate]  # the best of each test

    @classmethod
    def of(cls, found: FoundGroup, window: StreamWindow) -> Self:
        each = found.candidate
        test = each.trait, each.observed_frame, each.population, each.flag, each.exposure
        return cls(int(window.serial[-1]), found.instrument, found.exposure, {test: each})

    @property
    def members(self) -> Ints:
        return np.unique(np.concatenate([each.members for each in self.candidates.values()]))

    @property
    def is_storm(self) -> bool:
        return any(each.is_storm for each in self.candidates.values())

    @property
    def is_streamwide(self) -> bool:
        return any(each.is_streamwide for each in self.candidates.values())

    def is_one_with(self, new: Self, window: StreamWindow) -> bool:
        if self.is_streamwide or new.is_streamwide:
            return self.explains(new, window) or (new.is_streamwide and new.explains(self, window))
        if None not in (self.exposure, new.exposure) and self.exposure != new.exposure:
            return False
        return self.explains(new, window) or overlap(self.members, new.members)

    def explains(self, other: Self, window: StreamWindow) -> bool:
        """Whether the fault that is suspected here is behind another group too."""
        if self.is_streamwide:
            return self._storm_explains(other, window)
        if self.exposure is None or other.is_streamwide:
            return False
        return self.exposure in (other.exposure, main_exposure(window, window.rows(other.members)))

    def _storm_explains(self, other: Self, window: StreamWindow) -> bool:
        """A storm of a harmless flag must not hide the families that arrive meanwhile."""
        ours = window.rows(np.concatenate([each.members for each in self.candidates.values() if each.is_storm]))
        if not len(ours):
            return False
        if other.instrument and np.isin(other.members, window.serial[ours]).mean() > 0.5:
            return True
        stretch = np.arange(ours.min(), ours.max() + 1)
        stretch = stretch[window.survey[stretch] == window.survey[ours[0]]]
        during = np.isin(other.members, window.serial[stretch]).mean() >= DURING
        return bool(during and np.mean(window.p_value[stretch] <= STRANGE) > RICHEST)

    def take_in(self, other: Self) -> None:
        self.opened, self.instrument = min(self.opened, other.opened), self.instrument or other.instrument
        for test, theirs in other.candidates.items():
            ours = self.candidates.get(test, theirs)
            if ours.is_storm:
                longer = max(theirs, ours, key=lambda each: each.span)
                self.candidates[test] = longer._replace(members=np.union1d(ours.members, theirs.members))
            else:
                self.candidates[test] = max(theirs, ours, key=precedence)
        self.exposure = None if self.is_streamwide else other.exposure if self.exposure is None else self.exposure


class OpenGroups:
    """The groups being followed. Each is closed before its first member is `oldest` spectra old, if found in time."""

    def __init__(self, search: GroupSearch, oldest: int) -> None:
        self._search, self._oldest = search, oldest
        self._open: list[_OpenGroup] = []
        self._stormy: dict[int, bool] = {}
        """The window's exposures that have had a storm, and whether it was one of strange spectra."""

    def __len__(self) -> int:
        return len(self._open)

    def add(self, found: FoundGroup, window: StreamWindow) -> None:
        new = _OpenGroup.of(found, window)
        if (exposure := found.candidate.exposure) is not None:
            kept = np.intersect1d(np.array(list(self._stormy), int), window.exposure).tolist()
            self._stormy = {each: self._stormy[each] for each in kept}
            self._stormy[exposure] = self._stormy.get(exposure, False) or found.candidate.trait == "alerts"
        for other in list(self._open):
            if other.is_one_with(new, window):
                self._open.remove(other)
                new.take_in(other)
        self._open.append(new)

    def close(self, window: StreamWindow, *, now: bool) -> Iterator[ClosedGroup]:
        """What has become of the groups that are due. Storms come last, because they may explain the others."""
        due = (group for group in self._open if now or self._is_due(group, window))
        for group in sorted(due, key=lambda each: (each.is_streamwide, each.is_storm, each.exposure is not None)):
            self._open.remove(group)
            if not (standing := self._judged_again(group, window)):
                continue
            found = _whole_storm(standing) if group.is_streamwide else _best_with_all_members(standing, window)
            judged = _OpenGroup.of(found, window)
            if cause := next((each for each in self._open if each.explains(judged, window)), None):
                cause.take_in(group)
            elif group.is_storm or not self._spans_storms(found, window):
                yield ClosedGroup(found, group.is_streamwide, _goes_on(found, window))

    def _spans_storms(self, found: FoundGroup, window: StreamWindow) -> bool:
        """Whether a group only gathers spectra of exposures that have notices of their own."""
        stormy = [exposure for exposure, strange in self._stormy.items() if strange or found.instrument]
        return bool(np.isin(window.exposure[window.rows(found.members)], stormy).mean() >= DURING)

    def _is_due(self, group: _OpenGroup, window: StreamWindow) -> bool:
        latest, last_sign = window.serial.max(initial=0), group.members[-1] if group.is_storm else group.opened
        if group.exposure is not None:
            last_sign = window.serial[window.exposure == group.exposure].max(initial=0)
        return bool(latest - last_sign >= FOLLOWED_FOR or latest - group.members[0] >= self._oldest)

    def _judged_again(self, group: _OpenGroup, window: StreamWindow) -> list[FoundGroup]:
        """The candidates that still stand on all that is known by now, the best first."""
        candidates = []
        for each in group.candidates.values():
            kept = window.serial[window.rows(each.members)]
            if len(kept) >= MIN_MEMBERS // 2 and (each.is_storm or each.observed_frame or not group.is_streamwide):
                candidates.append(each._replace(members=kept) if each.is_storm else each.updated(fellows(each, window)))
        candidates.sort(key=precedence, reverse=True)
        return [found for each in candidates if (found := self._search.judge(each, window))]


def _whole_storm(standing: list[FoundGroup]) -> FoundGroup:
    """One group of all the members, described by the best candidate that holds a good part of them."""
    members = reduce(np.union1d, (each.members for each in standing))
    largest = max(len(each.members) for each in standing)
    best = next(each for each in standing if 2 * len(each.members) > largest)
    return FoundGroup(best.candidate._replace(members=members), True, None, best.faults)


def _best_with_all_members(standing: list[FoundGroup], window: StreamWindow) -> FoundGroup:
    """The best candidate takes the others' members. It blames an exposure only if nearly all of them are in it."""
    suspects = [each for each in standing if each.exposure is not None]
    confined = (
        each for each in suspects if each.exposure == main_exposure(window, window.rows(each.members), ONE_EXPOSURE)
    )
    best = next(confined, (suspects or standing)[0])
    members = best.members
    for other in standing:
        more = np.setdiff1d(other.members, members)
        if best.exposure is not None:
            members = np.concatenate([members, more[window.exposure[window.rows(more)] == best.exposure]])
        elif 2 * len(more) <= len(other.members):
            members = np.concatenate([members, more])
    rows = window.rows(members)
    if best.exposure is not None and best.exposure == main_exposure(window, rows, ONE_EXPOSURE):
        return best._replace(candidate=best.candidate._replace(members=members[window.exposure[rows] == best.exposure]))
    return best._replace(candidate=best.candidate._replace(members=members), exposure=None)


def _goes_on(found: FoundGroup, window: StreamWindow) -> bool:
    survey = window.serial[window.survey == window.survey[window.rows(found.members)[0]]]
    first, last = np.searchsorted(survey, [found.members.min(), found.members.max()])
    return bool(len(survey) - last < ENDED_AFTER + 10 * (last - first) / len(found.members))
