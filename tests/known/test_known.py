"""Matching against the user's catalogues."""

import zipfile

import numpy as np
import pytest
from astropy.coordinates import FK5, SkyCoord
from astropy.table import Table
from astropy.units import arcsec, deg, hour, hourangle, rad
from hypothesis import given
from hypothesis import strategies as st

from broker.known import Known, bulk
from broker.records.assessment import Assessment
from broker.support.errors import BrokerError
from tests.parts import shared

RA, DEC = 187.70592, -0.39111  # 12:30:49.42 −00:23:28.0
TEXTS = {
    "plain": "name,ra,dec\nM 87,187.70592,-0.39111\n",
    "TNS search": '"ID","Name","RA","DEC","Obj. Type"\n"1","M 87","12:30:49.42","-00:23:28.0","SN Ia"\n',
    "TNS daily": '2026-03-01 00:00:00\n"objid","name_prefix","name","ra","declination"\n1,M,87,187.70592,-0.39111\n',
    "spreadsheet": "\ufeffMy list;;\r\n\r\nObject;RA (deg);Dec (deg)\r\nM 87;187,70592;-0,39111\r\n;;\r\n",
    "spaces in cells": "MAIN_ID\tRAJ2000\tDEJ2000\nM 87\t12 30 49.42\t-00 23 28.0\n",
    "letters": "Name,R.A.,Decl.\nM 87,12h30m49.42s,−00d23m28.0s\n",
    "hours": "name,ra_hours,dec\nM 87,12.513728,-0.39111\n",
    "parts": "Name,RAh,RAm,RAs,DE-,DEd,DEm,DEs\nM 87,12,30,49.42,-,0,23,28.0\n",
    "parts, signed": "Name,RAh,RAm,RAs,DEd,DEm,DEs\nM 87,12,30,49.42,-00,23,28.0\n",
    "radians": "name,RA [rad],Dec [rad]\nM 87,3.27608633,-0.00682616\n",
    "degrees in parts": "name,RA (deg),Dec (deg)\nM 87,187:42:21.3,-00:23:28.0\n",
    "degrees in parts, below 24": "name,RA (d:m:s),Dec\nother,12:30:00,1\nM 87,187:42:21.3,-0.39111\n",
    "lookalikes": "Rad,alpha,delta,name,RA_ICRS,DE_ICRS,e_RA_ICRS\n1,2,3,M 87,187.70592,-0.39111,4\n",
    "a target's and a fibre's": "plug_ra,plug_dec,name,target_ra,target_dec\n1,2,M 87,187.70592,-0.39111\n",
    "twice": "name,RA,Dec,RAdeg,DEdeg\nM 87,12:30:49.42,-00:23:28,187.70592,-0.39111\n",
    "B1950": "name,RA1950,DE1950\nM 87,187.06511,-0.11502\n",
    "B1950 in a title": "# Positions are B1950\nname,RA,Dec\nM 87,187.06511,-0.11502\n",
    "an equinox in each row": "name,RA,Dec,Equinox\nother,1,2,J2000\nM 87,187.06511,-0.11502,1950\n",
    "one angle in parts": "name,RAh,RAm,RAs,Dec\nM 87,12,30,49.42,-0.39111\n",
    "Pan-STARRS": "objName,raMean,decMean\nM 87,187.70592,-0.39111\n",
    "Rubin": "objectId,coord_ra,coord_dec\nM 87,187.70592,-0.39111\n",
    "RAd": "name,Rad,RAd,DEd\nM 87,1,187.70592,-0.39111\n",
    "SkyCoord as text": 'name,coord\nM 87,"187.70592,-0.39111"\n',
    "galactic": "name,GLON,GLAT\nM 87,291.88773,62.03779\n",
    "VizieR": "#Column\tRA\t(A9)\tRight ascension (B1950)\n\nRA;DE;Name\ndeg;deg; \n--;--;--\n"
    "187.06511;-0.11502;M 87\n\n",
    "VizieR, sexagesimal": '_RAJ2000|_DEJ2000|Name\n"h:m:s"|"d:m:s"| \n--|--|--\n12 30 49.42|-00 23 28.0|M 87\n',
    "SIMBAD": "C.D.S.  -  SIMBAD4 rel 1.8\n\ncoord 12 30 49 -00 23 28 (ICRS, J2000, 2000.0), radius: 2 arcmin\n----\n\n"
    "Number of objects : 2\n\n# |identifier|typ|  coord1 (ICRS,J2000/2000)  |#bib\n--|---|---|---|---\n"
    "1 |M 87      |G  |12 30 49.42 -00 23 28.0     | 1\n2 |lost |G|No Coord. |0\n=========\n",
    "SIMBAD, in degrees": "#\tidentifier\tcoord1 (ICRS,J2000/2000)\n-\t--\t--\n1\tM 87\t187.70592 -00.39111\n",
    "gaps": "name,ra,dec,ra_err\nlost,,,1\nlost,-9999,-9999,1\nM 87,187.70592,-0.39111,1\n",
}


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """Large tables take another way through pyarrow, and must come out the same."""
    if request.param == "large":
        monkeypatch.setattr(bulk, "LARGE_BYTES", 0)
        monkeypatch.setattr(bulk, "LARGE_ROWS", 0)


def written(folder, text):
    (folder / "mine.csv").write_text(text, "utf-8")
    return folder / "mine.csv"


@pytest.mark.parametrize("layout", TEXTS)
def test_tables_as_people_save_them(tmp_path, layout, any_size):
    found = Known(written(tmp_path, TEXTS[layout])).nearest(RA, DEC + 1 / 3600)
    assert (found.name, found.catalog, found.separation) == ("M 87", "mine.csv", pytest.approx(1, abs=0.03))


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz", "a.parquet", "a.vot", "a.ecsv"])
@pytest.mark.parametrize("position", [(RA, DEC), ("12:30:49.42", "-00:23:28.0")])
def test_binary_tables_and_votables(tmp_path, name, position, any_size):
    table = Table(rows=[(2**62 + 1, *position)], names=["TARGETID", "TARGET_RA", "TARGET_DEC"])
    table.write(tmp_path / name, format="votable" if name.endswith("vot") else None)
    assert Known(str(tmp_path / name)).nearest(RA, DEC).name == str(2**62 + 1)


@given(
    st.sampled_from([0, 1e-4, 123.4, 359.9999]),
    st.sampled_from([-90, -89.9998, -45, 0.01, 89.9999, 90]),
    st.integers(0, 1000),
)
def test_the_nearest_is_astropys_also_at_ra_0_and_the_poles(tmp_path_factory, ra, dec, seed):
    rng, here = np.random.default_rng(seed), SkyCoord(ra * deg, dec * deg)
    near = here.directional_offset_by(rng.uniform(0, 360, 4) * deg, rng.uniform(0, 8, 4) * arcsec)
    rows = "".join(f"{each.ra.deg:.12f},{each.dec.deg:.12f}\n" for each in near)
    found = Known(written(tmp_path_factory.mktemp("known"), "ra,dec\n" + rows)).nearest(ra, dec)
    separations = here.separation(near).arcsec
    expected = (f"row {separations.argmin() + 1}", pytest.approx(separations.min(), abs=0.011))
    assert (found and (found.name, found.separation)) == (expected if separations.min() <= 2 else None)


def test_it_keeps_all_the_unknown_or_a_watch_list(tmp_path):
    path = written(tmp_path, TEXTS["plain"] + "origin,0,0\n")
    records = [
        Assessment(spectrum_id=name, ra=ra, dec=dec, model_version="v", verdict="normal")
        for name, ra, dec in [("listed", RA, DEC), ("new", 1, 1), ("nowhere", None, None), ("zeros", 0, 0)]
    ]

    def kept(keep):
        marked = filter(None, map(Known(path, keep=keep).mark, records))
        return {record.spectrum_id: record.known and record.known.name for record in marked}

    assert kept("known") == {"listed": "M 87"}
    assert kept("unknown") == {"new": None, "nowhere": None, "zeros": None}
    assert kept("all") == kept("known") | kept("unknown")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,Rad,dec\na,1,2\n", "needs columns named ra and dec"),
        ("ra,dec\n1,2\n-0.4,187.7\n", "row 2 has RA -0.4° and Dec 187.7°"),
        ("ra,dec,RAJ2000,DEJ2000\n1,2,3,4\n", "different positions are given by RAJ2000, DEJ2000 and by ra, dec"),
        ("ra,dec\n-9999,-9999\n", "no row has a position"),
        ("name ra dec\nM87 1 2\nNGC 1275 3 4\n", "line 3 has 4: put a name with spaces in double quotes"),
        ("ra,dec\n1,2\nsoon,3\n", "row 2: 'soon' is not a number .angles are like"),
        ("RA (deg),Dec (deg)\n12:30:49.4,-00:23:28\n", "row 1: 12:30:49.4 looks like hours, but its unit is deg"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(tmp_path, text, cause, any_size):
    with pytest.raises(BrokerError, match=cause):
        Known(written(tmp_path, text))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["a.fits", "a.parquet", "a.ecsv"])
@pytest.mark.parametrize("frame", ["icrs", "fk4", "galactic", FK5(equinox="J1975"), hourangle, rad])
def test_units_and_frames_as_astropy_saves_them(tmp_path, name, frame):
    here = SkyCoord([RA] * deg, [DEC] * deg)
    if frame is hourangle and name == "a.fits":  # which has no such unit, so that people write h
        columns = {"ra": here.ra.hour * hour, "dec": here.dec.deg * deg}
    elif frame is hourangle or frame is rad:
        columns = {"ra": here.ra.to_value(frame) * frame, "dec": here.dec.rad * rad}
    else:
        columns = {"target" if frame == "fk4" else "coord": here.transform_to(frame)}
    Table({"name": ["M 87"], **columns}).write(tmp_path / name)
    assert Known(tmp_path / name).nearest(RA, DEC).separation == 0


def test_a_votables_system_and_terms(tmp_path):
    old = SkyCoord(RA * deg, DEC * deg).fk4
    fields = (f'<FIELD name="{axis}0" ucd="pos.eq.{axis}" ref="old" datatype="double"/>' for axis in ("ra", "dec"))
    rows = f"<DATA><TABLEDATA><TR><TD>{old.ra.deg}</TD><TD>{old.dec.deg}</TD></TR></TABLEDATA></DATA>"
    inside = f'<COOSYS ID="old" system="eq_FK4" equinox="B1950"/><TABLE>{"".join(fields)}{rows}</TABLE>'
    assert (
        Known(written(tmp_path, f"<VOTABLE><RESOURCE>{inside}</RESOURCE></VOTABLE>")).nearest(RA, DEC).separation == 0
    )


def test_tnss_zip_is_read_and_described(tmp_path, any_size):
    with zipfile.ZipFile(tmp_path / "tns.csv.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tns.csv", TEXTS["TNS daily"])
    assert Known(tmp_path / "tns.csv.zip").descriptions == [
        "tns.csv.zip: 1 of 1 rows have a position in ra, declination. "
        "The first, M 87, lies at RA 187.70592°, Dec -0.39111°."
    ]


@pytest.mark.parametrize("name", ["parts.csv", "hourangle.ecsv", "vizier.tsv", "skycoord.ecsv", "gaia.csv"])
def test_tables_from_bug_reports(name):
    place, called = ((187.7059, 12.3911), "1") if name == "gaia.csv" else ((146.85983, -0.8089), "Test galaxy A")
    found = Known(shared(f"data/reports/0.2.0/known-{name}")).nearest(*place)
    assert (found.name, found.separation) == (called, 0)
