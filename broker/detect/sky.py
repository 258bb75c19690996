"""What the atmosphere leaves in a spectrum. Places are in pixels of the grid, and each function masks in place."""

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

SUSPICIOUS = 4.5  # σ; a weaker residual raises no alert, and is not worth a flag
ON_SKY_LINE = 1.7  # pixels: a wavelength error of one, and the grid's rounding
SKY_LINE_REACH = 4  # pixels masked on each side
DISTINCT = 1.15  # a feature is narrow, or wide, if that scale sees it this much better than the other
FOREST = 8  # narrow residuals in the airglow forest that no galaxy has; half as many will do if two are dips


@kernel
def mask_bands(ivar: Floats, narrow: Floats, medium: Floats, line_free: Floats, bands: Floats, least: float) -> bool:
    """Mask each telluric band that holds a dip or a wide residual of `least` σ. Narrow emission is left alone."""
    found = False
    for band in bands:
        start, stop = max(int(band[0]), 0), min(int(band[1]) + 1, len(ivar))
        sharp = wide = dip = 0.0
        for j in range(start, stop):
            if line_free[j] and ivar[j] > 0:
                sharp, dip, wide = max(sharp, narrow[j]), max(dip, -narrow[j]), max(wide, abs(medium[j // 4]))
        if dip > max(least, sharp / 2) or wide > max(least, DISTINCT * sharp):
            found = True
            for j in range(start, stop):
                ivar[j] = 0
    return found


@kernel
def mask_airglow(ivar: Floats, narrow: Floats, medium: Floats, clear: Floats, lines: Floats, forest: float) -> bool:
    """Mask narrow residuals on sky lines and sharp dips in the forest, or all of the forest if it is full of them."""
    on_sky = elsewhere = dips = 0
    found, first = False, len(ivar)
    for j in range(1, len(narrow) - 1):
        height = abs(narrow[j])
        if height < SUSPICIOUS or height < max(abs(narrow[j - 1]), abs(narrow[j + 1]), abs(medium[j // 4])):
            continue
        nearest = np.inf
        for line in lines:
            nearest = min(nearest, abs(line - j))
        if ivar[j] > 0 and j > forest and clear[j]:
            first = min(first, j)
            on_sky += nearest < ON_SKY_LINE
            elsewhere += nearest >= ON_SKY_LINE
            dips += narrow[j] < 0
        if ivar[j] > 0 and (nearest < ON_SKY_LINE or (j > forest and -narrow[j] > DISTINCT * abs(medium[j // 4]))):
            found = True
            for i in range(max(j - SKY_LINE_REACH, 0), min(j + SKY_LINE_REACH + 1, len(ivar))):
                ivar[i] = 0
    if on_sky >= max(3, elsewhere) or on_sky + elsewhere >= (FOREST // 2 if dips >= 2 else FOREST):
        found = True
        for i in range(max(first - SKY_LINE_REACH, 0), len(ivar)):
            ivar[i] = 0
    return found
