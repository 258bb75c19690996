"""Matching against the user's catalogues."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.units import arcsec, deg
from hypothesis import given
from hypothesis import strategies as st

from broker.known import Known, bulk
from broker.records.assessment import Assessment
from broker.support.errors import BrokerError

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
        ("name,glon,glat\na,1,2\n", "needs columns named ra and dec"),
        ("ra,dec\n1,2\n-0.4,187.7\n", "row 2 has RA -0.4° and Dec 187.7°"),
        ("ra,dec\n1,2\nsoon,3\n", "row 2 has 'soon'"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(tmp_path, text, cause, any_size):
    with pytest.raises(BrokerError, match=cause):
        Known(written(tmp_path, text))
