import json
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from broker import read_spectra
from broker.records import avro
from broker.records.alert import Alert
from broker.records.assessment import Assessment
from broker.records.heartbeat import Heartbeat
from broker.records.wire import MAX_MESSAGE_BYTES, decode, encode
from broker.spectra.spectrum import MAX_PIXELS, Spectrum
from broker.stream.rejected.record import RejectedHeaders
from broker.support.errors import Cause, Rejection
from tests.parts import shared

# Messages as the first release wrote them. They are never regenerated.
VERSION_1 = Path(__file__).with_name("version1")
FIELDS = {"spectrum_id": "a", "redshift": 0.1, "wavelength": [4000, 5000], "flux": [1, 2], "ivar": [3, 4]}
GRID = {"scale": "linear", "start": 4000, "step": 1000, "count": 2}
SMALL = encode(Spectrum(**FIELDS, survey="s", observed_at=datetime(2026, 1, 1, tzinfo=UTC), metadata={"a": [1]}))


def as_json(**changes):
    return json.dumps(FIELDS | changes).encode()


def as_avro(**changes):
    return avro.write(avro.read(SMALL) | changes)


def test_a_released_schema_never_changes():
    assert avro.header(1) == (VERSION_1 / "spectrum.avro").read_bytes()[:10]


def test_only_a_resolution_needs_the_third_schema():
    assert SMALL[:10].hex() == "c301e246f4d1ded3cd0c"  # as 0.2.0 wrote it
    assert avro.read(SMALL)["schema_version"] == 2
    assert decode(encode(Spectrum(**FIELDS, resolution=350))).resolution == 350
    assert decode(as_json(resolution=350)).resolution == 350
    with pytest.raises(Rejection, match="resolution"):
        decode(as_json(resolution=0))


@pytest.mark.parametrize("message", [as_avro, as_json])
@pytest.mark.parametrize("placeholder", [None, np.nan, np.inf, -1, -9999, 7])
def test_a_placeholder_is_no_redshift(message, placeholder):
    assert decode(message(redshift=placeholder)).redshift is None


def test_the_newest_schema_carries_every_field_of_a_spectrum_with_its_default():
    """A field that is missing here needs a new schema version, unless the newest is still unreleased."""
    carried = {field["name"]: field.get("default") for field in avro.schema()["fields"]}
    assert carried.keys() - {"schema_version", "flux_scale"} == Spectrum.model_fields.keys()
    defaults = {name: value for name, value in carried.items() if name not in FIELDS}
    assert (
        decode(as_avro(**defaults)).model_dump_json(exclude={"schema_version"}) == Spectrum(**FIELDS).model_dump_json()
    )


@pytest.mark.parametrize("message", [encode, lambda spectrum: spectrum.model_dump_json().encode()])
def test_an_uncalibrated_flux_stays_so(message):
    assert not decode(message(Spectrum(**FIELDS, flux_calibrated=False))).flux_calibrated


@pytest.mark.parametrize("folder", ["sdss", "desi"])
def test_the_grids_of_surveys_take_three_numbers_and_come_back_exactly(folder):
    spectra = list(islice(read_spectra(shared(f"data/formats/{folder}")), 10))
    assert spectra
    for spectrum in spectra:
        assert len(encode(spectrum)) < 8 * len(spectrum.flux) + 500
        np.testing.assert_array_equal(decode(encode(spectrum)).wavelength, spectrum.wavelength.astype(np.float32))


@given(st.floats(3, 4), st.floats(1e-5, 3e-4), st.booleans(), st.booleans(), st.sampled_from([0, 1e-6, np.nan]))
def test_a_grid_stands_in_only_for_wavelengths_that_lie_on_it(start, step, logarithmic, descending, flaw):
    steps = step * np.arange(1000)
    wavelength = (10 ** (start + steps) if logarithmic else 10**start * (1 + steps))[:: -1 if descending else 1]
    wavelength[123] *= 1 + flaw
    message = encode(Spectrum(spectrum_id="a", wavelength=wavelength, flux=steps, ivar=steps))
    assert (len(message) < 9000) == (flaw == 0)
    np.testing.assert_allclose(decode(message).wavelength, wavelength, rtol=4e-7)


def test_json_takes_a_grid_too():
    assert list(decode(as_json(wavelength=GRID)).wavelength) == FIELDS["wavelength"]


@pytest.mark.parametrize("name", ["spectrum.avro", "spectrum.json"])
def test_spectra_of_version_1_still_decode(name):
    spectrum = decode((VERSION_1 / name).read_bytes())
    assert (spectrum.spectrum_id, spectrum.redshift, spectrum.purpose) == ("example-0001", 0.05, "test")
    assert spectrum.observed_at == datetime(2026, 3, 1, 4, 30, tzinfo=UTC)
    assert spectrum.metadata == {"pipeline": "1.4.0"}
    assert (len(spectrum.flux), spectrum.wavelength[-1], spectrum.flux[-1], spectrum.ivar[0]) == (2700, 9198, 10, 4)


@pytest.mark.parametrize(
    ("name", "record"),
    [("score", Assessment), ("alert", Alert), ("heartbeat", Heartbeat), ("rejected-headers", RejectedHeaders)],
)
def test_records_of_version_1_still_decode_and_new_fields_are_ignored(name, record):
    fields = json.loads((VERSION_1 / f"{name}.json").read_bytes())
    assert record.model_validate(fields | {"from_a_later_release": 1}).model_version == "example"


@given(arrays(np.float32, (3, 20), elements=st.floats(width=32)))
def test_float32_comes_back_exactly(pixels):
    decoded = decode(encode(Spectrum(spectrum_id="a", wavelength=pixels[0], flux=pixels[1], ivar=pixels[2])))
    np.testing.assert_array_equal([decoded.wavelength, decoded.flux, decoded.ivar], pixels)


@given(st.integers(-450, 450))
def test_no_unit_overflows_or_loses_a_digit(exponent):
    flux, ivar = np.random.default_rng(0).lognormal(size=(2, 50)).astype(np.float32).astype(float)
    flux, ivar = np.ldexp(flux, exponent), np.ldexp(ivar, -2 * exponent)
    decoded = decode(encode(Spectrum(spectrum_id="a", wavelength=np.arange(4000, 4050), flux=flux, ivar=ivar)))
    np.testing.assert_array_equal([decoded.flux, decoded.ivar], [flux, ivar])


def test_big_endian_and_strided_arrays_keep_their_values():
    pixels = np.arange(4000, 4020, dtype=">f4")[::2]
    assert list(decode(encode(Spectrum(spectrum_id="a", wavelength=pixels, flux=pixels, ivar=pixels))).flux) == [
        *pixels
    ]


@pytest.mark.parametrize("number", [2**53 + 1, 2**63 + 1, 2**70 + 1])
def test_large_identifiers_come_back_unchanged(number):
    assert decode(encode(decode(as_json(spectrum_id=number)))).spectrum_id == str(number)


def test_json_may_have_nulls_and_fields_of_later_releases():
    assert np.isnan(decode(as_json(flux=[None, 1], seeing=0.8)).flux[0])


def test_the_largest_spectrum_fits_in_a_message():
    pixels, name = np.ones(MAX_PIXELS), "🔭" * 256
    names = dict.fromkeys(["spectrum_id", "object_id", "survey", "program", "exposure_id", "spectral_class"], name)
    largest = Spectrum(**names, wavelength=pixels, flux=pixels, ivar=pixels, metadata={"a": "x" * 7990})
    assert decode(encode(largest)).observation() == largest.observation()


BAD = {
    "null": (None, Cause.UNREADABLE, "no value"),
    "empty": (b"", Cause.UNREADABLE, "empty"),
    "foreign": (b"\x89PNG\r\n", Cause.UNREADABLE, "not JSON or Avro"),
    "list": (b"[1]", Cause.INVALID, "JSON object"),
    "nested": (b"[" * 500_000, Cause.UNREADABLE, "recursion"),
    "truncated": (SMALL[:-3], Cause.UNREADABLE, "truncated"),
    "trailing": (SMALL + b"x", Cause.UNREADABLE, "follow"),
    "claims an exabyte": (SMALL[:11] + b"\xfe" * 8 + b"\x0f", Cause.UNREADABLE, "truncated"),
    "endless number": (avro.header() + b"\xff" * 999_000, Cause.UNREADABLE, "truncated"),
    "fingerprint": (b"\xc3\x01" + bytes(40), Cause.UNKNOWN_SCHEMA, "0000000000000000"),
    "avro version": (as_avro(schema_version=9), Cause.UNKNOWN_SCHEMA, "version 9"),
    "json version": (as_json(schema_version=9, flux="other"), Cause.UNKNOWN_SCHEMA, "version 9"),
    "odd bytes": (as_avro(flux=b"12345"), Cause.INVALID, "flux"),
    "scale": (as_avro(flux_scale=0.0), Cause.INVALID, "flux_scale"),
    "lengths": (as_json(flux=[1]), Cause.INVALID, "one length"),
    "endless grid": (as_avro(wavelength=GRID | {"count": 2**31 - 1}), Cause.INVALID, "wavelength.count"),
    "grid of another length": (as_json(wavelength=GRID | {"count": 3}), Cause.INVALID, "one length"),
    "grid without a scale": (as_json(wavelength={"start": 1, "step": 1, "count": 2}), Cause.INVALID, "scale"),
    "no id": (as_json(spectrum_id=None), Cause.INVALID, "spectrum_id"),
    "metadata that is not JSON": (as_avro(metadata="{"), Cause.UNREADABLE, "metadata"),
    "pixels": (as_avro(flux=bytes(4 * 50_001)), Cause.TOO_LARGE, "50,000"),
    "many numbers": (as_json(flux=[0] * 330_000), Cause.TOO_LARGE, "50,000"),
    "identifier": (as_json(spectrum_id="x" * 257), Cause.TOO_LARGE, "256"),
    "metadata": (as_json(metadata={"a": "x" * 8000}), Cause.TOO_LARGE, "8 kB"),
    "much metadata": (as_json(metadata={"a": [[]] * 240_000}), Cause.TOO_LARGE, "8 kB"),
    "message": (b" " * MAX_MESSAGE_BYTES + as_json(), Cause.TOO_LARGE, "1 MB"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_refused_by_name_in_bounded_memory(case):
    payload, cause, words = BAD[case]
    tracemalloc.start()
    try:
        with pytest.raises(Rejection, match=words) as refusal:
            decode(payload)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert refusal.value.cause == cause
    assert peak < 50 * MAX_MESSAGE_BYTES


def decodes_or_is_refused(payload):
    """Whatever is accepted must also reach subscribers in a form that they can read."""
    with suppress(Rejection):
        spectrum = decode(payload)
        score = Assessment(**spectrum.observation(), model_version="v", verdict="normal")
        assert Assessment.model_validate_json(score.model_dump_json()).spectrum_id == spectrum.spectrum_id
        json.loads(score.model_dump_json(), parse_constant=pytest.fail)


def test_nan_and_infinity_leave_as_valid_json():
    decodes_or_is_refused(as_json(redshift=np.inf, metadata={"a": np.nan, "b": [np.inf]}))


def test_metadata_nested_to_any_depth():
    for depth in range(190, 260):
        metadata = '{"a":' * depth + "1" + "}" * depth
        decodes_or_is_refused(as_avro(metadata=metadata))
        decodes_or_is_refused(as_json(metadata=json.loads(metadata)))


@settings(max_examples=1000)
@given(
    st.sampled_from([SMALL, as_avro(wavelength=GRID), as_json()]),
    st.lists(st.tuples(st.integers(2, 110), st.integers(0, 3), st.binary())),
)
def test_fuzzed_bytes(message, edits):
    for start, length, replacement in edits:
        message = message[:start] + replacement + message[start + length :]
    decodes_or_is_refused(message)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.datetimes().map("{}+23:59".format)
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6)


@settings(max_examples=600)
@given(st.sampled_from([*Spectrum.model_fields, "schema_version"]), VALUES)
def test_fuzzed_fields(name, value):
    decodes_or_is_refused(as_json(**{name: value}))


@pytest.mark.parametrize("version", avro.VERSIONS)
def test_the_version_of_a_message_leaves_no_trace_in_its_spectrum(version):
    assert decode(as_avro(schema_version=version)) == decode(SMALL) == decode(as_avro(schema_version=1))
