"""Spectra from instruments that a model has no population for."""

import numpy as np
import pytest

from broker import Spectrum, planting, read_spectra
from tests.parts import shared
from tests.rig.changes import level, line, plus
from tests.rig.groups import changed
from tests.rig.real import coarse_on_fine_pixels, sdss, share, surveyed, unseen


def coarse(spectra, resolving_power):
    rng = np.random.default_rng(0)
    return [planting.through_instrument(s, rng, resolving_power=resolving_power) for s in spectra]


@pytest.mark.parametrize("survey", ["GAMA", "LAMOST"])
def test_a_survey_that_nothing_was_trained_on_is_judged_forgivingly(starter, survey):
    for spectra in (changed(surveyed(survey), survey=None), surveyed(survey)):
        found = starter.assess(spectra)
        assert share(found, "normal") >= 0.9
        assert share(found, "supernova") <= 0.025
    assert all({"forgiving", "unfamiliar_survey"} <= set(each.flags) for each in found)


def test_a_forgiving_judgement_still_sees_a_plain_novelty(starter):
    odd = [plus(s, 2 * level(s) * line(s.wavelength, 6150, 300)) for s in surveyed("GAMA")[::4]]
    assert share(starter.assess(odd), "novel") >= 0.7


def test_galaxies_beyond_the_training_range_are_judged(real):
    found = real.assess(sdss("distant_galaxy"))
    assert share(found, "normal") >= 0.92


def test_familiar_only_leaves_the_rest_out_of_scope(real, hosts):
    for spectra, words in ((surveyed("GAMA")[:20], "galaxies of GAMA"), (changed(hosts, redshift=0.9), "z = 0.9")):
        found = real.familiar_only.assess(spectra)
        assert {(each.verdict, each.p_value) for each in found} == {("out_of_scope", None)}
        assert all(words in each.reason for each in found)
    assert real.familiar_only.assess(hosts) == real.assess(hosts)


@pytest.mark.parametrize("name", ["lowres-R100.txt", "lowres-R350.txt", "gap-interpolated.txt", "negative-trough.txt"])
def test_the_ordinary_galaxies_of_bug_reports_are_normal(starter, name):
    (spectrum,) = read_spectra(shared("data/reports/0.2.0") / name, spectral_class="GALAXY")
    assert starter.assess([spectrum])[0].verdict == "normal"


def test_real_files_of_desi_and_lamost_get_verdicts(starter):
    found = starter.assess(read_spectra([shared("data/formats/desi"), shared("data/formats/lamost")]))
    assert [each.verdict == "out_of_scope" for each in found] == [each.spectral_class == "SKY" for each in found]
    assert len(found) == 8
    assert sum(each.verdict == "normal" for each in found) >= 3
    assert all(each.verdict == "normal" for each in found if each.redshift is not None and not each.redshift_warning)


@pytest.mark.parametrize("resolving_power", [100, 350])
def test_coarse_galaxies_are_normal(real, resolving_power):
    found = real.assess(coarse(unseen("galaxy", 100), resolving_power))
    assert share(found, "normal") >= 0.94
    assert share(found, "double_peaks") == 0


@pytest.mark.parametrize("declared", [{"survey": "NEW"}, {}, {"redshift": None}])
def test_a_coarse_spectrum_on_fine_pixels_is_normal(real, declared):
    rng = np.random.default_rng(0)
    spectra = [coarse_on_fine_pixels(s, rng) for s in unseen("galaxy", 60)]
    found = real.assess(changed(spectra, spectral_class="GALAXY", **declared))
    assert share(found, "normal") >= 0.85
    assert share(found, "supernova") + share(found, "double_peaks") <= 0.1


def test_20_pixels_and_a_sliver_are_set_aside_with_the_reason(starter, hosts):
    s = hosts[0]
    binned = ([np.mean(part) for part in np.array_split(values, 20)] for values in (s.wavelength, s.flux))
    sliver = s.model_copy(update={"ivar": s.ivar * (abs(s.wavelength - 5200) < 150)})
    found = starter.assess([Spectrum.from_arrays(*binned, redshift=s.redshift), sliver])
    assert [each.verdict for each in found] == ["out_of_scope", "out_of_scope"]
    assert found[0].reason.startswith("too coarse")
    assert found[1].reason.startswith("too little of the optical range")


def test_masked_ends_count_as_cut_off(starter, hosts):
    seen = [(s, (s.wavelength > 7000) & (s.wavelength < 8500)) for s in changed(hosts[:60], survey="another")]
    masked = [s.model_copy(update={"ivar": s.ivar * inside}) for s, inside in seen]
    columns = "wavelength", "flux", "ivar"
    cut = [s.model_copy(update={name: getattr(s, name)[inside] for name in columns}) for s, inside in seen]
    p_values = np.array([[each.p_value or 1 for each in starter.assess(spectra)] for spectra in (masked, cut)])
    assert abs(np.diff(np.log(p_values), axis=0)).max() < np.log(3)
