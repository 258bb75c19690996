import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker import BrokerError, Spectrum
from broker.model.recipe import Recipe
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.spectra.instruments import survey_name
from broker.spectra.preprocess import Preprocessing, preprocess
from broker.spectra.simulate import simulate
from tests.rig import changes
from tests.rig.changes import level, line, noise, plus, rest, times

(GALAXY,) = simulate(1, seed=77, redshift=0.06, snr=25)
(SUPERNOVA,) = simulate(1, seed=77, redshift=0.06, snr=25, novelties=1, kinds=["supernova"])


def with_line(spectrum, at=5400, height=15):
    return plus(spectrum, height * noise(spectrum) * line(rest(spectrum), at, 120))


def with_hit(spectrum):
    return plus(spectrum, 50 * noise(spectrum) * (np.arange(len(spectrum.flux)) == 1500))


def test_no_assessment_depends_on_its_batch(model):
    spectra = list(simulate(150, seed=5, novelties=8))
    declared = [{"redshift": None}, {"spectral_class": "STAR"}, {"spectral_class": "SKY"}, {"ivar": 0 * GALAXY.ivar}]
    spectra[3:3] = [GALAXY.model_copy(update=change) for change in declared]
    spectra += [change(GALAXY, np.random.default_rng(0)) for change in changes.FAULTS]
    together = model.assess(spectra)
    assert {each.verdict for each in together} >= {"normal", "novel", "rejected", "out_of_scope"}
    for other in ([model.assess([spectrum])[0] for spectrum in spectra], model.assess(spectra[::-1])[::-1]):
        assert [n for n, each in enumerate(together) if each != other[n]] == []
    assert model.assess([]) == []


def test_a_single_spectrum_gets_an_assessment_to_plot_whatever_its_verdict(model):
    for change, verdict, has_model in (
        ({}, "normal", True),
        ({"redshift": None}, "normal", True),
        ({"spectral_class": "SKY", "redshift": None}, "out_of_scope", False),
    ):
        found = model.assess(GALAXY.model_copy(update=change))
        preview = found.explanation.preview
        assert (found.verdict, bool(preview.model), len(preview.flux) > 500) == (verdict, has_model, True)
    assert preview.wavelength[0] == pytest.approx(GALAXY.wavelength[0], abs=5)


def test_the_verdict_follows_the_alert_rate(model):
    assessments = model.assess(simulate(400, seed=6), alert_rate=0.2)
    assert all((each.verdict != "normal") == (each.p_value <= 0.2) for each in assessments)
    assert 0.12 < np.mean([each.verdict == "novel" for each in assessments]) < 0.3
    assert len({each.p_value for each in assessments}) == 400
    with pytest.raises(BrokerError, match="from 0 to 1"):
        model.assess([GALAXY], alert_rate=5)


def test_a_new_line_is_named_in_both_frames_and_survives_in_the_preview(model):
    (found,) = model.assess([with_line(GALAXY)])
    feature, preview = found.explanation.features[0], found.explanation.preview
    assert (found.verdict, found.kind, feature.sign, feature.line) == ("novel", "misfit", "excess", None)
    assert feature.rest[0] < 5400 < feature.rest[1] < feature.rest[0] + 15
    assert feature.observed == pytest.approx(
        np.multiply(feature.rest, 1.06 * (1 + found.velocity_offset / 299_792)), abs=0.2
    )
    assert found.explanation.summary.startswith("Unexpected emission at 540")
    residual = np.array(preview.flux, float) - preview.model
    assert preview.wavelength[np.nanargmax(residual)] == pytest.approx(5400, abs=2)
    assert np.nanmax(residual) > 0.8 * 15 * noise(GALAXY) / level(GALAXY)
    assert np.nanmedian(abs(residual)) < 0.03
    assert (np.diff(preview.wavelength) > 0).all()


def test_the_preview_keeps_narrow_lines_far_from_any_feature(model):
    lined = SUPERNOVA
    for at in (4000, 4500, 5100, 5400, 5700, 7000, 7600):
        lined = with_line(lined, at, 30)
    preview = model.assess([lined])[0].explanation.preview
    wavelength, flux = np.array(preview.wavelength), np.array(preview.flux, float)
    for at in (4000, 4500, 5100, 5400, 5700, 7000, 7600):
        rise = np.nanmax(flux[abs(wavelength - at) < 6]) - np.nanmedian(flux[abs(wavelength - at) < 150])
        assert rise > 0.7 * 30 * noise(lined) / level(lined)


def test_a_known_line_is_named(model):
    broad = plus(GALAXY, 0.4 * level(GALAXY) * line(rest(GALAXY), 6564.6, 3000))
    assert model.assess([broad])[0].explanation.features[0].line == "Hα"


def test_an_alert_stays_under_30_kb_with_the_longest_names_and_metadata(model):
    names = dict.fromkeys(["spectrum_id", "object_id", "program", "exposure_id"], "\U0001f52d" * 256)
    (faint,) = simulate(1, seed=1, snr=2)
    for spectrum in (with_line(faint, height=60), SUPERNOVA):
        (found,) = model.assess([spectrum.model_copy(update=names | {"metadata": {"note": "x" * 7980}})])
        assert len(Alert.of(found).model_dump_json().encode()) < 30_000


@pytest.mark.parametrize(
    ("flag", "fault"),
    [
        ("spike", with_hit),
        ("sky_residual", lambda s: plus(s, 25 * noise(s) * line(s.wavelength, 7343, 70))),
        ("telluric_residual", lambda s: times(s, 1 - 0.4 * line(s.wavelength, 7635, 900))),
        ("arm_step", lambda s: times(s, np.where(s.wavelength > 6000, 1.4, 1))),
        ("dropout", lambda s: times(s, np.where(abs(s.wavelength - 5200) < 60, 0.5, 1))),
    ],
)
def test_a_fault_is_flagged_and_raises_no_alert_but_hides_none(model, flag, fault):
    faulty, both = model.assess([fault(GALAXY), fault(with_line(GALAXY))], alert_rate=0.002)
    assert (faulty.verdict, both.verdict) == ("normal", "novel")
    assert flag in faulty.flags
    assert flag in both.flags
    assert both.explanation.features[0].rest[0] == pytest.approx(5400, abs=10)


def test_a_supernova_with_a_cosmic_ray_alerts(model):
    (found,) = model.assess([with_hit(SUPERNOVA)])
    assert found.verdict == "novel"
    assert "spike" in found.flags


def test_the_rim_of_a_masked_fault_is_an_artefact(model):
    rim = with_hit(plus(GALAXY, 30 * noise(GALAXY) * line(rest(GALAXY), 5398, 200)))
    rim = rim.model_copy(update={"ivar": rim.ivar * (abs(rest(rim) - 5390) > 9)})
    (found,) = model.assess([rim])
    assert (found.verdict, found.explanation) == ("artefact", None)
    assert "masked fault" in found.reason


def test_an_unknown_class_is_out_of_scope_whatever_its_redshift(model):
    (found,) = model.assess([SUPERNOVA.model_copy(update={"spectral_class": "SKY", "redshift": 3.0})])
    assert (found.verdict, found.p_value) == ("out_of_scope", None)
    assert "SKY" in found.reason


def test_another_survey_is_judged_forgivingly_and_flagged(model):
    ordinary, odd = model.assess(s.model_copy(update={"survey": "LAMOST"}) for s in (GALAXY, SUPERNOVA))
    assert (ordinary.verdict, odd.verdict) == ("normal", "novel")
    assert (ordinary.population, ordinary.flags) == ("any-galaxy", ["forgiving", "unfamiliar_survey"])
    for survey in (None, "Simulated"):
        assert model.assess([SUPERNOVA.model_copy(update={"survey": survey})])[0].verdict == "novel"


def test_other_spellings_of_a_survey_are_the_same_survey():
    spellings = ["sdss-dr17", " eBOSS", "SDSS5", "desi_main", "Desire", None]
    assert list(map(survey_name, spellings)) == ["SDSS", "SDSS", "SDSS", "DESI", "DESIRE", ""]


def test_a_far_redshift_is_judged_forgivingly_and_flagged(model):
    far = model.assess(simulate(30, seed=8, redshift=0.6))
    assert all({"forgiving", "unfamiliar_redshift"} <= set(each.flags) for each in far)
    assert np.mean([each.verdict == "normal" for each in far]) >= 0.9


@given(st.integers(0, 2**32 - 1), st.integers(-300, 300), st.integers(-300, 300), st.sampled_from([0.001, 0.1, 1]))
def test_any_numbers_get_a_finite_assessment(model, seed, flux_power, ivar_power, share):
    rng = np.random.default_rng(seed)
    wild = rng.random((2, len(GALAXY.flux))) < share
    flux = np.where(wild[0], rng.standard_cauchy(wild.shape[1]) * 10.0**flux_power, GALAXY.flux)
    ivar = np.where(wild[1], rng.random(wild.shape[1]) * 10.0**ivar_power, GALAXY.ivar)
    (found,) = model.assess(
        [Spectrum(spectrum_id="x", wavelength=GALAXY.wavelength, flux=flux, ivar=ivar, redshift=0.1)], 1
    )
    assert found.reason or 0 < found.p_value <= 1
    json.dumps(found.model_dump(), allow_nan=False)
    if found.verdict == "novel":
        assert len(Alert.of(found).model_dump_json().encode()) < 30_000


def test_the_papers_method_alone_ranks_by_the_printed_equation_14_and_matches_float64():
    recipe = Recipe(components=6, rare_share=1, rare_score="printed", preprocessing=Preprocessing(mask_artefacts=False))
    model, spectra = train(simulate(400, seed=1), recipe), list(simulate(200, seed=2))
    found = sorted(zip(model.assess(spectra, 0.1), spectra, strict=True), key=lambda pair: pair[0].p_value)
    assert model.population().misfit is None
    assert (np.diff([each.fisher_score_normalized for each, _ in found]) <= 0).all()
    first, spectrum = found[0]
    assert (first.verdict, first.kind) == ("novel", "rare")
    assert "rare family" in first.explanation.summary
    assert first.explanation.features

    fisher, k = model.population().fisher, first.cluster
    x = preprocess([spectrum], recipe.preprocessing)[0].scale_to(model.population().template).flux[0].astype(float)
    z2, height = (x - fisher.means[k]) ** 2 / fisher.variances[k], fisher.variances[k] ** -0.5
    total = np.nansum(np.exp(-z2 / 2) * height / np.sqrt(2 * np.pi) * (z2 - 1) ** 2) / (2 * fisher.weights[k])
    assert first.fisher_score == pytest.approx(total * height.sum() / height[~np.isnan(x)].sum(), rel=1e-3)


def test_a_spectrum_that_is_masked_away_has_no_numbers_rather_than_nan():
    among_sky_lines = Recipe(preprocessing={"grid": {"first": 6900, "last": 7900}})
    model = train(simulate(100, redshift=0.06), among_sky_lines).familiar_only
    noises = np.random.default_rng(0).standard_normal((40, len(GALAXY.flux)))
    smooth = [np.convolve(each, np.hanning(7), "same") for each in noises]
    found = model.assess([plus(GALAXY, 30 * noise(GALAXY) * each) for each in smooth])
    gone = [each for each in found if each.reason == "nothing is left once its faults are masked"]
    assert {(each.verdict, each.p_value, each.embedding) for each in gone} == {("artefact", None, None)}
    assert all(each.p_value is None or 0 <= each.p_value <= 1 for each in found)
