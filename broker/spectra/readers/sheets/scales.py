"""The wavelengths that a FITS header gives to an image's pixels."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Legendre

from broker.spectra.readers.sheet import Column
from broker.spectra.units import is_wavelength_unit
from broker.support.arrays import Floats

_WAT_CHARACTERS = 68  # IRAF cuts long text into cards of this length, whose trailing spaces FITS drops
_OTHER_AXES = re.compile(r"^(RA-|DEC-|GL[OA]|TIME|V[EOR][LPA])")


def wavelength_scale(header: Mapping[str, Any], pixels: int) -> tuple[Column, Floats] | None:
    """A column of wavelengths, or None if the header has no scale. IRAF's multispec gives a row for each aperture."""
    kind = str(_first(header, "CTYPE1", "CTYPE") or "").upper()
    unit = _unit_by_iraf(header) or str(_first(header, "CUNIT1", "CUNIT") or "")
    # By the standard WAVE is in vacuum, but files in air use it too, so it settles nothing.
    column = Column("air wavelength" if kind.startswith(("AWAV", "AIR")) else "wavelength", unit)
    if kind.startswith("MULTISPE"):
        apertures = re.findall(r'spec\d+ *= *"([^"]*)"', _attributes(header, 2))
        # The solution is for the pixels of the image that this one may have been cut from.
        at = (np.arange(1, pixels + 1) - header.get("LTV1", 0)) / header.get("LTM1_1", 1)
        return column, np.array([_multispec(aperture, at) for aperture in apertures])
    start, step = _first(header, "CRVAL1", "CRVAL"), _first(header, "CD1_1", "CDELT1", "CDELT")
    if (start is None or step is None) and "COEFF0" in header and "COEFF1" in header:
        return column._replace(unit="log10"), header["COEFF0"] + header["COEFF1"] * np.arange(pixels, dtype=float)
    counts_pixels = (start in (0, 1) and step == 1) or "pixel" in unit.lower()
    if start is None or step is None or counts_pixels or not is_spectral(header):
        return None
    # The standard's WAVE-LOG starts at a wavelength. Many files start it at a logarithm, as IRAF and SDSS do.
    logarithms = (header.get("DC-FLAG") == 1 or "LOG" in kind) and 2 < float(start) < 6 and unit not in ("um", "micron")
    if re.fullmatch(r"(WAVE|AWAV|FREQ|ENER|WAVN)-\w{3}", kind) and not logarithms:
        return _by_the_standard(header, column, pixels)
    step = float(step) * (1 if "CD1_1" in header else header.get("PC1_1", 1))
    origin = _first(header, "CRPIX1", "CRPIX")
    values = float(start) + step * (np.arange(1, pixels + 1) - float(1 if origin is None else origin))
    return column._replace(unit="log10" if logarithms else unit), values


def is_spectral(header: Mapping[str, Any]) -> bool:
    """False if the first axis is of position, time or velocity."""
    kind = str(_first(header, "CTYPE1", "CTYPE")).upper()
    return not _OTHER_AXES.match(kind) or is_wavelength_unit(_unit_by_iraf(header))


def _unit_by_iraf(header: Mapping[str, Any]) -> str:
    """IRAF leaves CTYPE1 and CUNIT1 as the raw frame had them, so its own description outranks them."""
    return "".join(re.findall(r"\bunits=(\S+)", _attributes(header, 1))[:1])


def _first(header: Mapping[str, Any], *keywords: str) -> Any:
    return next((header[keyword] for keyword in keywords if header.get(keyword) not in (None, "")), None)


def _attributes(header: Mapping[str, Any], axis: int) -> str:
    """IRAF's description of an axis."""
    cards: list[str] = []
    while (card := header.get(f"WAT{axis}_{len(cards) + 1:03}")) is not None:
        cards.append(str(card).ljust(_WAT_CHARACTERS))
    return "".join(cards)


def _by_the_standard(header: Mapping[str, Any], column: Column, pixels: int) -> tuple[Column, Floats]:
    """A scale that is not linear, by Greisen et al. (2006, A&A 446, 747). WCSLIB answers in SI units."""
    from astropy.wcs import WCS

    axis = {key: header[key] for key in header if re.fullmatch(r"C(TYPE|RVAL|RPIX|DELT)1|(CD|PC)1_1|PV1_\d+", key)}
    unit = re.sub(r"(?i)^(angstroms?|a|aa|)$", "Angstrom", column.unit)
    scale = WCS(axis | {"CUNIT1": unit}, naxis=1)
    [values] = scale.all_pix2world(np.arange(pixels), 0)
    return column._replace(unit=str(scale.wcs.cunit[0])), values


def _multispec(description: str, at: Floats) -> Floats:
    """One aperture's wavelengths, with NaN after its last pixel."""
    _, _, kind, start, step, count, doppler, _, _, *functions = map(float, description.split())
    if kind < 0:
        raise ValueError("an IRAF spectrum with no wavelength solution: run dispcor first")
    values = start + step * (at - 1) if kind < 2 else np.zeros(len(at))
    while kind == 2 and functions:
        weight, offset, function, order, low, high, *rest = functions
        if function not in (1, 2):
            raise ValueError("its IRAF wavelength solution is a spline or a list: make it linear with dispcor")
        polynomial = (Chebyshev if function == 1 else Legendre)(rest[: int(order)], domain=(low, high))
        values, functions = values + weight * (offset + polynomial(at)), rest[int(order) :]
    return np.where(np.arange(len(at)) < count, (10**values if kind == 1 else values) / (1 + doppler), np.nan)
