from datetime import UTC, datetime, timedelta

import pytest

from broker.records.alert import Scope
from broker.records.notices import NoticeIndex, Notices
from tests.rig.alerts import alert, feature, group_alert

NOW, HOUR = datetime.now(UTC), timedelta(hours=1)


def notice(scope=None, **blames):
    listing = group_alert("instrument", [alert("listed")], survey="SDSS")
    blames["scope"] = Scope(**{"since": NOW - HOUR, "until": NOW + HOUR} | (scope or {}))
    return listing.model_copy(update={"group": listing.group.model_copy(update=blames)})


@pytest.mark.parametrize(
    ("blaming", "inside", "outside"),
    [
        (notice(), {"survey": "sdss-dr17"}, {"survey": "DESI"}),
        (notice(), {}, {"purpose": "test"}),
        (notice(), {}, {"issued_at": NOW + 2 * HOUR}),
        (notice(), {}, {"issued_at": NOW - 2 * HOUR}),
        (notice(exposure_id="a"), {"exposure_id": "a"}, {"exposure_id": "b"}),
        (notice(fiber=0), {"fiber": 0}, {"fiber": 1}),
        (notice({"flags": ["dropout"]}), {"flags": ["spike", "dropout"]}, {"flags": ["spike"]}),
        (notice({"looks_like": ["star"]}), {"looks_like": "star"}, {"looks_like": "supernova"}),
        (notice({"observed": (5950, 6000)}), {"features": [feature()]}, {"features": [feature(7000, 7010)]}),
    ],
)
def test_a_notice_blames_what_it_lists_and_what_is_in_its_scope(blaming, inside, outside):
    notices = NoticeIndex()
    notices.learn(blaming)
    assert notices.notice_for(alert("listed")) == blaming.alert_id
    common = {"survey": "SDSS", "issued_at": NOW}
    assert notices.marked(alert("in", **common | inside)).instrument_notice == blaming.alert_id
    assert notices.notice_for(alert("out", **common | outside)) is None
    assert notices.notice_for(blaming) is None


def test_a_subscriber_is_warned_once_of_each_alert_that_it_already_has(caplog):
    notices = Notices()
    for each in alert("listed", survey="SDSS"), alert("in scope", survey="SDSS"), alert("other", survey="DESI"):
        assert notices.hand_over(each).instrument_notice is None
    notices.learn(notice({"until": NOW + 24 * HOUR}))
    assert [message.split(" (")[0] for message in caplog.messages] == ["listed", "in scope"]
