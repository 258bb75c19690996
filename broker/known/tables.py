"""The names and positions in a catalogue."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from broker.known.bulk import bulk_angles, bulk_text
from broker.known.columns import Position, positions_in
from broker.spectra.readers.listing import Listing, read_listing
from broker.spectra.readers.numbers import PLACEHOLDERS, is_missing
from broker.spectra.readers.refusals import FILE_ERRORS
from broker.spectra.readers.sheet import Column, Header, Keywords, bare, cell_text
from broker.spectra.readers.sky import GALACTIC, ICRS, Frame, degrees, degrees_in, frame_of, to_icrs
from broker.support.arrays import Floats
from broker.support.errors import BrokerError

# In order of preference, in lower case and without punctuation.
NAMES = """
    name iauname tnsname mainid objectname objname sdssname designation sourcename targetname object target sdss
    identifier objectid sourceid source targetid objid oid id spectrumid
""".split()  # noqa: SIM905
_PREFIX = "nameprefix"  # TNS keeps "SN" apart from "2026abc"
_COMPARED_ROWS = 100
_SAME_PLACE = 1 / 60  # degrees


class Positions(NamedTuple):
    """In degrees. The declination is NaN in a row that has no position."""

    ra: Floats
    dec: Floats
    name_of: Callable[[int], str]
    columns: str
    """Those that were read, and their frame unless it is the ICRS."""


def read_positions(path: Path) -> Positions:
    try:
        if not (listing := read_listing(path, _wanted, bulk_text)):
            raise ValueError("it needs columns named ra and dec, or the like: RAJ2000 and DEJ2000, ra_deg and dec_deg")
        position, *rivals = positions_in(listing.columns)
        ra, dec, frame = _read(position, listing, slice(None))
        if np.isnan(dec).all():
            raise ValueError(f"no row has a position in {' and '.join(position.names)}")
        for rival in rivals:
            its_ra, its_dec, _ = _read(rival, listing, first := slice(_COMPARED_ROWS))
            east = ((its_ra - ra[first] + 180) % 360 - 180) * np.cos(np.radians(its_dec))
            if np.mean(np.hypot(east, its_dec - dec[first]) > _SAME_PLACE) > 0.5:
                both = " and by ".join(", ".join(each.names) for each in (position, rival))
                raise ValueError(f"different positions are given by {both}: remove or rename the columns not to use")
    except (*FILE_ERRORS, TypeError) as error:
        raise BrokerError(f"cannot read the catalogue {path}: {error}") from error
    labels = [listing.values[name] for name in _labels(listing.columns)]

    def name_of(row: int) -> str:
        return " ".join(filter(None, (cell_text(each[row]) for each in labels))) or f"row {row + 1}"

    return Positions(ra, dec, name_of, ", ".join(position.names) + frame)


def _labels(columns: list[Column]) -> list[str]:
    named = {bare(column.name): column.name for column in reversed(columns)}
    return [named[name] for name in (_PREFIX, next(filter(named.get, NAMES), None)) if name in named]


def _wanted(columns: list[Column]) -> list[str] | None:
    names = [name for position in positions_in(columns) for name in position.names]
    equinox = (column.name for column in columns if bare(column.name) == "equinox")
    return list(dict.fromkeys([*names, *equinox, *_labels(columns)])) if names else None


def _read(position: Position, listing: Listing, rows: slice) -> tuple[Floats, Floats, str]:
    """Degrees in the ICRS, and a note of the frame that they came from."""
    frame = GALACTIC if position.galactic else frame_of(listing.keywords, position.longitude[0])
    values = [{name: listing.values[name][rows] for name in position.names}] * 2
    if position.longitude == position.latitude:
        halves = zip(*(_halves(cell_text(cell)) for cell in values[0][position.names[0]]), strict=True)
        values = [{position.names[0]: np.array(half)} for half in halves]
    ra, dec = _summed(position.longitude, values[0], hours=frame != GALACTIC), _summed(position.latitude, values[1])
    placed = ~np.isnan(ra + dec)
    if (outside := placed & ((ra < -180) | (ra > 360) | (abs(dec) > 90))).any():
        row = outside.argmax()
        raise ValueError(f"row {row + 1} has RA {ra[row]:g}° and Dec {dec[row]:g}°, which is not on the sky")
    dec[~placed] = np.nan
    frames: dict[Frame, Any] = {frame: placed}
    # A telescope's list of targets may give each row its own equinox.
    for name in (name for name in listing.values if bare(name) == "equinox" and not position.galactic):
        years = np.array([cell_text(cell) for cell in listing.values[name][rows]])
        for year in set(years.tolist()):
            own = frame_of(Keywords(Header({"equinox": year})), position.longitude[0]) if year else frame
            frames[frame] = frames[frame] & (years != year)
            frames[own] = frames.get(own, False) | (placed & (years == year))
    converted = [each for each in frames if each != ICRS and frames[each].any()]
    for each in converted:
        ra[frames[each]], dec[frames[each]] = to_icrs(ra[frames[each]], dec[frames[each]], each)
    return ra, dec, "".join(f" ({' '.join(filter(None, each))})" for each in converted)


def _halves(cell: str) -> tuple[str, str]:
    """Two angles that share a cell are parted at the second one's sign, or else in the middle."""
    if is_missing(cell):
        return "", ""
    if signed := re.fullmatch(r"(.*?[^\s,eE])[\s,]*([-+−].*)", cell):
        return signed[1], signed[2]
    words = re.split(r",?\s+|,(?=.*\.)", cell)
    return " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])


def _summed(parts: Sequence[Column | None], values: dict[str, Any], *, hours: bool = False) -> Floats:
    """An angle from its one column, or from its parts. Any of those may carry the sign, as -00 does."""
    columns = [part or Column("") for part in parts]
    if len(columns) == 1:
        return _angles(values[columns[0].name], columns[0].unit, hours=hours)
    numbers = [_angles(values[part.name], "") if part.name else np.zeros(1) for part in columns[:3]]
    negative = np.signbit(numbers[0]) | (numbers[1] < 0) | (numbers[2] < 0)
    if len(columns) > 3 and columns[3].name:
        negative |= np.array([cell_text(sign).startswith(("-", "−")) for sign in values[columns[3].name]])
    size = abs(numbers[0]) + abs(numbers[1]) / 60 + np.nan_to_num(abs(numbers[2])) / 3600
    return np.asarray(np.where(negative, -size, size) * (15 if hours else 1))


def _angles(values: Any, unit: str, *, hours: bool = False) -> Floats:
    """With `hours`, sexagesimal values that have no unit are in hours. Decimal ones are then in degrees."""
    if (size := degrees_in(unit)) is None and not is_missing(unit):
        raise ValueError(f"{unit!r} is not a unit of angle, such as deg, hourangle or rad")
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        numbers = np.asarray(np.ma.filled(values.astype(float), np.nan))
        return np.where(np.isin(numbers, PLACEHOLDERS), np.nan, numbers * (size or 1))
    if (quick := bulk_angles(values, size, hours=hours)) is not None:
        return quick
    angles = np.empty(len(values))
    for row, value in enumerate(values):
        try:
            angles[row] = degrees(cell_text(value), unit, hours=hours)  # NumPy stores None as NaN.
        except ValueError as error:
            raise ValueError(f"row {row + 1}: {error} (angles are like 187.7059 or 12:30:49.4)") from None
    return angles
