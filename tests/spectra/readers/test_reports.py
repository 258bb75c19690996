"""Files of the kinds that public bug reports describe, each with its right reading."""

import fitsio
import numpy as np
import pytest
import specutils
from numpy.testing import assert_allclose

from broker import Spectrum, read_spectra
from tests.parts import shared

REDSHIFT = 0.0341132


def report(name, **options):
    return list(read_spectra(shared("data/reports") / name, **options))


@pytest.mark.parametrize(
    "name",
    [
        "air-vac0.fits", "air-in-comment.txt", "air-heading.txt", "mwm-like.fits", "rest-frame-heading.txt",
        "lpipe.txt", "mjy-bunit.fits", "fritz.csv", "spectrum.vot", "spec1d.fits",
    ],
)  # fmt: skip
def test_one_galaxy_reads_the_same_in_every_layout(name):
    [plain], [spectrum] = report("galaxy.txt"), report(name, redshift=REDSHIFT)
    good = spectrum.ivar > 0
    assert np.count_nonzero(~good) <= 25
    assert_allclose(spectrum.wavelength, plain.wavelength, atol=0.01)
    assert_allclose(spectrum.flux / spectrum.flux[0], plain.flux / plain.flux[0], rtol=1e-4)
    assert_allclose((spectrum.flux * spectrum.ivar**0.5)[good], (plain.flux * plain.ivar**0.5)[good], rtol=1e-4)
    assert (spectrum.redshift, spectrum.flux_calibrated) == (pytest.approx(REDSHIFT, abs=1e-7), True)
    assert type(spectrum) is Spectrum


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("three-sources.fits", [3835, 3825, 3837]),
        ("two-objects-long.csv", [3835, 3825]),
        ("row-per-spectrum.parquet", [3835, 3825, 3837]),
    ],
)
def test_a_file_of_several_sources_gives_several_spectra(name, pixels):
    spectra = report(name)
    assert [len(spectrum.flux) for spectrum in spectra] == pixels
    assert len({spectrum.object_id for spectrum in spectra}) == len(pixels)
    assert_allclose(spectra[0].wavelength[[0, -1]], [3806.27, 9202.38], atol=0.01)


@pytest.mark.parametrize(
    ("name", "survey", "calibrated", "pixels", "first", "last", "redshift", "snr", "ra"),
    [
        ("G12_Y2_009_044.fit", "GAMA", True, 4955, 3728.62, 8862.03, 0.0278, 13.3, 185.7225),
        ("299869.fit", "2dFGRS", False, 1024, 3694.51, 8105.88, 0.02829, 21.8, 185.7223),
        ("1D-c0022498-344732.fits", "6dFGS", False, 2899, 4037.94, 8510.74, 0.11996, None, 5.7074),
        ("SHOC579_MANGA38-35.txt", None, True, 4563, 3621.60, 10353.81, 0.0475, 30.4, None),
    ],
)
def test_real_files_of_other_surveys(name, survey, calibrated, pixels, first, last, redshift, snr, ra):
    [s] = report(name)
    assert (s.survey, s.flux_calibrated, len(s.flux), s.redshift) == (survey, calibrated, pixels, redshift)
    assert_allclose(s.wavelength[[0, -1]], [first, last], atol=0.01)
    assert s.noise_estimated if snr is None else abs(np.median((s.flux * s.ivar**0.5)[s.ivar > 0]) - snr) < 0.1
    assert s.ra == (ra and pytest.approx(ra, abs=1e-4))


def test_what_a_file_declares_is_kept():
    [star], [target] = report("one-row-star.fits"), report("boss-noqso.fits")
    assert (star.spectral_class, star.survey, star.redshift_warning) == ("STAR", "DESI", 4)
    assert (target.spectral_class, round(target.redshift, 5), target.redshift_warning) == ("GALAXY", 0.32279, 0)
    assert np.count_nonzero(report("flagged-QUAL.fits")[0].ivar == 0) == 25
    assert not report("counts.fits")[0].flux_calibrated


@pytest.mark.filterwarnings("ignore")
def test_a_harmless_bit_is_harmless_through_specutils_too():
    theirs = specutils.Spectrum.read(shared("data/reports/harmless-bit.fits"), format="SDSS-III/IV spec")
    assert theirs.mask.all()
    assert_allclose(Spectrum.from_specutils(theirs).ivar, report("harmless-bit.fits")[0].ivar, rtol=1e-6)


@pytest.mark.parametrize(("name", "first"), [("iraf-cunit-deg", 3810), ("muse-stat", 3811.08), ("sprat-l2", 3810)])
def test_what_a_file_declares_outranks_a_guess(name, first):
    [s] = report(f"0.2.0/{name}.fits")
    assert (len(s.flux), s.wavelength[0], s.flux_calibrated) == (4304, pytest.approx(first, abs=0.01), True)
    assert s.noise_estimated if name == "sprat-l2" else abs(np.median(s.flux * s.ivar**0.5) - 32.1) < 0.1


def test_a_heliocentric_correction_is_no_redshift():
    [spectrum] = report("0.2.0/helio.fits")
    assert (spectrum.wavelength[0], spectrum.redshift) == (4000, 0.05)


def test_sdss_vs_visit_keeps_its_pixels_its_survey_and_its_warning():
    [spectrum] = report("0.2.0/mwmVisit.fits")
    assert np.array_equal(spectrum.ivar, fitsio.read(str(shared("data/reports/0.2.0/mwmVisit.fits")))["ivar"][0])
    assert (spectrum.survey, spectrum.redshift_warning) == ("SDSS", 128)


def test_wisereps_table_works_as_it_is():
    [s] = report("0.2.0/galaxy.txt", catalog=shared("data/reports/0.2.0/wiserep.csv"))
    assert (s.redshift, s.spectral_class, s.object_id, s.ra) == (REDSHIFT, None, "2099aaa", 146.85983)
    assert (s.observed_at.isoformat(), s.wavelength[0]) == ("2020-01-02T03:04:05+00:00", 3806.273)


def test_an_identifier_stays_as_it_was_released():
    assert report("air-vac0.fits")[0].spectrum_id == "air-vac0-6de0d77a941c"
