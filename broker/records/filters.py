"""Which alerts, or score records, a subscriber wants. `listen`, `Subscriber` and the viewer all choose here."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from broker.records.alert import Alert, Member
from broker.records.assessment import Assessment, Verdict
from broker.spectra.objects import Objects
from broker.spectra.observation import Purpose
from broker.support.errors import BrokerError, describe
from broker.support.settings import Settings

# One wavelength stands for this many Å on each side, so that a line's air wavelength finds it too.
FEATURE_TOLERANCE = 5.0
POINT_DEGREES = 5 / 3600
"""The radius of a cone that was given only its centre."""
_DEGREES_PER_UNIT = {
    "deg": 1.0,
    "arcmin": 1 / 60,
    "\N{PRIME}": 1 / 60,
    "arcsec": 1 / 3600,
    "\N{DOUBLE PRIME}": 1 / 3600,
}

Finding = Alert | Assessment
Word = TypeVar("Word")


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


def _words(value: Any) -> set[str]:
    """Lower-case words from a list, from text with commas, or from a list of such text."""
    text = value if isinstance(value, str) else ",".join(value or ())
    return {word.strip().casefold() for word in text.split(",")} - {""}


def _cone(value: Any) -> Cone:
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


def _wavelengths(value: Any) -> tuple[float, float]:
    if isinstance(value, str):
        value = re.split(r"\s*[-–:,]\s*|\s+", re.sub(r"(?i)å|angstroms?|a\b", "", value).strip())
    try:
        ends = sorted(map(float, value if isinstance(value, list | tuple) else [value]))
    except (TypeError, ValueError):
        ends = []
    if len(ends) not in (1, 2) or not all(0 < end < math.inf for end in ends):
        raise ValueError("give a rest wavelength in Å, or a range such as 6500-6620")
    margin = FEATURE_TOLERANCE if len(ends) == 1 else 0
    return ends[0] - margin, ends[-1] + margin


Words = Annotated[frozenset[Word], BeforeValidator(_words)]


class Filter(Settings):
    """A record must meet every condition that is set. One that lacks the value in question does not."""

    kind: Words[str] = frozenset()
    looks_like: Words[str] = frozenset()
    not_like: Words[str] = frozenset()
    """Names to leave out. A record without a name stays."""
    population: Words[str] = frozenset()
    max_p: float | None = Field(default=None, ge=0, le=1)
    min_redshift: float | None = None
    max_redshift: float | None = None
    from_survey: Words[str] = frozenset()
    cone: Annotated[Cone, BeforeValidator(_cone)] | None = None
    feature: Annotated[tuple[float, float], BeforeValidator(_wavelengths)] | None = None
    """Rest-frame Å that a responsible range must touch. In a score record, the strongest residual."""
    flag: Words[str] = frozenset()
    not_flag: Words[str] = frozenset()
    verdict: Words[Verdict] = frozenset()
    """Every alert counts as novel."""
    include: Words[Purpose] = frozenset()
    """Purposes to show besides science."""
    once_per_object: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_redshift is not None and self.max_redshift is not None and self.min_redshift > self.max_redshift:
            raise ValueError("the lowest redshift is above the highest")
        return self

    @classmethod
    def parse(cls, options: Mapping[str, object]) -> Self:
        """The filter that a user typed. Blank options are left unset."""
        try:
            return cls.model_validate({name: value for name, value in options.items() if value not in (None, "")})
        except ValidationError as error:
            raise BrokerError(f"bad filter: {describe(error)}") from None

    def sieve(self) -> Callable[[Finding], bool]:
        """A test to put each record through, in order. It remembers objects if it must let each through once."""
        seen = Objects()

        def passes(record: Finding) -> bool:
            if not self._matches(record):
                return False
            if not self.once_per_object or _members(record):
                return True
            return seen.add(record)[1]

        return passes

    def _matches(self, record: Finding) -> bool:
        return (
            (record.purpose == "science" or record.purpose in self.include)
            and (not self.kind or _among(self.kind, record.kind))
            and (not self.looks_like or _among(self.looks_like, record.looks_like))
            and not (self.not_like and _among(self.not_like, record.looks_like))
            and (not self.population or _among(self.population, record.population))
            and (self.max_p is None or (record.p_value is not None and record.p_value <= self.max_p))
            and (not self.from_survey or _among(self.from_survey, record.survey))
            and (not self.flag or _among(self.flag, *record.flags))
            and not (self.not_flag and _among(self.not_flag, *record.flags))
            and (not self.verdict or ("novel" if isinstance(record, Alert) else record.verdict) in self.verdict)
            and (self.feature is None or _touches(record, *self.feature))
            and (self.covers(record) or any(map(self.covers, _members(record))))
        )

    def covers(self, place: Finding | Member) -> bool:
        """Whether an object lies within the redshifts and the cone. A group passes if any of its members does."""
        z, ra, dec = place.redshift, place.ra, place.dec
        return (
            (self.min_redshift is None or (z is not None and z >= self.min_redshift))
            and (self.max_redshift is None or (z is not None and z <= self.max_redshift))
            and (self.cone is None or (ra is not None and dec is not None and self.cone.holds(ra, dec)))
        )


def _among(words: frozenset[str], *values: str | None) -> bool:
    return any(value and value.casefold() in words for value in values)


def _members(record: Finding) -> list[Member]:
    return record.group.members if isinstance(record, Alert) and record.group else []


def _touches(record: Finding, first: float, last: float) -> bool:
    if isinstance(record, Alert):
        return any(feature.rest[0] <= last and first <= feature.rest[1] for feature in record.features)
    return record.residual_wavelength is not None and first <= record.residual_wavelength <= last
