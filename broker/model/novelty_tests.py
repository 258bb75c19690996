"""The tests that a spectrum is put to. Each may spend its own share of the alerts, and the smallest p-value counts.

A test's `log_p` is the logarithm of the share of ordinary spectra that score at least as high as each row.
"""

from typing import NamedTuple

import numpy as np

from broker.detect.calibration import Combiner, Tail
from broker.detect.examination import Examination
from broker.detect.fisher.scores import FisherScores
from broker.model.manifest import GeneralTestSummary, SearchTestSummary
from broker.support.arrays import Floats

PARTIAL = 0.8  # coverage below which a spectrum must also be rare among spectra as short
TINY = 1e-12  # the printed form is this small for large, narrow clusters, and must still be on the logarithmic part


class RareTest(NamedTuple):
    """Eq. 14: does the spectrum belong to a small family?"""

    printed: bool
    tail: Tail
    partial_tail: Tail  # for spectra that lack much of the grid, which often land in other clusters

    def log_p(self, fisher: FisherScores, coverage: Floats) -> Floats:
        scores = rarity(fisher, printed=self.printed)
        whole, partial = self.tail.log_p(scores), self.partial_tail.log_p(scores)
        return np.where(coverage < PARTIAL, np.maximum(whole, partial), whole)


def rarity(fisher: FisherScores, *, printed: bool) -> Floats:
    """One form of Eq. 14, on a logarithmic scale that suits a fitted tail."""
    return np.asarray(np.arcsinh(fisher.normalized / TINY if printed else fisher.standardized))


class GeneralTest(NamedTuple):
    """Does any statistic of the residual stand out, for a spectrum observed in these conditions?"""

    summary: GeneralTestSummary
    combiner: Combiner
    tail: Tail

    def score(self, examination: Examination) -> Floats:
        return self.combiner.score(*examination.columns(self.summary.statistics, self.summary.conditions))

    def log_p(self, examination: Examination) -> Floats:
        return self.tail.log_p(self.score(examination))

    def leading(self, examination: Examination, row: int) -> str:
        """The statistic that stands out most."""
        columns = examination.columns(self.summary.statistics, self.summary.conditions, slice(row, row + 1))
        return self.summary.statistics[int(self.combiner.surprise(*columns).argmax())]


class SearchTest(NamedTuple):
    """Is one thing there, such as a supernova? With a tail of its own, it is not outranked by commoner oddities."""

    summary: SearchTestSummary
    tail: Tail

    def score(self, examination: Examination) -> Floats:
        return search_score(examination, self.summary.statistic)

    def log_p(self, examination: Examination) -> Floats:
        return self.tail.log_p(self.score(examination))


def search_score(examination: Examination, statistic: str) -> Floats:
    """The logarithm of the likelihood ratio, whose tail is about exponential."""
    return np.square(examination.statistics[statistic], dtype=float) / 2
