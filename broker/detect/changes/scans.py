"""Searches of a residual: for changes of any shape, for known shapes, and for steps in the calibration."""

import numpy as np

from broker.detect.changes.single import HALF, ONE, ZERO
from broker.jit import kernel, summing_kernel
from broker.support.arrays import Floats

HALF_WIDTHS = (1, 2, 4, 8, 16, 32)  # bins, so from 550 to 18,000 km/s at half height
NARROW = 2  # the widest of those that a narrow line fills
STEP_MARGIN = 15  # bins; nearer to an end, a step is no different from a window
LEAST_INFORMATION = 1e-3  # the share that must be left once the forgiven is fitted, or rounding would rule


@kernel
def scan_windows(pull: Floats, weight: Floats, forgiven: Floats, common: Floats, variability: float) -> Floats:
    """Four rows, with an entry for each triangular window, narrowest first.

    They are its middle, its half width, its signed significance, and that significance if the object is allowed to
    vary in any window by the share `variability` of its flux there.
    """
    size, count = len(pull), 0
    found, overlaps, spare = np.empty((4, 3 * size), np.float32), forgiven, np.empty((2, *forgiven.shape), np.float32)
    for level, half in enumerate(HALF_WIDTHS):
        spacing = half if half <= NARROW else half // 2
        if level:
            overlaps = _widened(overlaps, half, spacing, spare[level % 2])
        for middle in range(half, size - half, spacing):
            signal, information, light = _over_triangle(pull, weight, common, middle, half)
            information = _left(information, overlaps, middle)
            found[0, count], found[1, count] = middle, half
            found[2, count] = _significance(signal, information, ZERO)
            found[3, count] = _significance(signal, information, variability * light / half)
            count += 1
    return found[:, :count]


@summing_kernel
def _over_triangle(pull: Floats, weight: Floats, common: Floats, middle: int, half: int) -> tuple[float, float, float]:
    """A triangle's signal, its information before anything is forgiven, and the light under it."""
    signal = information = light = ZERO
    slope = ONE / np.float32(half)
    for offset in range(1 - half, half):
        n, height = np.uint64(middle + offset), ONE - np.float32(abs(offset)) * slope
        signal, information = signal + height * pull[n], information + height * height * weight[n]
        light += height * common[n]
    return signal, information, light


@kernel
def _widened(narrower: Floats, half: int, spacing: int, wider: Floats) -> Floats:
    """Sums over triangles, from those over triangles half as wide: one in the middle, and half of each neighbour."""
    for middle in range(half, len(wider) - half, spacing):
        left, right = np.uint64(middle - half // 2), np.uint64(middle + half // 2)
        for k in range(wider.shape[1]):
            wider[middle, k] = narrower[middle, k] + HALF * (narrower[left, k] + narrower[right, k])
    return wider


@kernel
def scan_shapes(
    pull: Floats, weight: Floats, forgiven: Floats, shapes: Floats, lead: int, width: int, allowance: float
) -> Floats:
    """Three rows, with an entry for each shape: its amplitude, its signed significance, and that with an allowance.

    Each value of a shape spans `width` bins, and the first begins `lead` bins before the residual does. An amplitude
    of about `allowance` is forgiven.
    """
    spans = shapes.shape[1]
    pulls, weights = np.zeros(spans, np.float32), np.zeros(spans, np.float32)
    merged = np.zeros((spans, forgiven.shape[1]), np.float32)
    for n in range(len(pull)):
        span = (n + lead) // width
        pulls[span], weights[span] = pulls[span] + pull[n], weights[span] + weight[n]
        for k in range(forgiven.shape[1]):
            merged[span, k] += forgiven[n, k]
    overlaps, found = shapes @ merged, np.zeros((3, len(shapes)), np.float32)
    for row in range(len(shapes)):
        signal, information = _over_shape(pulls, weights, shapes, row)
        information = _left(information, overlaps, row)
        if information > 0:
            found[0, row], found[1, row] = signal / information, _significance(signal, information, ZERO)
            found[2, row] = _significance(signal, information, allowance)
    return found


@summing_kernel
def _over_shape(pull: Floats, weight: Floats, shapes: Floats, row: int) -> tuple[float, float]:
    signal = information = ZERO
    for n in range(len(pull)):
        signal, information = signal + shapes[row, n] * pull[n], information + shapes[row, n] ** 2 * weight[n]
    return signal, information


@kernel
def strongest_step(pull: Floats, weight: Floats, forgiven: Floats, common: Floats) -> tuple[int, float]:
    """The bin at which a jump in the calibration would explain the most, and its significance."""
    signal = information = ZERO
    overlap, place, best = np.zeros((1, forgiven.shape[1]), np.float32), 0, 0.0
    for n in range(len(pull) - 1, STEP_MARGIN, -1):
        signal, information = signal + common[n] * pull[n], information + common[n] * common[n] * weight[n]
        for k in range(forgiven.shape[1]):
            overlap[0, k] += common[n] * forgiven[n, k]
        left = _left(information, overlap, 0)
        if n < len(pull) - STEP_MARGIN and left > 0 and signal * signal > best * left:
            place, best = n, signal * signal / left
    return place, np.sqrt(best)


@kernel
def _significance(signal: float, information: float, allowance: float) -> float:
    return signal / np.sqrt(information + (allowance * information) ** 2) if information > 0 else ZERO


@summing_kernel
def _left(information: float, overlaps: Floats, row: int) -> float:
    """A shape's information, less its overlap with what is forgiven."""
    explained = ZERO
    for k in range(overlaps.shape[1]):
        explained += overlaps[row, k] * overlaps[row, k]
    return max(information - explained, LEAST_INFORMATION * information)
