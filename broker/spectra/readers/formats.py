"""Tells a file's format from its content, and hands it to the reader for that format."""

import csv
from collections.abc import Iterator
from pathlib import Path

from broker.spectra.readers import desi, lamost, sdss
from broker.spectra.readers.fits import Fits, contents, is_fits
from broker.spectra.readers.options import ReadOptions
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Cause, Rejection

# What damage to a file can raise.
FILE_ERRORS = (Rejection, OSError, ValueError, csv.Error)
MAX_FITS_TABLE_BYTES = 256_000_000
_STEM_CHARACTERS = 200  # leaves room in an identifier for a digest
_SINGLE_SPECTRA = (
    (sdss.is_spec, sdss.read_spec),
    (sdss.is_spspec, sdss.read_spspec),
    (lamost.is_lamost, lamost.read_lamost),
)


def printable_path(path: Path | str) -> str:
    """A path as text that can be encoded, whatever bytes the file system holds."""
    return str(path).encode(errors="backslashreplace").decode()


def stem(path: Path) -> str:
    """A file's name without its extensions."""
    return printable_path(Path(path.name.removesuffix(".gz")).stem)[:_STEM_CHARACTERS]


def count_spectra(path: Path) -> int:
    """How many spectra a file holds. One that cannot be read counts as one, and is refused when its turn comes."""
    try:
        data = contents(path)
        return len(desi.fibermap(Fits(data)) or [None]) if is_fits(data) else 1
    except FILE_ERRORS:
        return 1


def read_file(path: Path, options: ReadOptions, rows: slice = slice(None)) -> Iterator[Spectrum]:
    """The spectra of one file. `rows` picks some of a file that has many. Only tables import astropy."""
    data = contents(path)
    if not is_fits(data):
        from broker.spectra.readers.tables import read_text_table

        yield read_text_table(data, stem(path), options)
        return
    file = Fits(data)
    if read := next((read for recognise, read in _SINGLE_SPECTRA if recognise(file)), None):
        yield read(file)
    elif targets := desi.fibermap(file):
        yield from desi.read_coadd(file, targets, path, rows)
    elif not desi.is_redrock(file):  # which is read with its coadd
        from broker.spectra.readers.tables import read_fits_table

        if len(data) > MAX_FITS_TABLE_BYTES:
            raise Rejection(Cause.TOO_LARGE, f"{len(data):,} bytes is over the limit of 256 MB for a FITS table")
        yield read_fits_table(data, stem(path), options)
