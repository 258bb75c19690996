"""Two epochs on the bins that they share, brought to one flux calibration."""

from typing import NamedTuple

import numpy as np

from broker.detect.changes.single import HALF, ONE, ZERO
from broker.jit import kernel
from broker.records.epoch import Epoch, bin_wavelength
from broker.support.arrays import Floats

FEWEST_SHARED = 100
"""Bins that both epochs must have: a fifth of an SDSS spectrum."""
LEAST_SIGNAL = 0.7
"""The mean S/N of a bin, below which an epoch may be a blank fibre."""
OTHER_UNITS = 100
"""Epochs that differ by more than this factor are taken to be in different units."""
GAIN_TERMS, GAIN_PASSES = 4, 2
RESPONSE_BINS = 35
NOISE_REACH = 40  # bins on each side, over which the scatter is compared with the stated errors
LINE_REACH = 3  # bins on each side; a peak that fits within them is a narrow line
LINE_CHANGE = 0.25  # of a narrow line's height, which depends on what part of a galaxy the fibre covers
DROPOUT_DEPTH, DROPOUT_SIGMA = 0.2, 3.5

_MEAN_STEP = 2 / np.sqrt(np.pi)  # between two values of unit noise


class Pair(NamedTuple):
    """Rows with an entry for each bin, in units of the later epoch's mean flux. A noise of zero marks a gap."""

    first: int
    """The first of the bins."""
    earlier: Floats
    """As observed, in units of its own mean."""
    earlier_noise: Floats
    later: Floats
    later_noise: Floats
    difference: Floats
    """The later minus the earlier, once a smooth curve has been taken out of their ratio."""
    common: Floats
    """Their weighted mean, whose noise is independent of that of the difference."""
    noise: Floats
    """Of the difference."""
    brightness_ratio: float | None
    signal: float
    """The mean S/N of a bin in the noisier epoch."""

    @property
    def wavelength(self) -> Floats:
        """The observed middle of each bin."""
        return bin_wavelength(self.first + 0.5 + np.arange(len(self.later)))


def pair_up(earlier_epoch: Epoch, later_epoch: Epoch) -> Pair | None:
    """None if they share too few bins, or if either shows no object."""
    earlier, later = earlier_epoch.bins(), later_epoch.bins()
    first = max(earlier.first, later.first)
    size = min(earlier.first + len(earlier.flux), later.first + len(later.flux)) - first
    if size < FEWEST_SHARED:
        return None
    old, new = (slice(first - bins.first, first - bins.first + size) for bins in (earlier, later))
    rows, ratio, signal = _normalised(earlier.flux[old], earlier.noise[old], later.flux[new], later.noise[new])
    if not signal >= LEAST_SIGNAL:
        return None
    octaves = np.log2(ratio) + later.exponent - earlier.exponent
    brightness_ratio = float(2**octaves) if abs(octaves) < np.log2(OTHER_UNITS) else None
    if not (earlier_epoch.header.flux_calibrated and later_epoch.header.flux_calibrated):
        rows[:2] *= _response(rows[0], rows[2])
        brightness_ratio = None
    stated = rows[0], rows[1], rows[2], rows[3]
    return Pair(first, *stated, *_matched(*stated), brightness_ratio, signal)


def _response(old: Floats, new: Floats) -> Floats:
    """The ratio of two spectra over a few dozen bins. The second pass restores the bends that the first smooths."""
    response, window = np.ones_like(old), np.hanning(RESPONSE_BINS)
    for _ in range(2):
        top, bottom = (np.convolve(flux, window, "same") for flux in (new, old * response))
        response *= np.divide(top, bottom, out=np.ones_like(top), where=(top > 0) & (bottom > 0)).clip(0.02, 50)
    return response


@kernel
def _normalised(old: Floats, old_noise: Floats, new: Floats, new_noise: Floats) -> tuple[Floats, float, float]:
    """The four rows in units of each epoch's mean flux, the ratio of those means, and the lower mean S/N."""
    rows = np.zeros((4, len(old)), np.float32)
    count = weights = old_sum = new_sum = old_spread = new_spread = 0.0
    for n in range(len(old)):
        if old_noise[n] > 0 and new_noise[n] > 0:
            weight = 1 / (old_noise[n] * new_noise[n])
            count, weights = count + 1, weights + weight
            old_sum, old_spread = old_sum + weight * old[n], old_spread + weight * old_noise[n]
            new_sum, new_spread = new_sum + weight * new[n], new_spread + weight * new_noise[n]
    if count < FEWEST_SHARED:
        return rows, 1.0, 0.0
    for n in range(len(old)):
        if old_noise[n] > 0 and new_noise[n] > 0:
            rows[0, n], rows[1, n] = old[n] * weights / old_sum, old_noise[n] * weights / old_sum
            rows[2, n], rows[3, n] = new[n] * weights / new_sum, new_noise[n] * weights / new_sum
    return rows, new_sum / old_sum, min(old_sum / old_spread, new_sum / new_spread)


@kernel
def legendre(terms: int, size: int) -> Floats:
    """The first Legendre polynomials across so many bins, one a row."""
    rows = np.ones((terms, size), np.float32)
    for n in range(size):
        rows[1, n] = (2 * n + 1) / size - 1
    for k in range(2, terms):
        row, last, before, x = rows[k], rows[k - 1], rows[k - 2], rows[1]
        rising, falling = np.float32(2 - 1 / k), np.float32(1 - 1 / k)
        for n in range(size):
            row[n] = rising * x[n] * last[n] - falling * before[n]
    return rows


@kernel
def _matched(old: Floats, old_noise: Floats, new: Floats, new_noise: Floats) -> tuple[Floats, Floats, Floats]:
    """The difference, the common spectrum and the noise, after the earlier epoch is scaled by a smooth gain."""
    size, shapes = len(old), legendre(GAIN_TERMS, len(old))
    old, old_noise = old.copy(), old_noise.copy()
    design, scaled = np.empty_like(shapes), np.empty(size, np.float32)
    for _ in range(GAIN_PASSES):
        difference, common, noise = _combined(old, old_noise, new, new_noise)
        for n in range(size):
            scaled[n] = ONE / noise[n] if noise[n] > 0 else ZERO
        for k in range(GAIN_TERMS):
            for n in range(size):
                design[k, n] = shapes[k, n] * common[n] * scaled[n]
        for n in range(size):
            scaled[n] *= difference[n]
        inverse = inverse_root(design @ design.T)
        change = (inverse @ (design @ scaled)) @ inverse @ shapes
        for n in range(size):
            half = min(max(HALF * change[n], -HALF), HALF)
            gain = (ONE + half) / (ONE - half)
            old[n], old_noise[n] = old[n] * gain, old_noise[n] * gain
    difference, common, noise = _combined(old, old_noise, new, new_noise)
    _mask_dropouts(old, new, noise)
    _widen_to_scatter(difference, noise)
    _forgive_narrow_lines(old, new, noise)
    return difference, common, noise


@kernel
def _combined(old: Floats, old_noise: Floats, new: Floats, new_noise: Floats) -> tuple[Floats, Floats, Floats]:
    difference, common, noise = np.empty_like(old), np.empty_like(old), np.empty_like(old)
    for n in range(len(old)):
        variance = old_noise[n] * old_noise[n] + new_noise[n] * new_noise[n]
        difference[n], noise[n] = new[n] - old[n], np.sqrt(variance)
        common[n] = old[n] + difference[n] * old_noise[n] * old_noise[n] / variance if variance > 0 else ZERO
    return difference, common, noise


@kernel
def inverse_root(gram: Floats) -> Floats:
    """L⁻¹, where L Lᵀ is the matrix plus the identity. So small a factorisation is quicker here than in LAPACK."""
    size = len(gram)
    lower, inverse = np.zeros((size, size)), np.zeros((size, size))
    for i in range(size):
        for j in range(i + 1):
            total = np.float64(gram[i, j])
            for k in range(j):
                total -= lower[i, k] * lower[j, k]
            lower[i, j] = total / lower[j, j] if j < i else np.sqrt(1 + max(total, 0.0))
        inverse[i, i] = 1 / lower[i, i]
        for k in range(i):
            share = lower[i, k] * inverse[i, i]
            for j in range(k + 1):
                inverse[i, j] -= share * inverse[k, j]
    return inverse.astype(np.float32)


@kernel
def _mask_dropouts(old: Floats, new: Floats, noise: Floats) -> None:
    """Mask the bins, and their neighbours, in which one epoch has lost nearly all of its light."""
    stated = noise.copy()
    for n in range(1, len(noise) - 1):
        for start, stop in ((n, n + 1), (n - 1, n + 2)):
            old_sum = new_sum = variance = ZERO
            for j in range(start, stop):
                old_sum, new_sum, variance = old_sum + old[j], new_sum + new[j], variance + stated[j] * stated[j]
            low, high = min(old_sum, new_sum), max(old_sum, new_sum)
            empty = low < DROPOUT_DEPTH * min(high, float(stop - start))
            if empty and (high - low) ** 2 > DROPOUT_SIGMA**2 * variance:
                noise[max(start - 1, 0) : stop + 1] = 0


@kernel
def _widen_to_scatter(difference: Floats, noise: Floats) -> None:
    """Where the difference jumps from bin to bin by more than its errors allow, believe the jumps."""
    size = len(noise)
    jumps, counts = np.zeros(size + 1), np.zeros(size + 1)
    for n in range(1, size):
        known = noise[n] > 0 and noise[n - 1] > 0
        jump = abs(difference[n] - difference[n - 1]) / (HALF * (noise[n] + noise[n - 1])) if known else ZERO
        jumps[n + 1], counts[n + 1] = jumps[n] + jump, counts[n] + known
    for n in range(size):
        start, stop = max(n - NOISE_REACH, 0), min(n + NOISE_REACH + 1, size)
        noise[n] *= max(1.0, (jumps[stop] - jumps[start]) / max(counts[stop] - counts[start], 1.0) / _MEAN_STEP)


@kernel
def _forgive_narrow_lines(old: Floats, new: Floats, noise: Floats) -> None:
    """Widen the errors under narrow emission lines that both epochs have."""
    size = len(noise)
    shared = np.empty(size, np.float32)
    for n in range(size):
        shared[n] = min(old[n], new[n]) if noise[n] > 0 else np.float32(np.inf)
    continuum = _least_nearby(_least_nearby(shared, ONE), -ONE)
    for n in range(size):
        if noise[n] > 0:
            height = max(shared[n] + continuum[n] - noise[n], ZERO)
            noise[n] = np.sqrt(noise[n] ** 2 + (LINE_CHANGE * height) ** 2)


@kernel
def _least_nearby(values: Floats, sign: float) -> Floats:
    """The least of `sign` times the values within reach of each bin."""
    least = np.empty_like(values)
    for n in range(len(values)):
        least[n] = sign * values[n]
    for shift in range(1, LINE_REACH + 1):
        for into, source in ((least[shift:], values[:-shift]), (least[:-shift], values[shift:])):
            for n in range(len(into)):
                into[n] = sign * source[n] if sign * source[n] < into[n] else into[n]
    return least
