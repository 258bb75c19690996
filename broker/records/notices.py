"""Marking the alerts that an instrument notice blames."""

import logging
from collections import OrderedDict

from broker.records.alert import Alert
from broker.support.text import printable

log = logging.getLogger(__name__)

REMEMBERED_ALERTS = 50_000
"""A notice follows its alerts within one window of `watch`, which holds far fewer than this."""


class Notices:
    """Marks an alert whose notice is already known, and warns of one whose notice comes after it was handed over."""

    def __init__(self) -> None:
        self._blame: dict[str, str] = {}
        self._handed_over: OrderedDict[str, str] = OrderedDict()

    def learn(self, notice: Alert) -> None:
        for blamed in notice.blamed_ids:
            self._blame[blamed] = notice.alert_id
            if spectrum := self._handed_over.pop(blamed, None):
                warning = f"{spectrum} (alert {blamed}) is now suspect: instrument notice {notice.alert_id}"
                log.warning("%s", printable(warning))

    def hand_over(self, alert: Alert) -> Alert:
        """The alert as the subscriber is to get it."""
        if notice := self._blame.get(alert.alert_id):
            return alert.model_copy(update={"instrument_notice": notice})
        self._handed_over[alert.alert_id] = alert.spectrum_id
        if len(self._handed_over) > REMEMBERED_ALERTS:
            self._handed_over.popitem(last=False)
        return alert
