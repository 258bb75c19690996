import numpy as np
import pytest

from broker import Spectrum
from broker.spectra.faults import Fault
from broker.spectra.instruments import Instrument
from broker.spectra.preprocess import Preprocessing, preprocess
from tests.rig.changes import line

SAMPLING = {"SDSS": 10 ** np.arange(3.56, 3.96, 1e-4), "DESI": np.arange(3600, 9824, 0.8)}


def cleaned(added, survey="SDSS", settings=None, seed=0, sampling=None):
    """A flat spectrum of S/N 20, plus a function of wavelength in units of its noise."""
    wavelength = SAMPLING[sampling or survey]
    flux = 20 + np.random.default_rng(seed).normal(size=len(wavelength)) + added(wavelength)
    given = Spectrum(spectrum_id="x", wavelength=wavelength, flux=flux, ivar=flux**0, redshift=0, survey=survey)
    return preprocess([given], settings or Preprocessing())[0]


def hit(*heights):
    def added(wavelength):
        flux, start = np.zeros_like(wavelength), np.searchsorted(wavelength, 5100)
        flux[start : start + len(heights)] = heights
        return flux

    return added


@pytest.mark.parametrize("survey", SAMPLING)
@pytest.mark.parametrize("heights", [(15,), (-15,), (40, 25), (30, 50, 35), (-15,) * 7])
def test_a_hit_without_wings_is_masked(survey, heights):
    batch = cleaned(hit(*heights), survey)
    assert batch.faults[0] == Fault.SPIKE
    assert np.nanmax(abs(batch.flux - 1)) < 0.25


@pytest.mark.parametrize(("survey", "km_s"), [("SDSS", 62), ("DESI", 48)])
@pytest.mark.parametrize("height", [12, 100, 3000])
def test_an_unresolved_line_is_kept_wherever_it_falls_on_the_pixels(survey, km_s, height):
    def peak(seed):
        return np.nanmax(cleaned(lambda at: height * line(at, 5100 + 0.13 * seed, km_s), survey, seed=seed).flux)

    assert np.mean([peak(seed) > 1 + 0.4 * height / 20 for seed in range(50)]) >= 0.92


def test_noise_alone_is_rarely_flagged():
    assert np.mean([cleaned(np.zeros_like, seed=seed).faults[0] != 0 for seed in range(100)]) <= 0.05


def test_a_bright_sky_line_is_always_masked_but_flagged_only_for_a_residual():
    quiet, loud = cleaned(np.zeros_like), cleaned(lambda wavelength: 40 * line(wavelength, 5578.9, 70))
    assert not quiet.mask[0, round(float(Preprocessing().grid.pixel(5578.9)))]
    assert (quiet.faults[0], loud.faults[0]) == (0, Fault.SKY_RESIDUAL)
    assert np.nanmax(loud.flux) < 1.25


def test_errors_that_are_far_too_small_are_widened():
    batch = cleaned(lambda wavelength: 4 * np.random.default_rng(1).normal(size=len(wavelength)))
    assert batch.faults[0] & Fault.EXCESS_NOISE
    assert batch.snr[0] == pytest.approx(20 / np.hypot(4, 1), rel=0.2)


def test_a_recipe_can_describe_another_instrument():
    blurred = Preprocessing(instruments={"prism": Instrument(resolving_power=((5000, 600),))})

    def sharp(wavelength):
        return 200 * line(wavelength, 5100, 40)

    assert np.nanmax(cleaned(sharp, "DESI", blurred).flux) > 5
    assert cleaned(hit(60, 90, 60), "Prism", blurred, sampling="SDSS").faults[0] & Fault.SPIKE
    assert not cleaned(np.zeros_like, "prism", blurred, sampling="SDSS").faults[0]
    assert set(blurred.instruments) == {"SDSS", "DESI", "LAMOST", "PRISM"}
