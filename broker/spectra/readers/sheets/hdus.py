"""The tables and images of any FITS file, read by astropy."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray

from broker.spectra.readers.fits import Contents, column_type, scaled
from broker.spectra.readers.meaning.keywords import CUSTOMS, survey_of
from broker.spectra.readers.sheet import Column, Header, Keywords, Sheet, Values
from broker.spectra.readers.sheets.companions import has, with_details, with_wavelengths
from broker.spectra.readers.sheets.described import astropy_notes
from broker.spectra.readers.sheets.images import NOT_THE_SOURCE, image_stacks

_SURVEY_SHOWS_WITHIN = 6  # images: 6dFGS puts five pictures before its spectra
_OZDES = re.compile(r"PRIMARY VARIANCE BADPIX SPECTRUM_5\d{4}\.\d")  # its files name no survey


class _Cards(Mapping[str, Any]):
    """A header in which a card that cannot be parsed has no value."""

    def __init__(self, header: fits.Header) -> None:
        self._cards = {card.keyword: card for card in reversed(header.cards)}

    def __getitem__(self, keyword: str) -> Any:
        try:
            value = self._cards[keyword].value
        except fits.VerifyError:
            return None
        return None if isinstance(value, fits.Undefined) else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._cards)

    def __len__(self) -> int:
        return len(self._cards)


@contextmanager
def fits_sheets(path: Path, data: Contents) -> Iterator[list[Sheet]]:
    """The file's sheets, in order. A plain file is mapped, so only the rows that are asked for are read."""
    with warnings.catch_warnings(action="ignore"):
        opened = fits.open(BytesIO(data) if isinstance(data, bytes) else path)
    with opened:
        with warnings.catch_warnings(action="ignore"):
            sheets = _sheets(list(opened), data)
        yield sheets


def _sheets(hdus: list[Any], data: Contents) -> list[Sheet]:
    """First the sheets that have flux, then the other tables."""
    header = _header(hdus[0])
    if _OZDES.match(" ".join(hdu.name for hdu in hdus)):
        header = header._replace(keywords={**header.keywords, "SURVEY": "OzDES"})
    tables = [_table(hdu, data, header) for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
    beside = [table for table in tables if not has(table, "flux")]
    fluxes = (table for table in tables if has(table, "flux") and not NOT_THE_SOURCE.fullmatch(table.name))
    found = [*_images(hdus, header, beside), *(with_wavelengths(table, hdus, beside) for table in fluxes)]
    if not found and not beside:
        raise ValueError(
            "a FITS file with no table of pixels, and no image of spectra with a wavelength scale. "
            "A spectrum must first be extracted from a frame or a cube"
        )
    return [*(with_details(sheet, beside) for sheet in found), *beside]


def _images(hdus: list[Any], header: Header, tables: list[Sheet]) -> Iterator[Sheet]:
    if not (images := [hdu for hdu in hdus if hdu.is_image and hdu.size]):
        return
    survey = survey_of(Keywords(*map(_header, images[:_SURVEY_SHOWS_WITHIN]), header))
    stacks = image_stacks(hdus, CUSTOMS.get(survey or ""))
    # After OzDES's stacked spectrum come the nights that it was made of.
    for stack in stacks[:1] if survey == "OzDES" else stacks:
        own = Header() if stack.hdu is hdus[0] else _header(stack.hdu)
        if sheet := stack.sheet(tables, header=header, own_header=own):
            yield sheet


def _header(hdu: Any) -> Header:
    remarks = [str(card.value) for card in hdu.header.cards if card.keyword in ("COMMENT", "HISTORY")]
    return Header(_Cards(hdu.header), remarks)


def _table(hdu: Any, data: Contents, header: Header) -> Sheet:
    own, columns = _header(hdu), []
    noted = re.search(r"SERIALIZED-COLUMNS--\n(.*)--END-ASTROPY", "\n".join(own.remarks).replace("\\\n", ""), re.DOTALL)
    meta, described = astropy_notes(noted[1]) if noted else ({}, {})
    own = Header({**own.keywords, **meta}, own.remarks) if meta else own
    for number in range(1, hdu.header["TFIELDS"] + 1):
        name, form, unit, remark, ucd = (
            str(own.keywords.get(f"{keyword}{number}") or "")
            for keyword in ("TTYPE", "TFORM", "TUNIT", "TCOMM", "TUCD")
        )
        repeated = re.match(r"(\d*)([PQ]?)[LBIJKED]", form) if isinstance(hdu, fits.BinTableHDU) else None
        holds_arrays = bool(repeated and (repeated[2] or int(repeated[1] or 1) > 1))
        remark = remark or (hdu.header.comments[f"TTYPE{number}"] if name else "")
        # 2dfdr's table of fibres is in radians, and does not always say so.
        unit = "rad" if hdu.name == "FIBRES" and name in ("RA", "DEC") else unit
        # FITS has no AB magnitudes, so astropy notes such a unit in the comments.
        notes = described.get(name, {})
        columns.append(Column(name, unit or notes.get("unit", ""), notes.get("description", remark), ucd, holds_arrays))

    reader = cache(partial(_column_reader, hdu, own.keywords, data))

    def read(numeric: Sequence[int], others: Sequence[int], rows: slice) -> dict[int, Values]:
        with warnings.catch_warnings(action="ignore"):
            return {place: reader(place)(rows) for place in (*numeric, *others)}

    return Sheet(columns, hdu.header["NAXIS2"], read, header, own, hdu.name)


def _column_reader(hdu: Any, cards: Mapping[str, Any], data: Contents, place: int) -> Callable[[slice], NDArray[Any]]:
    """astropy copies the whole of a table that it has read, so a plain column is read in place."""
    forms = [cards[f"TFORM{number + 1}"] for number in range(cards["TFIELDS"])]
    scale, zero, shape = (cards.get(f"{keyword}{place + 1}") for keyword in ("TSCAL", "TZERO", "TDIM"))
    if not isinstance(hdu, fits.BinTableHDU) or re.match(r"\d*[PQX]", forms[place]) or "," in str(shape):
        return lambda rows: np.array(hdu.data[rows].field(place))
    row = np.dtype([("", column_type(form)) for form in forms])
    if row.itemsize != cards["NAXIS1"]:
        raise ValueError("a FITS table's columns do not add up to its width")
    stored = np.ndarray(cards["NAXIS2"], row, data, hdu.fileinfo()["datLoc"])[f"f{place}"]
    if re.match(r"\d*L", forms[place]):
        return lambda rows: stored[rows] == b"T"
    return lambda rows: scaled(stored[rows], scale or 1, zero or 0)
