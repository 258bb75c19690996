"""The commands on a machine with a full disk, no home or an old terminal."""

import os
import resource
import shutil
from functools import partial

import pytest

from broker import BrokerError
from broker.batch.rows import score_chunk
from broker.model.frozen import Model
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from tests.parts import ROOT, run
from tests.rig.files import write_specs
from tests.rig.groups import changed

FULL_DISK = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (4000, 4000))
"""No file can grow past 4 kB."""


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """The arguments that score twenty good galaxies, two of them novel."""
    folder = tmp_path_factory.mktemp("night")
    Registry(folder / "models").add(train(changed(simulate(300), survey="SDSS")))
    write_specs(folder / "files", simulate(20, seed=5, novelties=2, snr=20))
    return folder / "files", "--registry", folder / "models"


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet", "scores.fits"])
def test_a_full_disk_is_named_and_nothing_is_left(night, tmp_path, name):
    result = run("score", *night, "--output", tmp_path / name, check=False, preexec_fn=FULL_DISK)
    assert result.returncode == 1
    assert str(tmp_path / name) in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_latin_1_terminal(night):
    assert "\\u03c3" in run("score", *night, env={"PYTHONIOENCODING": "latin-1"}, encoding="latin-1").stdout


def test_an_error_that_good_spectra_meet_too_is_blamed_on_none(registry, model, monkeypatch):
    class OneGalaxy:
        def read(self):
            return [("galaxy.fits", next(simulate(1)))]

    def broken(*_, **__):
        raise RuntimeError("LLVM ERROR")

    monkeypatch.setattr(Model, "assess", broken)
    with pytest.raises(BrokerError, match=r"known to be good.*LLVM"):
        score_chunk(OneGalaxy(), registry=str(registry), version=model.version, alert_rate=None)


@pytest.mark.slow
def test_a_cold_kernel_cache_on_a_full_disk(night, tmp_path):
    result = run("score", *night, env={"NUMBA_CACHE_DIR": str(tmp_path)}, preexec_fn=FULL_DISK)
    assert (result.stdout, result.stderr) == (run("score", *night).stdout, run("score", *night).stderr)
    assert [path for path in tmp_path.rglob("*") if path.suffix == ".nbi" or ".tmp." in path.name] == []


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_read_only_install_and_no_home(night, tmp_path):
    install = shutil.copytree(ROOT / "broker", tmp_path / "broker", ignore=shutil.ignore_patterns("__pycache__"))
    for package in install.rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # No folder can be made there, even by root.
    homeless = dict.fromkeys(("HOME", "XDG_CACHE_HOME"), os.devnull) | {"TMPDIR": str(tmp_path)}
    homeless |= {"PYTHONPATH": str(tmp_path), "NOVELTY_BROKER_SHARDS": "", "NUMBA_CACHE_DIR": ""}
    write_specs(tmp_path / "training", simulate(80))
    run("train", "training", cwd=tmp_path, env=homeless)
    run("score", night[0], "--output", "scores.fits", cwd=tmp_path, env=homeless)
    assert list(tmp_path.glob("novelty-broker-kernels-*/*/*.nbc"))
