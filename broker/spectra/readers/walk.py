"""The one way to walk many files: find them, split them into chunks, and read each chunk wherever it is sent."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from broker.errors import Cause, Rejection
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.sdss import read_spec
from broker.spectra.spectrum import Spectrum

CHUNK_SPECTRA = 256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Chunk:
    """A few hundred spectra, not yet read. It is small and picklable."""

    files: tuple[Path, ...]
    options: ReadOptions

    def read(self) -> Iterator[tuple[str, Spectrum | Rejection]]:
        """Each spectrum, or why it cannot be read, with the file that it came from."""
        for path in self.files:
            try:
                yield str(path), read_spec(path)
            except (OSError, ValueError, KeyError) as error:
                yield str(path), Rejection(Cause.UNREADABLE, str(error))


def find_files(paths: Iterable[Path]) -> list[Path]:
    """The files named, and those anywhere inside the folders named, in order."""
    return [
        file for path in paths for file in (sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path])
    ]


def split(files: list[Path], options: ReadOptions) -> list[Chunk]:
    """The files as chunks, in order."""
    return [Chunk(tuple(files[at : at + CHUNK_SPECTRA]), options) for at in range(0, len(files), CHUNK_SPECTRA)]


def read_spectra(path: str | PathLike[str], **options: Any) -> Iterator[Spectrum]:
    """Every spectrum in a file or a folder."""
    for chunk in split(find_files([Path(path)]), ReadOptions(**options)):
        for source, item in chunk.read():
            if isinstance(item, Spectrum):
                yield item
            elif Path(path).is_dir():
                log.warning("Skipped %s: %s", source, item)
            else:
                raise Rejection(item.cause, f"{source}: {item.detail}")
