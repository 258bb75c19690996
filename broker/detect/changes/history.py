"""An object's epochs in order of time, and the verdict on each against those before it."""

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
LOOK_BACK = 5
"""The most epochs that are tried, in search of one to compare with or of a change that was already told."""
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
        self.epochs: list[Epoch] = []
        for epoch in arrived:
            self.add(epoch)

    def add(self, epoch: Epoch) -> int | None:
        """Its place. A new reduction takes the place of the old one, and gives None."""
        header, place = epoch.header, len(self.epochs)
        for at in reversed(range(place)):
            known = self.epochs[at].header
            if same_observation(known, header):
                self.epochs[at] = epoch
                return None
            if header.observed_at and known.observed_at and known.observed_at > header.observed_at:
                place = at
        self.epochs.insert(place, epoch)
        return place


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
    shapes: Shapes = field(default_factory=shipped_shapes)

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
        """What an epoch that has just been added shows: of itself and, if it came late, of the one that follows it."""
        epochs = history.epochs
        found = [self.judge(epochs[place], epochs[:place])]
        for following in epochs[place + 1 : place + 2]:
            told = self.judge(following, epochs[:place])
            found.append(None if told and told.changed else self.judge(following, epochs[: place + 1]))
        return [judgement for judgement in found if judgement]

    def _left_first(self, before: Sequence[Epoch]) -> bool:
        """Whether an earlier epoch already differed from the first, so that this is no news."""
        judgements = (self._judgement(before[0], each, DRIFT_SHARE) for each in reversed(before[1:][-LOOK_BACK:]))
        return any(each and each.changed for each in judgements)

    def _judgements(self, later: Epoch, candidates: Iterable[Epoch], share: float) -> Iterator[Judgement]:
        return filter(None, (self._judgement(each, later, share) for each in islice(candidates, LOOK_BACK)))

    def _judgement(self, earlier: Epoch, later: Epoch, share: float) -> Judgement | None:
        if (comparison := compare(earlier, later, self.shapes)) is None:
            return None
        p_value, test = self.calibration.p_value(comparison)
        p_value = min(p_value / share, 1)
        return Judgement(earlier, later, comparison, p_value, test, p_value <= self.alert_rate)
