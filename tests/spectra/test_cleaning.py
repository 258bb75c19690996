import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from broker import Spectrum, read_spectra
from broker.spectra.faults import Fault
from broker.spectra.instruments import Instrument
from broker.spectra.preprocess import Cleaner, Preprocessing, preprocess
from tests.parts import shared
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


def reported(name):
    (spectrum,) = read_spectra(shared(f"data/reports/0.2.0/{name}.txt"))
    return spectrum.model_copy(update={"redshift": 0.03})


def dropped(spectrum, flux):
    """Which pixels are masked with this flux, but not with the spectrum's own. None without a `dropout`."""
    own, changed = (
        Cleaner(Preprocessing())(spectrum.model_copy(update={"flux": each})) for each in (spectrum.flux, flux)
    )
    return (changed.pixels[2] == 0) & (own.pixels[2] > 0) if changed.faults & Fault.DROPOUT else None


@pytest.mark.parametrize(
    ("name", "pixels"), [("gap-interpolated", np.r_[1663:1692, 2697:2719]), ("negative-trough", np.r_[1568:1600])]
)
def test_the_reported_traces_of_reduction_are_masked(name, pixels):
    found = Cleaner(Preprocessing())(reported(name))
    assert found.faults & Fault.DROPOUT
    assert not found.pixels[2][pixels].any()
    assert np.mean(found.pixels[2] == 0) < 0.03


FILLS = {
    "a line": np.interp,
    "a rounded line": lambda *given: np.interp(*given).round(2),
    "a spline": lambda at, wavelength, flux: CubicSpline(wavelength, flux)(at),
    "the median": lambda _, __, flux: np.median(flux),
    "zero": lambda *_: 0,
}


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("gap", [slice(900, 925), slice(2000, 2300), slice(300, 1900)])
def test_a_filled_stretch_is_masked(fill, gap):
    galaxy = reported("galaxy")
    flux = galaxy.flux.copy()
    flux[gap] = FILLS[fill](galaxy.wavelength[gap], np.delete(galaxy.wavelength, gap), np.delete(flux, gap))
    masked = dropped(galaxy, flux)
    assert masked[gap].mean() > 0.95
    assert np.delete(masked, gap).sum() < 15


@pytest.mark.parametrize("step", [0.8, 1, 2])
def test_a_long_fill_is_masked_after_resampling_has_quietened_the_noise(step):
    galaxy, wavelength = reported("galaxy"), np.arange(3850, 9100, step)
    flux, ivar = (np.interp(wavelength, galaxy.wavelength, each) for each in (galaxy.flux, galaxy.ivar))
    kept = abs(galaxy.wavelength - 5300) > 100
    filled = np.interp(wavelength, galaxy.wavelength[kept], galaxy.flux[kept])
    masked = dropped(galaxy.model_copy(update={"wavelength": wavelength, "flux": flux, "ivar": ivar}), filled)
    assert masked[abs(wavelength - 5300) < 100].mean() > 0.95
    assert masked[abs(wavelength - 5300) > 110].sum() < 15


@pytest.mark.parametrize("pixels", [1, 2, 3, 5, 12, 40])
def test_a_spectrum_that_is_smooth_all_over_is_kept(pixels):
    galaxy = reported("galaxy")
    places = np.arange(len(galaxy.flux))
    assert dropped(galaxy, gaussian_filter1d(galaxy.flux, pixels)) is None
    assert dropped(galaxy, uniform_filter1d(galaxy.flux, pixels)) is None
    assert dropped(galaxy, np.interp(places, places[::pixels], galaxy.flux[::pixels])) is None


@pytest.mark.parametrize("km_s", [200, 600, 3000])
@pytest.mark.parametrize("depth", [1.5, 4])
def test_a_trough_far_below_zero_is_masked_with_its_flanks(km_s, depth):
    galaxy = reported("galaxy")
    trough = depth * line(galaxy.wavelength, 6100, km_s)
    masked = dropped(galaxy, galaxy.flux - np.median(galaxy.flux) * trough)
    assert masked[trough > 0.15].all()
    assert masked[trough < 0.001].sum() < 30


@pytest.mark.parametrize("sky_error", [0, 1.5])
def test_flux_that_scatters_about_zero_is_kept(sky_error):
    galaxy = reported("galaxy")
    sigma, trough = galaxy.ivar.clip(1e-3) ** -0.5, abs(galaxy.wavelength - 5000) < 200
    empty = sigma * (np.random.default_rng(0).normal(size=len(sigma)) - sky_error)
    assert dropped(galaxy, np.where(trough, empty, galaxy.flux)) is None
    assert dropped(galaxy, empty + galaxy.flux / 20) is None
