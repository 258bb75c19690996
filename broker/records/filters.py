"""Which alerts, or score records, a subscriber wants. `listen`, `Subscriber` and the viewer all choose here."""

import logging
from collections.abc import Callable, Mapping
from typing import Annotated, Self, TypeVar, get_args

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from broker.records import filter_values
from broker.records.alert import Alert, Group, Kind, Member
from broker.records.assessment import Assessment, Flag, Judged, Match, Verdict
from broker.records.filter_values import Cone, Range, as_name
from broker.spectra.observation import Purpose
from broker.support.errors import BrokerError, describe
from broker.support.settings import Settings

log = logging.getLogger(__name__)

LOOKS_LIKE = (
    "supernova",
    "tidal_disruption",
    "broad_lines",
    "coronal_lines",
    "active_nucleus",
    "second_galaxy",
    "star",
    "white_dwarf",
    "carbon_star",
    "quasar",
    "double_peaks",
    "outflow",
    "wrong_redshift",
    "unexplained",
)
"""The names that need no recipe of the user's own."""

_NO_MATCH = Match()

Finding = Alert | Assessment
Word = TypeVar("Word")
Choices = Annotated[frozenset[Word], BeforeValidator(filter_values.words)]
Names = Annotated[frozenset[str], BeforeValidator(filter_values.names)]


class Filter(Settings):
    """A record must meet every condition that is set. One that lacks the value in question does not."""

    kind: Names = frozenset()
    looks_like: Names = frozenset()
    not_like: Names = frozenset()
    """Names to leave out. A record without a name stays, and so does an instrument notice."""
    type: Names = frozenset()
    """Types or subtypes of the match, such as Ia or IIn."""
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    population: Names = frozenset()
    """Whole names or parts of them: quasar stands for sdss-quasar and desi-quasar."""
    max_p: float | None = Field(default=None, ge=0, le=1)
    min_redshift: float | None = None
    max_redshift: float | None = None
    from_survey: Names = frozenset()
    cone: Annotated[Cone, BeforeValidator(filter_values.cone)] | None = None
    feature: Annotated[tuple[Range, ...], BeforeValidator(filter_values.wavelength_ranges)] | None = None
    """Rest-frame Å, one of which a feature must touch. In a score record, the strongest residual must."""
    flag: Names = frozenset()
    not_flag: Names = frozenset()
    verdict: Choices[Verdict] = frozenset()
    """Every alert counts as novel."""
    include: Choices[Purpose] = frozenset()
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

    def warn_of_unfamiliar_names(self) -> None:
        """A name may be a later release's or a recipe's, so it is allowed. But a misspelt one would match nothing."""
        choices = [
            ("kind", self.kind, get_args(Kind)),
            ("name", self.looks_like | self.not_like, LOOKS_LIKE),
            ("flag", self.flag | self.not_flag, tuple(Flag)),
        ]
        for what, given, familiar in choices:
            for name in sorted(given - set(familiar)):
                log.warning("this release has no %s %r of its own. It has: %s", what, name, ", ".join(familiar))

    def sieve(self) -> Callable[[Finding], bool]:
        """A test to put each record through, in order. It remembers objects if it must let each through once."""
        if not self.once_per_object:
            return self._matches
        from broker.spectra.objects import Objects  # It needs NumPy, which other subscribers need not load.

        seen = Objects()

        def passes(record: Finding) -> bool:
            return self._matches(record) and (bool(_members(record)) or seen.add(record)[1])

        return passes

    def _matches(self, record: Finding) -> bool:
        match = record.match or _NO_MATCH
        return (
            (record.purpose == "science" or record.purpose in self.include)
            and (not self.kind or _among(self.kind, record.kind))
            and (not self.looks_like or _among(self.looks_like, record.looks_like))
            and not (self.not_like and _among(self.not_like, record.looks_like) and record.kind != "instrument")
            and (not self.type or _among(self.type, match.type, match.subtype))
            and (not self.min_confidence or (match.confidence or 0) >= self.min_confidence)
            and (not self.population or any(_is_part(word, record.population) for word in self.population))
            and (self.max_p is None or (record.p_value is not None and record.p_value <= self.max_p))
            and (not self.from_survey or _among(self.from_survey, record.survey))
            and (not self.flag or _among(self.flag, *record.flags))
            and not (self.not_flag and _among(self.not_flag, *record.flags))
            and (not self.verdict or ("novel" if isinstance(record, Alert) else record.verdict) in self.verdict)
            and (self.feature is None or any(_touches(record, *ends) for ends in self.feature))
            and (self.covers(record) or any(map(self.covers, _members(record))))
        )

    def covers(self, place: Finding | Member) -> bool:
        """Whether an object lies within the redshifts and the cone. A group passes if any of its members does."""
        z, ra, dec = redshift_of(place), place.ra, place.dec
        return (
            (self.min_redshift is None or (z is not None and z >= self.min_redshift))
            and (self.max_redshift is None or (z is not None and z <= self.max_redshift))
            and (self.cone is None or (ra is not None and dec is not None and self.cone.holds(ra, dec)))
        )


def group_of(record: Finding) -> Group | None:
    return record.group if isinstance(record, Alert) else None


def redshift_of(place: Judged | Member) -> float | None:
    """Its own, or else the one that was found."""
    match = None if isinstance(place, Member) else place.match
    return match.redshift if match and place.redshift is None else place.redshift


def _among(words: frozenset[str], *values: str | None) -> bool:
    return any(value and as_name(value) in words for value in values)


def _is_part(word: str, name: str | None) -> bool:
    return f"_{word}_" in f"_{as_name(name or '')}_"


def _members(record: Finding) -> list[Member]:
    return group.members if (group := group_of(record)) else []


def _touches(record: Finding, first: float, last: float) -> bool:
    if isinstance(record, Alert):
        return any(feature.rest[0] <= last and first <= feature.rest[1] for feature in record.features)
    return record.residual_wavelength is not None and first <= record.residual_wavelength <= last
