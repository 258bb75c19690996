"""From a preprocessed batch to its scores and p-values."""

from typing import NamedTuple

import numpy as np

from broker.detect.calibration import combined
from broker.detect.examination import Examination, examine
from broker.detect.fisher.scores import FisherScores
from broker.model.detectors import Detectors
from broker.model.recipe import Recipe
from broker.spectra.preprocess import Batch
from broker.support.arrays import Floats

PARTIAL = 0.8  # coverage below which a spectrum must also be rare among spectra as short
TINY = 1e-12  # the printed form is this small for large, narrow clusters, and must still be on the logarithmic part


class Scores(NamedTuple):
    fisher: FisherScores
    examination: Examination | None
    rare_p: Floats  # each on the scale of both tests together, so the smaller is the p-value
    misfit_p: Floats


def score(batch: Batch, detectors: Detectors, recipe: Recipe) -> Scores:
    """The batch is scaled and mended in place."""
    batch.scale_to(detectors.template)
    examination = None
    misfit_p: Floats = np.ones(len(batch))
    if test := detectors.misfit:
        examination = examine(batch, test.model, test.statistics, recipe.preprocessing)
        misfit = test.combiner.score(examination.statistics, examination.conditions)
        misfit_p = combined(test.tail.log_p(misfit), 1 - recipe.rare_share)
    fisher = detectors.fisher.score(batch.flux)
    rare = rarity(fisher, recipe)
    whole, partial = detectors.rare_tail.log_p(rare), detectors.partial_tail.log_p(rare)
    rare_p = combined(np.where(batch.coverage < PARTIAL, np.maximum(whole, partial), whole), recipe.rare_share)
    return Scores(fisher, examination, rare_p, misfit_p)


def rarity(fisher: FisherScores, recipe: Recipe) -> Floats:
    """The recipe's form of Eq. 14, on a logarithmic scale that suits a fitted tail."""
    return np.asarray(np.arcsinh(fisher.normalized / TINY if recipe.rare_score == "printed" else fisher.standardized))
