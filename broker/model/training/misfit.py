"""Train the misfit test, and calibrate it across folds so that even a small set gives every spectrum's word."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from joblib import Parallel, delayed

from broker.detect.calibration import Combiner, Tail
from broker.detect.examination import examine
from broker.detect.fisher.scores import FisherModel
from broker.detect.misfit.learning import learn_misfit
from broker.detect.misfit.scan import Misfit
from broker.detect.misfit.statistics import EXCUSES, SHARES, Statistics
from broker.model.detectors import MisfitTest
from broker.model.recipe import Recipe
from broker.model.training.degraded import degraded
from broker.model.training.reference import Examiner, reference_sample
from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats, Ints

FOLDS = 5
MOST_FITTED = 6_000  # more spectra no longer improve bases of this rank
MOST_HELD_OUT = 30_000  # enough to measure p-values below 0.001
REACH = 1.3  # of the grid, at most, for a degraded copy: over a third stay whole


def train_misfit(
    everything: TrainingSet, all_folds: Ints, recipe: Recipe, withheld: float
) -> tuple[Callable[[FisherModel], MisfitTest], Floats]:
    """The calibrated test, once given the mixture for its reference, and the held-out scores behind it.

    Spectra that alerted enter only the reference.
    """
    ordinary = ~everything.column("alerted")
    spectra, folds = everything.where(ordinary), all_folds[ordinary]
    statistics = Statistics.on(recipe.preprocessing.grid)
    examiner = partial(partial, examine, statistics=statistics, settings=recipe.preprocessing)
    unseen: dict[int, Examiner] = {}
    measured: list[tuple[Bools, Floats, Floats]] = []
    wanted = MOST_HELD_OUT
    for fold in np.unique(folds):
        if wanted > MOST_HELD_OUT // 10:
            held_out = spectra.where(folds == fold).sample(wanted, recipe.seed)
            model = _learn(spectra.where(folds != fold), recipe)
            unseen[fold] = examiner(misfit=model)
            measure = partial(_measure, model, statistics, recipe)
            parts = (replace(held_out, parts=(part,)) for part in held_out.parts)
            measured += Parallel(n_jobs=-1, prefer="threads")(delayed(partial(measure, part))() for part in parts)
            wanted -= held_out.count
    original, values, conditions = map(np.concatenate, zip(*measured, strict=True))
    combiner = Combiner.fit(values, conditions, EXCUSES, SHARES)
    scores = combiner.score(values[original], conditions[original])
    final = _learn(spectra, recipe)

    def with_reference(fisher: FisherModel) -> MisfitTest:
        reference = reference_sample(everything, all_folds, unseen, examiner(misfit=final), fisher, recipe.seed)
        return MisfitTest(final, statistics, combiner, Tail.fit(scores, withheld), reference)

    return with_reference, scores


def _learn(spectra: TrainingSet, recipe: Recipe) -> Misfit:
    batch = spectra.sample(MOST_FITTED, recipe.seed).whole()
    assert spectra.template is not None
    return learn_misfit(batch, recipe.preprocessing.grid, spectra.template, recipe.seed)


def _measure(
    model: Misfit, statistics: Statistics, recipe: Recipe, spectra: TrainingSet
) -> tuple[Bools, Floats, Floats]:
    """Some spectra and a degraded copy of each: which are the originals, and their statistics and conditions."""
    originals = spectra.batch(0)
    batch = Batch.join([originals, degraded(spectra, 0, recipe, REACH)])
    found = examine(batch, model, statistics, recipe.preprocessing)
    return np.arange(len(batch)) < len(originals), found.statistics, found.conditions
