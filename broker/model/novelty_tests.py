"""The tests that a spectrum is put to. Each may spend its own share of the alerts, and the smallest p-value counts."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from broker.detect.calibration import Combiner, Tail
from broker.detect.examination import Examination
from broker.detect.fisher.scores import FisherScores
from broker.model.manifest import GeneralTestSummary, SearchTestSummary
from broker.spectra.preprocess import Batch
from broker.support.arrays import Floats

PARTIAL = 0.8  # coverage below which a spectrum must also be rare among spectra as short
TINY = 1e-12  # the printed form is this small for large, narrow clusters, and must still be on the logarithmic part


class Measured(NamedTuple):
    """All that the tests look at, for each row of a batch."""

    batch: Batch
    fisher: FisherScores | None  # None where only the misfit tests are asked
    examination: Examination | None  # None where the recipe gives every alert to Eq. 14


class NoveltyTest(Protocol):
    kind: ClassVar[str]
    """The kind of alert that it raises."""

    @property
    def share(self) -> float: ...

    def log_p(self, measured: Measured) -> Floats:
        """The logarithm of the share of ordinary spectra that score at least as high as each row."""


@dataclass(frozen=True, eq=False)
class RareTest:
    """Eq. 14: does the spectrum belong to a small family?"""

    kind: ClassVar[str] = "rare"
    share: float
    printed: bool
    tail: Tail
    partial_tail: Tail  # for spectra that lack much of the grid, which often land in other clusters

    def log_p(self, measured: Measured) -> Floats:
        assert measured.fisher
        scores = rarity(measured.fisher, printed=self.printed)
        whole, partial = self.tail.log_p(scores), self.partial_tail.log_p(scores)
        return np.where(measured.batch.coverage < PARTIAL, np.maximum(whole, partial), whole)


def rarity(fisher: FisherScores, *, printed: bool) -> Floats:
    """One form of Eq. 14, on a logarithmic scale that suits a fitted tail."""
    return np.asarray(np.arcsinh(fisher.normalized / TINY if printed else fisher.standardized))


class MisfitTest:
    """A test of the residual. Its share of the alerts is in the manifest's summary of it."""

    kind: ClassVar[str] = "misfit"
    summary: GeneralTestSummary | SearchTestSummary

    @property
    def share(self) -> float:
        return self.summary.share


@dataclass(frozen=True, eq=False)
class GeneralTest(MisfitTest):
    """Does any statistic of the residual stand out, for a spectrum observed in these conditions?"""

    summary: GeneralTestSummary
    combiner: Combiner
    tail: Tail

    def log_p(self, measured: Measured) -> Floats:
        assert measured.examination
        return self.tail.log_p(self.combiner.score(*self._columns(measured.examination)))

    def leading(self, examination: Examination) -> str:
        """The statistic that stands out most in the first row."""
        return self.summary.statistics[int(self.combiner.surprise(*self._columns(examination))[0].argmax())]

    def _columns(self, examination: Examination) -> tuple[Floats, Floats]:
        return examination.columns(self.summary.statistics, self.summary.conditions)


@dataclass(frozen=True, eq=False)
class SearchTest(MisfitTest):
    """Is one thing there, such as a supernova? With a tail of its own, it is not outranked by commoner oddities."""

    summary: SearchTestSummary
    tail: Tail

    def log_p(self, measured: Measured) -> Floats:
        assert measured.examination
        return self.tail.log_p(search_score(measured.examination, self.summary.statistic))


def search_score(examination: Examination, statistic: str) -> Floats:
    """The logarithm of the likelihood ratio, whose tail is about exponential."""
    return np.square(examination.statistics[statistic], dtype=float) / 2
