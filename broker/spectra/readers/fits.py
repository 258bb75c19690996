"""The headers, binary tables and images of survey files, as views of the file's bytes.

General FITS libraries describe every column of every table before they read any. An SDSS file has hundreds, so that
takes nine tenths of their time. Here a keyword is parsed only when it is asked for, and a table's layout only once.
"""

import mmap
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice
from math import isfinite, prod
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from broker.spectra.readers.sheet import cell_text
from broker.support.errors import Cause, Rejection

Contents = bytes | mmap.mmap

CARD = 80
BLOCK = 2880
MAX_UNPACKED_BYTES = 256_000_000
_GZIP_MAGIC, _ZIP_MAGIC = b"\x1f\x8b", b"PK\x03\x04"
_SIZE_CARDS = 5  # a table's header opens with these; the rest repeats from file to file
_PIECE = 1 << 20
_PIXEL_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_COLUMN_TYPES = {
    "L": "S1", "B": "u1", "I": ">i2", "J": ">i4", "K": ">i8", "E": ">f4", "D": ">f8",
    "C": ">c8", "M": ">c16", "P": "V8", "Q": "V16",
}  # fmt: skip
_COLUMN_CARD = re.compile(rb"T(TYPE|FORM|ZERO|SCAL)(\d+) *= *'?([^'/]*)")
_STRING = re.compile(r"'((?:[^']|'')*)'")


def contents(path: Path) -> Contents:
    """A file's bytes: mapped if it is plain, so that its size does not matter, and unpacked if it is packed."""
    if path.is_dir():
        raise ValueError("it is a folder that cannot be read")
    if not path.is_file():
        raise ValueError("no such file, or not a regular file")
    with path.open("rb") as file:
        if not (magic := file.read(len(_ZIP_MAGIC))):
            raise ValueError("the file is empty")
        if not magic.startswith((_GZIP_MAGIC, _ZIP_MAGIC)):
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        file.seek(0)
        try:  # ISA-L unpacks twice as fast as zlib.
            packed = _only_member(file) if magic == _ZIP_MAGIC else igzip.GzipFile(fileobj=file)  # type: ignore[no-untyped-call]
            pieces = list(islice(iter(partial(packed.read, _PIECE), b""), MAX_UNPACKED_BYTES // _PIECE + 1))
        except (EOFError, BadZipFile, zlib.error, igzip.BadGzipFile, isal_zlib.error, RuntimeError) as error:  # type: ignore[misc]
            raise ValueError(f"the packed file is truncated or damaged ({error})") from error
    if sum(map(len, pieces)) > MAX_UNPACKED_BYTES:
        raise Rejection(Cause.TOO_LARGE, "it unpacks to over the limit of 256 MB: unpack it first")
    return b"".join(pieces)


def _only_member(file: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise ValueError(f"a zip archive of {len(names):,} files: unpack it first, or save a spreadsheet as CSV")
    return archive.open(names[0])


def is_fits(data: Contents) -> bool:
    return data[:9] == b"SIMPLE  ="


def _find_card(data: Contents, opening: bytes, start: int = 0) -> int:
    """Where the first card with this opening starts, or -1."""
    at = data.find(opening, start)
    while at > 0 and at % CARD:
        at = data.find(opening, at + 1)
    return at


class Hdu:
    """One header and its data."""

    def __init__(self, data: Contents, start: int) -> None:
        end = _find_card(data, b"END".ljust(CARD), start)
        if end < 0:
            raise ValueError("the file is truncated inside a FITS header")
        self._data, self._cards = data, data[start:end]
        self._start = (end // BLOCK + 1) * BLOCK
        self.shape = tuple(self.integer(f"NAXIS{axis}") or 0 for axis in range(self.integer("NAXIS") or 0, 0, -1))
        self._bits = self.integer("BITPIX") or 0
        heap = self.integer("PCOUNT") or 0 if start else 0
        if self._bits not in _PIXEL_TYPES or min((heap, *self.shape)) < 0:
            raise ValueError("a FITS header is damaged")
        size = abs(self._bits) // 8 * prod(self.shape) + heap if self.shape else 0
        if self._start + size > len(data):
            raise ValueError(f"the file is truncated: it has {len(data):,} bytes of at least {self._start + size:,}")
        self.end = self._start + -(-size // BLOCK) * BLOCK

    def text(self, keyword: str) -> str:
        """A keyword's value, or the empty string."""
        at = _find_card(self._cards, f"{keyword:8}=".encode())
        if at < 0:
            return ""
        value = self._cards[at + 9 : at + CARD].decode("latin-1").lstrip()
        quoted = _STRING.match(value)
        return (quoted[1].replace("''", "'") if quoted else value.partition("/")[0]).strip()

    def number(self, keyword: str) -> float | None:
        try:
            value = float(self.text(keyword).replace("D", "E"))
        except ValueError:
            return None
        return value if isfinite(value) else None

    def integer(self, keyword: str) -> int | None:
        value = self.number(keyword)
        return None if value is None else int(value)

    @property
    def is_table(self) -> bool:
        return self._cards.startswith(b"XTENSION= 'BINTABLE")

    def image(self, rows: slice = slice(None)) -> NDArray[Any]:
        stored = np.ndarray(self.shape, _PIXEL_TYPES[self._bits], self._data, self._start)[rows]
        return scaled(stored, self.number("BSCALE") or 1, self.number("BZERO") or 0)

    def table(self) -> "Table":
        """The columns, of which an image has none."""
        if not self.is_table:
            return Table(np.empty(0, []), {})
        row, scales = _layout(self._cards[_SIZE_CARDS * CARD :])
        if row.itemsize != self.shape[1]:
            raise ValueError("a FITS table's columns do not add up to its width")
        return Table(np.ndarray(self.shape[0], row, self._data, self._start), scales)


@lru_cache(maxsize=256)
def _layout(cards: bytes) -> tuple[np.dtype[np.void], dict[str, tuple[float, float]]]:
    """A table's row type, with names in lower case, and the scale and zero of the columns that have them."""
    columns: dict[int, dict[bytes, str]] = {}
    for at in range(0, len(cards), CARD):
        if card := _COLUMN_CARD.match(cards, at, at + CARD):
            columns.setdefault(int(card[2]), {})[card[1]] = card[3].decode("latin-1").strip()
    types, scales = {}, {}
    for number, column in sorted(columns.items()):
        name = column.get(b"TYPE", "").lower()
        name = f"column {number}" if not name or name in types else name
        types[name] = column_type(column.get(b"FORM", ""))
        if b"SCAL" in column or b"ZERO" in column:
            scales[name] = float(column.get(b"SCAL", 1)), float(column.get(b"ZERO", 0))
    return np.dtype(list(types.items())), scales


@lru_cache(maxsize=256)
def column_type(form: str) -> str:
    parts = re.match(r"(\d*)([AXLBIJKEDCMPQ])", form)
    if not parts:
        raise ValueError(f"a FITS table has a column of unknown type {form!r}")
    count, code = int(parts[1] or 1), parts[2]
    if code in "AX":
        return f"S{count}" if code == "A" else f"V{-(-count // 8)}"
    return _COLUMN_TYPES[code] if count == 1 else f"({count},){_COLUMN_TYPES[code]}"


def scaled(stored: NDArray[Any], scale: float, zero: float) -> NDArray[Any]:
    """The values that stored numbers stand for."""
    if (scale, zero) == (1, 0):
        return stored
    if stored.dtype.kind == "i" and (scale, zero) == (1, 2 ** (8 * stored.itemsize - 1)):  # how FITS stores unsigned
        return np.asarray(stored.view(f">u{stored.itemsize}") ^ int(zero))
    return np.asarray(stored.astype(float) * scale + zero)


class Table:
    """The columns of a binary table, by their names in lower case."""

    def __init__(self, rows: NDArray[np.void], scales: dict[str, tuple[float, float]]) -> None:
        self._rows, self._scales = rows, scales

    def __len__(self) -> int:
        return len(self._rows)

    def __contains__(self, name: str) -> bool:
        return name in (self._rows.dtype.fields or ())

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            raise ValueError(f"a table lacks the column {name.upper()}")
        return scaled(self._rows[name], *self._scales.get(name, (1, 0)))

    def cell(self, *names: str, row: int = 0) -> Any:
        """The plain value in the first of these columns that has one, or None."""
        for name in filter(self.__contains__, names):
            value = self[name][row : row + 1].tolist()[0]
            if (value := cell_text(value) if isinstance(value, bytes) else value) != "":
                return value
        return None


class FitsFile:
    """A FITS file, parsed only as far as it is used."""

    def __init__(self, data: Contents) -> None:
        self._data = data
        self.primary = Hdu(data, 0)
        self._hdus = [self.primary]

    def __iter__(self) -> Iterator[Hdu]:
        for hdu in self._hdus:  # The list grows as it is walked.
            yield hdu
            if hdu is self._hdus[-1] and self._data[hdu.end : hdu.end + 8] == b"XTENSION":
                self._hdus.append(Hdu(self._data, hdu.end))

    def named(self, *names: str) -> Hdu | None:
        return next((hdu for hdu in self if hdu.text("EXTNAME").upper() in names), None)

    def table(self, index: int) -> Table:
        """The table at this place, which is empty if there is none."""
        return next(islice(self, index, None), self.primary).table()
