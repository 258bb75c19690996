"""Fit a mixture by expectation maximisation, over blocks of rows that need not fit in memory together."""

from collections.abc import Sequence

import numpy as np

from broker.arrays import Floats, Ints
from broker.detect.fisher import FisherModel, component_scores
from broker.detect.mixture import Mixture
from broker.errors import BrokerError
from broker.jit import kernel

VARIANCE_FLOOR = 1e-4
MIN_MEMBERS = 5


def default_components(n_rows: int) -> int:
    """Half the root of the number of rows, up to the 200 that the paper used for 150,000."""
    return int(np.clip(np.sqrt(n_rows) / 2, 1, 200))


def fit_fisher(
    blocks: Sequence[Floats],
    n_components: int,
    seed: int,
    *,
    variance_floor: float = VARIANCE_FLOOR,
    min_members: int = MIN_MEMBERS,
) -> FisherModel:
    """A mixture of at most `n_components`, with the moments of its scores."""
    rng = np.random.default_rng(seed)
    share = -(-4000 // max(len(blocks), 1))
    sample = [rng.permutation(block)[:share].copy() for block in blocks]
    if not sum(map(len, sample)):
        raise BrokerError("there are no rows to fit")
    rows = np.ma.masked_invalid(np.concatenate(sample, dtype=np.float64))
    spread = rows.var(axis=0).filled(0)
    spread[spread == 0] = spread.max() or 1
    means = rng.permutation(np.where(rows.mask, rows.mean(axis=0).filled(0), rows.data))[:n_components]
    mixture = Mixture(np.full(len(means), 1 / len(means)), means, np.tile(spread, (len(means), 1)))
    for _ in range(12):
        counts, sums = np.zeros(len(mixture.weights)), np.zeros((3, *mixture.means.shape))
        for X in blocks:
            row, k, gamma, *_ = mixture.posteriors(X)
            counts += np.bincount(k, gamma, len(counts))
            _accumulate(X, row, k, gamma, mixture.means, sums)
        keep = counts >= min(min_members, counts.max())
        seen, first, second = sums[:, keep]
        shift = first / np.maximum(seen, 1e-9)
        variances = np.where(seen >= 2, second / np.maximum(seen, 1e-9) - shift**2, spread)
        mixture = Mixture(
            counts[keep] / counts[keep].sum(),
            mixture.means[keep] + shift,
            np.maximum(variances, variance_floor * spread),
        )
    moments = np.zeros((3, len(mixture.weights)))
    for X in blocks:
        S = component_scores(mixture, X, mixture.posteriors(X))
        moments += [(S**power).sum(axis=0) for power in range(3)]
    mean, square = moments[1:] / moments[0]
    std = np.sqrt(np.maximum(square - mean**2, 0))
    return FisherModel(mixture.weights, mixture.means, mixture.variances, mean, np.where(std > 0, std, 1))


@kernel
def _accumulate(X: Floats, row: Ints, component: Ints, gamma: Floats, means: Floats, sums: Floats) -> None:
    for n in range(len(row)):
        i, k = row[n], component[n]
        for j in range(X.shape[1]):
            d = X[i, j] - means[k, j]
            g = gamma[n] if d == d else 0.0
            d = d if d == d else 0.0
            sums[0, k, j] += g
            sums[1, k, j] += g * d
            sums[2, k, j] += g * d * d
