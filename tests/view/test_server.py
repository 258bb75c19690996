import csv
import json
import signal
import subprocess
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from broker import BrokerError
from broker.records.printed import json_line
from broker.view.server import Viewer
from broker.view.sources import FileSource
from tests.parts import COMMAND, run
from tests.rig.alerts import alert, group_alert, preview, publish, score
from tests.rig.kafka import produce, wait_until


def get(url, method="GET", **headers):
    try:
        with urlopen(Request(url, headers=headers, method=method)) as response:
            return response.status, response.read().decode()
    except HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read().decode()


def ask(url):
    return json.loads(get(url)[1])


def listed(url, query=""):
    answer = ask(f"{url}api/list?{query}")
    return [answer["rows"][number]["subject"] for number in answer["order"]]


@contextmanager
def view(*arguments):
    with subprocess.Popen([*COMMAND, "view", "--port", "0", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def test_the_command_follows_the_topic_on_loopback(kafka):
    publish(kafka, "old")
    produce(kafka, "alerts", [None, b"foreign"])
    with view() as url:
        assert url.startswith("http://127.0.0.1:")
        publish(kafka, alert("new", p_value=1e-6), "old")
        wait_until(lambda: listed(url) == ["new", "old"])
        wait_until(lambda: ask(url + "api/list")["source"]["state"] == "live")
        assert ask(url + "api/list")["source"]["unreadable"] == 2


def test_the_command_shows_what_listen_saved_with_its_marks(kafka, tmp_path):
    publish(kafka, "faulty", "sound", group_alert("instrument", [alert("faulty")]))
    saved = tmp_path / "alerts.jsonl"
    saved.write_text(run("listen", "--from-start", "--json", "--kind", "misfit", "--exit-when-idle", 0).stdout)
    with view(saved) as url:
        wait_until(lambda: listed(url) == ["faulty", "sound"])
        assert ask(url + "api/list")["suspects"] == [0]


def test_a_file_is_followed_as_it_grows_and_when_it_is_replaced(tmp_path):
    path, late = tmp_path / "scores.jsonl", json_line(alert("late"))
    lines = [json_line(alert("first")), json_line(score("normal")), "", "{broken", late[:40]]
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    source = FileSource(path)
    with Viewer(source) as viewer:
        wait_until(lambda: source.state == "file")
        assert listed(viewer.url) == ["first"]
        with path.open("a") as file:
            file.write(late[40:])
        wait_until(lambda: listed(viewer.url) == ["first", "late"])
        assert source.unreadable == 1
        (tmp_path / "new").write_text(json_line(alert("other")))
        (tmp_path / "new").replace(path)
        wait_until(lambda: listed(viewer.url) == ["other"])


def test_mistakes_are_named(tmp_path, viewer):
    (tmp_path / "scores.csv").write_text("spectrum_id,p_value\n")
    assert "not JSON Lines" in run("view", tmp_path / "scores.csv", check=False).stderr
    assert "or --bootstrap" in run("view", check=False).stderr
    with pytest.raises(BrokerError, match="another --port"):
        Viewer(port=int(viewer.url.strip("/").rpartition(":")[2]))
    assert get(viewer.url + "api/list?sort=colour")[0] == 400


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8765", 200),
        ("[::1]:8765", 200),
        ("Alerts.example", 200),
        ("rebound.example:8765", 403),
        ("127.0.0.1.rebound.example", 403),
        ("[", 403),
    ],
)
def test_it_answers_only_to_its_own_names_but_health_to_any(host, status):
    with Viewer(allowed_hosts=("alerts.example",)) as viewer:
        assert get(viewer.url + "api/list", Host=host)[0] == status
        assert get(viewer.url + "healthz", Host=host) == (200, "ok")


def test_it_is_read_only_and_serves_only_its_own_files(viewer):
    assert get(viewer.url + "api/list", "POST")[0] == 501
    assert get(viewer.url + "../server.py")[0] == get(viewer.url + "api/alert?id=absent")[0] == 404


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_health_fails_when_the_source_does(tmp_path):
    path = tmp_path / "alerts.jsonl"
    path.touch()
    source = FileSource(path)
    path.unlink()
    with Viewer(source) as viewer:
        wait_until(lambda: get(viewer.url + "healthz")[0] == 503)


def test_a_rehearsal_does_not_hide_the_real_alert(viewer):
    for purpose in ("test", "science", "rescored"):
        viewer.add(alert("a", purpose=purpose))
    assert listed(viewer.url) == listed(viewer.url, "include=test,rescored") == ["a"]


def test_sorting_and_export(viewer):
    for name, p_value, redshift in [("a", 1e-3, 0.1), ("b", 1e-5, None), ("c", 1e-4, 0.05)]:
        viewer.add(alert(name, p_value=p_value, redshift=redshift))
    orders = ["".join(listed(viewer.url, f"sort={order}")) for order in ("p_value", "newest", "redshift")]
    assert orders == ["bca", "cba", "cab"]
    rows = csv.DictReader(get(viewer.url + "alerts.csv?max_p=2e-4")[1].splitlines())
    assert [row["spectrum_id"] for row in rows] == ["b", "c"]


def test_a_group_without_a_preview_borrows_a_members(viewer):
    members = [alert("never alerted"), alert("alerted", preview=preview())]
    group = group_alert("emerging", members)
    viewer.add(members[1])
    viewer.add(group)
    detail = ask(f"{viewer.url}api/alert?id={group.alert_id}")
    assert detail["spectrum"]["spectrum_id"] == "alerted"
    assert detail["member_alerts"] == [None, members[1].alert_id]
