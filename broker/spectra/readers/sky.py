"""Positions on the sky, from the units and the frame that a file declares to degrees in the ICRS."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from broker.spectra.readers.numbers import number
from broker.spectra.readers.sheet import Column, Keywords

Frame = tuple[str, str | None]
"""astropy's name for a frame, and its equinox."""
ICRS: Frame = "icrs", None  # J2000 is the same to 0.03″
GALACTIC: Frame = "galactic", None

_SEXAGESIMAL = re.compile(
    r"([-+−]?)(\d+)([:hd°\s])\s*(\d+(?:\.\d*)?)(?:[:m'\u2032\s]\s*(\d+(?:\.\d*)?))?[ms\"\u2033']?"
)
_DEGREES_IN = {r"(decimal)?(d|deg|degrees?|°)|d+m+s*": 1, r"(decimal)?(h|hrs?|hours?|hourangle)|h+m+s*": 15}
_FRAME = re.compile(
    r"(?P<icrs>icrs)|(?P<galactic>\(gal\b|^galactic)|(?:equinox\W*[bj]?|(?:(?<![a-z])|ra)[bj]|^\W*ra\W*)"
    r"(?P<year>(?:1[89]|20)\d\d(?:\.\d+)?)|(?P<fk4>fk4)(?!.*(?:equinox|b1))"
)
_FIRST_OF_FK5 = 1984


@lru_cache(maxsize=64)
def degrees_in(unit: str) -> float | None:
    """How many degrees make one of a unit, or None if it is no unit of angle."""
    spelt = re.sub(r"[^\w°]", "", unit.lower())
    if size := next((size for pattern, size in _DEGREES_IN.items() if re.fullmatch(pattern, spelt)), None):
        return size
    if not re.search(r"(rad(ians?)?|deg|arcmin|arcsec|mas)$", spelt):
        return None
    from astropy.units import Unit

    with suppress(ValueError):
        return float(Unit(unit.lower().strip(' "[]()').replace("radians", "rad")).to("deg"))
    return None


def degrees(written: Any, unit: str = "", *, hours: bool = False) -> float | None:
    """An angle in degrees. With `hours`, one such as 12:30:00 is in hours, unless it or the unit says otherwise."""
    size = degrees_in(unit)
    if not (parts := isinstance(written, str) and _SEXAGESIMAL.fullmatch(written.strip())):
        return (angle := number(written)) and angle * (size or 1)
    sign, whole, mark, minutes, seconds = parts.groups()
    if hours and int(whole) < 24 and "deg" in unit.lower() and not degrees_in(mark):
        raise ValueError(f"{written} looks like hours, but its unit is {unit}: change that to hours or d:m:s")
    size = degrees_in(mark) or size or (15 if hours else 1)
    return (int(whole) + float(minutes) / 60 + float(seconds or 0) / 3600) * size * (1 if sign in "+" else -1)


def frame_of(keywords: Keywords, column: Column | None = None) -> Frame:
    """The frame that a column of right ascensions declares, or else the keywords."""
    said = [column.name, column.description] if column else []
    if column and (saved := (keywords.get("serializedcolumns") or {}).get(column.name.rpartition(".")[0])):
        equinox = saved.get("equinox")  # it was saved from astropy's SkyCoord
        return saved.get("frame", "icrs"), equinox and f"J{equinox.jyear}"
    # IRAF calls the equinox EPOCH, but others give the date of the observation that name.
    equinox = keywords.text("equinox") or "1950" * keywords.text("epoch").startswith("1950")
    said.append(f"{keywords.text('radesys', 'radecsys', 'coosys')} {equinox and 'equinox'} {equinox}")
    if not (found := next(filter(None, (_FRAME.search(text.lower()) for text in said)), None)):
        return ICRS
    year = float(found["year"] or 1950)
    if found["icrs"] or year == 2000:
        return ICRS
    if found["galactic"]:
        return GALACTIC
    return ("fk4", f"B{year:g}") if year < _FIRST_OF_FK5 and "fk5" not in found.string else ("fk5", f"J{year:g}")


def to_icrs(longitude: Any, latitude: Any, frame: Frame) -> tuple[Any, Any]:
    """Degrees, from numbers or arrays of degrees."""
    if frame == ICRS:
        return longitude, latitude
    from astropy.coordinates import SkyCoord

    name, equinox = frame
    found = SkyCoord(longitude, latitude, unit="deg", frame=name, **({"equinox": equinox} if equinox else {})).icrs
    return found.ra.deg, found.dec.deg


def placed(fields: dict[str, Any], frame: Frame) -> dict[str, Any]:
    """The fields of an observation, with their position in the ICRS."""
    if frame == ICRS or "ra" not in fields or "dec" not in fields:
        return fields
    ra, dec = to_icrs(fields["ra"], fields["dec"], frame)
    return fields | {"ra": float(ra), "dec": float(dec)}
