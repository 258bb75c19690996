"""The names and positions in a catalogue."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from broker.known.bulk import bulk_angles, bulk_text
from broker.spectra.readers.fields import bare, degrees
from broker.spectra.readers.listing import read_columns
from broker.spectra.readers.numbers import is_missing
from broker.spectra.readers.refusals import FILE_ERRORS
from broker.support.arrays import Floats
from broker.support.errors import BrokerError

log = logging.getLogger(__name__)

# In order of preference, in lower case and without punctuation.
NAMES = """
    name iauname tnsname mainid objectname objname sdssname designation sourcename targetname object target sdss
    identifier objectid sourceid targetid objid oid id spectrumid
""".split()  # noqa: SIM905
_AXES = r"(target|plug|obj|src|source|mean)?(?:{})(deg|degrees|d|hms|dms|hours|hr|h)?(j?2000|icrs|mean)?(deg|hms|dms)?"
_RA, _DEC = re.compile(_AXES.format("ra|rightascension|alpha")), re.compile(_AXES.format("dec?|decl|declination|delta"))
_IN_PARTS = ["rah", "ram", "ras", "de", "ded", "dem", "des"]  # as journals print them; "de" is the sign, DE-
_PREFIX = "nameprefix"  # TNS keeps "SN" apart from "2026abc"
_PLACEHOLDERS = (-9999, -999, -99.99, -99)


class Positions(NamedTuple):
    """In degrees. The declination is NaN in a row that has no position."""

    ra: Floats
    dec: Floats
    name_of: Callable[[int], str]


def read_positions(path: Path) -> Positions:
    try:
        columns = bulk_text(path, _wanted) or read_columns(path, _wanted)
        if not columns:
            raise ValueError("it needs columns named ra and dec, or the like: RAJ2000 and DEJ2000, ra_deg and dec_deg")
        ra, dec = _positions(columns)
    except (*FILE_ERRORS, TypeError) as error:
        raise BrokerError(f"cannot read the catalogue {path}: {error}") from error
    if missing := np.count_nonzero(np.isnan(dec)):
        log.warning("%s: %d of %d rows have no position", path, missing, len(dec))
    labels = [values for name, values in columns.items() if bare(name) in (_PREFIX, *NAMES)]

    def name_of(row: int) -> str:
        return " ".join(filter(None, (_text(each[row]) for each in labels))) or f"row {row + 1}"

    return Positions(ra, dec, name_of)


def _wanted(names: list[str]) -> list[str] | None:
    """The columns of the position, and then those of the name."""
    named = {bare(name): name for name in reversed(names)}
    if named.keys() >= set(_IN_PARTS):
        position = [named[part] for part in _IN_PARTS]
    else:
        position = [name for axis in (_RA, _DEC) for name in _plainest(names, axis)]
    label = [named[name] for name in NAMES if name in named][:1]
    prefix = [named[_PREFIX]] if _PREFIX in named else []
    return [*position, *prefix, *label] if len(position) > 1 else None


def _plainest(names: list[str], axis: re.Pattern[str]) -> list[str]:
    """Of those that fit, the shortest. So `ra` goes before `plug_ra`."""
    return sorted((name for name in names if axis.fullmatch(bare(name))), key=lambda name: len(bare(name)))[:1]


def _positions(columns: dict[str, Any]) -> tuple[Floats, Floats]:
    ra: Floats
    dec: Floats
    names, values = list(columns), list(columns.values())
    if [bare(name) for name in names[: len(_IN_PARTS)]] == _IN_PARTS:
        parts = [_angles(each) for at, each in enumerate(values[: len(_IN_PARTS)]) if at != 3]
        ra, dec = (whole + minutes / 60 + seconds / 3600 for whole, minutes, seconds in (parts[:3], parts[3:]))
        ra, dec = 15 * ra, np.where([_text(sign) == "-" for sign in values[3]], -dec, dec)
    else:
        ra, dec = _angles(values[0], hours=True), _angles(values[1])
        if re.fullmatch(r"ra(hours|hr|h)", bare(names[0])) and _is_decimal(values[0]):
            ra = 15 * ra
    dec = np.where(np.isin(ra, _PLACEHOLDERS) | np.isin(dec, _PLACEHOLDERS) | np.isnan(ra), np.nan, dec)
    if (outside := ~np.isnan(dec) & ((ra < -180) | (ra > 360) | (abs(dec) > 90))).any():
        row = outside.argmax()
        raise ValueError(f"row {row + 1} has RA {ra[row]:g}° and Dec {dec[row]:g}°, which is not on the sky")
    return ra, dec


def _angles(values: Any, *, hours: bool = False) -> Floats:
    """With `hours`, sexagesimal values are in hours. Decimal ones are always in degrees."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "fiu":
        return np.asarray(np.ma.filled(values.astype(float), np.nan))
    if (quick := bulk_angles(values, hours=hours)) is not None:
        return quick
    angles = np.full(len(values), np.nan)
    for row, value in enumerate(values):
        try:
            if not is_missing(text := _text(value)) and (angle := degrees(text, hours=hours)) is not None:
                angles[row] = angle
        except ValueError:
            raise ValueError(f"row {row + 1} has {text!r:.40}, which is neither degrees nor like 12:30:49.4") from None
    return angles


def _is_decimal(values: Any) -> bool:
    return not re.search(r"\d[:h ]", next(filter(None, map(_text, values)), ""))


def _text(value: Any) -> str:
    if value is None or value is np.ma.masked:
        return ""
    return (value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)).strip()
