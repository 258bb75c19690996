"""Files with several sources or several arms, and tables in the formats of archives and journals."""

import gzip
import tracemalloc

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.io import fits
from astropy.table import Column, QTable, Table, vstack
from astropy.time import Time
from pyarrow import parquet

from broker import BrokerError, Spectrum, read_spectra
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.walk import split
from broker.spectra.units import air_to_vacuum
from tests.rig.files import FLUX, SIGMA, WAVELENGTH, assert_plain

PIXELS = Table({"wave": WAVELENGTH, "flux": FLUX, "err": SIGMA})


def hdu(table, **keywords):
    made = fits.table_to_hdu(Table(table))
    made.header.update(keywords)
    return made


@pytest.fixture
def read(tmp_path):
    def read(*hdus, **keywords):
        primary = fits.PrimaryHDU()
        primary.header.update(keywords)
        fits.HDUList([primary, *hdus]).writeto(tmp_path / "a.fits")
        return list(read_spectra(tmp_path / "a.fits"))

    return read


@pytest.mark.parametrize("form", ["votable", "ascii.ipac", "ascii.mrt", "ascii.ecsv", "parquet"])
def test_formats_that_describe_their_columns(tmp_path, form):
    per_frequency = (WAVELENGTH / 4000) ** 2 * u.mJy
    table = Table({"lambda": WAVELENGTH / 10 * u.nm, "Flux": FLUX * per_frequency, "e_Flux": SIGMA * per_frequency})
    table.write(tmp_path / "table", format=form)
    assert_plain(*read_spectra(tmp_path / "table"))
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / "table").read_bytes()))
    assert_plain(*read_spectra(tmp_path / "packed"))


@pytest.mark.parametrize("form", ["votable", "ascii.mrt", "ascii.ecsv"])
def test_a_columns_description_is_heeded(tmp_path, form):
    table = PIXELS.copy()
    table["wave"].description = "Rest-frame wavelength in air"
    table.write(tmp_path / "table", format=form)
    assert_plain(*read_spectra(tmp_path / "table", redshift=0.25), 1.25 * air_to_vacuum(WAVELENGTH))


def test_ipacs_keywords(tmp_path):
    Table(PIXELS, meta={"keywords": {"REDSHIFT": {"value": 0.25}}}).write(tmp_path / "a.tbl", format="ascii.ipac")
    assert next(read_spectra(tmp_path / "a.tbl")).redshift == 0.25


def test_a_votables_terms_and_parameters(tmp_path):
    terms = {"em.wl": WAVELENGTH, "stat.error;phot.flux.density": SIGMA, "phot.flux.density;em.wl": FLUX}
    path = tmp_path / "a.vot"
    Table([Column(values, f"c{at}", meta={"ucd": ucd}) for at, (ucd, values) in enumerate(terms.items())]).write(
        path, format="votable"
    )
    path.write_text(path.read_text().replace("<DATA>", '<PARAM name="z" datatype="double" value="0.25"/><DATA>'))
    [spectrum] = read_spectra(path)
    assert_plain(spectrum)
    assert spectrum.redshift == 0.25


def test_a_votable_may_not_point_elsewhere(tmp_path):
    stream = f'<DATA><BINARY><STREAM href="{(tmp_path / "other").as_uri()}"/></BINARY></DATA>'
    (tmp_path / "a.vot").write_text(f"<VOTABLE><RESOURCE><TABLE>{stream}</TABLE></RESOURCE></VOTABLE>")
    with pytest.raises(BrokerError, match="points to data elsewhere"):
        list(read_spectra(tmp_path / "a.vot"))


def test_arms_in_tables_are_joined_on_one_scale(read):
    unit = u.Unit("erg/(s cm2 AA)")
    blue = Table(PIXELS[:200], units={"flux": unit, "err": unit})
    red = {"wave": WAVELENGTH[200:] / 10 * u.nm, "flux": FLUX[200:] * 1e17, "err": SIGMA[200:] * 1e17}
    red = Table(red, units={"flux": "1e-17 erg/(s cm2 AA)"})
    [spectrum] = read(hdu(red), hdu(blue), hdu(PIXELS, EXTNAME="SKY"), OBJECT="one", Z=0.1)
    assert_plain(spectrum)
    assert (spectrum.object_id, spectrum.redshift) == ("one", 0.1)


def test_arms_in_columns_or_in_rows_are_joined(read):
    halves = {"B": PIXELS[:200], "R": PIXELS[200:]}
    columns = {f"{arm}_{name}": [half[name]] for arm, half in halves.items() for name in half.colnames}
    rows = {name: [half[name] for half in halves.values()] for name in PIXELS.colnames}
    first, second = read(hdu(columns | {"FLUX_R": [2.5]}, OBJECT="a"), hdu(rows | {"SEGMENT": ["A", "B"]}, OBJECT="b"))
    assert_plain(first)
    assert_plain(second)


def test_pypeits_sources_keep_their_own_places_and_the_best_extraction(read):
    def source(pixels, **keywords):
        optimal = {"OPT_WAVE": WAVELENGTH, "OPT_FLAM": FLUX, "OPT_FLAM_SIG": SIGMA, "OPT_MASK": FLUX > 0}
        others = {"OPT_COUNTS": FLUX**2, "OPT_COUNTS_IVAR": FLUX, "BOX_WAVE": WAVELENGTH, "BOX_FLAM": -FLUX}
        return hdu(Table(others | optimal)[pixels], **keywords)

    whole, red = read(
        source(slice(None), NAME="SPAT0176", RA=10.0, DEC=1.0),
        source(slice(300, None), NAME="SPAT0400"),
        hdu({"gain": [1.0]}),
        TARGET="mask 7", RA=10.5, DEC=1.5, MJD=60000.0,
    )  # fmt: skip
    assert_plain(whole)
    assert [(each.object_id, each.ra, each.observed_at.year) for each in (whole, red)] == [
        (None, 10, 2023),
        (None, None, 2023),
    ]
    assert whole.flux_calibrated


def test_visits_share_the_headers_scale_and_target(read):
    visits = {"flux": [FLUX, FLUX + 1], "ivar": [SIGMA**-2] * 2, "mjd": [60000, 60001]}
    first, second = read(hdu(visits, CRVAL=3.6, CDELT=1e-4, CTYPE="LOG-LINEAR"), SDSS_ID=7, RA=1.0, DEC=2.0)
    assert_plain(first, 10 ** (3.6 + 1e-4 * np.arange(400)))
    assert (second.object_id, second.ra, second.observed_at.day) == ("7", 1, 26)


@pytest.mark.parametrize("form", ["csv", "fits", "parquet"])
def test_a_long_table_is_split_by_object_and_by_night(tmp_path, form):
    keys = [("007", 0.1, 60000), ("007", 0.1, 60001), ("b", 0.2, 60000)]
    table = vstack(
        [Table({**PIXELS, "name": [name] * 400, "z": [z] * 400, "mjd": [mjd] * 400}) for name, z, mjd in keys]
    )
    table["id"] = np.arange(len(table))
    table.sort("wave", kind="stable")
    table.write(tmp_path / f"a.{form}")
    spectra = list(read_spectra(tmp_path / f"a.{form}"))
    assert [(each.object_id, each.redshift) for each in spectra] == [key[:2] for key in keys]
    assert_plain(spectra[2])


def test_spectra_that_nothing_tells_apart_are_refused_with_advice_that_works(tmp_path):
    vstack([Table({"which": [at] * 400, **PIXELS, "flux": FLUX + at}) for at in (1, 2)]).write(tmp_path / "a.csv")
    with pytest.raises(BrokerError, match=r"start again at row 401.*--columns object_id,wavelength,flux"):
        list(read_spectra(tmp_path / "a.csv"))
    assert len(list(read_spectra(tmp_path / "a.csv", columns="object_id,wavelength,flux"))) == 2


def write_archive(path, layout, count):
    """Spectrum n has the identifier 2^63 + n, and n added to its flux."""
    names, flux = 2**63 + np.arange(count, dtype="u8"), FLUX + np.arange(count)[:, None]
    pixels = {"wavelength": np.tile(WAVELENGTH, (count, 1)), "flux": flux, "sigma": np.tile(SIGMA, (count, 1))}
    if layout == "fits":
        Table({"TARGETID": names, "FLUX_R": np.ones(count), "mask": flux < 0, **pixels}).write(path, format="fits")
    elif layout == "fits of any length":
        columns = [fits.Column(name, "PD()", array=list(values)) for name, values in pixels.items()]
        fits.BinTableHDU.from_columns([fits.Column("TARGETID", "K", bzero=2**63, array=names), *columns]).writeto(path)
    elif layout == "fits with one grid":
        grid = fits.ImageHDU(pixels.pop("wavelength")[0], name="WAVELENGTH")
        fits.HDUList([fits.PrimaryHDU(), grid, hdu(pixels), hdu({"TARGETID": names})]).writeto(path)
    else:
        columns = {name: pa.array(list(values)) for name, values in pixels.items()}
        if layout == "parquet of pixels":
            flat = pa.StructArray.from_arrays([values.ravel() for values in pixels.values()], list(pixels))
            columns = {"data": pa.FixedSizeListArray.from_arrays(flat, 400)}
        group = 100 if layout == "parquet in groups" else None
        parquet.write_table(pa.table({"targetid": names, **columns}), path, row_group_size=group)
    return path


@pytest.mark.parametrize(
    "layout", ["fits", "fits of any length", "fits with one grid", "parquet", "parquet in groups", "parquet of pixels"]
)
def test_an_archive_is_read_in_chunks_in_any_order(tmp_path, monkeypatch, layout):
    monkeypatch.setattr("broker.spectra.readers.walk.MANY_SPECTRA_BYTES", 0)
    chunks = split([write_archive(tmp_path / "archive", layout, 800)], ReadOptions())
    assert len(chunks) == 4
    for at in (0, 1, 3, 2):
        spectra = [spectrum for _, spectrum in chunks[at].read()]
        rows = range(800)[256 * at : 256 * (at + 1)]
        assert [(int(each.object_id) - 2**63, round(each.flux[0] - FLUX[0])) for each in spectra] == [
            (n, n) for n in rows
        ]
        assert_plain(spectra[-1], flux=FLUX + rows[-1])


def test_an_archive_is_read_in_little_memory(tmp_path):
    path = write_archive(tmp_path / "archive", "fits", 4000)
    tracemalloc.start()
    assert sum(1 for _ in read_spectra(path)) == 4000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_one_faulty_row_is_named_and_the_others_are_read(tmp_path, caplog):
    rows = {"name": ["a", "b", "c"], "wave": [WAVELENGTH] * 3, "flux": [FLUX, None, FLUX], "z": [0.1, 0.1, None]}
    parquet.write_table(pa.table(rows), tmp_path / "a.parquet")
    assert [(each.object_id, each.redshift) for each in read_spectra(tmp_path / "a.parquet")] == [
        ("a", 0.1),
        ("c", None),
    ]
    assert "row 2, b: flux has 0 pixels" in caplog.text


def test_each_exposure_is_joined_from_its_own_arms(read):
    arms = [hdu({**PIXELS[half], "flux": FLUX[half] + at}) for half in (slice(200), slice(200, None)) for at in (0, 1)]
    first, second = read(*arms, hdu(PIXELS[::40], EXTNAME="LINES"))
    assert_plain(first)
    assert_plain(second, flux=FLUX + 1)


@pytest.mark.parametrize(("arms", "chunks"), [(1, 3), (2, 1)])
def test_an_archive_that_names_arms_is_split_only_if_each_row_is_whole(tmp_path, monkeypatch, arms, chunks):
    monkeypatch.setattr("broker.spectra.readers.walk.MANY_SPECTRA_BYTES", 0)
    rows = {name: np.split(np.array(PIXELS[name]), arms) * (600 // arms) for name in PIXELS.colnames}
    parquet.write_table(pa.table(rows | {"id": np.arange(600) // arms, "arm": ["x"] * 600}), tmp_path / "a")
    assert len(split([tmp_path / "a"], ReadOptions())) == chunks
    assert [len(spectrum.flux) for spectrum in read_spectra(tmp_path / "a")] == [400] * (600 // arms)


def test_columns_describes_only_the_table_of_pixels(tmp_path):
    odd = Table([WAVELENGTH, FLUX, SIGMA, [0.25] * 400], names=("x", "y", "dy", "z"))
    fits.HDUList([fits.PrimaryHDU(), hdu({"a": [1], "b": [2], "c": [3]}), hdu(odd)]).writeto(tmp_path / "a.fits")
    [spectrum] = read_spectra(tmp_path / "a.fits", columns="wavelength,flux,sigma")
    assert_plain(spectrum)
    assert spectrum.redshift == 0.25


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["fits", "ecsv"])
def test_astropys_own_kinds_of_column(tmp_path, form):
    magnitudes = (20 - 2.5 * np.log10(FLUX * WAVELENGTH**2)) * u.ABmag
    columns = {"wave": WAVELENGTH, "flux": magnitudes, "err": SIGMA / FLUX * 2.5 / np.log(10)}
    QTable(columns | {"time": Time(np.full(400, 6e4), format="mjd")}).write(tmp_path / f"a.{form}")
    assert_plain(*read_spectra(tmp_path / f"a.{form}"))


@pytest.mark.parametrize(("name", "warnings"), [("ZWARN", [0, 4]), ("ZWARNING", [4, 0])])
def test_multimodal_universes_warnings_in_their_two_senses(tmp_path, name, warnings):
    pixels = {"lambda": WAVELENGTH, "flux": FLUX, "ivar": SIGMA**-2, "mask": FLUX < 0}
    rows = {"spectrum": [pixels] * 2, name: [True, False], "object_id": ["a", "b"]}
    parquet.write_table(pa.table(rows), tmp_path / "a.parquet")
    assert [each.redshift_warning for each in read_spectra(tmp_path / "a.parquet")] == warnings


def test_rows_that_differ_in_one_pixel_have_their_own_identifiers_and_metadata(tmp_path):
    flux = (FLUX + np.eye(400)).astype("f4")
    Table({"wave": [WAVELENGTH] * 400, "flux": flux, "ivar": np.ones_like(flux)}).write(tmp_path / "a.fits")
    spectra = list(read_spectra(tmp_path / "a.fits"))
    assert len({each.spectrum_id for each in spectra}) == len({id(each.metadata) for each in spectra}) == 400
    assert spectra[7] == Spectrum(**dict(spectra[7]))
