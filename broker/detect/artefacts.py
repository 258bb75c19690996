"""Faults that show once the galaxy is subtracted. Each is masked or mended, so that the rest can be scored."""

from functools import cache
from typing import NamedTuple

import numpy as np

from broker.arrays import Bools, Floats, Ints
from broker.detect.edges import find_box
from broker.detect.joins import mend_step
from broker.detect.misfit import Misfit, Scan
from broker.detect.sky import SUSPICIOUS, mask_airglow, mask_bands
from broker.detect.split import FAINTEST
from broker.detect.statistics import Statistics
from broker.jit import kernel
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.instruments import Instrument
from broker.spectra.preprocess import Batch, Preprocessing

LEVEL_ERROR = np.float32(0.02)  # how flat an ordinary galaxy is, once its model is divided out
WORTH_MENDING = 5.0  # σ; a change of level that shows less raises no alert
SIDE_EFFECT = 0.5  # of the strongest feature; a weaker residual in a telluric band may be that feature's doing
DIP_LIKE = 0.6  # broad over medium significance; an absorption line, even a wide one, has less
DEEPEST_LINE = np.float32(0.3)  # dividing by less would only magnify noise


class _Places(NamedTuple):
    """An instrument's weak places, in pixels of the grid at redshift zero."""

    sky_lines: Floats
    airglow_from: float
    bands: Floats
    joins: Floats


@cache
def _places(instrument: Instrument, grid: Grid) -> _Places:
    bands, joins = (grid.pixel(ranges).reshape(-1, 2) for ranges in (instrument.telluric_bands, instrument.arm_joins))
    return _Places(grid.pixel(instrument.sky_lines), float(grid.pixel(instrument.airglow_from)), bands, joins)


def mend(
    batch: Batch, rows: Ints, scan: Scan, misfit: Misfit, statistics: Statistics, settings: Preprocessing
) -> Bools:
    """Mend in place the rows that were scanned, note their faults, and say which of them changed."""
    places = [_places(instrument, settings.grid) for instrument in settings.instruments.values()]
    peaks = np.column_stack([np.maximum(each.values.max(axis=1), -each.values.min(axis=1)) for each in scan.maps])
    shifts = np.log10(1 + batch.redshift[rows]) / settings.grid.step
    narrow, medium = scan.maps[0].values, scan.maps[1].values
    changed = np.zeros(len(rows), bool)
    suspects = np.flatnonzero((peaks.max(axis=1) > SUSPICIOUS) & (batch.faults[rows] != Fault.NO_SIGNAL))
    for n, row, shift, (sharp, wide, broad) in zip(
        *(column.tolist() for column in (suspects, rows[suspects], shifts[suspects], peaks[suspects])), strict=True
    ):
        ivar, (sky_lines, forest, bands, joins) = batch.ivar[row], places[batch.instrument[row]]
        found = 0
        if max(wide, broad) > WORTH_MENDING:
            found = _mend_level(batch.flux[row], ivar, scan, n, misfit, joins - shift, dips=broad > DIP_LIKE * wide)
        if not found:  # a false level leaves residuals of its own, so the sky waits for the next scan
            least = max(SUSPICIOUS, SIDE_EFFECT * max(sharp, wide, broad))
            if mask_bands(ivar, narrow[n], medium[n], misfit.split.line_free, bands - shift, least):
                found = Fault.TELLURIC_RESIDUAL
            if mask_airglow(ivar, narrow[n], medium[n], statistics.clear, sky_lines - shift, forest - shift):
                found |= Fault.SKY_RESIDUAL
        if found:
            batch.amend(row, found, misfit.split.template)
            changed[n] = True
    return changed


def _mend_level(flux: Floats, ivar: Floats, scan: Scan, n: int, misfit: Misfit, joins: Floats, dips: bool) -> int:
    """Mask one box of false level, or else level one step."""
    lines, shape = scan.lines, scan.shape
    start, stop = find_box(*_level(flux, scan.continuum[n], lines.fit.model[n], lines.weights[n], misfit.split.guide))
    if ivar[start:stop].any():
        ivar[start:stop] = 0
        return Fault.DROPOUT
    weights, freedom = shape.weights[n], shape.fit.root[n] @ misfit.shape.vectors * shape.weights[n]
    edge = start if start == stop else 0
    return Fault.ARM_STEP * mend_step(
        flux, ivar, shape.weighted[n], weights, shape.fit.coefficients[n], freedom, joins, edge, dips
    )


@kernel
def _level(flux: Floats, continuum: Floats, lines: Floats, weights: Floats, guide: Floats) -> tuple[Floats, Floats]:
    """The flux with the galaxy's features divided out, and its precision."""
    level, precision = np.empty_like(flux), np.empty_like(flux)
    for j in range(len(flux)):
        features = np.float32(1) + lines[j]
        level[j] = (
            flux[j] / guide[j] / (features if features > DEEPEST_LINE else DEEPEST_LINE)
            if weights[j]
            else np.float32(0)
        )
        scale = guide[j] / (continuum[j] if continuum[j] > FAINTEST else FAINTEST)
        precision[j] = scale * scale * weights[j] / (np.float32(1) + weights[j] * LEVEL_ERROR * LEVEL_ERROR)
    return level, precision
