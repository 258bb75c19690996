import time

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
    download(folder, galaxies, pause, skyserver=archive.url, archive=f"{archive.url}/sas")


def fibers(folder):
    return sorted(spectrum.fiber for spectrum in read_spectra(folder))


def test_the_command_fetches_the_papers_selection(archive, folder):
    result = run("download", folder, "--pause", 0, "--skyserver", archive.url, "--archive", f"{archive.url}/sas")
    assert fibers(folder) == list(range(1, GALAXIES + 1))
    assert "12 of the 12" in result.stdout


def test_the_sample_is_cut_at_the_lowest_signal(archive, folder, monkeypatch):
    monkeypatch.setattr(archive_client, "QUERY", archive_client.QUERY.replace("150000", "3"))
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
    assert page in said.err
    assert "10 of the 12" in said.out
    assert len(list(folder.rglob("*.fits"))) == GALAXIES - 2


def test_it_stops_asking_an_archive_that_has_nothing(archive, folder):
    archive.files.clear()
    with pytest.raises(BrokerError, match="10 files in a row"):
        fetch(archive, folder)
    assert len(archive.requests) == 11


@pytest.mark.parametrize(
    "answer", [(503, {}, b"<html>\nBusy\n</html>"), (200, {}, b"#Table1\nerror_message\nTimeout\n"), (200, {}, b"")]
)
def test_a_failed_query_is_said_and_not_remembered(archive, folder, answer):
    archive.faults[SEARCH] = [answer]
    with pytest.raises(BrokerError, match="gave no list of galaxies"):
        fetch(archive, folder)
    fetch(archive, folder, 1)
    assert len(fibers(folder)) == 1
