"""Which alerts an instrument notice blames. Subscribers, the viewer and `watch` all ask here."""

import logging
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from broker.records.alert import Alert, Scope
from broker.records.assessment import Judged
from broker.spectra.instruments import survey_name
from broker.support.text import printable

log = logging.getLogger(__name__)

LONGEST_SCOPE = timedelta(hours=12)
"""How far a notice's scope may reach past its last member."""
REMEMBERED_ALERTS = 50_000
"""A notice follows its alerts within one window of `watch`, which holds far fewer than this."""


class Origin(NamedTuple):
    """Where and when a record came from."""

    survey: str
    purpose: str
    exposure_id: str | None
    fiber: int | None
    time: datetime

    @classmethod
    def of(cls, record: Judged, time: datetime) -> Self:
        return cls(survey_name(record.survey), record.purpose, record.exposure_id, record.fiber, time)


class Symptoms(NamedTuple):
    """What a record shows that a fault may have caused."""

    flags: Sequence[str]
    looks_like: str | None
    observed: Sequence[tuple[float, float]] = ()

    def fit(self, scope: Scope) -> bool:
        place = scope.observed
        return (
            all(flag in self.flags for flag in scope.flags)
            and (not scope.looks_like or self.looks_like in scope.looks_like)
            and (not place or any(first <= place[1] and place[0] <= last for first, last in self.observed))
        )


class Blame(NamedTuple):
    """All that is needed of a notice to apply its scope."""

    notice_id: str
    survey: str
    purpose: str
    exposure_id: str | None
    fiber: int | None
    scope: Scope

    @classmethod
    def of(cls, notice: Alert) -> Self | None:
        if notice.kind != "instrument" or not (group := notice.group) or not group.scope:
            return None
        survey = survey_name(notice.survey)
        return cls(notice.alert_id, survey, notice.purpose, group.exposure_id, group.fiber, group.scope)

    def reaches(self, origin: Origin) -> bool:
        """Whether a record is from the place and time of the fault."""
        return (
            self.scope.since <= origin.time <= self.scope.until
            and (self.survey, self.purpose) == (origin.survey, origin.purpose)
            and self.exposure_id in (None, origin.exposure_id)
            and self.fiber in (None, origin.fiber)
        )

    def covers(self, origin: Origin, symptoms: Symptoms) -> bool:
        return self.reaches(origin) and symptoms.fit(self.scope)


class NoticeIndex:
    """`learn` from alerts in any order, and ask at any time which notice blames one."""

    def __init__(self) -> None:
        self._listed: dict[str, str] = {}
        self._by_exposure: defaultdict[str | None, dict[str, Blame]] = defaultdict(dict)

    def learn(self, alert: Alert) -> None:
        """Take in a notice, or an alert that was saved with its mark."""
        if alert.instrument_notice:
            self._listed[alert.alert_id] = alert.instrument_notice
        self._listed |= dict.fromkeys(alert.blamed_ids, alert.alert_id)
        if blame := Blame.of(alert):
            self._by_exposure[blame.exposure_id][blame.notice_id] = blame

    def notice_for(self, alert: Alert) -> str | None:
        """The `alert_id` of a notice that blames this alert."""
        if alert.alert_id in self._listed or alert.group or not self._by_exposure:
            return self._listed.get(alert.alert_id)
        origin, symptoms = _circumstances(alert)
        blames = (blame for key in (alert.exposure_id, None) for blame in self._by_exposure.get(key, {}).values())
        return next((blame.notice_id for blame in blames if blame.covers(origin, symptoms)), None)

    def marked(self, alert: Alert) -> Alert:
        """The alert, with `instrument_notice` set if a notice blames it."""
        notice = self.notice_for(alert)
        return alert.model_copy(update={"instrument_notice": notice}) if notice else alert


class Notices(NoticeIndex):
    """Also logs a warning for each alert whose notice comes after the alert was handed over."""

    def __init__(self) -> None:
        super().__init__()
        self._handed_over: OrderedDict[str, tuple[str, Origin, Symptoms]] = OrderedDict()

    def learn(self, alert: Alert) -> None:
        super().learn(alert)
        blamed = list(alert.blamed_ids)
        if blame := Blame.of(alert):
            blamed += [key for key, (_, origin, signs) in self._handed_over.items() if blame.covers(origin, signs)]
        for key in blamed:
            if earlier := self._handed_over.pop(key, None):
                warning = f"{earlier[0]} (alert {key}) is now suspect: instrument notice {alert.alert_id}"
                log.warning("%s", printable(warning))

    def hand_over(self, alert: Alert) -> Alert:
        """The alert as the subscriber is to get it."""
        alert = self.marked(alert)
        if not (alert.instrument_notice or alert.group):
            self._handed_over[alert.alert_id] = alert.spectrum_id, *_circumstances(alert)
            if len(self._handed_over) > REMEMBERED_ALERTS:
                self._handed_over.popitem(last=False)
        return alert


def _circumstances(alert: Alert) -> tuple[Origin, Symptoms]:
    observed = [feature.observed for feature in alert.features]
    return Origin.of(alert, alert.issued_at), Symptoms(alert.flags, alert.looks_like, observed)
