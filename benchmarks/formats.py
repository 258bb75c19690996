"""`read_spectra` on each general format, in CPU time per spectrum, against astropy in a loop.

The loop knows each layout in advance. It gives wavelength, flux and ivar in double precision, and the redshift.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from pyarrow import parquet

from benchmarks.common import Figure, cpu_seconds, galaxies
from broker import Spectrum, read_spectra

PIXELS = 3600
FILES = (5, 200)
ROWS = (50, 10_000)
DISTINCT_FILES = 5  # the rest are links to these, since astropy takes a second to write some formats
TABLES = {
    "FITS table": "fits",
    "VOTable": "votable",
    "IPAC table": "ascii.ipac",
    "journal table": "ascii.mrt",
    "ECSV": "ascii.ecsv",
    "CSV": "ascii.csv",
}


def pixels(spectrum: Spectrum) -> dict[str, Any]:
    return {name: getattr(spectrum, name)[:PIXELS].astype(np.float32) for name in ("wavelength", "flux", "ivar")}


def arrays(table: Any, redshift: float) -> object:
    return [np.array(table[name], float) for name in ("wavelength", "flux", "ivar")], float(redshift)


def write_image(spectrum: Spectrum, path: Path) -> None:
    scale = {"CTYPE1": "AWAV", "CUNIT1": "Angstrom", "CRVAL1": 3800.0, "CDELT1": 1.5, "CRPIX1": 1.0}
    header = fits.Header(scale | {"ROW1": "Spectrum", "ROW2": "Ivar", "Z": spectrum.redshift})
    fits.writeto(path, np.array([pixels(spectrum)[name] for name in ("flux", "ivar")]), header)


def read_image(path: Path) -> object:
    with fits.open(path) as hdus:
        [wavelength] = WCS(hdus[0].header, naxis=1).all_pix2world(np.arange(PIXELS), 0)
        return wavelength * 1e10, np.array(hdus[0].data, float), hdus[0].header["Z"]


def table_format(name: str) -> tuple[Callable[[Spectrum, Path], None], Callable[[Path], object]]:
    def write(spectrum: Spectrum, path: Path) -> None:
        Table(pixels(spectrum), dtype=[float] * 3).write(path, format=name)

    return write, lambda path: arrays(Table.read(path, format=name), 0)


def read_archive(path: Path) -> None:
    """It holds the whole table in memory. astropy needs pandas to read Parquet, so pyarrow stands in for it."""
    if path.suffix == ".fits":
        deque((arrays(row, row["z"]) for row in Table.read(path)), 0)
        return
    table = parquet.read_table(path)
    columns = {name: table[name].to_numpy() for name in table.column_names}
    rows = ({name: column[at] for name, column in columns.items()} for at in range(len(table)))
    deque((arrays(row, row["z"]) for row in rows), 0)


def compare(what: str, path: Path, count: int, loop: Callable[[], object]) -> Figure:
    assert sum(1 for _ in read_spectra(path)) == count
    ours, peer = (cpu_seconds(work, 3) / count * 1e6 for work in (lambda: deque(read_spectra(path), 0), loop))
    return Figure(what, ours, "µs", peer)


def folders(scratch: Path, real: list[Spectrum]) -> Iterator[Figure]:
    formats = {"FITS image": (write_image, read_image)} | {name: table_format(form) for name, form in TABLES.items()}
    for name, (write, read) in formats.items():
        for count in FILES:
            folder = scratch / f"{name} {count}"
            folder.mkdir()
            paths = [folder / str(serial) for serial in range(count)]
            for serial, path in enumerate(paths):
                write(real[serial], path) if serial < DISTINCT_FILES else path.hardlink_to(
                    paths[serial % DISTINCT_FILES]
                )
            yield compare(f"{name}, {count} files", folder, count, lambda r=read, p=paths: deque(map(r, p), 0))


def archives(scratch: Path, real: list[Spectrum]) -> Iterator[Figure]:
    for count in ROWS:
        chosen = [real[serial % len(real)] for serial in range(count)]
        table = Table([pixels(each) | {"z": each.redshift, "targetid": at} for at, each in enumerate(chosen)])
        for form in ("fits", "parquet"):
            path = scratch / f"archive.{form}"
            table.write(path, overwrite=True)

            yield compare(f"{form}, a spectrum in each of {count:,} rows", path, count, partial(read_archive, path))


def measure() -> Iterator[Figure]:
    real = [spectrum for spectrum in galaxies() if len(spectrum.flux) >= PIXELS]
    with TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        yield from folders(Path(scratch), real)
        yield from archives(Path(scratch), real)
