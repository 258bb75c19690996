"""FITS images with a wavelength scale."""

import astropy.units as u
import numpy as np
import pytest
import specutils
from astropy.io import fits
from astropy.nddata import InverseVariance, StdDevUncertainty, VarianceUncertainty
from astropy.wcs import WCS
from numpy.testing import assert_allclose

from broker import BrokerError, read_spectra
from broker.spectra.units import air_to_vacuum
from tests.rig.files import FLUX, SIGMA, WAVELENGTH, assert_plain

SCALE = {"CRVAL1": 4000.5, "CDELT1": 1.0, "CRPIX1": 1}
LOGARITHMIC = 4000 * 10 ** (1e-4 * np.arange(400))
SKY = np.full(400, 9.0)
IN_AIR = air_to_vacuum(WAVELENGTH)


def image(data, name=None, **keywords):
    hdu = fits.ImageHDU(np.array(data), name=name)
    hdu.header.update(keywords)
    return hdu


@pytest.fixture
def read(tmp_path):
    def read(first, *others, **options):
        primary = fits.PrimaryHDU(first.data, first.header)
        fits.HDUList([primary, *others]).writeto(tmp_path / "a.fits", overwrite=True)
        return list(read_spectra(tmp_path / "a.fits", **options))

    return read


@pytest.mark.parametrize(
    ("keywords", "wavelength"),
    [
        ({"CRVAL1": 4010.5, "CD1_1": 1.0, "CDELT1": 7.0, "CRPIX1": 11, "CTYPE1": "LINEAR"}, WAVELENGTH),
        ({"CRVAL1": 400.05, "CDELT1": 0.1, "CUNIT1": "nm"}, WAVELENGTH),
        ({"CRVAL1": 0.40005, "CDELT1": 1.0, "PC1_1": 1e-4, "WAT1_001": "wtype=linear units=microns"}, WAVELENGTH),
        ({"CRVAL": 4000.5, "CDELT": 1.0, "CRPIX": 1}, WAVELENGTH),
        (SCALE | {"CTYPE1": "AWAV", "CUNIT1": "Angstroms"}, IN_AIR),
        ({"CRVAL1": np.log10(4000), "CD1_1": 1e-4, "DC-FLAG": 1, "CUNIT1": "Angstrom"}, LOGARITHMIC),
        ({"CRVAL1": np.log10(4000), "CDELT1": 1e-4, "CTYPE1": "WAVE-LOG", "CRPIX1": 1}, LOGARITHMIC),
        ({"CRVAL1": 4000.0, "CDELT1": 0.4 * np.log(10), "CTYPE1": "WAVE-LOG", "CRPIX1": 1}, LOGARITHMIC),
        ({"COEFF0": np.log10(4000), "COEFF1": 1e-4}, LOGARITHMIC),
    ],
)
def test_wavelength_scales(read, keywords, wavelength):
    assert_plain(*read(image(FLUX, **keywords), image(SIGMA, "ERR")), wavelength)


def test_irafs_bands_and_its_flags(read):
    bands = ("spectrum - background fit, weights variance", "raw - background fit", "background - fit", "sigma - fit")
    keywords = SCALE | {f"BANDID{at}": band for at, band in enumerate(bands, 1)} | {"APNUM1": "1 1 5 9"}
    cube = np.array([FLUX, 2 * FLUX, SKY, SIGMA])[:, None]
    [spectrum] = read(image(cube, **keywords, **{"CA-FLAG": -1, "DOPCOR": "0.25 all"}))
    assert_plain(spectrum, WAVELENGTH * 1.25)
    assert (spectrum.flux_calibrated, spectrum.redshift) == (False, 0.25)


def multispec(*apertures):
    text = "wtype=multispec " + " ".join(f'spec{at} = "{each}"' for at, each in enumerate(apertures, 1))
    cards = {f"WAT2_{at // 68 + 1:03}": text[at : at + 68] for at in range(0, len(text), 68)}
    return cards | {
        "WCSDIM": 2,
        "CTYPE1": "MULTISPE",
        "CTYPE2": "MULTISPE",
        "WAT1_001": "wtype=multispec units=angstroms",
    }


@pytest.mark.filterwarnings("ignore")
def test_multispec_orders_are_joined_and_agree_with_specutils(read, tmp_path):
    orders = (f"{at} 1 2 0 0 400 0. 1 9 1. 0. {at} 3 1. 400. {3600 + 800 * at} 390. 2.5" for at in (1, 2))
    [spectrum] = read(image([FLUX, FLUX], **multispec(*orders)))
    theirs = specutils.SpectrumCollection.read(tmp_path / "a.fits", format="iraf")
    assert_allclose(spectrum.wavelength, theirs.spectral_axis.value.ravel())


def test_multispec_apertures_are_sources(read):
    keywords = multispec("1 1 0 4000.5 2. 400 0. 1 9", "2 1 0 4010.5 2. 400 0. 11 19") | {"APID1": "a", "APID2": "b"}
    found = [(each.object_id, each.wavelength[0], each.flux[0]) for each in read(image([FLUX, -FLUX], **keywords))]
    assert found == [("a", 4000.5, FLUX[0]), ("b", 4010.5, -FLUX[0])]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "errors", [StdDevUncertainty(SIGMA), VarianceUncertainty(SIGMA**2), InverseVariance(SIGMA**-2)]
)
@pytest.mark.parametrize("form", ["wcs1d-fits", "tabular-fits"])
def test_what_specutils_writes(tmp_path, errors, form):
    scale = WCS(SCALE | {"CTYPE1": "WAVE", "CUNIT1": "Angstrom"})
    theirs = specutils.Spectrum(FLUX * u.Unit("erg/(s cm2 AA)"), wcs=scale, uncertainty=errors, mask=FLUX < 0)
    theirs.write(tmp_path / "a.fits", format=form)
    assert_plain(*read_spectra(tmp_path / "a.fits"))


def test_2dfgrs_has_a_picture_and_then_each_observation(read):
    rows, keywords = [FLUX, SIGMA**2, SKY], SCALE | {"Z": 0.1, "OBSRA": 3.0, "OBSDEC": 0.1, "ABEMMA": 1}
    chart = image(np.ones((49, 49)), IMAGE="SKYCHART", NAME="TGN1", RA=3.0, DEC=0.1, OBJRA=np.pi, OBJDEC=0.0)
    first, second = read(
        chart, image(rows, "SPECTRUM", QUALITY=4, **keywords), image(rows, "SPECTRUM", QUALITY=2, **keywords)
    )
    assert_plain(first, IN_AIR)
    assert (first.survey, first.object_id, first.ra, first.flux_calibrated) == ("2dFGRS", "TGN1", 180, False)
    assert (first.redshift_warning, second.redshift_warning) == (0, 4)


def test_6dfgs_gives_its_spliced_spectrum_alone(read):
    keywords = {"OBSRA": 5.0, "OBSDEC": -34.0, "Z": 0.1, "Z_HELIO": 0.1, "QUALITY": 4, "TARGET": "g1"}
    rows = np.array([FLUX, SIGMA**2, SKY, WAVELENGTH])
    [spectrum] = read(
        *[image(np.ones((20, 20)), CTYPE1="RA---TAN", **SCALE) for _ in range(5)],
        image(rows[:3, :220], "SPECTRUM V", **SCALE, **keywords),
        image(rows[:3, 200:], "SPECTRUM R", **SCALE | {"CRVAL1": 4200.5}, **keywords),
        image(rows, "SPECTRUM VR", **SCALE | {"CDELT1": 1.01}, **keywords),
    )
    assert_plain(spectrum, IN_AIR)
    assert (spectrum.survey, spectrum.object_id, spectrum.flux_calibrated) == ("6dFGS", "g1", False)


def test_wigglez_has_its_variance_in_the_next_extension(read):
    [spectrum] = read(image(FLUX, SURVEY="WiggleZ", Z=0.6, **SCALE), image(SIGMA**2), image(FLUX / 2))
    assert_plain(spectrum, IN_AIR)
    assert (spectrum.survey, spectrum.redshift, spectrum.flux_calibrated) == ("WiggleZ", 0.6, False)


def test_ozdes_gives_its_stack_and_not_each_night(read):
    planes = [image(SIGMA**2, "VARIANCE"), image(np.zeros(400), "BADPIX")]
    night = [image(FLUX + 1, "PRIMARY_1", **SCALE), *(plane.copy() for plane in planes)]
    [spectrum] = read(image(FLUX, REFERENC="https://docs.datacentral.org.au/ozdes/", **SCALE), *planes, *night)
    assert_plain(spectrum, IN_AIR)
    assert (spectrum.survey, spectrum.flux_calibrated) == ("OzDES", False)


def test_rows_that_a_table_lists_are_spectra(read):
    targets = fits.BinTableHDU(np.rec.fromarrays([["a", "b"], [0.1, 0.2]], names="NAME,Z"))
    planes = image([FLUX, FLUX], "FLUX"), image([SIGMA**-2] * 2, "IVAR"), image(WAVELENGTH, "WAVELENGTH")
    spectra = read(fits.ImageHDU(), *planes, targets)
    assert [(each.object_id, each.redshift) for each in spectra] == [("a", 0.1), ("b", 0.2)]
    assert_plain(spectra[1])


def test_arms_in_extensions_are_joined(read):
    arms = {"BLUE": slice(200), "RED": slice(200, None)}
    planes = {"WAVE": WAVELENGTH, "FLUX": FLUX, "SIGMA": SIGMA, "SKY": SKY}
    hdus = [image(values[pixels], f"{arm}_{plane}") for plane, values in planes.items() for arm, pixels in arms.items()]
    assert_plain(*read(fits.ImageHDU(), *hdus))


def test_rows_without_names_need_columns(read):
    with pytest.raises(BrokerError, match=r"among wavelength, row 1, row 2, row 3.*--columns"):
        read(image([FLUX, SKY, SIGMA], **SCALE))
    assert_plain(*read(image([FLUX, SKY, SIGMA], **SCALE), columns="wavelength,flux,-,sigma"))
    assert_plain(*read(image([WAVELENGTH, FLUX, SIGMA])))


@pytest.mark.parametrize(
    ("shape", "keywords"), [((50, 400), SCALE), ((400, 9, 9), SCALE), ((400,), {}), ((400,), {"CRVAL1": 1, "CD1_1": 1})]
)
def test_frames_cubes_and_images_without_wavelengths_are_refused(read, shape, keywords):
    with pytest.raises(BrokerError, match="no image of spectra with a wavelength scale"):
        read(image(np.ones(shape), **keywords))


@pytest.mark.parametrize(
    ("cards", "shift", "redshift"),
    [
        ({"DOPCOR01": "   5.312 all"}, 0, None),
        ({"DOPCOR01": "   5.312 all", "REDSHIFT": 0.05}, 0, 0.05),
        ({"DOPCOR01": "-21.4 all", "REDSHIFT": 0.05}, 0, 0.05),
        ({"DOPCOR01": "0.21 all", "REDSHIFT": 0.05}, 0, 0.05),
        ({"DOPCOR01": "0.21 all", "VHELIO": -0.21}, 0, None),
        ({"DOPCOR01": "0.05 3. all"}, 0.05, 0.05),
        ({"DOPCOR01": "5.0000E-2 1", "REDSHIFT": 0.0}, 0.05, 0.05),
        ({"DOPCOR01": "14990. all"}, 0.0513, 0.0513),
        ({"DOPCOR01": "-0.6 all", "DOPCOR02": "0.05 all"}, 0.05, 0.05),
        ({"DOPCOR01": "0.05 all", "DOPCOR02": "-0.047619 all"}, 0, None),
        ({"DOPCOR01": "2.1 all", "Z": 2.1}, 2.1, 2.1),
    ],
)
def test_dopcors_cards_hold_redshifts_or_velocities(read, cards, shift, redshift):
    [spectrum] = read(image(FLUX, **SCALE, **cards))
    assert_allclose(spectrum.wavelength, WAVELENGTH * (1 + shift), rtol=2e-5)
    assert spectrum.redshift == pytest.approx(redshift, abs=2e-5)


def test_apertures_that_dopcor_shifted_one_by_one_are_refused(read):
    with pytest.raises(BrokerError, match="one by one"):
        read(image(FLUX, **SCALE, DOPCOR01="0.05 1", DOPCOR02="0.08 2"))


@pytest.mark.parametrize("stale", [{"CUNIT1": "deg"}, {"CUNIT1": "nm"}, {"CUNIT1": "pixel"}, {"CTYPE1": "RA---TAN"}])
def test_irafs_own_description_outranks_the_raw_frames(read, stale):
    keywords = SCALE | stale | {"WAT1_001": "wtype=linear label=Wavelength units=angstroms"}
    assert_plain(*read(image(FLUX, **keywords), image(SIGMA, "ERR")))


@pytest.mark.parametrize(
    ("name", "unit", "errors"),
    [
        ("STAT", "(10**(-20)*erg/s/cm**2/Angstrom)**2", SIGMA**2),
        ("ERR", "10**-40 Angstrom-2 cm-4 erg2 s-2", SIGMA**2),
        ("ERR", "10**-42 Angstrom-2 cm-4 erg2 s-2", 100 * SIGMA**2),
        (None, "(1e-20 erg/s/cm2/Ang)^2", SIGMA**2),
        ("WHT", "1e40 Angstrom2 cm4 s2 / erg2", SIGMA**-2),
        ("ERR", "1e-20 erg s^(-1) cm^(-2) Angstrom^(-1)", SIGMA),
        ("VAR", "1e-20 erg/(s cm2 Angstrom)", SIGMA**2),
    ],
)
def test_a_squared_unit_tells_the_kind_of_errors(read, name, unit, errors):
    flux = image(FLUX, BUNIT="10**-20 Angstrom-1 cm-2 erg s-1", **SCALE)
    assert_plain(*read(flux, image(errors, name, BUNIT=unit)))


@pytest.mark.parametrize(
    "stages",
    [
        {"SPEC_NONSS": "", "SPEC_SS": "", "NORMFLUX": "", "FLUX": ""},
        {"SPEC_SS": "", "NORMFLUX": "normalised"},
        {"EXTRACTED": "ADU", "SMOOTHED": "", "REDUCED": "erg/s/cm2/A"},
        {"EXP1": "", "EXP2": "", "COADD": ""},
        {"NIGHT_1": "erg/s/cm2/A", "STACK": "erg/s/cm2/A"},
    ],
)
def test_of_the_stages_or_nights_of_a_reduction_the_finished_one_is_read(read, stages):
    best = "SPEC_SS" if len(stages) == 2 and "SPEC_SS" in stages else list(stages)[-1]
    hdus = [image(FLUX + (name != best), name, BUNIT=unit, **SCALE) for name, unit in stages.items()]
    [spectrum] = read(fits.ImageHDU(), *hdus)
    assert_allclose(spectrum.flux, FLUX)
    assert spectrum.flux_calibrated == (best != "SPEC_SS")


def test_numbered_exposures_stay_apart_with_their_own_errors(read):
    planes = [image(FLUX, f"FLUX{at}", **SCALE) for at in (1, 2)] + [image(at * SIGMA, f"ERR{at}") for at in (1, 2)]
    assert [each.ivar[0] for each in read(fits.ImageHDU(), *planes)] == [64, 16]


def test_ozdes_is_known_by_its_extensions(read):
    def planes(suffix):
        return image(SIGMA**2, f"VARIANCE{suffix}", **SCALE), image(np.zeros(400), f"BADPIX{suffix}", **SCALE)

    nights = [(image(FLUX + 1, f"SPECTRUM_{mjd}", **SCALE), *planes(f"_{mjd}")) for mjd in (57747.658, 57748.6)]
    [spectrum] = read(image(FLUX, **SCALE), *planes(""), *nights[0], *nights[1])
    assert_plain(spectrum, IN_AIR)
    assert spectrum.survey == "OzDES"
