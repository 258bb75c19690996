"""How two spectra of an unchanged object differ: in bins that count less, and along directions that are fitted."""

from collections.abc import Iterable, Sequence

import numpy as np

from broker.detect.changes.pair import Pair, legendre
from broker.jit import kernel
from broker.records.epoch import END_BIN, bin_wavelength
from broker.spectra.instruments import BRIGHT_SKY_LINES, SKY_LINES, TELLURIC_BANDS
from broker.support.arrays import Floats

CALIBRATION = np.array([0.3, 0.3, 0.2, 0.1, *(0.05 * (4 / np.arange(4, 18)) ** 1.6)], np.float32)
"""The usual size of each Legendre term in the ratio of two flux calibrations."""
SKY_TERMS, SKY_ERROR = 4, 0.7
"""Smooth errors of sky subtraction, in units of a bin's noise."""
BLUR = 0.2
"""Of the curvature: a difference of resolution that is less than one pass of the blur."""
TELLURIC_ERROR = 0.05
"""The depth of a band that a pipeline's correction may leave. From half of it on, its exact shape matters too."""
FLOOR = 0.004
"""Of the flux: what two reductions agree to in one bin. It also keeps the weights within single precision."""
NOISE_REACH = 40
"""Bins on each side that measure the scatter to a tenth."""
DROPOUT_DEPTH = 0.2
"""No real change leaves less of the light in a few bins."""
FAULT_SIGMA = 3.5
"""Noise passes for a dropout or a kept band in under one pair of ten, and then costs only those bins."""


def _bins_within(ranges: Iterable[tuple[float, float]]) -> Floats:
    edges = bin_wavelength(np.arange(END_BIN + 1.0))
    return np.array([(edges[1:] > low) & (edges[:-1] < high) for low, high in ranges], np.float32)


_BRIGHT_SKY = _bins_within((line - 4, line + 4) for line in BRIGHT_SKY_LINES).max(axis=0)
_SKY = _bins_within([*((line - 1, line + 1) for line in SKY_LINES), *TELLURIC_BANDS]).max(axis=0)
_BANDS = _bins_within(TELLURIC_BANDS)
_FLANKS = _bins_within((low - 100, high + 100) for low, high in TELLURIC_BANDS) - _BANDS
_A_BAND = 2  # oxygen's, and by far the deepest


def weights_of(pair: Pair) -> Floats:
    """The inverse variance of an ordinary difference in each bin. It is zero at a fault of either epoch."""
    noise, bins = pair.noise.copy(), slice(pair.first, pair.first + len(pair.noise))
    _mask_dropouts(pair.later - pair.difference, pair.later, noise)
    if _kept_its_bands(pair.difference, pair.common, noise, _BANDS[:, bins].copy(), _FLANKS[:, bins].copy()):
        noise[np.convolve(_BANDS.sum(axis=0), np.ones(3 + 2 * round(2 * pair.line_width)), "same")[bins] > 0] = 0
    _widen_to_scatter(pair.difference, noise)
    noise[_BRIGHT_SKY[bins] > 0] = 0
    return _weights(pair.difference, FLOOR * pair.common, noise, _SKY[bins])


def directions_of(pair: Pair, weights: Floats, steps: Sequence[int]) -> Floats:
    """Each at its usual size, one a row. The calibration may jump at the bins `steps`, as it does between arms."""
    common, size = pair.common, len(weights)
    smooth, known = legendre(len(CALIBRATION), size), (pair.noise[:-2] > 0) & (pair.noise[2:] > 0)
    bend = np.zeros_like(common)
    bend[1:-1] = known * (common[2:] + common[:-2] - 2 * common[1:-1])
    rows = (
        CALIBRATION[:, None] * smooth * common,
        SKY_ERROR * np.count_nonzero(weights) / np.sqrt(weights).sum() * smooth[:SKY_TERMS],
        TELLURIC_ERROR * _BANDS[:, pair.first : pair.first + size] * common,
        (BLUR + pair.line_width**2 / 4) * smooth[:3] * bend,  # Resolution changes along a spectrum.
        *(common * (np.arange(size) >= step)[None] for step in steps),
    )
    return np.concatenate(rows, dtype=np.float32)


@kernel
def _mask_dropouts(old: Floats, new: Floats, noise: Floats) -> None:
    """Mask the bins, and their neighbours, in which one epoch has lost nearly all of its light."""
    stated = noise.copy()
    for n in range(1, len(noise) - 1):
        for start, stop in ((n, n + 1), (n - 1, n + 2)):
            old_sum = new_sum = variance = 0.0
            for j in range(start, stop):
                old_sum, new_sum, variance = old_sum + old[j], new_sum + new[j], variance + stated[j] * stated[j]
            low, high = min(old_sum, new_sum), max(old_sum, new_sum)
            if low < DROPOUT_DEPTH * min(high, float(stop - start)) and (high - low) ** 2 > FAULT_SIGMA**2 * variance:
                noise[max(start - 1, 0) : stop + 1] = 0


@kernel
def _kept_its_bands(difference: Floats, common: Floats, noise: Floats, bands: Floats, flanks: Floats) -> bool:
    """Whether the A band is deeper in one epoch, or two other bands are, or the only one that they cover."""
    weighted = np.where(noise > 0, common / noise**2, np.float32(0))
    score, information = weighted * difference, weighted * common
    inside, beside = bands @ information, flanks @ information
    depth = bands @ score / inside - flanks @ score / beside
    least = np.maximum(FAULT_SIGMA * np.sqrt(1 / inside + 1 / beside), TELLURIC_ERROR / 2)
    signs, covered = np.sign(depth) * (np.abs(depth) > least), np.isfinite(depth)
    return bool(abs(signs[_A_BAND]) > 0 or abs(signs[covered].sum()) >= min(max(covered.sum(), 1), 2))


@kernel
def _widen_to_scatter(difference: Floats, noise: Floats) -> None:
    """Where the difference jumps from bin to bin by more than its errors allow, believe the jumps."""
    size = len(noise)
    jumps, counts = np.zeros(size + 1), np.zeros(size + 1)
    for n in range(1, size):
        known = noise[n] > 0 and noise[n - 1] > 0  # Noise alone gives jumps whose mean is one.
        jump = np.sqrt(np.pi) * abs(difference[n] - difference[n - 1]) / (noise[n] + noise[n - 1]) if known else 0.0
        jumps[n + 1], counts[n + 1] = jumps[n] + jump, counts[n] + known
    for n in range(size):
        start, stop = max(n - NOISE_REACH, 0), min(n + NOISE_REACH + 1, size)
        noise[n] *= max(1.0, (jumps[stop] - jumps[start]) / max(counts[stop] - counts[start], 1.0))


@kernel
def _weights(difference: Floats, floor: Floats, noise: Floats, on_sky: Floats) -> Floats:
    """On a sky line or a band, a bin that stands out from its neighbours is doubted by as much."""
    weights = np.zeros_like(noise)
    for n in range(2, len(noise) - 2):
        lone = difference[n] - (difference[n - 2] + difference[n + 2]) / 2
        doubt = max(lone**2 - 6 * noise[n] ** 2, 0) if on_sky[n] else 0
        weights[n] = 1 / (noise[n] ** 2 + floor[n] ** 2 + doubt) if noise[n] > 0 else 0
    return weights
