"""A mixture of diagonal Gaussians, and which of its components explain a row. NaN marks a missing pixel."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from broker.arrays import Floats, Ints
from broker.jit import kernel

# A component this many nats behind the best has a posterior under 1e-7, which is taken as 0.
NEGLIGIBLE = 16.0


class Posteriors(NamedTuple):
    """The posteriors γ that are not negligible, as triples in row order; then two values for every row."""

    row: Ints
    component: Ints
    gamma: Floats
    cluster: Ints
    log_probability: Floats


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
    def _log_peak(self) -> Floats:
        return np.log(self.inverse_sigma / np.sqrt(2 * np.pi))

    def posteriors(self, X: Floats) -> Posteriors:
        seen = ~np.isnan(X)
        centre = self.weights @ self.means
        x, mu, w = np.where(seen, X - centre, 0), self.means - centre, self.inverse_sigma**2
        joint = np.log(self.weights) + seen @ (self._log_peak - mu**2 * w / 2).T + x @ (mu * w).T - x**2 @ w.T / 2
        row, component = np.nonzero(joint >= joint.max(axis=1, keepdims=True) - 2 * NEGLIGIBLE)
        exact = np.full(joint.shape, -np.inf)
        exact[row, component] = np.log(self.weights)[component] + _log_density(
            X, row, component, self.means, self.inverse_sigma, self._log_peak
        )
        best = exact.max(axis=1)
        row, component = np.nonzero(exact >= best[:, None] - NEGLIGIBLE)
        odds = np.exp(exact[row, component] - best[row])
        total = np.bincount(row, odds, len(X))
        return Posteriors(row, component, odds / total[row], exact.argmax(axis=1), best + np.log(total))


@kernel
def _log_density(X: Floats, row: Ints, component: Ints, means: Floats, inverse_sigma: Floats, peak: Floats) -> Floats:
    out = np.empty(len(row))
    for n in range(len(row)):
        i, k, total = row[n], component[n], 0.0
        for j in range(X.shape[1]):
            z = (X[i, j] - means[k, j]) * inverse_sigma[k, j]
            term = peak[k, j] - 0.5 * z * z
            total += term if z == z else 0.0
        out[n] = total
    return out
