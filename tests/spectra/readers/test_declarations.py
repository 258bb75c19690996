"""What a table says of itself is honoured, and what it leaves unclear is refused."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import Angle
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from broker import BrokerError, Spectrum, read_spectra
from broker.spectra.readers.sky import degrees
from broker.spectra.units import air_to_vacuum
from tests.rig.files import FLUX, SIGMA, WAVELENGTH, assert_plain, write_text

BAD = np.arange(400) % 50 == 7
SKY = np.full(400, 0.2)


@pytest.fixture
def text(tmp_path):
    def read(heading, *columns, **options):
        path = write_text(tmp_path / "a.txt", heading, *columns or (WAVELENGTH, FLUX, SIGMA), separator=" ")
        [spectrum] = read_spectra(path, **options)
        return spectrum

    return read


@pytest.fixture
def fits(tmp_path):
    def read(keywords, **columns):
        Table({"WAVE": WAVELENGTH, "FLUX": FLUX, "ERR": SIGMA} | columns, meta=keywords).write(tmp_path / "a.fits")
        [spectrum] = read_spectra(tmp_path / "a.fits")
        return spectrum

    return read


@pytest.mark.parametrize(
    ("remark", "air"),
    [
        ("Wavelengths are in air", True),
        ("air wavelengths, Angstroms", True),
        ("wavelength: air", True),
        ("VACUUM = F / wavelength scale", True),
        ("medium: air", True),
        ("converted from vacuum to air", True),
        ("no air-to-vacuum correction was applied", True),
        ("wavelengths are not in vacuum", True),
        ("wavelengths in air, not vacuum", True),
        ("wavelengths converted from air to vacuum", False),
        ("vacuum wavelengths (not air)", False),
        ("air mass 1.2, central wavelength 5000", False),
        ("OUT_AIR: 18.6", False),
    ],
)
def test_a_comment_may_put_wavelengths_in_air(text, remark, air):
    assert_plain(text(f"# {remark}\nwave flux err"), air_to_vacuum(WAVELENGTH) if air else WAVELENGTH)


@pytest.mark.parametrize(
    "keywords",
    [
        {"VACUUM": False},
        {"VACUUM": "no"},
        {"AIRORVAC": "Air"},
        {"AIR": 1},
        {"CTYPE1": "AWAV"},
        {"comments": ["Wavelengths in air"]},
    ],
)
def test_a_keyword_may_put_wavelengths_in_air(fits, keywords):
    assert_plain(fits(keywords), air_to_vacuum(WAVELENGTH))


@pytest.mark.parametrize(
    "heading",
    [
        "wave_rest flux err",
        "restwave flux err",
        "lambda (rest frame, Å) flux err",
        "# Rest Wavelength Flux Error",
        "# wavelengths are in the rest frame\nwave flux err",
        "# de-redshifted spectrum",
        "# frame: rest",
        "# Column 1: rest-frame wavelength\n# Column 2: flux\n# Column 3: error",
    ],
)
def test_rest_wavelengths_are_moved_by_the_redshift_once(text, heading):
    assert_plain(text(heading, redshift=0.25), WAVELENGTH * 1.25)
    alone = text(heading)
    assert (alone.wavelength[0], alone.redshift) == (WAVELENGTH[0], 0)


@pytest.mark.parametrize(
    "remark",
    ["rest-frame phase: +3 days", "spectrum taken 5 rest-frame days after peak", "not corrected to the rest frame"],
)
def test_other_talk_of_the_rest_frame_moves_nothing(text, remark):
    assert_plain(text(f"# {remark}\nwave flux err", redshift=0.25))


def test_observed_wavelengths_are_preferred_to_those_at_rest(text):
    assert_plain(text("rest_wave wave flux err", WAVELENGTH / 1.25, WAVELENGTH, FLUX, SIGMA, redshift=0.25))


F_LAMBDA = 1e-17 * u.erg / u.s / u.cm**2 / u.AA


@pytest.mark.parametrize(
    ("heading", "unit"),
    [
        ("wave flux_mJy err", u.mJy),
        ("# Units: wavelength = Angstrom, flux = mJy\nwave flux err", u.mJy),
        ("wave flux_erg_s_cm2_A err", F_LAMBDA.unit),
        ("wave flux err\n-- mJy mJy", u.mJy),
        ("# BUNIT = 'uJy'\nwave flux err", u.uJy),
        ("# flux is in units of mJy\nwave flux err", u.mJy),
        ("wave flux [W m-2 Hz-1] err", u.W / u.m**2 / u.Hz),
        ("wave flux [1e-17 erg/s/cm^2/Ang] err", F_LAMBDA.unit),
        ("wave nuFnu err", u.W / u.m**2),
        ("wave flux [ph/s/cm2/A] err", u.ph / u.s / u.cm**2 / u.AA),
        ("wave flux [ph/s/cm2/Hz] err", u.ph / u.s / u.cm**2 / u.Hz),
    ],
)
def test_every_kind_of_flux_becomes_flux_per_wavelength(text, heading, unit):
    flux, sigma = ((each * F_LAMBDA).to_value(unit, u.spectral_density(WAVELENGTH * u.AA)) for each in (FLUX, SIGMA))
    assert_plain(text(heading, WAVELENGTH, flux, sigma))


@pytest.mark.parametrize(
    ("heading", "unit", "options"),
    [
        ("wave ABmag mag_err", u.ABmag, {}),
        ("wave mag (AB) mag_err", u.ABmag, {}),
        ("wave flux [STmag] err", u.STmag, {}),
        ("wave mag e_mag", u.ABmag, {"flux_unit": "ABmag"}),
    ],
)
def test_magnitudes_become_flux(text, heading, unit, options):
    magnitudes = (FLUX * F_LAMBDA).to(unit, u.spectral_density(WAVELENGTH * u.AA))
    sigma = SIGMA / FLUX * 2.5 / np.log(10)
    assert_plain(text(heading, WAVELENGTH, magnitudes.value, sigma, **options))
    assert_plain(Spectrum.from_arrays(WAVELENGTH, magnitudes, sigma=sigma * u.mag))


@pytest.mark.parametrize(
    ("heading", "calibrated"),
    [
        ("wave counts err", False),
        ("wave flux [ADU] err", False),
        ("wave norm_flux err", False),
        ("# not flux calibrated\nwave flux err", False),
        ("# continuum-normalised\nwave flux err", False),
        ("# FLUXCAL = 'UNCALIBRATED'\nwave flux err", False),
        ("# BUNIT: electron\n# FLUXCAL: True\nwave flux err", True),
        ("wave flux (1e-17) err", True),
        ("wave flux (arbitrary units) err", True),
    ],
)
def test_a_flux_that_is_not_calibrated_is_marked(text, heading, calibrated):
    assert text(heading).flux_calibrated == calibrated


@pytest.mark.parametrize(
    ("keywords", "columns"),
    [
        ({}, {"DQ": 4 * BAD}),
        ({}, {"quality": 1.0 * BAD}),
        ({}, {"GOODPIX": ~BAD}),
        ({}, {"mask": BAD & (WAVELENGTH < 4200), "flags": BAD & (WAVELENGTH > 4200)}),
        ({"PYP_SPEC": "shane_kast_blue"}, {"mask": 1 * ~BAD}),
        ({}, {"wave_grid_mid": WAVELENGTH, "mask": 1 * ~BAD}),
        ({"comments": ["QUAL: 1 = good"]}, {"QUAL": 1 * ~BAD}),
        ({}, {"pixel_flags": 1 << 23 | 4 | BAD << 25}),
        ({"SURVEY": "BOSS"}, {"mask": 1 << 16 | BAD << 24}),
    ],
)
def test_flags_remove_pixels_in_their_own_sense(fits, keywords, columns):
    assert np.array_equal(fits(keywords, **columns).ivar == 0, BAD)


def test_a_mask_of_unclear_sense_is_refused_with_advice_that_works(text):
    with pytest.raises(BrokerError, match="--columns wavelength,flux,sigma,good"):
        text("wave flux err quality", WAVELENGTH, FLUX, SIGMA, ~BAD)
    told = text("wave flux err quality", WAVELENGTH, FLUX, SIGMA, ~BAD, columns="wavelength,flux,sigma,good")
    assert np.array_equal(told.ivar == 0, BAD)


@pytest.mark.parametrize(
    "heading",
    [
        "# Columns: wavelength, flux, sky and error",
        "# 1 WAVE\n# 2 FLUX\n# 3 SKY\n# 4 FLUX_ERR",
        "# wavelength Angstrom flux sky flux error",
        "wave flux sky_err flux_error_random",
    ],
)
def test_a_sky_column_is_not_taken_for_the_errors(text, heading):
    assert_plain(text(heading, WAVELENGTH, FLUX, SKY, SIGMA))


@pytest.mark.parametrize(
    ("heading", "message"),
    [
        ("# Wellenlaenge Fluss Himmel Fehler", "among Wellenlaenge, Fluss.*--columns"),
        ("# Longueur Intensite Ciel Bruit\n# ----", "among Longueur"),
        ("# x y bg dy", "--columns"),
        ("# wave flux sky err model", "does not name 4 columns"),
        ("wave mag sky err", "give --flux-unit ABmag"),
        ("wave flux [erg/s/cm2] sky err", "give --flux-unit flam, fnu or nufnu"),
    ],
)
def test_a_heading_that_is_not_understood_is_not_guessed_at(text, heading, message):
    with pytest.raises(BrokerError, match=message):
        text(heading, WAVELENGTH, FLUX, SKY, SIGMA)
    assert_plain(text(heading, WAVELENGTH, FLUX, SKY, SIGMA, columns="wavelength,flux,-,sigma", flux_unit="flam"))


@pytest.mark.parametrize("title", ["# SN 2011fe Keck", "# Keck LRIS spectrum", "# col1 col2 col3", "# reduced by hand"])
def test_a_title_is_no_heading(text, title):
    assert_plain(text(title))


def test_comments_give_the_fields_of_the_observation(text):
    above = "# NGC 1275 at z = 0.0176\n# OBJECT = 'NGC 1275' / name\n# RA: 03 19 48.16\n# Dec: -00:30:42\n# class: QSO"
    s = text(f"{above}\n# DATE-OBS = 2024-01-02T03:04:05\n# survey: mine\n# zwarn: 4", survey="other", redshift=1)
    assert (s.redshift, s.object_id, s.spectral_class, s.survey, s.redshift_warning) == (
        0.0176,
        "NGC 1275",
        "QSO",
        "mine",
        4,
    )
    assert (round(s.ra, 4), round(s.dec, 4), s.observed_at.isoformat()) == (
        49.9507,
        -0.5117,
        "2024-01-02T03:04:05+00:00",
    )


def test_options_supply_the_survey_and_the_class(text):
    spectrum = text("wave flux err", survey="DESI", spectral_class="QSO")
    assert (spectrum.survey, spectrum.spectral_class) == ("DESI", "QSO")


def test_an_ivar_that_overflowed_is_not_passed_off_as_zero(fits):
    assert np.isinf(fits({}, IVAR=np.full(400, np.inf, "f4")).ivar).all()


@given(st.floats(-90, 90), st.sampled_from([":", " ", "dms"]))
def test_sexagesimal_angles_agree_with_astropy(angle, separator):
    assert degrees(Angle(angle, u.deg).to_string(sep=separator, precision=4)) == pytest.approx(angle, abs=1e-7)
    hours = Angle(2 * angle + 180, u.deg).to_string(u.hour, sep=separator.replace("d", "h"), precision=5)
    assert degrees(hours, hours=True) == pytest.approx(2 * angle + 180, abs=1e-7)


@pytest.mark.parametrize(
    ("keywords", "moved"),
    [
        ({"EQUINOX": 1950.0}, True),
        ({"EQUINOX": "B1950"}, True),
        ({"RADECSYS": "FK4"}, True),
        ({"EPOCH": 1950.0}, True),
        ({"EQUINOX": 2000.0, "RADESYS": "FK5"}, False),
        ({"EPOCH": 2019.4}, False),
        ({"EQUINOX": 0}, False),
    ],
)
def test_a_position_is_brought_from_its_equinox(fits, keywords, moved):
    spectrum = fits({"RA": "12:28:17.6", "DEC": "+12:40:02"} | keywords)  # M 87
    assert (spectrum.ra, spectrum.dec) == pytest.approx((187.706, 12.391) if moved else (187.073, 12.667), abs=1e-3)


@pytest.mark.parametrize("name", ["SENSFUNC", "response_function", "uncorrected", "variable", "design"])
def test_a_name_that_only_contains_the_letters_of_errors_is_none(text, name):
    assert text(f"wave flux {name}").noise_estimated


def test_sdss_vs_unit_names_its_medium(tmp_path):
    scale = {"CRVAL": 3.6, "CDELT": 1e-4, "CTYPE": "LOG-LINEAR", "CUNIT": "Angstrom (Vacuum)"}
    Table({"flux": [FLUX], "ivar": [SIGMA**-2]}, meta=scale).write(tmp_path / "a.fits")
    assert_plain(*read_spectra(tmp_path / "a.fits"), 10 ** (3.6 + 1e-4 * np.arange(400)))


def test_desis_special_survey_is_desi(fits):
    assert fits({"SURVEY": "special"}).survey == "DESI"
