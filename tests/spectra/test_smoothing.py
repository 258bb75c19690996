"""Spectra that come without errors, and were smoothed or oversampled first."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from broker import Spectrum, read_spectra
from broker.model.store.registry import load_model
from broker.spectra.noise import estimate_ivar
from tests.parts import shared
from tests.rig.files import write_text


def finer(wavelength, factor):
    return np.interp(np.arange(0, len(wavelength) - 1, 1 / factor), np.arange(len(wavelength)), wavelength)


WAYS = {
    "plain": lambda wavelength, flux: (wavelength, flux),
    "boxcar of 3": lambda wavelength, flux: (wavelength, uniform_filter1d(flux, 3)),
    "boxcar of 7": lambda wavelength, flux: (wavelength, uniform_filter1d(flux, 7)),
    "Gaussian of 1": lambda wavelength, flux: (wavelength, gaussian_filter1d(flux, 1)),
    "Gaussian of 3": lambda wavelength, flux: (wavelength, gaussian_filter1d(flux, 3)),
    "linear, twice": lambda wavelength, flux: (new := finer(wavelength, 2), np.interp(new, wavelength, flux)),
    "cubic, four times": lambda wavelength, flux: (new := finer(wavelength, 4), CubicSpline(wavelength, flux)(new)),
}


@given(st.sampled_from(list(WAYS)), st.integers(-20, 6), st.integers(0, 100))
def test_the_estimate_gives_a_sum_of_pixels_its_true_noise(way, exponent, seed):
    flux = 10.0**exponent * (20 + np.random.default_rng(seed).standard_normal(4000))
    ivar = estimate_ivar(*WAYS[way](np.linspace(4000, 9000, 4000), flux))
    assert 0.7 < np.sqrt(4000 / ivar.sum()) / 10.0**exponent < 1.6


@pytest.fixture(scope="module")
def galaxies():
    return list(read_spectra(shared("data/sdss/galaxies")))[::12]


def alerted(model, galaxies, way, line=0):
    def remade(galaxy):
        good = galaxy.ivar > 0
        wavelength, flux = galaxy.wavelength[good], galaxy.flux[good]
        profile = np.exp(-0.5 * ((wavelength / (1 + galaxy.redshift) - 5300) / 3) ** 2)
        flux = flux + line * np.median(galaxy.ivar) ** -0.5 * profile
        return Spectrum.from_arrays(*WAYS[way](wavelength, flux), redshift=galaxy.redshift, survey="SDSS")

    return np.mean([each.verdict == "novel" for each in model.assess(list(map(remade, galaxies)))])


@pytest.mark.parametrize("way", ["boxcar of 7", "Gaussian of 3", "cubic, four times"])
def test_smoothing_is_no_novelty_and_hides_no_strong_line(sdss_registry, galaxies, way):
    model = load_model(sdss_registry)
    assert alerted(model, galaxies, way) <= 0.06
    assert alerted(model, galaxies[::3], way, line=15) >= 0.85


def test_a_redshift_from_an_option_finds_the_lines_too(tmp_path, galaxies):
    galaxy = max(galaxies, key=lambda each: each.flux.max() / np.median(each.flux))
    pixels = WAYS["boxcar of 7"](galaxy.wavelength, galaxy.flux)
    [read] = read_spectra(write_text(tmp_path / "a.csv", "wave,flux", *pixels), redshift=galaxy.redshift)
    assert np.array_equal(read.ivar, Spectrum.from_arrays(*pixels, redshift=galaxy.redshift).ivar)
    assert (read.ivar < Spectrum.from_arrays(*pixels).ivar * 0.9).any()
