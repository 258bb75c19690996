"""Move a spectrum from its own pixels to a grid's, with its mask and its noise."""

import numpy as np

from broker.jit import kernel
from broker.support.arrays import Floats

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
    ends, goods, signals, noises = _densities(wavelength, flux, ivar)
    size = len(new_flux)
    new_edges, widths = np.empty(size + 1, np.float32), np.empty(size, np.float32)
    for j in range(size + 1):
        new_edges[j] = edges[j] * stretch
    i, reached = np.uint64(0), new_edges[0]  # an index that might be negative would be tested at every use
    while ends[i] < reached:
        i += np.uint64(1)
    end, good, signal, noise = ends[i], goods[i], signals[i], noises[i]
    for j in range(size):
        edge = new_edges[j + 1]
        part = (end if end < edge else edge) - reached
        width, total, variance = part * good, part * signal, part * noise
        while end < edge:
            reached, i = end, i + np.uint64(1)
            end, good, signal, noise = ends[i], goods[i], signals[i], noises[i]
            part = (end if end < edge else edge) - reached
            width, total, variance = width + part * good, total + part * signal, variance + part * noise
        reached, widths[j], new_flux[j], new_ivar[j] = edge, width, total, variance
    seen = np.int32(0)
    for j in range(size):
        covered = widths[j] > _HALF * (new_edges[j + 1] - new_edges[j])
        new_flux[j] = new_flux[j] / widths[j] if covered else np.float32(np.nan)
        new_ivar[j] = widths[j] * widths[j] / new_ivar[j] if covered else _ZERO
        seen = np.int32(seen + covered)
    return int(seen) / size


@kernel
def _densities(wavelength: Floats, flux: Floats, ivar: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Each pixel's right edge, 1 if it is good, flux, and variance times width. Empty pixels reach out to 0 and ∞."""
    size = len(wavelength)
    ends, good = np.empty(size + 2, np.float32), np.empty(size + 2, np.float32)
    signal, noise = np.empty_like(ends), np.empty_like(ends)
    for i in range(size - 1):
        ends[i + 1] = _HALF * (wavelength[i] + wavelength[i + 1])
    ends[0], ends[size], ends[size + 1] = 2 * wavelength[0] - ends[1], 2 * wavelength[-1] - ends[size - 1], np.inf
    for i in range(size):
        good[i + 1] = np.float32(1) if ivar[i] > 0 else _ZERO
    for i in range(size - 8):
        usual = np.float32(GAP / 8) * (wavelength[i + 8] - wavelength[i])
        gap = (wavelength[i + 4] - wavelength[i + 3] > usual) | (wavelength[i + 5] - wavelength[i + 4] > usual)
        good[i + 5] = _ZERO if gap else good[i + 5]
    for i in range(size):
        signal[i + 1] = good[i + 1] * flux[i]
        noise[i + 1] = (ends[i + 1] - ends[i]) / ivar[i] if good[i + 1] > 0 else _ZERO
    for outside in (0, size + 1):
        good[outside] = signal[outside] = noise[outside] = 0
    return ends, good, signal, noise
