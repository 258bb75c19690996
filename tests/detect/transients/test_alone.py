"""Typing whole spectra, on real objects that the shipped networks never learnt from."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import median_filter

from broker.detect.transients.alone import closest_example, identify_transient
from broker.detect.transients.outline import BINS, WAVELENGTHS, _median_of_five, binned
from tests.parts import ROOT, shared


def pixels_of(wavelength, flux):
    return wavelength.astype(np.float32), np.nan_to_num(flux).astype(np.float32), np.isfinite(flux).astype(np.float32)


def catalogue(folder):
    with shared(f"data/{folder}/catalog.csv").open() as file:
        rows = list(csv.DictReader(file))
    return rows, np.cumsum([int(row["pixels"]) for row in rows])[:-1]


@pytest.fixture(scope="module")
def transients():
    """One spectrum of each object, by its name."""
    rows, ends = catalogue("transients")
    fluxes = np.split(np.load(shared("data/transients/flux.npz"))["flux"], ends)
    held_out = (ROOT / "models/held_out.txt").read_text().split()
    return {
        row["object"]: (row, pixels_of(float(row["first"]) + float(row["step"]) * np.arange(len(flux)), flux))
        for row, flux in zip(rows[::-1], fluxes[::-1], strict=True)
        if row["part"] == "learn" and (row["object"] in held_out or row["type"] == "TDE")
    }


@pytest.fixture(scope="module")
def supernovae(transients):
    return [(row, pixels) for row, pixels in transients.values() if row["type"] != "TDE"]


@pytest.mark.parametrize("placed", [True, False])
def test_supernovae_are_recognised_and_typed(supernovae, placed):
    found = [(row, identify_transient(*pixels, float(row["z"]) if placed else None)) for row, pixels in supernovae]
    assert np.mean([each.probability > 0.5 and each.p_value < 0.02 for _, each in found]) > 0.85
    assert np.mean([each.type == row["type"] for row, each in found]) > 0.8
    assert np.mean([each.confidence >= 0.9 for _, each in found]) > 0.6
    assert all(each.confidence <= each.probability and (each.phase is None) == (each.type != "Ia") for _, each in found)


def test_the_redshift_is_found_within_its_error(supernovae):
    found = [(identify_transient(*pixels), float(row["z"])) for row, pixels in supernovae]
    misses, errors = np.array([(abs(each.redshift - z), each.redshift_error) for each, z in found]).T
    assert np.median(misses) < 0.006
    assert 0.5 < np.mean(misses < errors) < 0.9


def test_a_supernova_is_none_at_a_wrong_redshift(supernovae):
    found = [identify_transient(*pixels, float(row["z"]) + 0.15) for row, pixels in supernovae]
    assert np.mean([each.probability > 0.5 for each in found]) < 0.1


def test_real_disruptions_are_named_from_physics_alone(transients):
    found = [
        identify_transient(*pixels, float(row["z"])) for row, pixels in transients.values() if row["type"] == "TDE"
    ]
    assert (
        np.mean([each.probability > 0.5 and (each.name, each.type) == ("tidal_disruption", None) for each in found])
        > 0.5
    )


def test_ordinary_spectra_of_unseen_surveys_are_no_transients():
    rows, ends = catalogue("surveys")
    arrays = np.load(shared("data/surveys/pixels.npz"))
    spectra = zip(rows, np.split(arrays["steps"], ends), np.split(arrays["flux"], ends), strict=True)
    unseen = [
        pixels_of(steps.cumsum() / 100, flux) for row, steps, flux in spectra if row["survey"] in ("GAMA", "LAMOST")
    ]
    assert np.mean([identify_transient(*pixels).probability > 0.5 for pixels in unseen]) <= 0.03


def test_the_example_is_another_object_of_the_type_and_follows_the_spectrum(supernovae):
    correlations = []
    for row, (wavelength, flux, ivar) in supernovae:
        found = identify_transient(wavelength, flux, ivar, float(row["z"]))
        example = closest_example(wavelength, flux, ivar, found)
        assert example.type == (found.type or "TDE")
        assert example.source.lower() != f"sn {row['object']}"
        rest = np.arange(4200, 7000, 10)
        both = np.array(
            [
                np.interp(rest, example.wavelength, example.flux),
                np.interp(rest * (1 + found.redshift), wavelength, flux),
            ]
        )
        correlations.append(np.corrcoef(both - median_filter(both, (1, 61)))[0, 1])
    assert np.median(correlations) > 0.7


def test_the_unit_of_flux_and_masked_pixels_change_nothing(supernovae):
    wavelength, flux, ivar = supernovae[0][1]
    ivar = ivar * (np.arange(len(ivar)) % 50 > 0)
    plain, other = (
        identify_transient(wavelength, flux, ivar),
        identify_transient(wavelength, np.where(ivar, flux * 1e6, -1e9), ivar / 1e8),
    )
    assert other == pytest.approx(plain, abs=1e-3)


@pytest.mark.parametrize(
    ("first", "last", "size", "flux", "ivar", "redshift"),
    [
        (4000, 9000, 0, 1, 1, None),
        (4000, 9000, 5, 1, 1, None),
        (6000, 6800, 900, 1, 1, None),
        (12_000, 24_000, 900, 1, 1, None),
        (4000, 9000, 900, 0, 1, None),
        (4000, 9000, 900, 1, 0, 0.1),
        (4000, 9000, 900, 1, 1, 2.5),
        (4000, 9000, 900, 1, 1, -0.5),
    ],
)
def test_what_cannot_be_judged_has_probability_zero(first, last, size, flux, ivar, redshift):
    pixels = np.linspace(first, last, size), np.full(size, flux), np.full(size, ivar)
    found = identify_transient(*(each.astype(np.float32) for each in pixels), redshift)
    assert (found.probability, found.confidence, found.p_value) == (0, 0, 1)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(0, 999), st.sampled_from([-50, 0, 1, 1e8]), st.sampled_from([0, 1, 1e6]), st.none() | st.floats(0, 0.7)
)
def test_noise_and_flat_spectra_get_finite_answers_and_no_sure_name(seed, level, sigma, redshift):
    rng = np.random.default_rng(seed)
    wavelength = np.linspace(rng.uniform(3000, 5000), rng.uniform(7000, 11_000), rng.integers(200, 5000))
    found = identify_transient(*pixels_of(wavelength, rng.normal(level, sigma, len(wavelength))), redshift)
    assert np.isfinite([each for each in found if isinstance(each, float)]).all()
    assert 0 <= found.confidence < 0.5


def test_coarse_pixels_are_bridged_but_a_gap_is_not():
    wavelength = np.arange(4000, 8000, 30.0)
    _, seen = binned(wavelength, np.ones(len(wavelength)), 1.0 * (abs(wavelength - 6000) > 150))
    assert seen[WAVELENGTHS.searchsorted([3900, 4100, 4110, 4120, 6000, 7500, 8100])].tolist() == [0, 1, 1, 1, 0, 1, 0]


def test_the_quick_median_is_scipys():
    rows = np.random.default_rng(0).normal(size=(3, BINS))
    assert (_median_of_five(rows) == median_filter(rows, (1, 5), mode="mirror")).all()
