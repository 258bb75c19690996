"""Sudden changes of level. Nothing in a galaxy rises within two pixels and then stays; a faulty detector does."""

import numpy as np

from broker.arrays import Floats
from broker.jit import kernel

REACH = 8  # pixels averaged on each side of an edge
FLAT = 12  # pixels on each side over which the level must hold
SIGNIFICANT = 5.0
PARTNER = 3.5  # σ that the other edge of a box needs, once the first is sure
WIDEST_BOX = 500
LEAST_JUMP = 0.1  # of the higher level; flux calibration wanders by less
DEAD = 0.25  # below this share of the continuum, flux has gone rather than dimmed
MARGIN = 4
RAMPS = (6.0, 12.0, 24.0)  # pixels over which real features rise
MOST_CANDIDATES = 8


@kernel
def mend_edge(flux: Floats, ivar: Floats, level: Floats, weights: Floats) -> int:
    """Mask the strongest box, or level the strongest lone step, and return where its edge was, or 0.

    `level` is the flux with the modelled lines divided out, and `weights` its precision.
    """
    size = len(flux)
    sums = np.zeros((2, size + 1))
    for j in range(size):
        sums[0, j + 1], sums[1, j + 1] = sums[0, j] + weights[j], sums[1, j] + weights[j] * level[j]
    jumps = np.zeros(size)
    for j in range(FLAT, size - FLAT):
        left, right = sums[0, j] - sums[0, j - REACH], sums[0, j + REACH] - sums[0, j]
        if min(left, right) > 1e-3:
            change = _mean(sums, j, j + REACH) - _mean(sums, j - REACH, j)
            jumps[j] = change * np.sqrt(left * right / (left + right))
    untried = jumps.copy()
    for _ in range(MOST_CANDIDATES):
        edge = 0
        for j in range(size):
            edge = j if abs(untried[j]) > abs(untried[edge]) else edge
        if abs(untried[edge]) < SIGNIFICANT:
            break
        if _is_fault(level, weights, sums, edge):
            _mend(flux, ivar, sums, jumps, edge)
            return edge
        untried[edge - FLAT // 2 : edge + FLAT // 2] = 0
    return 0


@kernel
def _mean(sums: Floats, start: int, stop: int) -> float:
    start, stop = max(start, 0), min(stop, sums.shape[1] - 1)
    return float((sums[1, stop] - sums[1, start]) / (sums[0, stop] - sums[0, start]))


@kernel
def _is_fault(level: Floats, weights: Floats, sums: Floats, edge: int) -> bool:
    before, after = _mean(sums, edge - REACH, edge), _mean(sums, edge, edge + REACH)
    high, low = max(before, after), min(before, after)
    far = _mean(sums, edge + FLAT - 4, edge + FLAT + 2) - _mean(sums, edge - FLAT - 2, edge - FLAT + 4)
    if not (high - low > LEAST_JUMP * high and far / (after - before) > 0.6):
        return False
    dark = min(_mean(sums, edge - 2 * FLAT, edge - 4), _mean(sums, edge + 4, edge + 2 * FLAT))
    if dark < DEAD * high * 0.5:
        return True
    sharp = gradual = 0.0
    for offset in range(-4, 5):
        sharp = max(sharp, _explained(level, weights, edge, offset / 2, 2.0))
        for ramp in RAMPS:
            gradual = max(gradual, _explained(level, weights, edge, offset, ramp))
    return sharp > gradual


@kernel
def _explained(level: Floats, weights: Floats, edge: int, offset: float, ramp: float) -> float:
    """The χ² that a change of level explains, if it is spread over `ramp` pixels."""
    w = x = y = xx = xy = 0.0
    for j in range(edge - FLAT, edge + FLAT):
        shape = min(max((j + 0.5 - edge - offset) / ramp, -0.5), 0.5)
        w, x, y = w + weights[j], x + weights[j] * shape, y + weights[j] * level[j]
        xx, xy = xx + weights[j] * shape * shape, xy + weights[j] * shape * level[j]
    return (xy - x * y / w) ** 2 / max(xx - x * x / w, 1e-9)


@kernel
def _mend(flux: Floats, ivar: Floats, sums: Floats, jumps: Floats, edge: int) -> None:
    before, after = _mean(sums, edge - 2 * FLAT, edge - 1), _mean(sums, edge + 1, edge + 2 * FLAT)
    partner, best = edge, 0.0
    for j in range(max(edge - WIDEST_BOX, FLAT), min(edge + WIDEST_BOX, len(flux) - FLAT)):
        strength = -jumps[j] * np.sign(jumps[edge])
        if strength > max(best, PARTNER):
            change = _mean(sums, j - REACH, j) - _mean(sums, j, j + REACH)
            if change / (after - before) > 0.5:
                partner, best = j, strength
    if best:
        ivar[max(min(edge, partner) - MARGIN, 0) : max(edge, partner) + MARGIN] = 0
    elif after < DEAD * before:
        ivar[edge - MARGIN :] = 0
    elif before < DEAD * after:
        ivar[: edge + MARGIN] = 0
    else:
        ratio = np.float32(after / before) if after > 0 and before > 0 else np.float32(1)
        for j in range(edge, len(flux)):
            flux[j], ivar[j] = flux[j] / ratio, ivar[j] * ratio * ratio
        ivar[edge - MARGIN : edge + MARGIN] = 0
