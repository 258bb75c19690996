"""Chosen columns of a catalogue, in any format. Only those columns are kept in memory."""

import re
from collections.abc import Callable, Iterator
from io import BytesIO, TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.spectra.readers.fits import Contents, contents
from broker.spectra.readers.numbers import is_number
from broker.spectra.readers.sheet import Column, Keywords
from broker.spectra.readers.sheets import open_sheets, text
from broker.spectra.readers.sky import degrees_in

_ROWS_AT_ONCE = 2048
_END = "\x03"  # a last line, which comes back as a row of its own unless a quotation is left open

Choose = Callable[[list[Column]], list[str] | None]
"""Given a table's columns, the names of those that are wanted, or None if it is not the table."""


class Listing(NamedTuple):
    columns: list[Column]
    keywords: Keywords
    values: dict[str, Any]
    """Of the chosen columns. Plain text gives strings."""
    lines: NDArray[Any] | None = None
    """In plain text, the line on which each row ends."""


class TextLayout(NamedTuple):
    names: list[str]
    separator: str
    above: int
    """How many lines come before the rows."""


Shortcut = Callable[[Contents, TextLayout, list[str]], dict[str, Any] | None]
"""A quicker way to the chosen columns of plain text, which may give up."""


def read_listing(path: Path, choose: Choose, shortcut: Shortcut | None = None) -> Listing | None:
    data = contents(path)
    with open_sheets(path, data) as sheets:
        for sheet in sheets or ():
            if wanted := choose(sheet.columns):
                places = list(map([column.name for column in sheet.columns].index, wanted))
                found = sheet.read([], places, slice(None))
                values = {name: np.array(found[at], subok=True) for name, at in zip(wanted, places, strict=True)}
                return Listing(sheet.columns, Keywords(sheet.own_header, sheet.header), values)
    return _from_text(data, choose, shortcut) if sheets is None else None


def _heading(lines: list[text.TextLine], choose: Choose) -> tuple[text.TextLine, str, list[str]] | None:
    """A title such as "Galaxy redshift file" passes for a heading, so the last before the rows counts."""
    found: tuple[text.TextLine, str, list[str]] | None = None
    for line in lines:
        heading = next((each for each in text.headings([line]) if choose(list(map(Column, each[2])))), None)
        if found and not heading and not text.is_comment(line.text):
            break
        if heading and not (found and text.is_comment(line.text) and not text.is_comment(found[0].text)):
            found = heading
    return found


def _from_text(data: Contents, choose: Choose, shortcut: Shortcut | None) -> Listing | None:
    opening = text.numbered(text.split_lines(data[: text.MAX_OPENING]))[: text.MOST_REMARKS]
    if not (heading := _heading(opening, choose)):
        return None
    (last, _), separator, names = heading
    remarks, units = [line.text for line in opening if line.number < last], [""] * len(names)
    # VizieR puts a row of units and a rule under the heading, and describes each column above it.
    for line in (line for line in opening if line.number > heading[0].number):
        if re.search(r"\d", line.text) and not re.search(r"\bdeg\b|h:m:s", line.text):
            break
        cells = line.cells(separator)
        if len(cells) == len(names) and any(map(degrees_in, cells)) and not any(map(is_number, cells)):
            units = cells
        elif line.text.strip(text.BLANKS + "-=+"):
            break
        last = line.number
    described = dict(re.findall(r"^#Column\t(.*?)\t(.*)", "\n".join(remarks), re.MULTILINE))
    columns = [Column(name, unit, described.get(name, "")) for name, unit in zip(names, units, strict=True)]
    if re.search(r"\bB1950\b", said := " ".join(remarks)) and not re.search("J2000|ICRS", said):
        remarks.append("RADESYS = FK4")
    keywords = Keywords(text.header_of(remarks))
    layout, wanted = TextLayout(names, separator, last), choose(columns) or []
    if shortcut and (values := shortcut(data, layout, wanted)):
        return Listing(columns, keywords, values)
    rows, lines = _rows(data, layout), []
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in wanted}
    while block := list(islice(rows, _ROWS_AT_ONCE)):
        lines.append(np.array([line for line, _ in block], np.int32))
        for name, at in zip(wanted, map(names.index, wanted), strict=True):
            parts[name].append(np.array([row[at].strip() for _, row in block], text.TEXT))
    if not lines:
        raise ValueError("it has no rows")
    return Listing(columns, keywords, {name: np.concatenate(parts.pop(name)) for name in wanted}, np.concatenate(lines))


def _rows(data: Contents, layout: TextLayout) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its line. Comments, empty rows and a footer are passed over."""
    lines = TextIOWrapper(BytesIO(data), "utf-8-sig", "replace")
    reader = text.split_rows(chain(islice(lines, layout.above, None), [_END]), layout.separator)
    named, misfit, row = max(at for at, name in enumerate(layout.names, 1) if name), "", [""]
    previous = row
    for row in reader:
        if len(row) != named or not row[0][:1].isalnum():
            if not "".join(row).strip(" -=") or text.is_comment(row[0]):
                continue
            row = row[: next((at for at, cell in enumerate(row) if at >= named and cell.startswith("#")), None)]
        if len(row) == named or (len(row) > named and not "".join(row[named:]).strip()):
            if misfit:
                raise ValueError(misfit)
            yield layout.above + reader.line_num, (previous := row)
            continue
        count = f"the heading names {named} columns, but line {layout.above + reader.line_num} has {len(row)}"
        misfit = misfit or count + ": put a name with spaces in double quotes" * (layout.separator.isspace())
        # A footer has fewer numbers than a row, and none with decimals.
        is_row = re.search(r"\d[.:]\d", " ".join(row)) or sum(map(is_number, row)) >= sum(map(is_number, previous))
        if len(row) > 1 and _END not in row[-1] and (is_row or layout.separator.strip(" ")):
            raise ValueError(misfit)
    if row != [_END]:
        raise ValueError("a quotation mark is never closed")
