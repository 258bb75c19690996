"""Copies of training spectra as fainter or more distant objects would arrive, so that calibration covers those too."""

from dataclasses import replace

import numpy as np

from broker.model.training.training_set import TrainingSet
from broker.spectra.preprocess import Batch, rescale
from broker.support.arrays import Ints

MOST_NOISE = 6.0  # times a spectrum's own
AS_DEEP = 0.25  # the share of copies that get no more noise


def with_degraded_copies(spectra: TrainingSet, seed: int, reach: float) -> tuple[Batch, Batch, Ints]:
    """The spectra, and copies with more noise, each cut off at random between the least coverage and `reach`.

    A reach of 1 is the end of the spectrum, so one beyond that leaves some whole. Last comes each copy's original row.
    """
    batch, settings = spectra.whole(), spectra.settings
    count, size = batch.flux.shape
    # Seeded by an object's name and not its pixels, whose rounding differs between processors.
    rng = np.random.default_rng([seed, int(spectra.column("object")[0])])
    factor = np.power(MOST_NOISE, (1 - rng.random((count, 1)) / (1 - AS_DEEP)).clip(0), dtype=np.float32)
    first, last = batch.mask.argmax(axis=1)[:, None], size - batch.mask[:, ::-1].argmax(axis=1)[:, None]
    least = first + size * settings.min_coverage
    ends = least + rng.random((count, 1)) * (first + reach * (last - first) - least)
    ivar = batch.ivar / factor**2 * (np.arange(size) < ends)
    added = rng.standard_normal(ivar.shape, np.float32) * np.sqrt((1 - factor**-2) / np.where(ivar > 0, ivar, np.nan))
    copies = replace(batch, flux=batch.flux + added, ivar=ivar, snr=np.empty(count), coverage=np.empty(count))
    assert spectra.standard
    for row in range(count):
        copies.snr[row], copies.coverage[row] = rescale(copies.flux[row], copies.ivar[row], spectra.standard.template)
    kept = np.flatnonzero((copies.snr >= settings.min_snr) & (copies.coverage >= settings.min_coverage))
    return batch, copies[kept], kept
