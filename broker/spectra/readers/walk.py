"""The one way to walk many files: find them, split them into chunks, and read each chunk wherever it is sent."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Self

from broker.spectra.readers.catalog import Catalog, load_catalog
from broker.spectra.readers.desi import coadd_beside
from broker.spectra.readers.formats import count_spectra, printable_path, read_file
from broker.spectra.readers.meaning.pixels import RestFrameSpectrum
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.refusals import PartRejection, as_rejection
from broker.spectra.spectrum import Spectrum
from broker.support.errors import BrokerError, Rejection
from broker.support.text import printable

CHUNK_SPECTRA = 256
# Files of a few spectra each are not opened to count them, so their size bounds a chunk too.
CHUNK_BYTES = 64_000_000
_ROWS_PER_OPENING = 4096  # `read_spectra` reopens a large file this often, which frees the pages that it has mapped
# Only a larger file is opened to see whether it must be split.
MANY_SPECTRA_BYTES = 8_000_000
# What lies beside spectra in a folder. Such a file is still read if it is named.
NOT_SPECTRA = (
    ".md", ".rst", ".pdf", ".png", ".jpg", ".jpeg", ".html", ".log", ".py", ".ipynb", ".sh", ".toml", ".yaml", ".yml",
    ".json", ".jsonl", ".sha1sum", ".sha256sum", ".md5",
)  # fmt: skip

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chunk:
    """A few hundred spectra, not yet read: whole files, or some rows of one large file. It is small and picklable."""

    names: str
    """The files' paths, joined by NUL, because millions of Path objects would take gigabytes."""
    options: ReadOptions
    rows: tuple[int, int] | None = None
    folder: Path = field(default_factory=Path.cwd)
    """Where relative paths start, which a worker's own folder need not be."""
    listed: Counter[bool] = field(default_factory=Counter, repr=False, compare=False)
    """Once it is read, how many of its spectra had a row in the catalogue, and how many had none."""

    @classmethod
    def of(cls, files: Iterable[Path], options: ReadOptions, rows: tuple[int, int] | None = None) -> Self:
        return cls("\0".join(map(str, files)), options, rows)

    @property
    def files(self) -> list[Path]:
        return list(map(Path, self.names.split("\0")))

    def read(self) -> Iterator[tuple[str, Spectrum | Rejection]]:
        """Each spectrum, or why it cannot be read, with the file that it came from."""
        catalog = load_catalog(self.folder / self.options.catalog) if self.options.catalog else None
        for path in self.files:
            source, whole = printable_path(path), self.folder / path
            try:
                options = catalog.options_for(whole, self.options) if catalog else self.options
                for item in read_file(whole, options, slice(*self.rows or (None,))):
                    yield source, item if isinstance(item, Rejection) else self._completed(item, whole, catalog)
            except Exception as error:  # no file, however odd, may stop the thousands after it
                yield source, as_rejection(error)

    def _completed(self, spectrum: Spectrum, path: Path, catalog: Catalog | None) -> Spectrum | Rejection:
        """With the catalogue's fields, and the options' for what it still lacks."""
        given = {name: value for name, value in self.options.fields.items() if getattr(spectrum, name) is None}
        if catalog:
            try:
                listed = catalog.fields_for(spectrum, path)
            except Rejection as rejection:
                self.listed[True] += 1
                return PartRejection(rejection.cause, rejection.detail)
            self.listed[listed is not None] += 1
            given |= listed or {}
        if given.get("redshift", spectrum.redshift) != spectrum.redshift:
            given.setdefault("redshift_warning", None)  # it was about the file's own redshift
        if type(spectrum) is RestFrameSpectrum:
            # The file's own redshift, if it has one, is the one that its wavelengths were divided by.
            z = given.get("redshift", 0) if spectrum.redshift is None else spectrum.redshift
            spectrum = Spectrum(**dict(spectrum) | {"wavelength": spectrum.wavelength * (1 + z), "redshift": z})
        return (spectrum.model_copy(update=given) if given else spectrum).allowing_for_smoothing()


def catalog_report(listed: Counter[bool], options: ReadOptions) -> str:
    """What to tell of the spectra for which the catalogue had no row, if there were any."""
    if not (options.catalog and listed[False]):
        return ""
    if listed[True]:
        return f"The catalogue has no row for {listed[False]:,} of {listed.total():,} spectra."
    return load_catalog(Path(options.catalog).absolute()).mismatch(listed[False])


def find_files(paths: Sequence[Path], leave_out: Iterable[Path | None] = ()) -> Iterator[Path]:
    """The files named, and those anywhere inside the folders named, in order and once each."""
    named = {_place(path) for path in paths if not path.is_dir()}
    done = {_place(Path(path)) for path in leave_out if path}
    visited: set[Path] = set()

    def inside(folder: Path) -> Iterator[Path]:
        if (real := folder.resolve()) in visited:
            return
        visited.add(real)
        try:
            entries = sorted((entry.name, entry.is_dir()) for entry in os.scandir(folder))
        except PermissionError:
            yield folder  # to be refused by name, like a file that cannot be read
            return
        for name, is_folder in entries:
            if name.startswith(".") or (real, name) in named or (real, name) in done:
                continue
            if is_folder:
                yield from inside(folder / name)
            elif not name.lower().endswith(NOT_SPECTRA) and not coadd_beside(folder / name):
                yield folder / name

    for path in paths:
        if path.is_dir():
            yield from inside(path)
        elif (coadd := coadd_beside(path)) and _place(coadd) in named:  # a shell's * gives a coadd's companions too
            continue
        elif (place := _place(path)) not in done:
            done.add(place)
            yield path


def _place(file: Path) -> tuple[Path, str]:
    return file.parent.resolve(), file.name


def split(files: Iterable[Path], options: ReadOptions, rows: int = CHUNK_SPECTRA) -> list[Chunk]:
    """The files as chunks, in order. A file of many spectra is cut every so many `rows`."""
    chunks: list[Chunk] = []
    waiting: list[Path] = []
    waiting_bytes = 0
    for file in files:
        size = 0
        with suppress(OSError):  # reading will name the cause
            size = file.stat().st_size
        count = count_spectra(file, options) if size > MANY_SPECTRA_BYTES else 1
        if waiting and (count > 1 or len(waiting) == CHUNK_SPECTRA or waiting_bytes > CHUNK_BYTES):
            chunks.append(Chunk.of(waiting, options))
            waiting, waiting_bytes = [], 0
        if count > 1:
            chunks += (Chunk.of([file], options, (at, at + rows)) for at in range(0, count, rows))
        else:
            waiting.append(file)
            waiting_bytes += size
    return [*chunks, Chunk.of(waiting, options)] if waiting else chunks


def read_spectra(path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], **options: Any) -> Iterator[Spectrum]:
    """Every spectrum in a file, a folder or a list of them. `options` are the fields of `ReadOptions`.

    A file that cannot be read raises a `BrokerError`. Among several it is skipped, and named and counted in the log.
    So is one faulty spectrum among a file's many.
    """
    starts = [Path(each).expanduser() for each in ([path] if isinstance(path, str | os.PathLike) else path)]
    if missing := [start for start in starts if not start.exists()]:
        raise BrokerError(f"no such file or folder: {missing[0]}")
    reading = ReadOptions(**options)
    chunks = split(find_files(starts, [reading.catalog]), reading, _ROWS_PER_OPENING)
    return _spectra(chunks, in_folder=len(starts) > 1 or any(map(Path.is_dir, starts)))


def _spectra(chunks: list[Chunk], *, in_folder: bool) -> Iterator[Spectrum]:
    read, skipped, first = 0, 0, None
    for source, item in chain.from_iterable(map(Chunk.read, chunks)):
        if isinstance(item, Spectrum):
            read += 1
            yield item
            continue
        rejection = Rejection(item.cause, f"{source}: {item.detail}")
        if not in_folder and not isinstance(item, PartRejection):
            raise rejection
        skipped, first = skipped + 1, first or rejection
        log.warning("Skipped %s", printable(f"{source}: {item}"))
    if first and not read and not in_folder:
        raise first
    if skipped:
        log.warning("Skipped %d in all.", skipped)
    if (listed := sum((chunk.listed for chunk in chunks), Counter[bool]())) and not listed[True]:
        log.warning("%s", printable(catalog_report(listed, chunks[0].options)))
