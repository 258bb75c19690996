"""A candidate group, as every group test gives it, and the thresholds that all the tests share."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np

from broker.detect.groups.sample import Sample
from broker.detect.groups.window import NO_POPULATION, StreamWindow
from broker.spectra.faults import Fault
from broker.support.arrays import Bools, Floats, Ints

FALSE_GROUPS = 1e-5  # the chance allowed for each ordinary spectrum to start a group
LOOKS = 2  # a spectrum is the centre of a test at most twice: if the stream pauses, and in its regular turn
TESTS = 4  # pile-ups, profiles, types and faults share the false groups equally
FAULT_TESTS = 3  # exposures, stretches of the stream and fibres share that last part
MIN_MEMBERS = 10
STRANGE = 0.01  # the p-value below which a spectrum is strange by itself, whatever the alert rate
MIN_EXCESS = 5.0  # times the number expected. A smaller excess, however sure, is a change in the mix.
SURPLUS = 2.0  # times the expected rate, above which a stretch of the stream adds its members to a known group
MOST_CANDIDATES = 4  # of one test in one look. Any other group is found when its next member arrives.

Trait = Literal["narrow", "medium", "broad", "profile", "type", "flag", "alerts"]
"""What the members share: a residual peak of some width, a residual profile, a type, a flag, or just being strange."""
Region = Callable[[Sample], Bools]
"""Says which spectra have what the members share."""


class SharedDeparture(NamedTuple):
    """Where the members depart from the model, in pixels of the grid."""

    first: float
    last: float
    strength: float  # signed σ


def nowhere(sample: Sample) -> Bools:
    return np.zeros(len(sample), bool)


class Candidate(NamedTuple):
    """More of the last `span` spectra are alike than the reference leads one to expect."""

    trait: Trait
    members: Ints  # serial numbers, the most typical first
    span: int
    expected: float
    p_value: float  # the chance for each spectrum that it starts such a group, in any test
    region: Region = nowhere
    p_if_commoner: Callable[[float], Floats] = np.zeros_like
    """The p-value of each region tried there, if spectra like the members are so many times more common anyway."""
    departures: tuple[SharedDeparture, ...] = ()
    observed_frame: bool = False
    on_line: bool = False  # where ordinary spectra have residuals too
    population: int = NO_POPULATION  # a storm takes in all populations
    flag: Fault = Fault(0)
    exposure: int | None = None  # of a storm that keeps to one

    def updated(self, window: StreamWindow) -> Self:
        """The same group in a later window of its population, with those that have joined it since."""
        joined = densest(np.flatnonzero(self.region(window)), SURPLUS * self.expected / self.span)
        rows = window.rows(self.members)
        rows = np.concatenate([rows, np.setdiff1d(joined, rows)])
        span = min(max(len(window) - int(rows.min()), self.span), len(window))
        return self._replace(members=window.serial[rows], span=span, expected=self.expected * span / self.span)

    @property
    def is_storm(self) -> bool:
        return self.trait in ("flag", "alerts")

    @property
    def is_streamwide(self) -> bool:
        return self.is_storm and self.exposure is None

    @property
    def merit(self) -> float:
        return float(merit(len(self.members), self.expected))


def densest(rows: Ints, rate: float) -> Ints:
    """The unbroken part of some ascending row numbers that most exceeds `rate` for each row that it spans."""
    if not len(rows):
        return rows
    surplus = np.arange(len(rows)) - rate * rows
    last = int((surplus - np.minimum.accumulate(surplus)).argmax())
    return rows[int(surplus[: last + 1].argmin()) : last + 1]


def per_spectrum(p: Floats | float, trials: Floats | float) -> Floats:
    """The union bound over all that is tried for each spectrum. It needs no independence, so windows may overlap."""
    return np.asarray(p * trials * LOOKS * TESTS)


def merit(count: Ints | Floats | int, expected: Floats | float) -> Floats:
    """Highest for the region that takes in most of a group and little else. Negative if the excess is too small."""
    return np.asarray(count - MIN_EXCESS * expected)
