"""Chosen columns of a catalogue, in any format. Only those columns are kept in memory."""

from collections.abc import Callable, Iterator
from io import BytesIO, TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from broker.spectra.readers.fits import Contents, contents
from broker.spectra.readers.sheets import open_sheets, text

_MOST_LINES_ABOVE = 2000
_ROWS_AT_ONCE = 2048
_END = "\x03"  # a last line, which comes back as a row of its own unless a quotation is left open

Choose = Callable[[list[str]], list[str] | None]
"""Given the names of a table's columns, the ones that are wanted, or None if it is not the table."""


class Listing(NamedTuple):
    names: list[str]
    """Of all the columns."""
    columns: dict[str, NDArray[Any]]
    lines: NDArray[Any] | None = None
    """In plain text, the line on which each row ends."""


def read_columns(path: Path, choose: Choose) -> dict[str, NDArray[Any]] | None:
    """The chosen columns by name, or None if `choose` takes no heading. Plain text gives arrays of strings."""
    listing = read_listing(path, choose)
    return listing.columns if listing else None


def read_listing(path: Path, choose: Choose) -> Listing | None:
    data = contents(path)
    with open_sheets(path, data) as sheets:
        if sheets is None:
            return _from_text(data, choose)
        for sheet in sheets:
            names = [column.name for column in sheet.columns]
            if wanted := choose(names):
                values = sheet.read([], list(map(names.index, wanted)), slice(None))
                return Listing(names, {name: np.array(values[names.index(name)], subok=True) for name in wanted})
    return None


def _lines(data: Contents) -> Iterator[str]:
    return TextIOWrapper(BytesIO(data), "utf-8-sig", "replace")


def text_heading(data: Contents, choose: Choose) -> tuple[int, str, list[str]] | None:
    """The number of the heading's line, its separator, and its names."""
    text.check_text(data)
    opening = islice(_lines(data[: 1 << 20]), _MOST_LINES_ABOVE)
    lines = (text.Line(number, line.rstrip("\n")) for number, line in enumerate(opening, 1) if line.strip())
    found: tuple[text.Line, str, list[str]] | None = None
    for line in lines:
        heading = next((heading for heading in text.headings([line]) if choose(heading[2])), None)
        if found and not heading and not text.is_comment(line.text):
            break
        # A title such as "Galaxy redshift file" passes for a heading, so the last before the rows counts.
        if heading and not (found and text.is_comment(line.text) and not text.is_comment(found[0].text)):
            found = heading
    return (found[0].number, *found[1:]) if found else None


def _from_text(data: Contents, choose: Choose) -> Listing | None:
    if not (heading := text_heading(data, choose)):
        return None
    above, separator, names = heading
    wanted = choose(names) or []
    rows, lines = _rows(data, above, separator, names), []
    parts: dict[str, list[NDArray[Any]]] = {name: [] for name in wanted}
    while block := list(islice(rows, _ROWS_AT_ONCE)):
        lines.append(np.array([line for line, _ in block], np.int32))
        for name, at in zip(wanted, map(names.index, wanted), strict=True):
            parts[name].append(np.array([row[at].strip() for _, row in block], text.TEXT))
    if not lines:
        raise ValueError("it has no rows")
    return Listing(names, {name: np.concatenate(parts.pop(name)) for name in list(parts)}, np.concatenate(lines))


def _rows(data: Contents, above: int, separator: str, names: list[str]) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its line. Comments, empty rows and a footer are passed over."""
    reader = text.split_rows(chain(islice(_lines(data), above, None), [_END]), separator)
    named, misfit, row = max(at for at, name in enumerate(names, 1) if name), "", [""]
    for row in reader:
        if len(row) == named and row[0][:1].isalnum() and not misfit:  # the usual row
            yield above + reader.line_num, row
            continue
        if not "".join(row).strip(" -=") or text.is_comment(row[0]):
            continue
        if len(row) != named:
            row = row[: next((at for at, cell in enumerate(row) if at >= named and cell.startswith("#")), None)]
        if len(row) >= named and not "".join(row[named:]).strip():
            if misfit:
                raise ValueError(misfit)
            yield above + reader.line_num, row
            continue
        misfit = misfit or f"line {above} names {named} columns, but line {above + reader.line_num} has {len(row)}"
        if len(row) > 1 and _END not in row[-1] and separator.strip(" "):
            raise ValueError(misfit)
    if row != [_END]:
        raise ValueError("a quotation mark is never closed")
