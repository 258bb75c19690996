"""Fit a mixture by expectation maximisation: on a sample until it settles, then on every row. See docs/fisher.md."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import parallel_config

from broker.detect.fisher.blocks import Blocks, as_blocks, map_groups, sample_rows
from broker.detect.fisher.mixture import Mixture
from broker.detect.fisher.scores import FisherModel, Gradient, component_scores
from broker.jit import kernel
from broker.support.arrays import Floats, Ints
from broker.support.errors import BrokerError

# A share of each pixel's spread, so that it suits any units: no σ is under a thousandth of the data's own.
VARIANCE_FLOOR = 1e-6
# S_k grows as 1 / (π_k σ_k), so a component that has collapsed on a few rows would outrank everything.
MIN_MEMBERS = 10
# A component needs this many times its least membership in the data, or most would starve at once.
ROOM = 2
# The top of the paper's range for 150,000 spectra.
MAX_DEFAULT_COMPONENTS = 200

_SAMPLE_ROWS = 12_000
_SAMPLE_STEPS, _FULL_STEPS = 150, 5
# EM stops when a step gains this share of all the gain so far. In one dimension it must crawl across long plateaus.
_TOLERANCE = 1e-5
# For this many steps a starved component is replaced. Afterwards it is dropped.
_REPLACING_STEPS = 12
# The halves of a split component start this many σ from its mean.
_SPLIT = 0.1
# Rows that suffice to learn a pixel's centre and spread.
_SPREAD_ROWS = 1000
# The interquartile range of a standard Gaussian.
_IQR = 1.349


class Safeguards(NamedTuple):
    """What keeps a component sound: its limits, and each pixel's centre and spread (a variance) over all rows."""

    centre: Floats
    spread: Floats
    variance_floor: float
    min_members: int


def default_components(n_rows: int) -> int:
    """Half the root of the number of rows: 20 for 1,600 and 193 for 150,000."""
    return int(np.clip(np.sqrt(n_rows) / 2, 1, MAX_DEFAULT_COMPONENTS))


def fit_fisher(
    blocks: Blocks,
    n_components: int,
    seed: int,
    *,
    variance_floor: float = VARIANCE_FLOOR,
    min_members: int = MIN_MEMBERS,
    gradient: Gradient = "sigma",
) -> FisherModel:
    """A mixture of at most `n_components`, with the moments of its scores. Memory does not grow with the blocks."""
    rng = np.random.default_rng(seed)
    room = ROOM * min_members
    sample, n_rows = sample_rows(blocks, max(_SAMPLE_ROWS, n_components * room), rng)
    if not n_rows:
        raise BrokerError("there are no rows to fit")
    guards = Safeguards(*_centre_and_spread(rng.choice(sample, _SPREAD_ROWS)), variance_floor, min_members)
    mixture = _start(sample, min(n_components, max(len(sample) // room, 1)), guards, rng)
    with parallel_config(backend="threading"):  # the sample is in this process's memory
        mixture = _settle(mixture, as_blocks(sample), guards, _SAMPLE_STEPS, rng)
    if n_rows > len(sample):
        del sample
        mixture = _settle(mixture, blocks, guards, _FULL_STEPS)
    mean, square = sum(map_groups(partial(_score_sums, mixture, gradient), blocks), np.zeros(1)) / n_rows  # Eq. 15
    std = np.sqrt(np.maximum(square - mean**2, 0))  # Eq. 16
    return FisherModel(mixture.weights, mixture.means, mixture.variances, mean, std)


def _centre_and_spread(rows: Floats) -> tuple[Floats, Floats]:
    """Each pixel's median, and a variance from its quartiles, which a few wild rows cannot inflate."""
    ordered = np.sort(rows.astype(np.float64), axis=0)  # NaN sorts last
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    ranks = (np.linspace(0, 1, 5)[:, None] * last).round().astype(int)
    least, lower, median, upper, most = np.nan_to_num(np.take_along_axis(ordered, ranks, axis=0))
    spread = (np.where(upper > lower, upper - lower, most - least) / _IQR) ** 2
    # A pixel that is constant or never seen has no scale of its own. The widest gives it the least say in the scores.
    return median, np.where(spread > 0, spread, spread.max() or 1)


def _start(sample: Floats, size: int, guards: Safeguards, rng: np.random.Generator) -> Mixture:
    """Broad components on distinct random rows, as in VLFeat."""
    distinct: dict[bytes, Floats] = {}
    for index in rng.permutation(len(sample)):
        distinct[sample[index].tobytes()] = np.where(np.isnan(sample[index]), guards.centre, sample[index])
        if len(distinct) == size:
            break
    means = np.array(list(distinct.values()))
    return Mixture(np.full(len(means), 1 / len(means)), means, np.tile(guards.spread, (len(means), 1)))


def _settle(
    mixture: Mixture, blocks: Blocks, guards: Safeguards, steps: int, rng: np.random.Generator | None = None
) -> Mixture:
    """Step until the likelihood stops rising. Given `rng`, the early steps replace the components that starve."""
    size, history = len(mixture.weights), []
    for step in range(steps):
        before = len(mixture.weights)
        mixture, likelihood = em_step(mixture, blocks, guards)
        history.append(likelihood)
        if rng and step < _REPLACING_STEPS and len(mixture.weights) < size:
            mixture = _split_heaviest(mixture, size - len(mixture.weights), rng)
        elif step and len(mixture.weights) == before and abs(likelihood - history[-2]) <= _TOLERANCE * np.ptp(history):
            break
    return mixture


def _split_heaviest(mixture: Mixture, count: int, rng: np.random.Generator) -> Mixture:
    parents = np.argsort(-mixture.weights, kind="stable")[:count]
    order = np.concatenate([np.arange(len(mixture.weights)), parents])
    weights, means, variances = mixture.weights[order], mixture.means[order], mixture.variances[order]
    nudge = _SPLIT * np.sqrt(variances[parents]) * rng.choice([-1, 1], (len(parents), means.shape[1]))
    means[parents] += nudge
    means[-len(parents) :] -= nudge
    return Mixture(weights / np.bincount(order)[order], means, variances)


def em_step(mixture: Mixture, blocks: Blocks, guards: Safeguards) -> tuple[Mixture, float]:
    """The next mixture, less its starved components, and the mean log-likelihood of the present one."""
    sums = sum(map_groups(partial(_expectations, mixture), blocks), np.zeros(1))
    members, likelihood = sums[:, :2, -1].T
    keep = members >= min(guards.min_members, members.max())
    seen, first, second = sums[keep, :, :-1].transpose(1, 0, 2)
    means = mixture.means[keep]
    # Where too few members have a pixel, ordinary rows stand in for the rest.
    lacking = np.maximum(np.minimum(guards.min_members, members[keep, None]) - seen, 0)
    offset = guards.centre - means
    shift = (first + lacking * offset) / (seen + lacking)
    variances = (second + lacking * (offset**2 + guards.spread)) / (seen + lacking) - shift**2
    variances = np.maximum(variances, guards.variance_floor * guards.spread)
    return Mixture(members[keep] / members[keep].sum(), means + shift, variances), likelihood.sum() / members.sum()


def _expectations(mixture: Mixture, blocks: Iterator[Floats]) -> Floats:
    """Σ γ (x − µ)^n for n = 0, 1, 2, of shape (K, 3, D + 1). The last column holds Σ γ and Σ γ log p(x)."""
    K, D = mixture.means.shape
    sums = np.zeros((K, 3, D + 1))
    for X in blocks:
        row, k, gamma, _, log_probability = mixture.posteriors(X)
        _accumulate(sums, X, row, k, gamma, mixture.means)
        sums[:, 0, -1] += np.bincount(k, gamma, K)
        sums[:, 1, -1] += np.bincount(k, gamma * log_probability[row], K)
    return sums


@kernel
def _accumulate(sums: Floats, X: Floats, row: Ints, component: Ints, gamma: Floats, means: Floats) -> None:
    for n in range(len(row)):
        i, k, g = row[n], component[n], gamma[n]
        for j in range(X.shape[1]):
            offset = X[i, j] - means[k, j]  # about the old mean, so that a large mean cancels no digits
            seen = offset == offset
            offset = offset if seen else 0.0
            sums[k, 0, j] += g if seen else 0.0
            sums[k, 1, j] += g * offset
            sums[k, 2, j] += g * offset * offset


def _score_sums(mixture: Mixture, gradient: Gradient, blocks: Iterator[Floats]) -> Floats:
    """Σ S_k and Σ S_k²."""
    sums = np.zeros((2, len(mixture.weights)))
    for X in blocks:
        S = component_scores(mixture, X, mixture.posteriors(X), gradient)
        sums += S.sum(axis=0), (S**2).sum(axis=0)
    return sums
