"""Fit a model to each population of ordinary spectra, and calibrate it on those that each fit did not see."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import betaincinv
from threadpoolctl import threadpool_limits

from broker.detect.calibration import Tail, combined
from broker.detect.examination import Examiner
from broker.detect.fisher.em import default_components, fit_fisher
from broker.detect.fisher.scores import FisherModel
from broker.model.fitness import Check
from broker.model.frozen import Model
from broker.model.manifest import (
    CalibrationSummary,
    ClusterSummary,
    Manifest,
    PopulationSummary,
    Scope,
    TrainingSummary,
    WholeTraining,
)
from broker.model.novelty_tests import PARTIAL, RareTest, rarity
from broker.model.phenomena import Phenomena
from broker.model.population import Population
from broker.model.recipe import Recipe
from broker.model.store.versions import sealed
from broker.model.training.cautions import cautions
from broker.model.training.census import MIN_OBJECTS, Members, take_census
from broker.model.training.degraded import with_degraded_copies
from broker.model.training.examples import gather_phenomena, refuse_what_cannot_be_seen
from broker.model.training.folds import FOLDS, kept_from_the_mixture, misfit_folds
from broker.model.training.held_out import Trained, cross_fitted
from broker.model.training.misfit import borrow_misfit, share_withheld, train_misfit
from broker.model.training.reference import reference_sample
from broker.model.training.repeats import calibrate_changes
from broker.model.training.shards import Shard, write_shards
from broker.model.training.training_set import TrainingSet, flux_blocks
from broker.spectra.preprocess import Batch
from broker.spectra.spectrum import Spectrum
from broker.spectra.standard import Standard
from broker.support.arrays import Floats
from broker.support.memory import release_large_arrays_at_once, release_memory

TEMPLATE_SPECTRA = 2_000
Checker = Callable[[Model, Iterable[Spectrum]], Check]

log = logging.getLogger(__name__)


def train(spectra: Iterable[Spectrum], recipe: Recipe | None = None, check: Checker | None = None) -> Model:
    """A model of the spectra that the recipe selects. It stores what `check` finds on those that were held out."""
    recipe = recipe or Recipe()
    with TemporaryDirectory() as folder:
        return train_on(write_shards(spectra, Path(folder), recipe), recipe, check)


def train_on(shards: Sequence[Shard], recipe: Recipe, check: Checker | None = None) -> Model:
    """Pixels are read a few shards at a time, so only a few numbers for each spectrum grow with their count."""
    release_large_arrays_at_once()
    phenomena, census = gather_phenomena(recipe), take_census(shards, recipe)
    refuse_what_cannot_be_seen(recipe, phenomena, census.populations)
    with threadpool_limits(1):  # The matrices are small, and BLAS's idle threads would spin while the kernels run.
        trained = [train_population(members, recipe, phenomena) for members in census.populations]
    populations = {each.population.name: each.population for each in trained}
    everything = TrainingSet(sum((each.spectra.parts for each in census.populations), ()), recipe.preprocessing)
    manifest = Manifest(
        version="unregistered",
        created_at=datetime.now(UTC),
        checksum="",
        recipe=recipe,
        training=WholeTraining(**dict(_training(everything)), left_out=dict(census.left_out.most_common())),
        phenomena=phenomena.definitions,
        populations=[population.summary for population in populations.values()],
        without_a_model=census.shortfalls,
        changes=calibrate_changes(shards),
    )
    if check:
        log.info("checking the new version on held-out spectra")
        manifest = manifest.model_copy(update={"check": check(*cross_fitted(manifest, trained))})
    return sealed(Model(manifest, populations, fingerprints=np.unique(everything.column("fingerprint"))))


def train_population(members: Members, recipe: Recipe, phenomena: Phenomena) -> Trained:
    scope, lender = members.scope, members.lender
    template = (
        lender.template if lender else _mean_spectrum(members.spectra.sample(TEMPLATE_SPECTRA, recipe.seed), scope)
    )
    spectra = replace(members.spectra, standard=Standard.of(template, scope.lines, members.spectra.settings))
    folds, alerted = misfit_folds(spectra, recipe.seed), spectra.column("alerted")

    misfit, known = None, phenomena.in_population(scope)
    if recipe.rare_share < 1:  # First, because it needs the most memory, and the mixture's threads keep what they free.
        log.info("%s: fitting and calibrating the misfit tests on %d spectra", scope.name, len(spectra))
        if lender and lender.misfit:
            misfit = borrow_misfit(lender.misfit, spectra, folds, scope, known, recipe)
        else:
            misfit = train_misfit(spectra, folds, scope, known, recipe)
    ordinary = ~(alerted | misfit.oddities) if misfit else ~alerted
    withheld, rare_share = (
        misfit.withheld if misfit else share_withheld(alerted, recipe),
        0 if lender else recipe.rare_share,
    )

    held_out = kept_from_the_mixture(spectra, recipe.seed)
    seen = spectra.where(~held_out)
    components = members.components or default_components(len(seen))
    log.info("%s: fitting a mixture of up to %d components", scope.name, components)
    release_memory()
    fisher = fit_fisher(flux_blocks(seen), components, recipe.seed)
    mender = misfit.held_out[min(misfit.held_out)] if misfit else None
    rare, rare_scores = _rare_test(
        fisher, spectra.where(held_out & (ordinary | bool(lender))), mender, recipe, withheld
    )

    if misfit:
        general = misfit.tests.general
        calibration = _calibration(misfit.p_values, general.tail, general.summary.share, rare_share, recipe, withheld)
        calibration = calibration.model_copy(update={"oddities": int(misfit.oddities.sum())})
    else:
        calibration = _calibration(np.exp(rare.tail.log_p(rare_scores)), rare.tail, 1, 0, recipe, withheld)
    summary = PopulationSummary(
        **dict(scope),
        components=len(fisher.weights),
        rare_share=rare_share,
        borrows_from=lender.name if lender else None,
        cautions=cautions(spectra, scope, recipe) if misfit else (),
        training=_training(spectra),
        calibration=calibration,
        general_test=misfit.tests.general.summary if misfit else None,
        search_tests=tuple(test.summary for test in misfit.tests.searches) if misfit else (),
        clusters=[
            ClusterSummary(weight=weight, score_mean=mean, score_std=std)
            for weight, mean, std in zip(fisher.weights, fisher.score_mean, fisher.score_std, strict=True)
        ],
    )
    # A fresh copy lacks the tables that scoring has cached, which are twice the size of the mixture itself.
    population = Population(summary, spectra.settings, phenomena, template, replace(fisher), rare)
    if not misfit:
        return Trained(population, spectra, folds, {})
    reference = reference_sample(spectra, folds, misfit.held_out, misfit.tests.examiner, fisher, recipe.seed)
    return Trained(replace(population, misfit=misfit.tests, reference=reference), spectra, folds, misfit.held_out)


def _rare_test(
    fisher: FisherModel, unseen: TrainingSet, mender: Examiner | None, recipe: Recipe, withheld: float
) -> tuple[RareTest, Floats]:
    """The calibrated test, and the scores behind it. Faults are mended first, as they are in scoring."""
    printed = recipe.rare_score == "printed"

    def scored(batch: Batch) -> Floats:
        if mender:
            mender(batch)
        return rarity(fisher.score(batch.flux), printed=printed)

    pairs = (map(scored, with_degraded_copies(some, recipe.seed, PARTIAL)[:2]) for some in unseen.by_shard())
    whole, partial = map(np.concatenate, zip(*map(tuple, pairs), strict=True))
    tail = Tail.fit(whole, withheld * recipe.rare_share)
    partial_tail = Tail.fit(partial) if len(partial) >= MIN_OBJECTS // FOLDS else tail
    return RareTest(printed, tail, partial_tail), whole


def _mean_spectrum(spectra: TrainingSet, scope: Scope) -> Floats:
    """With a median of one. Spectra are scaled and aligned by it, so it is found in steps."""
    batch, standard = spectra.whole(), None
    for _ in range(3):
        scaled = standard.apply(Batch.join([batch])) if standard else batch
        observers = scaled.mask.sum(axis=0)
        pixels = np.flatnonzero(observers)
        mean = np.nansum(scaled.flux.clip(-5, 50), axis=0, dtype=float)[pixels] / observers[pixels]
        template = np.interp(np.arange(len(observers)), pixels, mean / np.median(mean)).clip(0.01).astype(np.float32)
        standard = Standard.of(template, scope.lines, spectra.settings)
    return np.asarray(template)


def _training(spectra: TrainingSet) -> TrainingSummary:
    surveys: Counter[str] = spectra.tally("survey")
    return TrainingSummary(
        spectra=len(spectra),
        surveys={survey: number for survey, number in surveys.most_common() if survey},
        redshift_range=tuple(np.quantile(spectra.column("redshift"), [0.005, 0.995]).round(4)),
        snr_range=tuple(np.quantile(spectra.column("snr").astype(float), [0.005, 0.995]).round(1)),
    )


def _calibration(
    p_values: Floats, tail: Tail, share: float, uncounted: float, recipe: Recipe, withheld: float
) -> CalibrationSummary:
    """Count the held-out alerts, and give their Clopper-Pearson interval. `tail` and `share` are the main test's.

    Beside the misfit tests, Eq. 14 is calibrated on too few spectra to count, so its share is added `uncounted`.
    """
    size = len(p_values)
    alerts = int((p_values <= recipe.alert_rate).sum() + round(withheld * (1 - uncounted) * size))
    low, high = betaincinv(
        [max(alerts, 1e-9), alerts + 1], [size - alerts + 1, max(size - alerts, 1e-9)], [0.025, 0.975]
    )
    other = recipe.alert_rate * uncounted
    return CalibrationSummary(
        spectra=size,
        alerts=alerts,
        alerts_per_100k=(round(1e5 * (low + other)), round(1e5 * min(high + other, 1))),
        smallest_measured_p=float(f"{combined(tail.log_shares[-1:], share)[0]:.2g}"),
    )
