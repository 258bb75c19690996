"""Faults that other spectroscopy software has met, each followed from a file or arrays to its verdict."""

import fitsio
import numpy as np
import pytest

from broker import BrokerError, Spectrum, read_spectra
from broker.model.store.registry import load_model
from broker.records.wire import decode, encode
from broker.spectra.simulate import simulate
from broker.spectra.units import air_to_vacuum
from tests.parts import shared
from tests.rig.files import table, write_spec, write_specs, write_text
from tests.rig.groups import changed

GALAXY = next(simulate(1, seed=77, redshift=0.08, snr=20))
WAVELENGTH, FLUX, IVAR = GALAXY.wavelength, GALAXY.flux, GALAXY.ivar
SCORED = ("normal", "novel")


@pytest.fixture
def assess(model, tmp_path):
    """The assessment of columns that have been through a CSV file."""

    def through_file(wavelength=WAVELENGTH, flux=FLUX, errors=IVAR, heading="wave,flux,ivar", **options):
        path = write_text(tmp_path / "spectrum.csv", heading, wavelength, flux, errors)
        return model.assess(read_spectra(path, **{"redshift": GALAXY.redshift} | options))[0]

    return through_file


def assert_same_score(first, second, tolerance=2e-3):
    assert first.verdict in SCORED
    assert (first.verdict, first.cluster, first.flags) == (second.verdict, second.cluster, second.flags)
    for name in ("p_value", "fisher_score", "fisher_score_normalized"):
        assert getattr(first, name) == pytest.approx(getattr(second, name), rel=tolerance)


@pytest.mark.parametrize("bit", [2, 4, 16, 22, 26])
def test_a_harmless_mask_bit_on_every_pixel(model, tmp_path, bit):
    write_spec(tmp_path / "a.fits", GALAXY)
    write_spec(tmp_path / "b.fits", GALAXY, mask=1 << bit)
    assert_same_score(*model.assess(changed(read_spectra(tmp_path), survey=None)))


def test_a_truly_bad_mask_bit_on_every_pixel(model, tmp_path):
    [assessment] = model.assess(read_spectra(write_spec(tmp_path / "a.fits", GALAXY, mask=1 << 24)))
    assert assessment.rejection.cause == "no_good_pixels"


@pytest.mark.parametrize(
    "change",
    [{"errors": 0 * IVAR}, {"flux": 0 * FLUX}, {"flux": -FLUX}, {"flux": FLUX - np.median(FLUX)}],
    ids=["no ivar", "no flux", "negative", "median zero"],
)
def test_a_spectrum_without_signal_is_never_a_novelty(assess, change):
    assessment = assess(**change)
    assert assessment.verdict not in SCORED
    assert assessment.reason


def test_blank_sky_is_never_a_novelty_even_when_called_a_galaxy(sdss_registry):
    skies = [one for one in read_spectra(shared("data/sdss/others")) if one.spectral_class == "SKY"]
    assert len(skies) == 30
    claimed = {"spectral_class": "GALAXY", "redshift": 0.05, "redshift_warning": 0}
    found = load_model(sdss_registry).assess(skies + [sky.model_copy(update=claimed) for sky in skies])
    assert "novel" not in [each.verdict for each in found]
    assert sum(bool(each.reason) for each in found) >= 55  # A sky line may fall where a galaxy's line would.


@pytest.mark.parametrize(
    ("column", "value"),
    [("flux", np.nan), ("flux", np.inf), ("flux", -np.inf), ("ivar", np.nan), ("ivar", np.inf), ("ivar", -1)],
)
def test_bad_pixels_are_masked(model, assess, column, value):
    bad = np.arange(len(FLUX)) % 97 == 5
    spoilt = GALAXY.model_copy(update={column: np.where(bad, value, getattr(GALAXY, column))})
    masked = GALAXY.model_copy(update={"ivar": np.where(bad, 0, IVAR)})
    assert_same_score(*model.assess([spoilt, masked]))
    assert_same_score(assess(flux=spoilt.flux, errors=spoilt.ivar), assess(errors=masked.ivar))


@pytest.mark.parametrize(("name", "power"), [("sigma", -0.5), ("variance", -1)])
def test_every_kind_of_error_gives_the_same_score(assess, name, power):
    errors = np.power(IVAR, power, where=IVAR > 0, out=np.zeros_like(IVAR))
    assert_same_score(assess(errors=errors, heading=f"wave,flux,{name}"), assess())


def test_errors_of_unclear_meaning_are_said_to_be_so(assess):
    near_one = np.median(IVAR) ** 0.5
    with pytest.raises(BrokerError, match="unclear whether column 3 is sigma, variance, ivar"):
        assess(flux=FLUX * near_one, errors=np.ones_like(IVAR), heading="")


def test_estimated_noise_is_flagged_and_leaves_a_galaxy_ordinary(assess):
    assessment = assess(heading="wave,flux,sky")
    assert (assessment.verdict, assessment.flags) == ("normal", ["noise_estimated"])


PIXELS = np.arange(len(FLUX))
ORDERS = {
    "descending": PIXELS[::-1],
    "repeated": np.sort(np.r_[PIXELS, PIXELS[::10]]),
    "shuffled": np.random.default_rng(0).permutation(PIXELS),
    "overlapping arms": np.r_[PIXELS[:2100], PIXELS[1900:]],
}


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_pixels_does_not_matter(assess, order):
    assert_same_score(assess(*(column[ORDERS[order]] for column in (WAVELENGTH, FLUX, IVAR))), assess())


def test_zero_padding_does_not_matter(assess):
    assert_same_score(assess(*(np.pad(column, (30, 200)) for column in (WAVELENGTH, FLUX, IVAR))), assess())


def test_arms_that_measure_the_same_wavelengths_are_combined(assess):
    pixels = ORDERS["overlapping arms"]
    shared_by_both = (pixels >= 1900) & (pixels < 2100)
    flux = FLUX[pixels] + shared_by_both * np.where(np.arange(len(pixels)) < 2100, 0.5, -0.5)
    assert_same_score(assess(WAVELENGTH[pixels], flux, IVAR[pixels] / (1 + shared_by_both)), assess())


@pytest.mark.parametrize(
    ("stored", "unit"), [(WAVELENGTH / 10, "nm"), (WAVELENGTH / 1e4, "um"), (np.log10(WAVELENGTH), "log10")]
)
def test_other_wavelength_units_are_converted_when_declared_and_refused_when_not(assess, stored, unit):
    assert_same_score(assess(stored, wavelength_unit=unit), assess())
    refusal = assess(stored).rejection
    assert refusal.cause == "bad_wavelength"
    assert f"{stored[0]:g}" in refusal.detail


def test_air_wavelengths_are_converted_when_declared(assess):
    air = WAVELENGTH**2 / air_to_vacuum(WAVELENGTH)
    assert 80 < np.median(WAVELENGTH / air - 1) * 299_792 < 86
    assert_same_score(assess(air, air=True), assess(), tolerance=0.01)
    declared, undeclared = (assess(air, air=said).velocity_offset - assess().velocity_offset for said in (True, False))
    assert (declared, undeclared) == (0, pytest.approx(-83, abs=10))


@pytest.mark.parametrize("scale", [1e-17, 1e-21, 1e5])
def test_the_scale_of_single_precision_flux_does_not_matter(model, tmp_path, scale):
    sigma = np.power(IVAR, -0.5, where=IVAR > 0, out=np.zeros_like(IVAR))
    for name, factor in (("a.fits", 1), ("b.fits", scale)):
        columns = table(wave=WAVELENGTH, flux=np.float32(factor * FLUX), sigma=np.float32(factor * sigma))
        fitsio.write(str(tmp_path / name), columns)
    plain, scaled = read_spectra(tmp_path, redshift=GALAXY.redshift)
    assert np.count_nonzero(scaled.ivar) == np.count_nonzero(IVAR)
    assert_same_score(*model.assess([plain, scaled]))
    assert_same_score(*model.assess([plain, decode(encode(scaled))]))


@pytest.mark.parametrize("redshift", [0, 0.1, 0.3])
def test_a_feature_stays_where_it_is_at_any_redshift(model, redshift):
    rest = WAVELENGTH / (1 + GALAXY.redshift)
    flux = FLUX + 2 * np.median(FLUX) * np.exp(-0.5 * ((rest - 5500) / 3) ** 2)
    whole, seen = (
        Spectrum.from_arrays(
            rest * (1 + z), flux, ivar=IVAR, mask=outside, redshift=z, survey=GALAXY.survey, spectral_class="GALAXY"
        )
        for z, outside in ((0.05, None), (redshift, abs(rest * (1 + redshift) - 6500) > 2700))
    )
    expected, found = (assessment.explanation.features[0] for assessment in model.assess([whole, seen]))
    assert found.rest[0] < 5500 < found.rest[1]
    assert found.rest == pytest.approx(expected.rest, abs=5)
    assert found.strength == pytest.approx(expected.strength, rel=0.25)


@pytest.mark.parametrize("redshift", [None, np.nan, -1.0, -9999.0, 7.0])
def test_a_missing_or_impossible_redshift_is_found(model, tmp_path, redshift):
    [assessment] = model.assess(changed(read_spectra(write_spec(tmp_path / "a.fits", GALAXY, Z=redshift)), survey=None))
    assert (assessment.verdict, assessment.redshift, assessment.flags) == ("normal", None, ["redshift_found"])
    assert assessment.match.redshift == pytest.approx(GALAXY.redshift, abs=5e-4)


def test_big_endian_strided_arrays_keep_their_values(model, tmp_path):
    rows = fitsio.read(str(write_spec(tmp_path / "a.fits", GALAXY)))
    assert rows["flux"].dtype.byteorder == ">"
    assert not rows["flux"].flags.contiguous
    spectrum = Spectrum(spectrum_id="a", wavelength=WAVELENGTH, flux=rows["flux"], ivar=rows["ivar"], redshift=0.08)
    assert spectrum.flux.tolist() == decode(encode(spectrum)).flux.tolist() == rows["flux"].tolist()
    assert_same_score(*model.assess([spectrum, GALAXY]))


@pytest.mark.parametrize("identifier", [np.int64(2**53 + 1), np.uint64(2**63 + 1)])
def test_long_identifiers_come_back_unchanged(model, tmp_path, identifier):
    [read] = read_spectra(write_spec(tmp_path / "a.fits", GALAXY, BESTOBJID=identifier))
    made = Spectrum.from_arrays(WAVELENGTH, FLUX, ivar=IVAR, redshift=0.08, spectrum_id=identifier)
    from_file, from_arrays = model.assess(decode(encode(spectrum)) for spectrum in (read, made))
    assert from_file.object_id == from_arrays.spectrum_id == str(identifier)


def test_one_truncated_file_among_thousands(tmp_path, caplog):
    whole, cut = write_specs(tmp_path, simulate(2))
    cut.write_bytes(cut.read_bytes()[:30_000])
    for copy in range(2000):
        (tmp_path / f"spec-{copy:04}-copy.fits").hardlink_to(whole)
    assert sum(1 for _ in read_spectra(tmp_path)) == 2001
    named, counted = caplog.messages
    assert cut.name in named
    assert "truncated" in named
    assert "Skipped 1 " in counted
