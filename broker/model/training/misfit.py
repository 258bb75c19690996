"""Train the misfit tests, and calibrate them across folds, so that even in a small set every spectrum is held out."""

from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from broker.detect.calibration import Combiner, Tail, combined
from broker.detect.examination import Examination, Examiner
from broker.detect.misfit.learning import learn_misfit
from broker.detect.phenomena.searches import KnownThings
from broker.model.manifest import GeneralTestSummary, Scope, SearchTestSummary
from broker.model.novelty_tests import GeneralTest, SearchTest, search_score
from broker.model.recipe import Recipe
from broker.model.training.degraded import with_degraded_copies
from broker.model.training.folds import MOST_HELD_OUT, SPARE, most_fitted
from broker.model.training.plans import RISE_WITH_ROUGHNESS, Plan, plan_for
from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats, Ints

FEW = 500  # spectra. The tail of fewer rests on a handful, so their degraded copies are ranked with them.
REACH = 1.3  # of a spectrum's length, at most, for a degraded copy: over a third stay whole


class TrainedMisfit(NamedTuple):
    examiner: Examiner
    held_out: dict[int, Examiner]  # for each fold, a fit that has not seen it
    general_test: GeneralTest
    search_tests: tuple[SearchTest, ...]
    p_values: Floats  # of the held-out spectra, by all these tests together


def train_misfit(
    spectra: TrainingSet, folds: Ints, scope: Scope, known: KnownThings, recipe: Recipe, withheld: float
) -> TrainedMisfit:
    """From ordinary spectra. A further share of the population was `withheld` for having alerted."""
    held_out: dict[int, Examiner] = {}
    measured: list[tuple[Bools, Examination]] = []
    final, wanted = _learn(spectra.where(folds != SPARE), scope, known, recipe.seed), MOST_HELD_OUT
    for fold in np.unique(folds):
        if wanted > MOST_HELD_OUT // 5:  # The last few are not worth another fit.
            unseen = spectra.where(folds == fold).sample(wanted, recipe.seed)
            held_out[fold] = final if fold == SPARE else _learn(spectra.where(folds != fold), scope, known, recipe.seed)
            tasks = (partial(_measure, held_out[fold], some, recipe.seed) for some in unseen.by_shard())
            measured += Parallel(n_jobs=-1, prefer="threads")(delayed(task)() for task in tasks)
            wanted -= len(unseen)
    original, found = np.concatenate([each for each, _ in measured]), Examination.join([each for _, each in measured])

    plan, available = plan_for(scope.classes[0], known.searched_for), 1 - recipe.rare_share
    shares = {statistic: share * available for statistic, share in plan.apart.items()}
    general, scores = _general_test(plan, available - sum(shares.values()), found, original, withheld)
    p_values, searches = [combined(general.tail.log_p(scores), general.share)], []
    for statistic, share in shares.items():
        # A significance allows for depth by itself, so the degraded copies add to its tail.
        scores = search_score(found, statistic)
        tail = Tail.fit(scores, withheld * share, robust=True)
        searches.append(SearchTest(SearchTestSummary(statistic=statistic, share=share), tail))
        p_values.append(combined(tail.log_p(scores[original]), share))
    return TrainedMisfit(final, held_out, general, tuple(searches), np.min(p_values, axis=0))


def _learn(spectra: TrainingSet, scope: Scope, known: KnownThings, seed: int) -> Examiner:
    batch = spectra.sample(most_fitted(spectra), seed).whole()
    assert spectra.standard
    misfit = learn_misfit(batch, scope.grid, scope.lines, spectra.standard.template, seed)
    return Examiner(misfit, scope.lines, spectra.settings, known, known.learn(misfit, batch))


def _measure(examiner: Examiner, spectra: TrainingSet, seed: int) -> tuple[Bools, Examination]:
    """Some spectra and a degraded copy of each: which are the originals, and what is found in them."""
    batch = Batch.join(with_degraded_copies(spectra, seed, REACH))
    return np.arange(len(batch)) < len(spectra), Examination.join([examiner(batch)])


def _general_test(
    plan: Plan, share: float, found: Examination, original: Bools, withheld: float
) -> tuple[GeneralTest, Floats]:
    """The calibrated test, and the scores of the original spectra."""
    summary = GeneralTestSummary(share=share, statistics=tuple(plan.weights), conditions=plan.conditions)
    statistics, conditions = found.columns(summary.statistics, summary.conditions)
    depends_on = [
        [each != "roughness" or name in RISE_WITH_ROUGHNESS for each in plan.conditions] for name in plan.weights
    ]
    combiner = Combiner.fit(statistics, conditions, np.array(depends_on), np.array(list(plan.weights.values()), float))
    scores = combiner.score(statistics, conditions)
    tail = Tail.fit(scores if original.sum() < FEW else scores[original], withheld * share, robust=True)
    return GeneralTest(summary, combiner, tail), scores[original]
