"""Copies of training spectra as fainter or more distant galaxies would arrive, so that calibration covers those too."""

from dataclasses import replace

import numpy as np

from broker.model.recipe import Recipe
from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch, rescale

MOST_NOISE = 6.0  # times a spectrum's own
AS_DEEP = 0.25  # the share of copies that get no more noise


def degraded(spectra: TrainingSet, index: int, recipe: Recipe, reach: float) -> Batch:
    """One shard's spectra with more noise, each cut off between the least coverage and `reach` times the grid."""
    batch, settings = spectra.batch(index), recipe.preprocessing
    count, size = batch.flux.shape
    # Seeded by an object's name and not its pixels, whose rounding differs between processors.
    rng = np.random.default_rng([recipe.seed, int(spectra.parts[index][0].read("rows")["object"][0])])
    factor = np.power(MOST_NOISE, (1 - rng.random((count, 1)) / (1 - AS_DEEP)).clip(0), dtype=np.float32)
    ends = size * (settings.min_coverage + rng.random((count, 1)) * (reach - settings.min_coverage))
    ivar = batch.ivar / factor**2 * (np.arange(size) < ends)
    added = rng.standard_normal(ivar.shape, np.float32) * np.sqrt((1 - factor**-2) / np.where(ivar > 0, ivar, np.nan))
    copies = replace(batch, flux=batch.flux + added, ivar=ivar)
    assert spectra.template is not None
    for row in range(count):
        copies.snr[row], copies.coverage[row] = rescale(copies.flux[row], copies.ivar[row], spectra.template)
    return copies[(copies.snr >= settings.min_snr) & (copies.coverage >= settings.min_coverage)]
