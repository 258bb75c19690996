import numpy as np
import pytest

from broker.compare import spectra_study
from broker.compare.report import render
from broker.model.recipe import Recipe
from broker.model.training.shards import write_shards
from broker.spectra.simulate import simulate
from tests.parts import call, shared

TOP, SAMPLE = 20, 150
HIDDEN_FROM_USERS = DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning


@pytest.fixture(scope="module")
def spectra():
    """Two shards' worth, named by markup, of which the first spectrum is refused and the second left out."""
    spectra = [
        spectrum.model_copy(update={"spectrum_id": f"<img src=x onerror=alert({serial})>$\\frac$"})
        for serial, spectrum in enumerate(simulate(400, seed=3, novelties=4, kinds=["unknown_line"], snr=20))
    ]
    spectra[0] = spectra[0].model_copy(update={"redshift": None})
    spectra[1] = spectra[1].model_copy(update={"spectral_class": "STAR"})
    return {spectrum.spectrum_id: spectrum for spectrum in spectra}


@pytest.fixture(scope="module")
def study(spectra, tmp_path_factory):
    recipe = Recipe(rare_share=1)  # which trains no misfit test of its own
    shards = write_shards(spectra.values(), tmp_path_factory.mktemp("shards"), recipe)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spectra_study, "SAMPLE", SAMPLE)
        return spectra_study.study_spectra(shards, recipe, TOP, print)


def test_every_method_ranks_beyond_the_sample(study):
    assert (study.count, study.sampled, study.left_out.total()) == (398, SAMPLE, 2)
    assert [len(set(ranking)) for ranking in study.rankings.values()] == [300] * 9
    assert np.isfinite(list(study.places.values())).all()


def test_misfit_names_the_planted_novelties(study, spectra):
    planted = {name for name, spectrum in spectra.items() if spectrum.metadata.get("planted")}
    assert len(planted) == 4
    assert planted <= {study.entries[place].spectrum_id for place in study.tops["Misfit"]}


def test_overlaps_count_shared_spectra(study):
    one, other = (set(top) for top in list(study.tops.values())[:2])
    assert list(study.overlaps()[0, :2]) == [TOP, len(one & other)]
    assert [run.size for run in study.runs] == [1, 2, 5, 9, 9]
    one, other = (set(run.rankings["Eq. 14"][:TOP]) for run in study.runs[-2:])
    assert study.stability("Eq. 14")[-1, -2] == len(one & other)


@pytest.mark.parametrize("width", [390, 1440])
def test_the_report_stands_alone_and_keeps_names_as_text(study, browser, tmp_path, width):
    (report := tmp_path / "report.html").write_text(render([], study), "utf-8")
    page, requests = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * (2 + 9 * 6)
    section = page.locator("section", has=page.get_by_role("heading", name="Misfit"))
    section.locator("summary").click()
    names = [study.entries[place].spectrum_id for place in study.tops["Misfit"]]
    assert section.locator("td:nth-child(2)").all_inner_texts() == names
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()


def test_fewer_real_galaxies_than_the_top_and_a_broken_file(tmp_path, recwarn):
    """It is here, beside the other study, so that UMAP is compiled in only one process."""
    (broken := tmp_path / "broken.fits").write_bytes(b"SIMPLE")
    files, report = sorted(shared("data/sdss/galaxies").iterdir())[:70], tmp_path / "new" / "report.html"
    result = call("compare", *files, broken, "--no-toys", "--report", report)
    assert f"Refused {broken}" in result.stderr
    assert [each.message for each in recwarn if not issubclass(each.category, HIDDEN_FROM_USERS)] == []
    page = report.read_text("utf-8")
    assert "<b>70 spectra</b>" in page
    assert all(page.count(file.name) == 9 for file in files)
