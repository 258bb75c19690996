"""Which columns of a catalogue give the position, going by their names and their UCDs."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from broker.spectra.readers.sheet import Column, bare

# These patterns meet a name in lower case and without punctuation.
_WHOSE = ("", "target", "obj", "object", "source", "src", "plug", "mean", "coord")  # in order of preference
_FRAME = r"(?P<frame>icrs|fk[45]|[bj]?(?:1[89]|20)\d\d0?)"
_UNIT = r"deg(?:rees?)?|[hd]+m+s+|hours?|hr|h|d|rad(?:ians?)?"
_AROUND = rf"(?P<whose>{'|'.join(_WHOSE)})(?:{{}})(?P<unit>{_UNIT})?(?:{_FRAME}|mean)?(?P<after>{_UNIT})?"
_PAIRS = (  # in order of preference
    ("ra|rightascension|alpha(?=icrs|[bj]?[12])", "dec?|decl|declination|delta(?=icrs|[bj]?[12])"),
    ("glon|gall|lii|l", "glat|galb|bii|b"),
    ("alpha", "delta"),
)
_RADIUS = ("Rad", "rad", "RAD")  # whereas RAd is in degrees
_RA_PARTS = ("ra(h|hr|hour)", "ra(m|min)", "ra(s|sec)")  # as journals print them
_DEC_PARTS = ("dec?(d|deg)", "dec?(m|min)", "dec?(s|sec)", "dec?(sign|sgn)?")
_BOTH = re.compile(
    r"coord\d \((icrs|fk[45]|gal)[^()]*\)|(ra[_/]?dec|(sky)?coords?|coordinates)( \(\w+\))?", re.IGNORECASE
)


class Position(NamedTuple):
    """Each angle is in one column, or in its whole part, minutes, seconds and sign. One column may hold both angles."""

    longitude: Sequence[Column | None]
    latitude: Sequence[Column | None]
    galactic: bool = False

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in (*self.longitude, *self.latitude) if column))


def positions_in(columns: list[Column]) -> list[Position]:
    """The ways of the best kind to read a position. Where there are several, they should agree."""
    ra, dec = ([_named(part, columns) for part in parts] for parts in (_RA_PARTS, _DEC_PARTS))
    if all(ra[:2] + dec[:2]) or all(ra[:3]) or all(dec[:3]):
        whole = ([found[2] for each in columns if (found := _parsed(axis, each))][:1] for axis in _PAIRS[0])
        angles = [
            parts if all(parts[:2]) else [] if parts[1] else [*one] for parts, one in zip((ra, dec), whole, strict=True)
        ]
        return [Position(angles[0], angles[1])] if all(angles) else []
    ranked = []
    for kind, axes in enumerate(_PAIRS):
        longitudes, latitudes = ([found for each in columns if (found := _parsed(axis, each))] for axis in axes)
        for (whose, frame, longitude), (its, its_frame, latitude) in product(longitudes, latitudes):
            if whose == its and (frame == its_frame or not frame or not its_frame):
                rank = (kind, _WHOSE.index(whose), frame != its_frame, not re.search("icrs|2000", frame))
                ranked.append((rank, Position([longitude], [latitude], galactic=kind == 1)))
    if ranked:
        ranked.sort(key=lambda pair: pair[0])
        return [position for rank, position in ranked if rank[:3] == ranked[0][0][:3]]
    return _saved_by_astropy(columns) or _by_ucd(columns) or _in_one_column(columns)


def _named(pattern: str, columns: list[Column]) -> Column | None:
    return next((each for each in columns if re.fullmatch(f"({pattern}){_FRAME}?", bare(each.name))), None)


def _parsed(axis: str, column: Column) -> tuple[str, str, Column] | None:
    """Whose position it is, its frame, and the column with the unit that its name gives."""
    if column.name in _RADIUS or not (found := re.fullmatch(_AROUND.format(axis), bare(column.name))):
        return None
    described = re.match(r"(?!.*deg).*\b(hours|radians)\b", column.description.lower())
    unit = column.unit or found["unit"] or found["after"] or (described[1] if described else "")
    return found["whose"], found["frame"] or "", column._replace(unit=unit)


def _saved_by_astropy(columns: list[Column]) -> list[Position]:
    """A SkyCoord named coord is saved as coord.ra and coord.dec."""
    named = {column.name: column for column in columns}
    pairs = ((name, name.removesuffix(one) + other) for name in named for one, other in ((".ra", ".dec"), (".l", ".b")))
    return [Position([named[one]], [named[other]]) for one, other in pairs if other in named]


def _by_ucd(columns: list[Column]) -> list[Position]:
    axes = ([each for each in columns if each.ucd.lower().startswith(f"pos.eq.{axis}")] for axis in ("ra", "dec"))
    found = [Position([ra], [dec]) for ra, dec in zip(*axes, strict=False)]
    return [each for each in found if each.longitude[0] and "meta.main" in each.longitude[0].ucd] or found


def _in_one_column(columns: list[Column]) -> list[Position]:
    """As SIMBAD gives them, where any further such columns are in other frames."""
    if any(each.name.isdecimal() for each in columns):  # the query, which SIMBAD repeats above its list
        return []
    return [Position([each], [each]) for each in columns if _BOTH.fullmatch(each.name)][:1]
