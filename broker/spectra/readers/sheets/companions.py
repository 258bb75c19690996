"""What a FITS file's other extensions add to a sheet of fluxes: shared wavelengths, and a table of its targets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from broker.spectra.readers.fields import FIELD_NAMES
from broker.spectra.readers.meaning.headings import interpret
from broker.spectra.readers.sheet import Column, Sheet, Values, sheet_of
from broker.spectra.readers.sheets.scales import wavelength_scale


def has(sheet: Sheet, role: str) -> bool:
    return any(interpret(column).role == role for column in sheet.columns)


def _beside(sheet: Sheet, other: Sheet) -> Sheet:
    """A sheet with another's columns after its own."""
    width = len(sheet.columns)

    def read(numeric: Sequence[int], others: Sequence[int], rows: slice) -> dict[int, Values]:
        ours = sheet.read([at for at in numeric if at < width], [at for at in others if at < width], rows)
        theirs = other.read([], [place - width for place in (*numeric, *others) if place >= width], rows)
        return {**ours, **{place + width: values for place, values in theirs.items()}}

    return replace(sheet, columns=sheet.columns + other.columns, read=read)


def with_wavelengths(table: Sheet, hdus: list[Any], beside: list[Sheet]) -> Sheet:
    """A table of fluxes that share their wavelengths, which another extension or the header gives once."""
    if has(table, "wavelength") or not table.length:
        return table
    place = next(at for at, column in enumerate(table.columns) if interpret(column).role == "flux")
    per_row = table.columns[place].holds_arrays
    pixels = np.size(table.read([place], [], slice(1))[place][0]) if per_row else table.length
    for column, values in _shared_wavelengths(table, hdus, beside, pixels):
        if np.size(values) == pixels:
            shared = np.broadcast_to(np.ravel(values), (table.length, pixels) if per_row else pixels)
            return _beside(table, sheet_of([column._replace(holds_arrays=per_row)], [shared]))
    return table


def _shared_wavelengths(
    table: Sheet, hdus: list[Any], beside: list[Sheet], pixels: int
) -> Iterator[tuple[Column, Any]]:
    for hdu in hdus:
        if hdu.is_image and hdu.size and interpret(Column(hdu.name)).role == "wavelength":
            yield Column(hdu.name, str(hdu.header.get("BUNIT") or "")), hdu.data
    for other in beside:
        for place, column in enumerate(other.columns):
            if interpret(column).role == "wavelength":
                yield column, other.read([place], [], slice(None))[place]
    yield from filter(None, (wavelength_scale(each.keywords, pixels) for each in (table.own_header, table.header)))


def with_details(sheet: Sheet, beside: list[Sheet]) -> Sheet:
    """A sheet with what other tables say of its spectra, where those have one row for each."""
    per_row = any(column.holds_arrays and interpret(column).role == "flux" for column in sheet.columns)
    for table in beside:
        places = [at for at, column in enumerate(table.columns) if interpret(column).role in FIELD_NAMES]
        if not places or has(table, "wavelength"):
            continue
        if per_row and table.length == sheet.length:
            sheet = _beside(sheet, table)
        elif not per_row and table.length == 1:
            row = {table.columns[at].name: values[0] for at, values in table.read([], places, slice(None)).items()}
            sheet = replace(sheet, header=sheet.header._replace(keywords={**sheet.header.keywords, **row}))
    return sheet
