import json
import os

import pytest

from broker.model.training.cache import SCRATCH
from broker.spectra.simulate import simulate
from tests.parts import call, run
from tests.rig.cluster import kill_a_worker
from tests.rig.files import write_spec, write_specs


@pytest.fixture
def files(tmp_path):
    write_specs(tmp_path / "spectra", simulate(300, seed=1))
    return tmp_path / "spectra"


def shown(registry, *version):
    return json.loads(call("models", "show", *version, "--registry", registry, "--json").stdout)


def test_train_reports_versions_and_reuses_its_shards(files, tmp_path):
    star, doubted = simulate(2, seed=2)
    write_spec(files / "star.fits.gz", star, CLASS="STAR")
    write_spec(files / "doubted.fits", doubted, ZWARNING=4)
    (files / "truncated.fits").write_bytes((files / "doubted.fits").read_bytes()[:9000])
    registry, shards = tmp_path / "models", tmp_path / "shards"
    options = ("train", files, "--registry", registry, "--shards", shards)

    first = run(*options, "--components", 4)
    for said in (
        "300 spectra",
        "sdss-star has 1 of the objects it needs: add 19",
        "1 redshift warning",
        "1 unreadable",
        "1,000 alerts per 100,000",
    ):
        assert said in first.stdout
    assert "the alert rate is extrapolated" in first.stdout
    assert "truncated.fits" in first.stderr
    assert shown(registry)["populations"][0]["components"] == 4

    made = {path: path.stat().st_mtime_ns for path in shards.glob("*/flux.npy")}
    second = run(*options, env={"NOVELTY_BROKER_ALERT_RATE": "0.2"})
    assert made == {path: path.stat().st_mtime_ns for path in shards.glob("*/flux.npy")} != {}
    assert "the alert rate is extrapolated" not in second.stdout
    assert "truncated.fits" in second.stderr
    assert "models promote v2-" in second.stderr
    assert [line[:4] for line in call("models", "list", "--registry", registry).stdout.splitlines()[1:]] == [
        "* v1",
        "  v2",
    ]
    call("models", "promote", "v2", "--registry", registry)
    assert shown(registry)["recipe"]["alert_rate"] == 0.2
    assert call("models", "rollback", "--registry", registry).stdout.startswith("v1-")

    write_spec(files / "doubted.fits", doubted)
    assert "301 spectra" in run(*options, "--promote").stdout
    assert shown(registry)["version"].startswith("v3-")


def test_a_cluster_that_loses_a_worker_trains_the_same_model(files, tmp_path, dask_cluster):
    run("train", files, "--registry", tmp_path / "here")
    kill_a_worker(dask_cluster, tmp_path / "killed")
    there = ("--registry", tmp_path / "there", "--shards", tmp_path / "shards")
    run("train", files, *there, "--cluster", dask_cluster.scheduler_address)
    assert (tmp_path / "killed").exists()
    assert shown(tmp_path / "there")["checksum"] == shown(tmp_path / "here")["checksum"]


def test_a_run_clears_what_is_stale_in_the_cache_and_nothing_else(tmp_path):
    cache = tmp_path / "shards"
    for name in ("old/shard.json", f"{SCRATCH}killed/0/flux.npy", "theirs/notes.txt", f"{SCRATCH}running/flux.npy"):
        (cache / name).parent.mkdir(parents=True)
        (cache / name).touch()
    for name in ("old", f"{SCRATCH}killed", "theirs"):
        os.utime(cache / name, (0, 0))
    (tmp_path / "empty").mkdir()
    run("train", tmp_path / "empty", "--registry", tmp_path / "models", "--shards", cache, check=False)
    assert {folder.name for folder in cache.iterdir()} == {"theirs", f"{SCRATCH}running"}


def test_nothing_usable_is_one_plain_error(tmp_path):
    write_specs(tmp_path / "few", simulate(3))
    result = run("train", tmp_path / "few", "--registry", tmp_path / "models", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "Error: training needs usable spectra of at least 20 objects, and has 3\n"
