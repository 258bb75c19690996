import logging
import socket
from threading import Event

import pytest

from broker import BrokerError
from broker.stream.clients.webhook import Webhook, messages
from tests.rig.alerts import HOSTILE, alert, group_alert, score
from tests.rig.receiver import HANG_UP, SECRET


class Pauses(list):
    """A stop event that is never set, and notes each wait without making it."""

    wait = list.append


def test_it_retries_with_growing_pauses_and_heeds_retry_after(receiver, caplog):
    receiver.answers = [500, HANG_UP, 408, 429, *[503] * 6]
    pauses = Pauses()
    caplog.set_level(logging.DEBUG)
    assert Webhook(receiver.url, pauses).send([alert("a")])
    assert pauses == [1, 2, 4, 30, 16, 32, 64, 128, 256, 300]
    assert ["excess in a" in body["text"] for body in receiver.bodies] == [True]
    assert "trying again" in caplog.text
    assert SECRET not in caplog.text


def test_it_outlasts_any_number_of_failures(receiver):
    receiver.answers = [503] * 250
    assert Webhook(receiver.url, Pauses()).send([alert("a")])
    assert len(receiver.bodies) == 1


def test_it_goes_through_the_environments_proxy(receiver, monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{receiver.server_port}")
    monkeypatch.setenv("no_proxy", "")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        stopped = Event()
        stopped.set()
        assert Webhook(f"http://127.0.0.1:{closed.getsockname()[1]}/hook", stopped).send([alert("a")])


@pytest.mark.parametrize(("status", "advice"), [(302, "check its address"), (403, "check its"), (400, "it must take")])
def test_a_redirect_or_refusal_is_no_delivery(receiver, status, advice):
    receiver.answers = [status]
    with pytest.raises(BrokerError, match=f"HTTP {status}: {advice}"):
        Webhook(receiver.url, Event()).send([alert("a")])


@pytest.mark.parametrize("start", ["127.0.0.1/", "file:///", "http://me:pw@127.0.0.1/", "http://127.0.0.1/a b/"])
def test_an_odd_address_is_refused_unquoted(start):
    with pytest.raises(BrokerError, match="must be an http") as refusal:
        Webhook(start + SECRET, Event())
    assert SECRET not in str(refusal.value)


def test_senders_text_stays_text(receiver):
    Webhook(receiver.url, Event()).send([alert(HOSTILE)] * 12)
    assert {body["mrkdwn"] for body in receiver.bodies} == {False}
    text = "".join(body["text"] for body in receiver.bodies)
    assert not any(active in text for active in ("<", "@here", "](", "\x1b", "\nforged"))


@pytest.mark.parametrize("letter", ["x", "&", "@", "🔭"])
def test_no_message_passes_discords_limit(letter):
    burst = [alert(f"{n:02}{letter * 250}", summary=letter * 50 * n) for n in range(25, 50)]
    texts = messages(burst)
    assert all(0 < len(text.encode("utf-16-le")) // 2 <= 2000 for text in texts)
    assert all(f" {n}{letter}" in " ".join(["", *texts]) for n in range(25, 50))


def test_a_digest_leads_with_notices_and_the_strongest_and_names_all():
    burst = [alert(f"{n:04}-{'x' * 100}", p_value=1e-3 / (n + 1)) for n in range(999)]
    texts = messages([*burst, group_alert("instrument", burst[:1], p_value=0.001)])
    heading, notice, strongest = texts[0].splitlines()[:3]
    assert heading.startswith("1000 at once (999 misfit, 1 instrument)")
    assert notice.startswith("instrument")
    assert "0998-" in strongest
    assert max(map(len, texts)) <= 2000
    assert all(each.spectrum_id in "".join(texts) for each in burst)


def test_a_flood_of_forgiving_alerts_leaves_room_for_the_others():
    flood = [alert(f"flood{n}", p_value=1e-9, flags=["forgiving"]) for n in range(30)]
    assert "excess in own" in messages([*flood, alert("own")])[0].splitlines()[1]


def test_unscored_records_rank_last():
    (text,) = messages([score("unscored", p_value=None), score("also", p_value=None), score("scored")])
    assert "  scored" in text.splitlines()[0]
