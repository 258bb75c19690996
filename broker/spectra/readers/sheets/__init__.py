"""Opens a file of any general format as sheets. Libraries are imported only for the formats that need them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from broker.spectra.readers.fits import Contents, is_fits
from broker.spectra.readers.sheet import Sheet
from broker.spectra.readers.sheets import described


def is_parquet(data: Contents) -> bool:
    return data[:4] == b"PAR1"


@contextmanager
def open_sheets(path: Path, data: Contents) -> Iterator[list[Sheet] | None]:
    """The sheets of a file that describes its own columns, or None for plain text. `data` is the file's contents."""
    if is_fits(data):
        from broker.spectra.readers.sheets.hdus import fits_sheets

        with fits_sheets(path, data) as sheets:
            yield sheets
    elif is_parquet(data):
        from broker.spectra.readers.sheets.parquet import parquet_sheet

        yield [parquet_sheet(path, data)]
    else:
        yield described.read(data)
