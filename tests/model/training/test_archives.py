"""Training on real archives, which hold oddities and faults, or are small or faint."""

import numpy as np
import pytest
from scipy.ndimage import median_filter

from broker import planting
from broker.model.training.trainer import train
from tests.rig import changes
from tests.rig.changes import rest, times
from tests.rig.groups import changed, renamed
from tests.rig.real import ODDITIES, alerts, is_a_starburst, made_odd, sdss, seen, share, spread, surveyed, unseen

EACH = 20  # of a kind


def planted_in_the_archive():
    """They are 2% of it."""
    return renamed(made_odd(spread(seen("galaxy"), len(seen("galaxy")) // 50), seed=1), "odd")


@pytest.fixture(scope="module")
def soiled(trained):
    return trained("soiled", lambda: seen("galaxy") + planted_in_the_archive())


def test_oddities_in_the_training_set_hide_no_kind_of_novelty(real, soiled):
    odd = made_odd(unseen("galaxy", EACH * len(ODDITIES)))
    clean, blinded = ([each.verdict == "novel" for each in model.assess(odd)] for model in (real, soiled))
    lost = (np.array(clean, int) - blinded).reshape(EACH, -1).mean(axis=0)
    assert {kind.__name__: each for kind, each in zip(ODDITIES, lost, strict=True) if each > 0.3} == {}
    assert np.mean(blinded) >= np.mean(clean) - 0.1
    assert share(soiled.assess(unseen("galaxy")), "novel") <= 0.03


def test_a_model_counts_the_oddities_that_it_was_trained_on_and_then_finds_them(real, soiled):
    odd = planted_in_the_archive()
    before, after = (model.population("sdss-galaxy").summary.calibration.oddities for model in (real, soiled))
    assert 0.5 * len(odd) <= after - before <= 1.3 * len(odd)
    assert share(soiled.assess(odd), "novel") >= share(real.assess(odd), "novel") - 0.1
    assert share(soiled.assess(seen("galaxy", 400)), "novel") <= 0.03


def test_a_clean_set_gets_no_caution(real, soiled):
    assert [each.cautions for model in (real, soiled) for each in model.manifest.populations] == [()] * 4


def test_deep_galaxies_at_one_redshift_get_no_caution_for_their_own_lines():
    deepest = sorted(seen("galaxy", 400), key=planting.signal_to_noise)[-110:]
    moved = ({"redshift": 0.05, "wavelength": s.wavelength * 1.05 / (1 + s.redshift)} for s in deepest)
    cluster = [s.model_copy(update=fields) for s, fields in zip(deepest, moved, strict=True)]
    assert not any("bump or dip" in each for each in train(cluster).population().summary.cautions)


def test_a_night_that_is_mostly_junk_gets_a_caution():
    rng = np.random.default_rng(0)
    night = [planting.wrong_redshift(s, rng) if n % 3 else s for n, s in enumerate(seen("galaxy", 180))]
    assert any("look like no ordinary galaxy" in each for each in train(night).population().summary.cautions)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda s, _: times(s, np.where(s.wavelength > 6000, 1.4, 1)), "a step"),
        (lambda s, _: s.model_copy(update={"ivar": 9 * s.ivar}), "errors"),
        (lambda s, _: times(s, 1 + 0.1 * np.sin(s.wavelength / 25)), "the same bump or dip"),
        (lambda s, _: times(s, 1 + 0.25 * np.exp(-0.5 * ((s.wavelength - 5000) / 60) ** 2)), "the same bump or dip"),
    ],
)
def test_a_fault_in_a_third_of_the_spectra_gets_a_caution(fault, words):
    rng = np.random.default_rng(0)
    night = [s if n % 3 else fault(s, rng) for n, s in enumerate(seen("galaxy", 180))]
    assert any(words in each for each in train(night).population().summary.cautions)


@pytest.mark.parametrize("group", ["galaxy", "star"])
def test_47_objects_borrow_a_shape_and_get_honest_p_values(group):
    model = train(seen(group, 47))
    found = model.assess(unseen(group, 250), alert_rate=0)
    assert model.population().summary.borrows_from == f"any-{group}"
    assert np.mean([each.population == f"sdss-{group}" for each in found]) >= 0.9
    p_values = np.array([each.p_value for each in found if each.p_value is not None])
    assert np.mean(p_values <= 0.01) <= min(model.population().summary.calibration.alerts_per_100k[1] / 1e5, 0.06)
    assert 0.02 <= np.mean(p_values <= 0.1) <= 0.2


@pytest.fixture(scope="module")
def surveys(trained):
    return trained(
        "surveys", lambda: [s for name in ("DESI", "GAMA") for s in surveyed(name)[::2]] + seen("galaxy", 200)
    )


@pytest.mark.parametrize("group", ["bgs", "lrg", "elg", "qso"])
def test_desi_is_judged_however_faint(surveys, group):
    found = surveys.assess(s for s in surveyed("DESI")[1::2] if s in surveyed("DESI", group))
    assert share(found, "normal") >= 0.85
    assert share(found, "normal") + share(found, "novel") >= 0.92


def test_a_spectrum_that_names_no_survey_is_not_judged_as_the_largest_one(surveys):
    found = surveys.assess(changed(surveyed("GAMA")[1::2], survey=None))
    assert share(found, "normal") >= 0.85
    assert np.mean([each.population == "sdss-galaxy" for each in found]) <= 0.1


def test_a_distant_galaxy_that_names_no_class_is_not_taken_for_a_quasar(surveys):
    spectra = surveyed("DESI", "lrg", "elg", "qso")[1::2]
    found = surveys.assess(changed(spectra, spectral_class=None))
    assert np.mean([each.judged_as == s.spectral_class for s, each in zip(spectra, found, strict=True)]) >= 0.9


def test_a_galaxy_with_lines_and_no_continuum_is_judged(real):
    rng = np.random.default_rng(0)

    def lines_alone(s):
        sigma = changes.level(s) / 2
        flux = s.flux - 0.95 * median_filter(s.flux, 151) + rng.normal(0, sigma, len(s.flux))
        return s.model_copy(update={"flux": flux, "ivar": (s.ivar > 0) / sigma**2})

    found = real.assess(map(lines_alone, sdss("galaxy", 30, is_a_starburst)))
    assert np.median([each.snr for each in found]) < 0.5
    assert share(found, "normal") >= 0.85


@pytest.mark.parametrize("survey", ["SDSS", "DESI", None])
@pytest.mark.parametrize("redshift", [0.03, 0.9, None])
def test_blank_sky_raises_nothing(surveys, survey, redshift):
    assert alerts(surveys.assess(changed(sdss("sky"), survey=survey, redshift=redshift, spectral_class=None))) == []


def test_masking_the_cores_of_strong_lines_raises_no_alert_for_the_others(real):
    def without_cores(s):
        cores = (abs(rest(s)[:, None] - [5008.2, 6564.6, 6585.3]) < 4).any(axis=1)
        return s.model_copy(update={"ivar": s.ivar * ~cores})

    galaxies = sdss("galaxy", 100, is_a_starburst)
    whole, masked = real.assess(galaxies), real.assess(map(without_cores, galaxies))
    new = alerts(after for before, after in zip(whole, masked, strict=True) if before.verdict == "normal")
    assert len(new) <= 3
    assert [each.explanation.summary for each in new if each.explanation.features[0].line in ("Hβ", "Hγ")] == []
