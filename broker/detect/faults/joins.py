"""Steps in the flux calibration, above all where a spectrograph's arms join."""

import numpy as np

from broker.detect.misfit.scan import Residual, score_test
from broker.detect.misfit.split import BIN
from broker.jit import kernel
from broker.support.arrays import Floats

RAMPS = (24.0, 150.0, 400.0)  # pixels over which one arm gives way to the next
DIPS = (18.0, 40.0)  # σ, in pixels, of the bump or dip that a dichroic leaves
SIGNIFICANT = 25.0  # χ²
EXPLAINS = 0.6  # the share of the whole misfit that the fault must remove: a supernova is no step
LEAST_STEP = 0.06  # ordinary calibration errs by less
END = 100  # pixels; a step nearer to an end of the grid has nothing to stand on
SURE_EDGE = 1.2  # favours a step whose edge was seen over a ramp that fits about as well
MASKED = 60  # the most pixels of a ramp that are masked on each side of its middle


@kernel
def mend_step(
    flux: Floats,
    ivar: Floats,
    residual: Residual,
    absorbable: Floats,
    joins: Floats,
    shift: float,
    edge: int,
    dips: bool,
    highest_bump: float,
) -> bool:
    """Level the step, or mask the dip, that best explains one row's broad residual, if any does.

    `absorbable` is what the fit could absorb. The fault lies at an `edge` other than 0, or in one of the `joins`, which
    the redshift has moved by `shift` pixels. There is none if a bump above `highest_bump`, as a share, fits best.
    """
    misfit, weighted, weights = 0.0, residual.weighted, residual.weights
    for b in range(len(weights)):
        misfit += weighted[b] ** 2 / weights[b] - 1 if weights[b] > 0 else 0.0
    for coefficient in residual.fit.coefficients:
        misfit += coefficient**2
    candidates = [(edge, 0.0, False)] * min(edge, 1)
    for join in joins:
        for place in range(max(int(join[0] - shift), END), min(int(join[1] - shift), len(flux) - END), BIN // 2):
            for k, width in enumerate(RAMPS + DIPS):
                if k < len(RAMPS) or dips:
                    candidates.append((place, width, k >= len(RAMPS)))
    best, size, fault = max(SIGNIFICANT, EXPLAINS * misfit), 0.0, (0, 0.0, False)
    shape = np.empty_like(weights)
    for place, width, dip in candidates:
        for b in range(len(shape)):
            shape[b] = _form(np.float32(b * BIN + BIN // 2 - place), np.float32(width or BIN), dip)
        score, information = score_test(shape, weighted, weights, absorbable)
        gain = score * score / information * (1 if width else SURE_EDGE)
        if information > 1 and gain > best:
            best, size, fault = gain, score / information, (place, width, dip)
    place, width, dip = fault
    if abs(size) < LEAST_STEP or (dip and size > highest_bump):
        return False
    reach = 3 * width if dip else min(width / 2, MASKED) + BIN // 2
    for j in range(len(flux)):
        factor = 1.0 if dip else np.exp(size * _form(np.float32(j - place), np.float32(width or 1), dip))
        flux[j] /= factor
        ivar[j] *= factor * factor * (abs(j - place) > reach)
    return True


@kernel
def _form(distance: np.float32, width: np.float32, dip: bool) -> np.float32:
    """A bump of height 1, or a smooth ramp from −½ to ½."""
    one, x = np.float32(1), distance / width
    bump = one - x * x * np.float32(1 / 7)
    x = np.float32(0.5) if x > np.float32(0.5) else np.float32(-0.5) if x < np.float32(-0.5) else x
    ramp = x * (np.float32(1.5) - np.float32(2) * x * x)
    return (bump * bump * bump if bump > 0 else np.float32(0)) if dip else ramp
