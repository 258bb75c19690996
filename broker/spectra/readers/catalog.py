"""A table of what is known of spectra, by identifier or file name: their redshifts, or any other field."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from broker.spectra.observation import Observation
from broker.spectra.readers.fields import FIELD_OF, field_value
from broker.spectra.readers.formats import stem
from broker.spectra.readers.listing import Listing, read_listing
from broker.spectra.readers.options import ReadOptions
from broker.spectra.readers.refusals import FILE_ERRORS
from broker.spectra.readers.sheet import Column, bare, cell_text
from broker.spectra.readers.sheets import text
from broker.spectra.readers.sky import frame_of, placed
from broker.spectra.units import flux_power, is_calibrated, is_magnitude, is_wavelength_unit
from broker.support.errors import BrokerError, Cause, Rejection

# The columns by which a row is found, in order of preference.
FILE_KEYS = ("file", "filename", "source", "path")
OBJECT_KEYS = ("object_id", "targetid", "objid", "name", "id", "object")
# WISeREP's "Spec. type" tells an object from its host or the sky, and its "Obj. ID" means nothing elsewhere.
_WISEREP = {"asciifile": "file", "iauname": "name", "obsdate": "observedat", "spectype": "", "objid": ""}
_OF_PIXELS = ("wlmedium", "wlunits", "specunits")
_KEYS_AT_ONCE = 65_536
_CHECKED_ROWS = 100  # a column that is wrong throughout shows in its first rows


class Catalog:
    def __init__(self, listing: Listing) -> None:
        self.keys, self.fields = _roles(listing.columns)
        self._about = {column.name: column for column in listing.columns}
        self._columns, self._lines = listing.values, listing.lines
        self.unused = [name for name in self._about if name and name not in self._columns]
        self._frame = frame_of(listing.keywords, self._about.get(self.fields.get("ra", "?")))
        if self._lines is not None and (name := self.fields.get("redshift")):
            [self._columns[name]] = text.as_numbers([self._columns[name]], self._lines.item)
        for row in range(min(_CHECKED_ROWS, len(self._columns[self.keys[0]]))):
            self._check(row)
        # Sorted hashes take a tenth of the memory of a dictionary.
        self._indexes = [_index(self._columns[key]) for key in self.keys]

    def fields_for(self, spectrum: Observation, path: Path) -> dict[str, Any] | None:
        """What it gives under the most particular name that it has for this spectrum, or None if it has no row."""
        found = None
        for name in filter(None, (spectrum.spectrum_id, spectrum.object_id, path.as_posix(), stem(path))):
            if not found and (rows := self._of_object(self._find(name), spectrum)):
                try:
                    found = _agreed(map(self._row, rows), name if name != path.as_posix() else path.name)
                except ValueError as error:
                    raise Rejection(Cause.INVALID, f"in the catalogue, {error}") from None
                # A column such as `name` is no reason to drop the identifier that a survey gave.
                if spectrum.object_id and bare(self.fields.get("object_id", "")) != "objectid":
                    found.pop("object_id", None)
        return found

    def options_for(self, path: Path, options: ReadOptions) -> ReadOptions:
        """With the medium and the units that WISeREP lists for a file, where they are not the usual ones."""
        listed = [name for name in self._columns if bare(name) in _OF_PIXELS]
        rows = self._find(path.as_posix())[:1] if listed else []
        said = {bare(name): cell_text(self._columns[name][row]) for name in listed for row in rows}
        medium, wavelength, flux = (said.get(name, "").lower() for name in _OF_PIXELS)
        given = {
            "air": medium == "air",
            "wavelength_unit": not wavelength.startswith("ang") and is_wavelength_unit(wavelength) and wavelength,
            "flux_unit": (flux_power(flux) or is_magnitude(flux) or not is_calibrated(flux)) and flux,
        }
        changes: dict[str, Any] = {name: value for name, value in given.items() if value and not getattr(options, name)}
        return replace(options, **changes) if changes else options

    def mismatch(self, spectra: int) -> str:
        """What to tell the user if no row served any of so many spectra."""
        first = "".join(map(cell_text, self._columns[key := self.keys[-1]][:1]))
        return (
            f"No row of the catalogue matches any of the {spectra:,} spectra. Its column {key} starts with {first!r}, "
            "but should hold their files' names, their identifiers or their objects'."
        )

    def _find(self, name: str) -> list[int]:
        """The rows with this key. Of those with a path, the ones that agree with it in the most folders."""
        wanted = _parts(name)
        for key, (hashes, order) in zip(self.keys, self._indexes, strict=True):
            code = hash(wanted[0])
            rows = order[hashes.searchsorted(code) : hashes.searchsorted(code, "right")].tolist()
            shared = {row: _agreement(wanted, _parts(cell_text(self._columns[key][row]))) for row in rows}
            if best := max(shared.values(), default=0):
                return [row for row in rows if shared[row] == best]
        return []

    def _of_object(self, rows: list[int], spectrum: Observation) -> list[int]:
        """Where a file of many spectra has a row for each, the row of this one."""
        if len(rows) < 2 or not spectrum.object_id or "object_id" not in self.fields:
            return rows
        objects = [cell_text(value).casefold() for value in self._columns[self.fields["object_id"]][rows].tolist()]
        own = [row for row, name in zip(rows, objects, strict=True) if name == spectrum.object_id.casefold()]
        return own if own or len(set(objects)) > 1 else rows

    def _check(self, row: int) -> None:
        """Refuse values that make no sense, and those that a spreadsheet has spoilt."""
        self._row(row)
        if re.fullmatch(r"\d\.\d+e\+\d\d", key := cell_text(self._columns[self.keys[-1]][row]), re.IGNORECASE):
            raise ValueError(f"the identifier {key} was rounded as a number: save that column as text")
        name = self.fields.get("observed_at", "mjd")
        if bare(name) != "mjd" and re.fullmatch(r"\d{5}(\.\d*)?", days := cell_text(self._columns[name][row])):
            raise ValueError(f"{days} may be an MJD or a spreadsheet's date: call the column mjd, or write 2026-03-01")

    def _row(self, row: int) -> dict[str, Any]:
        fields = {}
        for field, name in self.fields.items():
            try:
                fields[field] = field_value(field, self._columns[name][row], self._about[name].unit)
            except ValueError as error:
                where = f"row {row + 1}" if self._lines is None else f"line {self._lines[row]}"
                raise ValueError(f"{where}, column {name}: {error}") from None
        return placed({field: value for field, value in fields.items() if value is not None}, self._frame)


def _agreed(rows: Iterable[dict[str, Any]], name: str) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for row in rows:
        for field, value in row.items():
            if value not in values.setdefault(field, []):
                values[field].append(value)
    for field, found in values.items():
        if len(found) > 1:
            cause, what = (
                (Cause.BAD_REDSHIFT, "redshifts") if field == "redshift" else (Cause.INVALID, f"values of {field}")
            )
            raise Rejection(cause, f"the catalogue has {len(found)} different {what} for {name}")
    return {field: value for field, [value] in values.items()}


def _parts(key: str) -> list[str]:
    """A key as a path, from its last part backwards. A file is the same whether or not it is gzipped."""
    return normalize("NFC", key).replace("\\", "/").casefold().removesuffix(".gz").split("/")[::-1]


def _agreement(parts: list[str], others: list[str]) -> int:
    """In how many parts two paths agree before they first differ."""
    return sum(takewhile(bool, map(str.__eq__, parts, others)))


def _index(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The sorted hashes of the keys' last parts, and the row of each."""
    blocks = (np.ma.getdata(keys)[at : at + _KEYS_AT_ONCE].tolist() for at in range(0, len(keys), _KEYS_AT_ONCE))
    hashes = np.fromiter((hash(_parts(cell_text(key))[0]) for block in blocks for key in block), np.int64, len(keys))
    order = np.argsort(hashes, kind="stable")
    return hashes[order], order


def _gives_field(name: str) -> bool:
    """A catalogue overrides the files, so the looser names for an object or a time do not count here."""
    field, _ = FIELD_OF.get(name, ("", 0))
    if field == "object_id":
        return name in map(bare, OBJECT_KEYS)
    return name in ("observedat", "mjd") if field == "observed_at" else bool(field)


def _roles(columns: list[Column]) -> tuple[list[str], dict[str, str]]:
    """The columns by which rows are found, and the column for each field."""
    written = {bare(column.name): column.name for column in reversed(columns)}
    if "asciifile" in written:
        written = {_WISEREP.get(name, name): column for name, column in written.items()}

    def first(*keys: str) -> list[str]:
        return [written[bare(key)] for key in keys if bare(key) in written][:1]

    keys = first("spectrum_id") + first("fitsfile") + first(*FILE_KEYS) or first(*OBJECT_KEYS)
    known = sorted((name for name in written if _gives_field(name)), key=FIELD_OF.__getitem__, reverse=True)
    fields = {FIELD_OF[name][0]: written[name] for name in known if written[name] not in keys[-1:]}
    return keys, fields


def _wanted(columns: list[Column]) -> list[str] | None:
    keys, fields = _roles(columns)
    of_pixels = (column.name for column in columns if bare(column.name) in _OF_PIXELS)
    return list(dict.fromkeys([*keys, *fields.values(), *of_pixels])) if keys and fields else None


def load_catalog(path: Path) -> Catalog:
    """The catalogue, which each process reads once."""
    try:
        return _load(path, path.stat().st_mtime_ns)
    except FILE_ERRORS as error:
        raise BrokerError(f"cannot read the catalogue {path}: {error}") from error


@lru_cache(maxsize=1)
def _load(path: Path, modified: int) -> Catalog:
    if not (listing := read_listing(path, _wanted)):
        keys = ", ".join(("spectrum_id", *FILE_KEYS, *OBJECT_KEYS))
        raise ValueError(f"it needs a column named redshift or z, or another field such as class, and one of {keys}")
    return Catalog(listing)
