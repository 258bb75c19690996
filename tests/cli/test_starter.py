"""The shipped model."""

from broker.demo.cast import REAL, real_spectra
from broker.model.store.registry import STARTER, Registry
from broker.model.store.starter import starter_model
from tests.parts import run
from tests.rig.kafka import wait_until
from tests.rig.viewer import ask, view

SUPERNOVA = REAL / "spec-2744-54272-0561.fits.gz"
ORDINARY = REAL / "spec-1229-52723-0306.fits.gz"


def test_it_is_small_and_tells_the_odd_from_the_ordinary_among_spectra_that_it_has_not_seen():
    assert sum(path.stat().st_size for path in STARTER.rglob("*")) < 8e6
    verdicts = {each.metadata["real"]: each.verdict for each in starter_model().assess(real_spectra())}
    assert {verdict for about, verdict in verdicts.items() if "ordinary" in about} == {"normal"}
    assert verdicts["a galaxy with an apparent supernova"] == verdicts["a carbon star"] == "novel"


def test_files_are_judged_by_it_until_there_is_a_registry(tmp_path):
    for command in ("score", "track"):
        assert "uses the starter model" in run(command, SUPERNOVA, cwd=tmp_path).stderr
    assert "no model in" in run("score", SUPERNOVA, "--registry", "mistyped", cwd=tmp_path, check=False).stderr
    assert "is now the current model" in run("models", "add-starter", cwd=tmp_path).stdout
    assert Registry(tmp_path / "models").load().populations.keys() == starter_model().populations.keys()
    assert "starter" not in run("score", SUPERNOVA, cwd=tmp_path).stderr


def test_the_viewer_draws_its_model_of_an_ordinary_spectrum(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("score", ORDINARY, "--output", "scores.jsonl")
    for path in ORDINARY, "scores.jsonl":
        with view(path) as address:
            url = address.partition("?")[0]
            rows = wait_until(lambda url=url: ask(url + "api/list?verdict=normal")["rows"])
            assert ask(f"{url}api/alert?id={rows[0]['id']}")["spectrum"]["preview"]["model"]
