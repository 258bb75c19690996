"""Train the misfit tests, and calibrate them across folds, so that even in a small set every spectrum is held out."""

from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from broker.detect.calibration import Combiner, Tail
from broker.detect.examination import Examination, Examiner
from broker.detect.misfit.learning import learn_misfit
from broker.detect.misfit.statistics import CONDITIONS
from broker.model.manifest import MisfitTestSummary, Scope
from broker.model.novelty_tests import MisfitTest
from broker.model.recipe import Recipe
from broker.model.training.degraded import degraded
from broker.model.training.plans import Plan, plans_for
from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats, Ints

FOLDS = 5
MOST_FITTED = 6_000  # more spectra no longer improve bases of this rank
MOST_HELD_OUT = 30_000  # enough to measure p-values below 0.001
REACH = 1.3  # of a spectrum's length, at most, for a degraded copy: over a third stay whole


class TrainedMisfit(NamedTuple):
    examiner: Examiner
    held_out: dict[int, Examiner]  # for each fold, a fit that has not seen it
    tests: tuple[MisfitTest, ...]
    scores: list[Floats]  # each test's, for the held-out spectra


def train_misfit(spectra: TrainingSet, folds: Ints, scope: Scope, recipe: Recipe, withheld: float) -> TrainedMisfit:
    """From ordinary spectra. A further share of the population was `withheld` for having alerted."""
    held_out: dict[int, Examiner] = {}
    measured: list[tuple[Bools, Examination]] = []
    wanted = MOST_HELD_OUT
    for fold in np.unique(folds):
        if wanted > MOST_HELD_OUT // 10:
            unseen = spectra.where(folds == fold).sample(wanted, recipe.seed)
            held_out[fold] = _learn(spectra.where(folds != fold), scope, recipe)
            tasks = (partial(_measure, held_out[fold], some, recipe.seed) for some in unseen.by_shard())
            measured += Parallel(n_jobs=-1, prefer="threads")(delayed(task)() for task in tasks)
            wanted -= len(unseen)
    original = np.concatenate([each for each, _ in measured])
    found = Examination(*map(np.concatenate, zip(*(each for _, each in measured), strict=True)))
    calibrated = [_calibrate(plan, found, original, recipe, withheld) for plan in plans_for(scope.classes[0])]
    tests, scores = zip(*calibrated, strict=True)
    return TrainedMisfit(_learn(spectra, scope, recipe), held_out, tests, list(scores))


def _learn(spectra: TrainingSet, scope: Scope, recipe: Recipe) -> Examiner:
    batch = spectra.sample(MOST_FITTED, recipe.seed).whole()
    assert spectra.standard
    misfit = learn_misfit(batch, scope.grid, scope.lines, spectra.standard.template, recipe.seed)
    return Examiner(misfit, scope.lines, spectra.settings)


def _measure(examiner: Examiner, spectra: TrainingSet, seed: int) -> tuple[Bools, Examination]:
    """Some spectra and a degraded copy of each: which are the originals, and what is found in them."""
    batch = Batch.join([spectra.whole(), degraded(spectra, seed, REACH)])
    found = examiner(batch)
    return np.arange(len(batch)) < len(spectra), found._replace(embedding=np.empty((len(batch), 0)))


def _calibrate(
    plan: Plan, found: Examination, original: Bools, recipe: Recipe, withheld: float
) -> tuple[MisfitTest, Floats]:
    share, terms = plan.share * (1 - recipe.rare_share), plan.terms.values()
    summary = MisfitTestSummary(name=plan.name, share=share, statistics=tuple(plan.terms), conditions=CONDITIONS)
    statistics, conditions = found.columns(summary.statistics, summary.conditions)
    depends_on = np.array([[name != "roughness" or term.rises_with_roughness for name in CONDITIONS] for term in terms])
    combiner = Combiner.fit(statistics, conditions, depends_on, np.array([term.weight for term in terms], float))
    scores = combiner.score(statistics[original], conditions[original])
    return MisfitTest(summary, combiner, Tail.fit(scores, withheld * share)), scores
