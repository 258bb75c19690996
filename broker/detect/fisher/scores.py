"""The anomaly scores of Rotman, Reis, Poznanski & Wolf (2019). Equation numbers are the paper's: see docs/fisher.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np

from broker.detect.fisher.mixture import Mixture, Posteriors
from broker.jit import kernel, summing_kernel
from broker.support.arrays import Floats, Ints

Gradient = Literal["mu", "sigma"]

_GAUSSIAN_PEAK = 1 / np.sqrt(2 * np.pi)
# Beyond this z², exp(−z² / 2) is under 1e-260. Stopping here keeps clear of subnormal numbers, which are slow.
_FAR = 1200.0
# A standard deviation under this share of the mean is only rounding.
_CONSTANT = 1e-6


class FisherScores(NamedTuple):
    """One value of each for every row. Of the three scores, higher is stranger."""

    cluster: Ints  # the most likely component
    score: Floats  # Eq. 13
    normalized: Floats  # Eq. 14 as printed, which divides by the variance
    standardized: Floats  # Eq. 14 dividing by the standard deviation
    log_probability: Floats


@dataclass(frozen=True, eq=False)
class FisherModel(Mixture):
    """A mixture, with the mean and standard deviation of each S_k over its training rows (Eq. 15 and 16)."""

    score_mean: Floats
    score_std: Floats

    @cached_property
    def _divisor(self) -> Floats:
        """`score_std`, or the scale of the scores at large for a component whose own score never varied."""
        varied = self.score_std > _CONSTANT * self.score_mean
        return np.where(varied, self.score_std, max(self.score_std.max(), self.score_mean.max()) or 1.0)

    def score(self, X: Floats, gradient: Gradient = "sigma") -> FisherScores:
        """Score each row by itself, over the pixels that are not NaN. `gradient` must be the one used in the fit."""
        posteriors = self.posteriors(X)
        S = component_scores(self, X, posteriors, gradient)
        excess = (S - self.score_mean) / self._divisor
        return FisherScores(
            cluster=posteriors.cluster,
            score=S.max(axis=1),
            normalized=(excess / self._divisor).max(axis=1),
            standardized=excess.max(axis=1),
            log_probability=posteriors.log_probability,
        )


def fisher_vectors(mixture: Mixture, X: Floats, gradient: Gradient = "sigma") -> Floats:
    """Eq. 8 or 9, of shape (rows, K, D). A missing pixel has no gradient."""
    if gradient not in get_args(Gradient):
        raise ValueError(f"gradient must be one of {get_args(Gradient)}, not {gradient!r}")
    row, k, gamma, *_ = mixture.posteriors(X)
    z = (X[row] - mixture.means[k]) * mixture.inverse_sigma[k]
    whitened = z if gradient == "mu" else (z**2 - 1) / np.sqrt(2)
    vectors = np.zeros((len(X), *mixture.means.shape))
    vectors[row, k] = (gamma / np.sqrt(mixture.weights[k]))[:, None] * np.where(np.isnan(z), 0, whitened)
    return vectors


def component_scores(mixture: Mixture, X: Floats, posteriors: Posteriors, gradient: Gradient = "sigma") -> Floats:
    """S_k = Σ_j p_kj FV_kj², the bracket of Eq. 13, of shape (rows, K)."""
    row, k, gamma, *_ = posteriors
    sums = _pixel_sums(X, row, k, mixture.means, mixture.inverse_sigma, gradient == "mu")
    S = np.zeros((len(X), len(mixture.weights)))
    S[row, k] = gamma**2 / mixture.weights[k] * sums
    return S


@summing_kernel
def _pixel_sums(X: Floats, row: Ints, component: Ints, means: Floats, inverse_sigma: Floats, of_mu: bool) -> Floats:
    """Σ_j p_kj FV_kj² without its factor γ² / π, scaled up by the observed share of Σ_j 1/σ_kj."""
    sums = np.empty(len(row))
    for n in range(len(row)):
        i, k = row[n], component[n]
        total = observed = whole = 0.0
        for j in range(X.shape[1]):
            height = inverse_sigma[k, j]
            z = (X[i, j] - means[k, j]) * height
            z2 = z * z if z * z < _FAR else _FAR
            p = _exp(-z2 / 2) * height * _GAUSSIAN_PEAK  # Eq. 12
            squared_gradient = z2 if of_mu else (z2 - 1) ** 2 / 2  # Eq. 8, Eq. 9
            total += p * squared_gradient if z2 < _FAR else 0.0
            observed += height if z == z else 0.0
            whole += height
        sums[n] = total * whole / observed if observed else 0.0
    return sums


@kernel
def _exp(t: float) -> float:
    """exp(t) as exp(t / 2048)^2048, within 2e-4 down to t = −600.

    It vectorises, as the C library's cannot, and that saves a tenth of `serve`'s CPU.
    """
    u = t / 2048
    y = 1 + u * (1 + u * (1 / 2 + u * (1 / 6 + u * (1 / 24 + u * (1 / 120 + u * (1 / 720))))))
    for _ in range(11):
        y *= y
    return y
