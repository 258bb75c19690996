"""Fit a model to ordinary galaxies, and calibrate it on those that each fit did not see."""

import logging
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import betaincinv

from broker.detect.calibration import Tail, combined
from broker.detect.fisher.em import default_components, fit_fisher
from broker.model.detectors import Detectors
from broker.model.frozen import Model
from broker.model.manifest import CalibrationSummary, ClusterSummary, Manifest, TrainingSummary
from broker.model.recipe import Recipe
from broker.model.scoring import PARTIAL, rarity
from broker.model.store.storage import checksum, flatten
from broker.model.training.degraded import degraded
from broker.model.training.misfit import FOLDS, MOST_HELD_OUT, train_misfit
from broker.model.training.shards import Shard, write_shard
from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch
from broker.spectra.readers.walk import CHUNK_SPECTRA
from broker.spectra.spectrum import Spectrum
from broker.support.arrays import Floats, Ints
from broker.support.errors import BrokerError

MIN_SPECTRA = 50  # ten for each fold of the calibration
TEMPLATE_SPECTRA = 2_000

log = logging.getLogger(__name__)


def train(spectra: Iterable[Spectrum], recipe: Recipe | None = None) -> Model:
    """A model of the spectra that the recipe selects."""
    recipe = recipe or Recipe()
    with TemporaryDirectory() as folder:
        return train_on(write_shards(spectra, Path(folder), recipe), recipe)


def write_shards(
    spectra: Iterable[Spectrum], folder: Path, recipe: Recipe, alerted: Container[str] = ()
) -> list[Shard]:
    """Shards of spectra that come from anywhere but files. Those that `alerted` are not taken as ordinary."""
    named, serial, shards = ((spectrum.spectrum_id, spectrum) for spectrum in spectra), count(), []
    while some := list(islice(named, CHUNK_SPECTRA)):
        shards.append(write_shard(some, folder / str(next(serial)), recipe, alerted))
    return shards


def train_on(shards: Sequence[Shard], recipe: Recipe) -> Model:
    """Pixels are read a few shards at a time, so only a few numbers for each spectrum grow with their count."""
    spectra, left_out = select(shards, recipe)
    spectra = replace(spectra, template=_template(spectra.sample(TEMPLATE_SPECTRA, recipe.seed)))
    assert spectra.template is not None
    folds = _folds(spectra, recipe.seed)
    alerted = spectra.column("alerted")
    # Withholding alerts must not lower the threshold, so as many as chance explains still count, as highest scores.
    withheld = min(float(alerted.mean()), recipe.alert_rate)

    trained = None
    if recipe.rare_share < 1:  # First, because it needs the most memory, and the mixture's threads keep what they free.
        log.info("Fitting and calibrating the misfit test")
        trained = train_misfit(spectra, folds, recipe, withheld * (1 - recipe.rare_share))

    held_out = (folds == 0) & (np.cumsum(folds == 0) <= MOST_HELD_OUT)
    seen = spectra.where(~held_out)
    components = recipe.components or default_components(seen.count)
    log.info("Fitting a mixture of up to %d components to %d spectra", components, seen.count)
    fisher = fit_fisher(seen, components, recipe.seed)
    unseen = spectra.where(held_out & ~alerted)
    shortened = (degraded(unseen, index, recipe, PARTIAL) for index in range(len(unseen)))
    rare, partial = (
        np.concatenate([rarity(fisher.score(batch.flux), recipe) for batch in batches])
        for batches in (unseen.batches(), shortened)
    )
    rare_tail = Tail.fit(rare, withheld * recipe.rare_share)
    partial_tail = Tail.fit(partial) if len(partial) >= MIN_SPECTRA // FOLDS else rare_tail

    misfit, scores, tail, share = None, rare, rare_tail, recipe.rare_share
    if trained:
        complete, scores = trained
        misfit = complete(fisher)
        tail, share = misfit.tail, 1 - recipe.rare_share

    detectors = Detectors(spectra.template, fisher, rare_tail, partial_tail, misfit)
    manifest = Manifest(
        version="unregistered",
        created_at=datetime.now(UTC),
        checksum="",
        recipe=recipe,
        components=len(fisher.weights),
        training=TrainingSummary(
            spectra=spectra.count,
            left_out=dict(left_out.most_common()),
            surveys={survey: number for survey, number in spectra.surveys().most_common() if survey},
            redshift_range=tuple(np.quantile(spectra.column("redshift"), [0.005, 0.995]).round(4)),
            snr_range=tuple(np.quantile(spectra.column("snr"), [0.005, 0.995]).round(1)),
        ),
        calibration=_calibration(scores, tail, share, recipe.alert_rate, withheld),
        clusters=[
            ClusterSummary(weight=weight, score_mean=mean, score_std=std)
            for weight, mean, std in zip(fisher.weights, fisher.score_mean, fisher.score_std, strict=True)
        ],
    )
    digest = checksum(manifest.model_dump(mode="json"), flatten(detectors))
    return Model(manifest.model_copy(update={"checksum": digest}), detectors)


def select(shards: Sequence[Shard], recipe: Recipe) -> tuple[TrainingSet, Counter[str]]:
    """The spectra to train on, and how many inputs were left out for each reason."""
    left_out: Counter[str] = Counter()
    for shard in shards:
        left_out.update(shard.left_out)
        left_out.update(str(cause) for _, cause, _ in shard.refused)
    spectra = TrainingSet.of(shards)
    if spectra.count:
        first = np.zeros(spectra.count, bool)
        first[np.unique(spectra.column("content"), return_index=True)[1]] = True
        left_out["duplicate"], spectra = int((~first).sum()), spectra.where(first)
    if (most := recipe.selection.brightest) and spectra.count > most:
        left_out["not among the brightest"] = spectra.count - most
        spectra = spectra.where(np.argsort(np.argsort(-spectra.column("snr"), kind="stable")) < most)
    objects = len(np.unique(spectra.column("object")[~spectra.column("alerted")])) if spectra.count else 0
    if objects < MIN_SPECTRA:
        reasons = "".join(f"; left out {number:,}: {reason}" for reason, number in (+left_out).most_common())
        raise BrokerError(
            f"training needs usable spectra of at least {MIN_SPECTRA} objects, and has {objects}{reasons}"
        )
    return spectra, +left_out


def _folds(spectra: TrainingSet, seed: int) -> Ints:
    """A fold for each row, the same for all observations of an object."""
    objects, which = np.unique(spectra.column("object"), return_inverse=True)
    return (np.random.default_rng(seed).permutation(len(objects)) % FOLDS).astype(np.uint8)[which]


def _template(spectra: TrainingSet) -> Floats:
    """The mean spectrum, with a median of one. Partial spectra need it to be scaled, so it is found in steps."""
    batch = spectra.whole()
    observers = batch.mask.sum(axis=0)
    pixels = np.flatnonzero(observers)
    scaled = batch
    for _ in range(3):
        mean = np.nansum(scaled.flux.clip(-5, 50), axis=0, dtype=float)[pixels] / observers[pixels]
        template = np.interp(np.arange(len(observers)), pixels, mean / np.median(mean)).clip(0.01).astype(np.float32)
        scaled = Batch.join([batch]).scale_to(template)
    return np.asarray(template)


def _calibration(scores: Floats, tail: Tail, share: float, rate: float, withheld: float) -> CalibrationSummary:
    """Count the held-out alerts of the main test, and give their Clopper-Pearson interval for all tests together."""
    size = len(scores)
    alerts = int((combined(tail.log_p(scores), share) <= rate).sum() + round(withheld * share * size))
    low, high = betaincinv(
        [max(alerts, 1e-9), alerts + 1], [size - alerts + 1, max(size - alerts, 1e-9)], [0.025, 0.975]
    )
    other = rate * (1 - share)
    return CalibrationSummary(
        spectra=size,
        alerts=alerts,
        alerts_per_100k=(round(1e5 * (low + other)), round(1e5 * min(high + other, 1))),
        smallest_measured_p=float(f"{combined(tail.log_shares[-1:], share)[0]:.2g}"),
    )
