"""Text formats that describe their columns, read by astropy: VOTable, ECSV, IPAC, and journals' tables."""

import re
import warnings
from io import BytesIO
from typing import Any

import numpy as np

from broker.spectra.readers.fits import Contents
from broker.spectra.readers.sheet import Column, Header, Sheet, sheet_of
from broker.spectra.readers.sheets import text

_OPENING_BYTES = 200_000
# How each of astropy's formats shows itself near the start of a file.
_SIGNS = {
    "ecsv": re.compile(rb"\A(\xef\xbb\xbf)?\s*# %ECSV"),
    "cds": re.compile(rb"\nByte-by-byte Description"),
    # Keywords, then lines of names and types between bars, and then rows without bars.
    "ipac": re.compile(rb"\A(\\.*\n|\s*\n)*(\|.*\| *\r?\n)+\s*[^|\s][^|\n]*\n"),
}


def read(data: Contents) -> list[Sheet] | None:
    """The file's tables, or None if it is in none of these formats."""
    opening = data[:_OPENING_BYTES]
    with warnings.catch_warnings(action="ignore"):
        if re.match(rb"(\xef\xbb\xbf)?\s*<", opening) and re.search(rb"<(\w+:)?VOTABLE", opening):
            return _votable(data)
        if re.search(rb"\\begin\{(deluxetable|tabular)", opening):
            raise ValueError("a table in LaTeX: use the journal's machine-readable one")
        name = next((name for name, sign in _SIGNS.items() if sign.search(opening)), None)
        return [_ascii(data, name)] if name else None


def _ascii(data: Contents, format_name: str) -> Sheet:
    from astropy.io import ascii

    lines = [line for line in text.decode(data).splitlines() if line.strip()]
    table = ascii.read([*lines, ""][: max(2, len(lines))], format=format_name, guess=False)
    # IPAC's keywords each come in a mapping of their own.
    listed = table.meta.get("keywords")
    keywords = (
        {key: entry["value"] for key, entry in listed.items()} if format_name == "ipac" and listed else table.meta
    )
    remarks = list(map(str, table.meta.get("comments", ())))
    if format_name == "cds":
        remarks = [line for line in lines if line.startswith(("Title:", "Table:", "Note"))]
    said = text.header_of(remarks)
    arrays = [each for each in table.itercols() if isinstance(each, np.ndarray)]  # not astropy's Time or SkyCoord
    columns = list(map(_column, arrays))
    return sheet_of(columns, list(map(_values, arrays)), header=Header({**said.keywords, **keywords}, remarks))


def _votable(data: Contents) -> list[Sheet]:
    from astropy.io import votable

    text.check_size(data)
    if re.search(rb"<(\w+:)?(STREAM|PARQUET)[^>]*href", data):  # astropy would fetch it
        raise ValueError("the VOTable points to data elsewhere: save it with its data inside")
    document = votable.parse(BytesIO(data), verify="ignore")
    outer = [each for resource in (document, *document.resources) for each in (*resource.params, *resource.infos)]
    sheets = []
    for element in document.iter_tables():
        table = element.to_table(use_names_over_ids=True)
        inner = [each for each in element.iter_fields_and_params() if isinstance(each, votable.tree.Param)]
        headers = {
            "header": Header({each.name: each.value for each in outer}, (document.description or "").splitlines()),
            "own_header": Header({each.name: each.value for each in inner}, (element.description or "").splitlines()),
        }
        columns = list(table.itercols())
        sheets.append(
            sheet_of(list(map(_column, columns)), list(map(_values, columns)), name=element.name or "", **headers)
        )
    return sheets


def _column(column: Any) -> Column:
    holds_arrays = column.ndim > 1 or (len(column) > 0 and isinstance(column[0], np.ndarray) and np.ndim(column[0]) > 0)
    ucd = (column.info.meta or {}).get("ucd") or ""
    return Column(column.info.name, str(column.info.unit or ""), column.info.description or "", ucd, holds_arrays)


def _values(column: Any) -> Any:
    return np.ma.array(np.asarray(column), mask=column.mask) if hasattr(column, "mask") else np.asarray(column)
