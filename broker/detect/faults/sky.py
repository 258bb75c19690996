"""What the atmosphere leaves in a spectrum.

The sky's places lie `shift` pixels to the red of where they fall in a spectrum at rest.
"""

import numpy as np

from broker.detect.faults.places import Places
from broker.jit import kernel
from broker.jit.searches import places_of
from broker.support.arrays import Floats

SUSPICIOUS = 4.5  # σ; a weaker residual raises no alert, and is not worth a flag
ON_SKY_LINE = 1.7  # pixels: a wavelength error of one, and the grid's rounding
SKY_LINE_REACH = 4  # pixels masked on each side
DISTINCT = 1.15  # a feature is narrow, or wide, if that scale sees it this much better than the other
FLANKS = (-9, -6, 6, 9)  # pixels from a sky line, where it has left no residual
USUAL_RESIDUAL = 0.9  # σ; the mean size of pure noise above its surroundings
FOREST = 8  # narrow residuals in the airglow forest that no galaxy has; half as many will do if two are dips


@kernel
def mask(ivar: Floats, start: int, stop: int) -> bool:
    """Mask a range, which may run off either end, and say whether it held a good pixel."""
    held = False
    for j in range(max(start, 0), min(stop, len(ivar))):
        held, ivar[j] = held | (ivar[j] > 0), 0
    return held


@kernel
def mask_bands(
    ivar: Floats, narrow: Floats, medium: Floats, line_free: Floats, places: Places, shift: float, least: float
) -> bool:
    """Mask each telluric band that holds a dip or a wide residual of `least` σ. Narrow emission is left alone."""
    found = False
    for band in places.bands:
        start, stop = max(int(band[0] - shift), 0), min(int(band[1] - shift) + 1, len(ivar))
        sharp = wide = dip = 0.0
        for j in range(start, stop):
            if line_free[j] and ivar[j] > 0:
                sharp, dip, wide = max(sharp, narrow[j]), max(dip, -narrow[j]), max(wide, -medium[j // 4])
                wide = wide if places.features_anywhere else max(wide, medium[j // 4])
        if dip > max(least, sharp / 2) or wide > max(least, DISTINCT * sharp):
            found |= mask(ivar, start, stop)
    return found


@kernel
def mask_airglow(ivar: Floats, narrow: Floats, medium: Floats, clear: Floats, places: Places, shift: float) -> bool:
    """Mask narrow residuals on sky lines and sharp dips in the forest, or all of the forest if it is full of them."""
    on_sky = elsewhere = dips = 0
    forest = places.airglow_from
    found, first, suspicious = False, len(ivar), np.zeros(len(narrow), np.bool_)
    for j in range(max(places.forest_end, 1), len(narrow) - 1):
        suspicious[j] = abs(narrow[j]) >= np.float32(SUSPICIOUS)
    candidates = places_of(suspicious)
    least = SUSPICIOUS * _roughness(narrow, ivar, int(forest - shift)) if len(candidates) else SUSPICIOUS
    for j in candidates:
        if abs(narrow[j]) < max(abs(narrow[j - 1]), abs(narrow[j + 1]), abs(medium[j // 4])):
            continue
        if abs(narrow[j] - _surroundings(narrow, j)) < least:
            continue
        nearest = np.inf
        for line in places.sky_lines:
            nearest = min(nearest, abs(line - shift - j))
        if nearest >= ON_SKY_LINE and narrow[j] < 0 and places.features_anywhere:
            continue
        if ivar[j] > 0 and j + shift > forest and clear[j]:
            first = min(first, j)
            on_sky += nearest < ON_SKY_LINE
            elsewhere += nearest >= ON_SKY_LINE
            dips += narrow[j] < 0
        if ivar[j] > 0 and (
            nearest < ON_SKY_LINE or (j + shift > forest and -narrow[j] > DISTINCT * abs(medium[j // 4]))
        ):
            found |= mask(ivar, j - SKY_LINE_REACH, j + SKY_LINE_REACH + 1)
    if on_sky >= max(3, elsewhere) or on_sky + elsewhere >= (FOREST // 2 if dips >= 2 else FOREST):
        found |= mask(ivar, first - SKY_LINE_REACH, len(ivar))
    return found


@kernel
def _roughness(narrow: Floats, ivar: Floats, stop: int) -> float:
    """How much more than usual the residuals scatter to the blue of the airglow, where the sky is not to blame.

    A supernova leaves small residuals everywhere, and some of them fall on sky lines by chance.
    """
    total, count = 0.0, 0
    for j in range(0, min(stop, len(narrow)), 3):
        if ivar[j] > 0:
            total, count = total + min(abs(narrow[j] - _surroundings(narrow, j)), SUSPICIOUS), count + 1
    return max(total / max(count, 1) / USUAL_RESIDUAL, 1.0)


@kernel
def _surroundings(narrow: Floats, j: int) -> float:
    """The level on which a narrow residual stands. A supernova raises it, and noise on top of that is no sky line."""
    total = 0.0
    for offset in FLANKS:
        total += narrow[min(max(j + offset, 0), len(narrow) - 1)]
    return total / len(FLANKS)
