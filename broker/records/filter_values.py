"""A filter's values, as people type them."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

# One wavelength stands for this many Å on each side, so that a line's air wavelength finds it too.
FEATURE_TOLERANCE = 5.0
SHORTEST_WAVELENGTH = 700.0
"""In Å. A smaller number is in another unit, or is a part of one such as 6,565."""
POINT_DEGREES = 5 / 3600
"""The radius of a cone that was given only its centre."""
_DEGREES_PER_UNIT = {
    "deg": 1.0,
    "arcmin": 1 / 60,
    "\N{PRIME}": 1 / 60,
    "arcsec": 1 / 3600,
    "\N{DOUBLE PRIME}": 1 / 3600,
}

_ANGSTROM = re.compile(r"[aå]ngstr[oö]ms?|å|aa?\b", re.IGNORECASE)

Range = tuple[float, float]


class Cone(NamedTuple):
    """A circle on the sky, in degrees."""

    ra: float
    dec: float
    radius: float

    def holds(self, ra: float, dec: float) -> bool:
        haversine = _haversine(dec - self.dec)
        haversine += math.cos(math.radians(dec)) * math.cos(math.radians(self.dec)) * _haversine(ra - self.ra)
        return haversine <= _haversine(self.radius)


def _haversine(degrees: float) -> float:
    return math.sin(math.radians(degrees) / 2) ** 2


def words(value: Any) -> set[str]:
    """Lower-case words from a list, from text with commas, or from a list of such text."""
    text = value if isinstance(value, str) else ",".join(value or ())
    return {word.strip().casefold() for word in text.split(",")} - {""}


def names(value: Any) -> set[str]:
    """Words in which a space or a hyphen stands for an underscore, as in "wrong redshift"."""
    return set(map(as_name, words(value)))


def as_name(text: str) -> str:
    return text.casefold().replace(" ", "_").replace("-", "_")


def cone(value: Any) -> Cone:
    unit = None
    if isinstance(value, str):
        text = value.strip().lower()
        unit = next(filter(text.endswith, _DEGREES_PER_UNIT), None)
        value = text.removesuffix(unit or "").replace("−", "-").replace(",", " ").replace("°", " ").split()
        value = [*value, POINT_DEGREES] if len(value) == 2 and not unit else value
    try:
        ra, dec, radius = map(float, value)
    except (TypeError, ValueError):
        raise ValueError("give RA,DEC,RADIUS in degrees, such as 150.1,2.2,0.5 or 150.1,2.2,30arcmin") from None
    radius *= _DEGREES_PER_UNIT[unit or "deg"]
    if not (0 <= ra <= 360 and -90 <= dec <= 90 and 0 < radius <= 180):
        raise ValueError("RA must be from 0 to 360, DEC from -90 to 90, and RADIUS above 0 and at most 180 degrees")
    return Cone(ra, dec, radius)


def wavelength_ranges(value: Any) -> tuple[Range, ...]:
    """From a wavelength, a range as a pair or as 6500-6620, a list of these, or text that lists them."""
    try:
        ranges = tuple(_range(*ends) for ends in _ends(value))
    except (TypeError, ValueError):
        ranges = ()
    if not ranges:
        raise ValueError("give rest wavelengths in Å, such as 5304,7894, or a range such as 6500-6620")
    return ranges


def _ends(value: Any) -> list[Iterable[Any]]:
    if isinstance(value, str):
        text = re.sub(r"\s*([-–—:]|\bto\b)\s*", "-", _ANGSTROM.sub(" ", value))
        return [item.split("-") for item in re.findall(r"[^\s,;]+", text)]
    if isinstance(value, tuple) and len(value) == 2 and not isinstance(value[0], tuple):
        return [value]
    if isinstance(value, list | tuple):
        return [ends for item in value for ends in _ends(item)]
    return [[value]]


def _range(first: Any, last: Any = None) -> Range:
    ends = sorted(float(end) for end in (first, last) if end is not None)
    if last is not None and ends[0] >= 0 and SHORTEST_WAVELENGTH < ends[1] < math.inf:
        return ends[0], ends[1]
    if last is None and ends and SHORTEST_WAVELENGTH < ends[0] < math.inf:
        return ends[0] - FEATURE_TOLERANCE, ends[0] + FEATURE_TOLERANCE
    raise ValueError("no wavelength in Å")
