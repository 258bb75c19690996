"""From the tests of a pair of epochs to one p-value, for each class of object."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Protocol, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from broker.detect.calibration import Tail, combined
from broker.spectra.classes import GALAXY, QSO, STAR

LEVEL_SHARE, FAR_SHARE = 0.1, 0.03
"""A tail is measured where these shares of ordinary pairs lie above it. Real changes are rarer, so do not move it."""
FEWEST_PAIRS = 50
"""With fewer, hardly one pair lies above the farther share."""
DEFAULT_PAIRS = 100
"""The default tails count for as much as this many pairs."""
LEEWAY = 0.25
"""The share of its scale by which a tail may move down from the default."""

_RISES = np.arange(-8, 0.1, 0.5)
_STANDARD = Tail(_RISES, -np.log1p((1 / LEVEL_SHARE - 1) * np.exp(_RISES)), np.array(1.0))
"""That of every statistic, once it is counted in scales above its level."""


class Measured(Protocol):
    """A `Comparison`. A model's manifest holds a calibration, and must be readable without loading the kernels."""

    @property
    def spectral_class(self) -> str: ...
    @property
    def statistics(self) -> dict[str, float]: ...


class Spread(BaseModel):
    """Where one test's statistic lies among ordinary pairs."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    level: float
    """The value that a tenth of them exceed."""
    scale: float = Field(gt=0)
    """The rise that makes the odds of exceeding it e times smaller."""
    share: float = Field(gt=0, le=1)
    """The test's share of the alerts."""

    def refitted(self, statistics: list[float]) -> "Spread":
        if len(statistics) < FEWEST_PAIRS:
            return self
        level, far = np.quantile(statistics, [1 - LEVEL_SHARE, 1 - FAR_SHARE]).tolist()
        scale = (far - level) / math.log((1 / FAR_SHARE - 1) / (1 / LEVEL_SHARE - 1))
        trust = len(statistics) / (len(statistics) + DEFAULT_PAIRS)
        level, scale = self.level + trust * (level - self.level), self.scale + trust * (scale - self.scale)
        # A training set's repeats may be quieter than a survey's: copies of one spectrum, or only days apart.
        least_level, least_scale = self.level - LEEWAY * self.scale, (1 - LEEWAY) * self.scale
        return Spread(level=max(level, least_level), scale=max(scale, least_scale), share=self.share)


def _tails(**tests: tuple[float, float, float]) -> dict[str, Spread]:
    return {name: Spread(level=level, scale=scale, share=share) for name, (level, scale, share) in tests.items()}


DEFAULT_TAILS = {
    GALAXY: _tails(narrow=(3.5, 0.33, 0.2), broad=(3.0, 0.4, 0.2), lines=(2.0, 0.55, 0.2), supernova=(2.85, 0.33, 0.4)),
    QSO: _tails(narrow=(3.5, 0.5, 0.1), broad=(3.1, 0.6, 0.3), brightness=(0.36, 0.095, 0.6)),
    STAR: _tails(narrow=(3.5, 0.45, 0.5), broad=(3.0, 0.65, 0.5)),
}


class ChangeCalibration(BaseModel):
    """What a model's training set says of ordinary repeats. A class that is not listed has the default tails."""

    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    pairs: dict[str, int] = Field(default_factory=dict)
    """How many pairs of epochs each class had."""
    tails: dict[str, dict[str, Spread]] = Field(default_factory=dict)
    """By class and test."""

    @classmethod
    def fit(cls, comparisons: Iterable[Measured]) -> Self:
        found: dict[str, list[dict[str, float]]] = defaultdict(list)
        for comparison in comparisons:
            found[comparison.spectral_class].append(comparison.statistics)
        tails = {
            name: {
                test: tail.refitted([each[test] for each in statistics if test in each])
                for test, tail in DEFAULT_TAILS[name].items()
            }
            for name, statistics in sorted(found.items())
            if len(statistics) >= FEWEST_PAIRS
        }
        return cls(pairs={name: len(found[name]) for name in sorted(found)}, tails=tails)

    def p_value(self, comparison: Measured) -> tuple[float, str]:
        """The share of ordinary pairs that differ at least as much, and the test that set it."""
        statistics, name = comparison.statistics, comparison.spectral_class
        tests = [each for each in (self.tails.get(name) or DEFAULT_TAILS[name]).items() if each[0] in statistics]
        log_p = _STANDARD.log_p(np.array([(statistics[test] - tail.level) / tail.scale for test, tail in tests]))
        best = int(np.argmin(log_p - np.log([tail.share for _, tail in tests])))
        return float(combined(log_p[[best]], tests[best][1].share)[0]), tests[best][0]
