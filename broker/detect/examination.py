"""Test a batch for misfit, mending its faults and testing again."""

from typing import NamedTuple

import numpy as np

from broker.detect.faults.mending import Places, mend, weak_places
from broker.detect.misfit.embedding import SIZE, embed
from broker.detect.misfit.scan import Misfit, scan_row
from broker.detect.misfit.statistics import CONDITIONS, STATISTICS, Statistics, conditions, measure
from broker.jit import kernel
from broker.spectra.faults import Fault
from broker.spectra.preprocess import Batch, Preprocessing, rescale
from broker.support.arrays import Floats, Ints

MOST_REPAIRS = 3  # a spectrum that still seems faulty after these is more likely no galaxy at all

_NO_SIGNAL = int(Fault.NO_SIGNAL)


class Examination(NamedTuple):
    """One entry of each for every row."""

    statistics: Floats
    conditions: Floats
    embedding: Floats
    residual_pixel: Ints
    residual_strength: Floats


def examine(batch: Batch, misfit: Misfit, statistics: Statistics, settings: Preprocessing) -> Examination:
    """The batch is mended in place."""
    count, repairs = len(batch), MOST_REPAIRS if settings.mask_artefacts else 0
    found = Examination(
        np.empty((count, STATISTICS), np.float32),
        np.empty((count, CONDITIONS)),
        np.zeros((count, SIZE), np.float32),
        np.empty(count, np.int64),
        np.empty(count, np.float32),
    )
    shifts = np.log10(1 + batch.redshift) / settings.grid.step
    columns = batch.flux, batch.ivar, batch.snr, batch.coverage, batch.faults
    for index, instrument in enumerate(settings.instruments.values()):
        if len(rows := np.flatnonzero(batch.instrument == index)):
            _examine(found, rows, *columns, shifts, misfit, statistics, weak_places(instrument, settings.grid), repairs)
    return found


@kernel
def _examine(
    found: Examination,
    rows: Ints,
    flux: Floats,
    ivar: Floats,
    snr: Floats,
    coverage: Floats,
    faults: Ints,
    shifts: Floats,
    misfit: Misfit,
    statistics: Statistics,
    places: Places,
    repairs: int,
) -> None:
    for n in rows:
        scan = scan_row(misfit, flux[n], ivar[n])
        for _ in range(0 if faults[n] == _NO_SIGNAL else repairs):
            mended = mend(flux[n], ivar[n], scan, misfit, statistics.clear, places, shifts[n])
            if not mended:
                break
            faults[n] |= mended
            snr[n], coverage[n] = rescale(flux[n], ivar[n], misfit.split.template)
            scan = scan_row(misfit, flux[n], ivar[n])
        for k, value in enumerate(measure(statistics, scan)):
            found.statistics[n, k] = value
        for k, value in enumerate(conditions(scan, snr[n], coverage[n])):
            found.conditions[n, k] = value
        found.residual_pixel[n], found.residual_strength[n] = embed(scan, found.embedding[n])
