"""Test a batch for misfit, mending its faults and testing again until none is left."""

from typing import NamedTuple

import numpy as np

from broker.arrays import Bools, Floats, Ints
from broker.detect.artefacts import mend, skies
from broker.detect.embedding import embed, strongest_residual
from broker.detect.misfit import Misfit
from broker.detect.statistics import Statistics
from broker.spectra.preprocess import Batch, Preprocessing

MOST_REPAIRS = 4


class Examination(NamedTuple):
    """One entry of each for every row."""

    statistics: Floats
    embedding: Floats
    residual_pixel: Ints
    residual_strength: Floats
    unmended: Bools  # faults kept appearing


def examine(batch: Batch, misfit: Misfit, statistics: Statistics, settings: Preprocessing) -> Examination:
    """The batch is mended in place."""
    rows, part, found = np.arange(len(batch)), batch, None
    for _ in range(MOST_REPAIRS + 1):
        scan = misfit.scan(part.flux, part.ivar)
        changed = np.zeros(len(rows), bool)
        if settings.mask_artefacts:
            changed = mend(batch, rows, scan, misfit, skies(settings), settings.grid.step)
        latest = Examination(statistics(scan), embed(scan), *strongest_residual(scan), changed)
        found = found or latest
        for whole, new in zip(found, latest, strict=True):
            whole[rows] = new
        if not changed.any():
            break
        rows = rows[changed]
        part = batch[rows]
    assert found
    return found
