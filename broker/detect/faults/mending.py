"""Faults that show once the galaxy is subtracted. Each is masked or mended, so that the rest can be scored."""

from typing import NamedTuple

import numpy as np

from broker.detect.faults.edges import find_box
from broker.detect.faults.joins import mend_step
from broker.detect.faults.sky import SUSPICIOUS, mask, mask_airglow, mask_bands
from broker.detect.misfit.scan import Misfit, Scan, absorbable
from broker.detect.misfit.split import FAINTEST
from broker.jit import kernel
from broker.jit.searches import strongest
from broker.spectra.faults import Fault
from broker.spectra.grid import Grid
from broker.spectra.instruments import Instrument
from broker.support.arrays import Floats

LEVEL_ERROR = np.float32(0.02)  # how flat an ordinary galaxy is, once its model is divided out
WORTH_MENDING = 5.0  # σ; a change of level that shows less raises no alert
SIDE_EFFECT = 0.5  # of the strongest feature; a weaker residual in a telluric band may be that feature's doing
DIP_LIKE = 0.6  # broad over medium significance; an absorption line, even a wide one, has less
DEEPEST_LINE = np.float32(0.3)  # dividing by less would only magnify noise

_SKY, _TELLURIC = int(Fault.SKY_RESIDUAL), int(Fault.TELLURIC_RESIDUAL)
_ARM_STEP, _DROPOUT = int(Fault.ARM_STEP), int(Fault.DROPOUT)


class Places(NamedTuple):
    """An instrument's weak places, in pixels of the grid at redshift zero."""

    sky_lines: Floats
    airglow_from: float
    bands: Floats
    joins: Floats


def weak_places(instrument: Instrument, grid: Grid) -> Places:
    bands, joins = (grid.pixel(ranges).reshape(-1, 2) for ranges in (instrument.telluric_bands, instrument.arm_joins))
    return Places(grid.pixel(instrument.sky_lines), float(grid.pixel(instrument.airglow_from)), bands, joins)


@kernel
def mend(flux: Floats, ivar: Floats, scan: Scan, misfit: Misfit, clear: Floats, places: Places, shift: float) -> int:
    """Mend a scanned spectrum in place, and return the faults found. Its redshift has moved it by `shift` pixels."""
    narrow, medium = scan.narrow, scan.medium
    sharp, wide, broad = strongest(narrow), strongest(medium), strongest(scan.broad)
    if not max(sharp, wide, broad) > SUSPICIOUS:
        return 0
    if max(wide, broad) > WORTH_MENDING:
        line_model, line_weights, shape = scan.lines.fit.model, scan.lines.weights, scan.shape
        start, stop = find_box(*_level(flux, scan.continuum, line_model, line_weights, misfit.split.guide))
        # A false level leaves residuals of its own, so the sky waits for the next scan.
        if mask(ivar, start, stop):
            return _DROPOUT
        edge, dips = start if start == stop else 0, broad > DIP_LIKE * wide
        if mend_step(flux, ivar, shape, absorbable(misfit.shape, shape), places.joins, shift, edge, dips):
            return _ARM_STEP
    least = max(SUSPICIOUS, SIDE_EFFECT * max(sharp, wide, broad))
    faults = _TELLURIC * mask_bands(ivar, narrow, medium, misfit.split.line_free, places.bands, shift, least)
    return faults | _SKY * mask_airglow(ivar, narrow, medium, clear, places.sky_lines, places.airglow_from, shift)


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
