"""Sudden changes of level. Nothing in a galaxy rises within three pixels and then stays; a faulty detector does."""

import numpy as np

from broker.jit import kernel, summing_kernel
from broker.support.arrays import Floats

REACH = 8  # pixels averaged on each side of an edge
FLAT = 12  # pixels on each side over which the new level must hold
SIGNIFICANT = 5.0  # σ, which noise reaches in one spectrum of 500
PARTNER = 3.5  # σ that the other edge of a box needs, once the first is sure
MOST_CANDIDATES = 6  # the strongest edges may all be a galaxy's own lines
LASTING = 0.6  # the share of a jump that must remain further out, where a line's has gone
MATCHING = 0.5  # and the share that a box's depth and its other edge must reach
LEAST_JUMP = 0.12  # of the higher level; flux calibration wanders by less
SUDDEN, GRADUAL = (2.0, 4.0), (7.0, 12.0, 24.0)  # pixels over which a fault sets in, and over which real features do
TROUGH = 0.55  # a flat floor below this share of the continuum is a fault, even if its walls slope
DEAD = 0.2  # below this share, flux has gone rather than dimmed
WIDEST_BOX = 500  # pixels; edges further apart are two steps
LINE_LIKE = 80  # pixels; a narrower box must also fit better than a line does
LINE_WIDTHS = (0.18, 0.26, 0.34, 0.42, 0.5)  # σ of the lines tried, in widths of the box
CLOSE_FIT = 4.0  # χ² within which the line gets the benefit of the doubt
MARGIN = 5  # pixels masked beyond each edge


@kernel
def find_box(level: Floats, weights: Floats) -> tuple[int, int]:
    """The pixels to mask for the strongest box of false level. An empty range marks a lone step, or at 0 nothing.

    `level` is the flux with the galaxy's features divided out, and `weights` its precision.
    """
    size = len(level)
    sums = np.zeros((2, size + 1))
    weight = total = 0.0
    for j in range(size):
        weight, total = weight + weights[j], total + weights[j] * level[j]
        sums[0, j + 1], sums[1, j + 1] = weight, total
    jumps = np.zeros(size)
    for k in range(size - 2 * REACH):
        left, right = sums[0, k + REACH] - sums[0, k], sums[0, k + 2 * REACH] - sums[0, k + REACH]
        change = (sums[1, k + 2 * REACH] - sums[1, k + REACH]) * left - (sums[1, k + REACH] - sums[1, k]) * right
        jumps[k + REACH] = change / np.sqrt(left * right * (left + right) + 1e-6)
    untried, step = jumps.copy(), 0
    for _ in range(MOST_CANDIDATES):
        edge, strongest = 0, SIGNIFICANT
        for j in range(FLAT, size - FLAT):
            if abs(untried[j]) > strongest:
                edge, strongest = j, abs(untried[j])
        if not edge:
            break
        for j in range(edge - FLAT // 2, edge + FLAT // 2):
            untried[j] = 0
        if _holds(sums, edge) and (_is_sudden(level, weights, edge) or _is_trough(sums, edge)):
            start, stop = _extent(sums, jumps, edge)
            if start == stop:
                step = step or edge
            elif stop - start > LINE_LIKE or not _is_line(level, weights, start, stop):
                return max(start - MARGIN, 0), min(stop + MARGIN, size)
    return step, step


@kernel
def _mean(sums: Floats, start: int, stop: int) -> float:
    """NaN, which fails every comparison, where there are no good pixels."""
    size = sums.shape[1] - 1
    first, last = min(max(start, 0), size), min(max(stop, 0), size)
    return float((sums[1, last] - sums[1, first]) / (sums[0, last] - sums[0, first]))


@kernel
def _holds(sums: Floats, edge: int) -> bool:
    """Whether the jump is large, was seen happening, and has mostly lasted a little further out."""
    before, after = _mean(sums, edge - REACH, edge), _mean(sums, edge, edge + REACH)
    far = _mean(sums, edge + REACH, edge + FLAT + 2) - _mean(sums, edge - FLAT - 2, edge - REACH)
    nearest = min(sums[0, edge + 3] - sums[0, edge], sums[0, edge] - sums[0, edge - 3])
    seen = nearest > (sums[0, edge + FLAT] - sums[0, edge - FLAT]) / 32  # a quarter of three pixels' fair share
    return bool(seen and abs(after - before) > LEAST_JUMP * max(before, after) and far / (after - before) > LASTING)


@kernel
def _is_sudden(level: Floats, weights: Floats, edge: int) -> bool:
    shape, sudden, gradual = np.empty(2 * FLAT), 0.0, 0.0
    for ramp in SUDDEN + GRADUAL:
        for offset in range(-4, 5):
            middle = FLAT - 0.5 + (offset if ramp >= GRADUAL[0] else offset / 2)
            for j in range(len(shape)):
                shape[j] = min(max((j - middle) / ramp, -0.5), 0.5)
            gain = _explained(level, weights, edge - FLAT, shape)
            sudden, gradual = (sudden, max(gradual, gain)) if ramp >= GRADUAL[0] else (max(sudden, gain), gradual)
    return sudden > gradual + 1


@kernel
def _is_trough(sums: Floats, edge: int) -> bool:
    near, far = REACH + FLAT, REACH + 2 * FLAT
    rim, outer = _mean(sums, edge - near, edge - REACH), _mean(sums, edge - far, edge - near)
    floor, inner = _mean(sums, edge + REACH, edge + near), _mean(sums, edge + near, edge + far)
    if floor > rim:
        rim, outer, floor, inner = floor, inner, rim, outer
    return max(floor, inner) < TROUGH * min(rim, outer) and abs(floor - inner) < LEAST_JUMP * (rim - floor)


@kernel
def _extent(sums: Floats, jumps: Floats, edge: int) -> tuple[int, int]:
    """From an edge to the end of the spectrum if all that is dead, or else to the edge that restores the level."""
    size = len(jumps)
    before, after = _mean(sums, edge - FLAT, edge - 1), _mean(sums, edge + 1, edge + FLAT)
    if _mean(sums, edge, size) < DEAD * min(before, 1):
        return edge, size
    if _mean(sums, 0, edge) < DEAD * min(after, 1):
        return 0, edge
    partner, best = edge, PARTNER
    for j in range(max(edge - WIDEST_BOX, FLAT), min(edge + WIDEST_BOX, size - FLAT)):
        strength = -jumps[j] if jumps[edge] > 0 else jumps[j]
        if strength > best and abs(j - edge) > FLAT:
            start, stop = min(edge, j), max(edge, j)
            outside = (_mean(sums, start - FLAT, start - 1) + _mean(sums, stop + 1, stop + FLAT)) / 2
            depth = (_mean(sums, start, stop) - outside) * (1 if j > edge else -1)
            restored = _mean(sums, j - FLAT, j - 1) - _mean(sums, j + 1, j + FLAT)
            lasting = _mean(sums, j - 2 * FLAT, j - REACH) - _mean(
                sums, j + REACH, j + 2 * FLAT
            )  # a line's flank is not
            lasting = lasting if stop - start > 2 * FLAT else restored
            jump = after - before
            if depth / jump > MATCHING and restored / jump > MATCHING and lasting / jump > MATCHING:
                partner, best = j, strength
    return min(edge, partner), max(edge, partner)


@kernel
def _is_line(level: Floats, weights: Floats, start: int, stop: int) -> bool:
    """Whether some Gaussian fits about as well as the box does."""
    width = stop - start
    first = max(start - width, 0)
    shape = np.empty(min(stop + width, len(level)) - first)
    for j in range(len(shape)):
        shape[j] = start <= first + j < stop
    box = _explained(level, weights, first, shape)
    for sigma in LINE_WIDTHS:
        for j in range(len(shape)):
            shape[j] = np.exp(-0.5 * ((first + j + 0.5 - (start + stop) / 2) / (sigma * width)) ** 2)
        if _explained(level, weights, first, shape) > box - CLOSE_FIT:
            return True
    return False


@summing_kernel
def _explained(level: Floats, weights: Floats, first: int, shape: Floats) -> float:
    """The χ² that a shape explains beyond a constant, over the pixels from `first`."""
    w = x = y = xx = xy = 0.0
    for j in range(len(shape)):
        weight, value = weights[first + j], level[first + j]
        w, x, y = w + weight, x + weight * shape[j], y + weight * value
        xx, xy = xx + weight * shape[j] * shape[j], xy + weight * shape[j] * value
    return (xy - x * y / w) ** 2 / max(xx - x * x / w, 1e-9)
