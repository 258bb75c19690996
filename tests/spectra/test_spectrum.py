import pickle

import astropy.units as u
import numpy as np
import pytest
import specutils
from astropy.nddata import InverseVariance, StdDevUncertainty, UnknownUncertainty, VarianceUncertainty
from astropy.utils.masked import Masked
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from specutils.utils.wcs_utils import vac_to_air

from broker import Spectrum
from broker.spectra.noise import estimate_ivar, recognise_errors
from broker.spectra.units import air_to_vacuum, to_angstrom

WAVELENGTH = np.linspace(4000, 9000, 3000)
SIGMA = np.linspace(0.05, 0.2, 3000)
FLUX = 3 + SIGMA * np.random.default_rng(0).standard_normal(3000)
F_LAMBDA = u.Unit("1e-17 erg / (s cm2 AA)")


def test_equality_looks_at_every_pixel_and_field():
    spectrum = Spectrum(spectrum_id="a", wavelength=[1, 2], flux=[np.nan, 2], ivar=[1, 1], redshift=np.nan)
    assert spectrum == pickle.loads(pickle.dumps(spectrum))
    assert spectrum != spectrum.model_copy(update={"flux": np.array([np.nan, 3])})
    assert spectrum != spectrum.model_copy(update={"redshift": 0})
    assert spectrum != "a"


def test_the_constructor_never_drops_a_unit_or_a_mask():
    flux = np.ma.array([1, 2], mask=[True, False])
    spectrum = Spectrum(spectrum_id="a", wavelength=[400, 500] * u.nm, flux=flux, ivar=[1, 1])
    assert spectrum.wavelength.tolist() == [4000, 5000]
    assert_allclose(spectrum.flux, [np.nan, 2])
    with pytest.raises(ValueError, match="from_arrays"):
        Spectrum(spectrum_id="a", wavelength=[1], flux=[1] * u.mJy, ivar=[1])


@pytest.mark.parametrize("errors", [{"sigma": SIGMA}, {"variance": SIGMA**2}, {"ivar": SIGMA**-2}])
def test_every_kind_of_error_gives_the_same_ivar(errors):
    spectrum = Spectrum.from_arrays(WAVELENGTH, FLUX, **errors)
    assert_allclose(spectrum.ivar, SIGMA**-2)
    assert not spectrum.noise_estimated


def test_errors_that_are_no_errors_and_masked_pixels_get_no_weight():
    flux = Masked([1, 1, 1, 1, 1, 1, 1] * F_LAMBDA, mask=[0, 0, 0, 0, 1, 0, 0])
    sigma = [0, -1, np.nan, np.inf, 1, 1, 0.5]
    spectrum = Spectrum.from_arrays(WAVELENGTH[:7], flux, sigma=sigma, mask=[0, 0, 0, 0, 0, 1, 0])
    assert spectrum.ivar.tolist() == [0, 0, 0, 0, 0, 0, 4]


def test_flux_per_frequency_keeps_its_shape_and_its_signal_to_noise():
    frequency = (WAVELENGTH * u.AA).to(u.THz, u.spectral())
    flux, sigma = ((values * F_LAMBDA).to(u.mJy, u.spectral_density(frequency)) for values in (FLUX, SIGMA))
    spectrum = Spectrum.from_arrays(frequency, flux, sigma=sigma.to(u.uJy))
    assert_allclose(spectrum.wavelength, WAVELENGTH)
    assert_allclose(spectrum.flux / spectrum.flux[0], FLUX / FLUX[0])
    assert_allclose(spectrum.flux * spectrum.ivar**0.5, FLUX / SIGMA)


def test_the_default_identifier_follows_the_pixels():
    first, same, other = (Spectrum.from_arrays(WAVELENGTH, flux, sigma=1).spectrum_id for flux in (FLUX, FLUX, -FLUX))
    assert first == same != other


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sigma": SIGMA, "ivar": SIGMA}, "not sigma and ivar"),
        ({"sigma": SIGMA[:5]}, "sigma has 5 pixels, but wavelength has 3,000"),
        ({"sigma": [SIGMA, SIGMA]}, "sigma: must have one dimension"),
        ({"wavelength_unit": "kg"}, "'kg' is not a unit of wavelength"),
        ({"flux_unit": "mag"}, "give --flux-unit ABmag"),
    ],
)
def test_faulty_arrays_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Spectrum.from_arrays(WAVELENGTH, FLUX, **arguments)


@pytest.mark.parametrize(
    "uncertainty", [StdDevUncertainty(SIGMA), VarianceUncertainty(SIGMA**2), InverseVariance(SIGMA**-2)]
)
def test_from_specutils(uncertainty):
    masked = np.arange(len(FLUX)) == 7
    theirs = specutils.Spectrum(
        spectral_axis=WAVELENGTH / 1e4 * u.um, flux=FLUX * F_LAMBDA, uncertainty=uncertainty, mask=masked, redshift=0.1
    )
    ours = Spectrum.from_specutils(theirs, spectrum_id="mine")
    assert (ours.spectrum_id, ours.redshift) == ("mine", pytest.approx(0.1))
    assert_allclose(ours.wavelength, WAVELENGTH)
    assert_allclose(ours.ivar, ~masked * SIGMA**-2)


def test_what_specutils_does_not_know_is_not_invented():
    theirs = specutils.Spectrum(spectral_axis=WAVELENGTH * u.AA, flux=FLUX * F_LAMBDA)
    assert Spectrum.from_specutils(theirs).redshift is None
    assert Spectrum.from_specutils(theirs).noise_estimated
    assert Spectrum.from_specutils(theirs, redshift=0).redshift == 0
    theirs.uncertainty = UnknownUncertainty(SIGMA)
    with pytest.raises(ValueError, match="StdDevUncertainty"):
        Spectrum.from_specutils(theirs)


@given(st.floats(2100, 25_000))
def test_air_to_vacuum_undoes_specutils(vacuum):
    air = vac_to_air([vacuum] * u.AA, method="Morton2000").value
    assert_allclose(air_to_vacuum(air), vacuum, atol=1e-4)


@pytest.mark.parametrize(
    ("value", "unit"), [(5000, "A"), (5000, "Angstroms"), (500, "NM"), (0.5, "µm"), (5e-7, "m"), (3.69897, "log10")]
)
def test_spellings_of_wavelength_units(value, unit):
    assert_allclose(to_angstrom(np.array([value, 0.0]), unit), [5000, 0], rtol=1e-6)


@given(st.integers(-20, 6), st.integers(0, 100))
def test_estimated_noise_follows_the_truth_at_any_scale_and_in_any_order(exponent, seed):
    order, scale = np.random.default_rng(seed).permutation(len(FLUX)), 10.0**exponent
    with_line = FLUX + 50 * np.exp(-0.5 * ((WAVELENGTH - 6000) / 4) ** 2)
    ratio = estimate_ivar(WAVELENGTH[order], scale * with_line[order]) ** -0.5 / (scale * SIGMA[order])
    assert np.median(ratio) == pytest.approx(1, abs=0.1)
    assert 0.6 < ratio.min() < ratio.max() < 1.5


@pytest.mark.parametrize(("kind", "power"), [("sigma", 1), ("variance", 2), ("ivar", -2)])
@pytest.mark.parametrize("scale", [1e-17, 1, 1e4])
def test_unnamed_errors_are_told_by_the_scatter(kind, power, scale):
    assert recognise_errors(WAVELENGTH, scale * FLUX, (scale * SIGMA) ** power) == kind
