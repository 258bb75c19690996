"""The one way to walk many files: find them, split them into chunks, and read each chunk wherever it is sent."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from broker.errors import BrokerError, Cause, Rejection, describe
from broker.spectra.readers.formats import FILE_ERRORS, count_spectra, printable_path, read_file
from broker.spectra.readers.options import ReadOptions
from broker.spectra.spectrum import Spectrum

CHUNK_SPECTRA = 256
# Files of a few spectra each are not opened to count them, so their size bounds a chunk too.
CHUNK_BYTES = 64_000_000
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

    files: tuple[Path, ...]
    options: ReadOptions
    rows: tuple[int, int] | None = None
    folder: Path = field(default_factory=Path.cwd)
    """Where relative paths start, which a worker's own folder need not be."""

    def read(self) -> Iterator[tuple[str, Spectrum | Rejection]]:
        """Each spectrum, or why it cannot be read, with the file that it came from."""
        for path in self.files:
            source = printable_path(path)
            for item in self._read(self.folder / path):
                yield source, item if isinstance(item, Rejection) else self._with_redshift(item, self.folder / path)

    def _read(self, path: Path) -> Iterator[Spectrum | Rejection]:
        try:
            yield from read_file(path, self.options, slice(*self.rows or (None,)))
        except Rejection as rejection:
            yield rejection.with_traceback(None)
        except ValidationError as error:
            yield Rejection(Cause.INVALID, describe(error))
        except FILE_ERRORS as error:
            yield Rejection(Cause.UNREADABLE, getattr(error, "strerror", None) or str(error))
        except Exception as error:  # no file, however odd, may stop the thousands after it
            yield Rejection(Cause.UNREADABLE, f"its layout is unexpected ({type(error).__name__}: {error})")

    def _with_redshift(self, spectrum: Spectrum, path: Path) -> Spectrum | Rejection:
        redshift = None
        if self.options.catalog:
            from broker.spectra.readers.catalog import load_catalog

            try:
                redshift = load_catalog(self.folder / self.options.catalog).redshift(spectrum, path)
            except Rejection as rejection:
                return rejection
        # Pipelines write NaN, -1 or -9999 where they found none.
        if redshift is None and not (spectrum.redshift is not None and spectrum.redshift > -1):
            redshift = self.options.redshift
        if redshift is None or redshift == spectrum.redshift:
            return spectrum
        return spectrum.model_copy(update={"redshift": float(redshift), "redshift_warning": None})


def find_files(paths: Iterable[Path], leave_out: Path | None = None) -> list[Path]:
    """The files named, and those anywhere inside the folders named, in order and once each."""
    visited: set[Path] = set()

    def inside(folder: Path) -> Iterator[Path]:
        if (real := folder.resolve()) in visited:
            return
        visited.add(real)
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith("."):
                continue
            if entry.is_dir():
                yield from inside(folder / entry.name)
            elif not entry.name.lower().endswith(NOT_SPECTRA):
                yield folder / entry.name

    found = dict.fromkeys(file for path in paths for file in (inside(path) if path.is_dir() else [path]))
    return _without(leave_out, found)


def _without(other: Path | None, files: Iterable[Path]) -> list[Path]:
    return [file for file in files if not (other and file.name == other.name and file.resolve() == other.resolve())]


def split(files: list[Path], options: ReadOptions) -> list[Chunk]:
    """The files as chunks, in order. The catalogue is left out, should it lie among them."""
    chunks: list[Chunk] = []
    waiting: list[Path] = []
    waiting_bytes = 0

    def close() -> None:
        nonlocal waiting_bytes
        if waiting:
            chunks.append(Chunk(tuple(waiting), options))
        waiting.clear()
        waiting_bytes = 0

    for file in _without(Path(options.catalog) if options.catalog else None, files):
        size = 0
        with suppress(OSError):  # reading will name the cause
            size = file.stat().st_size
        if size > MANY_SPECTRA_BYTES and (count := count_spectra(file)) > 1:
            close()
            chunks += (Chunk((file,), options, (at, at + CHUNK_SPECTRA)) for at in range(0, count, CHUNK_SPECTRA))
            continue
        waiting.append(file)
        waiting_bytes += size
        if len(waiting) == CHUNK_SPECTRA or waiting_bytes > CHUNK_BYTES:
            close()
    close()
    return chunks


def read_spectra(path: str | os.PathLike[str], **options: Any) -> Iterator[Spectrum]:
    """Every spectrum in a file or a folder, one at a time. `options` are the fields of `ReadOptions`.

    A file that cannot be read raises a `BrokerError`. In a folder it is skipped, and named and counted in the log.
    """
    start = Path(path).expanduser()
    if not start.exists():
        raise BrokerError(f"no such file or folder: {start}")
    return _spectra(split(find_files([start]), ReadOptions(**options)), skip=start.is_dir())


def _spectra(chunks: list[Chunk], *, skip: bool) -> Iterator[Spectrum]:
    skipped = 0
    for chunk in chunks:
        for source, item in chunk.read():
            if isinstance(item, Spectrum):
                yield item
            elif skip:
                skipped += 1
                log.warning("Skipped %r: %s", source, item)
            else:
                raise Rejection(item.cause, f"{source}: {item.detail}")
    if skipped:
        log.warning("Skipped %d in all.", skipped)
