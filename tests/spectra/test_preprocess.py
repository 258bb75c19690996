import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker import Spectrum, read_spectra
from broker.spectra.grid import Grid
from broker.spectra.preprocess import Preprocessing, preprocess
from broker.spectra.resample import resample
from broker.support.errors import Cause
from tests.parts import shared

PLAIN = Preprocessing(mask_artefacts=False)
REST = Grid().wavelength(np.arange(Grid().size))
SDSS = 10 ** np.arange(3.55, 3.97, 1e-4)


def spectrum(wavelength=SDSS, flux=1.0, ivar=100.0, redshift=0.05):
    ones = np.ones_like(wavelength)
    return Spectrum(spectrum_id="x", wavelength=wavelength, flux=flux * ones, ivar=ivar * ones, redshift=redshift)


@given(st.integers(0, 2**32 - 1), st.floats(0.1, 6), st.floats(3000, 4500), st.floats(0, 0.3))
def test_resampling_is_a_plain_float64_average_over_overlaps(seed, step, first, bad):
    rng = np.random.default_rng(seed)
    wavelength = (first + step * np.cumsum(rng.uniform(0.7, 1.3, 400))).astype(np.float32)
    flux, ivar = rng.uniform(0.5, 2, (2, 400)).astype(np.float32)
    ivar *= rng.random(400) >= bad
    edges = np.geomspace(wavelength[0] - 9 * step, wavelength[-1] + 9 * step, 301).astype(np.float32).astype(float)
    new_flux, new_ivar = np.empty((2, 300), np.float32)
    coverage = resample(wavelength, flux, ivar, edges, 1.0, new_flux, new_ivar)

    middles = (wavelength[1:] + wavelength[:-1]) / 2
    old = np.r_[2 * wavelength[0] - middles[0], middles, 2 * wavelength[-1] - middles[-1]].astype(float)
    overlap = (np.minimum(edges[1:, None], old[1:]) - np.maximum(edges[:-1, None], old[:-1])).clip(0) * (ivar > 0)
    share = overlap.sum(axis=1) / np.diff(edges)
    overlap, width = overlap[share > 0.501], overlap[share > 0.501].sum(axis=1)
    variance = overlap @ (np.diff(old) / np.where(ivar > 0, ivar, 1))
    np.testing.assert_allclose(new_flux[share > 0.501], overlap @ flux / width, rtol=1e-4)
    np.testing.assert_allclose(new_ivar[share > 0.501], width**2 / variance, rtol=1e-4)
    assert not new_ivar[share < 0.499].any()
    assert coverage == np.mean(new_ivar > 0)


def test_real_spectra_get_the_papers_preprocessing():
    files = sorted(shared("data/sdss/galaxies").iterdir())[::100]
    spectra = [next(read_spectra(file)) for file in files]
    batch, refused = preprocess(spectra, PLAIN)
    assert not refused
    assert batch.flux.shape == (len(files), 3349)
    for s, flux, mask in zip(spectra, batch.flux, batch.mask, strict=True):
        rest = s.wavelength / (1 + s.redshift)
        whole = np.interp(REST, rest, s.ivar > 0, left=0, right=0) == 1
        expected = np.interp(REST, rest, s.flux)
        assert mask[whole].all()
        assert np.nanmedian(flux) == pytest.approx(1, abs=1e-3)
        np.testing.assert_allclose(flux[whole], expected[whole] / np.median(expected[whole]), rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("step", [0.3, 0.8, 2.5])
def test_sums_over_pixels_have_the_variance_that_ivar_claims_at_any_sampling(step):
    rng, wavelength = np.random.default_rng(0), np.arange(3600, 9000, step)
    spectra = [spectrum(wavelength, 1 + 0.1 * rng.normal(size=len(wavelength))) for _ in range(40)]
    batch, _ = preprocess(spectra, PLAIN)
    flux, ivar = (array[:, :3300].reshape(40, -1, 50) for array in (batch.flux, batch.ivar))
    pulls = ((flux - flux.mean(axis=(1, 2), keepdims=True)) * ivar).sum(axis=2) / np.sqrt(ivar.sum(axis=2))
    assert pulls.std() == pytest.approx(1, abs=0.06)


def test_missing_rows_are_a_gap_and_not_a_wide_pixel():
    batch, _ = preprocess([spectrum(SDSS[(SDSS < 6000) | (SDSS > 6300)], redshift=0)], PLAIN)
    assert not batch.mask[0, (REST > 6001) & (REST < 6299)].any()
    assert batch.mask[0, (REST < 5990) | (REST > 6310)].all()
    assert np.isnan(batch.flux[~batch.mask]).all()


@pytest.mark.parametrize(("flux", "ivar"), [(1e30, 100), (1, 1e-30), (1, 1e30)])
def test_one_fill_value_does_not_spoil_other_pixels(flux, ivar):
    s = spectrum(flux=1 + SDSS / 9000)
    clean = preprocess([s], PLAIN)[0]
    s.flux[1000], s.ivar[1000] = flux, ivar
    batch, refused = preprocess([s], PLAIN)
    assert not refused
    np.testing.assert_allclose(batch.flux[0, 1000:], clean.flux[0, 1000:], rtol=1e-3)
    np.testing.assert_allclose(batch.ivar[0, 1000:], clean.ivar[0, 1000:], rtol=1e-2)


def test_a_partial_spectrum_is_scaled_as_the_whole_would_be():
    whole = spectrum(flux=SDSS**2, ivar=1e-10)
    partial = spectrum(flux=SDSS**2, ivar=1e-10 * (SDSS < 6200))
    batch, _ = preprocess([whole, partial], PLAIN)
    assert batch.flux[1, 0] > 1.2 * batch.flux[0, 0]
    batch.scale_to(batch.flux[0].copy())
    np.testing.assert_allclose(batch.flux[1, :1500], batch.flux[0, :1500], rtol=1e-3)


def test_refusals_keep_their_place_and_name_their_cause():
    spectra = [spectrum(redshift=1.2), spectrum(), spectrum(ivar=0), spectrum(SDSS / 10), spectrum(redshift=None)]
    batch, refused = preprocess(spectra, PLAIN)
    assert len(batch) == 1
    causes = {0: Cause.LOW_COVERAGE, 2: Cause.NO_GOOD_PIXELS, 3: Cause.BAD_WAVELENGTH, 4: Cause.BAD_REDSHIFT}
    assert {position: rejection.cause for position, rejection in refused.items()} == causes
    assert "50% is needed" in str(refused[0])
