"""Move a spectrum from its own pixels to a grid's, with its mask and its noise."""

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

GAP = 2.5  # a spacing this many times its surroundings is a gap in the spectrum, not a wide pixel

_ZERO, _HALF = np.float32(0), np.float32(0.5)


@kernel
def resample(
    wavelength: Floats, flux: Floats, ivar: Floats, edges: Floats, stretch: float, new_flux: Floats, new_ivar: Floats
) -> float:
    """Average the good pixels that each new pixel overlaps, and return the share of new pixels that are half covered.

    New pixels lie between the `edges` times `stretch`. Between equal steps this is linear interpolation. The new ivar
    keeps the information per Å, so that a sum over neighbours has its true variance although they share noise.
    """
    old, size = _densities(wavelength, flux, ivar), len(new_flux)
    # The integrals of the three densities up to each new edge. Their differences are the new pixels' sums.
    integrals = np.empty((3, size + 1))
    good = total = noise = 0.0
    i, one, left, right = np.uint64(0), np.uint64(1), old[0, 0], old[0, 1]
    for j in range(size + 1):
        edge = np.float32(edges[j] * stretch)
        while right < edge:
            width = right - left
            good, total, noise = good + width * old[1, i], total + width * old[2, i], noise + width * old[3, i]
            i += one
            left, right = right, old[0, i + one]
        part = edge - left
        integrals[0, j] = good + part * old[1, i]
        integrals[1, j] = total + part * old[2, i]
        integrals[2, j] = noise + part * old[3, i]
    seen = 0
    for j in range(size):
        width = np.float32(integrals[0, j + 1] - integrals[0, j])
        covered = width > np.float32(0.5 * stretch * (edges[j + 1] - edges[j]))
        new_flux[j] = np.float32(integrals[1, j + 1] - integrals[1, j]) / width if covered else np.float32(np.nan)
        new_ivar[j] = width * width / np.float32(integrals[2, j + 1] - integrals[2, j]) if covered else _ZERO
        seen += 1 if covered else 0
    return seen / size


@kernel
def _densities(wavelength: Floats, flux: Floats, ivar: Floats) -> Floats:
    """Rows of left edges, 1 for good, flux, and variance times width. An empty pixel at each end reaches 0 and ∞."""
    size = len(wavelength)
    old = np.zeros((4, size + 3), np.float32)
    for i in range(size - 1):
        old[0, i + 2] = _HALF * (wavelength[i] + wavelength[i + 1])
    old[0, 1], old[0, size + 1] = 2 * wavelength[0] - old[0, 2], 2 * wavelength[size - 1] - old[0, size]
    old[0, size + 2] = np.inf
    for i in range(size):
        old[1, i + 1] = np.float32(1) if ivar[i] > 0 else _ZERO
    for i in range(size - 8):
        usual = np.float32(GAP / 8) * (wavelength[i + 8] - wavelength[i])
        gap = (wavelength[i + 4] - wavelength[i + 3] > usual) | (wavelength[i + 5] - wavelength[i + 4] > usual)
        old[1, i + 5] = _ZERO if gap else old[1, i + 5]
    for i in range(size):
        old[2, i + 1] = old[1, i + 1] * flux[i]
        old[3, i + 1] = (old[0, i + 2] - old[0, i + 1]) / ivar[i] if old[1, i + 1] > 0 else _ZERO
    return old
