"""What a fit leaves of the difference between two epochs, under the score tests that one spectrum gets."""

from typing import NamedTuple, Self

import numpy as np

from broker.detect.misfit import scan
from broker.detect.misfit.basis import Basis, fit_row
from broker.detect.misfit.windows import Slack, gaussian, group_sums, significance
from broker.jit import kernel
from broker.support.arrays import Floats

WINDOWS = (gaussian(0.35), *(gaussian(0.9, width) for width in (1, 2, 4, 8, 16)))
"""From one bin, which holds a narrow line, to a σ of 8,000 km/s, beyond which the calibration could be the cause."""
STEP_MARGIN = 15
"""Bins. Nearer to an end, a step is no different from a window."""

_FINEST, _WINDOW, _LEVELS, _PADDING = WINDOWS[0], WINDOWS[1], len(WINDOWS), 2 * WINDOWS[-1].width


class Residual(NamedTuple):
    """As `scan.score_test` takes it. The inverse covariance is diag(weights) − absorbableᵀ absorbable."""

    weighted: Floats
    weights: Floats
    absorbable: Floats

    @classmethod
    def of(cls, difference: Floats, weights: Floats, directions: Floats) -> Self:
        return cls(*_fitted(difference, weights, directions))

    def left_beside(self, light: Floats) -> Floats:
        """The difference, less what is forgiven when `light` is taken out first. It is NaN in gaps."""
        absorbable = self.absorbable[:, : len(light)]
        weighted = self.weighted - self.weights * light + (absorbable @ light) @ absorbable
        return np.asarray(light + weighted / np.where(self.weights > 0, self.weights, np.nan))


@kernel
def _fitted(difference: Floats, weights: Floats, directions: Floats) -> tuple[Floats, Floats, Floats]:
    """The absorbable rows end in enough zeros that even the widest window does not reach from one to the next."""
    basis = Basis(np.zeros_like(difference), directions)
    fit = fit_row(basis, difference, weights)
    weighted = weights * (difference - fit.model)
    used = scan.absorbable(basis, scan.Residual(fit, weighted, weights))
    padded = np.zeros((len(used), (len(weights) // _PADDING + 2) * _PADDING), np.float32)
    for k in range(len(used)):
        for n in range(len(weights)):
            padded[k, n] = used[k, n]
    return weighted, weights, padded


@kernel
def _halved(weighted: Floats, weights: Floats, used: Floats) -> tuple[Floats, Floats, Floats]:
    rows = group_sums(used.ravel(), (0, 1)).reshape(len(used), -1)
    return group_sums(weighted, (0, 1)), group_sums(weights, (0, 1)), rows


@kernel
def scan_windows(weighted: Floats, weights: Floats, used: Floats, allowance: Floats) -> Floats:
    """The signed significance of each window at each of its places. The second table allows for so much in each bin."""
    found = np.zeros((2, _LEVELS, len(weights)), np.float32)
    for level in range(_LEVELS):
        if level > 1:
            weighted, weights, used = _halved(weighted, weights, used)
            allowance = group_sums(allowance, (0, 1)) * np.float32(0.5)
        if level:
            evidence = scan.evidence_left(_WINDOW, weighted, weights, used)
        else:
            evidence = scan.evidence_left(_FINEST, weighted, weights, used)
        slack = Slack(np.zeros_like(weights), allowance * allowance)
        for allowed in range(2):
            row = significance(evidence, slack, float(allowed))
            for n in range(len(row)):
                found[allowed, level, n] = row[n]
    return found


@kernel
def scan_shapes(weighted: Floats, weights: Floats, used: Floats, shapes: Floats) -> tuple[Floats, Floats]:
    """The score and the information of each row. A shorter row has a value for every two, or four, bins."""
    while len(weights) > shapes.shape[1]:
        weighted, weights, used = _halved(weighted, weights, used)
    scores, information = np.empty(len(shapes)), np.empty(len(shapes))
    for row in range(len(shapes)):
        scores[row], left = scan.score_test(shapes[row], weighted, weights, used)
        information[row] = max(left, 0) + 1  # A shape with almost no bins stays quiet.
    return scores, information


@kernel
def strongest_step(weighted: Floats, weights: Floats, used: Floats, common: Floats) -> tuple[int, float]:
    """The bin at which a jump in the calibration would explain the most, and its significance."""
    score = information = best = 0.0
    overlaps, place = np.zeros(len(used)), 0
    for n in range(len(weights) - 1, STEP_MARGIN, -1):
        score, information = score + common[n] * weighted[n], information + common[n] ** 2 * weights[n]
        left = information
        for k in range(len(used)):
            overlaps[k] += common[n] * used[k, n]
            left -= overlaps[k] ** 2
        if n < len(weights) - STEP_MARGIN and score**2 > best * (max(left, 0) + 1):
            place, best = n, score**2 / (max(left, 0) + 1)
    return place, np.sqrt(best)
