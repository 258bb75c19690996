"""Learn the misfit model from noisy, incomplete spectra, a few of which are not ordinary."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import uniform_filter1d
from sklearn.utils.extmath import randomized_svd

from broker.detect.misfit.basis import Basis, fit_rows
from broker.detect.misfit.scan import Misfit, line_residual, shape_residual
from broker.detect.misfit.split import Broad, Narrow, Splitter, split
from broker.detect.misfit.windows import Evidence, Slack, by_fours
from broker.spectra.grid import Grid
from broker.spectra.lines import LineList
from broker.spectra.preprocess import Batch
from broker.support.arrays import Bools, Floats

LINE_RANK = 8  # twice as many vectors detect no more
ROWS_PER_VECTOR = 10  # a basis any larger would learn single spectra
PASSES = 4  # the basis has settled by then
RIDGE = 10.0  # steadies a pixel that almost nobody observed
OUTLIER_DEGREES = 5  # of the Student t that discounts outlying pixels
CLIP, SCATTER_CLIP = 4, 3  # σ beyond which a pixel adds no more to the first guess, or to the scatter
ROUNDS = 3  # of finding the scatter and the basis, each given the other
ORDINARY_SHARE = 0.97  # the rest fit worst, and do not shape the continuum's basis
LEAST_SCATTER = 0.003  # no bin of the continuum is predicted better than this
LEVEL_FREEDOM = 0.3  # σ of the logarithm of a spectrum's normalisation
SLACK_QUANTILE = 0.99  # the rarest that a thousand spectra measure
WING_QUANTILE = 0.975  # lower, or the few active nuclei would excuse any second peak beside a line
QUIET_SHARE = 0.3  # of galaxies, whose emission is too weak to matter
LEAST_EMISSION = 0.05  # of the continuum; dividing by less would blame a line that is not there
STRONG_WINGS, WEAK_WINGS = 20, 8  # pixels out to which a galaxy's emission may add slack
SLACK_SMOOTHING = 3  # places, since each quantile rests on a dozen spectra
FEW_OBSERVERS = 10  # no more than this say nothing of a place
BLOCK = 256  # rows worked on at once


def learn_misfit(
    batch: Batch, grid: Grid, known: LineList, template: Floats, rank: int, seed: int, quantile: float
) -> Misfit:
    """Fit both bases to a batch, and find the slack that a `quantile` of it needs. `rank` is the continuum's."""
    splitter, count = Splitter.on(grid, known, template), len(batch)

    def splits() -> Iterator[tuple[Narrow, Broad]]:  # made twice, since that costs less than keeping them
        return (split(splitter, flux, ivar) for flux, ivar in zip(batch.flux, batch.ivar, strict=True))

    rows = ((narrow.values, narrow.weights, narrow.emission, *broad) for narrow, broad in splits())
    values, weights, emission, *continua = _stacked(rows, count)
    lines = _learn_basis(values, weights, LINE_RANK, seed)
    del values, weights
    shape, scatter = learn_continuum(Broad(*continua), rank, seed)

    def needed(features: Narrow, continuum: Broad) -> list[Floats]:
        _, narrow, medium = line_residual(lines, features)
        *_, broad = shape_residual(shape, scatter, continuum)
        if known.features_anywhere:  # A few deep troughs would otherwise excuse any bump at the same place.
            broad = broad._replace(score=broad.score.clip(0))
        return [needed_slack(evidence, quantile) for evidence in (narrow, medium, broad)]

    needs = _stacked(starmap(needed, splits()), count)
    near = grid.near(known.strong_emission, STRONG_WINGS) | grid.near(known.weak_emission, WEAK_WINGS)
    zones = near, by_fours(near.astype(np.float32)) > 0, np.zeros(len(scatter), bool)
    slacks = (_slack(need, emission, zone, quantile) for need, zone in zip(needs, zones, strict=True))
    return Misfit(splitter, lines, shape, scatter, *slacks)


def _stacked(rows: Iterable[Sequence[ArrayLike]], count: int) -> list[Floats]:
    """An array for each member of the rows. No row is kept, because so many small arrays would fragment the heap."""
    arrays: list[Floats] = []
    for n, row in enumerate(rows):
        arrays = arrays or [np.empty((count, *np.shape(member)), np.float32) for member in row]
        for array, member in zip(arrays, row, strict=True):
            array[n] = member
    return arrays


def _blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + BLOCK) for start in range(0, count, BLOCK))


def _learn_basis(values: Floats, weights: Floats, rank: int, seed: int) -> Basis:
    """Expectation maximisation for weighted probabilistic PCA, from the leading singular vectors."""
    count, size = values.shape
    rank = max(min(rank, count // ROWS_PER_VECTOR), 1)
    mean = np.einsum("nj,nj->j", weights, values) / (weights.sum(axis=0) + RIDGE)
    whitened = np.empty_like(values)
    for rows in _blocks(count):
        whitened[rows] = ((values[rows] - mean) * np.sqrt(weights[rows])).clip(-CLIP, CLIP)
    # Each row's coefficients and a one. Times the `solution`, they give the last pass's model, which shows outliers.
    last = np.ones((count, rank + 1), np.float32)
    last[:, :-1] = randomized_svd(whitened, rank, n_iter=2, random_state=seed)[0] * np.sqrt(count)
    del whitened
    basis, solution = None, np.empty((rank + 1, size), np.float32)
    for _ in range(PASSES + 1):
        normal, target = np.zeros((size, (rank + 1) ** 2)), np.zeros((size, rank + 1))
        moments = np.zeros((rank + 1, rank + 1))
        for rows in _blocks(count):
            y, w = values[rows], weights[rows]
            first, root = last[rows], np.zeros((1, rank, rank), np.float32)
            if basis:
                w = w * np.minimum((OUTLIER_DEGREES + 1) / (OUTLIER_DEGREES + (y - first @ solution) ** 2 * w), 1)
                first[:, :-1], root, _ = fit_rows(basis, y, w)
            second = first[:, :, None] * first[:, None]
            second[:, :-1, :-1] += root.mT @ root
            normal += w.T @ second.reshape(len(y), -1)
            target += (w * y).T @ first
            moments += second[w.any(axis=1)].sum(axis=0)
        normal = normal.reshape(size, rank + 1, rank + 1) + RIDGE * np.eye(rank + 1)
        *vectors, offset = solution[:] = np.linalg.solve(normal, target[..., None])[..., 0].T
        # Turn the basis so that the coefficients have zero mean and unit covariance, the widest first.
        centre = moments[-1, :-1] / moments[-1, -1]
        spread = np.linalg.cholesky(
            moments[:-1, :-1] / moments[-1, -1] - np.outer(centre, centre) + 1e-6 * np.eye(rank)
        )
        _, lengths, directions = np.linalg.svd(spread.T @ vectors, full_matrices=False)
        basis = Basis(
            (offset + centre @ vectors).astype(np.float32), (lengths[:, None] * directions).astype(np.float32)
        )
    assert basis
    return basis


def learn_continuum(broad: Broad, rank: int, seed: int) -> tuple[Basis, Floats]:
    """The continuum's basis, and the variance in each bin that neither it nor the noise explains."""
    values, precision = broad
    noise = 1 / np.maximum(precision, 1e-9)
    scatter, ordinary = np.full(values.shape[1], (2 * LEAST_SCATTER) ** 2, np.float32), np.ones(len(values), bool)
    for _ in range(ROUNDS):
        weights = precision / (1 + precision * scatter)
        basis = _learn_basis(values, weights * ordinary[:, None], rank, seed)
        coefficients, root, model = fit_rows(basis, values, weights)
        squares = (values - model) ** 2 + ((root @ basis.vectors) ** 2).sum(axis=1)
        for _ in range(ROUNDS):
            trust = (precision / (1 + precision * scatter)) ** 2
            excess = np.minimum(squares, SCATTER_CLIP**2 * (noise + scatter)) - noise
            scatter = np.maximum(((trust * excess).sum(axis=0) + 1) / (trust.sum(axis=0) + 1), LEAST_SCATTER**2)
        badness = ((values - model) ** 2 * weights).sum(axis=1) / (precision > 0).sum(axis=1).clip(1)
        badness += (coefficients**2).mean(axis=1)
        ordinary = badness <= np.quantile(badness, ORDINARY_SHARE)
    # A partial spectrum's median differs from a whole one's, so the overall level must be free.
    known = np.flatnonzero((precision > 0).sum(axis=0) > FEW_OBSERVERS)
    mean = np.interp(np.arange(len(scatter)), known, basis.mean[known]).astype(np.float32)
    return Basis(mean, np.vstack([basis.vectors, LEVEL_FREEDOM * np.tanh(mean)])), scatter


def needed_slack(evidence: Evidence, quantile: float) -> Floats:
    """The model variance at each place under which this score would be just ordinary, or −∞ if it was not observed."""
    (score, information), ordinary = evidence, NormalDist().inv_cdf((1 + quantile) / 2)
    return np.where(information > 1, ((score / ordinary) ** 2 - information) / information.clip(1) ** 2, -np.inf)


def _slack(needs: Floats, emission: Floats, near_lines: Bools, quantile: float) -> Slack:
    """The least model variance at each place that makes extreme scores there as rare as noise alone would.

    Near emission lines, it is found for galaxies with little emission, and rises as the others need.
    """
    base, rise = _high(needs, quantile), np.zeros(needs.shape[1], np.float32)
    quiet = emission <= np.quantile(emission, QUIET_SHARE)
    if near_lines.any() and not quiet.all():
        needs = needs[:, near_lines]
        base[near_lines] = np.minimum(base[near_lines], _high(needs[quiet], quantile))
        beyond = (needs[~quiet] - base[near_lines]) / np.maximum(emission[~quiet, None], LEAST_EMISSION) ** 2
        rise[near_lines] = _high(beyond, min(quantile, WING_QUANTILE))
    return Slack(*uniform_filter1d(np.stack([base, rise]), SLACK_SMOOTHING).clip(0))


def _high(needs: Floats, quantile: float) -> Floats:
    """Each column's quantile among the rows that observed it, or 100% error if too few did."""
    observers = np.isfinite(needs).sum(axis=0)
    ranks = (len(needs) - 1 - (1 - quantile) * observers).astype(int)
    high = np.sort(needs, axis=0)[ranks, np.arange(needs.shape[1])]
    return np.where(observers > FEW_OBSERVERS, high.clip(0), 1).astype(np.float32)
