import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from broker import read_spectra
from broker.detect.archetypes.finder import Finder
from broker.spectra.classes import CLASSES, GALAXY, QSO, STAR
from broker.spectra.lines import LIGHT_KM_S
from broker.spectra.native import native_pixels
from broker.spectra.noise import estimate_ivar
from broker.spectra.simulate import WAVELENGTH, simulate
from tests.parts import shared

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ONES = np.ones_like(WAVELENGTH)


def find(*pixels, redshift=None, **options):
    return Finder(*pixels, **options).find(redshift)


def km_s_off(candidate, redshift):
    return abs(candidate.redshift - redshift) / (1 + redshift) * LIGHT_KM_S


def line(centre, km_s):
    return np.exp(-0.5 * (np.log(WAVELENGTH / centre) * LIGHT_KM_S / km_s) ** 2)


def noise(seed):
    return np.random.default_rng(seed).normal(size=len(WAVELENGTH))


def real(folder, groups, every=1):
    with (shared(f"data/{folder}") / "catalog.csv").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["group"] in groups][::every]
    return [(row, *read_spectra(shared(f"data/{folder}") / row["file"])) for row in rows]


@pytest.mark.parametrize(("spectral_class", "km_s"), [(GALAXY, 200), (QSO, 2000), (STAR, 100)])
def test_simulated_objects_get_their_class_and_redshift(spectral_class, km_s):
    for spectrum in simulate(15, seed=7, spectral_class=spectral_class, snr=15):
        candidates = find(*native_pixels(spectrum), resolving_power=2000)
        assert candidates[0].spectral_class == spectral_class
        assert km_s_off(candidates[0], spectrum.redshift) < km_s
        assert candidates[0].probability > 0.5
        assert {each.spectral_class for each in candidates} == set(CLASSES)


@pytest.mark.parametrize("power", [100, 350])
def test_real_galaxies_are_found_through_a_coarse_uncalibrated_instrument_with_cosmic_rays(power):
    rng, right = np.random.default_rng(0), []
    for _, spectrum in real("sdss", ["galaxy"], every=90):
        grid = np.arange(3900, 8900, 2000 / power)
        flux = np.interp(grid, spectrum.wavelength, gaussian_filter1d(spectrum.flux, 1844 / power))
        flux = flux / np.median(flux) * np.exp(-(((grid - 6500) / 2500) ** 2)) + rng.normal(0, 0.01, len(grid))
        flux[rng.integers(len(grid))] += 1
        best = find(grid, flux, estimate_ivar(grid, flux), resolving_power=1.5 * power, calibrated=False)[0]
        right.append(best.spectral_class == GALAXY and km_s_off(best, spectrum.redshift) < 900)
    assert np.mean(right) >= 0.8


def test_real_odd_stars_are_named():
    stars = real("stars", ["white_dwarf", "carbon_star"])
    named = [find(*native_pixels(star), resolving_power=2000)[0].type == row["group"] for row, star in stars]
    assert np.mean(named) >= 0.8


def test_a_distant_galaxy_is_found_by_its_lines_alone():
    lines = sum(height * line(1.85 * rest, 90) for rest, height in ((3728.5, 5), (4862.7, 2), (4960.3, 1), (5008.2, 3)))
    best = find(WAVELENGTH, noise(0) + 0.2 + lines, ONES, resolving_power=2000)[0]
    assert best.spectral_class == GALAXY
    assert km_s_off(best, 0.85) < 100


@pytest.mark.parametrize("light", [0, 20 * (WAVELENGTH / 6000) ** -1, 10 + 30 * line(5300, 150)])
def test_noise_a_bare_continuum_and_a_lone_line_are_not_believed(light):
    for seed in range(5):
        assert find(WAVELENGTH, light + noise(seed), ONES, resolving_power=2000)[0].probability < 0.5


def test_a_given_redshift_ranks_only_the_classes_that_can_be_there():
    pixels = native_pixels(*simulate(1, redshift=0.1, snr=20))
    right, wrong, far, beyond = (find(*pixels, resolving_power=2000, redshift=z) for z in (0.1, 0.14, 3, 9))
    assert [(each.spectral_class, each.redshift) for each in right] == [(GALAXY, 0.1), (QSO, 0.1)]
    assert right[0].probability > 0.9
    assert wrong[0].probability < 0.1
    assert right[0].share > 0.5 > wrong[0].share
    assert [each.spectral_class for each in far] == [QSO]
    assert beyond == []


@given(
    seed=st.integers(0, 1000),
    pixels=st.sampled_from([0, 1, 12, 31, 60, 400, 5000]),
    first=st.floats(1000, 11_000),
    span=st.floats(50, 20_000),
    level=st.sampled_from([-50, 0, 1, 1e4, 1e8]),
    scatter=st.sampled_from([0, 1, 1e4]),
    masked=st.sampled_from([0, 0.5, 0.99, 1]),
    decades=st.sampled_from([0, 1, 8]),
    power=st.floats(70, 5000),
    redshift=st.none() | st.floats(-0.01, 6),
)
def test_any_pixels_give_sound_candidates_or_none(
    seed, pixels, first, span, level, scatter, masked, decades, power, redshift
):
    rng = np.random.default_rng(seed)
    ivar = 10 ** rng.uniform(-decades, decades, pixels) * (rng.random(pixels) >= masked)
    columns = np.float32([np.linspace(first, first + span, pixels), rng.normal(level, scatter, pixels), ivar])
    candidates = find(*columns, resolving_power=power, redshift=redshift)
    chances = [each.probability for each in candidates]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) < 1.0001
    for each in candidates:
        assert np.isfinite(each[2:]).all()
        assert min(each.redshift_error, each.gain, each.share, each.probability, 1 - each.share) >= 0
        assert bool(each.type) == (each.spectral_class == STAR)


@given(seed=st.integers(0, 1000), spectral_class=st.sampled_from(CLASSES), unit=st.floats(1e-3, 1e3))
def test_the_unit_of_flux_changes_nothing(seed, spectral_class, unit):
    wavelength, flux, ivar = native_pixels(*simulate(1, seed, spectral_class=spectral_class))
    one, other = (find(wavelength, flux * each, ivar / each**2, resolving_power=2000)[0] for each in (1, unit))
    assert other[2:] == pytest.approx(one[2:], rel=0.01, abs=1e-5)


def test_a_few_pixels_that_claim_no_noise_do_not_hide_the_rest():
    wavelength, flux, ivar = native_pixels(*simulate(1, redshift=0.1, snr=20))
    ivar[1000:1005] = 1e8
    assert km_s_off(find(wavelength, flux, ivar, resolving_power=2000)[0], 0.1) < 200
