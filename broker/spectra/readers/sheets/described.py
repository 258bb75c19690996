"""Text formats that describe their columns, read by astropy: VOTable, ECSV, IPAC, and journals' tables."""

import re
import warnings
from functools import lru_cache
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


@lru_cache(maxsize=8)
def astropy_notes(yaml: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """What astropy noted beside a table that it wrote: its keywords, and the unit and so on of each column."""
    from astropy.table.meta import get_header_from_yaml

    table = get_header_from_yaml(yaml.splitlines())
    return table.get("meta", {}), {each["name"]: each for each in table["datatype"]}


def _ascii(data: Contents, format_name: str) -> Sheet:
    from astropy.io import ascii
    from astropy.table import represent_mixins_as_columns

    lines = [line for line in text.decode(data).splitlines() if line.strip()]
    table = ascii.read([*lines, ""][: max(2, len(lines))], format=format_name, guess=False)
    if not all(isinstance(each, np.ndarray) for each in table.itercols()):  # astropy's Time or SkyCoord
        table = represent_mixins_as_columns(table)
    # IPAC's keywords each come in a mapping of their own.
    listed = table.meta.get("keywords")
    keywords = (
        {key: entry["value"] for key, entry in listed.items()} if format_name == "ipac" and listed else table.meta
    )
    remarks = list(map(str, table.meta.get("comments", ())))
    if format_name == "cds":
        remarks = [line for line in lines if line.startswith(("Title:", "Table:", "Note"))]
    return _sheet(table, header=Header({**text.header_of(remarks).keywords, **keywords}, remarks))


def _votable(data: Contents) -> list[Sheet]:
    from astropy.io import votable

    text.check_size(data)
    if re.search(rb"<(\w+:)?(STREAM|PARQUET)[^>]*href", data):  # astropy would fetch it
        raise ValueError("the VOTable points to data elsewhere: save it with its data inside")
    document = votable.parse(BytesIO(data), verify="ignore")
    outer = [each for resource in (document, *document.resources) for each in (*resource.params, *resource.infos)]
    sheets, systems = [], {each.ID: each for each in document.iter_coosys()}
    if len(systems) == 1:  # then it holds for positions that do not point to it
        systems[None] = next(iter(systems.values()))
    for element in document.iter_tables():
        table = element.to_table(use_names_over_ids=True)
        for field, column in zip(element.fields, table.itercols(), strict=False):
            if system := systems.get(field.ref):
                column.description = f"{column.description or ''} ({system.system} equinox {system.equinox})"
        inner = [each for each in element.iter_fields_and_params() if isinstance(each, votable.tree.Param)]
        headers = {
            "header": Header({each.name: each.value for each in outer}, (document.description or "").splitlines()),
            "own_header": Header({each.name: each.value for each in inner}, (element.description or "").splitlines()),
        }
        sheets.append(_sheet(table, name=element.name or "", **headers))
    return sheets


def _sheet(table: Any, **rest: Any) -> Sheet:
    return sheet_of(list(map(_column, table.itercols())), list(map(_values, table.itercols())), **rest)


def _column(column: Any) -> Column:
    holds_arrays = column.ndim > 1 or (len(column) > 0 and isinstance(column[0], np.ndarray) and np.ndim(column[0]) > 0)
    ucd = (column.info.meta or {}).get("ucd") or ""
    return Column(column.info.name, str(column.info.unit or ""), column.info.description or "", ucd, holds_arrays)


def _values(column: Any) -> Any:
    return np.ma.array(np.asarray(column), mask=column.mask) if hasattr(column, "mask") else np.asarray(column)
