"""Divide a population so that every spectrum is unseen by some fit. An object's observations stay together."""

import math

import numpy as np

from broker.model.training.training_set import TrainingSet
from broker.spectra.grid import Grid
from broker.support.arrays import Bools, Ints

FOLDS = 5
MOST_FITTED = 4_500  # more spectra no longer improve bases of this rank
MOST_PIXELS = MOST_FITTED * Grid().size  # a fit holds five arrays of so many, which sets the peak of memory
NEARLY_AS_GOOD = 2_000  # objects. A fit to so many can stand in for the final one: usual scores differ by 2%.
MOST_HELD_OUT = 30_000  # enough to measure p-values below 0.001
SPARE = -1  # the fold of the objects that the final fit does not need, and so has not seen


def most_fitted(spectra: TrainingSet) -> int:
    """How many spectra one fit of the misfit tests takes. On a wide grid they are fewer."""
    return int(np.clip(MOST_PIXELS // spectra.settings.grid.size, NEARLY_AS_GOOD, MOST_FITTED))


def misfit_folds(spectra: TrainingSet, seed: int) -> Ints:
    """A fold for each row. Each but SPARE costs a fit, so there are as few as leave each fit enough to learn from."""
    places, most = _places(spectra, seed), most_fitted(spectra)
    objects = int(places.max()) + 1
    count = min(math.ceil(min(objects, most) / max(objects - NEARLY_AS_GOOD, 1)), FOLDS)
    return np.where(places < most, places % count, SPARE).astype(np.int8)


def kept_from_the_mixture(spectra: TrainingSet, seed: int) -> Bools:
    """The rows on which Eq. 14 is calibrated."""
    chosen = _places(spectra, seed) % FOLDS == 0
    return np.asarray(chosen & (np.cumsum(chosen) <= MOST_HELD_OUT))


def _places(spectra: TrainingSet, seed: int) -> Ints:
    """For each row, its object's place in a random order."""
    objects, which = np.unique(spectra.column("object"), return_inverse=True)
    return np.random.default_rng(seed).permutation(len(objects))[which]
