import csv
import resource
import signal
import subprocess

import pytest

from broker import Subscriber
from broker.records.alert import Alert
from broker.review.marks import MarkFile
from tests.parts import COMMAND, run
from tests.rig.alerts import alert, feature, group_alert, names, publish, score
from tests.rig.kafka import wait_until
from tests.rig.oddities import odd_alert
from tests.rig.receiver import SECRET


def listen(*options, **more):
    return run("listen", "--exit-when-idle", 0, *options, **more)


def test_lines_hide_tests_and_mark_suspects(kafka):
    notice = group_alert("instrument", [alert("faulty")])
    publish(kafka, "sound", alert("drill", purpose="test"), "faulty", notice)
    result = listen("--from-start")
    sound, faulty, told = result.stdout.splitlines()
    assert "test spectra are arriving" in result.stderr
    assert sound == "misfit      p=1.0e-04  sound  z=0.1000  excess in sound"
    assert f"[suspect: instrument notice {notice.alert_id}]" in faulty
    assert "now suspect: faulty" in told


def test_every_filter_reaches_the_stream(kafka):
    wanted = {"survey": "SDSS", "ra": 10, "dec": -5, "features": [feature()], "flags": ["spike"], "purpose": "test"}
    misses = [{"kind": "rare"}, {"p_value": 0.005}, {"redshift": 0.01}, {"redshift": 0.5}, {"survey": "DESI"}]
    misses += [{"ra": 11}, {"features": []}, {"flags": []}, {"purpose": "injected"}]
    hit = alert("hit", **wanted)
    publish(kafka, *(alert(f"miss-{n}", **wanted | miss) for n, miss in enumerate(misses)), hit, hit)
    options = "--kind misfit,emerging --max-p 1e-3 --min-redshift 0.05 --max-redshift 0.2 --from-survey sdss"
    options += " --cone 10,-5,3arcsec --feature 5410 --flag spike --include test --once-per-object --since 1h --json"
    assert [Alert.model_validate_json(line) for line in listen(*options.split()).stdout.splitlines()] == [hit]


def test_names_populations_flags_and_several_features_select(kafka):
    wanted = {"looks_like": "supernova", "population": "near", "features": [feature()]}
    misses = [{"looks_like": "star"}, {"looks_like": None}, {"population": "far"}, {"flags": ["a_new_flag"]}]
    misses += [{"features": [feature(6000, 6010)]}]
    publish(kafka, *(alert(f"miss-{n}", **wanted | miss) for n, miss in enumerate(misses)), alert("hit", **wanted))
    options = "--looks-like supernova,star --not-like star --population near --not-flag a_new_flag --from-start"
    result = listen(*options.split(), "--feature", "5410,7894", "--feature", "4000")
    assert result.stdout == "misfit      p=1.0e-04  hit  z=0.1000  like=supernova  excess in hit\n"
    assert "no flag 'a_new_flag' of its own. It has: spike" in result.stderr


def test_a_catalogue_marks_alerts_or_drops_them(kafka, tmp_path):
    (table := tmp_path / "tns.csv").write_text("name,ra,dec\nSN 1,10,20\n")
    publish(kafka, alert("old", ra=10, dec=20), alert("new", ra=11, dec=20))
    rows = csv.DictReader(listen("--from-start", "--known", table, "--csv").stdout.splitlines())
    assert [(row["spectrum_id"], row["known_name"]) for row in rows] == [("old", "SN 1"), ("new", "")]
    (line,) = listen("--from-start", "--known", table, "--only-known").stdout.splitlines()
    assert line.endswith("[known: SN 1, 0 arcsec, tns.csv]")
    with Subscriber(kafka, start="beginning", known=table, exit_when_idle=0) as alerts:
        assert [each.known and each.known.name for each in alerts] == ["SN 1", None]


@pytest.mark.parametrize(
    ("options", "posted"),
    [
        ([], {"outflow"}),
        (["--looks-like", "star"], {"star"}),
        (["--not-like", ""], {"outflow", "star", "wrong_redshift"}),
    ],
)
def test_a_webhook_leaves_out_stars_and_wrong_redshifts_unless_asked(kafka, receiver, options, posted):
    publish(kafka, *(alert(name, looks_like=name) for name in ("outflow", "star", "wrong_redshift")))
    listen("--group", kafka.topic_prefix + "chat", "--webhook", receiver.url, *options)
    assert {line.split()[2] for body in receiver.bodies for line in body["text"].splitlines()} == posted


def test_what_is_like_the_interesting_marks_comes_first(kafka, tmp_path):
    marks = MarkFile(tmp_path / "marks.sqlite")
    marks.add(odd_alert("liked", line=5304), None, "interesting", "", "")
    marks.add(odd_alert("dull", bump=6000), None, "dull", "", "")
    publish(kafka, odd_alert("strong", {"p_value": 1e-9}, bump=6000, seed=1), odd_alert("coronal", line=5304, seed=2))
    lines = listen("--from-start", "--sort", "for-you", "--marks", tmp_path / "marks.sqlite").stdout.splitlines()
    assert [line.split()[2] for line in lines] == ["coronal", "strong"]


def append_to(path, *options, **more):
    with path.open("a") as file:
        command = [*COMMAND, "listen", "--exit-when-idle", "0", *options]
        return subprocess.run(command, stdout=file, stderr=subprocess.PIPE, text=True, **more)


def test_every_line_is_an_alert_after_a_write_that_failed_or_was_torn(kafka, tmp_path):
    publish(kafka, *"abc")
    path, options = tmp_path / "alerts.jsonl", ["--json", "--group", kafka.topic_prefix + "team"]
    room = 3 * len(alert("a").model_dump_json()) // 2
    failed = append_to(path, *options, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert (failed.returncode, len(path.read_text().splitlines())) == (1, 1)
    path.write_text(path.read_text() + alert("b").model_dump_json()[:100])  # As a power cut leaves it.
    append_to(path, *options, check=True)
    assert names(map(Alert.model_validate_json, path.read_text().splitlines())) == ["a", "b", "c"]


def test_a_target_list_that_is_continued_keeps_its_columns_and_its_last_row(kafka, tmp_path):
    (path := tmp_path / "targets.csv").write_text("spectrum_id,kind\nearlier,rare")
    publish(kafka, "a")
    append_to(path, "--csv", "--from-start", check=True)
    assert path.read_text() == "spectrum_id,kind\nearlier,rare\na,misfit\n"


def test_a_pipeline_team_follows_artefacts(kafka):
    publish(kafka, score("plain"), score("bad", verdict="artefact", flags=["dropout"], fiber=7))
    (row,) = csv.DictReader(listen("--scores", "--from-start", "--verdict", "artefact", "--csv").stdout.splitlines())
    assert (row["spectrum_id"], row["fiber"], row["flags"]) == ("bad", "7", "dropout")


def test_a_resumed_target_list_has_one_header_and_lag_counts_what_waits(kafka, tmp_path):
    group = ["--group", kafka.topic_prefix + "team"]
    targets = tmp_path / "targets.csv"
    for name in "ab":
        publish(kafka, name)
        if name == "b":
            assert run("listen", "--lag", *group).stdout == "1\n"
        with targets.open("a") as file:
            command = [*COMMAND, "listen", "--csv", "--from-start", "--exit-when-idle", "0", *group]
            assert b"lag: up to 1 " in subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True).stderr
    assert [row["spectrum_id"] for row in csv.DictReader(targets.read_text().splitlines())] == ["a", "b"]


def test_alerts_that_could_not_be_printed_come_again(kafka):
    publish(kafka, "a")
    options = ["--group", kafka.topic_prefix + "team", "--from-start"]
    with subprocess.Popen([*COMMAND, "listen", *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Traceback" not in process.stderr.read()
    assert "excess in a" in listen(*options).stdout


def test_a_webhook_loses_nothing_across_refusal_outage_and_restart(kafka, receiver):
    publish(kafka, alert("too weak", p_value=0.005), *(f"strong-{n:02}" for n in range(40)))
    options = ["--group", kafka.topic_prefix + "chat", "--from-start", "--webhook", receiver.url]
    receiver.answers = [404]
    refused = listen(*options, check=False)
    assert refused.returncode == 1
    assert "HTTP 404" in refused.stderr

    receiver.answers = [503] * 100
    command = [*COMMAND, "listen", "--digest-seconds", "0", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        wait_until(lambda: len(receiver.answers) < 100)
        process.send_signal(signal.SIGTERM)
        stopped = process.stdout.read()
    assert (process.returncode, receiver.bodies) == (0, [])

    receiver.answers = []
    delivered = listen(*options)
    (digest,) = (body["text"] for body in receiver.bodies)
    assert all(f"strong-{n:02}" in digest for n in range(40))
    assert "too weak" not in digest
    assert SECRET not in refused.stderr + stopped + delivered.stderr + delivered.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--feature 6,565", "rest wavelengths"),
        ("--sort for-you --marks absent.sqlite", "absent.sqlite"),
        ("--from-start --since 1h", "not both"),
        ("--rewind", "named group"),
        ("--lag --group nobody", "has no place"),
        ("--verdict artefact", "needs --scores"),
        ("--webhook http://127.0.0.1:9/x", "needs --group"),
    ],
)
def test_mistakes_are_named(kafka, options, cause):
    result = listen(*options.split(), check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr
