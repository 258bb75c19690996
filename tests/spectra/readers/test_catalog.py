import pytest
from astropy.table import Table

from broker import BrokerError, read_spectra
from broker.spectra.simulate import simulate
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


def test_one_redshift_serves_only_spectra_that_have_none(folder):
    write_spec(folder / "unknown.fits", GALAXY, Z=-9999.0)
    assert [spectrum.redshift for spectrum in read_spectra(folder, redshift=0)] == [0, 0.125, 0]


@pytest.mark.parametrize(
    "catalog",
    [
        "file,z\n007.csv,0.2\n",
        "Name;Redshift\r\n\r\n007;0,2\r\n",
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
    ("catalog", "message"), [("a,b\n1,2\n", "needs a column named redshift or z"), ("id,z\n007,high\n", "line 2")]
)
def test_a_faulty_catalogue_stops_everything(folder, catalog, message):
    with pytest.raises(BrokerError, match=f"cannot read the catalogue .*{message}"):
        redshifts(folder, catalog)
