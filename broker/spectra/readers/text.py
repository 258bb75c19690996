"""Finds the table in a text file as people save one: under a title, among comments, with any separator."""

import csv
import re
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from astropy.io import ascii
from numpy.typing import NDArray

from broker.spectra.readers.fits import Contents
from broker.spectra.readers.numbers import decimal_mark, is_missing, is_number, parse
from broker.support.arrays import Floats
from broker.support.errors import Cause, Rejection

SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT_MARKS = "#%!\\"
MAX_TEXT_BYTES = 64_000_000
_BLANK = "".join(SEPARATORS) + '"\x1a'
# In a heading that spaces separate, a unit in brackets belongs to the name before it.
_SPACED_NAME = re.compile(r"\"[^\"]*\"|[^\s(\[]+(?:\s*(?:\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)))?|\[[^\]]*\]|\([^)]*\)")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_REMARK = re.compile(rf"\s(?!{_SPREADSHEET_ERROR.pattern})#[^\"]*$")
_TAB_STAND_IN = "\x01"
_SAMPLED_ROWS = 9


class Line(NamedTuple):
    number: int
    text: str

    @property
    def is_comment(self) -> bool:
        return self.text.lstrip().startswith(tuple(COMMENT_MARKS)) and not _SPREADSHEET_ERROR.match(self.text)

    def without_remark(self) -> "Line":
        return Line(self.number, _REMARK.sub("", self.text)) if "#" in self.text else self

    def cells(self, separator: str) -> list[str]:
        if separator == " ":
            return [cell.strip('"') for cell in _SPACED_NAME.findall(self.text)]
        return [cell.strip() for cell in next(csv.reader([self.text], delimiter=separator, skipinitialspace=True))]

    def names(self, separator: str) -> list[str]:
        """The cells of a heading, which may be commented out."""
        return Line(self.number, self.text.lstrip(COMMENT_MARKS + " ")).cells(separator)


def decode(data: Contents) -> str:
    if b"\0" in data[:4096]:
        raise ValueError("neither a FITS file nor a table in UTF-8 text")
    if len(data) > MAX_TEXT_BYTES:
        raise Rejection(Cause.TOO_LARGE, f"{len(data):,} bytes is over the limit of 64 MB for a text table")
    return str(data, "utf-8-sig", "replace")


def is_ecsv(text: str) -> bool:
    return text.lstrip().startswith("# %ECSV")


def filled_lines(text: str) -> list[Line]:
    return [Line(number, line) for number, line in enumerate(text.splitlines(), 1) if line.strip(_BLANK)]


def find_numbers(lines: list[Line]) -> tuple[list[Line], list[Line], str]:
    """The lines above the block of numbers, the rows of that block, and their separator."""
    body = [line.without_remark() for line in lines if not line.is_comment]
    sample = body[len(body) // 2 :: 1 + len(body) // (2 * _SAMPLED_ROWS)]

    def tidiness(choice: tuple[Line, str]) -> tuple[bool, int]:
        numeric = [is_number(cell) for cell in choice[0].cells(choice[1]) if cell]
        return sum(numeric) >= 2, 2 * sum(numeric) - len(numeric)

    best = max(((line, separator) for separator in SEPARATORS for line in sample), key=tidiness, default=None)
    if best is None or not tidiness(best)[0]:
        raise ValueError("neither a FITS file nor a table with two columns of numbers")
    typical, separator = best
    numeric = [is_number(cell) for cell in typical.cells(separator)]

    def is_row(line: Line) -> bool:
        cells = [cell for cell, expected in zip(line.cells(separator), numeric, strict=False) if expected]
        return any(map(is_number, cells)) and all(is_number(cell) or is_missing(cell) for cell in cells)

    def resembles_row(line: Line) -> bool:
        """Such a line is a mistyped row, which must be named, and not passed over as a title or a footer."""
        splits = (line.cells(other) for other in SEPARATORS)
        return any(len(cells) == len(numeric) and 2 * sum(map(is_number, cells)) >= sum(numeric) for cells in splits)

    first = next(at for at, line in enumerate(body) if is_row(line) and len(line.cells(separator)) > 1)
    last = next(at for at in range(len(body), 0, -1) if is_row(body[at - 1]))
    while first and resembles_row(body[first - 1]):
        first -= 1
    while last < len(body) and resembles_row(body[last]):
        last += 1
    rows = body[first:last]
    if separator == "\t" and not all("\t" in row.text for row in rows):
        separator = " "
    return [line for line in lines if line.number < rows[0].number], rows, separator


def find_heading(lines: Sequence[Line], accept: Callable[[Line, list[str]], bool]) -> tuple[Line, str] | None:
    """The first line that some separator splits into acceptable names, and that separator."""
    choices = ((line, separator) for line in lines for separator in SEPARATORS)
    return next(((line, separator) for line, separator in choices if accept(line, line.names(separator))), None)


def read_columns(rows: list[Line], separator: str, *, as_text: bool = False) -> list[NDArray[Any]]:
    """The columns of these rows, as numbers where they plainly are."""
    # astropy would strip a tab from either end of a row, and the empty cell with it.
    delimiter = _TAB_STAND_IN if separator == "\t" else separator
    texts = [row.text.replace("\t", delimiter if separator == "\t" else " ") for row in rows]
    options: dict[str, Any] = {"converters": {"*": str}, "fast_reader": False} if as_text else {}
    try:
        table = ascii.read(
            [*texts, ""], format="no_header", delimiter=delimiter, guess=False, comment=None, fill_values=[], **options
        )
    except ascii.InconsistentTableError:
        width = len(rows[0].cells(separator))
        odd = next((row for row in rows if len(row.cells(separator)) != width), rows[0])
        found = len(odd.cells(separator))
        raise ValueError(f"line {odd.number} has {found} values, but line {rows[0].number} has {width}") from None
    if len(table) != len(rows):
        raise ValueError("a quotation mark is never closed")
    return [
        np.char.strip(np.asarray(column)) if column.dtype.kind == "U" else np.asarray(column)
        for column in table.itercols()
    ]


class Numbers:
    """The columns of a block of rows, each turned into numbers only when it is asked for."""

    def __init__(self, rows: list[Line], separator: str) -> None:
        self._rows, self._mark = rows, "."
        self._columns = read_columns(rows, separator)
        if any(column.dtype.kind == "U" for column in self._columns):
            self._columns = read_columns(rows, separator, as_text=True)
            self._mark = decimal_mark(chain.from_iterable(column.tolist() for column in self._columns))
        self.width = self.filled = len(self._columns)
        while set(self._columns[self.filled - 1].tolist()) == {""}:
            self.filled -= 1

    def column(self, at: int) -> Floats:
        values = self._columns[at]
        return as_numbers(values, self._rows, self._mark) if values.dtype.kind == "U" else values.astype(float)


def as_numbers(cells: NDArray[np.str_], rows: list[Line], mark: str) -> Floats:
    values = np.empty(len(cells))
    for at, cell in enumerate(cells.tolist()):
        try:
            values[at] = parse(cell, mark)
        except ValueError as error:
            raise ValueError(f"line {rows[at].number}: {error}") from None
    return values
