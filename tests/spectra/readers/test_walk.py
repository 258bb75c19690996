import os
import pickle
import tracemalloc
from pathlib import Path

import pytest

from broker import BrokerError, read_spectra
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.walk import CHUNK_SPECTRA, find_files, split
from broker.spectra.simulate import simulate
from broker.support.errors import Rejection
from tests.rig.files import write_coadd, write_specs


def test_folders_are_walked_in_order_and_each_file_is_found_once(tmp_path):
    for name in ("in/b.fits", "in/a/c", "in/.hidden", "in/README.md", "elsewhere/d.fits"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    folder = tmp_path / "in"
    (folder / "link").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    found = find_files([folder, folder / "b.fits", folder / "README.md", folder / "b.fits"])
    assert [str(file.relative_to(folder)) for file in found] == ["a/c", "link/d.fits", "b.fits", "README.md"]


def test_whatever_is_not_a_readable_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "dangling").symlink_to(tmp_path / "nowhere")
    (tmp_path / os.fsdecode(b"\xff")).write_bytes(bytes(10))
    [chunk] = split(find_files([tmp_path]), ReadOptions())
    read = {Path(source).name: type(item) for source, item in chunk.read()}
    assert read == dict.fromkeys(("dangling", "pipe", "\\udcff"), Rejection)


def test_a_folder_that_is_closed_to_us_is_named_and_the_rest_goes_on(tmp_path, monkeypatch, caplog):
    def scandir(folder, real=os.scandir):  # Permissions mean nothing to root, so the refusal is imitated.
        if Path(folder).name == "lost+found":
            raise PermissionError
        return real(folder)

    write_specs(tmp_path, simulate(2))
    (tmp_path / "lost+found").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    assert len(list(read_spectra(tmp_path))) == 2
    assert "lost+found: unreadable: it is a folder that cannot be read" in caplog.text


def test_a_missing_path_is_an_error_at_once(tmp_path):
    with pytest.raises(BrokerError, match="no such file"):
        read_spectra(tmp_path / "absent")


def test_a_chunk_is_read_the_same_from_another_folder(tmp_path, monkeypatch):
    write_specs(tmp_path / "in", simulate(2))
    monkeypatch.chdir(tmp_path)
    [chunk] = split(find_files([Path("in")]), ReadOptions())
    monkeypatch.chdir(tmp_path / "in")
    read = [(source, item.fiber) for source, item in pickle.loads(pickle.dumps(chunk)).read()]
    assert read == [("in/spec-0000.fits", 1), ("in/spec-0001.fits", 2)]


def test_a_large_coadd_is_split_and_read_in_little_memory(tmp_path):
    count = 2 * CHUNK_SPECTRA + 3
    path = write_coadd(tmp_path / "coadd.fits", range(1, count + 1))
    assert [len(list(chunk.read())) for chunk in split([path], ReadOptions())] == [CHUNK_SPECTRA, CHUNK_SPECTRA, 3]
    tracemalloc.start()
    read = [(int(spectrum.object_id), spectrum.flux[0]) for spectrum in read_spectra(path)]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read == [(target, target) for target in range(1, count + 1)]
    assert peak < path.stat().st_size / 4
