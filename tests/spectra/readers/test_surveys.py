import csv
import gzip
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import fitsio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from broker import BrokerError, read_spectra
from broker.spectra.readers.walk import find_files
from broker.spectra.simulate import simulate
from tests.parts import shared
from tests.rig.files import table, write_coadd, write_spec

GALAXY = next(simulate(1))


def sample(name):
    return list(read_spectra(shared("data/formats") / name))


def test_every_sample_agrees_with_its_description_whatever_it_is_called(tmp_path):
    with shared("data/formats/expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 13
    for row in rows:
        spectra = sample(row["file"])
        assert len(spectra) == int(row["spectra"]), row
        for spectrum in spectra:
            ends = [float(row["first_wavelength"]), float(row["last_wavelength"])]
            assert_allclose(spectrum.wavelength[[0, -1]], ends, atol=0.011)
            assert spectrum.redshift == (pytest.approx(float(row["redshift"]), abs=1e-6) if row["redshift"] else None)
        renamed = shutil.copyfile(shared("data/formats") / row["file"], tmp_path / "renamed.txt")
        assert [copy.flux.tolist() for copy in read_spectra(renamed)] == [one.flux.tolist() for one in spectra]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "sdss/spec-0314-51641-0211.fits",
            ("sdss-0314-51641-0211-26", "1237648703524962654", "SDSS", "0314-51641", 211, "2000-04-07", "GALAXY", 232),
        ),
        (
            "sdss/spec-4444-55538-1000.fits",
            (
                "sdss-4444-55538-1000-v5_9_0",
                "1237654390025684107",
                "SDSS",
                "4444-55538",
                1000,
                "2010-12-08",
                "GALAXY",
                114,
            ),
        ),
        (
            "sdss/spSpec-51609-0304-087.fit",
            ("sdss-0304-51609-0087-spSpec", "756-1-2-666-90", "SDSS", "0304-51609", 87, "2000-03-06", "GALAXY", 215),
        ),
        (
            "desi/coadd-4-80613-thru20210324.fits",
            (
                "desi-iron-80613-cumulative-20210324-39633345008634465",
                "39633345008634465",
                "DESI",
                "80613-20210324",
                2233,
                "2021-03-25",
                "GALAXY",
                105,
            ),
        ),
        (
            "lamost/spec-55859-F5902_sp01-001_dr7.fits.gz",
            (
                "lamost-55859-F5902-01-001-DR7",
                "LAMOST J220848.54-020324.3",
                "LAMOST",
                "55859-F5902",
                1,
                "2011-10-24",
                "STAR",
                332,
            ),
        ),
    ],
)
def test_what_is_known_of_the_observation_is_filled(name, expected):
    [s] = sample(name)
    day = s.observed_at.date().isoformat()
    assert (s.spectrum_id, s.object_id, s.survey, s.exposure_id, s.fiber, day, s.spectral_class, int(s.ra)) == expected


def test_the_shared_spectra_agree_with_their_catalogue():
    with shared("data/sdss/catalog.csv").open() as file:
        rows = list(csv.DictReader(file))
    objects, identifiers = {}, set()
    for row in rows:
        [spectrum] = read_spectra(shared("data/sdss") / row["file"])
        # The catalogue has the first fit of this galaxy target of BOSS's, which a quasar template won.
        redshift = 0.17318 if row["file"].endswith("4414-55882-0184.fits.gz") else float(row["z"])
        assert spectrum.redshift == pytest.approx(redshift, abs=1e-6)
        assert (spectrum.spectral_class == "SKY") == (row["group"] == "sky")
        identifiers.add(spectrum.spectrum_id)
        objects.setdefault(spectrum.object_id, []).append(row["object"])
    objects.pop(None)
    assert len(identifiers) == len(rows)
    repeats = [names for names in objects.values() if len(names) > 1]
    assert repeats
    assert all(len(set(names)) == 1 for names in repeats)


def test_reading_a_survey_file_imports_no_astropy(tmp_path):
    code = "import sys, broker; list(broker.read_spectra(sys.argv[1])); assert 'astropy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, write_spec(tmp_path / "a.fits.gz", GALAXY)], check=True)


def test_sdss_v_names_a_field_and_a_target(tmp_path):
    absent = dict.fromkeys(("PLATE", "FIBERID", "PLUG_RA", "PLUG_DEC"))
    summary = {"FIELD": 15000, "CATALOGID": 27021597911984196, "RUN2D": "v6_1_3", "FIBER_RA": 1.5, "FIBER_DEC": -2.5}
    [spectrum] = read_spectra(write_spec(tmp_path / "a.fits", GALAXY, **absent | summary))
    assert spectrum.spectrum_id.startswith("sdss-15000-51602-27021597911984196-v6_1_3-")
    assert (spectrum.ra, spectrum.dec, spectrum.fiber) == (1.5, -2.5, None)


def test_placeholders_read_as_missing(tmp_path):
    [spectrum] = read_spectra(write_spec(tmp_path / "a.fits", GALAXY, PLUG_RA=-9999.0, BESTOBJID="   0", CLASS=" "))
    assert (spectrum.ra, spectrum.dec, spectrum.object_id, spectrum.spectral_class) == (None,) * 4
    assert spectrum.observed_at == datetime(2000, 2, 28, tzinfo=UTC)


def test_desi_sky_fibres_are_called_sky():
    classes = [spectrum.spectral_class for spectrum in sample("desi/coadd-sv3-dark-26065.fits")]
    assert classes == ["SKY", "SKY", None, "SKY", None]


@pytest.mark.parametrize("compress", [None, "RICE"])
def test_desi_arms_merge_by_inverse_variance(tmp_path, compress):
    _, spectrum = read_spectra(write_coadd(tmp_path / "coadd.fits", [5, 6], compress=compress))
    assert len(spectrum.wavelength) == 7781
    at = np.searchsorted(spectrum.wavelength, np.array([4000, 5780, 6000, 7560, 4400]) - 0.1)
    assert_allclose(spectrum.flux[at], [2, (2 + 2 * 3) / 3, 3, (2 * 3 + 3 * 4) / 5, 0])
    assert_allclose(spectrum.ivar[at], [1, 3, 2, 5, 0])


@pytest.mark.parametrize(("name", "extension"), [("redrock-7.fits", "REDSHIFTS"), ("zbest-7.fits.gz", "ZBEST")])
def test_desi_redshifts_are_joined_by_target_not_by_row(tmp_path, name, extension, caplog):
    write_coadd(tmp_path / "coadd-7.fits", [2**60 + 1, 2**60 + 2, 2**60 + 3])
    fits = table(TARGETID=[2**60 + 3, 2**60 + 1], Z=[0.3, 0.1], ZWARN=[4, 0], SPECTYPE=["QSO", "GALAXY"])
    fitsio.write(str(tmp_path / name), fits, extname=extension)
    found = [(one.redshift, one.redshift_warning, one.spectral_class) for one in read_spectra(tmp_path)]
    assert found == [(0.1, 0, "GALAXY"), (None, None, None), (0.3, 4, "QSO")]
    assert not caplog.records


def test_a_damaged_redrock_file_is_named(tmp_path):
    (tmp_path / "redrock-7.fits").write_bytes(b"SIMPLE  =")
    with pytest.raises(BrokerError, match=r"redrock-7\.fits, but the file is truncated"):
        list(read_spectra(write_coadd(tmp_path / "coadd-7.fits", [1])))


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    spec, coadd = write_spec(folder / "a.fits", GALAXY).read_bytes(), write_coadd(folder / "b.fits", [1]).read_bytes()
    return folder / "cut", [spec, gzip.compress(spec), coadd]


@given(st.integers(0, 2), st.floats(0, 0.95), st.booleans())
def test_a_file_cut_anywhere_is_refused(whole_files, which, share, between_blocks):
    path, wholes = whole_files
    size = int(share * len(wholes[which]))
    path.write_bytes(wholes[which][: size - size % 2880 * between_blocks])
    try:
        [spectrum] = read_spectra(path)
    except BrokerError as error:
        said = str(error)
    else:  # cut just after the pixels, which leaves a whole table without a redshift
        said = f"redshift {spectrum.redshift}"
    assert any(cause in said for cause in ("truncated", "empty", "no table", "neither", "redshift None"))


@pytest.mark.parametrize("place", [10, 12, 20_000])
def test_damage_to_a_gzipped_file_is_noticed(tmp_path, place):
    damaged = bytearray(write_spec(tmp_path / "a.fits.gz", GALAXY).read_bytes())
    damaged[place] ^= 0x16
    (tmp_path / "a.fits.gz").write_bytes(damaged)
    with pytest.raises(BrokerError, match="truncated or damaged"):
        list(read_spectra(tmp_path / "a.fits.gz"))


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ({"OBJTYPE": "GALAXY"}, ("GALAXY", 0.5, 0)),
        ({"OBJTYPE": "NA", "BOSS_TARGET1": 2}, ("GALAXY", 0.5, 0)),
        ({"OBJTYPE": "QSO"}, ("QSO", 2, 4)),
        ({"OBJTYPE": "NA", "BOSS_TARGET1": 0}, ("QSO", 2, 4)),
        ({"SOURCETYPE": "GALAXY", "CLASS_NOQSO": " "}, ("QSO", 2, 4)),
    ],
)
def test_only_galaxy_targets_of_boss_take_the_fit_without_quasars(tmp_path, target, expected):
    both = {"CLASS": "QSO", "Z": 2.0, "ZWARNING": 4, "CLASS_NOQSO": "GALAXY", "Z_NOQSO": 0.5, "ZWARNING_NOQSO": 0}
    [spectrum] = read_spectra(write_spec(tmp_path / "a.fits", GALAXY, **both | target))
    assert (spectrum.spectral_class, spectrum.redshift, spectrum.redshift_warning) == expected


def test_sdss_vs_first_release_has_its_field_in_the_header_and_no_objid(tmp_path):
    path = write_spec(tmp_path / "a.fits", GALAXY, PLATE=None, FIELD=47, OBJID=np.zeros(5, "i4"), CATALOGID=4544940698)
    with fitsio.FITS(str(path), "rw") as file:
        file[0].write_key("FIELDID", 15143)
    [spectrum] = read_spectra(path)
    assert (spectrum.exposure_id, spectrum.object_id) == ("15143-51602", "4544940698")


def test_an_objid_of_five_integers_names_no_object(tmp_path):
    [spectrum] = read_spectra(write_spec(tmp_path / "a.fits", GALAXY, OBJID=np.array([752, 40, 2, 596, 246])))
    assert spectrum.object_id is None


def test_daily_and_epoch_coadds_are_two_spectra_of_one_object(tmp_path):
    for name, exposures in (("daily", 8), ("epoch", 13)):
        write_spec(
            tmp_path / name / "spec.fits", GALAXY, PLATE=None, FIELD=112360, CATALOGID=7, SDSS_ID=9, NEXP=exposures
        )
    daily, epoch = read_spectra(tmp_path)
    assert daily.spectrum_id != epoch.spectrum_id
    assert daily.object_id == epoch.object_id == "9"


def test_desis_single_exposures_give_way_to_their_coadd(tmp_path):
    for name, targets in (("coadd-7.fits", [1]), ("spectra-7.fits.gz", [1, 1]), ("spectra-8.fits", [2])):
        write_coadd(tmp_path / name, targets)
    (tmp_path / "emline-7.fits").touch()
    for paths in ([tmp_path], sorted(tmp_path.iterdir())):
        assert [file.name for file in find_files(paths)] == ["coadd-7.fits", "spectra-8.fits"]
    assert len(list(read_spectra(tmp_path / "spectra-7.fits.gz"))) == 2


def test_a_missing_redrock_file_is_said(tmp_path, caplog):
    assert next(read_spectra(write_coadd(tmp_path / "coadd-7.fits", [1]))).redshift is None
    assert "coadd-7.fits has no redrock file beside it" in caplog.text


def test_lamosts_fibre_mask_is_its_warning():
    assert [spectrum.redshift_warning for spectrum in sample("lamost")] == [2, 0]
