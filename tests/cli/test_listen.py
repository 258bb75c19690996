import csv
import signal
import subprocess

import pytest

from broker.records.alert import Alert
from tests.parts import COMMAND, run
from tests.rig.alerts import alert, feature, group_alert, publish, score
from tests.rig.kafka import wait_until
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
        ("--kind odd", "'rare', 'misfit', 'emerging' or 'instrument'"),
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
