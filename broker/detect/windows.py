"""Sums over neighbouring pixels, along the rows of float32 arrays."""

from functools import cache
from typing import NamedTuple

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

LEAST_INFORMATION = 1.0  # keeps a window with almost no pixels quiet: no shift under 100% shows there


@cache
def gaussian(sigma: float) -> Floats:
    """Taps with a peak of one, out to where they no longer matter."""
    reach = round(2.2 * sigma)
    return np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)


@kernel
def convolve(rows: Floats, taps: Floats) -> Floats:
    """Each row under an odd number of symmetric taps, with zeros beyond its ends."""
    size, reach = rows.shape[1], len(taps) // 2
    result, padded = np.empty_like(rows), np.zeros(size + 2 * reach, np.float32)
    middle = padded[reach:]
    for n in range(len(rows)):
        row, out = rows[n], result[n]
        for j in range(size):
            middle[j] = row[j]
            out[j] = taps[reach] * row[j]
        for k in range(reach):
            tap, left, right = taps[k], padded[k:], padded[2 * reach - k :]
            for j in range(size):
                out[j] += tap * (left[j] + right[j])
    return result


@kernel
def bin_sums(rows: Floats, width: int) -> Floats:
    """Sums over consecutive runs of pixels. The last run may be short."""
    sums = np.empty((len(rows), -(-rows.shape[1] // width)), np.float32)
    for n in range(len(rows)):
        for b in range(sums.shape[1]):
            run, total = rows[n, b * width : (b + 1) * width], np.float32(0)
            for j in range(len(run)):
                total += run[j]
            sums[n, b] = total
    return sums


@kernel
def unbin(bins: Floats, width: int, size: int) -> Floats:
    """Values at the middles of bins, interpolated to the pixels."""
    rows = np.empty((len(bins), size), np.float32)
    last = bins.shape[1] - 1
    for n in range(len(bins)):
        for b in range(-1, last + 1):
            run = rows[n, max(b * width + width // 2, 0) : (b + 1) * width + width // 2]
            left = bins[n, max(b, 0)]
            slope = (bins[n, min(b + 1, last)] - left) / np.float32(width)
            for j in range(len(run)):
                run[j] = left + slope * (np.float32(j) + np.float32(0.5))
    return rows


class Evidence(NamedTuple):
    """For shifting the model within each window: the likelihood's gradient, and its Fisher information."""

    score: Floats
    information: Floats

    def significance(self, slack: Floats) -> Floats:
        """The score in σ, when the model itself errs over each window with variance `slack`."""
        return self.score / np.sqrt(self.information * (1 + slack * self.information) + LEAST_INFORMATION)


class Window(NamedTuple):
    """A Gaussian window that slides over bins of pixels."""

    width: int  # pixels in a bin
    sigma: float  # bins

    @property
    def taps(self) -> Floats:
        return gaussian(self.sigma)

    def evidence(self, weighted_residual: Floats, weights: Floats) -> Evidence:
        """From arrays that are already binned."""
        return Evidence(convolve(weighted_residual, self.taps), convolve(weights, self.taps**2))


class Map(NamedTuple):
    """Significance along each row, under one window."""

    window: Window
    values: Floats
