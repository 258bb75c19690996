"""The groups that have been announced, so that none is announced twice."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from broker.detect.groups.candidate import MIN_MEMBERS
from broker.detect.groups.sample import Sample
from broker.detect.groups.search import SAME_GROUP
from broker.detect.groups.storms import MIN_FLAGGED
from broker.records.alert import Alert
from broker.records.notices import LONGEST_SCOPE, Blame, Origin
from broker.spectra.instruments import survey_name
from broker.spectra.objects import Identity, Observed
from broker.stream.watch.fingerprints import from_fingerprints
from broker.stream.watch.group_alerts import group_alert
from broker.stream.watch.report import GroupReport
from broker.stream.watch.residuals import features_of
from broker.stream.watch.scopes import symptoms

REMEMBERED = 500
MOST_FOLLOWED = 1_000  # members of one group
COVERED = 0.7  # the share of a group that earlier notices must blame, for it to be no news
LIFETIMES = {"emerging": timedelta(days=7), "instrument": LONGEST_SCOPE}
"""After this long, the same thing in other objects is news again: a family still arrives, or a fault is back."""


@dataclass
class _Announced:
    alert: Alert  # without its group
    exposure_id: str | None
    blame: Blame | None
    examples: Sample | None
    objects: dict[str, None]  # the names of the latest members, in order

    def is_about(self, report: GroupReport, names: dict[str, None]) -> bool:
        alert, typical, candidate = self.alert, report.arrivals[0].record, report.candidate
        if alert.purpose != typical.purpose:
            return False
        if self.exposure_id:
            exposure = survey_name(alert.survey), self.exposure_id
            inside = sum((survey_name(each.survey), each.exposure_id) == exposure for each in report.members)
            return 2 * inside > len(report.arrivals)
        if len(names.keys() & self.objects.keys()) >= SAME_GROUP * min(len(names), len(self.objects)) > 0:
            # A storm is announced even if its first spectra passed for a discovery, so that their alerts are marked.
            return not candidate.is_storm or (alert.kind == "instrument" and not self.blame)
        return (
            self.examples is not None
            and (alert.model_version, alert.population or typical.population)
            == (typical.model_version, typical.population)
            and datetime.now(UTC) - alert.issued_at <= LIFETIMES[alert.kind]
            and bool(candidate.region(self.examples).mean() >= SAME_GROUP)
        )


class Announcements:
    """It starts from the alerts themselves, so a restart needs only to read them back."""

    def __init__(self, alerts: Iterable[Alert] = ()) -> None:
        self.outbox: list[Alert] = []
        self._announced: deque[_Announced] = deque(maxlen=REMEMBERED)
        for alert in alerts:
            if alert.group and alert.kind in LIFETIMES:
                members = [
                    each.model_copy(update={"survey": each.survey or alert.survey}) for each in alert.group.members
                ]
                self._remember(alert, members)

    def report(self, report: GroupReport) -> None:
        """Put an alert in the outbox, unless the group is known."""
        if not (self._is_blamed_already(report) or self._joins_known_group(report)):
            self.outbox.append(group_alert(report))
            self._remember(self.outbox[-1], report.members)

    def _is_blamed_already(self, report: GroupReport) -> bool:
        """Whether the scopes of earlier notices take the group in. A flag alone does not explain a discovery."""
        start = min(each.time for each in report.arrivals)
        blames = [each.blame for each in reversed(self._announced) if each.blame and each.blame.scope.until >= start]
        blames = [each for each in blames if report.instrument or not each.scope.flags]
        if not blames:
            return False
        # Only an alert has a name, so the alerts stand for the group if there are enough.
        members = report.alerted if len(report.alerted) >= MIN_MEMBERS else report.arrivals
        features, covered, beyond_reach = features_of(report), 0, 0
        for member in members:
            origin, shown = Origin.of(member.record, member.time), symptoms(member, features)
            if any(blame.covers(origin, shown) for blame in blames):
                covered += 1
            else:
                beyond_reach += not any(blame.reaches(origin) for blame in blames)
        return covered >= COVERED * len(members) and beyond_reach < MIN_FLAGGED

    def _joins_known_group(self, report: GroupReport) -> bool:
        """Add the members to the announced group that they belong to, if there is one."""
        if report.streamwide or report.fiber is not None:
            return False
        names = _names(report.members)
        if known := next((each for each in reversed(self._announced) if each.is_about(report, names)), None):
            known.objects = dict.fromkeys(list(known.objects | names)[-MOST_FOLLOWED:])
        return known is not None

    def _remember(self, alert: Alert, members: Sequence[Observed]) -> None:
        if group := alert.group:
            bare, examples = (
                alert.model_copy(update={"group": None, "metadata": {}}),
                from_fingerprints(group.fingerprints),
            )
            self._announced.append(
                _Announced(bare, group.exposure_id, Blame.of(alert), examples, _names(members[:MOST_FOLLOWED]))
            )


def _names(members: Sequence[Observed]) -> dict[str, None]:
    return dict.fromkeys(Identity.of(member).name for member in members)
