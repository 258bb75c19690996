"""Fit a mixture by expectation maximisation: on a sample, the worst-fitted rows, then all. See docs/fisher.md."""

from collections.abc import Iterator
from functools import partial, reduce
from operator import iadd
from typing import NamedTuple

import numpy as np
from joblib import parallel_config

from broker.detect.fisher.blocks import Blocks, as_blocks, lowest_rows, map_groups, sample_rows
from broker.detect.fisher.merging import merged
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

_SAMPLE_ROWS, _SAMPLE_PIXELS = 12_000, 41_000_000  # at most, so that wide rows take no more memory
_MOST_STEPS = 150
# EM stops when a step gains this share of all the gain so far. In one dimension it must crawl across long plateaus.
_TOLERANCE = 1e-5
# A component with more pixels than rows soon learns only their noise, which gains up to a nat for each pixel per row.
# EM then also stops when a step gains this share of that.
_NOISE_SHARE = 0.025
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
    if not any(map(len, blocks)):
        raise BrokerError("there are no rows to fit")
    affordable = min(_SAMPLE_ROWS, _SAMPLE_PIXELS // blocks[0][:1].shape[1])
    sample, n_rows = sample_rows(blocks, max(affordable, n_components * ROOM * min_members), rng)
    guards = Safeguards(*_centre_and_spread(rng.choice(sample, _SPREAD_ROWS)), variance_floor, min_members)
    mixture = _fit_rows(sample, n_components, guards, rng)
    if n_rows > len(sample):
        del sample
        size, mixture = len(mixture.weights), _with_rare_families(mixture, blocks, guards, rng)
        mixture = merged(em_step(mixture, blocks, guards)[0], size)
        mixture, _ = em_step(mixture, blocks, guards)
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


def _with_rare_families(mixture: Mixture, blocks: Blocks, guards: Safeguards, rng: np.random.Generator) -> Mixture:
    """Half as many components again, for the rows that fit worst. A sample has too few of a rare family to find it."""
    size = -(-len(mixture.weights) // 2)
    worst = lowest_rows(blocks, size * ROOM * guards.min_members, partial(_fit_of_each_row, mixture, guards))
    extra, share = _fit_rows(worst, size, guards, rng), len(worst) / sum(map(len, blocks))
    return Mixture(
        np.concatenate([(1 - share) * mixture.weights, share * extra.weights]),
        np.concatenate([mixture.means, extra.means]),
        np.concatenate([mixture.variances, extra.variances]),
    )


def _fit_of_each_row(mixture: Mixture, guards: Safeguards, blocks: Iterator[Floats]) -> Floats:
    """The log-likelihood of an average pixel, in units of its spread, so that a gap neither helps nor harms a row."""
    fits, log_units = [], np.log(guards.spread, dtype=np.float64) / 2
    for X in blocks:
        seen = ~np.isnan(X)
        total = mixture.posteriors(X).log_probability + np.einsum("nj,j->n", seen, log_units)
        fits.append(total / np.count_nonzero(seen, axis=1).clip(1))
    return np.concatenate(fits)


def _start(sample: Floats, size: int, guards: Safeguards, rng: np.random.Generator) -> Mixture:
    """Broad components on distinct random rows, as in VLFeat."""
    distinct: dict[bytes, Floats] = {}
    for index in rng.permutation(len(sample)):
        distinct[sample[index].tobytes()] = np.where(np.isnan(sample[index]), guards.centre, sample[index])
        if len(distinct) == size:
            break
    means = np.array(list(distinct.values()))
    return Mixture(np.full(len(means), 1 / len(means)), means, np.tile(guards.spread, (len(means), 1)))


def _fit_rows(rows: Floats, size: int, guards: Safeguards, rng: np.random.Generator) -> Mixture:
    """Step until the likelihood stops rising. The early steps replace the components that starve."""
    mixture = _start(rows, min(size, max(len(rows) // (ROOM * guards.min_members), 1)), guards, rng)
    size, pixels_per_row, history = len(mixture.weights), mixture.means.size / len(rows), []
    least_gain = _NOISE_SHARE * pixels_per_row if pixels_per_row > 1 else 0
    for step in range(_MOST_STEPS):
        before = len(mixture.weights)
        with parallel_config(backend="threading"):  # the rows are in this process's memory
            mixture, likelihood = em_step(mixture, as_blocks(rows), guards)
        history.append(likelihood)
        gain = abs(likelihood - history[-2]) if step else np.inf
        if step < _REPLACING_STEPS and len(mixture.weights) < size:
            mixture = _split_heaviest(mixture, size - len(mixture.weights), rng)
        elif len(mixture.weights) == before and gain <= max(_TOLERANCE * np.ptp(history), least_gain):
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
    parts = map_groups(partial(_expectations, mixture), blocks)
    sums = reduce(iadd, parts, next(parts).copy())
    members, likelihood = sums[:, :2, -1].T
    kept = np.flatnonzero(members >= min(guards.min_members, members.max()))
    means, variances = np.empty((2, len(kept), mixture.means.shape[1]))
    for place, k in enumerate(kept):  # All at once, the steps between would take several times the mixture's memory.
        means[place], variances[place] = _moved(mixture.means[k], sums[k, :, :-1], members[k], guards)
    return Mixture(members[kept] / members[kept].sum(), means, variances), likelihood.sum() / members.sum()


def _moved(mean: Floats, sums: Floats, members: float, guards: Safeguards) -> tuple[Floats, Floats]:
    """A component's next mean and variance. Where too few members have a pixel, ordinary rows stand in for the rest."""
    seen, first, second = sums
    lacking, offset = np.maximum(min(guards.min_members, members) - seen, 0), guards.centre - mean
    shift = (first + lacking * offset) / (seen + lacking)
    variance = (second + lacking * (offset**2 + guards.spread)) / (seen + lacking) - shift**2
    return mean + shift, np.maximum(variance, guards.variance_floor * guards.spread)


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
