"""Spectra in FITS images. An image's rows, or the extensions after it, hold its errors and its mask."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from broker.spectra.readers.meaning.headings import IGNORED, PIXEL_ROLES, interpret, role_of
from broker.spectra.readers.meaning.keywords import Custom
from broker.spectra.readers.sheet import UNNAMED, Column, Header, Sheet, Values, sheet_of
from broker.spectra.readers.sheets.scales import is_spectral, wavelength_scale

MOST_BANDS = 6  # an image with more rows holds many spectra, or is a picture
NOT_THE_SOURCE = re.compile(
    r"sky|back(ground)?|bkg|model|templ(ate)?|cont(inuum)?|(best)?fit|tell(uric)?|arc|flat|rwss|resid(uals?)?|disp"
    r"|resol(ution)?|lsf|mask|raw|sens|exptime|snr|nonss|response",
    re.IGNORECASE,
)


@dataclass
class Stack:
    """An image of flux and those that go with it. Each array is one run of pixels, or has a run in each row."""

    hdu: Any
    columns: list[Column] = field(default_factory=list)
    arrays: list[NDArray[Any]] = field(default_factory=list)

    def add(self, column: Column, array: NDArray[Any]) -> None:
        self.columns.append(column)
        self.arrays.append(array)

    def sheet(self, tables: list[Sheet], **headers: Header) -> Sheet | None:
        """None for an image that holds no spectra: it has no wavelengths, or is a frame or a cube."""
        shape = np.broadcast_shapes(*(array.shape for array in self.arrays))
        if "wavelength" not in (role_of(column.name) for column in self.columns) or len(shape) > 2:
            return None
        if len(shape) == 1 or shape[0] == 1:
            return sheet_of(self.columns, [array.ravel() for array in self.arrays], name=self.hdu.name, **headers)
        # Rows are spectra only where the file lists them, or their wavelengths. Otherwise they run along a slit.
        keywords = self.hdu.header
        if not (
            _has_apertures(keywords) or "CRVAL1" not in keywords or any(each.length == shape[0] for each in tables)
        ):
            return None
        columns = [column._replace(holds_arrays=True) for column in self.columns]
        arrays: list[Values] = [np.broadcast_to(array, shape) for array in self.arrays]
        if "APID1" in keywords:
            columns.append(Column("object_id"))
            arrays.append([keywords.get(f"APID{row + 1}") for row in range(shape[0])])
        return sheet_of(columns, arrays, name=self.hdu.name, **headers)


def image_stacks(hdus: Sequence[Any], custom: Custom | None) -> list[Stack]:
    """A stack for each image of flux. Wavelengths that are not among its rows become its first column."""
    images = [hdu for hdu in hdus if hdu.is_image and hdu.size and not _is_picture(hdu.header)]
    stacks: list[Stack] = []
    for hdu in images:
        role = role_of(_column(hdu).name)
        if role == "wavelength" or (role == IGNORED and NOT_THE_SOURCE.search(hdu.name)):
            continue
        if role in PIXEL_ROLES and role != "flux":
            # Errors and masks go with the latest flux of their shape that lacks them and differs least from them.
            owners = (stack for stack in reversed(stacks) if stack.hdu.shape == hdu.shape)
            if owner := min(
                owners, key=lambda own: (_column(hdu) in own.columns, _difference(own.hdu, hdu)), default=None
            ):
                owner.add(_column(hdu), _squeezed(hdu))
        elif stacks and not hdu.name and _continues(stacks[-1].hdu, hdu):
            usual = (*(custom.unnamed if custom else ("flux", UNNAMED)), *[IGNORED] * len(hdus))
            stacks[-1].add(_column(hdu, usual[len(stacks[-1].columns)]), _squeezed(hdu))
        else:
            stacks.append(_stack(hdu, custom))
    for stack in stacks:
        has_own = any(role_of(column.name) == "wavelength" for column in stack.columns)
        if not has_own and (scale := _wavelengths(stack.hdu, images, hdus[0])):
            stack.columns.insert(0, scale[0])
            stack.arrays.insert(0, scale[1])
    return stacks


def _is_picture(header: Any) -> bool:
    return not is_spectral(header) or (header.get("IMAGE") == "SKYCHART" and header.get("NAXIS2", 0) > MOST_BANDS)


def _has_apertures(header: Any) -> bool:
    return "APNUM2" in header or str(header.get("CTYPE1")).startswith("MULTISPE")


def _taken_apart(hdu: Any) -> tuple[str, str, str]:
    """An extension's arm, what it holds, and its number or date: BLUE_VAR_2 is blue, VAR and 2."""
    name = re.sub(r"[\W_]*\d[\d._-]*$", "", hdu.name)
    arm = interpret(Column(name)).part
    return arm, re.sub(rf"^{arm}[\W_]|[\W_]{arm}$", "", name, flags=re.IGNORECASE), hdu.name[len(name) :].strip("_- ")


def _column(hdu: Any, name: str | None = None) -> Column:
    return Column(_taken_apart(hdu)[1] if name is None else name, str(hdu.header.get("BUNIT") or ""))


def _squeezed(hdu: Any) -> NDArray[Any]:
    return np.atleast_1d(np.squeeze(hdu.data))


def _difference(one: Any, other: Any) -> tuple[bool, bool, bool]:
    """Whether two extensions differ in their arm, their number and their version."""
    (arm, _, number), (its_arm, _, its_number) = _taken_apart(one), _taken_apart(other)
    return arm != its_arm, number != its_number, "EXTVER" in other.header and one.ver != other.ver


def _continues(flux: Any, hdu: Any) -> bool:
    """Whether an unnamed extension says nothing that sets it apart from the flux before it."""
    own = (keyword for keyword in ("OBJECT", "CRVAL1", "Z", "REDSHIFT") if keyword in hdu.header)
    return hdu.shape == flux.shape and all(hdu.header[keyword] == flux.header.get(keyword) for keyword in own)


def _stack(hdu: Any, custom: Custom | None) -> Stack:
    stack, data = Stack(hdu), _squeezed(hdu)
    if not (names := _band_names(hdu, data, custom)):
        stack.add(_column(hdu, None if role_of(_column(hdu).name) == "flux" else "flux"), data)
    for name, band in zip(names, data, strict=False):
        stack.add(_column(hdu, name) if role_of(name) == "flux" else Column(name), band)
    return stack


def _band_names(hdu: Any, data: NDArray[Any], custom: Custom | None) -> list[str]:
    """What each row holds, in an image whose rows are the flux, its errors and the sky. Other images have no names."""
    if (
        data.ndim == 1
        or len(data) > MOST_BANDS
        or (_has_apertures(hdu.header) and data.ndim == 2 and hdu.shape[-2] > 1)
    ):
        return []
    rows = range(1, len(data) + 1)
    labels = ["".join(str(hdu.header.get(f"{key}{row}", "")) for key in ("BANDID", "ROW", "ARRAY")) for row in rows]
    if any(labels):  # IRAF's read like "sigma - background fit, weights variance"
        names = [re.split(" - |:", label)[0] or IGNORED for label in labels]
        return [IGNORED if role_of(name) in map(role_of, names[:at]) else name for at, name in enumerate(names)]
    if hdu.name.endswith("FLUX"):
        return []
    if custom:  # 6dFGS's spliced spectrum lists its wavelengths in a fourth row
        usual = [*custom.unnamed, *[IGNORED] * MOST_BANDS]
        return ["wavelength" if row == 4 and _rises(data[3]) else usual[row - 1] for row in rows]
    if _rises(data[0]) and "CRVAL1" not in hdu.header:
        return ["wavelength", "flux", UNNAMED, *[IGNORED] * MOST_BANDS][: len(data)]
    return [f"row {row}" for row in rows]


def _rises(row: NDArray[Any]) -> bool:
    return bool(row.ndim == 1 and (np.diff(row) > 0).all())


def _wavelengths(flux: Any, images: list[Any], primary: Any) -> tuple[Column, NDArray[Any]] | None:
    """From an extension of their own, or else from the header of the flux, or of an empty primary HDU."""
    pixels = _squeezed(flux).shape[-1]
    if listed := [hdu for hdu in images if role_of(_column(hdu).name) == "wavelength" and hdu.shape[-1] == pixels]:
        best = min(listed, key=partial(_difference, flux))
        return _column(best), _squeezed(best)
    return wavelength_scale(flux.header, pixels) or (None if primary.size else wavelength_scale(primary.header, pixels))
