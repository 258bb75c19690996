"""Test a batch for misfit, mending its faults and testing again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from broker.detect.faults.mending import Places, mend, weak_places
from broker.detect.misfit.embedding import embed
from broker.detect.misfit.scan import Misfit, scan_row
from broker.detect.misfit.statistics import CONDITIONS, STATISTICS, Zones, conditions, measure
from broker.jit import kernel
from broker.records.embedding import SIZE
from broker.spectra.faults import Fault
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch, Preprocessing, rescale
from broker.support.arrays import Floats, Ints

MOST_REPAIRS = 3  # a spectrum that still seems faulty after these is more likely not of its class at all

_NO_SIGNAL = int(Fault.NO_SIGNAL)


class Examination(NamedTuple):
    """One entry of each for every row."""

    statistics: Floats
    conditions: Floats
    embedding: Floats
    residual_pixel: Ints
    residual_strength: Floats

    def columns(self, statistics: Sequence[str], conditions: Sequence[str]) -> tuple[Floats, Floats]:
        """Some statistics and conditions, by name."""
        chosen = [STATISTICS.index(name) for name in statistics], [CONDITIONS.index(name) for name in conditions]
        return self.statistics[:, chosen[0]], self.conditions[:, chosen[1]]


class Examiner:
    """Examines batches against one misfit model."""

    def __init__(self, misfit: Misfit, lines: LineList, settings: Preprocessing) -> None:
        self.misfit, self.zones, self._grid = misfit, Zones.on(settings.grid, lines), settings.grid
        self._places = [weak_places(instrument, settings.grid) for instrument in settings.instruments.values()]
        self._repairs = MOST_REPAIRS if settings.mask_artefacts else 0

    def __call__(self, batch: Batch, *, mending: bool = True) -> Examination:
        """The batch is mended in place."""
        count, repairs = len(batch), self._repairs * mending
        found = Examination(
            np.empty((count, len(STATISTICS)), np.float32),
            np.empty((count, len(CONDITIONS))),
            np.zeros((count, SIZE), np.float32),
            np.empty(count, np.int64),
            np.empty(count, np.float32),
        )
        shifts = np.log10(1 + batch.redshift) / self._grid.step
        columns = batch.flux, batch.ivar, batch.snr, batch.coverage, batch.faults
        for index, places in enumerate(self._places):
            if len(rows := np.flatnonzero(batch.instrument == index)):
                _examine(found, rows, *columns, shifts, self.misfit, self.zones, places, repairs)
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
    zones: Zones,
    places: Places,
    repairs: int,
) -> None:
    for n in rows:
        scan = scan_row(misfit, flux[n], ivar[n])
        for _ in range(0 if faults[n] == _NO_SIGNAL else repairs):
            mended = mend(flux[n], ivar[n], scan, misfit, zones.clear, places, shifts[n])
            if not mended:
                break
            faults[n] |= mended
            snr[n], coverage[n] = rescale(flux[n], ivar[n], misfit.split.template)
            scan = scan_row(misfit, flux[n], ivar[n])
        for k, value in enumerate(measure(zones, scan)):
            found.statistics[n, k] = value
        for k, value in enumerate(conditions(scan, snr[n], coverage[n])):
            found.conditions[n, k] = value
        found.residual_pixel[n], found.residual_strength[n] = embed(scan, found.embedding[n])
