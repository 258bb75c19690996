"""Test a batch for misfit, mending its faults and testing again."""

from typing import NamedTuple

import numpy as np

from broker.arrays import Floats, Ints
from broker.detect.artefacts import mend
from broker.detect.embedding import embed, strongest_residual
from broker.detect.misfit import Misfit, Scan
from broker.detect.statistics import Statistics, conditions
from broker.spectra.preprocess import Batch, Preprocessing

MOST_REPAIRS = 3  # a spectrum that still seems faulty after these is more likely no galaxy at all


class Examination(NamedTuple):
    """One entry of each for every row."""

    statistics: Floats
    conditions: Floats
    embedding: Floats
    residual_pixel: Ints
    residual_strength: Floats


def examine(batch: Batch, misfit: Misfit, statistics: Statistics, settings: Preprocessing) -> Examination:
    """The batch is mended in place."""

    def summarise(scan: Scan, part: Batch) -> Examination:
        return Examination(statistics(scan), conditions(scan, part), embed(scan), *strongest_residual(scan))

    rows, scan = np.arange(len(batch)), misfit.scan(batch.flux, batch.ivar)
    found = summarise(scan, batch)
    for _ in range(MOST_REPAIRS if settings.mask_artefacts else 0):
        rows = rows[mend(batch, rows, scan, misfit, statistics, settings)]
        if not len(rows):
            break
        part = batch[rows]
        scan = misfit.scan(part.flux, part.ivar)
        for whole, new in zip(found, summarise(scan, part), strict=True):
            whole[rows] = new
    return found
