"""Tells a file's format from its content, and hands it to the reader for that format."""

from collections.abc import Iterator
from pathlib import Path

from broker.spectra.readers import desi, lamost, sdss
from broker.spectra.readers.fits import FitsFile, contents, is_fits
from broker.spectra.readers.meaning.spectra import count_rows, spectra_in
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.sheets import is_parquet, open_sheets
from broker.spectra.readers.sheets.plain import plain_sheet
from broker.spectra.spectrum import Spectrum
from broker.support.errors import Rejection

_STEM_CHARACTERS = 200  # leaves room in an identifier for a digest


def printable_path(path: Path | str) -> str:
    """A path as text that can be encoded, whatever bytes the file system holds."""
    return str(path).encode(errors="backslashreplace").decode()


def stem(path: Path) -> str:
    """A file's name without its extensions."""
    return printable_path(Path(path.name.removesuffix(".gz")).stem)[:_STEM_CHARACTERS]


def count_spectra(path: Path, options: ReadOptions) -> int:
    """How many spectra of a file can be read apart. A faulty file counts as one, and is refused when its turn comes."""
    try:
        data = contents(path)
        if is_fits(data) and (targets := desi.fibermap(FitsFile(data))):
            return len(targets)
        if not is_fits(data) and not is_parquet(data):
            return 1
        with open_sheets(path, data) as sheets:
            return count_rows(sheets or [], options)
    except Exception:
        return 1


def read_file(path: Path, options: ReadOptions, rows: slice = slice(None)) -> Iterator[Spectrum | Rejection]:
    """The spectra of one file, and a rejection for any one of several that is faulty. `rows` picks some of many."""
    data = contents(path)
    file = FitsFile(data) if is_fits(data) else None
    if file and sdss.is_spec(file):
        yield sdss.read_spec(file)
    elif file and sdss.is_spspec(file):
        yield sdss.read_spspec(file)
    elif file and lamost.is_lamost(file):
        yield lamost.read_lamost(file)
    elif file and (targets := desi.fibermap(file)):
        yield from desi.read_coadd(file, targets, path, rows, options)
    elif not file or desi.redshift_table(file) is None:  # redrock's file is read with its coadd
        with open_sheets(path, data) as sheets:
            yield from spectra_in(sheets or [plain_sheet(data, told=bool(options.columns))], stem(path), options, rows)
