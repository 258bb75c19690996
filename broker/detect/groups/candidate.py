"""What every group test gives, and the bar that it must clear."""

from collections.abc import Callable
from typing import Literal, NamedTuple, Self

import numpy as np

from broker.detect.groups.sample import Sample
from broker.support.arrays import Bools, Floats, Ints

FALSE_GROUPS = 1e-5  # for each spectrum
LOOKS = 2  # a spectrum is the centre of a test at most twice: if the stream pauses, and in its regular turn
TESTS = 4  # pile-ups, profiles, types and storms share the false groups equally
MIN_MEMBERS = 10
STRANGE = 0.01  # the p-value below which a spectrum is strange by itself, whatever the alert rate
MIN_EXCESS = 5.0  # times the number expected. A smaller excess, however sure, is a change in the mix.
SURPLUS = 2.0  # times the expected rate, above which a stretch of the stream adds its members to a known group
MOST_CANDIDATES = 4  # of one test in one look. A group that waits is found by its next member.

Trait = Literal["narrow", "medium", "broad", "profile", "type", "flag", "alerts"]
Region = Callable[[Sample], Bools]


class Mark(NamedTuple):
    """Where the members depart from the model, in pixels of the grid."""

    first: float
    last: float
    strength: float  # signed σ


class Candidate(NamedTuple):
    """A region that holds too many of the window's last `span` spectra, if the stream is like the reference."""

    trait: Trait
    region: Region
    members: Ints  # rows of the window, the most typical first
    span: int
    expected: float
    p_value: float  # the chance for each spectrum that it starts such a group, in any test
    p_if_commoner: Callable[[float], Floats] = np.zeros_like
    """The p-value of each region tried there, if spectra like the members are so many times more common anyway."""
    marks: tuple[Mark, ...] = ()
    observed_frame: bool = False
    on_line: bool = False  # where ordinary spectra have residuals too

    def updated(self, window: Sample, members: Ints) -> Self:
        """The same group in a later window: these rows, and those of its region that came while it was in excess."""
        inside, rate = np.flatnonzero(self.region(window)), self.expected / self.span
        if len(inside):
            surplus = np.arange(len(inside)) - SURPLUS * rate * inside
            last = int((surplus - np.minimum.accumulate(surplus)).argmax())
            first = int(surplus[: last + 1].argmin())
            members = np.concatenate([members, np.setdiff1d(inside[first : last + 1], members)])
        span = min(max(len(window) - int(members.min()), self.span), len(window))
        return self._replace(members=members, span=span, expected=rate * span)

    @property
    def is_storm(self) -> bool:
        return self.trait in ("flag", "alerts")

    @property
    def weight(self) -> float:
        return float(merit(len(self.members), self.expected))


def per_spectrum(p: Floats | float, trials: Floats | float) -> Floats:
    """The union bound over all that is tried for each spectrum. It needs no independence, so windows may overlap."""
    return np.asarray(p * trials * LOOKS * TESTS)


def merit(count: Ints | Floats | int, expected: Floats | float) -> Floats:
    """Highest for the region that takes in most of a group and little else. Negative if the excess is too small."""
    return np.asarray(count - MIN_EXCESS * expected)
