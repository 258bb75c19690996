import gzip

import fitsio
import numpy as np
import pytest
from astropy.io import fits as astropy_fits
from numpy.testing import assert_array_equal

from broker.spectra.readers import fits
from broker.spectra.readers.fits import FitsFile, contents
from broker.support.errors import Rejection
from tests.parts import shared


def test_every_table_image_and_keyword_of_the_real_files_agrees_with_fitsio():
    paths = sorted(shared("data/formats").glob("*/*.fit*"))
    assert len(paths) == 9
    for path in paths:
        with fitsio.FITS(str(path)) as theirs:
            for ours, hdu in zip(FitsFile(contents(path)), theirs, strict=True):
                header = hdu.read_header()
                for keyword in filter(None, set(header.keys()) - {"COMMENT", "HISTORY", "CONTINUE"}):
                    if type(value := header[keyword]) in (int, float):
                        assert ours.number(keyword) == value
                    elif isinstance(value, str) and len(value) < 60:
                        assert ours.text(keyword) == value.strip()
                if ours.is_table:
                    rows = hdu.read(lower=True)
                    for name in (name for name in rows.dtype.names if rows[name].dtype.kind in "iuf"):
                        assert_array_equal(ours.table()[name].ravel(), rows[name].ravel())
                elif ours.shape:
                    assert_array_equal(ours.image(), hdu.read())


def test_columns_after_odd_ones_and_tables_after_a_heap_are_found(tmp_path):
    columns = [
        astropy_fits.Column("bits", "11X", array=np.ones((2, 11))),
        astropy_fits.Column("ragged", "PJ()", array=[np.arange(3000), np.arange(2)]),
        astropy_fits.Column("Big", "K", bzero=2**63, array=np.array([2**63 + 1, 5], "u8")),
        astropy_fits.Column("text", "6A", array=["a b", ""]),
    ]
    first = astropy_fits.BinTableHDU.from_columns(columns)
    first.header["OBSERVER"] = "O'Neil / END"
    last = astropy_fits.ImageHDU(np.array([1.5, 2.5]), name="LAST")
    last.scale("int16", bscale=0.5, bzero=1)
    astropy_fits.HDUList([astropy_fits.PrimaryHDU(), first, last]).writeto(tmp_path / "odd.fits")
    file = FitsFile(contents(tmp_path / "odd.fits"))
    assert file.table(1)["big"].tolist() == [2**63 + 1, 5]
    assert [file.table(1).cell("absent", "text", row=row) for row in (0, 1)] == ["a b", None]
    assert list(file)[1].text("OBSERVER") == "O'Neil / END"
    assert file.named("LAST").image().tolist() == [1.5, 2.5]


def test_a_gzipped_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(fits, "MAX_UNPACKED_BYTES", 1000)
    (tmp_path / "large.gz").write_bytes(gzip.compress(bytes(2000)))
    with pytest.raises(Rejection, match=r"too_large.*unpack it first"):
        contents(tmp_path / "large.gz")
