"""Score tests under sliding windows, along the rows of float32 arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

LEAST_INFORMATION = 1.0  # keeps a window with almost no pixels quiet


Taps = tuple[np.float32, ...]  # a tuple, so that a loop over them is compiled for their number


def gaussian(sigma: float) -> Taps:
    """Taps with a peak of one, out to where they no longer matter."""
    reach = round(2.2 * sigma)
    return tuple(np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32))


class Evidence(NamedTuple):
    """For a shift of the model within each window: the likelihood's gradient, and its Fisher information."""

    score: Floats
    information: Floats


class Window(NamedTuple):
    """Gaussian taps that slide over bins of `width` pixels."""

    width: int
    taps: Taps

    def evidence(self, weighted_residual: Floats, weights: Floats) -> Evidence:
        """From arrays that are already binned."""
        return Evidence(
            convolve(weighted_residual, self.taps), convolve(weights, tuple(tap * tap for tap in self.taps))
        )


class Map(NamedTuple):
    """Signed significance along each row, under one window."""

    window: Window
    values: Floats


@dataclass(frozen=True, eq=False)
class Slack:
    """The variance of the model's own error over each window, which no depth of exposure removes."""

    base: Floats
    rise: Floats  # added for each unit of a galaxy's squared emission

    def significance(self, evidence: Evidence, emission: Floats) -> Floats:
        """The score divided by the root of its variance: Eq. 8, for a window, knowing noise and model error."""
        return _significance(*evidence, self.base, self.rise, emission)


@kernel
def _significance(score: Floats, information: Floats, base: Floats, rise: Floats, emission: Floats) -> Floats:
    result = np.empty_like(score)
    for n in range(len(score)):
        square = emission[n] * emission[n]
        for j in range(len(base)):
            variance = information[n, j] + (base[j] + rise[j] * square) * information[n, j] * information[n, j]
            result[n, j] = score[n, j] / np.sqrt(variance + np.float32(LEAST_INFORMATION))
    return result


@kernel
def convolve(rows: Floats, taps: Taps) -> Floats:
    """Each row under an odd number of taps, with zeros beyond its ends."""
    size, reach = rows.shape[1], len(taps) // 2
    result, padded = np.empty_like(rows), np.zeros(size + 2 * reach, np.float32)
    for n in range(len(rows)):
        for j in range(size):
            padded[j + reach] = rows[n, j]
        for j in range(size):
            total = np.float32(0)
            for k in range(len(taps)):
                total += taps[k] * padded[j + k]
            result[n, j] = total
    return result


@kernel
def by_fours(rows: Floats) -> Floats:
    """Sums of each four pixels, of which the last may be fewer."""
    whole = rows.shape[1] // 4
    sums = np.zeros((len(rows), -(-rows.shape[1] // 4)), np.float32)
    for n in range(len(rows)):
        for b in range(whole):
            sums[n, b] = (rows[n, 4 * b] + rows[n, 4 * b + 1]) + (rows[n, 4 * b + 2] + rows[n, 4 * b + 3])
        for j in range(4 * whole, rows.shape[1]):
            sums[n, whole] += rows[n, j]
    return sums
