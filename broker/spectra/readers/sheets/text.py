"""Lines and cells of text as people save it: with any separator, among titles, comments and empty rows."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.spectra.readers.fits import Contents
from broker.spectra.readers.numbers import decimal_mark, parse
from broker.spectra.readers.sheet import Header
from broker.support.arrays import Floats
from broker.support.errors import Cause, Rejection

SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT_MARKS = "#%!\\"
BLANKS = "".join(SEPARATORS) + '"\x1a'
MAX_TEXT_BYTES = 64_000_000
MAX_LINE = 50_000
MAX_OPENING = 300_000  # the rows of a table must start within so many characters
MOST_REMARKS = 2000  # lines that are searched for a catalogue's heading, or for keywords under a table
TEXT = np.dtypes.StringDType()
_WIDE_GAP = "  "  # parts the names of a heading, where these have spaces of their own
# In a heading that spaces separate, a unit in brackets belongs to the name before it.
_SPACED_NAME = re.compile(r"\"[^\"]*\"|[^\s(\[]+(?:\s*(?:\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)))*|\[[^\]]*\]|\([^)]*\)")
_SPREADSHEET_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")
_REMARK = re.compile(rf"\s(?!{_SPREADSHEET_ERROR.pattern})#[^\"]*$")
_LEAD_IN = re.compile(r"(the )?(columns?|cols|format|fields)( are:?|\s*[:=])\s*", re.IGNORECASE)
_KEYWORD = re.compile(
    r"(?:HIERARCH )?([\w .-]{1,32}?)\s*[:=,;\t]\s*(?:'([^']*)'|\"([^\"]*)\"|(.*?))\s*(?:\s/\s.*|[,;]*)"
)
_AMONG_WORDS = re.compile(
    r"\b(z|redshift|ra|dec|mjd)\)?(?:\s*[=:]\s*|(?<=redshift)\s+)([-+]?\d[\d:]*(?:\.\d+)?(?:e-?\d+)?)(?![\w.]*\d)", re.I
)

Cells = NDArray[Any]


class TextLine(NamedTuple):
    number: int
    text: str

    def cells(self, separator: str) -> list[str]:
        if separator == " ":
            return [cell.strip('"') for cell in _SPACED_NAME.findall(self.text)]
        if separator == _WIDE_GAP:
            return re.split(r"\s{2,}", self.text.strip())
        return [cell.strip() for cell in next(csv.reader([self.text], delimiter=separator, skipinitialspace=True))]

    def names(self, separator: str) -> list[str]:
        """The cells of a heading, which may be commented out, or be a list in words."""
        listed = _LEAD_IN.sub("", self.text.lstrip(COMMENT_MARKS + " "), count=1)
        return TextLine(self.number, re.sub(r",? and ", ", ", listed)).cells(separator)


def is_comment(line: str) -> bool:
    return line.lstrip().startswith(tuple(COMMENT_MARKS)) and not _SPREADSHEET_ERROR.match(line)


def without_remark(line: str) -> str:
    return _REMARK.sub("", line) if "#" in line else line


def check_size(data: Contents) -> None:
    if len(data) > MAX_TEXT_BYTES:
        raise Rejection(Cause.TOO_LARGE, f"{len(data):,} bytes is over the limit of 64 MB for a text table")


def decode(data: Contents) -> str:
    if b"\0" in data[:4096]:
        raise ValueError("neither FITS, Parquet nor a table in UTF-8 text: it has a zero byte")
    check_size(data)
    return str(data, "utf-8-sig", "replace")


def numbered(lines: list[str]) -> list[TextLine]:
    """Those that are not empty, with their numbers in the file."""
    return [TextLine(number, line) for number, line in enumerate(lines, 1) if line.strip(BLANKS)]


def split_lines(data: Contents) -> list[str]:
    lines = re.split(r"\r\n?|\n", found) if "\r" in (found := decode(data)) else found.split("\n")
    if max(map(len, lines)) > MAX_LINE:
        raise Rejection(Cause.TOO_LARGE, f"a line is over the limit of {MAX_LINE:,} characters")
    return lines


def headings(lines: Iterable[TextLine]) -> Iterator[tuple[TextLine, str, list[str]]]:
    """Each way to read each line as a heading: the line, a separator, and the names."""
    return ((line, each, line.names(each)) for line in lines for each in (*SEPARATORS[:-1], _WIDE_GAP, " "))


def header_of(lines: Iterable[str]) -> Header:
    """The keywords among comments and titles, as in `redshift: 0.05` or `NGC 1275 at z = 0.0176`."""
    remarks = [line.lstrip(COMMENT_MARKS + " \t") for line in lines]
    keywords = {found[1]: "".join(found.groups("")[1:]) for found in map(_KEYWORD.fullmatch, remarks) if found}
    among_words = {name: value for remark in reversed(remarks) for name, value in _AMONG_WORDS.findall(remark)}
    spaced = {name for name, value in keywords.items() if re.fullmatch(r"[-+\d. ]+", value)}  # such as 12 30 49.4
    return Header(keywords | {name: value for name, value in among_words.items() if name not in spaced}, remarks)


def split_rows(lines: Iterable[str], separator: str) -> Any:
    """A CSV reader of these lines. A run of spaces and tabs is one separator."""
    if not separator.strip(" "):
        lines, separator = (line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines), " "
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def as_numbers(columns: Sequence[Cells], line_of: Callable[[int], int]) -> list[Floats]:
    """Columns of text as numbers, with one decimal mark for them all. `line_of` gives a row's line, for a message."""
    try:
        return [_plain_numbers(column) for column in columns]
    except ValueError:
        texts = [np.strings.strip(column).tolist() for column in columns]
    mark = decimal_mark(cell for column in texts for cell in column)
    numbers = np.empty((len(texts), len(texts[0])))
    for values, cells in zip(numbers, texts, strict=True):
        for row, cell in enumerate(cells):
            try:
                values[row] = parse(cell, mark)
            except ValueError as error:
                raise ValueError(f"line {line_of(row)}: {error}") from None
    return list(numbers)


def _plain_numbers(cells: Cells) -> Floats:
    numbers = np.full(len(cells), np.nan)
    np.copyto(numbers, cells, "unsafe", where=cells != "")
    return numbers
