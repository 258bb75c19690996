import csv
import tracemalloc
from datetime import UTC, datetime

import astropy.units as u
import pytest
from astropy.table import Table

from broker import BrokerError, read_spectra
from broker.spectra.simulate import simulate
from tests.parts import shared
from tests.rig.files import write_coadd, write_spec, write_text

GALAXY = next(simulate(1, redshift=0.125))


@pytest.fixture
def folder(tmp_path):
    write_text(tmp_path / "007.csv", "wave,flux,ivar", GALAXY.wavelength, GALAXY.flux, GALAXY.ivar)
    write_spec(tmp_path / "night/spec.fits", GALAXY, ZWARNING=4)
    return tmp_path


def redshifts(folder, catalog, **options):
    (folder / "z.txt").write_text(catalog)
    return [spectrum.redshift for spectrum in read_spectra(folder, catalog=folder / "z.txt", **options)]


@pytest.mark.parametrize("cell", ["", "nan", "-1", "-9999", "7"])
def test_a_placeholder_in_a_catalogue_gives_no_redshift(folder, cell):
    assert redshifts(folder, f"file,z\n007.csv,{cell}\nspec.fits,{cell}\n") == [None, 0.125]


@pytest.mark.parametrize(
    ("comment", "expected"), [("SPEC_RES = 355", 355), ("SPECRES = 18.0", 100), ("SPEC_RP = 0", 100)]
)
def test_the_resolution_option_serves_spectra_that_declare_none(tmp_path, comment, expected):
    write_text(tmp_path / "a.csv", f"# {comment}\nwave,flux", GALAXY.wavelength, GALAXY.flux)
    assert next(read_spectra(tmp_path, resolution=100)).resolution == expected


def test_one_redshift_serves_only_spectra_that_have_none(folder):
    write_spec(folder / "unknown.fits", GALAXY, Z=-9999.0)
    assert [spectrum.redshift for spectrum in read_spectra(folder, redshift=0)] == [0, 0.125, 0]


@pytest.mark.parametrize(
    "catalog",
    [
        "file,z\n007.csv,0.2\n",
        "Name;Redshift\r\n\r\n007;0,2\r\n",
        "Galaxy redshift file\nfile,z\n# the file and its redshift\n007.csv,0.2\n",
        "My targets\n# id  z  note\n007  0.2  'x'\nother  0.3  y\n",
        "z,File Name,\n0.2,C:\\data\\007.CSV,\n,spec.fits,\n",
    ],
)
def test_a_catalogue_as_people_write_it(folder, catalog, caplog):
    assert redshifts(folder, catalog) == [0.2, 0.125]
    assert not caplog.records


@pytest.mark.parametrize("key", ["sdss-0266-51602-0001", "night/spec.fits", "spec"])
def test_a_catalogue_overrides_the_file_and_its_warning(folder, key):
    assert redshifts(folder, f"id,z\n{key},0.3\nday/spec.fits,\n", redshift=0.05) == [0.05, 0.3]
    assert next(read_spectra(folder / "night", catalog=folder / "z.txt")).redshift_warning is None


@pytest.mark.parametrize("name", ["z.fits", "z.ecsv", "z.csv"])
def test_long_identifiers_match_exactly(tmp_path, name):
    Table({"TARGETID": [2**60 + 2, 2**60 + 1], "Z": [0.2, 0.1]}).write(tmp_path / name)
    spectra = read_spectra(write_coadd(tmp_path / "a.fits", [2**60 + 1, 2**60 + 2]), catalog=tmp_path / name)
    assert [spectrum.redshift for spectrum in spectra] == [0.1, 0.2]


def test_two_redshifts_for_one_spectrum_refuse_only_that_one(folder, caplog):
    assert redshifts(folder, "file,z\n007.csv,0.2\n007.csv,0.3\n") == [0.125]
    assert "2 different redshifts for 007.csv" in caplog.text


@pytest.mark.parametrize(
    ("catalog", "message"),
    [
        ("a,b\n1,2\n", "needs a column named redshift or z"),
        ("id,z\n007,high\n", "line 2"),
        ("id,ra\n\n007,400\n", "line 3, column ra"),
        ('id,z,note\n007,0.1,"open\nb,0.2,x\n', "never closed"),
        ("targetid,z\n3.96333E+16,0.1\n", "rounded as a number"),
        ("id,observed_at\n007,45304\n", "an MJD or a spreadsheet's date"),
        ("id,z\n007,0,1\n", "line 2 has 3"),
        ("id z\n007 0.1\nmy galaxy 0.2\n", "line 3 has 3: put a name with spaces in double quotes"),
    ],
)
def test_a_faulty_catalogue_stops_everything(folder, catalog, message):
    with pytest.raises(BrokerError, match=f"cannot read the catalogue .*{message}"):
        redshifts(folder, catalog)


def test_a_catalogue_may_give_any_field(folder):
    given = {
        "spectrum_id": "mine", "object_id": "NGC 1", "survey": "DESI", "program": "dark", "exposure_id": "7",
        "fiber": 3, "redshift": 0.5, "redshift_warning": 4, "spectral_class": "QSO", "purpose": "test", "dec": -0.5,
        "resolution": 350,
    }  # fmt: skip
    row = {
        "file": "007.csv",
        "ra": "12:30:00",
        "mjd": 60000.5,
        "metadata": '{"a": 1}',
        "note": 'two\n# "lines"',
    } | given
    with (folder / "z.txt").open("w", newline="") as file:
        csv.writer(file).writerows([row, row.values()])
    listed, other = read_spectra(folder, catalog=folder / "z.txt", survey="mine")
    noon = datetime(2023, 2, 25, 12, tzinfo=UTC)
    assert listed.observation() == given | {"ra": 187.5, "observed_at": noon, "metadata": {"a": 1}}
    assert (other.survey, other.redshift) == ("SDSS", 0.125)


@pytest.mark.parametrize("form", ["csv", "votable", "parquet", "ascii.ipac"])
def test_a_catalogue_of_classes_needs_no_redshifts(folder, form):
    Table({"Name": ["007", "other"], "Class": ["STAR", "QSO"]}).write(folder / ".classes", format=form)
    assert [each.spectral_class for each in read_spectra(folder, catalog=folder / ".classes")] == ["STAR", "GALAXY"]


def test_a_file_of_many_targets_may_have_a_row_for_each(tmp_path):
    (tmp_path / "z.txt").write_text("file,targetid,z\na.fits,2,0.2\na.fits,1,0.1\nb.fits,3,0.3\n")
    spectra = read_spectra(write_coadd(tmp_path / "a.fits", [1, 2, 3]), catalog=tmp_path / "z.txt")
    assert [spectrum.redshift for spectrum in spectra] == [0.1, 0.2, None]


def test_the_shared_epochs_read_with_their_catalogue():
    folder = shared("data/epochs")
    [desi] = read_spectra(folder / "spectra/desi-075448.10+345828.5.csv.gz", catalog=folder / "catalog.csv")
    found = (desi.survey, desi.spectral_class, desi.redshift, desi.ra, desi.observed_at.year, desi.object_id)
    assert found == ("DESI", "QSO", 0.7311, 118.7004, 2021, "075448.10+345828.5")


def test_columns_that_are_not_used_take_no_memory(folder):
    (folder / "z.txt").write_text("name,z,note\n" + "".join(f"{at:03},0.25,{'x' * 200}\n" for at in range(60_000)))
    tracemalloc.start()
    assert next(read_spectra(folder / "007.csv", catalog=folder / "z.txt")).redshift == 0.25
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3 * (folder / "z.txt").stat().st_size


def test_an_accent_matches_however_it_is_composed(folder):
    (folder / "007.csv").rename(folder / "b\N{LATIN SMALL LETTER E WITH ACUTE}.csv")
    (folder / "z.txt").write_text("name,z\nbe\N{COMBINING ACUTE ACCENT},0.2\n", "utf-8")
    assert next(read_spectra(folder, catalog=folder / "z.txt")).redshift == 0.2


def test_a_catalogue_that_matches_nothing_says_so(folder, caplog):
    assert redshifts(folder, "name,z\nNGC 1,0.2\n") == [None, 0.125]
    assert "No row of the catalogue matches any of the 2 spectra. Its column name starts with 'NGC 1'" in caplog.text


def test_wisereps_medium_and_units_apply_to_their_own_files(folder):
    rows = '007.csv,,0.2,Air,nm,mJy\nother.txt,spec.fits,0.3,Vacuum,Angstrom,"erg cm(-2) sec(-1) Ang(-1)"\n'
    assert redshifts(folder, f"Ascii file,Fits file,Redshift,WL Medium,WL Units,Spec. units\n{rows}") == [0.2, 0.3]
    listed = next(read_spectra(folder, catalog=folder / "z.txt"))
    told = next(read_spectra(folder / "007.csv", air=True, wavelength_unit="nm", flux_unit="mJy", redshift=0.2))
    assert listed == told


def test_hours_under_a_unit_of_degrees_are_refused(folder):
    Table({"id": ["007"], "ra": ["12:30:49.4"]}, units={"ra": "deg"}).write(folder / ".ra", format="ascii.ecsv")
    with pytest.raises(BrokerError, match="looks like hours, but its unit is deg"):
        list(read_spectra(folder, catalog=folder / ".ra"))


def test_a_catalogues_units_and_frame_are_heeded(folder):
    columns = {"file": ["007.csv"], "ra": [12.471556] * u.hourangle, "dec": [0.221085] * u.rad}
    Table(columns, meta={"EQUINOX": 1950}).write(folder / ".z.ecsv")
    spectrum = next(read_spectra(folder, catalog=folder / ".z.ecsv"))
    assert (spectrum.ra, spectrum.dec) == pytest.approx((187.706, 12.391), abs=1e-3)
