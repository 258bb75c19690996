import csv
import json

import pytest
from starlette.datastructures import Headers
from starlette.requests import Request

from broker import BrokerError
from broker.records.printed import json_line
from broker.view.access import Access
from broker.view.archive import ScoreArchive
from broker.view.server import Viewer
from broker.view.sources import FileSource
from tests.parts import run
from tests.rig.alerts import alert, group_alert, preview, publish, score
from tests.rig.kafka import produce, wait_until
from tests.rig.oddities import odd_score
from tests.rig.viewer import ask, get, listed, post, view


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
    lines = [
        json_line(alert("first")),
        json_line(score("normal", metadata={"alert_id": "theirs"})),
        "",
        "{broken",
        late[:40],
    ]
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
    (tmp_path / "scores.csv").write_text("spectrum_id,p_value\n" * 20)
    (tmp_path / "empty.jsonl").touch()
    assert "not JSON Lines" in run("view", tmp_path / "scores.csv", check=False).stderr
    assert "or --bootstrap" in run("view", check=False).stderr
    with pytest.raises(BrokerError, match="another --port"):
        Viewer(port=int(viewer.url.strip("/").rpartition(":")[2]))
    assert get(viewer.url + "alerts.csv?sort=colour")[0] == 400
    assert (
        "not a database"
        in run("view", "--marks", tmp_path / "scores.csv", tmp_path / "empty.jsonl", check=False).stderr
    )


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


def test_it_serves_only_its_own_files(viewer):
    assert get(viewer.url + "api/list", "POST")[0] == 405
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
    assert [member["id"] for member in detail["members"]] == [None, members[1].alert_id]


def test_only_the_viewers_own_page_can_write(viewer):
    viewer.add(a := alert("a"))
    address, mark = viewer.url + "api/mark", {"id": a.alert_id, "label": "dull"}
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "http://other.example"}, {"Accept": "*/*"}):
        assert post(address, mark, **headers)[0] == 403
    assert get(address)[0] != 200
    assert post(address, mark | {"label": "superb"})[0] == post(address, mark | {"note": "x" * 2001})[0] == 400
    assert post(address, mark | {"note": "x" * 30_000})[0] == 413
    assert listed(viewer.url, "mark=dull") == []
    assert post(address, mark, Origin=viewer.url.rstrip("/"))[0] == 200
    assert listed(viewer.url, "mark=dull") == ["a"]


@pytest.mark.parametrize(
    ("serves", "proxies", "peer", "headers", "user"),
    [
        ("127.0.0.1", [], "127.0.0.1", {}, "me"),
        ("127.0.0.1", [], "127.0.0.1", {"x-forwarded-user": "ada"}, "me"),
        ("127.0.0.1", [], "127.0.0.1", {"x-forwarded-for": "192.0.2.7", "x-forwarded-user": "ada"}, None),
        ("127.0.0.1", [], "127.0.0.1", {"host": "alerts.example"}, None),
        ("127.0.0.1", ["127.0.0.1"], "127.0.0.1", {}, None),
        ("0.0.0.0", [], "127.0.0.1", {}, None),
        ("0.0.0.0", ["10.0.0.0/8"], "192.0.2.7", {"x-forwarded-user": "ada"}, None),
        ("0.0.0.0", ["10.0.0.0/8"], "10.1.2.3", {"x-forwarded-user": "ada"}, "ada"),
        ("::", ["10.0.0.0/8"], "::ffff:10.1.2.3", {"x-forwarded-user": "ada"}, "ada"),
    ],
)
def test_beyond_loopback_only_a_trusted_proxy_names_a_writer(serves, proxies, peer, headers, user, monkeypatch):
    monkeypatch.setenv("LOGNAME", "me")
    scope = {"type": "http", "client": (peer, 1), "headers": Headers({"host": "localhost"} | headers).raw}
    assert Access(serves, [], proxies, "X-Forwarded-User").user(Request(scope)) == user


def test_behind_a_proxy_each_user_marks_and_undoes_in_their_own_name():
    ada, bob, nobody = ({"Sec-Fetch-Site": "same-origin", "X-Forwarded-User": name} for name in ("ada", "bob", ""))
    with Viewer(trusted_proxies=["127.0.0.1"]) as viewer:
        viewer.add(a := alert("a"))
        assert post(viewer.url + "api/mark", {"id": a.alert_id, "label": "dull"}, **nobody)[0] == 403
        post(viewer.url + "api/mark", {"id": a.alert_id, "note": "odd"}, **bob)
        entry = json.loads(post(viewer.url + "api/mark", {"id": a.alert_id, "label": "dull"}, **ada)[1])
        assert ",dull,odd,ada," in get(viewer.url + "marks.csv")[1]
        assert post(viewer.url + "api/undo", entry, **bob)[0] == 400
        assert post(viewer.url + "api/undo", entry, **ada)[0] == 200
        assert ",,odd,bob," in get(viewer.url + "marks.csv")[1]


def test_a_topic_keeps_only_the_latest_scores():
    archive = ScoreArchive(limit=600)
    for n in range(1500):
        archive.add(odd_score(f"s{n}", line=4000 if n in (100, 1000, 1400) else 6000), None)
    assert archive.record(alert("s899").alert_id) is None
    assert archive.like(alert("s1400").alert_id, 2) == [alert(name).alert_id for name in ("s1400", "s1000")]
    archive.close()


def test_alerts_are_matched_against_the_users_catalogue(tmp_path):
    alerts = [alert("listed", ra=10, dec=2), alert("new", ra=50, dec=2)]
    (tmp_path / "alerts.jsonl").write_text("\n".join(map(json_line, alerts)))
    (tmp_path / "tns.csv").write_text("name,ra,dec\nSN 2027a,10,2.0001\n")
    with view("alerts.jsonl", "--known", "tns.csv", "--only-known") as url:
        wait_until(lambda: ask(url + "api/list")["source"]["state"] == "file")
        assert listed(url) == ["listed"]
        assert ask(f"{url}api/alert?id={alerts[0].alert_id}")["record"]["known"]["name"] == "SN 2027a"


def test_a_search_says_when_it_stopped_short(tmp_path, monkeypatch):
    monkeypatch.setattr("broker.view.selection.MOST_SEARCHED", 3)
    records = [score(f"s{n}", p_value=0.9 - n / 10, redshift=n) for n in range(5)]
    (tmp_path / "scores.jsonl").write_text("\n".join(map(json_line, records)))
    with Viewer(FileSource(tmp_path / "scores.jsonl")) as viewer:
        wait_until(lambda: listed(viewer.url, "verdict=normal&max_redshift=3") == ["s3", "s2"])
        assert [ask(f"{viewer.url}api/list?{query}")["cut"] for query in ("verdict=normal", "name=s1")] == [True, False]
