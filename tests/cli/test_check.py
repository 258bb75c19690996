import csv
import json
import shutil

import pytest

from broker import load_model, read_spectra
from broker.model.store.registry import Registry
from broker.review.marks import MarkFile
from broker.spectra.simulate import simulate
from tests.parts import ROOT, call
from tests.rig.files import write_spec, write_specs
from tests.rig.spoilt import blinded


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A current model of galaxies and quasars, and a night of galaxies."""
    folder = tmp_path_factory.mktemp("check")
    write_specs(folder / "galaxies", simulate(300, seed=70))
    for n, quasar in enumerate(simulate(100, seed=71, spectral_class="QSO")):
        write_spec(folder / f"quasars/spec-{n}.fits", quasar, CLASS="QSO", PLATE=267)
    write_specs(folder / "night", simulate(200, seed=72, novelties=4))
    (folder / "night/broken.fits").write_text("SIMPLE")
    call("train", "galaxies", "quasars", cwd=folder)
    return folder


def test_a_verdict_a_table_and_a_page(site, browser):
    spectra = list(read_spectra(site / "night"))
    for found in load_model(site / "models").assess([spectra[25], spectra[0]]):
        MarkFile(site / "marks.sqlite").add(found, None, "interesting", "", "someone")
    options = "--report", "check.html", "--table", "table.csv", "--marks", "marks.sqlite", "--plantings", 400
    printed = call("check", "night", *options, cwd=site).stdout
    assert printed.startswith("Fit: v1-")
    assert "1: unreadable" in printed
    assert f"1 still alert, 1 do not, and 0 are not among these spectra.\n  {spectra[0].spectrum_id} is now" in printed
    rows = list(csv.DictReader((site / "table.csv").read_text().splitlines()))
    assert {row["phenomenon"] for row in rows} >= {"supernova", "outflow", "unexplained_line", "unexplained_trough"}
    page = browser.new_page()
    page.goto((site / "check.html").as_uri())
    assert page.inner_text("h1").startswith("Fit")
    assert page.locator("img").first.evaluate("image => image.naturalWidth") > 0


def test_its_own_training_files_are_too_few_to_tell(site):
    result = call("check", "galaxies", "--json", "--sample", 120, cwd=site, check=False)
    found = json.loads(result.stdout)
    assert (result.returncode, found["verdict"], found["spectra"]) == (1, "too_few", 120)


def test_promotion_is_refused_with_the_loss_and_the_remedy_but_a_rollback_is_not(site, tmp_path):
    registry = Registry(shutil.copytree(site / "models", tmp_path / "models"))
    assert "Fit: checked on spectra held out" in call("models", "show", cwd=tmp_path).stdout
    refused = call("train", site / "galaxies", "--promote", cwd=tmp_path, check=False)
    assert refused.returncode == 1
    assert "lacks the population sdss-quasar" in refused.stderr
    assert registry.current().startswith("v1-")

    blind = registry.add(blinded(registry.load()))
    refusal = call("models", "promote", blind, cwd=tmp_path, check=False).stderr
    assert "in sdss-galaxy it catches" in refusal
    compared = json.loads(call("models", "compare", site / "night", "--json", cwd=tmp_path).stdout)
    assert compared["better"] == registry.current()
    call(*refusal.rpartition("novelty-broker ")[2].split(), cwd=tmp_path)
    assert registry.current() == blind
    call("models", "promote", "v1", cwd=tmp_path)
    assert call("models", "rollback", cwd=tmp_path).stdout.startswith(blind)


def test_a_version_that_failed_its_own_check_is_refused(site, tmp_path):
    shutil.copytree(site / "models", tmp_path / "models")
    (tmp_path / "recipe.toml").write_text("rare_share = 1")
    refused = call("train", site / "galaxies", "--recipe", "recipe.toml", "--promote", cwd=tmp_path, check=False)
    assert "unfit for its own spectra: sdss-galaxy is blind" in refused.stderr


def test_a_released_model_with_no_stored_check_can_be_promoted(tmp_path):
    registry = Registry(shutil.copytree(ROOT / "tests/model/golden", tmp_path / "models"))
    registry.promote(registry.add(registry.load()))
    call("models", "promote", "v1", cwd=tmp_path)
    assert registry.current().startswith("v1-")
