"""Two epochs at the coarser of their resolutions. `rows` are the earlier's flux and noise, then the later's."""

import math

import numpy as np

from broker.detect.misfit.windows import convolve
from broker.detect.phenomena.searches import FWHM
from broker.jit import kernel
from broker.records.epoch import BIN_DEX, Bins, Epoch
from broker.support.arrays import Floats

MOST_PASSES = 100
"""Of a blur that adds half a square bin each time. So many reach R = 33, where no line is left to compare."""
CLEAR_GAIN = 60
"""The χ² by which the lines must favour another blur than the stated one. Noise alone scatters it by about 25."""
MOSTLY_SEEN = 0.9
"""A blurred bin that has less of its light lies beside a gap, which may hide a line."""
BIN = BIN_DEX * math.log(10)  # as a share of the wavelength

_PASS = np.float32(0.25), np.float32(0.5), np.float32(0.25)
_NEARBY = (np.float32(1),) * 15  # bins whose mean is the continuum


def stated_width(epoch: Epoch) -> float:
    """The least σ that its lines can have, in bins."""
    return 1 / (FWHM * BIN * (epoch.header.resolving_power or math.inf))


def bridged(epoch: Epoch) -> Bins:
    """Pixels that are wider than bins leave empty ones between them. Each is spread over those, at its own weight."""
    bins, element = epoch.bins(), FWHM * stated_width(epoch)
    if element < 1 or len(good := np.flatnonzero(bins.noise)) < 2:
        return bins
    every, widest = np.arange(len(bins.flux)), element + 1
    is_near = np.diff(good)[(good.searchsorted(every) - 1).clip(0, len(good) - 2)] <= widest
    noise = np.interp(every, good, bins.noise[good] * np.sqrt(np.gradient(good).clip(max=widest)), 0, 0)
    noise *= is_near | (bins.noise > 0)
    flux = np.interp(every, good, bins.flux[good]) * (noise > 0)
    return bins._replace(flux=flux.astype(np.float32), noise=noise.astype(np.float32))


@kernel
def passes_needed(rows: Floats, stated: int) -> int:
    """How often to blur the earlier epoch or, if negative, the later: as stated, unless the lines say otherwise."""
    misfit = np.full(2 * MOST_PASSES + 1, np.inf)  # Negative counts index it from its end.
    seen = ((rows[1] > 0) & (rows[3] > 0)).astype(np.float32)
    misfit[0] = _mismatch(rows[0] - rows[2], rows[1] ** 2 + rows[3] ** 2, seen)
    for sign, sharp, other in ((1, 0, 2), (-1, 2, 0)):
        light, cover = rows[sharp], (rows[sharp + 1] > 0).astype(np.float32)
        for count in range(1, MOST_PASSES + 1):
            light, cover = convolve(light, _PASS), convolve(cover, _PASS)
            left = np.float32(1 / np.sqrt(1 + 2 * np.pi * count))  # of the variance, after so much smoothing
            variance = left * rows[sharp + 1] ** 2 + rows[other + 1] ** 2
            misfit[sign * count] = _mismatch(light / cover - rows[other], variance, seen)
            if count >= max(sign * stated, 2) and misfit[sign * count] >= misfit[sign * (count - 1)]:
                break  # Not after the first pass, which lowers the noise so much that lines may stand out more.
    best = (int(misfit.argmin()) + MOST_PASSES) % len(misfit) - MOST_PASSES
    return best if misfit[stated] - misfit[best] > CLEAR_GAIN else stated


@kernel
def _mismatch(difference: Floats, variance: Floats, seen: Floats) -> float:
    """χ² of the fine structure, with Student's tails, so that a few lines which really changed cannot rule it."""
    difference = np.where(seen > 0, difference, np.float32(0))
    fine, total = difference - convolve(difference, _NEARBY) / convolve(seen, _NEARBY), 0.0
    for n in range(len(fine)):
        total += 5 * np.log(np.float32(1) + fine[n] * fine[n] / (np.float32(4) * variance[n])) if seen[n] else 0.0
    return total


@kernel
def blur(rows: Floats, passes: int) -> None:
    """In place. The noise is spread but not lowered, since a wide feature is measured no better than before."""
    flux, noise = (rows[0], rows[1]) if passes > 0 else (rows[2], rows[3])
    light, variance, cover = flux.copy(), np.square(noise), (noise > 0).astype(np.float32)
    for _ in range(abs(passes)):
        light, variance, cover = convolve(light, _PASS), convolve(variance, _PASS), convolve(cover, _PASS)
    for n in range(len(flux)):
        flux[n], noise[n] = (light[n] / cover[n], np.sqrt(variance[n] / cover[n])) if cover[n] > MOSTLY_SEEN else (0, 0)
