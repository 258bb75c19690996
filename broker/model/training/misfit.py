"""Train the misfit tests, and calibrate them across folds, so that even in a small set every spectrum is held out.

An archive holds its oddities, which would set the slack and the tails and so hide their like. A first, strict fit finds
the suspects, and the real fits leave those out. Only the ones that still lie far beyond the bulk miss the calibration.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from broker.detect.calibration import Combiner, Tail, beyond_the_bulk, excess_over_the_bulk
from broker.detect.examination import LOWEST_LOG_ODDS, Examination, Examiner
from broker.detect.misfit.learning import SLACK_QUANTILE, learn_misfit
from broker.detect.phenomena.learning import learn_searches
from broker.detect.phenomena.searches import KnownThings
from broker.model.manifest import GeneralTestSummary, Scope, SearchTestSummary
from broker.model.novelty_tests import GeneralTest, SearchTest, search_score
from broker.model.population import MisfitTests
from broker.model.recipe import Recipe
from broker.model.training.degraded import with_degraded_copies
from broker.model.training.folds import MOST_HELD_OUT, SPARE, most_fitted
from broker.model.training.plans import RISE_WITH_ROUGHNESS, Plan, plan_for
from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats, Ints
from broker.support.memory import release_memory

# Spectra. The tail of fewer rests on a handful, so their degraded copies are ranked with them, and each is ranked by
# levels that were fitted to the other folds.
FEW = 500
REACH = 1.3  # of a spectrum's length, at most, for a degraded copy: over a third stay whole
STRICT_QUANTILE = 0.9  # for the first fit's slack: too common for oddities to set
SUSPECT = 0.01  # a p-value, were all spectra like the bulk
LOST, LOST_SHARE = 0.3, 0.03  # ordinary spectra to expect among the oddities: this many, or this share if that is more
A_SUPERNOVA = 2.0  # log odds
LENT_SCORES = 100  # how many of its own spectra a lender's tail counts for
GENERAL, SUPERNOVA = "general", "search.supernova"


class TrainedMisfit(NamedTuple):
    tests: MisfitTests
    held_out: Mapping[int, Examiner]  # for each fold, a fit that has not seen it
    p_values: Floats  # of the ordinary held-out spectra
    oddities: Bools  # for each spectrum
    withheld: float  # the share of ordinary spectra that were left out for being strange


class Unseen(NamedTuple):
    """Spectra and their degraded copies, each examined by a fit that has not seen it."""

    found: Examination
    source: Ints  # the spectrum's place in the training set
    is_original: Bools


def train_misfit(spectra: TrainingSet, folds: Ints, scope: Scope, known: KnownThings, recipe: Recipe) -> TrainedMisfit:
    plan, alerted = plan_for(scope, known), spectra.column("alerted")

    def learn(rows: Bools, quantile: float = SLACK_QUANTILE) -> Examiner:
        release_memory()  # A fit is the peak.
        batch = spectra.where(rows).sample(most_fitted(spectra), recipe.seed).whole()
        assert spectra.standard
        template, rank = spectra.standard.template, recipe.continuum_vectors
        misfit = learn_misfit(batch, scope.grid, scope.lines, template, rank, recipe.seed, quantile)
        return Examiner(misfit, scope.lines, spectra.settings, known, learn_searches(known, scope.lines, misfit, batch))

    is_spare = folds == SPARE
    first = learn(~is_spare & ~alerted, STRICT_QUANTILE)
    fitted = ~alerted & (np.cumsum(is_spare) * is_spare <= most_fitted(spectra))  # Spare ones stand in for a fold.
    suspects = _outliers(Examination.join([first(each) for each in spectra.where(fitted).batches()]), plan)
    fitted[fitted] = ~suspects(SUSPECT)
    final, chosen = learn(fitted & ~is_spare), _to_hold_out(folds, ~alerted, recipe.seed)
    held_out = {fold: final if fold == SPARE else learn(fitted & (folds != fold)) for fold in np.unique(folds[chosen])}
    unseen = _examine_unseen(spectra, folds, chosen, held_out, recipe.seed)
    return _calibrated(final, held_out, unseen, _oddities(unseen, plan), plan, folds, alerted, recipe)


def borrow_misfit(
    lent: MisfitTests, spectra: TrainingSet, folds: Ints, scope: Scope, known: KnownThings, recipe: Recipe
) -> TrainedMisfit:
    """A few spectra cannot teach a shape, only how high their statistics run. The lender's tails steady their own."""
    examiner = Examiner(lent.examiner.misfit, scope.lines, spectra.settings, known, lent.examiner.search_model)
    held_out, alerted = dict.fromkeys(np.unique(folds), examiner), spectra.column("alerted")
    unseen = _examine_unseen(spectra, folds, ~alerted, held_out, recipe.seed)
    general, apart = lent.general.summary, {each.summary.statistic: each.summary.share for each in lent.searches}
    plan = Plan(dict.fromkeys(general.statistics, 1), general.conditions, apart)
    is_odd, recipe = lent.p_values(unseen.found) < SUSPECT, recipe.model_copy(update={"rare_share": 0})
    return _calibrated(examiner, held_out, unseen, is_odd, plan, folds, alerted, recipe, lent)


def _calibrated(
    final: Examiner,
    held_out: Mapping[int, Examiner],
    unseen: Unseen,
    is_odd: Bools,
    plan: Plan,
    folds: Ints,
    alerted: Bools,
    recipe: Recipe,
    lent: MisfitTests | None = None,
) -> TrainedMisfit:
    """Each tail is of the scores of ordinary spectra, and of some drawn from a tail that is `lent`."""
    found, source, is_original = unseen
    oddities = np.isin(np.arange(len(folds)), source[is_original & is_odd])
    ordinary, withheld = ~oddities[source], share_withheld(alerted, recipe, is_odd[is_original])
    shares = {statistic: share * (1 - recipe.rare_share) for statistic, share in plan.apart.items()}
    shares[GENERAL] = 1 - recipe.rare_share - sum(shares.values())
    summary = GeneralTestSummary(share=shares[GENERAL], statistics=tuple(plan.weights), conditions=plan.conditions)

    def combiner(rows: Bools) -> Combiner:
        columns = found.columns(summary.statistics, summary.conditions, ordinary & rows)
        return lent.general.combiner.adapted(*columns) if lent else _combiner(plan, *columns)

    tails = {GENERAL: lent.general.tail} | {each.summary.statistic: each.tail for each in lent.searches} if lent else {}

    def tail(name: str, scores: Floats) -> Tail:  # Every score is in nats, so no true tail is steeper than this.
        if lent:  # It tells how far the highest tenth may reach. Its bulk is of other instruments, and lies too low.
            own = np.quantile(scores, np.linspace(0, 1, LENT_SCORES).clip(0, 0.9))
            scores = np.append(scores, np.maximum(np.sort(tails[name].draws(LENT_SCORES)), own))
        return Tail.fit(scores, withheld * shares[name], least_scale=0.5)

    whole, is_few = combiner(ordinary), is_original.sum() < FEW
    scores = whole.score(*found.columns(summary.statistics, summary.conditions))
    for rows in (folds[source] == fold for fold in held_out if is_few):
        scores[rows] = combiner(~rows).score(*found.columns(summary.statistics, summary.conditions, rows))
    general = GeneralTest(summary, whole, tail(GENERAL, scores[ordinary & (is_original | is_few)]))
    # A search's significance allows for depth by itself, so the degraded copies add to its tail.
    searches = tuple(
        SearchTest(
            SearchTestSummary(statistic=name, share=shares[name]), tail(name, search_score(found, name)[ordinary])
        )
        for name in plan.apart
    )
    tests = MisfitTests(final, general, searches)
    return TrainedMisfit(tests, held_out, tests.p_values(found)[ordinary & is_original], oddities, withheld)


def share_withheld(alerted: Bools, recipe: Recipe, oddities: Bools | None = None) -> float:
    """Leaving out the strangest must not lower the threshold, so as many as chance explains still count, as highest."""
    far_tail = 0 if oddities is None else min(float(oddities.mean()), recipe.alert_rate / 2)
    return min(float(alerted.mean()) + far_tail, recipe.alert_rate)


def _oddities(unseen: Unseen, plan: Plan) -> Bools:
    """Plain oddities come with mild ones, so the more are found, the deeper the cut goes (Benjamini and Hochberg)."""
    outliers, is_original = _outliers(unseen.found, plan), unseen.is_original
    is_odd = np.zeros_like(is_original)
    for _ in range(3):
        is_odd = outliers(max(LOST, LOST_SHARE * is_odd[is_original].sum()) / is_original.sum())
    return is_odd


def _outliers(found: Examination, plan: Plan) -> Callable[[float], Bools]:
    """The rows beyond a p-value. The supernova search has no bulk, since most spectra skip it, but it has odds."""
    names = [name for name in (*plan.weights, *plan.apart) if name not in ("featureless", SUPERNOVA)]
    excess = excess_over_the_bulk(*found.columns(names, plan.conditions))
    is_supernova = SUPERNOVA in found.statistics and search_score(found, SUPERNOVA) > A_SUPERNOVA - LOWEST_LOG_ODDS
    return lambda p_value: beyond_the_bulk(excess, p_value) | is_supernova


def _to_hold_out(folds: Ints, allowed: Bools, seed: int) -> Bools:
    """Up to MOST_HELD_OUT rows, from as few folds as will do, since each but SPARE costs a fit."""
    chosen, rng = np.zeros(len(folds), bool), np.random.default_rng(seed)
    for fold in np.unique(folds):
        if (wanted := MOST_HELD_OUT - chosen.sum()) > MOST_HELD_OUT // 5:
            chosen[rng.permutation(np.flatnonzero(allowed & (folds == fold)))[:wanted]] = True
    return chosen


def _examine_unseen(
    spectra: TrainingSet, folds: Ints, chosen: Bools, held_out: Mapping[int, Examiner], seed: int
) -> Unseen:
    tasks = []
    for fold, examiner in held_out.items():
        shards = list(spectra.where(rows := chosen & (folds == fold)).by_shard())
        places = np.split(np.flatnonzero(rows), np.cumsum([len(some) for some in shards]))
        tasks += [delayed(_with_copies)(examiner, some, own, seed) for some, own in zip(shards, places, strict=False)]
    found, source, is_original = zip(*Parallel(n_jobs=-1, prefer="threads")(tasks), strict=True)
    return Unseen(Examination.join(found), np.concatenate(source), np.concatenate(is_original))


def _with_copies(examiner: Examiner, spectra: TrainingSet, places: Ints, seed: int) -> Unseen:
    *batches, copied = with_degraded_copies(spectra, seed, REACH)
    source = np.concatenate([places, places[copied]])
    return Unseen(Examination.join([examiner(Batch.join(batches))]), source, np.arange(len(source)) < len(places))


def _combiner(plan: Plan, statistics: Floats, conditions: Floats) -> Combiner:
    depends_on = [
        [each != "roughness" or name in RISE_WITH_ROUGHNESS for each in plan.conditions] for name in plan.weights
    ]
    return Combiner.fit(statistics, conditions, np.array(depends_on), np.array(list(plan.weights.values()), float))
