"""An object's epochs in order of time, and the verdict on each against those before it."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from broker.detect.changes.calibration import ChangeCalibration
from broker.detect.changes.comparison import Comparison, compare
from broker.detect.changes.shapes import Shapes, shipped_shapes
from broker.records.epoch import Epoch, EpochHeader
from broker.spectra.instruments import survey_name

SAME_NIGHT = timedelta(hours=12)
"""Two reductions of one exposure may date it this differently."""
MOST_TRIED = 50
"""The most epochs that are tried in search of one to compare with. A cloudy night's cannot be compared."""
LOOK_BACK = 5
"""The most comparisons that are made in search of a slow change that was already told."""
DRIFT_SHARE = 0.2
"""The share of the alerts that the comparison with the first epoch gets."""


def same_observation(one: EpochHeader, other: EpochHeader) -> bool:
    """Whether two epochs of an object are copies, or reductions of the same exposure."""
    if survey_name(one.survey) != survey_name(other.survey):
        return False
    if one.spectrum_id == other.spectrum_id:
        return True
    apart = abs(one.observed_at - other.observed_at) if one.observed_at and other.observed_at else None
    if one.exposure_id and other.exposure_id:
        return one.exposure_id == other.exposure_id and (apart is None or apart < SAME_NIGHT)
    return apart == timedelta(0)


class History:
    """Built from epochs in the order of their arrival. One without a date counts as the latest when it arrives."""

    def __init__(self, arrived: Iterable[Epoch] = ()) -> None:
        self._arrived: list[Epoch] = []
        self._order: list[tuple[float, int]] = []
        """Each epoch's time and its number in `_arrived`, sorted."""
        self._sharing: defaultdict[object, set[int]] = defaultdict(set)
        """The numbers of the epochs with each identifier, exposure and time."""
        for epoch in arrived:
            self.add(epoch)

    @property
    def epochs(self) -> list[Epoch]:
        return [self._arrived[number] for _, number in self._order]

    def add(self, epoch: Epoch) -> int | None:
        """Its place. A new reduction takes the place of the old one, and gives None."""
        header, new = epoch.header, len(self._arrived)
        groups = [self._sharing[key] for key in (header.spectrum_id, header.exposure_id, header.observed_at) if key]
        number = next((n for group in groups for n in group if same_observation(self._arrived[n].header, header)), new)
        for group in groups:
            group.add(number)
        if number != new:
            self._arrived[number] = epoch
            return None
        latest = self._order[-1][0] if self._order else -math.inf
        entry = header.observed_at.timestamp() if header.observed_at else latest, new
        self._arrived.append(epoch)
        self._order.insert(place := bisect(self._order, entry), entry)
        return place

    def was_judged(self, *pair: Epoch) -> bool:
        """A pair is judged when the second of them arrives, unless that comes from an archive."""
        return not max(pair, key=self._arrived.index).header.archived


class Judgement(NamedTuple):
    earlier: Epoch
    later: Epoch
    comparison: Comparison
    p_value: float
    test: str
    changed: bool


@dataclass(frozen=True)
class Judge:
    """Says whether an epoch differs from those before it. Files and the stream both come through here."""

    alert_rate: float
    calibration: ChangeCalibration = field(default_factory=ChangeCalibration)
    shapes: Sequence[Shapes] = field(default_factory=shipped_shapes)

    def judge(self, later: Epoch, before: Sequence[Epoch]) -> Judgement | None:
        """Against the latest that can be compared, and against the first, which shows a slow change.

        None if none can be compared.
        """
        share = 1 if len(before) == 1 else 1 - DRIFT_SHARE
        sudden = next(self._judgements(later, reversed(before), share), None)
        if sudden is None or sudden.changed or sudden.earlier is before[0]:
            return sudden
        slow = self._judgement(before[0], later, DRIFT_SHARE)
        if slow is None or slow.p_value >= sudden.p_value or (slow.changed and self._left_first(before)):
            return sudden
        return slow

    def news(self, history: History, place: int) -> list[Judgement]:
        """What an epoch that has just been added shows: of itself and, if it came late, of the one that follows it.

        A late epoch that falls inside a change already told is news only if it differs from both sides.
        """
        epochs = history.epochs
        new, before = epochs[place], epochs[:place]
        own = self.judge(new, before)
        later = (self._judgement(new, each, 1) for each in epochs[place + 1 :][:MOST_TRIED])
        if not (onward := next(filter(None, later), None)):
            return [own] if own else []
        told = self.judge(onward.later, before)
        if told and told.changed and history.was_judged(told.earlier, told.later):
            found = [own and own._replace(changed=own.changed and onward.changed)]
        else:
            found = [own, self.judge(onward.later, [*before, new])]
        return [judgement for judgement in found if judgement]

    def _left_first(self, before: Sequence[Epoch]) -> bool:
        """Whether an earlier epoch already differed from the first, so that this is no news."""
        judgements = (self._judgement(before[0], each, DRIFT_SHARE) for each in reversed(before[1:][-MOST_TRIED:]))
        return any(each.changed for each in islice(filter(None, judgements), LOOK_BACK))

    def _judgements(self, later: Epoch, candidates: Iterable[Epoch], share: float) -> Iterator[Judgement]:
        return filter(None, (self._judgement(each, later, share) for each in islice(candidates, MOST_TRIED)))

    def _judgement(self, earlier: Epoch, later: Epoch, share: float) -> Judgement | None:
        if (comparison := compare(earlier, later, self.shapes)) is None:
            return None
        p_value, test = self.calibration.p_value(comparison)
        p_value = min(p_value / share, 1)
        return Judgement(earlier, later, comparison, p_value, test, p_value <= self.alert_rate)
