"""Faults that show once the galaxy is subtracted. Each is masked or mended, so that the rest can be scored."""

import numpy as np

from broker.detect.faults.edges import find_box
from broker.detect.faults.joins import mend_step
from broker.detect.faults.places import Places
from broker.detect.faults.sky import SUSPICIOUS, mask, mask_airglow, mask_bands
from broker.detect.misfit.scan import Misfit, Scan
from broker.detect.misfit.split import FAINTEST
from broker.jit import kernel
from broker.jit.searches import strongest
from broker.spectra.faults import Fault
from broker.support.arrays import Floats

LEVEL_ERROR = np.float32(0.02)  # how flat an ordinary galaxy is, once its model is divided out
WORTH_MENDING = 5.0  # σ; a change of level that shows less raises no alert
SIDE_EFFECT = 0.5  # of the strongest feature; a weaker residual in a telluric band may be that feature's doing
DIP_LIKE = 0.6  # broad over medium significance; an absorption line, even a wide one, has less
HIGHEST_BUMP = 0.25  # of the continuum; a dichroic leaves less, so a higher one is a broad line
DEEPEST_LINE = np.float32(0.3)  # dividing by less would only magnify noise

_SKY, _TELLURIC = int(Fault.SKY_RESIDUAL), int(Fault.TELLURIC_RESIDUAL)
_ARM_STEP, _DROPOUT = int(Fault.ARM_STEP), int(Fault.DROPOUT)


@kernel
def mend(flux: Floats, ivar: Floats, scan: Scan, misfit: Misfit, clear: Floats, places: Places, shift: float) -> int:
    """Mend a scanned spectrum in place, and return the faults found. Its redshift has moved it by `shift` pixels."""
    narrow, medium = scan.narrow, scan.medium
    sharp, wide, broad = strongest(narrow), strongest(medium), strongest(scan.broad)
    if not max(sharp, wide, broad) > SUSPICIOUS:
        return 0
    if max(wide, broad) > WORTH_MENDING:
        line_model, line_weights, shape = scan.lines.fit.model, scan.lines.weights, scan.shape
        level, precision = _level(flux, scan.continuum, line_model, line_weights, misfit.split.guide)
        precision[: places.troughs_end] = 0
        start, stop = find_box(level, precision)
        # A false level leaves residuals of its own, so the sky waits for the next scan.
        if mask(ivar, start, stop):
            return _DROPOUT
        edge, dips = start if start == stop else 0, broad > DIP_LIKE * wide
        highest_bump = 0.0 if places.features_anywhere else HIGHEST_BUMP
        if mend_step(flux, ivar, shape, scan.absorbable, places.joins, shift, edge, dips, highest_bump):
            return _ARM_STEP
    least = max(SUSPICIOUS, SIDE_EFFECT * max(sharp, wide, broad))
    faults = _TELLURIC * mask_bands(ivar, narrow, medium, misfit.split.line_free, places, shift, least)
    return faults | _SKY * mask_airglow(ivar, narrow, medium, clear, places, shift)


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
