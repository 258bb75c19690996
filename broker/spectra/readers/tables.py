"""Spectra in tables of any origin: CSV, plain text, ECSV and FITS."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table
from astropy.units import Unit

from broker.spectra.noise import ERROR_KINDS, ERROR_POWERS, ErrorKind, recognise_errors
from broker.spectra.readers import text
from broker.spectra.readers.columns import IGNORED, UNCLEAR, Heading, interpret, parse_roles
from broker.spectra.readers.fits import Contents
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.sdss import bad_pixels
from broker.spectra.spectrum import MAX_PIXELS, Spectrum
from broker.spectra.units import to_angstrom
from broker.support.arrays import Floats
from broker.support.errors import Cause, Rejection

_UNNAMED = (Heading("wavelength"), Heading("flux"), Heading(UNCLEAR))
_PROSE = {"and", "in", "of", "the", "is", "vs", "then", "against", "versus"}
_SAY_COLUMNS = "say what each column holds, as in --columns wavelength,flux,sigma (- skips one)"


def read_text_table(data: Contents, name: str, options: ReadOptions) -> Spectrum:
    content = text.decode(data)
    if text.is_ecsv(content):
        table = read_ecsv(content)
        return _from_table(table, {str(key).upper(): value for key, value in table.meta.items()}, name, options)
    above, rows, separator = text.find_numbers(text.filled_lines(content))
    if len(rows) > MAX_PIXELS:
        raise Rejection(Cause.TOO_LARGE, f"{len(rows):,} rows is over the limit of {MAX_PIXELS:,} pixels")
    numbers = text.Numbers(rows, separator)
    return _assemble(_text_headings(above, separator, numbers, options), numbers.column, {}, name, options)


def read_ecsv(content: str) -> Table:
    with warnings.catch_warnings(action="ignore"):
        return Table.read([line.text for line in text.filled_lines(content)], format="ascii.ecsv")


def fits_tables(data: Contents) -> list[tuple[Table, dict[str, Any]]]:
    """Each table of a FITS file, with the keywords of its own header and the primary one."""
    with warnings.catch_warnings(action="ignore"), fits.open(BytesIO(data)) as hdus:
        return [
            (Table.read(hdu, unit_parse_strict="silent"), {**hdus[0].header, **hdu.header})
            for hdu in hdus
            if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)
        ]


def read_fits_table(data: Contents, name: str, options: ReadOptions) -> Spectrum:
    tables = fits_tables(data)
    if not tables:
        raise ValueError("a FITS file with no table, and not an image from SDSS, DESI or LAMOST")
    named = (found for found in tables if _names_spectrum(found[0].colnames))
    return _from_table(*next(named, tables[0]), name, options)


def _names_spectrum(names: Sequence[str]) -> bool:
    return {"wavelength", "flux"} <= {interpret(name).role for name in names}


def _text_headings(
    above: list[text.Line], separator: str, numbers: text.Numbers, options: ReadOptions
) -> list[Heading]:
    """What the lines above the numbers say of each column. A table with no heading starts wavelength, flux, errors."""
    width = numbers.filled

    def accept(line: text.Line, names: list[str]) -> bool:
        fits_rows = len(names) >= width and not any(names[numbers.width :])
        return fits_rows and _names_spectrum(names) and not (line.is_comment and _PROSE.intersection(names))

    if found := text.find_heading(above[::-1], accept):
        heading, own_separator = found
        names = heading.names(own_separator)[:width]
        at = [interpret(name).role for name in names].index("wavelength")
        below = (line.names(own_separator) for line in above if line.number > heading.number)
        units = next((cells for cells in below if _are_units(cells, width, at)), [""] * width)
        return list(map(interpret, names, (unit.strip("[]()") for unit in units)))
    if options.columns:
        return [Heading(IGNORED)] * width
    for line in above:
        names = [name for name in line.names(separator) if name]
        if not line.is_comment and (_names_spectrum(names) or (line is above[-1] and len(names) == width)):
            raise ValueError(
                f"line {line.number} ({line.text[:80]!r}) does not name {width} columns with a wavelength and a flux "
                f"among them: {_SAY_COLUMNS}"
            )
    return [*_UNNAMED, *[Heading(IGNORED)] * width][:width]


def _are_units(cells: list[str], width: int, wavelength_at: int) -> bool:
    """Whether a line under the heading gives units, as opposed to being a rule or a remark."""
    if len(cells) < width or any(cells[width:]):
        return False
    try:
        to_angstrom(np.ones(1), cells[wavelength_at].strip("[]()"))
    except ValueError:
        return False
    return True


def _from_table(table: Table, keywords: Mapping[str, Any], name: str, options: ReadOptions) -> Spectrum:
    def values(at: int) -> Floats:
        column = table.columns[at]
        if column.ndim > 1 and len(column) > 1:
            raise ValueError(f"{column.name} holds {len(column):,} arrays, but a table must hold one spectrum")
        return np.asarray(np.ma.filled(np.ma.asarray(column, float), np.nan)).ravel()

    headings = [interpret(column.info.name, str(column.unit or "")) for column in table.itercols()]
    if not options.columns and not _names_spectrum(table.colnames):
        raise ValueError(f"no wavelength and flux among {', '.join(table.colnames[:12])}: {_SAY_COLUMNS}")
    redshift = keywords.get("REDSHIFT", keywords.get("Z"))
    # The second is how the IVOA's spectrum model, and so ESO, marks air wavelengths.
    in_air = keywords.get("VACUUM") is False or "em.wl;obs.atmos" in str(keywords.get("TUCD1"))
    fields = {
        "redshift": redshift if isinstance(redshift, int | float) else None,
        "object_id": str(keywords.get("OBJECT") or "").strip() or None,
        "air": in_air or str(keywords.get("AIRORVAC")).lower() == "air",
    }
    return _assemble(headings, values, fields, name, options)


def _assemble(
    headings: list[Heading], values: Callable[[int], Floats], fields: dict[str, Any], name: str, options: ReadOptions
) -> Spectrum:
    """The spectrum in a table whose columns have these headings, unless the options say otherwise."""
    roles = parse_roles(options.columns) if options.columns else [heading.role for heading in headings]
    if len(roles) > len(headings):
        raise ValueError(f"--columns names {len(roles)} columns, but the table has {len(headings)}")
    errors = next((role for role in ("ivar", "variance", "sigma", UNCLEAR) if role in roles), None)
    for role in ("wavelength", "flux", errors):
        if role and roles.count(role) > 1:
            raise ValueError(f"{roles.count(role)} columns could be the {role}: {_SAY_COLUMNS}")
    unused = {IGNORED, UNCLEAR, *ERROR_KINDS} - {errors}
    arrays: dict[str, Any] = {role: values(at) for at, role in enumerate(roles) if role not in unused}
    _settle_errors(arrays, errors, roles)
    _settle_mask(arrays, declared=bool(options.columns))
    if "redshift" in arrays:
        column = arrays.pop("redshift")
        if len(redshifts := np.unique(column[np.isfinite(column)])) > 1:
            raise ValueError(f"the table has {len(redshifts):,} redshifts, but must hold one spectrum")
        fields["redshift"] = next(iter(redshifts), None)
    wavelength, flux = (headings[roles.index(role)] for role in ("wavelength", "flux"))
    for kind in ERROR_KINDS:
        if kind in arrays and kind in roles:
            arrays[kind] = arrays[kind] * _error_scale(headings[roles.index(kind)].unit, flux.unit, kind)
    fields |= {
        "wavelength_unit": options.wavelength_unit or wavelength.unit,
        "flux_unit": options.flux_unit or flux.unit,
        "air": options.air or wavelength.air or fields.get("air", False),
    }
    return Spectrum.from_arrays(name=name, **arrays | fields)


def _error_scale(unit: str, flux_unit: str, kind: ErrorKind) -> float:
    """What puts errors on the flux's scale. Where either unit is absent or unknown, they are taken to be on it."""
    if unit and flux_unit and unit != flux_unit:
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            return float(Unit(unit).to(Unit(flux_unit) ** ERROR_POWERS[kind]))
    return 1


def _settle_errors(arrays: dict[str, Any], errors: str | None, roles: list[str]) -> None:
    """Leave the errors under the name of their kind, or not at all."""
    if errors and errors != "ivar" and not np.nan_to_num(arrays[errors]).any():  # a placeholder for unknown errors
        del arrays[errors]
    if UNCLEAR in arrays:
        unclear = arrays.pop(UNCLEAR)
        kind = recognise_errors(arrays["wavelength"], arrays["flux"], unclear)
        if kind is None:
            raise ValueError(
                f"it is unclear whether column {roles.index(UNCLEAR) + 1} is sigma, variance, ivar or none of them: "
                + _SAY_COLUMNS
            )
        arrays[kind] = unclear


def _settle_mask(arrays: dict[str, Any], *, declared: bool) -> None:
    """Leave at most one mask, which is not zero for bad pixels."""
    if "mask" in arrays and not declared and np.mean(arrays["mask"] != 0) > 0.5:
        raise ValueError(f"the mask is set on most pixels, so it is unclear whether it marks bad ones: {_SAY_COLUMNS}")
    if "and_mask" in arrays:
        arrays["mask"] = bad_pixels(np.nan_to_num(arrays.pop("and_mask"))) + np.abs(arrays.get("mask", 0.0))
