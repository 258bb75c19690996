"""The groups that have been announced, so that none is announced twice."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from broker.detect.groups.sample import Sample
from broker.detect.groups.search import SAME_GROUP
from broker.records.alert import Alert, Member
from broker.records.assessment import Assessment
from broker.stream.watch.group_alerts import from_fingerprints, group_alert
from broker.stream.watch.lookout import Sighting

REMEMBERED = 500
MOST_FOLLOWED = 1_000  # members of one group
LIFETIMES = {"emerging": timedelta(days=7), "instrument": timedelta(hours=12)}
"""After this long, the same thing in other objects is news again: a family still arrives, or a fault is back."""


@dataclass
class _Entry:
    alert: Alert
    exposure: str | None
    examples: Sample | None
    objects: dict[str, None]  # the latest members, in order


class Announced:
    """It starts from the alerts themselves, so a restart needs only to read them back."""

    def __init__(self, alerts: Iterable[Alert] = ()) -> None:
        self.outbox: list[Alert] = []
        self._entries: deque[_Entry] = deque(maxlen=REMEMBERED)
        for alert in alerts:
            self._remember(alert, alert.group.members if alert.group else [])

    def report(self, sighting: Sighting) -> None:
        """Put an alert in the outbox, or, if the group is known, add the new members to it."""
        names = _names(sighting.members)
        for entry in reversed(self._entries):
            if entry.alert.purpose == sighting.members[0].purpose and _is_same(entry, sighting, names):
                entry.objects = dict.fromkeys(list(entry.objects | names)[-MOST_FOLLOWED:])
                return
        self.outbox.append(group_alert(sighting))
        self._remember(self.outbox[-1], sighting.members)

    def _remember(self, alert: Alert, members: Sequence[Member | Assessment]) -> None:
        if group := alert.group:
            bare = alert.model_copy(update={"group": None, "metadata": {}})
            self._entries.append(
                _Entry(bare, group.exposure_id, from_fingerprints(group.fingerprints), _names(members))
            )


def _is_same(entry: _Entry, sighting: Sighting, names: dict[str, None]) -> bool:
    alert, finding, members = entry.alert, sighting.finding, sighting.members
    if entry.exposure:
        return 2 * sum(member.exposure_id == entry.exposure for member in members) > len(members)
    if len(names.keys() & entry.objects.keys()) >= SAME_GROUP * min(len(names), len(entry.objects)) > 0:
        # A storm is told even if its first spectra were taken for a discovery, because the notice marks their alerts.
        return not (finding.best.is_storm and alert.kind == "emerging")
    if alert.model_version != members[0].model_version or datetime.now(UTC) - alert.issued_at > LIFETIMES[alert.kind]:
        return False
    if finding.best.is_storm:  # Among spectra that name no exposure, one storm cannot be told from the next.
        return not finding.exposure and alert.kind == "instrument" and not alert.features
    return entry.examples is not None and bool(finding.best.region(entry.examples).mean() >= SAME_GROUP)


def _names(members: Sequence[Member | Assessment]) -> dict[str, None]:
    return dict.fromkeys(member.object_id or member.spectrum_id for member in members)
