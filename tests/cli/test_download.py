import time

import numpy as np
import pytest

from broker import BrokerError, read_spectra
from broker.cli.download import download
from broker.spectra import download as archive_client
from broker.spectra.simulate import simulate
from tests.parts import run
from tests.rig.archive import SEARCH, Archive
from tests.rig.files import write_spec

GALAXIES = 12


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Twelve galaxies that the paper would take, one of them from BOSS, and three spectra that it would not."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Archive() as server:
        rows = [(266, 51602, fiber, "26", "GALAXY", 0.1, 3800, 9200, fiber) for fiber in range(1, GALAXIES)]
        rows.append((4444, 55538, 12, "v5_13_2", "GALAXY", 0.25, 3600, 10400, 12))
        rows += [(266, 51602, 13, "26", "QSO", 0.1, 3800, 9200, 50)]
        rows += [(266, 51602, fiber, "26", "GALAXY", z, 3800, 9200, 50) for fiber, z in ((14, 0.01), (15, 0.2))]
        server.database.executemany("INSERT INTO SpecObj VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        for (plate, mjd, fiber, run2d, *_), spectrum in zip(rows, simulate(len(rows)), strict=True):
            folder = f"/sas/dr17/{'sdss' if run2d == '26' else 'eboss'}/spectro/redux/{run2d}/spectra/lite/{plate:04}"
            content = write_spec(tmp_path / "served.fits", spectrum, PLATE=plate, MJD=mjd).read_bytes()
            server.files[f"{folder}/spec-{plate:04}-{mjd}-{fiber:04}.fits"] = content
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "galaxies"


def fetch(archive, folder, galaxies=100, pause=0):
    download(folder, None, galaxies, pause, skyserver=archive.url, archive=f"{archive.url}/sas")


def fibers(folder):
    return sorted(spectrum.fiber for spectrum in read_spectra(folder))


def test_the_command_fetches_the_papers_selection(archive, folder):
    result = run(
        "download",
        folder,
        "--galaxies",
        100,
        "--pause",
        0,
        "--skyserver",
        archive.url,
        "--archive",
        f"{archive.url}/sas",
    )
    assert fibers(folder) == list(range(1, GALAXIES + 1))
    assert "12 of the 12" in result.stdout


def test_by_default_it_fetches_every_class_and_redshift(archive, folder):
    download(folder, pause=0, skyserver=archive.url, archive=f"{archive.url}/sas")
    assert fibers(folder) == list(range(1, GALAXIES + 4))


def test_the_default_sample_favours_no_class_plate_or_fibre(archive, folder, monkeypatch):
    classes = ["GALAXY"] * 60 + ["QSO"] * 20 + ["STAR"] * 20  # each plate is of one class
    rows = [(plate, 5e4 + plate, fiber, "26", kind) for plate, kind in enumerate(classes) for fiber in range(640)]
    archive.database.execute("DELETE FROM SpecObj")
    archive.database.executemany("INSERT INTO SpecObj VALUES (?, CAST(? AS INT), ?, ?, ?, 0, 0, 0, 0)", rows)
    fair = archive_client.FAIR._replace(query=archive_client.FAIR.query.replace("150000", "2000"))
    plates, _, chosen, _ = zip(*archive_client.select(fair, folder, archive.url), strict=True)
    assert np.histogram(plates, [0, 60, 80, 100])[0] == pytest.approx([1200, 400, 400], rel=0.1)
    assert np.histogram(chosen, 4)[0] == pytest.approx([500] * 4, rel=0.1)


def test_the_sample_is_cut_at_the_lowest_signal(archive, folder, monkeypatch):
    paper = archive_client.PAPER
    monkeypatch.setattr(archive_client, "PAPER", paper._replace(query=paper.query.replace("150000", "3")))
    fetch(archive, folder)
    assert fibers(folder) == [10, 11, 12]


def test_a_larger_count_adds_to_the_folder_and_asks_for_nothing_twice(archive, folder):
    fetch(archive, folder, 5)
    assert len(fibers(folder)) == 5
    fetch(archive, folder)
    assert len(fibers(folder)) == GALAXIES
    assert len(archive.requests) == len(set(archive.requests)) == GALAXIES + 1


def test_a_broken_connection_leaves_no_part_of_a_file_and_resumes(archive, folder):
    path, content = next(iter(archive.files.items()))
    archive.faults[path] = [(200, {"Content-Length": len(content)}, content[:9000])]
    with pytest.raises(BrokerError, match="again to resume"):
        fetch(archive, folder)
    assert not list(folder.rglob("*.partial"))
    assert not list(folder.rglob("*-0001.fits"))
    fetch(archive, folder)
    assert len(fibers(folder)) == GALAXIES
    assert len(archive.requests) == GALAXIES + 2


def test_it_pauses_between_files_and_waits_as_long_as_it_is_told(archive, folder, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    archive.faults[next(iter(archive.files))] = [(429, {"Retry-After": 30}, b"")]
    fetch(archive, folder, pause=0.5)
    assert len(fibers(folder)) == GALAXIES
    assert sorted(waits) == [0.5] * GALAXIES + [30]


def test_missing_files_and_error_pages_are_named_and_not_kept(archive, folder, capsys):
    missing, page, *_ = archive.files
    del archive.files[missing]
    archive.files[page] = b"<html>Down for maintenance</html>"
    fetch(archive, folder)
    said = capsys.readouterr()
    assert f"{missing}: unreadable: the archive answered 404" in said.err
    assert f"{page}: unreadable: the archive answered 200 OK: Down for maintenance" in said.err
    assert "10 of the 12" in said.out
    assert len(list(folder.rglob("*.fits"))) == GALAXIES - 2


def test_it_stops_asking_an_archive_that_has_nothing(archive, folder):
    archive.files.clear()
    with pytest.raises(BrokerError, match="10 files in a row"):
        fetch(archive, folder)
    assert len(archive.requests) == 11


PAGE = b"<!DOCTYPE html><html><style>p {color: red}</style><h1>SQL Server</h1>\n<p>is &quot;busy&quot;</p></html>"


@pytest.mark.parametrize(
    ("answer", "tries", "message"),
    [
        ((200, {}, PAGE), 6, 'answered 200 OK: SQL Server is "busy"'),
        ((503, {}, PAGE), 6, 'answered 503 Service Unavailable: SQL Server is "busy"'),
        ((404, {}, PAGE), 1, "answered 404"),
        ((200, {}, b"#Table1\nerror_message\nTimeout\n"), 1, "error_message Timeout"),
        ((200, {}, b""), 1, "and nothing more"),
    ],
)
def test_a_failed_query_is_said_and_not_remembered(archive, folder, monkeypatch, answer, tries, message):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    archive.faults[SEARCH] = [answer] * tries
    with pytest.raises(BrokerError, match=f"gave no list of galaxies.*{message}"):
        fetch(archive, folder)
    assert len(archive.requests) == tries
    fetch(archive, folder, 1)
    assert len(fibers(folder)) == 1


def test_a_query_outlasts_passing_failures(archive, folder, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    cut_short = (200, {"Content-Length": 99}, b"#Table1")
    archive.faults[SEARCH] = [(503, {"Retry-After": 30}, b""), (200, {}, PAGE), cut_short]
    fetch(archive, folder, 1)
    assert (len(fibers(folder)), waits) == (1, [30, 2, 4, 0])
