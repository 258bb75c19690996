"""What is left of a difference once everything that is not the object has been fitted.

The covariance of an ordinary difference d is C = diag(noise²) + Σ uuᵀ, with one direction u for each thing that is
forgiven. The significance of a change of shape t is then tᵀC⁻¹d / √(tᵀC⁻¹t), as in the tests of one spectrum.
"""

from typing import NamedTuple

import numpy as np

from broker.detect.changes.pair import Pair, inverse_root, legendre
from broker.detect.changes.single import HALF, ONE, ZERO
from broker.jit import kernel
from broker.records.epoch import END_BIN, bin_wavelength
from broker.spectra.instruments import BRIGHT_SKY_LINES, SKY_LINES, TELLURIC_BANDS
from broker.support.arrays import Bools, Floats, Ints

CALIBRATION = np.array([0.3, 0.3, 0.2, 0.1, *(0.05 * (4 / np.arange(4, 18)) ** 1.6)], np.float32)
"""The usual size of each Legendre term in the ratio of two flux calibrations."""
SKY_TERMS, SKY_ERROR = 4, 0.7
"""Smooth errors of sky subtraction, in units of a bin's noise."""
SHIFT, BLUR = 0.3, 0.2
"""Errors of wavelength, in bins, and differences of resolution, in bins squared."""
TELLURIC_ERROR = 0.05
FLOOR = 0.004
"""Of the flux: what two reductions agree to in one bin, however bright the object."""
EDGE_BINS = 5
"""Left out at each end, where an instrument's response falls away."""

MOST_STEPS = 2
DIRECTIONS = 32
"""Room for all of these, the five telluric bands and the steps. Loops of this length vectorise with no remainder."""


def _bins_within(ranges: list[tuple[float, float]]) -> Bools:
    edges = bin_wavelength(np.arange(END_BIN + 1.0))
    return np.asarray(np.any([(edges[1:] > low) & (edges[:-1] < high) for low, high in ranges], axis=0))


_BRIGHT_SKY = _bins_within([(line - 4, line + 4) for line in BRIGHT_SKY_LINES])
_SKY = _bins_within([(line - 1, line + 1) for line in SKY_LINES] + list(TELLURIC_BANDS))
_TELLURIC = np.array([_bins_within([band]) for band in TELLURIC_BANDS], np.float32)


class Residual(NamedTuple):
    """C⁻¹ is diag(weight) − forgiven forgivenᵀ."""

    pull: Floats
    """C⁻¹d."""
    weight: Floats
    forgiven: Floats
    """A row for each bin."""

    def left_beside(self, shape: Floats) -> Floats:
        """The difference, less what is forgiven when `shape` is taken out first. It is NaN in gaps."""
        pull = self.pull - self.weight * shape + self.forgiven @ (shape @ self.forgiven)
        return np.asarray(shape + pull / np.where(self.weight > 0, self.weight, np.nan))


def residual_of(pair: Pair, steps: Ints) -> Residual:
    """The calibration may also jump at each of the bins `steps`, as it does between a spectrograph's arms."""
    bins = slice(pair.first, pair.first + len(pair.noise))
    sky = _BRIGHT_SKY[bins], _SKY[bins], _TELLURIC[:, bins].copy()
    return Residual(*_fitted(pair.difference, pair.common, pair.noise, steps, *sky))


@kernel
def _fitted(
    difference: Floats, common: Floats, noise: Floats, steps: Ints, bright_sky: Bools, sky: Bools, telluric: Floats
) -> tuple[Floats, Floats, Floats]:
    size = len(noise)
    root_weight = np.zeros(size, np.float32)
    for n in range(EDGE_BINS, size - EDGE_BINS):
        if noise[n] > 0 and not bright_sky[n]:
            lone = difference[n] - HALF * (difference[n - 2] + difference[n + 2])
            doubt = max(lone * lone - 6 * noise[n] * noise[n], ZERO) if sky[n] else ZERO
            root_weight[n] = 1 / np.sqrt(noise[n] * noise[n] + (FLOOR * common[n]) ** 2 + doubt)
    for step in steps:
        root_weight[step - 1 : step + 1] = 0
    directions = _directions(common, noise, steps, telluric)
    for k in range(len(directions)):
        for n in range(size):
            directions[k, n] *= root_weight[n]
    forgiven = directions.T @ inverse_root(directions @ directions.T).T
    for n in range(size):
        for k in range(len(directions)):
            forgiven[n, k] *= root_weight[n]
    pull, weight = forgiven @ (difference @ forgiven), np.empty(size, np.float32)
    for n in range(size):
        weight[n] = root_weight[n] * root_weight[n]
        pull[n] = weight[n] * difference[n] - pull[n]
    return pull, weight, forgiven


@kernel
def _directions(common: Floats, noise: Floats, steps: Ints, telluric: Floats) -> Floats:
    """Each thing that is forgiven, at its usual size, one a row."""
    size, shapes = len(noise), legendre(len(CALIBRATION), len(noise))
    rows = np.zeros((DIRECTIONS, size), np.float32)
    level, at = _typical(noise), 0
    for k in range(len(shapes)):
        for n in range(size):
            rows[k, n] = CALIBRATION[k] * shapes[k, n] * common[n]
    at += len(shapes)
    for k in range(SKY_TERMS):
        for n in range(size):
            rows[at + k, n] = np.float32(SKY_ERROR) * level * shapes[k, n]
    at += SKY_TERMS
    for k in range(len(telluric)):
        for n in range(size):
            rows[at + k, n] = np.float32(TELLURIC_ERROR) * telluric[k, n] * common[n]
    at += len(telluric)
    for n in range(1, size - 1):
        if noise[n - 1] > 0 and noise[n + 1] > 0:
            rows[at, n] = SHIFT * HALF * (common[n + 1] - common[n - 1])
            rows[at + 1, n] = BLUR * (common[n + 1] - 2 * common[n] + common[n - 1])
    for k in range(len(steps)):
        for n in range(steps[k], size):
            rows[at + 2 + k, n] = common[n]
    return rows


@kernel
def _typical(noise: Floats) -> float:
    """The harmonic mean, which the noisiest bins hardly move."""
    count = total = ZERO
    for value in noise:
        count, total = (count + ONE, total + ONE / value) if value > 0 else (count, total)
    return count / total if count else ZERO
