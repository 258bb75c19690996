import numpy as np
import pytest

from broker import BrokerError
from broker.model.recipe import Recipe, Selection
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from tests.parts import ROOT
from tests.rig.groups import changed

GALAXIES = list(simulate(120, seed=1))


def test_the_same_data_and_seed_give_the_same_model_and_another_seed_another():
    first, again, other = (train(GALAXIES, Recipe(seed=seed)).manifest.checksum for seed in (3, 3, 4))
    assert first == again != other


def test_what_is_left_out_is_counted_by_reason():
    extra = list(simulate(15, seed=2))
    given = GALAXIES + GALAXIES[:6] + changed(extra[:5], spectral_class="SKY") + changed(extra[5:9], redshift_warning=4)
    given += changed(extra[9:12], purpose="test") + changed(extra[12:14], redshift=None)
    training = train(given + changed(extra[14:], flux=-extra[14].flux)).manifest.training
    assert training.spectra == 120
    reasons = {
        "duplicate": 6,
        "not GALAXY or QSO or STAR": 5,
        "redshift warning": 4,
        "marked test": 3,
        "bad_redshift": 2,
    }
    assert training.left_out == reasons | {"no signal": 1}


@pytest.mark.parametrize("spectra", [[], GALAXIES[:19], GALAXIES[:10] * 20])
def test_too_few_spectra_are_refused_with_the_number_needed(spectra):
    with pytest.raises(BrokerError, match="at least 20"):
        train(spectra)


def test_the_fewest_spectra_give_a_sound_smaller_model():
    model = train(GALAXIES[:50], Recipe(components=200))
    assert 1 <= model.population().summary.components <= 2
    assert model.population().summary.calibration.smallest_measured_p > model.manifest.recipe.alert_rate
    found = model.assess(simulate(220, seed=9, novelties=20, kinds=["unknown_line"]))
    planted = np.array(["planted" in each.metadata for each in found])
    novel = np.array([each.verdict == "novel" for each in found])
    assert novel[planted].mean() > 0.7
    assert novel[~planted].mean() < 0.08


def test_pixels_that_no_training_spectrum_covers_raise_no_alerts():
    blue = [
        s.model_copy(update={"ivar": s.ivar * (s.wavelength < 6000 * (1 + s.redshift))}) for s in simulate(300, seed=1)
    ]
    assert np.mean([each.verdict == "novel" for each in train(blue).assess(simulate(200, seed=2))]) < 0.06


def test_the_papers_recipe_takes_the_brightest_of_those_that_cover_the_grid():
    recipe = Recipe.read(ROOT / "models/paper.toml")
    assert (recipe.selection.brightest, recipe.components) == (150_000, 200)
    smaller = recipe.model_copy(update={"selection": Selection(full_coverage=True, brightest=60)})
    training = train(simulate(200, seed=1), smaller).manifest.training
    assert training.spectra == 60
    assert set(training.left_out) == {"short of full coverage", "not among the brightest"}
    assert training.snr_range[0] > 12
    assert training.redshift_range[1] < 0.16


@pytest.mark.parametrize(("name", "redshifts", "snr"), [("desi-lrg", (0.45, 1.05), 2), ("desi-elg", (0.65, 1.5), 0.5)])
def test_the_desi_recipes_take_faint_distant_galaxies_and_keep_their_alert_rate(name, redshifts, snr):
    def distant(count, seed):
        return [next(simulate(1, seed + n, redshift=z, snr=snr)) for n, z in enumerate(np.linspace(*redshifts, count))]

    model = train(distant(300, 0), Recipe.read(ROOT / f"models/{name}.toml"))
    assert model.manifest.training.spectra > 280
    found = model.assess(distant(300, 1000), alert_rate=0.05)
    assert 0.01 < np.mean([each.verdict == "novel" for each in found]) < 0.11


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("componets = 3", "componets: Extra inputs"),
        ("alert_rate = 2", "alert_rate: Input should be less than 1"),
        ("[preprocessing]\ngrid = { first = 8000, last = 3700 }", "a grid has 500"),
        ("alert_rate: 2", "not a TOML recipe"),
    ],
)
def test_a_faulty_recipe_names_the_fault(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(BrokerError, match=message):
        Recipe.read(tmp_path / "recipe.toml")
