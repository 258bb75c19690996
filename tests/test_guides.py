"""The guides' examples, run as they are written against real Kafka and the real service."""

import csv
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from astropy.table import Table

from broker.demo.cast import real_spectra
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from broker.stream.kafka import Connection
from broker.stream.kafka.topics import create_topics
from tests.parts import ROOT, program
from tests.rig.alerts import alert, group_alert
from tests.rig.files import write_specs
from tests.rig.kafka import Cluster, produce, read_all
from tests.rig.service import drain, send

# The examples listen for ever. Here they end once they have caught up.
UNTIL_IDLE = "import broker, functools; broker.Subscriber = functools.partial(broker.Subscriber, exit_when_idle=0)\n"


def novelties(count, seed):
    return list(simulate(count, seed, novelties=count, kinds=["unknown_line"], redshift=0.05, snr=30))


@pytest.fixture(scope="module")
def site():
    """A cluster whose topics have the default names."""
    with Cluster() as cluster:
        connection = Connection(cluster.bootstrap, topic_prefix="")
        create_topics(connection, partitions=1)
        yield connection


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    """A model that is tied to no survey, since the examples name several."""
    folder = tmp_path_factory.mktemp("registry")
    Registry(folder).add(train(galaxy.model_copy(update={"survey": None}) for galaxy in simulate(800, seed=1234)))
    return folder


@pytest.fixture
def follow(site, registry, receiver, tmp_path):
    """Runs a guide's examples in order, serving what each one sent, and returns what each printed."""
    (galaxy,) = novelties(1, seed=1)
    good = galaxy.ivar > 0
    np.savetxt(tmp_path / "galaxy.txt", np.c_[galaxy.wavelength[good], galaxy.flux[good], galaxy.ivar[good] ** -0.5])
    (tmp_path / "schemas").symlink_to(ROOT / "schemas")
    variables = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "NOVELTY_BROKER_BOOTSTRAP": site.bootstrap,
        "NOVELTY_BROKER_EXIT_WHEN_IDLE": "0",
        "BROWSER": "echo",
    }

    def run(guide, **settings):
        variables.update({f"NOVELTY_BROKER_{name.upper()}": str(value) for name, value in settings.items()})
        printed = []
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs" / guide).read_text(), re.M | re.S):
            code = re.sub(r"https://hooks\.slack\.com\S+", receiver.url, code.replace("localhost:9092", site.bootstrap))
            code = code.replace(" &\n", "\n")  # A service ends once it is idle, so the next command can wait for it.
            prelude = UNTIL_IDLE if "Subscriber" in code else ""
            command = {"sh": ["bash", "-ec", code], "python": [sys.executable, "-c", prelude + code]}[language]
            result = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
            assert result.returncode == 0, code + result.stderr
            printed.append(result.stdout)
            if re.search(r"push|Publisher| -P ", code):
                drain(site, registry)
        return printed

    return run


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_fisher(capsys):
    (code,) = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/fisher.md").read_text(), re.M | re.S)
    exec(code, {})
    strangest = [int(row) for row in re.findall(r"\d+", capsys.readouterr().out)]
    assert sum(row >= 3000 for row in strangest) >= 7


def test_pipelines(follow, site, tmp_path):
    for folder, spectra in [("tonight", simulate(3, seed=2)), ("rehearsal", novelties(1, seed=3))]:
        (tmp_path / folder).mkdir()
        write_specs(tmp_path / folder, spectra)
    before = len(read_all(site, "scores"))
    *_, outcome = follow("pipelines.md")
    scores = [json.loads(message.value()) for message in read_all(site, "scores")[before:]]
    assert [score["purpose"] for score in scores] == ["science"] * 4 + ["test"]
    assert [json.loads(message.value())["purpose"] for message in read_all(site, "alerts")][-1] == "test"
    assert re.fullmatch(r"novel .* tile7-fiber42-v1 .*", outcome.splitlines()[0])
    assert "verdict" in (tmp_path / "artefacts.csv").read_text()


def test_subscribers_and_viewer(follow, site, registry, receiver, tmp_path):
    (spectrum,) = novelties(1, seed=4)
    name = spectrum.spectrum_id
    send(site, [spectrum])
    drain(site, registry)
    lines, resumed, targets, _, python = follow("subscribers.md")
    assert all(name in text for text in (lines, resumed, python, (tmp_path / "alerts.jsonl").read_text()))
    assert resumed.splitlines()[0] == "0"
    assert name in [row["spectrum_id"] for row in csv.DictReader(targets.splitlines())]
    assert [name in body["text"] for body in receiver.bodies] == [True]
    (opened,) = follow("viewer.md")
    assert opened.startswith("http://127.0.0.1:")


def test_changes(follow, site, registry, tmp_path):
    (tmp_path / "broker").symlink_to(ROOT / "broker")
    send(site, real_spectra())
    drain(site, registry)
    in_files, in_the_stream, _ = follow("changes.md", registry=registry)
    (shown,) = re.findall(r"^    changed .*(z=.*)", (ROOT / "docs/changes.md").read_text(), re.M)
    assert shown in in_files
    assert shown in in_the_stream
    assert sum(b'"archived":true' in message.value() for message in read_all(site, "epochs")) == 13


def test_known(follow, site, registry, tmp_path):
    listed, other = novelties(2, seed=5)
    send(site, [listed, other])
    drain(site, registry)
    for name in ("tns.csv", "my-targets.csv"):
        (tmp_path / name).write_text(f"name,ra,dec\nmine,{listed.ra},{listed.dec}\n")
    Table({"RA": [1.0], "DEC": [2.0]}).write(tmp_path / "quasars.fits")
    produce(site, "alerts", [group_alert("instrument", [alert("faulty")]).model_dump_json()])
    printed, python = follow("known.md", from_start=1)
    lines = {line.split()[2]: line for line in printed.splitlines()}
    assert "mine" in lines[listed.spectrum_id]
    assert "mine" not in lines[other.spectrum_id]
    assert python == f"{listed.spectrum_id} mine 0.0\n"


def test_foreign_clients_need_only_the_schemas(follow, tmp_path):
    program("kcat", "install it (Debian: kcat)")
    assert not re.search(r"(import|from) broker|novelty-broker", (ROOT / "docs/clients.md").read_text())
    alerts = {alert["spectrum_id"]: alert for alert in map(json.loads, follow("clients.md")[-1].splitlines())}
    sent = json.loads((tmp_path / "spectrum.json").read_text())
    for name, message in [("spectrum", sent), ("alert", alerts["by-kcat"]), ("alert", alerts["by-avro"])]:
        jsonschema.validate(message, json.loads((ROOT / f"schemas/{name}.schema.json").read_text()))
    assert alerts["by-avro"]["fisher_score"] == pytest.approx(alerts["by-kcat"]["fisher_score"], rel=1e-3)
