"""A mixture of diagonal Gaussians, and which of its components explain a row. NaN marks a missing pixel.

Nearly all of a spectrum's posterior falls on one component, so most are ruled out cheaply: first by a bound from bins
of pixels, then in float32. Neither test can rule out a component that matters. Those left are evaluated in float64.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from broker.jit import kernel, summing_kernel
from broker.support.arrays import Floats, Ints

# A component this many nats behind the best has a posterior near 1e-7 at most, which is taken as 0.
NEGLIGIBLE = 16.0
# Pixels in a bin. Narrower bins give a tighter bound, but it costs more than it saves.
_BIN = 32
# Pixels by which a bound is replaced with the float32 sum, until the component is ruled out.
_STRETCH = 16 * _BIN
# A χ² in float32 is trusted to this share of itself, and to this share of the χ² of the component's own offset.
_ROUNDING, _OFFSET_ROUNDING = 1e-3, 1e-9


class Posteriors(NamedTuple):
    """The posteriors γ that are not negligible, as triples in row order; then two values for every row."""

    row: Ints
    component: Ints
    gamma: Floats
    cluster: Ints
    log_probability: Floats


class _Screen(NamedTuple):
    """A mixture in float32, in units of (x − centre) × scale, in which no data overflow or lose their digits."""

    centre: Floats
    scale: Floats
    means: Floats
    inverse_sigma: Floats
    bins: Floats  # (bins, 3, K): the mean and the standard deviation of µ, and _BIN times the least 1/σ²
    allowance: Floats  # the nats by which rounding may move each component, beside _ROUNDING


@dataclass(frozen=True, eq=False)
class Mixture:
    """Weights π of shape (K,), with means µ and variances σ² of shape (K, D)."""

    weights: Floats
    means: Floats
    variances: Floats

    @cached_property
    def inverse_sigma(self) -> Floats:
        return 1 / np.sqrt(self.variances, dtype=np.float64)

    @cached_property
    def _log_peaks(self) -> Floats:
        """Row j holds each component's log density at its mean, over the pixels before j."""
        peaks = np.zeros((self.means.shape[1] + 1, len(self.weights)))
        np.cumsum(np.log(self.inverse_sigma.T / np.sqrt(2 * np.pi)), axis=0, out=peaks[1:])
        return peaks

    @cached_property
    def _screen(self) -> _Screen:
        centre = np.average(self.means, axis=0, weights=self.weights)
        scale = np.average(self.inverse_sigma, axis=0, weights=self.weights)
        # As one array they are large enough for numpy to ask for huge pages, which speeds scattered reads.
        means, inverse_sigma = np.array([(self.means - centre) * scale, self.inverse_sigma / scale], np.float32)
        binned = means[:, : means.shape[1] // _BIN * _BIN]
        shape = (len(means), binned.shape[1] // _BIN, _BIN)
        binned, least = binned.reshape(shape), inverse_sigma[:, : binned.shape[1]].reshape(shape).min(axis=2)
        bins = np.array([binned.mean(axis=2), binned.std(axis=2), _BIN * least**2]).transpose(2, 0, 1).copy()
        offset = np.square(means * inverse_sigma).sum(axis=1, dtype=np.float64)
        return _Screen(centre, scale, means, inverse_sigma, bins, _OFFSET_ROUNDING * offset)

    def posteriors(self, X: Floats) -> Posteriors:
        """Each row's posteriors and likelihood, over the pixels that it has. No row affects another."""
        if X.shape[1:] != self.means.shape[1:]:
            raise ValueError(f"expected rows of {self.means.shape[1]} pixels, not an array of shape {X.shape}")
        joint = np.tile(np.log(self.weights, dtype=np.float64), (len(X), 1))
        _add_log_densities(joint, X, self.means, self.inverse_sigma, self._log_peaks, self._screen)
        best = joint.max(axis=1)
        row, component = np.nonzero(joint >= best[:, None] - NEGLIGIBLE)
        odds = np.exp(joint[row, component] - best[row])
        total = np.bincount(row, odds, len(X))
        return Posteriors(row, component, odds / total[row], joint.argmax(axis=1), best + np.log(total))


@kernel
def _add_log_densities(
    joint: Floats, X: Floats, means: Floats, inverse_sigma: Floats, log_peaks: Floats, screen: _Screen
) -> None:
    """Add log N(x | µ_k, σ_k) to each entry of `joint`, or make the entry −∞ where it is proved negligible."""
    centre, scale, _, _, bins, allowance = screen
    K, D = means.shape
    y, bounds = np.empty(D, np.float32), np.empty((-(-D // _STRETCH), K), np.float32)
    binned, summary = y[: len(bins) * _BIN].reshape(len(bins), _BIN), np.empty((2, len(bins)), np.float32)
    reach = np.empty(K)
    for i in range(len(X)):
        x, peak = X[i], joint[i]
        for j in range(D):
            y[j] = (x[j] - centre[j]) * scale[j]
        _summarise(summary, binned)
        _add_observed_peaks(peak, y, summary[1], log_peaks)
        _bound_chi2(bounds, summary, bins)
        for k in range(K):
            reach[k] = peak[k] + allowance[k]  # the most that the entry may yet turn out to be
        for s in range(len(bounds)):
            for k in range(K):
                reach[k] -= (1 - _ROUNDING) * bounds[s, k] / 2

        bar = _tighten(reach, peak, y, bounds, screen)

        for k in range(K):
            peak[k] -= np.inf if reach[k] < bar else _chi2(x, means, inverse_sigma, k, 0, D) / 2


@kernel
def _tighten(reach: Floats, peak: Floats, y: Floats, bounds: Floats, screen: _Screen) -> float:
    """The bar that a component must be able to reach, to matter. The favourite goes first, and sets it.

    Each one's bounds are replaced with its χ² in float32 until it falls short of the bar, or else it may raise the bar.
    All are done in one call, because a call counts references to each array, which costs more than a short row does.
    """
    favourite, bar = int(reach.argmax()), -np.inf
    for turn in range(len(reach)):
        k = favourite if turn == 0 else turn - (turn <= favourite)
        chi2, s = 0.0, 0
        while s < len(bounds) and reach[k] >= bar:
            part = _chi2(y, screen.means, screen.inverse_sigma, k, s * _STRETCH, min((s + 1) * _STRETCH, len(y)))
            chi2, reach[k] = chi2 + part, reach[k] - (1 - _ROUNDING) * (part - bounds[s, k]) / 2
            s += 1
        if reach[k] >= bar:
            bar = max(bar, peak[k] - (1 + _ROUNDING) * chi2 / 2 - screen.allowance[k] - NEGLIGIBLE)
    return bar


@summing_kernel
def _chi2(x: Floats, means: Floats, inverse_sigma: Floats, k: int, start: int, stop: int) -> float:
    """Σ_j z_kj² over the observed pixels of a range, in the precision of `inverse_sigma`."""
    total = zero = inverse_sigma.dtype.type(0)
    for j in range(np.uint64(start), np.uint64(stop)):  # an index that might be negative would not vectorise
        z = (x[j] - means[k, j]) * inverse_sigma[k, j]
        z = z if z == z else zero
        total += z * z
    return float(total)


@summing_kernel
def _summarise(summary: Floats, binned: Floats) -> None:
    """Fill in each bin's mean and standard deviation, which are NaN unless it is wholly observed."""
    for b in range(len(binned)):
        level = ripple = np.float32(0)
        for j in range(binned.shape[1]):
            level += binned[b, j]
        level /= np.float32(_BIN)
        for j in range(binned.shape[1]):
            ripple += (binned[b, j] - level) * (binned[b, j] - level)
        summary[0, b], summary[1, b] = level, np.sqrt(ripple / np.float32(_BIN))


@kernel
def _bound_chi2(bounds: Floats, summary: Floats, bins: Floats) -> None:
    """Fill in a lower bound on each component's χ² over each stretch.

    Over a bin, the mean of (y − µ)² is at least the squared gap between their means plus that between their standard
    deviations, by the triangle inequality.
    """
    bounds.fill(0)
    for b in range(len(bins)):
        level, ripple, total = summary[0, b], summary[1, b], bounds[b * _BIN // _STRETCH]
        levels, ripples, weights = bins[b, 0], bins[b, 1], bins[b, 2]
        if ripple < np.inf:
            for k in range(len(total)):
                level_gap, ripple_gap = level - levels[k], ripple - ripples[k]
                total[k] += weights[k] * (level_gap * level_gap + ripple_gap * ripple_gap)


@kernel
def _add_observed_peaks(peak: Floats, y: Floats, ripple: Floats, log_peaks: Floats) -> None:
    """Add each component's log density at its mean over the observed pixels, one run of them at a time."""
    j, was_seen = 0, False
    while j <= len(y):
        seen = j < len(y) and y[j] == y[j]
        if seen != was_seen:
            was_seen, sign = seen, -1.0 if seen else 1.0
            for k in range(len(peak)):
                peak[k] += sign * log_peaks[j, k]
        b = j // _BIN
        j += _BIN if b < len(ripple) and ripple[b] < np.inf else 1
