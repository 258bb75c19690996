"""A group is followed for a while before it is told, to gather its members and to see whether it goes on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from broker.detect.groups.candidate import MIN_MEMBERS, Candidate
from broker.detect.groups.search import Finding, overlap, precedence
from broker.detect.groups.storms import main_exposure
from broker.detect.groups.window import NO_EXPOSURE, Window
from broker.support.arrays import Ints

AFTERMATH = 750  # spectra after the first sign of a group, or after the last of an exposure under suspicion
DURING = 0.8  # of a group's members arriving during a storm that names no exposure make it a part of that storm

Judge = Callable[[Candidate, Window], Finding | None]


@dataclass(eq=False)
class _Case:
    """Rows shift as the window moves, so members are kept as serial numbers."""

    opened: int
    exposure: int | None
    accounts: dict[object, Candidate]  # the best of each test

    @property
    def members(self) -> Ints:
        return np.unique(np.concatenate([account.members for account in self.accounts.values()]))

    @property
    def is_storm(self) -> bool:
        return any(account.is_storm for account in self.accounts.values())

    def explains(self, finding: Finding, window: Window) -> bool:
        """Whether the exposure under suspicion here is behind another group too."""
        if self.exposure is None:
            return False
        if self.exposure != NO_EXPOSURE or finding.exposure is not None:
            return self.exposure in (finding.exposure, main_exposure(window, finding.members))
        ours, theirs = self.members, window.serial[finding.members]
        during = np.mean((theirs >= ours[0]) & (theirs <= ours[-1])) >= DURING
        return finding.instrument or bool(during and 2 * len(ours) > ours[-1] - ours[0])

    def take_in(self, other: "_Case") -> None:
        self.opened = min(self.opened, other.opened)
        self.exposure = other.exposure if self.exposure is None else self.exposure
        for test, account in other.accounts.items():
            self.accounts[test] = max(account, self.accounts.get(test, account), key=precedence)


class Cases:
    """The open cases. Each is closed before its first member is `oldest` spectra old, if it was found in time."""

    def __init__(self, judge: Judge, oldest: int) -> None:
        self._judge, self._oldest = judge, oldest
        self._open: list[_Case] = []

    def __len__(self) -> int:
        return len(self._open)

    def add(self, finding: Finding, window: Window) -> None:
        account = finding.best._replace(members=window.serial[finding.members])
        test = account.trait, account.observed_frame, account.is_storm and finding.faults
        case = _Case(int(window.serial[-1]), finding.exposure, {test: account})
        for other in list(self._open):
            apart = None not in (case.exposure, other.exposure) and case.exposure != other.exposure
            if not apart and (other.explains(finding, window) or overlap(account.members, other.members)):
                self._open.remove(other)
                case.take_in(other)
        self._open.append(case)

    def close(self, window: Window, *, now: bool) -> Iterator[Finding]:
        """What has become of the cases that are due. Storms come last, because they may explain the others."""
        due = (case for case in self._open if now or self._is_due(case, window))
        for case in sorted(due, key=lambda case: (case.is_storm, case.exposure is not None)):
            self._open.remove(case)
            if finding := self._outcome(case, window):
                if cause := next((other for other in self._open if other.explains(finding, window)), None):
                    cause.take_in(case)
                else:
                    yield finding

    def _is_due(self, case: _Case, window: Window) -> bool:
        latest, last_sign = window.serial.max(initial=0), case.members[-1] if case.is_storm else case.opened
        if case.exposure:
            last_sign = window.serial[window.exposure == case.exposure].max(initial=0)
        return bool(latest - last_sign >= AFTERMATH or latest - case.members[0] >= self._oldest)

    def _outcome(self, case: _Case, window: Window) -> Finding | None:
        """Each account is judged again on all that is known by now, and the best takes the others' members."""
        accounts = []
        for account in case.accounts.values():
            rows = np.searchsorted(window.serial, account.members[np.isin(account.members, window.serial)])
            if len(rows) >= MIN_MEMBERS // 2:
                accounts.append(account.updated(window, rows))
        findings = [self._judge(account, window) for account in sorted(accounts, key=precedence, reverse=True)]
        if not (standing := [finding for finding in findings if finding]):
            return None
        best = next((finding for finding in standing if finding.exposure is not None), standing[0])
        members = best.members
        for other in standing:
            more = np.setdiff1d(other.members, members)
            if best.exposure is not None:
                members = np.concatenate([members, more[window.exposure[more] == best.exposure]])
            elif 2 * len(more) <= len(other.members):
                members = np.concatenate([members, more])
        if best.exposure is not None:  # The first is to speak for the exposure.
            members = members[np.argsort(window.exposure[members] != best.exposure, kind="stable")]
        return best._replace(best=best.best._replace(members=members))
