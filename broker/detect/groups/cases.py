"""A group is followed for a while before it is told, to gather its members and to see whether it goes on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from broker.arrays import Ints
from broker.detect.groups.candidate import MIN_MEMBERS, Candidate
from broker.detect.groups.search import Finding, overlap, precedence
from broker.detect.groups.storms import main_exposure
from broker.detect.groups.window import NO_EXPOSURE, Window

AFTERMATH = 750  # spectra after the first sign of a group, or after the last of an exposure under suspicion

Judge = Callable[[Candidate, Window], Finding | None]


@dataclass(eq=False)
class _Case:
    """Rows shift as the window moves, so members are kept as serial numbers."""

    opened: int
    exposure: int | None = None
    accounts: dict[object, Candidate] = field(default_factory=dict)  # the best of each test

    @property
    def members(self) -> Ints:
        return np.unique(np.concatenate([account.members for account in self.accounts.values()]))

    def take_in(self, other: "_Case") -> None:
        self.opened = min(self.opened, other.opened)
        self.exposure = other.exposure if self.exposure is None else self.exposure
        for test, account in other.accounts.items():
            self.accounts[test] = max(account, self.accounts.get(test, account), key=precedence)


class Cases:
    """The open cases. None stays open once its first member is `oldest` spectra old."""

    def __init__(self, judge: Judge, oldest: int) -> None:
        self._judge, self._oldest = judge, oldest
        self._open: list[_Case] = []

    def __len__(self) -> int:
        return len(self._open)

    def add(self, finding: Finding, window: Window) -> None:
        account = finding.best._replace(members=window.serial[finding.members])
        case = _Case(int(window.serial[-1]), finding.exposure)
        case.accounts[account.trait, account.observed_frame, account.is_storm and finding.faults] = account
        suspects = {
            finding.exposure,
            main_exposure(window, finding.members),
            NO_EXPOSURE if finding.instrument else None,
        }
        for other in list(self._open):
            apart = None not in (case.exposure, other.exposure) and case.exposure != other.exposure
            if not apart and (other.exposure in suspects - {None} or overlap(account.members, other.members)):
                self._open.remove(other)
                case.take_in(other)
        self._open.append(case)

    def close(self, window: Window, *, now: bool) -> Iterator[Finding]:
        """What has become of the cases that are due, faults first."""
        due = [case for case in self._open if now or self._is_due(case, window)]
        self._open = [case for case in self._open if case not in due]
        for case in sorted(due, key=lambda case: case.exposure is None):
            yield from filter(None, [self._outcome(case, window)])

    def _is_due(self, case: _Case, window: Window) -> bool:
        latest = window.serial.max(initial=0)
        last_sign = window.serial[window.exposure == case.exposure].max(
            initial=case.opened if case.exposure is None else 0
        )
        return bool(
            latest - last_sign >= AFTERMATH
            or latest - max(case.members[0], case.opened - self._oldest // 2) >= self._oldest
        )

    def _outcome(self, case: _Case, window: Window) -> Finding | None:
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
            if best.exposure is not None or np.isin(other.members, members).mean() >= 0.5:
                members = np.concatenate([members, np.setdiff1d(other.members, members)])
        if best.exposure is not None:  # The first is to speak for the exposure.
            members = members[np.argsort(window.exposure[members] != best.exposure, kind="stable")]
        return best._replace(best=best.best._replace(members=members))
