"""Score tests under sliding windows, along a row of float32."""

from typing import NamedTuple

import numpy as np

from broker.jit import kernel
from broker.support.arrays import Floats

LEAST_INFORMATION = 1.0  # keeps a window with almost no pixels quiet

Taps = tuple[np.float32, ...]  # a tuple, so that a loop over them is compiled for their number


class Evidence(NamedTuple):
    """For a shift of the model within each window: the likelihood's gradient, and its Fisher information."""

    score: Floats
    information: Floats


class Window(NamedTuple):
    """Gaussian taps with a peak of one, which slide over bins of `width` pixels."""

    width: int
    taps: Taps
    squares: Taps


def gaussian(sigma: float, width: int = 1) -> Window:
    """A window of `sigma` bins, out to where its taps no longer matter."""
    reach = round(2.2 * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2).astype(np.float32)
    return Window(width, tuple(taps), tuple(taps * taps))


class Slack(NamedTuple):
    """The variance of the model's own error over each window, which no depth of exposure removes."""

    base: Floats
    rise: Floats  # added for each unit of a galaxy's squared emission


@kernel
def evidence_under(window: Window, weighted_residual: Floats, weights: Floats) -> Evidence:
    """From rows that are already binned."""
    return Evidence(convolve(weighted_residual, window.taps), convolve(weights, window.squares))


@kernel
def significance(evidence: Evidence, slack: Slack, emission: float) -> Floats:
    """The score divided by the root of its variance: Eq. 8, for a window, knowing noise and model error."""
    (score, information), (base, rise), square = evidence, slack, np.float32(emission * emission)
    result = np.empty_like(score)
    for j in range(len(result)):
        variance = information[j] + (base[j] + rise[j] * square) * information[j] * information[j]
        result[j] = score[j] / np.sqrt(variance + np.float32(LEAST_INFORMATION))
    return result


@kernel
def convolve(row: Floats, taps: Taps) -> Floats:
    """A row under an odd number of taps, with zeros beyond its ends."""
    size, reach = len(row), len(taps) // 2
    result = np.empty_like(row)
    for j in range(size - 2 * reach):
        total = np.float32(0)
        for k in range(len(taps)):
            total += taps[k] * row[j + k]
        result[j + reach] = total
    for distance in range(min(reach, size)):
        for j in (distance, size - 1 - distance):
            total = np.float32(0)
            for i in range(max(j - reach, 0), min(j + reach + 1, size)):
                total += taps[i - j + reach] * row[i]
            result[j] = total
    return result


@kernel
def by_fours(row: Floats) -> Floats:
    """Sums of each four pixels, of which the last may be fewer."""
    return group_sums(row, (0, 1, 2, 3))


@kernel
def group_sums(row: Floats, group: tuple[int, ...]) -> Floats:
    """Sums of as many pixels as `group` has members. Being a tuple's length, their number is compiled in."""
    width = len(group)
    whole, sums = len(row) // width, np.empty(-(-len(row) // width), np.float32)
    sums[-1] = 0
    for b in range(whole):
        total = np.float32(0)
        for k in range(width):
            total += row[width * b + k]
        sums[b] = total
    for j in range(width * whole, len(row)):
        sums[whole] += row[j]
    return sums
